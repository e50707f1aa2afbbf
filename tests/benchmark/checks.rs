//! `ttd check` beside valgrind's memcheck and helgrind: time, memory and what each finds.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::catalogue::Workload;
use crate::{MEASURE_PEAK, RECORD, TRACE, TTD, command, observe, peak_in_megabytes};

pub const HEADING: &str = "\
| Workload | Native | `ttd check` | memcheck | helgrind |
|---|--:|--:|--:|--:|";

/// One run of each. helgrind runs only where there are threads, as the race check does.
pub fn table_row(workload: &Workload, folder: &Path) -> Result<String> {
    let start = Instant::now();
    let native_peak = observe(workload.command, folder)?.1;
    let native_time = start.elapsed().as_secs_f64();
    observe(&[RECORD, workload.command].concat(), folder)?;
    let cell = |words: &[&str], count: fn(&std::process::Output) -> Option<usize>| {
        let start = Instant::now();
        let output =
            command(&[MEASURE_PEAK, &["-q"], words].concat(), folder, std::process::Stdio::piped)
                .output()?;
        let (time, peak) =
            (start.elapsed().as_secs_f64() / native_time, peak_in_megabytes(folder)?);
        let count = count(&output).with_context(|| {
            format!("{} gave no result: {}", words[0], String::from_utf8_lossy(&output.stderr))
        })?;
        anyhow::Ok(format!("{time:.0}×, {peak:.0} MB, {count} found"))
    };
    let ours = cell(&[TTD, "check", "--system", "--json", TRACE], |output| {
        Some(
            serde_json::from_slice::<serde_json::Value>(&output.stdout).ok()?["findings"]
                .as_array()?
                .len(),
        )
    })?;
    let valgrind = |tool| {
        cell(&[&["valgrind", tool], workload.command].concat(), |output| {
            let text = String::from_utf8_lossy(&output.stderr);
            text.rsplit_once(" errors from ")?.1.split(' ').next()?.parse().ok()
        })
    };
    let memcheck = valgrind("--tool=memcheck")?;
    let helgrind =
        if workload.name == "threads" { valgrind("--tool=helgrind")? } else { "–".into() };
    Ok(format!(
        "| {} | {native_time:.2} s, {native_peak:.0} MB | {ours} | {memcheck} | {helgrind} |",
        workload.name
    ))
}
