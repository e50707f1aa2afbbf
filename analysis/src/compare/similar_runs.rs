//! Chooses, from many passing runs, those that say most about a failing one.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_replayer::recording::Recording;

use crate::Error;
use crate::code::pairing::Pairing;
use crate::code::program::RunProgram;
use crate::paths::coverage::ExecutionCounts;
use crate::runs::parallel;
use crate::runs::progress::{Progress, Stage};
use crate::runs::scope::RunScope;
use crate::runs::side::Side;

/// A source line, with the place among its branches and the way of one, or else the line itself.
type Covered = (Arc<str>, u32, Option<(u64, bool)>);

/// The lines of its own code that a run executed, and the ways that their branches went.
#[derive(Clone, Default)]
pub struct ExecutedLines(FxHashSet<Covered>);

impl ExecutedLines {
    /// There are none for a run without debug info.
    pub fn of_each(runs: &[Recording], progress: &Progress) -> Result<Vec<Self>, Error> {
        let scopes = parallel::map(runs, |run| RunScope::of_failing(run, None))?;
        let programs = parallel::map(&scopes, |scope| Ok::<_, Error>(RunProgram::of(scope).ok()))?;
        let mut pairings = FxHashMap::default();
        let pairing_of = |program: Option<RunProgram>| {
            let program = program?;
            let pair = || Arc::new(Pairing::new(program.clone(), program.clone()));
            Some(pairings.entry(program.hashes()).or_insert_with(pair).clone())
        };
        progress.begin(Stage::Counting, scopes.iter().map(RunScope::length).sum());
        let runs = Vec::from_iter(scopes.into_iter().zip(programs.into_iter().map(pairing_of)));
        parallel::map(&runs, |(scope, pairing)| match pairing {
            Some(pairing) => {
                Ok(Self::of(&ExecutionCounts::of(scope, pairing, Side::Failing, progress)?))
            }
            None => Ok(Self::default()),
        })
    }

    fn of(counts: &ExecutionCounts) -> Self {
        let lines = counts.executed.iter().map(|site| (site, None));
        let ways = counts.branches.iter().map(|way| {
            let site = &counts.executed[way.site];
            (site, Some((way.address.0, way.taken)))
        });
        let covered = lines.chain(ways).filter_map(|(site, way)| {
            site.statement.line().map(|(file, line)| (file.clone(), line, way))
        });
        Self(covered.collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count_missing_from(&self, other: &Self) -> usize {
        self.0.difference(&other.0).count()
    }

    pub fn contains(&self, file: &str, line: u32) -> bool {
        self.0.contains(&(file.into(), line, None))
    }

    /// The indexes of at most `count` of `others`, the most useful first.
    ///
    /// The first shares most with this run. Each later one adds most of what those before it seldom
    /// executed, since a change to a line can be checked only against the runs that executed it.
    pub fn most_like(&self, others: &[Self], count: usize) -> Vec<usize> {
        let numbers: FxHashMap<&Covered, usize> = self.0.iter().zip(0..).collect();
        let shared = others.iter().map(|other| {
            Vec::from_iter(other.0.iter().filter_map(|covered| numbers.get(covered).copied()))
        });
        let mut left = Vec::from_iter(shared.enumerate().filter(|(_, shared)| !shared.is_empty()));
        let (mut times, mut chosen) = (vec![0_u64; numbers.len()], Vec::new());
        while chosen.len() < count {
            let gain = |(index, shared): &(usize, Vec<usize>)| {
                let sum: u64 = shared.iter().map(|&it| (1 << 32) / (1 + times[it]).pow(2)).sum();
                (sum, std::cmp::Reverse((others[*index].len(), *index)))
            };
            let Some(best) = (0..left.len()).max_by_key(|&at| gain(&left[at])) else { break };
            let (index, shared) = left.swap_remove(best);
            shared.into_iter().for_each(|it| times[it] += 1);
            chosen.push(index);
        }
        chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_comes_first_and_then_one_that_covers_what_it_lacks() {
        let run = |lines: &[u32]| {
            ExecutedLines(lines.iter().map(|&it| ("a.c".into(), it, None)).collect())
        };
        let others = [run(&[1, 2, 3, 9]), run(&[1, 2, 3]), run(&[1, 4]), run(&[8])];
        assert_eq!(run(&[1, 2, 3, 4]).most_like(&others, 9), [1, 2, 0]);
    }
}
