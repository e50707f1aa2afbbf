//! Runs of several processes or threads.

use egui::{Key, Modifiers};

use super::{PAIR, Screen, ledger_line, record_the_ledger};
use crate::diff::record;
use crate::harness::Scratch;

#[test]
fn each_process_has_the_number_that_info_gives_it_and_its_own_ending() {
    let scratch = record_the_ledger();
    scratch.write("job.sh", "echo begin\nenv ./ledger 9\n./ledger 7\n./ledger 8\nexit 3\n");
    record(&scratch, "job.ttd", "sh job.sh");
    let mut screen = Screen::open(&scratch, &["job.ttd"]);
    screen
        .resize(1440.0, 1200.0)
        .list("Processes")
        .shows("sh job.sh  exited with status 3")
        .click("ledger 7  was killed by SIGFPE");
    screen.is_at("failing", ledger_line("crash")).shows("process 3, tick ").shows("ledger 7");
    let shown = scratch.ttd(&["show", "job.ttd", "failure", "code", "--process", "3"]).run();
    shown.success().expect_stdout("code = 7");

    screen
        .shows("The run as a whole exited with status 3")
        .list("Calls")
        .click("amount = 5)")
        .shows("process 3, tick ");
    screen
        .list("Processes")
        .click("ledger 9")
        .list("Calls")
        .click("amount = 5)")
        .shows("process 2, tick ");

    screen.list("Output").shows("1  begin").shows("2  opening with 9").click("4  opening with 8");
    screen
        .is_at("failing", ledger_line("greet"))
        .shows("process 4, tick ")
        .shows("failing code = 8")
        .shows("exited with status 0");
}

#[test]
fn threads_have_one_numbering_and_can_be_interleaved() {
    let scratch = Scratch::new();
    scratch.compile(scratch.copy_in("tests/e2e/fixtures/lost_update.c"), &[]);
    PAIR.iter().for_each(|trace| record(&scratch, trace, "./lost_update"));
    let mut screen = Screen::open(&scratch, &PAIR);
    screen
        .resize(1440.0, 1200.0)
        .shows("Lane of failing thread 3")
        .shows("Lane of passing thread 3");
    screen
        .go_to("increment#2")
        .shows("thread 3, @")
        .key(Key::Num2)
        .shows("failing thread 3 begins")
        .shows("passing thread 3 begins");

    screen
        .keys(Modifiers::SHIFT, Key::T)
        .shows("failing thread 3 at lost_update.c:")
        .shows("failing thread 2 at lost_update.c:9");
    screen.click("failing thread 2 at lost_update.c:9").shows("thread 2, @");
    screen.go_to("lost_update.c:19#1").shows("failing n = 40");
}
