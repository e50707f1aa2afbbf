//! Finds where `--start-at` points in the program that is about to be recorded.

use std::ffi::OsStr;

use anyhow::{Context, Result};
use ttd_recorder::StartPoint;
use ttd_replayer::session::Where;
use ttd_symbols::Module;

pub fn start_points(program: &OsStr, place: &Where) -> Result<Vec<StartPoint>> {
    let read = || -> Result<Module> {
        let bytes = std::fs::read(ttd_recorder::find_program(program)?)?;
        Module::new(std::sync::Arc::new(bytes)).context("it is not a compiled program")
    };
    let find = || {
        let addresses = match place {
            Where::Address(address) => return Ok(vec![StartPoint::At(*address)]),
            Where::Line { file, line } => read()?.find_line(file, *line)?.addresses,
            Where::Function(name) => {
                read()?.find_function(name)?.iter().map(|it| it.entry).collect()
            }
        };
        anyhow::Ok(addresses.into_iter().map(|it| StartPoint::InProgram(it.0)).collect())
    };
    find().with_context(|| format!("--start-at cannot find {place} in {}", program.display()))
}
