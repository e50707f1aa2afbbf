//! Says on standard error how far a long comparison has got.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use ttd_analysis::Progress;

use crate::terminal::CLEAR_LINE;

const PATIENCE: Duration = Duration::from_millis(500);
const REFRESH: Duration = Duration::from_millis(100);
/// A log gets a line this often.
const LOG_INTERVAL: Duration = Duration::from_secs(4);

pub fn show_during<T>(work: impl FnOnce(&Progress) -> T) -> T {
    let (progress, (finish, finished)) = (&Progress::default(), mpsc::channel::<()>());
    let (is_terminal, mut is_shown) = (io::stderr().is_terminal(), false);
    let (mut wait, interval) =
        if is_terminal { (PATIENCE, REFRESH) } else { (LOG_INTERVAL, LOG_INTERVAL) };
    let (before, after) = if is_terminal { (CLEAR_LINE, "") } else { ("", "\n") };
    thread::scope(|scope| {
        scope.spawn(move || {
            while finished.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                let (stage, percent) = (progress.stage(), 100.0 * progress.fraction());
                let _ = write!(io::stderr(), "{before}ttd: {stage}, {percent:.0}%{after}");
                (wait, is_shown) = (interval, true);
            }
            if is_shown {
                let _ = write!(io::stderr(), "{before}");
            }
        });
        // The watcher ends when this is dropped.
        let _finish = finish;
        work(progress)
    })
}
