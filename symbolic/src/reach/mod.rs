//! Automatic state reaching, after Gaucher, Jahier, Jeannet and Maraninchi: finds an input that gets a
//! program to a place, or shows that no input within a bound does.

mod frontier;

use tempfile::TempDir;
use ttd_replayer::counted;
use ttd_replayer::session::{When, Where};
use ttd_trace_format::Position;

use self::frontier::{Frontier, Route, Task};
use crate::crew::{Crew, Hand};
use crate::distance::Distances;
use crate::path::{Brief, Goalpost, Kind, Path};
use crate::solver::{Answer, Formula, Question};
use crate::{Effort, Error, Input, Job, Program, Settings, Trial, assumptions, refuse};

pub struct Goal {
    pub place: Where,
    pub condition: Option<String>,
    /// The input that the seed run had looked at by then stays, and earlier visits do not count.
    pub from: Option<When>,
    /// About the bytes of the input, or about the variables at `place`.
    pub assumptions: Vec<String>,
}

pub struct Witness {
    pub input: Input,
    pub trial: Trial,
    pub position: Position,
}

pub enum Verdict {
    Reached(Box<Witness>),
    /// By any input within the job's bounds.
    Unreachable,
    /// With the reason.
    Unknown(String),
}

pub struct Report {
    pub verdict: Verdict,
    /// How many different ones that meet the assumptions were followed.
    pub paths: u64,
    /// For each source, how many of the seed's bytes had to stay.
    pub kept: Vec<usize>,
    pub effort: Effort,
    _scratch: TempDir,
}

struct Search<'a> {
    job: &'a Job,
    program: &'a Program,
    seed: &'a Trial,
    brief: Brief,
    rules: Path,
}

/// One input's run, and the witness that it is if it got there.
struct Attempt {
    route: Route,
    witness: Option<Witness>,
}

pub fn reach(
    job: &Job,
    program: &Program,
    goal: &Goal,
    settings: &Settings,
) -> Result<Report, Error> {
    let (mut crew, mut job) = (Crew::new(settings)?, job.clone());
    let (of_bytes, of_variables): (Vec<_>, Vec<_>) =
        goal.assumptions.iter().partition(|it| assumptions::is_about_bytes(&job, it));
    let rules = assumptions::rules(&job, &of_bytes)?;
    let seed = crew.alone(|hand| hand.run(&job, program, &job.seed, None))?;
    let mut session = seed.session()?;
    let compiled = |text: Option<&str>| session.breakpoint(&goal.place, text);
    let assumed =
        of_variables.iter().map(|it| compiled(Some(it))).collect::<Result<Vec<_>, _>>()?;
    let breakpoint = compiled(goal.condition.as_deref())?;
    let posts = breakpoint.tests().enumerate().map(|(index, (address, condition))| Goalpost {
        address,
        condition: condition.cloned(),
        assumptions: assumed.iter().filter_map(|it| it.tests().nth(index)?.1.cloned()).collect(),
    });
    let mut brief = Brief {
        goal: posts.collect(),
        routines: seed.routines()?,
        time: settings.time / 4,
        ..Brief::default()
    };
    if let Some(when) = &goal.from {
        session.visit(when, None)?;
        let until = Some(session.position());
        let start = seed.follow(&job, &job.seed, &Brief { until, ..brief.clone() })?;
        job.kept = start
            .used
            .iter()
            .zip(&job.seed.0)
            .map(|(used, bytes)| bytes.len().min(*used))
            .collect();
        brief.early_visits = start.visits;
    }
    session.seek(session.end())?;
    let mut frontier =
        Frontier::new(&job, Distances::to(breakpoint.addresses(), session.snapshot()));
    drop(session);
    let search = Search { job: &job, program, seed: &seed, brief, rules };
    let verdict = search.explore(&mut crew, &mut frontier, settings)?;
    let (paths, kept) = (frontier.paths, job.kept.clone());
    Ok(Report { verdict, paths, kept, effort: crew.effort, _scratch: crew.scratch })
}

impl Search<'_> {
    fn explore(
        &self,
        crew: &mut Crew<'_>,
        frontier: &mut Frontier<'_>,
        settings: &Settings,
    ) -> Result<Verdict, Error> {
        let mut tasks = vec![Task::Guess(self.job.seed.clone())];
        while !tasks.is_empty() {
            let attempts = crew.map(&tasks, |hand, task| self.perform(hand, task))?;
            if frontier.is_empty() && attempts.iter().all(Option::is_none) {
                return refuse(
                    "no input of the seed's length meets the assumptions; see --assume and --from",
                );
            }
            let mut arrivals = Vec::new();
            for (task, attempt) in tasks.iter().zip(attempts) {
                let Some(Attempt { route, witness }) = attempt else {
                    if let Task::Fork { route, index, .. } = task {
                        frontier.widen(route, *index);
                    }
                    continue;
                };
                match witness {
                    Some(witness) => arrivals.push((witness, route)),
                    None => Self::absorb(frontier, &mut crew.effort, task, route),
                }
            }
            if let Some((witness, route)) = arrivals.into_iter().min_by_key(|it| it.0.input.size())
            {
                frontier.paths += 1;
                return Ok(Verdict::Reached(
                    crew.alone(|hand| self.shorten(hand, witness, &route))?.into(),
                ));
            }
            tasks = std::iter::from_fn(|| frontier.next()).take(crew.appetite()).collect();
            if !tasks.is_empty() && crew.time_left().is_zero() {
                crew.effort.ran_out_of_time = true;
                let seconds = settings.time.as_secs_f64();
                return Ok(Verdict::Unknown(format!(
                    "there were paths left to try after {seconds} s; raise --time, or narrow the search with --max-input or --assume"
                )));
            }
        }
        Ok(match (crew.effort.approximations().first(), crew.effort.unanswered) {
            (Some((what, _)), _) => Verdict::Unknown(format!(
                "no path that was found gets there, but there may be others, since this was not modelled: {what}"
            )),
            (None, 0) => Verdict::Unreachable,
            (None, count) => Verdict::Unknown(format!(
                "the solver left {} open",
                counted(count as usize, "question")
            )),
        })
    }

    fn absorb(frontier: &mut Frontier<'_>, effort: &mut Effort, task: &Task, route: Route) {
        frontier.absorb(route);
        let Task::Fork { route, index, key, seen } = task else { return };
        let term = route.formula.path.decisions[*index].term;
        if frontier.width(*key) == seen.len() {
            effort
                .approximations
                .note("a run that did not take the path that was worked out for it");
        } else if route.formula.path.nodes[term.0 as usize].bits > 1 {
            frontier.offer(route, *index, *key);
        }
    }

    fn perform(&self, hand: &mut Hand<'_>, task: &Task) -> Result<Option<Attempt>, Error> {
        let rules;
        let (formula, input, change) = match task {
            Task::Guess(input) if self.rules.decisions.is_empty() => {
                return self.attempt(hand, input.clone()).map(Some);
            }
            Task::Guess(input) => {
                rules = Formula::new(&self.rules, []);
                (&rules, input, None)
            }
            Task::Fork { route, index, seen, .. } => {
                (&route.formula, &route.input, Some((*index, &seen[..])))
            }
        };
        match hand.solve(Question {
            job: self.job,
            formula,
            input,
            change,
            ignores_pins: false,
            is_quick: false,
        })? {
            Answer::Found(input) => self.attempt(hand, input).map(Some),
            Answer::Impossible | Answer::Unknown => Ok(None),
        }
    }

    fn attempt(&self, hand: &mut Hand<'_>, input: Input) -> Result<Attempt, Error> {
        let trial = hand.run(self.job, self.program, &input, Some(self.seed))?;
        let path = hand.follow(&trial, self.job, &input, &self.brief)?;
        let contexts = hand.locator.contexts(&trial, &path.decisions)?;
        let mut formula = Formula::new(&self.rules, [&path]);
        formula.path.used = path.used;
        let witness =
            path.arrival.map(|position| Witness { input: input.clone(), trial, position });
        Ok(Attempt { route: Route { input, formula, contexts }, witness })
    }

    /// Tries the earlier visits of a path that got there, and then drops the input that was not read.
    fn shorten(
        &self,
        hand: &mut Hand<'_>,
        mut witness: Witness,
        route: &Route,
    ) -> Result<Witness, Error> {
        let mut used = route.formula.path.used.clone();
        let visits =
            route.formula.path.decisions.iter().enumerate().filter(|it| it.1.kind == Kind::Goal);
        for (index, _) in visits.take(64) {
            let question = Question {
                job: self.job,
                formula: &route.formula,
                input: &route.input,
                change: Some((index, &[0])),
                ignores_pins: false,
                is_quick: false,
            };
            if let Answer::Found(input) = hand.solve(question)?
                && let Attempt { route, witness: Some(earlier) } = self.attempt(hand, input)?
            {
                (witness, used) = (earlier, route.formula.path.used);
                break;
            }
        }
        for source in (0..used.len()).filter(|&it| !self.job.is_argument(it)) {
            let length = used[source].max(self.job.kept[source]);
            if length < witness.input.0[source].len() && witness.input != self.job.seed {
                let shorter =
                    self.perform(hand, &Task::Guess(witness.input.resized(source, length)))?;
                witness = shorter.and_then(|it| it.witness).unwrap_or(witness);
            }
        }
        Ok(witness)
    }
}
