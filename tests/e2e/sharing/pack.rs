//! What `ttd pack` keeps, leaves out and reports, and the budget of `ttd record`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use ttd_trace_format::{Chunk, Trace};

use super::{build, pack};
use crate::harness::{Scratch, marker_line};

/// Takes unpredictable branches, and then with an argument one more. It always exits 0.
const COINS: &str = r#"
#include <stdio.h>
int main(int argc, char **argv) {
    unsigned long state = 1, heads = 0;
    for (int toss = 0; toss < 1000000; toss++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        if (state >> 63)
            heads++;
    }
    if (argc > 1) // @parting
        heads = 0;
    printf("%lu\n", heads);
}
"#;

fn size(scratch: &Scratch, name: &str) -> u64 {
    fs::metadata(scratch.path(name)).unwrap().len()
}

fn digested_chunks(scratch: &Scratch, name: &str) -> usize {
    let trace = Trace::open(&scratch.path(name)).unwrap();
    let chunks = trace.runs().iter().flat_map(|run| run.images.values()).flat_map(|it| &it.chunks);
    chunks.map(Chunk::branches_size).filter(Option::is_none).count()
}

#[test]
fn the_demo_pair_packs_small_with_its_note_and_monitor() {
    let scratch = Scratch::new();
    scratch.ttd(&["demo", "--no-window", "--keep", "."]).run().success();
    scratch.write("check.toml", "name = 'Called'\npattern = 'a'\n[events.a]\ncall = 'main'\n");
    let words = "pack failing.ttd passing.ttd -o bug.ttd --monitor check.toml --note";
    let packed = scratch.ttd(&Vec::from_iter(words.split(' '))).arg("Leap day\nis lost").run();
    let packed = packed.success();
    for piece in ["/tomorrow (", "libc.so", "tomorrow.c", "LC_ALL", "check.toml", "binaries"] {
        assert!(packed.stdout.contains(piece), "no {piece}: {packed}");
    }
    assert!(size(&scratch, "bug.ttd") < 3_000_000.min(size(&scratch, "failing.ttd")));
    for trace in ["failing.ttd", "bug.ttd"] {
        assert_eq!(fs::metadata(scratch.path(trace)).unwrap().permissions().mode() & 0o777, 0o600);
    }
    let diff = |traces: &[&str]| {
        let report = scratch.ttd(&["diff"]).args(traces).run().expect_status(1).stdout;
        report.replace("bug.ttd:1", "failing.ttd").replace("bug.ttd:2", "passing.ttd")
    };
    assert_eq!(diff(&["bug.ttd"]), diff(&["failing.ttd", "passing.ttd"]));
    scratch.remove("check.toml");
    scratch.ttd(&["monitor", "bug.ttd"]).run().expect_status(1).expect_stdout("Called");

    // Packing again, over the file itself, loses nothing and repeats nothing.
    pack(&scratch, &["bug.ttd", "--note", "Second"]).run().success();
    let info = scratch.ttd(&["info", "--json", "bug.ttd"]).run().success().json();
    assert_eq!(info["notes"], serde_json::json!(["Leap day\nis lost", "Second"]));
    scratch.ttd(&["monitor", "bug.ttd"]).run().expect_status(1);
}

#[test]
fn roles_last_and_branches_come_back_from_their_digests() {
    let (scratch, source) = build(COINS, &[]);
    let failing = scratch.record("failing.ttd", &["./program", "wrong"]).run().success();
    scratch.record("passing.ttd", &["./program"]).run().success();
    pack(&scratch, &["failing.ttd", "passing.ttd", "--branch-budget", "0"]).run().success();
    assert!(digested_chunks(&scratch, "bug.ttd") >= 2);
    scratch.replay("bug.ttd").expect_output_of(&failing);

    let diff = |words: &[&str]| scratch.ttd(&["diff", "--json"]).args(words).run().expect_status(1);
    let (before, after) = (diff(&["failing.ttd", "passing.ttd"]).json(), diff(&["bug.ttd"]).json());
    assert_eq!(after["first_divergence"]["line"], marker_line(&source, "parting"));
    for field in ["failing_position", "passing_position"] {
        assert_eq!(after["first_divergence"][field], before["first_divergence"][field]);
    }
    assert_eq!(after["only_failing"], before["only_failing"]);
}

#[test]
fn past_its_budget_a_recording_keeps_only_digests() {
    let (scratch, source) = build(COINS, &[]);
    let record = |words: &[&str]| scratch.ttd(&["record"]).args(words).run().success();
    let recorded = record(&["--budget", "0", "-o", "lean.ttd", "./program", "wrong"]);
    record(&["-o", "full.ttd", "./program"]);
    assert!(
        digested_chunks(&scratch, "lean.ttd") > 0 && digested_chunks(&scratch, "full.ttd") == 0
    );
    assert!(size(&scratch, "lean.ttd") + 100_000 < size(&scratch, "full.ttd"));
    scratch.replay("lean.ttd").expect_output_of(&recorded.expect_stderr("budget"));
    let report = scratch.ttd(&["diff", "--json", "lean.ttd", "full.ttd"]).run().json();
    assert_eq!(report["first_divergence"]["line"], marker_line(&source, "parting"));
}

#[test]
fn sources_can_be_left_out_and_put_back() {
    let (scratch, _) =
        build("int main(int argc, char **argv) {\n return argc; // unique\n}\n", &[]);
    scratch.record("run.ttd", &["./program"]).run();
    let show = || scratch.ttd(&["show", "bug.ttd", "program.c:2#1"]).run().success().stdout;
    pack(&scratch, &["run.ttd", "--no-sources"]).run().success();
    assert!(!show().contains("unique"));
    let here = format!("{0}={0}", scratch.root().display());
    pack(&scratch, &["bug.ttd", "--sources", &here]).run().success();
    assert!(show().contains("unique"));
}

#[test]
fn one_process_of_a_tree_can_be_kept() {
    let program = r#"
        #include <stdio.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            if (fork() == 0) return puts("child") < 0;
            wait(NULL);
            return puts("parent") < 0;
        }
    "#;
    let (scratch, _) = build(program, &[]);
    scratch.write("private.txt", "only cat reads this\n");
    scratch.record("run.ttd", &["sh", "-c", "cat private.txt; ./program; true"]).run().success();
    pack(&scratch, &["run.ttd"]).run().success().expect_stdout("private.txt");

    let report = pack(&scratch, &["run.ttd", "--process", "program", "--json"]).run().success();
    let programs = report.json()["contents"]["programs"].as_object().unwrap().len();
    assert!(
        programs == 1
            && report.json()["contents"]["files_read"].to_string().find("private").is_none()
    );
    assert_eq!(scratch.replay("bug.ttd").stdout, "parent\n");

    // A fork that executes nothing needs its parent, but commands are still about the child.
    pack(&scratch, &["run.ttd", "--process", "4"]).run().success();
    let hits = scratch.ttd(&["hits", "--json", "bug.ttd", "puts", "(char *)$rdi"]).run().success();
    assert!(hits.stdout.contains("child") && !hits.stdout.contains("parent"), "{hits}");
}

#[test]
fn bad_input_writes_nothing_and_spares_the_old_file() {
    let scratch = Scratch::new();
    scratch.record("run.ttd", &["true"]).run().success();
    let old = fs::read(scratch.path("run.ttd")).unwrap();
    scratch.write("bug.ttd", &old);
    scratch.write("bad.toml", "pattern = '('");
    for (words, complaint) in [
        (&["absent.ttd"][..], "absent.ttd"),
        (&["run.ttd", "--monitor", "bad.toml"], "bad.toml"),
        (&["run.ttd", "--process", "nobody"], "nobody"),
        (&["run.ttd", "--redact", "A", "--keep", "A"], "both"),
    ] {
        let outcome = pack(&scratch, words).run().expect_status(2).expect_stderr(complaint);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    }
    scratch
        .ttd(&["pack", "run.ttd", "-o", "no/bug.ttd"])
        .run()
        .expect_status(2)
        .expect_stderr("no/bug.ttd");
    assert!(fs::read(scratch.path("bug.ttd")).unwrap() == old);
    let other = scratch.ttd(&["pack", "run.ttd", "-o", "bad.toml"]).run();
    other.expect_status(2).expect_stderr("bad.toml is not a trace");
    assert_eq!(scratch.read("bad.toml"), "pattern = '('");
    assert_eq!(fs::read_dir(scratch.root()).unwrap().count(), 3);
}
