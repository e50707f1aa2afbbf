//! The words that name runs, and traces that are not what they should be.

use std::fs::{self, File};

use ttd_trace_format::{Branches, EncodedFrame, Events, Trace, Writer};

use super::*;

#[test]
fn a_folder_gives_its_runs_their_verdicts() {
    let (scratch, _) = build_sample("tomorrow.c");
    fs::create_dir(scratch.path("runs")).unwrap();
    record(&scratch, "runs/1.ttd", "./tomorrow 2023-12-31 2024-01-01");
    record(&scratch, "runs/2.ttd", "./tomorrow 2000-02-28 2000-02-29");
    record(&scratch, "runs/3.ttd", "./tomorrow 2023-02-28 2023-03-01");
    record(&scratch, "runs/10.ttd", "./tomorrow 1900-02-28 1900-03-01");
    let report = diff(&scratch, &["runs"]);
    assert_eq!(report["failing"]["trace"], "runs/2.ttd");
    assert_eq!(report["passing"]["trace"], "runs/3.ttd");
    assert_eq!(report["suspects"][0]["line"], 16);
    assert_eq!(report["suspects"][0]["text"], "return year % 400 != 0;");
    let reason = "executed by 2 of 2 failing runs and no passing run";
    assert!(report["suspects"][0]["reasons"].as_array().unwrap().contains(&reason.into()));

    // A single run is failing because it comes first, whatever its exit status.
    assert_eq!(diff(&scratch, &["runs/1.ttd:1", "runs/2.ttd"])["failing"]["trace"], "runs/1.ttd");
}

#[test]
fn a_word_that_names_no_run_gets_one_line() {
    let (scratch, _) = build_sample("figure3.c");
    record(&scratch, "run.ttd", "./figure3 0 0");
    fs::create_dir(scratch.path("empty")).unwrap();
    for (arguments, message) in [
        (&["missing.ttd", "run.ttd"][..], "missing.ttd: no such trace"),
        (&["run.ttd", "figure3.c"], "figure3.c: not a ttd trace"),
        (&["run.ttd:2", "run.ttd"], "has no run 2"),
        (&["run.ttd:0", "run.ttd"], "has no run 0"),
        (&["empty"], "no .ttd files"),
        (&["run.ttd"], "no passing run"),
        (&["."], "none of these runs failed"),
        (&["run.ttd", "run.ttd", "--only=a["], "not a valid glob"),
    ] {
        let outcome =
            scratch.ttd(&["diff"]).args(arguments).run().expect_status(2).expect_stderr(message);
        assert!(outcome.stderr.lines().count() == 1 && outcome.stdout.is_empty(), "{outcome}");
    }
}

#[test]
fn a_trace_that_is_cut_short_is_compared_with_a_warning() {
    let (scratch, source) = build_sample("figure3.c");
    record(&scratch, "failing.ttd", "./figure3 1 100");
    record(&scratch, "passing.ttd", "./figure3 0 0");
    let bytes = fs::read(scratch.path("failing.ttd")).unwrap();
    scratch.write("cut.ttd", &bytes[..bytes.len() - 30]);
    let outcome = scratch.ttd(&["diff", "--json", "cut.ttd", "passing.ttd"]).run();
    assert_diverges_at(&outcome.expect_stderr("cut.ttd is incomplete").json(), &source, "climb");
}

#[test]
fn source_text_cannot_drive_the_terminal() {
    let text = "int main(int argc, char **argv) {\n if (argc > 1) // \x1b[2J\u{9b}\n  argc++;\n}\n";
    let (scratch, _) = build("noisy.c", text, &[]);
    compare(&scratch, "./noisy \x1b]0;title\x07", "./noisy");
    for format in ["--all", "--json"] {
        let command = scratch.ttd(&["diff", "failing.ttd", "passing.ttd", format]);
        let report = command.env("CLICOLOR_FORCE", "1").run().expect_stdout("[2J").stdout;
        assert!(
            !["\x1b[2J", "\x1b]", "\u{9b}"].iter().any(|code| report.contains(code)),
            "{report:?}"
        );
    }
}

/// Copies a trace of one image, with valid hashes, after `spoil` has changed its branch logs.
fn rewrite(from: &Path, to: &Path, mut spoil: impl FnMut(&mut Branches)) {
    let trace = Trace::open(from).unwrap();
    let run = &trace.runs()[0];
    let image = run.images.values().next().unwrap();
    let mut frames =
        vec![EncodedFrame::run_start(&run.start), EncodedFrame::image_start(&image.start)];
    for file in run.files.values() {
        frames.push(EncodedFrame::blob(file.contents, &trace.blob(file.contents).unwrap()));
        frames.push(EncodedFrame::mapped_file(file));
    }
    for chunk in &image.chunks {
        let log = trace.branches(chunk).unwrap().unwrap();
        let (outcomes, targets) = (log.outcomes.to_vec(), log.targets.to_vec());
        let mut branches = Branches {
            ticks: log.ticks.into(),
            outcomes,
            targets,
            new_targets: log.new_targets().collect(),
        };
        spoil(&mut branches);
        let events =
            Events { items: trace.events(chunk).unwrap().items.to_vec(), code: Vec::new() };
        frames.push(EncodedFrame::chunk(chunk.summary.clone(), Some(&branches), &events));
    }
    let mut writer = Writer::new(File::create(to).unwrap()).unwrap();
    frames.into_iter().for_each(|frame| writer.append(frame.unwrap()).unwrap());
    writer.finish().unwrap();
}

#[test]
fn a_log_that_does_not_fit_the_code_is_an_error() {
    let (scratch, _) = build_sample("figure3.c");
    record(&scratch, "run.ttd", "./figure3 0 0");
    let diff_after = |spoil: &dyn Fn(&mut Branches)| {
        rewrite(&scratch.path("run.ttd"), &scratch.path("spoilt.ttd"), spoil);
        scratch.ttd(&["diff", "spoilt.ttd", "spoilt.ttd"]).run()
    };
    diff_after(&|_| {}).expect_status(1).expect_stdout("the failing run is incomplete");
    for seed in 1..=12 {
        let outcome = diff_after(&|log| {
            let bytes = if seed % 2 == 0 { &mut log.outcomes } else { &mut log.targets };
            let start = bytes.len() * seed / 14;
            bytes.iter_mut().skip(start).take(16).for_each(|byte| *byte ^= 0x5b);
        });
        outcome.expect_status(2).expect_stderr("spoilt.ttd: damaged");
    }
}
