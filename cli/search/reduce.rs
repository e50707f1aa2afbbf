//! `ttd reduce`: cuts a failing input down.

use std::ffi::OsString;
use std::fmt::Write;

use anyhow::Result;
use ttd_debugger::documents::search::Reduced;
use ttd_symbolic::reduce::{Reduction, reduce};
use ttd_symbolic::{SearchJob, SearchedProgram, VariedInput};
use ttd_text::{Untrusted, clipped, counted, printable_bytes};

use super::{InputOptions, TrialOptions, conclude, next_diff};
use crate::terminal::{FAINT, HEADING, paint};

const LONGEST_SHOWN: usize = 200;

#[derive(clap::Args)]
pub struct Arguments {
    /// A shell command that judges each run, as for `ttd record`. It must exit with 0 if the run passed
    #[arg(long, value_name = "COMMAND")]
    check: Option<OsString>,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    input: InputOptions,
    #[command(flatten)]
    trials: TrialOptions,
}

pub fn run(arguments: Arguments) -> Result<u8> {
    conclude(search(arguments))
}

fn search(Arguments { check, mut command, input, trials }: Arguments) -> Result<u8> {
    let (program, stdin) = (
        SearchedProgram { path: command.remove(0), environment: Vec::new() },
        input.stdin.as_deref(),
    );
    let job = SearchJob::to_reduce(command, stdin, &input.vary, check)?;
    let (folder, found) = trials.run(stdin, "", |settings| reduce(&job, &program, settings))?;
    let document = folder.save_reduction(&job, &program.path, found.as_ref())?;
    let text = found.as_ref().map_or("The input does not fail, so there is nothing to reduce. If its output is wrong, give --check.\n".into(), |found| report(&job, found, &document));
    trials.finish(&document, &text)?;
    Ok(found.is_none().into())
}

fn contents(job: &SearchJob, input: &VariedInput) -> String {
    let sources = job.sources.iter().zip(&input.0).filter(|(_, bytes)| !bytes.is_empty());
    let line = |(source, bytes): (_, &Vec<u8>)| {
        let start = printable_bytes(&bytes[..bytes.len().min(2 * LONGEST_SHOWN)]);
        format!("  {}  \"{}\"\n", Untrusted::of(source), clipped(&start, LONGEST_SHOWN))
    };
    sources.map(line).collect()
}

fn report(job: &SearchJob, found: &Reduction, document: &Reduced) -> String {
    let sizes = format!("From {} to {}", counted(document.bytes_before, "byte"), document.bytes);
    let mut text = format!("{}.", paint(HEADING, sizes));
    if let Some((failure, saved)) = document.failure.as_ref().zip(document.input.as_ref()) {
        let place = failure.location.short().map(|at| format!(" at {at}")).unwrap_or_default();
        let _ = writeln!(
            text,
            " The run still fails: it {}{place}.\n{}  {}",
            failure.ending,
            contents(job, &found.failing.input),
            saved.command
        );
    }
    let _ = match found.passing.as_ref().zip(document.passing.as_ref()) {
        Some((passing, saved)) => writeln!(
            text,
            "\nThe nearest input that passes:\n{}  {}",
            contents(job, &passing.input),
            saved.command
        ),
        None => writeln!(text, "\nNo input that was tried passes."),
    };
    let cut = if document.complete {
        ""
    } else {
        " The time ran out, so a larger --time may leave out more."
    };
    format!(
        "{text}\n{}\n{}",
        paint(FAINT, format_args!("{}.{cut}", counted(document.runs as usize, "run"))),
        next_diff(&document.traces)
    )
}
