//! Delta debugging: leaves out ever smaller pieces of an input, as long as the run fails in the same way.

mod pieces;

use std::ops::Range;
use std::path::Path;

use rustc_hash::FxHashSet;
use ttd_analysis::ExecutedLines;
use ttd_analysis::dataflow::slice::{self, Budget, InputOrigin, SliceQuestion, SlicedInput};
use ttd_replayer::session::{Failure, When};
use ttd_symbols::SourceLocation;
use ttd_trace_format::Ending;

use self::pieces::Grain;
use crate::trial_pool::TrialPool;
use crate::{
    Effort, Error, SearchJob, SearchSettings, SearchedProgram, Trial, VariedInput, VariedSource,
};

/// Of each kind, as candidates for the passing input.
const MOST_NEIGHBOURS: usize = 24;
/// The slice only says what to try first, so it gets little.
const SLICE_BUDGET: Budget = Budget { instructions: 500_000, branches: 200_000_000 };

/// Two runs fail in the same way if these are equal.
#[derive(Clone, PartialEq)]
pub struct FailureIdentity {
    pub ending: Ending,
    kind: Option<&'static str>,
    /// The innermost line of the program's own code, or without debug info the function.
    pub location: Option<SourceLocation>,
    pub function: Option<String>,
}

pub struct JudgedInput {
    pub input: VariedInput,
    pub trial: Trial,
}

pub struct Reduction {
    pub failure: FailureIdentity,
    pub failing: JudgedInput,
    pub passing: Option<JudgedInput>,
    pub effort: Effort,
    /// The trials are files in it.
    _scratch: tempfile::TempDir,
}

impl FailureIdentity {
    fn of(trial: &Trial) -> Result<Self, Error> {
        let bare = Self { ending: trial.ending, kind: None, location: None, function: None };
        // Wrong output has no place, and a run that is cut off may be anywhere.
        if matches!(trial.ending, Ending::Exited(0) | Ending::TimedOut) {
            return Ok(bare);
        }
        let mut session = trial.session()?;
        let (arrival, frame) = (session.visit(&When::Failure, None)?, session.frame()?);
        let location = arrival
            .line
            .or(frame.location)
            .map(|at| SourceLocation { column: Default::default(), ..at });
        Ok(Self {
            kind: arrival.failure.as_ref().map(Failure::kind),
            location,
            function: frame.function,
            ..bare
        })
    }
}

struct Reducer<'a> {
    job: &'a SearchJob,
    program: &'a SearchedProgram,
    pool: TrialPool<'a>,
    failure: FailureIdentity,
    failing: JudgedInput,
    /// The digests of the inputs that did not fail in that way.
    refuted: FxHashSet<u64>,
    latest_passing: Option<JudgedInput>,
}

/// `None` if the job's input does not fail.
pub fn reduce(
    job: &SearchJob,
    program: &SearchedProgram,
    settings: &SearchSettings,
) -> Result<Option<Reduction>, Error> {
    let mut pool = TrialPool::with_idle_solvers(settings)?;
    let trial = pool.alone(|worker| worker.run(job, program, &job.seed, None))?;
    if trial.has_passed() {
        return Ok(None);
    }
    let (failure, failing) =
        (FailureIdentity::of(&trial)?, JudgedInput { input: job.seed.clone(), trial });
    let mut reducer = Reducer {
        job,
        program,
        pool,
        failure,
        failing,
        refuted: FxHashSet::default(),
        latest_passing: None,
    };
    reducer.keep_only_the_slice()?;
    let mut size = usize::MAX;
    while std::mem::replace(&mut size, reducer.failing.input.size()) != size {
        for (grain, source) in Grain::COARSEST_FIRST
            .into_iter()
            .flat_map(|grain| (0..job.sources.len()).map(move |it| (grain, it)))
        {
            reducer.leave_out(source, grain)?;
        }
    }
    let ran_out_of_time = reducer.pool.time_left().is_zero();
    let passing = reducer.nearest_passing()?;
    let Reducer { mut pool, failure, failing, .. } = reducer;
    let effort = Effort { ran_out_of_time, ..std::mem::take(&mut pool.effort) };
    Ok(Some(Reduction { failure, failing, passing, effort, _scratch: pool.scratch }))
}

fn without(input: &VariedInput, source: usize, bytes: Range<usize>) -> VariedInput {
    let mut input = input.clone();
    input.0[source].drain(bytes);
    input
}

fn digest(input: &VariedInput) -> u64 {
    use std::hash::BuildHasher;
    std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default().hash_one(input)
}

impl Reducer<'_> {
    /// Takes the first of the inputs that fails in the same way, and returns its index.
    fn take_first(
        &mut self,
        inputs: impl Iterator<Item = VariedInput>,
    ) -> Result<Option<usize>, Error> {
        let mut inputs = inputs.enumerate();
        while !self.pool.time_left().is_zero() {
            let is_new = |(_, input): &(_, VariedInput)| {
                *input != self.failing.input && !self.refuted.contains(&digest(input))
            };
            let batch =
                Vec::from_iter(inputs.by_ref().filter(is_new).take(self.pool.worker_count()));
            if batch.is_empty() {
                break;
            }
            let results = self.pool.map(&batch, |worker, (_, input)| {
                let trial = worker.run(self.job, self.program, input, Some(&self.failing.trial))?;
                let is_like = !trial.has_passed() && trial.ending == self.failure.ending;
                Ok((is_like && FailureIdentity::of(&trial)? == self.failure, trial))
            })?;
            for ((index, input), (is_same, trial)) in batch.into_iter().zip(results) {
                if is_same {
                    self.failing = JudgedInput { input, trial };
                    return Ok(Some(index));
                }
                self.refuted.insert(digest(&input));
                if trial.has_passed() {
                    self.latest_passing = Some(JudgedInput { input, trial });
                }
            }
        }
        Ok(None)
    }

    /// Tries the lines that the failing values came from, and then all that the failure depends on closely.
    fn keep_only_the_slice(&mut self) -> Result<(), Error> {
        let mut session = self.failing.trial.session()?;
        let explained = session.visit(&When::Failure, None).and_then(|arrival| {
            slice::why(&mut session, &SliceQuestion::Arrival(arrival.failure), SLICE_BUDGET)
        });
        let Ok(inputs) = explained.map(|it| it.slice.inputs) else { return Ok(()) };
        let filters: [fn(&SlicedInput) -> bool; 2] =
            [|it| !it.route.is_by_branch(), |it| !it.is_remote];
        let candidates = filters.map(|filter| {
            let sources = self.job.sources.iter().zip(&self.job.seed.0);
            VariedInput(
                sources
                    .map(|(source, bytes)| {
                        lines_of(source, bytes, inputs.iter().filter(|it| filter(it)))
                    })
                    .collect(),
            )
        });
        self.take_first(candidates.into_iter()).map(drop)
    }

    /// Tries to do without each half of a source's pieces, then each quarter, and so on down to single pieces.
    fn leave_out(&mut self, source: usize, grain: Grain) -> Result<(), Error> {
        let mut count = grain.pieces(&self.failing.input.0[source]).len();
        while count > 0 && !self.pool.time_left().is_zero() {
            // From the end, since a later piece often needs an earlier one.
            let mut end = usize::MAX;
            loop {
                let input = self.failing.input.clone();
                let mut pieces = grain.pieces(&input.0[source]);
                pieces.retain(|it| it.end <= end);
                let stretches = Vec::from_iter(
                    pieces.rchunks(count).map(|it| it[0].start..it[it.len() - 1].end),
                );
                let Some(index) = self
                    .take_first(stretches.iter().map(|it| without(&input, source, it.clone())))?
                else {
                    break;
                };
                end = stretches[index].start;
            }
            count = if count == 1 { 0 } else { count.div_ceil(2) };
        }
        Ok(())
    }

    /// Of the inputs that pass and differ in one piece, the one whose run is most like the failing one.
    fn nearest_passing(&mut self) -> Result<Option<JudgedInput>, Error> {
        let (input, mut neighbours) = (&self.failing.input, Vec::new());
        let pieces = |grain: Grain| {
            let all = input.0.iter().enumerate().flat_map(move |(source, bytes)| {
                grain.pieces(bytes).into_iter().map(move |it| (source, it))
            });
            all.rev()
        };
        let changed = pieces(Grain::Byte).flat_map(|(source, at)| {
            let bytes = [1, -1].map(|by| input.0[source][at.start].wrapping_add_signed(by));
            bytes.into_iter().filter(u8::is_ascii_alphanumeric).map(move |byte| {
                let mut changed = input.clone();
                changed.0[source][at.start] = byte;
                changed
            })
        });
        neighbours.extend(changed.take(2 * MOST_NEIGHBOURS));
        for grain in Grain::COARSEST_FIRST.into_iter().rev() {
            neighbours.extend(
                pieces(grain).take(MOST_NEIGHBOURS).map(|(source, it)| without(input, source, it)),
            );
        }
        let mut seen = FxHashSet::default();
        neighbours.retain(|it| seen.insert(digest(it)));
        let trials = self.pool.map(&neighbours, |worker, input| {
            let is_late = std::time::Instant::now() > worker.deadline;
            (!is_late)
                .then(|| worker.run(self.job, self.program, input, Some(&self.failing.trial)))
                .transpose()
        })?;
        let judged = neighbours
            .into_iter()
            .zip(trials)
            .filter_map(|(input, trial)| Some(JudgedInput { input, trial: trial? }));
        let passing = Vec::from_iter(judged.filter(|it| it.trial.has_passed()));
        let runs = Vec::from_iter(
            [&self.failing].into_iter().chain(&passing).map(|it| it.trial.recording.clone()),
        );
        let lines = ExecutedLines::of_each(&runs, &Default::default())
            .or_else(|error| crate::refuse(error.to_string()))?;
        let nearest = passing
            .into_iter()
            .zip(&lines[1..])
            .min_by_key(|(_, theirs)| lines[0].count_missing_from(theirs));
        Ok(nearest.map(|it| it.0).or(self.latest_passing.take()))
    }
}

/// The lines of a source that hold any of the inputs. An argument stays whole.
fn lines_of<'a>(
    source: &VariedSource,
    bytes: &[u8],
    inputs: impl Iterator<Item = &'a SlicedInput>,
) -> Vec<u8> {
    let is_of_source = |input: &&SlicedInput| match (source, &input.source) {
        (VariedSource::File(path), InputOrigin::File(opened)) => {
            path.file_name() == Path::new(opened).file_name()
        }
        (source, origin) => {
            *source == VariedSource::StandardInput && *origin == InputOrigin::StandardInput
        }
    };
    let lines = Grain::Line.pieces(bytes);
    let mut is_kept = vec![matches!(source, VariedSource::Argument(_)); lines.len()];
    for input in inputs.filter(is_of_source) {
        let first = lines.partition_point(|line| line.end as u64 <= input.offset);
        let end = lines.partition_point(|line| {
            (line.start as u64) < input.offset.saturating_add(input.length)
        });
        is_kept[first..end.max(first)].fill(true);
    }
    lines
        .into_iter()
        .zip(is_kept)
        .filter(|it| it.1)
        .flat_map(|(line, _)| &bytes[line])
        .copied()
        .collect()
}
