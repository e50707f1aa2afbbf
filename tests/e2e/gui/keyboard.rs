//! Working with no mouse, and copying.

use egui::{Event, Key, Modifiers, PointerButton};

use super::{PAIR, Screen, ledger_line, record_the_demo, record_the_ledger};

#[test]
fn the_arrows_move_in_each_pane() {
    let scratch = record_the_ledger();
    let (mut screen, crash) = (Screen::open(&scratch, &PAIR[..1]), ledger_line("crash"));
    screen
        .key(Key::ArrowUp)
        .key(Key::ArrowUp)
        .key(Key::B)
        .shows(&format!("failing line {}, 1 hit, breakpoint", crash - 2));
    screen.key(Key::Enter).is_at("failing", crash - 2);
    assert_eq!(screen.copy().trim(), "printf(\"closing\\n\");");

    screen.keys(Modifiers::ALT, Key::B).key(Key::Delete).lacks(", breakpoint");
    screen
        .keys(Modifiers::ALT, Key::O)
        .key(Key::ArrowDown)
        .key(Key::Enter)
        .is_at("failing", ledger_line("greet"));
    assert_eq!(screen.copy(), "opening with 7");

    screen
        .key(Key::Num2)
        .key(Key::ArrowUp)
        .shows(&format!("step at ledger.c:{}, cursor", ledger_line("greet") - 1));
    screen
        .key(Key::Num1)
        .go_to("post#3")
        .key(Key::V)
        .key(Key::ArrowDown)
        .key(Key::ArrowRight)
        .shows("failing account.balance = 3");
    screen.key(Key::ArrowDown);
    assert_eq!(screen.copy(), "3");
    screen.keys(Modifiers::SHIFT, Key::V).key(Key::ArrowDown).key(Key::V).shows("failing day = 3");
}

#[test]
fn the_watch_box_keeps_the_focus() {
    let scratch = record_the_ledger();
    let mut screen = Screen::open(&scratch, &PAIR[..1]);
    screen
        .keys(Modifiers::SHIFT, Key::W)
        .write("code + 1")
        .key(Key::Enter)
        .shows("failing code + 1 = 8");
    // As a command, this letter would continue to the end.
    screen
        .key(Key::C)
        .write("code + 2")
        .key(Key::Enter)
        .shows("failing code + 2 = 9")
        .lacks("end of the run");
    screen
        .key(Key::Escape)
        .key(Key::ArrowDown)
        .key(Key::Delete)
        .lacks("code + 1")
        .shows("code + 2");
}

#[test]
fn a_variable_in_the_source_has_a_hint_and_a_menu_and_its_text_can_be_selected() {
    let scratch = record_the_demo();
    let mut screen = Screen::open(&scratch, &PAIR[..1]);
    screen.go_to("is_leap#1");
    let (year, zero) = (screen.word(15, "year"), screen.word(15, " == 0"));
    screen.0.event(Event::PointerMoved(year));
    screen.settle();
    assert!(screen.rect_of("year = 2000 at the cursor").top() > screen.rect_of("New watch").top());

    let button = |pos, pressed| Event::PointerButton {
        pos,
        button: PointerButton::Primary,
        pressed,
        modifiers: Modifiers::NONE,
    };
    for event in [button(year, true), Event::PointerMoved(zero), button(zero, false)] {
        screen.0.event(event);
        screen.settle();
    }
    assert_eq!(screen.copy(), "year % 100");

    screen.press_at(year, PointerButton::Secondary).shows("Ask why").shows("Go to its last write");
    screen.click("Watch it").shows("Stop watching year");
    screen.choose("Unfold year", "Ask why").shows("arg:1");
}
