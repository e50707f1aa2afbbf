//! What the analyses say about the runs. The alignment comes first, and the slower answers one by
//! one after it, so that none keeps the first divergence from view.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ttd_analysis::regress::Regression;
use ttd_analysis::{ChangedLines, Comparison, Diagnosis, DiagnosisOptions, Place, Side, Suspect};
use ttd_debugger::cursor::linked::{DivergenceTarget, Listed, Wording};
use ttd_debugger::task::{Fetch, Placeholder, TaskError, Work};
use ttd_replayer::recording::Recording;

use super::chart::Chart;
use super::run::ShownRun;
use crate::marker::Marker;

const REGIONS_A_PAGE: u64 = 128;

#[derive(Default)]
pub struct Compared {
    comparison: Fetch<Arc<Diagnosis>>,
    /// A run that has no other is aligned with itself, for its rows and hit counts.
    alone: Option<Recording>,
    is_pair: bool,
    is_ranked: bool,
    options: DiagnosisOptions,
    /// By side, the lines that the other run did not execute.
    exclusive: [HashSet<(Arc<str>, u32)>; 2],
    /// One sentence, and where the runs first part.
    opening: (String, Option<DivergenceTarget>),
    inspected: Fetch<(String, Option<DivergenceTarget>)>,
    has_news_of_value: bool,
    ranked: Fetch<()>,
    /// `None` unless there are two builds, and enough runs of the older.
    regressed: Option<Fetch<()>>,
    charts: Fetch<Vec<Chart>>,
    pub changes: Fetch<Vec<ChangedLines>>,
    pages: RefCell<HashMap<u64, Fetch<Vec<Listed>>>>,
    /// The divergence being looked for, the one last gone to, and its words.
    pub wanted: Fetch<Option<DivergenceTarget>>,
    latest: Option<DivergenceTarget>,
    wording: Fetch<Wording>,
}

/// What is known about a line of source in one run.
#[derive(Default)]
pub struct Facts {
    /// `None` until the run has been followed.
    pub hits: Option<u64>,
    pub is_exclusive: bool,
    pub is_changed: bool,
    pub is_divergence: bool,
}

impl Facts {
    pub fn marker(&self, side: Side) -> Option<Marker> {
        let only = self.is_exclusive.then_some(Marker::Only(side));
        self.is_divergence.then_some(Marker::Divergence).or(only)
    }
}

impl Compared {
    /// A changed copy is no passing run, so nothing `is_ranked` against it.
    pub fn of_pair(comparison: Comparison, options: DiagnosisOptions, is_ranked: bool) -> Self {
        let exclusive = Side::BOTH.map(|side| {
            comparison.subject(side).exclusive.iter().filter_map(|it| it.source.clone()).collect()
        });
        let opening = (comparison.summary(), DivergenceTarget::first(&comparison));
        let regressed = comparison.can_regress().then(Fetch::default);
        let comparison = Fetch::Ready(Arc::new(comparison.into()));
        Self {
            comparison,
            regressed,
            is_pair: true,
            is_ranked,
            options,
            exclusive,
            opening,
            ..Self::default()
        }
    }

    pub fn of_one(recording: &Recording, options: DiagnosisOptions) -> Self {
        Self { alone: Some(recording.clone()), options, ..Self::default() }
    }

    pub fn comparison(&self) -> Option<&Arc<Diagnosis>> {
        self.comparison.get()
    }

    pub fn placeholder(&self) -> Placeholder {
        self.comparison.placeholder().unwrap_or_default()
    }

    /// `is_settled` says that the cursors have arrived, so that the rest no longer delays them.
    pub fn poll(&mut self, work: &Work, is_settled: bool) -> Option<TaskError> {
        if let Some(recording) = &self.alone {
            self.comparison.ask_once(|| {
                let (recording, process) =
                    (recording.clone(), self.options.comparison.process.clone());
                work.start("Following the run", move |job| {
                    Ok(Arc::new(
                        Comparison::single(&recording, process.as_deref(), job.progress())?.into(),
                    ))
                })
            });
        }
        self.comparison.poll();
        let comparison = self.comparison.get()?;
        let (shared, is_pair) = (|| (comparison.clone(), self.options.clone()), self.is_pair);
        self.charts.ask_once(|| {
            let (comparison, _) = shared();
            work.start("Charting the divergences", move |job| Chart::of(&comparison, is_pair, job))
        });
        if is_pair && is_settled {
            self.changes.ask_once(|| {
                let (comparison, _) = shared();
                work.start("Listing the changes", move |_| Ok(comparison.changes()))
            });
            self.inspected.ask_once(|| {
                let (comparison, options) = shared();
                work.start("Comparing values", move |job| {
                    comparison.inspect(&options.comparison, job.progress())?;
                    Ok((comparison.summary(), DivergenceTarget::first(&comparison)))
                })
            });
        }
        if let Some(regressed) = self.regressed.as_mut().filter(|_| is_settled) {
            regressed.ask_once(|| {
                let (comparison, options) = shared();
                work.start("Looking for anomalies", move |job| {
                    Ok(comparison.regression(&options, job.progress()).map(drop)?)
                })
            });
            regressed.poll();
        }
        // Anomalies are evidence too, so the ranking waits for them.
        if self.is_ranked
            && self.inspected.is_over()
            && self.regressed.as_ref().is_none_or(Fetch::is_over)
        {
            self.ranked.ask_once(|| {
                let (comparison, options) = shared();
                work.start("Ranking suspects", move |job| {
                    Ok(comparison.rank(&options, job.progress()).map(drop)?)
                })
            });
        }
        if let Some(index) = self.latest.as_ref().and_then(|it| it.index) {
            self.wording.ask_once(|| {
                let (comparison, _) = shared();
                work.start("Describing the divergence", move |_| Wording::of(&comparison, index))
            });
        }
        self.charts.poll();
        self.changes.poll();
        self.ranked.poll();
        self.wording.poll();
        match (self.inspected.poll(), &self.inspected) {
            (true, Fetch::Ready(found)) => {
                self.has_news_of_value = self.opening.1.is_none() && found.1.is_some();
                self.opening = found.clone();
                None
            }
            (true, Fetch::Failed(trouble)) => Some(trouble.clone()),
            _ => None,
        }
    }

    pub fn retry(&mut self) {
        self.comparison.retry();
        self.inspected.retry();
        self.ranked.retry();
        self.regressed.iter_mut().for_each(Fetch::retry);
        self.charts.retry();
        self.changes.retry();
        self.pages.get_mut().clear();
    }

    /// True once, when runs whose paths agree have turned out to differ in a value.
    pub fn take_news_of_value(&mut self) -> bool {
        std::mem::take(&mut self.has_news_of_value)
    }

    pub fn first(&self) -> Option<DivergenceTarget> {
        self.opening.1.clone()
    }

    pub fn latest(&self) -> Option<&DivergenceTarget> {
        self.latest.as_ref()
    }

    pub fn set_latest(&mut self, divergence: DivergenceTarget) {
        (self.latest, self.wording) = (Some(divergence), Fetch::Unasked);
    }

    /// About the divergence last gone to.
    pub fn summary(&self) -> String {
        match self.latest.as_ref().and_then(|it| Some((it.index.filter(|&index| index > 0)?, it))) {
            Some((_, divergence)) => {
                self.wording.get().map_or_else(|| divergence.heading(), |it| it.sentence.clone())
            }
            None => self.opening.0.clone(),
        }
    }

    /// Or else what is holding them up.
    pub fn suspects(&self) -> Result<&[Suspect], Placeholder> {
        match (&self.ranked, self.comparison()) {
            (Fetch::Ready(()), Some(comparison)) => Ok(&comparison.ranking().suspects),
            _ => Err(self
                .ranked
                .placeholder()
                .or(self.inspected.placeholder())
                .unwrap_or("Replaying…".into())),
        }
    }

    /// `None` if these runs cannot have one.
    pub fn regression(&self) -> Option<Result<&Regression, Placeholder>> {
        let placeholder = self.regressed.as_ref()?.placeholder().unwrap_or("Replaying…".into());
        Some(self.comparison().and_then(|it| it.known_regression()).ok_or(placeholder))
    }

    /// Whether the window was opened for the sake of the anomalies.
    pub fn is_about_anomalies(&self) -> bool {
        self.options.monitoring.is_some()
    }

    /// What limits the observations and the ranking.
    pub fn caveats(&self) -> impl Iterator<Item = &String> {
        let comparison = self.comparison().into_iter();
        comparison.flat_map(|it| it.observations().trouble.iter().chain(&it.ranking().notes))
    }

    pub fn region_count(&self) -> u64 {
        self.comparison().map_or(0, |it| it.alignment.region_count())
    }

    /// `None` until its page has been read.
    pub fn listed(&self, work: &Work, index: u64) -> Option<Listed> {
        let (mut pages, start) = (self.pages.borrow_mut(), index / REGIONS_A_PAGE * REGIONS_A_PAGE);
        pages.retain(|other, _| other.abs_diff(start) <= 4 * REGIONS_A_PAGE);
        let (page, comparison) = (pages.entry(start).or_default(), self.comparison()?);
        page.ask_once(|| {
            let comparison = comparison.clone();
            work.start("Listing the divergences", move |_| {
                Listed::all(&comparison, start..start + REGIONS_A_PAGE)
            })
        });
        page.poll();
        page.get()?.get((index - start) as usize).cloned()
    }

    pub fn chart(&self, run: &ShownRun) -> Option<&Chart> {
        self.charts.get()?.get(run.side as usize).filter(|chart| chart.image == run.image)
    }

    fn parts_at(&self, side: Side, place: &Place) -> bool {
        let target = self.latest.as_ref().and_then(|it| it.targets[side].as_ref());
        target.and_then(|(_, place)| place.as_ref()).is_some_and(|it| it.source == place.source)
    }

    pub fn facts(&self, side: Side, place: &Place) -> Facts {
        let (Some(comparison), Some(line)) = (self.comparison(), &place.source) else {
            return Facts::default();
        };
        let binary = place.binary.as_ref().filter(|_| comparison.builds_differ());
        Facts {
            hits: Some(comparison.subject(side).hit_count(&line.0, line.1)),
            is_exclusive: self.exclusive[side].contains(line),
            is_changed: binary
                .is_some_and(|it| comparison.is_changed(side, it.hash(), &line.0, line.1)),
            is_divergence: self.parts_at(side, place),
        }
    }

    /// For a changed line, the one that stands in its place in the other build.
    pub fn replaced_line(&self, side: Side, place: &Place) -> Option<Place> {
        let (file, line) = place.source.as_ref()?;
        let holds = |it: &&ChangedLines| {
            it.lines[side].contains(line)
                && it.places[side].as_ref().and_then(Place::file) == Some(file)
        };
        let change = self.changes.get()?.iter().find(holds)?;
        let facing =
            change.lines[side.other()].clone().nth((line - change.lines[side].start) as usize)?;
        let first = change.places[side.other()].clone()?;
        Some(Place { source: first.source.clone().map(|(file, _)| (file, facing)), ..first })
    }

    /// The way that a run went, if this is the line of the divergence last gone to.
    pub fn note(&self, side: Side, place: &Place) -> Option<&str> {
        self.wording.get().filter(|_| self.parts_at(side, place)).map(|it| &*it.ways[side])
    }
}
