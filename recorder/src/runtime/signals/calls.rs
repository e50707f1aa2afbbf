//! The system calls on the signal state that the runtime keeps for the guest.

use std::os::fd::RawFd;

use ttd_engine::host::Errno;
use ttd_trace_format::{Address, Span};

use super::{Action, AlternateStack, FAULTS, UNSTOPPABLE, bit, number_of};
use crate::runtime::Task;
use crate::runtime::limits::with_room;
use crate::runtime::procfs::{OWN_DESCRIPTORS, path_of};
use crate::runtime::raw::process::pending_signals;

const INVALID: Errno = Errno(libc::EINVAL);
const SET_SIZE: u64 = 8;
const SS_AUTODISARM: u32 = 1 << 31;

/// Those that a descriptor reads, if it is a `signalfd`.
#[cold]
fn signals_of(descriptor: RawFd) -> u64 {
    if path_of(descriptor) != b"anon_inode:[signalfd]" {
        return 0;
    }
    let info = with_room(|| std::fs::read_to_string(format!("{OWN_DESCRIPTORS}info/{descriptor}")));
    let mask = info.iter().flat_map(|it| it.lines()).find_map(|it| it.strip_prefix("sigmask:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(u64::MAX)
}

impl Task {
    pub(in crate::runtime) fn sigaction(
        &mut self,
        [signal, new, old, size, ..]: [u64; 6],
    ) -> Result<u64, Errno> {
        // The flags that the kernel knows. It clears the others, so that programs can probe.
        const KNOWN_FLAGS: u64 = 0xdc00_0807;
        let signal = signal as i32;
        if size != SET_SIZE {
            return Err(INVALID);
        }
        let new = self.read_optional(Address(new))?;
        if !(1..=64).contains(&signal) || new.is_some() && bit(signal) & UNSTOPPABLE != 0 {
            return Err(INVALID);
        }
        let before = self.dispositions.borrow().get(signal);
        if let Some([handler, flags, restorer, mask]) = new {
            let action =
                Action { handler, flags: flags & KNOWN_FLAGS, restorer, mask: mask & !UNSTOPPABLE };
            self.dispositions.borrow_mut().set(signal, action);
            self.signals.held.retain(|info| number_of(info) != signal || !action.is_ignored());
        }
        self.write_optional(
            Address(old),
            [before.handler, before.flags, before.restorer, before.mask],
        )?;
        Ok(0)
    }

    pub(in crate::runtime) fn sigprocmask(
        &mut self,
        [how, new, old, size, ..]: [u64; 6],
    ) -> Result<u64, Errno> {
        if size != SET_SIZE {
            return Err(INVALID);
        }
        let before = self.signals.mask;
        if let Some([set]) = self.read_optional(Address(new))? {
            let mask = match how as i32 {
                libc::SIG_BLOCK => before | set,
                libc::SIG_UNBLOCK => before & !set,
                libc::SIG_SETMASK => set,
                _ => return Err(INVALID),
            } & !UNSTOPPABLE;
            if mask != before {
                self.hold_off_signals()?;
                self.signals.mask = mask;
                self.apply_signal_mask();
            }
        }
        self.write_optional(Address(old), [before]).map(|()| 0)
    }

    pub(in crate::runtime) fn sigpending(&mut self, to: Address, size: u64) -> Result<u64, Errno> {
        let pending = pending_signals(size)?;
        let pending =
            self.signals.held.iter().fold(pending, |set, info| set | bit(number_of(info)));
        self.write_guest(to, &(pending & self.signals.mask).to_le_bytes()[..size as usize])
            .map(|()| 0)
    }

    /// The fault signals are never really blocked, so the kernel cannot queue one for a `signalfd`. The
    /// program would wait for it in vain.
    #[inline]
    pub(in crate::runtime) fn stop_if_signalfd_misses_signal(&mut self) {
        let held = self.signals.held.iter().fold(0, |set, info| set | bit(number_of(info)));
        let kept = held & FAULTS & self.signals.mask;
        if kept != 0 && self.open_descriptors().into_iter().any(|it| signals_of(it) & kept != 0) {
            self.give_up(
                "a blocked SIGSEGV, SIGBUS, SIGILL, SIGFPE or SIGTRAP that a signalfd waits for",
            );
        }
    }

    /// For `sigtimedwait`: takes a blocked signal that the runtime, and not the kernel, is holding.
    pub(in crate::runtime) fn take_held_signal(
        &mut self,
        set: Address,
        info_to: Address,
    ) -> Result<Option<u64>, Errno> {
        let [set] = self.read_words(set)?;
        let Some(index) = self.signals.held.iter().position(|info| set & bit(number_of(info)) != 0)
        else {
            return Ok(None);
        };
        let info = self.signals.held.remove(index);
        if info_to != Address(0) {
            self.write_guest(info_to, &info)?;
        }
        Ok(Some(number_of(&info) as u64))
    }

    pub(in crate::runtime) fn sigaltstack(
        &mut self,
        new: Address,
        old: Address,
    ) -> Result<u64, Errno> {
        let pointer = self.cpu.stack_pointer();
        let before = self.describe_alternate_stack(pointer);
        if let Some(new) = self.read_optional(new)? {
            self.set_alternate_stack(new, pointer)?;
        }
        self.write_optional(old, before).map(|()| 0)
    }

    pub(super) fn is_on_alternate_stack(&self, pointer: Address) -> bool {
        self.signals
            .alternate
            .is_some_and(|stack| !stack.disarms && stack.span.contains(pointer - 1))
    }

    /// As a `stack_t`.
    pub(super) fn describe_alternate_stack(&self, pointer: Address) -> [u64; 3] {
        let Some(AlternateStack { span, disarms }) = self.signals.alternate else {
            return [0, libc::SS_DISABLE as u64, 0];
        };
        let flags = u32::from(self.is_on_alternate_stack(pointer))
            | if disarms { SS_AUTODISARM } else { 0 };
        [span.start.0, flags.into(), span.length]
    }

    pub(super) fn set_alternate_stack(
        &mut self,
        [start, flags, length]: [u64; 3],
        pointer: Address,
    ) -> Result<(), Errno> {
        if self.is_on_alternate_stack(pointer) {
            return Err(Errno(libc::EPERM));
        }
        let disarms = flags as u32 & SS_AUTODISARM != 0;
        self.signals.alternate = match (flags as u32 & !SS_AUTODISARM) as i32 {
            libc::SS_DISABLE => None,
            0 | libc::SS_ONSTACK if length < libc::MINSIGSTKSZ as u64 => {
                return Err(Errno(libc::ENOMEM));
            }
            0 | libc::SS_ONSTACK => {
                Some(AlternateStack { span: Span::new(Address(start), length), disarms })
            }
            _ => return Err(INVALID),
        };
        Ok(())
    }
}
