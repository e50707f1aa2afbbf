//! One run, as in any debugger but both ways.

use egui::{Key, Modifiers};

use super::{PAIR, Screen, ledger_line, record_the_ledger};

#[test]
fn it_opens_at_the_failure_and_goes_back_to_a_conditional_breakpoint() {
    let scratch = record_the_ledger();
    let mut screen = Screen::open(&scratch, &PAIR[..1]);
    screen
        .shows("ledger was killed by SIGFPE")
        .is_at("failing", ledger_line("crash"))
        .shows("failing code = 7");

    let post = format!("failing line {},", ledger_line("post"));
    screen.keys(Modifiers::COMMAND, Key::F).write("balance += am").key(Key::Enter);
    screen.choose(&post, "Break on a condition…").write("amont == 150").key(Key::Enter);
    screen.shows("only if").shows("no variable named amont").lacks(", conditional breakpoint");
    screen.keys(Modifiers::COMMAND, Key::A).write("amount == 150").key(Key::Enter);
    screen
        .keys(Modifiers::SHIFT, Key::C)
        .shows("Stopped at a breakpoint")
        .shows("failing amount = 150");

    screen
        .click("New watch")
        .write("entries * 2")
        .key(Key::Enter)
        .key(Key::Escape)
        .shows("failing entries * 2 = 298");
    screen
        .click("Unfold account")
        .click("Unfold account.history")
        .shows("failing account.history[2] = 150");
    screen.key(Key::N).shows("failing account.balance = 11325, was 11175");
    screen
        .click("Stack")
        .click("failing frame 1: main")
        .click("Variables")
        .click("Unfold account")
        .shows("failing day = 150");
    screen.key(Key::C).shows("This is the end of the run");
}

#[test]
fn a_value_leads_to_its_write_its_cause_its_plot_and_its_bytes() {
    let scratch = record_the_ledger();
    let mut screen = Screen::open(&scratch, &PAIR[..1]);
    screen.click("Unfold account").choose("failing account.balance", "Show its memory");
    // 20,108 is 0x4e8c.
    screen.shows("failing byte 0 = 8c").shows("failing byte 1 = 4e");
    screen.click("Variables").click("failing account.balance").key(Key::W);
    screen.is_at("failing", ledger_line("post")).shows("failing amount = 7");

    screen.click("failing amount = 7").key(Key::P).shows("plot of amount: 201 values, 1 to 200");
    screen.click("Variables").click("New watch").write("entries").key(Key::Enter);
    screen
        .choose("failing entries = 200", "Plot it over time")
        .shows("entries: 202 values, 0 to 201");

    screen.click("Variables").click("failing amount = 7").key(Key::Y).shows("arg:1");
    screen.click("set code = 7").is_at("failing", ledger_line("greet") - 2);
}

#[test]
fn instructions_and_registers_are_there_on_request_and_without_source() {
    let scratch = record_the_ledger();
    let mut screen = Screen::open(&scratch, &PAIR[..1]);
    screen.keys(Modifiers::COMMAND, Key::K).write("disas").key(Key::Enter).shows("cursor: idiv");
    screen.click("Registers").shows("failing $rax = 0x4e8c");
    screen.keys(Modifiers::SHIFT, Key::I).shows("cursor: cdq").key(Key::A).lacks("cursor: cdq");

    screen
        .keys(Modifiers::COMMAND, Key::T)
        .write("audit")
        .key(Key::Enter)
        .shows("static int audit");
    screen.go_to("post#3").click("Variables").shows("failing amount = 3");

    scratch.command("strip").arg("ledger").run().success();
    crate::diff::record(&scratch, "bare.ttd", "./ledger 7");
    Screen::open(&scratch, &["bare.ttd"]).shows("cursor: idiv");
}

#[test]
fn another_thread_can_be_selected() {
    let scratch = crate::harness::Scratch::new();
    scratch.compile(scratch.copy_in("tests/e2e/fixtures/lost_update.c"), &[]);
    crate::diff::record(&scratch, "run.ttd", "./lost_update");
    let mut screen = Screen::open(&scratch, &["run.ttd"]);
    screen.go_to("increment#1").click("Stack").shows("frame 0: increment").lacks(": main at");
    screen.click("Thread of the failing run").click("Thread 1, id").shows(": main at");
}

#[test]
fn cancelling_a_condition_leaves_the_breakpoints_as_they_were() {
    let scratch = record_the_ledger();
    let mut screen = Screen::open(&scratch, &PAIR[..1]);
    let line = format!("failing line {},", ledger_line("crash"));
    let has_breakpoint = |screen: &Screen| {
        screen.labels().iter().any(|it| it.starts_with(&line) && it.contains("breakpoint"))
    };
    screen.choose(&line, "Break on a condition…").write("code").click("Cancel");
    assert!(!has_breakpoint(&screen));
    screen.keys(Modifiers::SHIFT, Key::B).shows("only if").key(Key::Escape);
    assert!(!has_breakpoint(&screen));
    screen.key(Key::B).keys(Modifiers::SHIFT, Key::B).shows("only if").key(Key::Escape);
    assert!(has_breakpoint(&screen));
}

#[test]
fn a_watch_calls_a_function_and_shows_what_it_prints() {
    let scratch = record_the_ledger();
    let mut screen = Screen::open(&scratch, &PAIR[..1]);
    screen
        .click("New watch")
        .write("audit(code)")
        .key(Key::Enter)
        .shows("failing audit(code) = 21");
    screen.click("New watch").write("puts(\"hi\")").key(Key::Enter).shows("= 3, and prints hi");
}
