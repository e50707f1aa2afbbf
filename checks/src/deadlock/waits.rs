//! The pass over a replay that finds who holds each lock, and what each thread waits for at the end.

use iced_x86::{InstructionInfoFactory, Mnemonic};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use ttd_engine::reg;
use ttd_replayer::WorkerJob;
use ttd_replayer::machine::{Change, Failure, Happening, Machine, Outside};
use ttd_trace_format::{Address, EventKind, ThreadId};

use crate::Moment;
use crate::code_map::CodeOwner;
use crate::follow::{
    Call, Checker, Course, DecodedPassage, Now, OperandAddress, Treatment, follow,
};
use crate::routines::Routine;
use crate::thread_calls::ThreadCall;

#[derive(Serialize, Deserialize)]
pub struct DeadlockJob {
    pub(super) course: Course,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Awaited {
    /// With the moments at which its holders took it.
    Lock(Vec<Moment>),
    /// With its last signal, if that came before the wait began.
    Condition(Option<Moment>),
    Futex(Option<Moment>),
    Semaphore,
    Barrier,
    Thread(Option<ThreadId>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wait {
    pub began: Moment,
    pub address: u64,
    pub awaited: Awaited,
}

#[derive(Serialize, Deserialize)]
pub struct Waits {
    /// Those with no time limit, in order of thread.
    pub(super) waits: Vec<Wait>,
    /// The threads that have not ended.
    pub(super) living: Vec<ThreadId>,
}

impl WorkerJob for DeadlockJob {
    const NAME: &str = "look for a deadlock";
    type Answer = Waits;

    fn run(&self, machine: &mut Machine, outside: &mut dyn Outside) -> Result<Waits, Failure> {
        let mut checker = WaitChecker::default();
        follow(&self.course, &mut checker, machine, outside)?;
        let living = Vec::from_iter(machine.threads.iter().filter(|it| !it.1.gone).map(|it| *it.0));
        Ok(Waits { waits: living.iter().filter_map(|&it| checker.wait_of(it)).collect(), living })
    }
}

#[derive(Clone, Copy)]
struct OpenCall {
    what: ThreadCall,
    arguments: [u64; 6],
    moment: Moment,
    /// It waits with no system call.
    spins: bool,
}

#[derive(Default)]
struct WaitChecker {
    holders: FxHashMap<u64, Vec<Moment>>,
    /// Rust's `Mutex` is inlined, and does not store its holder. These are the words that may be one.
    futex_holders: FxHashMap<u64, Moment>,
    /// The last one of each condition and futex.
    signals: FxHashMap<u64, Moment>,
    calls: FxHashMap<ThreadId, OpenCall>,
    /// The threads that wait on a futex with no time limit, each with when it began and the word.
    sleeps: FxHashMap<ThreadId, (Moment, u64)>,
    handles: FxHashMap<u64, ThreadId>,
}

/// An instruction that takes or frees a lock, if its word is one.
struct Exchange {
    address: OperandAddress,
    takes: bool,
    pc: Address,
}

impl WaitChecker {
    fn unlock(&mut self, lock: u64, thread: ThreadId) {
        let holders = self.holders.entry(lock).or_default();
        let index =
            holders.iter().rposition(|it| it.thread == thread).or(holders.len().checked_sub(1));
        index.into_iter().for_each(|index| _ = holders.remove(index));
    }

    fn wait_of(&self, thread: ThreadId) -> Option<Wait> {
        let sleep = self.sleeps.get(&thread);
        let (is_asleep, word) = (sleep.is_some(), sleep.map_or(0, |it| it.1));
        let early_signal = |address, began: Moment| {
            self.signals.get(&address).copied().filter(|it| it.position < began.position)
        };
        let Some(&OpenCall { what, arguments: [address, mutex, ..], moment: began, spins }) =
            self.calls.get(&thread)
        else {
            let began = sleep?.0;
            return Some(Wait {
                began,
                address: word,
                awaited: Awaited::Futex(early_signal(word, began)),
            });
        };
        let holders = |lock| self.holders.get(&lock).cloned().unwrap_or_default();
        let (address, awaited) = match what {
            ThreadCall::Lock { .. } if is_asleep || spins => {
                (address, Awaited::Lock(holders(address)))
            }
            _ if !is_asleep => return None,
            ThreadCall::RustLockContended => (
                address,
                Awaited::Lock(self.futex_holders.get(&address).copied().into_iter().collect()),
            ),
            // It has been woken, and cannot have its mutex back.
            ThreadCall::Wait if word.wrapping_sub(mutex) < 8 => {
                (mutex, Awaited::Lock(holders(mutex)))
            }
            ThreadCall::Wait => (address, Awaited::Condition(early_signal(address, began))),
            ThreadCall::Take => (address, Awaited::Semaphore),
            ThreadCall::Barrier => (address, Awaited::Barrier),
            ThreadCall::Join => (address, Awaited::Thread(self.handles.get(&address).copied())),
            _ => (word, Awaited::Futex(None)),
        };
        Some(Wait { began, address, awaited })
    }
}

impl Checker for WaitChecker {
    type Code = Vec<Exchange>;

    fn compile(&mut self, passage: &DecodedPassage) -> Vec<Exchange> {
        let exchanges = passage.instructions.iter().filter_map(|(instruction, noted)| {
            let takes = instruction.mnemonic() == Mnemonic::Cmpxchg;
            (passage.owner == CodeOwner::Program
                && (takes || instruction.mnemonic() == Mnemonic::Xchg))
                .then_some(())?;
            let used = *InstructionInfoFactory::new().info(instruction).used_memory().first()?;
            let address =
                OperandAddress::of(&used, noted).filter(|_| used.memory_size().size() == 4)?;
            Some(Exchange { address, takes, pc: Address(instruction.ip()) })
        });
        exchanges.collect()
    }

    #[inline]
    fn run(&mut self, code: &Vec<Exchange>, notes: &[u64], now: &Now) {
        for exchange in code {
            let word = exchange.address.value(notes, now.fs_base);
            match exchange.takes {
                true => _ = self.futex_holders.entry(word).or_insert(now.at(exchange.pc)),
                false => _ = self.futex_holders.remove(&word),
            }
        }
    }

    fn enter(&mut self, call: &Call<'_>, _: &Machine, now: &Now) -> Treatment {
        let (Routine::Thread(what), [address, mutex, ..]) = (call.routine, call.arguments) else {
            return Treatment::Ignore;
        };
        match what {
            ThreadCall::Once | ThreadCall::Transfer { .. } | ThreadCall::RustBookkeeping => {
                return Treatment::Ignore;
            }
            ThreadCall::Unlock => self.unlock(address, now.thread),
            ThreadCall::Wait => self.unlock(mutex, now.thread),
            ThreadCall::Signal => _ = self.signals.insert(address, call.moment),
            _ => {}
        }
        let spins = call.name.ends_with("spin_lock");
        self.calls.insert(
            now.thread,
            OpenCall { what, arguments: call.arguments, moment: call.moment, spins },
        );
        Treatment::Hide
    }

    fn leave(&mut self, call: &Call<'_>, result: Option<u64>, now: &Now) {
        let [address, mutex, ..] = call.arguments;
        match self.calls.remove(&now.thread).map(|it| it.what) {
            Some(ThreadCall::Lock { .. }) if result.is_some_and(|it| it as i32 == 0) => {
                self.holders.entry(address).or_default().push(call.moment)
            }
            Some(ThreadCall::Wait) if result.is_some() => {
                self.holders.entry(mutex).or_default().push(call.moment)
            }
            Some(ThreadCall::RustLockContended) => {
                _ = self.futex_holders.insert(address, call.moment)
            }
            _ => {}
        }
    }

    fn before_event(
        &mut self,
        happening: &Happening,
        open: Option<&Call<'_>>,
        machine: &mut Machine,
        now: &Now,
    ) {
        let moment = now.at(happening.event.pc);
        self.handles.insert(happening.fs_base.0, now.thread);
        let [word, operation, timeout] =
            [reg::RDI, reg::RSI, reg::R10].map(|it| machine.cpu.general[it]);
        let (number, is_over) = match happening.event.kind {
            // The call of the thread that ran last is interrupted by the end of the run, or never made.
            EventKind::Syscall { number, result, .. } => {
                (Some(number), result != -i64::from(libc::EINTR))
            }
            EventKind::Switch { waiting_in, .. } => (waiting_in, false),
            EventKind::Halt
                if machine
                    .engine
                    .instruction_at(happening.event.pc)
                    .is_ok_and(|it| it.mnemonic() == Mnemonic::Syscall) =>
            {
                (Some(machine.cpu.general[reg::RAX] as u32), false)
            }
            EventKind::Halt | EventKind::MemoryChanged => return,
            _ => (None, true),
        };
        self.sleeps.remove(&now.thread);
        match number
            .filter(|&it| i64::from(it) == libc::SYS_futex)
            .map(|_| operation as i32 & libc::FUTEX_CMD_MASK)
        {
            Some(libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET | libc::FUTEX_LOCK_PI)
                if timeout == 0 && !is_over =>
            {
                self.sleeps.insert(now.thread, (moment, word));
            }
            Some(libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET) if open.is_none() => {
                _ = self.signals.insert(word, moment)
            }
            _ => {}
        }
    }

    fn after_event(&mut self, happening: &Happening, machine: &Machine) {
        for change in &happening.changes {
            if let Change::Spawn(id) = change
                && let Some(thread) = machine.threads.get(id)
            {
                self.handles.insert(thread.cpu.fs_base.0, *id);
            }
        }
    }

    /// The locks that the parent's other threads held stay held.
    fn forked(&mut self, _: &Machine) {
        self.calls.clear();
        self.sleeps.clear();
    }
}
