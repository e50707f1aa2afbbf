//! What the runtime must know of the program's descriptors, and the two that it hides among them.

use std::io;
use std::os::fd::RawFd;

use ttd_engine::host::{self, Errno};
use ttd_trace_format::Stream;

use super::Task;
use super::limits::with_room;
use crate::link::Handoff;

/// Programs get the lowest free number, and few get this far.
const HIDING_PLACE: i32 = 1000;
/// A hidden one moves when the program's descriptors come this close. One call can bring 253.
const MARGIN: i32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Stream(Stream),
    /// `/proc/self/fd`, whose listing must leave out the hidden ones.
    DescriptorList,
    /// `/proc/self/mem`.
    OwnMemory,
    /// `/dev/urandom` or `/dev/random`.
    Random,
    /// One that has been given `O_DIRECT`.
    Direct,
}

#[derive(Clone)]
pub struct Descriptors {
    pub socket: RawFd,
    /// The ELF file that runs. It stands behind `/proc/self/exe`, even once it is deleted.
    pub program: RawFd,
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
    pub fn new(handoff: &Handoff) -> Self {
        let _ = fcntl(handoff.program, libc::F_SETFD, libc::FD_CLOEXEC);
        let kinds =
            handoff.streams.iter().map(|&(descriptor, stream)| (descriptor, Kind::Stream(stream)));
        Self { socket: handoff.socket, program: handoff.program, kinds: kinds.collect() }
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

    /// Moves a hidden descriptor if `number` is its own, or if the program is getting near it.
    pub fn make_way_for(&mut self, number: RawFd) {
        for hidden in [&mut self.socket, &mut self.program] {
            if !(*hidden - MARGIN..=*hidden).contains(&number) {
                continue;
            }
            let copy = |floor: i32| fcntl(*hidden, libc::F_DUPFD_CLOEXEC, floor).ok();
            let below = || (3..*hidden).rev().find_map(copy);
            let moved =
                with_room(|| copy(*hidden * 2).or_else(|| (number == *hidden).then(below)?));
            if let Some(moved) = moved {
                close(std::mem::replace(hidden, moved as RawFd));
            }
        }
    }
}

impl Task {
    #[inline]
    pub(super) fn socket(&self) -> RawFd {
        self.descriptors.borrow().socket
    }

    #[inline]
    pub(super) fn is_hidden(&self, descriptor: RawFd) -> bool {
        let descriptors = self.descriptors.borrow();
        descriptor == descriptors.socket || descriptor == descriptors.program
    }

    /// Takes note of the descriptors in a message's control data, which may be standard streams.
    pub(super) fn received_descriptors(&mut self, mut control: &[u8]) {
        const HEADER: usize = 16;
        while let Some((header, rest)) = control.split_first_chunk::<HEADER>() {
            let [length, _, level, kind] =
                [0, 1, 2, 3].map(|index| i32::from_le_bytes(header.as_chunks().0[index]));
            let data = rest.get(..(length as usize).wrapping_sub(HEADER)).unwrap_or(rest);
            if (level, kind) == (libc::SOL_SOCKET, libc::SCM_RIGHTS) {
                for descriptor in
                    data.as_chunks().0.iter().map(|number| RawFd::from_le_bytes(*number))
                {
                    let stream = self.rt.journal.board.stream_of(descriptor);
                    let mut descriptors = self.descriptors.borrow_mut();
                    descriptors.set(descriptor, stream.map(Kind::Stream));
                    descriptors.make_way_for(descriptor);
                }
            }
            control = rest.get(data.len().next_multiple_of(8)..).unwrap_or_default();
        }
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
        let (first, last) = (first as u32, last as u32);
        // SAFETY: the hidden descriptors are left out.
        let close = |first: u32, last: u32| unsafe {
            host::syscall(libc::SYS_close_range, [first.into(), last.into(), flags])
        };
        let mut hidden =
            [self.socket(), self.descriptors.borrow().program].map(|hidden| hidden as u32);
        hidden.sort_unstable();
        // An empty range checks the arguments, and unshares if the flags ask for it.
        close(u32::MAX, if first <= last { u32::MAX } else { 0 })?;
        let mut from = first;
        for hidden in hidden.into_iter().filter(|hidden| (first..=last).contains(hidden)) {
            let _ = close(from, hidden - 1);
            from = hidden + 1;
        }
        let _ = close(from, last);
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
