//! The thread that owns a run's [`Session`].
//!
//! Each session job says where the cursor should be, so none depends on another: one can be cancelled
//! at any point, and a session whose worker died is simply opened again. With nothing to do, the
//! thread replays ahead, which leaves the checkpoints that make later moves quick.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use ttd_replayer::ReplayError;
use ttd_replayer::recording::Recording;
use ttd_replayer::session::{Session, SessionError, SessionOptions};
use ttd_trace_format::ImageId;

use crate::task::{Job, Task, TaskError, Work};

const PAUSE_BEFORE_EXPLORING: Duration = Duration::from_millis(300);

type SessionJob = crate::task::ThreadJob<SessionState>;

/// Dropping it ends the thread, and so the workers.
pub struct SessionThread {
    work: Work,
    session_jobs: Sender<SessionJob>,
    _presence: Arc<()>,
}

struct SessionState {
    recording: Recording,
    image: ImageId,
    session: Option<Session>,
    has_explored: bool,
}

impl SessionThread {
    pub fn new(work: &Work, recording: &Recording, image: ImageId) -> Self {
        let (session_jobs, queue) = mpsc::channel::<SessionJob>();
        let presence = Arc::new(());
        let (others, owner) = (work.clone(), Arc::downgrade(&presence));
        let is_free = move || others.running().is_empty() && owner.strong_count() > 0;
        let recording = recording.clone();
        std::thread::spawn(move || {
            let mut session_state =
                SessionState { recording, image, session: None, has_explored: false };
            loop {
                match queue.recv_timeout(PAUSE_BEFORE_EXPLORING) {
                    Ok(session_job) => session_job(&mut session_state),
                    Err(RecvTimeoutError::Timeout) => session_state.explore_while(is_free.clone()),
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        });
        Self { work: work.clone(), session_jobs, _presence: presence }
    }

    pub fn ask<T: Send + 'static>(
        &self,
        label: impl Into<String>,
        session_job: impl FnOnce(&mut Session, &Arc<Job>) -> Result<T, SessionError> + Send + 'static,
    ) -> Task<T> {
        let session_job = |session: &mut Session, job: &Arc<Job>| Ok(session_job(session, job)?);
        self.send(label.into(), session_job, |error| TaskError::failed(error.to_string()))
    }

    fn send<T: Send + 'static>(
        &self,
        label: String,
        session_job: impl FnOnce(&mut Session, &Arc<Job>) -> anyhow::Result<T> + Send + 'static,
        describe: fn(anyhow::Error) -> TaskError,
    ) -> Task<T> {
        let (task, run) = self.work.prepare(label, move |session_state: &mut SessionState, job| {
            let mut session = match session_state.session.take() {
                Some(session) => session,
                None => {
                    session_state.has_explored = false;
                    Session::open(
                        &session_state.recording,
                        session_state.image,
                        &SessionOptions::default(),
                    )?
                }
            };
            session.on_progress(Some(job.progress().replay_reporter()));
            let result = session_job(&mut session, job);
            if let Some(SessionError::Replay(
                lost @ (ReplayError::Worker(_) | ReplayError::Abandoned),
            )) = result.as_ref().err().and_then(|error| error.downcast_ref())
            {
                return Err(TaskError::failed(format!("{lost}. The next move starts a new one")));
            }
            session_state.session = Some(session);
            result.map_err(describe)
        });
        // If the thread has gone, the task says so when it is polled.
        let _ = self.session_jobs.send(run);
        task
    }

    /// As [`Self::ask`], for work whose failure is shown with all its lines.
    pub fn ask_in_full<T: Send + 'static>(
        &self,
        label: impl Into<String>,
        session_job: impl FnOnce(&mut Session, &Arc<Job>) -> anyhow::Result<T> + Send + 'static,
    ) -> Task<T> {
        self.send(label.into(), session_job, TaskError::in_full)
    }
}

impl SessionState {
    fn explore_while(&mut self, is_free: impl Fn() -> bool + Send + 'static) {
        let Some(session) = self.session.as_mut().filter(|_| !self.has_explored && is_free())
        else {
            return;
        };
        session.on_progress(Some(Box::new(move |_| match is_free() {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        })));
        // Any other trouble is met again, and reported, by the move that needs that stretch.
        match session.replay_mut().explore() {
            Err(SessionError::Cancelled) => {}
            Err(SessionError::Replay(ReplayError::Abandoned)) => self.session = None,
            _ => self.has_explored = true,
        }
    }
}
