//! Tells when a thread is only waiting for another, so that it gives up the rest of its turn.
//!
//! A thread says so with `pause`, with a call that finds nothing ready, or by reading the clock over
//! and over. One that says nothing is found by its branches, which repeat. None of these is proof,
//! so each has a brake: a thread that is really at work loses only a small share of its time.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use ttd_trace_format::{Address, Branches, Tick};

/// The most polls in one turn, when giving way has not changed what the thread does.
const MOST_POLLS_IN_TURN: u32 = 1024;
/// A thread that gave way then keeps its turn for this fraction of each other thread's.
const FAIR_SHARE: u32 = 8;
/// A loop of more ticks than this does more than poll the clock.
const LONGEST_CLOCK_LOOP: u64 = 128;
/// Three turns of the loop must fit in the 128 outcomes that are looked at.
const LONGEST_SILENT_LOOP: u32 = 42;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Poll {
    Pause,
    /// A system call that found nothing ready.
    EmptyCall,
    Clock,
}

#[derive(Default)]
pub struct History {
    /// Where the last poll was, and how many ticks after the one before.
    pattern: (Address, u64),
    polled_at: Tick,
    /// The polls that may pass before the thread gives way, and those for the time after that.
    polls_left: u32,
    allowance: u32,
    /// It keeps its turn until then, whatever it does.
    kept_until: Option<Instant>,
    /// The silent loop in which it last gave way.
    left_in: Option<SilentLoop>,
}

#[derive(Clone, Copy)]
struct SilentLoop {
    pc: Address,
    period: u32,
    /// The outcomes up to `pc`, the latest in the top bit.
    outcomes: u128,
}

/// For each silent loop, the logarithm of how many ticks a turn must have lasted to end there.
#[derive(Default)]
pub struct SpinThresholds(FxHashMap<Address, u8>);

impl History {
    /// Whether to give way at this poll.
    pub fn poll(&mut self, poll: Poll, pc: Address, now: Tick) -> bool {
        let pattern = (pc, now - std::mem::replace(&mut self.polled_at, now));
        if std::mem::replace(&mut self.pattern, pattern) != pattern {
            self.allowance = match poll {
                Poll::Pause => 0,
                Poll::EmptyCall => 2,
                Poll::Clock => 32,
            };
            self.polls_left = self.allowance;
        }
        if poll == Poll::Clock && pattern.1 > LONGEST_CLOCK_LOOP {
            return false;
        }
        if self.polls_left > 0 {
            self.polls_left -= 1;
            return false;
        }
        self.polls_left = self.allowance;
        self.allowance = (2 * self.allowance + 1).min(MOST_POLLS_IN_TURN);
        self.kept_until.is_none_or(|until| Instant::now() >= until)
    }

    /// Call when the thread runs again, having given way to `others` threads since `then`.
    pub fn resume(&mut self, then: Instant, others: usize, now: Tick) {
        let (time, others) = (Instant::now(), others.max(1) as u32);
        let share = (time - then) / (FAIR_SHARE * others);
        self.kept_until = (share > Duration::from_micros(20)).then(|| time + share);
        self.polled_at = now;
    }

    pub fn gave_way_silently(&self) -> bool {
        self.left_in.is_some()
    }

    /// Whether to give way at `pc`, after `ticks` of this turn. `branches` are the latest.
    ///
    /// A loop that computes repeats too. It differs in that it goes on after the other threads have
    /// had a turn, and each time that a loop does so, it is left alone for twice as long.
    pub fn look(
        &mut self,
        thresholds: &mut SpinThresholds,
        pc: Address,
        ticks: u64,
        branches: &Branches,
    ) -> bool {
        if let Some(left) = self.left_in.take() {
            // With an event since, the branches do not reach back to the start of the turn.
            let went_on = branches.ticks == ticks && left.goes_on_in(branches);
            let exponent = thresholds.0.entry(left.pc).or_default();
            *exponent = match went_on {
                true => (*exponent).max(ticks.max(1).ilog2() as u8).saturating_add(1).min(40),
                false => exponent.saturating_sub(2),
            };
        }
        let is_due = ticks >> thresholds.0.get(&pc).copied().unwrap_or(0) > 0;
        self.left_in = SilentLoop::ending(pc, branches).filter(|_| is_due);
        self.left_in.is_some()
    }
}

/// The 128 outcomes from tick `first` on.
fn outcomes_from(branches: &Branches, first: u64) -> Option<u128> {
    let (byte, shift) = ((first / 8) as usize, first % 8);
    let rest = branches.outcomes.get(byte..).filter(|_| first + 128 <= branches.ticks)?;
    let low = u128::from_le_bytes(*rest.first_chunk()?) >> shift;
    Some(low | rest.get(16).map_or(0, |next| u128::from(*next) << 120 << (8 - shift)))
}

impl SilentLoop {
    fn ending(pc: Address, branches: &Branches) -> Option<Self> {
        let outcomes = outcomes_from(branches, branches.ticks.checked_sub(128)?)?;
        let repeats = |period: &u32| (outcomes ^ outcomes >> period) << period == 0;
        Some(Self { pc, period: (1..=LONGEST_SILENT_LOOP).find(repeats)?, outcomes })
    }

    fn goes_on_in(self, branches: &Branches) -> bool {
        let unused = 128 - 3 * self.period;
        let next = outcomes_from(branches, 0).map(|next| next << unused >> unused);
        next == Some(self.outcomes >> unused)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PC: Address = Address(0x1000);

    /// A loop of three ticks, which is left after `turns` of it for one of a single tick.
    fn branches(turns: u64, ticks: u64) -> Branches {
        let mut branches = Branches::default();
        for tick in 0..ticks {
            branches.push_few_outcomes(u64::from(tick < 3 * turns && tick % 3 == 2), 1);
        }
        branches
    }

    #[test]
    fn a_loop_that_goes_on_is_left_alone_for_ever_longer() {
        let (mut history, mut thresholds) = (History::default(), SpinThresholds::default());
        let log = branches(u64::from(u32::MAX), 300);
        assert!(history.look(&mut thresholds, PC, 300, &log));
        assert!(!history.look(&mut thresholds, PC, 300, &log));
        assert!(history.look(&mut thresholds, PC, 600, &log));
        assert!(!history.look(&mut thresholds, PC, 300, &log));
        assert!(!history.look(&mut thresholds, PC, 600, &log));
    }

    #[test]
    fn a_loop_that_ends_once_others_have_run_gives_way_every_time() {
        let (mut history, mut thresholds) = (History::default(), SpinThresholds::default());
        for _ in 0..20 {
            assert!(history.look(&mut thresholds, PC, 300, &branches(1000, 300)));
            history.look(&mut thresholds, Address(0x2000), 300, &branches(1, 300));
        }
    }

    #[test]
    fn a_long_delay_gives_way_seldom() {
        let mut history = History::default();
        let given = (1..=100_000).filter(|tick| history.poll(Poll::Pause, PC, Tick(*tick))).count();
        assert!((90..120).contains(&given), "{given}");
    }
}
