//! The layout: a sentence on what differed, the timeline, both runs' code, and under that their
//! state beside the lists.

mod condition;
mod disassembly;
mod execution;
mod follower;
mod gutter;
mod heading;
mod lists;
mod memory;
mod model;
mod monitor_table;
pub mod palette;
mod panes;
mod plot;
mod registers;
pub mod row;
mod source;
mod stack;
mod state;
mod status;
mod summary;
mod timeline;
pub mod toolbar;
mod variables;

use std::path::PathBuf;

use egui::{Button, Rect, Ui};

use self::panes::{Cut, take_top, within};
use crate::chooser::ChooserPurpose;
use crate::command::WindowCommand;
use crate::model::{Action, AppState};
use crate::preferences::{Centre, Preferences};
use crate::theme::Palette;

/// From this height on, source and execution both have room.
const TALL: f32 = 800.0;

/// What menus, buttons and the palette need to know about a command.
pub struct Controls<'a> {
    pub app: Option<&'a AppState>,
    centre: Centre,
    is_dark: bool,
    prefers_att: bool,
}

fn centre_of(ui: &Ui, preferences: &Preferences) -> Centre {
    let is_tall = ui.ctx().content_rect().height() >= TALL;
    preferences.centre.unwrap_or(if is_tall { Centre::Both } else { Centre::Source })
}

impl<'a> Controls<'a> {
    pub fn new(ui: &Ui, app: Option<&'a AppState>, preferences: &Preferences) -> Self {
        let (centre, is_dark) = (centre_of(ui, preferences), ui.visuals().dark_mode);
        Self { app, centre, is_dark, prefers_att: preferences.prefers_att }
    }

    pub fn can(&self, command: WindowCommand) -> bool {
        use WindowCommand::{Demo, Larger, Open, Quit, ResetLayout, Search, Smaller, Theme};
        matches!(command, Open | Demo | Quit | Theme | Larger | Smaller | ResetLayout)
            || command == Search(crate::command::Sought::Commands)
            || self.app.is_some_and(|app| app.can(command))
    }

    /// For a command that switches something on and off.
    pub fn is_on(&self, command: WindowCommand) -> bool {
        match command {
            WindowCommand::Centre(centre) => centre == self.centre,
            WindowCommand::Theme => self.is_dark,
            WindowCommand::AttSyntax => self.prefers_att,
            WindowCommand::Link => self.app.is_some_and(|it| it.is_pair() && it.is_linked),
            WindowCommand::Disassembly => {
                self.app.is_some_and(|it| it.inspection.wants_disassembly)
            }
            _ => false,
        }
    }
}

/// A line of a menu.
fn menu_item(ui: &mut Ui, command: WindowCommand, is_enabled: bool) -> Option<Action> {
    let button = Button::new(command.label()).shortcut_text(command.key(ui.ctx()));
    ui.add_enabled(is_enabled, button).clicked().then_some(Action::Command(command))
}

/// What the views remember for themselves: scrolling, tabs and half-typed text.
#[derive(Default)]
pub struct Views {
    summary: summary::SummaryPane,
    timeline: timeline::TimelinePane,
    sources: [source::SourceView; 2],
    listings: [disassembly::DisassemblyPane; 2],
    execution: execution::Execution,
    state: state::StatePane,
    lists: lists::Lists,
    monitor_table: monitor_table::MonitorWindow,
    condition: Option<condition::ConditionDialog>,
    /// The window is to ask for a file, near this one.
    pub wanted_file: Option<(ChooserPurpose, Option<PathBuf>)>,
}

impl Views {
    pub fn has_dialog(&self) -> bool {
        self.condition.is_some()
    }

    pub fn show(
        &mut self,
        ui: &mut Ui,
        app: &mut AppState,
        preferences: &mut Preferences,
        actions: &mut Vec<Action>,
    ) {
        self.lists.prepare(app);
        self.summary.show(ui, app);
        let mut rest = ui.available_rect_before_wrap();
        let strip = take_top(&mut rest, timeline::height(app));
        within(ui, strip, "timeline", |ui| self.timeline.show(ui, app, actions));
        let (rest, foot) = rest.split_top_bottom_at_y(rest.bottom() - status::HEIGHT);
        status::show(ui, foot, app);
        let [code, dock] = panes::split(ui, rest, Cut::Across, "dock", &mut preferences.code_share);
        self.code(ui, code, app, preferences, actions);
        let [state, lists] =
            panes::split(ui, dock, Cut::Down, "lists", &mut preferences.state_share);
        within(ui, state, "state", |ui| self.state.show(ui, app, actions));
        within(ui, lists, "lists", |ui| self.lists.show(ui, app, actions));
        self.wanted_file = self.monitor_table.show(ui.ctx(), app, actions);
        self.condition.take_if(|dialog| !dialog.show(ui.ctx(), app));
    }

    fn code(
        &mut self,
        ui: &mut Ui,
        mut rect: Rect,
        app: &AppState,
        preferences: &mut Preferences,
        actions: &mut Vec<Action>,
    ) {
        let headings = take_top(&mut rect, heading::HEIGHT);
        for (run, column) in app.runs.iter().zip(panes::columns(ui, headings, app.runs.len())) {
            within(ui, column, ("heading", run.side), |ui| heading::show(ui, app, run, actions));
        }
        ui.painter().rect_filled(rect, 0.0, Palette::of(ui).page);
        let [source, execution] = match centre_of(ui, preferences) {
            Centre::Source => [Some(rect), None],
            Centre::Execution => [None, Some(rect)],
            Centre::Both => {
                panes::split(ui, rect, Cut::Across, "centre", &mut preferences.source_share)
                    .map(Some)
            }
        };
        let columns = source.map(|rect| panes::columns(ui, rect, app.runs.len()));
        for (run, column) in app.runs.iter().zip(columns.unwrap_or_default()) {
            // Each of the two keeps its own scroll position.
            let is_listed = disassembly::is_due(app, run);
            within(ui, column, ("source", run.side, is_listed), |ui| match is_listed {
                true => self.listings[run.side].show(ui, app, run, actions),
                false => self.sources[run.side].show(ui, app, run, actions),
            });
        }
        if let Some(rect) = execution {
            within(ui, rect, "execution", |ui| self.execution.show(ui, app, actions));
        }
    }

    /// Applies an action, and brings into view whatever will show its result.
    pub fn apply(&mut self, app: &mut AppState, action: Action) {
        let action = match (action, &app.run(app.active).shown) {
            (Action::Command(WindowCommand::EditCondition), Some(place)) => {
                Action::EditCondition(app.active, place.clone())
            }
            (action, _) => action,
        };
        let breakpoints_before = app.breakpoints.len();
        app.apply(action.clone());
        match action {
            Action::Command(WindowCommand::Why) => self.lists.select(lists::WHY),
            Action::Command(WindowCommand::Plot) => self.state.tab = state::Tab::Plot,
            Action::Command(WindowCommand::Watch) => self.state.tab = state::Tab::Variables,
            Action::Command(WindowCommand::ShowMemory) => self.state.tab = state::Tab::Memory,
            Action::Command(WindowCommand::WholeTimeline) => self.timeline.zoom_out(app),
            Action::Command(WindowCommand::StatefulBreakpoints) => {
                self.monitor_table.is_open ^= true
            }
            Action::Anomaly(index) => {
                self.state.tab = state::Tab::Model;
                self.state.model.turn_to(app, index);
            }
            Action::AddEvent(_) | Action::LoadMonitor(_) => self.monitor_table.is_open = true,
            Action::EditCondition(side, place) => {
                let index = app.breakpoint_at(side, &place, None);
                let is_new = app.breakpoints.len() > breakpoints_before;
                self.condition =
                    index.map(|index| condition::ConditionDialog::new(app, index, is_new));
            }
            _ => {}
        }
    }
}
