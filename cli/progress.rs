//! Says on standard error how far long work has got.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use ttd_analysis::Stage;
use ttd_debugger::Progress;
use ttd_text::Untrusted;

use crate::terminal;

const PATIENCE: Duration = Duration::from_millis(500);
const REFRESH: Duration = Duration::from_millis(100);
/// A log gets a line this often.
const LOG_INTERVAL: Duration = Duration::from_secs(4);

/// The line on the terminal, while there is one.
static LINE: Mutex<Option<ProgressBar>> = Mutex::new(None);

fn line() -> MutexGuard<'static, Option<ProgressBar>> {
    LINE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes the line off the terminal, and keeps it off while `print` runs.
pub fn hidden_during<T>(print: impl FnOnce() -> T) -> T {
    let mut line = line();
    line.take().inspect(ProgressBar::finish_and_clear);
    print()
}

/// For a process that is about to die. A thread that is printing may never finish.
pub fn hide_without_waiting() {
    if let Ok(mut line) = LINE.try_lock() {
        line.take().inspect(ProgressBar::finish_and_clear);
    }
}

/// On a terminal only.
pub fn show_during<T>(work: impl FnOnce(&Progress) -> T) -> T {
    match io::stderr().is_terminal() {
        true => watch(PATIENCE, REFRESH, draw, work),
        false => work(&Progress::default()),
    }
}

/// As [`show_during`], but a log gets a line now and then too.
pub fn show_or_log_during<T>(work: impl FnOnce(&Progress) -> T) -> T {
    match io::stderr().is_terminal() {
        true => show_during(work),
        false => watch(LOG_INTERVAL, LOG_INTERVAL, terminal::note, work),
    }
}

fn draw(text: String) {
    let style = || ProgressStyle::with_template("ttd: {wide_msg}");
    let new =
        || ProgressBar::no_length().with_style(style().unwrap_or(ProgressStyle::default_spinner()));
    line().get_or_insert_with(new).set_message(Untrusted::from(&text).to_string());
}

/// Where and when the present stage was first seen.
#[derive(Default)]
struct Estimate(Option<(Stage, f32, Instant)>);

impl Estimate {
    /// By its pace so far. `None` until it has had a second.
    fn time_left(&mut self, stage: &Stage, part: f32, now: Instant) -> Option<Duration> {
        self.0.take_if(|(known, first, _)| known != stage || *first > part);
        let (_, first, since) = self.0.get_or_insert_with(|| (stage.clone(), part, now));
        let seconds = Some((now - *since).as_secs_f32()).filter(|seconds| *seconds >= 1.0)?;
        Duration::try_from_secs_f32(seconds * (1.0 - part) / (part - *first)).ok()
    }
}

fn watch<T>(
    mut wait: Duration,
    interval: Duration,
    show: fn(String),
    work: impl FnOnce(&Progress) -> T,
) -> T {
    let (progress, (finish, finished)) = (&Progress::default(), mpsc::channel::<()>());
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut estimate = Estimate::default();
            while finished.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                let (stage, part) = (progress.stage(), progress.fraction());
                let left = part.and_then(|part| estimate.time_left(&stage, part, Instant::now()));
                let left = |what| {
                    left.map(|it| format!(", about {} {what}", HumanDuration(it)))
                        .unwrap_or_default()
                };
                match (stage, part.map(|part| 100.0 * part)) {
                    (Stage::Starting, _) => {}
                    (stage, None) => show(stage.to_string()),
                    (Stage::Replaying, Some(percent)) => show(format!(
                        "replaying, at {percent:.0}% of the run{}",
                        left("from its end")
                    )),
                    (stage, Some(percent)) => {
                        show(format!("{stage}, {percent:.0}%{}", left("left")))
                    }
                }
                wait = interval;
            }
            hidden_during(|| ());
        });
        // The watcher ends when this is dropped.
        let _finish = finish;
        work(progress)
    })
}
