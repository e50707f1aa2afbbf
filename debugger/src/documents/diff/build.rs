//! From a diagnosis to its document.

use rustc_hash::FxHashMap;
use ttd_analysis::{
    ComparedRun, Comparison, Error, Holder, Noise, Place, Region, Side, SiteId, StepSubject,
    WriteDestination,
};
use ttd_replayer::recording::describe_ending;
use ttd_text::Untrusted;
use ttd_trace_format::{Position, Stream};

use super::{
    BranchDivergence, Call, Cause, Departure, Details, Diff, Divergence, FirstFault, Frame,
    HolderKind, Operand, Run, Statement, Suspect, TwoTests, ValueDivergence, ValueSearch, WhatIf,
    Written,
};
use crate::diagnosis::CheckedDiagnosis;
use crate::documents::fields::untrusted;
use crate::documents::{AsText, Failure};

/// The regions that are listed unless all are asked for.
const MOST_REGIONS: u64 = 10_000;

impl Diff {
    pub fn of(checked: &CheckedDiagnosis, lists_all: bool) -> Result<Self, Error> {
        let diagnosis = &checked.diagnosis;
        let comparison: &Comparison = diagnosis;
        let Comparison { failing, passing, alignment, .. } = comparison;
        let (observations, ranking) = (comparison.observations(), diagnosis.ranking());
        let mut lister = Lister { comparison, statements: FxHashMap::default() };
        let regions = alignment.regions(0..if lists_all { u64::MAX } else { MOST_REGIONS })?;
        let mut divergences = Vec::from_iter(regions.iter().map(|it| lister.region(it)));
        let value = |it| value_divergence(comparison, it);
        let first_value_divergence = observations.value.as_ref().map(value);
        if divergences.is_empty() || comparison.divergence.is_none() {
            divergences.extend(first_value_divergence.clone());
        }
        let exclusive = |subject: &ComparedRun| {
            subject.exclusive.iter().map(|place| statement(subject, place)).collect()
        };
        let suspect = |it: &ttd_analysis::Suspect| Suspect::at(statement(failing, &it.place), it);
        let suspects = ranking.suspects.iter().map(suspect);
        Ok(Self {
            same: comparison.is_same(),
            summary: comparison.summary().into(),
            failing: run(failing),
            passing: run(passing),
            failure: observations.first_fault.as_ref().map(|fault| {
                let Failure { kind, text, message } = (&fault.failure).into();
                let statement = Statement { text: Some(text), ..statement(failing, &fault.place) };
                FirstFault { statement, kind, message, position: AsText(fault.position) }
            }),
            findings: checked.findings.clone(),
            builds_differ: comparison.builds_differ(),
            two_tests: comparison.two_tests.as_ref().map(|tests| TwoTests {
                failing_calls: tests.calls[Side::Failing],
                passing_calls: tests.calls[Side::Passing],
                matched_calls: tests.matched_calls,
                unmatched_last_call: tests.unmatched_last_call.as_ref().map(Into::into),
            }),
            first_divergence: divergences.first().cloned(),
            last_divergence: observations.last.as_ref().map(|last| lister.region(last)),
            region_count: alignment.region_count(),
            divergences,
            first_value_divergence,
            output_divergence: observations.output.as_ref().map(value),
            doubts: untrusted(&observations.doubts),
            noise: observations.noise.iter().map(value).collect(),
            values: ValueSearch {
                budget: observations.budget,
                examined: observations.examined,
                ran_out: observations.ran_out,
                trouble: observations.trouble.as_ref().map(Into::into),
            },
            only_order_differs: comparison.differs_only_in_order,
            only_failing: exclusive(failing),
            only_passing: exclusive(passing),
            confidence: ranking.confidence.into(),
            advice: untrusted(&ranking.advice),
            chain: ranking.chain.iter().map(|step| causal_step(comparison, step)).collect(),
            suspects: suspects.collect(),
            what_if: WhatIf { runs: ranking.what_if_runs, inconclusive: ranking.inconclusive_runs },
        })
    }
}

impl Suspect {
    pub(crate) fn at(statement: Statement, suspect: &ttd_analysis::Suspect) -> Self {
        Self {
            statement,
            score: suspect.score,
            fix: suspect.fix.as_ref().map(|fix| fix.to_string().into()),
            ochiai: suspect.ochiai,
            evidence: suspect.evidence.iter().copied().collect(),
            reasons: untrusted(suspect.reasons.iter().map(ToString::to_string)),
        }
    }
}

impl From<ttd_analysis::Confidence> for super::Confidence {
    fn from(confidence: ttd_analysis::Confidence) -> Self {
        match confidence {
            ttd_analysis::Confidence::High => Self::High,
            ttd_analysis::Confidence::Medium => Self::Medium,
            ttd_analysis::Confidence::Low => Self::Low,
        }
    }
}

impl Statement {
    pub(crate) fn at(place: &Place, text: Option<String>) -> Self {
        Self {
            location: place.into(),
            text: text.map(Into::into),
            changed: place.is_changed,
            binary: place.binary.as_ref().map(|binary| binary.name().into()),
            address: place.address.to_string(),
        }
    }
}

fn causal_step(comparison: &Comparison, step: &ttd_analysis::CausalStep) -> super::CausalStep {
    use super::CausalStepKind as Kind;
    let (kind, name) = match &step.subject {
        StepSubject::Variable(name) => (Kind::Variable, Some(name.into())),
        StepSubject::Branch => (Kind::Branch, None),
        StepSubject::Output => (Kind::Output, None),
        StepSubject::Ending => (Kind::Ending, None),
    };
    let [failing_value, mended_value] = step.values.each_ref().map(Into::into);
    let (statement, position) =
        (statement(&comparison.failing, &step.place), AsText(step.position));
    super::CausalStep { statement, position, kind, name, failing_value, mended_value }
}

fn run(subject: &ComparedRun) -> Run {
    let recording = &subject.recording;
    Run {
        trace: recording.name().into(),
        run: recording.run_index() + 1,
        command: recording.run().start.command.iter().map(Untrusted::from_bytes).collect(),
        program: recording.program_name(subject.image).into(),
        process: subject.process,
        ending: describe_ending(subject.ending).into(),
        statements: subject.statement_count(),
        call: subject.call.as_ref().map(|call| Call {
            function: call.function.as_str().into(),
            number: call.number,
            count: call.count,
            position: AsText(call.start),
            returned: call.has_returned(),
        }),
    }
}

fn statement(subject: &ComparedRun, place: &Place) -> Statement {
    Statement::at(place, subject.text(place))
}

/// A run that never had the thread, or never met the other again, was not there by its end.
fn when(position: Option<Position>) -> String {
    position.map_or("end".to_owned(), |it| it.to_string())
}

/// Many regions share a few statements.
struct Lister<'a> {
    comparison: &'a Comparison,
    statements: FxHashMap<(Side, SiteId), Statement>,
}

impl Lister<'_> {
    fn statement(&mut self, (side, site): (Side, SiteId)) -> Statement {
        let comparison = self.comparison;
        let read = || statement(comparison.subject(side), &comparison.alignment.place(side, site));
        self.statements.entry((side, site)).or_insert_with(read).clone()
    }

    fn region(&mut self, region: &Region) -> Divergence {
        let comparison = self.comparison;
        let operand = |it: &ttd_analysis::BranchOperand| Operand {
            name: it.name.clone(),
            failing: it.values[Side::Failing].clone(),
            passing: it.values[Side::Passing].clone(),
            differs: it.differs,
        };
        let operands = comparison.observations().operands.get(&region.index);
        let first = comparison.divergence.as_ref().filter(|_| region.index == 0);
        let start =
            |side| when(first.map_or(region.starts[side], |it| it.departure(side).position));
        Divergence::Branch(Box::new(BranchDivergence {
            statement: match first {
                Some(first) => statement(comparison.subject(first.side), &first.place),
                None => self.statement(region.site),
            },
            number: region.index + 1,
            failing_position: start(Side::Failing),
            passing_position: start(Side::Passing),
            failing_size: region.sizes[Side::Failing],
            passing_size: region.sizes[Side::Passing],
            failing_end: when(region.ends[Side::Failing]),
            passing_end: when(region.ends[Side::Passing]),
            rejoin: region.rejoin.map(|site| self.statement((Side::Failing, site))),
            operands: operands.map(|operands| operands.iter().map(operand).collect()),
            details: first.map(|first| details(comparison, first)),
        }))
    }
}

fn details(comparison: &Comparison, divergence: &ttd_analysis::Divergence) -> Details {
    let departure = |side| {
        let (subject, departure) = (comparison.subject(side), divergence.departure(side));
        let frames = departure.stack.iter();
        Departure {
            way: divergence.describe_way(side).into(),
            next: departure.way.place().map(|place| statement(subject, place)),
            thread: departure.thread.map(|thread| thread.0),
            stack: frames
                .map(|it| Frame { statement: statement(subject, &it.place), own: it.is_own })
                .collect(),
            stack_is_cut: departure.is_stack_cut,
        }
    };
    Details {
        noise: comparison.observations().parting_noise.map(Noise::kind),
        cause: match divergence.cause {
            ttd_analysis::DivergenceCause::Branch => Cause::Branch,
            ttd_analysis::DivergenceCause::Callback { .. } => Cause::Callback,
            ttd_analysis::DivergenceCause::End => Cause::End,
        },
        failing: departure(Side::Failing),
        passing: departure(Side::Passing),
    }
}

fn value_divergence(comparison: &Comparison, value: &ttd_analysis::ValueDivergence) -> Divergence {
    let (holder, name) = match &value.holder {
        Holder::Argument(name) => (HolderKind::Argument, name.raw()),
        Holder::Variable(name) => (HolderKind::Variable, name.raw()),
        Holder::Result => (HolderKind::Return, "$return"),
        Holder::Output { destination, .. } => match destination {
            WriteDestination::Stream(Stream::Error) => (HolderKind::Output, "stderr"),
            WriteDestination::Stream(_) => (HolderKind::Output, "stdout"),
            WriteDestination::File { path, .. } => (HolderKind::File, path.as_str()),
        },
    };
    let written = match &value.holder {
        Holder::Output { destination, offset, line } => Some(Written {
            offset: *offset,
            output_line: *line,
            appended: matches!(destination, WriteDestination::File { is_appended: true, .. }),
            stored_by: value.stored_by.as_ref().map(|it| statement(&comparison.failing, it)),
        }),
        _ => None,
    };
    Divergence::Value(Box::new(ValueDivergence {
        statement: statement(&comparison.failing, &value.place),
        holder,
        name: name.into(),
        failing_value: value.values[Side::Failing].clone(),
        passing_value: value.values[Side::Passing].clone(),
        failing_position: AsText(value.positions[Side::Failing]),
        passing_position: AsText(value.positions[Side::Passing]),
        noise: value.noise.map(Noise::kind),
        written,
    }))
}
