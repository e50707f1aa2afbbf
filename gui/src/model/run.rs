//! One run in the window: where its cursor is, where it is going, and what is known about it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use ttd_analysis::runs::events::EventLists;
use ttd_analysis::{Place, Side};
use ttd_debugger::cursor::{Cursor, Move, SessionThread, StopConditions};
use ttd_debugger::documents::check::Findings;
use ttd_debugger::documents::failure_findings::is_worth_checking;
use ttd_debugger::moment::{Inspection, Moment};
use ttd_debugger::task::{Fetch, Task, TaskError, TaskResult, Work};
use ttd_replayer::recording::{PlaceFinder, Recording};
use ttd_replayer::session::{ImageReplay, OutputLines, SessionOptions};
use ttd_trace_format::{Ending, ImageId, Position, Tick};

use super::sources::Sources;

/// A held key gets no further ahead of the replay than this.
const MOST_WAITING: usize = 8;
/// A move younger than this is let finish, so that dragging the cursor shows something.
const GRACE: Duration = Duration::from_millis(150);

/// Where a move ended, and a remark on it.
type MoveEnding = (Moment, Option<String>);

pub struct ShownRun {
    pub side: Side,
    pub recording: Recording,
    pub image: ImageId,
    pub ticks: Range<Tick>,
    pub ending: Ending,
    /// Known once the cursor has been there.
    pub failed_at: Option<Tick>,
    pub session_thread: SessionThread,
    pub sources: Sources,
    pub finder: Arc<PlaceFinder>,
    pub journal: Fetch<EventLists>,
    pub output_lines: Fetch<OutputLines>,
    pub findings: Fetch<Findings>,
    pub moment: Option<Moment>,
    /// The moment before the latest move in time.
    pub before: Option<Moment>,
    /// The line in view: the cursor's, unless the user has looked elsewhere since.
    pub shown: Option<Place>,
    /// Counts the times that `shown` was set, so that views know when to scroll.
    pub showings: u64,
    work: Work,
    waiting: VecDeque<MoveRequest>,
    running_move: Option<(MoveRequest, Task<MoveEnding>)>,
    /// What `moment` was read with, or the reading that failed.
    inspected: Inspection,
}

#[derive(Clone)]
pub struct MoveRequest {
    pub way: Move,
    /// The other run is to follow.
    pub leads: bool,
}

/// A move that has ended, with the remark on it.
pub type FinishedMove = (MoveRequest, TaskResult<Option<String>>);

impl ShownRun {
    pub fn new(work: &Work, side: Side, recording: &Recording, image: ImageId) -> Self {
        let record = recording.image(image).ok();
        Self {
            side,
            recording: recording.clone(),
            image,
            ticks: record.map(|it| it.first_tick()..it.end_tick()).unwrap_or_default(),
            ending: record.map_or(Ending::Lost, |it| it.ending),
            failed_at: None,
            session_thread: SessionThread::new(work, recording, image),
            sources: Sources::new(work, recording),
            finder: Arc::new(PlaceFinder::new(recording, image)),
            journal: Fetch::Unasked,
            output_lines: Fetch::Unasked,
            findings: Fetch::Unasked,
            moment: None,
            before: None,
            shown: None,
            showings: 0,
            work: work.clone(),
            waiting: VecDeque::new(),
            running_move: None,
            inspected: Inspection::default(),
        }
    }

    /// `run.ttd` or `runs.ttd:3`, without its folder.
    pub fn name(&self) -> String {
        short_name(&self.recording)
    }

    pub fn has_failed(&self) -> bool {
        !matches!(self.ending, Ending::Exited(0) | Ending::Executed)
    }

    pub fn cursor(&self) -> Option<&Cursor> {
        self.moment.as_ref().map(|moment| &moment.cursor)
    }

    /// Where the cursor is, or is known to be going.
    pub fn heading_for(&self) -> Option<Position> {
        let latest = self.waiting.back().or(self.running_move.as_ref().map(|(order, _)| order));
        latest.and_then(|order| order.way.target()).or(self.cursor().map(|cursor| cursor.position))
    }

    /// The line of the selected frame there.
    pub fn line_heading_for(&self) -> Option<(Arc<str>, u32)> {
        let latest = self.waiting.back().or(self.running_move.as_ref().map(|(order, _)| order));
        match latest.map(|order| &order.way) {
            Some(Move::Seek(_, place) | Move::Follow { place, .. }) => {
                place.as_ref()?.source.clone()
            }
            _ => self.moment.as_ref()?.call().place.source.clone(),
        }
    }

    /// Whether the state on show has been out of date for long enough to say so.
    pub fn is_lagging(&self) -> bool {
        self.running_move.as_ref().is_some_and(|(_, task)| task.job.age() > GRACE)
    }

    pub fn is_idle(&self) -> bool {
        self.running_move.is_none() && self.waiting.is_empty()
    }

    pub fn is_about_to_continue(&self) -> bool {
        self.waiting.front().is_some_and(|order| matches!(order.way, Move::Resume(_)))
    }

    pub fn show(&mut self, place: Place) {
        self.shown = Some(place);
        self.showings += 1;
    }

    /// A move into another of the run's processes makes that the one on show.
    pub fn go(&mut self, order: MoveRequest) {
        if let Some(Position { image, .. }) = order.way.target()
            && image != self.image
            && self.recording.image(image).is_ok()
        {
            let (shown, showings) = (self.shown.take(), self.showings);
            *self = Self {
                findings: std::mem::take(&mut self.findings),
                shown,
                showings,
                ..Self::new(&self.work, self.side, &self.recording, image)
            };
        }
        if !order.way.is_relative() {
            self.waiting.clear();
        }
        if self.waiting.len() < MOST_WAITING {
            self.waiting.push_back(order);
        }
    }

    /// It takes a replay of its own, which must not hold up the cursor's.
    pub fn ask_for_output(&mut self) {
        self.output_lines.ask_once(|| {
            let (recording, image) = (self.recording.clone(), self.image);
            self.work.start("Replaying the output", move |job| {
                let mut replay = ImageReplay::open(&recording, image, &SessionOptions::default())?;
                replay.on_progress(Some(job.progress().replay_reporter()));
                Ok(replay.output_lines()?)
            })
        });
    }

    pub fn ask_for_findings(&mut self) {
        self.findings.ask_once(|| {
            let recording = self.recording.clone();
            self.work.start("Checking for heap errors and races", move |job| {
                Findings::of(&recording, None, &Default::default(), job.progress())
                    .map_err(|error| TaskError::failed(format!("{error:#}")))
            })
        });
    }

    pub fn finish_move(&mut self) -> Option<FinishedMove> {
        if self.moment.is_some() && is_worth_checking(&self.recording, self.image) {
            self.ask_for_findings();
        }
        self.findings.poll();
        self.journal.ask_once(|| {
            let (recording, image) = (self.recording.clone(), self.image);
            self.work.start("Reading the system calls", move |job| {
                Ok(EventLists::read(&recording, image, &mut |progress| {
                    job.progress().report_replay(progress)
                })?)
            })
        });
        self.journal.poll();
        self.output_lines.poll();
        let outcome = self.running_move.as_ref()?.1.poll()?;
        let (order, _) = self.running_move.take()?;
        let outcome = outcome.map(|(moment, remark)| {
            self.sources.offer(&moment.call().place, moment.source.clone());
            let is_superseded = self.waiting.front().is_some_and(|next| !next.way.is_relative());
            if !(matches!(order.way, Move::Stay | Move::Return(_))
                || is_superseded && self.shown.is_some())
            {
                self.show(moment.call().place.clone());
            }
            let position = moment.cursor.position;
            if moment.cursor.failure.is_some() {
                self.failed_at = self.failed_at.into_iter().chain([position.tick]).min();
            }
            let old = self.moment.replace(moment);
            self.before = old.filter(|it| it.cursor.position != position).or(self.before.take());
            remark
        });
        if outcome.is_err() {
            self.waiting.retain(|next| !next.way.is_relative());
        }
        Some((order, outcome))
    }

    /// Starts the next move, if there is one and its turn has come.
    pub fn start_next_move(
        &mut self,
        inspection: &Inspection,
        stop_conditions: impl FnOnce() -> StopConditions,
    ) {
        if self.is_lagging() && self.waiting.front().is_some_and(|next| !next.way.is_relative()) {
            self.running_move = None;
        }
        if self.running_move.is_some() {
            return;
        }
        let is_stale = self.moment.is_some() && self.inspected != *inspection;
        let again = is_stale.then_some(MoveRequest { way: Move::Stay, leads: false });
        let Some(order) = self.waiting.pop_front().or(again) else { return };
        self.inspected = inspection.clone();
        let (way, from) = (order.way.clone(), self.cursor().cloned());
        let (inspection, stop_conditions) = (inspection.clone(), stop_conditions());
        let task =
            self.session_thread.ask(format!("Replaying {}", self.name()), move |session, _| {
                let arrival = way.make(session, from, &stop_conditions)?;
                arrival.cursor.restore(session)?;
                Ok((Moment::read(session, arrival.cursor, &inspection)?, arrival.remark))
            });
        self.running_move = Some((order, task));
    }
}

pub fn short_name(recording: &Recording) -> String {
    ttd_symbols::file_name(&recording.name()).to_string()
}
