//! The runs of two versions, and which of them pass.

use rustc_hash::FxHashSet;
use ttd_replayer::recording::Recording;
use ttd_replayer::session::SessionError;
use ttd_text::counted;
use ttd_trace_format::{BlobHash, Stream, Verdict};

use super::{BASE, NEW};
use crate::Error;
use crate::code::pairing::Pairing;
use crate::code::program::RunProgram;
use crate::compare::comparison::Comparison;
use crate::compare::neighbours::input_of;
use crate::runs::parallel;
use crate::runs::scope::RunScope;

/// From one run, every value looks like a constant.
const FEWEST_PASSING_RUNS: usize = 2;

pub struct Suite {
    /// The base's passing runs, and the new version's.
    pub(super) base: Vec<RunScope>,
    pub(super) passing: Vec<RunScope>,
    /// Never empty.
    pub(super) failing: Vec<RunScope>,
    pub(super) notes: Vec<String>,
}

fn has_passed(scope: &RunScope) -> bool {
    scope.recording.run().verdict() == Verdict::Pass
}

fn refuse<T>(message: impl Into<String>) -> Result<T, Error> {
    Err(Error::Incomparable(message.into()))
}

impl Suite {
    pub fn new(
        base: &[Recording],
        new: &[Recording],
        compares_output: bool,
        process: Option<&str>,
    ) -> Result<Self, Error> {
        let is_failure = |run: &&Recording| run.run().verdict() == Verdict::Fail;
        let Some(reference) = new.iter().find(is_failure).or(new.first()) else {
            return refuse("the new version has no runs");
        };
        let reference = RunScope::of_failing(reference, process)?;
        let scopes = |runs| parallel::map(runs, |run| reference.counterpart(run));
        let (base, new) = (scopes(base)?, scopes(new)?);
        let pairing = pairing_of(&new, &base)?;
        check_versions(&pairing)?;
        let twins = twins(&base, &new)?;
        let mut suite =
            Self { base: Vec::new(), passing: Vec::new(), failing: Vec::new(), notes: Vec::new() };
        let (mut failed_before, mut unmatched) = (0, 0);
        for (run, twin) in new.into_iter().zip(twins) {
            match (has_passed(&run), twin.map(|index| &base[index])) {
                (false, Some(twin)) if !has_passed(twin) => failed_before += 1,
                (false, _) => suite.failing.push(run),
                (true, Some(twin))
                    if compares_output
                        && has_passed(twin)
                        && output_of(twin)? != output_of(&run)? =>
                {
                    suite.failing.push(run);
                }
                (true, twin) => {
                    unmatched += usize::from(twin.is_none() && compares_output);
                    suite.passing.push(run);
                }
            }
        }
        suite.base = base.into_iter().filter(has_passed).collect();
        if failed_before > 0 {
            let runs = counted(failed_before, "failing run");
            suite.notes.push(format!("left out {runs} whose input fails in the base too"));
        }
        if unmatched > 0 {
            let runs = counted(unmatched, "run");
            suite.notes.push(format!(
                "the output of {runs} was not compared: the base has no run of that input"
            ));
        }
        if suite.failing.is_empty() && have_same_sources(&pairing) {
            return refuse(
                "the two versions are identical in their sources, and no run fails in only one",
            );
        }
        suite.checked(failed_before > 0, compares_output)
    }

    /// The run that a comparison explains, and all its passing runs.
    pub(crate) fn of(comparison: &Comparison) -> Result<Self, Error> {
        let passing = comparison.counted_runs.iter().filter(|it| !it.peer.has_failed);
        let (same, mut other): (Vec<_>, Vec<_>) = passing.partition(|it| it.is_same_build());
        other.retain(|it| it.peer.pairing.builds_differ() && it.peer.pairing.is_one_program());
        let [passing, base] =
            [same, other].map(|runs| Vec::from_iter(runs.iter().map(|it| it.peer.scope.clone())));
        let failing = vec![comparison.failing.scope.clone()];
        Self { base, passing, failing, notes: Vec::new() }.checked(false, false)
    }

    fn checked(mut self, has_old_failures: bool, compared_output: bool) -> Result<Self, Error> {
        if self.failing.is_empty() {
            return refuse(match (has_old_failures, compared_output) {
                (true, _) => {
                    "every run that fails in the new version fails in the base too, so there is no regression to explain"
                }
                (_, true) => {
                    "no run of the new version fails, or writes other output than the base's; record the test that shows the regression"
                }
                _ => {
                    "no run of the new version fails; if the regression is wrong output, add --compare-output"
                }
            });
        }
        if self.base.len() < FEWEST_PASSING_RUNS {
            return refuse(format!(
                "too few passing runs to learn from: the base has {}, and needs {FEWEST_PASSING_RUNS} or more; \
                 record a list of tests with `ttd record --each`, or compare one pair with `ttd diff`",
                self.base.len()
            ));
        }
        if self.passing.is_empty() {
            self.notes.push(
                "the new version has no passing run, so new code has no models, and what was changed \
                 on purpose is reported too"
                    .into(),
            );
        }
        Ok(self)
    }

    /// The first failing run and then the passing ones, as `ttd diff` takes them.
    pub fn words(&self) -> Vec<String> {
        let runs = self.failing.iter().take(1).chain(&self.base).chain(&self.passing);
        runs.map(|it| it.recording.name()).collect()
    }

    pub(super) fn pairing(&self) -> Result<Pairing, Error> {
        pairing_of(&[&self.failing[..], &self.passing].concat(), &self.base)
    }
}

/// A suite may have several test programs, and each may load other libraries.
fn pairing_of(new: &[RunScope], base: &[RunScope]) -> Result<Pairing, Error> {
    let whole = |scopes: &[RunScope]| {
        let programs = parallel::map(scopes, RunProgram::of)?.into_iter();
        programs.reduce(RunProgram::joined).map_or_else(|| refuse("the base has no runs"), Ok)
    };
    Ok(Pairing::new(whole(new)?, whole(base)?))
}

fn check_versions(pairing: &Pairing) -> Result<(), Error> {
    for (side, name) in [(BASE, "the base"), (NEW, "the new version")] {
        let causes = pairing.program(side).binaries.iter().map(|own| own.missing_lines());
        if let Some(cause) = causes.reduce(|first, next| next.and(first)).flatten() {
            return refuse(format!("{name} has no debug info: {cause}"));
        }
    }
    if pairing.builds_differ() {
        return Ok(());
    }
    refuse(
        "the two versions are identical: both traces hold the same binaries; to compare runs of one version, use `ttd diff`",
    )
}

/// Whether both versions were built from the same texts, as far as the traces hold those.
pub fn have_same_sources(pairing: &Pairing) -> bool {
    let [new, base] = [NEW, BASE].map(|side| -> FxHashSet<BlobHash> {
        let program = pairing.program(side);
        let infos =
            program.hashes().into_iter().filter_map(|it| program.recording.trace().debug_info(it));
        infos.flat_map(|info| &info.sources).map(|file| file.contents).collect()
    });
    !new.is_empty() && new == base
}

/// For each new run, the base's run of the same input. Failing that, two lists of one length are
/// taken to be the same tests, whose arguments differ by a path or the like.
fn twins(base: &[RunScope], new: &[RunScope]) -> Result<Vec<Option<usize>>, Error> {
    let (before, after) = (parallel::map(base, input_of)?, parallel::map(new, input_of)?);
    let twin = |(index, input): (usize, &u64)| {
        let in_place = Some(index).filter(|_| before.get(index) == Some(input));
        let is_spare = before.len() == after.len() && !after.contains(&before[index]);
        in_place.or(before.iter().position(|it| it == input)).or(is_spare.then_some(index))
    };
    Ok(after.iter().enumerate().map(twin).collect())
}

/// A digest of the whole run's standard output.
fn output_of(scope: &RunScope) -> Result<u128, Error> {
    let mut digest = twox_hash::XxHash3_128::new();
    let mut add = |stream, bytes: &[u8]| {
        if stream == Stream::Output {
            digest.write(bytes);
        }
        Ok(())
    };
    ttd_replayer::replay(&scope.recording, None, &mut add).map_err(SessionError::from)?;
    Ok(digest.finish_128())
}
