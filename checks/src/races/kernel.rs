//! What events mean for the order of threads: their start, their turns, futexes, pipes and signals.

use ttd_engine::{memory, reg};
use ttd_replayer::machine::{Change, Happening, Machine};
use ttd_syscalls::Sysno;
use ttd_trace_format::{Address, EventKind, ThreadId};

use super::checker::{RaceChecker, Thread};
use super::clocks::{Clock, ThreadClock, ThreadIndex};
use super::trust::Trust;
use crate::follow::Call;
use crate::routines::Routine;

/// Each has a clock with an entry for every other.
pub const MOST_THREADS: usize = 8192;
const LARGEST_STACK: u64 = 1 << 30;
/// A thread's own variables lie between its stack and its block, if that is no further above.
const LARGEST_THREAD_STORAGE: u64 = 1 << 26;
/// All sockets that are not a pair count as one channel.
const NETWORK: u32 = u32::MAX;

impl RaceChecker<'_> {
    /// A call that waits releases before the other threads run, and its event comes only after.
    pub fn meet_event(
        &mut self,
        happening: &Happening,
        hidden: Option<&Call<'_>>,
        machine: &Machine,
    ) {
        use Sysno::*;
        let (number, result) = match happening.event.kind {
            EventKind::Syscall { number, result, .. } => (number, Some(result)),
            EventKind::Switch { waiting_in: Some(number), .. } => (number, None),
            _ => return,
        };
        let Some(call) = Sysno::new(number as usize).filter(|_| self.is_looking()) else { return };
        let [first, second] = [reg::RDI, reg::RSI].map(|it| machine.cpu.general[it]);
        let (clock, channel) = (&mut self.thread.clock, self.channels.get(&(first as u32)));
        match (call, channel) {
            (futex, _) if hidden.is_none() && self.thread.trust != Trust::Ignored => match second
                as i32
                & libc::FUTEX_CMD_MASK
            {
                libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET if result == Some(0) => {
                    self.objects.get(&first).into_iter().for_each(|it| clock.acquire(&it.released))
                }
                libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => {
                    clock.release_to(&mut self.objects.entry(first).or_default().released)
                }
                _ => {}
            },
            (write | writev | sendto | sendmsg | close | shutdown, Some(&channel)) => {
                clock.release_to(self.sent.entry(channel).or_default())
            }
            (read | readv | recvfrom | recvmsg, Some(&channel)) if result >= Some(0) => {
                clock.acquire(self.sent.entry(channel).or_default())
            }
            (poll | ppoll | select | pselect6 | epoll_wait | epoll_pwait | epoll_pwait2, _)
                if result > Some(0) =>
            {
                self.sent.values().for_each(|sent| clock.acquire(sent))
            }
            (epoll_ctl, _) => clock.release_to(self.sent.entry(NETWORK).or_default()),
            (kill | tkill | tgkill | rt_tgsigqueueinfo, _) => clock.release_to(&mut self.signalled),
            (rt_sigtimedwait, _) => clock.acquire(&self.signalled),
            _ => {}
        }
        // An allocator that moves a block forgets its history itself.
        if hidden.is_none_or(|it| !matches!(it.routine, Routine::Allocator(_))) {
            for change in &happening.changes {
                match *change {
                    Change::Renew(span) => self.forget(span.start.0..span.end().0),
                    Change::Move { span, to } => {
                        self.forget(to.0..to.0.saturating_add(span.length))
                    }
                    _ => {}
                }
            }
        }
    }

    pub fn pass_event(&mut self, happening: &Happening, machine: &Machine) {
        if let EventKind::Syscall { number, arguments, result: result @ 0.., .. } =
            happening.event.kind
        {
            self.note_descriptors(number, arguments, result as u32);
        }
        for change in &happening.changes {
            match *change {
                Change::Spawn(thread) => self.spawn(thread, happening, machine),
                Change::EnterHandler => self.thread.clock.acquire(&self.signalled),
                _ => {}
            }
        }
        let running = self.thread.clock.index;
        if let Some(&next) = self.indexes.get(&machine.thread).filter(|&&next| next != running) {
            let next = std::mem::take(&mut self.threads[usize::from(next)]);
            self.threads[usize::from(running)] = std::mem::replace(&mut self.thread, next);
        }
    }

    fn note_descriptors(&mut self, number: u32, arguments: [u64; 6], result: u32) {
        use Sysno::*;
        let first = arguments[0] as u32;
        match Sysno::new(number as usize) {
            Some(call @ (pipe | pipe2 | socketpair)) => {
                let both =
                    memory::read_word(Address(arguments[if call == socketpair { 3 } else { 0 }]));
                let ends = both.into_iter().flat_map(|both| {
                    [both as u32, (both >> 32) as u32].map(|end| (end, both as u32))
                });
                self.channels.extend(ends);
            }
            Some(eventfd | eventfd2) => _ = self.channels.insert(result, result),
            Some(socket | accept | accept4) => _ = self.channels.insert(result, NETWORK),
            Some(dup | dup2 | dup3) => {
                self.channels.extend(self.channels.get(&first).map(|&channel| (result, channel)))
            }
            Some(fcntl)
                if [libc::F_DUPFD, libc::F_DUPFD_CLOEXEC].contains(&(arguments[1] as i32)) =>
            {
                self.channels.extend(self.channels.get(&first).map(|&channel| (result, channel)))
            }
            Some(close) => _ = self.channels.remove(&first),
            _ => {}
        }
    }

    fn spawn(&mut self, id: ThreadId, happening: &Happening, machine: &Machine) {
        let parent = self.thread.clock.index;
        let Some((child, creator)) =
            machine.threads.get(&id).zip(machine.threads.get(&happening.event.thread))
        else {
            return;
        };
        // A `vfork` child runs in its parent's place.
        if child.process != creator.process || self.threads.len() >= MOST_THREADS {
            self.is_cut_short |= child.process == creator.process;
            self.is_active &= !self.is_cut_short;
            self.indexes.insert(id, parent);
            return;
        }
        let index = self.threads.len() as ThreadIndex;
        let (mut clock, mut released) = (ThreadClock::new(index), Clock::default());
        self.thread.clock.release_to(&mut released);
        clock.acquire(&released);
        self.threads.push(Thread { clock, trust: self.thread.trust, ..Thread::default() });
        self.indexes.insert(id, index);
        self.handles.extend([(happening.fs_base.0, parent), (child.cpu.fs_base.0, index)]);
        self.is_active = true;

        // The stack may be that of a thread which has ended.
        let (top, block) = (child.cpu.general[reg::RSP], child.cpu.fs_base.0);
        if let Some((mapped, _)) = machine.engine.space.mappings.at(Address(top.wrapping_sub(1))) {
            let end = if block.wrapping_sub(top) < LARGEST_THREAD_STORAGE {
                block.saturating_add(64)
            } else {
                top
            };
            self.forget(mapped.start.0.max(top.saturating_sub(LARGEST_STACK))..end);
        }
    }
}
