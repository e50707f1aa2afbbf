//! How a run failed.

use egui::Key;

use super::{PAIR, Screen};
use crate::harness::{Scratch, marker_line};

#[test]
fn a_panic_is_shown_with_its_message_at_its_line() {
    let scratch = Scratch::new();
    let text = "#[track_caller]
        fn require(count: usize) {
            assert!(count > 1, \"only {count} word\");
        }
        fn main() {
            require(std::env::args().count()); // @call
        }";
    let line = marker_line(scratch.write("words.rs", text), "call");
    scratch.compile("words.rs", &[]);
    scratch.record(PAIR[0], &["./words"]).env_remove("RUST_BACKTRACE").run().expect_status(101);
    scratch.record(PAIR[1], &["./words", "more"]).run().success();
    Screen::open(&scratch, &PAIR[..1]).shows("words panicked: only 1 word").is_at("failing", line);
    let sentence = format!("At words.rs:{line} in main, the failing run panicked: only 1 word");
    Screen::open(&scratch, &PAIR).shows(&sentence).key(Key::End).is_at("failing", line);
}

#[test]
fn a_crash_opens_on_its_findings_and_each_moment_is_a_click() {
    let scratch = Scratch::new();
    let text = "#include <stdlib.h>
        int main(void) {
            int **slot = malloc(8); // @allocated
            free(slot); // @freed
            return **slot; // @access
        }";
    let source = scratch.write("slot.c", text);
    scratch.compile("slot.c", &["-w"]);
    scratch.record(PAIR[0], &["./slot"]).run();
    let mut screen = Screen::open(&scratch, &PAIR[..1]);
    screen.shows("use-after-free: a read of 8 bytes");
    for role in ["freed", "allocated", "access"] {
        let line = marker_line(&source, role);
        screen.click(&format!("{role} at slot.c:{line}, in thread")).is_at("failing", line);
    }
}
