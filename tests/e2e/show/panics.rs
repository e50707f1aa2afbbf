//! Fails in the way that the argument names, on the line with that marker.

use std::hint::black_box;
use std::sync::Mutex;
use std::{panic, process, thread};

#[track_caller]
fn require(holds: bool) {
    assert!(holds, "required");
}

struct Brittle;

impl Drop for Brittle {
    fn drop(&mut self) {
        panic!("second");
    }
}

struct Careful;

impl Drop for Careful {
    fn drop(&mut self) {
        let _ = panic::catch_unwind(|| panic!("harmless"));
    }
}

#[inline(never)]
extern "C" fn callback(count: usize) {
    assert!(count > 9, "only {count}"); // @foreign
}

#[inline(never)]
fn descend(depth: u64) -> u64 { if black_box(true) { black_box(descend(depth + 1)) + 1 } else { 0 } } // @overflow

#[inline(never)]
fn pick(count: usize, limit: usize) -> usize {
    if count == limit { panic!("shared") }
    if count == limit + 7 { panic!("shared") } // @merged
    count
}

fn main() {
    let (way, count) = (std::env::args().nth(1).unwrap(), std::env::args().count());
    #[cfg(panic = "unwind")]
    let _ = panic::catch_unwind(|| panic!("caught"));
    match &*way {
        "equal" => assert_eq!(count, 3), // @equal
        "caller" => require(count > 9), // @caller
        "merged" => _ = black_box(pick(count + 7, black_box(2))),
        "owned" => panic::panic_any(format!("\x1b[2J{count}")), // @owned
        "number" => panic::panic_any(count), // @number
        "hook" => {
            panic::set_hook(Box::new(|_| process::exit(1)));
            panic!("unseen {count}"); // @hook
        }
        "nested" => {
            panic::set_hook(Box::new(|_| panic!("in the hook")));
            panic!("outer"); // @nested
        }
        "drop" => {
            let _brittle = Brittle;
            panic!("first"); // @drop
        }
        "foreign" => callback(count),
        "join" => {
            let worker = thread::spawn(move || panic!("worker {count}")); // @join
            worker.join().unwrap()
        }
        "poison" => {
            static LOCK: Mutex<u32> = Mutex::new(0);
            let work = || {
                let _held = LOCK.lock().unwrap();
                panic!("held"); // @poison
            };
            thread::scope(|scope| drop([scope.spawn(work), scope.spawn(work)]));
        }
        "recovering" => {
            let _careful = Careful;
            panic!("real"); // @recovering
        }
        "late_join" => {
            let worker = thread::spawn(|| panic!("real")); // @late_join
            while !worker.is_finished() {}
            drop(Careful);
            worker.join().unwrap()
        }
        "resume" => {
            let payload = panic::catch_unwind(|| panic!("real")).unwrap_err(); // @resume
            drop(Careful);
            panic::resume_unwind(payload)
        }
        "channel" => {
            let (sender, receiver) = std::sync::mpsc::channel::<()>();
            thread::spawn(move || {
                let _sender = sender;
                panic!("real"); // @channel
            });
            receiver.recv().unwrap()
        }
        "overflow" => {
            let small = thread::Builder::new().stack_size(1 << 16);
            small.spawn(|| descend(0)).unwrap().join().unwrap();
        }
        _ => {}
    }
}
