//! The commands that search for an input, with a real solver. Whatever input they find is run natively too.

mod drive;
mod explain;
mod harm;
mod interrupted;
mod reach;
mod reduce;

use std::path::PathBuf;

use serde_json::Value;

use crate::harness::{Outcome, Scratch};

const HEADERS: &str = "#include <ctype.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\n";

/// Builds `NAME.c` as `NAME`.
fn build(scratch: &Scratch, name: &str, text: &str, flags: &[&str]) -> PathBuf {
    let source = scratch.write(&format!("{name}.c"), format!("{HEADERS}{text}"));
    scratch.compile_as(name, &source, flags);
    source
}

/// Runs a program on the input of a report.
fn run_on(scratch: &Scratch, program: &str, report: &Value) -> Outcome {
    let arguments = report["input"]["args"].as_array().unwrap_or_else(|| panic!("{report:#}"));
    let stdin =
        report["input"]["stdin"].as_str().map(|it| std::fs::read(scratch.path(it)).unwrap());
    scratch
        .command(program)
        .args(arguments.iter().map(|it| it.as_str().unwrap()))
        .stdin(stdin.unwrap_or_default())
        .run()
}
