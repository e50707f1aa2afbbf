//! What the runtime must know of the program's descriptors, and the one that it hides among them.

use std::io;
use std::os::fd::RawFd;

use ttd_engine::host::{self, Errno};
use ttd_trace_format::Stream;

use super::Task;
use super::limits::with_room;

/// Programs get the lowest free number, and few get this far.
const HIDING_PLACE: i32 = 1000;
/// The socket moves when the program's descriptors come this close. One call can bring 253.
const MARGIN: i32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Stream(Stream),
    /// `/proc/self/fd`, whose listing must leave out the socket.
    DescriptorList,
    /// `/proc/self/mem`.
    OwnMemory,
}

#[derive(Clone)]
pub struct Descriptors {
    pub socket: RawFd,
    kinds: Vec<(RawFd, Kind)>,
}

fn fcntl(descriptor: RawFd, command: i32, argument: i32) -> Result<u64, Errno> {
    // SAFETY: the commands used here take a number, and close nothing.
    unsafe { host::syscall(libc::SYS_fcntl, [descriptor as u64, command as u64, argument as u64]) }
}

/// Closes a descriptor that no Rust value owns.
pub fn close(descriptor: RawFd) {
    // SAFETY: as documented.
    let _ = unsafe { host::syscall(libc::SYS_close, [descriptor as u64]) };
}

/// Duplicates a descriptor to a number out of the program's way. The copy survives `execve`.
pub(crate) fn hide(descriptor: RawFd) -> io::Result<RawFd> {
    let floors =
        std::iter::successors(Some(HIDING_PLACE), |floor| (*floor > 3).then(|| floor * 7 / 8));
    with_room(|| floors.filter_map(|floor| fcntl(descriptor, libc::F_DUPFD, floor).ok()).next())
        .map(|copy| copy as RawFd)
        .ok_or_else(|| Errno(libc::EMFILE).into())
}

impl Descriptors {
    pub fn new(socket: RawFd, streams: &[(RawFd, Stream)]) -> Self {
        let kinds = streams.iter().map(|&(descriptor, stream)| (descriptor, Kind::Stream(stream)));
        Self { socket, kinds: kinds.collect() }
    }

    #[inline]
    pub fn kind(&self, descriptor: RawFd) -> Option<Kind> {
        self.kinds.iter().find(|(known, _)| *known == descriptor).map(|(_, kind)| *kind)
    }

    pub fn set(&mut self, descriptor: RawFd, kind: Option<Kind>) {
        self.kinds.retain(|(known, _)| *known != descriptor);
        self.kinds.extend(kind.map(|kind| (descriptor, kind)));
    }

    pub fn streams_after_exec(&self) -> Vec<(RawFd, Stream)> {
        let stream = |&(descriptor, kind): &(RawFd, Kind)| match kind {
            Kind::Stream(stream) if fcntl(descriptor, libc::F_GETFD, 0) == Ok(0) => {
                Some((descriptor, stream))
            }
            _ => None,
        };
        self.kinds.iter().filter_map(stream).collect()
    }

    /// Moves the socket if `number` is its own, or if the program is getting near it.
    pub fn make_way_for(&mut self, number: RawFd) {
        if !(self.socket - MARGIN..=self.socket).contains(&number) {
            return;
        }
        let copy = |floor: i32| fcntl(self.socket, libc::F_DUPFD_CLOEXEC, floor).ok();
        let below = || (3..self.socket).rev().find_map(copy);
        let moved =
            with_room(|| copy(self.socket * 2).or_else(|| (number == self.socket).then(below)?));
        if let Some(moved) = moved {
            close(std::mem::replace(&mut self.socket, moved as RawFd));
        }
    }
}

impl Task {
    #[inline]
    pub(super) fn socket(&self) -> RawFd {
        self.descriptors.borrow().socket
    }

    #[inline]
    pub(super) fn kind_of(&self, descriptor: u64) -> Option<Kind> {
        self.descriptors.borrow().kind(descriptor as RawFd)
    }

    /// Gives this task a table of its own, as the kernel has just done.
    pub(super) fn unshare_descriptors(&mut self) {
        let copy = self.descriptors.borrow().clone();
        self.descriptors = std::rc::Rc::new(copy.into());
    }

    pub(super) fn close_range(&mut self, [first, last, flags, ..]: [u64; 6]) -> Result<u64, Errno> {
        let (first, last, socket) = (first as u32, last as u32, self.socket() as u32);
        // SAFETY: the runtime's only descriptor is left out.
        let close = |first: u32, last: u32| unsafe {
            host::syscall(libc::SYS_close_range, [first.into(), last.into(), flags])
        };
        if !(first..=last).contains(&socket) {
            close(first, last)?;
        } else {
            // An empty range checks the flags, and unshares if they ask for it.
            close(u32::MAX, u32::MAX)?;
            let _ = (close(first, socket - 1), close(socket + 1, last));
        }
        if flags as u32 & libc::CLOSE_RANGE_UNSHARE != 0 {
            self.unshare_descriptors();
        }
        if flags as u32 & libc::CLOSE_RANGE_CLOEXEC == 0 {
            let closed = first..=last;
            self.descriptors
                .borrow_mut()
                .kinds
                .retain(|(known, _)| !closed.contains(&(*known as u32)));
        }
        Ok(0)
    }
}
