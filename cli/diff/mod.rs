//! `ttd diff`: where a failing run left a passing one.

mod json;
mod markdown;
mod regions;
mod report;

use std::path::PathBuf;

use clap::Args;
use ttd_analysis::{ComparisonOptions, DEFAULT_VALUE_BUDGET, DiagnosisOptions, Formula, Runs};

use crate::trace_arguments::{CodeOptions, ProcessChoice};
use crate::{progress, terminal};
use markdown::Markdown;
use report::Report;

/// For how many regions JSON has operands, without `--all`.
const OPERANDS_IN_JSON: u64 = 50;

/// The runs to compare, as `diff` and `gui` take them.
#[derive(Args)]
pub struct RunArguments {
    /// The failing run: run.ttd, or runs.ttd:3. A trace of several runs, or a folder of traces,
    /// gives both failing and passing runs, by their verdicts
    #[arg(index = 1, value_name = "FAILING", required = true)]
    failing: Option<PathBuf>,
    /// Passing runs. The nearest is compared, and all count in the ranking of suspects
    #[arg(index = 2, value_name = "PASSING")]
    passing: Vec<PathBuf>,
    /// Compare two calls within the one run: this one, or else the one that crashed or was
    /// unwound, and the nearest that returned
    #[arg(long, value_name = "FUNCTION[#N]", conflicts_with = "passing")]
    call: Option<String>,
    /// At how many statements to compare values, which takes a replay. With 0 nothing is run
    #[arg(long, value_name = "STATEMENTS", default_value_t = DEFAULT_VALUE_BUDGET)]
    value_budget: u64,
    /// How many branches of the failing run to flip, one at a time in a sandbox, to find those
    /// that make it pass [default: 20 for each run given, up to 200]
    #[arg(long, value_name = "RUNS")]
    what_if: Option<usize>,
    /// How coverage is scored in ranking suspects
    #[arg(long, default_value = "ochiai")]
    formula: FormulaName,
    #[command(flatten)]
    pub process: ProcessChoice,
    #[command(flatten)]
    pub code: CodeOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FormulaName {
    Ochiai,
    Tarantula,
}

impl RunArguments {
    pub fn words(&self) -> Vec<PathBuf> {
        self.failing.iter().chain(&self.passing).cloned().collect()
    }

    /// Prints the runs' warnings.
    pub fn open(&self) -> anyhow::Result<Runs> {
        let words = self.words();
        if let (Some(_), [failing]) = (&self.call, &words[..]) {
            return Ok(Runs::alone(self.code.open_one(failing)?));
        }
        let runs = Runs::open(&self.code.library()?, &words)?;
        runs.warnings().into_iter().for_each(terminal::warn);
        Ok(runs)
    }

    pub fn options(&self) -> DiagnosisOptions {
        let (process, call) = (self.process.process.clone(), self.call.clone());
        let formula = match self.formula {
            FormulaName::Ochiai => Formula::Ochiai,
            FormulaName::Tarantula => Formula::Tarantula,
        };
        let (value_budget, flips) = (self.value_budget, self.what_if);
        let comparison = ComparisonOptions { process, call, value_budget, ..Default::default() };
        DiagnosisOptions { comparison, formula, flips, monitoring: None }
    }
}

#[derive(Args)]
pub struct Arguments {
    /// List every divergence, statement, suspect and frame, not just what fits a screen
    #[arg(long)]
    all: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    /// Print the report in Markdown, to paste in an issue
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    runs: RunArguments,
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let runs = arguments.runs.open()?;
    let operand_regions = match (arguments.all, arguments.json) {
        (true, _) => arguments.runs.value_budget,
        (false, true) => OPERANDS_IN_JSON,
        (false, false) => 1,
    };
    let mut options = arguments.runs.options();
    options.comparison.operand_regions = operand_regions;
    let comparison = progress::show_during(|it| ttd_analysis::diagnose(&runs, &options, it))?;
    comparison.warnings.iter().for_each(terminal::warn);
    if let Some(trouble) = &comparison.findings().trouble {
        terminal::warn(format_args!("values were not compared in full: {trouble}"));
    }
    comparison.ranking().notes.iter().for_each(terminal::warn);
    if arguments.json {
        terminal::print_json(&json::document(&comparison, arguments.all)?)?;
    } else if arguments.markdown {
        terminal::print(Markdown::new(&comparison, arguments.all)?.without_credentials()?)?;
    } else {
        terminal::print(Report::new(&comparison, arguments.all)?)?;
        if arguments.all {
            regions::print_all(&comparison)?;
        }
    }
    Ok(u8::from(!comparison.is_same()))
}
