//! Turns cures into evidence, against their own lines and against the rest of their functions.

use rustc_hash::FxHashMap;
use ttd_replayer::machine::{Experiment, WhatIfEnding, WhatIfOutcome};
use ttd_replayer::recording::Recording;

use super::WhatIfRuns;
use super::candidates::Candidate;
use super::confirm::PassingRunsCheck;
use crate::suspects::evidence::Sign;
use crate::suspects::gatherer::Gatherer;
use crate::suspects::mutation::{Change, Wording};
use crate::suspects::reason::{CureReport, Reason};

/// What a cure that is made once, or that is flawed, counts for beside one that survives.
const WEAK_CURE: f64 = 0.4;

/// The passing runs of the failing run's build.
#[derive(Clone, Copy)]
pub(super) struct PassingRunCounts {
    pub all: usize,
    /// Those that a cure could be applied to.
    pub changeable: usize,
}

/// A change under which the failing run passes.
#[derive(Clone)]
pub struct Cure {
    pub candidate: Candidate,
    pub experiment: Experiment,
    pub check: PassingRunsCheck,
    pub cost: u64,
    /// The other failing runs that pass under it.
    pub also_mends: Vec<Recording>,
    has_ended: bool,
    has_exact_output: bool,
    /// The failing run printed something, and still prints just that.
    keeps_output: bool,
}

impl Cure {
    pub(super) fn new(
        candidate: Candidate,
        outcome: &WhatIfOutcome,
        runs: &WhatIfRuns<'_>,
    ) -> Self {
        let had = runs.experimenter.control.output;
        let unknown = if candidate.change.is_made_once() { 0 } else { candidate.passing_runs };
        Self {
            experiment: runs.experiment(&candidate.intervention),
            candidate,
            check: PassingRunsCheck { unknown, ..PassingRunsCheck::default() },
            cost: outcome.cost,
            also_mends: Vec::new(),
            has_ended: !matches!(outcome.ending, WhatIfEnding::Inconclusive(_)),
            has_exact_output: runs.oracle.has_exact_output(outcome),
            keeps_output: !runs.oracle.judges_output()
                && had.length > 0
                && outcome.output.digests == had.digests,
        }
    }

    /// It lasts for the whole run, and no passing run that could be judged fails under it.
    pub(super) fn survives(&self) -> bool {
        let PassingRunsCheck { passed, broken, changed, unknown } = self.check;
        !self.candidate.change.is_made_once() && broken == 0 && unknown <= passed + changed
    }

    fn report(&self, wording: &Wording, counts: PassingRunCounts) -> CureReport {
        let PassingRunCounts { all, changeable } = counts;
        CureReport {
            condition: wording.condition.clone(),
            also_mends: self.also_mends.clone(),
            has_ended: self.has_ended,
            check: PassingRunsCheck {
                unknown: self.check.unknown + all - changeable,
                ..self.check
            },
            passing_runs: if self.candidate.change.is_made_once() { 0 } else { all },
        }
    }

    pub(super) fn weight(&self) -> f64 {
        if self.survives() { 1.0 } else { WEAK_CURE }
    }

    fn sign_of_kind(&self) -> Option<Sign> {
        Some(match self.candidate.change {
            Change::Constant { .. } => Sign::CureOfConstant,
            Change::Operator { .. } => Sign::CureOfOperator,
            Change::Forced { .. } => Sign::CureByForcing,
            Change::SkippedStore { .. } | Change::SkippedCall { .. } => Sign::CureBySkipping,
            Change::OtherVariable { .. }
            | Change::OtherField { .. }
            | Change::SwappedArguments { .. } => Sign::CureOfVariable,
            Change::Adjusted { .. } | Change::StepOfDivision => Sign::CureByAdjusting,
            // The other kinds are weighed against a change of a condition.
            Change::Comparison { .. } | Change::Negation | Change::Logic => return None,
            Change::Flip(_) | Change::Value { .. } => return None,
        })
    }
}

impl Gatherer<'_> {
    /// The fault may be beside a line whose change only makes up for it, as when code is missing.
    pub(super) fn note_neighbours(&mut self, cures: &[Cure]) {
        let mut weights = vec![0.0f64; self.lines.len()];
        cures.iter().for_each(|it| {
            weights[it.candidate.line] = weights[it.candidate.line].max(it.weight())
        });
        let all: f64 = weights.iter().sum();
        for lines in self.lines_by_function() {
            let in_function: f64 = lines.iter().map(|&line| weights[line]).sum();
            for line in lines {
                self.lines[line].set(Sign::CureInFunction, (in_function / all.max(1.0)).sqrt());
            }
        }
    }

    fn wording(&self, change: &Change, line: usize, column: u16) -> Wording {
        let number = self.executed()[line].statement.line().map(|(_, number)| number);
        let source = self.source(line).zip(number);
        change.describe(
            source.as_ref().and_then(|(it, number)| it.line(*number)).unwrap_or(""),
            column,
        )
    }

    /// The code of an operator may have the line where its expression begins.
    pub(super) fn move_to_line_of_token(&self, cure: &mut Cure) {
        let Candidate { line, column, change, .. } = &mut cure.candidate;
        if change.replaces_token() && !self.wording(change, *line, *column).is_edit {
            let mut others = self.statement_of(*line);
            others.retain(|&other| other != *line && self.wording(change, other, 0).is_edit);
            if let [other] = others[..] {
                (*line, *column) = (other, 0);
            }
        }
    }

    pub(super) fn note_cures(&mut self, cures: &[Cure], counts: PassingRunCounts) {
        self.note_neighbours(cures);
        let rarity = |has: &dyn Fn(&Cure) -> bool| {
            let lines = rustc_hash::FxHashSet::from_iter(
                cures.iter().filter(|it| has(it)).map(|it| it.candidate.line),
            );
            (lines.len().max(1) as f64).powf(-0.5)
        };
        let is_flip = |cure: &Cure| matches!(cure.candidate.change, Change::Flip(_));
        let (cure_rarity, flip_rarity) = (rarity(&Cure::survives), rarity(&is_flip));
        let most_mended = cures.iter().map(|it| it.also_mends.len()).max().unwrap_or(0).max(1);
        let mut by_line = FxHashMap::<usize, Vec<(Cure, Wording)>>::default();
        for cure in cures {
            by_line.entry(cure.candidate.line).or_default().push((
                cure.clone(),
                self.wording(&cure.candidate.change, cure.candidate.line, cure.candidate.column),
            ));
        }
        for (line, mut own) in by_line {
            let merit = |(cure, wording): &(Cure, Wording)| {
                let class = (
                    cure.survives(),
                    cure.check.broken == 0,
                    cure.check.changed == 0,
                    !cure.keeps_output,
                    cure.also_mends.len(),
                );
                (
                    class,
                    (cure.candidate.plausibility * if wording.is_edit { 3e3 } else { 1e3 }) as u64,
                )
            };
            own.sort_by_key(|it| std::cmp::Reverse(merit(it)));
            self.note_survivors(line, &own, cure_rarity);
            for (cure, wording) in &own {
                let evidence = &mut self.lines[line];
                evidence.add(
                    Sign::CureMendsOthers,
                    cure.also_mends.len() as f64 / most_mended as f64,
                    None,
                );
                let reason = Some(Reason::Cure(cure.report(wording, counts)));
                match &cure.candidate.change {
                    Change::Flip(position) => {
                        evidence.add(Sign::Flip, 1.0, reason);
                        evidence.set(Sign::FlipIsRare, flip_rarity);
                        self.flips.entry(line).or_default().push(*position);
                    }
                    Change::Value { .. } => evidence.add(Sign::ValueCure, 1.0, reason),
                    _ if cure.survives() => evidence.add(Sign::Cure, 1.0, reason),
                    _ if evidence.has(Sign::Cure) => {}
                    _ => evidence.add(
                        Sign::FlawedCure,
                        1.0 / cure.check.broken.clamp(1, 3) as f64,
                        reason,
                    ),
                }
            }
            let (best, wording) = own.swap_remove(0);
            self.fixes.extend(best.survives().then(|| (line, best.report(&wording, counts))));
            self.cures.extend((best.check.broken == 0).then_some((line, best)));
        }
    }

    /// `own` has the best first.
    fn note_survivors(&mut self, line: usize, own: &[(Cure, Wording)], rarity: f64) {
        let survivors = Vec::from_iter(own.iter().filter(|(cure, _)| cure.survives()));
        let Some((best, _)) = survivors.first() else { return };
        let evidence = &mut self.lines[line];
        best.sign_of_kind().into_iter().for_each(|sign| evidence.set(sign, 1.0));
        evidence.set(Sign::CureIsRare, rarity);
        evidence
            .set(Sign::CuresChangeOutput, survivors.iter().all(|(cure, _)| cure.check.changed > 0));
        evidence.set(Sign::CuresKeepOutput, survivors.iter().all(|(cure, _)| cure.keeps_output));
        for (cure, wording) in survivors {
            let plausibility = cure.candidate.plausibility;
            evidence.add(
                Sign::CureIsEdit,
                if wording.is_edit { plausibility.sqrt() } else { 0.0 },
                None,
            );
            evidence.add(Sign::CureSupport, (cure.check.passed as f64).ln_1p() / 3.0, None);
            evidence.add(Sign::CureIsExact, cure.has_exact_output.into(), None);
        }
    }
}
