//! Two runs side by side.

use egui::{Key, Modifiers, PointerButton, vec2};

use super::{PAIR, Screen, ledger_line, record_the_demo, record_the_ledger};
use crate::diff::record;

#[test]
fn it_opens_on_the_first_divergence_and_both_cursors_move_together() {
    let scratch = record_the_demo();
    let mut screen = Screen::open(&scratch, &PAIR);
    screen
        .shows("At tomorrow.c:15 in is_leap, the failing run went on to line 16")
        .shows("failing line 15, 1 hit, divergence, cursor: if (year % 100 == 0)")
        .shows("failing line 16, 1 hit, only failing")
        .shows("passing line 16, 0 hits: ")
        .shows("passing line 17, 1 hit, only passing")
        .shows("failing year = 2000, differs")
        .shows("passing year = 2024, differs");

    screen.key(Key::D).shows("Divergence 2 of").is_at("failing", 22).is_at("passing", 22);
    screen
        .shows("At tomorrow.c:22 in days_in")
        .shows("failing month = 2")
        .lacks("month = 2, differs");
    screen.keys(Modifiers::SHIFT, Key::D).is_at("failing", 15);

    screen.keys(Modifiers::SHIFT, Key::F).is_at("failing", 22).is_at("passing", 22);
    screen
        .keys(Modifiers::SHIFT, Key::S)
        .keys(Modifiers::SHIFT, Key::S)
        .is_at("failing", 29)
        .is_at("passing", 29);
    screen
        .click("Unfold date")
        .keys(Modifiers::SHIFT, Key::N)
        .is_at("failing", 28)
        .is_at("passing", 28);
    screen.shows("failing date.day = 28, was 29").shows("passing date.year = 2024, differs");

    screen.key(Key::L).key(Key::N).is_at("failing", 29).is_at("passing", 28);
    screen.key(Key::L).is_at("passing", 29);
    screen.keys(Modifiers::ALT, Key::ArrowLeft).is_at("failing", 28).is_at("passing", 28);
    screen.keys(Modifiers::ALT, Key::ArrowRight).is_at("failing", 29);
    // From between two divergences, and not from the one last visited.
    screen.key(Key::D).is_at("failing", 15).shows("Divergence 1 of");
}

#[test]
fn the_execution_has_gaps_and_folds_that_open() {
    let scratch = record_the_ledger();
    let mut screen = Screen::open(&scratch, &PAIR);
    let step = |side, marker| format!("{side} step at ledger.c:{}", ledger_line(marker));
    screen
        .key(Key::Home)
        .key(Key::Num2)
        .shows(&format!("{}, divergence, cursor", step("passing", "part")));
    screen
        .shows(&format!("{}, only failing", step("failing", "audit")))
        .lacks(&step("passing", "audit"));
    screen.lacks(&step("failing", "round")).click("failing fold: call of audit");
    screen.shows(&step("failing", "round")).shows("failing fold: loop, 4,99");

    screen.click(&step("failing", "round")).shows("failing sum = 0").shows("passing code = 9");
    screen.key(Key::PageUp).key(Key::PageUp).lacks("fold: loop, 19");
    screen
        .click("statements with no divergence")
        .lacks("with no divergence")
        .shows("passing fold: loop, 19");
}

#[test]
fn lists_and_the_timeline_jump() {
    let scratch = record_the_ledger();
    record(&scratch, "far.ttd", "./ledger 7 8");
    let mut screen = Screen::open(&scratch, &[PAIR[0], PAIR[1], "far.ttd"]);
    screen
        .key(Key::Home)
        .shows("passing code = 9")
        .click("List: Passing runs")
        .click("far.ttd  7 8")
        .key(Key::Home)
        .shows("passing code = 8");

    screen
        .click("List: Only failing")
        .click("// @round  audit")
        .is_at("failing", ledger_line("round"));
    screen.shows(", 5,000 hits, only failing, cursor");
    screen.click("List: Divergences").click("1  ledger.c").is_at("passing", ledger_line("part"));

    // The kernel got this line only at the flush.
    screen.click("List: Output").click("opening with 7").is_at("failing", ledger_line("greet"));
    screen
        .click("List: System calls")
        .click("write(1, ")
        .is_at("failing", ledger_line("crash") - 1);

    let lane = screen.find("Timeline of the failing run").rect();
    screen.press_at(lane.center(), PointerButton::Primary).shows("failing rounds = 5000");
    screen.press_at(lane.right_center() - vec2(lane.width() * 0.012, 0.0), PointerButton::Primary);
    screen.is_at("failing", ledger_line("crash"));
}

#[test]
fn two_versions_show_their_own_lines_and_share_breakpoints() {
    let scratch = record_the_demo();
    let fixed = scratch.read("tomorrow.c").replace("400 != 0", "400 == 0");
    scratch.compile(scratch.write("tomorrow.c", format!("// Mended.\n\n{fixed}")), &["-g", "-O0"]);
    record(&scratch, PAIR[1], "./tomorrow 2000-02-28 2000-02-29");
    let mut screen = Screen::open(&scratch, &PAIR);
    screen
        .resize(1440.0, 1000.0)
        .is_at("failing", 16)
        .is_at("passing", 18)
        .key(Key::Home)
        .is_at("failing", 22)
        .is_at("passing", 24);
    screen.shows("changed: return year % 400 != 0;").shows("changed: return year % 400 == 0;");
    screen.list("Changes").shows("1 changed file: tomorrow.c").key(Key::J).key(Key::J);
    screen.shows("Changed in the failing run: !=").shows("Changed in the passing run: ==");
    let builds = std::collections::HashSet::<_>::from_iter(
        screen.labels().into_iter().filter(|it| it.starts_with("build ")),
    );
    assert_eq!(builds.len(), 2);
    screen.keys(Modifiers::ALT, Key::ArrowLeft).keys(Modifiers::ALT, Key::ArrowLeft);
    screen.click("Breakpoint at failing line 28").shows("passing line 30, 1 hit, breakpoint");
    screen.key(Key::X).keys(Modifiers::SHIFT, Key::C).is_at("passing", 30).is_at("failing", 28);
}

#[test]
fn runs_that_differ_only_in_a_file_say_so() {
    let scratch = crate::harness::Scratch::new();
    scratch.compile(scratch.copy_in("tests/e2e/fixtures/writers.c"), &["-w"]);
    for (trace, last) in PAIR.into_iter().zip(["a", "b"]) {
        scratch.write("in", "\0".repeat(5000) + last);
        record(&scratch, trace, "./writers child");
    }
    Screen::open(&scratch, &PAIR).shows("byte 5000 of out is 0x61 in the failing run");
}

#[test]
fn runs_that_take_one_path_open_on_the_value_that_differs() {
    let scratch = record_the_demo();
    let changed = scratch.read("tomorrow.c").replace("return 29;", "return 30;");
    scratch.compile(scratch.write("tomorrow.c", changed), &["-g", "-O0"]);
    record(&scratch, PAIR[0], "./tomorrow 2024-02-28 2024-02-29");
    Screen::open(&scratch, &PAIR)
        .is_at("failing", 23)
        .key(Key::Home)
        .shows("The runs take the same path, but at")
        .shows("30 in the failing run");
}

#[test]
fn two_different_tests_open_in_the_code_under_test() {
    let (scratch, source) = crate::two_tests::rust_unit_tests();
    let [free, fault] = ["free", "fault"].map(|it| crate::harness::marker_line(&source, it));
    record(&scratch, "passing.ttd", "./unit --exact tests::above --test-threads=1");
    let mut screen = Screen::open(&scratch, &PAIR);
    screen
        .is_at("failing", fault)
        .key(Key::Home)
        .is_at("failing", free)
        .is_at("passing", free)
        .shows("failing price = 0, differs");
    screen.key(Key::D).shows("Divergence 2 of 2").is_at("failing", fault).is_at("passing", fault);
    screen.key(Key::Num2).shows(&format!("lib.rs:{fault}, divergence, cursor"));

    record(&scratch, "named.ttd", "./unit --exact tests::named");
    Screen::open(&scratch, &["failing.ttd", "named.ttd"]).shows("call no function in common");
}
