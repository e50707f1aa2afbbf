//! `--keep-last`, `--start-at` and `--only-if-failed`.

use nix::sys::signal::Signal;

use super::{answer, line_of, with_long_loop};
use crate::harness::Scratch;

/// Serves from a second thread until its input ends or its time is up, and then crashes. With a third
/// argument a copy of it does that, and the first process waits.
const SERVICE: &str = r#"
    #include <poll.h>
    #include <pthread.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <sys/wait.h>
    #include <unistd.h>
    int limit, served;
    void *serve(void *unused) {
        for (; served < limit; served++) {
            char *request = malloc(100);
            for (int step = 0; step < 20000; step++) request[step % 100] = step;
            printf("request %d\n", served), fflush(stdout);
            free(request), poll(0, 0, 10);
        }
        char *last = malloc(8);
        free(last);
        return (void *)(long)(*last / (served - limit));
    }
    int main(int count, char **words) {
        pthread_t server;
        limit = atoi(words[1]);
        if (count > 2 && fork()) return wait(0), 1;
        pthread_create(&server, 0, serve, 0), pthread_join(server, 0);
    }"#;

fn with_service() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile(scratch.write("service.c", SERVICE), &["-O0", "-w"]);
    scratch
}

#[test]
fn a_window_holds_the_end_of_a_run_and_works_with_the_commands() {
    let scratch = with_service();
    for arguments in [&["150"][..], &["150", "in a copy"]] {
        let record = scratch.ttd(&["record", "--keep-last", "0.2", "-o", "run.ttd", "./service"]);
        let printed = record.args(arguments).run().stdout;
        assert_eq!(scratch.run_info("run.ttd")["starts_late"], true);
        let replayed = scratch.replay("run.ttd").stdout;
        assert!(printed.ends_with(&replayed), "{replayed}");
        assert!((1..75).contains(&replayed.lines().count()), "{replayed}");
        let shown = answer(&scratch, &["show", "run.ttd", "failure", "served"]);
        assert_eq!(
            (&shown["function"], &shown["values"]["served"]),
            (&"serve".into(), &"150".into())
        );
        let why = answer(&scratch, &["why", "run.ttd", "failure", "limit"]);
        assert_eq!(why["leaves_recording"], true);
        let checked = scratch.ttd(&["check", "run.ttd", "--json"]).run().json();
        let kinds =
            Vec::from_iter(checked["findings"].as_array().unwrap().iter().map(|it| &it["kind"]));
        assert_eq!(kinds, ["use-after-free"]);
        scratch.write("freed.toml", "pattern = 'free'\n[events.free]\nat = 'service.c:17'\n");
        scratch.ttd(&["monitor", "run.ttd", "freed.toml"]).run().expect_status(1);
        scratch.ttd(&["events", "run.ttd"]).run().success().expect_stdout("request 149");
        let tried = answer(
            &scratch,
            &["try", "run.ttd", "failure", "--set", "served=1", "-o", "tried.ttd"],
        );
        assert!(tried["ending"].is_string());
        scratch.replay("tried.ttd");
    }
    let packed = scratch.ttd(&["pack", "run.ttd", "-o", "bug.ttd"]).run();
    packed.expect_status(2).expect_stderr("holds the program's memory");
}

#[test]
fn a_signal_gets_a_trace_of_a_run_that_goes_on() {
    let scratch = with_service();
    let service = scratch
        .ttd(&["record", "--keep-last", "0.2", "-o", "run.ttd", "./service", "99999"])
        .spawn();
    service.wait_for_stdout("request 100\n");
    service.signal(Signal::SIGUSR1);
    service.wait_for_stderr("recorded run-1.ttd; the run goes on");
    let replayed = scratch.replay("run-1.ttd").stdout;
    assert!(replayed.contains("request ") && !replayed.contains("request 0\n"), "{replayed}");
    service.signal(Signal::SIGTERM);
    assert!(service.wait().stdout.ends_with(&scratch.replay("run.ttd").stdout));
}

#[test]
fn two_runs_that_start_at_one_place_are_compared_from_there() {
    let scratch = with_long_loop();
    for (name, score) in [("failing.ttd", "50"), ("passing.ttd", "51")] {
        scratch
            .ttd(&["record", "--start-at", "has_passed", "-o", name, "./long_loop", "2", score])
            .run();
    }
    let info = scratch.run_info("failing.ttd");
    assert!(
        info["starts_late"] == true && info["branches"].as_u64().unwrap() < 5_000_000,
        "{info}"
    );
    let shown = answer(&scratch, &["show", "failing.ttd", "start", "rounds_done"]);
    assert_eq!(
        (&shown["function"], &shown["values"]["rounds_done"]),
        (&"has_passed".into(), &"1".into())
    );
    let diff = scratch.ttd(&["diff", "--json", "failing.ttd", "passing.ttd"]).run().json();
    assert_eq!(diff["first_divergence"]["line"], line_of("fault"), "{diff}");
    let alike = scratch.ttd(&["diff", "--json", "passing.ttd", "passing.ttd"]).run().json();
    assert_eq!(alike["same"], false);
}

#[test]
fn a_place_that_does_not_exist_or_is_never_reached_is_named() {
    let scratch = with_long_loop();
    let record = |place: &str| {
        scratch
            .ttd(&["record", "--start-at", place, "-o", "run.ttd", "./long_loop", "0", "51"])
            .run()
    };
    record("has_pased").expect_status(125).expect_stderr("did you mean has_passed");
    record(&format!("long_loop.c:{}", line_of("failure")))
        .expect_status(125)
        .expect_stderr("never came to");
    assert!(!scratch.path("run.ttd").exists());
}

#[test]
fn a_run_that_passes_can_leave_nothing() {
    let scratch = with_long_loop();
    let record = |score| {
        scratch
            .ttd(&["record", "--only-if-failed", "-o", "run.ttd", "./long_loop", "0", score])
            .run()
    };
    record("51").success();
    assert!(!scratch.path("run.ttd").exists());
    record("50");
    assert_eq!(scratch.run_info("run.ttd")["verdict"], "fail");
}

/// A process and its copy, one of which crashes. The argument says how that comes about.
const FAMILY: &str = r#"
    #include <poll.h>
    #include <sys/wait.h>
    #include <unistd.h>
    int ready[2], *nowhere;
    void crash(void) { *nowhere = 1; }
    void wake_the_copy(void) { write(ready[1], "x", 1); }
    int main(int count, char **words) {
        char byte;
        pipe(ready);
        switch (words[1][0]) {
        case 'w': // The copy waits until after the start.
            if (!fork()) read(ready[0], &byte, 1), crash();
            poll(0, 0, 200), wake_the_copy(), wait(0);
            return 1;
        case 'o': // The copy outlives the first process by far.
            if (fork()) crash();
            return poll(0, 0, 1000);
        }
    }"#;

#[test]
fn the_process_that_crashed_is_kept_whenever_it_did() {
    let scratch = Scratch::new();
    scratch.compile(scratch.write("family.c", FAMILY), &["-O0", "-w"]);
    for (flag, value, how) in
        [("--start-at", "wake_the_copy", "waits"), ("--keep-last", "0.2", "outlives")]
    {
        scratch.ttd(&["record", flag, value, "-o", "run.ttd", "./family", how]).run();
        scratch.replay("run.ttd");
        assert_eq!(answer(&scratch, &["show", "run.ttd", "failure"])["function"], "crash", "{how}");
    }
}
