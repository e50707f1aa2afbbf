//! What a click asks for.

use std::path::PathBuf;

use ttd_analysis::{Place, Side};
use ttd_debugger::cursor::Move;
use ttd_debugger::task::{Fetch, TaskError};
use ttd_replayer::monitor::TriggerKind;
use ttd_replayer::monitor::{Monitor, MonitorTable};
use ttd_replayer::session::Where;
use ttd_trace_format::{Position, Span};

use super::breakpoints::{UserBreakpoint, site_of};
use super::run::MoveRequest;
use super::{AppState, StatusMessage};
use crate::command::WindowCommand;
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
}

/// The end of a session job for the table of a stateful breakpoint.
pub(super) enum Filed {
    /// A line, and a name for it.
    Event(String, String),
    Loaded(PathBuf, MonitorTable),
    Saved(PathBuf),
}

impl AppState {
    pub fn apply(&mut self, action: Action) {
        match action {
            Action::Command(command) => self.run_command(command),
            Action::Activate(side) => self.active = side,
            Action::Go(side, way) => {
                self.depart();
                self.apply(Action::Drag(side, way));
            }
            Action::Drag(side, way) => {
                self.active = side;
                if let Move::FirstHit(place) | Move::LastHit(place) | Move::Seek(_, Some(place)) =
                    &way
                {
                    self.run_mut(side).show(place.clone());
                }
                if let Move::Frame(index) = way {
                    self.match_frame(side, index);
                }
                let leads = !matches!(way, Move::Frame(_) | Move::Thread(_));
                self.run_mut(side).go(MoveRequest { way, leads });
            }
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
                    None => self.add_breakpoint(side, place, address),
                }
            }
            Action::EditCondition(side, place) => {
                if self.breakpoint_at(side, &place, None).is_none() {
                    self.add_breakpoint(side, place, None);
                }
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
                    replace_file(&path, text.as_bytes())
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
            // The window opens the runs again.
            Action::CompareWith(_) => {}
        }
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

    /// Selects the call of the same function, as deep in the stack, in the other run.
    fn match_frame(&mut self, side: Side, index: usize) {
        let matching = || {
            let other = self.runs.get(side.other() as usize).filter(|_| self.is_linked)?;
            let (ours, theirs) =
                (&self.run(side).moment.as_ref()?.stack, &other.moment.as_ref()?.stack);
            let facing = (theirs.len() + index).checked_sub(ours.len())?;
            (theirs.get(facing)?.place.function == ours.get(index)?.place.function)
                .then_some(facing)
        };
        if let Some(facing) = matching() {
            self.run_mut(side.other()).go(MoveRequest { way: Move::Frame(facing), leads: false });
        }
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

    fn sites(&self, side: Side, place: &Place, address: Option<Where>) -> [Option<Where>; 2] {
        let is_one_build = self.compared.comparison().is_some_and(|it| !it.binaries_differ());
        Side::BOTH.map(|of| match &address {
            Some(address) => (of == side || is_one_build).then(|| address.clone()),
            None if of == side => site_of(place),
            None => site_of(&self.facing(side, place)?),
        })
    }

    fn add_breakpoint(&mut self, side: Side, place: Place, address: Option<Where>) {
        let sites = self.sites(side, &place, address);
        if sites[side].is_some() {
            self.breakpoints.push(UserBreakpoint::new(side, place, sites));
        }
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
            Fetch::Failed(trouble) => self.show_trouble(&trouble),
            Fetch::Unasked | Fetch::Waiting(_) => {}
        }
    }
}
