//! What the user has set up is never lost.

use egui::{Key, Modifiers};

use super::{PAIR, Screen, ledger_line, record_the_ledger};
use crate::diff::record;

#[test]
fn it_survives_another_passing_run_a_failed_open_and_a_restart() {
    let scratch = record_the_ledger();
    record(&scratch, "far.ttd", "./ledger 7 8");
    scratch.write("junk.ttd", "not a trace");
    scratch.write(
        "posts.toml",
        "name = \"audited\"\npattern = \"audit\"\n[events.audit]\ncall = \"audit\"\n",
    );
    let (traces, part) = ([PAIR[0], PAIR[1], "far.ttd"], ledger_line("part"));
    let mut screen = Screen::open(&scratch, &traces);
    screen.key(Key::Home).keys(Modifiers::SHIFT, Key::B).write("code > 0").key(Key::Enter);
    screen.keys(Modifiers::SHIFT, Key::W).write("entries * 2").key(Key::Enter).key(Key::Escape);
    screen.drop_file(scratch.path("posts.toml")).key(Key::M).go_to("post#77").go_to("post#5");
    let is_all_there = |screen: &mut Screen| {
        screen
            .shows("failing entries * 2 = ")
            .list("Breakpoints")
            .shows(&format!("ledger.c:{part}"))
            .shows("stops if code > 0");
        screen.list("Matches").shows("audited");
        let has_visit =
            (0..4).any(|_| screen.keys(Modifiers::ALT, Key::ArrowLeft).has("failing amount = 77"));
        assert!(has_visit, "{:#?}", screen.labels());
        screen.go_to("post#5");
    };

    is_all_there(screen.list("Passing runs").click("far.ttd  7 8").shows("ledger 7 8"));
    is_all_there(screen.drop_file(scratch.path("junk.ttd")).shows("That cannot be opened"));
    drop(screen);
    is_all_there(&mut Screen::open(&scratch, &traces));
}
