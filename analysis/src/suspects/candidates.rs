//! Chooses the few branches that are worth a what-if run.

use rustc_hash::{FxHashMap, FxHashSet};

use super::dossier::{Dossier, HANDED_BACK, Sliced};
use super::flips::Flip;
use super::inquiry::Inquiry;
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

impl Inquiry<'_> {
    /// Executions of branches to flip, the likeliest first.
    pub fn candidates(&self, in_slice: &[SlicedLine]) -> Result<Vec<Flip>, Error> {
        let (failing, formula) = (&self.witnesses[0], self.options.formula);
        let ways = || failing.survey.branches.iter().zip(&self.directions);
        let mut weighted: Vec<(f64, Flip)> = Vec::new();
        // A branch that matters by what it skipped is in no slice, so that is not held against it.
        let weight = |line: usize, tally: &Tally| {
            let dossier = &self.dossiers[line];
            let peculiarity = tally.score(formula).max(dossier.peculiarity(formula) * HANDED_BACK);
            peculiarity
                * Dossier { sliced: Sliced::Unknown, ..dossier.clone() }
                    .standing()
                    .max(dossier.standing())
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
        let partings = regions.iter().filter_map(|region| region.starts[0]);
        for position in partings.chain(in_slice.iter().map(|sliced| sliced.position)) {
            let known = at_address.get(&position.pc);
            weighted.extend(known.map(|&(weight, line)| (weight, Flip { position, line })));
        }
        weighted.retain(|(_, flip)| flip.position.image == failing.peer.scope.focus);
        weighted.sort_by_key(|(_, flip)| std::cmp::Reverse(flip.position));
        let is_before = |flip: &Flip| !self.dossiers[flip.line].is_after_the_failure;
        let is_telling = |flip: &Flip| {
            self.dossiers[flip.line].direction.is_some_and(|it| !it.is_common_to_passing_runs())
        };
        let last =
            weighted.iter().map(|it| it.1).filter(|flip| is_before(flip) && is_telling(flip));
        let mut flips: Vec<Flip> = last.take(LAST_BRANCHES).collect();
        weighted.sort_by(|a, b| b.0.total_cmp(&a.0));
        flips.extend(weighted.into_iter().map(|it| it.1));
        let mut seen = FxHashSet::default();
        flips.retain(|flip| seen.insert(flip.position));
        let usual = (FLIPS_A_RUN * self.witnesses.len()).min(MOST_FLIPS);
        flips.truncate(self.options.flips.unwrap_or(usual));
        Ok(flips)
    }
}
