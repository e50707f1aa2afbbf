//! What `ttd explain` and `ttd reach` share: their flags, and how they hand over an input.

pub mod explain;
pub mod reach;

use std::ffi::OsString;
use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ttd_text::clipped;
use anyhow::{Context, Result};
use serde_json::{Value, json};
use ttd_text::{counted, printable, printable_bytes, shell_words};
use ttd_symbolic::{Effort, Input, Job, Settings, Source, Trial};

use crate::interruption::on_interruption;
use crate::record::seconds;
use crate::terminal;
use crate::terminal::{CLEAR_LINE, FAINT, paint};
use crate::trace_arguments::{CodeOptions, ProcessChoice};

const LONGEST_PREVIEW: usize = 70;
const MOST_APPROXIMATIONS: usize = 3;

#[derive(clap::Args)]
pub struct SearchOptions {
    /// The folder for the input that is found, and its traces
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// The program's standard input [default: none]
    #[arg(long, value_name = "FILE")]
    stdin: Option<PathBuf>,
    /// What may change: stdin, arg:N or file:PATH [default: stdin if it is given, else the arguments]
    #[arg(long, value_name = "WHAT")]
    vary: Vec<Source>,
    /// The most bytes that each of those may grow to [default: twice its length and 64, or for an
    /// argument 16 more]
    #[arg(long, value_name = "BYTES")]
    max_input: Option<usize>,
    /// How long to search
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = seconds)]
    time: Duration,
    /// How long one run of the program may take
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    timeout: Duration,
    /// A solver that reads SMT-LIB on its standard input, with any flags
    #[arg(long, value_name = "COMMAND", default_value = "z3")]
    solver: String,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    process: ProcessChoice,
    #[command(flatten)]
    code: CodeOptions,
}

impl SearchOptions {
    /// Also makes the output folder, so that a bad one costs no search.
    fn prepare(&self, arguments: Vec<OsString>) -> Result<(Job, Settings)> {
        on_interruption(|| {
            ttd_symbolic::abandon();
            clear_progress();
        })?;
        let job = Job::new(arguments, self.stdin.as_deref(), &self.vary, self.max_input)?;
        std::fs::create_dir_all(&self.output)
            .with_context(|| format!("cannot make {}", self.output.display()))?;
        let is_watched = io::stderr().is_terminal();
        let report = move |effort: &Effort| {
            if is_watched {
                let _ = write!(
                    io::stderr(),
                    "{CLEAR_LINE}ttd: searching; {} so far",
                    counted(effort.runs as usize, "run")
                );
            }
        };
        let Self { time, timeout, .. } = *self;
        let (library, process, solver) =
            (self.code.library()?, self.process.process.clone(), self.solver.clone());
        Ok((job, Settings { library, process, solver, time, timeout, report: Box::new(report) }))
    }

    fn save_trace(&self, trial: &Trial, name: &str) -> Result<String> {
        let path = self.output.join(name);
        trial.save(&path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path.to_string_lossy().into_owned())
    }

    fn save_input(&self, job: &Job, input: &Input) -> Result<Saved> {
        let write = |name: &Path, bytes: &[u8]| -> Result<PathBuf> {
            let mut path = self.output.join(name);
            // The seed may be the result of an earlier search, and is not to be lost.
            let seeds = self.stdin.iter().chain(
                job.sources
                    .iter()
                    .filter_map(|it| if let Source::File(path) = it { Some(path) } else { None }),
            );
            while seeds.clone().any(|seed| {
                path.canonicalize().is_ok_and(|it| seed.canonicalize().ok() == Some(it))
            }) {
                path.as_mut_os_string().push(".new");
            }
            let written = std::fs::create_dir_all(path.parent().unwrap_or(&self.output))
                .and_then(|()| std::fs::write(&path, bytes));
            written.with_context(|| format!("cannot write {}", path.display())).map(|()| path)
        };
        let stdin =
            job.standard_input(input).map(|it| write(Path::new("stdin"), it)).transpose()?;
        let mut files = Vec::new();
        for (index, (source, bytes)) in job.sources.iter().zip(&input.0).enumerate() {
            files.push(match source {
                Source::File(path) => Some(write(
                    &Path::new(&format!("file{}", index + 1))
                        .join(path.file_name().unwrap_or_default()),
                    bytes,
                )?),
                Source::Argument(number) => {
                    write(Path::new(&format!("arg{number}")), bytes).map(|_| None)?
                }
                Source::StandardInput => None,
            });
        }
        let arguments = job.arguments(input, |index| files[index].clone());
        Ok(Saved { arguments, stdin, files: files.into_iter().flatten().collect() })
    }
}

/// An input in the output folder.
struct Saved {
    /// With the paths of the new files in place of the old.
    arguments: Vec<OsString>,
    stdin: Option<PathBuf>,
    files: Vec<PathBuf>,
}

impl Saved {
    fn json(&self) -> Value {
        json!({
            "args": Vec::from_iter(self.arguments.iter().map(|it| it.to_string_lossy())),
            "stdin": self.stdin.as_ref().map(|it| it.to_string_lossy()),
            "files": Vec::from_iter(self.files.iter().map(|it| it.to_string_lossy())),
        })
    }

    fn command(&self, program: &OsString) -> String {
        let words = shell_words(&Vec::from_iter(
            [program].into_iter().chain(&self.arguments).map(|it| it.as_bytes()),
        ));
        let redirection = self
            .stdin
            .as_ref()
            .map(|it| format!(" < {}", shell_words(&[it.as_os_str().as_bytes()])));
        words + &redirection.unwrap_or_default()
    }
}

/// A line for each source that differs from the seed, which shows both from near the first change.
fn changes(job: &Job, input: &Input) -> String {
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
        let name = printable(&source.to_string()).into_owned();
        let _ = writeln!(
            text,
            "  {name}  {}\n  {}",
            preview(new),
            paint(FAINT, format_args!("{:>1$}  {2}", "was", name.chars().count(), preview(old)))
        );
    }
    text
}

fn effort_json(effort: &Effort) -> Value {
    let approximations = effort
        .approximations()
        .into_iter()
        .map(|(what, count)| json!({ "what": what, "count": count }));
    json!({
        "runs": effort.runs,
        "solver_questions": effort.questions,
        "solver_unanswered": effort.unanswered,
        "instructions_interpreted": effort.interpreted,
        "ran_out_of_time": effort.ran_out_of_time,
        "approximations": Vec::from_iter(approximations),
    })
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

/// Clears the line of progress, and prints an error in an expression in full.
fn conclude(outcome: Result<u8>) -> Result<u8> {
    let error = match outcome {
        Ok(status) => return Ok(status),
        Err(error) => error,
    };
    clear_progress();
    match error.downcast() {
        Ok(ttd_symbolic::Error::Session(cause)) => {
            crate::travel_arguments::conclude(Err(cause.into()))
        }
        Ok(other) => Err(other.into()),
        Err(error) => Err(error),
    }
}

fn clear_progress() {
    if io::stderr().is_terminal() {
        let _ = write!(io::stderr(), "{CLEAR_LINE}");
    }
}

fn finish(options: &SearchOptions, document: &Value, text: &str) -> Result<()> {
    clear_progress();
    if options.json { terminal::print_json(document) } else { terminal::print(text) }
}
