//! Follows each test through the saves, to find when each fault came and went.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::results::{FaultKind, Judgement, TestOutcome};
use crate::store::{SaveId, Store};

/// Tests that began to fail together, in one way, and stopped together.
#[derive(Clone, Debug)]
pub struct Fault {
    /// From 1, in order of time.
    pub number: usize,
    pub kind: FaultKind,
    /// For a compile error, the command that builds.
    pub tests: Vec<String>,
    /// The first and the last save that were seen to have it.
    pub first: SaveId,
    pub last: SaveId,
    /// `None` if it was there from the first save.
    pub introduced: Option<SaveId>,
    pub removed: Option<SaveId>,
    /// The latest earlier save on which the tests ran. Any between did not build or were not judged.
    pub before: Option<SaveId>,
    /// The latest earlier save on which they passed.
    pub last_good: Option<SaveId>,
    /// The earliest later one.
    pub next_good: Option<SaveId>,
    /// It ended because its tests were taken away.
    pub was_dropped: bool,
    /// In milliseconds, until it was removed or else until the latest save.
    pub lived: u64,
}

impl Fault {
    pub fn lives_in(&self, id: SaveId) -> bool {
        self.first <= id && self.removed.is_none_or(|removed| id < removed)
    }

    /// Such as `save 5`, or `save 4 or 5` if its tests could not be run on save 4.
    pub fn arrival(&self, store: &Store) -> String {
        let Some(id) = self.introduced else { return "at the start".into() };
        match self.before.map(|before| before + 1) {
            None if store.previous(id).is_some_and(|last| store.judgement(last).is_none()) => {
                format!("by save {id}")
            }
            Some(earliest) if id - earliest == 1 => format!("save {earliest} or {id}"),
            Some(earliest) if earliest < id => format!("save {earliest} to {id}"),
            _ => format!("save {id}"),
        }
    }

    /// The nearest saves before and after on which one of its tests passes.
    pub fn good_saves(&self, store: &Store, test: &str) -> [Option<SaveId>; 2] {
        let is_good = |&id: &SaveId| {
            store.judgement(id).is_some_and(|judgement| match self.kind {
                FaultKind::CompileError => judgement.failed_build().is_none(),
                _ => judgement.test(test).is_some_and(|test| test.outcome == TestOutcome::Pass),
            })
        };
        let ids = store.snapshots().iter().map(|snapshot| snapshot.id);
        let earlier = ids.clone().filter(|&id| id < self.first).rfind(is_good);
        [earlier, ids.filter(|&id| id > self.last).find(is_good)]
    }
}

/// All the faults of a history, in order of time.
pub(crate) fn of(store: &Store) -> Vec<Fault> {
    let mut tracker = FaultTracker::default();
    for snapshot in store.snapshots() {
        if let Some(judgement) = store.judgement_of(snapshot.content) {
            tracker.see(snapshot.id, judgement);
        }
    }
    let latest = store.snapshots().last().map(|snapshot| snapshot.id);
    let mut faults = grouped(tracker.faults);
    let time = |id| store.snapshot(id).map_or(0, |snapshot| snapshot.time);
    for (fault, number) in faults.iter_mut().zip(1..) {
        let end = fault.removed.or(latest).unwrap_or(fault.first);
        fault.number = number;
        fault.lived = time(end).saturating_sub(time(fault.first));
        fault.introduced = store.previous(fault.first).map(|_| fault.first);
    }
    faults
}

/// What is known of one test, or of the build.
#[derive(Default)]
struct TestRecord {
    last_run: Option<SaveId>,
    last_good: Option<SaveId>,
    /// Its faults since it last passed. Only the last can be open.
    faults: Vec<usize>,
}

/// Sees the saves oldest first. A save that does not build says nothing about the tests,
/// so their faults live on through it.
#[derive(Default)]
struct FaultTracker<'j> {
    /// The build has no name.
    threads: HashMap<Option<&'j str>, TestRecord>,
    /// Each of one test.
    faults: Vec<Fault>,
}

impl<'j> FaultTracker<'j> {
    fn see(&mut self, id: SaveId, judgement: &'j Judgement) {
        if let Some(build) = judgement.failed_build() {
            return self.observe(id, None, &build.command, Some(FaultKind::CompileError));
        }
        self.observe(id, None, "", None);
        let mut listed = HashSet::new();
        for test in judgement.tests().filter(|test| listed.insert(test.name.raw())) {
            if test.outcome != TestOutcome::NotRun {
                self.observe(id, Some(test.name.raw()), test.name.raw(), test.outcome.fault());
            }
        }
        for (name, thread) in &self.threads {
            if let Some(fault) = thread.faults.last().map(|&index| &mut self.faults[index])
                && fault.removed.is_none()
                && name.is_some_and(|name| !listed.contains(name))
            {
                (fault.removed, fault.was_dropped) = (Some(id), true);
            }
        }
    }

    fn observe(&mut self, id: SaveId, key: Option<&'j str>, test: &str, kind: Option<FaultKind>) {
        let thread = self.threads.entry(key).or_default();
        let before = thread.last_run.replace(id);
        let latest = thread.faults.last().map(|&index| &mut self.faults[index]);
        if let Some(open) = latest.filter(|fault| fault.removed.is_none()) {
            if kind == Some(open.kind) {
                open.last = id;
                return;
            }
            open.removed = Some(id);
        }
        let Some(kind) = kind else {
            thread.last_good = Some(id);
            thread.faults.drain(..).for_each(|index| self.faults[index].next_good = Some(id));
            return;
        };
        thread.faults.push(self.faults.len());
        self.faults.push(Fault {
            number: 0,
            kind,
            tests: vec![test.into()],
            first: id,
            last: id,
            introduced: None,
            removed: None,
            before,
            last_good: thread.last_good,
            next_good: None,
            was_dropped: false,
            lived: 0,
        });
    }
}

/// A group takes its good saves from its first test: the one that passed most lately.
fn grouped(mut faults: Vec<Fault>) -> Vec<Fault> {
    faults.sort_by_key(|fault| std::cmp::Reverse(fault.last_good));
    let mut groups: BTreeMap<_, Fault> = BTreeMap::new();
    for fault in faults {
        let key =
            (fault.first, fault.kind, fault.removed.unwrap_or(SaveId::MAX), fault.was_dropped);
        groups
            .entry(key)
            .and_modify(|group| group.tests.extend_from_slice(&fault.tests))
            .or_insert(fault);
    }
    groups.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::{Build, StageResult, TestResult};
    use crate::tree::Digest;

    /// A word is a save: `!` does not build, and otherwise each letter is one test's outcome.
    fn faults(saves: &str) -> Vec<String> {
        let judge = |word: &str| {
            let tests = word.chars().zip('a'..).filter_map(|(letter, name)| {
                let outcome = match letter {
                    'P' => TestOutcome::Pass,
                    'C' => TestOutcome::Fail(FaultKind::Crash),
                    'W' => TestOutcome::Fail(FaultKind::WrongAnswer),
                    '?' => TestOutcome::NotRun,
                    _ => return None,
                };
                Some(TestResult {
                    name: name.into(),
                    outcome,
                    detail: Default::default(),
                    output: None,
                })
            });
            let (content, command) = (Digest::of(b""), "make".into());
            let build = Build { command, succeeded: word != "!", errors: vec![], output: content };
            let stages = vec![StageResult { name: "all".into(), tests: tests.collect() }];
            Judgement { content, borrowed: vec![], build: Some(build), stages }
        };
        let judgements: Vec<Judgement> = saves.split(' ').map(judge).collect();
        let mut tracker = FaultTracker::default();
        (1..).zip(&judgements).for_each(|(id, judgement)| tracker.see(id, judgement));
        let describe = |fault: &Fault| {
            let [good, removed] = [fault.last_good, fault.removed].map(|id| id.unwrap_or(0));
            format!("{} {} {good}<{}>{removed}", fault.tests.join(","), fault.kind, fault.first)
        };
        grouped(tracker.faults).iter().map(describe).collect()
    }

    #[test]
    fn a_fault_lives_through_saves_that_say_nothing_of_it() {
        assert_eq!(faults("P C ! ? C P"), ["a crash 1<2>6", "make compile error 2<3>4"]);
        assert_eq!(faults("P ! ! W"), ["make compile error 1<2>4", "a wrong answer 1<4>0"]);
    }

    #[test]
    fn a_change_of_kind_is_a_new_fault() {
        assert_eq!(faults("P C W P"), ["a crash 1<2>3", "a wrong answer 1<3>4"]);
    }

    #[test]
    fn tests_are_grouped_only_if_they_come_and_go_together() {
        assert_eq!(faults("PPP WWW PPW PP-"), ["a,b wrong answer 1<2>3", "c wrong answer 1<2>4"]);
    }
}
