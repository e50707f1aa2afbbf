//! One run in the window: where its cursor is, where it is going, and what is known about it.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use ttd_analysis::runs::events::EventLists;
use ttd_analysis::{Diagnosis, Place, Side};
use ttd_debugger::cursor::{Cursor, Move, SessionThread, StopConditions};
use ttd_debugger::documents::check::Findings;
use ttd_debugger::documents::failure_findings::FailureFinding;
use ttd_debugger::moment::statement_values::{self, SourceLine};
use ttd_debugger::moment::{Inspection, Moment};
use ttd_debugger::task::{Fetch, Task, TaskError, TaskResult, Work};
use ttd_replayer::recording::{PlaceFinder, Process, Recording};
use ttd_replayer::session::OutputLines;
use ttd_trace_format::{Ending, ImageId, MomentNote, Position, ThreadId, Tick};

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
    /// Where `End` goes.
    pub failure: Fetch<Position>,
    /// Each after its parent, with its depth in the tree.
    pub processes: Arc<[(usize, Process)]>,
    pub notes: Vec<MomentNote>,
    pub session_thread: SessionThread,
    query_thread: OnceCell<SessionThread>,
    pub sources: Sources,
    pub finder: Arc<PlaceFinder>,
    pub journal: Fetch<EventLists>,
    pub output_lines: Fetch<OutputLines>,
    pub findings: Fetch<Findings>,
    /// Those that are looked for unasked.
    pub failure_findings: Fetch<Vec<FailureFinding>>,
    pub moment: Option<Moment>,
    /// Of the latest statements of the selected call.
    pub statement_values: Fetch<Vec<(SourceLine, String)>>,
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
            failure: Fetch::Unasked,
            processes: process_tree(recording).into(),
            notes: recording.run().notes.clone(),
            query_thread: OnceCell::new(),
            session_thread: SessionThread::new(work, recording, image),
            sources: Sources::new(work, recording),
            finder: Arc::new(PlaceFinder::new(recording, image)),
            journal: Fetch::Unasked,
            output_lines: Fetch::Unasked,
            findings: Fetch::Unasked,
            failure_findings: Fetch::Unasked,
            moment: None,
            statement_values: Fetch::Unasked,
            before: None,
            shown: None,
            showings: 0,
            work: work.clone(),
            waiting: VecDeque::new(),
            running_move: None,
            inspected: Inspection::default(),
        }
    }

    /// The name of its test, or else `run.ttd` or `runs.ttd:3`.
    pub fn name(&self) -> String {
        short_name(&self.recording)
    }

    /// For questions that may take a pass over the run, and must not hold up the cursor.
    pub fn query_thread(&self) -> &SessionThread {
        self.query_thread
            .get_or_init(|| SessionThread::new(&self.work, &self.recording, self.image))
    }

    pub fn process_of(&self, image: ImageId) -> Option<&Process> {
        self.processes.iter().map(|(_, process)| process).find(|it| it.images.contains(&image))
    }

    /// `process 2`, if there are several.
    pub fn process_name(&self, image: ImageId) -> Option<String> {
        self.process_of(image)
            .filter(|_| self.processes.len() > 1)
            .map(|it| format!("process {}", it.number))
    }

    /// `thread 2`, if the process on show has several.
    pub fn thread_name(&self, thread: ThreadId) -> Option<String> {
        let threads = &self.journal.get().filter(|it| it.threads.len() > 1)?.threads;
        Some(format!("thread {}", threads.iter().position(|it| it.0 == thread)? + 1))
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
        if let Some(image) = order.way.image()
            && image != self.image
            && self.recording.image(image).is_ok()
        {
            let (shown, showings) = (self.shown.take(), self.showings);
            *self = Self {
                findings: std::mem::take(&mut self.findings),
                failure_findings: std::mem::take(&mut self.failure_findings),
                output_lines: std::mem::take(&mut self.output_lines),
                notes: std::mem::take(&mut self.notes),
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
            let recording = self.recording.clone();
            self.work.start("Replaying the output", move |job| {
                Ok(OutputLines::of_run(&recording, || job.progress().replay_reporter())?)
            })
        });
    }

    /// Starts what the cursor's session can find out between moves. A move cancels it.
    pub fn use_idle_time(&mut self, comparison: Option<&Arc<Diagnosis>>) {
        let Some(moment) = &self.moment else { return };
        if let Some((comparison, line)) = comparison.zip(moment.call().place.source.as_ref()) {
            self.statement_values.ask_once(|| {
                let (comparison, line, side, position) =
                    (comparison.clone(), line.clone(), self.side, moment.cursor.position);
                self.session_thread.ask("Reading values", move |session, _| {
                    let statements = statement_values::latest_statements(
                        &comparison.alignment,
                        side,
                        position,
                        &line,
                    );
                    statement_values::read(session, statements.unwrap_or_default())
                })
            });
        }
        if self.has_failed() {
            self.failure.ask_once(|| {
                self.session_thread.ask("Finding the failure", |session, _| {
                    Ok(Move::Failure
                        .make(session, None, &StopConditions::default())?
                        .cursor
                        .position)
                })
            });
        }
    }

    fn ask_for_failure_findings(&mut self) {
        if self.side == Side::Passing || !self.has_failed() {
            self.failure_findings = Fetch::Ready(Vec::new());
        }
        self.failure_findings.ask_once(|| {
            let (recording, image) = (self.recording.clone(), self.image);
            self.work.start("Checking for heap errors and races", move |job| {
                Ok(FailureFinding::all(&recording, image, job.progress(), &|_| {}))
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
        if self.moment.is_some() && matches!(self.failure_findings, Fetch::Unasked) {
            self.ask_for_failure_findings();
        }
        self.failure_findings.poll();
        self.failure.poll();
        self.statement_values.poll();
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
            let keeps_view = matches!(order.way, Move::Stay | Move::Return(_)) || is_superseded;
            if !keeps_view || self.shown.is_none() {
                self.show(moment.call().place.clone());
            }
            let position = moment.cursor.position;
            if self.cursor() != Some(&moment.cursor) {
                self.statement_values = Fetch::Unasked;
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
        self.failure.cancel();
        self.statement_values.cancel();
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

fn process_tree(recording: &Recording) -> Vec<(usize, Process)> {
    let all = recording.processes();
    let mut pending =
        Vec::from_iter(all.iter().rev().filter(|it| it.parent.is_none()).map(|it| (0, it)));
    let next = || {
        let (depth, process) = pending.pop()?;
        pending.extend(process.children.iter().rev().map(|&child| (depth + 1, &all[child])));
        Some((depth, process.clone()))
    };
    std::iter::from_fn(next).collect()
}

/// The program of an image without its folder, and its arguments.
pub fn short_command(recording: &Recording, image: ImageId) -> String {
    let arguments = recording
        .image(image)
        .map_or(&[][..], |it| it.start.arguments.get(1..).unwrap_or_default());
    format!("{} {}", recording.program_name(image), ttd_text::shell_words(arguments))
        .trim_end()
        .into()
}

pub fn short_name(recording: &Recording) -> String {
    recording
        .run()
        .name
        .clone()
        .unwrap_or_else(|| ttd_symbols::file_name(&recording.name()).to_string())
}
