//! Makes a system call for real, by its signature.

use std::os::fd::RawFd;
use std::os::unix::ffi::OsStringExt;

use ttd_engine::host::Errno;
use ttd_syscalls::{Argument, Signature, Size, Sysno, Waits, most_read};
use ttd_trace_format::{Address, Effect, PAGE_SIZE, Span};
use ttd_without_baton::signals::FAULTS;
use ttd_without_baton::{OutputOrder, RESTART, fuse};

use super::Call;
use super::buffers::{Buffer, Messages, Staging, may_have_written};
use crate::runtime::Task;
use crate::runtime::descriptors::Overrun;
use crate::runtime::memory::BAD_ADDRESS;
use crate::runtime::raw::{descriptors, guest, process};
use crate::runtime::tasks::Waiting;

/// A call as the kernel is to get it, with what must be collected afterwards.
#[derive(Default)]
struct Prepared {
    arguments: [u64; 6],
    buffers: [Option<Buffer>; 6],
    vectors: Vec<Buffer>,
    messages: Option<Messages>,
    temporary_mask: Option<u64>,
}

impl Task {
    #[inline]
    pub(in crate::runtime) fn perform(
        &mut self,
        call: &Call,
        signature: &Signature,
    ) -> Result<u64, Errno> {
        self.perform_numbered(call, signature, None)
    }

    /// A write to a standard stream comes with `numbering`: the run's order, and where to store the
    /// write's number in it.
    #[inline]
    pub(super) fn perform_numbered(
        &mut self,
        call: &Call,
        signature: &Signature,
        numbering: Option<(&OutputOrder, &mut u64)>,
    ) -> Result<u64, Errno> {
        if call.name == Sysno::ioctl && call.arguments[1] as u32 == libc::SIOCGIFCONF as u32 {
            return self.list_interfaces(call);
        }
        let names_file =
            |it: &Argument| matches!(it, Argument::Path | Argument::Text | Argument::Descriptor);
        let waits = match signature.waits {
            Waits::Never if fuse::is_server() && signature.arguments().iter().any(names_file) => {
                Waits::Sometimes
            }
            waits => waits,
        };
        // `waitid` clears its result even when it is to be restarted, which is not logged.
        // Staging also keeps a dropped datagram from the guest.
        let staged = waits != Waits::Never
            && (!self.rt.task_table.is_alone()
                || call.name == Sysno::waitid
                || self.overrun_of(call, signature) == Some(Overrun::BadDatagrams));
        let mut prepared = Prepared { arguments: call.arguments, ..Prepared::default() };
        for (index, argument) in signature.arguments().iter().enumerate() {
            self.prepare(call, index, *argument, staged, &mut prepared)?;
        }
        if let Some(answer) = self.answer_about_program(call) {
            return answer;
        }
        prepared.temporary_mask = self.place_temporary_mask(call, &mut prepared.arguments)?;

        let thread_slot = self.thread_slot;
        let work = guest::call(thread_slot, call, &prepared.arguments, waits, numbering);
        let result = match self.endless_wait(call) {
            Some(waiting) => self.wait_on(waiting, call.number, work),
            None => self.without_baton(Some(call.number), waits, work),
        };
        if let (Err(_), Some(Messages { announced: count @ 1.., .. })) =
            (result, &prepared.messages)
        {
            self.withdraw_descriptors(*count);
        }
        if result == Err(RESTART) {
            return result;
        }
        if result == Err(Errno(libc::EINTR)) && thread_slot.has_caught() {
            self.signals.temporary_mask = prepared.temporary_mask;
        }
        self.collect_results(call, signature, prepared, result)?;
        if result == Err(BAD_ADDRESS) {
            self.warn_of_inner_pointer(call, signature);
        }
        result
    }

    #[inline]
    fn overrun_of(&self, call: &Call, signature: &Signature) -> Option<Overrun> {
        signature.arguments().first().filter(|first| **first == Argument::Descriptor)?;
        self.traits_of(call.arguments[0]).overrun
    }

    #[inline]
    fn prepare(
        &mut self,
        call: &Call,
        index: usize,
        argument: Argument,
        staged: bool,
        prepared: &mut Prepared,
    ) -> Result<(), Errno> {
        let (value, given) = (call.arguments[index], &mut prepared.arguments[index]);
        let address = Address(value);
        let staging = |how| if staged { how } else { Staging::Unneeded };
        let next = || call.arguments[(index + 1) % 6];
        match argument {
            Argument::Descriptor if self.is_hidden(value as RawFd) => *given = u64::MAX,
            Argument::Int
            | Argument::Long
            | Argument::Hex
            | Argument::Mode
            | Argument::Signal
            | Argument::Descriptor => {}
            _ if value == 0 => {}
            Argument::In
                if index == 1
                    && matches!(call.name, Sysno::write | Sysno::pwrite64 | Sysno::sendto) =>
            {
                *given = self.place(address, next(), Staging::Unneeded)?.kernel.0
            }
            Argument::In if self.rt.engine.space.shared.is_empty() => {}
            Argument::In => {
                let length = most_read(call.name, index, &call.arguments).unwrap_or(0);
                *given = self.view_to_read(Span::new(address, length))?.0
            }
            Argument::Path | Argument::Text => *given = self.prepare_text(call, index, argument)?.0,
            Argument::Out(size) | Argument::InOut(size) => {
                let filled =
                    matches!(argument, Argument::Out(Size::Returned(..) | Size::Message(_)))
                        && !discards(call)
                        && !(staged && self.has_bad_sender(call));
                let staging = staging(if filled { Staging::Empty } else { Staging::Preloaded });
                let buffer = self.place(address, self.room(size, &call.arguments), staging)?;
                (*given, prepared.buffers[index]) = (buffer.kernel.0, Some(buffer));
            }
            Argument::Gather
                if self.rt.engine.space.shared.is_empty() && call.name != Sysno::vmsplice => {}
            Argument::Gather | Argument::Scatter => {
                let fills = argument == Argument::Scatter
                    || call.name == Sysno::vmsplice && is_read_end(call.arguments[0]);
                let (array, buffers) =
                    self.place_vectors(address, next(), fills.then(|| staging(Staging::Empty)))?;
                (*given, prepared.vectors) = (array.0, buffers);
            }
            Argument::Messages { receives, many } => {
                let staging =
                    staging(if discards(call) { Staging::Preloaded } else { Staging::Empty });
                let messages =
                    self.place_messages(address, many.then(next), receives.then_some(staging))?;
                *given = messages.kernel.0;
                if many {
                    prepared.arguments[index + 1] = messages.count();
                }
                prepared.messages = Some(messages);
            }
        }
        Ok(())
    }

    /// Whether a `recvfrom` will fail after it has filled its buffer.
    fn has_bad_sender(&self, call: &Call) -> bool {
        let [.., sender, length] = call.arguments.map(Address);
        let is_good = |length: [u8; 4]| {
            u64::try_from(i32::from_le_bytes(length))
                .is_ok_and(|length| self.is_writable(Span::new(sender, length)))
        };
        call.name == Sysno::recvfrom
            && sender != Address(0)
            && !(self.is_writable(Span::new(length, 4))
                && self.read_guest(length).is_ok_and(is_good))
    }

    /// Logs a string for people to read, and returns what the kernel is to get in its place.
    fn prepare_text(
        &mut self,
        call: &Call,
        index: usize,
        argument: Argument,
    ) -> Result<Address, Errno> {
        let mut address = Address(call.arguments[index]);
        let mut text = std::mem::take(&mut self.scratch.path);
        text.clear();
        if self.read_string(address, libc::PATH_MAX as usize, &mut text).is_ok() {
            self.effect(Effect::Argument { index: index as u8, text: &text });
        }
        address = self.view_to_read(Span::new(address, text.len() as u64 + 1))?;
        if argument == Argument::Path
            && follows_links(call)
            && let Some(link) = self.program_link(folder_of(call, index), &text)
        {
            address = self.scratch.store(&[link.as_bytes(), &[0]].concat())?;
        }
        let hidden = self.is_hidden_entry(&text);
        self.scratch.path = text;
        if hidden { Err(Errno(libc::ENOENT)) } else { Ok(address) }
    }

    /// `readlink` of the `exe` link of a recorded process.
    #[inline]
    fn answer_about_program(&mut self, call: &Call) -> Option<Result<u64, Errno>> {
        let index = match call.name {
            Sysno::readlink => 0,
            Sysno::readlinkat => 1,
            _ => return None,
        };
        let room =
            usize::try_from(call.arguments[index + 2] as i32).ok().filter(|room| *room > 0)?;
        let link = (call.arguments[index] != 0)
            .then(|| self.program_link(folder_of(call, index), &self.scratch.path))??;
        let mut path = std::fs::read_link(link).ok()?.into_os_string().into_vec();
        path.truncate(room);
        Some(
            self.write_guest(Address(call.arguments[index + 1]), &path).map(|()| path.len() as u64),
        )
    }

    /// The mask that a call such as `ppoll` waits under must not block faults either.
    #[inline]
    fn place_temporary_mask(
        &mut self,
        call: &Call,
        arguments: &mut [u64; 6],
    ) -> Result<Option<u64>, Errno> {
        let index = match call.name {
            Sysno::rt_sigsuspend => 0,
            Sysno::ppoll => 3,
            Sysno::epoll_pwait | Sysno::epoll_pwait2 => 4,
            Sysno::pselect6 => 5,
            _ => return Ok(None),
        };
        let mut pointer = Address(call.arguments[index]);
        let pair = if call.name == Sysno::pselect6 { self.read_optional(pointer)? } else { None };
        pointer = pair.map_or(pointer, |[mask, _]: [u64; 2]| Address(mask));
        let Some([mask]) = self.read_optional(pointer)? else { return Ok(None) };
        let mut copy = self.scratch.store_words(&[mask & !FAULTS])?;
        if let Some([_, size]) = pair {
            copy = self.scratch.store_words(&[copy.0, size])?;
        }
        arguments[index] = copy.0;
        Ok(Some(mask))
    }

    #[inline]
    fn endless_wait(&self, call: &Call) -> Option<Waiting> {
        let [word, operation, options, timeout, ..] = call.arguments;
        let hangs =
            |options: u64| (options as i32 & libc::WNOHANG == 0).then_some(Waiting::OnChild);
        match call.name {
            Sysno::futex => {
                let waits = matches!(
                    operation as i32 & libc::FUTEX_CMD_MASK,
                    libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET
                );
                (waits && timeout == 0 && self.view(Address(word)).0 == word)
                    .then_some(Waiting::OnLock)
            }
            Sysno::wait4 => hangs(options),
            Sysno::waitid => hangs(call.arguments[3]),
            _ => None,
        }
    }

    /// The most that the kernel can write.
    #[inline]
    pub(super) fn room(&self, size: Size, arguments: &[u64; 6]) -> u64 {
        let count = |index: u8| arguments[usize::from(index)];
        match size {
            Size::Bytes(bytes) => bytes.into(),
            Size::Returned(index, 1) => count(index),
            Size::Count(index, unit) | Size::Returned(index, unit) => {
                u64::from(count(index) as u32) * u64::from(unit)
            }
            Size::Stored(index) => self
                .read_guest(Address(count(index)))
                .map_or(0, |length| i32::from_le_bytes(length).max(0) as u64),
            Size::DescriptorSet => {
                (arguments[0] as i32).max(0).cast_unsigned().div_ceil(64) as u64 * 8
            }
            Size::PerPage => arguments[1].div_ceil(PAGE_SIZE),
            Size::Message(index) => count(index).saturating_add(8),
            Size::Listed { within, at, header, unit } => {
                let listed = self.read_guest(Address(count(within)) + at.into());
                u64::from(header)
                    + u64::from(unit) * u64::from(listed.map_or(0, u32::from_le_bytes))
            }
            Size::PerSemaphore => 2 * process::count_semaphores(arguments[0]),
        }
    }

    /// Whether a read came short on a descriptor that another process has given `O_DIRECT`.
    #[inline]
    fn is_short_direct_read(&self, call: &Call, prepared: &Prepared, filled: u64) -> bool {
        let room = match call.name {
            Sysno::read | Sysno::pread64 => call.arguments[2],
            Sysno::readv | Sysno::preadv | Sysno::preadv2 => {
                prepared.vectors.iter().map(|buffer| buffer.guest.length).sum()
            }
            _ => return false,
        };
        filled < room && self.was_made_direct_elsewhere(call.arguments[0])
    }

    #[inline]
    fn collect_results(
        &mut self,
        call: &Call,
        signature: &Signature,
        prepared: Prepared,
        result: Result<u64, Errno>,
    ) -> Result<(), Errno> {
        // A call that met a bad pointer, or a bad length for its sender, may have written before it.
        let failed_midway = result.is_err_and(may_have_written)
            || result == Err(Errno(libc::EINVAL)) && call.name == Sysno::recvfrom;
        let overran = failed_midway
            || matches!(result, Ok(1..))
                && (self.overrun_of(call, signature) == Some(Overrun::Blocks)
                    || self.is_short_direct_read(call, &prepared, result.unwrap_or(0)));
        for (argument, buffer) in signature.arguments().iter().zip(prepared.buffers) {
            let Some(buffer) = buffer else { continue };
            match (*argument, result) {
                (Argument::Out(Size::Returned(_, unit)), _) => {
                    let counted = result.unwrap_or(0).saturating_mul(unit.into());
                    self.collect_filled(&[buffer], counted, overran)
                }
                (Argument::Out(Size::Message(_)), _) => {
                    self.collect_filled(&[buffer], result.map_or(0, |length| length + 8), overran)
                }
                _ if failed_midway => self.collect_filled(&[buffer], 0, true),
                (Argument::Out(_), Err(errno)) if errno != Errno(libc::EINTR) => Ok(()),
                _ => self.collect(buffer, u64::MAX),
            }?;
        }
        if !prepared.vectors.is_empty() {
            self.collect_filled(&prepared.vectors, result.unwrap_or(0), overran)?;
        }
        prepared.messages.map_or(Ok(()), |messages| self.collect_messages(messages, result))
    }
}

/// With `MSG_TRUNC`, a stream socket counts bytes that it does not write.
fn discards(call: &Call) -> bool {
    let flags = match call.name {
        Sysno::recvfrom | Sysno::recvmmsg => call.arguments[3],
        Sysno::recvmsg => call.arguments[2],
        _ => 0,
    };
    flags as i32 & libc::MSG_TRUNC != 0
}

fn is_read_end(descriptor: u64) -> bool {
    let flags = descriptors::status_flags(descriptor as RawFd);
    flags.is_ok_and(|flags| flags as i32 & libc::O_ACCMODE == libc::O_RDONLY)
}

/// The descriptor that the path in argument `index` is relative to.
fn folder_of(call: &Call, index: usize) -> RawFd {
    if index == 1 { call.arguments[0] as RawFd } else { libc::AT_FDCWD }
}

fn follows_links(call: &Call) -> bool {
    let flags = match call.name {
        Sysno::newfstatat => call.arguments[3],
        Sysno::statx => call.arguments[2],
        _ => 0,
    };
    flags as i32 & libc::AT_SYMLINK_NOFOLLOW == 0
}
