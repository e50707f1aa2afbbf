//! Whatever may take longer than a frame is a [`Task`]: it runs on another thread, says how far it
//! has got, and stops when it is cancelled or its answer is no longer wanted.

use std::ops::ControlFlow;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use ttd_text::printable;
use ttd_replayer::session::Progress;

/// Why a task has no answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trouble {
    Cancelled,
    /// One line, safe to print.
    Failed(String),
}

impl<E: std::error::Error> From<E> for Trouble {
    fn from(error: E) -> Self {
        Self::failed(error.to_string())
    }
}

impl Trouble {
    pub fn failed(message: impl AsRef<str>) -> Self {
        Self::Failed(printable(message.as_ref().lines().next().unwrap_or_default()).into())
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Cancelled => "Cancelled.",
            Self::Failed(message) => message,
        }
    }
}

pub type Outcome<T> = Result<T, Trouble>;
pub type ThreadJob<S> = Box<dyn FnOnce(&mut S) + Send>;

/// What both threads know of a task.
pub struct Job {
    pub label: String,
    started: Instant,
    is_cancelled: AtomicBool,
    is_finished: AtomicBool,
    /// The bits of a fraction, or of a NaN until there is a report.
    fraction: AtomicU32,
    /// An analysis does not report: it is asked.
    analysis: OnceLock<ttd_analysis::Progress>,
}

impl Job {
    pub fn report(&self, Progress { done, total, .. }: Progress) -> ControlFlow<()> {
        self.fraction.store((done as f32 / total.max(1) as f32).to_bits(), Ordering::Relaxed);
        if self.is_cancelled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// To hand to an analysis.
    pub fn progress(&self) -> &ttd_analysis::Progress {
        let progress = self.analysis.get_or_init(Default::default);
        if self.is_cancelled() {
            progress.cancel();
        }
        progress
    }

    pub fn fraction(&self) -> Option<f32> {
        let reported = f32::from_bits(self.fraction.load(Ordering::Relaxed));
        let asked = self.analysis.get().map(|progress| progress.fraction());
        Some(asked.unwrap_or(reported)).filter(|it| !it.is_nan())
    }

    /// What it is doing now.
    pub fn activity(&self) -> String {
        let stage = self.analysis.get().map(|progress| progress.stage().to_string());
        stage.map_or(self.label.clone(), |stage| stage[..1].to_uppercase() + &stage[1..])
    }

    pub fn age(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::SeqCst);
        self.analysis.get().inspect(|progress| progress.cancel());
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::SeqCst)
    }
}

/// Dropping it cancels the work.
pub struct Task<T> {
    pub job: Arc<Job>,
    answer: Receiver<Outcome<T>>,
}

impl<T> Task<T> {
    /// The answer, once.
    pub fn poll(&self) -> Option<Outcome<T>> {
        match self.answer.try_recv() {
            _ if self.job.is_cancelled() => Some(Err(Trouble::Cancelled)),
            Ok(outcome) => Some(outcome),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => Some(Err(Trouble::Cancelled)),
        }
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.job.cancel();
    }
}

/// All the tasks of a window. Clones share them.
#[derive(Clone)]
pub struct Work {
    context: egui::Context,
    jobs: Arc<Mutex<Vec<Arc<Job>>>>,
}

impl Work {
    pub fn new(context: &egui::Context) -> Self {
        Self { context: context.clone(), jobs: Arc::default() }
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
        work: impl FnOnce(&mut S, &Arc<Job>) -> Outcome<T> + Send + 'static,
    ) -> (Task<T>, ThreadJob<S>) {
        let (is_cancelled, is_finished, analysis) = Default::default();
        let (started, fraction) = (Instant::now(), f32::NAN.to_bits().into());
        let job = Arc::new(Job { label, started, is_cancelled, is_finished, fraction, analysis });
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner).push(job.clone());
        let (sender, answer) = mpsc::channel();
        let (task, context) = (Task { job: job.clone(), answer }, self.context.clone());
        let run = move |state: &mut S| {
            if !job.is_cancelled() {
                let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(state, &job)));
                let bug = |_| Err(Trouble::failed("a bug in ttd stopped this; please report it"));
                let _ = sender.send(outcome.unwrap_or_else(bug));
            }
            job.is_finished.store(true, Ordering::Release);
            context.request_repaint();
        };
        (task, Box::new(run))
    }

    /// On a thread of its own. `label` is a phrase such as "Reading the output".
    pub fn start<T: Send + 'static>(
        &self,
        label: impl Into<String>,
        work: impl FnOnce(&Arc<Job>) -> Outcome<T> + Send + 'static,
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
    Failed(Trouble),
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

    /// The answer, or else its excuse.
    pub fn answer(&self) -> Result<&T, String> {
        self.get().ok_or_else(|| self.excuse().unwrap_or_default())
    }

    /// What to show in place of an answer that was asked for.
    pub fn excuse(&self) -> Option<String> {
        match self {
            Self::Waiting(task) => Some(format!("{}…", task.job.label)),
            Self::Failed(trouble) => Some(trouble.text().into()),
            Self::Unasked | Self::Ready(_) => None,
        }
    }
}
