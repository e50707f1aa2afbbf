//! What the calls of library routines mean for the order of threads, and which memory they touch.

use serde::{Deserialize, Serialize};
use ttd_engine::memory;
use ttd_replayer::machine::Machine;
use ttd_trace_format::{Address, Span};

use super::checker::RaceChecker;
use super::clocks::{Clock, ThreadClock, ThreadIndex};
use super::record::Action;
use super::trust::Trust;
use super::watched::{Access, Block};
use crate::Moment;
use crate::code_map::CodeMap;
use crate::follow::{Call, Now, Treatment};
use crate::routines::{AllocatorCall, Routine};
use crate::text_ranges::TextRanges;
use crate::thread_calls::ThreadCall;

/// A thread that takes more is taken to have given the first ones to other threads.
const MOST_HELD: usize = 64;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct HeldLock {
    pub address: u64,
    pub taken: Moment,
    is_shared: bool,
}

/// A lock, a condition, a semaphore, a barrier, a once flag or a futex.
#[derive(Default)]
pub struct SyncObject {
    pub released: Clock,
    released_by_readers: Clock,
    /// The threads that are in a call which waits for it.
    waiting: Vec<ThreadIndex>,
}

impl RaceChecker<'_> {
    /// How the code that made a call is judged. Binding a function lazily may run the C library just before it.
    fn trust_of_caller(&self, call: &Call<'_>, machine: &Machine) -> Trust {
        if self.thread.trust != Trust::Ignored {
            return self.thread.trust;
        }
        let Ok(caller) = memory::read_word(Address(call.stack_pointer)) else {
            return Trust::Ignored;
        };
        match self
            .job
            .trust
            .at(CodeMap::locate(&machine.engine.space.mappings, Address(caller.wrapping_sub(1))))
        {
            Trust::Loader => Trust::Ignored,
            trust => trust,
        }
    }

    fn access_for(&mut self, call: &Call<'_>, span: Span, writes: bool, now: &Now) {
        let action = match (self.thread.trust, writes) {
            (Trust::Trusted, true) => Action::TrustedStore,
            (Trust::Trusted, false) => Action::TrustedLoad,
            (_, true) => Action::Write,
            (_, false) => Action::Read,
        };
        if self.is_looking() {
            self.access(span.start.0, span.length, action, &|| {
                Access::new(call.moment, now.own_pc, span, call.name)
            });
        }
    }

    pub fn enter_routine(&mut self, call: &Call<'_>, machine: &Machine, now: &Now) -> Treatment {
        self.thread.trust = self.trust_of_caller(call, machine);
        let counts = self.thread.trust != Trust::Ignored && self.thread.muted == 0;
        match call.routine {
            Routine::Allocator(what) => {
                if matches!(what, AllocatorCall::Free | AllocatorCall::Resize { .. }) {
                    self.free(call, now);
                }
                if what == AllocatorCall::AllocateInto {
                    Treatment::HideAndStop
                } else {
                    Treatment::Hide
                }
            }
            Routine::Thread(ThreadCall::RustBookkeeping) => {
                self.thread.muted += 1;
                Treatment::FollowAndStop
            }
            Routine::Thread(what) if counts => self.enter_thread_call(what, call, now),
            Routine::Text(what, unit) if counts && self.is_active => {
                let ranges = TextRanges::of(what, unit, call.arguments);
                // A call that is going to fault touches no more than is mapped.
                let mapped = |span: Span| match machine.engine.space.mappings.gaps(span).first() {
                    Some(gap) => Span::between(span.start, gap.start),
                    None => span,
                };
                for (span, writes) in
                    [(ranges.read[0], false), (ranges.read[1], false), (ranges.written, true)]
                {
                    self.access_for(
                        call,
                        if span.length > 1 << 16 { mapped(span) } else { span },
                        writes,
                        now,
                    );
                }
                Treatment::Hide
            }
            _ => Treatment::Ignore,
        }
    }

    pub fn leave_routine(&mut self, call: &Call<'_>, result: Option<u64>, now: &Now) {
        match (call.routine, result) {
            (Routine::Allocator(what), Some(result)) => self.allocate(what, call, result),
            (Routine::Thread(what), _) => self.leave_thread_call(what, call, result, now),
            _ => {}
        }
    }

    fn free(&mut self, call: &Call<'_>, now: &Now) {
        let Some(&Block { start, size, .. }) = self.blocks.get(&call.arguments[0]) else { return };
        let (span, range) = (Span::new(Address(start), size), start..start.saturating_add(size));
        if self.is_looking() && !matches!(self.thread.trust, Trust::Ignored | Trust::Trusted) {
            self.write_touched_words(range.clone(), &|| {
                Access::new(call.moment, now.own_pc, span, call.name)
            });
        }
        self.blocks.remove(&start);
        self.forget(range);
    }

    fn allocate(&mut self, what: AllocatorCall, call: &Call<'_>, result: u64) {
        let argument = |index: u8| call.arguments[usize::from(index)];
        let (start, size) = match what {
            AllocatorCall::Allocate { size, count, .. }
            | AllocatorCall::Resize { size, count, .. } => {
                (result, argument(size).saturating_mul(count.map_or(1, argument)))
            }
            AllocatorCall::AllocateInto if result as u32 == 0 => {
                (memory::read_word(Address(argument(0))).unwrap_or(0), argument(2))
            }
            _ => return,
        };
        if start != 0 {
            self.blocks.insert(start, Block { start, size, allocated: call.moment });
            self.forget(start..start.saturating_add(size));
        }
    }

    fn lock(&mut self, address: u64, is_shared: bool, taken: Moment) {
        let (object, thread) = (self.objects.entry(address).or_default(), &mut self.thread);
        thread.clock.acquire(&object.released);
        if !is_shared {
            thread.clock.acquire(&object.released_by_readers);
        }
        thread.held.drain(..thread.held.len().saturating_sub(MOST_HELD));
        thread.held.push(HeldLock { address, taken, is_shared });
    }

    fn unlock(&mut self, address: u64) {
        let (object, thread) = (self.objects.entry(address).or_default(), &mut self.thread);
        let held = thread
            .held
            .iter()
            .rposition(|it| it.address == address)
            .map(|it| thread.held.remove(it));
        let was_shared = held.is_some_and(|it| it.is_shared);
        thread.clock.release_to(if was_shared {
            &mut object.released_by_readers
        } else {
            &mut object.released
        });
    }

    fn enter_thread_call(&mut self, what: ThreadCall, call: &Call<'_>, now: &Now) -> Treatment {
        let ([address, second, third, ..], index) = (call.arguments, self.thread.clock.index);
        match what {
            ThreadCall::Lock { .. } | ThreadCall::Take | ThreadCall::Transfer { fills: true } => {}
            ThreadCall::Unlock => self.unlock(address),
            ThreadCall::Wait => {
                self.unlock(second);
                self.objects.entry(address).or_default().waiting.push(index);
                self.thread.mutex_of_wait = Some(second);
                return Treatment::FollowAndStop;
            }
            ThreadCall::Signal => {
                for &waiter in self.objects.get(&address).iter().flat_map(|it| &it.waiting) {
                    self.thread.clock.release_to(
                        self.threads[usize::from(waiter)].woken_by.get_or_insert_default(),
                    );
                }
            }
            ThreadCall::Post => {
                self.thread.clock.release_to(&mut self.objects.entry(address).or_default().released)
            }
            ThreadCall::Barrier => {
                let barrier = self.objects.entry(address).or_default();
                self.thread.clock.release_to(&mut barrier.released);
                barrier.waiting.push(index);
            }
            ThreadCall::Once => {
                self.thread.has_run_code = false;
                self.objects.entry(address).or_default().waiting.push(index);
                return Treatment::FollowAndStop;
            }
            ThreadCall::Join => self.thread.joining = self.handles.get(&address).copied(),
            ThreadCall::Transfer { fills: false } => {
                self.access_for(call, Span::new(Address(second), third.min(1 << 24)), false, now)
            }
            ThreadCall::RustLockContended | ThreadCall::RustBookkeeping => {
                return Treatment::Ignore;
            }
        }
        Treatment::Hide
    }

    fn leave_thread_call(
        &mut self,
        what: ThreadCall,
        call: &Call<'_>,
        result: Option<u64>,
        now: &Now,
    ) {
        let ([address, second, ..], index) = (call.arguments, self.thread.clock.index);
        // `flockfile` has no result.
        let status = result.map(|it| if call.name == "flockfile" { 0 } else { it as i32 });
        let succeeded = matches!(status, Some(0 | libc::EOWNERDEAD));
        match what {
            ThreadCall::Lock { is_shared } if succeeded => {
                if status == Some(libc::EOWNERDEAD) {
                    let released = &mut self.objects.entry(address).or_default().released;
                    let holders = self
                        .threads
                        .iter_mut()
                        .filter(|it| it.held.iter().any(|lock| lock.address == address));
                    holders.for_each(|ended| ended.clock.release_to(released));
                }
                self.lock(address, is_shared, call.moment)
            }
            ThreadCall::Wait => {
                self.objects
                    .get_mut(&address)
                    .into_iter()
                    .for_each(|it| it.waiting.retain(|&it| it != index));
                if result.is_some() {
                    self.lock(second, false, call.moment);
                }
            }
            ThreadCall::Take if succeeded => {
                self.thread.clock.acquire(&self.objects.entry(address).or_default().released)
            }
            // The first thread to leave shows that all who wait belong to one round.
            ThreadCall::Barrier if self.thread.woken_by.is_none() => {
                let barrier = std::mem::take(self.objects.entry(address).or_default());
                for waiter in barrier.waiting.into_iter().filter(|&it| it != index) {
                    self.threads[usize::from(waiter)].woken_by = Some(barrier.released.clone());
                }
                self.thread.clock.acquire(&barrier.released);
            }
            // The thread that ran the routine may not have left yet.
            ThreadCall::Once => {
                let once = self.objects.entry(address).or_default();
                for &caller in &once.waiting {
                    let thread = if caller == index {
                        &mut self.thread
                    } else {
                        &mut self.threads[usize::from(caller)]
                    };
                    if thread.has_run_code {
                        thread.clock.release_to(&mut once.released);
                    }
                }
                once.waiting.retain(|&it| it != index);
                self.thread.clock.acquire(&once.released);
                self.thread.has_run_code = true;
            }
            ThreadCall::Join => {
                if let Some(ended) =
                    self.thread.joining.take().filter(|&it| succeeded && it != index)
                {
                    let mut last = Clock::default();
                    std::mem::replace(
                        &mut self.threads[usize::from(ended)].clock,
                        ThreadClock::new(ended),
                    )
                    .release_to(&mut last);
                    self.thread.clock.acquire(&last);
                }
            }
            ThreadCall::Transfer { fills: true } => {
                let length =
                    result.map_or(0, |it| (it as i64).max(0) as u64).min(call.arguments[2]);
                self.access_for(call, Span::new(Address(second), length), true, now);
            }
            ThreadCall::RustBookkeeping => self.thread.muted = self.thread.muted.saturating_sub(1),
            _ => {}
        }
        if let Some(released) =
            self.thread.woken_by.take_if(|_| matches!(what, ThreadCall::Wait | ThreadCall::Barrier))
        {
            self.thread.clock.acquire(&released);
        }
    }
}
