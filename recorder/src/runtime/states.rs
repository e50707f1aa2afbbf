//! Stores the image's state now and then, so that replay need not begin at its start.
//!
//! Time here is the processor time of the process, which is roughly what a replay of it takes.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};
use ttd_engine::{MemoryScanner, PageBatch, TouchedPages, push_page, reg};
use ttd_syscalls::{Signature, Sysno, Waits};
use ttd_trace_format::{Address, PAGE_SIZE, Position, StateHead, StateThread, Tick};
use twox_hash::XxHash3_64;

use super::Task;
use crate::link::{Note, StateSpacing};

/// The clock is read once in this many ticks.
const TICKS_BETWEEN_LOOKS: u64 = 1 << 18;
/// A run that is shorter replays soon enough from its start, so it does not pay for a state.
const FIRST_INTERVAL: Duration = Duration::from_millis(1500);
/// A state comes no sooner after the last than this, or than this many times its cost.
const LEAST_INTERVAL: Duration = Duration::from_millis(500);
const INTERVAL_PER_COST: u32 = 40;
/// With a state where the program may end, all of them may cost one part in this many.
const TIME_PER_COST: u32 = 21;
/// What a byte is taken to cost until one has been measured.
const BYTES_A_SECOND: f64 = 1e9;
/// A replay reads no more than this many states to restore one.
const LONGEST_CHAIN: u32 = 64;

/// What the last state held.
#[derive(Default)]
struct LastState {
    tick: Tick,
    /// In order of address.
    digests: Vec<(Address, u64)>,
    target_count: usize,
    /// Of the states since the last whole one: how many there are, and their pages.
    chain: (u32, usize),
}

pub struct States {
    pub next_look: Tick,
    /// Nothing of the image is kept until its first state.
    pub is_awaited: bool,
    /// It is a copy of a process in a window, and has no state of its own yet.
    is_owed: bool,
    last: Option<LastState>,
    /// When the last was stored, in processor time and by the clock on the wall.
    stored_at: (Duration, Instant),
    last_cost: Duration,
    total_cost: Duration,
    /// No state is worth its cost before this.
    put_off_to: Duration,
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID).map_or(Duration::ZERO, Duration::from)
}

impl States {
    /// For an image that begins now.
    pub fn new(is_awaited: bool) -> Self {
        let (next_look, last, last_cost, total_cost, put_off_to) = Default::default();
        let stored_at = (processor_time(), Instant::now());
        Self {
            next_look,
            is_awaited,
            is_owed: false,
            last,
            stored_at,
            last_cost,
            total_cost,
            put_off_to,
        }
    }

    pub fn for_copy(&self, spacing: StateSpacing) -> Self {
        let is_owed = !self.is_awaited && matches!(spacing, StateSpacing::Window(_));
        Self { is_owed, ..Self::new(self.is_awaited) }
    }

    fn cost_of(&self, pages: &TouchedPages) -> Duration {
        let known = self.last.as_ref().map_or(0, |last| last.digests.len() as u64 * PAGE_SIZE);
        let new_bytes = pages.size().saturating_sub(known);
        self.last_cost + Duration::from_secs_f64(new_bytes as f64 / BYTES_A_SECOND)
    }
}

impl Task {
    /// Call between two instructions, once the clock has reached `next_look`.
    #[cold]
    pub(super) fn store_state_if_due(&mut self) {
        let (now, spacing) = (self.rt.engine.tick(), self.rt.settings.state_spacing);
        // A state should begin a chunk, which needs all its branches to have been handed over.
        if self.amid_repeat || !self.rt.journal.has_handed_over(now) {
            return;
        }
        self.rt.states.next_look = now + TICKS_BETWEEN_LOOKS;
        if self.rt.states.is_awaited {
            // Another process may start the recording while this one waits in a call.
            self.rt.states.next_look = now;
            if self.rt.journal.shared_state.has_started.load(Relaxed) {
                self.store_state_now();
            }
            return;
        }
        match spacing {
            StateSpacing::Ticks(least) => {
                self.store_state_now();
                let pages = self.rt.states.last.as_ref().map_or(0, |it| it.digests.len() as u64);
                self.rt.states.next_look = now + least.max(now.0 / 4).max(16 * pages);
            }
            StateSpacing::Window(length) => {
                // An idle service looks seldom by its ticks.
                self.rt.states.next_look = now + TICKS_BETWEEN_LOOKS / 16;
                let states = &self.rt.states;
                let least = (length / 2).max(states.last_cost * TIME_PER_COST);
                if states.stored_at.1.elapsed() >= least {
                    self.store_state_now();
                }
            }
            StateSpacing::Usual => self
                .store_state_if_worth(|states, cost| states.stored_at.0 + cost * INTERVAL_PER_COST),
        }
    }

    /// The guest has come to where the recording is to start.
    #[cold]
    pub(super) fn start_recording_here(&mut self) {
        self.rt.engine.set_probes([]);
        self.rt.journal.shared_state.has_started.store(true, Relaxed);
        if self.rt.states.is_awaited {
            self.commit_branches();
            self.store_state_now();
        }
    }

    #[inline]
    pub(super) fn store_state_before_call(&mut self) {
        let number = self.cpu.general[reg::RAX] as i64;
        if matches!(number, libc::SYS_exit_group | libc::SYS_tgkill) {
            self.store_final_state();
        } else if self.rt.states.is_owed {
            self.store_owed_state(number);
        }
    }

    /// The moment at which a copy was forked will leave the window, perhaps while the copy waits.
    #[cold]
    fn store_owed_state(&mut self, number: i64) {
        let (call, arguments) = (Sysno::new(number as usize), self.cpu.syscall_arguments());
        let call = call.filter(|it| !matches!(it, Sysno::close | Sysno::execve | Sysno::execveat));
        if call
            .and_then(|it| Signature::of(it, &arguments))
            .is_some_and(|it| it.waits != Waits::Never)
        {
            self.commit_branches();
            self.store_state_now();
        }
    }

    /// Call before an instruction that may end the process.
    #[cold]
    pub(super) fn store_final_state(&mut self) {
        if self.amid_repeat {
            return;
        }
        if self.rt.states.is_awaited {
            if self.rt.journal.shared_state.has_started.load(Relaxed) {
                self.start_recording_here();
            }
            return;
        }
        let is_long = self.rt.states.next_look.0 > 2 * TICKS_BETWEEN_LOOKS;
        let is_usual = self.rt.settings.state_spacing == StateSpacing::Usual;
        if is_long && is_usual {
            let put_off_to = std::mem::take(&mut self.rt.states.put_off_to);
            self.store_state_if_worth(|states, cost| (states.total_cost + cost) * TIME_PER_COST);
            self.rt.states.put_off_to = put_off_to;
        }
    }

    /// `earliest` says from when on a state of some cost is worth it.
    fn store_state_if_worth(&mut self, earliest: impl Fn(&States, Duration) -> Duration) {
        let (now, states) = (processor_time(), &self.rt.states);
        let interval = if states.last.is_none() { FIRST_INTERVAL } else { LEAST_INTERVAL };
        let soonest = (states.stored_at.0 + interval).max(states.put_off_to);
        if now < soonest.max(earliest(states, states.last_cost))
            || self.rt.journal.shared_state.has_enough_states.load(Relaxed)
        {
            return;
        }
        let started = Instant::now();
        let pages = MemoryScanner::for_this_machine().touched_pages(&self.rt.engine.space);
        match pages.map(|pages| (earliest(states, states.cost_of(&pages)), pages)) {
            Some((earliest, pages)) if earliest <= now => self.store_state(pages, started),
            _ => self.rt.states.put_off_to = now + LEAST_INTERVAL.max(started.elapsed() * 100),
        }
    }

    pub(super) fn store_state_now(&mut self) {
        let started = Instant::now();
        match MemoryScanner::for_this_machine().touched_pages(&self.rt.engine.space) {
            Some(pages) => self.store_state(pages, started),
            None if self.may_start_at_next_state() => self.give_up(
                "a program with over 256 GiB of writable memory, from the middle of its run,",
            ),
            None => self.rt.states.next_look = Tick(u64::MAX),
        }
    }

    fn may_start_at_next_state(&self) -> bool {
        self.rt.states.is_awaited
            || matches!(self.rt.settings.state_spacing, StateSpacing::Window(_))
    }

    fn store_state(&mut self, pages: TouchedPages, started: Instant) {
        let now = self.rt.engine.tick();
        if self.rt.states.last.as_ref().is_some_and(|last| last.tick == now) {
            return;
        }
        let may_start_here = self.may_start_at_next_state();
        let is_short = |last: &LastState| {
            last.chain.0 < LONGEST_CHAIN && last.chain.1 < 2 * last.digests.len()
        };
        let last = self.rt.states.last.take().filter(|last| !may_start_here && is_short(last));
        let (is_whole, last) = (last.is_none(), last.unwrap_or_default());
        let mut earlier = last.digests.into_iter().peekable();
        let (mut digests, mut reverted, mut changed) = (Vec::new(), Vec::new(), 0);
        let mut batch = PageBatch::default();
        self.note(&Note::StateBegins);
        pages.read(|address, page| {
            while let Some((gone, _)) = earlier.next_if(|(other, _)| *other < address) {
                push_page(&mut reverted, gone);
            }
            let digest = (address, XxHash3_64::oneshot(page));
            digests.push(digest);
            if earlier.next_if(|(other, _)| *other == address) != Some(digest) {
                changed += 1;
                if batch.add(address, page) {
                    self.hand_over_pages(&mut batch);
                }
            }
        });
        self.hand_over_pages(&mut batch);
        earlier.for_each(|(gone, _)| push_page(&mut reverted, gone));

        let rt = &mut *self.rt;
        let threads = rt.task_table.iter().map(|(id, member)| {
            let (cpu, waiting_in) =
                if id == self.id { (&self.cpu, None) } else { (&*member.cpu, member.waiting_in) };
            StateThread { id, process: member.process, waiting_in, registers: cpu.to_bytes() }
        });
        let mut threads = Vec::from_iter(threads);
        threads.sort_by_key(|thread| thread.id);
        let head = StateHead {
            position: Position { image: rt.image, tick: rt.engine.tick(), pc: self.cpu.pc },
            is_whole,
            running: self.id,
            threads,
            mappings: rt.engine.space.mappings.iter().collect(),
            reverted,
            new_targets: rt.engine.known_targets()[last.target_count..].to_vec(),
            branches: rt.engine.branches().clone(),
        };
        let target_count = rt.engine.known_targets().len();
        if may_start_here {
            // The trace keeps generated code as it is translated, and must have it from here on.
            rt.engine.forget_generated_code();
        }
        self.note(&Note::State(head));
        let chain = if is_whole { (0, 0) } else { (last.chain.0 + 1, last.chain.1 + changed) };
        let (states, cost) = (&mut self.rt.states, started.elapsed());
        states.last = Some(LastState { tick: now, digests, target_count, chain });
        (states.last_cost, states.total_cost) = (cost, states.total_cost + cost);
        states.stored_at = (processor_time(), Instant::now());
        (states.is_awaited, states.is_owed) = (false, false);
    }

    fn hand_over_pages(&mut self, batch: &mut PageBatch) {
        if !batch.bytes.is_empty() {
            self.note_with(&Note::StatePages(std::mem::take(&mut batch.spans)), &batch.bytes);
            batch.bytes.clear();
        }
    }
}
