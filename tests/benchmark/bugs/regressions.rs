//! How near `ttd regress` and `ttd explain` come to the faulty function.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::case::Case;
use crate::{record, timed_json, ttd};

pub const REGRESS_HEAD: &str = "| Case | Changed | Monitored | Firm | Tentative | First in the faulty function or its caller | Time |\n|---|--:|--:|--:|--:|---|--:|";
pub const EXPLAIN_HEAD: &str =
    "| Case | Varied | Branch | It is in | Outcome | Runs | Time |\n|---|---|---|---|---|--:|--:|";

/// A closure counts as its function.
fn is_in(location: &Value, function: &str) -> bool {
    let name = location["function"].as_str().unwrap_or_default();
    let name = name.split("::{").next().and_then(|it| it.split('<').next()).unwrap_or(name);
    name.strip_suffix(function).is_some_and(|rest| rest.is_empty() || rest.ends_with("::"))
}

fn place(location: &Value) -> String {
    let file = location["file"].as_str().and_then(|it| it.rsplit('/').next()).unwrap_or("?");
    format!("{file}:{}", location["line"])
}

pub fn regress_row(case: &Case, programs: &[PathBuf], scratch: &Path) -> Result<String> {
    let (traces, _) = record(case, programs, usize::MAX, scratch)?;
    let (report, seconds) =
        timed_json(ttd(&case.folder, "regress").arg("--json").args(traces.iter().rev()))?;
    let anomalies = report["anomalies"].as_array().context("there are no anomalies")?;
    let is_near = |it: &Value| {
        [&case.fault.function].into_iter().chain(&case.fault.callers).any(|name| is_in(it, name))
    };
    let first = anomalies.iter().position(is_near).map_or("none: **miss**".into(), |index| {
        let (anomaly, miss) = (&anomalies[index], if index < 5 { "" } else { ": **miss**" });
        format!(
            "number {}, at {}, `{}`{miss}",
            index + 1,
            place(anomaly),
            anomaly["observed"].as_str().unwrap_or_default()
        )
    });
    let tentative = anomalies.iter().filter(|it| it["tentative"] == true).count();
    let [changed, monitored] =
        ["changed", "monitored"].map(|it| report[it].as_array().map_or(0, Vec::len));
    Ok(format!(
        "| {} | {changed} | {monitored} | {} | {tentative} | {first} | {seconds:.1} s |",
        case.name,
        anomalies.len() - tentative
    ))
}

pub fn explain_row(case: &Case, programs: &[PathBuf], scratch: &Path) -> Result<String> {
    let mut command = ttd(&case.folder, "explain");
    command
        .args(["--json", "-o"])
        .arg(scratch)
        .arg("--new")
        .arg(&programs[0])
        .arg("--old")
        .arg(&programs[1]);
    let (report, seconds) = timed_json(
        command.args(case.vary.iter().flat_map(|it| ["--vary", it])).arg("--").args(&case.failing),
    )?;
    let (branch, fault) = (&report["branch"], &case.fault);
    let is_among = |names: &[String]| names.iter().any(|it| is_in(branch, it));
    let relation = match () {
        () if is_in(branch, &fault.function) => "the faulty function".into(),
        () if is_among(&fault.callers) => "its caller".into(),
        () if is_among(&fault.callees) => "its callee".into(),
        () => format!("`{}`: **miss**", branch["function"].as_str().unwrap_or("none")),
    };
    let (outcome, runs) = (report["outcome"].as_str().unwrap_or("none"), &report["effort"]["runs"]);
    Ok(format!(
        "| {} | {} | {} | {relation} | {outcome} | {runs} | {seconds:.0} s |",
        case.name,
        case.vary.join(", "),
        place(branch)
    ))
}
