//! The evidence against one line, and what it comes to.
//!
//! The score starts from the strongest sign that the line did something peculiar to failing runs.
//! Every other piece of evidence then takes a share of it away if it is missing.

use ttd_trace_format::Position;

use super::reason::Reason;
use super::spectrum::{Formula, Tally};
use crate::dataflow::slice::Dependence;

/// What is left of a score where the builds differ and this line does not.
const UNCHANGED: f64 = 0.4;
/// Where the failure was sliced, and does not depend on this line.
const OUTSIDE_THE_SLICE: f64 = 0.35;
/// Where it depends on it only by way of a branch or an address.
const INDIRECT: f64 = 0.75;
/// Where no flip at this line, or at a branch that it feeds, mends the run.
const NO_CURE: f64 = 0.4;
/// Where the line first ran once the failure had been declared.
const AFTER_THE_FAILURE: f64 = 0.1;
/// Where it is the check that declares the failure, or holds only braces.
const BLAMELESS: f64 = 0.3;
/// The most that running long before the failure, or far from it in the slice, can cost.
const EARLY: f64 = 0.85;
const DISTANT: f64 = 0.8;
/// A line that computed what another used gets this share of the other's evidence, at each step.
pub const HANDED_BACK: f64 = 0.9;

/// Something peculiar that is scored already, from 0 to 1.
#[derive(Clone)]
pub struct ScoredSign {
    pub strength: f64,
    pub reason: Reason,
}

#[derive(Clone, Copy, Default)]
pub enum Sliced {
    #[default]
    Unknown,
    Outside,
    Inside {
        distance: u32,
        route: Dependence,
    },
}

#[derive(Clone, Default)]
pub struct LineEvidence {
    /// The runs that executed it.
    pub line: Tally,
    /// The runs that took the most telling direction of its branches.
    pub direction: Option<Tally>,
    /// Odd values, divergences and the like.
    pub scored_signs: Vec<ScoredSign>,
    pub cure: Option<ScoredSign>,
    /// The executions of its own branches that are cures.
    pub flips: Vec<Position>,
    /// How peculiar the branch is whose cure this line shares.
    pub inherited: f64,
    /// `None` if there is only one build.
    pub is_changed: Option<bool>,
    pub sliced: Sliced,
    /// From 0 for the line that first ran earliest, to 1 for the last before the failure.
    pub lateness: f64,
    pub is_after_the_failure: bool,
    pub is_check: bool,
    pub is_punctuation: bool,
}

impl LineEvidence {
    pub fn peculiarity(&self, formula: Formula) -> f64 {
        let tallies = [Some(self.line), self.direction].into_iter().flatten();
        let scored_signs = self.scored_signs.iter().map(|scored_sign| scored_sign.strength);
        tallies.map(|tally| tally.score(formula)).chain(scored_signs).fold(self.inherited, f64::max)
    }

    /// All that bears on the score, apart from how peculiar the line is.
    pub fn standing(&self) -> f64 {
        let unless = |holds: bool, share: f64| if holds { share } else { 1.0 };
        let between = |least: f64, share: f64| least + (1.0 - least) * share;
        let sliced = match self.sliced {
            // A cure shows a dependence that a slice cannot: on what did not run.
            _ if self.cure.is_some() => 1.0,
            Sliced::Unknown => INDIRECT * DISTANT,
            Sliced::Outside => OUTSIDE_THE_SLICE,
            Sliced::Inside { distance, route } => {
                let nearness = 8.0 / (8.0 + f64::from(distance));
                unless(route != Dependence::Value, INDIRECT) * between(DISTANT, nearness)
            }
        };
        sliced
            * between(NO_CURE, self.cure.as_ref().map_or(0.0, |cure| cure.strength))
            * between(EARLY, self.lateness)
            * unless(self.is_changed == Some(false), UNCHANGED)
            * unless(self.is_after_the_failure, AFTER_THE_FAILURE)
            * unless(self.is_check || self.is_punctuation, BLAMELESS)
    }

    pub fn score(&self, formula: Formula) -> f64 {
        self.peculiarity(formula) * self.standing()
    }

    pub fn reasons(&self, formula: Formula) -> Vec<Reason> {
        let mut scored_signs = self.scored_signs.clone();
        let (strength, reason) = (self.line.score(formula), Reason::ExecutedBy(self.line));
        scored_signs.extend(self.direction.filter(|it| it.score(formula) > strength).map(
            |tally| ScoredSign {
                strength: tally.score(formula),
                reason: Reason::BranchDirection(tally),
            },
        ));
        scored_signs.push(ScoredSign { strength, reason });
        scored_signs.sort_by(|a, b| b.strength.total_cmp(&a.strength));
        let others = [
            (self.is_changed == Some(true), Reason::Changed),
            (self.is_check, Reason::IsTheCheck),
            (self.is_after_the_failure, Reason::AfterTheFailure),
        ];
        let sliced = match self.sliced {
            Sliced::Inside { route: Dependence::Value, .. } => Some(Reason::FlowsIntoFailure),
            Sliced::Inside { .. } => Some(Reason::FailureDependsOnIt),
            Sliced::Outside | Sliced::Unknown => None,
        };
        let others = others.into_iter().filter_map(|(holds, reason)| holds.then_some(reason));
        let scored_signs =
            self.cure.clone().into_iter().chain(scored_signs).map(|scored_sign| scored_sign.reason);
        scored_signs.chain(others.chain(sliced)).collect()
    }
}
