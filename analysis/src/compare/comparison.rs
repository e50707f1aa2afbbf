//! Puts a comparison together: chooses the two runs or calls, aligns them, and sums up.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use ttd_replayer::recording::Recording;
use ttd_trace_format::BlobHash;

use crate::Error;
use crate::code::pairing::Pairing;
use crate::code::program::RunProgram;
use crate::code::statement::{Place, Statement};
use crate::compare::alignment::{Alignment, Region};
use crate::compare::calls;
use crate::compare::divergence::Divergence;
use crate::compare::neighbours::{self, CountedRun, Neighbour, Peer};
use crate::compare::subject::ComparedRun;
use crate::compare::two_tests::{self, TwoTests};
use crate::compare::values::{TICKS_PER_STATEMENT, ValueFindings};
use crate::paths::coverage::ExecutionCounts;
use crate::paths::own_path::OwnPath;
use crate::runs::parallel;
use crate::runs::progress::{Progress, Stage};
use crate::runs::roles::Runs;
use crate::runs::scope::RunScope;
use crate::runs::side::Side;

pub const DEFAULT_VALUE_BUDGET: u64 = 2_000;

#[derive(Clone, Debug)]
pub struct ComparisonOptions {
    pub process: Option<String>,
    /// `FUNCTION` or `FUNCTION#N`: compare that call with another in the first failing run.
    pub call: Option<String>,
    /// The passing run to compare with, by its [`Neighbour::index`], in place of the nearest.
    pub passing: Option<usize>,
    /// At how many statements values may be compared. With 0 nothing is replayed.
    pub value_budget: u64,
    /// For how many regions, from the first on, operands are read. The last one's are too.
    pub operand_regions: u64,
}

impl Default for ComparisonOptions {
    fn default() -> Self {
        let (process, call, passing) = Default::default();
        Self { process, call, passing, value_budget: DEFAULT_VALUE_BUDGET, operand_regions: 1 }
    }
}

pub struct Comparison {
    pub failing: ComparedRun,
    pub passing: ComparedRun,
    /// How many were given.
    pub passing_runs: usize,
    /// The passing runs, nearest first.
    pub neighbours: Vec<Neighbour>,
    pub alignment: Alignment,
    /// Set if the runs are of different tests. The alignment is then of their matched calls.
    pub two_tests: Option<TwoTests>,
    /// The first region, in words.
    pub divergence: Option<Divergence>,
    /// The runs diverge, yet each branch went each way equally often in both.
    pub differs_only_in_order: bool,
    pub(crate) observations: OnceLock<ValueFindings>,
    /// What limits this comparison, and what to do about it.
    pub warnings: Vec<String>,
    pub(crate) pairing: Arc<Pairing>,
    /// Every run, the one to explain first. For a comparison of calls, the two calls.
    pub(crate) counted_runs: Vec<CountedRun>,
}

impl Comparison {
    /// All that can be told without replaying anything, apart from suspects.
    pub fn align(
        runs: &Runs,
        options: &ComparisonOptions,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let scope = RunScope::of_failing(&runs.failing[0], options.process.as_deref())?;
        if let Some(wanted) = &options.call {
            return Self::of_calls(scope, wanted, progress);
        }

        if runs.passing.is_empty() {
            return Err(Error::Incomparable("there is no passing run to compare with".into()));
        }
        let comparison = Self::of_runs(&scope, runs, options, progress)?;
        // The process that failed says most, but it alone cannot show that the runs are the same.
        let scopes = [&comparison.failing.scope, &comparison.passing.scope];
        match comparison.differs() || scopes.iter().all(|scope| scope.left_out().is_empty()) {
            true => Ok(comparison),
            false => Self::of_runs(&scope.widened(), runs, options, progress),
        }
    }

    fn of_runs(
        scope: &RunScope,
        runs: &Runs,
        options: &ComparisonOptions,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let peers = neighbours::peers_of(scope, runs)?;
        let mut counted_runs = Vec::new();
        if peers.len() > 2 {
            progress.begin(Stage::Counting, peers.iter().map(|peer| peer.scope.length()).sum());
            counted_runs = parallel::map(&peers, |peer| {
                let execution_counts =
                    ExecutionCounts::of(&peer.scope, &peer.pairing, peer.side, progress)?;
                Ok::<_, Error>(CountedRun::new(peer.clone(), execution_counts.into()))
            })?;
        }
        let mut neighbours = match peers.len() {
            2 => Vec::new(),
            _ => neighbours::by_distance(&counted_runs)?,
        };
        let chosen = options.passing.or(neighbours.first().map(|it| it.index)).unwrap_or(0);
        let passing = peers.get(runs.failing.len().saturating_add(chosen)).ok_or_else(|| {
            Error::Incomparable(format!("there are only {} passing runs", runs.passing.len()))
        })?;
        let pair = [Peer { pairing: passing.pairing.clone(), ..peers[0].clone() }, passing.clone()];
        progress.begin(Stage::Decoding, pair.iter().map(|peer| peer.scope.length()).sum());
        let [failing, passing] = parallel::both(|side| {
            let peer = &pair[side];
            let (own_path, execution_counts) =
                OwnPath::trace(&peer.scope, &peer.pairing, side, true, progress)?;
            Ok::<_, Error>((own_path, CountedRun::new(peer.clone(), execution_counts.into())))
        })?;
        let (mut own_paths, pair) = ([failing.0, passing.0], [failing.1, passing.1]);
        let subjects = subjects_of(&pair)?;
        let reach = options.value_budget.saturating_mul(TICKS_PER_STATEMENT);
        let pairing = &pair[0].peer.pairing;
        let two_tests =
            two_tests::match_calls(&mut own_paths, &subjects, pairing, reach, progress)?;
        let mut comparison = Self::new(own_paths.map(Arc::new), subjects, pair, progress)?;
        if counted_runs.is_empty() {
            neighbours = neighbours::by_distance(&comparison.counted_runs)?;
        } else {
            // Its statements must be marked as changed or not by the build that was chosen.
            counted_runs[0] = comparison.counted_runs.swap_remove(0);
            comparison.counted_runs = counted_runs;
        }
        Ok(Self { passing_runs: runs.passing.len(), neighbours, two_tests, ..comparison })
    }

    /// One run aligned with itself, for the sake of its rows and hit counts.
    pub fn single(
        recording: &Recording,
        process: Option<&str>,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let (peers, own_path, execution_counts) =
            trace_alone(RunScope::of_failing(recording, process)?, progress)?;
        let (own_path, execution_counts) = (Arc::new(own_path), Arc::new(execution_counts));
        let counted_runs = peers.map(|peer| CountedRun::new(peer, execution_counts.clone()));
        Self::new([own_path.clone(), own_path], subjects_of(&counted_runs)?, counted_runs, progress)
    }

    fn of_calls(mut scope: RunScope, wanted: &str, progress: &Progress) -> Result<Self, Error> {
        scope.images.retain(|image, _| *image == scope.focus);
        let ([first, second], whole, _) = trace_alone(scope, progress)?;
        let [failing, passing] = calls::choose(&whole, wanted, &first.scope, progress)?;
        let counted_runs = [
            CountedRun::new(first, failing.execution_counts.into()),
            CountedRun::new(second, passing.execution_counts.into()),
        ];
        let mut comparison = Self::new(
            [failing.own_path.into(), passing.own_path.into()],
            subjects_of(&counted_runs)?,
            counted_runs,
            progress,
        )?;
        if !wanted.contains('#') && failing.call.has_returned() {
            comparison.warnings.push(format!(
                "every call of {wanted} returned, so the last is taken to be the failing one; \
                 choose another as in `--call '{wanted}#2'`"
            ));
        }
        (comparison.failing.call, comparison.passing.call) =
            (Some(failing.call), Some(passing.call));
        Ok(comparison)
    }

    fn new(
        own_paths: [Arc<OwnPath>; 2],
        [failing, passing]: [ComparedRun; 2],
        pair: [CountedRun; 2],
        progress: &Progress,
    ) -> Result<Self, Error> {
        let (scopes, pairing) =
            (pair.each_ref().map(|it| &it.peer.scope), pair[0].peer.pairing.clone());
        let alignment = Alignment::new(own_paths, scopes, progress)?;
        let is_reordered = pair[0].execution_counts.tally == pair[1].execution_counts.tally;
        let mut comparison = Self {
            warnings: warnings(&pairing, &failing),
            failing,
            passing,
            passing_runs: 1,
            neighbours: Vec::new(),
            differs_only_in_order: alignment.region_count() > 0 && is_reordered,
            alignment,
            two_tests: None,
            divergence: None,
            observations: OnceLock::new(),
            pairing,
            counted_runs: pair.into(),
        };
        let first = comparison.alignment.region(0)?;
        comparison.divergence = first.map(|region| comparison.explain(&region)).transpose()?;
        Ok(comparison)
    }

    /// A region's start in words, with the call stacks. In a long run this can take half a second.
    pub fn explain(&self, region: &Region) -> Result<Divergence, Error> {
        let scopes = [&self.failing.scope, &self.passing.scope];
        Divergence::explain(&self.alignment.excerpts(region)?, scopes, &self.pairing)
    }

    pub fn subject(&self, side: Side) -> &ComparedRun {
        [&self.failing, &self.passing][side]
    }

    pub fn builds_differ(&self) -> bool {
        self.pairing.builds_differ()
    }

    /// True of two builds, and of two test executables. An address then holds in only one run.
    pub fn binaries_differ(&self) -> bool {
        self.pairing.binaries_differ()
    }

    pub(crate) fn ran_changed_code(&self) -> bool {
        self.failing.exclusive.iter().chain(&self.passing.exclusive).any(|place| place.is_changed)
    }

    /// Whether the other build lacks a line of one of this side's binaries, whether or not it ran.
    pub fn is_changed(&self, side: Side, binary: BlobHash, file: &Arc<str>, line: u32) -> bool {
        let own = self.pairing.program(side).find(binary).is_some();
        let statement = Statement::Line { file: file.clone(), line };
        own && self.failing.recording.options().own_code.contains(file)
            && self.pairing.counterpart(side, binary, &statement).is_none()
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
        let binary = Some(holder?.binary.clone());
        Some(Place { source: Some((file, line)), binary, is_changed: false, ..place.clone() })
    }
}

/// A run's own path, with the run as both sides of a pair.
fn trace_alone(
    scope: RunScope,
    progress: &Progress,
) -> Result<([Peer; 2], OwnPath, ExecutionCounts), Error> {
    let program = RunProgram::of(&scope)?;
    let pairing = Arc::new(Pairing::new(program.clone(), program));
    progress.begin(Stage::Decoding, scope.length());
    let (own_path, execution_counts) =
        OwnPath::trace(&scope, &pairing, Side::Failing, true, progress)?;
    let peer = |side| Peer {
        scope: scope.clone(),
        pairing: pairing.clone(),
        side,
        has_failed: side == Side::Failing,
    };
    Ok((Side::BOTH.map(peer), own_path, execution_counts))
}

fn subjects_of(pair: &[CountedRun; 2]) -> Result<[ComparedRun; 2], Error> {
    check_overlap(pair)?;
    Ok([ComparedRun::new(&pair[0], &pair[1]), ComparedRun::new(&pair[1], &pair[0])])
}

/// Runs with nothing in common would otherwise seem never to diverge.
fn check_overlap(pair: &[CountedRun; 2]) -> Result<(), Error> {
    let [failing, passing] = pair.each_ref().map(|it| it.peer.scope.recording.name());
    let have_run = pair.each_ref().map(|it| !it.execution_counts.executed.is_empty());
    if have_run == [false, false] {
        Err(Error::Incomparable(format!(
            "neither {failing} nor {passing} ran any of the program's own code; see --process, \
             --only and --skip"
        )))
    } else if have_run == [true, true] && pair[1].coverage.indexes.is_empty() {
        Err(Error::Incomparable(format!(
            "{failing} and {passing} ran different binaries, with no function or source line in \
             common; record two builds of one program, both compiled with -g"
        )))
    } else if !pair[1].peer.pairing.is_one_program() {
        let [ours, theirs] =
            pair.each_ref().map(|it| &it.peer.scope).map(|it| it.recording.program_name(it.focus));
        Err(Error::Incomparable(format!(
            "{failing} and {passing} ran different programs, {ours} and {theirs}, whose code has \
             too little in common for two builds of one; record the same program twice, or choose \
             another process with --process"
        )))
    } else {
        Ok(())
    }
}

fn warnings(pairing: &Pairing, failing: &ComparedRun) -> Vec<String> {
    let mut warnings = Vec::new();
    let binaries = pairing.program(Side::Failing).binaries.iter();
    let in_use = binaries.filter(|own| {
        let hash = own.binary.hash();
        let mut statements = failing.execution_counts.executed.iter().map(|site| &site.statement);
        statements.any(|it| matches!(it, Statement::Code { binary, .. } if *binary == hash))
    });
    let causes = in_use.filter_map(|own| Some((own.binary.name(), own.missing_lines()?)));
    for (name, cause) in BTreeSet::from_iter(causes) {
        warnings.push(format!("{name} has no lines, so places are addresses: {cause}"));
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
