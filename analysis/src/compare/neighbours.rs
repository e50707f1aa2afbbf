//! Chooses the passing run to compare with, as in section 3 of Roychoudhury's "Debugging as a
//! Science": the one that leaves the fewest statements to the failing run alone.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use ttd_replayer::recording::Recording;
use ttd_trace_format::{BlobHash, Effect, Stream};

use crate::code::pairing::Pairing;
use crate::code::program::RunProgram;
use crate::paths::coverage::{Coverage, ExecutionCounts};
use crate::runs::parallel;
use crate::runs::roles::Runs;
use crate::runs::scope::RunScope;
use crate::runs::side::Side;
use crate::{Error, fingerprint};

/// A passing run, and how far it is from the failing one.
#[derive(Clone)]
pub struct Neighbour {
    /// Among the passing runs, in the order in which they were given.
    pub index: usize,
    pub recording: Recording,
    /// How many statements only one of the two executed.
    pub only_failing: usize,
    pub only_passing: usize,
    /// It is another build's run of the same input, and so comes before any nearer one.
    pub is_twin: bool,
    is_other_program: bool,
}

/// One of the runs given, and how its code pairs with that of the one to explain.
#[derive(Clone)]
pub struct Peer {
    pub scope: RunScope,
    /// Shared between the runs of one build. It knows the code of the first of them.
    pub pairing: Arc<Pairing>,
    /// Its side of the pairing: `Failing` only for the run to explain.
    pub side: Side,
    pub has_failed: bool,
}

/// A run, and what it executed.
pub struct CountedRun {
    pub peer: Peer,
    pub execution_counts: Arc<ExecutionCounts>,
    pub coverage: Coverage,
}

impl CountedRun {
    pub fn new(peer: Peer, execution_counts: Arc<ExecutionCounts>) -> Self {
        Self {
            coverage: execution_counts.coverage(&peer.pairing, peer.side),
            peer,
            execution_counts,
        }
    }
}

/// All the runs, in the order of [`Runs::all`].
pub fn peers_of(scope: &RunScope, runs: &Runs) -> Result<Vec<Peer>, Error> {
    let others = runs.all().skip(1).map(|run| scope.counterpart(run));
    let scopes = [Ok(scope.clone())].into_iter().chain(others).collect::<Result<Vec<_>, _>>()?;
    let programs = parallel::map(&scopes, RunProgram::of)?;
    let mut pairings: FxHashMap<Vec<BlobHash>, Arc<Pairing>> = FxHashMap::default();
    let mut pairing_with = |program: &RunProgram| {
        let pair = || Arc::new(Pairing::of_runs(programs[0].clone(), program.clone()));
        pairings.entry(program.hashes()).or_insert_with(pair).clone()
    };
    let peers = scopes.into_iter().enumerate().map(|(index, scope)| {
        let (side, other) = match index {
            0 => (Side::Failing, runs.failing.len()),
            _ => (Side::Passing, index),
        };
        let has_failed = index < runs.failing.len();
        Peer { scope, pairing: pairing_with(&programs[other]), side, has_failed }
    });
    Ok(peers.collect())
}

/// The passing runs, the best to compare with first. The first counted run is the run to explain.
pub fn by_distance(counted_runs: &[CountedRun]) -> Result<Vec<Neighbour>, Error> {
    let failing = &counted_runs[0];
    let passing = || counted_runs.iter().filter(|counted_run| !counted_run.peer.has_failed);
    let has_other_builds = passing().any(|counted_run| counted_run.peer.pairing.builds_differ());
    let input = has_other_builds.then(|| input_of(&failing.peer.scope)).transpose()?;
    let mut neighbours = Vec::new();
    for (index, CountedRun { peer, coverage, .. }) in passing().enumerate() {
        let shared = failing.coverage.indexes.keys().filter(|name| coverage.contains(name)).count();
        neighbours.push(Neighbour {
            index,
            recording: peer.scope.recording.clone(),
            only_failing: failing.coverage.total - shared,
            only_passing: coverage.total - shared,
            is_twin: peer.pairing.builds_differ() && Some(input_of(&peer.scope)?) == input,
            is_other_program: !peer.pairing.is_one_program(),
        });
    }
    neighbours
        .sort_by_key(|it| (it.is_other_program, !it.is_twin, it.only_failing, it.only_passing));
    Ok(neighbours)
}

/// A fingerprint of a program's arguments and of what it read from standard input.
pub fn input_of(scope: &RunScope) -> Result<u64, Error> {
    let image = scope.recording.image(scope.focus)?;
    let mut input = twox_hash::XxHash3_128::new();
    scope.recording.scan_events(image, |_, effects| {
        if effects.contains(&Effect::Reads { stream: Stream::Input }) {
            for effect in effects {
                if let Effect::Write { bytes, .. } = effect {
                    input.write(bytes);
                }
            }
        }
        true
    })?;
    Ok(fingerprint((image.start.arguments.get(1..), input.finish_128())))
}
