//! Finding a history and bringing its judgements up to date.

use std::path::PathBuf;

use clap::Args;
use ttd_debugger::fault::relay;
use ttd_history::{Judge, JudgeEvent, Store};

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
        finish_judging(&mut judge)?;
        Ok(judge.into_store())
    }
}

/// Does `work`, which reports as a judge does, with its progress on show.
pub fn with_status<T>(work: impl FnOnce(&mut dyn FnMut(JudgeEvent<'_>)) -> T) -> T {
    progress::show_during(|progress| work(&mut relay(progress, &|text| terminal::warn(text))))
}

pub fn finish_judging(judge: &mut Judge) -> anyhow::Result<()> {
    with_status(|report| {
        while judge.step(report)? {}
        Ok(())
    })
}
