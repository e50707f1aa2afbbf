//! Gathers the evidence, the cheapest first, and lets each kind steer the next.

use rustc_hash::FxHashSet;
use ttd_replayer::session::{Failure, Session, SessionError, When};
use ttd_trace_format::Position;

use super::flips::{Flip, Goal};
use super::line_evidence::{HANDED_BACK, LineEvidence, ScoredSign, Sliced};
use super::reason::Reason;
use super::spectrum::{self, Tally};
use super::{Diagnosis, DiagnosisOptions};
use super::{Ranking, values};
use crate::Error;
use crate::code::source_line;
use crate::code::statement::{Place, Statement};
use crate::compare::neighbours::CountedRun;
use crate::compare::values::ValueFindings;
use crate::dataflow::slice::{self, Budget, Dependence, SliceQuestion, SlicedLine};
use crate::regress::Anomaly;
use crate::runs::progress::Progress;

/// A longer run is ranked without replaying it.
const LONGEST_REPLAYED: u64 = 200_000_000;
const FAILURE_SLICE: Budget = Budget { instructions: 500_000, branches: 20_000_000 };
const SHORT_SLICE: Budget = Budget { instructions: 2000, branches: 200_000 };
/// How many odd values and cures are traced back to other lines, and to how many lines each.
pub const MOST_TRACED: usize = 6;
const MOST_SOURCES: usize = 2;
const LONGEST_STACK: usize = 256;
/// How peculiar a line is taken to be for being where the runs first part, and for being
/// where their values first do.
const PARTING: f64 = 0.6;
const WRONG_VALUE: f64 = 0.9;
/// For the only statement that the nearest passing run did not execute.
const ALONE: f64 = 0.95;
/// For the first of a regression's anomalies, if it is firm and if it is tentative; and the share of
/// that which each later one gets.
const ANOMALY: [f64; 2] = [0.95, 0.85];
const LATER_ANOMALY: f64 = 0.95;
const MOST_ANOMALIES: i32 = 10;

pub struct Gatherer<'a> {
    pub comparison: &'a Diagnosis,
    pub counted_runs: &'a [CountedRun],
    pub options: &'a DiagnosisOptions,
    progress: &'a Progress,
    /// One for each statement of the failing run, in the order of its table of counts.
    pub line_evidences: Vec<LineEvidence>,
    /// One for each way that a branch of the failing run went, in the order of its table of counts.
    pub directions: Vec<Tally>,
    /// All but the suspects.
    pub ranking: Ranking,
}

fn shares() -> impl Iterator<Item = f64> {
    (1..=MOST_SOURCES as i32).map(|step| HANDED_BACK.powi(step))
}

impl CountedRun {
    pub(crate) fn is_same_build(&self) -> bool {
        self.peer.side == crate::runs::side::Side::Failing || !self.peer.pairing.builds_differ()
    }

    pub(super) fn is_short(&self) -> bool {
        self.peer.scope.length() <= LONGEST_REPLAYED
    }
}

impl<'a> Gatherer<'a> {
    pub fn new(
        comparison: &'a Diagnosis,
        options: &'a DiagnosisOptions,
        progress: &'a Progress,
    ) -> Self {
        let counted_runs = &comparison.counted_runs[..];
        let execution_counts = &counted_runs[0].execution_counts;
        let builds_differ = comparison.builds_differ();
        let line_evidences =
            spectrum::of_statements(counted_runs).into_iter().zip(&execution_counts.executed);
        let mut line_evidences: Vec<LineEvidence> = line_evidences
            .map(|(line, site)| {
                let is_changed = builds_differ.then(|| site.key.is_none());
                LineEvidence { line, is_changed, ..LineEvidence::default() }
            })
            .collect();
        let directions = spectrum::of_directions(counted_runs);
        for (way, tally) in execution_counts.branches.iter().zip(&directions) {
            let best = &mut line_evidences[way.site].direction;
            if best.is_none_or(|best| best.score(options.formula) < tally.score(options.formula)) {
                *best = Some(*tally);
            }
        }
        let ranking = Ranking::default();
        Self { comparison, counted_runs, options, progress, line_evidences, directions, ranking }
    }

    pub fn place(&self, line: usize) -> Place {
        self.counted_runs[0].execution_counts.executed[line].place()
    }

    pub fn text(&self, line: usize) -> Option<String> {
        self.comparison.failing.text_of(&self.counted_runs[0].execution_counts.executed[line])
    }

    pub fn open(&self, run: &CountedRun) -> Result<Session, Error> {
        run.peer.scope.session(self.progress)
    }

    /// The statements by their scores so far. Among equals the earliest leads.
    pub fn likeliest(&self) -> Vec<usize> {
        let scores: Vec<f64> =
            self.line_evidences.iter().map(|it| it.score(self.options.formula)).collect();
        let mut lines: Vec<usize> = (0..scores.len()).collect();
        lines.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
        lines
    }

    fn line_of(&self, source: Option<(std::sync::Arc<str>, u32)>) -> Option<usize> {
        let (file, line) = source?;
        self.counted_runs[0].coverage.indexes.get(&Statement::Line { file, line }).copied()
    }

    fn line_in_slice(&self, sliced: &SlicedLine) -> Option<usize> {
        self.line_of(sliced.location.as_ref().map(|at| (at.file.clone(), at.line)))
    }

    pub fn gather(&mut self) -> Result<(), Error> {
        for line in 0..self.line_evidences.len() {
            self.line_evidences[line].is_punctuation =
                self.text(line).is_some_and(|text| source_line::is_punctuation(&text));
        }
        self.date_from(None);
        if let Some(divergence) = &self.comparison.divergence {
            let line = self.line_of(divergence.place.source.clone());
            self.add_scored_sign(line, PARTING, Reason::FirstDivergence);
        }
        // The fewer statements that set the run apart from its nearest, the likelier each is.
        let exclusive = &self.comparison.failing.exclusive;
        let strength = ALONE * (exclusive.len() as f64).powf(-0.25);
        for place in exclusive.iter().filter(|_| self.comparison.passing_runs > 1 && strength > 0.5)
        {
            self.add_scored_sign(
                self.line_of(place.source.clone()),
                strength,
                Reason::NotInNearestRun,
            );
        }
        if self.options.comparison.value_budget == 0 || self.comparison.failing.call.is_some() {
            return Ok(());
        }
        if !self.counted_runs[0].is_short() {
            self.ranking.notes.push(format!(
                "the run is over {} million branches long, so suspects are ranked without replaying it",
                LONGEST_REPLAYED / 1_000_000
            ));
            return Ok(());
        }
        match self.gather_by_replay() {
            Err(_) if self.progress.is_cancelled() => return Err(Error::Cancelled),
            Err(error) => self.ranking.notes.push(format!("the ranking lacks evidence: {error}")),
            Ok(()) => {}
        }
        Ok(())
    }

    /// Marks what first ran after `failure`, and how late the rest did.
    pub fn date_from(&mut self, failure: Option<Position>) {
        let firsts = &self.counted_runs[0].execution_counts.first;
        let is_after =
            |first: &Position| failure.is_some_and(|it| first.image == it.image && *first > it);
        let before = firsts.iter().filter(|first| !is_after(first)).count().max(1);
        for (index, (line_evidence, first)) in
            self.line_evidences.iter_mut().zip(firsts).enumerate()
        {
            line_evidence.is_after_the_failure = is_after(first);
            line_evidence.lateness = ((index + 1) as f64 / before as f64).min(1.0);
        }
    }

    fn add_scored_sign(&mut self, line: Option<usize>, strength: f64, reason: Reason) {
        if let Some(line) = line {
            self.line_evidences[line].scored_signs.push(ScoredSign { strength, reason });
        }
    }

    /// Between runs of different inputs that part, the first value to differ is just the input.
    pub fn note_wrong_value(&mut self, findings: &ValueFindings) {
        let is_twin = self.comparison.neighbours.first().is_some_and(|it| it.is_twin);
        let Some(value) = &findings.value else { return };
        let strength = match (is_twin, &self.comparison.divergence) {
            (true, _) => WRONG_VALUE,
            (false, None) => PARTING,
            (false, Some(_)) => return,
        };
        let (name, values) = (value.describe_holder(), value.printable_values());
        let reason = Reason::FirstDifferingValue { name, values };
        let place = value.stored_by.as_ref().unwrap_or(&value.place);
        self.add_scored_sign(self.line_of(place.source.clone()), strength, reason);
    }

    fn gather_by_replay(&mut self) -> Result<(), Error> {
        let session = &mut self.open(&self.counted_runs[0])?;
        // A run with wrong output may have no moment of failure, and exit with 0.
        let failure = match session.visit(&When::Failure, None) {
            Err(SessionError::Missing(_)) => None,
            arrival => arrival?.failure,
        };
        let (mut failed_in, mut in_slice) = (Vec::new(), Vec::new());
        if let Some(failure) = failure {
            if !matches!(failure, Failure::Signal { number, .. } if number != libc::SIGABRT as u8) {
                let view = session.view()?;
                failed_in =
                    view.frames().take(LONGEST_STACK).filter_map(|it| it.function).collect();
            }
            self.date_from(Some(session.position()));
            in_slice = self.slice_failure(session)?;
        }
        self.look_at_values(session)?;
        self.note_anomalies()?;
        match Goal::of(self)? {
            Some(goal) => self.flip_branches(session, goal, &failed_in, &in_slice),
            None => Ok(()),
        }
    }

    fn slice_failure(&mut self, session: &mut Session) -> Result<Vec<SlicedLine>, Error> {
        let slice = slice::of_failure(session, FAILURE_SLICE)?;
        if slice.is_whole && slice.lines.iter().any(|line| line.location.is_some()) {
            self.line_evidences
                .iter_mut()
                .for_each(|line_evidence| line_evidence.sliced = Sliced::Outside);
        }
        for sliced @ &SlicedLine { distance, route, .. } in &slice.lines {
            if let Some(line) = self.line_in_slice(sliced) {
                self.line_evidences[line].sliced = Sliced::Inside { distance, route };
            }
        }
        Ok(slice.lines)
    }

    /// The other lines that most directly computed what `question` asks about, each with its share
    /// of the blame.
    pub fn sources(
        &self,
        session: &mut Session,
        used: Flip,
        question: &SliceQuestion,
    ) -> Result<Vec<(usize, f64)>, Error> {
        session.seek(used.position)?;
        let lines = match slice::of(session, question, SHORT_SLICE) {
            Err(SessionError::Missing(_) | SessionError::Expression { .. }) => Vec::new(),
            slice => slice?.lines,
        };
        let direct = lines
            .iter()
            .filter(|it| it.route == Dependence::Value)
            .filter_map(|it| self.line_in_slice(it));
        let others =
            direct.filter(|&line| line != used.line && !self.line_evidences[line].is_punctuation);
        Ok(others.zip(shares()).collect())
    }

    fn look_at_values(&mut self, session: &mut Session) -> Result<(), Error> {
        let formula = self.options.formula;
        let unusual_values = values::unusual_values(self, session, &self.likeliest())?;
        let mut scored: Vec<_> =
            unusual_values.iter().map(|it| (it.strength(formula), it)).collect();
        let weight = |(strength, unusual): &(f64, &values::UnusualValue)| {
            strength * self.line_evidences[unusual.line].standing()
        };
        scored.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
        let mut named = FxHashSet::default();
        scored.retain(|(_, unusual)| named.insert(unusual.line));
        for (index, (strength, unusual)) in scored.into_iter().enumerate() {
            self.add_scored_sign(
                Some(unusual.line),
                strength,
                Reason::OddValue(unusual.odd.clone()),
            );
            if index < MOST_TRACED {
                let used = Flip { position: unusual.position, line: unusual.line };
                let question = SliceQuestion::Expression(unusual.odd.name.clone());
                let source = self.sources(session, used, &question)?.first().map(|it| it.0);
                let reason = Reason::FeedsOddValue(self.place(unusual.line), unusual.odd.clone());
                self.add_scored_sign(source, strength, reason);
            }
        }
        Ok(())
    }

    /// An anomaly shows at one statement, and is usually the doing of the one before.
    fn note_anomalies(&mut self) -> Result<(), Error> {
        if !self.counted_runs.iter().all(CountedRun::is_short) || !self.comparison.can_regress() {
            return Ok(());
        }
        let regression = match self.comparison.regression(self.options, self.progress) {
            Err(Error::Incomparable(_)) => return Ok(()),
            regression => regression?,
        };
        let mut named = FxHashSet::default();
        for (anomaly, rank) in regression.anomalies.iter().zip(0..MOST_ANOMALIES) {
            let strength = ANOMALY[usize::from(anomaly.is_tentative)] * LATER_ANOMALY.powi(rank);
            let Anomaly { expected, observed, place, .. } = anomaly;
            let leads = [(Some(place), None), (anomaly.previous.as_ref(), Some(place.clone()))];
            for (place, follows_at) in leads {
                let line = place.and_then(|it| self.line_of(it.source.clone()));
                let (observed, expected) = (observed.raw().into(), expected.raw().into());
                let reason = Reason::Anomaly { follows_at, observed, expected };
                self.add_scored_sign(line.filter(|it| named.insert(*it)), strength, reason);
            }
        }
        Ok(())
    }
}
