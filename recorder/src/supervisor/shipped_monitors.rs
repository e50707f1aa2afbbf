//! Finds the monitors that come with a binary: `libfoo.monitor.toml`, and each `.toml` file in
//! `libfoo.monitors/`, beside `libfoo.so.1`. They are stored unread, for `ttd monitor` to use.

use std::path::{Path, PathBuf};

use ttd_trace_format::{BlobHash, StoredMonitor};

const LARGEST_FILE: u64 = 1 << 20;

pub fn beside(path: &Path, binary: BlobHash) -> Vec<StoredMonitor> {
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else { return Vec::new() };
    let stem =
        name.split_once(".so.").map(|(stem, _)| stem).or(name.strip_suffix(".so")).unwrap_or(name);
    let folder = path.with_file_name(format!("{stem}.monitors")).read_dir();
    let mut paths: Vec<PathBuf> =
        folder.into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|end| end == "toml"));
    paths.push(path.with_file_name(format!("{stem}.monitor.toml")));
    paths.sort();
    let read = |path: PathBuf| {
        path.metadata().ok().filter(|found| found.is_file() && found.len() <= LARGEST_FILE)?;
        let contents = std::fs::read(&path).ok()?;
        Some(StoredMonitor { binary: Some(binary), path: path.display().to_string(), contents })
    };
    paths.into_iter().filter_map(read).collect()
}
