//! The state of both runs, a tab for each kind. A value is drawn the same way in all of them.

use egui::{Align, Button, Layout, Popup, Rect, Ui};

use super::keys::PaneKeys;
use super::model::ModelView;
use super::panes::{self, take_top, within};
use super::row::PaintedRow;
use super::variables::VariablesView;
use super::{memory, menu_item, plot, registers, stack};
use crate::command::WindowCommand;
use crate::model::{Action, AppState, ChosenValue};
use crate::theme::{INSET, NOTE_FONT, Palette, ROW_HEIGHT, SMALL_CODE_FONT};

/// In a narrower pane the stack has only its tab, and the buttons have a line of their own.
const WIDE: f32 = 640.0;
const NARROW: f32 = 510.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tab {
    #[default]
    Variables,
    Stack,
    Registers,
    Memory,
    Plot,
    Model,
}

impl Tab {
    pub fn is_offered(self, app: &AppState) -> bool {
        self != Self::Model || app.compared.regression().is_some()
    }
}

#[derive(Default)]
pub struct StatePane {
    pub tab: Tab,
    pub model: ModelView,
    pub variables: VariablesView,
    address: String,
}

impl StatePane {
    pub fn show(&mut self, ui: &mut Ui, app: &AppState, keys: PaneKeys, actions: &mut Vec<Action>) {
        let mut rect = ui.max_rect();
        let tabs = take_top(&mut rect, 28.0);
        let buttons = if rect.width() < NARROW + if Tab::Model.is_offered(app) { 56.0 } else { 0.0 }
        {
            take_top(&mut rect, 26.0)
        } else {
            tabs
        };
        panes::line(ui, tabs, "tabs", |ui| self.tabs(ui, app));
        panes::line(ui, buttons, "buttons", |ui| value_buttons(ui, app, actions));
        panes::rule_under(ui, buttons);
        ui.painter().rect_filled(rect, 0.0, Palette::of(ui).page);
        within(ui, rect, self.tab as u8, |ui| {
            ui.spacing_mut().item_spacing.y = 0.0;
            if app.runs.iter().all(|run| run.moment.is_none()) {
                return panes::explain(ui, "Replaying…");
            }
            if app.runs.iter().any(|run| run.is_lagging()) {
                ui.multiply_opacity(0.45);
            }
            match self.tab {
                Tab::Variables if rect.width() >= WIDE => {
                    let (calls, values) = rect.split_left_right_at_fraction(0.25);
                    within(ui, calls, "stack", |ui| {
                        stack::of_run(ui, app, app.run(app.active), actions)
                    });
                    ui.painter().vline(values.left(), rect.y_range(), (1.0, Palette::of(ui).rule));
                    within(ui, values, "values", |ui| self.variables.show(ui, app, keys, actions));
                }
                Tab::Variables => self.variables.show(ui, app, keys, actions),
                Tab::Stack => stack::show(ui, app, keys, actions),
                Tab::Registers => registers::show(ui, app, actions),
                Tab::Memory => memory::show(ui, app, &mut self.address, actions),
                Tab::Plot => plot::show(ui, app, actions),
                Tab::Model => self.model.show(ui, app, actions),
            }
        });
    }

    fn tabs(&mut self, ui: &mut Ui, app: &AppState) {
        ui.spacing_mut().item_spacing.x = 2.0;
        for (tab, name) in [
            (Tab::Variables, "Variables"),
            (Tab::Stack, "Stack"),
            (Tab::Registers, "Registers"),
            (Tab::Memory, "Memory"),
            (Tab::Plot, "Plot"),
            (Tab::Model, "Model"),
        ] {
            tab.is_offered(app).then(|| ui.selectable_value(&mut self.tab, tab, name));
        }
    }
}

fn value_buttons(ui: &mut Ui, app: &AppState, actions: &mut Vec<Action>) {
    ui.spacing_mut().item_spacing.x = 2.0;
    ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
        for (command, face) in [
            (WindowCommand::Plot, "Plot it"),
            (WindowCommand::Why, "Why?"),
            (WindowCommand::LastWrite, "Last write"),
        ] {
            let button = ui.add_enabled(app.can(command), Button::new(face));
            let tip = format!("{}   {}", command.label(), command.key(ui.ctx()));
            if button.on_hover_text(tip).on_disabled_hover_text("Click a value first").clicked() {
                actions.push(Action::Command(command));
            }
        }
    });
}

/// The columns of a table of values: their names, and one for each run.
pub struct Columns {
    pub name_width: f32,
    value_width: f32,
}

impl Columns {
    /// Draws their heads.
    pub fn new(ui: &mut Ui, app: &AppState, name_width: f32) -> Self {
        let (palette, width) = (Palette::of(ui), ui.available_width());
        let columns =
            Self { name_width, value_width: (width - name_width - INSET) / app.runs.len() as f32 };
        if app.is_pair() {
            let (_, rect) = ui.allocate_space(egui::vec2(width, ROW_HEIGHT));
            for run in &app.runs {
                let corner =
                    columns.cell(rect, run.side).left_center() + egui::vec2(TEXT_START, 0.0);
                let (title, colour) = (app.title_of(run.side), palette.side(run.side));
                ui.painter().text(corner, egui::Align2::LEFT_CENTER, title, NOTE_FONT, colour);
            }
            panes::rule_under(ui, rect);
        }
        columns
    }

    pub fn cell(&self, row: Rect, side: ttd_analysis::Side) -> Rect {
        let left = row.left() + self.name_width + self.value_width * f32::from(side as u8);
        Rect::from_x_y_ranges(left..=left + self.value_width, row.y_range())
    }
}

/// Leaves room for the sign that says the runs differ.
const TEXT_START: f32 = 16.0;

/// One run's value.
pub struct ValueCell<'a> {
    pub quantity: ChosenValue,
    pub text: &'a str,
    pub tip: &'a dyn Fn() -> String,
    pub differs: bool,
    /// What it was before the last move, if that changed it.
    pub was: Option<&'a str>,
    pub is_absent: bool,
}

impl ValueCell<'_> {
    pub fn show(
        self,
        ui: &Ui,
        rect: Rect,
        id: egui::Id,
        app: &AppState,
        actions: &mut Vec<Action>,
    ) {
        let (palette, side) = (Palette::of(ui), self.quantity.side);
        if self.differs {
            ui.painter().rect_filled(rect.shrink(0.5), 0.0, palette.wash(palette.side(side)));
        }
        let row = PaintedRow::at(ui, rect, id.with(side), is_chosen(app, &self.quantity), || {
            let differs = if self.differs { ", differs" } else { "" };
            let was = self.was.map(|was| format!(", was {was}")).unwrap_or_default();
            format!("{} {} = {}{differs}{was}", side.name(), self.quantity.expression, self.text)
        });
        if self.differs {
            row.text(4.0.., "≠", SMALL_CODE_FONT, palette.side(side));
        }
        let ink = match self.was {
            _ if self.is_absent => palette.faint,
            Some(_) => palette.changed,
            None => palette.text,
        };
        let end = row.text(TEXT_START.., self.text, SMALL_CODE_FONT, ink);
        if let Some(was) = self.was {
            row.painter.hline(
                rect.left() + TEXT_START..=rect.left() + end,
                rect.bottom() - 2.0,
                (1.0, ink),
            );
            if rect.width() - end > 70.0 {
                row.text(end + 8.0.., &format!("was {was}"), SMALL_CODE_FONT, palette.faint);
            }
        }
        let response = row.response.on_hover_ui(|ui| _ = ui.monospace((self.tip)()));
        offer_commands(&response, self.quantity, self.text, actions);
    }
}

pub fn is_chosen(app: &AppState, quantity: &ChosenValue) -> bool {
    app.chosen
        .as_ref()
        .is_some_and(|it| it.side == quantity.side && it.expression == quantity.expression)
}

/// A click chooses a value, and the other button also lists what can be done with it.
pub fn offer_commands(
    response: &egui::Response,
    quantity: ChosenValue,
    text: &str,
    actions: &mut Vec<Action>,
) {
    let is_in_memory = quantity.memory.is_some();
    if response.clicked() || response.secondary_clicked() {
        actions.push(Action::Choose(quantity));
    }
    Popup::context_menu(response).show(|ui| {
        ui.style_mut().wrap_mode = Some(egui::TextWrapMode::Extend);
        value_menu(ui, is_in_memory, actions);
        if ui.button("Copy").clicked() {
            ui.ctx().copy_text(text.into());
        }
    });
}

/// The commands for the chosen value.
pub fn value_menu(ui: &mut Ui, is_in_memory: bool, actions: &mut Vec<Action>) {
    use WindowCommand::{LastWrite, Plot, SetValue, ShowMemory, Watch, Why};
    for command in [LastWrite, Why, Plot, Watch, SetValue, ShowMemory] {
        actions.extend(menu_item(ui, command, is_in_memory || command != ShowMemory));
    }
}
