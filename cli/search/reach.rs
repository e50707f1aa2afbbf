//! `ttd reach`: finds an input that gets a program to a place.

use std::ffi::OsString;

use anyhow::Result;
use ttd_replayer::session::{When, Where};
use ttd_symbolic::SearchedProgram;
use ttd_symbolic::reach::{ReachGoal, Reachability, reach};
use ttd_text::Untrusted;

use super::{SearchOptions, changes, conclude, effort_text};
use crate::terminal::{HEADING, next_command, paint};

#[derive(clap::Args)]
pub struct Arguments {
    /// FILE:LINE, FUNCTION or *0xADDRESS
    #[arg(value_name = "WHERE")]
    place: Where,
    /// It must get there with this true
    #[arg(long = "if", value_name = "EXPR", allow_hyphen_values = true)]
    condition: Option<String>,
    /// Go on from this moment of the run on the given input, keeping what it had read by then
    #[arg(long, value_name = "WHEN")]
    from: Option<When>,
    /// What holds of every valid input: of its bytes, as in `stdin[i] != 0` or `arg1[0] == '-'`, or of
    /// the variables at each visit to WHERE
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    assume: Vec<String>,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    search: SearchOptions,
}

pub fn run(arguments: Arguments) -> Result<u8> {
    conclude(search(arguments))
}

fn search(
    Arguments { place, condition, from, assume, mut command, search }: Arguments,
) -> Result<u8> {
    let program = SearchedProgram { path: command.remove(0), environment: Vec::new() };
    let with = condition.as_ref().map(|it| format!(" with {it}")).unwrap_or_default();
    let title = Untrusted::from(format!("{place}{with}"));
    let goal = ReachGoal { place, condition, from, assumptions: assume };
    let (job, folder, report) =
        search.run(command, |job, settings| reach(job, &program, &goal, settings))?;
    let document = folder.save_reach(&job, &program.path, &goal, &report)?;
    let (effort, reason) =
        (effort_text(&report.effort), document.reason.clone().unwrap_or_default());
    let text = match (&report.verdict, document.input.as_ref().zip(document.trace.as_ref())) {
        (Reachability::Reached(run), Some((saved, trace))) => {
            let how = if run.input == job.seed { ", on the input as it was given" } else { "" };
            let heading = paint(HEADING, format!("Reached {title}{how}"));
            let next = next_command(&["ttd", "show", trace.raw(), &run.position.to_string()]);
            format!("{heading}\n{}  {}\n\n{effort}{next}", changes(&job, &run.input), saved.command)
        }
        (Reachability::Unreachable, _) => {
            format!("{}, {reason}.\n{effort}", paint(HEADING, format!("Unreachable: {title}")))
        }
        _ => {
            let heading = paint(HEADING, format!("Unknown whether {title} can be reached"));
            format!("{heading}: {reason}.\n{effort}")
        }
    };
    search.trials.finish(&document, &text)?;
    Ok(u8::from(!matches!(report.verdict, Reachability::Reached(_))))
}
