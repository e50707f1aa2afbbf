//! Hostile scheduling: tiny slices, switches between any two instructions, and threads that are
//! starved just when they are created, woken or preempted.
//!
//! The seed fixes the choices, but not when the kernel wakes a thread, so it makes a run likely
//! and not certain. Both kinds of mischief are rationed, so that a long run still ends.

use std::time::{Duration, Instant};

use fastrand::Rng;
use ttd_trace_format::{ImageId, Tick};

/// The preemptions that a program may have at once, and that each new thread adds.
const BURST: u64 = 400;
/// One more is allowed for every so many ticks.
const TICKS_PER_PREEMPTION: u64 = 4000;
const CALM_SLICE: u64 = 1 << 17;

pub struct Chaos {
    rng: Rng,
    /// Slices are up to 2 to this power; races differ in which length shows them.
    scale: u32,
    /// One chance in this many that a thread is starved when it could be.
    starvation: u32,
    granted: u64,
    spent: u64,
    resting: bool,
    started: Instant,
    slept: Duration,
}

impl Chaos {
    pub fn new(seed: u64, image: ImageId) -> Self {
        let mut rng = Rng::with_seed(seed ^ u64::from(image.0) << 40);
        let (scale, starvation) = (rng.u32(2..=12), 2 << rng.u32(0..5));
        let (started, slept) = (Instant::now(), Duration::ZERO);
        Self { rng, scale, starvation, granted: BURST, spent: 0, resting: false, started, slept }
    }

    pub fn thread_created(&mut self) {
        self.granted += BURST;
    }

    pub fn slice(&mut self, now: Tick) -> u64 {
        let left = (self.granted + now.0 / TICKS_PER_PREEMPTION).saturating_sub(self.spent);
        self.resting = left < if self.resting { BURST } else { 1 };
        if self.resting {
            return CALM_SLICE;
        }
        self.spent += 1;
        let bits = self.rng.u32(1..=self.scale);
        self.rng.u64(0..1 << bits)
    }

    /// How many instructions to run past the end of a slice, so that a switch can split any block.
    pub fn extra_steps(&mut self) -> u32 {
        let bits = self.rng.u32(2..=5);
        self.rng.u32(0..1 << bits)
    }

    pub fn choose(&mut self, count: usize) -> usize {
        self.rng.usize(0..count)
    }

    /// How long to keep the running thread from going on, if at all.
    pub fn starvation(&mut self, at_a_handover: bool) -> Option<Duration> {
        let ration = Duration::from_millis(30) + self.started.elapsed() / 3;
        let odds = if at_a_handover { 2 } else { self.starvation };
        if self.slept > ration || self.rng.u32(0..odds) != 0 {
            return None;
        }
        // From 32 microseconds to 16 milliseconds, short ones more often.
        let bits = self.rng.u32(5..=14).min(self.rng.u32(5..=14));
        let time = Duration::from_micros(1 << bits);
        self.slept += time;
        Some(time)
    }
}
