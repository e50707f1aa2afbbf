//! Notes, and the report that carries them.

use egui::{Key, Modifiers};

use super::{PAIR, Screen, record_the_demo};

#[test]
fn a_note_is_kept_in_the_trace_and_goes_into_a_report() {
    let scratch = record_the_demo();
    let mut screen = Screen::open(&scratch, &PAIR);
    screen
        .go_to("days_in#1")
        .keys(Modifiers::COMMAND, Key::N)
        .write("February has 28 here")
        .key(Key::Enter);
    screen.shows("Mark of the note").key(Key::End).keys(Modifiers::COMMAND, Key::B);
    scratch.ttd(&["note", PAIR[0]]).run().success().expect_stdout("February has 28 here");

    screen.keys(Modifiers::COMMAND, Key::S).write("2000 was a leap year").key(Key::Enter);
    screen.shows("Nothing has been written yet").shows("tomorrow.c");
    assert!(!scratch.path("report.ttd").exists());
    screen.click("Save").shows("Saved ");

    let mut afresh = Screen::open(&scratch, &["report.ttd"]);
    afresh
        .shows("2000 was a leap year")
        .list("Notes")
        .click("February has 28 here")
        .is_at("failing", 22);
    afresh.shows("Bookmark").choose("Bookmark", "Remove").lacks("Bookmark");
    assert_eq!(
        scratch.ttd(&["note", "--json", "report.ttd"]).run().json()["notes"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn a_report_has_all_the_passing_runs_and_so_the_same_diagnosis() {
    let scratch = super::record_many_dates();
    let mut screen = Screen::open(&scratch, &["runs.ttd"]);
    screen
        .keys(Modifiers::COMMAND, Key::S)
        .fill("Keep", "NOPE")
        .key(Key::Enter)
        .shows("keeps nothing")
        .click("Save");
    Screen::open(&scratch, &["report.ttd"]).shows("tomorrow.c:16").shows("all 4 others still do");
}
