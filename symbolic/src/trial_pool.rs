//! Does the trials of a search side by side, each processor with a solver and a folder of its own.
//! Results come back in the order of the tasks, so a search does not depend on who was quicker.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use ttd_replayer::recording::Library;

use crate::context::Locator;
use crate::path::Approximations;
use crate::solver::{Solver, SolverAnswer, SolverQuestion};
use crate::{Error, SearchJob, SearchedProgram, Trial, VariedInput};

/// Their folders' names must be equally long, or the same input would not take the same path in each.
const MOST_WORKERS: usize = 8;
const LONGEST_QUESTION: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct SearchSettings {
    pub library: Library,
    pub process: Option<String>,
    /// A command line.
    pub solver: String,
    /// For the whole search, and for each run of the program.
    pub time: Duration,
    pub timeout: Duration,
    pub progress: ttd_analysis::Progress,
    /// Is given the runs, the solvers and their files.
    pub cleanup: ttd_children::Cleanup,
}

#[derive(Clone, Debug, Default)]
pub struct Effort {
    pub runs: u64,
    pub questions: u64,
    /// The questions that the solver did not answer in time.
    pub unanswered: u64,
    /// The instructions that touched input.
    pub interpreted: u64,
    pub ran_out_of_time: bool,
    pub(crate) approximations: Approximations,
}

impl Effort {
    /// What took its recorded value, and how often. The most frequent is first.
    pub fn approximations(&self) -> Vec<(&str, u64)> {
        let mut all = Vec::from_iter(
            self.approximations.0.iter().map(|(what, count)| (what.as_str(), *count)),
        );
        all.sort_by_key(|it| std::cmp::Reverse(it.1));
        all
    }

    fn add(&mut self, other: Self) {
        self.runs += other.runs;
        self.questions += other.questions;
        self.unanswered += other.unanswered;
        self.interpreted += other.interpreted;
        self.approximations.add(&other.approximations);
    }
}

pub struct TrialWorker<'a> {
    pub settings: &'a SearchSettings,
    folder: PathBuf,
    pub solver: Solver,
    pub deadline: Instant,
    effort: Effort,
    pub locator: Locator,
}

pub struct TrialPool<'a> {
    workers: Vec<TrialWorker<'a>>,
    pub effort: Effort,
    /// Trials are files in it.
    pub scratch: TempDir,
}

impl<'a> TrialPool<'a> {
    pub fn new(settings: &'a SearchSettings) -> Result<Self, Error> {
        Self::with(settings, Solver::start)
    }

    /// For work that may never need a solver, and so does not ask for one to be installed.
    pub fn with_idle_solvers(settings: &'a SearchSettings) -> Result<Self, Error> {
        Self::with(settings, |command| Ok(Solver::idle(command)))
    }

    fn with(
        settings: &'a SearchSettings,
        solver: fn(&str) -> Result<Solver, Error>,
    ) -> Result<Self, Error> {
        let scratch = settings.cleanup.temporary_folder("ttd-search-")?;
        let deadline = Instant::now() + settings.time;
        let worker = |index: usize| {
            let (folder, solver) = (
                std::path::absolute(scratch.path())?.join(index.to_string()),
                solver(&settings.solver)?,
            );
            Ok(TrialWorker {
                settings,
                folder,
                solver,
                deadline,
                effort: Effort::default(),
                locator: Locator::default(),
            })
        };
        let count = std::thread::available_parallelism().map_or(1, NonZero::get).min(MOST_WORKERS);
        Ok(Self {
            workers: (0..count).map(worker).collect::<Result<_, Error>>()?,
            effort: Effort::default(),
            scratch,
        })
    }

    pub fn worker_count(&self) -> usize {
        self.workers.len()
    }

    /// How many tasks keep all busy.
    pub fn appetite(&self) -> usize {
        4 * self.workers.len()
    }

    pub fn time_left(&self) -> Duration {
        self.workers[0].deadline.saturating_duration_since(Instant::now())
    }

    pub fn alone<R>(
        &mut self,
        work: impl FnOnce(&mut TrialWorker<'a>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let result = work(&mut self.workers[0]);
        self.take_stock();
        result
    }

    pub fn map<T: Sync, R: Send>(
        &mut self,
        tasks: &[T],
        work: impl Fn(&mut TrialWorker<'a>, &T) -> Result<R, Error> + Sync,
    ) -> Result<Vec<R>, Error> {
        let next = AtomicUsize::new(0);
        let take_turns = |worker: &mut TrialWorker<'a>| {
            let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            Vec::from_iter(
                claimed.map_while(|index| Some((index, work(worker, tasks.get(index)?)))),
            )
        };
        let mut results =
            std::thread::scope(|scope| {
                let threads = Vec::from_iter(
                    self.workers.iter_mut().map(|worker| scope.spawn(|| take_turns(worker))),
                );
                Vec::from_iter(threads.into_iter().flat_map(|it| {
                    it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                }))
            });
        self.take_stock();
        results.sort_by_key(|it| it.0);
        results.into_iter().map(|it| it.1).collect()
    }

    fn take_stock(&mut self) {
        self.workers
            .iter_mut()
            .for_each(|worker| self.effort.add(std::mem::take(&mut worker.effort)));
        self.workers[0].settings.progress.announce(format!(
            "searching; {} so far",
            ttd_text::counted(self.effort.runs as usize, "run")
        ));
    }
}

impl TrialWorker<'_> {
    pub fn run(
        &mut self,
        job: &SearchJob,
        program: &SearchedProgram,
        input: &VariedInput,
        like: Option<&Trial>,
    ) -> Result<Trial, Error> {
        self.effort.runs += 1;
        Trial::run(self.settings, &self.folder, job, program, input, like, None)
    }

    /// With `streams` as its standard input and output, and all the time that the search has left.
    pub fn run_connected(
        &mut self,
        job: &SearchJob,
        program: &SearchedProgram,
        like: Option<&Trial>,
        streams: [std::process::Stdio; 2],
    ) -> Result<Trial, Error> {
        self.effort.runs += 1;
        let settings = SearchSettings {
            timeout: self.settings.time + 4 * self.settings.timeout,
            ..self.settings.clone()
        };
        Trial::run(&settings, &self.folder, job, program, &job.seed, like, Some(streams))
    }

    pub fn follow(
        &mut self,
        trial: &Trial,
        job: &SearchJob,
        input: &VariedInput,
        request: &crate::path::FollowRequest,
    ) -> Result<crate::path::Path, Error> {
        let path = trial.follow(job, input, request)?;
        self.effort.interpreted += path.interpreted;
        self.effort.approximations.add(&path.approximations);
        Ok(path)
    }

    pub fn solve(&mut self, question: SolverQuestion<'_>) -> Result<SolverAnswer, Error> {
        // Even with no time left, there is enough to finish an easy one.
        let now = Instant::now();
        let deadline = self.deadline.clamp(now + LONGEST_QUESTION / 20, now + LONGEST_QUESTION);
        let answer = self.solver.solve(question, deadline)?;
        self.effort.questions += u64::from(!question.is_quick);
        self.effort.unanswered +=
            u64::from(!question.is_quick && matches!(answer, SolverAnswer::Unknown));
        Ok(answer)
    }
}
