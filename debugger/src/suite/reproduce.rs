//! Gets a recording in which a failed test fails again.

use std::time::Duration;

use anyhow::Result;
use ttd_analysis::ExecutedLines;
use ttd_history::minimise;
use ttd_replayer::recording::Recording;
use ttd_suites::{Harness, Invocation, TestProgram, TestVerdict};
use ttd_trace_format::Ending;

use super::recorder::{Attempt, Batch, duration, has_failed};
use super::{Case, MOST_RECORDED, Work};

/// Each takes seconds to record.
const MOST_HUNG: usize = 3;
/// A hung test is recorded for this long, to see where it stays.
const HANG_TIME: Duration = Duration::from_secs(3);
/// A run this short can be experimented on. It is kept if it got as far.
const SHORT_HANG_TIME: Duration = Duration::from_millis(100);
/// So many tests that pass alone are looked into, each at the cost of many runs.
const MOST_PASSING_ALONE: usize = 5;
const MOST_TRIALS: usize = 40;
/// Without `--repeat`, a test that passes alone is tried so many more times, or for so long.
const USUAL_TRIES: (u32, Duration) = (100, Duration::from_secs(20));
const MOST_NAMED: usize = 3;

impl Work<'_> {
    pub(super) fn reproduce(&self, cases: &mut [Case]) -> Result<()> {
        let (mut hung, mut failed) = (Vec::new(), Vec::new());
        for case in cases {
            let test = &self.run.suite.tests[case.test];
            let (group, most) = match test.verdict {
                TestVerdict::Hung => (&mut hung, MOST_HUNG),
                _ => (&mut failed, MOST_RECORDED),
            };
            if test.verdict == TestVerdict::Hung {
                let seconds = self.run.options.timeout.as_secs_f64();
                case.notes.push(format!(
                    "It was ended for taking too long. If it is only slow, give a --timeout above {seconds}."
                ));
            }
            match self.attempt_alone(case.test) {
                None => case.notes.push("It cannot be run alone, so it was not recorded.".into()),
                Some(attempt) if group.len() < most => group.push((case, attempt)),
                Some(_) => {}
            }
        }
        self.progress.announce("recording the failed tests");
        let attempts = failed.iter().map(|(_, attempt)| attempt.clone()).collect();
        let mut runs = self.record_batch(&Batch { attempts, ..Batch::default() })?;
        for (_, attempt) in &hung {
            runs.push(self.record_one(Attempt { timeout: HANG_TIME, ..attempt.clone() }, None)?);
        }
        let mut passing_alone = 0;
        for ((case, attempt), run) in failed.into_iter().chain(hung).zip(runs) {
            match run {
                Err(why) => case.notes.push(format!("It could not be recorded: {why}.")),
                Ok(run) if run.run().ending() == Ending::TimedOut => {
                    case.failing = Some(self.shortened(run, attempt)?);
                }
                Ok(run) if has_failed(&run) => case.failing = Some(run),
                Ok(run) => {
                    passing_alone += 1;
                    case.passing.push(("alone".into(), run));
                    match passing_alone <= MOST_PASSING_ALONE {
                        true => self.find_failure(case, attempt)?,
                        false => {
                            case.notes.push("It failed in the suite, but passes alone.".into())
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// The shortest recording of a hang that has come to the lines where the long one ended.
    fn shortened(&self, long: Recording, attempt: Attempt) -> Result<Recording> {
        let Ok(state) = self.failure_in(&long) else { return Ok(long) };
        let innermost = state.threads.iter().filter_map(|it| it.stack.iter().find(|call| call.own));
        let places =
            innermost.filter_map(|call| call.location.file.as_ref().zip(call.location.line));
        let mut timeout = SHORT_HANG_TIME;
        while timeout * 2 < HANG_TIME {
            let short = self.record_one(Attempt { timeout, ..attempt.clone() }, Some(&long))?;
            if let Ok(short) = short
                && short.run().ending() == Ending::TimedOut
                && let [lines] =
                    &ExecutedLines::of_each(std::slice::from_ref(&short), self.progress)?[..]
                && !lines.is_empty()
                && places.clone().all(|(file, line)| lines.contains(file.raw(), line))
            {
                return Ok(short);
            }
            timeout *= 3;
        }
        Ok(long)
    }

    /// For a test that passed when it was recorded alone.
    fn find_failure(&self, case: &mut Case, alone: Attempt) -> Result<()> {
        self.progress.announce(format!("looking for why {} failed", self.run.names[case.test]));
        let usual = case.passing.first().map_or(Duration::ZERO, |(_, run)| duration(run));
        let Some(program) = self.program_of(case.test) else { return Ok(()) };
        let fails_natively = || {
            let verdict = self.run.launcher.judge(program, &alone.command, self.limit(usual));
            verdict.map(TestVerdict::has_failed)
        };
        let fails_alone = fails_natively()?;
        if !fails_alone
            && !case.is_flaky
            && (self.record_after_others(case, program)? || self.follows_failure(case, program)?)
        {
            return Ok(());
        }
        let (tries, time) =
            self.run.options.repeat.map_or((USUAL_TRIES.0, Some(USUAL_TRIES.1)), |it| (it, None));
        let (found, tried) = self.hunt_for_failure(&alone, usual, tries, time)?;
        // Three failures in a row are taken for a rule, and not for chance.
        let is_steady = found.is_none() && fails_alone && fails_natively()? && fails_natively()?;
        case.is_flaky |= found.is_some() || fails_alone && !is_steady;
        case.notes.push(match &found {
            Some(_) => format!("It is flaky: alone, it passed at first, and failed at try {tried} with other schedules and random bytes."),
            None if is_steady => "It fails when it runs natively, but passes when it is recorded. It may depend on addresses, on timing, or on something that cannot be recorded.".into(),
            None => format!("It failed in the suite, but passes alone, and did in {tried} more tries. To go on trying, give a larger --repeat."),
        });
        case.failing = found;
        Ok(())
    }

    /// The time that a native run is given, if a recorded one that passed took `usual`.
    pub(super) fn limit(&self, usual: Duration) -> Duration {
        (usual * 20 + Duration::from_secs(2)).min(self.run.options.timeout)
    }

    /// Returns whether the test fails after the others of its program that failed, as on a poisoned lock.
    /// A recording of that would show their failure, and not its own.
    fn follows_failure(&self, case: &mut Case, program: &TestProgram) -> Result<bool> {
        let tests = &self.run.suite.tests;
        let is_failed = |&other: &usize| {
            tests[other].verdict == TestVerdict::Failed
                && tests[other].program == tests[case.test].program
        };
        let earlier = Vec::from_iter((0..case.test).filter(is_failed).take(MOST_RECORDED));
        let names = Vec::from_iter(earlier.iter().chain([&case.test]).map(|&it| &*tests[it].name));
        let follows = !earlier.is_empty()
            && program.judge_last(&self.run.launcher, &names)?.is_some_and(TestVerdict::has_failed);
        if follows {
            case.notes.push(format!(
                "It passes alone, and fails after {}, which failed too. Mend that first.",
                self.named(&earlier)
            ));
        }
        Ok(follows)
    }

    /// The first few of some tests, and how many more there are.
    fn named(&self, tests: &[usize]) -> String {
        let first = Vec::from_iter(tests.iter().take(MOST_NAMED).map(|&it| &*self.run.names[it]))
            .join(", ");
        match tests.len().saturating_sub(MOST_NAMED) {
            0 => first,
            more => format!("{first} and {more} more"),
        }
    }

    /// Returns whether the test fails after some of those that passed before it.
    fn record_after_others(&self, case: &mut Case, program: &TestProgram) -> Result<bool> {
        let tests = &self.run.suite.tests;
        let test = &tests[case.test];
        let shares_process = program.harness != Harness::None;
        let is_candidate = |&other: &usize| {
            let is_passing = tests[other].verdict == TestVerdict::Passed && !tests[other].has_parts;
            is_passing
                && self.program_of(other).is_some()
                && (!shares_process || tests[other].program == test.program)
        };
        let together = |others: &[usize]| match shares_process {
            true => program.only(&Vec::from_iter(
                others.iter().chain([&case.test]).map(|&it| &*tests[it].name),
            )),
            false => {
                let all =
                    others.iter().chain([&case.test]).filter_map(|&it| self.attempt_alone(it));
                Invocation::sequence(&Vec::from_iter(all.map(|it| it.command)))
            }
        };
        let (launcher, mut trials) = (&self.run.launcher, 0);
        let mut fails_after = |others: &[usize]| {
            trials += 1;
            let verdict = (trials <= MOST_TRIALS)
                .then(|| launcher.judge(program, &together(others), launcher.timeout));
            anyhow::Ok(verdict.transpose()?.map(TestVerdict::has_failed))
        };
        let mut before = Vec::from_iter((0..case.test).filter(is_candidate));
        // A command line has room for only so many names, and the nearest matter most.
        let mut room = LONGEST_SELECTION;
        let fitting = before.iter().rev().take_while(|&&it| {
            room = room.saturating_sub(tests[it].name.len() + if shares_process { 8 } else { 200 });
            room > 0
        });
        before.drain(..before.len() - fitting.count());
        if before.is_empty() || fails_after(&before)? != Some(true) {
            return Ok(false);
        }
        let (needed, _) = minimise(before, fails_after)?;
        let mut attempt = self.attempt(program, together(&needed));
        if test.verdict == TestVerdict::Hung {
            attempt.timeout = HANG_TIME;
        }
        let like = case.passing.first().map(|(_, run)| run);
        let Some(run) = self.record_one(attempt, like)?.ok().filter(has_failed) else {
            return Ok(false);
        };
        let named = self.named(&needed);
        case.notes.push(format!(
            "It passes alone, and fails after {named}. The recording has them in that order."
        ));
        case.failing = Some(run);
        Ok(true)
    }
}

/// The kernel takes one argument of up to 128 KiB.
const LONGEST_SELECTION: usize = 100 << 10;
