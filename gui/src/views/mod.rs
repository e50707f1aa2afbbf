//! The layout: the cause and what differed, the timeline, both runs' code, and under that their
//! state beside the lists.

mod disassembly;
mod execution;
mod flame_chart;
mod follower;
mod gutter;
mod heading;
mod keys;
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
use ttd_analysis::Side;

use self::keys::{Pane, PaneKeys};
use self::panes::{Cut, take_top, within};
pub use self::state::Tab;
use crate::chooser::ChooserPurpose;
use crate::command::WindowCommand;
use crate::model::{Action, AppState};
use crate::preferences::{Centre, Preferences};
use crate::theme::Palette;

/// In a low window, the state and the lists keep this much room.
const LOWEST_DOCK: f32 = 150.0;

/// What menus, buttons and the palette need to know about a command.
pub struct Controls<'a> {
    pub app: Option<&'a AppState>,
    centre: Centre,
    is_dark: bool,
    prefers_att: bool,
    is_interleaved: bool,
}

fn centre_of(preferences: &Preferences) -> Centre {
    preferences.centre.unwrap_or(Centre::Source)
}

impl<'a> Controls<'a> {
    pub fn new(ui: &Ui, shown: Option<(&'a AppState, &Views)>, preferences: &Preferences) -> Self {
        Self {
            app: shown.map(|(app, _)| app),
            centre: centre_of(preferences),
            is_dark: ui.visuals().dark_mode,
            prefers_att: preferences.prefers_att,
            is_interleaved: shown.is_some_and(|(_, views)| views.execution.is_interleaved),
        }
    }

    pub fn can(&self, command: WindowCommand) -> bool {
        use WindowCommand::{
            Demo, Help, Larger, Open, Quit, Record, RecordAgain, RecordTests, ResetLayout, Search,
            Smaller, Theme,
        };
        match command {
            Open
            | Demo
            | Record
            | RecordTests
            | RecordAgain
            | Help
            | Quit
            | Theme
            | Larger
            | Smaller
            | ResetLayout
            | Search(crate::command::Sought::Commands) => true,
            WindowCommand::List(title) => self.app.is_some_and(|app| lists::is_offered(app, title)),
            WindowCommand::Tab(tab) => self.app.is_some_and(|app| tab.is_offered(app)),
            _ => self.app.is_some_and(|app| app.can(command)),
        }
    }

    /// For a command that switches something on and off.
    pub fn is_on(&self, command: WindowCommand) -> bool {
        match command {
            WindowCommand::Centre(centre) => centre == self.centre,
            WindowCommand::Theme => self.is_dark,
            WindowCommand::Interleave => self.is_interleaved,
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
    focus: Pane,
    /// The window is to ask for a file, near this one.
    pub wanted_file: Option<(ChooserPurpose, Option<PathBuf>)>,
}

impl Views {
    pub fn show(
        &mut self,
        ui: &mut Ui,
        app: &mut AppState,
        preferences: &mut Preferences,
        is_typing: bool,
        actions: &mut Vec<Action>,
    ) {
        let keys = if is_typing { PaneKeys::default() } else { PaneKeys::take(ui.ctx()) };
        self.lists.prepare(app);
        self.summary.show(ui, app, actions);
        let mut rest = ui.available_rect_before_wrap();
        let strip = take_top(&mut rest, self.timeline.height(app));
        within(ui, strip, "timeline", |ui| self.timeline.show(ui, app, actions));
        let (rest, foot) = rest.split_top_bottom_at_y(rest.bottom() - status::HEIGHT);
        let most = (1.0 - LOWEST_DOCK / rest.height()).max(0.45);
        let mut share = preferences.code_share.min(most);
        let [code, dock] = panes::split(ui, rest, Cut::Across, "dock", &mut share);
        if share != preferences.code_share.min(most) {
            preferences.code_share = share;
        }
        self.code(ui, code, app, preferences, keys, actions);
        let [state, lists] =
            panes::split(ui, dock, Cut::Down, "lists", &mut preferences.state_share);
        self.pane(ui, state, Pane::State, keys, |views, ui, keys| {
            views.state.show(ui, app, keys, actions)
        });
        self.pane(ui, lists, Pane::Lists, keys, |views, ui, keys| {
            views.lists.show(ui, app, keys, actions)
        });
        status::show(ui, foot, app);
        self.wanted_file = self.monitor_table.show(ui.ctx(), app, actions);
    }

    /// A click gives a pane the focus, which a frame around it shows.
    fn pane(
        &mut self,
        ui: &mut Ui,
        rect: Rect,
        pane: Pane,
        keys: PaneKeys,
        contents: impl FnOnce(&mut Self, &mut Ui, PaneKeys),
    ) {
        if ui.rect_contains_pointer(rect) && ui.input(|input| input.pointer.any_pressed()) {
            self.focus = pane;
        }
        let has_focus = self.focus == pane;
        within(ui, rect, pane as u8, |ui| {
            contents(self, ui, if has_focus { keys } else { PaneKeys::default() })
        });
        if has_focus {
            ui.painter().rect_stroke(
                rect,
                0.0,
                (1.0, Palette::of(ui).faint),
                egui::StrokeKind::Inside,
            );
        }
    }

    fn code(
        &mut self,
        ui: &mut Ui,
        mut rect: Rect,
        app: &AppState,
        preferences: &mut Preferences,
        keys: PaneKeys,
        actions: &mut Vec<Action>,
    ) {
        let headings = take_top(&mut rect, heading::HEIGHT);
        for (run, column) in app.runs.iter().zip(panes::columns(ui, headings, app.runs.len())) {
            within(ui, column, ("heading", run.side), |ui| heading::show(ui, app, run, actions));
        }
        ui.painter().rect_filled(rect, 0.0, Palette::of(ui).page);
        let [source, execution] = match centre_of(preferences) {
            Centre::Source => [Some(rect), None],
            Centre::Execution => [None, Some(rect)],
            Centre::Both => {
                panes::split(ui, rect, Cut::Across, "centre", &mut preferences.source_share)
                    .map(Some)
            }
        };
        self.focus = match self.focus {
            Pane::Source if source.is_none() => Pane::Execution,
            Pane::Execution if execution.is_none() => Pane::Source,
            focus => focus,
        };
        if matches!(self.focus, Pane::Source | Pane::Execution)
            && keys.sideways != 0
            && app.is_pair()
        {
            actions.push(Action::Activate(Side::BOTH[usize::from(keys.sideways > 0)]));
        }
        if let Some(rect) = source {
            self.pane(ui, rect, Pane::Source, keys, |views, ui, keys| {
                views.sources(ui, app, keys, actions)
            });
        }
        if let Some(rect) = execution {
            self.pane(ui, rect, Pane::Execution, keys, |views, ui, keys| {
                views.execution.show(ui, app, keys, actions)
            });
        }
    }

    fn sources(&mut self, ui: &mut Ui, app: &AppState, keys: PaneKeys, actions: &mut Vec<Action>) {
        for (run, column) in app.runs.iter().zip(panes::columns(ui, ui.max_rect(), app.runs.len()))
        {
            let keys = if run.side == app.active { keys } else { PaneKeys::default() };
            // Each of the two keeps its own scroll position.
            let is_listed = disassembly::is_due(app, run);
            within(ui, column, (run.side, is_listed), |ui| match is_listed {
                true => self.listings[run.side].show(ui, app, run, actions),
                false => self.sources[run.side].show(ui, app, run, keys, actions),
            });
        }
    }

    fn select_list(&mut self, app: &AppState, title: &'static str) {
        if lists::is_offered(app, title) {
            self.lists.select(title);
            self.focus = Pane::Lists;
        }
    }

    fn select_tab(&mut self, app: &AppState, tab: Tab) {
        if tab.is_offered(app) {
            (self.state.tab, self.focus) = (tab, Pane::State);
        }
    }

    /// Applies an action, and brings into view whatever will show its result.
    pub fn apply(&mut self, app: &mut AppState, preferences: &mut Preferences, action: Action) {
        app.apply(action.clone());
        match action {
            Action::Command(command) => self.show_result_of(command, app, preferences),
            Action::ListHits(_) => self.select_list(app, "Hits"),
            Action::Anomaly(index) => {
                self.state.tab = Tab::Model;
                self.state.model.turn_to(app, index);
            }
            Action::AddEvent(_) | Action::LoadMonitor(_) => self.monitor_table.is_open = true,
            _ => {}
        }
    }

    fn show_result_of(
        &mut self,
        command: WindowCommand,
        app: &AppState,
        preferences: &mut Preferences,
    ) {
        match command {
            WindowCommand::Centre(centre) => {
                preferences.centre = Some(centre);
                self.focus =
                    if centre == Centre::Execution { Pane::Execution } else { Pane::Source };
            }
            WindowCommand::Interleave => {
                self.execution.is_interleaved ^= true;
                preferences.centre =
                    preferences.centre.filter(|&it| it != Centre::Source).or(Some(Centre::Both));
                self.focus = Pane::Execution;
            }
            WindowCommand::List(title) => self.select_list(app, title),
            WindowCommand::Why => self.select_list(app, lists::WHY),
            WindowCommand::Calls => self.select_list(app, "Calls"),
            WindowCommand::Change(_) => self.lists.select("Changes"),
            WindowCommand::Tab(tab) => self.select_tab(app, tab),
            WindowCommand::Plot => self.state.tab = Tab::Plot,
            WindowCommand::Watch => self.state.tab = Tab::Variables,
            WindowCommand::NewWatch => {
                self.select_tab(app, Tab::Variables);
                self.state.variables.wants_watch = true;
            }
            WindowCommand::ShowMemory => self.state.tab = Tab::Memory,
            WindowCommand::WholeTimeline => self.timeline.zoom_out(app),
            WindowCommand::ZoomTimeline { is_inward } => {
                self.timeline.zoom_at_cursors(app, if is_inward { 0.25 } else { 4.0 })
            }
            WindowCommand::StatefulBreakpoints => self.monitor_table.is_open ^= true,
            _ => {}
        }
    }
}
