//! How snapshots are built and tested.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{Project, column, faults, stop};
use crate::harness::wait_until;

const ONE_STAGE: &str = "[[stage]]\ntests = 'list.txt'\n";

#[test]
fn the_newest_goes_first_and_nothing_runs_twice() {
    let project = Project::new(&[
        ("ttd.toml", &format!("build = 'echo build $(cat n) >>$LOG'\n{ONE_STAGE}")),
        (
            "list.txt",
            "\u{feff}# a list from Windows\r\n  test ! -e left && touch left && echo test >>$LOG\r\n",
        ),
        ("n", "1"),
    ]);
    let watcher = project.watch("watch --no-judge");
    for (old, new) in [("1", "2"), ("2", "3"), ("3", "1")] {
        project.edit(&watcher, "n", &[(old, new)]);
    }
    let levels = |words| column(&project.json(words)["snapshots"], "level");
    assert_eq!(levels("history --no-judge"), json!(vec!["pending"; 4]));
    for _ in 0..2 {
        assert_eq!(levels("history"), json!(vec!["pass"; 4]));
        assert_eq!(project.scratch.read("log"), "build 1\ntest\nbuild 3\ntest\nbuild 2\ntest\n");
    }
    assert!(!project.path("left").exists());
    levels("history --rejudge=3");
    assert!(project.scratch.read("log").ends_with("build 2\ntest\nbuild 3\ntest\n"));

    project.write("ttd.toml", "build = 'make'\r\n\r\n[[stage]]\r\ntest = 'list.txt'\r\n");
    project.ttd("history").run().expect_status(2).expect_stderr("ttd.toml:4: unknown key `test`");
}

#[test]
fn make_is_incremental_even_with_a_header_that_it_does_not_list() {
    let makefile = "prog: main.o other.o\n\tcc -o $@ $^\n\
        %.o: %.c\n\techo $< >>$$LOG; cc -MMD -c $<\n\
        check: prog\n\t./prog\n";
    let project = Project::new(&[
        ("Makefile", makefile),
        ("main.c", "#include \"outer.h\"\nint main(void) {\n  if (STATUS)\n    return 1;\n}\n"),
        ("outer.h", "#include \"status.h\"\n"),
        ("status.h", "static int STATUS = 0;\n"),
        ("other.c", "int other;\n"),
    ]);
    // The user's own build leaves products, which must not stand in for any snapshot's.
    project.command("make").env("LOG", "/dev/null").run().success();
    let watcher = project.watch("watch");
    watcher.wait_for_stdout("save 1  pass");
    project.edit(&watcher, "status.h", &[("0", "1")]);
    watcher.wait_for_stdout("save 2  tests: wrong answer");
    watcher.wait_for_stdout("ttd history diff 2");
    stop(watcher);
    assert_eq!(project.scratch.read("log"), "main.c\nother.c\nmain.c\n");
    // The makefile does not ask for debug info.
    assert_eq!(project.json("history diff")["diff"]["first_divergence"]["line"], 3);
}

#[test]
fn a_cargo_project_needs_no_settings() {
    let library = "pub fn last(v: &[u32]) -> u32 {\n    v[v.len() - 1]\n}\n\
        #[test]\nfn of_two() {\n    assert!(last(&[1, 2]) == 2, \"not the last\");\n}\n\
        #[test]\nfn other() {\n    std::env::var(\"CARGO_PKG_NAME\").unwrap();\n}\n\
        #[test]\n#[ignore]\nfn ignored() {\n    panic!()\n}\n";
    let manifest = "[package]\nname = 'last'\nedition = '2021'\n[lib]\ndoctest = false\n";
    let project = Project::new(&[("Cargo.toml", manifest), ("src/lib.rs", library)]);
    let watcher = project.watch("watch --no-judge");
    for (old, new) in [("- 1]", "- 2]"), ("len() - 2]", "len()]"), ("v[v.len()]", "v")] {
        project.edit(&watcher, "src/lib.rs", &[(old, new)]);
    }
    let history = project.json("history");
    assert_eq!(faults(&history), ["wrong answer 2 3", "crash 3 null", "compile error 4 null"]);
    assert_eq!(history["faults"][0]["test"], "of_two (src/lib.rs)");
    assert_eq!(history["snapshots"][0]["passed"], 2);
    assert_eq!(history["snapshots"][3]["errors"], json!({"type": 1}));
    assert!(!project.path("target").exists());
}

#[test]
fn a_test_that_hangs_or_forks_is_ended_with_its_children() {
    let daemon = "(setsid sh -c 'echo $$ >>$LOG; exec sleep 600' &)";
    let wait = |lines| format!("until [ $(wc -l <$LOG) -ge {lines} ]; do sleep 0.01; done");
    let project = Project::new(&[
        (
            "ttd.toml",
            &format!("{ONE_STAGE}timeout = 100\n[[stage]]\ntests = 'hang.txt'\ntimeout = 0.3"),
        ),
        ("list.txt", &format!("{daemon}; {}", wait(1))),
        ("hang.txt", "trap '' TERM; yes"),
    ]);
    project.scratch.write("log", "");
    let daemons = || -> Vec<Pid> {
        project.scratch.read("log").lines().map(|pid| Pid::from_raw(pid.parse().unwrap())).collect()
    };
    let watcher = project.watch("watch");
    watcher.wait_for_stdout("save 1  hang: timeout (1 of 2 tests fails)");
    assert!(kill(daemons()[0], None).is_err());

    project.write("list.txt", &format!("{daemon}; sleep 600"));
    wait_until("the second test has forked", || daemons().len() == 2);
    watcher.signal(Signal::SIGKILL);
    wait_until("its child is ended", || kill(daemons()[1], None).is_err());
}

#[test]
fn any_command_is_an_analyser_and_a_new_test_is_tried_on_old_saves() {
    let sarif = r#"grep -n FIXME run.sh | cut -d: -f1 | while read n; do
        echo '{"runs":[{"results":[{"ruleId":"fixme","message":{"text":"unfinished"},"locations":[
        {"physicalLocation":{"artifactLocation":{"uri":"file://'$PWD'/run.sh"},
        "region":{"startLine":'$n'}}}]}]}]}'; done"#;
    let project = Project::new(&[
        ("ttd.toml", &format!("{ONE_STAGE}[[analyser]]\nname = 'sarif'\ncommand = 'sh lint'")),
        ("lint", sarif),
        ("list.txt", "sh run.sh 1 | grep 2\n"),
        ("run.sh", "# FIXME: old\necho $(($1 * 2))\n"),
    ]);
    let watcher = project.watch("watch --no-judge");
    project.edit(&watcher, "run.sh", &[("* 2))", "* 3)) # FIXME")]);
    project.edit(&watcher, "run.sh", &[("* 3)) # FIXME", "+ 1))")]);
    project.edit(&watcher, "run.sh", &[("old", "old\n# doubles")]);
    project.write("eight", "8");
    project.await_save(&watcher);
    project.edit(&watcher, "list.txt", &[("\n", "\nsh run.sh 4 | grep -f eight\n")]);
    let added = ["lines=grep -Hn doubles run.sh", "--analyser", "absent=no-such-tool"];
    let outcome = project.ttd("history --json --analyser").args(added).run().success();
    let scores = &outcome.expect_stderr("absent failed on save 6").json()["analysers"];
    assert_eq!(column(scores, "found"), json!([1, 0, 0]));
    assert_eq!(column(scores, "missed"), json!([1, 2, 0]));
    assert_eq!(column(scores, "false_alarms"), json!([1, 1, 0]));
    let diff = project.json("history diff F2");
    assert_eq!((&diff["good"], &diff["bad"]), (&json!(1), &json!(2)));
}

#[test]
fn the_log_tells_how_each_command_ended_and_quotes_none() {
    let project = Project::new(&[
        ("ttd.toml", &format!("build = 'echo made-up-secret'\n{ONE_STAGE}")),
        ("list.txt", "echo made-up-secret; exit 7\n"),
    ]);
    stop(project.watch("watch --no-judge"));
    let judged = project.ttd("history").env("TTD_LOG", "trace").run();
    let judged = judged.expect_stderr("running the build").expect_stderr("status Some(7)");
    let mut log = judged.stderr.lines().filter(|line| line.starts_with("ttd: ["));
    assert!(log.all(|line| !line.contains("made-up-secret")), "{judged}");
}
