// The only writer of a count publishes a value too early. The names: VALUE
use std::sync::atomic::{AtomicU32, Ordering::*};
use std::{hint::black_box, thread};

static PUBLISHED: AtomicU32 = AtomicU32::new(0);
static mut VALUE: u64 = 0;

fn main() {
    let reader = thread::spawn(|| {
        while PUBLISHED.load(Acquire) == 0 {
            thread::yield_now();
        }
        black_box(unsafe { VALUE }) // @race
    });
    unsafe { VALUE = black_box(1) };
    PUBLISHED.store(PUBLISHED.load(Relaxed) + 1, Release);
    if cfg!(not(fixed)) {
        unsafe { VALUE = black_box(2) }; // @race
    }
    reader.join().unwrap();
}
