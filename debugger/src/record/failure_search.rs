//! `ttd record --until-failure`: records try after try, and keeps the first failing run together
//! with one passing run to compare it with.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ttd_recorder::{Exit, Notice, Options, TraceFile};
use ttd_replayer::recording::describe_ending;
use ttd_trace_format::{Ending, Verdict};

use super::repeated_input::RepeatedInput;
use super::standard_input::StandardInput;
use super::verdict_rule::VerdictRule;

const FOUND_A_FAILURE: Exit = Exit::Status(1);
const FOUND_NONE: Exit = Exit::Status(0);
/// How many more tries are spent on finding a passing run, if the very first one failed.
const TRIES_FOR_A_PASS: u32 = 10;
/// A try that SIGTERM ends had hung if it took this many times as long as any that passed.
const HANG_FACTOR: u32 = 3;
const INPUT_TROUBLE: &str = "cannot repeat standard input for each try";

/// One try, in a file of its own until it is known to be worth keeping.
struct Try {
    path: PathBuf,
    number: u32,
    ending: Ending,
    seed: Option<u64>,
}

impl Drop for Try {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

struct FailureSearch<'a> {
    verdict_rule: &'a VerdictRule,
    notify: super::Notify,
    input: StandardInput,
    piped_input: Option<RepeatedInput>,
    failing: Option<Try>,
    passing: Option<Try>,
    tried: u32,
    longest_pass: Duration,
    /// How to end, once a signal or a try that could not be recorded has stopped the search.
    stopped: Option<Exit>,
}

pub fn until_failure(
    options: &Options,
    verdict_rule: &VerdictRule,
    tries: u32,
    file: TraceFile,
    notify: super::Notify,
) -> Result<Exit> {
    let input = StandardInput::remember();
    let piped_input = RepeatedInput::new().context(INPUT_TROUBLE)?;
    let (failing, passing, tried, longest_pass, stopped) = Default::default();
    let mut failure_search = FailureSearch {
        verdict_rule,
        notify,
        input,
        piped_input,
        failing,
        passing,
        tried,
        longest_pass,
        stopped,
    };
    let searched = failure_search.search(options, tries, &file);
    if failure_search.failing.is_none() && failure_search.passing.is_none() {
        file.discard();
        return searched.map(|()| failure_search.stopped.unwrap_or(FOUND_NONE));
    }
    for kept in [&failure_search.failing, &failure_search.passing].into_iter().flatten() {
        file.absorb(&kept.path)?;
    }
    let path = file.finish()?;
    searched?;
    let path = path.display();
    let Some(failing) = &failure_search.failing else {
        notify(Notice::Note(&format!(
            "no failure in {} tries; {path} holds one passing run",
            failure_search.tried
        )));
        return Ok(failure_search.stopped.unwrap_or(FOUND_NONE));
    };
    let seed = failing.seed.map(|seed| format!(" (--seed {seed})")).unwrap_or_default();
    let next = match failure_search.passing {
        Some(_) => format!("{path} holds it and a passing run: try `ttd diff {path}`"),
        None => format!("{path} holds it, but no try passed"),
    };
    notify(Notice::Note(&format!(
        "try {}{seed} {}; {next}",
        failing.number,
        describe_ending(failing.ending)
    )));
    Ok(failure_search.stopped.unwrap_or(FOUND_A_FAILURE))
}

impl FailureSearch<'_> {
    fn search(&mut self, options: &Options, tries: u32, file: &TraceFile) -> Result<()> {
        while self.failing.is_none() && self.tried < tries && self.stopped.is_none() {
            let chaos_seed = options.chaos_seed.map(|seed| seed.wrapping_add(self.tried.into()));
            self.try_once(&Options { chaos_seed, ..options.clone() }, file)?;
        }
        // Chaos is what makes it fail, so a pass is likelier without. Alternate, in case it is not.
        for extra in 0..TRIES_FOR_A_PASS.min(tries - self.tried) {
            if self.passing.is_some() || self.stopped.is_some() {
                break;
            }
            let chaos_seed = options
                .chaos_seed
                .filter(|_| extra % 2 == 1)
                .map(|seed| seed.wrapping_add(self.tried.into()));
            self.try_once(&Options { chaos_seed, ..options.clone() }, file)?;
        }
        Ok(())
    }

    fn try_once(&mut self, options: &Options, kept_in: &TraceFile) -> Result<()> {
        self.input.restore();
        let file = kept_in.create_scratch()?;
        self.tried += 1;
        let mut attempt = Try {
            path: file.path().into(),
            number: self.tried,
            ending: Ending::Lost,
            seed: options.chaos_seed,
        };
        let feeder = self.piped_input.as_ref().map(RepeatedInput::start).transpose();
        let feeder = feeder.context(INPUT_TROUBLE)?;
        let started = Instant::now();
        let outcome =
            self.verdict_rule.record(options, self.tried as usize, None, &file, self.notify)?;
        let time = started.elapsed();
        file.finish()?;
        if let Some((input, feeder)) = self.piped_input.as_ref().zip(feeder) {
            input.finish(feeder).context(INPUT_TROUBLE)?;
        }
        attempt.ending = outcome.ending;
        self.stopped =
            super::end_of_series(&outcome).or(outcome.is_damaged.then_some(Exit::FAILED));
        // A signal may end a try that hangs, or only a search that has had its time.
        let has_hung = ttd_recorder::is_terminated() && time > HANG_FACTOR * self.longest_pass;
        match outcome.verdict {
            _ if outcome.asked_to_end.is_some() && !has_hung => {}
            Verdict::Fail => _ = self.failing.get_or_insert(attempt),
            Verdict::Pass if self.stopped.is_none() => {
                self.longest_pass = self.longest_pass.max(time);
                self.passing = Some(attempt)
            }
            Verdict::Pass => {}
        }
        Ok(())
    }
}
