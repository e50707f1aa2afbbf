//! Random bytes and the wall clock, which repeat an earlier run's readings until those run out.
//!
//! A program that is given old readings lives in the past. Once they run out, its clock goes on
//! from the last one, and the deadlines that it works out are moved up to the true time.

use std::collections::{BTreeMap, VecDeque};

use ttd_engine::host::Errno;
use ttd_syscalls::{FUTEX_LOCK_PI2, Signature, Sysno};
use ttd_trace_format::{Address, Effect, Span};

use super::Task;
use super::raw::process;
use super::syscall::Call;
use crate::link::{Ancestry, NANOSECONDS, SharedState, Source, Supplies, true_time};

/// A deadline past this second, in 2001, is on the wall clock: no machine has been up for so long.
const WALL_CLOCK_DEADLINES: u64 = 1_000_000_000;

pub struct RandomAndClock {
    ancestry: Ancestry,
    children: u64,
    supplies: BTreeMap<Source, VecDeque<u8>>,
    /// How far the program's wall clock is behind the true one, in nanoseconds.
    lag: i64,
}

impl RandomAndClock {
    pub fn new(shared_state: &SharedState, ancestry: Ancestry) -> Self {
        let all: Supplies<'_> =
            postcard::from_bytes(shared_state.earlier_readings()).unwrap_or_default();
        let own = all.supplies.into_iter().filter(|(owner, ..)| *owner == ancestry);
        let supplies = own.map(|(_, source, bytes)| (source, bytes.to_vec().into())).collect();
        Self { ancestry, children: 0, supplies, lag: all.lag }
    }

    pub fn next_child(&mut self) -> Ancestry {
        self.children += 1;
        self.ancestry.child(self.children - 1)
    }

    #[inline]
    pub fn is_in_the_past(&self) -> bool {
        self.lag != 0
    }

    fn take(&mut self, source: Source, length: usize) -> Option<Vec<u8>> {
        let supply = self.supplies.get_mut(&source).filter(|supply| supply.len() >= length)?;
        Some(supply.drain(..length).collect())
    }

    pub fn random_bytes<const N: usize>(&mut self, source: Source) -> [u8; N] {
        let given = self.take(source, N).and_then(|bytes| bytes.try_into().ok());
        given.unwrap_or_else(process::random_bytes)
    }

    /// Seconds and nanoseconds.
    fn now(&mut self, source: Source) -> [u64; 2] {
        let truly = true_time();
        if let Some(bytes) = self.take(source, 8).and_then(|bytes| bytes.try_into().ok()) {
            self.lag = truly.saturating_sub(i64::from_le_bytes(bytes));
        }
        let time = truly.saturating_sub(self.lag);
        [time / NANOSECONDS, time % NANOSECONDS].map(|part| part as u64)
    }
}

impl Task {
    /// `getrandom`, or a `read` of a random device. `buffer` is the argument before the length.
    pub(super) fn read_random(
        &mut self,
        call: &Call,
        signature: &Signature,
        buffer: usize,
    ) -> Result<u64, Errno> {
        let (start, length) = (Address(call.arguments[buffer]), call.arguments[buffer + 1]);
        let filled = match self.rt.random_and_clock.take(Source::Random(length), length as usize) {
            Some(bytes) => self.write_guest(start, &bytes).map(|()| length)?,
            None => self.perform(call, signature)?,
        };
        self.effect(Effect::Random { span: Span::new(start, filled) });
        Ok(filled)
    }

    /// Answers a call that reads the wall clock, or gives one a deadline in the true time.
    #[cold]
    pub(super) fn call_in_the_past(
        &mut self,
        call: &Call,
        signature: &Signature,
    ) -> Option<Result<u64, Errno>> {
        let [first, second, ..] = call.arguments;
        Some(match call.name {
            Sysno::time => {
                let [seconds, _] = self.rt.random_and_clock.now(Source::Time);
                self.write_optional(Address(first), [seconds]).map(|()| seconds)
            }
            Sysno::gettimeofday if first != 0 => {
                let [seconds, nanoseconds] = self.rt.random_and_clock.now(Source::TimeOfDay);
                let mut zone_alone = *call;
                zone_alone.arguments[0] = 0;
                self.write_optional(Address(first), [seconds, nanoseconds / 1000])
                    .and_then(|()| self.perform(&zone_alone, signature))
            }
            Sysno::clock_gettime if second != 0 => {
                let time = self.rt.random_and_clock.now(Source::of_clock(first as i32)?);
                self.write_optional(Address(second), time).map(|()| 0)
            }
            _ => {
                let moved = self.with_true_deadline(call)?;
                self.dispatch_again(&moved, signature)
            }
        })
    }

    fn with_true_deadline(&mut self, call: &Call) -> Option<Call> {
        let is_absolute = call.arguments[1] as i32 & libc::TIMER_ABSTIME != 0;
        // The argument, and how many words of a timer's interval come before the deadline in it.
        let (index, skipped) = match call.name {
            Sysno::futex => match call.arguments[1] as i32 & libc::FUTEX_CMD_MASK {
                libc::FUTEX_WAIT_BITSET | libc::FUTEX_LOCK_PI | FUTEX_LOCK_PI2 => (3, 0),
                _ => return None,
            },
            Sysno::clock_nanosleep if is_absolute => (2, 0),
            Sysno::timer_settime | Sysno::timerfd_settime if is_absolute => (2, 2),
            Sysno::mq_timedsend | Sysno::mq_timedreceive => (4, 0),
            _ => return None,
        };
        let at = Address(call.arguments[index]);
        let interval: [u64; 2] = self.read_optional(at).ok()??;
        let [seconds, nanoseconds] = self.read_words(at + 8 * skipped as u64).ok()?;
        if seconds < WALL_CLOCK_DEADLINES || nanoseconds >= NANOSECONDS as u64 {
            return None;
        }
        let time = i64::try_from(seconds).ok()?.checked_mul(NANOSECONDS)?;
        let time =
            time.checked_add(nanoseconds as i64)?.checked_add(self.rt.random_and_clock.lag)?;
        let deadline = [time / NANOSECONDS, time % NANOSECONDS].map(|part| part as u64);
        let mut moved = *call;
        let words = [&interval[..skipped], &deadline].concat();
        moved.arguments[index] = self.scratch.store_words(&words).ok()?.0;
        Some(moved)
    }
}
