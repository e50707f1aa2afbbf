//! Compares all that two runs wrote to standard output, standard error and files.
//!
//! The trace holds the `calls` of every process, but not the bytes that they wrote. `files` follows
//! those calls to the files that were left, `capture` replays for the bytes, and `contents` holds
//! them as they were at the end. `destinations` pairs the two runs' files, `noise` finds the first
//! byte that differs by more than chance, and `report` finds the statement that wrote it.

mod calls;
mod capture;
mod contents;
mod destinations;
mod files;
mod noise;
mod report;
mod spool;
mod words;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ttd_text::printable_bytes;
use ttd_trace_format::{Effect, OutputBytes, Position, Stream, output_digest};

use self::calls::{Calls, StreamWrite};
use self::capture::Captured;
use self::contents::FileContents;
pub use self::destinations::WriteDestination;
use self::files::{FileChange, WrittenFiles};
use self::noise::WriteClassifier;
use self::spool::Spool;
use crate::Error;
use crate::compare::comparison::Comparison;
use crate::compare::subject::ComparedRun;
use crate::compare::values::{Replays, ValueDivergence};
use crate::runs::parallel;
use crate::runs::progress::Progress;
use crate::runs::side::Side;

/// Each takes a seek, and a copied folder would give one for each file.
const MOST_DOUBTS: usize = 3;

#[derive(Default)]
pub struct WriteFindings {
    pub difference: Option<ValueDivergence>,
    /// The first difference that does not count.
    pub noise: Option<ValueDivergence>,
    /// What could not be compared. See [`crate::compare::values::ValueFindings::doubts`].
    pub doubts: Vec<String>,
}

/// What is known of a run's writes without replaying it.
struct KnownWrites {
    calls: Calls,
    files: WrittenFiles,
    /// The indexes of the changes that count.
    changes: Vec<usize>,
}

struct RunWrites {
    plan: KnownWrites,
    captured: Captured,
}

/// One destination in both runs.
#[derive(Clone, Copy)]
struct DestinationPair<'a> {
    runs: &'a [RunWrites; 2],
    contents: [&'a FileContents; 2],
}

impl DestinationPair<'_> {
    fn spools(&self) -> [&Spool; 2] {
        self.runs.each_ref().map(|run| &run.captured.spool)
    }
}

impl KnownWrites {
    /// With `until`, only what the subject's own image printed before then.
    fn of(subject: &ComparedRun, until: Option<Position>) -> Result<(Self, Spool), Error> {
        let (recording, mut spool) = (&subject.recording, Spool::default());
        let mut calls = Calls::of(recording, &mut spool)?;
        let folder = Path::new(OsStr::from_bytes(&recording.run().start.directory));
        let files = WrittenFiles::follow(std::mem::take(&mut calls.list), folder);
        let named =
            subject.scope.was_named.then(|| recording.processes().swap_remove(subject.process - 1));
        let counts = |image| named.as_ref().is_none_or(|process| process.images.contains(&image));
        let is_wanted = |StreamWrite { position, .. }: &StreamWrite| match until {
            Some(until) => position.image == until.image && *position < until,
            None => counts(position.image),
        };
        calls.outputs.iter_mut().for_each(|outputs| outputs.retain(is_wanted));
        calls.unrecorded.take_if(|_| named.is_some());
        let changes = capture::lasting_changes(&files, |image| until.is_none() && counts(image));
        Ok((Self { calls, files, changes }, spool))
    }

    fn changes_files(&self) -> bool {
        let mut changes = self.changes.iter().map(|&index| &self.files.changes[index].1);
        changes.any(|it| {
            !matches!(
                it,
                FileChange::Map { .. } | FileChange::Import { .. } | FileChange::Fork { .. }
            )
        })
    }
}

/// Without `replays`, whatever the traces alone do not show to be equal is a doubt. If the paths
/// part, only the output before that is compared, since all that follows may differ for that reason.
pub fn compare(
    comparison: &Comparison,
    replays: Option<&mut Replays<'_>>,
    progress: &Progress,
) -> Result<WriteFindings, Error> {
    let [ours, theirs] = Side::BOTH.map(|side| &comparison.subject(side).recording);
    let is_one_run = (ours.path(), ours.run_index()) == (theirs.path(), theirs.run_index());
    let partings = match &comparison.divergence {
        _ if is_one_run => return Ok(WriteFindings::default()),
        None => [None; 2],
        Some(divergence) => {
            let partings = Side::BOTH.map(|side| divergence.departure(side).position);
            if replays.is_none() || !output_differs_before(comparison, partings)? {
                return Ok(WriteFindings::default());
            }
            partings
        }
    };
    let [(our_plan, our_spool), (their_plan, their_spool)] =
        parallel::both(|side| KnownWrites::of(comparison.subject(side), partings[side]))?;
    let plans = [our_plan, their_plan];
    let mut outcome = WriteFindings::default();
    for (side, plan) in Side::BOTH.into_iter().zip(&plans) {
        outcome.doubts.extend(plan.calls.unrecorded.as_ref().map(|program| {
            let (side, program) = (side.name(), printable_bytes(program));
            format!("the {side} run executed {program} unrecorded, so what that wrote is not known")
        }));
    }
    let streams_differ = [0, 1].map(|stream| {
        let [ours, theirs] = plans.each_ref().map(|plan| {
            plan.calls.outputs[stream].iter().map(|output| (output.length, output.digest))
        });
        !ours.eq(theirs)
    });
    let changes_files = plans.iter().any(KnownWrites::changes_files);
    let Some(replays) = replays.filter(|_| changes_files || streams_differ.contains(&true)) else {
        let names = ["standard output", "standard error", "the files that they wrote"];
        let unread = names.into_iter().zip(streams_differ.into_iter().chain([changes_files]));
        outcome.doubts.extend(unread.filter(|(_, is_unread)| *is_unread).map(|(name, _)| {
            format!("it takes a replay to compare {name}, and --value-budget 0 allows none")
        }));
        return Ok(outcome);
    };

    let capture = |side: Side, spool| {
        let KnownWrites { calls, files, changes } = &plans[side];
        let outputs =
            [0, 1].map(|it| if streams_differ[it] { &calls.outputs[it][..] } else { &[] });
        Captured::of(
            &comparison.subject(side).recording,
            spool,
            outputs,
            (files, changes),
            progress,
        )
    };
    let (ours, theirs) = std::thread::scope(|scope| {
        let theirs = scope.spawn(|| capture(Side::Passing, their_spool));
        (capture(Side::Failing, our_spool), parallel::join(theirs))
    });
    let [our_plan, their_plan] = plans;
    let runs = [
        RunWrites { plan: our_plan, captured: ours? },
        RunWrites { plan: their_plan, captured: theirs? },
    ];
    judge(comparison, replays, &runs, &mut outcome)?;
    Ok(outcome)
}

fn judge(
    comparison: &Comparison,
    replays: &mut Replays<'_>,
    runs: &[RunWrites; 2],
    outcome: &mut WriteFindings,
) -> Result<(), Error> {
    let (mut judge, never_written) =
        (WriteClassifier::new(comparison, runs), capture::CapturedFile::default());
    for paired in destinations::pair(comparison, runs, &never_written, &mut judge)? {
        let pair = DestinationPair { runs, contents: paired.contents };
        let verdict = judge.compare(replays, pair)?;
        let mut describe = |at, noise| {
            report::difference(comparison, replays, pair, paired.destination.clone(), at, noise)
        };
        let is_past_end =
            |at: &[u64; 2]| (0..2).any(|it| pair.contents[it].length() == Some(at[it]));
        if let Some((at, noise)) = verdict.noise.filter(|_| outcome.noise.is_none()) {
            outcome.noise = Some(describe(at, Some(noise))?);
        }
        // Before a parting, what one run has not written yet may just be in its buffer.
        if let Some(at) =
            verdict.real.filter(|at| comparison.divergence.is_none() || !is_past_end(at))
        {
            outcome.difference = Some(describe(at, None)?);
            break;
        }
        let destination = &paired.destination;
        if let Some(at) = verdict.unknown.filter(|_| outcome.doubts.len() < MOST_DOUBTS) {
            outcome.doubts.push(report::copy(comparison, replays, pair, destination, at)?);
        }
        outcome.doubts.extend(verdict.undecided.map(|(at, reason)| {
            format!(
                "byte {} of {destination} differs, perhaps only by chance, but {reason}; \
                 `ttd record --like` gives a run another's clock and random bytes",
                at[0]
            )
        }));
        let unfollowed =
            |call| format!("{destination} was changed by {call}, which is not followed");
        outcome.doubts.extend(paired.unfollowed.map(unfollowed));
    }
    Ok(())
}

/// Goes by the digests in the traces.
fn output_differs_before(
    comparison: &Comparison,
    partings: [Option<Position>; 2],
) -> Result<bool, Error> {
    let [Some(ours), Some(theirs)] = partings else { return Ok(false) };
    let digests = parallel::both(|side| {
        let (recording, until) = (&comparison.subject(side).recording, [ours, theirs][side]);
        let mut digests = [0; 2];
        recording.scan_events(recording.image(until.image)?, |event, effects| {
            for effect in effects.iter().filter(|_| event.tick < until.tick) {
                let Effect::Output { stream, bytes, .. } = *effect else { continue };
                let digest = match bytes {
                    OutputBytes::Memory { digest, .. } => digest,
                    OutputBytes::Stored(bytes) => output_digest(bytes),
                };
                let all = &mut digests[usize::from(stream == Stream::Error)];
                *all = crate::fingerprint((*all, digest));
            }
            event.tick < until.tick
        })?;
        Ok::<_, Error>(digests)
    })?;
    Ok(digests[0] != digests[1])
}
