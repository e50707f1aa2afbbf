//! The document of `ttd diff --json`. Scripts rely on its fields: add to them, but rename none.

use serde_json::{Value, json};
use ttd_analysis::{Cause, Comparison, Divergence, Place, Side, Subject};
use ttd_replayer::recording::describe_ending;

pub fn document(comparison: &Comparison) -> Value {
    let Comparison { failing, passing, .. } = comparison;
    let first = comparison.divergence.as_ref().map(|it| divergence(comparison, it));
    let exclusive = |subject: &Subject| -> Vec<Value> {
        subject.exclusive.iter().map(|place| location(subject, place)).collect()
    };
    let suspects = comparison.suspects.iter().map(|suspect| {
        let verdict = json!({ "score": suspect.score, "reasons": suspect.reasons });
        merge(location(failing, &suspect.place), verdict)
    });
    json!({
        "same": comparison.is_same(),
        "summary": comparison.summary(),
        "failing": run(failing),
        "passing": run(passing),
        "builds_differ": comparison.builds_differ(),
        "first_divergence": first,
        "divergences": Vec::from_iter(&first),
        "only_order_differs": comparison.differs_only_in_order,
        "only_failing": exclusive(failing),
        "only_passing": exclusive(passing),
        "suspects": Vec::from_iter(suspects),
    })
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

fn divergence(comparison: &Comparison, divergence: &Divergence) -> Value {
    // A run that never had the thread was not there by its end.
    let position =
        |side| divergence.departure(side).position.map_or("end".to_owned(), |it| it.to_string());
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
        "kind": "branch",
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
