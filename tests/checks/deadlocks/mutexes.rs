// Two threads take two locks in opposite orders.
use std::sync::{Barrier, Mutex};

static FIRST: Mutex<u32> = Mutex::new(0);
static SECOND: Mutex<u32> = Mutex::new(0);
static BOTH: Barrier = Barrier::new(2);

fn main() {
    std::thread::spawn(|| {
        let _second = SECOND.lock(); // @holds
        BOTH.wait();
        let _first = FIRST.lock(); // @waits
    });
    let _first = FIRST.lock(); // @holds
    BOTH.wait();
    let _second = SECOND.lock(); // @waits
}
