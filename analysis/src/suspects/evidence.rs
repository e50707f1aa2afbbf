//! The evidence against one line, and what it comes to.
//!
//! Each kind of evidence has a strength, mostly from 0 to 1, and a weight in `weights.toml`. A line's
//! total is the sum of their products. `cargo bench --bench faults -- fit` fits the weights.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::reason::Reason;

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Sign {
            $($(#[$doc])* $kind,)*
        }

        /// By [`Sign`]. What comes before the dot is its group.
        const NAMES: &[&str] = &[$($name),*];
    };
}

kinds! {
    /// The formula's score for the runs that executed it, and the logarithm of that.
    Coverage = "coverage.line",
    CoverageLog = "coverage.log",
    /// The score of the most telling way that one of its branches went.
    BranchCoverage = "coverage.branch",
    /// No passing run executed it.
    Exclusive = "coverage.exclusive",
    NotInNearestRun = "coverage.nearest",
    /// A mutation of it mends the failing run, and breaks no passing run.
    Cure = "cure.survives",
    /// The plausibility of the best such cure that is an edit of the line's own tokens.
    CureIsEdit = "cure.edit",
    /// It grows with the number of passing runs that executed the cured instruction.
    CureSupport = "cure.support",
    /// The fewer lines that have one, the stronger.
    CureIsRare = "cure.rare",
    /// What kind of change its fix is.
    CureOfConstant = "cure.constant",
    CureOfOperator = "cure.operator",
    CureByForcing = "cure.forced",
    CureBySkipping = "cure.skip",
    CureOfVariable = "cure.variable",
    CureByAdjusting = "cure.adjusted",
    /// How many other failing runs its fix mends, as a share of the most that any fix does.
    CureMendsOthers = "cure.mends_others",
    /// A cure gives exactly the expected output.
    CureIsExact = "cure.exact",
    /// Each of its cures changes what a passing run prints.
    CuresChangeOutput = "cure.changes_output",
    /// Each of its cures leaves what the failing run prints as it was, so it may only change the verdict.
    CuresKeepOutput = "cure.keeps_output",
    /// A mutation mends the failing run, but breaks a passing one or could not be checked.
    FlawedCure = "cure.breaks",
    /// Flipping one execution of a branch mends the run.
    Flip = "flip.cure",
    FlipIsRare = "flip.rare",
    /// The flip only leaves out one statement, which no passing run executes.
    WeakCondition = "flip.guard",
    /// The share of the lines that mend the run which are in its function.
    CureInFunction = "near.function",
    /// A change to it makes more of the output right.
    BringsCloser = "effect.closer",
    /// A change to it makes a stretch of the output right, from the first wrong byte on.
    MendsInPart = "effect.progress",
    /// No change to it makes any difference.
    HasNoEffect = "effect.none",
    /// Runs that were mended elsewhere execute it less, or go the failing run's way less at it.
    AvoidedLine = "avoided.line",
    AvoidedWay = "avoided.way",
    FlowsIntoFailure = "slice.value",
    /// It grows the fewer steps of the slice lie between it and the failure.
    NearInSlice = "slice.near",
    OutsideSlice = "slice.outside",
    OddValue = "value.odd",
    FeedsOddValue = "value.feeds",
    /// The run passes if the odd value that it reads is a usual one.
    ValueCure = "value.cure",
    /// The paths or values of the two runs first differ there.
    Parting = "place.parting",
    /// From 0 for the line that first ran earliest, to 1 for the last before the failure.
    Lateness = "place.late",
    OpensFunction = "place.entry",
    Punctuation = "place.punctuation",
    IsTheCheck = "place.check",
    InTest = "place.test",
    AfterTheFailure = "place.after_failure",
    Changed = "builds.changed",
    FirstWrongValue = "builds.first_value",
    Anomaly = "builds.anomaly",
}

const TABLE: &str = include_str!("weights.toml");

struct Weights {
    /// By [`Sign`].
    of_signs: Vec<f64>,
    /// The least share that the first suspect has in an answer of high, and of medium, confidence.
    least_shares: [f64; 2],
}

static WEIGHTS: LazyLock<Weights> = LazyLock::new(|| {
    // A test checks the table.
    let table: HashMap<String, f64> = toml::from_str(TABLE).unwrap_or_default();
    let weight = |name: &str| table.get(name).copied().unwrap_or(0.0);
    let of_signs = NAMES.iter().map(|name| weight(name)).collect();
    Weights { of_signs, least_shares: ["confidence.high", "confidence.medium"].map(weight) }
});

/// How likely the fault is to be among the first three suspects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Confidence {
    #[default]
    Low,
    Medium,
    High,
}

impl Confidence {
    /// `share` is the score of the first, which tells that better than the sum of the three does.
    pub(super) fn of(share: f64) -> Self {
        match WEIGHTS.least_shares {
            [high, _] if share >= high => Self::High,
            [_, medium] if share >= medium => Self::Medium,
            _ => Self::Low,
        }
    }

    pub fn name(self) -> &'static str {
        ["low", "medium", "high"][self as usize]
    }
}

#[derive(Clone)]
pub struct LineEvidence {
    strengths: [f32; NAMES.len()],
    reasons: Vec<(Sign, Reason)>,
}

impl Default for LineEvidence {
    fn default() -> Self {
        Self { strengths: [0.0; NAMES.len()], reasons: Vec::new() }
    }
}

impl LineEvidence {
    pub fn strength(&self, sign: Sign) -> f64 {
        self.strengths[sign as usize].into()
    }

    pub fn has(&self, sign: Sign) -> bool {
        self.strength(sign) != 0.0
    }

    pub fn set(&mut self, sign: Sign, strength: impl Into<f64>) {
        self.strengths[sign as usize] = strength.into() as f32;
        self.reasons.retain(|(known, _)| *known != sign);
    }

    /// It counts only if it is the strongest of its kind so far.
    pub fn add(&mut self, sign: Sign, strength: f64, reason: Option<Reason>) {
        if strength > self.strength(sign) {
            self.set(sign, strength);
            self.reasons.extend(reason.map(|reason| (sign, reason)));
        }
    }

    fn share_of(&self, sign: Sign) -> f64 {
        self.strength(sign) * WEIGHTS.of_signs[sign as usize]
    }

    pub fn total(&self) -> f64 {
        let weighted = self.strengths.iter().zip(&WEIGHTS.of_signs);
        weighted.map(|(strength, weight)| f64::from(*strength) * weight).sum()
    }

    /// Whether it is part of the test, or only reports the failure.
    pub fn is_blameless(&self) -> bool {
        [Sign::IsTheCheck, Sign::InTest, Sign::AfterTheFailure].iter().any(|sign| self.has(*sign))
    }

    /// The name and the strength of each kind that it has.
    pub fn strengths(&self) -> Vec<(&'static str, f64)> {
        let all = NAMES.iter().zip(self.strengths).filter(|(_, strength)| *strength != 0.0);
        all.map(|(name, strength)| (*name, (f64::from(strength) * 1e4).round() / 1e4)).collect()
    }

    /// What experiments showed comes first, and then the weightiest.
    pub fn reasons(&self) -> Vec<Reason> {
        let mut reasons = self.reasons.clone();
        let order = |(sign, reason): &(Sign, Reason)| match reason {
            Reason::Cure { .. } => f64::MIN,
            _ => -self.share_of(*sign).abs(),
        };
        reasons.sort_by(|a, b| order(a).total_cmp(&order(b)));
        reasons.into_iter().map(|(_, reason)| reason).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    #[test]
    fn the_table_has_a_weight_for_each_kind_and_no_other() {
        let table: BTreeMap<String, f64> = toml::from_str(TABLE).unwrap();
        let names = NAMES.iter().copied().chain(["confidence.high", "confidence.medium"]);
        assert_eq!(BTreeSet::from_iter(table.keys().map(String::as_str)), names.collect());
    }
}
