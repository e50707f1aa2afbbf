//! Narrowing an edit to the hunks that bring a fault in, by Zeller's delta debugging.

use std::time::Duration;

use super::recipe::{BuildRecipe, TestCommand};
use super::scratch::ScratchCopy;
use super::visit::TreeJudging;
use super::{Judge, JudgeEvent};
use crate::edit::{HunkId, SaveEdit};
use crate::error::Result;
use crate::faults::Fault;
use crate::results::{Build, TestOutcome};
use crate::store::StoreRecord;
use crate::tree::{Digest, Tree};

/// Each is a build, so there has to be an end.
const MOST_TRIALS: usize = 200;

pub struct Narrowing {
    /// These alone, made to the good save, give the fault.
    pub hunks: Vec<HunkId>,
    /// None of them can be left out. It is false if the search was given up.
    pub is_minimal: bool,
    pub trials: usize,
}

/// What is asked of a tree.
struct Symptom<'s> {
    test: &'s str,
    outcome: TestOutcome,
    /// Any part of an edit may fail to build, so it has to fail with the same error.
    error: Option<String>,
    /// For a tree whose own list lacks the test.
    command: Option<TestCommand>,
}

impl Symptom<'_> {
    fn shows_in(&self, build: Option<&Build>) -> bool {
        let mut errors = build.into_iter().flat_map(|build| &build.errors);
        errors.any(|(_, error)| Some(&error.text) == self.error.as_ref())
    }
}

impl Judge {
    /// `edit` leads from a save without the fault to one with it.
    pub fn narrow(
        &mut self,
        edit: &SaveEdit,
        fault: &Fault,
        test: &str,
        report: &mut dyn FnMut(JudgeEvent<'_>),
    ) -> Result<Narrowing> {
        let [good, bad] = edit.saves;
        let build = self.store.judgement(bad).and_then(|judgement| judgement.failed_build());
        let error = build.and_then(|build| build.errors.first()).map(|error| error.1.text.clone());
        let (outcome, command) = (TestOutcome::Fail(fault.kind), self.listed(bad, test)?);
        let symptom = Symptom { test, outcome, error, command };
        let base = self.tree_for(good, test)?;
        let mut scratch = self.scratch(report)?;
        let mut trials = 0;
        let all = edit.hunks();
        let (hunks, is_minimal) = minimise(all.clone(), |hunks| {
            if trials == MOST_TRIALS {
                return Ok(None);
            }
            trials += 1;
            let (some, all) = (hunks.len(), all.len());
            report(JudgeEvent::Status(format!(
                "trying {some} of the {all} hunks (trial {trials})"
            )));
            let tree = self.partly_edited(&base, edit, hunks)?;
            self.shows(&tree, &symptom, &mut scratch).map(Some)
        })?;
        Ok(Narrowing { hunks, is_minimal, trials })
    }

    pub(super) fn partly_edited(
        &mut self,
        base: &Tree,
        edit: &SaveEdit,
        hunks: &[HunkId],
    ) -> Result<Tree> {
        let mut writer = self.store.writer()?;
        let tree = edit.apply(base, hunks, |content| writer.blob(content))?;
        writer.finish().map(|()| tree)
    }

    pub(super) fn passes(
        &mut self,
        tree: &Tree,
        test: &TestCommand,
        scratch: &mut ScratchCopy,
    ) -> Result<bool> {
        let (outcome, command) = (TestOutcome::Pass, Some(test.clone()));
        self.shows(tree, &Symptom { test: &test.name, outcome, error: None, command }, scratch)
    }

    fn shows(
        &mut self,
        tree: &Tree,
        symptom: &Symptom<'_>,
        scratch: &mut ScratchCopy,
    ) -> Result<bool> {
        let (content, wanted) = (tree.digest(), symptom.outcome);
        if let Some(judgement) = self.store.judgement_of(content) {
            if symptom.error.is_some() || judgement.failed_build().is_some() {
                return Ok(symptom.shows_in(judgement.failed_build()));
            }
            if let Some(result) =
                judgement.test(symptom.test).filter(|r| r.outcome != TestOutcome::NotRun)
            {
                return Ok(result.outcome == wanted);
            }
        }
        let recipe = BuildRecipe::of(tree, &self.store, &self.project)?;
        let timeout: Option<Duration> = symptom.command.as_ref().map(|test| test.timeout);
        let asked = (content, &recipe.borrowed, symptom.test, wanted, &symptom.error, timeout);
        let question = Digest::of_json(&asked);
        if let Some(answer) = self.store.trial(question) {
            return Ok(answer);
        }
        let mut visit =
            TreeJudging::begin(&mut self.store, scratch, &mut self.includes, tree, recipe)?;
        let test =
            visit.test(symptom.test).or(symptom.command.clone()).filter(|_| visit.is_built());
        let outcome = test.map(|test| visit.run(&test)).transpose()?.map(|result| result.outcome);
        let answer = match symptom.error {
            Some(_) => symptom.shows_in(visit.build.as_ref()),
            None => outcome == Some(wanted),
        };
        visit.end()?;
        self.store.append(&StoreRecord::Trial { question, answer })?;
        Ok(answer)
    }
}

/// A subset that still fails, and whether it is one from which nothing can be left out. `fails`
/// gives `None` to stop the search.
pub fn minimise<T: Copy + Eq + std::hash::Hash, E>(
    mut kept: Vec<T>,
    mut fails: impl FnMut(&[T]) -> Result<Option<bool>, E>,
) -> Result<(Vec<T>, bool), E> {
    let mut tried = std::collections::HashSet::new();
    let mut parts = 2;
    'smaller: while kept.len() > 1 {
        parts = parts.clamp(2, kept.len());
        let bounds = |part: usize| (part * kept.len() / parts, (part + 1) * kept.len() / parts);
        let alone = (0..parts).map(bounds).map(|(start, end)| (kept[start..end].to_vec(), 2));
        let without = (0..parts).map(bounds);
        let without =
            without.map(|(start, end)| ([&kept[..start], &kept[end..]].concat(), parts - 1));
        for (subset, next_parts) in alone.chain(without).collect::<Vec<_>>() {
            match tried.insert(subset.clone()).then(|| fails(&subset)).transpose()? {
                Some(Some(true)) => {
                    (kept, parts) = (subset, next_parts);
                    continue 'smaller;
                }
                Some(None) => return Ok((kept, false)),
                Some(Some(false)) | None => {}
            }
        }
        if parts == kept.len() {
            break;
        }
        parts *= 2;
    }
    Ok((kept, true))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_set_of_culprits_is_found_exactly() {
        for culprits in 1..128_u32 {
            let is_culprit = |hunk: &u32| culprits & (1 << hunk) != 0;
            let expected: Vec<u32> = (0..7).filter(is_culprit).collect();
            let fails =
                |subset: &[u32]| Ok::<_, ()>(Some(expected.iter().all(|c| subset.contains(c))));
            assert_eq!(minimise((0..7).collect(), fails).unwrap(), (expected.clone(), true));
        }
    }

    #[test]
    fn a_search_that_is_given_up_says_so() {
        assert_eq!(minimise(vec![1, 2, 3], |_| Ok::<_, ()>(None)).unwrap(), (vec![1, 2, 3], false));
    }
}
