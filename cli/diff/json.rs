//! The document of `ttd diff --json`. Scripts rely on its fields: add to them, but rename none.

use std::collections::HashMap;

use serde_json::{Value, json};
use ttd_analysis::{
    Cause, Comparison, Destination, Diagnosis, Divergence, Error, Holder, Noise, Operand, Place,
    Region, Side, SiteId, Subject, ValueDivergence,
};
use ttd_replayer::recording::describe_ending;
use ttd_trace_format::{Position, Stream};

/// The regions that are listed without `--all`.
const MOST_REGIONS: u64 = 10_000;

pub fn document(comparison: &Diagnosis, is_full: bool) -> Result<Value, Error> {
    let Comparison { failing, passing, alignment, .. } = &**comparison;
    let (findings, mut lister) = (comparison.findings(), Lister::new(comparison));
    let regions = alignment.regions(0..if is_full { u64::MAX } else { MOST_REGIONS })?;
    let mut divergences = Vec::from_iter(regions.iter().map(|it| lister.region(it)));
    let first_value = findings.value.as_ref().map(|it| value(comparison, it));
    match divergences.first_mut().zip(comparison.divergence.as_ref()) {
        Some((first, details)) => *first = merge(first.take(), divergence(comparison, details)),
        None => divergences.extend(first_value.clone()),
    }
    let last = findings.last.as_ref().map(|last| match last.index {
        0 => divergences[0].clone(),
        _ => lister.region(last),
    });
    let exclusive = |subject: &Subject| -> Vec<Value> {
        subject.exclusive.iter().map(|place| location(subject, place)).collect()
    };
    let suspects = comparison.ranking().suspects.iter().map(|suspect| {
        let verdict = json!({ "score": suspect.score, "reasons": Vec::from_iter(suspect.reasons.iter().map(ToString::to_string)) });
        merge(location(failing, &suspect.place), verdict)
    });
    Ok(json!({
        "same": comparison.is_same(),
        "summary": comparison.summary(),
        "failing": run(failing),
        "passing": run(passing),
        "failure": findings.first_fault.as_ref().map(|it| {
            let fields = merge(location(failing, &it.place), crate::show::failure_fields(&it.failure));
            merge(fields, json!({ "position": it.position.to_string() }))
        }),
        "builds_differ": comparison.builds_differ(),
        "first_divergence": divergences.first(),
        "last_divergence": last,
        "region_count": alignment.region_count(),
        "divergences": divergences,
        "first_value_divergence": first_value,
        "output_divergence": findings.output.as_ref().map(|it| value(comparison, it)),
        "doubts": findings.doubts,
        "noise": Vec::from_iter(findings.noise.iter().map(|it| value(comparison, it))),
        "values": {
            "budget": findings.budget,
            "examined": findings.examined,
            "ran_out": findings.ran_out,
            "trouble": findings.trouble,
        },
        "only_order_differs": comparison.differs_only_in_order,
        "only_failing": exclusive(failing),
        "only_passing": exclusive(passing),
        "suspects": Vec::from_iter(suspects),
        "what_if": {
            "runs": comparison.ranking().flips,
            "inconclusive": comparison.ranking().inconclusive_flips,
        },
    }))
}

fn run(subject: &Subject) -> Value {
    let recording = &subject.recording;
    let command = recording.run().start.command.iter().map(|word| String::from_utf8_lossy(word));
    json!({
        "trace": recording.name(),
        "run": recording.run_index() + 1,
        "command": Vec::from_iter(command),
        "program": recording.program_name(subject.image),
        "process": subject.process,
        "ending": describe_ending(subject.ending),
        "statements": subject.statement_count(),
        "call": subject.call.as_ref().map(|call| json!({
            "function": call.function,
            "number": call.number,
            "count": call.count,
            "position": call.start.to_string(),
            "returned": call.has_returned(),
        })),
    })
}

fn location(subject: &Subject, place: &Place) -> Value {
    json!({
        "file": place.file(),
        "line": place.line(),
        "function": place.function,
        "text": subject.text(place),
        "changed": place.is_changed,
        "binary": place.binary.as_ref().map(|binary| binary.name()),
        "address": place.address.to_string(),
    })
}

/// A run that never had the thread, or never met the other again, was not there by its end.
fn when(position: Option<Position>) -> String {
    position.map_or("end".to_owned(), |it| it.to_string())
}

/// Many regions share a few places.
struct Lister<'a> {
    comparison: &'a Comparison,
    locations: HashMap<(Side, SiteId), Value>,
}

impl<'a> Lister<'a> {
    fn new(comparison: &'a Comparison) -> Self {
        Self { comparison, locations: HashMap::new() }
    }

    fn location(&mut self, (side, site): (Side, SiteId)) -> Value {
        let Comparison { alignment, .. } = self.comparison;
        let describe = || location(self.comparison.subject(side), &alignment.place(side, site));
        self.locations.entry((side, site)).or_insert_with(describe).clone()
    }

    fn region(&mut self, region: &Region) -> Value {
        let operands = self.comparison.findings().operands.get(&region.index).map(|operands| {
            Vec::from_iter(operands.iter().map(|Operand { name, values, differs }| {
                json!({ "name": name, "failing": values[0], "passing": values[1], "differs": differs })
            }))
        });
        let details = json!({
            "kind": "branch",
            "number": region.index + 1,
            "failing_position": when(region.starts[0]),
            "passing_position": when(region.starts[1]),
            "failing_size": region.sizes[0],
            "passing_size": region.sizes[1],
            "failing_end": when(region.ends[0]),
            "passing_end": when(region.ends[1]),
            "rejoin": region.rejoin.map(|site| self.location((Side::Failing, site))),
            "operands": operands,
        });
        merge(self.location(region.site), details)
    }
}

fn value(comparison: &Comparison, value: &ValueDivergence) -> Value {
    let (holder, name) = match &value.holder {
        Holder::Argument(name) => ("argument", name.as_str()),
        Holder::Variable(name) => ("variable", name.as_str()),
        Holder::Result => ("return", "$return"),
        Holder::Output { destination, .. } => match destination {
            Destination::Stream(Stream::Error) => ("output", "stderr"),
            Destination::Stream(_) => ("output", "stdout"),
            Destination::File { path, .. } => ("file", path.as_str()),
        },
    };
    let written = match &value.holder {
        Holder::Output { destination, offset, line } => json!({
            "offset": offset,
            "output_line": line,
            "appended": matches!(destination, Destination::File { is_appended: true, .. }),
            "stored_by": value.stored_by.as_ref().map(|it| location(&comparison.failing, it)),
        }),
        _ => Value::Null,
    };
    let details = json!({
        "kind": "value",
        "holder": holder,
        "name": name,
        "failing_value": value.values[0],
        "passing_value": value.values[1],
        "failing_position": value.positions[0].to_string(),
        "passing_position": value.positions[1].to_string(),
        "noise": value.noise.map(Noise::kind),
    });
    merge(merge(location(&comparison.failing, &value.place), details), written)
}

fn divergence(comparison: &Comparison, divergence: &Divergence) -> Value {
    let position = |side| when(divergence.departure(side).position);
    let departure = |side| {
        let (subject, departure) = (comparison.subject(side), divergence.departure(side));
        let stack = departure
            .stack
            .iter()
            .map(|frame| merge(location(subject, &frame.place), json!({ "own": frame.is_own })));
        json!({
            "way": divergence.describe_way(side),
            "next": departure.way.place().map(|place| location(subject, place)),
            "thread": departure.thread,
            "stack": Vec::from_iter(stack),
            "stack_is_cut": departure.is_stack_cut,
        })
    };
    let details = json!({
        "noise": comparison.findings().parting_noise.map(Noise::kind),
        "cause": match divergence.cause {
            Cause::Branch => "branch",
            Cause::Callback { .. } => "callback",
            Cause::End => "end",
        },
        "failing_position": position(Side::Failing),
        "passing_position": position(Side::Passing),
        "failing": departure(Side::Failing),
        "passing": departure(Side::Passing),
    });
    merge(location(comparison.subject(divergence.side), &divergence.place), details)
}

fn merge(mut object: Value, more: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut object, more) {
        fields.extend(more);
    }
    object
}
