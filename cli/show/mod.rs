//! `ttd show`.

mod report;

use std::path::PathBuf;

use ttd_debugger::documents::show::{Detail, State};
use ttd_debugger::documents::{Question, When};

use crate::travel_arguments::{TravelOptions, conclude, print_remarks};
use crate::{progress, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace: FILE, FILE:N for its Nth run, or a folder
    trace: PathBuf,
    /// start, end, failure, WHERE#N, WHERE#last or a position that ttd printed. WHERE is
    /// FILE:LINE, FUNCTION or *0xADDRESS
    #[arg(default_value = "failure")]
    when: When,
    /// Expressions to evaluate there, such as p->next[i] or area(shape). With $return,
    /// the moment is the return
    #[arg(value_name = "EXPR")]
    expressions: Vec<String>,
    /// Which thread: its number or its id. Only its hits are counted [default: the one running]
    #[arg(long, value_name = "WHICH")]
    thread: Option<u32>,
    /// Which frame of the stack, from 0 [default: the innermost of your own code]
    #[arg(long, value_name = "N")]
    frame: Option<usize>,
    /// Show every frame of every thread, and long values whole
    #[arg(long)]
    full: bool,
    /// Write one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    travel: TravelOptions,
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    conclude(show(&arguments))
}

fn show(arguments: &Arguments) -> anyhow::Result<()> {
    let &Arguments { ref when, ref expressions, thread, frame, full, json, .. } = arguments;
    let detail = match (full, json) {
        (true, _) => Detail::Full,
        (false, true) => Detail::Usual,
        (false, false) => Detail::Brief,
    };
    let state = progress::show_during(|progress| {
        let mut session = arguments.travel.open(&arguments.trace, Some(when), progress)?;
        State::read(&mut session, &Question { when, expressions, thread, frame }, detail, progress)
    })?;
    print_remarks(&state.remarks);
    match json {
        true => terminal::print_json(&state),
        false => terminal::print(report::Report { state: &state, is_full: full }),
    }
}
