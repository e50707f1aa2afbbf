//! How far any long work has got, and the way to stop it.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use ttd_replayer::session::{ProgressCallback, Session};

use crate::Error;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Starting,
    /// Work that says in its own words what it is doing, and has no measure.
    Other(String),
    Replaying,
    FollowingBack,
    Opening,
    Counting,
    Decoding,
    Aligning,
    Writes,
    Values,
    Ranking,
    Experimenting,
    Selecting,
    Monitoring,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Starting => "starting",
            Self::Other(activity) => activity,
            Self::Replaying => "replaying",
            Self::FollowingBack => "following it back through the run",
            Self::Opening => "reading the programs",
            Self::Counting => "finding the nearest run",
            Self::Decoding => "following both runs",
            Self::Aligning => "aligning the runs",
            Self::Writes => "comparing what they wrote",
            Self::Values => "comparing values",
            Self::Ranking => "ranking suspects",
            Self::Experimenting => "trying changes to the failing run",
            Self::Selecting => "finding what to monitor",
            Self::Monitoring => "monitoring the runs",
        })
    }
}

/// Clones share one state, so one thread can watch while another works.
#[derive(Clone, Default)]
pub struct Progress(Arc<ProgressState>);

#[derive(Default)]
struct ProgressState {
    stage: Mutex<Stage>,
    done: AtomicU64,
    total: AtomicU64,
    is_cancelled: AtomicBool,
}

impl Progress {
    pub fn stage(&self) -> Stage {
        self.0.stage.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Of the present stage, from 0 to 1. `None` if it has no measure.
    pub fn fraction(&self) -> Option<f32> {
        let (done, total) = (self.0.done.load(Relaxed), self.0.total.load(Relaxed));
        (total > 0).then(|| (done as f32 / total as f32).min(1.0))
    }

    /// `activity` is a phrase such as "building save 7".
    pub fn announce(&self, activity: impl Into<String>) {
        self.begin(Stage::Other(activity.into()), 0);
    }

    /// Takes a replay's report as that of the whole work, and says whether to go on.
    pub fn report_replay(&self, replay: ttd_replayer::session::ReplayProgress) -> ControlFlow<()> {
        let stage = if replay.counts_back { Stage::FollowingBack } else { Stage::Replaying };
        *self.0.stage.lock().unwrap_or_else(PoisonError::into_inner) = stage;
        self.0.done.store(replay.done, Relaxed);
        self.0.total.store(replay.total, Relaxed);
        if self.is_cancelled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// For a session whose replay is the whole work.
    pub fn replay_reporter(&self) -> ProgressCallback {
        let progress = self.clone();
        Box::new(move |replay| progress.report_replay(replay))
    }

    /// The work soon ends with [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Relaxed)
    }

    /// Has the session end its work too when this is cancelled.
    pub(crate) fn cancel_with(&self, session: &mut Session) {
        session.on_progress(Some(self.callback()));
    }

    /// It cancels a replay when this is cancelled.
    pub(crate) fn callback(&self) -> ProgressCallback {
        let progress = self.clone();
        Box::new(move |_| match progress.is_cancelled() {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        })
    }

    pub(crate) fn begin(&self, stage: Stage, total: u64) {
        // The words of any other stage may quote a command.
        if !matches!(stage, Stage::Other(_)) {
            log::info!("stage: {stage}");
        }
        self.0.done.store(0, Relaxed);
        self.0.total.store(total, Relaxed);
        *self.0.stage.lock().unwrap_or_else(PoisonError::into_inner) = stage;
    }

    pub(crate) fn advance(&self, done: u64) -> Result<(), Error> {
        self.0.done.fetch_add(done, Relaxed);
        if self.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }
}
