//! The client's side of the one forward pass: takes a worker through each image, and places the
//! monitors' events anew whenever the code that is mapped changes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use ttd_symbols::LoadBias;
use ttd_trace_format::{BlobHash, ImageId, Mapping, Mappings, Origin, Span, Tick};

use super::placing::{MonitorPlacement, SiteNotes, TriggerId, place};
use super::protocol::{MatcherDefinition, MonitorFindings, MonitorRequest, Skipped};
use super::report::describe;
use super::{Monitor, MonitorAuthor, MonitorError, MonitorReport};
use crate::ReplayError;
use crate::recording::{self, MappedBinaries, Recording};
use crate::session::ReplayProgress;
use crate::worker::{Reply, Request, Worker, WorkerPool, out_of_turn};

/// Each try finds the worker's own memory in the program's way with a small chance.
const TRIES: usize = 8;
/// Progress is reported after at most this many ticks.
const STRIDE: u64 = 1 << 24;

#[derive(Debug, thiserror::Error)]
pub enum SearchError {
    #[error(transparent)]
    Monitor(#[from] MonitorError),
    #[error(transparent)]
    Replay(#[from] ReplayError),
    #[error("the search was cancelled")]
    Cancelled,
}

impl From<recording::Error> for SearchError {
    fn from(error: recording::Error) -> Self {
        Self::Replay(error.into())
    }
}

pub struct MonitorSearch<'a> {
    pub recording: &'a Recording,
    pub monitors: &'a [Monitor],
    /// The images whose matches count. By default, all.
    pub images: Option<&'a [ImageId]>,
    pub most_matches: usize,
}

/// Hears how much of the work is done, and may cancel the rest.
type SearchListener<'a> = &'a mut dyn FnMut(ReplayProgress) -> ControlFlow<()>;

impl MonitorSearch<'_> {
    pub fn run(&self, progress: SearchListener<'_>) -> Result<MonitorReport, SearchError> {
        let worker_pool = WorkerPool::new(self.recording.clone());
        for _ in 1..TRIES {
            match MonitorPass::new(self, progress)?.run(&worker_pool) {
                Err(SearchError::Replay(ReplayError::Collision(_))) => {}
                result => return result,
            }
        }
        MonitorPass::new(self, progress)?.run(&worker_pool)
    }
}

struct MonitorPass<'a> {
    search: &'a MonitorSearch<'a>,
    progress: SearchListener<'a>,
    wanted: BTreeSet<ImageId>,
    /// The image most likely to be the one that the monitors were written for.
    main_image: ImageId,
    ticks_done: u64,
    ticks_in_all: u64,
    sites: Vec<SiteNotes>,
    /// A build runs the same few programs many times, at the same addresses.
    placements: FxHashMap<Vec<(BlobHash, LoadBias)>, MonitorPlacement>,
    /// Whether each trigger has ever had a site.
    outcomes: BTreeMap<TriggerId, Result<(), MonitorError>>,
    skipped: BTreeMap<(usize, usize), Skipped>,
    report: MonitorReport,
}

impl<'a> MonitorPass<'a> {
    fn new(
        search: &'a MonitorSearch<'a>,
        progress: SearchListener<'a>,
    ) -> Result<Self, SearchError> {
        let (recording, all) = (search.recording, &search.recording.run().images);
        let wanted: BTreeSet<_> = match search.images {
            Some(images) => images.iter().copied().collect(),
            None => all.keys().copied().collect(),
        };
        let lengths =
            wanted.iter().filter_map(|id| all.get(id)).map(|it| it.end_tick() - it.first_tick());
        Ok(Self {
            search,
            progress,
            main_image: recording.choose_image(None)?,
            ticks_done: 0,
            ticks_in_all: lengths.fold(0, u64::saturating_add),
            wanted,
            sites: Vec::new(),
            placements: FxHashMap::default(),
            outcomes: BTreeMap::new(),
            skipped: BTreeMap::new(),
            report: MonitorReport { is_complete: true, ..MonitorReport::default() },
        })
    }

    fn run(mut self, worker_pool: &Arc<WorkerPool>) -> Result<MonitorReport, SearchError> {
        let run = self.search.recording.run();
        let lineages = self.wanted.iter().flat_map(|&image| run.lineage(image));
        let needed: BTreeMap<_, _> =
            lineages.map(|image| (image.id(), image.start.origin)).collect();
        let mut forks: BTreeMap<ImageId, Vec<(Tick, ImageId)>> = BTreeMap::new();
        for (&id, origin) in &needed {
            // A trace that was cut may have a child and lack the moment of its making.
            if let Origin::Fork(creator) = origin
                && run.images.get(&creator.image).is_some_and(|it| it.end_tick() >= creator.tick)
            {
                forks.entry(creator.image).or_default().push((creator.tick, id));
            }
        }
        let mut forks_of = |image| forks.remove(&image).unwrap_or_default().into_iter();
        let mut first = Worker::start(worker_pool)?;
        for (&root, _) in needed.iter().filter(|(_, origin)| !matches!(origin, Origin::Fork(_))) {
            let mut worker = first.fork_into(root)?;
            let begin = MonitorRequest::Begin(self.search.monitors.iter().map(shape).collect());
            // An image that starts late has its code already.
            if let Some(code) = tell(&mut worker, begin)?.new_code {
                self.follow_code(&mut worker, root, &code)?;
            }
            // Depth first, so that only the ancestors of one image wait at a time.
            let mut stack = vec![(root, run.images[&root].first_tick(), worker, forks_of(root))];
            while let Some((image, now, worker, children)) =
                stack.last_mut().filter(|_| self.report.is_complete)
            {
                let Some((tick, child)) = children.next() else {
                    if self.wanted.contains(image) {
                        self.advance(worker, *image, now, run.images[image].end_tick())?;
                    }
                    stack.pop();
                    continue;
                };
                self.advance(worker, *image, now, tick)?;
                if self.report.is_complete {
                    let mut copy = worker.fork()?;
                    copy.ask(&Request::Follow(child))?;
                    stack.push((child, tick, copy, forks_of(child)));
                }
            }
        }
        self.report.matches.sort_by_key(|found| found.position);
        self.account_for_missing_events()?;
        Ok(self.report)
    }

    fn advance(
        &mut self,
        worker: &mut Worker,
        image: ImageId,
        now: &mut Tick,
        goal: Tick,
    ) -> Result<(), SearchError> {
        loop {
            let limit = goal.min(*now + STRIDE);
            let findings = tell(worker, MonitorRequest::Run(limit))?;
            if self.wanted.contains(&image) {
                self.ticks_done = self.ticks_done.saturating_add(findings.reached - *now);
                self.collect(&findings)?;
            }
            *now = if findings.is_done { limit } else { findings.reached };
            if (self.progress)(ReplayProgress::new(self.ticks_done, self.ticks_in_all)).is_break() {
                return Err(SearchError::Cancelled);
            }
            if let Some(code) = findings.new_code {
                self.follow_code(worker, image, &code)?;
            }
            if !self.report.is_complete || findings.is_done && limit == goal {
                return Ok(());
            }
        }
    }

    fn collect(&mut self, findings: &MonitorFindings) -> Result<(), ReplayError> {
        let MonitorSearch { recording, monitors, most_matches, .. } = *self.search;
        for sighting in &findings.matches {
            if self.report.matches.len() == most_matches {
                self.report.is_complete = false;
                break;
            }
            self.report.matches.push(
                describe(recording, monitors, &self.sites, sighting).ok_or_else(out_of_turn)?,
            );
        }
        for skipped in &findings.skipped {
            let trigger = self.sites.get(skipped.site.0).ok_or_else(out_of_turn)?.trigger;
            let total = self
                .skipped
                .entry((trigger.monitor, trigger.rule))
                .or_insert(Skipped { count: 0, ..*skipped });
            total.count = total.count.saturating_add(skipped.count);
        }
        Ok(())
    }

    fn follow_code(
        &mut self,
        worker: &mut Worker,
        image: ImageId,
        code: &[(Span, Mapping)],
    ) -> Result<(), SearchError> {
        let mut mappings = Mappings::default();
        code.iter().for_each(|&(span, mapping)| mappings.insert(span, mapping));
        let layout = MappedBinaries::new(self.search.recording.clone(), mappings);
        let key: Vec<_> = layout.binaries()?.iter().map(|it| (it.binary.hash(), it.bias)).collect();
        let program = Arc::new(layout.program()?);
        let placement = self
            .placements
            .entry(key)
            .or_insert_with(|| place(self.search.monitors, &program, &mut self.sites));
        for (trigger, outcome) in &placement.outcomes {
            let known = self.outcomes.entry(*trigger).or_insert_with(|| outcome.clone());
            if known.is_err() && (outcome.is_ok() || image == self.main_image) {
                known.clone_from(outcome);
            }
        }
        for warning in &placement.warnings {
            if !self.report.warnings.contains(warning) {
                self.report.warnings.push(warning.clone());
            }
        }
        tell(worker, MonitorRequest::Place(placement.plan.clone()))?;
        Ok(())
    }

    /// Silence must not pass for a clean result if events were never watched, or were dropped.
    fn account_for_missing_events(&mut self) -> Result<(), MonitorError> {
        let warnings = &mut self.report.warnings;
        for (&(index, rule), skipped) in &self.skipped {
            let monitor = &self.search.monitors[index];
            let (rule, Skipped { count, first, fault, .. }) = (&monitor.events[rule], skipped);
            let label = &monitor.labels[rule.label.0];
            let message = format!(
                "`{label}` was left out {count} time(s), because an expression had no value; first at {first}: {fault}"
            );
            warnings.push(monitor.complain(rule.triggers[0].line, message).to_string());
        }
        // What is missing so far might have been loaded later.
        for (index, monitor) in
            self.search.monitors.iter().enumerate().filter(|_| self.report.is_complete)
        {
            let outcomes = || self.outcomes.iter().filter(|(trigger, _)| trigger.monitor == index);
            let label_of = |trigger: &TriggerId| monitor.events[trigger.rule].label;
            let was_placed =
                |label| outcomes().any(|(trigger, it)| label_of(trigger) == label && it.is_ok());
            let mut failures = outcomes()
                .filter_map(|(trigger, it)| Some((label_of(trigger), it.as_ref().err()?)));
            match monitor.author {
                MonitorAuthor::Ttd if monitor.automaton.can_match(was_placed) => {}
                MonitorAuthor::Ttd => warnings.push(format!(
                    "{} was not checked: the program has no symbols for the functions that it watches",
                    monitor.origin
                )),
                MonitorAuthor::Trace => warnings.extend(failures.map(|(_, error)| error.to_string())),
                MonitorAuthor::User => failures.try_for_each(|(label, error)| {
                    warnings.push(error.to_string());
                    was_placed(label).then_some(()).ok_or_else(|| error.clone())
                })?,
            }
        }
        Ok(())
    }
}

fn shape(monitor: &Monitor) -> MatcherDefinition {
    MatcherDefinition {
        automaton: monitor.automaton.clone(),
        parameters: monitor.parameters.len(),
        event_domains: monitor.events.iter().map(|rule| rule.domain()).collect(),
    }
}

fn tell(worker: &mut Worker, order: MonitorRequest) -> Result<MonitorFindings, ReplayError> {
    match worker.ask(&Request::Monitor(order))? {
        Reply::Monitor(findings) => Ok(findings),
        _ => Err(out_of_turn()),
    }
}
