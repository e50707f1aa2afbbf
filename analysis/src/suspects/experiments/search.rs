//! Runs the most promising candidates, in rounds. What one round shows about each line steers the next.

use ttd_replayer::machine::{Landmark, WhatIfEnding, WhatIfOutcome};
use ttd_trace_format::{Address, Position};

use super::WhatIfRuns;
use super::candidates::Candidate;
use super::signs::Cure;
use crate::Error;
use crate::paths::executed_code::{ExecutedBlock, ExecutedCode};
use crate::suspects::check::{Check, CheckKind};
use crate::suspects::evidence::Sign;
use crate::suspects::gatherer::Gatherer;
use crate::suspects::mutation::Change;
use crate::suspects::oracle::Oracle;

/// The share of the budget for the search, and for one round. The rest is for confirming cures.
const SEARCH_SHARE: f64 = 0.66;
const ROUND_SHARE: f64 = 0.11;
/// The evidence so far is believed only this much, so that other lines get their turn.
const BELIEF: f64 = 0.7;
/// A line whose candidates are more plausible than this together has each count for less.
const USUAL_PLAUSIBILITY: f64 = 4.0;
/// A check that ran more often than this has no probe, which would slow every run.
const BUSY_CHECK: u64 = 256;
/// Making so many more bytes of the output right is no accident.
const LONG_STRETCH: u64 = 40;
/// So two processors have work, however long the run is.
const LEAST_IN_ROUND: usize = 2;
/// With a scarce budget, a flip where the runs part has this much more priority.
const DECISIVE_LEAD: f64 = 1.0;
/// What an experiment costs apart from its ticks.
const OVERHEAD: u64 = 10_000;

/// What the changes to one line did to the run.
#[derive(Clone, Copy, Default)]
struct Effects {
    tried: u32,
    changed: u32,
    closer: u32,
    /// The most that one has made right of what was wrong, from the first wrong byte on.
    progress: f64,
}

pub struct Search<'a> {
    pub code: &'a ExecutedCode,
    check: Option<Check>,
    /// The check, and its way to the failure. There are none if it is too busy.
    pub landmarks: Vec<Landmark>,
    pub has_candidates_left: bool,
}

impl<'a> Search<'a> {
    pub fn new(code: &'a ExecutedCode, check: Option<Check>) -> Self {
        let landmarks = check.and_then(|check| {
            let (address, is_taken) = match check.kind {
                CheckKind::Branch { is_taken } => (check.position.pc, is_taken),
                CheckKind::Assertion { start } => {
                    let count: u64 = blocks_at(code, start).map(|block| block.count).sum();
                    return (count <= BUSY_CHECK).then(|| vec![start.into()]);
                }
            };
            let ways =
                code.ways_of(address).filter(|ways| ways[0].count + ways[1].count <= BUSY_CHECK)?;
            Some(vec![
                address.into(),
                Landmark { address, next: Some(ways[usize::from(is_taken)].next) },
            ])
        });
        Self { code, check, landmarks: landmarks.unwrap_or_default(), has_candidates_left: false }
    }

    /// A run that failed a check must come to it as often as it did. Once through, it need not end.
    pub fn is_mended(&self, runs: &WhatIfRuns<'_>, at: Position, outcome: &WhatIfOutcome) -> bool {
        let Some(check) = self.check.filter(|_| !self.landmarks.is_empty()) else {
            return runs.oracle.is_met(outcome);
        };
        if let CheckKind::Assertion { start } = check.kind {
            let still_to_come = blocks_at(self.code, start).map(|block| match at.tick {
                now if now < block.first => block.count,
                now => u64::from(now < block.last),
            });
            return u64::from(outcome.visits[0]) >= still_to_come.sum()
                && runs.oracle.is_met(outcome);
        }
        let ways = self.code.ways_of(check.position.pc).into_iter().flatten();
        let still_to_come =
            ways.flat_map(|way| &way.sample).filter(|tick| **tick >= at.tick).count();
        let is_through = outcome.visits[0] as usize >= still_to_come.max(1);
        let has_gone_on =
            matches!(outcome.ending, WhatIfEnding::Inconclusive(_)) && outcome.visits[1] == 0;
        is_through && (runs.oracle.is_met(outcome) || has_gone_on)
    }

    pub fn run(
        &mut self,
        gatherer: &mut Gatherer<'_>,
        runs: &mut WhatIfRuns<'_>,
        mut candidates: Vec<Candidate>,
    ) -> Result<Vec<Cure>, Error> {
        let declared = self.check.map(|it| it.position).or(runs.oracle.wrong_byte.map(|it| it.0));
        candidates.retain(|it| declared.is_none_or(|declared| it.intervention.at < declared));
        let mut totals = vec![0.0; gatherer.lines.len()];
        candidates.iter().for_each(|it| totals[it.line] += it.plausibility);
        let (mut effects, mut cures) = (vec![Effects::default(); totals.len()], Vec::<Cure>::new());
        let end = self.code.end;
        let cost = |it: &Candidate| OVERHEAD + (end - it.intervention.at.tick);
        let is_scarce = runs.budget.is_scarce;
        let parts_here = Vec::from_iter(gatherer.lines.iter().map(|it| it.has(Sign::Parting)));
        let is_decisive = |it: &Candidate| {
            is_scarce && parts_here[it.line] && matches!(it.change, Change::Flip(_))
        };
        runs.budget.limit = SEARCH_SHARE;
        while !candidates.is_empty() && !runs.budget.is_spent() && runs.budget.changes_left > 0 {
            let lines = gatherer.lines.iter().zip(&totals);
            let crowding = |total: f64| 0.5 * (total / USUAL_PLAUSIBILITY).max(1.0).ln();
            let promise =
                Vec::from_iter(lines.map(|(line, total)| BELIEF * line.total() - crowding(*total)));
            let priority = |it: &Candidate| {
                f64::from(is_decisive(it)) * DECISIVE_LEAD + promise[it.line] + it.plausibility.ln()
                    - 0.5 * (cost(it) as f64).ln()
            };
            candidates.sort_by_cached_key(|it| (priority(it) * 1e6) as i64);
            let mut work = runs.budget.work_in(ROUND_SHARE);
            let affordable = candidates.iter().rev().take_while(|it| {
                work = work.saturating_sub(cost(it));
                work > 0
            });
            let count = affordable
                .count()
                .max(LEAST_IN_ROUND)
                .min(candidates.len())
                .min(runs.budget.changes_left);
            runs.budget.changes_left -= count;
            let round = candidates.split_off(candidates.len() - count);
            let interventions = Vec::from_iter(round.iter().map(|it| it.intervention.clone()));
            let outcomes = runs.run(&interventions, &self.landmarks)?;
            for (candidate, outcome) in round.into_iter().zip(outcomes).rev() {
                let Some(outcome) = outcome else {
                    self.has_candidates_left = true;
                    continue;
                };
                effects[candidate.line].add(&outcome, &runs.experimenter.control, runs.oracle);
                if self.is_mended(runs, candidate.intervention.at, &outcome) {
                    cures.push(Cure::new(candidate, &outcome, runs));
                }
            }
            note_effects(gatherer, &effects);
            gatherer.note_neighbours(&cures);
        }
        self.has_candidates_left |= !candidates.is_empty();
        runs.budget.limit = 1.0;
        Ok(cures)
    }
}

fn blocks_at(code: &ExecutedCode, address: Address) -> impl Iterator<Item = &ExecutedBlock> {
    code.blocks.iter().filter(move |it| (it.block.start..=it.block.last).contains(&address))
}

impl Effects {
    fn add(&mut self, outcome: &WhatIfOutcome, control: &WhatIfOutcome, oracle: &Oracle) {
        let judges_output = oracle.judges_output();
        let (output, had) = (outcome.output, control.output);
        let ends_alike = (&outcome.ending, outcome.end.pc) == (&control.ending, control.end.pc);
        self.tried += 1;
        if ends_alike && output.digests == had.digests {
            return;
        }
        self.changed += 1;
        if let Some(expected) = oracle.output.as_ref().filter(|_| judges_output) {
            let gained = output.right_start.saturating_sub(had.right_start) as f64;
            let wrong =
                (expected.bytes.len() as u64).saturating_sub(had.right_start + had.right_end);
            self.progress =
                self.progress.max(((gained - 1.0) / wrong.clamp(2, LONG_STRETCH) as f64).min(1.0));
        }
        let is_no_worse =
            output.right_start >= had.right_start && output.right_end >= had.right_end;
        let has_exited = matches!(outcome.ending, WhatIfEnding::Exited(_));
        let [now, before] = [output, had].map(|it| it.right_start + it.right_end);
        let has_gone_further =
            !matches!(outcome.ending, WhatIfEnding::OutOfTicks | WhatIfEnding::Inconclusive(_))
                && !ends_alike
                && outcome.end.tick > control.end.tick;
        self.closer += u32::from(if judges_output {
            has_exited && is_no_worse && now > before
        } else {
            has_gone_further
        });
    }
}

fn note_effects(gatherer: &mut Gatherer<'_>, effects: &[Effects]) {
    // What most lines can do says little about one.
    let closer = (effects.iter().filter(|it| it.closer > 0).count().max(1) as f64).powf(-0.2);
    let progress = effects.iter().map(|it| it.progress).sum::<f64>().max(1.0).powf(-0.3);
    for (line, effects) in gatherer.lines.iter_mut().zip(effects) {
        let tried = f64::from(effects.tried);
        line.set(Sign::HasNoEffect, if effects.changed == 0 { tried / (tried + 2.0) } else { 0.0 });
        line.set(Sign::MendsInPart, effects.progress * progress);
        line.set(Sign::BringsCloser, if effects.closer > 0 { closer } else { 0.0 });
    }
}
