//! `ttd drive`: feeds a reactive program the input that its environment allows.

use std::ffi::OsString;
use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use ttd_debugger::documents::search::{Driven, Signal};
use ttd_symbolic::drive::{Environment, drive};
use ttd_symbolic::{Error, SearchedProgram};
use ttd_text::{counted, grouped};

use super::{SolverChoice, TrialOptions, conclude, next_diff};
use crate::terminal::{FAINT, HEADING, paint};

/// Of the timing diagram's steps, in characters.
const WIDTH: usize = 84;

#[derive(clap::Args)]
pub struct Arguments {
    /// The TOML file with the inputs, the outputs, the constraints and the oracle
    environment: PathBuf,
    /// How many steps to make
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    steps: u32,
    /// Makes the same choices as an earlier run with this seed [default: a random one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    solver: SolverChoice,
    #[command(flatten)]
    trials: TrialOptions,
}

pub fn run(arguments: Arguments) -> Result<u8> {
    conclude(search(arguments))
}

fn search(
    Arguments { environment, steps, seed, mut command, solver, trials }: Arguments,
) -> Result<u8> {
    let program = SearchedProgram { path: command.remove(0), environment: Vec::new() };
    let (environment, seed) =
        (Environment::read(&environment)?, seed.unwrap_or_else(|| fastrand::u32(..).into()));
    let (folder, found) = trials.run(None, &solver.solver, |settings| {
        drive(&environment, &program, command, steps as usize, seed, settings).map_err(|error| {
            match error {
                Error::Refused(why) => Error::Refused(format!("{why} (with --seed {seed})")),
                other => other,
            }
        })
    })?;
    let document = folder.save_drive(&environment, seed, &found)?;
    trials.finish(&document, &report(&document))?;
    Ok(found.failing.is_some().into())
}

fn report(Driven { step, steps, reason, seed, sequence, traces, complete, .. }: &Driven) -> String {
    let Some((&step, reason)) = step.as_ref().zip(reason.as_ref()) else {
        return format!(
            "{}, with seed {seed}.\n",
            paint(HEADING, format!("It passed {}", counted(*steps, "step")))
        );
    };
    let heading = paint(HEADING, format!("It fails at step {}: {reason}", grouped(step as u64)));
    let cut = if *complete {
        ""
    } else {
        " The time ran out, so a larger --time may shorten it further."
    };
    let origin =
        format!("With seed {seed} it first failed at step {}.{cut}", grouped(*steps as u64));
    format!(
        "{heading}\n\n{}\n{}\n{}",
        diagram(sequence, step),
        paint(FAINT, origin),
        next_diff(traces)
    )
}

/// The last steps that there is room for. What is only ever 0 or 1 is drawn as a line that is low or high.
fn diagram(signals: &[Signal], length: usize) -> String {
    let numbers = signals.iter().flat_map(|it| &it.values).copied().chain([length as i64]);
    let column = numbers.map(|it| it.to_string().len()).max().unwrap_or(1) + 1;
    let first = length.saturating_sub(WIDTH / column);
    let margin = signals.iter().map(|it| it.name.to_string().len()).max().unwrap_or(0).max(4);
    let steps = String::from_iter((first + 1..=length).map(|step| format!("{step:>column$}")));
    let mut text = format!("{}\n", paint(FAINT, format_args!("      {:margin$} {steps}", "step")));
    for Signal { name, is_input, is_wide, values } in signals {
        let is_switch = !is_wide && values.iter().all(|it| (0..=1).contains(it));
        let cell = |&value: &i64| {
            if is_switch {
                ["_", "▔"][value as usize].repeat(column)
            } else {
                format!("{value:>column$}")
            }
        };
        let cells = String::from_iter(values.iter().skip(first).map(cell));
        let _ = writeln!(
            text,
            "  {:3} {:margin$} {cells}",
            if *is_input { "in" } else { "out" },
            name.to_string()
        );
    }
    text
}
