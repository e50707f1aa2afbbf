//! The anomalies of a regression, beside their models.

use super::Screen;
use crate::harness::marker_line;
use crate::regress::record_versions;

#[test]
fn one_goes_to_its_moment_and_shows_the_property() {
    let (scratch, source) = record_versions("salaries.cpp", &[]);
    let mut screen = Screen::open(&scratch, &["new.ttd", "base.ttd"]);
    screen
        .click("List: Anomalies")
        .click("expected salary >= 0")
        .is_at("failing", marker_line(&source, "test"));
    screen.shows("salary >= 0  violated by salary = -1");
    screen
        .click("Function")
        .click("WorkersMap::isWorker")
        .shows("Model at the entry: bool isWorker");
}

#[test]
fn the_offending_step_is_marked_in_the_automaton() {
    let (scratch, source) = record_versions("turnstile.c", &[]);
    let mut screen = Screen::open(&scratch, &["new.ttd:6", "new.ttd:3", "base.ttd"]);
    screen
        .click("List: Anomalies")
        .click("expected line")
        .is_at("failing", marker_line(&source, "end"));
    screen.shows("@chime */  expected").shows("@end */  unexpected");
}
