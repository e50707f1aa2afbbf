//! A trace's stored states change no answer, and a wrong one is found.

use std::fs::File;

use ttd_trace_format::{EncodedFrame, ImageEnd, Trace, Writer};

use super::{answer, line_of, states_in, with_long_loop};
use crate::harness::Scratch;

const WORK_FOR_THREE_SECONDS: &str = "
    #include <time.h>
    int main(void) {
        while (clock() < 3 * CLOCKS_PER_SEC)
            for (volatile int step = 0; step < 1000000; step++) {}
    }";

#[test]
fn only_a_long_run_has_states() {
    let scratch = Scratch::new();
    scratch.compile(scratch.write("busy.c", WORK_FOR_THREE_SECONDS), &[]);
    scratch.record("long.ttd", &["./busy"]).run().success();
    assert!((2..=5).contains(&states_in(&scratch, "long.ttd").len()));
    assert_eq!(scratch.run_info("long.ttd")["starts_late"], false);
    scratch.replay("long.ttd");
    scratch.record("short.ttd", &["true"]).run().success();
    assert_eq!(states_in(&scratch, "short.ttd"), []);
}

/// The test mode stores many states, and a budget of nothing stores none.
#[test]
fn searches_in_both_directions_cross_many_states() {
    let scratch = with_long_loop();
    let record =
        |name, flag| scratch.ttd(&["record", flag, "-o", name, "./long_loop", "8", "50"]).run();
    let printed = record("dense.ttd", "--checksum").stdout;
    assert!(states_in(&scratch, "dense.ttd").len() > 10);
    assert_eq!(scratch.replay("dense.ttd").stdout, printed);
    let round = format!("long_loop.c:{}", line_of("round"));
    for (moment, done) in [("#1", "0"), ("#6", "5"), ("#last", "7")] {
        let shown =
            answer(&scratch, &["show", "dense.ttd", &format!("{round}{moment}"), "rounds_done"]);
        assert_eq!(shown["values"]["rounds_done"], done, "{shown}");
    }
    // The second time, the footprints come from the cache.
    for _ in 0..2 {
        let why = answer(&scratch, &["why", "dense.ttd", "failure", "passed"]);
        assert_eq!(why["chain"][0]["line"], line_of("graded"), "{why}");
        assert_eq!(why["leaves_recording"], false);
    }
}

#[test]
fn branches_that_a_trace_lacks_are_made_again_from_its_states() {
    let scratch = with_long_loop();
    for (name, score) in [("failing.ttd", "50"), ("passing.ttd", "51")] {
        let flags = ["record", "--checksum", "--budget", "300K", "-o", name];
        scratch.ttd(&flags).args(["./long_loop", "4", score]).run();
    }
    assert!(!states_in(&scratch, "failing.ttd").is_empty());
    let diff =
        scratch.ttd(&["diff", "--json", "--value-budget", "0", "failing.ttd", "passing.ttd"]);
    assert_eq!(diff.run().json()["first_divergence"]["line"], line_of("fault"));
}

#[test]
fn replay_finds_a_state_that_the_run_was_never_in() {
    let scratch = with_long_loop();
    scratch
        .ttd(&["record", "--checksum", "-o", "run.ttd", "./long_loop", "2", "51"])
        .run()
        .success();
    let trace = Trace::open(&scratch.path("run.ttd")).unwrap();
    let (run, mut frames) = (&trace.runs()[0], Vec::new());
    let image = run.images.values().next().unwrap();
    let key = image.start.key;
    trace.copy_start_and_files(run, 0, |_| true, |frame| frames.push(frame)).unwrap();
    frames.push(EncodedFrame::image_start(&image.start));
    let state = image.states().iter().rfind(|state| state.is_whole).unwrap();
    for pages in &state.pages {
        let mut bytes = trace.state_pages(state, pages).unwrap().into_owned();
        *bytes.last_mut().unwrap() ^= 1;
        frames.push(EncodedFrame::state_pages(key, pages.spans.clone(), &bytes));
    }
    frames.push(EncodedFrame::state(key, &trace.state_head(state).unwrap()));
    frames.extend(image.chunks.iter().map(|chunk| trace.chunk_frame(chunk, key).unwrap()));
    frames.push(EncodedFrame::image_end(&ImageEnd { key, ending: image.ending }));
    let mut writer = Writer::new(File::create(scratch.path("forged.ttd")).unwrap()).unwrap();
    frames.into_iter().for_each(|frame| writer.append(frame.unwrap()).unwrap());
    writer.finish().unwrap();
    let replayed = scratch.ttd(&["replay", "forged.ttd"]).run();
    replayed.expect_status(1).expect_stderr("the state that is stored there differs in its memory");
}

#[test]
fn a_pack_has_no_state() {
    let scratch = with_long_loop();
    let record = scratch.ttd(&["record", "--checksum", "-o", "run.ttd", "./long_loop", "0", "51"]);
    record.run().success();
    scratch.ttd(&["pack", "--level", "1", "run.ttd", "-o", "bug.ttd"]).run().success();
    assert!(!states_in(&scratch, "run.ttd").is_empty());
    assert_eq!(states_in(&scratch, "bug.ttd"), []);
}

#[test]
fn a_run_of_hundreds_of_millions_of_branches_is_still_ranked_by_experiment() {
    let scratch = with_long_loop();
    scratch.record("failing.ttd", &["./long_loop", "52", "50"]).run();
    scratch.record("passing.ttd", &["./long_loop", "0", "51"]).run().success();
    assert!(scratch.run_info("failing.ttd")["branches"].as_u64().unwrap() > 200_000_000);
    let diff = scratch.ttd(&["diff", "--json", "failing.ttd", "passing.ttd"]).run().json();
    assert!(diff["what_if"]["runs"].as_u64().unwrap() > 0, "{diff}");
}
