//! `ttd note`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::diff::{build_sample, record};
use crate::harness::{Scratch, repository_path};

fn recorded() -> Scratch {
    let (scratch, _) = build_sample("tomorrow.c");
    record(&scratch, "run.ttd", "./tomorrow 2000-02-28 2000-02-29");
    scratch
}

fn notes(scratch: &Scratch, trace: &str) -> Vec<Value> {
    scratch.ttd(&["note", "--json", trace]).run().success().json()["notes"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn notes_are_listed_in_order_of_time_and_can_be_removed() {
    let scratch = recorded();
    scratch.ttd(&["note", "run.ttd", "is_leap#1", "wrong \x1b[31mhere"]).run().success();
    let added = scratch.ttd(&["note", "run.ttd", "parse#1", "fine"]).run().success();
    assert!(!added.stdout.contains('\x1b'), "{added}");
    let [first, second] = &notes(&scratch, "run.ttd")[..] else { panic!() };
    let shown = scratch.ttd(&["show", "--json", "run.ttd", "is_leap#1"]).run().json();
    assert_eq!(
        (&first["text"], &second["line"], &second["position"]),
        (&"fine".into(), &15.into(), &shown["position"])
    );

    scratch
        .ttd(&["note", "run.ttd", "--remove", "3"])
        .run()
        .expect_status(2)
        .expect_stderr("it has 2 notes");
    scratch.ttd(&["note", "run.ttd", "--remove", "1"]).run().success();
    assert_eq!(notes(&scratch, "run.ttd"), std::slice::from_ref(second));
    scratch.replay("run.ttd").success().expect_stdout("got 2000-03-01");
}

#[test]
fn a_note_that_cannot_be_added_leaves_the_trace_as_it_was() {
    let scratch = recorded();
    let before = fs::read(scratch.path("run.ttd")).unwrap();
    scratch.ttd(&["note", "run.ttd", "is_leap#9", "never"]).run().expect_status(2);
    let script = "trap '' XFSZ; ulimit -f 8; exec \"$0\" note run.ttd start 'no room'";
    scratch.command("sh").args(["-c", script, env!("CARGO_BIN_EXE_ttd")]).run().expect_status(2);
    fs::set_permissions(scratch.path("run.ttd"), PermissionsExt::from_mode(0o400)).unwrap();
    scratch
        .ttd(&["note", "run.ttd", "start", "kept out"])
        .run()
        .expect_status(2)
        .expect_stderr("read-only");
    assert!(fs::read(scratch.path("run.ttd")).unwrap() == before);
}

#[test]
fn notes_that_are_added_at_once_are_all_kept() {
    let scratch = recorded();
    let writers =
        ["a", "b", "c", "d"].map(|text| scratch.ttd(&["note", "run.ttd", "main#1", text]).spawn());
    writers.into_iter().for_each(|writer| _ = writer.wait().success());
    assert_eq!(notes(&scratch, "run.ttd").len(), 4);
}

#[test]
fn a_pack_keeps_the_notes_without_their_credentials() {
    let (scratch, token) = (recorded(), ["ghp_", "q7Zr2LmX9vKd4Tn8Wb3Yc6Hs1Pj5Fg0AeUxR"].concat());
    scratch.ttd(&["note", "run.ttd", "is_leap#1", &format!("I used {token}")]).run().success();
    scratch.ttd(&["pack", "run.ttd", "-o", "bug.ttd"]).run().success();
    let text = notes(&scratch, "bug.ttd")[0]["text"].to_string();
    assert!(text.contains("I used ") && !text.contains(&token), "{text}");
}

#[test]
fn a_trace_of_the_first_format_takes_a_note() {
    let scratch = Scratch::new();
    fs::write(
        scratch.path("old.ttd"),
        fs::read(repository_path("tests/stored/format-1.ttd")).unwrap(),
    )
    .unwrap();
    let before = scratch.ttd(&["replay", "old.ttd:1"]).run();
    scratch.ttd(&["note", "old.ttd:1", "start", "it begins"]).run().success();
    assert_eq!(notes(&scratch, "old.ttd:1")[0]["text"], "it begins");
    scratch.ttd(&["replay", "old.ttd:1"]).run().expect_output_of(&before);
}
