//! `ttd diff`: where a failing run left a passing one.

mod json;
mod report;

use std::path::PathBuf;

use clap::Args;
use ttd_analysis::{Comparison, Runs};

use crate::terminal;
use crate::trace_arguments::{CodeOptions, ProcessChoice};
use report::Report;

/// The runs to compare, as `diff` and `gui` take them.
#[derive(Args)]
pub struct RunArguments {
    /// The failing run: run.ttd, or runs.ttd:3. A trace of several runs, or a folder of traces,
    /// gives both failing and passing runs, by their verdicts
    #[arg(value_name = "FAILING")]
    failing: PathBuf,
    /// Passing runs. The nearest is compared, and all count in the ranking of suspects
    #[arg(value_name = "PASSING")]
    passing: Vec<PathBuf>,
    #[command(flatten)]
    pub process: ProcessChoice,
    #[command(flatten)]
    code: CodeOptions,
}

impl RunArguments {
    /// Prints the runs' warnings.
    pub fn open(&self) -> anyhow::Result<Runs> {
        let words: Vec<&PathBuf> = [&self.failing].into_iter().chain(&self.passing).collect();
        let runs = Runs::open(&self.code.library()?, &words)?;
        runs.warnings().into_iter().for_each(terminal::warn);
        Ok(runs)
    }
}

#[derive(Args)]
pub struct Arguments {
    /// List every statement, suspect and frame, not just what fits a screen
    #[arg(long)]
    all: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    runs: RunArguments,
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let runs = arguments.runs.open()?;
    let comparison: Comparison =
        ttd_analysis::compare(&runs, arguments.runs.process.process.as_deref())?;
    comparison.warnings.iter().for_each(terminal::warn);
    if arguments.json {
        terminal::print_json(&json::document(&comparison))?;
    } else {
        terminal::print(Report::new(&comparison, arguments.all))?;
    }
    Ok(u8::from(!comparison.is_same()))
}
