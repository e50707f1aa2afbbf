//! Replay notices when it does not do what was recorded, and says where. Each test forges a trace
//! in which the program reads other bytes than it really did.

use std::fs::File;
use std::os::unix::fs::FileExt;

use regex::Regex;
use ttd_trace_format::{Address, Branches, EncodedFrame, Events, ImageEnd, Trace, Writer};

use crate::harness::{Outcome, Scratch, marker_line};

const PROGRAM: &str = r#"
#include <unistd.h>
static char input[16];
int choose(void) {
    if (input[6] == 'b') // @branch
        return 0;
    return 3;
}
long ask(void) {
    long answer;
    __asm__ volatile("syscall" : "=a"(answer) : "a"(39), "D"((long)input[7]) : "rcx", "r11"); // @register
    return answer;
}
int main(void) {
    if (read(0, input, 10) != 10) return 1;
    ask();
    return write(1, input + 8, 1) != 1 || choose();
}
"#;

/// The last four bytes are a branch's, a register's, the output's, and one that is never used.
const INPUT: &str = "QZXJKWbrom";

fn replay_with_changed_byte(index: usize, options: &[&str]) -> (Scratch, Outcome) {
    let scratch = Scratch::new();
    scratch.write("reader.c", PROGRAM);
    scratch.compile("reader.c", &[]);
    let record = scratch.ttd(&["record", "-o", "true.ttd"]).args(options).args(["--", "./reader"]);
    record.stdin(INPUT).run().success();

    let trace = Trace::open(&scratch.path("true.ttd")).unwrap();
    let run = &trace.runs()[0];
    let mut writer = Writer::new(File::create(scratch.path("forged.ttd")).unwrap()).unwrap();
    let mut append = |frame: std::io::Result<EncodedFrame>| writer.append(frame.unwrap()).unwrap();
    append(EncodedFrame::run_start(&run.start));
    for file in run.files.values() {
        append(EncodedFrame::blob(file.contents, &trace.blob(file.contents).unwrap()));
        append(EncodedFrame::mapped_file(file));
    }
    let (image, mut changed) = (run.images.values().next().unwrap(), 0);
    append(EncodedFrame::image_start(&image.start));
    for chunk in &image.chunks {
        let mut items = trace.events(chunk).unwrap().items.to_vec();
        if let Some(at) = items.windows(INPUT.len()).position(|bytes| bytes == INPUT.as_bytes()) {
            items[at + index] ^= 1;
            changed += 1;
        }
        let log = trace.branches(chunk).unwrap().unwrap();
        let branches = Branches {
            ticks: log.ticks.to_native(),
            outcomes: log.outcomes.to_vec(),
            targets: log.targets.to_vec(),
            new_targets: log.new_targets().collect::<Vec<Address>>(),
        };
        append(EncodedFrame::chunk(
            chunk.summary.clone(),
            Some(&branches),
            &Events { items, code: Vec::new() },
        ));
    }
    append(EncodedFrame::image_end(&ImageEnd { key: image.start.key, ending: image.ending }));
    append(EncodedFrame::run_end(run.end.as_ref().unwrap()));
    writer.finish().unwrap();
    assert_eq!(changed, 1);
    let outcome = scratch.ttd(&["replay", "forged.ttd"]).run();
    (scratch, outcome)
}

fn expect_divergence_at(index: usize, function: &str, marker: &str, what: &str) {
    let (scratch, outcome) = replay_with_changed_byte(index, &[]);
    let place = format!("reader.c:{})", marker_line(scratch.path("reader.c"), marker));
    let outcome = outcome.expect_status(1).expect_stderr("left the record at @");
    outcome.expect_stderr(&format!("in {function} (")).expect_stderr(&place).expect_stderr(what);
}

#[test]
fn a_wrong_branch_is_named_with_its_function_and_line() {
    expect_divergence_at(6, "choose", "branch", "went the other way");
}

#[test]
fn a_wrong_register_is_caught_at_the_next_event() {
    expect_divergence_at(7, "ask", "register", "registers differ");
}

#[test]
fn wrong_output_is_not_written() {
    let outcome =
        replay_with_changed_byte(8, &[]).1.expect_status(1).expect_stderr("output differs");
    assert_eq!(outcome.stdout, "");
}

#[test]
fn only_the_checksum_sees_memory_that_is_never_used() {
    replay_with_changed_byte(9, &[]).1.success();
    // Checksums are spaced by what they cost, and the last is taken at the exit.
    replay_with_changed_byte(9, &["--checksum"]).1.expect_status(1).expect_stderr("memory differs");
}

#[test]
fn the_log_has_the_chunk_and_the_digests_that_differ() {
    let (scratch, _) = replay_with_changed_byte(7, &[]);
    let replay =
        scratch.ttd(&["replay", "forged.ttd"]).env("TTD_LOG", "ttd_replayer::worker=debug");
    let log = replay.run().expect_status(1).stderr;
    let line = r"in chunk \d+ \(ticks \d+\.\.\d+\); register digest (\w+), recorded (\w+)";
    let digests = Regex::new(line).unwrap().captures(&log).unwrap_or_else(|| panic!("{log}"));
    assert_ne!(digests[1], digests[2]);
}

#[test]
fn the_translation_at_a_divergence_can_be_listed() {
    let (scratch, outcome) = replay_with_changed_byte(6, &[]);
    let position = Regex::new(r"@\d+:\w+").unwrap().find(&outcome.stderr).unwrap().as_str();
    let listing = scratch.ttd(&["translation", "forged.ttd", position]).run().success().stdout;
    let branch = format!("0x{}  jne ", position.split_once(':').unwrap().1);
    assert!(listing.starts_with(&branch) && listing.contains("setne byte ptr [r11]"), "{listing}");
}

#[test]
fn a_write_from_outside_the_run_is_named_as_a_possible_cause() {
    let scratch = Scratch::new();
    let program = r#"
        #include <stdio.h>
        #include <unistd.h>
        static volatile char flag;
        int main(void) {
            printf("%d %ld ready\n", getpid(), (long)&flag), fflush(stdout);
            while (!flag) usleep(1000);
        }"#;
    scratch.compile(scratch.write("waiter.c", program), &[]);
    let running = scratch.record("run.ttd", &["./waiter"]).spawn();
    let line = running.wait_for_stdout("ready");
    let words = Vec::from_iter(line.split(' '));
    let memory = File::options().write(true).open(format!("/proc/{}/mem", words[0])).unwrap();
    memory.write_all_at(&[1], words[1].parse().unwrap()).unwrap();
    running.wait().success();
    let replay = scratch.ttd(&["replay", "run.ttd"]).run().expect_status(1);
    replay.expect_stderr("another process outside the run wrote to the program's memory");
}
