//! `ttd calls`.

use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use ttd_debugger::documents::calls::{Call, Calls, DEEPEST};
use ttd_debugger::documents::{Question, When};
use ttd_text::clipped;

use crate::asking::{Asking, at_terminal};
use crate::mcp::tool::{self, Page, Tool, ToolAnswer};
use crate::terminal::{self, FAILING, FAINT, HEADING, paint};
use crate::travel_arguments::{TravelOptions, conclude};

const WIDEST_NAME: usize = 80;
const WIDEST_ARGUMENTS: usize = 160;

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace: FILE, FILE:N for its Nth run, or a folder
    trace: PathBuf,
    /// A moment within the call: start, end, failure, WHERE#N, WHERE#last or a position that ttd printed
    #[arg(default_value = "main#1")]
    when: When,
    /// How many levels of calls to list below it
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(..=DEEPEST as i64))]
    depth: u8,
    /// Stop after this many calls
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    first: u32,
    /// Which thread: its number or its id. Only its hits are counted [default: the one running]
    #[arg(long, value_name = "WHICH")]
    thread: Option<u32>,
    /// Which frame of the stack, from 0 [default: the innermost of your own code]
    #[arg(long, value_name = "N")]
    frame: Option<usize>,
    /// Write one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    travel: TravelOptions,
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    conclude(at_terminal(|asking| arguments.list(asking)).and_then(|calls| match arguments.json {
        true => terminal::print_json(&calls),
        false => terminal::print(report(&calls)),
    }))
}

impl Arguments {
    fn list(&self, asking: &mut Asking<'_>) -> anyhow::Result<Calls> {
        let &Self { ref when, thread, frame, depth, first, .. } = self;
        let session = self.travel.session(&self.trace, Some(when), asking)?;
        let question = Question { when, expressions: &[], thread, frame };
        let calls = Calls::read(session, &question, depth.into(), first as usize)?;
        if !calls.complete {
            (asking.warn)(&format!(
                "only the first {first} calls are listed; lower --depth, ask about a later call, or raise --first"
            ));
        }
        Ok(calls)
    }
}

impl Tool for Arguments {
    fn answer(&self, asking: &mut Asking<'_>, _: Page) -> anyhow::Result<ToolAnswer> {
        let calls = self.list(asking)?;
        tool::answer(&calls, "calls", report(&calls))
    }
}

fn report(calls: &Calls) -> impl Display {
    fmt::from_fn(|f| calls.calls.iter().try_for_each(|call| write_call(f, call, 0, calls.complete)))
}

fn write_call(f: &mut Formatter<'_>, call: &Call, level: usize, is_complete: bool) -> fmt::Result {
    let name = call.location.function.as_ref().map_or("??".into(), |it| it.clipped(WIDEST_NAME));
    let arguments = clipped(&call.arguments.to_string(), WIDEST_ARGUMENTS);
    write!(f, "{:indent$}{}({arguments})", "", paint(HEADING, name), indent = 2 * level)?;
    match &call.result {
        Some(result) => write!(f, " = {result}")?,
        None if !call.returned && is_complete => {
            write!(f, " {}", paint(FAILING, "did not return"))?
        }
        None => {}
    }
    writeln!(
        f,
        "  {}",
        paint(
            FAINT,
            format_args!("{}  {}", call.location.short().unwrap_or_default(), call.position)
        )
    )?;
    call.calls.iter().try_for_each(|call| write_call(f, call, level + 1, is_complete))
}
