//! The right to run guest code. Nothing here allocates, so it works without the baton.
//!
//! A thread that wants the baton takes it if it is free, and otherwise joins a stack of arrivals.
//! The holder collects those, and chooses to whom it passes.
//!
//! Most calls that might block do not. Passing the baton for each would make a thread that does
//! I/O wait out another's whole slice every time. So the holder only *lends* it: it wakes a
//! watcher, which takes the baton if the same loan is still out a moment later.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use ttd_engine::host;

use super::Seat;
use crate::link::{wait, wake};

const FREE: usize = 0;
const HELD: usize = 1;
/// `FREE`, `HELD`, or held with this seat as the latest arrival.
static QUEUE: AtomicUsize = AtomicUsize::new(HELD);
/// The number of the loan that is out, or 0.
static LOAN: AtomicU64 = AtomicU64::new(0);

/// Values of [`Seat::turn`].
pub mod turn {
    pub const HOLDING: u32 = 0;
    pub const WAITING: u32 = 1;
    pub const WATCHING: u32 = 2;
    pub const GRANTED: u32 = 3;
    /// In the kernel, and not in line.
    pub const AWAY: u32 = 4;
    pub const DEAD: u32 = 5;
}

/// Some tens of microseconds.
const PATIENCE: u32 = 600;

pub fn take(seat: &'static Seat) {
    seat.turn.store(turn::WAITING, Relaxed);
    let joined = QUEUE.update(AcqRel, Acquire, |latest| {
        seat.next_in_queue.store(latest, Relaxed);
        if latest == FREE { HELD } else { std::ptr::from_ref(seat) as usize }
    });
    if joined != FREE {
        await_turn(seat);
    }
    seat.turn.store(turn::HOLDING, Relaxed);
}

/// For a thread that the holder knows to be waiting.
pub fn await_turn(seat: &Seat) {
    loop {
        match seat.turn.compare_exchange(turn::WATCHING, turn::WAITING, Acquire, Acquire) {
            Ok(_) if seize_loan() => break,
            Ok(_) => {}
            Err(turn::GRANTED) => break,
            Err(other) => sleep_in_line(seat, other),
        }
    }
    seat.turn.store(turn::HOLDING, Relaxed);
}

fn sleep_in_line(seat: &Seat, turn: u32) {
    let parent = seat.depends_on.load(Relaxed);
    wait(&seat.turn, turn, (parent != 0).then_some(Duration::from_millis(500)));
    // SAFETY: the call touches no memory.
    let is_orphan = || unsafe { host::syscall(libc::SYS_getppid, []) } != Ok(parent.into());
    if parent != 0 && seat.turn.load(Relaxed) == turn && is_orphan() {
        host::exit(crate::runtime::RECORDER_FAILED);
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

/// False if the seat's thread has been killed.
pub fn grant(seat: &Seat) -> bool {
    let granted =
        seat.turn.try_update(Release, Relaxed, |now| (now != turn::DEAD).then_some(turn::GRANTED));
    wake(&seat.turn);
    granted.is_ok()
}

pub fn lend(loan: u64, watcher: &Seat) {
    LOAN.store(loan, Release);
    if watcher.turn.compare_exchange(turn::WAITING, turn::WATCHING, AcqRel, Relaxed).is_ok() {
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
pub fn arrivals() -> impl Iterator<Item = &'static Seat> {
    let seat = |address: usize| {
        // SAFETY: every other value in the queue is the address of a seat.
        (address != HELD).then(|| unsafe { &*(address as *const Seat) })
    };
    std::iter::successors(seat(QUEUE.swap(HELD, Acquire)), move |last| {
        seat(last.next_in_queue.load(Relaxed))
    })
}

/// In a forked child, where the other threads do not exist.
pub fn forget_others() {
    QUEUE.store(HELD, Relaxed);
}
