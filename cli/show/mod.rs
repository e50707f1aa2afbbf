//! `ttd show`.

mod report;

use std::path::PathBuf;

use ttd_debugger::documents::show::{Detail, State};
use ttd_debugger::documents::{Question, When};

use self::report::Report;
use crate::asking::{Asking, at_terminal};
use crate::mcp::tool::{self, Page, Tool, ToolAnswer};
use crate::terminal;
use crate::travel_arguments::{TravelOptions, conclude, tell_remarks};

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
    let state = at_terminal(|asking| arguments.read(arguments.json, asking))?;
    match arguments.json {
        true => terminal::print_json(&state),
        false => terminal::print(Report { state: &state, is_full: arguments.full }),
    }
}

impl Arguments {
    fn read(&self, is_for_script: bool, asking: &mut Asking<'_>) -> anyhow::Result<State> {
        let &Self { ref when, ref expressions, thread, frame, full, .. } = self;
        let detail = match (full, is_for_script) {
            (true, _) => Detail::Full,
            (false, true) => Detail::Usual,
            (false, false) => Detail::Brief,
        };
        let progress = asking.progress;
        let session = self.travel.session(&self.trace, Some(when), asking)?;
        let state =
            State::read(session, &Question { when, expressions, thread, frame }, detail, progress)?;
        tell_remarks(&state.remarks, asking);
        Ok(state)
    }
}

impl Tool for Arguments {
    fn answer(&self, asking: &mut Asking<'_>, _: Page) -> anyhow::Result<ToolAnswer> {
        let state = self.read(true, asking)?;
        tool::answer(&state, "stack", Report { state: &state, is_full: self.full })
    }
}
