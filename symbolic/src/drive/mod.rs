//! Drives a reactive program as its surroundings would, in the way of Lurette.
//!
//! The `environment` has a `rule` for each thing that the surroundings obey. At each step the inputs
//! are a `choice` that meets them, and the `conversation` gets the program's answer for the oracle to judge.

mod choice;
mod conversation;
mod environment;
mod rule;

use std::ffi::OsString;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use ttd_replayer::monitor::MonitorSearch;
use ttd_replayer::recording::describe_ending;
use ttd_replayer::session::OutputLines;
use ttd_trace_format::{Ending, Stream};

use self::choice::Chooser;
use self::conversation::Conversation;
pub use self::conversation::input_line;
pub use self::environment::Environment;
pub use self::rule::StepValues;
use crate::job::Judge;
use crate::solver::Solver;
use crate::trial_pool::TrialPool;
use crate::{Error, SearchJob, SearchSettings, SearchedProgram, Trial, VariedSource, refuse};

/// For each number of last steps that a passing run may differ in.
const NEIGHBOUR_TRIES: usize = 6;

#[derive(Clone, PartialEq)]
pub enum Violation {
    /// With its text.
    Oracle(String),
    /// With its name.
    Monitor(String),
    Ending(Ending),
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Oracle(text) => write!(f, "`{text}` is false"),
            Self::Monitor(name) => write!(f, "the monitor \"{name}\" matched"),
            Self::Ending(ending) => write!(f, "the program {}", describe_ending(*ending)),
        }
    }
}

pub struct DrivenRun {
    /// If it failed, up to the step at which it did. That lacks its outputs if the program gave none.
    pub steps: Vec<StepValues>,
    pub violation: Option<Violation>,
    pub trial: Trial,
}

pub struct DriveReport {
    /// How many steps the first run took, to its failure if it had one.
    pub first_length: usize,
    /// The shortest that was found.
    pub failing: Option<DrivenRun>,
    pub passing: Option<DrivenRun>,
    pub runs: u64,
    pub ran_out_of_time: bool,
    /// The trials are files in it.
    _scratch: tempfile::TempDir,
}

struct Driver<'a> {
    settings: &'a SearchSettings,
    program: &'a SearchedProgram,
    job: SearchJob,
    pool: TrialPool<'a>,
    chooser: Chooser<'a>,
}

/// What a run is to be given.
#[derive(Clone, Copy)]
struct Plan<'a> {
    /// Its first steps come as near to these as the constraints allow. The rest are random.
    wishes: &'a [StepValues],
    length: usize,
}

pub fn drive(
    environment: &Environment,
    program: &SearchedProgram,
    arguments: Vec<OsString>,
    length: usize,
    seed: u64,
    settings: &SearchSettings,
) -> Result<DriveReport, Error> {
    if let Some(rule) = environment.oracle.iter().find(|rule| rule.reach >= length) {
        return refuse(format!(
            "`{}` looks further back than there are steps; raise --steps",
            rule.text
        ));
    }
    let pool = TrialPool::with_idle_solvers(settings)?;
    let deadline = std::time::Instant::now() + settings.time + settings.timeout;
    let chooser = Chooser {
        environment,
        random: fastrand::Rng::with_seed(seed),
        solver: Solver::idle(&settings.solver),
        deadline,
    };
    let job = SearchJob::new(arguments, None, &[VariedSource::StandardInput], None)?;
    let mut driver = Driver { settings, program, job, pool, chooser };
    let first = driver.run(Plan { wishes: &[], length }, None)?;
    let first_length = first.steps.len();
    let mut ran_out_of_time = false;
    let (failing, passing) = match &first.violation {
        None if first_length == length => (None, Some(first)),
        None if driver.pool.time_left().is_zero() => {
            return refuse(format!(
                "the time ran out after {first_length} steps, with no failure; raise --time"
            ));
        }
        None => return refuse(dead_end(environment, &first.steps)),
        Some(_) => {
            let failing = driver.shorten(first)?;
            ran_out_of_time = !driver.has_time_to_shorten();
            let passing = driver.passing_neighbour(&failing)?;
            (Some(driver.mark_as_failing(failing)?), passing)
        }
    };
    Ok(DriveReport {
        ran_out_of_time,
        first_length,
        failing,
        passing,
        runs: driver.pool.effort.runs,
        _scratch: driver.pool.scratch,
    })
}

fn dead_end(environment: &Environment, steps: &[StepValues]) -> String {
    let values = steps.last().into_iter().flat_map(|last| environment.names().iter().zip(last));
    let values = Vec::from_iter(values.map(|(name, value)| format!("{name} = {value}"))).join(", ");
    let after = if values.is_empty() { values } else { format!(", after a step with {values}") };
    format!("no inputs meet the constraints at step {}{after}", steps.len() + 1)
}

impl Driver<'_> {
    /// It is shorter than planned if it fails, if the constraints cannot be met, or if the time is over.
    fn run(&mut self, plan: Plan<'_>, like: Option<&Trial>) -> Result<DrivenRun, Error> {
        let (mut conversation, streams) = Conversation::open(self.settings.timeout)?;
        let (Self { settings, program, job, pool, chooser }, has_given_up) =
            (&mut *self, AtomicBool::new(false));
        let end =
            (plan.wishes.len() < plan.length).then(|| std::time::Instant::now() + pool.time_left());
        let talk = || {
            let talked = converse(&mut conversation, chooser, plan, end).and_then(|talked| {
                conversation.close(chooser.environment.outputs()).map(|()| talked)
            });
            talked.inspect_err(|_| has_given_up.store(true, Ordering::Relaxed))
        };
        let (trial, talked) = std::thread::scope(|scope| {
            let talker = scope.spawn(talk);
            let record = || pool.alone(|worker| worker.run_connected(job, program, like, streams));
            let trial = settings
                .cleanup
                .ending_children_if(|| has_given_up.load(Ordering::Relaxed), record);
            (trial, talker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let ((mut steps, violation), trial, environment) =
            (talked?, trial?, self.chooser.environment);
        let is_unanswered = steps.last().is_some_and(|it| it.len() == environment.input_count());
        let ending = (is_unanswered || trial.ending != Ending::Exited(0))
            .then_some(Violation::Ending(trial.ending));
        let matched = first_match(environment, &trial)?.map(|(step, name)| {
            steps.truncate(step);
            Violation::Monitor(name)
        });
        Ok(DrivenRun { steps, violation: matched.or(violation).or(ending), trial })
    }

    /// Some is kept for the passing run.
    fn has_time_to_shorten(&self) -> bool {
        self.pool.time_left() > self.settings.time / 8
    }

    /// Leaves out ever shorter stretches of steps, for as long as that gives the same violation sooner.
    fn shorten(&mut self, mut best: DrivenRun) -> Result<DrivenRun, Error> {
        let (mut count, mut length_before) = (best.steps.len() / 2, best.steps.len());
        while count > 0 {
            let mut start = 0;
            while start + count < best.steps.len() && self.has_time_to_shorten() {
                let wishes = [&best.steps[..start], &best.steps[start + count..]].concat();
                let run =
                    self.run(Plan { wishes: &wishes, length: wishes.len() }, Some(&best.trial))?;
                if run.violation == best.violation { best = run } else { start += count }
            }
            count /= 2;
            if count == 0
                && std::mem::replace(&mut length_before, best.steps.len()) != length_before
            {
                count = best.steps.len() / 2;
            }
        }
        Ok(best)
    }

    /// As long as the failing run, and the same but for as few last steps as will do. Failing that, it lacks the last step.
    fn passing_neighbour(&mut self, failing: &DrivenRun) -> Result<Option<DrivenRun>, Error> {
        let length = failing.steps.len();
        let differences =
            (0..=length.max(1).ilog2()).flat_map(|power| [1usize << power; NEIGHBOUR_TRIES]);
        let plans = differences
            .map(|count| Plan { wishes: &failing.steps[..length.saturating_sub(count)], length });
        let shorter =
            length.checked_sub(1).map(|length| Plan { wishes: &failing.steps[..length], length });
        let end = std::time::Instant::now() + self.pool.time_left();
        for plan in plans.take_while(|_| std::time::Instant::now() < end).chain(shorter) {
            let run = self.run(plan, Some(&failing.trial))?;
            if run.violation.is_none() && run.steps.len() == plan.length {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }

    /// A wrong answer exits with 0, so it is recorded once more with its verdict.
    fn mark_as_failing(&mut self, failing: DrivenRun) -> Result<DrivenRun, Error> {
        self.job.judge = Judge::AlwaysFails;
        let again = self.run(
            Plan { wishes: &failing.steps, length: failing.steps.len() },
            Some(&failing.trial),
        )?;
        Ok(if again.violation == failing.violation { again } else { failing })
    }
}

fn converse(
    conversation: &mut Conversation,
    chooser: &mut Chooser<'_>,
    plan: Plan<'_>,
    end: Option<std::time::Instant>,
) -> Result<(Vec<StepValues>, Option<Violation>), Error> {
    let (environment, mut steps) = (chooser.environment, Vec::<StepValues>::new());
    let outputs = environment.outputs();
    while steps.len() < plan.length && end.is_none_or(|end| std::time::Instant::now() < end) {
        let wish = plan.wishes.get(steps.len()).map(|it| &it[..environment.input_count()]);
        let Some(mut values) = chooser.choose(&steps, wish)? else { break };
        let Some(answer) = conversation.exchange(steps.len() + 1, &values, outputs)? else {
            steps.push(values);
            break;
        };
        values.extend(answer);
        let broken = environment.oracle.iter().find(|rule| !rule.holds(&steps, &values));
        steps.push(values);
        if let Some(rule) = broken {
            return Ok((steps, Some(Violation::Oracle(rule.text.clone()))));
        }
    }
    Ok((steps, None))
}

/// The step in which a monitor first matched, and its name.
fn first_match(
    environment: &Environment,
    Trial { recording, .. }: &Trial,
) -> Result<Option<(usize, String)>, Error> {
    let (monitors, progress) = (&environment.monitors, ttd_analysis::Progress::default());
    if monitors.is_empty() {
        return Ok(None);
    }
    let search = MonitorSearch { recording, monitors, images: None, most_matches: 1 };
    let report = search
        .run(&mut |replay| progress.report_replay(replay))
        .or_else(|error| refuse(error.to_string()))?;
    let Some(found) = report.matches.first() else { return Ok(None) };
    let lines = OutputLines::of_run(recording, || progress.replay_reporter())?.lines;
    let answers = lines
        .iter()
        .filter(|it| it.stream == Stream::Output && it.position < found.position)
        .count();
    Ok(Some((answers + 1, monitors[found.monitor].name.clone())))
}
