//! The counters and flags that all the processes of a run share.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, Ordering};

use ttd_trace_format::{Span, Stream};
use ttd_without_baton::{OutputOrder, fuse};

use super::shared_page::SharedPages;

const COUNTERS: usize = size_of::<Counters>();

pub struct SharedState(SharedPages);

#[repr(C)]
pub struct Counters {
    pub sequence: AtomicU64,
    pub outputs: OutputOrder,
    /// The id last given out; the first image is 0.
    pub images: AtomicU32,
    pub files: AtomicU32,
    /// The supervisor wants every process to end.
    pub halt: AtomicBool,
    /// Stored states have taken their share of the trace.
    pub has_enough_states: AtomicBool,
    /// An image that begins now is recorded from its start.
    pub has_started: AtomicBool,
    /// The causes for which runtimes have ended their processes, with no way to log why.
    pub failures: AtomicU8,
    /// The device and inode of each of the [`STREAMS`], or zeros.
    streams: [[AtomicU64; 2]; 3],
    /// What the descriptors that are on their way through sockets are; see `runtime::streams`.
    pub streams_in_flight: AtomicU64,
    /// A bit for each inode number, modulo their count.
    mapped_for_writing: [AtomicU64; 256],
}

impl SharedState {
    /// `earlier_readings` is kept after the counters.
    pub fn create(earlier_readings: &[u8]) -> io::Result<OwnedFd> {
        let file = File::from(SharedPages::create((COUNTERS + earlier_readings.len()) as u64)?);
        file.write_all_at(earlier_readings, COUNTERS as u64)?;
        Ok(file.into())
    }

    pub fn earlier_readings(&self) -> &[u8] {
        let Span { start, length } = self.0.0;
        // SAFETY: all of it is mapped, and only the counters are ever written.
        unsafe {
            let rest = (start.0 as *const u8).add(COUNTERS);
            std::slice::from_raw_parts(rest, length as usize - COUNTERS)
        }
    }

    pub fn map(descriptor: BorrowedFd<'_>) -> io::Result<Self> {
        SharedPages::map(descriptor).map(Self)
    }
}

impl Deref for SharedState {
    type Target = Counters;

    fn deref(&self) -> &Counters {
        // SAFETY: the counters are atomics, within one page.
        unsafe { self.0.header() }
    }
}

const STREAMS: [(RawFd, Stream); 3] = [(1, Stream::Output), (2, Stream::Error), (0, Stream::Input)];

fn file_behind(descriptor: RawFd) -> Option<[u64; 2]> {
    if let Some(status) = fuse::is_server().then(|| fuse::cached_status(descriptor)).flatten() {
        return Some([libc::makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino]);
    }
    // SAFETY: it is only looked at, and if it is not open the call fails.
    let status = nix::sys::stat::fstat(unsafe { BorrowedFd::borrow_raw(descriptor) }).ok()?;
    Some([status.st_dev, status.st_ino])
}

impl Counters {
    /// For the supervisor, whose standard streams are the program's.
    pub fn note_streams(&self) {
        for ((descriptor, _), noted) in STREAMS.into_iter().zip(&self.streams) {
            for (word, value) in noted.iter().zip(file_behind(descriptor).unwrap_or_default()) {
                word.store(value, Ordering::Relaxed);
            }
        }
    }

    /// The standard streams that lead to the same file as a descriptor does.
    pub fn streams_of(&self, descriptor: RawFd) -> Vec<Stream> {
        let file = file_behind(descriptor);
        let is_same = |(noted, _): &(&[AtomicU64; 2], _)| {
            Some(noted.each_ref().map(|word| word.load(Ordering::Relaxed))) == file
        };
        self.streams.iter().zip(STREAMS).filter(is_same).map(|(_, (_, stream))| stream).collect()
    }

    fn bit_of(&self, inode: u64) -> (&AtomicU64, u64) {
        let words = &self.mapped_for_writing;
        (&words[(inode / 64) as usize % words.len()], 1 << (inode % 64))
    }

    pub fn note_mapped_for_writing(&self, inode: u64) {
        let (word, bit) = self.bit_of(inode);
        word.fetch_or(bit, Ordering::SeqCst);
    }

    /// Whether the file may have changed with no new time stamp, as it does through a mapping.
    pub fn may_be_mapped_for_writing(&self, inode: u64) -> bool {
        let (word, bit) = self.bit_of(inode);
        word.load(Ordering::SeqCst) & bit != 0
    }
}
