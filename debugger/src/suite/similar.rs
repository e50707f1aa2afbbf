//! Finds the passing tests that are most like the failed ones.
//!
//! Names and programs say which to try first. What they execute, once recorded, says which to keep.

use std::time::Duration;

use anyhow::Result;
use ttd_analysis::ExecutedLines;
use ttd_replayer::recording::Recording;
use ttd_suites::TestVerdict;
use ttd_trace_format::{Chunk, Ending};

use super::recorder::{Attempt, Batch, duration, has_failed};
use super::{Case, Work};

/// So many are tried, or as many as there is time for.
const MOST_TRIED: usize = 250;
const TRYING_TIME: Duration = Duration::from_secs(8);
/// One that takes longer than this and some times the failed tests' time is given up.
const SPARE_TIME: Duration = Duration::from_secs(2);
const KEPT_FOR_FIRST: usize = 24;
const KEPT_FOR_OTHERS: usize = 10;
const MOST_KEPT: usize = 48;
/// The bytes that the kept runs may take in the trace, with each binary that only they need.
const ROOM: u64 = 12 << 20;
/// So many are kept whatever they take.
const LEAST_KEPT: usize = 3;

/// The branches of all the runs that are looked at, beyond some times the failed tests'. It takes a few seconds
/// to read so many.
const SPARE_BRANCHES: u64 = 300_000_000;

fn branches(run: &Recording) -> u64 {
    run.run().images.values().map(|image| image.end_tick().0 - image.first_tick().0).sum()
}

/// Leaves out the longest runs, until the rest have at most so many branches.
fn keep_shortest(runs: &mut Vec<(usize, Recording)>, most: u64) {
    let mut lengths = Vec::from_iter(runs.iter().map(|(_, run)| branches(run)));
    lengths.sort_unstable();
    while lengths.len() > LEAST_KEPT && lengths.iter().sum::<u64>() > most {
        lengths.pop();
    }
    runs.retain(|(_, run)| Some(&branches(run)) <= lengths.last());
}

/// What a run adds to a trace that has these files already.
fn added_size(
    run: &Recording,
    files: &mut rustc_hash::FxHashSet<ttd_trace_format::BlobHash>,
) -> u64 {
    let size = |chunk: &Chunk| {
        chunk.events_size().packed + chunk.branches_size().map_or(0, |it| it.packed)
    };
    let chunks: u64 = run.run().images.values().flat_map(|image| &image.chunks).map(size).sum();
    let new = run.run().files.values().filter(|file| files.insert(file.contents));
    // A binary with debug info packs to about a quarter.
    chunks + new.filter_map(|file| run.trace().blob_length(file.contents)).sum::<u64>() / 4
}

impl Work<'_> {
    /// The suite's tests that may pass, in turns from the nearest by name to each of `cases`.
    fn candidates(&self, cases: &[&Case]) -> Vec<usize> {
        let tests = &self.run.suite.tests;
        let may_pass = |&index: &usize| {
            matches!(tests[index].verdict, TestVerdict::Passed | TestVerdict::NotReached)
                && !tests[index].has_parts
        };
        let program_file =
            |test: usize| self.program_of(test).and_then(|it| it.command.words.first());
        let nearest_to = |case: &&Case| {
            let mut all = Vec::from_iter(
                (0..tests.len()).filter(may_pass).filter(|&it| program_file(it).is_some()),
            );
            all.sort_by_cached_key(|&other| {
                let likeness = strsim::sorensen_dice(&tests[case.test].name, &tests[other].name);
                (
                    program_file(other) != program_file(case.test),
                    (-1e3 * likeness) as i64,
                    other.abs_diff(case.test),
                )
            });
            all
        };
        let (lists, mut seen) =
            (Vec::from_iter(cases.iter().map(nearest_to)), rustc_hash::FxHashSet::default());
        let turns = (0..MOST_TRIED)
            .flat_map(|rank| lists.iter().filter_map(move |list| list.get(rank).copied()));
        turns.filter(|&test| seen.insert(test)).take(MOST_TRIED).collect()
    }

    pub(super) fn record_similar(&self, cases: &[Case]) -> Result<Vec<(usize, Recording)>> {
        let failed: rustc_hash::FxHashSet<usize> = cases.iter().map(|case| case.test).collect();
        let cases = Vec::from_iter(cases.iter().filter(|case| !case.lines.is_empty()));
        let failing = Vec::from_iter(cases.iter().filter_map(|case| case.failing.as_ref()));
        let Some(first) = failing.first() else { return Ok(Vec::new()) };
        self.progress.announce("recording passing tests to compare with");
        let timeout =
            failing.iter().map(|run| duration(run)).max().unwrap_or_default() * 3 + SPARE_TIME;
        let tests = self.candidates(&cases).into_iter().filter(|test| !failed.contains(test));
        let (tests, attempts): (Vec<usize>, Vec<Attempt>) = tests
            .filter_map(|test| Some((test, Attempt { timeout, ..self.attempt_alone(test)? })))
            .unzip();
        let batch = Batch {
            attempts,
            like: Some(first.name().into()),
            time: Some(TRYING_TIME.max(timeout)),
        };
        // A run that passes with another status would leave no way to tell a changed run that passes.
        let is_usable =
            |run: &Recording| !has_failed(run) && run.run().ending() == Ending::Exited(0);
        let runs = tests.into_iter().zip(self.record_batch(&batch)?);
        let mut runs = Vec::from_iter(
            runs.filter_map(|(test, run)| Some((test, run.ok().filter(is_usable)?))),
        );
        let longest = failing.iter().map(|run| branches(run)).max().unwrap_or(0);
        keep_shortest(&mut runs, SPARE_BRANCHES + longest * KEPT_FOR_OTHERS as u64);
        let (tests, runs): (Vec<usize>, Vec<Recording>) = runs.into_iter().unzip();
        let lines = ExecutedLines::of_each(&runs, self.progress)?;

        let counts = [KEPT_FOR_FIRST].into_iter().chain(std::iter::repeat(KEPT_FOR_OTHERS));
        let lists = Vec::from_iter(
            cases.iter().zip(counts).map(|(case, count)| case.lines.most_like(&lines, count)),
        );
        let turns = (0..KEPT_FOR_FIRST)
            .flat_map(|rank| lists.iter().filter_map(move |list| list.get(rank).copied()));
        let (mut files, mut kept, mut used) = (Default::default(), Vec::new(), 0);
        failing.iter().for_each(|run| _ = added_size(run, &mut files));
        for index in turns {
            let mut with_it = files.clone();
            let size = added_size(&runs[index], &mut with_it);
            let fits = kept.len() < LEAST_KEPT || used + size <= ROOM;
            if fits && kept.len() < MOST_KEPT && !kept.contains(&index) {
                (files, used) = (with_it, used + size);
                kept.push(index);
            }
        }
        Ok(kept.into_iter().map(|index| (tests[index], runs[index].clone())).collect())
    }
}
