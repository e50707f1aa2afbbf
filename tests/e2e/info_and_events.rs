//! `ttd info` and `ttd events` tell what a trace holds.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::harness::Scratch;

const PROGRAM: &str = r#"
    #include <fcntl.h>
    #include <pthread.h>
    #include <signal.h>
    #include <stdlib.h>
    #include <sys/wait.h>
    #include <unistd.h>
    static void *nothing(void *argument) { return argument; }
    static void ignore(int number) { (void)number; }
    int main(int argc, char **argv) {
        for (int i = atoi(argv[1]); i > 0; i--) {}
        open("no-such-file", O_RDONLY);
        signal(SIGSEGV, ignore);
        raise(SIGSEGV);
        write(1, "hello\n", 6);
        if (argc == 2) return 0;
        pthread_t threads[2];
        for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, nothing, NULL);
        for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
        if (fork() == 0) execlp("true", "true", NULL);
        wait(NULL);
        return 1;
    }
"#;

fn with_program() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("program.c", PROGRAM);
    scratch.compile("program.c", &["-O0", "-w"]);
    scratch
}

#[test]
fn info_counts_processes_and_threads() {
    let scratch = with_program();
    let command = ["./program", "0", "with children"];
    scratch.record("run.ttd", &command).run().expect_status(1);
    let run = scratch.run_info("run.ttd");
    let expected = json!({
        "command": command, "verdict": "fail", "complete": true, "processes": 2, "threads": 4,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&run[field], value, "{field} of {run}");
    }
    assert!(!scratch.ttd(&["info", "--json", "run.ttd"]).run().json()["format"].is_null());
    scratch.ttd(&["info", "run.ttd"]).run().success().expect_stdout("./program");
}

#[test]
fn info_counts_every_branch() {
    let scratch = with_program();
    let branches = |iterations| {
        scratch.record("run.ttd", &["./program", iterations]).run().success();
        scratch.run_info("run.ttd")["branches"].as_u64().unwrap()
    };
    assert_eq!(branches("4000000") - branches("1000000"), 3_000_000);
}

#[test]
fn events_lists_calls_and_signals_in_order() {
    let scratch = with_program();
    scratch.record("run.ttd", &["./program", "0"]).run().success();
    let expected: [&[&str]; 5] = [
        &["openat", "no-such-file", "ENOENT"],
        &["tgkill"],
        &["SIGSEGV"],
        &["write", "hello"],
        &["exit_group"],
    ];
    let expect_in_order = |events: Vec<String>| {
        let mut remaining = events.iter();
        for words in expected {
            let found = remaining.any(|event| words.iter().all(|word| event.contains(word)));
            assert!(found, "no {words:?} in its place among {events:#?}");
        }
    };

    let text = scratch.ttd(&["events", "run.ttd"]).run().success().stdout;
    expect_in_order(text.lines().map(String::from).collect());
    let document = scratch.ttd(&["events", "--json", "run.ttd"]).run().success().json();
    let events = document["events"].as_array().unwrap();
    expect_in_order(events.iter().map(Value::to_string).collect());
    let positions: HashSet<_> = events.iter().map(|e| e["position"].as_str().unwrap()).collect();
    assert!(positions.len() > events.len() / 2, "positions should advance: {positions:?}");
}
