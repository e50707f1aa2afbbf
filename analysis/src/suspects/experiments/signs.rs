//! Turns cures into evidence, against their own lines and against those around them.

use rustc_hash::FxHashMap;
use ttd_replayer::machine::{Experiment, WhatIfEnding, WhatIfOutcome};
use ttd_replayer::session::Session;
use ttd_symbols::TargetRegister;
use ttd_trace_format::Position;

use super::WhatIfRuns;
use super::candidates::Candidate;
use super::confirm::PassingRunsCheck;
use crate::Error;
use crate::dataflow::slice::SliceQuestion;
use crate::suspects::evidence::Sign;
use crate::suspects::gatherer::{Gatherer, HANDED_BACK, MOST_TRACED};
use crate::suspects::mutation::{Change, Wording};
use crate::suspects::reason::{CureReport, Reason};

/// Among how many of the next new statements those that a branch leads to are looked for.
const GUARDED_WITHIN: usize = 32;
const MOST_GUARDED: usize = 12;
/// What a cure that is made once, or that is flawed, counts for beside one that survives.
const WEAK_CURE: f64 = 0.4;
/// How many lines to each side share in a cure.
const NEIGHBOURS: usize = 4;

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
            has_ended: !matches!(outcome.ending, WhatIfEnding::Inconclusive(_)),
            has_exact_output: runs.oracle.has_exact_output(outcome),
            keeps_output: !runs.oracle.judges_output()
                && had.length > 0
                && outcome.output.digests == had.digests,
        }
    }

    /// It lasts for the whole run, and no passing run that could be judged fails under it.
    fn survives(&self) -> bool {
        let PassingRunsCheck { passed, broken, changed, unknown } = self.check;
        !self.candidate.change.is_made_once() && broken == 0 && unknown <= passed + changed
    }

    fn report(&self, wording: &Wording, counts: PassingRunCounts) -> CureReport {
        let PassingRunCounts { all, changeable } = counts;
        CureReport {
            condition: wording.condition.clone(),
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
            Change::Comparison { .. } | Change::Negation | Change::Logic => Sign::CureOfComparison,
            Change::Constant { .. } => Sign::CureOfConstant,
            Change::Operator { .. } => Sign::CureOfOperator,
            Change::Forced { .. } => Sign::CureByForcing,
            Change::SkippedStore { .. } | Change::SkippedCall { .. } => Sign::CureBySkipping,
            Change::OtherVariable { .. }
            | Change::OtherField { .. }
            | Change::SwappedArguments { .. } => Sign::CureOfVariable,
            Change::Adjusted { .. } | Change::StepOfDivision => Sign::CureByAdjusting,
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
            for (place, &line) in lines.iter().enumerate() {
                let near =
                    place.saturating_sub(NEIGHBOURS)..lines.len().min(place + NEIGHBOURS + 1);
                let others = near.filter(|other| *other != place);
                let nearest =
                    others.map(|other| weights[lines[other]] / other.abs_diff(place) as f64);
                self.lines[line].set(Sign::NearCure, nearest.fold(0.0, f64::max));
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

    pub(super) fn note_cures(
        &mut self,
        session: &mut Session,
        cures: &[Cure],
        counts: PassingRunCounts,
    ) -> Result<(), Error> {
        self.note_neighbours(cures);
        let rarity = |has: &dyn Fn(&Cure) -> bool| {
            let lines = rustc_hash::FxHashSet::from_iter(
                cures.iter().filter(|it| has(it)).map(|it| it.candidate.line),
            );
            (lines.len().max(1) as f64).powf(-0.5)
        };
        let is_flip = |cure: &Cure| matches!(cure.candidate.change, Change::Flip(_));
        let (cure_rarity, flip_rarity) = (rarity(&Cure::survives), rarity(&is_flip));
        let last_flip =
            cures.iter().filter(|it| is_flip(it)).map(|it| it.candidate.intervention.at).max();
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
                let reason = Some(Reason::Cure(cure.report(wording, counts)));
                match &cure.candidate.change {
                    Change::Flip(position) => {
                        evidence.add(Sign::Flip, 1.0, reason);
                        evidence.set(Sign::FlipIsRare, flip_rarity);
                        evidence.add(
                            Sign::FlipIsLast,
                            f64::from(Some(*position) == last_flip),
                            None,
                        );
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
        self.note_too_late(cures);
        self.share_cures(session, cures)
    }

    fn note_survivors(&mut self, line: usize, own: &[(Cure, Wording)], rarity: f64) {
        let survivors = Vec::from_iter(own.iter().filter(|(cure, _)| cure.survives()));
        if survivors.is_empty() {
            return;
        }
        let evidence = &mut self.lines[line];
        let together: f64 = survivors.iter().map(|(cure, _)| cure.candidate.plausibility).sum();
        evidence.set(Sign::CuresArePlausible, (5.0 * together).ln_1p() / 2.0);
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
            cure.sign_of_kind().into_iter().for_each(|sign| evidence.add(sign, 1.0, None));
        }
    }

    /// Code that first runs after the last moment at which anything could be mended only reports the failure.
    fn note_too_late(&mut self, cures: &[Cure]) {
        let Some(last) = cures.iter().map(|cure| cure.candidate.intervention.at).max() else {
            return;
        };
        for (evidence, first) in
            self.lines.iter_mut().zip(&self.counted_runs[0].execution_counts.first)
        {
            evidence.set(Sign::TooLate, first.image == last.image && first.tick > last.tick);
        }
    }

    /// A branch that mends the run may be sound, and the fault be in what it tests or in what it
    /// leads to. So may a value be that is wrong already when it is read.
    fn share_cures(&mut self, session: &mut Session, cures: &[Cure]) -> Result<(), Error> {
        let mut made_once = Vec::from_iter(
            cures.iter().map(|it| &it.candidate).filter(|it| it.change.is_made_once()),
        );
        made_once.sort_by_key(|it| (it.line, it.intervention.at));
        made_once.dedup_by_key(|it| (it.line, matches!(it.change, Change::Flip(_))));
        made_once.sort_by(|a, b| self.lines[b.line].total().total_cmp(&self.lines[a.line].total()));
        for (rank, cure) in made_once.into_iter().enumerate() {
            let (place, position) = (self.place(cure.line), cure.intervention.at);
            let (question, sign, reason) = match &cure.change {
                Change::Value { name, .. } => (
                    SliceQuestion::Expression(name.clone()),
                    Sign::ValueCure,
                    Reason::FeedsCuringValue(place, name.clone()),
                ),
                _ => {
                    for line in self.guarded_by(cure.line, position) {
                        self.lines[line].add(
                            Sign::GuardedByCure,
                            1.0,
                            Some(Reason::GuardedByCure(place.clone())),
                        );
                    }
                    (
                        SliceQuestion::Register(TargetRegister::Flags),
                        Sign::FeedsCure,
                        Reason::FeedsCure(place),
                    )
                }
            };
            if rank < MOST_TRACED {
                let sources = self.sources(session, position, cure.line, &question)?;
                for ((line, _), step) in sources.into_iter().zip(0..3) {
                    self.lines[line].add(sign, HANDED_BACK.powi(step), Some(reason.clone()));
                }
            }
        }
        Ok(())
    }

    /// The lines of a branch's function that first ran just after it, and in fewer runs than it.
    fn guarded_by(&self, branch: usize, position: Position) -> Vec<usize> {
        let firsts = &self.counted_runs[0].execution_counts.first;
        let is_later =
            |line: &usize| firsts[*line].image == position.image && firsts[*line] > position;
        let following = (branch..self.lines.len()).filter(is_later).take(GUARDED_WITHIN);
        let guarded = following.filter(|&line| {
            self.tallies[line].passed < self.tallies[branch].passed.max(1)
                && self.function_of(line) == self.function_of(branch)
        });
        guarded.take(MOST_GUARDED).collect()
    }
}
