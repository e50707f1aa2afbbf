//! A [`Task`] is work that a front end must not wait for. It runs on another thread, says how far it
//! has got, and stops when it is cancelled or its answer is no longer wanted.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use ttd_analysis::{Progress, Stage};

/// Why a task has no answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TaskError {
    Cancelled,
    /// One line, unless it was made [`Self::in_full`].
    Failed(String),
}

impl<E: std::error::Error> From<E> for TaskError {
    fn from(error: E) -> Self {
        Self::failed(error.to_string())
    }
}

impl TaskError {
    pub fn failed(message: impl AsRef<str>) -> Self {
        Self::Failed(message.as_ref().lines().next().unwrap_or_default().into())
    }

    /// With all its lines and causes, for where there is room.
    pub fn in_full(error: anyhow::Error) -> Self {
        Self::Failed(format!("{error:#}"))
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Cancelled => "Cancelled.",
            Self::Failed(message) => message,
        }
    }
}

/// What is shown in place of an answer.
#[derive(Default)]
pub struct Placeholder {
    pub text: String,
    /// The work was cancelled, and so can be started again.
    pub is_cancelled: bool,
}

impl<T: Into<String>> From<T> for Placeholder {
    fn from(text: T) -> Self {
        Self { text: text.into(), is_cancelled: false }
    }
}

pub type TaskResult<T> = Result<T, TaskError>;
pub type ThreadJob<S> = Box<dyn FnOnce(&mut S) + Send>;

/// What both threads know of a task.
pub struct Job {
    pub label: String,
    started: Instant,
    is_finished: AtomicBool,
    progress: Progress,
}

impl Job {
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// What it is doing now.
    pub fn activity(&self) -> String {
        match self.progress.stage() {
            Stage::Starting | Stage::Replaying | Stage::FollowingBack => self.label.clone(),
            stage => {
                let text = stage.to_string();
                text.chars()
                    .take(1)
                    .flat_map(char::to_uppercase)
                    .chain(text.chars().skip(1))
                    .collect()
            }
        }
    }

    pub fn age(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn cancel(&self) {
        self.progress.cancel();
    }

    pub fn is_cancelled(&self) -> bool {
        self.progress.is_cancelled()
    }
}

/// Dropping it cancels the work.
pub struct Task<T> {
    pub job: Arc<Job>,
    answer: Receiver<TaskResult<T>>,
}

impl<T> Task<T> {
    /// The answer, once.
    pub fn poll(&self) -> Option<TaskResult<T>> {
        match self.answer.try_recv() {
            _ if self.job.is_cancelled() => Some(Err(TaskError::Cancelled)),
            Ok(outcome) => Some(outcome),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => Some(Err(TaskError::Cancelled)),
        }
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.job.cancel();
    }
}

/// All the tasks of a front end. Clones share them.
#[derive(Clone)]
pub struct Work {
    on_finish: Arc<dyn Fn() + Send + Sync>,
    jobs: Arc<Mutex<Vec<Arc<Job>>>>,
}

impl Work {
    /// `on_finish` is called whenever a task ends, on that task's thread.
    pub fn new(on_finish: impl Fn() + Send + Sync + 'static) -> Self {
        Self { on_finish: Arc::new(on_finish), jobs: Arc::default() }
    }

    /// Oldest first.
    pub fn running(&self) -> Vec<Arc<Job>> {
        let mut jobs = self.jobs.lock().unwrap_or_else(PoisonError::into_inner);
        jobs.retain(|job| !job.is_cancelled() && !job.is_finished.load(Ordering::Acquire));
        jobs.clone()
    }

    /// A task, and the closure that does it on whichever thread calls it with an `S`.
    pub fn prepare<S: 'static, T: Send + 'static>(
        &self,
        label: String,
        work: impl FnOnce(&mut S, &Arc<Job>) -> TaskResult<T> + Send + 'static,
    ) -> (Task<T>, ThreadJob<S>) {
        let (is_finished, progress) = Default::default();
        let job = Arc::new(Job { label, started: Instant::now(), is_finished, progress });
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner).push(job.clone());
        let (sender, answer) = mpsc::channel();
        let (task, on_finish) = (Task { job: job.clone(), answer }, self.on_finish.clone());
        let run = move |state: &mut S| {
            if !job.is_cancelled() {
                let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(state, &job)));
                let bug = |_| Err(TaskError::failed("a bug in ttd stopped this; please report it"));
                let _ = sender.send(outcome.unwrap_or_else(bug));
            }
            job.is_finished.store(true, Ordering::Release);
            on_finish();
        };
        (task, Box::new(run))
    }

    /// On a thread of its own. `label` is a phrase such as "Reading the output".
    pub fn start<T: Send + 'static>(
        &self,
        label: impl Into<String>,
        work: impl FnOnce(&Arc<Job>) -> TaskResult<T> + Send + 'static,
    ) -> Task<T> {
        let (task, run) = self.prepare(label.into(), |(), job| work(job));
        std::thread::spawn(move || run(&mut ()));
        task
    }
}

/// A place for an answer that is asked for once and then kept.
#[derive(Default)]
pub enum Fetch<T> {
    #[default]
    Unasked,
    Waiting(Task<T>),
    Ready(T),
    Failed(TaskError),
}

impl<T> Fetch<T> {
    /// True if the answer, or the trouble, has just come.
    pub fn poll(&mut self) -> bool {
        let Self::Waiting(task) = self else { return false };
        let Some(outcome) = task.poll() else { return false };
        *self = outcome.map_or_else(Self::Failed, Self::Ready);
        true
    }

    pub fn ask_once(&mut self, start: impl FnOnce() -> Task<T>) {
        if let Self::Unasked = self {
            *self = Self::Waiting(start());
        }
    }

    /// Ends the work if it is under way, and lets the question be asked again.
    pub fn cancel(&mut self) {
        if let Self::Waiting(_) = self {
            *self = Self::Unasked;
        }
    }

    /// Lets a question that failed, or was cancelled, be asked again.
    pub fn retry(&mut self) {
        if let Self::Failed(_) = self {
            *self = Self::Unasked;
        }
    }

    pub fn is_over(&self) -> bool {
        matches!(self, Self::Ready(_) | Self::Failed(_))
    }

    pub fn get(&self) -> Option<&T> {
        match self {
            Self::Ready(answer) => Some(answer),
            _ => None,
        }
    }

    /// The answer, or else its placeholder.
    pub fn answer(&self) -> Result<&T, Placeholder> {
        self.get().ok_or_else(|| self.placeholder().unwrap_or_default())
    }

    /// What to show in place of an answer that was asked for.
    pub fn placeholder(&self) -> Option<Placeholder> {
        match self {
            Self::Waiting(task) => Some(format!("{}…", task.job.label).into()),
            Self::Failed(trouble) => Some(Placeholder {
                text: trouble.text().into(),
                is_cancelled: *trouble == TaskError::Cancelled,
            }),
            Self::Unasked | Self::Ready(_) => None,
        }
    }
}
