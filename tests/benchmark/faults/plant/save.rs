//! Writes a case's folder, which needs nothing outside it.

use std::fs;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, ensure};

use super::build::{Build, files_below, write_with_parents};
use super::pool::{self, Draw, Pool};
use crate::case::Case;

/// `build` must hold the faulty program, which was compiled with `faulty_text`.
pub fn save(case: &Case, faulty_text: &str, draw: &Draw, build: &Build, pool: &Pool) -> Result<()> {
    let runs = Vec::from_iter([draw.failing].into_iter().chain(draw.passing.iter().copied()));
    let sources = files_below(&build.folder.join("src"))?.into_iter().map(|it| format!("src/{it}"));
    for file in sources.chain(runs.iter().flat_map(|input| pool::files(*input))) {
        write_with_parents(&case.folder.join(&file), fs::read(build.folder.join(&file))?)?;
    }
    fs::write(case.folder.join(&case.fault.file), faulty_text)?;
    fs::write(
        case.folder.join("list"),
        String::from_iter(runs.iter().map(|it| pool.list_line(*it))),
    )?;

    // The debug information must name this copy of the sources. A path of the same length can be
    // put in its place, which saves compiling every file again.
    let [old, new] = [&build.folder, &case.folder].map(|folder| folder.as_os_str().as_bytes());
    ensure!(old.len() == new.len(), "{} has a path of the wrong length", case.name);
    let (built, program) = (build.folder.join("prog"), case.folder.join("prog"));
    let mut bytes = fs::read(&built)?;
    for start in 0..bytes.len() {
        if bytes[start] == old[0] && bytes[start..].starts_with(old) {
            bytes[start..start + new.len()].copy_from_slice(new);
        }
    }
    fs::write(&program, bytes)?;
    fs::set_permissions(program, fs::metadata(built)?.permissions())?;
    Ok(fs::write(case.folder.join("case.json"), serde_json::to_string_pretty(case)? + "\n")?)
}
