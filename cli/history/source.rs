//! Finding a history and bringing its judgements up to date.

use std::path::PathBuf;

use clap::Args;
use ttd_debugger::Progress;
use ttd_debugger::history::{self, JudgingOptions};
use ttd_history::Store;

use crate::{progress, terminal};

#[derive(Args)]
pub struct HistoryChoice {
    /// A project's folder or an exported history [default: the project that you are in]
    #[arg(long, short = 'C', value_name = "DIR|FILE")]
    from: Option<PathBuf>,
    /// Do not judge the saves that are pending first
    #[arg(long)]
    no_judge: bool,
}

impl HistoryChoice {
    /// One for each place, or else one for the project that the user is in.
    pub fn each(places: &[PathBuf], no_judge: bool) -> Vec<Self> {
        let places = places.iter().cloned().map(Some).chain(places.is_empty().then_some(None));
        places.map(|from| Self { from, no_judge }).collect()
    }

    pub fn open(&self) -> anyhow::Result<Store> {
        let store = history::open(self.from.as_deref())?;
        store.warning().into_iter().for_each(terminal::warn);
        Ok(store)
    }

    pub fn judged(&self) -> anyhow::Result<Store> {
        self.judged_with(&JudgingOptions::default())
    }

    pub fn judged_with(&self, options: &JudgingOptions<'_>) -> anyhow::Result<Store> {
        let store = self.open()?;
        if self.no_judge {
            return Ok(store);
        }
        with_status(|progress, warn| history::judge(store, options, progress, warn))
    }
}

/// Does `work` with its progress on show, and prints its warnings.
pub fn with_status<T>(work: impl FnOnce(&Progress, &dyn Fn(&str)) -> T) -> T {
    progress::show_during(|progress| work(progress, &|text| terminal::warn(text)))
}
