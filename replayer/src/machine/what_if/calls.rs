//! Plays the kernel for a what-if run: gives each system call to the part that can answer it.

use syscalls::Sysno;
use ttd_engine::{GuestFault, memory, reg};
use ttd_syscalls::{Signature, Waits};
use ttd_trace_format::{Address, Effect, EventKind, Register, SignalCause, Span};

use super::record::Topic;
use super::{Next, WhatIf, WhatIfEnding, inconclusive};

/// The sizes of a kernel's `sigaction`, and of a `stack_t` that is switched off.
const NO_ACTION: [u8; 32] = [0; 32];
const NO_STACK: [u64; 3] = [0, libc::SS_DISABLE as u64, 0];
const ARCH_SET_FS: u64 = 0x1002;

pub(super) fn error(code: i32) -> i64 {
    -i64::from(code)
}

pub(super) fn bytes_of<const N: usize>(words: [u64; N]) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

pub(super) fn words_at<const N: usize>(address: u64) -> Option<[u64; N]> {
    let mut words = [0; N];
    for (word, offset) in words.iter_mut().zip((0..).step_by(8)) {
        *word = memory::read_word(Address(address) + offset).ok()?;
    }
    Some(words)
}

impl WhatIf<'_> {
    pub(super) fn system_call(&mut self) -> Next {
        let number = self.machine.cpu.general[reg::RAX] as u32;
        let Some(call) = Sysno::new(number as usize) else {
            return self.finish_call(error(libc::ENOSYS), &[]);
        };
        let arguments = self.machine.cpu.syscall_arguments();
        let is_answered = self.use_threads(call, arguments)?
            || self.use_signals(call, arguments)?
            || self.use_files(call, arguments)?
            || self.use_clocks(call, arguments)?
            || self.change_memory(call, arguments)?
            || self.answer_and_note_descriptors(call)?
            || self.answer_plainly(call, arguments)?;
        let may_wait =
            || Signature::of(call, &arguments).is_some_and(|it| it.waits == Waits::Usually);
        match is_answered {
            true => Ok(()),
            // A thread that only waits for the outside world need not hold the others up.
            false if self.machine.threads.len() > 1 && may_wait() => self.wait(Some(call)),
            false => Err(inconclusive(call.name())),
        }
    }

    /// Leaves the system call. It fails with `EFAULT` if the program could not make the writes.
    pub(super) fn finish_call(&mut self, mut result: i64, mut effects: &[Effect<'_>]) -> Next {
        let is_bad = |effect: &Effect<'_>| match *effect {
            Effect::Write { address, bytes } => {
                !self.can_write(Span::new(address, bytes.len() as u64))
            }
            _ => false,
        };
        if !effects.iter().any(|it| matches!(it, Effect::Map { .. })) && effects.iter().any(is_bad)
        {
            (result, effects) = (error(libc::EFAULT), &[]);
        }
        let cpu = &self.machine.cpu;
        let (number, arguments) = (cpu.general[reg::RAX] as u32, cpu.syscall_arguments());
        self.state.turns.note_progress();
        self.state.clocks.end_wait(self.machine.thread);
        self.happen(
            EventKind::Syscall { sequence: self.sequence(), number, arguments, result },
            effects,
        )
    }

    /// As [`Self::finish_call`], and true, for a part that says whether it has answered.
    pub(super) fn answer(&mut self, result: i64) -> Next<bool> {
        self.finish_call(result, &[]).map(|()| true)
    }

    /// The same with bytes for a pointer, unless that is null.
    pub(super) fn answer_with(&mut self, result: i64, pointer: u64, bytes: &[u8]) -> Next<bool> {
        let write = (pointer != 0).then_some(Effect::Write { address: Address(pointer), bytes });
        self.finish_call(result, write.as_slice()).map(|()| true)
    }

    pub(super) fn can_write(&self, span: Span) -> bool {
        let mappings = &self.machine.engine.space.mappings;
        let writable = mappings.within(span).filter(|(_, mapping)| mapping.protection.writable());
        writable.map(|(part, _)| part.length).sum::<u64>() == span.length
    }

    /// The record shows that an action was set, but not what it was.
    pub(super) fn may_catch(&self, signal: i32) -> bool {
        self.state.caught_signals.get(&signal).copied().unwrap_or_else(|| {
            let actions = self.record.answers(Topic::Call(Sysno::rt_sigaction.id() as u32)).iter();
            let earlier = actions.take_while(|answer| answer.event.tick < self.state.began);
            earlier.filter_map(|it| it.call()).any(|(it, _)| it[0] as i32 == signal && it[1] != 0)
        })
    }

    fn use_signals(&mut self, call: Sysno, [first, second, third, ..]: [u64; 6]) -> Next<bool> {
        let process = u64::from(self.process().0);
        let signal = match call {
            Sysno::rt_sigreturn => {
                return self.finish_call(0, &[Effect::LeaveHandler]).map(|()| true);
            }
            Sysno::rt_sigaction => {
                let handler = words_at(second).map(|[handler]| (first as i32, handler != 0));
                self.state.caught_signals.extend(handler);
                return Ok(false);
            }
            Sysno::kill if first as u32 == process as u32 => second as i32,
            Sysno::tkill => second as i32,
            Sysno::tgkill if first as u32 == process as u32 => third as i32,
            _ => return Ok(false),
        };
        // Go's runtime only asks another thread to yield in this way, and carries on if it does not.
        let asks_to_yield = call == Sysno::tgkill
            && signal == libc::SIGURG
            && second as u32 != self.machine.thread.0;
        if signal != libc::SIGABRT && !asks_to_yield && self.may_catch(signal) {
            return Err(inconclusive("a signal handler"));
        }
        self.finish_call(0, &[])?;
        if [0, libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH].contains(&signal) {
            return Ok(true);
        }
        let sent = GuestFault { signal, code: libc::SI_TKILL, ..GuestFault::GENERAL_PROTECTION };
        self.die_of(sent, SignalCause::Sent).map(|()| true)
    }

    /// For calls that the record lacks, and whose usual answer is known. No signal comes, and
    /// nothing is really open.
    fn answer_plainly(&mut self, call: Sysno, [first, second, third, ..]: [u64; 6]) -> Next<bool> {
        use Sysno::*;
        match call {
            gettid | set_tid_address => self.answer(self.machine.thread.0.into()),
            arch_prctl if first == ARCH_SET_FS => {
                let set = Effect::SetRegister { register: Register::FS_BASE, value: second };
                self.finish_call(0, &[set]).map(|()| true)
            }
            getpid => self.answer(self.process().0.into()),
            set_robust_list | fsync | fdatasync | fadvise64 | flock => self.answer(0),
            prctl if first as i32 == libc::PR_SET_NAME => self.answer(0),
            rseq => self.answer(error(libc::ENOSYS)),
            rt_sigprocmask => self.answer_with(0, third, &[0; 8]),
            rt_sigaction => self.answer_with(0, third, &NO_ACTION),
            sigaltstack => self.answer_with(0, second, &bytes_of(NO_STACK)),
            sched_getaffinity if second >= 8 => self.answer_with(8, third, &bytes_of([1])),
            ioctl if [libc::TCGETS, libc::TIOCGWINSZ].contains(&(second as u32).into()) => {
                self.answer(error(libc::ENOTTY))
            }
            fcntl if [libc::F_GETFD, libc::F_SETFD].contains(&(second as i32)) => self.answer(0),
            fork | vfork | clone | clone3 | execve | execveat => {
                Err(WhatIfEnding::Inconclusive("another process".into()))
            }
            _ => Ok(false),
        }
    }
}
