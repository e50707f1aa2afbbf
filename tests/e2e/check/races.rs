//! `ttd check` on programs with threads.
//!
//! Each program in `tests/checks/races/` has a race, which `FIXED` corrects. The racing lines are marked
//! `@race`, and `@may-race` marks those that race only in some builds or schedules. The first line lists what
//! the first findings must name.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use crate::harness::{Scratch, repository_path};

type Lines = BTreeSet<u64>;

fn marked(source: &str, marker: &str) -> Lines {
    let lines = (1..).zip(source.lines());
    lines.filter(|(_, line)| line.ends_with(&format!("// @{marker}"))).map(|it| it.0).collect()
}

fn lines_of(finding: &Value, role: &str) -> Lines {
    let events = finding["events"].as_array().unwrap().iter().filter(|it| it["role"] == role);
    events.map(|event| event["line"].as_u64().unwrap_or(0)).collect()
}

fn text_of(finding: &Value) -> &str {
    finding["text"].as_str().unwrap()
}

/// Checks `run.ttd`, in which nothing but the heap may be left unchecked.
fn findings(scratch: &Scratch, flags: &[&str]) -> Vec<Value> {
    let outcome = scratch.ttd(&["check", "run.ttd", "--json"]).args(flags).run();
    let document = outcome.json();
    let mut limits = document["limits"].as_array().unwrap().iter();
    assert!(limits.all(|it| it.as_str().unwrap().starts_with("the heap")), "{document}");
    let found = document["findings"].as_array().unwrap().clone();
    outcome.expect_status(i32::from(!found.is_empty()));
    found
}

/// A program of `tests/checks/`, in a folder of its own.
struct Case {
    scratch: Scratch,
    name: String,
    source: String,
}

impl Case {
    fn new(path: &str) -> Self {
        let (scratch, name) = (Scratch::new(), path.rsplit('/').next().unwrap().to_owned());
        let source =
            std::fs::read_to_string(repository_path(Path::new("tests/checks").join(path))).unwrap();
        scratch.write(&name, &source);
        Self { scratch, name, source }
    }

    fn flags(&self, is_optimised: bool, is_fixed: bool) -> Vec<&'static str> {
        let (optimised, fixed) =
            if self.name.ends_with(".rs") { ("-O", "--cfg=fixed") } else { ("-O2", "-DFIXED") };
        let flags = [
            (optimised, is_optimised),
            (fixed, is_fixed),
            ("-fopenmp", self.name.starts_with("omp_")),
        ];
        flags.into_iter().filter(|it| it.1).map(|it| it.0).collect()
    }

    fn build(&self, flags: &[&str]) {
        self.scratch.compile_as("program", self.scratch.path(&self.name), flags);
    }

    fn record_and_check(&self, status: i32) -> Vec<Value> {
        self.scratch.record("run.ttd", &["./program"]).run().expect_status(status);
        findings(&self.scratch, &[])
    }

    /// Holds the findings of the program that was last built against its markers.
    fn expect_verdict(&self, is_fixed: bool, build: &str) {
        let found = self.record_and_check(0);
        let texts = Vec::from_iter(found.iter().map(text_of)).join("\n");
        let context = format!("{} with {build}:\n{texts}", self.name);
        if is_fixed {
            return assert!(found.is_empty(), "{context}");
        }
        assert!(found.iter().all(|it| it["kind"] == "race"), "{context}");
        assert!(!texts.contains("The failure depends"), "{context}");
        self.expect_racing_lines(
            &found.iter().flat_map(|it| lines_of(it, "access")).collect(),
            &context,
        );
        let names = self.source.lines().next().unwrap().split_once("The names: ").unwrap().1;
        assert!(names.split(' ').all(|name| texts.contains(name)), "{names} in {context}");
    }

    fn expect_racing_lines(&self, found: &Lines, context: &str) {
        let (racing, possible) = (marked(&self.source, "race"), marked(&self.source, "may-race"));
        assert!(
            !found.is_empty() && found.is_subset(&(&racing | &possible)),
            "{found:?} in {context}"
        );
        assert!(found.len() >= racing.len().min(2), "{found:?} in {context}");
    }

    /// The innermost line of the program in the stack of each access that ThreadSanitizer reports.
    fn sanitizer_lines(&self, is_fixed: bool) -> Lines {
        self.build(&[self.flags(false, is_fixed), vec!["-fsanitize=thread"]].concat());
        let report = self.scratch.command("setarch").args(["-R", "./program"]).run();
        assert!([0, 66].contains(&report.status), "{}", report.stderr);
        let accesses = report
            .stderr
            .split("\n\n")
            .filter(|stack| stack.contains(" of size ") && !stack.contains("Location is"));
        let line_in = |stack: &str| {
            stack.split_once(&format!("{}:", self.name))?.1.split([' ', ':']).next()?.parse().ok()
        };
        accesses.map(|stack| line_in(stack).unwrap_or(0)).collect()
    }
}

fn race_is_found_and_its_twin_is_clean(name: &str) {
    let case = Case::new(&format!("races/{name}"));
    for (is_optimised, is_fixed) in [(false, false), (false, true), (true, false), (true, true)] {
        let flags = case.flags(is_optimised, is_fixed);
        case.build(&flags);
        case.expect_verdict(is_fixed, &format!("{flags:?}"));
    }
    // ThreadSanitizer does not see how gcc's OpenMP library orders threads.
    if !name.ends_with(".rs") && !name.starts_with("omp_") {
        // It can miss two accesses that are made at the same instant.
        let reported = (0..3).map(|_| case.sanitizer_lines(false)).find(|it| !it.is_empty());
        case.expect_racing_lines(&reported.unwrap_or_default(), "ThreadSanitizer's report");
        assert_eq!(case.sanitizer_lines(true), Lines::new());
    }
}

macro_rules! racing_programs {
    ($($test:ident: $file:literal,)*) => {
        $(#[test]
        fn $test() {
            race_is_found_and_its_twin_is_clean($file);
        })*
    };
}

racing_programs! {
    cpp_atomic_flag: "atomic_flag.cc",
    barrier: "barrier.c",
    c11_flag: "c11_flag.c",
    rust_channels: "channels.rs",
    cancelled: "cancelled.c",
    condition: "condition.c",
    copy: "copy.c",
    counter: "counter.c",
    early_free: "early_free.c",
    futex_lock: "futex_lock.c",
    cpp_future: "future.cc",
    library_locks: "library_locks.c",
    local: "local.c",
    neighbours: "neighbours.c",
    omp_barrier: "omp_barrier.c",
    omp_sum: "omp_sum.c",
    omp_tasks: "omp_tasks.c",
    once: "once.c",
    pipe: "pipe.c",
    cpp_queue: "queue.cc",
    read_lock: "read_lock.c",
    ring: "ring.c",
    semaphore: "semaphore.c",
    cpp_shared_object: "shared_object.cc",
    cpp_singleton: "singleton.cc",
    spin_lock: "spin_lock.c",
    rust_sequence: "sequence.rs",
    rust_spin_lock: "spin_lock.rs",
    rust_static_mut: "static_mut.rs",
    wrong_lock: "wrong_lock.c",
}

#[test]
fn musl_and_static_programs_are_checked() {
    for name in ["wrong_lock.c", "condition.c", "barrier.c", "once.c", "library_locks.c"] {
        let case = Case::new(&format!("races/{name}"));
        for build in [&["musl-gcc"][..], &["musl-gcc", "-static"], &["gcc", "-static"]] {
            for is_fixed in [false, true] {
                let compiler = case
                    .scratch
                    .command(build[0])
                    .args(&build[1..])
                    .args(case.flags(true, is_fixed));
                compiler.args(["-g", "-pthread", "-o", "program", name]).run().success();
                case.expect_verdict(is_fixed, &format!("{build:?}"));
            }
        }
    }
}

#[test]
fn an_atomic_load_and_store_in_one_instruction_is_no_race() {
    let case = Case::new("races/sequence.rs");
    case.build(&case.flags(true, true));
    let listing = case.scratch.command("objdump").args(["-d", "program"]).run().success().stdout;
    assert!(listing.lines().any(|it| it.contains("\tinc") && it.contains("PUBLISHED")));
    case.expect_verdict(true, "-O");
}

#[test]
fn a_program_without_debug_info_is_a_named_limit() {
    let case = Case::new("races/counter.c");
    case.build(&["-g0"]);
    case.scratch.record("run.ttd", &["./program"]).run().success();
    case.scratch
        .ttd(&["check", "run.ttd"])
        .run()
        .expect_stderr("is not checked for races, because it has no debug info");
}

#[test]
fn xz_with_threads_has_no_race() {
    let scratch = Scratch::new();
    scratch.write("input", String::from_iter((0..20_000_u64).map(|it| format!("{}\n", it * it))));
    scratch
        .record("run.ttd", &["xz", "-T2", "-1", "--block-size=32KiB", "-k", "input"])
        .run()
        .success();
    assert!(findings(&scratch, &["--system"]).iter().all(|it| it["kind"] != "race"));
}

#[test]
fn the_race_that_the_failure_depends_on_comes_first() {
    let case = Case::new("failing_races/two_races.c");
    case.build(&[]);
    let found = case.record_and_check(1);
    assert_eq!(lines_of(&found[0], "access"), marked(&case.source, "race"), "{found:#?}");
    assert!(text_of(&found[0]).contains("in the other order, the run passes"));
    assert!(found[1..].iter().any(|it| text_of(it).contains("`calls`")));
    assert!(found[1..].iter().all(|it| !text_of(it).contains("The failure depends")));
}

#[test]
fn a_race_comes_before_the_deadlock_that_it_caused() {
    let case = Case::new("failing_races/lost_count.c");
    case.build(&[]);
    let record = ["record", "-o", "run.ttd", "--timeout=1", "--", "./program"];
    case.scratch.ttd(&record).run().expect_status(124);
    let found = findings(&case.scratch, &[]);
    assert_eq!(lines_of(&found[0], "access"), marked(&case.source, "race"), "{found:#?}");
    assert_eq!(found[1]["kind"], "deadlock");
}

#[test]
fn a_lost_update_under_a_lock_is_found_only_if_the_failure_depends_on_it() {
    let case = Case::new("failing_races/split_update.c");
    case.build(&["-DEXPECTED=2"]);
    let found = case.record_and_check(1);
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| lines_of(it, "access"))),
        [marked(&case.source, "race")]
    );
    assert!(
        text_of(&found[0])
            .starts_with("an update is lost: thread 2 reads `balance` while it holds `lock`")
    );
    for (expected, status) in [("-DEXPECTED=1", 0), ("-DEXPECTED=3", 1)] {
        case.build(&[expected]);
        assert_eq!(case.record_and_check(status), [] as [Value; 0]);
    }
}

#[test]
fn a_deadlock_names_who_holds_and_who_waits() {
    for (name, words) in [
        (
            "lock_order.c",
            "thread 2 waits for `second`, which thread 3 holds; thread 3 waits for `first`, which thread 2 holds",
        ),
        (
            "early_signal.c",
            "thread 1 waits on `done`, which thread 2 last signalled before the wait began",
        ),
        ("abandoned.c", "thread 1 waits for `lock`, which thread 2 held when it ended"),
        ("twice.cc", "thread 1 waits for `cache`, which it holds itself"),
        (
            "mutexes.rs",
            "thread 1 waits for `SECOND`, which thread 2 holds; thread 2 waits for `FIRST`, which thread 1 holds",
        ),
    ] {
        let case = Case::new(&format!("deadlocks/{name}"));
        // The first run is seen to be deadlocked, and the second runs out of time.
        for (is_optimised, ending) in [(false, "--chaos"), (true, "--timeout=1")] {
            case.build(&case.flags(is_optimised, false));
            case.scratch
                .ttd(&["record", "-o", "run.ttd", ending, "--", "./program"])
                .run()
                .expect_status(124);
            let [finding] = &findings(&case.scratch, &[])[..] else {
                panic!("{name} should have one finding")
            };
            assert!(
                finding["kind"] == "deadlock" && text_of(finding).starts_with(words),
                "{finding:#}"
            );
            for role in ["holds", "waits", "access"] {
                assert_eq!(
                    lines_of(finding, role),
                    marked(&case.source, role),
                    "{role} in {finding:#}"
                );
            }
        }
    }
}

#[test]
fn a_thread_that_is_still_running_is_no_deadlock() {
    let scratch = Scratch::new();
    let source = "#include <pthread.h>\n#include <unistd.h>\n\
        pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;\n\
        void *work(void *unused) { pthread_mutex_lock(&lock); return unused; }\n\
        int main(void) { pthread_t t; pthread_mutex_lock(&lock); pthread_create(&t, 0, work, 0); sleep(100); }";
    scratch.compile(scratch.write("slow.c", source), &[]);
    scratch
        .ttd(&["record", "-o", "run.ttd", "--timeout=1", "--", "./slow"])
        .run()
        .expect_status(124);
    assert_eq!(findings(&scratch, &[]), [] as [Value; 0]);
}
