//! From the names of traces, and what the user chose in them, to runs and sessions.

use std::path::PathBuf;

use ttd_analysis::{Comparison, ComparisonOptions, Error, Progress, Runs, Side};
use ttd_replayer::recording::{self, Library, Recording};
use ttd_replayer::session::{Session, SessionError, SessionOptions, When};
use ttd_trace_format::{ImageId, Verdict};

/// What there is to debug in some traces.
pub enum OpenedRuns {
    /// Aligned, with nothing else compared yet.
    Pair(Box<Comparison>),
    One(Recording, ImageId),
}

impl OpenedRuns {
    /// `traces` are as `ttd diff` takes them. If they hold nothing to compare with, or if
    /// `only_failing` is set, the first failing run is opened alone. Also returns the warnings.
    pub fn open(
        library: &Library,
        traces: &[PathBuf],
        options: &ComparisonOptions,
        only_failing: bool,
        progress: &Progress,
    ) -> Result<(Self, Vec<String>), Error> {
        let first =
            library.open(traces.first().ok_or(Error::Incomparable("give a trace".into()))?)?;
        let runs = match Runs::open(library, traces) {
            _ if only_failing => None,
            _ if options.call.is_some() => Some(Runs::alone(first.first_failing().clone())),
            Err(Error::Incomparable(_)) => None,
            runs => Some(runs?),
        };
        if let Some(runs) = runs {
            let comparison = Comparison::align(&runs, options, progress)?;
            let warnings = [runs.warnings(), comparison.warnings.clone()].concat();
            return Ok((Self::Pair(comparison.into()), warnings));
        }
        let run = first.first_failing();
        let mut warnings = run.warnings();
        if !only_failing && (first.is_collection() || traces.len() > 1) {
            warnings.push("these runs all failed or all passed, so only one is shown".into());
        }
        Ok((Self::One(run.clone(), run.choose_image(options.process.as_deref())?), warnings))
    }

    /// By side.
    pub fn images(&self) -> Vec<(Recording, ImageId)> {
        match self {
            Self::One(run, image) => vec![(run.clone(), *image)],
            Self::Pair(comparison) => {
                let subjects = Side::BOTH.map(|side| comparison.subject(side));
                subjects.map(|it| (it.recording.clone(), it.image)).into()
            }
        }
    }
}

/// For traces that were given in no order.
pub fn failing_first(library: &Library, traces: &[PathBuf]) -> Vec<PathBuf> {
    let has_passed = |it: recording::NamedRuns| it.first_failing().run().verdict() == Verdict::Pass;
    let mut traces = traces.to_vec();
    traces.sort_by_cached_key(|path| library.open(path).is_ok_and(has_passed));
    traces
}

/// The user's choice of a process or a thread cannot be met.
#[derive(Debug, thiserror::Error)]
pub enum ChoiceError {
    #[error("that position is in another process; drop --process")]
    OtherProcess,
    #[error("there is no thread {wanted}; the process had {}", if *count == 1 { "only thread 1".into() } else { format!("1 to {count}") })]
    Thread { wanted: u32, count: usize },
    #[error(transparent)]
    Recording(#[from] ttd_replayer::recording::Error),
    #[error(transparent)]
    Session(#[from] SessionError),
}

/// A session at the start of `process`: a number, an id or a program's name. Without one it is in
/// the process that `when` names, or else in the one that commands choose by default.
pub fn open_session(
    recording: &Recording,
    process: Option<&str>,
    when: Option<&When>,
    options: &SessionOptions,
) -> Result<Session, ChoiceError> {
    Ok(Session::open(recording, choose_image(recording, process, when)?, options)?)
}

/// The image that [`open_session`] opens.
pub fn choose_image(
    recording: &Recording,
    process: Option<&str>,
    when: Option<&When>,
) -> Result<ImageId, ChoiceError> {
    match (when.and_then(When::image), process) {
        (Some(image), None) => Ok(image),
        (Some(image), Some(_)) => {
            let chosen = recording.images_of_process(recording.choose_image(process)?);
            chosen.contains(&image).then_some(image).ok_or(ChoiceError::OtherProcess)
        }
        (None, _) => Ok(recording.choose_image(process)?),
    }
}
