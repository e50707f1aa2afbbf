//! DARWIN, by Qi, Roychoudhury, Liang and Vaswani: finds an input that the old version treats as it
//! does the failing one, and the new version does not. The branch at which the new version tells the
//! two apart is the explanation.

use std::collections::VecDeque;
use std::sync::Mutex;

use rustc_hash::{FxHashMap, FxHashSet};
use tempfile::TempDir;
use ttd_analysis::{Options, Progress, Runs, Suspect};
use ttd_replayer::recording::describe_ending;
use ttd_symbols::{SourceFrame, SourceLocation};
use ttd_trace_format::{Ending, Position};

use crate::context::Context;
use crate::crew::{Crew, Hand};
use crate::path::{Brief, Kind, Path};
use crate::solver::{Answer, Formula, Question};
use crate::{Effort, Error, Input, Job, Program, Settings, Trial, refuse};

const MOST_CANDIDATES: usize = 20;
/// The decisions that one instruction makes after these wait until all others have been tried.
const EARLY_TURNS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Method {
    /// f and not f': the same path in the old version, and another in the new.
    NewBranch,
    /// f' and not f: the same path in the new version, which lacks a branch that the old one has.
    OldBranch,
    /// Not f': any other path in the new version.
    Nearest,
}

/// The best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// It ends as the old version does on the failing input, or without one with status 0, and the
    /// versions agree on it.
    Passes,
    /// The versions give the same output and status.
    Agrees,
    Fails,
}

/// In the program's own code, if any led to it.
#[derive(Clone)]
pub struct Branch {
    pub frame: SourceFrame,
    pub text: Option<String>,
    /// In the run of the failing input, on the version that has it.
    pub position: Position,
}

pub struct Candidate {
    pub input: Input,
    pub method: Method,
    pub outcome: Outcome,
    /// The decision that goes another way.
    pub branch: Branch,
    pub new: Trial,
}

pub struct Explanation {
    /// The best first. Each has been run.
    pub candidates: Vec<Candidate>,
    /// A later branch at which the best candidate's run parts from the failing one, and which decides
    /// the failure by itself. It is only looked for if the path conditions could not see all branches.
    pub decisive: Option<Branch>,
    /// The runs of the failing input.
    pub old: Option<Trial>,
    pub new: Trial,
    /// How many decisions depended on the input in each.
    pub decisions: [usize; 2],
    pub effort: Effort,
    _scratch: TempDir,
}

impl Explanation {
    /// Between two versions, even an input on which they still differ shows a branch that only one has.
    pub fn best(&self) -> Option<&Candidate> {
        self.candidates
            .first()
            .filter(|it| it.outcome < Outcome::Fails || it.method < Method::Nearest)
    }
}

/// A run whose decisions are to be changed.
struct Subject<'a> {
    trial: &'a Trial,
    input: &'a Input,
    brief: Brief,
    path: Path,
    contexts: Vec<Context>,
}

struct Search<'a> {
    job: &'a Job,
    old: Option<(&'a Program, &'a Trial)>,
    new: &'a Program,
    /// Whose clock and random bytes all get.
    seed: &'a Trial,
    tried: Mutex<FxHashSet<Input>>,
}

pub fn explain(
    job: &Job,
    old: Option<&Program>,
    new: &Program,
    settings: &Settings,
) -> Result<Explanation, Error> {
    let mut crew = Crew::new(settings)?;
    let failing = crew.alone(|hand| hand.run(job, new, &job.seed, None))?;
    let before = old
        .map(|old| crew.alone(|hand| hand.run(job, old, &job.seed, Some(&failing))))
        .transpose()?;
    match &before {
        Some(before) if before.agrees_with(&failing) => {
            let ending = describe_ending(failing.ending);
            return refuse(format!(
                "the versions agree on this input: each {ending}, with the same output; give one on which they differ"
            ));
        }
        None if failing.ending == Ending::Exited(0) => {
            return refuse(
                "the program does not fail on this input; to explain wrong output, name a version that gets it right with --old",
            );
        }
        _ => {}
    }
    let trials = Vec::from_iter([&failing].into_iter().chain(&before));
    let subjects =
        crew.map(&trials, |hand, trial| Subject::of(hand, job, trial, &job.seed, settings))?;
    let search =
        Search { job, old: old.zip(before.as_ref()), new, seed: &failing, tried: Mutex::default() };
    let mut candidates = Vec::new();
    let phases = subjects.get(1).map(|old| {
        [(Method::NewBranch, old, &subjects[0]), (Method::OldBranch, &subjects[0], old)]
    });
    for (method, held, changed) in phases.into_iter().flatten() {
        if !has_cure(&candidates) {
            candidates.extend(search.vary(&mut crew, method, Some(held), changed)?);
        }
    }
    if !has_cure(&candidates) {
        candidates.extend(search.wander(&mut crew, &subjects[0], settings)?);
    }
    let distance = |it: &Candidate| {
        if it.method == Method::Nearest { it.input.distance(&job.seed) } else { 0 }
    };
    candidates.sort_by_key(|it| (it.outcome, it.method, distance(it)));
    candidates.truncate(MOST_CANDIDATES);
    let is_blind = !subjects[0].path.approximations.0.is_empty();
    let best = candidates
        .first()
        .filter(|it| is_blind && it.outcome == Outcome::Passes && it.method != Method::OldBranch);
    let decisive = best.and_then(|it| decisive_branch(&failing, it, settings));
    let decisions = [1, 0].map(|index| subjects.get(index).map_or(0, |it| it.path.decisions.len()));
    let effort = Effort { ran_out_of_time: crew.time_left().is_zero(), ..crew.effort };
    Ok(Explanation {
        candidates,
        decisive,
        old: before,
        new: failing,
        decisions,
        effort,
        _scratch: crew.scratch,
    })
}

/// Compares the two runs, as the method's last step does. `None` if the candidate's own branch is as
/// good as any, or the runs cannot be compared.
fn decisive_branch(failing: &Trial, best: &Candidate, settings: &Settings) -> Option<Branch> {
    const MOST_REGIONS: u64 = 10_000;
    let runs = Runs::open(&settings.library, &[&failing.file, &best.new.file]).ok()?;
    let options = Options { process: settings.process.clone(), ..Options::default() };
    let comparison = ttd_analysis::compare(&runs, &options, &Progress::default()).ok()?;
    let regions = comparison.alignment.regions(0..MOST_REGIONS).ok()?;
    let suspects = comparison.ranking().suspects.iter();
    let mut cures = suspects.filter_map(|it| {
        let parts = |flip: &&Position| regions.iter().any(|it| it.starts[0] == Some(**flip));
        Some((it, *it.flips.iter().find(parts)?))
    });
    if cures.clone().any(|(_, flip)| flip.pc == best.branch.position.pc) {
        return None;
    }
    let (Suspect { place, .. }, position) = cures.next()?;
    let location =
        place.source.clone().map(|(file, line)| SourceLocation { file, line, column: 0 });
    let frame = SourceFrame { function: place.function.clone(), location, inlined: false };
    Some(Branch { frame, text: comparison.failing.text(place), position })
}

fn has_cure(candidates: &[Candidate]) -> bool {
    candidates.iter().any(|it| it.outcome == Outcome::Passes)
}

impl<'a> Subject<'a> {
    fn of(
        hand: &mut Hand<'_>,
        job: &Job,
        trial: &'a Trial,
        input: &'a Input,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let brief =
            Brief { routines: trial.routines()?, time: settings.time / 4, ..Brief::default() };
        let path = hand.follow(trial, job, input, &brief)?;
        Ok(Self {
            contexts: hand.locator.contexts(trial, &path.decisions)?,
            trial,
            input,
            brief,
            path,
        })
    }

    /// The program's own branches come first. Between versions the earliest leads, since whatever comes
    /// after the fault is only its effect. Otherwise the latest does, which changes the run least.
    fn order(&self, method: Method) -> Vec<usize> {
        let decisions = &self.path.decisions;
        let mut order = Vec::from_iter(
            (0..decisions.len()).filter(|&it| decisions[it].kind != Kind::Assumption),
        );
        if method == Method::Nearest {
            order.reverse();
        }
        let mut turns: FxHashMap<_, usize> = FxHashMap::default();
        let rank = |index: usize| {
            let (decision, context) = (&decisions[index], &self.contexts[index]);
            let turn = turns
                .entry((decision.position.pc, context.calls.first(), self.path.value_of(decision)))
                .or_default();
            *turn += 1;
            (
                (*turn / EARLY_TURNS + 1).ilog2(),
                !matches!(decision.kind, Kind::Branch(_) | Kind::Jump),
                !context.is_own,
            )
        };
        let mut ranked = Vec::from_iter(order.iter().copied().map(rank).zip(&order));
        ranked.sort_by_key(|it| it.0);
        ranked.into_iter().map(|it| *it.1).collect()
    }
}

impl Search<'_> {
    /// Tries the decisions of `changed` in turn, on inputs that keep the whole path of `held`: first all
    /// by one byte, and then with the solver.
    fn vary(
        &self,
        crew: &mut Crew<'_>,
        method: Method,
        held: Option<&Subject<'_>>,
        changed: &Subject<'_>,
    ) -> Result<Vec<Candidate>, Error> {
        let formula =
            Formula::new(&Path::default(), held.into_iter().chain([changed]).map(|it| &it.path));
        let offset = formula.path.decisions.len() - changed.path.decisions.len();
        let reserve = if held.is_some() { crew.time_left() / 2 } else { Default::default() };
        let mut candidates = Vec::new();
        let (order, size) = (changed.order(method), crew.appetite());
        let (mut answered, batches) = (
            FxHashSet::default(),
            [true, false].map(|is_quick| order.chunks(size).map(move |it| (is_quick, it))),
        );
        for (is_quick, batch) in batches.into_iter().flatten() {
            let batch = Vec::from_iter(batch.iter().copied().filter(|it| !answered.contains(it)));
            let found = crew.map(&batch, |hand, &index| {
                let value = [changed.path.value_of(&changed.path.decisions[index])];
                let change = Some((offset + index, &value[..]));
                let mut question = Question {
                    job: self.job,
                    formula: &formula,
                    input: changed.input,
                    change,
                    ignores_pins: false,
                    is_quick,
                };
                let mut answer = hand.solve(question)?;
                // An address that was pinned, such as a hash's bucket, is no part of the path.
                if !matches!(answer, Answer::Found(_))
                    && formula.path.decisions[..offset + index]
                        .iter()
                        .any(|it| it.kind == Kind::Pin)
                {
                    question.ignores_pins = true;
                    answer = hand.solve(question)?;
                }
                let Answer::Found(input) = answer else { return Ok(None) };
                self.confirm(hand, method, changed, index, input)
            })?;
            answered.extend(batch.iter().zip(&found).filter(|it| it.1.is_some()).map(|it| *it.0));
            candidates.extend(found.into_iter().flatten());
            let is_enough = |it: &Candidate| {
                it.outcome == Outcome::Passes
                    && (method != Method::Nearest || it.input.distance(&self.job.seed) <= 1)
            };
            if candidates.iter().any(is_enough) || crew.time_left() <= reserve {
                break;
            }
        }
        let mut tried = self.tried.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        candidates.retain(|it| tried.insert(it.input.clone()));
        Ok(candidates)
    }

    /// Changes one decision of the failing run, then one more of each run that gives, and so on.
    fn wander(
        &self,
        crew: &mut Crew<'_>,
        failing: &Subject<'_>,
        settings: &Settings,
    ) -> Result<Vec<Candidate>, Error> {
        let mut all = self.vary(crew, Method::Nearest, None, failing)?;
        let mut pending = VecDeque::from_iter(0..all.len());
        while let Some(index) =
            pending.pop_front().filter(|_| !has_cure(&all) && !crew.time_left().is_zero())
        {
            let parent = &all[index];
            let subject = crew
                .alone(|hand| Subject::of(hand, self.job, &parent.new, &parent.input, settings))?;
            let mut children = self.vary(crew, Method::Nearest, None, &subject)?;
            for child in &mut children {
                child.branch = parent.branch.clone();
            }
            pending.extend(all.len()..all.len() + children.len());
            all.extend(children);
        }
        Ok(all)
    }

    fn confirm(
        &self,
        hand: &mut Hand<'_>,
        method: Method,
        changed: &Subject<'_>,
        index: usize,
        input: Input,
    ) -> Result<Option<Candidate>, Error> {
        if input == self.job.seed || self.tried.lock().is_ok_and(|it| it.contains(&input)) {
            return Ok(None);
        }
        let new = hand.run(self.job, self.new, &input, Some(self.seed))?;
        let old = self
            .old
            .map(|(program, _)| hand.run(self.job, program, &input, Some(self.seed)))
            .transpose()?;
        let outcome = match (&old, self.old) {
            (Some(old), _) if !old.agrees_with(&new) => Outcome::Fails,
            (_, Some((_, seed))) if new.ending != seed.ending => Outcome::Agrees,
            (_, None) if new.ending != Ending::Exited(0) => Outcome::Fails,
            _ => Outcome::Passes,
        };
        // The model may be off, so the run itself says where it leaves the path.
        let witness = old.as_ref().filter(|_| method == Method::OldBranch).unwrap_or(&new);
        let index = match outcome {
            Outcome::Fails => index,
            _ => departure(&changed.path, &witness.follow(self.job, &input, &changed.brief)?)
                .unwrap_or(index),
        };

        Ok(Some(Candidate { input, method, outcome, branch: changed.describe(index), new }))
    }
}

/// The first branch of `path` that `other` came to in the same way, and left in another.
fn departure(path: &Path, other: &Path) -> Option<usize> {
    let branches = |path: &Path| {
        let decisions = path
            .decisions
            .iter()
            .enumerate()
            .filter(|it| matches!(it.1.kind, Kind::Branch(_) | Kind::Jump));
        Vec::from_iter(decisions.map(|(index, it)| (index, it.position.pc, path.value_of(it))))
    };
    let (ours, theirs) =
        branches(path).into_iter().zip(branches(other)).find(|(a, b)| (a.1, a.2) != (b.1, b.2))?;
    (ours.1 == theirs.1).then_some(ours.0)
}

impl Subject<'_> {
    fn describe(&self, index: usize) -> Branch {
        let site = self.contexts.get(index).and_then(|it| it.site.as_ref());
        let text = site.and_then(|site| {
            let at = site.frame.location.as_ref()?;
            Some(
                self.trial
                    .recording
                    .source(site.binary, &at.file)
                    .ok()??
                    .line(at.line)?
                    .trim()
                    .to_owned(),
            )
        });
        let position = self.path.decisions.get(index).map(|it| it.position).unwrap_or_default();
        Branch { frame: site.map(|it| it.frame.clone()).unwrap_or_default(), text, position }
    }
}
