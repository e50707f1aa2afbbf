//! When code ran, and with what values.

use egui::{Key, Modifiers};

use super::{PAIR, Screen, ledger_line, record_the_demo, record_the_ledger};
use crate::diff::record;

#[test]
fn the_calls_of_two_runs_are_aligned_and_those_that_differ_say_how() {
    let scratch = record_the_demo();
    let mut screen = Screen::open(&scratch, &PAIR);
    screen
        .resize(1440.0, 1200.0)
        .list("Calls")
        .lacks("days_in(year = 2000")
        .click("Calls under day_after(");
    screen.shows(
        "days_in(year = 2000, month = 2) = 28  other run: days_in(year = 2024, month = 2) = 29",
    );
    screen.click("= 28  other run").is_at("failing", 22).is_at("passing", 22);
    screen
        .key(Key::ArrowRight)
        .shows("is_leap(year = 2000) = false  other run: is_leap(year = 2024) = true");
    screen.key(Key::ArrowLeft).lacks("is_leap(year = 2000) =");
}

#[test]
fn every_hit_of_a_line_is_listed_with_its_values() {
    let scratch = record_the_ledger();
    let mut screen = Screen::open(&scratch, &PAIR);
    screen.go_to(&format!("ledger.c:{}#2", ledger_line("post"))).key(Key::H);
    screen.fill("Expressions", "amont").key(Key::Enter).shows("no variable named amont");
    screen
        .fill("Expressions", "amount, entries")
        .key(Key::Enter)
        .shows("#2  amount = 2, entries = 1");
    screen.click("#3  amount = 3").shows("failing amount = 3").shows("passing amount = 3");
}

#[test]
fn values_stand_beside_their_lines_for_each_turn_of_a_loop() {
    let scratch = record_the_ledger();
    let (mut screen, post) = (Screen::open(&scratch, &PAIR), ledger_line("post"));
    let values = |side, amount| {
        format!(
            "Values in the {side} run at {}: amount = {amount}, entries = {}",
            post - 1,
            amount - 1
        )
    };
    screen
        .go_to(&format!("ledger.c:{post}#5"))
        .shows(&values("failing", 5))
        .shows(&values("passing", 5));
    screen.click("Next turn of this line in the failing run").shows(&values("passing", 6));
    screen.key(Key::OpenBracket).key(Key::OpenBracket).shows(&values("failing", 4));
    // It is a global that the line reads.
    screen.keys(Modifiers::SHIFT, Key::N).shows("failing entries = 3");
}

#[test]
fn finishing_a_call_shows_both_results_and_a_struct_shows_the_field_that_differs() {
    let scratch = record_the_demo();
    let mut screen = Screen::open(&scratch, &PAIR);
    screen
        .key(Key::Home)
        .key(Key::F)
        .shows("failing $return = false, differs")
        .shows("passing $return = true, differs");

    let text = "#include <stdlib.h>\nint main(int argc, char **argv) {\nstruct { long a, b, c, size; } box = {1, 2, 3, atoi(argv[1])};\n\
        if (box.size > 5)\nreturn 1;\n}\n";
    scratch.compile(scratch.write("box.c", text), &[]);
    record(&scratch, PAIR[0], "./box 9");
    record(&scratch, PAIR[1], "./box 4");
    Screen::open(&scratch, &PAIR)
        .key(Key::Home)
        .shows("failing box = … size = 9}")
        .shows("passing box = … size = 4}");
}

#[test]
fn a_plot_has_both_runs_in_one_chart() {
    let scratch = record_the_ledger();
    let mut screen = Screen::open(&scratch, &PAIR);
    screen.go_to("post#1").click("failing amount = 1").key(Key::P);
    assert_eq!(
        screen.rect_of("failing plot of amount: 201"),
        screen.rect_of("passing plot of amount: 201")
    );
}

#[test]
fn a_line_that_code_comes_back_to_counts_once_for_each_turn() {
    let scratch = crate::harness::Scratch::new();
    let text = "fn main() {\nlet mut sum = 0;\nfor n in 0..15 {\nif n < 8 {\nsum -= n;\n} else {\nsum += n;\n}\n}\nassert!(sum < 0);\n}";
    scratch.compile(scratch.write("sum.rs", text), &[]);
    record(&scratch, PAIR[0], "./sum");
    Screen::open(&scratch, &PAIR[..1])
        .shows("failing line 4, 15 hits")
        .shows("failing line 5, 8 hits");
}
