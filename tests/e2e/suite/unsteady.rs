//! Tests that hang, that fail only after another, and that fail only now and then.

use super::*;

#[test]
fn a_hung_test_is_ended_and_shows_where_it_loops_or_waits() {
    let scratch = Scratch::new();
    let library = "pub fn steps(mut left: u32) -> u32 {
            while left != 0 { left = left.wrapping_sub(2); } // @loops
            left
        }
        pub fn twice(lock: &std::sync::Mutex<u8>) {
            let _first = lock.lock();
            let _second = lock.lock(); // @waits
        }
        #[test] fn even() { steps(4); }
        #[test] fn odd() { steps(3); }
        #[test] fn locks() { twice(&Default::default()); }";
    write_crate(&scratch, ".", "shop", library);
    let options = ["--timeout", "3", "--causes", "0"];
    let report = failed_json(&scratch, &options, &["cargo", "test", "--", "--skip", "locks"]);
    assert_eq!(verdicts(&report), ["even=pass", "odd=fail"]);
    assert_at(&failure(&report, "odd")["failure"]["threads"][0], &scratch, "src/lib.rs", "loops");
    let report = failed_json(&scratch, &options, &["cargo", "nextest", "run", "locks"]);
    let thread = &failure(&report, "locks")["failure"]["threads"][0];
    assert_at(thread, &scratch, "src/lib.rs", "waits");
    assert_eq!(thread["waiting_in"], "futex");
}

#[test]
fn a_test_that_passes_alone_is_recorded_after_the_one_that_breaks_it() {
    let scratch = Scratch::new();
    let library = "use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
        static LEVEL: AtomicU32 = AtomicU32::new(0);
        #[test] fn a() {}
        #[test] fn b_raises() { LEVEL.store(1, SeqCst); }
        #[test] fn c() {}
        #[test] fn d_reads() { assert_eq!(LEVEL.load(SeqCst), 0); } // @check";
    write_crate(&scratch, ".", "shop", library);
    let report =
        failed_json(&scratch, &["--time", "0.2"], &["cargo", "test", "--", "--test-threads=1"]);
    let failed = failure(&report, "d_reads");
    assert_has(&failed["notes"], &["It passes alone, and fails after b_raises."]);
    assert_at(&failed["failure"], &scratch, "src/lib.rs", "check");
    assert_has(&scratch.run_info("tests.ttd:d_reads")["command"], &["\"b_raises\",\"d_reads\""]);
    assert_eq!(scratch.run_info("tests.ttd:d_reads@alone")["verdict"], "pass");
}

#[test]
fn repeating_finds_a_race_and_compares_the_tests_own_two_runs() {
    let scratch = Scratch::new();
    let library = "use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
        pub fn add(total: &AtomicU32) {
            let old = total.load(SeqCst);
            total.store(old + 1, SeqCst);
        }
        #[test] fn steady() { add(&AtomicU32::new(0)); }
        #[test] fn racy() {
            let total = AtomicU32::new(0);
            std::thread::scope(|scope| for _ in 0..3 { scope.spawn(|| (0..40).for_each(|_| add(&total))); });
            assert_eq!(total.into_inner(), 120); // @check
        }";
    write_crate(&scratch, ".", "shop", library);
    let report =
        failed_json(&scratch, &["--repeat", "300", "--time", "0.2"], &["cargo", "test", "racy"]);
    assert_eq!(verdicts(&report), ["racy=flaky"]);
    let failed = failure(&report, "racy");
    assert_at(&failed["failure"], &scratch, "src/lib.rs", "check");
    assert_has(&failed["compared_with"], &["tests.ttd:racy@"]);
    test(&scratch, &["--repeat", "5"], &["cargo", "test", "steady"])
        .run()
        .success()
        .expect_stdout("1 test passed in each of 5");
}

#[test]
fn a_test_that_fails_on_a_lock_that_another_poisoned_is_not_flaky() {
    let scratch = Scratch::new();
    let library = "static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
        #[test] fn a() { let _held = LOCK.lock(); panic!() }
        #[test] fn b() { drop(LOCK.lock().unwrap()); }";
    write_crate(&scratch, ".", "shop", library);
    let report =
        failed_json(&scratch, &["--causes", "0"], &["cargo", "test", "--", "--test-threads=1"]);
    assert_eq!(verdicts(&report), ["a=fail", "b=fail"]);
    assert_has(&failure(&report, "b")["notes"], &["fails after a, which failed too"]);
}
