//! The last steps of a ranking: the experiments, the order of the suspects, and how far to trust it.

use super::evidence::Confidence;
use super::gatherer::{Gatherer, Replayed};
use super::spectrum::Formula;
use super::{DEFAULT_SUSPECTS, Ranking, Suspect};
use crate::Error;
use crate::runs::progress::Stage;

/// The confidence is about this many of the first suspects.
const TRUSTED: usize = 3;
/// With fewer passing runs, more are worth asking for.
const ENOUGH_PASSING_RUNS: usize = 8;
const GIVE_ORACLE: &str = "Put the output that the failing run should have had in a file, and give it with --expect FILE.";

impl Gatherer<'_> {
    pub fn conclude(mut self, mut replayed: Option<Replayed>) -> Result<Ranking, Error> {
        let mut lacks_oracle = false;
        if let Some(Replayed { session, failure, oracle, odd_values, .. }) = &mut replayed
            && self.options.what_if_runs != Some(0)
        {
            match oracle {
                Ok(oracle) => {
                    let done = self.experiment(session, oracle, failure.as_ref(), odd_values);
                    self.unless_it_failed(done)?;
                }
                Err(why) => {
                    self.ranking
                        .advice
                        .push(format!("No change was tried, because {why}. {GIVE_ORACLE}"));
                    lacks_oracle = true;
                }
            }
        }
        let order = self.without_test_code(self.likeliest());
        let best = order.first().map_or(0.0, |&line| self.lines[line].total());
        let odds =
            Vec::from_iter(order.iter().map(|&line| (self.lines[line].total() - best).exp()));
        let all: f64 = odds.iter().sum();
        let most = self.options.suspects.unwrap_or(DEFAULT_SUSPECTS);
        let suspects = order.iter().zip(&odds).take(most).map(|(&line, odds)| {
            let mut flips = self.flips.get(&line).cloned().unwrap_or_default();
            flips.sort();
            Suspect {
                place: self.place(line),
                score: odds / all,
                fix: self.fixes.get(&line).cloned(),
                reasons: self.lines[line].reasons(),
                flips,
                last: self.counted_runs[0].execution_counts.last[line],
                ochiai: self.tallies[line].score(Formula::Ochiai),
                evidence: self.lines[line].strengths(),
            }
        });
        self.ranking.suspects = suspects.collect();

        // In a short program any line can have a large share, and that is no proof.
        let mut fixes = order.iter().take(TRUSTED).filter_map(|line| self.fixes.get(line));
        let ceiling = match (fixes.any(|fix| fix.is_proof()), lacks_oracle) {
            (true, _) => Confidence::High,
            (false, true) if !self.comparison.builds_differ() => Confidence::Low,
            (false, _) => Confidence::Medium,
        };
        self.ranking.confidence = Confidence::of(1.0 / all.max(1.0)).min(ceiling);
        if self.ranking.confidence == Confidence::Low && !lacks_oracle {
            self.advise(replayed.as_ref());
        }
        if self.is_budget_scarce() {
            let note =
                "in a run this long only a few changes are tried; give --time SECONDS for more";
            self.ranking.notes.extend(self.ranking.has_candidates_left.then(|| note.into()));
        } else if let Some((cure, Replayed { session, slice, .. })) =
            order.first().and_then(|it| self.cures.get(it)).zip(replayed.as_mut())
        {
            self.progress.begin(Stage::Ranking, 0);
            match self.chain(session, cure, slice) {
                Err(_) if self.progress.is_cancelled() => return Err(Error::Cancelled),
                Err(error) => self
                    .ranking
                    .notes
                    .push(format!("the mended run could not be compared: {error}")),
                Ok(chain) => self.ranking.chain = chain,
            }
        }
        Ok(self.ranking)
    }

    fn advise(&mut self, replayed: Option<&Replayed>) {
        let oracle = replayed.and_then(|it| it.oracle.as_ref().ok());
        let advice = [
            (
                (1..ENOUGH_PASSING_RUNS).contains(&self.comparison.passing_runs),
                "Record more passing runs, with inputs close to the failing one.",
            ),
            (
                self.ranking.has_candidates_left,
                "Give a longer --time, since not every change was tried.",
            ),
            (oracle.is_some_and(|it| it.output.is_none()), GIVE_ORACLE),
            (
                !self.comparison.builds_differ(),
                "If an older version passes, give its run of the failing input too.",
            ),
        ];
        self.ranking.advice.extend(advice.into_iter().filter(|it| it.0).map(|it| it.1.to_owned()));
    }
}
