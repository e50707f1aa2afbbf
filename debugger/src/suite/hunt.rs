//! Runs tests again and again, with other schedules and random bytes, for a run that ends otherwise.

use std::time::{Duration, Instant};

use anyhow::Result;
use ttd_replayer::recording::Recording;
use ttd_suites::TestVerdict;
use ttd_text::counted;
use ttd_trace_format::Ending;

use super::recorder::{Attempt, Batch, duration, has_failed};
use super::{Case, MOST_RECORDED, Work};

/// A batch's trace is deleted if none of its runs is wanted, so this bounds the room that a hunt takes.
const LARGEST_BATCH: usize = 256;
const FIRST_BATCH: u32 = 4;
/// Hostile scheduling makes a run this many times as slow, at most.
const CHAOS_SLOWDOWN: u32 = 100;
const SPARE_TIME: Duration = Duration::from_secs(5);

/// A command whose other ending is wanted.
struct Search {
    attempt: Attempt,
    wants_failure: bool,
    found: Option<Recording>,
    tried: u32,
}

impl Search {
    /// `usual` is the time of a run that ended the other way.
    fn new(attempt: &Attempt, usual: Duration, wants_failure: bool) -> Self {
        let slowdown = if wants_failure { CHAOS_SLOWDOWN } else { 2 };
        let timeout = attempt.timeout.min(usual * slowdown + SPARE_TIME);
        Self {
            attempt: Attempt { timeout, ..attempt.clone() },
            wants_failure,
            found: None,
            tried: 0,
        }
    }

    /// Chaos is what makes a test fail, so a pass is likelier without. Alternate, in case it is not.
    fn next(&self, number: u32) -> Attempt {
        let has_chaos = self.wants_failure || number % 2 == 1;
        Attempt { chaos_seed: has_chaos.then(|| fastrand::u32(..).into()), ..self.attempt.clone() }
    }
}

impl Work<'_> {
    fn search(&self, searches: &mut [Search], tries: u32, time: Option<Duration>) -> Result<()> {
        let (start, mut each) = (Instant::now(), FIRST_BATCH);
        loop {
            let mut open = Vec::from_iter(
                searches
                    .iter()
                    .enumerate()
                    .filter(|(_, it)| it.found.is_none() && it.tried < tries),
            );
            open.sort_by_key(|(_, search)| search.tried);
            let left = time.map(|time| time.saturating_sub(start.elapsed()));
            let Some(fewest) =
                open.first().map(|it| it.1.tried).filter(|_| left != Some(Duration::ZERO))
            else {
                return Ok(());
            };
            self.progress.announce(format!(
                "repeating {}, try {} of {tries}",
                counted(open.len(), "test"),
                fewest + 1
            ));
            let rounds = (0..each)
                .flat_map(|round| open.iter().map(move |(index, it)| (*index, it.tried + round)));
            let planned = Vec::from_iter(rounds.filter(|it| it.1 < tries).take(LARGEST_BATCH));
            let attempts =
                planned.iter().map(|&(index, number)| searches[index].next(number)).collect();
            let runs = self.record_batch(&Batch { attempts, like: None, time: left })?;
            let (mut is_needed, trace) =
                (false, runs.iter().flatten().next().map(|run| run.path().to_owned()));
            for ((index, _), run) in planned.into_iter().zip(runs) {
                let search = &mut searches[index];
                if search.found.is_none() {
                    search.tried += 1;
                    search.found = run.ok().filter(|run| has_failed(run) == search.wants_failure);
                    is_needed |= search.found.is_some();
                }
            }
            trace.filter(|_| !is_needed).map(std::fs::remove_file).transpose()?;
            each = (each * 2).min(LARGEST_BATCH as u32);
        }
    }

    /// Also returns how many tries were made.
    pub(super) fn hunt_for_failure(
        &self,
        attempt: &Attempt,
        usual: Duration,
        tries: u32,
        time: Option<Duration>,
    ) -> Result<(Option<Recording>, u32)> {
        let mut searches = [Search::new(attempt, usual, true)];
        self.search(&mut searches, tries, time)?;
        let [Search { found, tried, .. }] = searches;
        Ok((found, tried))
    }

    /// Looks for a pass of each failed test, and a failure of each that passed. Returns a note on how it went.
    pub(super) fn hunt(&self, cases: &mut Vec<Case>, tries: u32) -> Result<Option<String>> {
        let tests = self.run.suite.tests.iter().enumerate();
        let passed =
            tests.filter(|(_, test)| test.verdict == TestVerdict::Passed && !test.has_parts);
        let (passed, attempts): (Vec<usize>, Vec<Attempt>) =
            passed.filter_map(|(test, _)| Some((test, self.attempt_alone(test)?))).unzip();
        self.progress.announce("recording the tests that passed");
        let runs = self.record_batch(&Batch { attempts, ..Batch::default() })?;
        let mut steady = Vec::new();
        for (test, run) in passed.into_iter().zip(runs) {
            // One that fails alone may only need another test before it, which is no flakiness.
            steady.extend(run.ok().map(|run| match has_failed(&run) {
                true => Case { test, failing: Some(run), ..Case::default() },
                false => Case { test, passing: vec![("passing".into(), run)], ..Case::default() },
            }));
        }
        let has_one_ending = |case: &&mut Case| case.failing.is_some() && case.passing.is_empty();
        let mut hunted = Vec::from_iter(cases.iter_mut().filter(has_one_ending).chain(&mut steady));
        let searches = hunted.iter().filter_map(|case| {
            let known = case.failing.as_ref().or(case.passing.first().map(|it| &it.1))?;
            Some(Search::new(
                &self.attempt_alone(case.test)?,
                duration(known),
                case.failing.is_none(),
            ))
        });
        let mut searches = Vec::from_iter(searches);
        self.search(&mut searches, tries, None)?;
        for (case, Search { found, tried, wants_failure, .. }) in hunted.iter_mut().zip(searches) {
            let Some(run) = found else { continue };
            let has_hung = run.run().ending() == Ending::TimedOut;
            case.is_flaky = true;
            case.notes.push(match wants_failure {
                true if has_hung => format!("It is flaky: it passed at first, and did not end at try {tried} with other schedules."),
                true => format!("It is flaky: it passed at first, and failed at try {tried} with other schedules and random bytes."),
                false => format!("It is flaky: it failed at first, and passed at try {tried}."),
            });
            match wants_failure {
                true => case.failing = Some(run),
                false => case.passing.push(("passing".into(), run)),
            }
        }
        let count = steady.len();
        let (flaky, steady): (Vec<Case>, Vec<Case>) =
            steady.into_iter().partition(|case| case.is_flaky);
        let failing_alone = steady.iter().filter(|case| case.failing.is_some()).count();
        cases.extend(flaky);
        cases
            .iter_mut()
            .filter(|case| case.failing.is_some())
            .skip(MOST_RECORDED)
            .for_each(|case| case.failing = None);
        let unfit = match failing_alone {
            0 => String::new(),
            count => format!(
                " {count} more failed in every recording, and may need other tests before them."
            ),
        };
        let passing = counted(steady.len() - failing_alone, "test");
        Ok((count > 0).then(|| {
            format!("{passing} passed in each of {}.{unfit}", counted(tries as usize, "more try"))
        }))
    }
}
