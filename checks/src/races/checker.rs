//! The pass over a replay that finds races, as it runs in the worker.

use std::collections::BTreeMap;

use iced_x86::InstructionInfoFactory;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use ttd_replayer::WorkerJob;
use ttd_replayer::machine::{Failure, Happening, Machine, Outside};
use ttd_trace_format::{Address, Span, ThreadId};

use super::clocks::{Clock, ThreadClock, ThreadIndex};
use super::compile::{Code, Extent, compile};
use super::histories::Histories;
use super::library::{HeldLock, SyncObject};
use super::lost_updates::{LostUpdate, LostUpdates};
use super::record::Record;
use super::trust::{Trust, TrustMap};
use super::watched::{Access, Block, Race, Watched};
use crate::follow::{Call, Checker, Course, DecodedPassage, Now, Treatment, follow, note};

#[derive(Serialize, Deserialize)]
pub struct RaceJob {
    pub(super) course: Course,
    pub(super) trust: TrustMap,
    /// Instructions that are judged otherwise than the code around them.
    pub(super) marked: FxHashMap<Address, Trust>,
    /// The words whose races are wanted in full.
    pub(super) watched: Vec<u64>,
    pub(super) wants_lost_updates: bool,
}

#[derive(Serialize, Deserialize)]
pub struct RaceAnswer {
    /// Those on watched words.
    pub(super) races: Vec<Race>,
    /// Words that are worth watching: an instruction that is in none of `races` raced on them.
    pub(super) racy_words: Vec<u64>,
    pub(super) lost_updates: Vec<LostUpdate>,
    /// It stopped looking, because there were too many threads.
    pub(super) is_cut_short: bool,
}

impl WorkerJob for RaceJob {
    const NAME: &str = "look for races";
    type Answer = RaceAnswer;

    fn run(&self, machine: &mut Machine, outside: &mut dyn Outside) -> Result<RaceAnswer, Failure> {
        let mut checker = RaceChecker::new(self, machine.thread);
        follow(&self.course, &mut checker, machine, outside)?;
        let (races, racy_words) = checker.watched.finish();
        Ok(RaceAnswer {
            races,
            racy_words,
            lost_updates: checker.lost_updates.found,
            is_cut_short: checker.is_cut_short,
        })
    }
}

#[derive(Default)]
pub struct Thread {
    pub clock: ThreadClock,
    /// In the order in which it took them.
    pub held: Vec<HeldLock>,
    /// That of the code which it ran last.
    pub trust: Trust,
    /// How many calls of Rust's bookkeeping it is in.
    pub muted: u32,
    /// The thread that it is about to join.
    pub joining: Option<ThreadIndex>,
    /// What the signal or the barrier that ends its wait has released to it.
    pub woken_by: Option<Clock>,
    /// That of the condition which it waits for. A thread that is cancelled there has it again, and never returns.
    pub mutex_of_wait: Option<u64>,
    /// It has run code that is not the C library's since it last entered `pthread_once`.
    pub has_run_code: bool,
}

pub struct RaceChecker<'a> {
    pub job: &'a RaceJob,
    /// The running one.
    pub thread: Thread,
    /// By index, with an empty one in the place of the running one.
    pub threads: Vec<Thread>,
    pub indexes: FxHashMap<ThreadId, ThreadIndex>,
    /// By `pthread_t`, which is the address of the thread's own block.
    pub handles: FxHashMap<u64, ThreadIndex>,
    /// Nothing can race before there is a second thread.
    pub is_active: bool,
    pub is_cut_short: bool,
    pub histories: Histories,
    pub watched: Watched,
    pub lost_updates: LostUpdates,
    pub objects: BTreeMap<u64, SyncObject>,
    pub blocks: BTreeMap<u64, Block>,
    /// For a pipe or a pair of sockets, the lower of its descriptors.
    pub channels: FxHashMap<u32, u32>,
    /// What has been released by writing to each channel, and by sending signals.
    pub sent: FxHashMap<u32, Clock>,
    pub signalled: Clock,
    pub scratch: Vec<Record>,
    factory: InstructionInfoFactory,
}

impl<'a> RaceChecker<'a> {
    fn new(job: &'a RaceJob, first: ThreadId) -> Self {
        let (handles, histories, lost_updates, objects, blocks, channels, sent, signalled, scratch) =
            Default::default();
        let mut checker = Self {
            job,
            thread: Thread { clock: ThreadClock::new(0), ..Thread::default() },
            threads: vec![Thread::default()],
            indexes: FxHashMap::from_iter([(first, 0)]),
            handles,
            is_active: false,
            is_cut_short: false,
            histories,
            watched: Watched::new(&job.watched),
            lost_updates,
            objects,
            blocks,
            channels,
            sent,
            signalled,
            scratch,
            factory: InstructionInfoFactory::new(),
        };
        checker.forget(0..u64::MAX);
        checker
    }

    #[inline(always)]
    pub fn is_looking(&self) -> bool {
        self.is_active && self.thread.muted == 0
    }
}

impl Checker for RaceChecker<'_> {
    type Code = Code;

    fn compile(&mut self, passage: &DecodedPassage) -> Code {
        compile(passage, &self.job.trust, &self.job.marked, &mut self.factory)
    }

    #[inline]
    fn run(&mut self, code: &Code, notes: &[u64], now: &Now) {
        if let Some(trust) = code.trust {
            self.thread.trust = trust;
            if trust != Trust::Ignored {
                self.thread.has_run_code = true;
                if let Some(mutex) = self.thread.mutex_of_wait.take() {
                    self.thread.clock.acquire(&self.objects.entry(mutex).or_default().released);
                }
            }
        }
        if !self.is_looking() {
            return;
        }
        for operation in &code.operations {
            let (start, length) = match operation.extent {
                Extent::Fixed { address, size } => (address.value(notes, now.fs_base), size.into()),
                Extent::Repeated { notes: pointer, unit } => {
                    match pointer.map(|it| note(notes, it)) {
                        [start, end] if start <= end => (start, end - start),
                        [last, below] => (below.wrapping_add(unit.into()), last - below),
                    }
                }
            };
            let describe = || {
                Access::new(now.at(operation.pc), now.own_pc, Span::new(Address(start), length), "")
            };
            self.access(start, length, operation.action, &describe);
            if self.job.wants_lost_updates
                && !self.thread.held.is_empty()
                && operation.action.is_plain()
            {
                self.lost_updates.note(describe(), operation.action.writes(), &self.thread.held);
            }
        }
    }

    fn enter(&mut self, call: &Call<'_>, machine: &Machine, now: &Now) -> Treatment {
        self.enter_routine(call, machine, now)
    }

    fn leave(&mut self, call: &Call<'_>, result: Option<u64>, now: &Now) {
        self.leave_routine(call, result, now);
    }

    fn before_event(
        &mut self,
        happening: &Happening,
        open: Option<&Call<'_>>,
        machine: &mut Machine,
        _: &Now,
    ) {
        self.meet_event(happening, open, machine);
    }

    fn after_event(&mut self, happening: &Happening, machine: &Machine) {
        self.pass_event(happening, machine);
    }

    /// The parent's races are found in the parent.
    fn forked(&mut self, machine: &Machine) {
        let blocks = std::mem::take(&mut self.blocks);
        *self = Self { blocks, ..Self::new(self.job, machine.thread) };
    }
}
