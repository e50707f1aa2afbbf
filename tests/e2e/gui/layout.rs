//! What is in view at each size.

use egui::{Key, Modifiers, Rect, pos2};

use super::{PAIR, Screen, record_many_dates, record_the_ledger};

#[test]
fn the_source_has_room_and_the_stack_stands_beside_the_variables() {
    let scratch = record_many_dates();
    let mut screen = Screen::open(&scratch, &["runs.ttd"]);
    screen.resize(1440.0, 900.0).shows("failing frame 1: days_in").shows("failing year = 2000");
    let lines = screen.labels().into_iter().filter(|it| it.starts_with("failing line ")).count();
    assert!(lines >= 20, "{lines}");

    // The last reason has no room in its row, so it stands under the list too.
    screen.list("Suspects").key(Key::ArrowDown);
    let whole = screen.copy();
    assert_eq!(screen.labels().iter().filter(|it| **it == whole).count(), 2, "{whole}");
}

#[test]
fn no_button_vanishes_from_a_small_window_with_large_text() {
    let scratch = record_many_dates();
    let mut screen = Screen::open(&scratch, &["runs.ttd"]);
    screen.resize(1280.0 / 1.5, 720.0 / 1.5);
    let window = Rect::from_min_max(pos2(0.0, 0.0), pos2(1280.0 / 1.5, 720.0 / 1.5));
    for label in [
        "Help",
        "Next divergence",
        "Move both cursors together",
        "Show the execution",
        "Disassembly",
        "Find a command…",
        "Registers",
        "Last write",
        "failing year = 2000",
    ] {
        assert!(window.contains_rect(screen.rect_of(label)), "{label}");
    }
    screen.keys(Modifiers::SHIFT, Key::F1).shows("A diamond is where the runs part");
}

#[test]
fn the_timeline_has_a_scale_the_failure_and_when_zoomed_the_calls() {
    let scratch = record_the_ledger();
    let mut screen = Screen::open(&scratch, &PAIR[..1]);
    screen.shows("Scale from tick ").key(Key::End);
    let position = screen.labels().into_iter().find(|it| it.starts_with('@')).unwrap();
    screen.shows(&format!(
        "Mark of the failure at tick {}",
        position[1..].split(':').next().unwrap()
    ));

    screen.go_to("post#100").lacks("Call of post");
    (0..4).for_each(|_| _ = screen.key(Key::Plus));
    screen
        .shows("Call of main")
        .click("Call of post")
        .shows("failing frame 0: post")
        .lacks("failing amount = 100");
}

#[test]
fn other_scripts_are_drawn_from_the_systems_fonts() {
    let scratch = record_the_ledger();
    scratch.ttd(&["note", PAIR[0], "failure", "日本語 ✓"]).run().success();
    let mut screen = Screen::open(&scratch, &PAIR[..1]);
    screen.list("Notes").shows("日本語 ✓");
    assert!(
        screen.0.ctx.fonts_mut(|fonts| fonts.has_glyphs(&egui::FontId::monospace(12.0), "日本語✓"))
    );
}
