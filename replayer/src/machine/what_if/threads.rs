//! The threads of a what-if run: they start, take turns in order of id, wait for each other and end.

use syscalls::Sysno;
use ttd_engine::{memory, reg};
use ttd_trace_format::{Address, Effect, EventKind, ThreadId, Tick};

use super::calls::{error, words_at};
use super::{Next, WhatIf, WhatIfEnding, inconclusive};

const MOST_THREADS: usize = 4096;

pub(super) struct Turns {
    length: u64,
    /// When the running thread's turn is over, once that has been asked.
    end: Option<Tick>,
    /// How many threads in a row have found that they must wait.
    waits: usize,
    /// A call for which one of those has no answer.
    unanswered: Option<Sysno>,
    started: u32,
    ended: Vec<ThreadId>,
    /// It gets no turn.
    pub postponed: Option<ThreadId>,
}

impl Turns {
    pub fn new(length: u64) -> Self {
        let (end, waits, unanswered, started, ended) = Default::default();
        Self { length: length.max(1), end, waits, unanswered, started, ended, postponed: None }
    }

    pub fn end_of_turn(&mut self, now: Tick) -> Tick {
        now.max(*self.end.get_or_insert(Tick(now.0.saturating_add(self.length))))
    }

    pub fn note_progress(&mut self) {
        (self.waits, self.unanswered) = (0, None);
    }
}

/// What `clone` and `clone3` ask for.
struct Cloning {
    flags: u64,
    stack: u64,
    parent_word: u64,
    child_word: u64,
    thread_storage: u64,
}

impl WhatIf<'_> {
    pub(super) fn process(&self) -> ThreadId {
        let running = self.machine.threads.get(&self.machine.thread);
        running.map_or(self.machine.thread, |thread| thread.process)
    }

    pub(super) fn use_threads(&mut self, call: Sysno, arguments: [u64; 6]) -> Next<bool> {
        let [first, second, third, fourth, fifth, _] = arguments;
        let is_sharer = self.process() != self.machine.script.image.start.process;
        match call {
            Sysno::exit | Sysno::exit_group if is_sharer => Ok(false),
            Sysno::exit if self.machine.threads.len() > 1 => self.end_thread().map(|()| true),
            Sysno::exit | Sysno::exit_group => {
                self.finish_call(0, &[])?;
                Err(WhatIfEnding::Exited(first as u8))
            }
            Sysno::futex => self.futex(arguments),
            Sysno::sched_yield => {
                self.state.clocks.note_turn();
                self.finish_call(0, &[]).and_then(|()| self.give_way(None)).map(|()| true)
            }
            // The recorded answers would be another thread's.
            Sysno::gettid => self.answer(self.machine.thread.0.into()),
            Sysno::clone => self.start_thread(Cloning {
                flags: first,
                stack: second,
                parent_word: third,
                child_word: fourth,
                thread_storage: fifth,
            }),
            Sysno::clone3 => match words_at(first) {
                Some([flags, _, child_word, parent_word, _, bottom, size, thread_storage]) => {
                    let stack = bottom.wrapping_add(size);
                    self.start_thread(Cloning {
                        flags,
                        stack,
                        parent_word,
                        child_word,
                        thread_storage,
                    })
                }
                None => self.answer(error(libc::EFAULT)),
            },
            _ => Ok(false),
        }
    }

    fn start_thread(&mut self, cloning: Cloning) -> Next<bool> {
        let asks = |flag: i32| cloning.flags & flag as u64 != 0;
        if !asks(libc::CLONE_THREAD) {
            return Err(inconclusive("another process"));
        }
        if self.machine.threads.len() >= MOST_THREADS {
            return self.answer(error(libc::EAGAIN));
        }
        self.state.turns.started += 1;
        let thread = ThreadId(self.record.last_thread.0.wrapping_add(self.state.turns.started));
        let fs_base = match asks(libc::CLONE_SETTLS) {
            true => Address(cloning.thread_storage),
            false => self.machine.cpu.fs_base,
        };
        let (process, stack, id) = (self.process(), Address(cloning.stack), thread.0.to_le_bytes());
        let mut effects = vec![Effect::Spawn { thread, process, stack, fs_base }];
        let words = [
            (libc::CLONE_PARENT_SETTID, cloning.parent_word),
            (libc::CLONE_CHILD_SETTID, cloning.child_word),
        ];
        let words = words.into_iter().filter(|(flag, _)| asks(*flag));
        effects.extend(words.map(|(_, word)| Effect::Write { address: Address(word), bytes: &id }));
        self.finish_call(thread.0.into(), &effects).map(|()| true)
    }

    fn end_thread(&mut self) -> Next {
        let thread = self.machine.thread;
        self.finish_call(0, &[Effect::Gone { thread }])?;
        self.state.turns.ended.push(thread);
        self.give_way(None)
    }

    /// A waiter looks at its word again at each of its turns, so a wake-up has nothing to do.
    fn futex(&mut self, [word, operation, expected, timeout, ..]: [u64; 6]) -> Next<bool> {
        let command = operation as i32 & libc::FUTEX_CMD_MASK;
        match command {
            libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => return self.answer(0),
            libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE => return self.answer(0),
            libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => {}
            _ => return Err(inconclusive("futex")),
        }
        let Ok(value) = memory::read_array(Address(word)).map(u32::from_le_bytes) else {
            return self.answer(error(libc::EFAULT));
        };
        if value != expected as u32 {
            return self.answer(error(libc::EAGAIN));
        }
        // A join waits on a word that holds the id, which the kernel clears at the exit.
        if self.state.turns.ended.contains(&ThreadId(value)) {
            return self.answer_with(0, word, &[0; 4]);
        }
        let clock = match operation as i32 & libc::FUTEX_CLOCK_REALTIME {
            0 => libc::CLOCK_MONOTONIC,
            _ => libc::CLOCK_REALTIME,
        };
        let deadline_on = (command == libc::FUTEX_WAIT_BITSET).then_some(clock);
        match timeout != 0 && self.has_timed_out(timeout, deadline_on) {
            true => self.answer(error(libc::ETIMEDOUT)),
            false => self.wait(None).map(|()| true),
        }
    }

    pub(super) fn are_all_waiting(&self) -> bool {
        self.state.turns.waits >= self.machine.threads.len()
    }

    /// The thread makes its call again at its next turn.
    pub(super) fn wait(&mut self, unanswered: Option<Sysno>) -> Next {
        let turns = &mut self.state.turns;
        (turns.waits, turns.unanswered) = (turns.waits + 1, unanswered.or(turns.unanswered));
        if turns.waits > 3 * self.machine.threads.len() {
            return Err(turns
                .unanswered
                .map_or(WhatIfEnding::Deadlocked, |it| inconclusive(it.name())));
        }
        self.give_way(Some(self.machine.cpu.general[reg::RAX] as u32))
    }

    /// Call when the guest has stopped before a tick.
    pub(super) fn end_turn_if_over(&mut self) -> Next {
        self.state.turns.note_progress();
        match self.state.turns.end.is_some_and(|end| self.machine.engine.tick() >= end) {
            true => {
                self.state.clocks.note_turn();
                self.give_way(None)
            }
            false => Ok(()),
        }
    }

    /// Starts a thread's turn, if it exists.
    pub(super) fn give_turn_to(&mut self, to: ThreadId) -> Next {
        if to == self.machine.thread || !self.machine.threads.contains_key(&to) {
            return self.give_way(None);
        }
        self.state.turns.end = None;
        self.happen(EventKind::Switch { to, waiting_in: None }, &[])
    }

    /// Lets the next thread run, if there is another.
    pub(super) fn give_way(&mut self, waiting_in: Option<u32>) -> Next {
        self.state.turns.end = None;
        let running = self.machine.thread;
        let may_run = |id: &ThreadId| *id != running && Some(*id) != self.state.turns.postponed;
        let others = || self.machine.threads.keys().copied().filter(may_run);
        match others().find(|id| *id > running).or_else(|| others().next()) {
            Some(to) => self.happen(EventKind::Switch { to, waiting_in }, &[]),
            None => Ok(()),
        }
    }
}
