//! Says on standard error how far long work has got.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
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

fn watch<T>(
    mut wait: Duration,
    interval: Duration,
    show: fn(String),
    work: impl FnOnce(&Progress) -> T,
) -> T {
    let (progress, (finish, finished)) = (&Progress::default(), mpsc::channel::<()>());
    thread::scope(|scope| {
        scope.spawn(move || {
            while finished.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                match (progress.stage(), progress.fraction()) {
                    (Stage::Starting, _) => {}
                    (stage, None) => show(stage.to_string()),
                    (Stage::Replaying, Some(part)) => {
                        show(format!("replaying, at {:.0}% of the run", 100.0 * part))
                    }
                    (stage, Some(part)) => show(format!("{stage}, {:.0}%", 100.0 * part)),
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
