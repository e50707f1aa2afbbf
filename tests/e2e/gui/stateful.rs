//! The table of a stateful breakpoint.

use egui::{Key, Modifiers};

use super::Screen;
use crate::diff::{build_sample, record};
use crate::harness::marker_line;

#[test]
fn one_is_written_in_the_table_and_stops_only_at_the_mistake() {
    let (scratch, source) = build_sample("streams.c");
    record(&scratch, "streams.ttd", "./streams");
    let line = |marker| marker_line(&source, marker);
    let mut screen = Screen::open(&scratch, &["streams.ttd"]);
    for marker in ["close", "read"] {
        screen
            .keys(Modifiers::COMMAND, Key::P)
            .write(&format!("streams.c:{}", line(marker)))
            .key(Key::Enter);
        screen
            .choose(&format!("failing line {},", line(marker)), "Add to a stateful breakpoint")
            .key(Key::M);
    }
    screen
        .key(Key::M)
        .click("Variable 1 of row 1")
        .write("stream")
        .click("Variable 1 of row 2")
        .write("is");
    screen.click("Pattern").write("cl").key(Key::Tab).write("+ r").shows("unknown label `r`");
    screen.key(Key::Tab).click("Arm").shows("Matches 1 time");

    let file = scratch.path("mine.toml");
    screen
        .click("Save…")
        .keys(Modifiers::COMMAND, Key::A)
        .write(&file.to_string_lossy())
        .key(Key::Enter);
    assert!(scratch.read("mine.toml").contains(r#"pattern = "closeit+ readit""#));
    scratch.ttd(&["monitor", "streams.ttd", "mine.toml"]).run().expect_status(1);

    screen.key(Key::M).key(Key::C).shows("Stopped at a match").is_at("failing", line("read"));
    screen.key(Key::U).is_at("failing", line("mistake"));

    let mut again = Screen::open(&scratch, &["streams.ttd"]);
    again
        .key(Key::M)
        .click("Load…")
        .write(&file.to_string_lossy())
        .key(Key::Enter)
        .shows("Matches 1 time");
    again
        .key(Key::M)
        .click("List: Matches")
        .click("closeit at line")
        .is_at("failing", line("read"));
}
