//! Where a new trace may be written, and where it is until it is whole.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use crate::frame::MAGIC;

/// Whether writing a trace at `path` would lose nothing but an older trace. An empty file, a pipe
/// and a device such as `/dev/null` hold nothing to lose.
pub fn may_replace(path: &Path) -> io::Result<bool> {
    let kind = match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(true),
        found => found?.file_type(),
    };
    if !kind.is_file() {
        return Ok(kind.is_char_device() || kind.is_fifo());
    }
    let mut start = Vec::new();
    File::open(path)?.take(MAGIC.len() as u64).read_to_end(&mut start)?;
    Ok(MAGIC.starts_with(&start))
}

/// `FILE.partial`, or `FILE.N.partial` for a later number.
pub fn partial_path(path: &Path, number: u32) -> PathBuf {
    match number {
        0 => path.with_added_extension("partial"),
        _ => path.with_added_extension(format!("{number}.partial")),
    }
}

/// The latest trace that was to replace the one at `path`, and was not finished.
pub fn newer_partial(path: &Path) -> Option<PathBuf> {
    /// Users delete some, so the numbers have gaps. This many in a row end the search.
    const LONGEST_GAP: u32 = 16;
    let written = |path: &Path| path.metadata().and_then(|found| found.modified()).ok();
    let path = if path.is_symlink() { path.canonicalize().ok()? } else { path.to_owned() };
    let (mut newest, mut found) = (written(&path)?, None);
    let (mut number, mut end) = (0, LONGEST_GAP);
    while number < end {
        let partial = partial_path(&path, number);
        number += 1;
        if let Some(time) = written(&partial) {
            end = number + LONGEST_GAP;
            if time >= newest {
                (newest, found) = (time, Some(partial));
            }
        }
    }
    found
}
