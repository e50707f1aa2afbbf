//! Routes each system call to the code that makes it, and logs its event.

mod buffers;
mod closed_pages;
mod inner_pointers;
mod output;
mod perform;
mod process_memory;

use std::os::fd::RawFd;

use ttd_engine::host::Errno;
use ttd_engine::reg;
use ttd_syscalls::{FUTEX_LOCK_PI2, Signature, Sysno, Waits};
use ttd_trace_format::{Address, EventKind, Register, Span};
use ttd_without_baton::RESTART;

use self::buffers::{OVERRUN, may_have_written};
use super::Task;
use super::descriptors::{Kind, Overrun, Traits};
use super::journal::Moment;
use super::raw::{guest, process};

const NOT_IMPLEMENTED: Errno = Errno(libc::ENOSYS);

#[derive(Clone, Copy)]
pub struct Call {
    pub name: Sysno,
    pub number: u32,
    /// Those that the call does not take are zero.
    pub arguments: [u64; 6],
    pub before: Moment,
}

impl Call {
    #[inline]
    pub(super) fn event(&self, task: &Task, result: i64) -> EventKind {
        let sequence = task.rt.journal.next_sequence();
        EventKind::Syscall { sequence, number: self.number, arguments: self.arguments, result }
    }
}

impl Task {
    #[inline(always)]
    pub(super) fn system_call(&mut self) {
        let number = self.cpu.general[reg::RAX] as u32;
        if !self.thread_slot.has_caught() && !self.plain_transfer(number) {
            self.general_call(number);
        }
    }

    fn general_call(&mut self, number: u32) {
        let known = Sysno::new(number as usize);
        let (arguments, before) = (self.cpu.syscall_arguments(), self.moment());
        let mut call =
            Call { name: known.unwrap_or(Sysno::restart_syscall), number, arguments, before };
        let Some(signature) = Signature::of(call.name, &arguments) else {
            let refusal = self.refuse(&call, known);
            return self.complete(&call, Err(refusal));
        };
        call.arguments[signature.arguments().len()..].fill(0);
        self.open_for_call(&call, &signature);
        match call.name {
            Sysno::rt_sigreturn => self.return_from_handler(&call),
            Sysno::clone | Sysno::clone3 | Sysno::fork | Sysno::vfork => self.create_task(&call),
            Sysno::exit | Sysno::exit_group => self.exit(&call, call.name == Sysno::exit_group),
            Sysno::kill | Sysno::tkill | Sysno::tgkill if self.is_sharer_killing_itself(&call) => {
                self.kill_sharer(&call)
            }
            _ => {
                let is_in_the_past = self.rt.random_and_clock.is_in_the_past();
                let result = match is_in_the_past.then(|| self.call_in_the_past(&call, &signature))
                {
                    Some(Some(result)) => result,
                    _ => self.dispatch(&call, &signature),
                };
                if self.rt.task_table.is_alone() {
                    return self.complete(&call, result);
                }
                if result != Err(RESTART) {
                    self.retire_dead_sharers();
                }
                self.complete(&call, result);
                self.schedule_after(&call, result);
            }
        }
    }

    /// Makes a `read` or `write` for which none of the general path's cases apply, which is most of
    /// them. Every function that a system call returns through costs a mispredicted return.
    #[inline(always)]
    fn plain_transfer(&mut self, number: u32) -> bool {
        let name = match number.into() {
            libc::SYS_read => Sysno::read,
            libc::SYS_write => Sysno::write,
            _ => return false,
        };
        let [descriptor, buffer, length, ..] = self.cpu.syscall_arguments();
        if !self.rt.task_table.is_alone()
            || !self.rt.engine.space.shared.is_empty()
            || self.rt.layout.on_demand.has_closed_pages()
            || self.rt.layout.has_growing_mappings()
            || self.is_hidden(descriptor as RawFd)
            || self.traits_of(descriptor) != Traits::default()
        {
            return false;
        }
        let call = Call {
            name,
            number,
            arguments: [descriptor, buffer, length, 0, 0, 0],
            before: self.moment(),
        };
        let result =
            guest::call(self.thread_slot, &call, &call.arguments, Waits::Sometimes, None).run();
        let buffer = Span::new(Address(buffer), length);
        match result {
            _ if name == Sysno::write => {}
            Ok(filled) if filled == 0 || filled == length => {
                self.log_memory(Span::new(buffer.start, filled))
            }
            Ok(_) if self.was_made_direct_elsewhere(descriptor) => {
                self.log_memory(self.writable_part(buffer))
            }
            Ok(filled) => self.log_short_read(buffer, filled),
            Err(errno) if may_have_written(errno) => self.log_memory(self.writable_part(buffer)),
            Err(_) => {}
        }
        self.complete(&call, result);
        true
    }

    /// A read that meets unwritable memory does not count the piece that it was copying.
    fn log_short_read(&mut self, buffer: Span, filled: u64) {
        self.log_memory(Span::new(buffer.start, filled));
        let rest = Span::new(buffer.start + filled, (buffer.length - filled).min(OVERRUN));
        let is_in_last_page = (rest.end() - 1).page_start() == (rest.start - 1).page_start();
        if !is_in_last_page && !self.is_writable(rest) {
            self.log_memory(self.writable_part(rest));
        }
    }

    /// Returns from a call to the guest, and logs it.
    #[inline]
    pub(super) fn complete(&mut self, call: &Call, result: Result<u64, Errno>) {
        self.scratch.reset();
        if result == Err(RESTART) {
            return self.effects.clear();
        }
        let result = Errno::encode(result);
        self.cpu.finish_syscall(result);
        // In a forked child, the thread has a new id by now.
        let mut before = call.before;
        before.thread = self.id;
        self.commit(before, call.event(self, result));
    }

    fn refuse(&mut self, call: &Call, known: Option<Sysno>) -> Errno {
        let request =
            |index: usize| format!("{} request {:#x}", call.name, call.arguments[index] as u32);
        let takes_descriptor = matches!(
            known,
            Some(Sysno::ioctl | Sysno::fcntl | Sysno::getsockopt | Sysno::setsockopt)
        );
        if takes_descriptor && let Err(errno) = self.check_open(call.arguments[0]) {
            return errno;
        }
        let (what, errno) = match known {
            // libc tries these, and manages without. The processor shown has no protection keys.
            Some(Sysno::rseq | Sysno::map_shadow_stack) => return NOT_IMPLEMENTED,
            Some(Sysno::pkey_alloc) => return Errno(libc::ENOSPC),
            Some(Sysno::pkey_free) => return Errno(libc::EINVAL),
            Some(Sysno::prctl) if call.arguments[0] as i32 == libc::PR_SET_SECCOMP => {
                ("a seccomp filter".into(), libc::EINVAL)
            }
            // Its callers read `/proc/self/auxv` instead.
            Some(Sysno::prctl) if call.arguments[0] as i32 == ttd_syscalls::PR_GET_AUXV => {
                return Errno(libc::EINVAL);
            }
            Some(Sysno::getsockopt | Sysno::setsockopt) => (request(2), libc::ENOPROTOOPT),
            Some(Sysno::ioctl) => (request(1), libc::ENOTTY),
            Some(Sysno::prctl | Sysno::personality) => (request(0), libc::EINVAL),
            Some(Sysno::fcntl | Sysno::shmctl | Sysno::msgctl) => (request(1), libc::EINVAL),
            Some(Sysno::semctl) => (request(2), libc::EINVAL),
            Some(Sysno::futex) => (request(1), libc::ENOSYS),
            _ => (ttd_syscalls::name(call.number), libc::ENOSYS),
        };
        self.warn(format!(
            "{what} cannot be recorded, and was refused with {:?}",
            nix::errno::Errno::from_raw(errno)
        ));
        Errno(errno)
    }

    #[inline(never)]
    pub(super) fn dispatch_again(
        &mut self,
        call: &Call,
        signature: &Signature,
    ) -> Result<u64, Errno> {
        self.dispatch(call, signature)
    }

    #[inline(always)]
    fn dispatch(&mut self, call: &Call, signature: &Signature) -> Result<u64, Errno> {
        let arguments = call.arguments;
        let [first, second, third, fourth, ..] = arguments;
        match call.name {
            Sysno::mmap => self.mmap(arguments),
            Sysno::munmap => self.munmap(first, second),
            Sysno::pkey_mprotect if fourth as i32 > 0 => Err(Errno(libc::EINVAL)),
            Sysno::mprotect | Sysno::pkey_mprotect => self.mprotect(first, second, third),
            Sysno::mremap => self.mremap(arguments),
            Sysno::madvise => self.madvise(first, second, third as i32),
            Sysno::mincore
                if let Some(source) = self.rt.layout.on_demand.source_of(Address(first)) =>
            {
                self.perform(
                    &Call { arguments: [source.0, second, third, 0, 0, 0], ..*call },
                    signature,
                )
            }
            Sysno::brk => Ok(self.brk(Address(first))),
            Sysno::shmat => self.shmat(first, second, third),
            Sysno::shmdt => self.shmdt(Address(first)),

            Sysno::rt_sigaction => self.sigaction(arguments),
            Sysno::rt_sigprocmask => self.sigprocmask(arguments),
            Sysno::rt_sigpending => self.sigpending(Address(first), second),
            Sysno::sigaltstack => self.sigaltstack(Address(first), Address(second)),
            Sysno::rt_sigtimedwait => {
                match self.take_held_signal(Address(first), Address(second))? {
                    Some(signal) => Ok(signal),
                    None => self.perform(call, signature),
                }
            }

            Sysno::execve => Err(self.execute(call)),
            Sysno::execveat => {
                self.execute_with_flags(call, signature).unwrap_or_else(|| Err(self.execute(call)))
            }
            Sysno::kill
                if first as u32 == self.process.0 && self.takes_fatal_signal(second as i32) =>
            {
                Ok(0)
            }
            Sysno::kill if second as i32 == libc::SIGKILL && first as i32 <= 0 => {
                self.kill_group(call)
            }
            Sysno::arch_prctl => self.arch_prctl(first, second),
            Sysno::set_tid_address => Ok(self.set_tid_address(Address(first))),
            Sysno::prctl if first as i32 == libc::PR_GET_TID_ADDRESS => {
                self.get_tid_address(Address(second))
            }
            Sysno::set_robust_list => self.set_robust_list(Address(first), second),
            Sysno::get_robust_list => self.get_robust_list(arguments),
            Sysno::futex => match second as i32 & libc::FUTEX_CMD_MASK {
                libc::FUTEX_LOCK_PI | FUTEX_LOCK_PI2 | libc::FUTEX_TRYLOCK_PI => self.lock_pi(call),
                libc::FUTEX_UNLOCK_PI => self.unlock_pi(Address(first)),
                libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => self.wait_on_futex(call, signature),
                _ => self.perform(call, signature),
            },
            Sysno::timer_settime => {
                self.perform(call, signature).inspect(|_| self.rt.has_timers = true)
            }
            Sysno::ptrace => self.ptrace(arguments),
            Sysno::wait4 => self
                .wait_for_inspected(first, Address(second))
                .unwrap_or_else(|| self.perform(call, signature)),
            Sysno::process_vm_readv | Sysno::process_vm_writev => {
                self.reach_memory(call, signature)
            }

            Sysno::getrlimit => self.exchange_limit(first, Address(0), Address(second)),
            Sysno::setrlimit => self.exchange_limit(first, Address(second), Address(0)),
            Sysno::prlimit64 if first as u32 == 0 || first as u32 == self.process.0 => {
                self.exchange_limit(second, Address(third), Address(fourth))
            }
            Sysno::clock_gettime if first as i32 >= 0 && second != 0 => {
                self.read_clock(first as i32, Address(second))
            }

            Sysno::getrandom => self.read_random(call, signature, 0),

            Sysno::close_range => self.close_range(arguments),
            Sysno::getdents64 if self.kind_of(first) == Some(Kind::DescriptorList) => {
                self.list_descriptors(arguments)
            }
            _ => self.perform_on_descriptors(call, signature),
        }
    }

    /// Makes a call for real, and follows what it does to descriptors.
    #[inline(always)]
    fn perform_on_descriptors(&mut self, call: &Call, signature: &Signature) -> Result<u64, Errno> {
        let [first, second, third, ..] = call.arguments;
        let duplicates = match call.name {
            Sysno::dup => true,
            Sysno::dup2 | Sysno::dup3 | Sysno::fcntl
                if call.name != Sysno::fcntl || signature.opens =>
            {
                let wanted = if call.name == Sysno::fcntl { third } else { second };
                if !self.is_hidden(first as RawFd) {
                    self.descriptors.borrow_mut().make_way_for(wanted as RawFd);
                }
                true
            }
            // The descriptor is gone even if the call fails.
            Sysno::close => {
                self.descriptors.borrow_mut().set(first as RawFd, Traits::default());
                false
            }
            _ => false,
        };
        let result = self.perform_with_streams(call, signature)?;
        match call.name {
            _ if duplicates => {
                let traits = self.traits_of(first);
                let mut descriptors = self.descriptors.borrow_mut();
                descriptors.set(result as RawFd, traits);
                descriptors.set_unshared(result as RawFd, false);
            }
            Sysno::open | Sysno::openat | Sysno::openat2 | Sysno::creat => {
                let (folder, flags) = match call.name {
                    Sysno::open => (libc::AT_FDCWD, second),
                    Sysno::creat => (libc::AT_FDCWD, libc::O_WRONLY as u64),
                    Sysno::openat => (first as RawFd, third),
                    _ => (first as RawFd, self.read_words(Address(third)).map_or(0, |[it]| it)),
                };
                let path = std::mem::take(&mut self.scratch.path);
                self.opened(result as RawFd, folder, &path, flags);
                self.scratch.path = path;
            }
            Sysno::signalfd | Sysno::signalfd4 => self.stop_if_signalfd_misses_signal(),
            Sysno::open_by_handle_at => self.adopt(result as RawFd, None),
            Sysno::pidfd_getfd => {
                let copy = result as RawFd;
                self.adopt(copy, self.stream_copied_from(copy, second as RawFd));
            }
            Sysno::socket => {
                let overrun = Overrun::of_socket(first as i32, second as i32);
                self.descriptors.borrow_mut().set(result as RawFd, Traits { kind: None, overrun });
            }
            Sysno::fcntl
                if second as i32 == libc::F_SETFL
                    && Overrun::of_flags(third).is_some()
                    && self.traits_of(first).overrun.is_none() =>
            {
                self.find_direct_descriptors()
            }
            Sysno::unshare if first as i32 & libc::CLONE_FILES != 0 => self.unshare_descriptors(),
            _ => {}
        }
        if signature.opens {
            let highest = match call.name {
                Sysno::pipe | Sysno::pipe2 => {
                    self.read_guest(Address(first) + 4).map_or(0, i32::from_le_bytes)
                }
                Sysno::socketpair => {
                    self.read_guest(Address(call.arguments[3]) + 4).map_or(0, i32::from_le_bytes)
                }

                _ => result as RawFd,
            };
            let mut descriptors = self.descriptors.borrow_mut();
            let is_copy = duplicates || call.name == Sysno::pidfd_getfd;
            descriptors.set_unshared(highest, !is_copy);
            descriptors.make_way_for(highest);
        }
        Ok(result)
    }

    fn arch_prctl(&mut self, request: u64, value: u64) -> Result<u64, Errno> {
        const HIGHEST_BASE: u64 = 0x7fff_ffff_efff;
        match request {
            0x1001 | 0x1002 if value > HIGHEST_BASE => return Err(Errno(libc::EPERM)),
            0x1001 => self.set_register(Register::GS_BASE, value),
            0x1002 => self.set_register(Register::FS_BASE, value),
            0x1003 => self.write_guest(Address(value), &self.cpu.fs_base.0.to_le_bytes())?,
            0x1004 => self.write_guest(Address(value), &self.cpu.gs_base.0.to_le_bytes())?,
            // ARCH_GET_CPUID: the instruction is allowed.
            0x1011 => return Ok(1),
            0x1012 if value != 0 => {}
            0x1012 => {
                self.warn(
                    "making `cpuid` fault cannot be recorded, and was refused with ENODEV".into(),
                );
                return Err(Errno(libc::ENODEV));
            }
            // The rest are for features that the processor shown does not have.
            _ => return Err(Errno(libc::EINVAL)),
        }
        Ok(0)
    }

    fn read_clock(&mut self, clock: i32, to: Address) -> Result<u64, Errno> {
        self.write_optional(to, process::read_clock(clock)?).map(|()| 0)
    }
}
