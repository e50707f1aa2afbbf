//! The flags that commands share for travelling in a run, and the session that they open.

use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use clap::Args;
use ttd_replayer::session::{Progress, Session, SessionError, SessionOptions, When};
use ttd_trace_format::ThreadId;

use crate::terminal::{self, CLEAR_LINE};
use crate::trace_arguments::{CodeOptions, ProcessChoice, images_of_process};

#[derive(Args)]
pub struct TravelOptions {
    #[command(flatten)]
    process: ProcessChoice,
    /// The memory that checkpoints may take, such as 800M or 2G [default: a third of
    /// --memory-limit, at most 4G]
    #[arg(long, value_name = "SIZE", value_parser = crate::size::parse)]
    memory: Option<u64>,
    #[command(flatten)]
    code: CodeOptions,
}

impl TravelOptions {
    /// The run that [`Self::open`] would choose, without its warnings.
    pub fn peek(&self, trace: &Path) -> anyhow::Result<ttd_replayer::recording::Recording> {
        Ok(self.code.library()?.open(trace)?.first_failing().clone())
    }

    /// A session at the start of the chosen process, or of the one that `when` is in.
    pub fn open(&self, trace: &Path, when: Option<&When>) -> anyhow::Result<Session> {
        let recording = self.code.open_one(trace)?;
        let image = match when.and_then(When::image) {
            Some(image) if self.process.process.is_some() => {
                let chosen = images_of_process(&recording, self.process.image(&recording)?);
                ensure!(
                    chosen.contains(&image),
                    "that position is in another process; drop --process"
                );
                image
            }
            Some(image) => image,
            None => self.process.image(&recording)?,
        };
        let options = SessionOptions { memory: self.memory, executable: None };
        let mut session = Session::open(&recording, image, &options)?;
        if io::stderr().is_terminal() {
            session.on_progress(Some(Box::new(progress_line())));
        }
        Ok(session)
    }
}

/// The thread that `--thread` means: its number in order of creation, or its id.
pub fn choose_thread(session: &Session, wanted: Option<u32>) -> anyhow::Result<Option<ThreadId>> {
    let Some(wanted) = wanted else { return Ok(None) };
    let threads = session.all_threads();
    let numbered = (wanted as usize).checked_sub(1).and_then(|index| threads.get(index));
    let thread = numbered.or_else(|| threads.iter().find(|thread| thread.0 == wanted));
    thread.map(|&thread| Some(thread)).ok_or_else(|| match threads.len() {
        1 => anyhow!("there is no thread {wanted}; the process had only thread 1"),
        count => anyhow!("there is no thread {wanted}; the process had 1 to {count}"),
    })
}

pub fn thread_number(session: &Session, thread: ThreadId) -> usize {
    session.all_threads().iter().position(|&known| known == thread).map_or(0, |index| index + 1)
}

/// The exit status for the outcome of a command. Unlike other errors, one in an expression takes
/// several lines, to point at its bad part.
pub fn conclude(outcome: anyhow::Result<()>) -> anyhow::Result<u8> {
    clear_progress();
    let Err(error) = outcome else { return Ok(0) };
    let Some(bad @ SessionError::Expression { .. }) = error.downcast_ref() else {
        return Err(error);
    };
    let message = bad.to_string();
    let mut lines = message.lines();
    terminal::error(lines.next().unwrap_or_default());
    for line in lines {
        let _ = writeln!(io::stderr(), "{}", ttd_text::printable(line));
    }
    Ok(crate::TROUBLE)
}

static PROGRESS_IS_SHOWN: AtomicBool = AtomicBool::new(false);

pub fn progress_line() -> impl FnMut(Progress) -> ControlFlow<()> + Send {
    const PATIENCE: Duration = Duration::from_millis(500);
    const REFRESH: Duration = Duration::from_millis(100);
    let mut due = Instant::now() + PATIENCE;
    move |Progress { done, total, .. }| {
        if Instant::now() >= due {
            due = Instant::now() + REFRESH;
            PROGRESS_IS_SHOWN.store(true, Ordering::Relaxed);
            let percent = 100.0 * done as f64 / total.max(1) as f64;
            let _ = write!(io::stderr(), "{CLEAR_LINE}ttd: replaying, at {percent:.0}% of the run");
        }
        ControlFlow::Continue(())
    }
}

/// Call before printing anything.
pub fn clear_progress() {
    if PROGRESS_IS_SHOWN.swap(false, Ordering::Relaxed) {
        let _ = write!(io::stderr(), "{CLEAR_LINE}");
    }
}
