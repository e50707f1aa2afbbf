//! From a fault in a history to two saves that differ by it, and to recordings of both.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use ttd_history::{Fault, FaultKind, Judge, Pair, SaveId, Store, Timeline};
use ttd_text::counted;

use crate::Progress;

/// What the user names: `7` is a save and `F2` a fault.
#[derive(Clone, Copy)]
pub enum SaveOrFault {
    Save(SaveId),
    Fault(usize),
}

impl FromStr for SaveOrFault {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_prefix(['F', 'f']) {
            Some(number) => number.parse().map(Self::Fault),
            None => text.parse().map(Self::Save),
        }
        .map_err(|_| "give a save, such as 7, or a fault, such as F2, as `ttd history` lists them")
    }
}

pub fn numbered(faults: &[Fault], number: usize) -> Result<&Fault> {
    faults.iter().find(|fault| fault.number == number).with_context(|| {
        format!("there is no fault F{number}; the history has {}", counted(faults.len(), "fault"))
    })
}

/// The latest, preferring one that a save brought in, is still there, and has runs to compare.
pub fn default_fault(faults: &[Fault]) -> Option<&Fault> {
    faults.iter().max_by_key(|fault| {
        (fault.introduced.is_some(), fault.removed.is_none(), fault.kind != FaultKind::CompileError)
    })
}

/// Passes a judge's status on to `progress`, and its warnings to `warn`.
pub fn relay<'a>(
    progress: &'a Progress,
    warn: &'a dyn Fn(&str),
) -> impl FnMut(ttd_history::JudgeEvent<'_>) + 'a {
    move |report| match report {
        ttd_history::JudgeEvent::Status(text) => progress.announce(text),
        ttd_history::JudgeEvent::Warning(text) => warn(&text),
        ttd_history::JudgeEvent::Judged(_) => {}
    }
}

/// A fault, and the one of its tests that is looked at.
pub struct FailingTest {
    pub fault: Fault,
    pub test: String,
}

impl FailingTest {
    /// `text` is a part of the test's name, and may be empty.
    pub fn choose(store: &Store, subject: Option<SaveOrFault>, text: &str) -> Result<Self> {
        let faults = Timeline::of(store).faults;
        let has_test = |fault: &&Fault| fault.tests.iter().any(|test| test.contains(text));
        let candidates: Vec<Fault> = faults.iter().filter(has_test).cloned().collect();
        let fault = match subject {
            Some(SaveOrFault::Fault(number)) => numbered(&faults, number)?,
            Some(SaveOrFault::Save(id)) => {
                store.snapshot(id)?;
                let living = candidates.iter().filter(|fault| fault.lives_in(id));
                let latest = living.rev().max_by_key(|fault| fault.first);
                latest.with_context(|| {
                    format!("save {id} has no such fault; `ttd history` lists them")
                })?
            }
            None if faults.is_empty() => bail!("the history has no faults"),
            None => default_fault(&candidates)
                .with_context(|| format!("no test with `{text}` has failed"))?,
        };
        let exact = fault.tests.iter().find(|test| *test == text);
        let test = exact.or_else(|| fault.tests.iter().find(|test| test.contains(text)));
        let test = test.with_context(|| format!("F{} has no test with `{text}`", fault.number))?;
        Ok(Self { fault: fault.clone(), test: test.clone() })
    }

    /// The good save before the fault and the first bad one, if that is known without running anything.
    pub fn known_saves(&self, store: &Store) -> Option<[SaveId; 2]> {
        self.fault.good_saves(store, &self.test)[0].map(|good| [good, self.fault.first])
    }

    /// A good save and a bad one. The test is tried on older saves if need be.
    pub fn find_saves(
        &self,
        judge: &mut Judge,
        report: &mut dyn FnMut(ttd_history::JudgeEvent<'_>),
    ) -> Result<[SaveId; 2]> {
        if let Some(saves) = self.known_saves(judge.store()) {
            return Ok(saves);
        }
        let Fault { first, last, .. } = self.fault;
        let later = self.fault.good_saves(judge.store(), &self.test)[1].map(|good| [good, last]);
        judge.search_back(&self.test, first, report)?.or(later).with_context(|| {
            format!(
                "no save was found on which it passes, so there is nothing to compare with; \
                 `ttd history show {first} --all` has its output"
            )
        })
    }
}

/// Records the first test of a project's fault with `ttd`, before and after the fault came in.
/// Once the recording has begun, it cannot be cancelled.
pub fn record_pair(ttd: &Path, project: &Path, number: usize, progress: &Progress) -> Result<Pair> {
    let store = Store::open(project)?;
    let failing = FailingTest::choose(&store, Some(SaveOrFault::Fault(number)), "")?;
    let (mut judge, warn) = (Judge::new(store)?, |warning: &str| progress.announce(warning));
    let report = &mut relay(progress, &warn);
    let saves = failing.find_saves(&mut judge, report)?;
    anyhow::ensure!(!progress.is_cancelled(), "cancelled");
    Ok(judge.record(ttd, (&failing.test, failing.fault.kind), saves, None, report)?)
}
