//! A trace of each released format must open, replay and diff, for good.

use std::path::Path;

use ttd_trace_format::FORMAT_VERSION;

use crate::harness::{Scratch, TTD, repository_path};

fn check(trace: &Path, format: u32) {
    let scratch = Scratch::new();
    let ttd = |words: &[&str]| scratch.ttd(words).arg(trace).run();
    let info = ttd(&["info", "--json"]).success().json();
    assert_eq!(info["format"], format);
    let replayed = ttd(&["replay"]).success();
    if format > 1 {
        assert_eq!(info["runs"][0]["starts_late"], true);
        assert_eq!(replayed.stdout, "child\nshared\nwrong\n");
        let passing = trace.with_extension("passing");
        let diff = scratch.ttd(&["diff"]).arg(trace).arg(passing).run();
        diff.expect_status(1).expect_stdout("if (count > 1) // @divergence");
        return;
    }
    assert!(info["notes"][0].is_string(), "{info}");
    assert_eq!((&*replayed.stdout, &*replayed.stderr), ("signal\nchild\nshared\nwrong\n", ""));
    ttd(&["diff"]).expect_status(1).expect_stdout("if (count > 1) // @divergence");
    ttd(&["monitor"]).success();
}

#[test]
fn every_stored_trace_opens_replays_and_diffs() {
    let folder = repository_path("tests/stored");
    let names = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let format = |name: &str| name.strip_prefix("format-")?.strip_suffix(".ttd")?.parse().ok();
    let mut formats: Vec<u32> = names.filter_map(|name| format(name.to_str()?)).collect();
    formats.sort();
    assert_eq!(formats, Vec::from_iter(1..=FORMAT_VERSION), "tests/stored/make stores a new one");
    for format in formats {
        check(&folder.join(format!("format-{format}.ttd")), format);
    }
}

#[test]
fn the_command_that_stores_one_works() {
    let scratch = Scratch::new();
    scratch.command(repository_path("tests/stored/make")).args([TTD, "."]).run().success();
    check(&scratch.path(format!("format-{FORMAT_VERSION}.ttd")), FORMAT_VERSION);
}
