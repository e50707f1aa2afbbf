//! A byte stream from one runtime to the supervisor. Writing it makes no system call.
#![allow(unsafe_code)]

use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit};
use ttd_trace_format::PAGE_SIZE;
use ttd_without_baton::futex::{wait, wake};

use super::shared_page::SharedPages;

const CAPACITY: u64 = 4 << 20;

/// Why none of an image's threads can go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stuck {
    No,
    /// Each waits, with no time limit, on a lock that only another of them can release.
    OnLocks,
    /// As [`Self::OnLocks`], but it handles signals, and one of those might release a lock.
    OnLocksOrSignals,
    /// Each waits on such a lock or for a child process.
    OnChildren,
}

#[repr(C)]
struct Header {
    written: AtomicU64,
    /// The stream position of the ring's first byte. It moves only while the ring is empty.
    origin: AtomicU64,
    stuck: AtomicU32,
    _own_cache_line: [AtomicU32; 27],
    read: AtomicU64,
    /// How many of the socket's messages the supervisor has dealt with.
    answered: AtomicU32,
}

pub struct Ring {
    pages: SharedPages,
    capacity: u64,
}

/// # Safety
/// There must be room for `piece` at `to`, which nothing else uses meanwhile.
#[inline(always)]
unsafe fn put(piece: &[u8], to: *mut u8) {
    const LARGE: usize = 8 << 10;
    // SAFETY: by the caller's promise.
    unsafe {
        match piece.len() {
            ..LARGE => to.copy_from_nonoverlapping(piece.as_ptr(), piece.len()),
            _ => put_past_the_caches(piece, std::slice::from_raw_parts_mut(to, piece.len())),
        }
    }
}

/// An ordinary copy would fetch each line from the supervisor's core only to overwrite it, and
/// push the guest's data out of this one's cache.
#[inline(never)]
fn put_past_the_caches(piece: &[u8], to: &mut [u8]) {
    // SAFETY: any bytes are a valid vector.
    let (head, vectors, tail) = unsafe { to.align_to_mut::<__m128i>() };
    let (first, rest) = piece.split_at(head.len());
    let (groups, last) = rest.as_chunks::<16>();
    head.copy_from_slice(first);
    tail.copy_from_slice(last);
    // SAFETY: SSE2 is part of x86-64, each access covers exactly its group or vector, and the fence
    // orders the stores before any other use of their memory.
    unsafe {
        for (vector, group) in vectors.iter_mut().zip(groups) {
            _mm_stream_si128(vector, _mm_loadu_si128(group.as_ptr().cast()));
        }
        _mm_sfence();
    }
}

impl Ring {
    pub fn create() -> io::Result<OwnedFd> {
        // `ulimit -f` applies to memory files too.
        let room = getrlimit(Resource::RLIMIT_FSIZE)?.0.saturating_sub(PAGE_SIZE);
        SharedPages::create(PAGE_SIZE + (1 << room.clamp(PAGE_SIZE, CAPACITY).ilog2()))
    }

    pub fn map(descriptor: BorrowedFd<'_>) -> io::Result<Self> {
        let pages = SharedPages::map(descriptor)?;
        Ok(Self { capacity: pages.0.length - PAGE_SIZE, pages })
    }

    fn header(&self) -> &Header {
        // SAFETY: the header is atomics, and has the first page to itself.
        unsafe { self.pages.header() }
    }

    /// Where the byte at a stream position lies, and how many more follow before the wrap.
    fn place(&self, position: u64) -> (*mut u8, usize) {
        let offset =
            position.wrapping_sub(self.header().origin.load(Relaxed)) & (self.capacity - 1);
        ((self.pages.0.start + PAGE_SIZE + offset).0 as *mut u8, (self.capacity - offset) as usize)
    }

    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    pub fn written(&self) -> u64 {
        self.header().written.load(Relaxed)
    }

    pub fn unread(&self) -> u64 {
        self.written().wrapping_sub(self.header().read.load(Relaxed))
    }

    /// Appends `pieces`, calling `when_full` until there is room. Only the runtime writes.
    #[inline(always)]
    pub fn write<const N: usize>(&self, pieces: [&[u8]; N], when_full: impl FnMut()) {
        let header = self.header();
        let position = header.written.load(Relaxed);
        let length: usize = pieces.iter().map(|piece| piece.len()).sum();
        let (end, read) = (position + length as u64, header.read.load(Acquire));
        if read == position {
            // Each page costs both processes a fault when it is first used. The supervisor copies
            // to just past a page's start, which AMD's processors do slowly from just before that.
            header.origin.store(position.wrapping_sub(PAGE_SIZE / 2), Relaxed);
        }
        let (mut to, before_wrap) = self.place(position);
        if length > before_wrap || end - read > self.capacity {
            return self.write_in_parts(&pieces, when_full);
        }
        for piece in pieces.into_iter().filter(|piece| !piece.is_empty()) {
            // SAFETY: all the pieces fit before the wrap, and the reader is done with that room.
            unsafe {
                put(piece, to);
                to = to.add(piece.len());
            }
        }
        header.written.store(end, Release);
        // The supervisor's core had these lines last, and the next system call would wait for them.
        for ahead in [256, 320, 384] {
            // SAFETY: a prefetch cannot fault.
            unsafe {
                std::arch::asm!("prefetchw [{}]", in(reg) to.wrapping_add(ahead), options(nostack, preserves_flags, readonly))
            };
        }
    }

    #[cold]
    fn write_in_parts(&self, pieces: &[&[u8]], mut when_full: impl FnMut()) {
        let header = self.header();
        let mut position = header.written.load(Relaxed);
        for mut piece in pieces.iter().copied() {
            while !piece.is_empty() {
                let room = self.capacity.saturating_sub(position - header.read.load(Acquire));
                let (to, before_wrap) = self.place(position);
                let length = piece.len().min(before_wrap).min(room as usize);
                if length == 0 {
                    header.written.store(position, Release);
                    when_full();
                }
                // SAFETY: the range is within the ring, and the reader is done with it.
                unsafe { put(&piece[..length], to) };
                piece = &piece[length..];
                position += length as u64;
            }
        }
        header.written.store(position, Release);
    }

    /// Moves all that has been written to `bytes`. False if the program overwrote the counters.
    pub fn drain(&self, bytes: &mut Vec<u8>) -> bool {
        let header = self.header();
        let (mut position, end) = (header.read.load(Relaxed), header.written.load(Acquire));
        if end.wrapping_sub(position) > self.capacity {
            return false;
        }
        while position != end {
            let (from, before_wrap) = self.place(position);
            let length = before_wrap.min(end.wrapping_sub(position) as usize);
            // SAFETY: the range is within the ring, and the writer keeps off it until `read` moves.
            bytes.extend_from_slice(unsafe { std::slice::from_raw_parts(from, length) });
            position = position.wrapping_add(length as u64);
        }
        header.read.store(end, Release);
        true
    }

    pub fn answer(&self) {
        self.header().answered.fetch_add(1, SeqCst);
        wake(&self.header().answered);
    }

    /// Waits until the supervisor has dealt with `count` messages.
    pub fn await_answers(&self, count: u32) {
        while !self.await_answers_briefly(count) {}
    }

    /// The same for up to a second. False if it had not yet dealt with them when the wait began.
    pub fn await_answers_briefly(&self, count: u32) -> bool {
        let answered = self.header().answered.load(SeqCst);
        let has_answered = answered.wrapping_sub(count) as i32 >= 0;
        if !has_answered {
            wait(&self.header().answered, answered, Some(Duration::from_secs(1)));
        }
        has_answered
    }

    pub fn set_stuck(&self, stuck: Stuck) {
        self.header().stuck.store(stuck as u32, Relaxed);
    }

    pub fn stuck(&self) -> Stuck {
        let value = self.header().stuck.load(Relaxed);
        let kinds = [Stuck::OnLocks, Stuck::OnLocksOrSignals, Stuck::OnChildren];
        kinds.into_iter().find(|&kind| kind as u32 == value).unwrap_or(Stuck::No)
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn pieces_of_any_size_and_alignment_come_out_as_they_went_in() -> io::Result<()> {
        let ring = Ring::map(Ring::create()?.as_fd())?;
        let source: Vec<u8> = (0..CAPACITY + 9000).map(|at| (at % 251) as u8).collect();
        let lengths = (8180..8220).chain([1, 1 << 20, 3 << 20, source.len() - 3]);
        for length in lengths {
            let (pieces, mut drained) = ([&source[..3], &source[3..][..length]], Vec::new());
            ring.write(pieces, || assert!(ring.drain(&mut drained)));
            assert!(ring.drain(&mut drained));
            assert!(drained == pieces.concat(), "a piece of {length} bytes");
        }
        Ok(())
    }
}
