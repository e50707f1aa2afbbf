//! `ttd why`: where a value came from, or what led to a moment.

use schemars::JsonSchema;
use serde::Serialize;
use ttd_analysis::dataflow::slice::{
    self, Budget, Dependence, InputOrigin, SliceExplanation, StepEffect,
};
use ttd_replayer::recording::Recording;
use ttd_replayer::session::{Session, When};
use ttd_text::Untrusted;
use ttd_trace_format::{Position, Span, Stream};

use super::blocks::Block;
use super::failure_findings::FailureFinding;
use super::{AsText, Failure, Location, NamedValues, Question, Remark};
use crate::{Progress, ThreadNumbers};

/// What a value or a moment depended on.
#[derive(Serialize, JsonSchema)]
pub struct Answer {
    pub position: AsText<Position>,
    #[serde(flatten)]
    pub location: Location,
    pub failure: Option<Failure>,
    /// What was asked about, such as `n` or `the divisor`. Null if only the moment was.
    pub subject: Option<Untrusted>,
    pub value: Option<Untrusted>,
    /// If the value is a pointer to the heap, the blocks that it leads into.
    pub blocks: Vec<Block>,
    /// Heap errors and races, if the question is about the failure itself.
    pub findings: Vec<FailureFinding>,
    /// The last write first.
    pub chain: Vec<Step>,
    /// The nearest branches that led there, if the chain lacks them.
    pub conditions: Vec<Step>,
    /// Every line that it depended on, the nearest first.
    pub slice: Vec<SlicedLine>,
    /// The most direct first.
    pub inputs: Vec<Input>,
    /// False if the budget ran out, so that lines and inputs may be missing.
    pub complete: bool,
    /// True if the trail goes on into the time before a recording that starts late.
    pub leaves_recording: bool,
    #[serde(skip)]
    pub program: Untrusted,
    #[serde(skip)]
    pub thread: usize,
    /// The text of the moment's line.
    #[serde(skip)]
    pub source: Option<Untrusted>,
    /// The first loop that was followed no further.
    #[serde(skip)]
    pub cut_at: Location,
    #[serde(skip)]
    pub remarks: Vec<Remark>,
}

/// One time that a line ran.
#[derive(Serialize, JsonSchema)]
pub struct Step {
    pub position: AsText<Position>,
    #[serde(flatten)]
    pub location: Location,
    /// For a branch, `taken` or `not taken`.
    pub value: Option<Untrusted>,
    /// The variable that it set, or `$return`.
    pub name: Option<Untrusted>,
    /// Of a result.
    #[serde(rename = "type")]
    pub type_name: Option<Untrusted>,
    pub kind: StepKind,
    /// `value`, `address`, `skipped` or `control`: the weakest link between it and the question.
    pub by: &'static str,
    /// Other variables that the line names.
    pub operands: NamedValues,
    /// The text of the line.
    pub source: Option<Untrusted>,
    pub thread: usize,
    /// A phrase such as `set n = 3`.
    #[serde(skip)]
    pub outcome: Untrusted,
    #[serde(skip)]
    pub route: Dependence,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StepKind {
    Write,
    Branch,
}

#[derive(Serialize, JsonSchema)]
pub struct SlicedLine {
    pub position: AsText<Position>,
    #[serde(flatten)]
    pub location: Location,
    /// The fewest steps from line to line that lead to it from the question.
    pub distance: u32,
    pub by: &'static str,
}

/// Bytes that came from outside the program.
#[derive(Serialize, JsonSchema)]
pub struct Input {
    /// `arg:N`, `env:NAME`, `file:PATH`, `stdin`, `fd:N`, `call:NAME` or `shared`.
    pub source: Untrusted,
    pub offset: u64,
    pub length: u64,
    pub by: &'static str,
    #[serde(skip)]
    pub origin: InputOrigin,
    #[serde(skip)]
    pub route: Dependence,
    /// The first of the bytes.
    #[serde(skip)]
    pub preview: Vec<u8>,
    /// Whether the way to it is too indirect to be worth showing unasked.
    #[serde(skip)]
    pub is_remote: bool,
}

/// One byte of a run's standard output or error, and the call that wrote it.
pub struct OutputByte {
    pub when: When,
    span: Span,
    subject: String,
}

impl OutputByte {
    pub fn find(recording: &Recording, stream: Stream, offset: u64) -> anyhow::Result<Self> {
        let (position, span) = slice::find_output(recording, stream, offset)?;
        let name = if stream == Stream::Error { "standard error" } else { "standard output" };
        Ok(Self { when: When::At(position), span, subject: format!("byte {offset} of {name}") })
    }
}

impl Answer {
    /// Moves the cursor to the moment, and explains `byte`, or else the first expression, or else
    /// the moment itself.
    pub fn find(
        session: &mut Session,
        question: &Question<'_>,
        byte: Option<&OutputByte>,
        budget: Budget,
        progress: &Progress,
        warn: &dyn Fn(&str),
    ) -> anyhow::Result<Self> {
        let (arrival, remarks) = question.go(session)?;
        let (frame, numbers) = (session.frame()?, ThreadNumbers::of(session));
        let (position, thread) = (session.position(), numbers.number(session.view()?.state.id));
        let at = arrival.line.or(frame.location);
        let source = at.as_ref().and_then(|at| {
            Some(session.source_at(frame.point.address, &at.file)?.line(at.line)?.trim().into())
        });
        let asked = match (byte, question.expressions.first()) {
            (Some(byte), _) => slice::SliceQuestion::Memory(byte.span),
            (None, Some(text)) => slice::SliceQuestion::Expression(text.clone()),
            (None, None) => slice::SliceQuestion::Arrival(arrival.failure.clone()),
        };
        let (blocks, findings) = match &asked {
            slice::SliceQuestion::Expression(text) => {
                (Block::of(session, text, progress)?, Vec::new())
            }
            slice::SliceQuestion::Arrival(Some(_)) => (
                Vec::new(),
                FailureFinding::all(session.recording(), position.image, progress, warn),
            ),
            _ => Default::default(),
        };
        let SliceExplanation { mut subject, mut value, chain, conditions, slice } =
            slice::why(session, &asked, budget)?;
        if let Some(byte) = byte {
            subject.clone_from(&byte.subject);
            value = Some(format!("\"{}\"", session.snapshot().read(byte.span)?.escape_ascii()));
        }
        session.snapshot().check()?;
        let steps = |steps: Vec<_>| steps.into_iter().map(|it| Step::of(it, &numbers)).collect();
        Ok(Self {
            position: AsText(position),
            location: Location::new(frame.function.as_deref(), at.as_ref()),
            failure: arrival.failure.as_ref().map(Into::into),
            subject: (!subject.is_empty()).then(|| subject.into()),
            value: value.map(Into::into),
            blocks,
            findings,
            chain: steps(chain),
            conditions: steps(conditions),
            slice: slice.lines.iter().map(SlicedLine::of).collect(),
            inputs: slice.inputs.into_iter().map(Input::of).collect(),
            complete: slice.is_whole,
            leaves_recording: slice.leaves_recording,
            program: session.recording().program_name(position.image).into(),
            thread,
            source,
            cut_at: Location::new(None, slice.cut_at.as_ref()),
            remarks,
        })
    }
}

impl Step {
    fn of(step: slice::ChainStep, numbers: &ThreadNumbers) -> Self {
        Self {
            position: AsText(step.position),
            location: Location::new(step.function.as_deref(), step.location.as_ref()),
            value: step.outcome.value().map(Into::into),
            name: step.outcome.name().map(Into::into),
            type_name: match &step.outcome {
                StepEffect::Returned { type_name, .. } => Some(type_name.into()),
                _ => None,
            },
            kind: match step.outcome {
                StepEffect::Branch { .. } => StepKind::Branch,
                _ => StepKind::Write,
            },
            by: step.route.kind(),
            operands: step.operands.into_iter().collect(),
            source: step.text.map(Into::into),
            thread: numbers.number(step.thread),
            outcome: step.outcome.to_string().into(),
            route: step.route,
        }
    }
}

impl SlicedLine {
    fn of(line: &slice::SlicedLine) -> Self {
        Self {
            position: AsText(line.position),
            location: Location::new(line.function.as_deref(), line.location.as_ref()),
            distance: line.distance,
            by: line.route.kind(),
        }
    }
}

impl Input {
    fn of(input: slice::SlicedInput) -> Self {
        let slice::SlicedInput {
            source: origin, offset, length, route, preview, is_remote, ..
        } = input;
        let (source, by) = (origin.to_string().into(), route.kind());
        Self { source, offset, length, by, origin, route, preview, is_remote }
    }
}
