//! The recorder's own memory, in a workload and in one ten times as long.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::catalogue::Workload;
use crate::{MEASURE_PEAK, RECORD, TRACE, command, observe, peak_in_megabytes};

pub const HEADING: &str = "\
| Workload | Supervisor | Runtime | Trace | Ten times as long: supervisor | Runtime | Trace |
|---|--:|--:|--:|--:|--:|--:|";

pub fn table_row(workload: &Workload, folder: &Path) -> Result<String> {
    let (usual, tenfold) = (cells(workload.command, folder)?, cells(workload.tenfold, folder)?);
    Ok(format!("| {} | {usual} | {tenfold} |", workload.name))
}

/// The runtime's share is what the largest recorded process holds beyond the largest native one.
fn cells(native: &[&str], folder: &Path) -> Result<String> {
    let native_peak = observe(native, folder)?.1;
    let words = [RECORD, MEASURE_PEAK, native].concat();
    let mut recording = command(&words, folder, Stdio::null).spawn()?;
    let mut supervisor = 0.0;
    let status = loop {
        if let Some(status) = recording.try_wait()? {
            break status;
        }
        supervisor = peak_so_far(recording.id()).unwrap_or(supervisor);
        std::thread::sleep(Duration::from_millis(2));
    };
    ensure!(status.success(), "`{}` ended with {status}", words.join(" "));
    let runtime = peak_in_megabytes(folder)? - native_peak;
    let trace = fs::metadata(folder.join(TRACE))?.len() as f64 / 1e6;
    fs::remove_file(folder.join(TRACE))?;
    Ok(format!("{supervisor:.0} MB | {runtime:.0} MB | {trace:.0} MB"))
}

fn peak_so_far(process: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let figure = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(figure.trim().strip_suffix(" kB")?.parse::<f64>().ok()? * 1024.0 / 1e6)
}
