//! From a history's store to its documents.

use ttd_history::{
    Error, HunkId, Judgement, Level, SaveEdit, SaveTimeline, Score, Store, TestOutcome,
};

use super::{
    AnalyserScore, Analysis, Build, BuildError, FalseWarning, Fault, FaultDiff, FoundFault,
    History, Hunk, Listing, Message, Overview, RankedSave, Save, SaveDetails, Summary, Test,
};
use crate::documents::fields::untrusted;

fn seconds(milliseconds: u64) -> f64 {
    milliseconds as f64 / 1000.0
}

impl Summary {
    pub fn of(store: Store) -> Result<Self, Error> {
        let timeline = SaveTimeline::of(&store);
        Ok(Self { scores: Score::all(&store, &timeline)?, store, timeline })
    }
}

impl Listing {
    pub fn of(summaries: &[Summary]) -> Self {
        match summaries {
            [one] => Self::One(History::of(one)),
            _ => Self::Several {
                histories: summaries.iter().map(History::of).collect(),
                overview: Overview::of(summaries.iter().map(|it| it.timeline.overview()).sum()),
            },
        }
    }
}

impl History {
    fn of(Summary { store, timeline, scores }: &Summary) -> Self {
        let levels_in_order = Level::levels_in_order([timeline].into_iter());
        let saves = timeline.saves.iter().map(|save| RankedSave {
            save: Save::of(store, save),
            rank: levels_in_order.iter().position(|level| *level == save.level),
        });
        let faults = timeline.faults.iter();
        Self {
            format: store.format(),
            name: store.name(),
            overview: Overview::of(timeline.overview()),
            levels: levels_in_order.iter().map(Level::name).collect(),
            snapshots: saves.collect(),
            faults: faults.flat_map(|it| it.tests.iter().map(|test| Fault::of(it, test))).collect(),
            analysers: scores.iter().map(AnalyserScore::of).collect(),
        }
    }
}

impl Overview {
    fn of(overview: ttd_history::Overview) -> Self {
        Self {
            snapshots: overview.snapshots,
            mean_interval: overview.mean_interval().map(seconds),
            total_time: seconds(overview.total_time),
            active_time: seconds(overview.active_time),
        }
    }
}

impl Save {
    fn of(store: &Store, save: &ttd_history::Save) -> Self {
        let judgement = store.judgement(save.id);
        let errors = judgement.and_then(|it| it.build.as_ref()).map(|it| it.errors_by_kind());
        let changed =
            store.previous(save.id).map(|previous| store.differences([previous, save.id]));
        let tests = judgement.into_iter().flat_map(Judgement::tests);
        Self {
            id: save.id,
            time: seconds(save.time),
            level: save.level.name(),
            content: store.snapshot(save.id).ok().map(|snapshot| snapshot.content),
            changed: changed.iter().flatten().map(|(path, _)| path.text()).collect(),
            errors: errors
                .into_iter()
                .flatten()
                .map(|(kind, count)| (kind.into(), count))
                .collect(),
            passed: tests.clone().filter(|test| test.outcome == TestOutcome::Pass).count(),
            failed: tests.filter(|test| test.outcome.fault().is_some()).count(),
        }
    }
}

impl Fault {
    fn of(fault: &ttd_history::Fault, test: &str) -> Self {
        Self {
            id: format!("F{}", fault.number),
            test: test.into(),
            kind: fault.kind.to_string(),
            introduced: fault.introduced,
            removed: fault.removed,
            first_seen: fault.first,
            last_good: fault.last_good,
            test_dropped: fault.was_dropped,
            lived: seconds(fault.lived),
        }
    }
}

impl From<&ttd_history::ToolMessage> for Message {
    fn from(message: &ttd_history::ToolMessage) -> Self {
        Self {
            file: message.file.as_str().into(),
            line: message.line,
            text: message.text.as_str().into(),
            rule: message.rule.as_ref().map(Into::into),
        }
    }
}

impl AnalyserScore {
    fn of(score: &Score) -> Self {
        let (found, alarms) = (score.found.iter(), score.false_alarms.iter());
        Self {
            name: score.name.clone(),
            found: score.found.len(),
            missed: score.missed.len(),
            false_alarms: score.false_alarms.len(),
            saves: score.saves,
            failures: score.failures,
            found_faults: found
                .map(|(n, by)| FoundFault { fault: format!("F{n}"), warning: by.into() })
                .collect(),
            missed_faults: score.missed.iter().map(|n| format!("F{n}")).collect(),
            false_warnings: alarms
                .map(|(save, by)| FalseWarning { save: *save, warning: by.into() })
                .collect(),
        }
    }
}

impl Hunk {
    pub fn all(edit: &SaveEdit, hunks: &[HunkId]) -> Vec<Self> {
        let hunk = |&(file, hunk): &HunkId| {
            Self::of(edit.files[file].path.text(), &edit.files[file], hunk)
        };
        hunks.iter().map(hunk).collect()
    }

    pub(crate) fn of(file: ttd_text::Untrusted, edit: &ttd_history::LineEdit, hunk: usize) -> Self {
        let [old, new] = &edit.hunks[hunk];
        Self {
            file,
            old_line: old.start + 1,
            line: new.start + 1,
            removed: untrusted(edit.text(0, old.clone())),
            added: untrusted(edit.text(1, new.clone())),
        }
    }
}

impl SaveDetails {
    pub fn of(store: &Store, save: &ttd_history::Save, edit: &SaveEdit) -> Result<Self, Error> {
        let judgement = store.judgement(save.id);
        let build = judgement.and_then(|judgement| judgement.build.as_ref()).map(|build| {
            let errors = build.errors.iter();
            Ok::<_, Error>(Build {
                command: build.command.as_str().into(),
                succeeded: build.succeeded,
                errors: errors
                    .map(|(kind, it)| BuildError { kind: kind.into(), message: it.into() })
                    .collect(),
                output: store.text(build.output)?.into(),
            })
        });
        let (mut tests, mut analysers) = (Vec::new(), Vec::new());
        for stage in judgement.iter().flat_map(|judgement| &judgement.stages) {
            for test in &stage.tests {
                tests.push(Test {
                    stage: stage.name.as_str().into(),
                    test: test.name.clone(),
                    outcome: test.outcome.to_string(),
                    detail: test.detail.clone(),
                    output: test
                        .output
                        .map(|output| store.text(output))
                        .transpose()?
                        .map(Into::into),
                });
            }
        }
        for analyser in store.analysers() {
            let Some(analysis) = store.analysis(save.id, analyser) else { continue };
            analysers.push(Analysis {
                name: analyser.name.as_str().into(),
                summary: analysis.summary(),
                warnings: analysis.warnings.iter().map(Into::into).collect(),
                output: store.text(analysis.output)?.into(),
            });
        }
        let (save, hunks) = (Save::of(store, save), Hunk::all(edit, &edit.hunks()));
        Ok(Self { save, hunks, build: build.transpose()?, tests, analysers })
    }
}

impl FaultDiff {
    /// With nothing found out yet.
    pub fn new(fault: &ttd_history::Fault, test: &str) -> Self {
        let (hunks, narrowed, diff, good, bad, failing, passing) = Default::default();
        Self { fault: Fault::of(fault, test), hunks, narrowed, diff, good, bad, failing, passing }
    }
}
