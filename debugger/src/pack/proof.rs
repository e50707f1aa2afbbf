//! Replays the runs with some of their input overwritten, and says whether anything changed.
//!
//! A run is unchanged if every branch goes the same way, every system call gets the same numbers and
//! paths, it faults at the same addresses, generates the same code, and writes the same bytes to its
//! standard output, its standard error and its files.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use anyhow::Result;
use ttd_replayer::ReplayError;
use ttd_replayer::edited::{self, EditedReplay, EditedReplayer, MOST_OUTPUT, ReplayRange};
use ttd_replayer::machine::{Digests, Failure, Wanted};
use ttd_trace_format::{ImageId, Span, Tick};

use super::amend::Amendments;
use super::derived;
use super::inputs::Inputs;
use super::plan::{Plan, UnitId};
use super::selection::Selected;

/// How many runs have workers at a time.
const MOST_OPEN_RUNS: usize = 3;

pub enum Change {
    Path(Failure),
    /// With its number.
    Call(u32),
    Fault,
    Code,
    Files,
    Output,
}

/// What a replay overwrites, and what may change with that.
#[derive(Clone, Copy)]
pub struct Terms {
    /// Only the units below this one are overwritten.
    pub end: UnitId,
    pub output_may_change: bool,
    pub files_may_change: bool,
}

impl Terms {
    fn change(&self, expected: &Digests, found: &Digests) -> Option<Change> {
        Some(match () {
            _ if found.calls != expected.calls => Change::Call(found.changed_call),
            _ if found.faults != expected.faults => Change::Fault,
            _ if found.code != expected.code => Change::Code,
            _ if found.output != expected.output && !self.output_may_change => Change::Output,
            _ if found.files != expected.files && !self.files_may_change => Change::Files,
            _ => return None,
        })
    }
}

/// An image that began with `execve`, and its forks. It replays without any other.
pub struct Tree {
    pub run: usize,
    pub ranges: Vec<ReplayRange>,
    /// After each leg.
    expected: Vec<Digests>,
    /// Those of the last whole replay that was unchanged.
    latest: Vec<Digests>,
    amendments: Amendments,
}

impl Tree {
    pub fn images(&self) -> Vec<ImageId> {
        Vec::from_iter(BTreeSet::from_iter(self.ranges.iter().map(|range| range.image)))
    }
}

pub struct Prover<'a> {
    runs: &'a [Selected],
    pub trees: Vec<Tree>,
    replayers: VecDeque<(usize, EditedReplayer)>,
}

impl<'a> Prover<'a> {
    /// Replays the runs as they are. Returns what they wrote, too.
    pub fn new(runs: &'a [Selected], inputs: &Inputs) -> Result<(Self, Vec<u8>)> {
        let mut this = Self { runs, trees: Vec::new(), replayers: VecDeque::new() };
        let mut output = Vec::new();
        for (run, selected) in runs.iter().enumerate() {
            let ends = selected.images().map(|(image, chunks)| {
                (image.id(), chunks.last().map_or(image.first_tick(), |it| it.summary.end_tick))
            });
            for ranges in edited::routes(selected.recording.run(), &ends.collect()) {
                let outcome =
                    this.replayer(run).unedited(&ranges, &inputs.checks[run], Wanted::Output)?;
                let expected = outcome.digests;
                append(&mut output, &outcome.output);
                output.extend(output.last().is_some_and(|&last| last != b'\n').then_some(b'\n'));
                let (latest, amendments) = (expected.clone(), BTreeMap::new());
                this.trees.push(Tree { run, ranges, expected, latest, amendments });
            }
        }
        Ok((this, output))
    }

    fn replayer(&mut self, run: usize) -> &mut EditedReplayer {
        let place = self.replayers.iter().position(|(known, _)| *known == run);
        let known = place.and_then(|place| self.replayers.remove(place));
        self.replayers.truncate(MOST_OPEN_RUNS - 1);
        let new = || (run, EditedReplayer::new(self.runs[run].recording.clone()));
        self.replayers.push_front(known.unwrap_or_else(new));
        &mut self.replayers[0].1
    }

    /// Replays the first `ranges` of a tree, or all of it to find its amendments. Returns the first
    /// change, with the index of the leg after which it showed.
    pub fn replay(
        &mut self,
        plan: &Plan<'_>,
        terms: Terms,
        tree: usize,
        ranges: Option<usize>,
    ) -> Result<Option<(usize, Change)>> {
        self.replayer(self.trees[tree].run);
        let Tree { run, ranges: all, expected, latest, amendments } = &mut self.trees[tree];
        let outcome = self.replayers[0].1.edited(&EditedReplay {
            ranges: &all[..ranges.unwrap_or(all.len())],
            edits: &|image| plan.edits(*run, image, terms.end),
            checks: &plan.inputs.checks[*run],
            wanted: if ranges.is_none() { Wanted::Amendments } else { Wanted::Nothing },
            accepts: &|leg, found| terms.change(&expected[leg], found).is_none(),
        })?;
        let mut pairs = expected.iter().zip(&outcome.digests).enumerate();
        let change = pairs.find_map(|(leg, (old, new))| Some((leg, terms.change(old, new)?)));
        let change =
            change.or(outcome.divergence.map(|it| (outcome.digests.len(), Change::Path(it))));
        if change.is_none() && ranges.is_none() {
            (*latest, *amendments) = (outcome.digests, outcome.amendments);
        }
        Ok(change)
    }

    /// Adds what the processes made from the overwritten credentials, and wrote or passed on.
    pub fn add_derived(&mut self, plan: &Plan<'_>, values: &mut BTreeSet<Vec<u8>>) -> Result<()> {
        let written = |all: &[Digests]| Vec::from_iter(all.iter().map(|it| (it.files, it.passed)));
        for tree in 0..self.trees.len() {
            if written(&self.trees[tree].expected) == written(&self.trees[tree].latest) {
                continue;
            }
            self.replayer(self.trees[tree].run);
            let (Tree { run, ranges, .. }, replayer) =
                (&self.trees[tree], &mut self.replayers[0].1);
            let (checks, wanted) = (&plan.inputs.checks[*run], Wanted::AllWritten);
            let original = replayer.unedited(ranges, checks, wanted)?.output;
            let edits = &|image| plan.edits(*run, image, plan.credential_units().end);
            let replay = EditedReplay { ranges, edits, checks, wanted, accepts: &|_, _| true };
            derived::add_values(
                &plan.credentials,
                &original,
                &replayer.edited(&replay)?.output,
                values,
            );
        }
        Ok(())
    }

    /// What a tree of the pack writes to files and passes to other processes, among its output.
    pub fn written_by(&mut self, plan: &Plan<'_>, tree: usize) -> Result<Vec<u8>> {
        let Tree { run, expected, .. } = &self.trees[tree];
        if expected.iter().all(|it| (it.files, it.passed) == (0, 0)) {
            return Ok(Vec::new());
        }
        self.replayer(*run);
        let (Tree { run, ranges, .. }, replayer) = (&self.trees[tree], &mut self.replayers[0].1);
        let (checks, wanted) = (&plan.inputs.checks[*run], Wanted::AllWritten);
        let edits = &|image| plan.edits(*run, image, plan.units.len());
        let replay = EditedReplay { ranges, edits, checks, wanted, accepts: &|_, _| true };
        Ok(replayer.edited(&replay)?.output)
    }

    /// The same as it was recorded, with all its output.
    pub fn recorded_writes(&mut self, inputs: &Inputs, tree: usize) -> Result<Vec<u8>> {
        self.replayer(self.trees[tree].run);
        let (Tree { run, ranges, .. }, replayer) = (&self.trees[tree], &mut self.replayers[0].1);
        Ok(replayer.unedited(ranges, &inputs.checks[*run], Wanted::AllWritten)?.output)
    }

    /// What each span held in the recorded run, just before its tick.
    pub fn read(
        &mut self,
        run: usize,
        image: ImageId,
        spans: &[(Tick, Span)],
    ) -> Result<Vec<Vec<u8>>> {
        Ok(if spans.is_empty() { Vec::new() } else { self.replayer(run).read(image, spans)? })
    }

    /// From now on a replay is compared with the last unchanged one. Returns whether that wrote
    /// other output or files than the one before.
    pub fn accept_changes(&mut self) -> bool {
        let written = |all: &[Digests]| Vec::from_iter(all.iter().map(|it| (it.output, it.files)));
        let has_changed = self.trees.iter().any(|it| written(&it.expected) != written(&it.latest));
        self.trees.iter_mut().for_each(|tree| tree.expected = tree.latest.clone());
        has_changed
    }

    /// What a run did differently, as the end of a sentence.
    pub fn describe(&mut self, run: usize, change: Change) -> String {
        match change {
            Change::Path(failure) => match self.replayer(run).explain(failure) {
                ReplayError::Diverged { place, .. } => format!("takes another path{place}"),
                _ => "takes another path".into(),
            },
            Change::Call(number) => {
                format!("calls {} differently", ttd_syscalls::name(number))
            }
            Change::Fault => "faults at another address".into(),
            Change::Code => "generates other code".into(),
            Change::Files => "writes other bytes to a file".into(),
            Change::Output => "writes other output".into(),
        }
    }

    /// What must change in the record of each run.
    pub fn into_amendments(self) -> Vec<Amendments> {
        let mut all = vec![Amendments::new(); self.runs.len()];
        self.trees.into_iter().for_each(|tree| all[tree.run].extend(tree.amendments));
        all
    }
}

/// Only so much of the output is searched for credentials and for the words of the input.
pub fn append(output: &mut Vec<u8>, bytes: &[u8]) {
    output.extend_from_slice(&bytes[..bytes.len().min(MOST_OUTPUT.saturating_sub(output.len()))]);
}
