//! The right to run guest code. Nothing here allocates, so it works without the baton.
//!
//! A thread that wants the baton takes it if it is free, and otherwise joins a stack of arrivals.
//! The holder collects those, and chooses to whom it passes.
//!
//! Most calls that might block do not. Passing the baton for each would make a thread that does
//! I/O wait out another's whole slice every time. So the holder only *lends* it: it wakes a
//! watcher, which takes the baton if the same loan is still out a moment later.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration;

use ttd_engine::host;

use super::ThreadSlot;
use crate::link::{wait, wake};
use crate::runtime::failure;

const FREE: usize = 0;
const HELD: usize = 1;
/// `FREE`, `HELD`, or held with this thread slot as the latest arrival.
static QUEUE: AtomicUsize = AtomicUsize::new(HELD);
/// The number of the loan that is out, or 0.
static LOAN: AtomicU64 = AtomicU64::new(0);
/// The thread slot that last had the baton, or was granted it.
static HOLDER: AtomicPtr<ThreadSlot> = AtomicPtr::new(std::ptr::null_mut());
/// How many [sharers](super::sharers) there are. Any of them may be killed with the baton.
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

pub fn take(thread_slot: &'static ThreadSlot) {
    thread_slot.turn.store(turn::WAITING, Relaxed);
    let joined = QUEUE.update(AcqRel, Acquire, |latest| {
        thread_slot.next_in_queue.store(latest, Relaxed);
        if latest == FREE { HELD } else { std::ptr::from_ref(thread_slot) as usize }
    });
    if joined != FREE {
        await_turn(thread_slot);
    }
    hold(thread_slot);
}

/// Call on getting the baton.
pub fn hold(thread_slot: &ThreadSlot) {
    thread_slot.turn.store(turn::HOLDING, Relaxed);
    HOLDER.store(std::ptr::from_ref(thread_slot).cast_mut(), Relaxed);
}

/// For a thread whose turn is [`turn::SPINNING`], ahead of [`await_turn`]. A thread that is awake
/// gets the baton tens of times sooner. False if it did not come in time.
pub fn spin_for_turn(thread_slot: &ThreadSlot) -> bool {
    // SAFETY: every x86-64 processor has the counter.
    let now = || unsafe { std::arch::x86_64::_rdtsc() };
    let started = now();
    while thread_slot.turn.load(Relaxed) == turn::SPINNING
        && now().wrapping_sub(started) < SPIN_CYCLES
    {
        std::hint::spin_loop();
    }
    thread_slot.turn.compare_exchange(turn::SPINNING, turn::WAITING, Relaxed, Relaxed).is_err()
}

/// For a thread that the holder knows to be waiting.
pub fn await_turn(thread_slot: &ThreadSlot) {
    loop {
        match thread_slot.turn.compare_exchange(turn::WATCHING, turn::WAITING, Acquire, Acquire) {
            Ok(_) if seize_loan() => break,
            Ok(_) => {}
            Err(turn::GRANTED) => break,
            Err(other) if sleep_in_line(thread_slot, other) => break,
            Err(_) => {}
        }
    }
    hold(thread_slot);
}

/// True if the thread has the baton, because a sharer that was to take it has died.
fn sleep_in_line(thread_slot: &ThreadSlot, turn: u32) -> bool {
    wait(&thread_slot.turn, turn, has_sharers().then_some(Duration::from_millis(10)));
    if !has_sharers() || thread_slot.turn.load(Relaxed) != turn {
        return false;
    }
    let parent = thread_slot.depends_on.load(Relaxed);
    // SAFETY: the call touches no memory.
    if parent != 0 && unsafe { host::syscall(libc::SYS_getppid, []) } != Ok(parent.into()) {
        host::exit(crate::runtime::RECORDER_FAILED);
    }
    // SAFETY: thread slots are never unmapped.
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
        std::hint::spin_loop();
        LOAN.load(Relaxed) == loan
    };
    loan != 0 && (0..PATIENCE).all(still_out) && reclaim(loan)
}

/// False if the thread slot's thread has been killed.
pub fn grant(thread_slot: &ThreadSlot) -> bool {
    HOLDER.store(std::ptr::from_ref(thread_slot).cast_mut(), Relaxed);
    let granted = thread_slot
        .turn
        .try_update(Release, Relaxed, |now| (now != turn::DEAD).then_some(turn::GRANTED));
    if granted != Ok(turn::SPINNING) {
        wake(&thread_slot.turn);
    }
    granted.is_ok()
}

pub fn lend(loan: u64, watcher: &ThreadSlot) {
    LOAN.store(loan, Release);
    let watch = |now| matches!(now, turn::WAITING | turn::SPINNING).then_some(turn::WATCHING);
    if watcher.turn.try_update(AcqRel, Relaxed, watch) == Ok(turn::WAITING) {
        wake(&watcher.turn);
    }
}

/// Ends a loan. Whoever succeeds has the baton.
pub fn reclaim(loan: u64) -> bool {
    LOAN.compare_exchange(loan, 0, Acquire, Relaxed).is_ok()
}

/// Leaves the baton free, unless a thread has arrived.
pub fn try_to_free() -> bool {
    QUEUE.compare_exchange(HELD, FREE, Release, Relaxed).is_ok()
}

#[inline]
pub fn has_arrivals() -> bool {
    QUEUE.load(Relaxed) != HELD
}

/// The threads that have arrived since the last call, latest first. Only the holder may call it.
pub fn arrivals() -> impl Iterator<Item = &'static ThreadSlot> {
    let thread_slot = |address: usize| {
        // SAFETY: every other value in the queue is the address of a thread slot.
        (address != HELD).then(|| unsafe { &*(address as *const ThreadSlot) })
    };
    std::iter::successors(thread_slot(QUEUE.swap(HELD, Acquire)), move |last| {
        thread_slot(last.next_in_queue.load(Relaxed))
    })
}

/// In a forked child, where the other threads do not exist.
pub fn forget_others(own: &ThreadSlot) {
    own.is_sharer.store(false, Relaxed);
    SHARERS.store(0, Relaxed);
    QUEUE.store(HELD, Relaxed);
}
