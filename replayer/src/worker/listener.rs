//! Whoever hears of a replay's progress, and may cancel it.
//!
//! Requests are short, so the usual time to cancel is between two of them. But code in a trace
//! could keep its worker from ever answering, so a long wait repeats the last report.

use std::ops::ControlFlow;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::session::{ProgressCallback, ReplayProgress};

#[derive(Default)]
pub struct ProgressListener(Mutex<ListenerState>);

#[derive(Default)]
struct ListenerState {
    callback: Option<ProgressCallback>,
    last: Option<ReplayProgress>,
}

impl ProgressListener {
    fn state(&self) -> MutexGuard<'_, ListenerState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn replace(&self, callback: Option<ProgressCallback>) -> Option<ProgressCallback> {
        std::mem::replace(&mut *self.state(), ListenerState { callback, last: None }).callback
    }

    pub fn report(&self, progress: ReplayProgress) -> ControlFlow<()> {
        let mut state = self.state();
        state.last = Some(progress);
        state.callback.as_mut().map_or(ControlFlow::Continue(()), |callback| callback(progress))
    }

    pub fn repeat(&self) -> ControlFlow<()> {
        let last = self.state().last;
        self.report(last.unwrap_or(ReplayProgress::new(0, 1)))
    }
}
