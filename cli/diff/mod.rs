//! `ttd diff`: where a failing run left a passing one.

mod markdown;
mod regions;
mod report;

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use ttd_analysis::{
    ComparisonOptions, DEFAULT_SUSPECTS, DEFAULT_VALUE_BUDGET, DiagnosisOptions, Formula,
};
use ttd_debugger::diagnosis::{CheckedDiagnosis, DiffRequest, ShownOperands};
use ttd_debugger::documents::diff::Diff;

use ttd_text::Untrusted;

use crate::asking::Asking;
use crate::mcp::tool::{self, Page, Tool, ToolAnswer};
use crate::trace_arguments::{CodeOptions, ProcessChoice};
use crate::{progress, terminal};
use markdown::Markdown;
use report::DiffReport;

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
    /// The standard output that the failing run should have had, by which a changed run is judged
    #[arg(long, value_name = "FILE", conflicts_with = "call")]
    expect: Option<PathBuf>,
    /// How long to try changes to the failing run, to find one that makes it pass [default: a fixed
    /// amount of work, which grows with the number of passing runs]
    #[arg(long, value_name = "SECONDS", value_parser = crate::record::seconds)]
    time: Option<Duration>,
    /// Try at most this many changes
    #[arg(long, value_name = "RUNS")]
    what_if: Option<usize>,
    /// How many suspects --all, --json and the window list
    #[arg(long, value_name = "N", default_value_t = DEFAULT_SUSPECTS)]
    suspects: usize,
    /// How coverage is scored in ranking suspects
    #[arg(long, default_value = "ochiai")]
    formula: FormulaName,
    #[command(flatten)]
    process: ProcessChoice,
    #[command(flatten)]
    code: CodeOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FormulaName {
    Ochiai,
    Tarantula,
}

impl RunArguments {
    pub fn request(&self) -> anyhow::Result<DiffRequest> {
        Ok(DiffRequest {
            library: self.code.library()?,
            traces: self.words(),
            options: self.options()?,
        })
    }

    fn words(&self) -> Vec<PathBuf> {
        self.failing.iter().chain(&self.passing).cloned().collect()
    }

    fn options(&self) -> anyhow::Result<DiagnosisOptions> {
        let (process, call) = (self.process.process.clone(), self.call.clone());
        let formula = match self.formula {
            FormulaName::Ochiai => Formula::Ochiai,
            FormulaName::Tarantula => Formula::Tarantula,
        };
        let value_budget = self.value_budget;
        let comparison = ComparisonOptions { process, call, value_budget, ..Default::default() };
        let expected =
            self.expect.as_deref().map(ttd_debugger::record::read_expected_output).transpose()?;
        Ok(DiagnosisOptions {
            comparison,
            formula,
            expected_output: expected.map(Into::into),
            time: self.time,
            what_if_runs: self.what_if,
            suspects: Some(self.suspects),
            monitoring: None,
        })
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
    let Arguments { all, json, markdown, runs } = arguments;
    let checked = diagnose(&runs.request()?, all, json)?;
    if json {
        terminal::print_json(&Diff::of(&checked, all)?)?;
    } else if markdown {
        terminal::print(Markdown::new(&checked, all)?.without_credentials()?)?;
    } else {
        print_report(&checked, all)?;
    }
    Ok(u8::from(!checked.diagnosis.is_same()))
}

impl Tool for Arguments {
    fn answer(&self, asking: &mut Asking<'_>, _: Page) -> anyhow::Result<ToolAnswer> {
        let request =
            DiffRequest { library: asking.library(&self.runs.code)?, ..self.runs.request()? };
        let checked = request.diagnose(ShownOperands::Listed, asking.progress, asking.warn)?;
        let mut report = DiffReport::new(&checked, self.all)?.to_string();
        let diagnosis = &checked.diagnosis;
        let parting = diagnosis.divergence.as_ref();
        if let Some((ours, theirs)) =
            parting.and_then(|it| it.failing.position.zip(it.passing.position))
        {
            report += &format!(
                "The runs first part at {ours} of the failing one, and {theirs} of the passing.\n"
            );
        }
        let rows = (1..).zip(&diagnosis.ranking().suspects).map(|(rank, suspect)| {
            let position = suspect.flips.first().unwrap_or(&suspect.last);
            let reason = suspect.reasons.first().map(|it| format!("  {}", Untrusted::of(it)));
            format!("Suspect {rank}: {}  {position}{}", suspect.place, reason.unwrap_or_default())
        });
        let answer = tool::answer(&Diff::of(&checked, self.all)?, "suspects", report)?;
        Ok(ToolAnswer { rows: rows.collect(), ..answer })
    }
}

/// Shows progress, and prints all warnings. The flags say how many operands will be shown.
pub fn diagnose(request: &DiffRequest, all: bool, json: bool) -> anyhow::Result<CheckedDiagnosis> {
    let shown = match (all, json) {
        (true, _) => ShownOperands::All,
        (false, true) => ShownOperands::Listed,
        (false, false) => ShownOperands::FirstAndLast,
    };
    Ok(progress::show_or_log_during(|it| {
        request.diagnose(shown, it, &|text| terminal::warn(text))
    })?)
}

pub fn print_report(checked: &CheckedDiagnosis, all: bool) -> anyhow::Result<()> {
    terminal::print(DiffReport::new(checked, all)?)?;
    if all { regions::print_all(&checked.diagnosis) } else { Ok(()) }
}
