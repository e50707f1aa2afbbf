//! DARWIN, by Qi, Roychoudhury, Liang and Vaswani: finds an input that the old version treats as it
//! does the failing one, and the new version does not. The branch at which the new version tells the
//! two apart is the explanation.

mod search;
mod subject;

use tempfile::TempDir;
use ttd_analysis::{ComparisonOptions, DiagnosisOptions, Progress, Runs, Suspect};
use ttd_replayer::recording::describe_ending;
use ttd_symbols::{SourceFrame, SourceLocation};
use ttd_trace_format::{Ending, Position};

use self::search::{ExplainSearch, has_cure};
use self::subject::FollowedRun;
use crate::trial_pool::TrialPool;
use crate::{
    Effort, Error, SearchJob, SearchSettings, SearchedProgram, Trial, VariedInput, refuse,
};

const MOST_CANDIDATES: usize = 20;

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
pub enum CandidateOutcome {
    /// The new version exits with 0, and any old one agrees.
    Passes,
    /// The versions give the same output, and fail in the same way.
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

pub struct CandidateInput {
    pub input: VariedInput,
    pub method: Method,
    pub outcome: CandidateOutcome,
    /// The decision that goes another way.
    pub branch: Branch,
    pub new: Trial,
}

pub struct FailureExplanation {
    /// The best first. Each has been run.
    pub candidates: Vec<CandidateInput>,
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

impl FailureExplanation {
    /// It may not pass: between two versions, even an input on which they still differ shows a branch
    /// that only one has.
    pub fn best(&self) -> Option<&CandidateInput> {
        self.candidates
            .first()
            .filter(|it| it.outcome < CandidateOutcome::Fails || it.method < Method::Nearest)
    }
}

pub fn explain(
    job: &SearchJob,
    old: Option<&SearchedProgram>,
    new: &SearchedProgram,
    settings: &SearchSettings,
) -> Result<FailureExplanation, Error> {
    let mut trial_pool = TrialPool::new(settings)?;
    let failing = trial_pool.alone(|worker| worker.run(job, new, &job.seed, None))?;
    let before = old
        .map(|old| trial_pool.alone(|worker| worker.run(job, old, &job.seed, Some(&failing))))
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
    let subjects = trial_pool
        .map(&trials, |worker, trial| FollowedRun::of(worker, job, trial, &job.seed, settings))?;
    let search = ExplainSearch::new(job, old, new, &failing);
    let mut candidates = Vec::new();
    let phases = subjects.get(1).map(|old| {
        [(Method::NewBranch, old, &subjects[0]), (Method::OldBranch, &subjects[0], old)]
    });
    for (method, held, changed) in phases.into_iter().flatten() {
        if !has_cure(&candidates) {
            candidates.extend(search.vary(&mut trial_pool, method, Some(held), changed)?);
        }
    }
    if !has_cure(&candidates) {
        candidates.extend(search.wander(&mut trial_pool, &subjects[0], settings)?);
    }
    let is_unlike_old = |it: &CandidateInput| {
        it.outcome == CandidateOutcome::Agrees
            && before.as_ref().is_some_and(|old| old.ending != it.new.ending)
    };
    let distance = |it: &CandidateInput| {
        if it.method == Method::Nearest { it.input.distance(&job.seed) } else { 0 }
    };
    candidates.sort_by_key(|it| (it.outcome, is_unlike_old(it), it.method, distance(it)));
    candidates.truncate(MOST_CANDIDATES);
    let is_blind = !subjects[0].path.approximations.0.is_empty();
    let best = candidates.first().filter(|it| {
        is_blind && it.outcome == CandidateOutcome::Passes && it.method != Method::OldBranch
    });
    let decisive = best.and_then(|it| decisive_branch(&failing, it, settings));
    let decisions = [1, 0].map(|index| subjects.get(index).map_or(0, |it| it.path.decisions.len()));
    let effort = Effort { ran_out_of_time: trial_pool.time_left().is_zero(), ..trial_pool.effort };
    Ok(FailureExplanation {
        candidates,
        decisive,
        old: before,
        new: failing,
        decisions,
        effort,
        _scratch: trial_pool.scratch,
    })
}

/// Compares the two runs, as the method's last step does. `None` if the candidate's own branch is as
/// good as any, or the runs cannot be compared.
fn decisive_branch(
    failing: &Trial,
    best: &CandidateInput,
    settings: &SearchSettings,
) -> Option<Branch> {
    const MOST_REGIONS: u64 = 10_000;
    let runs = Runs::open(&settings.library, &[&failing.file, &best.new.file]).ok()?;
    let comparison = ComparisonOptions { process: settings.process.clone(), ..Default::default() };
    let options = DiagnosisOptions { comparison, ..Default::default() };
    let comparison = ttd_analysis::diagnose(&runs, &options, &Progress::default()).ok()?;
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
