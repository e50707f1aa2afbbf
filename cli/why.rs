//! `ttd why`.

use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use anyhow::ensure;
use ttd_analysis::dataflow::slice::{Budget, Dependence, InputOrigin};
use ttd_debugger::documents::why::{Answer, Input, OutputByte, Step, StepKind};
use ttd_debugger::documents::{Location, Question, When};
use ttd_text::{Untrusted, clipped, counted};
use ttd_trace_format::Stream;

use crate::asking::{Asking, at_terminal};
use crate::mcp::tool::{self, Page, Tool, ToolAnswer};
use crate::terminal::{self, FAILING, FAINT, HEADING, paint};
use crate::travel_arguments::{TravelOptions, conclude, tell_remarks};

const MOST_INPUTS: usize = 6;
const WIDEST_CODE: usize = 110;
const WIDEST_NAME: usize = 48;

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace: FILE, FILE:N for its Nth run, or a folder
    trace: PathBuf,
    /// start, end, failure, WHERE#N, WHERE#last or a position that ttd printed. WHERE is
    /// FILE:LINE, FUNCTION or *0xADDRESS
    #[arg(default_value = "failure")]
    when: When,
    /// The value to explain, such as p->next[i] [default: what led to that moment]
    #[arg(value_name = "EXPR", conflicts_with = "output")]
    expression: Option<String>,
    /// Explain a byte of output instead: stdout:OFFSET or stderr:OFFSET, counting from 0
    #[arg(long, value_name = "STREAM:OFFSET", value_parser = output_byte)]
    output: Option<(Stream, u64)>,
    /// Which thread: its number or its id. Only its hits are counted [default: the one running]
    #[arg(long, value_name = "WHICH")]
    thread: Option<u32>,
    /// Which frame of the stack, from 0 [default: the innermost of your own code]
    #[arg(long, value_name = "N")]
    frame: Option<usize>,
    /// How many million instructions may join the slice before long loops are let go
    #[arg(long, value_name = "MILLIONS", value_parser = millions, default_value = "10")]
    budget: u64,
    /// List every line of the slice, and every input
    #[arg(long)]
    full: bool,
    /// Write one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    travel: TravelOptions,
}

fn output_byte(text: &str) -> Result<(Stream, u64), String> {
    let parsed = text.trim().split_once(':').and_then(|(name, offset)| {
        let streams = [("stdout", Stream::Output), ("stderr", Stream::Error)];
        Some((streams.into_iter().find(|(known, _)| *known == name)?.1, offset.parse().ok()?))
    });
    parsed.ok_or_else(|| "write it as stdout:OFFSET or stderr:OFFSET, such as stdout:12".into())
}

fn millions(text: &str) -> Result<u64, String> {
    let number = text.trim().parse::<f64>().ok().filter(|number| *number > 0.0);
    number
        .map(|number| (number * 1e6) as u64)
        .ok_or_else(|| "give a number above 0, such as 100".into())
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    conclude(why(&arguments))
}

fn why(arguments: &Arguments) -> anyhow::Result<()> {
    let answer = at_terminal(|asking| arguments.find(asking))?;
    match arguments.json {
        true => terminal::print_json(&answer),
        false => terminal::print(WhyReport { answer: &answer, is_full: arguments.full }),
    }
}

impl Arguments {
    fn find(&self, asking: &mut Asking<'_>) -> anyhow::Result<Answer> {
        let &Self { ref trace, ref travel, thread, frame, .. } = self;
        ensure!(
            self.output.is_none() || thread.is_none(),
            "--output says which thread by itself; drop --thread"
        );
        let find =
            |(stream, offset)| OutputByte::find(&travel.peek(trace, asking)?, stream, offset);
        let byte = self.output.map(find).transpose()?;
        let when = byte.as_ref().map_or(&self.when, |byte| &byte.when);
        let question = Question { when, expressions: self.expression.as_slice(), thread, frame };
        let budget = Budget { instructions: self.budget, ..Budget::default() };
        let (progress, warn) = (asking.progress, asking.warn);
        let session = travel.session(trace, Some(when), asking)?;
        let answer = Answer::find(session, &question, byte.as_ref(), budget, progress, warn)?;
        tell_remarks(&answer.remarks, asking);
        if !answer.complete {
            let place =
                answer.cut_at.short().map(|at| format!(" in the loop at {at}")).unwrap_or_default();
            warn(&format!(
                "the budget ran out{place}, so lines and inputs may be missing; raise it with --budget"
            ));
        }
        Ok(answer)
    }
}

impl Tool for Arguments {
    fn answer(&self, asking: &mut Asking<'_>, _: Page) -> anyhow::Result<ToolAnswer> {
        let answer = self.find(asking)?;
        tool::answer(&answer, "slice", WhyReport { answer: &answer, is_full: self.full })
    }
}

struct WhyReport<'a> {
    answer: &'a Answer,
    is_full: bool,
}

fn place(location: &Location) -> String {
    let function = location.function.as_ref().map_or("??".into(), |it| it.clipped(WIDEST_NAME));
    location.short().map_or_else(|| function.clone(), |at| format!("{at} in {function}"))
}

impl WhyReport<'_> {
    fn heading(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Answer { position, location, source, failure, program, .. } = self.answer;
        if let Some(failure) = failure {
            writeln!(f, "{}", paint(FAILING.bold(), format_args!("{program} {}", failure.text)))?;
        }
        writeln!(f, "{}  {}", paint(HEADING, place(location)), paint(FAINT, position))?;
        source.iter().try_for_each(|text| writeln!(f, "    {}", text.clipped(WIDEST_CODE)))
    }

    fn step(&self, f: &mut Formatter<'_>, step: &Step) -> fmt::Result {
        let thread = match step.position.0.image == self.answer.position.0.image {
            false => ", before the fork".into(),
            true if step.thread != self.answer.thread => format!(", in thread {}", step.thread),
            true => String::new(),
        };
        let is_target = step.route == Dependence::Target && step.kind != StepKind::Branch;
        let role = match step.route {
            _ if is_target => "  (chose where it was written)",
            Dependence::Skipped if step.kind == StepKind::Branch => "  (skipped a write)",
            _ => "",
        };
        writeln!(f, "  {}{thread}{role}  {}", place(&step.location), paint(FAINT, step.position))?;
        step.source
            .iter()
            .try_for_each(|text| writeln!(f, "      {}", text.clipped(WIDEST_CODE)))?;
        let with = if step.operands.0.is_empty() { "" } else { ", with " };
        let outcome = paint(HEADING, step.outcome.clipped(WIDEST_CODE));
        writeln!(f, "      {outcome}{with}{}", clipped(&step.operands.to_string(), WIDEST_CODE))
    }

    fn chain(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Answer { subject, value, chain, conditions, inputs, complete, .. } = self.answer;
        let has_no_steps = subject.is_none() && chain.is_empty() && conditions.is_empty();
        if has_no_steps && self.answer.findings.iter().any(|it| it.leads_to_failure) {
            return Ok(());
        }
        let title = match (subject, value) {
            (None, _) => "What led here".into(),
            (Some(subject), Some(value)) => {
                format!("Why {subject} is {}", value.clipped(WIDEST_CODE))
            }
            (Some(subject), None) => format!("Where {subject} came from"),
        };
        writeln!(f, "\n{}", paint(HEADING, format_args!("{title}, latest first")))?;
        let is_written = chain.iter().any(|step| step.route == Dependence::Value);
        let is_input = inputs.iter().any(|input| input.route == Dependence::Value);
        match (subject.is_none(), is_written, is_input) {
            (.., false) if self.answer.leaves_recording => {}
            _ if has_no_steps => writeln!(f, "  No branch of your code could have avoided it.")?,
            (false, false, true) => writeln!(f, "  It is input, which no line of yours changed.")?,
            (false, false, false) if *complete => {
                writeln!(
                    f,
                    "  No line of yours wrote it: it is a constant, or the program began with it."
                )?;
            }
            _ => {}
        }
        chain.iter().try_for_each(|step| self.step(f, step))?;
        if self.answer.leaves_recording {
            writeln!(
                f,
                "  The trail leaves the recording: it also depends on what happened before that began."
            )?;
        }
        if !conditions.is_empty() {
            writeln!(f, "\n{}", paint(HEADING, "Branches on the way"))?;
        }
        conditions.iter().try_for_each(|step| self.step(f, step))
    }

    fn inputs(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let inputs = &self.answer.inputs;
        if inputs.is_empty() {
            return Ok(());
        }
        writeln!(f, "\n{}", paint(HEADING, "Input that it depends on"))?;
        let is_shown = |(index, input): &(usize, &Input)| {
            self.is_full || *index < MOST_INPUTS && !input.is_remote
        };
        let shown = Vec::from_iter(inputs.iter().enumerate().filter(is_shown));
        for (_, Input { origin, offset, length, route, preview, .. }) in &shown {
            let bytes = match length {
                1 => format!("byte {offset}"),
                _ => format!("bytes {offset} to {}", offset.saturating_add(length - 1)),
            };
            let more = if (preview.len() as u64) < *length { "..." } else { "" };
            let text = format!("{bytes}: \"{}\"{more}", preview.escape_ascii());
            let what = match origin {
                InputOrigin::Argument(number) => format!("argument {number}, {text}"),
                InputOrigin::Environment(name) => format!("${name}, {text}"),
                InputOrigin::StandardInput => format!("standard input, {text}"),
                InputOrigin::File(path) => format!("{path}, {text}"),
                InputOrigin::Descriptor(number) => format!("descriptor {number}, {text}"),
                InputOrigin::Shared => format!("shared memory at {offset:#x}"),
                InputOrigin::Call(name) => format!("what {name} returned"),
            };
            let how = match route {
                Dependence::Value => "",
                Dependence::Index | Dependence::Target => "  (chose an address)",
                Dependence::Skipped | Dependence::Control => "  (decided a branch)",
            };
            writeln!(f, "  {}{}", Untrusted::from(what), paint(FAINT, how))?;
        }
        match inputs.len() - shown.len() {
            0 => Ok(()),
            more => writeln!(f, "  and {more} more, less directly"),
        }
    }

    fn slice(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let lines = &self.answer.slice;
        let size = counted(lines.len(), "line");
        if !self.is_full {
            let hint = format!("The whole slice has {size}; --full lists them.");
            return writeln!(f, "\n{}", paint(FAINT, hint));
        }
        writeln!(f, "\n{}", paint(HEADING, format_args!("The slice: {size}, by distance")))?;
        lines.iter().try_for_each(|line| {
            let place = place(&line.location);
            let position = paint(FAINT, line.position);
            writeln!(f, "  {:>4}  {:<7}  {place}  {position}", line.distance, line.by)
        })
    }
}

impl Display for WhyReport<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.heading(f)?;
        crate::check::write_leading(f, &self.answer.findings)?;
        crate::check::write_blocks(f, &self.answer.blocks)?;
        self.chain(f)?;
        self.inputs(f)?;
        self.slice(f)
    }
}
