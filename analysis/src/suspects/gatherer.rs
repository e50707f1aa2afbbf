//! Gathers the evidence, the cheapest first, and lets each kind steer the next.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_replayer::recording::SourceText;
use ttd_replayer::session::{Failure, Session, SessionError, When};
use ttd_symbols::FileAddress;
use ttd_trace_format::{BlobHash, Position};

use super::evidence::{LineEvidence, Sign};
use super::experiments::Cure;
use super::oracle::Oracle;
use super::reason::{CureReport, Reason};
use super::spectrum::{self, Tally};
use super::values::{self, UnusualValue};
use super::{Diagnosis, DiagnosisOptions, Ranking};
use crate::Error;
use crate::code::source_line;
use crate::code::statement::{Place, Statement};
use crate::compare::neighbours::CountedRun;
use crate::compare::values::ValueFindings;
use crate::dataflow::slice::{self, Budget, Dependence, SliceQuestion, SlicedLine};
use crate::paths::marks::StatementSite;
use crate::regress::Anomaly;
use crate::runs::progress::Progress;

/// Another run is replayed if it has at most this many ticks, or twice the failing run's. Monitoring is far
/// slower than a replay, so no longer run is searched for anomalies.
const SHORT_RUN: u64 = 200_000_000;
const FAILURE_SLICE: Budget = Budget { instructions: 500_000, branches: 20_000_000 };
const SHORT_SLICE: Budget = Budget { instructions: 2000, branches: 200_000 };
/// How many odd values are traced back to other lines.
const MOST_TRACED: usize = 6;
const LONGEST_STACK: usize = 256;
/// The strength of a regression's first anomaly, if it is firm and if it is tentative; and the share
/// of that which each later one has.
const ANOMALY: [f64; 2] = [1.0, 0.8];
const LATER_ANOMALY: f64 = 0.9;
const MOST_ANOMALIES: i32 = 10;

/// A *line* is a statement of the failing run, by its index in that run's table of counts.
pub struct Gatherer<'a> {
    pub comparison: &'a Diagnosis,
    pub counted_runs: &'a [CountedRun],
    pub options: &'a DiagnosisOptions,
    pub progress: &'a Progress,
    /// For each line, the evidence, the runs that executed it, and its function.
    pub lines: Vec<LineEvidence>,
    pub tallies: Vec<Tally>,
    functions: Vec<Function>,
    /// One for each way that a branch of the failing run went, in the order of its table of counts.
    pub directions: Vec<Tally>,
    /// By line: its best cure, that cure in words if it survived, and the flips that mend the run.
    pub cures: FxHashMap<usize, Cure>,
    pub fixes: FxHashMap<usize, CureReport>,
    pub flips: FxHashMap<usize, Vec<Position>>,
    /// The lines that surely belong to tests, and not to the code that they test.
    pub test_lines: FxHashSet<usize>,
    /// All but the suspects.
    pub ranking: Ranking,
}

/// A binary, and where the function starts in it.
type Function = (BlobHash, Option<FileAddress>);

/// Where the failing run failed.
pub struct FailurePoint {
    pub kind: Failure,
    pub position: Position,
    /// The innermost of the program's own.
    pub line: Option<usize>,
    /// Those on the stack.
    pub functions: Vec<String>,
}

impl FailurePoint {
    /// Whether it befell the program, which did not decide on it.
    pub fn is_crash(&self) -> bool {
        match self.kind {
            Failure::Signal { number, .. } => number != libc::SIGABRT as u8,
            Failure::Exception | Failure::ExceptionInTest(_) => true,
            ref other => other.concerns_all_threads(),
        }
    }
}

/// What replaying the failing run has given, for the experiments to start from.
pub struct Replayed {
    pub session: Session,
    pub failure: Option<FailurePoint>,
    /// Or why there is none.
    pub oracle: Result<Oracle, String>,
    pub slice: Vec<SlicedLine>,
    /// The oddest first.
    pub odd_values: Vec<UnusualValue>,
}

impl CountedRun {
    pub(crate) fn is_same_build(&self) -> bool {
        self.peer.side == crate::runs::side::Side::Failing || !self.peer.pairing.binaries_differ()
    }
}

impl<'a> Gatherer<'a> {
    pub fn new(
        comparison: &'a Diagnosis,
        options: &'a DiagnosisOptions,
        progress: &'a Progress,
    ) -> Self {
        let counted_runs = &comparison.counted_runs[..];
        let executed = &counted_runs[0].execution_counts.executed;
        let function = |site: &StatementSite| {
            (site.binary.hash(), site.binary.function_around(site.address).map(|it| it.start))
        };
        let (cures, fixes, flips, test_lines, ranking) = Default::default();
        Self {
            comparison,
            counted_runs,
            options,
            progress,
            lines: vec![LineEvidence::default(); executed.len()],
            tallies: spectrum::of_statements(counted_runs),
            functions: executed.iter().map(function).collect(),
            directions: spectrum::of_directions(counted_runs),
            cures,
            fixes,
            flips,
            test_lines,
            ranking,
        }
    }

    pub fn executed(&self) -> &'a [StatementSite] {
        &self.counted_runs[0].execution_counts.executed
    }

    pub fn is_worth_replaying(&self, run: &CountedRun) -> bool {
        run.peer.scope.length() <= SHORT_RUN.max(2 * self.counted_runs[0].peer.scope.length())
    }

    pub fn place(&self, line: usize) -> Place {
        self.executed()[line].place()
    }

    pub fn text(&self, line: usize) -> Option<String> {
        self.comparison.failing.text_of(&self.executed()[line])
    }

    pub fn source(&self, line: usize) -> Option<Arc<SourceText>> {
        let site = &self.executed()[line];
        self.comparison.failing.source_in(site.binary.hash(), site.statement.line()?.0)
    }

    pub fn function_of(&self, line: usize) -> Function {
        self.functions[line]
    }

    /// The lines of each function that hold more than braces, in the order of the source.
    pub fn lines_by_function(&self) -> Vec<Vec<usize>> {
        let mut lines = Vec::from_iter((0..self.lines.len()).filter(|&it| {
            !self.lines[it].has(Sign::Punctuation) || self.lines[it].has(Sign::OpensFunction)
        }));
        lines.sort_by_key(|&line| (self.functions[line], &self.executed()[line].statement));
        lines.chunk_by(|&a, &b| self.functions[a] == self.functions[b]).map(<[_]>::to_vec).collect()
    }

    pub fn open(&self, run: &CountedRun) -> Result<Session, Error> {
        run.peer.scope.session(self.progress)
    }

    /// The lines by their evidence so far. Among equals the earliest leads.
    pub fn likeliest(&self) -> Vec<usize> {
        let totals = Vec::from_iter(self.lines.iter().map(LineEvidence::total));
        let mut lines = Vec::from_iter(0..totals.len());
        lines.sort_by(|a, b| totals[*b].total_cmp(&totals[*a]));
        lines
    }

    pub fn line_of(&self, source: Option<(Arc<str>, u32)>) -> Option<usize> {
        let (file, line) = source?;
        self.counted_runs[0].coverage.indexes.get(&Statement::Line { file, line }).copied()
    }

    pub fn line_in_slice(&self, sliced: &SlicedLine) -> Option<usize> {
        self.line_of(sliced.location.as_ref().map(|at| (at.file.clone(), at.line)))
    }

    fn add(&mut self, line: Option<usize>, sign: Sign, strength: f64, reason: Reason) {
        if let Some(line) = line {
            self.lines[line].add(sign, strength, Some(reason));
        }
    }

    /// All but the experiments. `None` if the run is not replayed.
    pub fn gather(&mut self) -> Result<Option<Replayed>, Error> {
        self.note_coverage();
        self.mark_test_code();
        self.date_from(None);
        if self.options.comparison.value_budget == 0 || self.comparison.failing.call.is_some() {
            return Ok(None);
        }
        let replayed = self.gather_by_replay();
        self.unless_it_failed(replayed)
    }

    /// A ranking goes on without the evidence that could not be had.
    pub fn unless_it_failed<T>(&mut self, result: Result<T, Error>) -> Result<Option<T>, Error> {
        match result {
            Err(_) if self.progress.is_cancelled() => return Err(Error::Cancelled),
            Err(error) => self.ranking.notes.push(format!("the ranking lacks evidence: {error}")),
            Ok(value) => return Ok(Some(value)),
        }
        Ok(None)
    }

    fn note_coverage(&mut self) {
        let (counts, formula) = (&self.counted_runs[0].execution_counts, self.options.formula);
        for (line, site) in counts.executed.iter().enumerate() {
            let is_punctuation =
                self.text(line).is_some_and(|text| source_line::is_punctuation(&text));
            let (evidence, tally) = (&mut self.lines[line], self.tallies[line]);
            let is_changed = self.comparison.builds_differ() && site.key.is_none();
            // Another build's runs may have executed their own version of a changed line.
            let is_telling = tally.is_telling() && !is_changed;
            let reason = is_telling.then_some(Reason::ExecutedBy(tally));
            evidence.add(Sign::Coverage, tally.score(formula), reason);
            evidence.set(Sign::CoverageLog, tally.score(formula).max(f64::EPSILON).ln());
            evidence.set(Sign::Exclusive, tally.passed == 0);
            evidence.set(Sign::OpensFunction, self.functions[line].1 == Some(site.address));
            evidence.set(Sign::Punctuation, is_punctuation);
            evidence.add(Sign::Changed, is_changed.into(), Some(Reason::Changed));
        }
        for (way, &tally) in counts.branches.iter().zip(&self.directions) {
            let says_more = tally.passed < self.tallies[way.site].passed;
            let reason = says_more.then_some(Reason::BranchDirection(tally));
            self.lines[way.site].add(Sign::BranchCoverage, tally.score(formula), reason);
        }
        if let (Some(divergence), None) = (&self.comparison.divergence, &self.comparison.two_tests)
        {
            self.add(
                self.line_of(divergence.place.source.clone()),
                Sign::Parting,
                1.0,
                Reason::FirstDivergence,
            );
        }
        // The fewer statements that set the run apart from its nearest, the likelier each is.
        let exclusive = &self.comparison.failing.exclusive;
        for place in exclusive.iter().filter(|_| self.comparison.passing_runs > 1) {
            if let Some(line) = self.line_of(place.source.clone()) {
                let reason = (self.tallies[line].passed > 0).then_some(Reason::NotInNearestRun);
                self.lines[line].add(
                    Sign::NotInNearestRun,
                    (exclusive.len() as f64).powf(-0.25),
                    reason,
                );
            }
        }
    }

    /// Marks what first ran after `failure`, and how late the rest did.
    pub fn date_from(&mut self, failure: Option<Position>) {
        let firsts = &self.counted_runs[0].execution_counts.first;
        let is_after =
            |first: &Position| failure.is_some_and(|it| first.image == it.image && *first > it);
        let before = firsts.iter().filter(|first| !is_after(first)).count().max(1);
        for (index, (evidence, first)) in self.lines.iter_mut().zip(firsts).enumerate() {
            evidence.set(Sign::AfterTheFailure, 0);
            evidence.add(
                Sign::AfterTheFailure,
                is_after(first).into(),
                Some(Reason::AfterTheFailure),
            );
            evidence.set(Sign::Lateness, ((index + 1) as f64 / before as f64).min(1.0));
        }
    }

    /// Between runs of different inputs that part, the first value to differ is just the input.
    pub fn note_wrong_value(&mut self, observations: &ValueFindings) {
        let is_twin = self.comparison.neighbours.first().is_some_and(|it| it.is_twin);
        let Some(value) = &observations.value else { return };
        let sign = match (is_twin, &self.comparison.divergence) {
            (true, _) => Sign::FirstWrongValue,
            (false, None) if self.comparison.two_tests.is_none() => Sign::Parting,
            (false, _) => return,
        };
        let (name, values) = (value.describe_holder(), value.printable_values());
        let place = value.stored_by.as_ref().unwrap_or(&value.place);
        self.add(
            self.line_of(place.source.clone()),
            sign,
            1.0,
            Reason::FirstDifferingValue { name, values },
        );
    }

    fn gather_by_replay(&mut self) -> Result<Replayed, Error> {
        let mut session = self.open(&self.counted_runs[0])?;
        let failure = self.find_failure(&mut session)?;
        let oracle = Oracle::of(self, failure.as_ref().map(|it| &it.kind))?;
        let has_only_exited =
            |it: &FailurePoint| matches!(it.kind, Failure::Exit(_) | Failure::ReturnFromMain(_));
        let wrong_byte = oracle.as_ref().ok().and_then(|it| it.wrong_byte);
        let slice =
            match (wrong_byte.filter(|_| failure.as_ref().is_none_or(has_only_exited)), &failure) {
                (Some((position, span)), _) => {
                    self.date_from(Some(position));
                    session.seek(position)?;
                    Some(slice::of(&mut session, &SliceQuestion::Memory(span), FAILURE_SLICE)?)
                }
                (None, Some(failure)) => {
                    self.date_from(Some(failure.position));
                    Some(slice::of_failure(&mut session, FAILURE_SLICE)?)
                }
                (None, None) => None,
            };
        slice.iter().for_each(|slice| self.note_slice(slice));
        self.mark_frameworks();
        failure.iter().for_each(|failure| self.mark_tests(failure));
        let odd_values = self.look_at_values(&mut session)?;
        self.note_anomalies()?;
        Ok(Replayed {
            session,
            failure,
            oracle,
            slice: slice.map(|it| it.lines).unwrap_or_default(),
            odd_values,
        })
    }

    /// A run with wrong output may have no moment of failure, and exit with 0.
    fn find_failure(&self, session: &mut Session) -> Result<Option<FailurePoint>, Error> {
        let kind = match session.visit(&When::Failure, None) {
            Err(SessionError::Missing(_)) => None,
            arrival => arrival?.failure,
        };
        let Some(kind) = kind else { return Ok(None) };
        let line = self.line_of(session.frame()?.location.map(|at| (at.file, at.line)));
        let functions =
            session.view()?.frames().take(LONGEST_STACK).filter_map(|it| it.function).collect();
        let position = match &kind {
            Failure::Test(assertion) => assertion.reported_at,
            _ => session.position(),
        };
        Ok(Some(FailurePoint { kind, position, line, functions }))
    }

    fn note_slice(&mut self, slice: &slice::Slice) {
        let is_known = slice.is_whole && slice.lines.iter().any(|line| line.location.is_some());
        self.lines.iter_mut().for_each(|evidence| evidence.set(Sign::OutsideSlice, is_known));
        for sliced @ &SlicedLine { distance, route, .. } in &slice.lines {
            let Some(line) = self.line_in_slice(sliced) else { continue };
            let evidence = &mut self.lines[line];
            evidence.set(Sign::OutsideSlice, 0);
            evidence.add(Sign::NearInSlice, 8.0 / (8.0 + f64::from(distance)), None);
            evidence.add(
                Sign::FlowsIntoFailure,
                (route == Dependence::Value).into(),
                Some(Reason::FlowsIntoFailure),
            );
        }
    }

    /// The other lines that computed what `question` asks about at a moment of `line`, each with the
    /// moment at which it did. The most direct come first.
    pub fn sources(
        &self,
        session: &mut Session,
        position: Position,
        line: usize,
        question: &SliceQuestion,
    ) -> Result<Vec<(usize, Position)>, Error> {
        session.seek(position)?;
        session.select_own_frame()?;
        let lines = match slice::of(session, question, SHORT_SLICE) {
            Err(SessionError::Missing(_) | SessionError::Expression { .. }) => Vec::new(),
            slice => slice?.lines,
        };
        let direct = lines.iter().filter(|it| it.route == Dependence::Value);
        let direct = direct.filter_map(|it| Some((self.line_in_slice(it)?, it.position)));
        Ok(direct
            .filter(|&(other, _)| other != line && !self.lines[other].has(Sign::Punctuation))
            .collect())
    }

    fn look_at_values(&mut self, session: &mut Session) -> Result<Vec<UnusualValue>, Error> {
        let formula = self.options.formula;
        let mut odd_values = values::unusual_values(self, session, &self.likeliest())?;
        let promise =
            |it: &UnusualValue| it.strength(formula).ln() + self.lines[it.line].total() / 2.0;
        odd_values.sort_by(|a, b| promise(b).total_cmp(&promise(a)));
        let mut named = FxHashSet::default();
        odd_values.retain(|unusual| named.insert(unusual.line));
        for (index, unusual @ UnusualValue { line, position, odd, .. }) in
            odd_values.iter().enumerate()
        {
            let strength = unusual.strength(formula);
            self.add(Some(*line), Sign::OddValue, strength, Reason::OddValue(odd.clone()));
            if index < MOST_TRACED {
                let sources = self.sources(
                    session,
                    *position,
                    *line,
                    &SliceQuestion::Expression(odd.name.clone()),
                )?;
                let reason = Reason::FeedsOddValue(self.place(*line), odd.clone());
                self.add(sources.first().map(|it| it.0), Sign::FeedsOddValue, strength, reason);
            }
        }
        Ok(odd_values)
    }

    /// An anomaly shows at one statement, and is usually the doing of the one before.
    fn note_anomalies(&mut self) -> Result<(), Error> {
        let is_long = |run: &CountedRun| run.peer.scope.length() > SHORT_RUN;
        if self.counted_runs.iter().any(is_long) || !self.comparison.can_regress() {
            return Ok(());
        }
        let regression = match self.comparison.regression(self.options, self.progress) {
            Err(Error::Incomparable(_)) => return Ok(()),
            regression => regression?,
        };
        for (anomaly, rank) in regression.anomalies.iter().zip(0..MOST_ANOMALIES) {
            let strength = ANOMALY[usize::from(anomaly.is_tentative)] * LATER_ANOMALY.powi(rank);
            let Anomaly { expected, observed, place, .. } = anomaly;
            let leads = [(Some(place), None), (anomaly.previous.as_ref(), Some(place.clone()))];
            for (place, follows_at) in leads {
                let line = place.and_then(|it| self.line_of(it.source.clone()));
                let (observed, expected) = (observed.raw().into(), expected.raw().into());
                self.add(
                    line,
                    Sign::Anomaly,
                    strength,
                    Reason::Anomaly { follows_at, observed, expected },
                );
            }
        }
        Ok(())
    }
}
