//! Getting to the runs, and what goes wrong on the way.

use egui::Key;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgid};

use super::{PAIR, Screen, record_the_demo};
use crate::harness::Scratch;

#[test]
fn with_no_trace_it_offers_the_demo_and_remembers_its_layout() {
    let scratch = Scratch::new();
    let mut screen = Screen::open(&scratch, &[]);
    let theme = screen.0.ctx.theme();
    screen.click("Run the demo").shows("At tomorrow.c:15 in is_leap").lacks("failing step at");
    screen.key(Key::T).key(Key::Num2);

    let mut next = Screen::open(&scratch, &[]);
    assert_ne!(next.0.ctx.theme(), theme);
    next.click("Run the demo").shows("failing step at tomorrow.c:15");
}

#[test]
fn a_bad_trace_is_a_message_and_others_can_be_chosen_or_dropped() {
    let scratch = record_the_demo();
    scratch.write("junk.ttd", "not a trace");
    let mut screen = Screen::open(&scratch, &["junk.ttd"]);
    screen.shows("That cannot be opened").shows("junk.ttd: ");
    screen
        .click("Open traces…")
        .click(PAIR[1])
        .click("Open")
        .shows("tomorrow exited with status 0");

    // The run that failed goes on the left, whichever came first.
    screen
        .drop_file(scratch.path(PAIR[0]))
        .shows("failing year = 2000")
        .shows("passing year = 2024");
}

#[test]
fn a_packed_report_opens_on_its_note() {
    let scratch = record_the_demo();
    let note = ["-o", "bug.ttd", "--note", "2000 was a leap year"];
    scratch.ttd(&["pack"]).args(PAIR).args(note).run().success();
    Screen::open(&scratch, &["bug.ttd"]).shows("2000 was a leap year").is_at("failing", 15);
}

#[test]
fn a_dead_worker_is_a_message_and_the_next_move_starts_another() {
    let scratch = record_the_demo();
    // Each worker leads a process group, which its checkpoints share.
    let (ttd, groups) = (env!("CARGO_BIN_EXE_ttd"), scratch.path("groups"));
    let script = format!("#!/bin/sh\necho $$ >>'{}'\nexec '{ttd}'\n", groups.display());
    let mut screen =
        Screen::with_worker(&scratch, &PAIR[..1], scratch.write_executable("worker", script));
    screen.go_to("is_leap#1").shows("failing year = 2000");

    let groups = scratch.read("groups");
    let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let children =
        threads.filter_map(|it| std::fs::read_to_string(it.path().join("children")).ok());
    for child in String::from_iter(children).split_whitespace() {
        let child = Pid::from_raw(child.parse().unwrap());
        if getpgid(Some(child)).is_ok_and(|group| groups.lines().any(|it| it == group.to_string()))
        {
            let _ = kill(child, Signal::SIGKILL);
        }
    }
    screen.key(Key::S).shows("the replay worker failed").is_at("failing", 15);
    screen.key(Key::S).lacks("worker failed").is_at("failing", 16);
}
