//! The samples give the paper's results, and the statement sets that gcov gives.

use std::collections::BTreeMap;

use super::*;
use crate::harness::repository_path;

fn figure_3() -> (Scratch, PathBuf) {
    let (scratch, source) = build_sample("figure3.c");
    record(&scratch, "failing.ttd", "./figure3 1 100");
    record(&scratch, "near.ttd", "./figure3 0 0");
    record(&scratch, "far.ttd", "./figure3 1 200");
    (scratch, source)
}

#[test]
fn figure_3_gives_the_results_of_the_paper() {
    let (scratch, source) = figure_3();
    let near = diff(&scratch, &["failing.ttd", "near.ttd"]);
    assert_eq!(lines(&near["only_failing"]), marked(&source, &["fault"]));
    assert_eq!(lines(&near["only_passing"]), marked(&source, &["level"]));
    let divergence = assert_diverges_at(&near, &source, "climb");
    assert_eq!(divergence["failing"]["next"]["line"], marker_line(&source, "fault"));
    assert_eq!(divergence["passing"]["next"]["line"], marker_line(&source, "level"));
    assert_eq!(own_stack(&divergence["failing"]), ["advise", "main"]);
    assert_eq!(divergence["failing"]["stack"][1]["line"], marker_line(&source, "call"));

    let far = diff(&scratch, &["failing.ttd", "far.ttd"]);
    assert_eq!(lines(&far["only_failing"]), marked(&source, &["not-upward", "downward"]));
    assert_diverges_at(&far, &source, "separated");

    for passing in [["near.ttd", "far.ttd"], ["far.ttd", "near.ttd"]] {
        let both = diff(&scratch, &["failing.ttd", passing[0], passing[1]]);
        assert_eq!(both["passing"]["trace"], "near.ttd");
        let best = Value::from(&both["suspects"].as_array().unwrap()[..3]);
        assert!(lines(&best).contains(&marker_line(&source, "fault")), "{both:#}");
    }
}

#[test]
fn the_report_needs_only_the_traces_and_fits_a_screen() {
    let (scratch, _) = figure_3();
    scratch.remove("figure3");
    scratch.remove("figure3.c");
    let report = scratch.ttd(&["diff", "failing.ttd", "near.ttd", "far.ttd"]).run();
    let report =
        report.expect_status(1).expect_stdout("First divergence at figure3.c:13 in advise");
    let report = report.expect_stdout("if (climb)").expect_stdout("figure3.c:14  separation = up;");
    assert!(report.stdout.lines().count() <= 30 && report.stderr.is_empty(), "{report}");
}

/// Whether gcov saw each line run, for the lines that it takes to have code.
fn gcov_lines(sample: &str, arguments: &str) -> BTreeMap<u32, bool> {
    let scratch = Scratch::new();
    scratch.copy_in(&format!("samples/{sample}"));
    let program = scratch.compile(sample, &["--coverage"]);
    let _ = scratch.command(program).args(arguments.split(' ')).run();
    let json =
        scratch.command("gcov").args(["--json-format", "--stdout", sample]).run().success().json();
    let file = json["files"].as_array().unwrap().iter().find(|file| file["file"] == sample);
    let mut has_run = BTreeMap::new();
    for line in file.unwrap()["lines"].as_array().unwrap() {
        *has_run.entry(line["line_number"].as_u64().unwrap() as u32).or_default() |=
            line["count"] != 0;
    }
    has_run
}

#[test]
fn statement_sets_agree_with_gcov() {
    for (sample, failing, passing) in [
        ("figure3.c", "1 100", "1 200"),
        ("tomorrow.c", "2000-02-28 2000-02-29", "2023-12-31 2024-01-01"),
        ("phonebook.c", "bob", "nobody"),
        ("calculator.cpp", "0 5 /", "5 5 + 1 -"),
    ] {
        let (scratch, source) = build_sample(sample);
        let program = format!("./{}", source.file_stem().unwrap().display());
        let report =
            compare(&scratch, &format!("{program} {failing}"), &format!("{program} {passing}"));
        let runs = [gcov_lines(sample, failing), gcov_lines(sample, passing)];
        // The two tools put the code that opens and closes a function on different lines.
        let text = std::fs::read_to_string(repository_path(format!("samples/{sample}"))).unwrap();
        let is_statement = |line: &u32| text.lines().nth(*line as usize - 1).unwrap().trim() != "}";
        for (side, field) in ["only_failing", "only_passing"].into_iter().enumerate() {
            let only =
                runs[side].iter().filter(|&(line, &has_run)| has_run && !runs[1 - side][line]);
            let expected: BTreeSet<u32> =
                only.map(|(line, _)| *line).filter(is_statement).collect();
            let found: BTreeSet<u32> =
                lines(&report[field]).into_iter().filter(is_statement).collect();
            assert_eq!(found, expected, "{field} of {sample}");
            assert!(side == 1 || !expected.is_empty());
        }
    }
}

#[test]
fn two_recordings_of_one_command_are_the_same() {
    for (sample, command) in [
        ("tomorrow.c", "./tomorrow 2000-02-28 2000-02-29"),
        ("phonebook.c", "./phonebook carol"),
        ("calculator.cpp", "./calculator 0 5 /"),
        ("median.rs", "./median cpu=1 cpu=3"),
    ] {
        let report = compare(&build_sample(sample).0, command, command);
        assert_same(&report);
        assert!(lines(&report["only_failing"]).is_empty() && lines(&report["suspects"]).is_empty());
    }
}

#[test]
fn the_rust_sample_points_at_its_fault() {
    let (scratch, source) = build_sample("median.rs");
    let report = compare(&scratch, "./median cpu=1 cpu=3", "./median cpu=1 cpu=3 cpu=2");
    assert!(lines(&report["only_failing"]).contains(&marker_line(&source, "fault")));
    let files = report["only_passing"].as_array().unwrap().iter().map(|place| &place["file"]);
    assert!(files.into_iter().all(|file| file == source.to_str().unwrap()), "{report:#}");
}

#[test]
fn the_demo_works_in_an_empty_folder_without_a_compiler() {
    let scratch = Scratch::new();
    let demo = || {
        scratch.ttd(&["demo"]).env("PATH", "").env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY")
    };
    demo().run().success().expect_stdout("in is_leap").expect_stdout("return year % 400 != 0;");
    assert_eq!(scratch.root().read_dir().unwrap().count(), 0);

    demo().args(["--keep", "kept"]).run().success();
    scratch.remove("kept/tomorrow.c");
    let report = diff(&scratch, &["kept/failing.ttd", "kept/passing.ttd"]);
    assert_eq!(report["only_failing"][0]["text"], "return year % 400 != 0;");
    assert_eq!(report["suspects"][0]["line"], 16, "{report:#}");
    assert_eq!(
        report["suspects"][0]["fix"],
        "the run passes, and the other still does, if `!=` here is `==`"
    );
}

#[test]
fn the_last_line_is_a_command_that_goes_to_the_first_suspect() {
    let (scratch, _) = build_sample("tomorrow.c");
    let report =
        compare(&scratch, "./tomorrow 2000-02-28 2000-02-29", "./tomorrow 2024-02-28 2024-02-29");
    let text = scratch.ttd(&["diff", "failing.ttd", "passing.ttd"]).run().expect_status(1);
    assert!(!text.stdout.contains('…') && !text.stdout.contains("swapped"), "{text}");
    let next = text.stdout.lines().last().unwrap().strip_prefix("Next: ").unwrap();
    let words = next.strip_prefix("ttd ").unwrap().split(' ');
    let shown = scratch.ttd(&[]).args(words).arg("--json").run().success().json();
    assert_eq!(shown["line"], report["suspects"][0]["line"]);

    scratch.ttd(&["diff", "passing.ttd", "failing.ttd"]).run().expect_stdout("may be swapped");
    for command in ["show", "why"] {
        let ask = |when: &[&str]| scratch.ttd(&[command, "failing.ttd"]).args(when).run().success();
        assert_eq!(ask(&[]).stdout, ask(&["failure"]).stdout);
    }
}

#[test]
fn a_signal_ends_the_demo_while_nobody_reads_its_output() {
    use std::os::unix::process::ExitStatusExt;

    let scratch = Scratch::new();
    let (_reader, mut writer) = std::io::pipe().unwrap();
    let size = nix::fcntl::fcntl(&writer, nix::fcntl::F_GETPIPE_SZ).unwrap();
    std::io::Write::write_all(&mut writer, &vec![0; size as usize]).unwrap();
    let mut demo = std::process::Command::new(crate::harness::TTD);
    let mut demo = demo.arg("demo").env("TMPDIR", scratch.root()).stdout(writer).spawn().unwrap();
    let is_writing = || {
        std::fs::read_to_string(format!("/proc/{}/syscall", demo.id()))
            .unwrap()
            .starts_with("1 0x1 ")
    };
    crate::harness::wait_until("the demo waits to write", is_writing);
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(demo.id() as i32), nix::sys::signal::SIGTERM)
        .unwrap();
    crate::harness::wait_until("the demo ends", || demo.try_wait().unwrap().is_some());
    assert_eq!(demo.wait().unwrap().signal(), Some(nix::libc::SIGTERM));
    assert_eq!(scratch.root().read_dir().unwrap().count(), 0);
}
