//! Time and random bytes for a what-if run. It gets the recorded readings for as long as they last,
//! and then made-up ones that are the same each time.

use rustc_hash::FxHashMap;
use syscalls::Sysno;
use ttd_trace_format::{Address, Effect, Span, ThreadId};
use twox_hash::XxHash3_64;

use super::calls::{bytes_of, words_at};
use super::record::{Answer, Topic};
use super::{Next, WhatIf};
use crate::machine::Machine;

const SECOND: u64 = 1_000_000_000;
/// How far a clock moves between readings that the record lacks.
const STEP: u64 = 10_000;
/// How much of another thread's sleep one thread's turn takes.
const TURN: u64 = 1_000_000;
const MOST_RANDOM_BYTES: u64 = 1 << 20;

/// All times are in nanoseconds.
#[derive(Default)]
pub(super) struct Clocks {
    slept: u64,
    /// What `slept` will be when each thread's timed wait is over.
    deadlines: FxHashMap<ThreadId, u64>,
    /// The last reading of each clock, and `slept` at that time.
    readings: FxHashMap<i32, (u64, u64)>,
    random_words: u64,
}

fn nanoseconds([seconds, rest]: [u64; 2]) -> u64 {
    seconds.saturating_mul(SECOND).saturating_add(rest)
}

/// The clock that a recorded call read, and its reading.
fn reading_of(call: Sysno, answer: &Answer) -> Option<(i32, u64)> {
    let (arguments, result) = answer.call().filter(|(_, result)| *result >= 0)?;
    let pair_at = |pointer: u64| {
        answer.effects().iter().find_map(|effect| match *effect {
            Effect::Write { address, bytes } if address.0 == pointer => {
                Some(<[_; 2]>::try_from(bytes.as_chunks().0).ok()?.map(u64::from_le_bytes))
            }
            _ => None,
        })
    };
    Some(match call {
        Sysno::time => (libc::CLOCK_REALTIME, nanoseconds([result as u64, 0])),
        Sysno::gettimeofday => {
            let [seconds, microseconds] = pair_at(arguments[0])?;
            (libc::CLOCK_REALTIME, nanoseconds([seconds, microseconds.saturating_mul(1000)]))
        }
        _ => (arguments[0] as i32, nanoseconds(pair_at(arguments[1])?)),
    })
}

impl WhatIf<'_> {
    pub(super) fn use_clocks(&mut self, call: Sysno, arguments: [u64; 6]) -> Next<bool> {
        let [first, second, third, ..] = arguments;
        match call {
            Sysno::clock_gettime => {
                let now = self.read_clock(call, first as i32);
                self.answer_with(0, second, &bytes_of([now / SECOND, now % SECOND]))
            }
            Sysno::gettimeofday => {
                let now = self.read_clock(call, libc::CLOCK_REALTIME);
                self.answer_with(0, first, &bytes_of([now / SECOND, now % SECOND / 1000]))
            }
            Sysno::time => {
                let seconds = self.read_clock(call, libc::CLOCK_REALTIME) / SECOND;
                self.answer_with(seconds as i64, first, &bytes_of([seconds]))
            }
            Sysno::nanosleep | Sysno::clock_nanosleep => {
                let is_deadline = second as i32 & libc::TIMER_ABSTIME != 0;
                let is_over = match call {
                    Sysno::nanosleep => self.has_timed_out(first, None),
                    _ => self.has_timed_out(third, is_deadline.then_some(first as i32)),
                };
                if is_over { self.answer(0) } else { self.wait(None).map(|()| true) }
            }
            Sysno::getrandom if self.answer_as_recorded(call)?.is_some() => Ok(true),
            Sysno::getrandom => {
                let bytes = self.random_bytes(second);
                let span = Span::new(Address(first), bytes.len() as u64);
                let effects =
                    [Effect::Write { address: span.start, bytes: &bytes }, Effect::Random { span }];
                self.finish_call(span.length as i64, &effects).map(|()| true)
            }
            _ => Ok(false),
        }
    }

    pub(super) fn random_bytes(&mut self, wanted: u64) -> Vec<u8> {
        let length = wanted.min(MOST_RANDOM_BYTES);
        let used = &mut self.state.clocks.random_words;
        let numbers = *used..*used + length.div_ceil(8);
        *used = numbers.end;
        let words = numbers.map(|number| XxHash3_64::oneshot(&number.to_le_bytes()));
        words.flat_map(u64::to_le_bytes).take(length as usize).collect()
    }

    /// What a clock shows at least: its last reading, and the sleep since.
    fn earliest_reading(&self, clock: i32) -> u64 {
        let clocks = &self.state.clocks;
        let (reading, slept) = clocks.readings.get(&clock).copied().unwrap_or_else(|| {
            let recorded = [Sysno::clock_gettime, Sysno::gettimeofday, Sysno::time].map(|call| {
                let of_clock = |it: &Answer| reading_of(call, it).filter(|it| it.0 == clock);
                let topic = Topic::Call(call.id() as u32);
                Some(of_clock(self.repeat_answer(topic, |_, it| of_clock(it).is_some())?)?.1)
            });
            let started = self.machine.trace.runs()[self.machine.run].start.started;
            let start = if clock == libc::CLOCK_REALTIME { started } else { 1 };
            (recorded.into_iter().flatten().max().unwrap_or(nanoseconds([start, 0])), 0)
        });
        reading.saturating_add(clocks.slept - slept)
    }

    fn read_clock(&mut self, call: Sysno, clock: i32) -> u64 {
        let fits = |_: &Machine, it: &Answer| reading_of(call, it).is_some_and(|it| it.0 == clock);
        let answer = self.take_answer(Topic::Call(call.id() as u32), fits);
        let now = match answer.and_then(|answer| reading_of(call, answer)) {
            Some((_, recorded)) if !self.state.clocks.readings.contains_key(&clock) => recorded,
            Some((_, recorded)) => recorded.max(self.earliest_reading(clock)),
            None => self.earliest_reading(clock).saturating_add(STEP),
        };
        self.state.clocks.readings.insert(clock, (now, self.state.clocks.slept));
        now
    }

    /// For a thread that waits for the length of a `timespec`, or until it if it is a deadline on a
    /// clock. Once no thread can run, the clocks jump to the end of the wait that ends first.
    pub(super) fn has_timed_out(&mut self, timespec: u64, deadline_on: Option<i32>) -> bool {
        let time = words_at(timespec).map_or(0, nanoseconds);
        let length =
            time.saturating_sub(deadline_on.map_or(0, |clock| self.earliest_reading(clock)));
        let is_idle = self.are_all_waiting();
        let Clocks { slept, deadlines, .. } = &mut self.state.clocks;
        let deadline =
            *deadlines.entry(self.machine.thread).or_insert(slept.saturating_add(length));
        if is_idle && deadlines.values().all(|other| deadline <= *other) {
            *slept = deadline.max(*slept);
        }
        *slept >= deadline
    }
}

impl Clocks {
    pub fn end_wait(&mut self, thread: ThreadId) {
        self.deadlines.remove(&thread);
    }

    /// A thread that never waits must not keep a sleeping one asleep for ever.
    pub fn note_turn(&mut self) {
        if !self.deadlines.is_empty() {
            self.slept = self.slept.saturating_add(TURN);
        }
    }
}
