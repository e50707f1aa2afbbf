//! `ttd try`.

use std::fmt::{self, Display, Formatter};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use ttd_debugger::documents::what_if::{MadeChange, OutputDifference, Tried, TriedEnding};
use ttd_debugger::documents::{Question, When};
use ttd_debugger::what_if::{Redirection, WhatIfOptions, try_change};
use ttd_replayer::recording::describe_ending;
use ttd_text::counted;
use ttd_trace_format::Ending;

use crate::asking::{Asking, at_terminal};
use crate::mcp::tool::{self, Page, Tool, ToolAnswer};
use crate::terminal;
use crate::terminal::{FAILING, FAINT, HEADING, PASSING, next_command, paint};
use crate::travel_arguments::{TravelOptions, conclude, tell_remarks};

const WIDEST_LINE: usize = 200;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct Arguments {
    /// The trace: FILE, FILE:N for its Nth run, or a folder
    trace: PathBuf,
    /// start, end, failure, WHERE#N, WHERE#last or a position that ttd printed. WHERE is
    /// FILE:LINE, FUNCTION or *0xADDRESS
    when: When,
    /// Give a variable, a field or an element a new value. May be given many times
    #[arg(long, value_name = "EXPR=VALUE", group = "change")]
    set: Vec<String>,
    /// Make the line's next conditional branch go the other way
    #[arg(long, group = "change", conflicts_with = "result")]
    flip: bool,
    /// Make the function return at once, with this value unless it returns nothing
    #[arg(long = "return", value_name = "VALUE", group = "change", allow_negative_numbers = true)]
    result: Option<Option<String>>,
    /// Save the changed run as a trace
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Stop a changed run after this many ticks, which are about as many branches [default: 500
    /// million, plus ten times what the recorded run had left]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    ticks: Option<u64>,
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
    conclude(try_and_report(&arguments))
}

fn try_and_report(arguments: &Arguments) -> anyhow::Result<()> {
    let tried = at_terminal(|asking| arguments.make(asking))?;
    let report = arguments.report(&tried);
    match arguments.json {
        true => terminal::print_json(&tried),
        false => terminal::print(format_args!("{report}\n{}", report.next())),
    }
}

impl Arguments {
    fn make(&self, asking: &mut Asking<'_>) -> anyhow::Result<Tried> {
        let &Self { ref trace, ref when, thread, frame, ticks, .. } = self;
        let early_return = self.result.as_ref().map(|value| Redirection::Return(value.as_deref()));
        let options = WhatIfOptions {
            assignments: &self.set,
            redirection: early_return.or(self.flip.then_some(Redirection::Flip)),
            ticks,
            output: self.output.as_deref(),
        };
        let (question, progress) =
            (Question { when, expressions: &[], thread, frame }, asking.progress);
        let tried = try_change(
            self.travel.session(trace, Some(when), asking)?,
            &question,
            &options,
            progress,
        )?;
        tell_remarks(&tried.remarks, asking);
        if tried.is_optimised && !self.set.is_empty() {
            (asking.warn)("this code is optimised, so it may go on with a copy of the old value");
        }
        Ok(tried)
    }

    fn report<'a>(&'a self, tried: &'a Tried) -> TriedReport<'a> {
        TriedReport { tried, trace: &self.trace, output: self.output.as_deref() }
    }
}

impl Tool for Arguments {
    fn answer(&self, asking: &mut Asking<'_>, _: Page) -> anyhow::Result<ToolAnswer> {
        if let Some(taken) = self.output.as_ref().filter(|it| it.exists()) {
            anyhow::bail!("{} exists already; give `output` a new name", taken.display());
        }
        let tried = self.make(asking)?;
        tool::answer(&tried, "changes", self.report(&tried))
    }
}

struct TriedReport<'a> {
    tried: &'a Tried,
    trace: &'a Path,
    output: Option<&'a Path>,
}

impl TriedReport<'_> {
    fn changes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Tried { location, position, changes, .. } = self.tried;
        let function = location.function.clone().unwrap_or("??".into());
        let place = location.short().map(|it| format!(" at {it}")).unwrap_or_default();
        let title = paint(HEADING, format!("In {function}{place}"));
        writeln!(f, "{title}  {}", paint(FAINT, position))?;
        for change in changes {
            match change {
                MadeChange::Set { expression, before, after } => {
                    writeln!(f, "  set {expression} to {after}, where it was {before}")?
                }
                MadeChange::Flip { branches: 1, .. } => writeln!(f, "  flipped the condition")?,
                MadeChange::Flip { branch, branches, column, .. } => {
                    let column = column.map(|it| format!(", at column {it}")).unwrap_or_default();
                    writeln!(f, "  flipped branch {branch} of the {branches} on this line{column}")?
                }
                MadeChange::Return { value: Some(value) } => writeln!(f, "  returned {value}")?,
                MadeChange::Return { value: None } => writeln!(f, "  returned")?,
            }
        }
        Ok(())
    }

    fn ending(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Tried { ending, status, reason, recorded, has_other_processes, .. } = self.tried;
        let subject = if *has_other_processes { "process" } else { "run" };
        let now = match (ending, status) {
            (TriedEnding::Exited, Some(status)) => describe_ending(Ending::Exited(*status)),
            (TriedEnding::Signal, Some(number)) => describe_ending(Ending::Signalled(*number)),
            _ => format!("is inconclusive: {}", reason.clone().unwrap_or("".into())).into(),
        };
        writeln!(f, "\n{}", paint(HEADING, format_args!("The changed {subject} {now}.")))?;
        match recorded.same_ending {
            true => writeln!(f, "So did the recorded one."),
            false => writeln!(f, "The recorded one {}.", describe_ending(recorded.ending)),
        }
    }

    fn difference(f: &mut Formatter<'_>, stream: &str, it: &OutputDifference) -> fmt::Result {
        writeln!(
            f,
            "\n{}",
            paint(HEADING, format_args!("{stream} differs from line {}", it.line))
        )?;
        for (label, lines, style) in
            [("recorded", &it.recorded, FAILING), ("changed", &it.changed, PASSING)]
        {
            let label = paint(style, label);
            for line in &lines.first {
                writeln!(f, "  {label:8}  {}", line.clipped(WIDEST_LINE))?;
            }
            let note = match lines.more {
                0 if lines.first.is_empty() => "(nothing)".into(),
                0 => continue,
                more => format!("… and {}", counted(more, "more line")),
            };
            writeln!(f, "  {label:8}  {}", paint(FAINT, note))?;
        }
        Ok(())
    }

    fn next(&self) -> String {
        let Some(output) = self.output.map(|it| it.as_os_str().as_bytes()) else {
            let given = std::env::args_os().skip(1).map(OsStringExt::into_vec);
            let words = ["ttd".into()].into_iter().chain(given);
            return next_command(&Vec::from_iter(words.chain(["-o".into(), "changed.ttd".into()])));
        };
        let (trace, Tried { ending, recorded, .. }) =
            (self.trace.as_os_str().as_bytes(), self.tried);
        match ending {
            TriedEnding::Inconclusive => next_command(&[b"ttd", &b"show"[..], output, b"end"]),
            TriedEnding::Signal if !recorded.same_ending => {
                next_command(&[b"ttd", &b"why"[..], output, b"failure"])
            }
            _ => next_command(&[b"ttd", &b"diff"[..], trace, output]),
        }
    }
}

impl Display for TriedReport<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.changes(f)?;
        self.ending(f)?;
        let recorded = &self.tried.recorded;
        if recorded.same_stdout && recorded.same_stderr {
            writeln!(f, "Their output is the same.")?;
        }
        for (stream, it) in ["Standard output", "Standard error"].iter().zip(&recorded.differences)
        {
            it.iter().try_for_each(|it| Self::difference(f, stream, it))?;
        }
        Ok(())
    }
}
