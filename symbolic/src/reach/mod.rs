//! Automatic state reaching, after Gaucher, Jahier, Jeannet and Maraninchi: finds an input that gets a
//! program to a place, or shows that no input within a bound does.

mod frontier;

use tempfile::TempDir;
use ttd_replayer::session::{When, Where};
use ttd_text::counted;
use ttd_trace_format::Position;

use self::frontier::{ExploredPath, Frontier, FrontierTask};
use crate::distance::Distances;
use crate::path::{DecisionKind, FollowRequest, GoalPoint, Path};
use crate::solver::{ConstrainedPath, SolverAnswer, SolverQuestion};
use crate::trial_pool::{TrialPool, TrialWorker};
use crate::{
    Effort, Error, SearchJob, SearchSettings, SearchedProgram, Trial, VariedInput, assumptions,
    refuse,
};

pub struct ReachGoal {
    pub place: Where,
    pub condition: Option<String>,
    /// The input that the seed run had looked at by then stays, and earlier visits do not count.
    pub from: Option<When>,
    /// About the bytes of the input, or about the variables at `place`.
    pub assumptions: Vec<String>,
}

pub struct ReachingRun {
    pub input: VariedInput,
    pub trial: Trial,
    pub position: Position,
}

pub enum Reachability {
    Reached(Box<ReachingRun>),
    /// By any input within the job's bounds.
    Unreachable,
    /// With the reason.
    Unknown(String),
}

pub struct ReachReport {
    pub verdict: Reachability,
    /// How many different ones that meet the assumptions were followed.
    pub paths: u64,
    /// For each source, how many of the seed's bytes had to stay.
    pub kept: Vec<usize>,
    pub effort: Effort,
    _scratch: TempDir,
}

struct ReachSearch<'a> {
    job: &'a SearchJob,
    program: &'a SearchedProgram,
    seed: &'a Trial,
    request: FollowRequest,
    rules: Path,
}

/// One input's run, and where it reached the goal, if it did.
struct TriedInput {
    route: ExploredPath,
    reaching_run: Option<ReachingRun>,
}

pub fn reach(
    job: &SearchJob,
    program: &SearchedProgram,
    goal: &ReachGoal,
    settings: &SearchSettings,
) -> Result<ReachReport, Error> {
    let (mut trial_pool, mut job) = (TrialPool::new(settings)?, job.clone());
    let (of_bytes, of_variables): (Vec<_>, Vec<_>) =
        goal.assumptions.iter().partition(|it| assumptions::is_about_bytes(&job, it));
    let rules = assumptions::rules(&job, &of_bytes)?;
    let seed = trial_pool.alone(|worker| worker.run(&job, program, &job.seed, None))?;
    let mut session = seed.session()?;
    let compiled = |text: Option<&str>| session.breakpoint(&goal.place, text);
    let assumed =
        of_variables.iter().map(|it| compiled(Some(it))).collect::<Result<Vec<_>, _>>()?;
    let breakpoint = compiled(goal.condition.as_deref())?;
    let points = breakpoint.tests().enumerate().map(|(index, (address, condition))| GoalPoint {
        address,
        condition: condition.cloned(),
        assumptions: assumed.iter().filter_map(|it| it.tests().nth(index)?.1.cloned()).collect(),
    });
    let mut request = FollowRequest {
        goal: points.collect(),
        routines: seed.routines()?,
        time: settings.time / 4,
        ..FollowRequest::default()
    };
    if let Some(when) = &goal.from {
        session.visit(when, None)?;
        let until = Some(session.position());
        let start = seed.follow(&job, &job.seed, &FollowRequest { until, ..request.clone() })?;
        job.kept = start
            .used
            .iter()
            .zip(&job.seed.0)
            .map(|(used, bytes)| bytes.len().min(*used))
            .collect();
        request.early_visits = start.visits;
    }
    session.seek(session.end())?;
    let mut frontier =
        Frontier::new(&job, Distances::to(breakpoint.addresses(), session.snapshot()));
    drop(session);
    let search = ReachSearch { job: &job, program, seed: &seed, request, rules };
    let verdict = search.explore(&mut trial_pool, &mut frontier, settings)?;
    let (paths, kept) = (frontier.paths, job.kept.clone());
    Ok(ReachReport {
        verdict,
        paths,
        kept,
        effort: trial_pool.effort,
        _scratch: trial_pool.scratch,
    })
}

impl ReachSearch<'_> {
    fn explore(
        &self,
        trial_pool: &mut TrialPool<'_>,
        frontier: &mut Frontier<'_>,
        settings: &SearchSettings,
    ) -> Result<Reachability, Error> {
        let mut tasks = vec![FrontierTask::Guess(self.job.seed.clone())];
        while !tasks.is_empty() {
            let attempts = trial_pool.map(&tasks, |worker, task| self.perform(worker, task))?;
            if frontier.is_empty() && attempts.iter().all(Option::is_none) {
                return refuse(
                    "no input of the seed's length meets the assumptions; see --assume and --from",
                );
            }
            let mut arrivals = Vec::new();
            for (task, attempt) in tasks.iter().zip(attempts) {
                let Some(TriedInput { route, reaching_run }) = attempt else {
                    if let FrontierTask::Fork { route, index, .. } = task {
                        frontier.widen(route, *index);
                    }
                    continue;
                };
                match reaching_run {
                    Some(reaching_run) => arrivals.push((reaching_run, route)),
                    None => Self::absorb(frontier, &mut trial_pool.effort, task, route),
                }
            }
            if let Some((reaching_run, route)) =
                arrivals.into_iter().min_by_key(|it| it.0.input.size())
            {
                frontier.paths += 1;
                return Ok(Reachability::Reached(
                    trial_pool.alone(|worker| self.shorten(worker, reaching_run, &route))?.into(),
                ));
            }
            tasks = std::iter::from_fn(|| frontier.next()).take(trial_pool.appetite()).collect();
            if !tasks.is_empty() && trial_pool.time_left().is_zero() {
                trial_pool.effort.ran_out_of_time = true;
                let seconds = settings.time.as_secs_f64();
                return Ok(Reachability::Unknown(format!(
                    "there were paths left to try after {seconds} s; raise --time, or narrow the search with --max-input or --assume"
                )));
            }
        }
        Ok(match (trial_pool.effort.approximations().first(), trial_pool.effort.unanswered) {
            (Some((what, _)), _) => Reachability::Unknown(format!(
                "no path that was found gets there, but there may be others, since this was not modelled: {what}"
            )),
            (None, 0) => Reachability::Unreachable,
            (None, count) => Reachability::Unknown(format!(
                "the solver left {} open",
                counted(count as usize, "question")
            )),
        })
    }

    fn absorb(
        frontier: &mut Frontier<'_>,
        effort: &mut Effort,
        task: &FrontierTask,
        route: ExploredPath,
    ) {
        frontier.absorb(route);
        let FrontierTask::Fork { route, index, key, seen } = task else { return };
        let term = route.formula.path.decisions[*index].term;
        if frontier.width(*key) == seen.len() {
            effort
                .approximations
                .note("a run that did not take the path that was worked out for it");
        } else if route.formula.path.nodes[term.0 as usize].bits > 1 {
            frontier.offer(route, *index, *key);
        }
    }

    fn perform(
        &self,
        worker: &mut TrialWorker<'_>,
        task: &FrontierTask,
    ) -> Result<Option<TriedInput>, Error> {
        let rules;
        let (formula, input, change) = match task {
            FrontierTask::Guess(input) if self.rules.decisions.is_empty() => {
                return self.attempt(worker, input.clone()).map(Some);
            }
            FrontierTask::Guess(input) => {
                rules = ConstrainedPath::new(&self.rules, []);
                (&rules, input, None)
            }
            FrontierTask::Fork { route, index, seen, .. } => {
                (&route.formula, &route.input, Some((*index, &seen[..])))
            }
        };
        match worker.solve(SolverQuestion {
            job: self.job,
            formula,
            input,
            change,
            ignores_pins: false,
            is_quick: false,
        })? {
            SolverAnswer::Found(input) => self.attempt(worker, input).map(Some),
            SolverAnswer::Impossible | SolverAnswer::Unknown => Ok(None),
        }
    }

    fn attempt(
        &self,
        worker: &mut TrialWorker<'_>,
        input: VariedInput,
    ) -> Result<TriedInput, Error> {
        let trial = worker.run(self.job, self.program, &input, Some(self.seed))?;
        let path = worker.follow(&trial, self.job, &input, &self.request)?;
        let contexts = worker.locator.contexts(&trial, &path.decisions)?;
        let mut formula = ConstrainedPath::new(&self.rules, [&path]);
        formula.path.used = path.used;
        let reaching_run =
            path.arrival.map(|position| ReachingRun { input: input.clone(), trial, position });
        Ok(TriedInput { route: ExploredPath { input, formula, contexts }, reaching_run })
    }

    /// Tries the earlier visits of a path that got there, and then drops the input that was not read.
    fn shorten(
        &self,
        worker: &mut TrialWorker<'_>,
        mut reaching_run: ReachingRun,
        route: &ExploredPath,
    ) -> Result<ReachingRun, Error> {
        let mut used = route.formula.path.used.clone();
        let visits = route
            .formula
            .path
            .decisions
            .iter()
            .enumerate()
            .filter(|it| it.1.kind == DecisionKind::Goal);
        for (index, _) in visits.take(64) {
            let question = SolverQuestion {
                job: self.job,
                formula: &route.formula,
                input: &route.input,
                change: Some((index, &[0])),
                ignores_pins: false,
                is_quick: false,
            };
            if let SolverAnswer::Found(input) = worker.solve(question)?
                && let TriedInput { route, reaching_run: Some(earlier) } =
                    self.attempt(worker, input)?
            {
                (reaching_run, used) = (earlier, route.formula.path.used);
                break;
            }
        }
        for source in (0..used.len()).filter(|&it| !self.job.is_argument(it)) {
            let length = used[source].max(self.job.kept[source]);
            if length < reaching_run.input.0[source].len() && reaching_run.input != self.job.seed {
                let shorter = self.perform(
                    worker,
                    &FrontierTask::Guess(reaching_run.input.resized(source, length)),
                )?;
                reaching_run = shorter.and_then(|it| it.reaching_run).unwrap_or(reaching_run);
            }
        }
        Ok(reaching_run)
    }
}
