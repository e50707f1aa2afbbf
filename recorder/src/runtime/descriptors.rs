//! What the runtime must know of the program's descriptors, and the two that it hides among them.

use std::io;
use std::os::fd::RawFd;

use ttd_engine::host::Errno;
use ttd_trace_format::{ImageId, Stream};
use ttd_without_baton::fuse;

use super::Task;
use super::limits::with_room;
use super::procfs::{OWN_DESCRIPTORS, is_process_memory, path_of};
use super::raw::descriptors as raw;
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
    /// A `/proc/PID/mem`, with the image that opened it if that is the one whose memory it is.
    Memory(Option<ImageId>),
    /// `/dev/urandom` or `/dev/random`.
    Random,
}

/// Why a read may write more of its buffer than it counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overrun {
    /// With `O_DIRECT` a device fills whole blocks, even at the end of a file.
    Blocks,
    /// An IP datagram is copied while its checksum is worked out, and dropped if that is wrong.
    BadDatagrams,
}

/// What is special about one descriptor.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Traits {
    pub kind: Option<Kind>,
    pub overrun: Option<Overrun>,
}

impl Overrun {
    pub fn of_flags(flags: u64) -> Option<Self> {
        (flags as i32 & libc::O_DIRECT != 0).then_some(Self::Blocks)
    }

    /// By the first two arguments of `socket`.
    pub fn of_socket(domain: i32, kind: i32) -> Option<Self> {
        let is_ip = matches!(domain, libc::AF_INET | libc::AF_INET6);
        let has_datagrams = matches!(kind & 0xf, libc::SOCK_DGRAM | libc::SOCK_RAW);
        (is_ip && has_datagrams).then_some(Self::BadDatagrams)
    }
}

#[derive(Clone)]
pub struct Descriptors {
    pub socket: RawFd,
    /// The ELF file that runs. It stands behind `/proc/self/exe`, even once it is deleted.
    pub program: RawFd,
    /// By number, as far as the last that is special.
    traits: Vec<Traits>,
    /// By number, whether it is known to be no file that another process has open too. Any process
    /// that has can turn `O_DIRECT` on for all.
    unshared: Vec<bool>,
}

/// The descriptors that the control data of a message carries.
pub fn descriptors_in(mut control: &[u8]) -> Vec<RawFd> {
    const HEADER: usize = 16;
    let mut found = Vec::new();
    while let Some((header, rest)) = control.split_first_chunk::<HEADER>() {
        let [length, _, level, kind] =
            [0, 1, 2, 3].map(|index| i32::from_le_bytes(header.as_chunks().0[index]));
        let data = rest.get(..(length as usize).wrapping_sub(HEADER)).unwrap_or(rest);
        if (level, kind) == (libc::SOL_SOCKET, libc::SCM_RIGHTS) {
            found.extend(data.as_chunks().0.iter().map(|number| RawFd::from_le_bytes(*number)));
        }
        control = rest.get(data.len().next_multiple_of(8)..).unwrap_or_default();
    }
    found
}

/// The type of an open file, as `S_IFMT` has it, and its length.
fn format_and_length(descriptor: RawFd) -> Option<(u32, u64)> {
    let (mode, length) = match fuse::is_server().then(|| fuse::cached_status(descriptor)).flatten()
    {
        Some(status) => (status.stx_mode.into(), status.stx_size),
        None => {
            let status = nix::sys::stat::fstat(&*raw::borrow_file(descriptor)).ok()?;
            (status.st_mode, status.st_size as u64)
        }
    };
    Some((mode & libc::S_IFMT, length))
}

/// Duplicates a descriptor to a number out of the program's way. The copy survives `execve`.
pub(crate) fn hide(descriptor: RawFd) -> io::Result<RawFd> {
    let floors =
        std::iter::successors(Some(HIDING_PLACE), |floor| (*floor > 3).then(|| floor * 7 / 8));
    with_room(|| floors.filter_map(|floor| raw::duplicate(descriptor, floor).ok()).next())
        .ok_or_else(|| Errno(libc::EMFILE).into())
}

impl Descriptors {
    pub fn new(handoff: &Handoff) -> Self {
        raw::set_close_on_exec(handoff.program);
        let (traits, unshared) = Default::default();
        let mut new = Self { socket: handoff.socket, program: handoff.program, traits, unshared };
        for &(descriptor, stream) in &handoff.streams {
            new.set(descriptor, Traits { kind: Some(Kind::Stream(stream)), overrun: None });
        }
        new
    }

    #[inline]
    pub fn get(&self, descriptor: RawFd) -> Traits {
        self.traits.get(descriptor as usize).copied().unwrap_or_default()
    }

    /// Unless `traits` are the default, the descriptor must be open.
    pub fn set(&mut self, descriptor: RawFd, traits: Traits) {
        if traits != self.get(descriptor) {
            let index = descriptor as usize;
            self.traits.resize(self.traits.len().max(index + 1), Traits::default());
            self.traits[index] = traits;
        }
    }

    /// The descriptor must be open.
    #[inline]
    pub fn set_unshared(&mut self, descriptor: RawFd, is_unshared: bool) {
        let index = descriptor as usize;
        if self.unshared.len() <= index {
            self.unshared.resize(index + 1, false);
        }
        self.unshared[index] = is_unshared;
    }

    /// Call before another process, or another table, may get any of them.
    pub fn share_all(&mut self) {
        self.unshared.clear();
    }

    pub fn streams_after_exec(&self) -> Vec<(RawFd, Stream)> {
        let stream = |(descriptor, traits): (RawFd, &Traits)| match traits.kind {
            Some(Kind::Stream(stream)) if raw::closes_on_exec(descriptor) == Ok(false) => {
                Some((descriptor, stream))
            }
            _ => None,
        };
        (0..).zip(&self.traits).filter_map(stream).collect()
    }

    /// Moves a hidden descriptor if `number` is its own, or if the program is getting near it.
    pub fn make_way_for(&mut self, number: RawFd) {
        for hidden in [&mut self.socket, &mut self.program] {
            if !(*hidden - MARGIN..=*hidden).contains(&number) {
                continue;
            }
            let copy = |floor: i32| raw::duplicate_until_exec(*hidden, floor).ok();
            let below = || (3..*hidden).rev().find_map(copy);
            let moved =
                with_room(|| copy(*hidden * 2).or_else(|| (number == *hidden).then(below)?));
            if let Some(moved) = moved {
                raw::close(std::mem::replace(hidden, moved));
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

    /// Takes note of a descriptor that was made elsewhere, by asking the kernel about it.
    pub(super) fn adopt(&mut self, descriptor: RawFd, stream: Option<Stream>) {
        let Some((format, length)) = format_and_length(descriptor) else { return };
        if format == libc::S_IFCHR && fuse::is_device(descriptor) {
            fuse::note_device_opened();
        }
        let overrun = match format {
            libc::S_IFSOCK => {
                let [domain, kind] = raw::socket_domain_and_type(descriptor);
                Overrun::of_socket(domain, kind)
            }
            libc::S_IFREG | libc::S_IFBLK => {
                raw::status_flags(descriptor).ok().and_then(Overrun::of_flags)
            }
            _ => None,
        };
        let is_memory =
            format == libc::S_IFREG && length == 0 && is_process_memory(&path_of(descriptor));
        let kind = if is_memory { Some(Kind::Memory(None)) } else { stream.map(Kind::Stream) };
        let mut descriptors = self.descriptors.borrow_mut();
        descriptors.set(descriptor, Traits { kind, overrun });
        descriptors.set_unshared(descriptor, !matches!(format, libc::S_IFREG | libc::S_IFBLK));
    }

    /// Call after a short read. Only for a file that another process has open is the kernel asked.
    #[inline]
    pub(super) fn was_made_direct_elsewhere(&self, descriptor: u64) -> bool {
        let descriptor = descriptor as RawFd;
        let is_unshared =
            self.descriptors.borrow().unshared.get(descriptor as usize) == Some(&true);
        !is_unshared && self.is_direct_file(descriptor)
    }

    #[cold]
    fn is_direct_file(&self, descriptor: RawFd) -> bool {
        let Some((format, _)) = format_and_length(descriptor) else { return false };
        let is_file = matches!(format, libc::S_IFREG | libc::S_IFBLK);
        self.descriptors.borrow_mut().set_unshared(descriptor, !is_file);
        is_file && raw::status_flags(descriptor).ok().and_then(Overrun::of_flags).is_some()
    }

    /// The program's own. Without `/proc` there seem to be none.
    pub(super) fn open_descriptors(&self) -> Vec<RawFd> {
        let entries = with_room(|| std::fs::read_dir(OWN_DESCRIPTORS)).into_iter().flatten();
        let numbers = entries.flatten().filter_map(|it| it.file_name().to_str()?.parse().ok());
        numbers.filter(|number| !self.is_hidden(*number)).collect()
    }

    /// Takes note of what a new program has inherited. Only the first of a run can have a copy of a
    /// stream that its handoff does not list, as after `3>&1`.
    pub(super) fn adopt_inherited(&mut self, is_first: bool) {
        for descriptor in self.open_descriptors() {
            let stream = match self.kind_of(descriptor as u64) {
                Some(Kind::Stream(stream)) => Some(stream),
                _ => is_first.then(|| self.stream_by_file(descriptor)).flatten(),
            };
            self.adopt(descriptor, stream);
        }
    }

    /// Call when a descriptor has been given `O_DIRECT`, for its duplicates have it too.
    pub(super) fn find_direct_descriptors(&mut self) {
        for descriptor in self.open_descriptors() {
            let mut known = self.descriptors.borrow_mut();
            let traits = known.get(descriptor);
            let direct = raw::status_flags(descriptor).ok().and_then(Overrun::of_flags);
            known.set(descriptor, Traits { overrun: direct.or(traits.overrun), ..traits });
        }
    }

    /// Takes note of the descriptors in the control data of a message that has come.
    pub(super) fn received_descriptors(&mut self, control: &[u8]) {
        for descriptor in descriptors_in(control) {
            self.adopt(descriptor, self.stream_received(descriptor));
            self.descriptors.borrow_mut().make_way_for(descriptor);
        }
    }

    #[inline]
    pub(super) fn traits_of(&self, descriptor: u64) -> Traits {
        self.descriptors.borrow().get(descriptor as RawFd)
    }

    #[inline]
    pub(super) fn kind_of(&self, descriptor: u64) -> Option<Kind> {
        self.traits_of(descriptor).kind
    }

    /// The error that any request on a descriptor meets first, if there is one.
    pub(super) fn check_open(&self, descriptor: u64) -> Result<(), Errno> {
        let flags = raw::status_flags(descriptor as RawFd)?;
        let is_usable = flags as i32 & libc::O_PATH == 0 && !self.is_hidden(descriptor as RawFd);
        is_usable.then_some(()).ok_or(Errno(libc::EBADF))
    }

    /// Gives this task a table of its own, as the kernel has just done.
    pub(super) fn unshare_descriptors(&mut self) {
        self.descriptors.borrow_mut().share_all();
        let copy = self.descriptors.borrow().clone();
        self.descriptors = std::rc::Rc::new(copy.into());
    }

    pub(super) fn close_range(&mut self, [first, last, flags, ..]: [u64; 6]) -> Result<u64, Errno> {
        let (first, last) = (first as u32, last as u32);
        let close = |first: u32, last: u32| raw::close_range(first, last, flags);
        // An empty range checks the arguments, and unshares if the flags ask for it.
        close(u32::MAX, if first <= last { u32::MAX } else { 0 })?;
        if self.may_serve_itself() && flags as u32 & libc::CLOSE_RANGE_CLOEXEC == 0 {
            self.close_served_files(first..=last);
        }
        let mut hidden =
            [self.socket(), self.descriptors.borrow().program].map(|hidden| hidden as u32);
        hidden.sort_unstable();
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
            let traits = &mut self.descriptors.borrow_mut().traits;
            let closed = traits.iter_mut().take(last as usize + 1).skip(first as usize);
            closed.for_each(|traits| *traits = Traits::default());
        }
        Ok(0)
    }
}
