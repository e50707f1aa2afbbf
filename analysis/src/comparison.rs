//! Compares a failing run with the nearest passing one, as in section 3 of Roychoudhury's
//! "Debugging as a Science": the run that leaves the fewest statements to the failing run alone.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_replayer::recording::{Recording, Source};
use ttd_trace_format::{BlobHash, Effect, Ending, ImageId, Stream};

use crate::marks::Site;
use crate::pairing::Pairing;
use crate::program::Program;
use crate::scope::Scope;
use crate::statement::Statement;
use crate::survey::{Coverage, Survey};
use crate::{
    Divergence, Error, Place, Runs, Side, Suspect, fingerprint, parallel, parting, suspects,
};

pub struct Comparison {
    pub failing: Subject,
    pub passing: Subject,
    /// How many runs of each kind were given.
    pub failing_runs: usize,
    pub passing_runs: usize,
    pub divergence: Option<Divergence>,
    /// The runs diverge, yet each branch went each way equally often in both.
    pub differs_only_in_order: bool,
    pub suspects: Vec<Suspect>,
    /// What limits this comparison, and what to do about it.
    pub warnings: Vec<String>,
    pairing: Arc<Pairing>,
}

/// One of the two runs compared.
pub struct Subject {
    pub recording: Recording,
    /// The image that the report is about, the number of its process, and how that ended.
    pub image: ImageId,
    pub process: usize,
    pub ending: Ending,
    /// The statements that the other run did not execute, in the order in which they first ran.
    pub exclusive: Vec<Place>,
    /// A statement of the program, for showing something when the runs do not differ.
    pub first_statement: Option<Place>,
    executed: FxHashSet<Statement>,
    sources: Mutex<FxHashMap<Arc<str>, Option<Arc<Source>>>>,
}

/// A run other than the one to explain.
struct Peer {
    scope: Scope,
    /// Shared between the runs of one build. It knows the code of the first of them.
    pairing: Arc<Pairing>,
}

pub fn compare(runs: &Runs, process: Option<&str>) -> Result<Comparison, Error> {
    let scope = Scope::of_failing(&runs.failing[0], process)?;
    let peers = peers_of(&scope, runs)?;
    let first_passing = runs.failing.len() - 1;
    let mut coverages = Vec::new();
    let mut chosen = &peers[first_passing];
    if peers.len() > 1 {
        let own = (&scope, &chosen.pairing, Side::Failing);
        let others = peers.iter().map(|peer| (&peer.scope, &peer.pairing, Side::Passing));
        let all: Vec<_> = [own].into_iter().chain(others).collect();
        coverages = parallel::map(&all, |&(scope, pairing, side)| {
            Ok::<_, Error>(Survey::of(scope, pairing, side)?.coverage(pairing, side))
        })?;
        chosen = nearest(
            &scope,
            &coverages[0],
            &peers[first_passing..],
            &coverages[runs.failing.len()..],
        )?;
    }
    let (scopes, pairing) = ([&scope, &chosen.scope], &chosen.pairing);
    let surveys = parallel::both(|side| Survey::of(scopes[side as usize], pairing, side))?;
    let pair = Side::BOTH.map(|side| surveys[side as usize].coverage(pairing, side));
    check_overlap(scopes, &surveys, &pair)?;
    let excerpts = parting::find(scopes, &surveys, pairing)?;
    let divergence = excerpts.map(|it| Divergence::explain(&it, scopes, pairing)).transpose()?;
    let all: Vec<&Coverage> =
        if coverages.is_empty() { &pair[..] } else { &coverages }.iter().collect();
    let (failed, passed) = all.split_at(runs.failing.len());
    let tallies = surveys.each_ref().map(|survey| {
        let trails = survey.strands.values().map(|(_, trail)| trail);
        trails.fold((0, 0u64), |(length, sum), it| (length + it.length, sum.wrapping_add(it.sum)))
    });
    let [failing, passing] = Side::BOTH.map(|side| {
        let (ours, theirs) = (&pair[side as usize], &pair[side.other() as usize]);
        let shared = ours.indexes.iter().filter(|(name, _)| theirs.contains(name));
        let shared = shared.map(|(_, index)| *index).collect();
        Subject::new(scopes[side as usize], &surveys[side as usize].executed, &shared)
    });
    Ok(Comparison {
        warnings: warnings(pairing, &failing),
        failing,
        passing,
        failing_runs: runs.failing.len(),
        passing_runs: runs.passing.len(),
        differs_only_in_order: divergence.is_some() && tallies[0] == tallies[1],
        divergence,
        suspects: suspects::rank(&surveys[0].executed, failed, passed),
        pairing: pairing.clone(),
    })
}

fn peers_of(scope: &Scope, runs: &Runs) -> Result<Vec<Peer>, Error> {
    let others = runs.all().skip(1).map(|run| scope.counterpart(run));
    let scopes = [Ok(scope.clone())].into_iter().chain(others).collect::<Result<Vec<_>, _>>()?;
    let programs = parallel::map(&scopes, Program::of)?;
    let mut pairings: FxHashMap<Vec<BlobHash>, Arc<Pairing>> = FxHashMap::default();
    let peers = scopes.into_iter().zip(&programs).skip(1).map(|(scope, program)| {
        let pair = || Arc::new(Pairing::new(programs[0].clone(), program.clone()));
        Peer { scope, pairing: pairings.entry(program.hashes()).or_insert_with(pair).clone() }
    });
    Ok(peers.collect())
}

/// Another build's run of the same input, if there is one; and otherwise the nearest.
fn nearest<'a>(
    scope: &Scope,
    failing: &Coverage,
    peers: &'a [Peer],
    coverages: &[Coverage],
) -> Result<&'a Peer, Error> {
    let has_other_builds = peers.iter().any(|peer| peer.pairing.builds_differ());
    let input = has_other_builds.then(|| input_of(scope)).transpose()?;
    let mut distances = Vec::new();
    for (peer, coverage) in peers.iter().zip(coverages) {
        let is_twin = peer.pairing.builds_differ() && Some(input_of(&peer.scope)?) == input;
        let shared = failing.indexes.keys().filter(|name| coverage.contains(name)).count();
        distances.push((!is_twin, failing.total - shared, coverage.total - shared));
    }
    Ok(&peers[(0..peers.len()).min_by_key(|&index| distances[index]).unwrap_or(0)])
}

/// A fingerprint of a program's arguments and of what it read from standard input.
fn input_of(scope: &Scope) -> Result<u64, Error> {
    let image = scope.recording.image(scope.focus)?;
    let mut input = xxhash_rust::xxh3::Xxh3Default::new();
    scope.recording.scan_events(image, |_, effects| {
        if effects.contains(&Effect::Reads { stream: Stream::Input }) {
            for effect in effects {
                if let Effect::Write { bytes, .. } = effect {
                    input.update(bytes);
                }
            }
        }
        true
    })?;
    Ok(fingerprint((image.start.arguments.get(1..), input.digest())))
}

/// Runs with nothing in common would otherwise seem never to diverge.
fn check_overlap(
    scopes: [&Scope; 2],
    surveys: &[Survey; 2],
    pair: &[Coverage; 2],
) -> Result<(), Error> {
    let [failing, passing] = scopes.map(|scope| scope.recording.name());
    let have_run = surveys.each_ref().map(|survey| !survey.executed.is_empty());
    if have_run == [false, false] {
        Err(Error::Incomparable(format!(
            "neither {failing} nor {passing} ran any of the program's own code; see --process, \
             --only and --skip"
        )))
    } else if have_run == [true, true] && pair[1].indexes.is_empty() {
        Err(Error::Incomparable(format!(
            "{failing} and {passing} ran different binaries, with no function or source line in \
             common; record two builds of one program, both compiled with -g"
        )))
    } else {
        Ok(())
    }
}

fn warnings(pairing: &Pairing, failing: &Subject) -> Vec<String> {
    let mut warnings = Vec::new();
    let binaries = pairing.program(Side::Failing).binaries.iter();
    let in_use = binaries.filter(|own| {
        let hash = own.binary.hash();
        failing
            .executed
            .iter()
            .any(|it| matches!(it, Statement::Code { binary, .. } if *binary == hash))
    });
    let names: BTreeSet<String> = in_use.map(|own| own.binary.name()).collect();
    if !names.is_empty() {
        warnings.push(format!(
            "there is no debug info for {}, so places are addresses; for lines, build with -g (in \
             Rust, `debug = true`) and record again, or give --symbols DIR",
            Vec::from_iter(names).join(", ")
        ));
    }
    if let Some((first, rest)) = pairing.guessed_files().split_first() {
        let others =
            if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        warnings.push(format!(
            "the builds differ, but the text that one was built from is not in its trace for \
             {first}{others}, so lines are paired by their distance from the start of a function \
             and may be wrong; record each build before editing its source"
        ));
    }
    warnings
}

impl Comparison {
    pub fn subject(&self, side: Side) -> &Subject {
        [&self.failing, &self.passing][side as usize]
    }

    pub fn builds_differ(&self) -> bool {
        self.pairing.builds_differ()
    }

    /// Whether the runs took one path through the same code, to the same end.
    pub fn is_same(&self) -> bool {
        self.divergence.is_none()
            && !self.ran_changed_code()
            && self.failing.ending == self.passing.ending
    }

    pub fn ran_changed_code(&self) -> bool {
        self.failing.exclusive.iter().chain(&self.passing.exclusive).any(|place| place.is_changed)
    }

    /// The same line in the other run's build, or else the nearest before it that both have.
    pub fn counterpart(&self, side: Side, place: &Place) -> Option<Place> {
        const FURTHEST: usize = 500;
        let (file, line) = place.source.clone()?;
        let binary = place.binary.as_ref()?.hash();
        let found = (1..=line).rev().take(FURTHEST).find_map(|line| {
            self.pairing.counterpart(side, binary, &Statement::Line { file: file.clone(), line })
        });
        let Statement::Line { file, line } = found? else { return None };
        let mut others = self.pairing.program(side.other()).binaries.iter();
        let holder =
            others.find(|own| own.lines().is_some_and(|table| table.files().contains(&file)));
        let binary = holder.map(|own| own.binary.clone());
        Some(Place { source: Some((file, line)), binary, is_changed: false, ..place.clone() })
    }
}

impl Subject {
    /// `shared` holds the indexes of the statements that the other run executed too.
    fn new(scope: &Scope, executed: &[Site], shared: &FxHashSet<usize>) -> Self {
        let exclusive = executed.iter().enumerate().filter(|(index, _)| !shared.contains(index));
        let processes = scope.recording.processes();
        let process = processes.iter().find(|process| process.images.contains(&scope.focus));
        Self {
            recording: scope.recording.clone(),
            image: scope.focus,
            process: process.map_or(1, |process| process.number),
            ending: process.map_or(Ending::Lost, |process| process.ending),
            exclusive: exclusive.map(|(_, site)| site.place()).collect(),
            first_statement: executed.first().map(Site::place),
            executed: executed.iter().map(|site| site.statement.clone()).collect(),
            sources: Mutex::default(),
        }
    }

    /// How many different statements of the program's own code ran.
    pub fn statement_count(&self) -> usize {
        self.executed.len()
    }

    pub fn has_executed(&self, file: &Arc<str>, line: u32) -> bool {
        self.executed.contains(&Statement::Line { file: file.clone(), line })
    }

    /// The file that a place of this run is in. `None` if the trace lacks it, or it is damaged.
    pub fn source(&self, place: &Place) -> Option<Arc<Source>> {
        let ((file, _), binary) = place.source.as_ref().zip(place.binary.as_ref())?;
        let read = || self.recording.source(binary.hash(), file).ok().flatten().map(Arc::new);
        let mut sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        sources.entry(file.clone()).or_insert_with(read).clone()
    }

    /// The text of a place's line, without its indentation. It is not yet safe to print.
    pub fn text(&self, place: &Place) -> Option<String> {
        Some(self.source(place)?.line(place.line()?)?.trim().to_owned())
    }
}
