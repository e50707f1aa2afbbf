//! Finding a project's history, bringing its judgements up to date, and pruning it.

pub mod watch;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use ttd_history::{Analyser, Fault, Judge, JudgeEvent, Retention, SaveId, SaveTimeline, Store};

use crate::Progress;

/// `place` is a project's folder or an exported history. Without one, it is the project that
/// holds the working folder.
pub fn open(place: Option<&Path>) -> Result<Store> {
    if let Some(place) = place {
        return Ok(Store::open(place)?);
    }
    let here = std::env::current_dir()?;
    Ok(Store::open(here.ancestors().find(|up| Store::exists_in(up)).unwrap_or(&here))?)
}

/// Passes a judge's status on to `progress`, and its warnings to `warn`.
pub(crate) fn relay<'a>(
    progress: &'a Progress,
    warn: &'a dyn Fn(&str),
) -> impl FnMut(JudgeEvent<'_>) + 'a {
    move |event| match event {
        JudgeEvent::Status(text) => progress.announce(text),
        JudgeEvent::Warning(text) => warn(&text),
        JudgeEvent::Judged(_) => {}
    }
}

/// What to judge besides the saves that are pending.
#[derive(Default)]
pub struct JudgingOptions<'a> {
    /// These are scored too, from now on.
    pub added_analysers: &'a [Analyser],
    /// Drops the analysers that were added before.
    pub resets_analysers: bool,
    /// Saves to judge again. An empty list means all of them.
    pub again: Option<&'a [SaveId]>,
}

impl JudgingOptions<'_> {
    fn asks_more(&self) -> bool {
        !self.added_analysers.is_empty() || self.resets_analysers || self.again.is_some()
    }
}

/// Judges each save that needs it. An exported history is left as it is, and it is an error to ask
/// more of one.
pub fn judge(
    store: Store,
    options: &JudgingOptions<'_>,
    progress: &Progress,
    warn: &dyn Fn(&str),
) -> Result<Store> {
    if store.project().is_none() && !options.asks_more() {
        return Ok(store);
    }
    let mut judge = Judge::new(store)?;
    if options.asks_more() {
        judge.add_analysers(options.added_analysers, options.resets_analysers)?;
    }
    let doubted = match options.again {
        Some([]) => judge.store().snapshots().iter().map(|snapshot| snapshot.id).collect(),
        ids => ids.unwrap_or_default().to_vec(),
    };
    doubted.into_iter().try_for_each(|id| judge.doubt(id))?;
    let report = &mut relay(progress, warn);
    while judge.step(report)? {}
    Ok(judge.into_store())
}

/// What a prune would do.
pub struct Pruning {
    store: Store,
    first_kept: SaveId,
    pub dropped: usize,
    pub kept: usize,
    /// Each fault that is not mended and whose last good save goes, with that save.
    pub lost_good_saves: Vec<(Fault, SaveId)>,
}

impl Pruning {
    pub fn plan(store: Store, retention: &Retention) -> Result<Self> {
        ensure!(store.project().is_some(), "an exported history is never changed");
        let dropped = retention.count_dropped(&store)?;
        let first_kept = store.snapshots().get(dropped).context("there are no saves yet")?.id;
        let open = SaveTimeline::of(&store).faults.into_iter().filter(|it| it.removed.is_none());
        let lost = open.filter_map(|fault| {
            let good = fault.last_good.filter(|&good| good < first_kept)?;
            Some((fault, good))
        });
        let (lost_good_saves, kept) = (lost.collect(), store.snapshots().len() - dropped);
        Ok(Self { store, first_kept, dropped, kept, lost_good_saves })
    }

    pub fn apply(self, progress: &Progress, warn: &dyn Fn(&str)) -> Result<Store> {
        let mut judge = Judge::new(self.store)?;
        judge.prune(self.first_kept, &mut relay(progress, warn))?;
        Ok(judge.into_store())
    }
}
