//! Recording from the window.

use std::os::unix::fs::MetadataExt;

use egui::{Key, Modifiers};

use super::Screen;
use crate::harness::Scratch;

#[test]
fn a_command_is_recorded_and_again_after_an_edit() {
    let scratch = Scratch::new();
    scratch.copy_in("samples/tomorrow.c");
    let mut screen = Screen::open(&scratch, &[]);
    screen
        .click("Record a command…")
        .write("./tomorrow 2000-02-28 2000-02-29")
        .fill("Passing command", "./tomorrow 2024-02-28 2024-02-29");
    screen
        .fill("Folder", scratch.root().to_str().unwrap())
        .fill("Build first", "cc -g absent.c")
        .click("Record");
    screen
        .shows("the build failed")
        .fill("Build first", "cc -g -o tomorrow tomorrow.c")
        .key(Key::Enter);
    screen.shows("failing year = 2000").shows("exited with status 1");

    scratch.write("tomorrow.c", scratch.read("tomorrow.c").replace("400 != 0", "400 == 0"));
    screen
        .keys(Modifiers::COMMAND, Key::R)
        .lacks("exited with status 1")
        .shows("return year % 400 == 0;");

    Screen::open(&scratch, &[]).shows("Recent").click(".ttd and ").shows("return year % 400 == 0;");
}

#[test]
fn a_suite_is_run_and_its_tests_are_listed_by_name() {
    let scratch = Scratch::new();
    scratch.write("Cargo.toml", "[package]\nname = \"boxes\"\nedition = \"2021\"\n[lib]\npath = \"lib.rs\"\ndoctest = false\n");
    let tests = [("dozen", 12, 1), ("two_dozen", 24, 2), ("few", 7, 1), ("many", 25, 3)];
    let tests = tests.map(|(name, count, boxes)| {
        format!("#[test]\nfn {name}() {{\n    assert_eq!(boxes({count}), {boxes});\n}}\n")
    });
    scratch.write(
        "lib.rs",
        format!(
            "pub fn boxes(count: u32) -> u32 {{\n    (count + 12) / 12\n}}\n{}",
            tests.concat()
        ),
    );
    let mut screen = Screen::open(&scratch, &[]);
    screen
        .click("Run a test suite…")
        .write("cargo test --offline --target-dir built")
        .fill("Folder", scratch.root().to_str().unwrap())
        .key(Key::Enter);
    screen
        .shows("Fails: dozen")
        .shows("lib.rs:2: the run passes")
        .list("Failing runs")
        .click("two_dozen  two_dozen")
        .shows("Fails: two_dozen");
    screen.list("Passing runs").shows("few  ").shows("many  ");
    // Recording again keeps the notes, and a click beside a dialog keeps its text.
    screen
        .keys(Modifiers::COMMAND, Key::N)
        .write("mine")
        .press_at(egui::pos2(5.0, 400.0), egui::PointerButton::Primary)
        .click("Add");
    screen.keys(Modifiers::COMMAND, Key::R).shows("Fails: dozen");
    scratch.ttd(&["note", "tests-noted-1.ttd:two_dozen"]).run().success().expect_stdout("mine");
    scratch.write("lib.rs", scratch.read("lib.rs").replace("+ 12", "+ 11"));
    screen.keys(Modifiers::COMMAND, Key::R).shows("Every test passes");
    assert_eq!(scratch.path("window.json").metadata().unwrap().mode() & 0o77, 0);
}
