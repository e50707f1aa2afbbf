//! Gives the runs on a command line their roles.

use std::path::Path;

use ttd_replayer::recording::{Library, Recording};
use ttd_trace_format::Verdict;

use crate::Error;

/// At least one of each, unless calls are compared. The first failing run is the one to explain.
#[derive(Clone)]
pub struct Runs {
    pub(crate) failing: Vec<Recording>,
    pub(crate) passing: Vec<Recording>,
}

/// Each run that the words name, in their order, with its role.
///
/// A single run is failing if it comes first and passing otherwise, whatever its exit status, since
/// wrong output often exits 0. The runs of a collection keep their recorded verdicts.
pub fn roles(
    library: &Library,
    words: &[impl AsRef<Path>],
) -> Result<Vec<(Recording, Verdict)>, Error> {
    let mut runs: Vec<(Recording, Verdict)> = Vec::new();
    for (index, word) in words.iter().enumerate() {
        let opened = library.open(word.as_ref())?;
        let earlier = runs.len();
        for run in opened.runs() {
            // `runs.ttd:3 runs.ttd` names the third run twice, and means it once.
            let is_same = |(other, _): &(Recording, _)| {
                (other.path(), other.run_index()) == (run.path(), run.run_index())
            };
            let role = match opened.is_collection() {
                true if runs[..earlier].iter().any(is_same) => continue,
                true => run.run().verdict(),
                false if index == 0 => Verdict::Fail,
                false => Verdict::Pass,
            };
            runs.push((run.clone(), role));
        }
    }
    Ok(runs)
}

impl Runs {
    /// Gives them their [`roles`].
    pub fn open(library: &Library, words: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let (mut failing, mut passing) = (Vec::new(), Vec::new());
        for (run, role) in roles(library, words)? {
            if role == Verdict::Fail { &mut failing } else { &mut passing }.push(run);
        }
        match (failing.first(), passing.first()) {
            (Some(_), Some(_)) => Ok(Self { failing, passing }),
            (None, Some(run)) => Err(Error::Incomparable(format!(
                "none of these runs failed; name the one to explain first, as in `{}`",
                run.name()
            ))),
            (_, None) => Err(Error::Incomparable(
                "there is no passing run to compare with; record one, and name it after the \
                 failing run"
                    .into(),
            )),
        }
    }

    /// For comparing two calls, which needs no other run.
    pub fn alone(run: Recording) -> Self {
        Self { failing: vec![run], passing: Vec::new() }
    }

    /// The failing runs, then the passing ones.
    pub fn all(&self) -> impl Iterator<Item = &Recording> {
        self.failing.iter().chain(&self.passing)
    }

    /// The name of the failing run's program, if that is an interpreter with no debug info.
    pub fn interpreter(&self, process: Option<&str>) -> Option<String> {
        let run = self.failing.first()?;
        let image = run.choose_image(process).ok().filter(|&it| run.is_bare_interpreter(it))?;
        Some(run.program_name(image))
    }

    /// What the user should know before trusting a comparison, each thing once.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<String> = self.all().flat_map(Recording::warnings).collect();
        warnings.dedup();
        warnings
    }
}
