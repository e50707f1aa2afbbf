//! Tells which standard stream a descriptor is, when it was not made by `dup` or `fcntl`.
//!
//! The file that it leads to mostly says. But on a terminal all three streams are one file, and a
//! program opens `/dev/null` for itself even if a stream leads there too. Then its origin decides.

use std::ffi::OsStr;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;

use ttd_trace_format::Stream;

use super::Task;
use super::descriptors::Kind;
use super::procfs::OWN_DESCRIPTORS;
use super::raw::descriptors::borrow_file;

/// By the number that each has at the start, and then a descriptor that is none of them.
const BY_NUMBER: [Option<Stream>; 4] =
    [Some(Stream::Input), Some(Stream::Output), Some(Stream::Error), None];
/// The kernel's limit for one path.
const MOST_LINKS: usize = 40;

fn is_null_device(descriptor: RawFd) -> bool {
    nix::sys::stat::fstat(&*borrow_file(descriptor)).is_ok_and(|status| {
        status.st_mode & libc::S_IFMT == libc::S_IFCHR && status.st_rdev == libc::makedev(1, 3)
    })
}

/// The entry of a `/proc/PID/fd` that `path` leads to through any symbolic links, and its number.
fn descriptor_link(mut path: PathBuf) -> Option<(PathBuf, RawFd)> {
    for _ in 0..MOST_LINKS {
        let (target, folder) = (path.read_link().ok()?, path.parent()?.canonicalize().ok()?);
        if folder.starts_with("/proc") && folder.ends_with("fd") {
            return Some((folder, path.file_name()?.to_str()?.parse().ok()?));
        }
        path = folder.join(target);
    }
    None
}

impl Task {
    fn known_stream(&self, descriptor: RawFd) -> Option<Stream> {
        match self.kind_of(descriptor as u64) {
            Some(Kind::Stream(stream)) => Some(stream),
            _ => None,
        }
    }

    /// For a descriptor of which nothing is known. Output comes before error, and that before input.
    pub(super) fn stream_by_file(&self, descriptor: RawFd) -> Option<Stream> {
        let streams = self.rt.journal.shared_state.streams_of(descriptor);
        streams.first().copied().filter(|_| !is_null_device(descriptor))
    }

    /// For a copy of the descriptor that some process, perhaps this one, has as `number`. Relatives
    /// mostly have their streams at the same numbers.
    pub(super) fn stream_copied_from(&self, copy: RawFd, number: RawFd) -> Option<Stream> {
        let streams = self.rt.journal.shared_state.streams_of(copy);
        let usual = BY_NUMBER.get(number as usize).copied().flatten();
        [self.known_stream(number), usual.filter(|_| !is_null_device(copy))]
            .into_iter()
            .flatten()
            .find(|stream| streams.contains(stream))
            .or_else(|| self.stream_by_file(copy))
    }

    /// For a descriptor that was opened by `path`, relative to `folder`. A file that is opened by
    /// its own name is no stream, even if one was redirected to it.
    pub(super) fn stream_opened(
        &self,
        opened: RawFd,
        folder: RawFd,
        path: &[u8],
    ) -> Option<Stream> {
        self.rt.journal.shared_state.streams_of(opened).first()?;
        let start = match folder {
            libc::AT_FDCWD => ".".into(),
            _ => format!("{OWN_DESCRIPTORS}/{folder}"),
        };
        let (list, number) = descriptor_link(Path::new(&start).join(OsStr::from_bytes(path)))?;
        match self.own_entry(list.as_os_str().as_bytes()) {
            Some(_) => self.known_stream(number),
            None => self.stream_copied_from(opened, number),
        }
    }

    fn file_is_ambiguous(&self, descriptor: RawFd) -> bool {
        match self.rt.journal.shared_state.streams_of(descriptor).len() {
            0 => false,
            count => count > 1 || is_null_device(descriptor),
        }
    }

    /// Call before a descriptor is sent through a socket. If its file will not tell the receiver what
    /// it is, says so in the run's queue, and returns true.
    ///
    /// The queue is one word: a set bit, and below that two bits for each entry, the newest lowest.
    pub(super) fn announce_descriptor(&self, descriptor: RawFd) -> bool {
        let is_needed = self.file_is_ambiguous(descriptor);
        let stream = self.known_stream(descriptor);
        if is_needed && let Some(code) = BY_NUMBER.iter().position(|it| *it == stream) {
            self.rt.journal.shared_state.streams_in_flight.update(SeqCst, SeqCst, |queue| {
                let kept = if queue >> 62 == 0 { queue } else { without_oldest(queue).0 };
                kept.max(1) << 2 | code as u64
            });
        }
        is_needed
    }

    /// Undoes the last announcements, for descriptors that were not sent after all.
    pub(super) fn withdraw_descriptors(&self, count: u32) {
        let queue = &self.rt.journal.shared_state.streams_in_flight;
        queue.update(SeqCst, SeqCst, |queue| queue.unbounded_shr(2 * count));
    }

    /// For a descriptor that has come through a socket.
    pub(super) fn stream_received(&self, descriptor: RawFd) -> Option<Stream> {
        let shared_state = &self.rt.journal.shared_state;
        if self.file_is_ambiguous(descriptor) {
            let queue =
                shared_state.streams_in_flight.update(SeqCst, SeqCst, |it| without_oldest(it).0);
            if let Some(announced) = without_oldest(queue).1.map(|code| BY_NUMBER[code])
                && announced
                    .is_none_or(|stream| shared_state.streams_of(descriptor).contains(&stream))
            {
                return announced;
            }
        }
        self.stream_by_file(descriptor)
    }
}

/// The rest of a queue, and its oldest entry.
fn without_oldest(queue: u64) -> (u64, Option<usize>) {
    match queue.checked_ilog2().and_then(|bits| bits.checked_sub(2)) {
        Some(rest) => (queue & ((1 << rest) - 1) | 1 << rest, Some((queue >> rest & 3) as usize)),
        None => (queue, None),
    }
}
