//! Diagnoses the failed tests, once for each cause.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ttd_analysis::{Error, Place, Ranking, Runs};
use ttd_replayer::recording::Recording;
use ttd_replayer::session::When;
use ttd_text::Untrusted;
use ttd_trace_format::Verdict;

use super::{Case, Work};
use crate::documents::Question;
use crate::documents::diff::{Confidence, Statement, Suspect};
use crate::documents::failure_findings::FailureFinding;
use crate::documents::show::{Detail, State};
use crate::documents::test::{Cause, FailedTest, TestFailure};
use crate::open_session;

/// A failed test's entry in the report, while that is being made.
struct Entry<'a> {
    case: &'a Case,
    /// In the stored trace.
    run: Option<Recording>,
    document: FailedTest,
    is_diagnosed: bool,
}

impl Work<'_> {
    pub(super) fn failure_in(&self, run: &Recording) -> Result<State> {
        let mut session = open_session(run, None, None, &Default::default())?;
        let question =
            Question { when: &When::Failure, expressions: &[], thread: None, frame: None };
        State::read(&mut session, &question, Detail::Brief, self.progress)
    }

    fn entry<'a>(&self, case: &'a Case, stored: &[Recording]) -> Entry<'a> {
        let name = &self.run.names[case.test];
        let is_it = |run: &&Recording| {
            run.run().name.as_ref() == Some(name) && run.run().verdict() == Verdict::Fail
        };
        let run = stored.iter().find(is_it).cloned();
        let mut notes = case.notes.clone();
        notes.extend(
            run.iter()
                .flat_map(|run| run.run().end.iter().flat_map(|end| &end.warnings))
                .map(|it| format!("Recording it gave a warning: {it}.")),
        );
        let state = run.as_ref().and_then(|run| {
            self.failure_in(run)
                .inspect_err(|error| {
                    notes.push(format!("Its failure could not be found: {error:#}."))
                })
                .ok()
        });
        let document = FailedTest {
            name: name.into(),
            trace: run.as_ref().map(|run| run.name().into()),
            failure: state.map_or_else(
                || TestFailure::unrecorded(&self.run.suite.tests[case.test].name),
                TestFailure::of,
            ),
            same_cause_as: None,
            cause: Cause::default(),
            change: case.change.clone(),
            notes: notes.into_iter().map(Into::into).collect(),
        };
        Entry { case, run, document, is_diagnosed: false }
    }

    /// The diagnosed ones come first, each followed by those that have its cause.
    pub(super) fn explain(&self, cases: &[Case], trace: Option<&Path>) -> Vec<FailedTest> {
        let stored = trace.and_then(|path| self.library.open(path).ok());
        self.progress.announce("finding where the tests failed");
        let mut left = Vec::from_iter(
            cases.iter().map(|case| self.entry(case, stored.as_ref().map_or(&[], |it| it.runs()))),
        );
        // A test that executes less leaves fewer lines to suspect.
        left.sort_by_key(|entry| {
            (entry.run.is_none(), entry.case.lines.is_empty(), entry.case.lines.len())
        });
        let unrecorded = left.split_off(left.partition_point(|entry| entry.run.is_some()));
        let mut groups: Vec<Vec<Entry<'_>>> = Vec::new();
        let mut diagnoses = 0;
        while !left.is_empty() {
            let mut first = left.remove(0);
            let mut mended = Vec::new();
            if let Some(run) = first.run.clone().filter(|_| !first.case.lines.is_empty()) {
                diagnoses += 1;
                let words = self.words_for(first.case, &run);
                first.document.cause.command = ["ttd", "gui"]
                    .into_iter()
                    .map(Into::into)
                    .chain(words.iter().map(Untrusted::from))
                    .collect();
                match (diagnoses <= self.run.options.most_causes)
                    .then(|| self.rank(&run, &words, &mut first.document.cause))
                {
                    Some(Ok(names)) => (first.is_diagnosed, mended) = (true, names),
                    Some(Err(error)) => first
                        .document
                        .notes
                        .push(format!("It could not be diagnosed: {error:#}.").into()),
                    None => {}
                }
            }
            let has_its_cause = |other: &mut Entry<'_>| {
                first.is_diagnosed
                    && other
                        .run
                        .as_ref()
                        .is_some_and(|run| mended.contains(&run.name()) || first.fails_like(other))
            };
            let others = Vec::from_iter(left.extract_if(.., has_its_cause));
            let group = [first].into_iter().chain(others).collect::<Vec<_>>();
            match groups.iter_mut().find(|earlier| earlier[0].has_suspect_of(&group[0])) {
                Some(earlier) => earlier.extend(group),
                None => groups.push(group),
            }
        }
        groups.sort_by_key(|group| {
            (!group[0].is_diagnosed, group.iter().map(|it| it.case.test).min())
        });
        let documents = groups.into_iter().flat_map(|group| {
            let (name, cause) = (group[0].document.name.clone(), group[0].document.cause.clone());
            group.into_iter().enumerate().map(move |(index, entry)| match index {
                0 => entry.document,
                _ => FailedTest {
                    same_cause_as: Some(name.clone()),
                    cause: cause.clone(),
                    ..entry.document
                },
            })
        });
        documents.chain(unrecorded.into_iter().map(|entry| entry.document)).collect()
    }

    /// What `ttd diff` and `ttd gui` take to compare a failed test with the rest of its trace.
    fn words_for(&self, case: &Case, run: &Recording) -> Vec<String> {
        let has_passing = run.trace().runs().iter().any(|it| it.verdict() == Verdict::Pass);
        let path = run.path().display().to_string();
        let own = case
            .passing
            .first()
            .map(|(ending, _)| format!("{path}:{}", self.passing_name(case, ending)));
        [run.name()].into_iter().chain(own).chain(has_passing.then_some(path)).collect()
    }

    /// Returns the names of the other failing runs that the best fix mends too.
    fn rank(
        &self,
        run: &Recording,
        words: &[String],
        cause: &mut Cause,
    ) -> Result<Vec<String>, Error> {
        let (options, words) =
            (&self.run.options.diagnosis, Vec::from_iter(words.iter().map(PathBuf::from)));
        let compared = Runs::open(self.library, &words)
            .and_then(|runs| ttd_analysis::diagnose(&runs, options, self.progress));
        let image =
            compared.as_ref().map_or_else(|_| run.choose_image(None), |it| Ok(it.failing.image))?;
        let limits = RefCell::new(Vec::new());
        cause.findings = FailureFinding::all(run, image, self.progress, &|text| {
            limits.borrow_mut().push(text.to_owned())
        });
        let ranking: Ranking = match compared {
            Ok(diagnosis) => {
                cause.passing_runs = diagnosis.passing_runs;
                cause.compared_with = Some(diagnosis.passing.recording.name().into());
                cause.first_divergence = diagnosis
                    .divergence
                    .as_ref()
                    .map(|it| Statement::at(&it.place, diagnosis.subject(it.side).text(&it.place)));
                diagnosis.ranking().clone()
            }
            Err(Error::Incomparable(_)) => ttd_analysis::rank_alone(run, options, self.progress)?,
            Err(error) => return Err(error),
        };
        cause.confidence = ranking.confidence.into();
        cause.main_suspects = ranking.main_suspects().len();
        let mut sources = rustc_hash::FxHashMap::default();
        let mut text = |place: &Place| {
            let ((file, line), binary) = place.source.clone().zip(place.binary.as_ref())?;
            let source = sources
                .entry(file)
                .or_insert_with_key(|file| run.source(binary.hash(), file).ok().flatten());
            Some(source.as_ref()?.line(line)?.trim().to_owned())
        };
        cause.suspects = ranking
            .suspects
            .iter()
            .map(|it| Suspect::at(Statement::at(&it.place, text(&it.place)), it))
            .collect();
        cause.limits = ranking.notes.iter().chain(&limits.into_inner()).map(Into::into).collect();
        let fix = ranking.suspects.first().and_then(|it| it.fix.as_ref());
        Ok(fix.iter().flat_map(|fix| &fix.also_mends).map(Recording::name).collect())
    }
}

impl Entry<'_> {
    fn first_suspect(&self) -> Option<(&Untrusted, u32)> {
        let place = &self.document.cause.suspects.first()?.statement.location;
        place.file.as_ref().zip(place.line)
    }

    /// Two guesses that agree do not make one cause.
    fn has_suspect_of(&self, other: &Self) -> bool {
        let is_believed = |it: &Self| it.document.cause.confidence != Confidence::Low;
        self.first_suspect().is_some_and(|it| Some(it) == other.first_suspect())
            && (is_believed(self) || is_believed(other))
    }

    /// Whether both crashed or hung at one line. A failed assertion may be a helper that all tests share.
    fn fails_like(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| &it.document.failure);
        let place = |it: &TestFailure| (it.kind, it.location.file.clone(), it.location.line);
        place(ours) == place(theirs)
            && ours.location.line.is_some()
            && matches!(ours.kind, Some("signal" | "timeout" | "deadlock"))
    }
}
