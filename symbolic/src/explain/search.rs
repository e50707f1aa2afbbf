//! Asks the solver for inputs that change one decision each, and runs them to see what they do.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashSet;
use ttd_trace_format::Ending;

use super::subject::FollowedRun;
use super::{CandidateInput, CandidateOutcome, Method};
use crate::path::{DecisionKind, Path};
use crate::solver::{ConstrainedPath, SolverAnswer, SolverQuestion};
use crate::trial_pool::{TrialPool, TrialWorker};
use crate::{Error, SearchJob, SearchSettings, SearchedProgram, Trial, VariedInput};

pub struct ExplainSearch<'a> {
    job: &'a SearchJob,
    old: Option<&'a SearchedProgram>,
    new: &'a SearchedProgram,
    /// Whose clock and random bytes all get.
    seed: &'a Trial,
    tried: Mutex<FxHashSet<VariedInput>>,
}

pub fn has_cure(candidates: &[CandidateInput]) -> bool {
    candidates.iter().any(|it| it.outcome == CandidateOutcome::Passes)
}

impl<'a> ExplainSearch<'a> {
    pub fn new(
        job: &'a SearchJob,
        old: Option<&'a SearchedProgram>,
        new: &'a SearchedProgram,
        seed: &'a Trial,
    ) -> Self {
        Self { job, old, new, seed, tried: Mutex::default() }
    }

    /// Tries the decisions of `changed` in turn, on inputs that keep the whole path of `held`: first all
    /// by one byte, and then with the solver.
    pub fn vary(
        &self,
        trial_pool: &mut TrialPool<'_>,
        method: Method,
        held: Option<&FollowedRun<'_>>,
        changed: &FollowedRun<'_>,
    ) -> Result<Vec<CandidateInput>, Error> {
        let formula = ConstrainedPath::new(
            &Path::default(),
            held.into_iter().chain([changed]).map(|it| &it.path),
        );
        let offset = formula.path.decisions.len() - changed.path.decisions.len();
        let reserve = if held.is_some() { trial_pool.time_left() / 2 } else { Default::default() };
        let mut candidates = Vec::new();
        let (order, size) = (changed.order(method), trial_pool.appetite());
        let (mut answered, batches) = (
            FxHashSet::default(),
            [true, false].map(|is_quick| order.chunks(size).map(move |it| (is_quick, it))),
        );
        for (is_quick, batch) in batches.into_iter().flatten() {
            let batch = Vec::from_iter(batch.iter().copied().filter(|it| !answered.contains(it)));
            let found = trial_pool.map(&batch, |worker, &index| {
                let value = [changed.path.value_of(&changed.path.decisions[index])];
                let change = Some((offset + index, &value[..]));
                let mut question = SolverQuestion {
                    job: self.job,
                    formula: &formula,
                    input: changed.input,
                    change,
                    ignores_pins: false,
                    is_quick,
                };
                let mut answer = worker.solve(question)?;
                // An address that was pinned, such as a hash's bucket, is no part of the path.
                if !matches!(answer, SolverAnswer::Found(_))
                    && formula.path.decisions[..offset + index]
                        .iter()
                        .any(|it| it.kind == DecisionKind::Pin)
                {
                    question.ignores_pins = true;
                    answer = worker.solve(question)?;
                }
                let SolverAnswer::Found(input) = answer else { return Ok(None) };
                self.confirm(worker, method, changed, index, input)
            })?;
            answered.extend(batch.iter().zip(&found).filter(|it| it.1.is_some()).map(|it| *it.0));
            candidates.extend(found.into_iter().flatten());
            let is_enough = |it: &CandidateInput| {
                it.outcome == CandidateOutcome::Passes
                    && (method != Method::Nearest || it.input.distance(&self.job.seed) <= 1)
            };
            if candidates.iter().any(is_enough) || trial_pool.time_left() <= reserve {
                break;
            }
        }
        let mut tried = self.tried.lock().unwrap_or_else(PoisonError::into_inner);
        candidates.retain(|it| tried.insert(it.input.clone()));
        Ok(candidates)
    }

    /// Changes one decision of the failing run, then one more of each run that gives, and so on.
    pub fn wander(
        &self,
        trial_pool: &mut TrialPool<'_>,
        failing: &FollowedRun<'_>,
        settings: &SearchSettings,
    ) -> Result<Vec<CandidateInput>, Error> {
        let mut all = self.vary(trial_pool, Method::Nearest, None, failing)?;
        let mut pending = VecDeque::from_iter(0..all.len());
        while let Some(index) =
            pending.pop_front().filter(|_| !has_cure(&all) && !trial_pool.time_left().is_zero())
        {
            let parent = &all[index];
            let subject = trial_pool.alone(|worker| {
                FollowedRun::of(worker, self.job, &parent.new, &parent.input, settings)
            })?;
            let mut children = self.vary(trial_pool, Method::Nearest, None, &subject)?;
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
        worker: &mut TrialWorker<'_>,
        method: Method,
        changed: &FollowedRun<'_>,
        index: usize,
        input: VariedInput,
    ) -> Result<Option<CandidateInput>, Error> {
        if input == self.job.seed || self.tried.lock().is_ok_and(|it| it.contains(&input)) {
            return Ok(None);
        }
        let new = worker.run(self.job, self.new, &input, Some(self.seed))?;
        let old = self
            .old
            .map(|program| worker.run(self.job, program, &input, Some(self.seed)))
            .transpose()?;
        let outcome = match &old {
            Some(old) if !old.agrees_with(&new) => CandidateOutcome::Fails,
            _ if new.ending == Ending::Exited(0) => CandidateOutcome::Passes,
            Some(_) => CandidateOutcome::Agrees,
            None => CandidateOutcome::Fails,
        };
        // The model may be off, so the run itself says where it leaves the path.
        let reaching_run = old.as_ref().filter(|_| method == Method::OldBranch).unwrap_or(&new);
        let index = match outcome {
            CandidateOutcome::Fails => index,
            _ => {
                departure(&changed.path, &reaching_run.follow(self.job, &input, &changed.request)?)
                    .unwrap_or(index)
            }
        };
        Ok(Some(CandidateInput { input, method, outcome, branch: changed.describe(index), new }))
    }
}

/// The first branch of `path` that `other` came to in the same way, and left in another.
fn departure(path: &Path, other: &Path) -> Option<usize> {
    let branches = |path: &Path| {
        let decisions = path
            .decisions
            .iter()
            .enumerate()
            .filter(|it| matches!(it.1.kind, DecisionKind::Branch(_) | DecisionKind::Jump));
        Vec::from_iter(decisions.map(|(index, it)| (index, it.position.pc, path.value_of(it))))
    };
    let (ours, theirs) =
        branches(path).into_iter().zip(branches(other)).find(|(a, b)| (a.1, a.2) != (b.1, b.2))?;
    (ours.1 == theirs.1).then_some(ours.0)
}
