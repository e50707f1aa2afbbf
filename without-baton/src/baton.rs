//! The right to run guest code.
//!
//! A thread that wants the baton takes it if it is free, and otherwise joins a stack of arrivals.
//! The holder collects those, and chooses to whom it passes.
//!
//! Most calls that might block do not. Passing the baton for each would make a thread that does
//! I/O wait out another's whole slice every time. So the holder only *lends* it: it wakes a
//! watcher, which takes the baton if the same loan is still out a moment later.
//!
//! The holder can give the baton up only by [`wait_in_line`], [`step_away`] or [`leave`]. Each takes
//! `next`, which removes the thread that is to run next from the holder's line. It is called only
//! while the baton is still held, so it may allocate.
#![allow(unsafe_code)]

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use core::time::Duration;

use ttd_engine::host;

use crate::fuse::{self, HolderWatch};
use crate::futex::{wait, wake};
use crate::work::Work;
use crate::{ThreadSlot, failure};

const FREE: usize = 0;
const HELD: usize = 1;
/// `FREE`, `HELD`, or held with this slot as the latest arrival.
static QUEUE: AtomicUsize = AtomicUsize::new(HELD);
/// The number of the loan that is out, or 0.
static LOAN: AtomicU64 = AtomicU64::new(0);
/// The slot that last had the baton, or was granted it.
static HOLDER: AtomicPtr<ThreadSlot> = AtomicPtr::new(core::ptr::null_mut());
/// How many other processes share this memory. Any of them may be killed with the baton.
static SHARERS: AtomicU32 = AtomicU32::new(0);

/// Values of [`ThreadSlot::turn`].
pub mod turn {
    pub const HOLDING: u32 = 0;
    pub const WAITING: u32 = 1;
    pub const WATCHING: u32 = 2;
    pub const GRANTED: u32 = 3;
    /// In the kernel, and not in line.
    pub const AWAY: u32 = 4;
    pub const DEAD: u32 = 5;
    /// In line, and awake.
    pub const SPINNING: u32 = 6;
}

/// Some tens of microseconds.
const PATIENCE: u32 = 600;
/// About 100 microseconds, which is longer than the kernel takes to wake a thread.
const SPIN_CYCLES: u64 = 300_000;

/// How often a thread in line looks at the holder, if that may die or never give the baton up.
const LOOK_INTERVAL: Duration = Duration::from_millis(10);

/// A loan of the baton, for a call that seldom waits.
#[derive(Clone, Copy)]
pub struct Loan {
    /// It is never 0, and no two loans have the same.
    pub number: u64,
    pub watcher: &'static ThreadSlot,
}

/// Passes the baton and waits for it, as a thread that has put itself in line. One that `stays_awake`
/// must have set its turn to [`turn::SPINNING`]. True if the baton came before it fell asleep.
#[inline]
pub fn wait_in_line(
    thread_slot: &ThreadSlot,
    next: &mut impl FnMut() -> Option<&'static ThreadSlot>,
    stays_awake: bool,
) -> bool {
    pass(next);
    let was_in_time = stays_awake && spin_for_turn(thread_slot);
    await_turn(thread_slot);
    was_in_time
}

/// Lends the baton or else passes it, runs `work`, and gets the baton back. Returns the result, and
/// whether a new turn has begun, which it has unless the loan was ended in time.
#[inline(always)]
pub fn step_away<T>(
    thread_slot: &'static ThreadSlot,
    loan: Option<Loan>,
    next: &mut impl FnMut() -> Option<&'static ThreadSlot>,
    work: Work<impl FnOnce() -> T>,
) -> (T, bool) {
    match loan {
        Some(loan) => lend(loan.number, loan.watcher),
        None => pass(next),
    }
    let result = work.run();
    let is_reclaimed = loan.is_some_and(|loan| reclaim(loan.number));
    if is_reclaimed {
        hold(thread_slot);
    } else {
        take(thread_slot);
    }
    (result, !is_reclaimed)
}

/// Passes the baton for the last time. `end` must end the thread or its process.
#[inline]
pub fn leave<T>(
    next: &mut impl FnMut() -> Option<&'static ThreadSlot>,
    end: Work<impl FnOnce() -> T>,
) -> ! {
    pass(next);
    end.run();
    host::exit(failure::RECORDER_FAILED)
}

fn pass(next: &mut impl FnMut() -> Option<&'static ThreadSlot>) {
    while !next().map_or_else(try_to_free, grant) {}
}

#[inline]
fn take(thread_slot: &'static ThreadSlot) {
    thread_slot.turn.store(turn::WAITING, Relaxed);
    let joined = QUEUE.update(AcqRel, Acquire, |latest| {
        thread_slot.next_in_queue.store(latest, Relaxed);
        if latest == FREE { HELD } else { core::ptr::from_ref(thread_slot) as usize }
    });
    if joined != FREE {
        await_turn(thread_slot);
    }
    hold(thread_slot);
}

/// Call on getting the baton.
#[inline]
fn hold(thread_slot: &ThreadSlot) {
    thread_slot.turn.store(turn::HOLDING, Relaxed);
    HOLDER.store(core::ptr::from_ref(thread_slot).cast_mut(), Relaxed);
}

/// For a thread whose turn is [`turn::SPINNING`], ahead of [`await_turn`]. A thread that is awake
/// gets the baton tens of times sooner. False if it did not come in time.
#[inline]
fn spin_for_turn(thread_slot: &ThreadSlot) -> bool {
    // SAFETY: every x86-64 processor has the counter.
    let now = || unsafe { core::arch::x86_64::_rdtsc() };
    let started = now();
    while thread_slot.turn.load(Relaxed) == turn::SPINNING
        && now().wrapping_sub(started) < SPIN_CYCLES
    {
        core::hint::spin_loop();
    }
    thread_slot.turn.compare_exchange(turn::SPINNING, turn::WAITING, Relaxed, Relaxed).is_err()
}

/// For a thread that the holder knows to be waiting.
pub(crate) fn await_turn(thread_slot: &ThreadSlot) {
    let mut watch = HolderWatch::default();
    loop {
        match thread_slot.turn.compare_exchange(turn::WATCHING, turn::WAITING, Acquire, Acquire) {
            Ok(_) if seize_loan() => break,
            Ok(_) => {}
            Err(turn::GRANTED) => break,
            Err(other) if sleep_in_line(thread_slot, other, &mut watch) => break,
            Err(_) => {}
        }
    }
    hold(thread_slot);
}

/// True if the thread has the baton, because a sharer that was to take it has died.
fn sleep_in_line(thread_slot: &ThreadSlot, turn: u32, watch: &mut HolderWatch) -> bool {
    wait(&thread_slot.turn, turn, (has_sharers() || fuse::is_server()).then_some(LOOK_INTERVAL));
    if thread_slot.turn.load(Relaxed) != turn {
        return false;
    }
    if fuse::is_server() {
        watch.look(HOLDER.load(Relaxed));
    }
    if !has_sharers() {
        return false;
    }
    let parent = thread_slot.depends_on.load(Relaxed);
    // SAFETY: the call touches no memory.
    if parent != 0 && unsafe { host::syscall(libc::SYS_getppid, []) } != Ok(parent.into()) {
        host::exit(failure::RECORDER_FAILED);
    }
    // SAFETY: slots are never unmapped.
    let holder = unsafe { HOLDER.load(Relaxed).as_ref() };
    let Some(dead) = holder.filter(|holder| holder.is_dead_sharer()) else { return seize_loan() };
    match dead.turn.compare_exchange(turn::GRANTED, turn::DEAD, Acquire, Relaxed) {
        Ok(_) => true,
        // Nothing says at which instruction it stopped, so the memory cannot be replayed further.
        Err(turn::HOLDING) => {
            failure::say(
                "ttd: a process that shares its parent's memory was killed while it ran, so the \
                 parent cannot be recorded further\n",
            );
            failure::exit()
        }
        Err(_) => seize_loan(),
    }
}

#[inline]
pub fn has_sharers() -> bool {
    SHARERS.load(Relaxed) > 0
}

/// Only the holder may call it.
pub fn set_sharer(thread_slot: &ThreadSlot, is_sharer: bool) {
    match (thread_slot.is_sharer.swap(is_sharer, Relaxed), is_sharer) {
        (false, true) => _ = SHARERS.fetch_add(1, Relaxed),
        (true, false) => _ = SHARERS.fetch_sub(1, Relaxed),
        _ => {}
    }
}

fn seize_loan() -> bool {
    let loan = LOAN.load(Relaxed);
    let still_out = |_| {
        core::hint::spin_loop();
        LOAN.load(Relaxed) == loan
    };
    loan != 0 && (0..PATIENCE).all(still_out) && reclaim(loan)
}

/// False if the slot's thread has been killed.
#[inline]
fn grant(thread_slot: &ThreadSlot) -> bool {
    HOLDER.store(core::ptr::from_ref(thread_slot).cast_mut(), Relaxed);
    let granted = thread_slot
        .turn
        .try_update(Release, Relaxed, |now| (now != turn::DEAD).then_some(turn::GRANTED));
    if granted != Ok(turn::SPINNING) {
        wake(&thread_slot.turn);
    }
    granted.is_ok()
}

#[inline]
fn lend(loan: u64, watcher: &ThreadSlot) {
    LOAN.store(loan, Release);
    let watch = |now| matches!(now, turn::WAITING | turn::SPINNING).then_some(turn::WATCHING);
    if watcher.turn.try_update(AcqRel, Relaxed, watch) == Ok(turn::WAITING) {
        wake(&watcher.turn);
    }
}

/// Ends a loan. Whoever succeeds has the baton.
#[inline]
fn reclaim(loan: u64) -> bool {
    LOAN.compare_exchange(loan, 0, Acquire, Relaxed).is_ok()
}

/// Leaves the baton free, unless a thread has arrived.
#[inline]
fn try_to_free() -> bool {
    QUEUE.compare_exchange(HELD, FREE, Release, Relaxed).is_ok()
}

#[inline]
pub fn has_arrivals() -> bool {
    QUEUE.load(Relaxed) != HELD
}

/// The threads that have arrived since the last call, latest first. Only the holder may call it.
#[inline]
pub fn arrivals() -> impl Iterator<Item = &'static ThreadSlot> {
    let thread_slot = |address: usize| {
        // SAFETY: every other value in the queue is the address of a slot.
        (address != HELD).then(|| unsafe { &*(address as *const ThreadSlot) })
    };
    core::iter::successors(thread_slot(QUEUE.swap(HELD, Acquire)), move |last| {
        thread_slot(last.next_in_queue.load(Relaxed))
    })
}

/// In a forked child, where the other threads do not exist.
pub fn forget_others(own: &ThreadSlot) {
    own.is_sharer.store(false, Relaxed);
    SHARERS.store(0, Relaxed);
    QUEUE.store(HELD, Relaxed);
}
