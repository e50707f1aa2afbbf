// Threads that run one after another count in a `static mut`. The names: TOTAL
use std::{thread, time::Duration};

#[cfg(fixed)]
static TOTAL: std::sync::Mutex<u64> = std::sync::Mutex::new(0);
#[cfg(not(fixed))]
static mut TOTAL: u64 = 0;

fn count() {
    println!("before");
    #[cfg(fixed)]
    {
        *TOTAL.lock().unwrap() += 1;
    }
    #[cfg(not(fixed))]
    unsafe {
        TOTAL += 1; // @race
    }
    println!("after");
}

fn main() {
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(count);
            thread::sleep(Duration::from_millis(50));
        }
    });
}
