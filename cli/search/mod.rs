//! What the commands that search for an input share: their flags, and how they hand over an input.

pub mod drive;
pub mod explain;
pub mod reach;
pub mod reduce;

use std::ffi::OsString;
use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use ttd_children::Cleanup;
use ttd_debugger::Progress;
use ttd_debugger::documents::search::PairOfTraces;
use ttd_debugger::search::OutputFolder;
use ttd_symbolic::{Effort, SearchJob, SearchSettings, VariedInput, VariedSource};
use ttd_text::{Untrusted, clipped, counted, printable_bytes};

use crate::progress;
use crate::record::seconds;
use crate::terminal::{self, FAINT, paint};
use crate::trace_arguments::{CodeOptions, ProcessChoice};

const LONGEST_PREVIEW: usize = 70;
const MOST_APPROXIMATIONS: usize = 3;

#[derive(clap::Args)]
pub struct TrialOptions {
    /// The folder for the input that is found, and its traces
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// How long to search
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = seconds)]
    time: Duration,
    /// How long one run of the program may take, or for `drive` one step
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    timeout: Duration,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    process: ProcessChoice,
    #[command(flatten)]
    code: CodeOptions,
}

#[derive(clap::Args)]
pub struct InputOptions {
    /// The program's standard input [default: none]
    #[arg(long, value_name = "FILE")]
    stdin: Option<PathBuf>,
    /// What may change: stdin, arg:N or file:PATH [default: stdin if it is given, else the arguments]
    #[arg(long, value_name = "WHAT")]
    vary: Vec<VariedSource>,
}

#[derive(clap::Args)]
pub struct SolverChoice {
    /// A solver that reads SMT-LIB on its standard input, with any flags
    #[arg(long, value_name = "COMMAND", default_value = "z3")]
    solver: String,
}

#[derive(clap::Args)]
pub struct SearchOptions {
    #[command(flatten)]
    input: InputOptions,
    /// The most bytes that each of those may grow to [default: twice its length and 64, or for an
    /// argument 16 more]
    #[arg(long, value_name = "BYTES")]
    max_input: Option<usize>,
    #[command(flatten)]
    solver: SolverChoice,
    #[command(flatten)]
    trials: TrialOptions,
}

impl TrialOptions {
    /// Runs `search` with progress on show. Call it before any thread starts.
    fn run<T>(
        &self,
        stdin: Option<&Path>,
        solver: &str,
        search: impl FnOnce(&SearchSettings) -> Result<T, ttd_symbolic::Error>,
    ) -> Result<(OutputFolder, T)> {
        let cleanup = Cleanup::on_interruption(progress::hide_without_waiting)?;
        let folder = OutputFolder::create(&self.output, stdin)?;
        let Self { time, timeout, .. } = *self;
        let (library, process, solver) =
            (self.code.library()?, self.process.process.clone(), solver.into());
        let found = progress::show_during(|progress: &Progress| {
            search(&SearchSettings {
                library,
                process,
                solver,
                time,
                timeout,
                progress: progress.clone(),
                cleanup,
            })
        })?;
        Ok((folder, found))
    }

    fn finish(&self, document: &impl serde::Serialize, text: &str) -> Result<()> {
        if self.json { terminal::print_json(document) } else { terminal::print(text) }
    }
}

impl SearchOptions {
    fn run<T>(
        &self,
        arguments: Vec<OsString>,
        search: impl FnOnce(&SearchJob, &SearchSettings) -> Result<T, ttd_symbolic::Error>,
    ) -> Result<(SearchJob, OutputFolder, T)> {
        let stdin = self.input.stdin.as_deref();
        let job = SearchJob::new(arguments, stdin, &self.input.vary, self.max_input)?;
        let (folder, found) =
            self.trials.run(stdin, &self.solver.solver, |settings| search(&job, settings))?;
        Ok((job, folder, found))
    }
}

/// The command that compares two traces, if there are two.
fn next_diff(traces: &PairOfTraces) -> String {
    let pair = traces.failing.as_ref().zip(traces.passing.as_ref());
    pair.map(|(failing, passing)| {
        terminal::next_command(&["ttd", "diff", failing.raw(), passing.raw()])
    })
    .unwrap_or_default()
}

/// A line for each source that differs from the seed, which shows both from near the first change.
fn changes(job: &SearchJob, input: &VariedInput) -> String {
    let mut text = String::new();
    for ((source, new), old) in
        job.sources.iter().zip(&input.0).zip(&job.seed.0).filter(|((_, new), old)| new != old)
    {
        let same = new.iter().zip(old).take_while(|(a, b)| a == b).count();
        let start = if new.len().max(old.len()) > LONGEST_PREVIEW {
            same.saturating_sub(LONGEST_PREVIEW / 3)
        } else {
            0
        };
        let preview = |bytes: &[u8]| {
            format!(
                "\"{}{}\"",
                if start > 0 { "…" } else { "" },
                clipped(&printable_bytes(&bytes[start..]), LONGEST_PREVIEW)
            )
        };
        let name = Untrusted::of(source).to_string();
        let _ = writeln!(
            text,
            "  {name}  {}\n  {}",
            preview(new),
            paint(FAINT, format_args!("{:>1$}  {2}", "was", name.chars().count(), preview(old)))
        );
    }
    text
}

fn effort_text(effort: &Effort) -> String {
    let count = |count: u64, noun| counted(count as usize, noun);
    let mut text = format!(
        "{}, {} to the solver, {} interpreted.",
        count(effort.runs, "run"),
        count(effort.questions, "question"),
        count(effort.interpreted, "instruction")
    );
    let all = effort.approximations();
    let shown = Vec::from_iter(
        all.iter()
            .take(MOST_APPROXIMATIONS)
            .map(|(what, times)| format!("{what} ({})", count(*times, "time"))),
    );
    if !shown.is_empty() {
        let more = if all.len() > shown.len() { ", and more that --json lists" } else { "" };
        let _ = write!(text, "\nTaken as recorded: {}{more}.", shown.join(", "));
    }
    format!("{}\n", paint(FAINT, text))
}

/// Prints an error in an expression in full.
fn conclude(outcome: Result<u8>) -> Result<u8> {
    let error = match outcome {
        Ok(status) => return Ok(status),
        Err(error) => error,
    };
    match error.downcast() {
        Ok(ttd_symbolic::Error::Session(cause)) => {
            crate::travel_arguments::conclude(Err(cause.into()))
        }
        Ok(other) => Err(other.into()),
        Err(error) => Err(error),
    }
}
