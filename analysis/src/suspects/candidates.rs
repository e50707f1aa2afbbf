//! Chooses the few branches that are worth a what-if run.

use rustc_hash::{FxHashMap, FxHashSet};

use super::flips::Flip;
use super::gatherer::Gatherer;
use super::line_evidence::{HANDED_BACK, LineEvidence, Sliced};
use super::spectrum::Tally;
use crate::Error;
use crate::dataflow::slice::SlicedLine;

/// So many of the last branches before the failure are flipped in any case, to find the check.
const LAST_BRANCHES: usize = 8;
/// How many of the alignment's regions, from each end, offer their branches for flipping.
const MOST_REGIONS: u64 = 64;
/// Two runs are a quick look, and a whole suite is worth more time.
const FLIPS_A_RUN: usize = 20;
const MOST_FLIPS: usize = 200;

impl Gatherer<'_> {
    /// Executions of branches to flip, the likeliest first.
    pub fn candidates(&self, in_slice: &[SlicedLine]) -> Result<Vec<Flip>, Error> {
        let (failing, formula) = (&self.counted_runs[0], self.options.formula);
        let ways = || failing.execution_counts.branches.iter().zip(&self.directions);
        let mut weighted: Vec<(f64, Flip)> = Vec::new();
        // A branch that matters by what it skipped is in no slice, so that is not held against it.
        let weight = |line: usize, tally: &Tally| {
            let line_evidence = &self.line_evidences[line];
            let peculiarity =
                tally.score(formula).max(line_evidence.peculiarity(formula) * HANDED_BACK);
            peculiarity
                * LineEvidence { sliced: Sliced::Unknown, ..line_evidence.clone() }
                    .standing()
                    .max(line_evidence.standing())
        };
        let mut at_address = FxHashMap::default();
        for (way, tally) in ways() {
            let weight = weight(way.site, tally);
            let best = at_address.entry(way.pc).or_insert((0.0, way.site));
            best.0 = weight.max(best.0);
            // One execution among many is the less likely to be the one that matters.
            let weight = weight / (way.count as f64).log2().mul_add(0.1, 1.0);
            weighted.extend(
                [way.first, way.last].map(|position| (weight, Flip { position, line: way.site })),
            );
        }
        let (alignment, count) =
            (&self.comparison.alignment, self.comparison.alignment.region_count());
        let mut regions = alignment.regions(0..count.min(MOST_REGIONS))?;
        regions.extend(alignment.regions(count.saturating_sub(MOST_REGIONS)..count)?);
        let partings = regions.iter().filter_map(|region| region.starts[crate::Side::Failing]);
        for position in partings.chain(in_slice.iter().map(|sliced| sliced.position)) {
            let known = at_address.get(&position.pc);
            weighted.extend(known.map(|&(weight, line)| (weight, Flip { position, line })));
        }
        weighted.retain(|(_, flip)| flip.position.image == failing.peer.scope.focus);
        weighted.sort_by_key(|(_, flip)| std::cmp::Reverse(flip.position));
        let is_before = |flip: &Flip| !self.line_evidences[flip.line].is_after_the_failure;
        let is_telling = |flip: &Flip| {
            self.line_evidences[flip.line]
                .direction
                .is_some_and(|it| !it.is_common_to_passing_runs())
        };
        let last =
            weighted.iter().map(|it| it.1).filter(|flip| is_before(flip) && is_telling(flip));
        let mut flips: Vec<Flip> = last.take(LAST_BRANCHES).collect();
        weighted.sort_by(|a, b| b.0.total_cmp(&a.0));
        flips.extend(weighted.into_iter().map(|it| it.1));
        let mut seen = FxHashSet::default();
        flips.retain(|flip| seen.insert(flip.position));
        let usual = (FLIPS_A_RUN * self.counted_runs.len()).min(MOST_FLIPS);
        flips.truncate(self.options.flips.unwrap_or(usual));
        Ok(flips)
    }
}
