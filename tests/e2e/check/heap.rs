//! Each program of `tests/checks/heap/` has one error, which valgrind's memcheck must find too, and a
//! corrected twin, on which both must be silent.

use std::path::Path;

use serde_json::Value;

use crate::harness::{Scratch, repository_path};

const MEMCHECK_STATUS: i32 = 99;

fn directive<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix("// ")?.strip_prefix(name)?.strip_prefix(": "))
}

fn build(scratch: &Scratch, source: &Path, flags: &str, is_fixed: bool) {
    let (compiler, fixed) = match source.extension().unwrap().to_str().unwrap() {
        "rs" => ("rustc", "--cfg=fixed"),
        "cc" => ("g++", "-DFIXED"),
        _ if flags.starts_with("musl") => ("musl-gcc", "-DFIXED"),
        _ => ("gcc", "-DFIXED"),
    };
    let quiet = if compiler == "rustc" {
        ["--edition=2024", "-Awarnings"]
    } else {
        ["-Wl,--no-as-needed", "-w"]
    };
    let command = scratch.command(compiler).args(["-g", "-o", "case"]).args(quiet).arg(source);
    command
        .args(flags.split(' ').filter(|flag| *flag != "musl"))
        .args(is_fixed.then_some(fixed))
        .run()
        .success();
}

fn findings(scratch: &Scratch) -> Vec<Value> {
    scratch.record("run.ttd", &["./case"]).run();
    let outcome = scratch.ttd(&["check", "run.ttd", "--leaks", "--json"]).run();
    let findings = outcome.json()["findings"].as_array().unwrap().clone();
    outcome.expect_status(i32::from(!findings.is_empty()));
    findings
}

fn memcheck_complains(scratch: &Scratch) -> bool {
    let options = [
        "-q",
        "--error-exitcode=99",
        "--leak-check=full",
        "--errors-for-leak-kinds=definite",
        "--show-possibly-lost=no",
    ];
    let outcome = scratch.command("valgrind").args(options).arg("./case").run();
    outcome.status == MEMCHECK_STATUS || outcome.stderr.contains("== Invalid ")
}

/// What is wrong with the answers for one program, if anything.
fn judge(source: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(source).unwrap();
    let usual = if source.extension().unwrap() == "rs" { "-Copt-level=0" } else { "-O0" };
    let (kind, mut faults) = (directive(&text, "finding").unwrap(), Vec::new());
    for (index, flags) in directive(&text, "builds").unwrap_or(usual).split(" | ").enumerate() {
        let scratch = Scratch::new();
        // memcheck sees only the allocators that are libraries of their own.
        let has_oracle = index == 0 && directive(&text, "memcheck").is_none();
        let mut fault = |what: String| {
            faults.push(format!("{} ({flags}): {what}", source.file_name().unwrap().display()))
        };
        build(&scratch, source, flags, false);
        let found = findings(&scratch);
        let events = found
            .first()
            .filter(|it| it["kind"] == kind)
            .map(|it| it["events"].as_array().unwrap());
        for (line, role) in (1..)
            .zip(text.lines())
            .flat_map(|(line, text)| text.split(" @").skip(1).map(move |role| (line, role)))
        {
            if !events.is_some_and(|events| {
                events.iter().any(|it| it["role"] == role && it["line"] == line)
            }) {
                fault(format!(
                    "no {kind} with {role} at line {line} in {:?}",
                    Vec::from_iter(found.iter().map(|it| it["text"].to_string()))
                ));
                break;
            }
        }
        if has_oracle && !memcheck_complains(&scratch) {
            fault("memcheck finds nothing".into());
        }
        build(&scratch, source, flags, true);
        findings(&scratch).iter().for_each(|it| fault(format!("the twin has {}", it["text"])));
        if has_oracle && memcheck_complains(&scratch) {
            fault("memcheck complains of the twin".into());
        }
    }
    faults
}

fn check_all(kinds: &[&str]) {
    let sources =
        repository_path("tests/checks/heap").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let is_wanted = |path: &_| {
        kinds.contains(&directive(&std::fs::read_to_string(path).unwrap(), "finding").unwrap())
    };
    let sources = Vec::from_iter(sources.filter(is_wanted));
    let faults = Vec::from_iter(sources.iter().flat_map(|source| judge(source)));
    assert!(!sources.is_empty() && faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn each_use_after_free_is_found() {
    check_all(&["use-after-free"]);
}

#[test]
fn each_overflow_is_found() {
    check_all(&["overflow"]);
}

#[test]
fn each_use_of_unwritten_memory_is_found() {
    check_all(&["uninitialised"]);
}

#[test]
fn each_wrong_free_and_each_leak_is_found() {
    check_all(&["double-free", "invalid-free", "leak"]);
}
