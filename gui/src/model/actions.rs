//! What a click asks for.

use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;
use ttd_analysis::{Place, Side};
use ttd_debugger::cursor::Move;
use ttd_debugger::notes;
use ttd_debugger::task::{Fetch, TaskError};
use ttd_replayer::monitor::TriggerKind;
use ttd_replayer::monitor::{Monitor, MonitorTable};
use ttd_replayer::session::Where;
use ttd_trace_format::{ImageId, MomentNote, Position, Span};

use super::breakpoints::{UserBreakpoint, site_of};
use super::hits::HitQuestion;
use super::run::MoveRequest;
use super::{AppState, StatusMessage};
use crate::command::WindowCommand;
use crate::forms::DraftReport;
use crate::preferences::replace_file;

/// A value in one run: a variable or a part of one, a register, or a byte of memory.
#[derive(Clone, Debug, PartialEq)]
pub struct ChosenValue {
    pub side: Side,
    pub expression: String,
    pub memory: Option<Span>,
}

#[derive(Clone)]
pub enum Action {
    Command(WindowCommand),
    Activate(Side),
    /// The other run follows, if the cursors are linked.
    Go(Side, Move),
    /// The same, without counting as a visit: for all of a drag but its start.
    Drag(Side, Move),
    /// By side, each with its statement. A run that has none follows the other.
    GoBoth([Option<(Position, Option<Place>)>; 2]),
    Divergence(u64),
    /// Goes to one of the regression's, and shows the model that it violates.
    Anomaly(usize),
    /// Shows a line, and the same in the other run, without moving in time.
    Look(Side, Place),
    /// Selects a line that is in view.
    Point(Side, Place),
    /// With the address in memory, for an instruction.
    ToggleBreakpoint(Side, Place, Option<Where>),
    EditCondition(Side, Place),
    SetCondition(Side, Place, String),
    EnableBreakpoint(usize, bool),
    RemoveBreakpoint(usize),
    AddEvent(Place),
    LoadMonitor(PathBuf),
    SaveMonitor(PathBuf),
    Choose(ChosenValue),
    /// How many parts of this expression to show.
    Unfold(String, u64),
    Watch(String),
    Unwatch(usize),
    ShowMemory(String, i64),
    /// An index into the passing runs.
    CompareWith(usize),
    /// The word for the failing run to show in place of this one.
    Explain(PathBuf),
    Open(Vec<PathBuf>),
    /// A run, and the folder that holds a changed copy of it, with the change and its outcome in words.
    OpenChanged(PathBuf, Arc<TempDir>, String),
    /// A row of the calls, and whether its own are to be listed.
    UnfoldCall(usize, bool),
    ListHits(HitQuestion),
    /// An index into the changes between the builds.
    Change(usize),
    /// An index into that run's notes.
    RemoveNote(Side, usize),
    TakeNotes(Side, Vec<MomentNote>),
    PreviewReport(Arc<DraftReport>),
    AllTestsPass,
    Remark(String),
}

/// The end of a task that reads or writes a file.
pub(super) enum Filed {
    /// A line, and a name for it.
    Event(String, String),
    Loaded(PathBuf, MonitorTable),
    Saved(PathBuf),
    Notes(Side, Vec<MomentNote>),
}

impl AppState {
    pub fn apply(&mut self, action: Action) {
        self.is_untouched = false;
        match action {
            Action::Command(command) => self.run_command(command),
            Action::Activate(side) => self.active = side,
            Action::Go(side, way) => self.go(side, way),
            Action::Drag(side, way) => self.drag(side, way),
            Action::GoBoth(targets) => self.go_both(targets),
            Action::Divergence(index) => self.go_to_divergence(move |_| Ok(Some(index))),
            Action::Anomaly(index) => {
                let regression = self.compared.regression().and_then(Result::ok);
                if let Some(anomaly) = regression.and_then(|it| it.anomalies.get(index)) {
                    let way = Move::Seek(anomaly.position, Some(anomaly.place.clone()));
                    self.apply(Action::Go(Side::Failing, way));
                }
            }
            Action::Look(side, place) => {
                self.depart();
                if let Some(facing) = self.facing(side, &place).filter(|_| self.is_linked) {
                    self.run_mut(side.other()).show(facing);
                }
                self.run_mut(side).show(place);
            }
            Action::Point(side, place) => self.run_mut(side).shown = Some(place),
            Action::ToggleBreakpoint(side, place, address) => {
                match self.breakpoint_at(side, &place, address.clone()) {
                    Some(index) => drop(self.breakpoints.remove(index)),
                    None => _ = self.add_breakpoint(side, place, address),
                }
            }
            Action::SetCondition(side, place, condition) => {
                let known = self.breakpoint_at(side, &place, None);
                let breakpoint = match known {
                    Some(index) => self.breakpoints.get_mut(index),
                    None => self.add_breakpoint(side, place, None),
                };
                breakpoint.into_iter().for_each(|it| it.set_condition(condition.clone()));
            }
            Action::EnableBreakpoint(index, is_enabled) => {
                self.breakpoints
                    .get_mut(index)
                    .into_iter()
                    .for_each(|it| it.is_enabled = is_enabled);
            }
            Action::RemoveBreakpoint(index) if index < self.breakpoints.len() => {
                self.breakpoints.remove(index);
            }
            Action::AddEvent(place) => self.add_event(&place),
            Action::LoadMonitor(path) => {
                self.filing = Fetch::Waiting(self.work.start("Reading a monitor", move |_| {
                    let table = MonitorTable::from(&Monitor::read(&path)?);
                    Ok(Filed::Loaded(path, table))
                }));
            }
            Action::SaveMonitor(path) => {
                let text = self.monitors.current().table.file();
                self.filing = Fetch::Waiting(self.work.start("Saving a monitor", move |_| {
                    let name = path.display().to_string();
                    let failure = |error| TaskError::failed(format!("cannot save {name}: {error}"));
                    replace_file(&path, text.as_bytes(), 0o666)
                        .map_err(failure)
                        .map(|()| Filed::Saved(path))
                }));
            }
            Action::Choose(quantity) => self.chosen = Some(quantity),
            Action::Unfold(expression, 0) => drop(self.inspection.unfolded.remove(&expression)),
            Action::Unfold(expression, count) => {
                self.inspection.unfolded.insert(expression, count);
            }
            Action::Watch(expression) if !self.inspection.watches.contains(&expression) => {
                self.inspection.watches.push(expression);
            }
            Action::Unwatch(index) if index < self.inspection.watches.len() => {
                self.inspection.watches.remove(index);
            }
            Action::ShowMemory(expression, offset) => self.inspection.memory = (expression, offset),
            Action::RemoveBreakpoint(_) | Action::Watch(_) | Action::Unwatch(_) => {}
            Action::UnfoldCall(index, is_wanted) => self.unfold_call(index, is_wanted),
            Action::ListHits(question) => self.list_hits(question),
            Action::Change(index) => self.show_change(index),
            Action::RemoveNote(side, index) => {
                let Some(note) = self.run(side).notes.get(index).cloned() else { return };
                self.change_notes(side, move |all| all.retain(|it| *it != note));
            }
            Action::TakeNotes(side, notes) => self.run_mut(side).notes = notes,
            Action::Remark(text) => self.message = Some(StatusMessage::Remark(text)),
            // These are the window's own.
            Action::CompareWith(_)
            | Action::Explain(_)
            | Action::Open(_)
            | Action::OpenChanged(..)
            | Action::EditCondition(..)
            | Action::AllTestsPass
            | Action::PreviewReport(_) => {}
        }
    }

    pub(super) fn go(&mut self, side: Side, way: Move) {
        self.depart();
        self.drag(side, way);
    }

    fn drag(&mut self, side: Side, way: Move) {
        self.active = side;
        if let Move::FirstHit(place) | Move::LastHit(place) | Move::Seek(_, Some(place)) = &way {
            self.run_mut(side).show(place.clone());
        }
        let facing = match &way {
            Move::Frame(index) => self.facing_frame(side, *index).map(Move::Frame),
            Move::Process(image) => self.facing_process(side, *image).map(Move::Process),
            way => self.finishes_together(side, way).then(|| way.clone()),
        };
        let leads = facing.is_none() && !matches!(way, Move::Frame(_) | Move::Thread(_));
        facing
            .into_iter()
            .for_each(|way| self.run_mut(side.other()).go(MoveRequest { way, leads: false }));
        self.run_mut(side).go(MoveRequest { way, leads });
    }

    /// The process of the other run that is as far along among those of its program.
    fn facing_process(&self, side: Side, image: ImageId) -> Option<ImageId> {
        let (ours, theirs) =
            (self.run(side), self.runs.get(side.other() as usize).filter(|_| self.is_linked)?);
        let name = ours.recording.program_name(image);
        let [ours, theirs] = [ours, theirs].map(|run| {
            let images = run.processes.iter().map(|(_, process)| process.last_image());
            Vec::from_iter(images.filter(|&it| run.recording.program_name(it) == name))
        });
        theirs.get(ours.iter().position(|it| *it == image)?).copied()
    }

    fn show_change(&mut self, index: usize) {
        let Some(change) = self.compared.changes.get().and_then(|all| all.get(index)).cloned()
        else {
            return;
        };
        self.depart();
        self.change = Some(index);
        for (run, place) in self.runs.iter_mut().zip(change.places) {
            place.into_iter().for_each(|place| run.show(place));
        }
    }

    /// At a run's cursor.
    pub fn new_note(&self, side: Side, text: &str) -> Option<MomentNote> {
        let moment = self.run(side).moment.as_ref()?;
        let place = &moment.call().place;
        Some(notes::new_note(
            moment.cursor.position,
            place.file().zip(place.line()),
            place.function.clone(),
            text,
        ))
    }

    pub(super) fn change_notes(
        &mut self,
        side: Side,
        change: impl FnOnce(&mut Vec<MomentNote>) + Send + 'static,
    ) {
        let recording = self.run(side).recording.clone();
        self.filing = Fetch::Waiting(self.work.start("Saving the notes", move |_| {
            let changed = notes::change(&recording, |all| {
                change(all);
                Ok(())
            });
            changed.map(|notes| Filed::Notes(side, notes)).map_err(TaskError::in_full)
        }));
    }

    /// Call before each move that the user asks for.
    fn depart(&mut self) {
        self.visits.leave(self.here());
        self.compared.wanted = Fetch::Unasked;
        (self.following, self.message) = (None, None);
    }

    pub(super) fn go_both(&mut self, targets: [Option<(Position, Option<Place>)>; 2]) {
        self.depart();
        let leads = targets.iter().any(Option::is_none);
        for (run, target) in self.runs.iter_mut().zip(targets) {
            let Some((position, place)) = target else { continue };
            place.iter().for_each(|place| run.show(place.clone()));
            run.go(MoveRequest { way: Move::Seek(position, place), leads });
            if leads {
                self.active = run.side;
            }
        }
    }

    /// The call of the same function, as deep in the stack, in the other run.
    fn facing_frame(&self, side: Side, index: usize) -> Option<usize> {
        let other = self.runs.get(side.other() as usize).filter(|_| self.is_linked)?;
        let (ours, theirs) =
            (&self.run(side).moment.as_ref()?.stack, &other.moment.as_ref()?.stack);
        let facing = (theirs.len() + index).checked_sub(ours.len())?;
        (theirs.get(facing)?.place.function == ours.get(index)?.place.function).then_some(facing)
    }

    /// The same line in the other run.
    fn facing(&self, side: Side, place: &Place) -> Option<Place> {
        let comparison = self.compared.comparison().filter(|_| self.is_pair())?;
        if comparison.binaries_differ() {
            comparison.counterpart(side, place)
        } else {
            Some(place.clone())
        }
    }

    pub fn breakpoint_at(
        &self,
        side: Side,
        place: &Place,
        address: Option<Where>,
    ) -> Option<usize> {
        let site = address.or_else(|| site_of(place))?;
        self.breakpoints.iter().position(|it| it.is_at(side, &site))
    }

    pub fn sites(&self, side: Side, place: &Place, address: Option<Where>) -> [Option<Where>; 2] {
        let is_one_build = self.compared.comparison().is_some_and(|it| !it.binaries_differ());
        Side::BOTH.map(|of| match &address {
            Some(address) => (of == side || is_one_build).then(|| address.clone()),
            None if of == side => site_of(place),
            None => site_of(&self.facing(side, place)?),
        })
    }

    pub(super) fn add_breakpoint(
        &mut self,
        side: Side,
        place: Place,
        address: Option<Where>,
    ) -> Option<&mut UserBreakpoint> {
        let sites = self.sites(side, &place, address);
        sites[side]
            .is_some()
            .then(|| self.breakpoints.push_mut(UserBreakpoint::new(side, place, sites)))
    }

    pub(super) fn settle_breakpoint(&mut self, index: usize) {
        let breakpoint = &self.breakpoints[index];
        if let Some(trouble) = breakpoint.trouble() {
            self.message =
                Some(StatusMessage::Problem(format!("That breakpoint stops nothing: {trouble}")));
        } else if let Some(place) = breakpoint.moved_to() {
            self.breakpoints[index].sites = self.sites(breakpoint.side, &place, None);
            self.breakpoints[index].place = place;
        }
    }

    /// Adds a line to the table being edited, labelled after its function.
    fn add_event(&mut self, place: &Place) {
        let place = place.clone();
        self.filing = Fetch::Waiting(self.work.start("Naming an event", move |_| {
            let (file, line) = place.source.clone().ok_or(TaskError::Cancelled)?;
            let elf = place.binary.as_ref().and_then(|binary| binary.module());
            let function = elf.and_then(|elf| {
                let address = *elf.find_line(&file, line).ok()?.addresses.first()?;
                elf.frames_at(address).into_iter().next()?.function
            });
            Ok(Filed::Event(place.to_string(), function.unwrap_or(format!("line{line}"))))
        }));
    }

    /// Looks for the matches of the table being edited. Its lines are those of the run in control,
    /// so another build is searched only if it names none.
    pub fn arm_monitor(&mut self) {
        let is_one_build = self.compared.comparison().is_some_and(|it| !it.binaries_differ());
        let current = self.monitors.current();
        let suits_both =
            is_one_build || current.table.rows.iter().all(|row| row.kind != TriggerKind::At);
        let runs = self.runs.iter().filter(|run| suits_both || run.side == self.active);
        match current.monitor() {
            Ok(monitor) => current.arm(&self.work, monitor, runs),
            Err(trouble) => self.show_trouble(&trouble),
        }
    }

    pub(super) fn poll_filing(&mut self) {
        if !self.filing.poll() {
            return;
        }
        match std::mem::take(&mut self.filing) {
            Fetch::Ready(Filed::Event(line, name)) => {
                self.monitors.current().table.add(TriggerKind::At, line, &name);
            }
            Fetch::Ready(Filed::Loaded(path, table)) => {
                self.monitors.add(table, Some(path));
                self.arm_monitor();
            }
            Fetch::Ready(Filed::Saved(path)) => {
                let remark = format!("Saved {}.", &path.to_string_lossy());
                self.message = Some(StatusMessage::Remark(remark));
                self.monitors.current().path = Some(path);
            }
            Fetch::Ready(Filed::Notes(side, notes)) => self.run_mut(side).notes = notes,
            Fetch::Failed(trouble) => self.show_trouble(&trouble),
            Fetch::Unasked | Fetch::Waiting(_) => {}
        }
    }
}
