//! `ttd why`.

use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use anyhow::ensure;
use serde_json::{Map, Value, json};
use ttd_analysis::dataflow::slice::{
    self, Budget, Explanation, Input, Link, Outcome, Question, SlicedLine, Source, Step,
};
use ttd_text::{counted, printable};
use ttd_replayer::session::{Failure, Session, When};
use ttd_symbols::SourceLocation;
use ttd_trace_format::{Position, Stream, ThreadId};

use crate::show::{clipped, location_fields, short_location};
use crate::terminal::{self, FAILING, FAINT, HEADING, paint};
use crate::travel_arguments::{
    TravelOptions, choose_thread, clear_progress, conclude, thread_number,
};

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

/// The moment that is asked about.
struct Moment {
    position: Position,
    function: Option<String>,
    location: Option<SourceLocation>,
    text: Option<String>,
    thread: ThreadId,
    failure: Option<Failure>,
}

fn why(arguments: &Arguments) -> anyhow::Result<()> {
    let Arguments { trace, travel, .. } = arguments;
    let mut byte = None;
    let when = match arguments.output {
        Some((stream, offset)) => {
            ensure!(
                arguments.thread.is_none(),
                "--output says which thread by itself; drop --thread"
            );
            let (position, span) = slice::find_output(&travel.peek(trace)?, stream, offset)?;
            byte = Some(span);
            When::At(position)
        }
        None => arguments.when.clone(),
    };
    let mut session = travel.open(trace, Some(&when))?;
    let thread = choose_thread(&session, arguments.thread)?;
    let arrival =
        session.visit_for(arguments.expression.as_slice(), &when, thread, arguments.frame)?;
    crate::show::explain_frames(&session)?;
    let frame = session.frame()?;
    let location = arrival.line.or(frame.location);
    let text = location.as_ref().and_then(|at| {
        Some(session.source_at(frame.point.address, &at.file)?.line(at.line)?.trim().to_owned())
    });
    let (position, thread, failure) =
        (session.position(), session.view()?.state.id, arrival.failure);
    let moment = Moment { position, function: frame.function, location, text, thread, failure };

    let question = match (byte, &arguments.expression) {
        (Some(span), _) => Question::Memory(span),
        (None, Some(text)) => Question::Expression(text.clone()),
        (None, None) => Question::Arrival(moment.failure.clone()),
    };
    let budget = Budget { instructions: arguments.budget, ..Budget::default() };
    let mut explanation = slice::why(&mut session, &question, budget)?;
    if let Some((span, (stream, offset))) = byte.zip(arguments.output) {
        let name = if stream == Stream::Error { "standard error" } else { "standard output" };
        explanation.subject = format!("byte {offset} of {name}");
        explanation.value = Some(format!("\"{}\"", session.snapshot().read(span)?.escape_ascii()));
    }
    clear_progress();
    if !explanation.slice.is_whole {
        let place = explanation
            .slice
            .cut_at
            .as_ref()
            .map(|at| format!(" in the loop at {}", short_location(at)));
        terminal::warn(format_args!(
            "the budget ran out{}, so lines and inputs may be missing; raise it with --budget",
            place.unwrap_or_default()
        ));
    }
    let report = Report { session: &session, moment, explanation, is_full: arguments.full };
    if arguments.json { terminal::print_json(&report.document()) } else { terminal::print(report) }
}

struct Report<'a> {
    session: &'a Session,
    moment: Moment,
    explanation: Explanation,
    is_full: bool,
}

fn located(
    position: Position,
    function: Option<&str>,
    location: Option<&SourceLocation>,
    rest: Value,
) -> Value {
    let mut fields = Map::from_iter([("position".into(), json!(position.to_string()))]);
    fields.extend(location_fields(function, location));
    fields.extend(
        rest.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), value.clone())),
    );
    fields.into()
}

fn is_branch(step: &Step) -> bool {
    matches!(step.outcome, Outcome::Branch { .. })
}

fn place(function: Option<&str>, location: Option<&SourceLocation>) -> String {
    let function = clipped(function.unwrap_or("??"), WIDEST_NAME);
    location.map_or_else(|| function.clone(), |at| format!("{} in {function}", short_location(at)))
}

/// Scripts rely on its fields: add to them, but rename none.
impl Report<'_> {
    fn document(&self) -> Value {
        let Moment { position, function, location, failure, .. } = &self.moment;
        let Explanation { subject, value, chain, conditions, slice } = &self.explanation;
        let step = |step: &Step| {
            let rest = json!({
                "value": step.outcome.value(),
                "name": step.outcome.name(),
                "type": match &step.outcome {
                    Outcome::Returned { type_name, .. } => Some(type_name),
                    _ => None,
                },
                "kind": if is_branch(step) { "branch" } else { "write" },
                "by": step.route.kind(),
                "operands": Value::from_iter(step.operands.iter().cloned()),
                "source": step.text,
                "thread": thread_number(self.session, step.thread),
            });
            located(step.position, step.function.as_deref(), step.location.as_ref(), rest)
        };
        let line = |line: &SlicedLine| {
            let rest = json!({ "distance": line.distance, "by": line.route.kind() });
            located(line.position, line.function.as_deref(), line.location.as_ref(), rest)
        };
        let input = |input: &Input| {
            json!({
                "source": input.source.to_string(),
                "offset": input.offset,
                "length": input.length,
                "by": input.route.kind(),
            })
        };
        let rest = json!({
            "failure": failure.as_ref().map(crate::show::failure_fields),
            "subject": Some(subject).filter(|subject| !subject.is_empty()),
            "value": value,
            "chain": Value::from_iter(chain.iter().map(step)),
            "conditions": Value::from_iter(conditions.iter().map(step)),
            "slice": Value::from_iter(slice.lines.iter().map(line)),
            "inputs": Value::from_iter(slice.inputs.iter().map(input)),
            "complete": slice.is_whole,
        });
        located(*position, function.as_deref(), location.as_ref(), rest)
    }
}

impl Report<'_> {
    fn heading(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Moment { position, function, location, text, failure, .. } = &self.moment;
        if let Some(failure) = failure {
            let program = self.session.recording().program_name(position.image);
            writeln!(f, "{}", paint(FAILING.bold(), format_args!("{program} {failure}")))?;
        }
        let place = place(function.as_deref(), location.as_ref());
        writeln!(f, "{}  {}", paint(HEADING, place), paint(FAINT, position))?;
        text.iter().try_for_each(|text| writeln!(f, "    {}", clipped(text, WIDEST_CODE)))
    }

    fn step(&self, f: &mut Formatter<'_>, step: &Step) -> fmt::Result {
        let thread = match (
            step.position.image == self.moment.position.image,
            step.thread == self.moment.thread,
        ) {
            (false, _) => ", before the fork".into(),
            (true, false) => format!(", in thread {}", thread_number(self.session, step.thread)),
            (true, true) => String::new(),
        };
        let is_target = step.route == Link::Target && !is_branch(step);
        let role = if is_target { "  (chose where it was written)" } else { "" };
        let place = place(step.function.as_deref(), step.location.as_ref());
        writeln!(f, "  {place}{thread}{role}  {}", paint(FAINT, step.position))?;
        step.text
            .iter()
            .try_for_each(|text| writeln!(f, "      {}", clipped(text, WIDEST_CODE)))?;
        let outcome = step.outcome.to_string();
        let operands: Vec<_> =
            step.operands.iter().map(|(name, value)| format!("{name} = {value}")).collect();
        let with = if operands.is_empty() { "" } else { ", with " };
        let outcome = paint(HEADING, clipped(&outcome, WIDEST_CODE));
        writeln!(f, "      {outcome}{with}{}", clipped(&operands.join(", "), WIDEST_CODE))
    }

    fn chain(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Explanation { subject, value, chain, conditions, slice } = &self.explanation;
        let subject = printable(subject);
        let title = match value {
            _ if subject.is_empty() => "What led here".into(),
            Some(value) => format!("Why {subject} is {}", clipped(value, WIDEST_CODE)),
            None => format!("Where {subject} came from"),
        };
        writeln!(f, "\n{}", paint(HEADING, format_args!("{title}, latest first")))?;
        let is_written = chain.iter().any(|step| step.route == Link::Value);
        let is_input = slice.inputs.iter().any(|input| input.route == Link::Value);
        match (subject.is_empty(), is_written, is_input) {
            (true, ..) if chain.is_empty() => {
                writeln!(f, "  No branch of your code could have avoided it.")?
            }
            (false, false, true) => writeln!(f, "  It is input, which no line of yours changed.")?,
            (false, false, false) if slice.is_whole => {
                writeln!(
                    f,
                    "  No line of yours wrote it: it is a constant, or the program began with it."
                )?;
            }
            _ => {}
        }
        chain.iter().try_for_each(|step| self.step(f, step))?;
        if !conditions.is_empty() {
            writeln!(f, "\n{}", paint(HEADING, "Branches on the way"))?;
        }
        conditions.iter().try_for_each(|step| self.step(f, step))
    }

    fn inputs(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let inputs = &self.explanation.slice.inputs;
        if inputs.is_empty() {
            return Ok(());
        }
        writeln!(f, "\n{}", paint(HEADING, "Input that it depends on"))?;
        let near = inputs.iter().take(MOST_INPUTS).filter(|input| !input.is_remote).count();
        let shown = if self.is_full { inputs.len() } else { near };
        for Input { source, offset, length, route, preview, .. } in inputs.iter().take(shown) {
            let bytes = match length {
                1 => format!("byte {offset}"),
                _ => format!("bytes {offset} to {}", offset.saturating_add(length - 1)),
            };
            let more = if (preview.len() as u64) < *length { "..." } else { "" };
            let text = format!("{bytes}: \"{}\"{more}", preview.escape_ascii());
            let what = match source {
                Source::Argument(number) => format!("argument {number}, {text}"),
                Source::Environment(name) => format!("${name}, {text}"),
                Source::StandardInput => format!("standard input, {text}"),
                Source::File(path) => format!("{path}, {text}"),
                Source::Descriptor(number) => format!("descriptor {number}, {text}"),
                Source::Shared => format!("shared memory at {offset:#x}"),
                Source::Call(name) => format!("what {name} returned"),
            };
            let how = match route {
                Link::Value => "",
                Link::Index | Link::Target => "  (chose an address)",
                Link::Control => "  (decided a branch)",
            };
            writeln!(f, "  {what}{}", paint(FAINT, how))?;
        }
        match inputs.len().saturating_sub(shown) {
            0 => Ok(()),
            more => writeln!(f, "  and {more} more, less directly"),
        }
    }

    fn slice(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let lines = &self.explanation.slice.lines;
        let size = counted(lines.len(), "line");
        if !self.is_full {
            let hint = format!("The whole slice has {size}; --full lists them.");
            return writeln!(f, "\n{}", paint(FAINT, hint));
        }
        writeln!(f, "\n{}", paint(HEADING, format_args!("The slice: {size}, by distance")))?;
        lines.iter().try_for_each(|line| {
            let place = place(line.function.as_deref(), line.location.as_ref());
            let position = paint(FAINT, line.position);
            writeln!(f, "  {:>4}  {:<7}  {place}  {position}", line.distance, line.route.kind())
        })
    }
}

impl Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.heading(f)?;
        self.chain(f)?;
        self.inputs(f)?;
        self.slice(f)
    }
}
