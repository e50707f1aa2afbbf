//! Decides when the baton changes hands, and logs it when it does.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ttd_engine::host;
use ttd_trace_format::{Address, EventKind, ImageId, Tick};

use super::baton::{self, turn};
use super::chaos::Chaos;
use super::{Seat, Waiting};
use crate::calls::Waits;
use crate::link::Stuck;
use crate::runtime::Task;
use crate::runtime::journal::Moment;

/// How long a busy thread waits for the other busy ones together. Short slices cost more than the
/// switch itself, because the next thread runs on another core, with cold caches.
const ROUND: Duration = Duration::from_millis(50);
const SHORTEST_SLICE: Duration = Duration::from_millis(10);
/// How long a busy thread keeps the baton from one that has just come out of the kernel.
const COURTESY: Duration = Duration::from_micros(300);
/// The ticks between looks at the queue start here at each turn, and double.
const FIRST_LOOK: u64 = 4096;
/// A system call counts as this many ticks.
const TICKS_PER_CALL: u64 = 512;

pub struct Scheduler {
    /// With whether each has just come out of the kernel.
    ready: VecDeque<(&'static Seat, bool)>,
    /// The thread that ran last, and the call in which it gave up the baton.
    parked: Option<(Moment, Option<u32>)>,
    /// When to look at the queue next; never while there is one task.
    next_look: Option<Tick>,
    look_interval: u64,
    turn_started: Option<Instant>,
    /// The state at the last few looks. A thread that is found in one again is spinning.
    seen: [(Address, u32); 4],
    loans: u64,
    chaos: Option<Chaos>,
}

impl Scheduler {
    pub fn new(chaos_seed: Option<u64>, image: ImageId) -> Self {
        Self {
            ready: VecDeque::new(),
            parked: None,
            next_look: None,
            look_interval: FIRST_LOOK,
            turn_started: None,
            seen: Default::default(),
            loans: 0,
            chaos: chaos_seed.map(|seed| Chaos::new(seed, image)),
        }
    }

    #[inline]
    pub fn budget(&self, now: Tick) -> u64 {
        self.next_look.map_or(u64::MAX, |look| look - now)
    }

    pub(super) fn add(&mut self, seat: &'static Seat) {
        self.ready.push_back((seat, true));
        self.chaos.iter_mut().for_each(Chaos::thread_created);
    }

    fn collect_arrivals(&mut self) {
        if baton::has_arrivals() {
            let first = self.ready.len();
            self.ready.extend(baton::arrivals().map(|seat| (seat, true)));
            self.ready.make_contiguous()[first..].reverse();
        }
    }

    fn choose(&mut self) -> Option<usize> {
        self.collect_arrivals();
        let count = self.ready.len();
        (count > 0).then(|| self.chaos.as_mut().map_or(0, |chaos| chaos.choose(count)))
    }

    /// After this the caller no longer has the baton, and must not touch the scheduler.
    fn pass(&mut self) {
        loop {
            let passed = match self.choose().and_then(|index| self.ready.remove(index)) {
                Some((seat, _)) => baton::grant(seat),
                None => baton::try_to_free(),
            };
            if passed {
                return;
            }
        }
    }

    fn plan_next_look(&mut self, now: Tick, alone: bool) {
        let interval = self.look_interval;
        self.look_interval = (2 * interval).min(1 << 20);
        self.next_look =
            (!alone).then(|| now + self.chaos.as_mut().map_or(interval, |chaos| chaos.slice(now)));
    }

    fn turn_is_over(&mut self, state: (Address, u32)) -> bool {
        self.collect_arrivals();
        if self.ready.is_empty() {
            self.turn_started = None;
            return false;
        }
        let spinning = self.seen.contains(&state);
        self.seen.rotate_right(1);
        self.seen[0] = state;
        let slice = SHORTEST_SLICE.max(ROUND / self.ready.len() as u32);
        let allowed = if self.ready.iter().any(|(_, woken)| *woken) { COURTESY } else { slice };
        spinning || self.turn_started.get_or_insert_with(Instant::now).elapsed() >= allowed
    }
}

impl Task {
    /// The engine stopped before a tick: the log was full, a signal came, or it is time to look up.
    pub(in crate::runtime) fn pause_between_ticks(&mut self) {
        self.commit_branches();
        let rt = &mut *self.rt;
        if rt.scheduler.budget(rt.engine.tick()) > 0 {
            return;
        }
        self.steps_before_yield = rt.scheduler.chaos.as_mut().map_or(0, Chaos::extra_steps);
        if self.steps_before_yield == 0 {
            self.look_at_queue();
        }
    }

    pub(in crate::runtime) fn count_step(&mut self) {
        self.steps_before_yield -= 1;
        if self.steps_before_yield == 0 {
            self.look_at_queue();
        }
    }

    /// Keeps a thread that makes many calls and few branches from holding on for long.
    #[inline]
    pub(in crate::runtime) fn charge_for_call(&mut self) {
        let scheduler = &mut self.rt.scheduler;
        if let Some(look) = scheduler.next_look.as_mut().filter(|_| scheduler.chaos.is_none()) {
            look.0 = look.0.saturating_sub(TICKS_PER_CALL);
        }
    }

    fn look_at_queue(&mut self) {
        let state = (self.cpu.pc, self.cpu.digest());
        if self.rt.scheduler.chaos.is_some() {
            self.invite_mischief(false);
        } else if self.rt.scheduler.turn_is_over(state) {
            self.yield_baton();
        }
        self.plan_next_look();
    }

    pub(super) fn plan_next_look(&mut self) {
        let rt = &mut *self.rt;
        rt.scheduler.plan_next_look(rt.engine.tick(), rt.roster.is_alone());
    }

    /// Under chaos, lets others run first. A handover is a call that made or woke another task.
    pub(in crate::runtime) fn invite_mischief(&mut self, at_a_handover: bool) {
        let Some(chaos) = &mut self.rt.scheduler.chaos else { return };
        match chaos.starvation(at_a_handover) {
            Some(time) => self.without_baton(None, Waits::Usually, || sleep(time)),
            None => self.yield_baton(),
        }
    }

    /// Goes to the back of the line, if there is one.
    pub(in crate::runtime) fn yield_baton(&mut self) {
        if self.rt.scheduler.choose().is_none() {
            return;
        }
        self.park(None);
        self.seat.turn.store(turn::WAITING, Relaxed);
        let seat = self.seat;
        self.rt.scheduler.ready.push_back((seat, false));
        self.rt.scheduler.pass();
        baton::await_turn(seat);
        self.begin_turn();
    }

    /// Lets other tasks run during `work`, which must keep to raw system calls and atomics.
    #[inline]
    pub(in crate::runtime) fn without_baton<T>(
        &mut self,
        call: Option<u32>,
        waits: Waits,
        work: impl FnOnce() -> T,
    ) -> T {
        if waits == Waits::Never || self.rt.roster.is_alone() {
            return work();
        }
        let loan = self.step_away(call, waits);
        let result = work();
        if loan.is_some_and(baton::reclaim) {
            self.seat.turn.store(turn::HOLDING, Relaxed);
        } else {
            baton::take(self.seat);
            self.begin_turn();
        }
        result
    }

    /// As [`Self::without_baton`], for a wait that may be part of a deadlock.
    pub(in crate::runtime) fn wait_on<T>(
        &mut self,
        waiting: Waiting,
        call: u32,
        work: impl FnOnce() -> T,
    ) -> T {
        self.rt.roster.count_waiting(waiting, 1);
        self.publish_stuck();
        let result = self.without_baton(Some(call), Waits::Usually, work);
        self.rt.roster.count_waiting(waiting, -1);
        self.rt.journal.ring.set_stuck(Stuck::No);
        result
    }

    pub(super) fn publish_stuck(&self) {
        let stuck =
            match self.rt.roster.stuck(|| self.dispositions.borrow().handles_outside_signals()) {
                Stuck::No => Stuck::No,
                _ if self.rt.has_timers || alarm_is_set() => Stuck::No,
                stuck => stuck,
            };
        self.rt.journal.ring.set_stuck(stuck);
    }

    /// Returns the number of the loan, if the baton was only lent.
    fn step_away(&mut self, call: Option<u32>, waits: Waits) -> Option<u64> {
        self.park(call);
        self.seat.turn.store(turn::AWAY, Relaxed);
        let scheduler = &mut self.rt.scheduler;
        let lends = waits == Waits::Sometimes && scheduler.chaos.is_none();
        let Some(watcher) =
            scheduler.choose().filter(|_| lends).map(|index| scheduler.ready[index].0)
        else {
            scheduler.pass();
            return None;
        };
        scheduler.loans += 1;
        let loan = scheduler.loans;
        baton::lend(loan, watcher);
        Some(loan)
    }

    /// Gives up the baton with no promise to come back.
    pub(super) fn leave(&mut self) {
        self.step_away(None, Waits::Usually);
    }

    fn park(&mut self, call: Option<u32>) {
        self.rt.scheduler.parked = Some((self.moment(), call));
        self.save_registers_for_inspection();
    }

    /// Call on getting the baton.
    pub(super) fn begin_turn(&mut self) {
        let (seat, id) = (self.seat, self.id);
        self.rt.scheduler.ready.retain(|(waiting, _)| !std::ptr::eq(*waiting, seat));
        while self.rt.roster.get(id).is_some_and(|member| member.suspended) {
            self.rt.scheduler.pass();
            sleep(Duration::from_millis(1));
            baton::take(seat);
            self.rt.scheduler.ready.retain(|(waiting, _)| !std::ptr::eq(*waiting, seat));
        }
        let scheduler = &mut self.rt.scheduler;
        let Some((before, waiting_in)) =
            scheduler.parked.take().filter(|(last, _)| last.thread != id)
        else {
            return;
        };
        (scheduler.look_interval, scheduler.turn_started) = (FIRST_LOOK, None);
        let under_way = std::mem::take(&mut self.effects);
        self.commit(before, EventKind::Switch { to: id, waiting_in });
        self.effects = under_way;
        self.plan_next_look();
    }
}

fn alarm_is_set() -> bool {
    let mut timer = [0u64; 4];
    // SAFETY: the call only fills in a `struct itimerval`.
    let _ = unsafe {
        host::syscall(libc::SYS_getitimer, [libc::ITIMER_REAL as u64, timer.as_mut_ptr() as u64])
    };
    timer[2..] != [0, 0]
}

pub(super) fn sleep(time: Duration) {
    let time = [time.as_secs(), time.subsec_nanos().into()];
    // SAFETY: the call only reads the time.
    let _ = unsafe { host::syscall(libc::SYS_nanosleep, [time.as_ptr() as u64]) };
}
