//! A Cargo project's tests. Each runs in a process of its own, so that one's crash or hang is not
//! another's, and so that it can be recorded alone.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::Value;

use super::recipe::{TestCommand, TestStage};
use super::scratch::ScratchCopy;
use crate::error::Result;

pub const BUILD: &str = "cargo test --workspace --no-run";
pub const LIST_ARTIFACTS: &str = "--message-format=json-render-diagnostics";
/// Has Cargo run each test program under [`DESCRIBE`], and not really.
const DESCRIBE_ALL: &str = "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER=ttd-describe \
    cargo test --workspace --tests --quiet";
/// A script, by its name, that prints a program's path and the environment that it would have.
pub const DESCRIBE: (&str, &str) =
    ("ttd-describe", "#!/bin/sh\nprintf '\\0\\0%s\\0' \"$1\"\nexec env -0\n");
const DOCUMENTATION_TESTS: &str = "cargo test --workspace --doc --quiet";

/// The stages, given what the build printed to standard output.
pub fn stages(artifacts: &str, scratch: &ScratchCopy, timeout: Duration) -> Result<Vec<TestStage>> {
    let mut stages = ["unit", "integration", "doc"]
        .map(|name| TestStage { name: name.into(), tests: Vec::new() });
    let mut artifacts: Vec<Value> =
        artifacts.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    artifacts.retain(|artifact| artifact["profile"]["test"] == true);
    artifacts.sort_by_key(|artifact| artifact["target"]["src_path"].to_string());
    let mut environments = environments(scratch, timeout)?;
    for artifact in &artifacts {
        let (Some(program), Some(manifest), Some(source)) = (
            artifact["executable"].as_str(),
            artifact["manifest_path"].as_str(),
            artifact["target"]["src_path"].as_str(),
        ) else {
            continue;
        };
        let whole = TestCommand {
            name: scratch.shorten(source),
            words: vec![program.into()],
            folder: manifest.trim_end_matches("/Cargo.toml").into(),
            environment: environments.remove(program).unwrap_or_default(),
            timeout,
        };
        let stage = usize::from(artifact["target"]["kind"][0] == "test");
        stages[stage].tests.extend(each_test(whole, scratch)?);
    }
    if artifacts.iter().any(|artifact| artifact["target"]["doctest"] == true) {
        // These are compiled as they run.
        stages[2].tests.push(TestCommand::shell(DOCUMENTATION_TESTS, timeout * 10));
    }
    Ok(stages.into_iter().filter(|stage| !stage.tests.is_empty()).collect())
}

/// What Cargo adds to the environment of each test program.
fn environments(
    scratch: &ScratchCopy,
    timeout: Duration,
) -> Result<HashMap<String, Vec<(String, String)>>> {
    let [printed, _] = scratch.run(&TestCommand::shell(DESCRIBE_ALL, timeout * 10))?.streams;
    let is_added = |&(name, value): &(&str, &str)| {
        !name.ends_with("_RUNNER")
            && std::env::var_os(name).is_none_or(|own| own.to_string_lossy() != value)
    };
    let programs = printed.split("\0\0").filter_map(|program| {
        let (path, variables) = program.trim_start_matches('\0').split_once('\0')?;
        let variables = variables.split('\0').filter_map(|variable| variable.split_once('='));
        let added = variables.filter(is_added).map(|(name, value)| (name.into(), value.into()));
        Some((path.into(), added.collect()))
    });
    Ok(programs.collect())
}

/// A program with a harness of its own, which lists nothing, is one test.
fn each_test(whole: TestCommand, scratch: &ScratchCopy) -> Result<Vec<TestCommand>> {
    let with = |more: &[&str]| {
        let words = whole.words.iter().cloned().chain(more.iter().map(|&word| word.into()));
        TestCommand { words: words.collect(), ..whole.clone() }
    };
    let names = |listing: &str| -> Vec<String> {
        listing.lines().filter_map(|line| line.strip_suffix(": test")).map(String::from).collect()
    };
    let [listing, _] = scratch.run(&with(&["--list"]))?.streams;
    let mut tests = names(&listing);
    if tests.is_empty() {
        return Ok(if listing.contains("0 tests, ") { vec![] } else { vec![whole] });
    }
    let ignored = names(&scratch.run(&with(&["--list", "--ignored"]))?.streams[0]);
    tests.retain(|name| !ignored.contains(name));
    let test = |name: &String| TestCommand {
        name: format!("{name} ({})", whole.name),
        ..with(&["--exact", name, "--nocapture", "--test-threads=1"])
    };
    Ok(tests.iter().map(test).collect())
}
