//! From a fault in a history to two saves that differ by it, and to recordings of both.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use ttd_history::{
    Fault, FaultKind, Judge, JudgeEvent, Narrowing, RecordedPair, SaveEdit, SaveId, SaveTimeline,
    Store,
};
use ttd_text::counted;

use crate::Progress;
use crate::documents::history::{FaultDiff, Hunk, Narrowed};
use crate::history::relay;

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

impl SaveOrFault {
    /// For a fault, the first save that has it.
    pub fn save(self, store: &Store, faults: &[Fault]) -> Result<SaveId> {
        Ok(match self {
            Self::Save(id) => store.snapshot(id)?.id,
            Self::Fault(number) => numbered(faults, number)?.first,
        })
    }
}

fn numbered(faults: &[Fault], number: usize) -> Result<&Fault> {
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

/// The faults that a save has or removed, and that have runs to compare. The latest comes first.
pub fn comparable_faults(faults: &[Fault], save: SaveId) -> impl Iterator<Item = &Fault> {
    let faults = faults.iter().rev().filter(|fault| fault.kind != FaultKind::CompileError);
    faults.filter(move |fault| fault.lives_in(save) || fault.removed == Some(save))
}

/// Whether to find the hunks that matter, which takes a build for each trial.
#[derive(Clone, Copy, PartialEq)]
pub enum NarrowingChoice {
    Skip,
    /// The whole bad save is recorded all the same.
    Report,
    /// The failing run is of the good save with only those hunks.
    Record,
}

/// What [`FailingTest::examine`] has found so far, since its later steps take a while.
pub enum FaultStep<'a> {
    /// The edit from a good save to a bad one.
    Edit([SaveId; 2], &'a SaveEdit),
    Narrowed(&'a SaveEdit, &'a Narrowing),
}

pub struct FaultOptions<'a> {
    /// The program that records.
    pub ttd: &'a Path,
    pub narrowing: NarrowingChoice,
    pub progress: &'a Progress,
    pub warn: &'a dyn Fn(&str),
}

pub struct ExaminedFault {
    /// It has all but the diff of the recordings.
    pub document: FaultDiff,
    /// There are none for a compile error, or in an exported history.
    pub recordings: Option<RecordedPair>,
}

/// A fault, and the one of its tests that is looked at.
pub struct FailingTest {
    pub fault: Fault,
    pub test: String,
}

impl FailingTest {
    /// `text` is a part of the test's name, and may be empty.
    pub fn choose(store: &Store, subject: Option<SaveOrFault>, text: &str) -> Result<Self> {
        let faults = SaveTimeline::of(store).faults;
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

    /// Finds the edit that brought the fault in, narrows it, and records the test before and after.
    /// An error from `on_step` ends it. Once the recording has begun, it cannot be cancelled.
    pub fn examine(
        &self,
        store: Store,
        options: &FaultOptions<'_>,
        on_step: &mut dyn FnMut(FaultStep<'_>) -> Result<()>,
    ) -> Result<ExaminedFault> {
        let Self { fault, test } = self;
        let mut document = FaultDiff::new(fault, test);
        let mut read_edit = |store: &Store, saves: [SaveId; 2]| {
            let edit = SaveEdit::between(store, saves)?;
            [document.good, document.bad] = saves.map(Some);
            document.hunks = Hunk::all(&edit, &edit.hunks());
            on_step(FaultStep::Edit(saves, &edit)).map(|()| edit)
        };
        if store.project().is_none() {
            self.known_saves(&store).map(|saves| read_edit(&store, saves)).transpose()?;
            return Ok(ExaminedFault { document, recordings: None });
        }
        let (mut judge, report) = (Judge::new(store)?, &mut relay(options.progress, options.warn));
        let saves = self.find_saves(&mut judge, report)?;
        let edit = read_edit(judge.store(), saves)?;
        let mut recorded_hunks = None;
        if options.narrowing != NarrowingChoice::Skip {
            let narrowing = judge.narrow(&edit, fault, test, report)?;
            on_step(FaultStep::Narrowed(&edit, &narrowing))?;
            let Narrowing { hunks, is_minimal: minimal, trials } = narrowing;
            document.narrowed = Some(Narrowed { hunks: Hunk::all(&edit, &hunks), minimal, trials });
            recorded_hunks = (options.narrowing == NarrowingChoice::Record).then_some(hunks);
        }
        if fault.kind == FaultKind::CompileError {
            return Ok(ExaminedFault { document, recordings: None });
        }
        ensure!(!options.progress.is_cancelled(), "cancelled");
        let only = recorded_hunks.as_deref().map(|hunks| (&edit, hunks));
        let pair = judge.record(options.ttd, (test, fault.kind), saves, only, report)?;
        document.failing = Some(pair.failing.to_string_lossy().into());
        document.passing = Some(pair.passing.to_string_lossy().into());
        Ok(ExaminedFault { document, recordings: Some(pair) })
    }

    /// The good save before the fault and the first bad one, if that is known without running anything.
    fn known_saves(&self, store: &Store) -> Option<[SaveId; 2]> {
        self.fault.good_saves(store, &self.test)[0].map(|good| [good, self.fault.first])
    }

    /// A good save and a bad one. The test is tried on older saves if need be.
    fn find_saves(
        &self,
        judge: &mut Judge,
        report: &mut dyn FnMut(JudgeEvent<'_>),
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
