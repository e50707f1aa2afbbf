//! The thread that owns a run's [`Session`].
//!
//! Each errand says where the cursor should be, so none depends on another: one can be cancelled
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

use crate::work::{Job, Task, Trouble, Work};

const PAUSE_BEFORE_EXPLORING: Duration = Duration::from_millis(300);

type Errand = crate::work::Chore<Cockpit>;

/// Dropping it ends the thread, and so the workers.
pub struct Pilot {
    work: Work,
    errands: Sender<Errand>,
    _presence: Arc<()>,
}

struct Cockpit {
    recording: Recording,
    image: ImageId,
    session: Option<Session>,
    has_explored: bool,
}

impl Pilot {
    pub fn new(work: &Work, recording: &Recording, image: ImageId) -> Self {
        let (errands, queue) = mpsc::channel::<Errand>();
        let presence = Arc::new(());
        let (others, owner) = (work.clone(), Arc::downgrade(&presence));
        let is_free = move || others.running().is_empty() && owner.strong_count() > 0;
        let recording = recording.clone();
        std::thread::spawn(move || {
            let mut cockpit = Cockpit { recording, image, session: None, has_explored: false };
            loop {
                match queue.recv_timeout(PAUSE_BEFORE_EXPLORING) {
                    Ok(errand) => errand(&mut cockpit),
                    Err(RecvTimeoutError::Timeout) => cockpit.explore_while(is_free.clone()),
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        });
        Self { work: work.clone(), errands, _presence: presence }
    }

    pub fn ask<T: Send + 'static>(
        &self,
        label: impl Into<String>,
        errand: impl FnOnce(&mut Session, &Arc<Job>) -> Result<T, SessionError> + Send + 'static,
    ) -> Task<T> {
        let (task, run) = self.work.prepare(label.into(), |cockpit: &mut Cockpit, job| {
            let mut session = match cockpit.session.take() {
                Some(session) => session,
                None => {
                    cockpit.has_explored = false;
                    Session::open(&cockpit.recording, cockpit.image, &SessionOptions::default())?
                }
            };
            let listener = job.clone();
            session.on_progress(Some(Box::new(move |progress| listener.report(progress))));
            match errand(&mut session, job) {
                Err(SessionError::Replay(
                    lost @ (ReplayError::Worker(_) | ReplayError::Abandoned),
                )) => Err(Trouble::failed(format!("{lost}. The next move starts a new one"))),
                result => {
                    cockpit.session = Some(session);
                    Ok(result?)
                }
            }
        });
        // If the thread has gone, the task says so when it is polled.
        let _ = self.errands.send(run);
        task
    }
}

impl Cockpit {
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
        match session.explore() {
            Err(SessionError::Cancelled) => {}
            Err(SessionError::Replay(ReplayError::Abandoned)) => self.session = None,
            _ => self.has_explored = true,
        }
    }
}
