//! Decides when the baton changes hands, and logs it when it does.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fastrand::Rng;
use ttd_engine::Cpu;
use ttd_engine::host::Errno;
use ttd_syscalls::{Sysno, Waits};
use ttd_trace_format::{Address, EventKind, ImageId, Tick};
use ttd_without_baton::ThreadSlot;
use ttd_without_baton::baton::{self, Loan, turn};
use ttd_without_baton::work::{Work, sleep};

use super::chaos::Chaos;
use super::spinning::SpinThresholds;
use super::{Poll, Waiting};
use crate::link::Stuck;
use crate::runtime::Task;
use crate::runtime::journal::Moment;
use crate::runtime::raw::process::alarm_is_set;
use crate::runtime::syscall::Call;

/// How long a busy thread waits for the other busy ones together. Short slices cost more than the
/// switch itself, because the next thread runs on another core, with cold caches.
const ROUND: Duration = Duration::from_millis(50);
const SHORTEST_SLICE: Duration = Duration::from_millis(10);
/// How long a busy thread keeps the baton from one that has just come out of the kernel.
const COURTESY: Duration = Duration::from_micros(300);
/// How long it keeps the baton from one that spins, which will need it only for a moment.
const SLICE_BEFORE_SPINNER: Duration = Duration::from_millis(4);
/// The ticks between looks at the queue start here at each turn, and double.
const FIRST_LOOK: u64 = 4096;
/// The same, for a thread that was last found in a loop that only polls.
const FIRST_LOOK_AT_SPINNER: u64 = 256;
/// A system call counts as this many ticks.
const TICKS_PER_CALL: u64 = 512;
/// The most handovers for which threads sleep in line, after staying awake was no use.
const MOST_SLEEPS: u32 = 64;

/// Why a thread is in line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ready {
    /// It is new, or has just come out of the kernel.
    Woken,
    Preempted,
    Spinning,
}

pub struct Scheduler {
    ready: VecDeque<(&'static ThreadSlot, Ready)>,
    /// The threads that get the baton when the lock at that address is next released.
    pub(super) first_for_locks: Vec<(Address, &'static ThreadSlot)>,
    /// The thread that ran last, and the call in which it gave up the baton.
    parked: Option<(Moment, Option<u32>)>,
    /// When to look at the queue next; never while there is one task.
    next_look: Option<Tick>,
    look_interval: u64,
    turn_started: Option<Instant>,
    first_tick_of_turn: Tick,
    thresholds: SpinThresholds,
    /// The handovers left before a spinning thread stays awake in line again, and the next count.
    sleeps: (u32, u32),
    /// Keeps the ends of turns from always falling at the same place in a loop.
    jitter: Rng,
    /// The state at the last few looks. A thread that is found in one again is spinning.
    seen: [(Address, u32); 4],
    loans: u64,
    chaos: Option<Chaos>,
}

impl Scheduler {
    pub fn new(chaos_seed: Option<u64>, image: ImageId) -> Self {
        Self {
            ready: VecDeque::new(),
            first_for_locks: Vec::new(),
            parked: None,
            next_look: None,
            look_interval: FIRST_LOOK,
            turn_started: None,
            first_tick_of_turn: Tick(0),
            thresholds: SpinThresholds::default(),
            sleeps: (0, 0),
            jitter: Rng::with_seed(0),
            seen: Default::default(),
            loans: 0,
            chaos: chaos_seed.map(|seed| Chaos::new(seed, image)),
        }
    }

    #[inline]
    pub fn budget(&self, now: Tick) -> u64 {
        self.next_look.map_or(u64::MAX, |look| look - now)
    }

    pub(super) fn add(&mut self, thread_slot: &'static ThreadSlot) {
        self.ready.push_back((thread_slot, Ready::Woken));
        self.chaos.iter_mut().for_each(Chaos::thread_created);
    }

    fn leave_line(&mut self, thread_slot: &ThreadSlot) {
        self.collect_arrivals();
        self.ready.retain(|(waiting, _)| !std::ptr::eq(*waiting, thread_slot));
    }

    pub(super) fn forget(&mut self, thread_slot: &ThreadSlot) {
        self.leave_line(thread_slot);
        self.first_for_locks.retain(|(_, waiting)| !std::ptr::eq(*waiting, thread_slot));
    }

    fn has_ready(&self, why: Ready) -> bool {
        self.ready.iter().any(|(_, other)| *other == why)
    }

    fn collect_arrivals(&mut self) {
        if baton::has_arrivals() {
            let first = self.ready.len();
            self.ready.extend(baton::arrivals().map(|thread_slot| (thread_slot, Ready::Woken)));
            self.ready.make_contiguous()[first..].reverse();
        }
    }

    fn choose(&mut self) -> Option<usize> {
        self.collect_arrivals();
        let count = self.ready.len();
        (count > 0).then(|| self.chaos.as_mut().map_or(0, |chaos| chaos.choose(count)))
    }

    /// Takes the thread that is to get the baton out of the line.
    fn take_next(&mut self) -> Option<&'static ThreadSlot> {
        let index = self.choose()?;
        self.ready.remove(index).map(|(thread_slot, _)| thread_slot)
    }

    fn plan_next_look(&mut self, now: Tick, alone: bool) {
        let interval = self.look_interval + self.jitter.u64(..32);
        self.look_interval = (2 * self.look_interval).min(1 << 20);
        self.next_look =
            (!alone).then(|| now + self.chaos.as_mut().map_or(interval, |chaos| chaos.slice(now)));
    }

    /// Whether the thread is in a state that it was in at one of the last few looks.
    fn has_seen(&mut self, state: (Address, u32)) -> bool {
        let seen = self.seen.contains(&state);
        self.seen.rotate_right(1);
        self.seen[0] = state;
        seen
    }

    fn slice_is_over(&mut self) -> bool {
        let allowed = if self.has_ready(Ready::Woken) {
            COURTESY
        } else if self.has_ready(Ready::Spinning) {
            SLICE_BEFORE_SPINNER
        } else {
            SHORTEST_SLICE.max(ROUND / self.ready.len() as u32)
        };
        self.turn_started.get_or_insert_with(Instant::now).elapsed() >= allowed
    }
}

impl Task {
    /// The engine stopped before a tick: the log was full, a signal came, or it is time to look up.
    pub(in crate::runtime) fn pause_between_ticks(&mut self) {
        let is_due = self.rt.scheduler.budget(self.rt.engine.tick()) == 0;
        let spins = is_due && self.is_spinning();
        self.commit_branches();
        if !is_due {
            return;
        }
        let scheduler = &mut self.rt.scheduler;
        self.steps_before_yield = if let Some(chaos) = &mut scheduler.chaos {
            chaos.extra_steps()
        } else if spins {
            self.give_way();
            return self.plan_next_look();
        } else if scheduler.ready.is_empty() || !scheduler.slice_is_over() {
            return self.plan_next_look();
        } else if scheduler.has_ready(Ready::Spinning) {
            // A spin lock may be free only between two instructions with no branch between them.
            scheduler.jitter.u32(..16)
        } else {
            0
        };
        if self.steps_before_yield == 0 {
            self.end_slice();
        }
    }

    /// Call before the branches are handed over.
    fn is_spinning(&mut self) -> bool {
        let rt = &mut *self.rt;
        let scheduler = &mut rt.scheduler;
        scheduler.collect_arrivals();
        if scheduler.ready.is_empty() || scheduler.chaos.is_some() {
            scheduler.turn_started = None;
            return false;
        }
        let (pc, ticks) = (self.cpu.pc, rt.engine.tick() - scheduler.first_tick_of_turn);
        let repeats =
            self.waits.spinning.look(&mut scheduler.thresholds, pc, ticks, rt.engine.branches());
        scheduler.has_seen((pc, self.cpu.digest())) || repeats
    }

    pub(in crate::runtime) fn count_step(&mut self) {
        self.steps_before_yield -= 1;
        if self.steps_before_yield == 0 {
            self.end_slice();
        }
    }

    fn end_slice(&mut self) {
        match self.rt.scheduler.chaos {
            Some(_) => self.invite_mischief(false),
            None => self.yield_baton(Ready::Preempted),
        }
        self.plan_next_look();
    }

    /// Call once a system call has been logged, if there are other tasks.
    pub(in crate::runtime) fn schedule_after(&mut self, call: &Call, result: Result<u64, Errno>) {
        use Sysno::*;
        match (call.name, result) {
            (sched_yield, _) => self.give_way(),
            (futex, Ok(_)) if self.rt.scheduler.chaos.is_some() => self.invite_mischief(true),
            (futex, _) => self.schedule_after_futex(call, result),
            (clock_gettime | gettimeofday | time, _) => self.note_poll(Poll::Clock),
            (poll | ppoll | select | pselect6 | epoll_wait | epoll_pwait | epoll_pwait2, Ok(0))
            | (_, Err(Errno(libc::EAGAIN))) => self.note_poll(Poll::EmptyCall),
            _ => {}
        }
        self.charge_for_call();
    }

    /// The thread has done something that one does while it waits for another.
    #[inline]
    pub(in crate::runtime) fn note_poll(&mut self, poll: Poll) {
        if !self.rt.task_table.is_alone()
            && self.waits.spinning.poll(poll, self.cpu.pc, self.rt.engine.tick())
        {
            self.give_way();
        }
    }

    /// Gives up the turn of a thread that can do nothing until another has run.
    fn give_way(&mut self) {
        self.rt.scheduler.collect_arrivals();
        if let others @ 1.. = self.rt.scheduler.ready.len() {
            let started = Instant::now();
            self.yield_baton(Ready::Spinning);
            self.waits.spinning.resume(started, others, self.rt.engine.tick());
        }
    }

    /// Lets the threads that have just been woken run before any other.
    pub(super) fn yield_to_woken(&mut self) {
        let scheduler = &mut self.rt.scheduler;
        scheduler.collect_arrivals();
        scheduler.ready.make_contiguous().sort_by_key(|(_, why)| *why != Ready::Woken);
        self.yield_baton(Ready::Woken);
    }

    /// Keeps a thread that makes many calls and few branches from holding on for long.
    #[inline]
    fn charge_for_call(&mut self) {
        let scheduler = &mut self.rt.scheduler;
        if let Some(look) = scheduler.next_look.as_mut().filter(|_| scheduler.chaos.is_none()) {
            look.0 = look.0.saturating_sub(TICKS_PER_CALL);
        }
    }

    pub(super) fn plan_next_look(&mut self) {
        let rt = &mut *self.rt;
        rt.scheduler.plan_next_look(rt.engine.tick(), rt.task_table.is_alone());
    }

    /// Under chaos, lets others run first. A handover is a call that made or woke another task.
    pub(in crate::runtime) fn invite_mischief(&mut self, at_a_handover: bool) {
        let Some(chaos) = &mut self.rt.scheduler.chaos else { return };
        match chaos.starvation(at_a_handover) {
            Some(time) => self.without_baton(None, Waits::Usually, sleep(time)),
            None => self.yield_baton(Ready::Preempted),
        }
    }

    /// Goes to the back of the line, if there is one.
    fn yield_baton(&mut self, why: Ready) {
        self.commit_change(Self::retire_dead_sharers);
        if self.rt.scheduler.choose().is_none() {
            return;
        }
        self.park(None);
        let (thread_slot, scheduler) = (self.thread_slot, &mut self.rt.scheduler);
        let stays_awake = why == Ready::Spinning && scheduler.sleeps.0 == 0;
        scheduler.sleeps.0 = scheduler.sleeps.0.saturating_sub(1);
        thread_slot.turn.store(if stays_awake { turn::SPINNING } else { turn::WAITING }, Relaxed);
        scheduler.ready.push_back((thread_slot, why));
        let was_in_time =
            baton::wait_in_line(thread_slot, &mut || self.rt.scheduler.take_next(), stays_awake);
        if stays_awake {
            // The others have long turns, or no core is free for them.
            let sleeps = &mut self.rt.scheduler.sleeps;
            *sleeps =
                if was_in_time { (0, 0) } else { (sleeps.1, (2 * sleeps.1 + 1).min(MOST_SLEEPS)) };
        }
        self.begin_turn();
    }

    /// Lets other tasks run during `work`.
    #[inline]
    pub(in crate::runtime) fn without_baton<T>(
        &mut self,
        call: Option<u32>,
        waits: Waits,
        work: Work<impl FnOnce() -> T>,
    ) -> T {
        if waits == Waits::Never || self.rt.task_table.is_alone() {
            return work.run();
        }
        let loan = self.prepare_to_step_away(call, waits);
        let next = &mut || self.rt.scheduler.take_next();
        let (result, is_new_turn) = baton::step_away(self.thread_slot, loan, next, work);
        if is_new_turn {
            self.begin_turn();
        }
        result
    }

    /// As [`Self::without_baton`], for a wait that may be part of a deadlock.
    pub(in crate::runtime) fn wait_on<T>(
        &mut self,
        waiting: Waiting,
        call: u32,
        work: Work<impl FnOnce() -> T>,
    ) -> T {
        self.rt.task_table.count_waiting(waiting, 1);
        self.publish_stuck();
        let result = self.without_baton(Some(call), Waits::Usually, work);
        self.rt.task_table.count_waiting(waiting, -1);
        self.rt.journal.ring.set_stuck(Stuck::No);
        result
    }

    pub(super) fn publish_stuck(&self) {
        let stuck =
            match self.rt.task_table.stuck(|| self.dispositions.borrow().handles_outside_signals())
            {
                Stuck::No => Stuck::No,
                _ if self.rt.has_timers || alarm_is_set() => Stuck::No,
                stuck => stuck,
            };
        self.rt.journal.ring.set_stuck(stuck);
    }

    /// Returns a loan, if the baton is only to be lent.
    fn prepare_to_step_away(&mut self, call: Option<u32>, waits: Waits) -> Option<Loan> {
        self.park(call);
        self.thread_slot.turn.store(turn::AWAY, Relaxed);
        let scheduler = &mut self.rt.scheduler;
        let lends = waits == Waits::Sometimes && scheduler.chaos.is_none();
        let watcher = scheduler.choose().filter(|_| lends).map(|index| scheduler.ready[index].0)?;
        scheduler.loans += 1;
        Some(Loan { number: scheduler.loans, watcher })
    }

    /// Gives up the baton for the last time. `end` must end the thread or its process.
    pub(super) fn leave<T>(&mut self, end: Work<impl FnOnce() -> T>) -> ! {
        self.prepare_to_step_away(None, Waits::Usually);
        baton::leave(&mut || self.rt.scheduler.take_next(), end)
    }

    fn park(&mut self, call: Option<u32>) {
        self.rt.scheduler.parked = Some((self.moment(), call));
        if let Some(member) = self.rt.task_table.get(self.id) {
            Cpu::clone_from(&mut member.cpu, &self.cpu);
            member.waiting_in = call;
        }
    }

    /// Call on getting the baton.
    pub(super) fn begin_turn(&mut self) {
        let (thread_slot, id) = (self.thread_slot, self.id);
        self.rt.scheduler.leave_line(thread_slot);
        while self.rt.task_table.get(id).is_some_and(|member| member.suspended) {
            let next = &mut || self.rt.scheduler.take_next();
            baton::step_away(thread_slot, None, next, sleep(Duration::from_millis(1)));
            self.rt.scheduler.leave_line(thread_slot);
        }
        let scheduler = &mut self.rt.scheduler;
        let Some((before, waiting_in)) =
            scheduler.parked.take().filter(|(last, _)| last.thread != id)
        else {
            return;
        };
        let is_spinner = self.waits.spinning.gave_way_silently();
        scheduler.look_interval = if is_spinner { FIRST_LOOK_AT_SPINNER } else { FIRST_LOOK };
        scheduler.turn_started = None;
        let under_way = std::mem::take(&mut self.effects);
        self.commit(before, EventKind::Switch { to: id, waiting_in });
        self.effects = under_way;
        self.rt.scheduler.first_tick_of_turn = self.rt.engine.tick();
        self.plan_next_look();
    }
}
