//! `ttd show`.

mod json;
mod report;
mod state;

use std::path::PathBuf;

use serde_json::{Value, json};
use ttd_analysis::telling_tail;
use ttd_replayer::printable;
use ttd_replayer::session::{Failure, When};
use ttd_symbols::SourceLocation;

pub use self::report::clipped;
use self::state::State;
use crate::terminal;
use crate::travel_arguments::{TravelOptions, choose_thread, clear_progress, conclude};

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace: FILE, FILE:N for its Nth run, or a folder
    trace: PathBuf,
    /// start, end, failure, WHERE#N, WHERE#last or a position that ttd printed. WHERE is
    /// FILE:LINE, FUNCTION or *0xADDRESS
    #[arg(default_value = "failure")]
    when: When,
    /// Expressions to evaluate there, such as p->next[i]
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
    let mut session = arguments.travel.open(&arguments.trace, Some(&arguments.when))?;
    let thread = choose_thread(&session, arguments.thread)?;
    let mut arrival = session.visit(&arguments.when, thread)?;
    if let Some(frame) = arguments.frame.filter(|&frame| frame != session.frame_index()) {
        session.select_frame(frame)?;
        arrival.line = None;
    }
    let state = State::read(&session, arrival, arguments)?;
    clear_progress();
    match arguments.json {
        true => terminal::print_json(&json::document(&state)),
        false => terminal::print(report::Report { state: &state, is_full: arguments.full }),
    }
}

/// The `file`, `line` and `function` of a JSON object. What is not known is null.
pub fn location_fields(
    function: Option<&str>,
    location: Option<&SourceLocation>,
) -> [(String, Value); 3] {
    [
        ("file".into(), json!(location.map(|at| &*at.file))),
        ("line".into(), json!(location.map(|at| at.line))),
        ("function".into(), json!(function)),
    ]
}

pub fn failure_fields(failure: &Failure) -> Value {
    json!({ "kind": failure.kind(), "text": failure.to_string(), "message": failure.message() })
}

/// `main.c:12` or `jiff/src/lib.rs:12`, safe to print.
pub fn short_location(location: &SourceLocation) -> String {
    format!("{}:{}", printable(telling_tail(&location.file)), location.line)
}
