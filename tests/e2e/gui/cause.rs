//! The diagnosis, and trying a change.

use egui::{Key, Modifiers};

use super::{PAIR, Screen, ledger_line, record_many_dates, record_the_ledger};

#[test]
fn it_opens_on_the_cause_and_each_step_to_the_failure_is_a_click() {
    let scratch = record_many_dates();
    let mut screen = Screen::open(&scratch, &["runs.ttd"]);
    screen
        .is_at("failing", 16)
        .shows("Likely cause, with high confidence, at tomorrow.c:16")
        .shows("`!=` here is `==`");
    screen.click("then  tomorrow.c:22").is_at("failing", 22).shows("; mended, it ");
    screen.key(Key::G).is_at("failing", 16);

    screen
        .list("Failing runs")
        .click("runs.ttd:2  1900-02-28")
        .key(Key::Home)
        .shows("failing year = 1900");
}

#[test]
fn the_headline_does_not_describe_a_divergence_that_the_cursor_has_left() {
    let scratch = record_many_dates();
    let mut screen = Screen::open(&scratch, &["runs.ttd"]);
    screen.key(Key::Home).shows("the failing run went on to line");
    screen.key(Key::End).lacks("the failing run went on to line").shows("Home goes to the first");
}

#[test]
fn a_changed_run_opens_beside_the_recorded_one() {
    let scratch = record_the_ledger();
    let (mut screen, part) = (Screen::open(&scratch, &PAIR[..1]), ledger_line("part"));
    screen.go_to(&format!("ledger.c:{part}#1")).key(Key::O).click("Try it");
    screen.shows("Recorded run").shows("Changed run").is_at("failing", part);
    screen.shows(&format!("failing line {}, 1 hit, only failing", part + 1));

    screen.keys(Modifiers::SHIFT, Key::O).lacks("Changed run").key(Key::End);
    screen
        .choose("failing code = 7", "What if it had another value…")
        .write("nonsense")
        .key(Key::Enter);
    screen.shows("no variable named nonsense").fill("New value", "8").key(Key::Enter);
    screen
        .shows("With code = 8 at ledger.c:36, the run ends in another way")
        .lacks("passing run went")
        .lacks("List: Suspects")
        .shows("was killed by SIGFPE")
        .shows("exited with status 0");
}
