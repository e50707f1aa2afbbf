//! The JSON of the history commands. Times are seconds, and moments seconds since 1970.

use serde_json::{Value, json};
use ttd_history::{
    Edit, Fault, HunkId, Judgement, Level, Message, Outcome, Overview, Save, Score, Store,
};

use super::Summary;

fn seconds(milliseconds: u64) -> f64 {
    milliseconds as f64 / 1000.0
}

pub fn history(Summary { store, timeline, scores }: &Summary) -> Value {
    let ladder = Level::ladder([timeline].into_iter());
    let snapshot = |save: &Save| {
        let mut fields = snapshot(store, save);
        fields["rank"] = ladder.iter().position(|level| *level == save.level).into();
        fields
    };
    let each_test =
        timeline.faults.iter().flat_map(|each| each.tests.iter().map(|t| fault(each, t)));
    json!({
        "format": store.format(),
        "name": store.name(),
        "overview": overview(timeline.overview()),
        "levels": ladder.iter().map(Level::to_string).collect::<Value>(),
        "snapshots": timeline.saves.iter().map(snapshot).collect::<Value>(),
        "faults": each_test.collect::<Value>(),
        "analysers": scores.iter().map(score).collect::<Value>(),
    })
}

pub fn several(summaries: &[Summary]) -> Value {
    json!({
        "histories": summaries.iter().map(history).collect::<Value>(),
        "overview": overview(summaries.iter().map(|summary| summary.timeline.overview()).sum()),
    })
}

fn overview(overview: Overview) -> Value {
    json!({
        "snapshots": overview.snapshots,
        "mean_interval": overview.mean_interval().map(seconds),
        "total_time": seconds(overview.total_time),
        "active_time": seconds(overview.active_time),
    })
}

pub fn snapshot(store: &Store, save: &Save) -> Value {
    let judgement = store.judgement(save.id);
    let build = judgement.and_then(|judgement| judgement.build.as_ref());
    let changed = store.previous(save.id).map(|previous| store.differences([previous, save.id]));
    let tests = judgement.into_iter().flat_map(Judgement::tests);
    json!({
        "id": save.id,
        "time": seconds(save.time),
        "level": save.level.to_string(),
        "content": store.snapshot(save.id).ok().map(|snapshot| snapshot.content),
        "changed": changed.iter().flatten().map(|(path, _)| path.to_string()).collect::<Value>(),
        "errors": build.map(|build| build.errors_by_kind()).unwrap_or_default(),
        "passed": tests.clone().filter(|test| test.outcome == Outcome::Pass).count(),
        "failed": tests.filter(|test| test.outcome.fault().is_some()).count(),
    })
}

pub fn fault(fault: &Fault, test: &str) -> Value {
    json!({
        "id": format!("F{}", fault.number),
        "test": test,
        "kind": fault.kind.to_string(),
        "introduced": fault.introduced,
        "removed": fault.removed,
        "first_seen": fault.first,
        "last_good": fault.last_good,
        "test_dropped": fault.was_dropped,
        "lived": seconds(fault.lived),
    })
}

pub fn message(message: &Message) -> Value {
    json!({"file": message.file, "line": message.line, "text": message.text, "rule": message.rule})
}

fn score(score: &Score) -> Value {
    let found =
        score.found.iter().map(|(n, by)| json!({"fault": format!("F{n}"), "warning": message(by)}));
    let alarms =
        score.false_alarms.iter().map(|(id, by)| json!({"save": id, "warning": message(by)}));
    json!({
        "name": score.name,
        "found": score.found.len(),
        "missed": score.missed.len(),
        "false_alarms": score.false_alarms.len(),
        "saves": score.saves,
        "failures": score.failures,
        "found_faults": found.collect::<Value>(),
        "missed_faults": score.missed.iter().map(|n| format!("F{n}")).collect::<Value>(),
        "false_warnings": alarms.collect::<Value>(),
    })
}

pub fn hunks(edit: &Edit, hunks: &[HunkId]) -> Value {
    let hunk = |&(file, hunk): &HunkId| {
        let file = &edit.files[file];
        let [old, new] = &file.hunks[hunk];
        json!({
            "file": file.path.to_string(),
            "old_line": old.start + 1,
            "line": new.start + 1,
            "removed": file.text(0, old.clone()),
            "added": file.text(1, new.clone()),
        })
    };
    hunks.iter().map(hunk).collect()
}
