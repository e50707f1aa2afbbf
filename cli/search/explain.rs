//! `ttd explain`: finds a neighbour of a failing input that passes, and the branch that parts them.

use std::ffi::OsString;

use anyhow::Result;
use ttd_debugger::documents::Location;
use ttd_replayer::recording::describe_ending;
use ttd_symbolic::explain::{
    Branch, CandidateInput, CandidateOutcome, FailureExplanation, Method, explain,
};
use ttd_symbolic::{SearchJob, SearchedProgram};
use ttd_text::Untrusted;

use super::{SearchOptions, changes, conclude, effort_text};
use crate::terminal::{HEADING, next_command, paint};

#[derive(clap::Args)]
pub struct Arguments {
    /// The version that gets the input right. Without one, the nearest input that exits 0 is found
    #[arg(long, value_name = "PROG")]
    old: Option<OsString>,
    /// The version that fails
    #[arg(long, value_name = "PROG")]
    new: OsString,
    /// A variable for the old version, such as LD_LIBRARY_PATH=old. With it, --old may be left out
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    old_env: Vec<(OsString, OsString)>,
    /// A variable for the new version
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    new_env: Vec<(OsString, OsString)>,
    /// The arguments of both
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
    #[command(flatten)]
    search: SearchOptions,
}

fn variable(text: &str) -> Result<(OsString, OsString), String> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    parts
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or_else(|| "write it as NAME=VALUE".into())
}

pub fn run(arguments: Arguments) -> Result<u8> {
    conclude(search(arguments))
}

fn search(Arguments { old, new, old_env, new_env, arguments, search }: Arguments) -> Result<u8> {
    let old = old.or_else(|| (!old_env.is_empty()).then(|| new.clone()));
    let old = old.map(|path| SearchedProgram { path, environment: old_env });
    let new = SearchedProgram { path: new, environment: new_env };
    let (job, folder, explanation) =
        search.run(arguments, |job, settings| explain(job, old.as_ref(), &new, settings))?;
    let document = folder.save_explanation(&job, &new.path, &explanation)?;
    let (best, traces) = (explanation.best(), &document.traces);
    let passes = traces.passing.is_some();
    let mut text = if passes { String::new() } else { not_found(&explanation) };
    if let Some((best, saved)) = best.zip(document.input.as_ref()) {
        text += if passes {
            ""
        } else {
            "The nearest to passing parts from the failing input here.\n\n"
        };
        text += &found(&job, &explanation, best, &saved.command);
    }
    text += &effort_text(&explanation.effort);
    let other = if !passes || best.is_some_and(|it| it.method == Method::OldBranch) {
        &traces.old
    } else {
        &traces.nearest
    };
    if let Some(other) = other {
        text += &next_command(&["ttd", "diff", traces.failing.raw(), other.raw()]);
    }
    search.trials.finish(&document, &text)?;
    Ok(u8::from(!passes))
}

fn found(
    job: &SearchJob,
    explanation: &FailureExplanation,
    best: &CandidateInput,
    command: &Untrusted,
) -> String {
    let name = |Branch { frame, .. }: &Branch| {
        let location = Location::from(frame);
        let place = location.short().map(|it| format!("at {it} ")).unwrap_or_default();
        format!("{place}in {}", location.function.unwrap_or("a library".into()))
    };
    let blamed = explanation.decisive.as_ref().unwrap_or(&best.branch);
    let version = if best.method == Method::OldBranch { "The old version's" } else { "The" };
    let mut text =
        format!("{}\n", paint(HEADING, format_args!("{version} branch {}", name(blamed))));
    text.extend(blamed.text.iter().map(|it| format!("  > {}\n", Untrusted::from(it))));
    let relation = match best.method {
        Method::NewBranch => {
            "takes the failing input's path in the old version, and leaves it there in the new"
        }
        Method::OldBranch => {
            "takes the failing input's path in the new version, which has no such branch"
        }
        Method::Nearest => {
            "is the nearest that was found to leave the failing input's path, which it does there"
        }
    };
    let relation = match explanation.decisive {
        Some(_) => format!(
            "goes the other way there, having first left the failing input's path {}",
            name(&best.branch)
        ),
        None => relation.into(),
    };
    let ending = describe_ending(best.new.ending);
    let result = match (best.outcome, &explanation.old) {
        (CandidateOutcome::Fails, _) => {
            "The versions differ on it too, so the branch may not be the cause.".into()
        }
        (CandidateOutcome::Agrees, _) => format!("Both versions fail on it: each {ending}."),
        (_, Some(_)) => format!("The versions agree on it: each {ending}, with the same output."),
        (_, None) => format!("On it the program {ending}."),
    };
    text + &format!(
        "\nThis input {relation}:\n{}{result}\n  {command}\n\n",
        changes(job, &best.input)
    )
}

fn not_found(explanation: &FailureExplanation) -> String {
    let reason = match explanation.decisions {
        [0, 0] => "no branch depends on the input that may change; see --vary",
        _ if explanation.effort.ran_out_of_time => {
            "the time ran out; raise --time, or cut the input down"
        }
        _ if explanation.candidates.is_empty() => "no other input takes another path",
        _ => "each that takes another path fails too",
    };
    format!("No input that passes was found: {reason}.\n")
}
