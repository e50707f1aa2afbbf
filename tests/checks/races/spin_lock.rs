// A spin lock of the program's own is freed before the write. The names: CELL
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, Ordering::*};
use std::thread;

struct Locked(AtomicBool, UnsafeCell<u64>);
unsafe impl Sync for Locked {}
static CELL: Locked = Locked(AtomicBool::new(false), UnsafeCell::new(0));

fn add() {
    while CELL.0.swap(true, Acquire) {
        thread::yield_now();
    }
    if cfg!(not(fixed)) {
        CELL.0.store(false, Release);
    }
    unsafe { *CELL.1.get() += 1 }; // @race
    if cfg!(fixed) {
        CELL.0.store(false, Release);
    }
}

fn main() {
    [thread::spawn(add), thread::spawn(add)].into_iter().for_each(|it| it.join().unwrap());
}
