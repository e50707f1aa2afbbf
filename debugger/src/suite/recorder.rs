//! Records a batch of tests into one temporary trace, so that each binary is stored once.
//!
//! A recorder takes over its process's signals, streams and folder, so this is `ttd` executed again.
//! The tests run one at a time, as they may use the same files or ports.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use ttd_recorder::{Options, TraceFile};
use ttd_replayer::recording::Recording;
use ttd_suites::{Invocation, PassRule, TestProgram, own_executable};
use ttd_trace_format::Verdict;

use super::Work;
use crate::record::{StandardInput, VerdictRule, earlier_readings_of};

const HELPER: &str = "ttd-record-tests";
/// A test that ended natively may take this many times the limit when it is recorded.
const SLOWDOWN: u32 = 10;

/// One run to record.
#[derive(Clone, Serialize, Deserialize)]
pub struct Attempt {
    pub command: Invocation,
    pub pass_rule: PassRule,
    pub timeout: Duration,
    pub chaos_seed: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Batch {
    pub attempts: Vec<Attempt>,
    /// A run whose random bytes and clock readings they all get. Otherwise each has its own.
    pub like: Option<PathBuf>,
    /// No attempt starts after this long.
    pub time: Option<Duration>,
}

/// A run, or why it could not be recorded.
pub type Recorded = Result<Recording, String>;

pub fn has_failed(run: &Recording) -> bool {
    run.run().verdict() == Verdict::Fail
}

/// How long it took to record.
pub fn duration(run: &Recording) -> Duration {
    Duration::from_millis(run.run().end.as_ref().map_or(0, |end| end.milliseconds))
}

impl Work<'_> {
    pub(super) fn attempt(&self, program: &TestProgram, command: Invocation) -> Attempt {
        let timeout = self.run.options.timeout.saturating_mul(SLOWDOWN);
        Attempt { command, pass_rule: program.pass_rule.clone(), timeout, chaos_seed: None }
    }

    /// One of the suite's tests by itself, unless it has no program.
    pub(super) fn attempt_alone(&self, test: usize) -> Option<Attempt> {
        let program = self.program_of(test)?;
        Some(self.attempt(program, program.only(&[&self.run.suite.tests[test].name])))
    }

    pub(super) fn record_one(
        &self,
        attempt: Attempt,
        like: Option<&Recording>,
    ) -> Result<Recorded> {
        let batch =
            Batch { attempts: vec![attempt], like: like.map(|it| it.name().into()), time: None };
        self.record_batch(&batch)?.pop().context("the recorder made no run")
    }

    /// There is a result for each attempt that there was time for.
    pub(super) fn record_batch(&self, batch: &Batch) -> Result<Vec<Recorded>> {
        if batch.attempts.is_empty() {
            return Ok(Vec::new());
        }
        let (launcher, file) = (&self.run.launcher, self.run.launcher.scratch_path("batch.json"));
        std::fs::write(&file, serde_json::to_vec(batch)?)
            .context("cannot write a temporary file")?;
        let words = [own_executable(), HELPER.into(), file.clone()];
        launcher.run(&Invocation::new(words, &self.run.command.folder), None)?;
        let answer =
            std::fs::read(answer_path(&file)).context("the recorder ended with no answer")?;
        let answer: Answer = serde_json::from_slice(&answer)?;
        let indexes = answer.map_err(|message| anyhow!(message))?;
        let has_runs = indexes.iter().any(Result::is_ok);
        let trace = has_runs.then(|| self.library.open(&trace_path(&file))).transpose()?;
        let run = |index: usize| {
            trace
                .as_ref()
                .and_then(|it| it.runs().get(index).cloned())
                .ok_or("its run was lost".to_owned())
        };
        Ok(indexes.into_iter().map(|index| index.and_then(run)).collect())
    }
}

/// The index of each attempt's run in the trace.
type Answer = Result<Vec<Result<usize, String>>, String>;

fn trace_path(batch: &Path) -> PathBuf {
    batch.with_extension("ttd")
}

fn answer_path(batch: &Path) -> PathBuf {
    batch.with_extension("answer")
}

/// It does not return in a recorder of tests.
pub fn run_if_test_recorder() {
    let mut words = std::env::args_os().skip(1);
    let Some(batch) = words.next().filter(|word| word == HELPER).and(words.next()) else { return };
    let batch = Path::new(&batch);
    ttd_recorder::note_inherited_signals();
    let answer: Answer = record_all(batch).map_err(|error| format!("{error:#}"));
    let written = serde_json::to_vec(&answer).map(|json| std::fs::write(answer_path(batch), json));
    std::process::exit(i32::from(!matches!(written, Ok(Ok(())))))
}

fn record_all(path: &Path) -> Result<Vec<Result<usize, String>>> {
    let Batch { attempts, like, time } = serde_json::from_slice(&std::fs::read(path)?)?;
    let earlier_readings =
        like.as_deref().map(earlier_readings_of).transpose()?.unwrap_or_default();
    let (file, start) = (TraceFile::create(&trace_path(path))?, Instant::now());
    let (mut results, mut options) =
        (Vec::new(), Options { earlier_readings, ..Options::default() });
    for attempt in attempts.into_iter().take_while(|_| time.is_none_or(|it| start.elapsed() < it)) {
        let index = file.run_count();
        let recorded = record(attempt, &mut options, &file);
        results.push(recorded.map(|()| index).map_err(|error| format!("{error:#}")));
    }
    file.finish()?;
    Ok(results)
}

fn record(attempt: Attempt, options: &mut Options, file: &TraceFile) -> Result<()> {
    let Attempt { command, pass_rule, timeout, chaos_seed } = attempt;
    let Invocation { words, folder, environment, input } =
        command.clone().with_variable("PWD", &command.folder);
    std::env::set_current_dir(&folder)
        .with_context(|| format!("cannot enter {}", folder.display()))?;
    StandardInput::redirect(input.as_deref().unwrap_or("/dev/null".as_ref()))?;
    (options.command, options.environment) = (words, environment);
    (options.timeout, options.chaos_seed) = (Some(timeout), chaos_seed);
    let outcome = VerdictRule::Runner(pass_rule).record(options, 1, None, file, |_| {})?;
    anyhow::ensure!(
        !outcome.is_damaged,
        "a part of its run cannot be recorded; `ttd record -- {}` says which",
        command.typed()
    );
    Ok(())
}
