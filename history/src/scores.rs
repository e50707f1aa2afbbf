//! Scoring analysers against the faults that really happened: the paper's experiment.
//!
//! A warning finds a fault if the saves on either side that pass do not have it, and it either
//! points at the fault or comes and goes exactly with it. It points at the fault if it is on a line
//! of the edit that brought the fault in or of the one that removed it, or on a line that the
//! failing test's output names. Every other warning is a false alarm, counted once however many
//! saves have it. Compile errors are the compiler's to find, and are not scored.

use std::collections::HashSet;

use crate::config::Analyser;
use crate::edit::SaveEdit;
use crate::error::Result;
use crate::faults::Fault;
use crate::messages::{ToolMessage, mentions};
use crate::results::FaultKind;
use crate::store::{SaveId, Store};
use crate::timeline::SaveTimeline;
use ttd_text::Untrusted;

pub struct Score {
    pub name: Untrusted,
    /// Each fault's number, and a warning that found it.
    pub found: Vec<(usize, ToolMessage)>,
    pub missed: Vec<usize>,
    /// Each with the first save that has it.
    pub false_alarms: Vec<(SaveId, ToolMessage)>,
    /// How many saves it answered for, and how many it failed on.
    pub saves: usize,
    pub failures: usize,
}

impl Score {
    /// One for each of the history's analysers.
    pub fn all(store: &Store, timeline: &SaveTimeline) -> Result<Vec<Self>> {
        let scored = timeline.faults.iter().filter(|fault| fault.kind != FaultKind::CompileError);
        let scored = scored.filter(|_| !store.analysers().is_empty());
        let cases: Vec<Case<'_>> = scored.map(|f| Case::new(store, f)).collect::<Result<_>>()?;
        let score = |analyser| Self::of(&Warnings { store, analyser }, timeline, &cases);
        Ok(store.analysers().iter().map(score).collect())
    }

    fn of(warnings: &Warnings<'_>, timeline: &SaveTimeline, cases: &[Case<'_>]) -> Self {
        let (mut found, mut missed, mut false_alarms) = (Vec::new(), Vec::new(), Vec::new());
        let mut counted = HashSet::new();
        for case in cases.iter().filter(|case| warnings.of(case.fault.first).is_some()) {
            let right = case.right_warnings(warnings);
            match right.first() {
                Some(&warning) => found.push((case.fault.number, warning.clone())),
                None => missed.push(case.fault.number),
            }
            // The line may be edited while the fault lives, and the warning is no less right.
            let sorts: HashSet<_> = right.iter().map(|warning| sort(warning)).collect();
            let saves = timeline.saves.iter().filter(|save| case.fault.lives_in(save.id));
            let during = saves.filter_map(|save| warnings.of(save.id)).flatten();
            let again = during.filter(|w| sorts.contains(&sort(w)) && case.is_new(warnings, w));
            let once_only = again.filter(|w| warnings.count(case.fault.first, w) == 1);
            counted.extend(right.iter().copied().chain(once_only).map(identity));
        }
        for save in &timeline.saves {
            let new =
                warnings.of(save.id).into_iter().flatten().filter(|w| counted.insert(identity(w)));
            false_alarms.extend(new.map(|warning| (save.id, warning.clone())));
        }
        let analyses =
            timeline.saves.iter().filter_map(|s| warnings.store.analysis(s.id, warnings.analyser));
        let failures = analyses.clone().filter(|analysis| analysis.trouble.is_some()).count();
        let (name, saves) = (warnings.analyser.name.clone(), analyses.count() - failures);
        Self { name: name.into(), found, missed, false_alarms, saves, failures }
    }
}

/// The file, and the rule or else the words.
fn sort(warning: &ToolMessage) -> (&str, String) {
    let words = || warning.text.replace(|c: char| c.is_ascii_digit(), "");
    (&warning.file, warning.rule.clone().unwrap_or_else(words))
}

fn identity(warning: &ToolMessage) -> ((&str, String), &str) {
    (sort(warning), &warning.source)
}

struct Warnings<'w> {
    store: &'w Store,
    analyser: &'w Analyser,
}

impl<'w> Warnings<'w> {
    fn of(&self, id: SaveId) -> Option<&'w [ToolMessage]> {
        let analysis = self.store.analysis(id, self.analyser)?;
        analysis.trouble.is_none().then_some(&analysis.warnings[..])
    }

    fn has(&self, id: SaveId, warning: &ToolMessage) -> bool {
        let mut all = self.of(id).into_iter().flatten();
        all.any(|other| other.source == warning.source && sort(other) == sort(warning))
    }

    /// How many of the same sort a save has.
    fn count(&self, id: SaveId, warning: &ToolMessage) -> usize {
        let all = self.of(id).into_iter().flatten();
        all.filter(|other| other.file == warning.file && sort(other) == sort(warning)).count()
    }
}

/// A fault, with what says where it is.
struct Case<'c> {
    fault: &'c Fault,
    arrival: Option<SaveEdit>,
    removal: Option<SaveEdit>,
    output: String,
}

impl<'c> Case<'c> {
    fn new(store: &Store, fault: &'c Fault) -> Result<Self> {
        let arrival = fault.before.map(|before| SaveEdit::between(store, [before, fault.first]));
        let removed = fault.removed.filter(|_| !fault.was_dropped);
        let removal = removed.map(|removed| SaveEdit::between(store, [fault.last, removed]));
        let judgement = store.judgement(fault.first);
        let outputs = fault.tests.iter().filter_map(|test| judgement?.test(test)?.output);
        let output = outputs.map(|digest| store.text(digest)).collect::<Result<_>>()?;
        Ok(Self { fault, arrival: arrival.transpose()?, removal: removal.transpose()?, output })
    }

    fn passing(&self) -> impl Iterator<Item = SaveId> {
        self.fault.last_good.into_iter().chain(self.fault.next_good)
    }

    fn is_new(&self, warnings: &Warnings<'_>, warning: &ToolMessage) -> bool {
        !self.passing().any(|good| warnings.has(good, warning))
    }

    fn right_warnings<'w>(&self, warnings: &Warnings<'w>) -> Vec<&'w ToolMessage> {
        let Fault { first, last, before, removed, kind, .. } = *self.fault;
        let mut right = Vec::new();
        for (id, edit, side) in [(first, &self.arrival, 1), (last, &self.removal, 0)] {
            for warning in warnings.of(id).into_iter().flatten() {
                let mut files = edit.iter().flat_map(|edit| &edit.files);
                let points = files.any(|file| {
                    file.path.text().raw() == warning.file && file.touches(side, warning.line)
                }) || id == first
                    && mentions(&self.output, &warning.file, warning.line);
                // With one end unknown, coming with the fault is weak evidence, except of a crash.
                let ends = before.into_iter().chain(removed);
                let coincides = ends.clone().count()
                    >= if kind == FaultKind::Crash { 1 } else { 2 }
                    && [first, last].iter().all(|&id| warnings.has(id, warning))
                    && !ends.clone().any(|end| warnings.has(end, warning));
                // An old warning is not made new by an edit of its line.
                let count = |id| warnings.count(id, warning);
                if (points || coincides)
                    && self.is_new(warnings, warning)
                    && self.passing().all(|good| count(good) < count(id))
                {
                    right.push(warning);
                }
            }
        }
        right
    }
}
