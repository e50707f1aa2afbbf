//! Finding a history and bringing its judgements up to date.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use clap::Args;
use ttd_history::{Judge, Progress, Store};

use crate::terminal;

#[derive(Args)]
pub struct Source {
    /// A project's folder or an exported history [default: the project that you are in]
    #[arg(long, short = 'C', value_name = "DIR|FILE")]
    from: Option<PathBuf>,
    /// Do not judge the saves that are pending first
    #[arg(long)]
    no_judge: bool,
}

impl Source {
    /// One for each place, or else one for the project that the user is in.
    pub fn each(places: &[PathBuf], no_judge: bool) -> Vec<Self> {
        let places = places.iter().cloned().map(Some).chain(places.is_empty().then_some(None));
        places.map(|from| Self { from, no_judge }).collect()
    }

    pub fn open(&self) -> anyhow::Result<Store> {
        let store = match &self.from {
            Some(place) => Store::open(place)?,
            None => {
                let here = std::env::current_dir()?;
                Store::open(here.ancestors().find(|up| Store::exists_in(up)).unwrap_or(&here))?
            }
        };
        store.warning().into_iter().for_each(terminal::warn);
        Ok(store)
    }

    /// An exported history is left as it is.
    pub fn judged(&self) -> anyhow::Result<Store> {
        let store = self.open()?;
        if self.no_judge || store.project().is_none() {
            return Ok(store);
        }
        let mut judge = Judge::new(store)?;
        Status::new().finish_judging(&mut judge)?;
        Ok(judge.into_store())
    }
}

/// A line on the terminal that says what is being done, and is gone when this is dropped.
pub struct Status {
    is_shown: bool,
    /// Write each status as a line of its own, for a program that shows them.
    pub as_lines: bool,
}

impl Status {
    pub fn new() -> Self {
        Self { is_shown: false, as_lines: false }
    }

    pub fn finish_judging(&mut self, judge: &mut Judge) -> anyhow::Result<()> {
        while judge.step(&mut |progress| self.report(progress))? {}
        self.clear();
        Ok(())
    }

    pub fn report(&mut self, progress: Progress<'_>) {
        match progress {
            Progress::Status(text) if self.as_lines => terminal::note(text),
            Progress::Status(text) if std::io::stderr().is_terminal() => {
                self.is_shown = write!(std::io::stderr(), "\r\x1b[Kttd: {text}").is_ok();
            }
            Progress::Warning(text) => {
                self.clear();
                terminal::warn(text);
            }
            Progress::Status(_) | Progress::Judged(_) => {}
        }
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.is_shown) {
            // With standard error gone there is nothing to clear.
            let _ = write!(std::io::stderr(), "\r\x1b[K");
        }
    }
}

impl Drop for Status {
    fn drop(&mut self) {
        self.clear();
    }
}
