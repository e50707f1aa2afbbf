//! Turns what flipping branches found into evidence. A *cure* is a flip that mends the run.

use rustc_hash::FxHashSet;
use ttd_replayer::session::Session;
use ttd_symbols::TargetRegister;
use ttd_text::counted;

use super::flips::{Experiment, Flip, Goal};
use super::gatherer::{Gatherer, MOST_TRACED};
use super::line_evidence::{LineEvidence, ScoredSign, Sliced};
use super::reason::Reason;
use crate::Error;
use crate::code::source_line;
use crate::dataflow::slice::{SliceQuestion, SlicedLine};

/// Among how many of the next new statements those that a branch leads to are looked for.
const GUARDED_WITHIN: usize = 32;
/// How many of them share a cure, and what is left of it from each to the next.
const MOST_GUARDED: i32 = 6;
const GUARDED: f64 = 0.97;
/// What is left of a cure whose branch tests a value that an earlier cure decides.
const SYMPTOM: f64 = 0.7;

impl Gatherer<'_> {
    pub fn flip_branches(
        &mut self,
        session: &mut Session,
        goal: Goal,
        failed_in: &[String],
        in_slice: &[SlicedLine],
    ) -> Result<(), Error> {
        let flips = self.candidates(in_slice)?;
        let findings = Experiment { gatherer: self, goal, failed_in }.run(session, flips)?;
        (self.ranking.flips, self.ranking.inconclusive_flips) =
            (findings.tried, findings.inconclusive.len());
        let is_blind =
            findings.cures.is_empty() && 2 * findings.inconclusive.len() > findings.tried;
        if let Some(what) = findings.inconclusive.first().filter(|_| is_blind) {
            self.ranking.notes.push(format!(
                "{} of {} were inconclusive, the first because the record has no answer for {what}",
                findings.inconclusive.len(),
                counted(findings.tried, "what-if run")
            ));
        }
        if let Some(check) = findings.check {
            self.date_from(Some(check.position));
            self.line_evidences[check.line].is_check = true;
        }
        let mut cures = findings.cures;
        for cure in &cures {
            self.line_evidences[cure.line].flips.push(cure.position);
        }
        let mut named = FxHashSet::default();
        cures.retain(|cure| named.insert(cure.line));
        for Flip { position, line } in &cures {
            let reason = Reason::Cure(*position);
            self.line_evidences[*line].cure = Some(ScoredSign { strength: 1.0, reason });
        }
        let score = |cure: &Flip| self.line_evidences[cure.line].score(self.options.formula);
        cures.sort_by(|a, b| score(b).total_cmp(&score(a)));
        cures.truncate(MOST_TRACED);
        cures.sort();
        let mut decided = FxHashSet::default();
        for cure in cures {
            self.share_cure(session, cure, &mut decided)?;
        }
        Ok(())
    }

    /// A branch that mends the run may be sound, and the fault be in what it tests or in what it
    /// leads to. `decided` gathers the lines that the cures so far lead to.
    fn share_cure(
        &mut self,
        session: &mut Session,
        cure: Flip,
        decided: &mut FxHashSet<usize>,
    ) -> Result<(), Error> {
        let place = self.place(cure.line);
        let strength = self.line_evidences[cure.line].peculiarity(self.options.formula);
        let sources =
            self.sources(session, cure, &SliceQuestion::Register(TargetRegister::Flags))?;
        let weight = if sources.iter().any(|it| decided.contains(&it.0)) { SYMPTOM } else { 1.0 };
        if let Some(own) = &mut self.line_evidences[cure.line].cure {
            own.strength = weight;
        }
        let guarded = self.guarded_by(cure);
        decided.extend(guarded.iter().map(|it| it.0));
        let sources = sources.into_iter().map(|it| (it, Reason::FeedsCure(place.clone())));
        let guarded = guarded.into_iter().map(|it| (it, Reason::GuardedByCure(place.clone())));
        for ((line, share), reason) in guarded.chain(sources) {
            let share = share * weight;
            let line_evidence = &mut self.line_evidences[line];
            if line_evidence.cure.as_ref().is_none_or(|known| known.strength < share) {
                line_evidence.cure = Some(ScoredSign { strength: share, reason });
                line_evidence.inherited = share * strength;
            }
        }
        Ok(())
    }

    /// The lines of a branch's function that first ran just after it, and in no more runs than went
    /// its way.
    fn guarded_by(&self, cure: Flip) -> Vec<(usize, f64)> {
        let (execution_counts, function) =
            (&self.counted_runs[0].execution_counts, self.place(cure.line).function);
        let LineEvidence { line: own, direction: Some(direction), .. } =
            self.line_evidences[cure.line]
        else {
            return Vec::new();
        };
        let is_later = |line: &usize| {
            execution_counts.first[*line].image == cure.position.image
                && execution_counts.first[*line] > cure.position
        };
        let following =
            (cure.line..self.line_evidences.len()).filter(is_later).take(GUARDED_WITHIN);
        let guarded = following.filter(|&line| {
            let line_evidence = &self.line_evidences[line];
            line_evidence.line.passed <= direction.passed
                && line_evidence.line.passed < own.passed
                && !line_evidence.is_punctuation
                && !matches!(line_evidence.sliced, Sliced::Outside)
                && !self.text(line).is_some_and(|it| source_line::is_test(&it))
                && self.place(line).function == function
        });
        guarded.zip((1..=MOST_GUARDED).map(|step| GUARDED.powi(step))).collect()
    }
}
