//! `ttd show`.

mod json;
mod report;
mod state;

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Value, json};
use ttd_analysis::telling_tail;
use ttd_text::printable;
use ttd_replayer::session::{Failure, Session, When};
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
    /// Expressions to evaluate there, such as p->next[i]. With $return, the moment is the return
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
    let arrival =
        session.visit_for(&arguments.expressions, &arguments.when, thread, arguments.frame)?;
    explain_frames(&session)?;
    let state = State::read(&session, arrival, arguments)?;
    clear_progress();
    match arguments.json {
        true => terminal::print_json(&json::document(&state)),
        false => terminal::print(report::Report { state: &state, is_full: arguments.full }),
    }
}

/// Says where the frames at the cursor are not what the user would take them for.
pub fn explain_frames(session: &Session) -> anyhow::Result<()> {
    const MOST_FRAMES: usize = 64;
    let (view, program) = (session.view()?, session.snapshot().program());
    let frames = view.frames().take(session.frame_index() + MOST_FRAMES);
    let own = frames.filter(|frame| session.is_own(frame));
    let folded =
        BTreeSet::from_iter(own.filter_map(|frame| program.folded_at(frame.point.address)));
    clear_progress();
    folded.into_iter().for_each(terminal::warn);
    if let Some(exit) = session.frame()?.point.returned_from {
        let name = program.frames_at(exit).pop().and_then(|frame| frame.function);
        terminal::note(format_args!(
            "{} ended in a tail call, so this is its caller, just after the return",
            name.as_deref().unwrap_or("the function")
        ));
    }
    Ok(())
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
