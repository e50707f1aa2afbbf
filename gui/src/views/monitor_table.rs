//! The table that defines a stateful breakpoint, after figure 1a of Bodden's paper: a name, a
//! labelled breakpoint in each row, a column for each variable, and a pattern over the labels.

use std::path::PathBuf;

use egui::text::{CCursor, CCursorRange};
use egui::{
    Button, ComboBox, Context, Grid, Id, Key, Label, Modifiers, RichText, ScrollArea, TextEdit,
    TextStyle, Ui,
};
use ttd_replayer::monitor::TriggerKind;
use ttd_replayer::monitor::{Monitor, MonitorTable};
use ttd_replayer::session::Where;
use ttd_text::counted;

use crate::chooser::ChooserPurpose;
use crate::model::monitors::Stateful;
use crate::model::{Action, AppState};
use crate::theme::Palette;

#[derive(Default)]
pub struct MonitorWindow {
    pub is_open: bool,
    /// The table as it was last checked, and what is wrong with it.
    checked: (MonitorTable, Option<String>),
}

type FileRequest = Option<(ChooserPurpose, Option<PathBuf>)>;

fn cell(ui: &mut Ui, text: &mut String, width: f32, name: String, hint: &'static str) {
    let edit = TextEdit::singleline(text).font(TextStyle::Monospace).hint_text(hint);
    ui.add_sized([width, 20.0], edit).accessible_name(name);
}

impl MonitorWindow {
    pub fn show(
        &mut self,
        context: &Context,
        app: &mut AppState,
        actions: &mut Vec<Action>,
    ) -> FileRequest {
        let (mut is_open, mut request) = (self.is_open, None);
        let corner = context.content_rect().right_top() + egui::vec2(-700.0, 150.0);
        let window =
            egui::Window::new("Stateful breakpoints").open(&mut is_open).collapsible(false);
        window.default_pos(corner).default_width(660.0).show(context, |ui| {
            ui.horizontal_wrapped(|ui| request = cache(ui, app));
            ui.separator();
            let table = &mut app.monitors.current().table;
            ui.horizontal(|ui| {
                let caption = ui.label("Name");
                let edit = TextEdit::singleline(&mut table.name).hint_text("No read after close");
                ui.add(edit.desired_width(f32::INFINITY)).labelled_by(caption.id);
            });
            ScrollArea::both()
                .max_height(260.0)
                .min_scrolled_height(0.0)
                .show(ui, |ui| grid(ui, table));
            ui.horizontal(|ui| additions(ui, app, actions));
            ui.separator();
            pattern(ui, &mut app.monitors.current().table);
            ui.separator();
            ui.horizontal(|ui| self.verdict(ui, app));
        });
        self.is_open = is_open;
        request
    }

    fn verdict(&mut self, ui: &mut Ui, app: &mut AppState) {
        let current = app.monitors.current();
        if self.checked.0 != current.table {
            self.checked =
                (current.table.clone(), current.monitor().err().map(|it| it.text().into()));
        }
        let (is_armed, is_fresh) =
            (current.armed.is_some(), current.armed.as_ref() == Some(&current.table));
        let alarm = Palette::of(ui).alarm;
        let text = match &self.checked.1 {
            _ if current.table.rows.is_empty() => {
                RichText::new("Add a row, or right-click a line of source.").weak()
            }
            _ if current.table.pattern.trim().is_empty() => {
                RichText::new("Write a pattern over the labels.").weak()
            }
            Some(problem) => RichText::new(problem).color(alarm),
            None if is_fresh => RichText::new(results(current)),
            None if is_armed => RichText::new("It has been edited since it was armed.").weak(),
            None => RichText::new("Once it is armed, its matches stop a continue.").weak(),
        };
        let has_failed =
            current.reports.iter().any(|it| matches!(it, ttd_debugger::task::Fetch::Failed(_)));
        let is_sound = self.checked.1.is_none() && !current.table.rows.is_empty();
        if ui.add_enabled(is_sound && (!is_fresh || has_failed), Button::new("Arm")).clicked() {
            app.arm_monitor();
        }
        if ui.add_enabled(is_armed, Button::new("Disarm")).clicked() {
            app.monitors.disarm();
        }
        ui.add(Label::new(text).wrap());
    }
}

fn results(stateful: &Stateful) -> String {
    let is_pair = !matches!(stateful.reports[1], ttd_debugger::task::Fetch::Unasked);
    let sentences =
        stateful.reports.iter().zip(ttd_analysis::Side::BOTH).filter_map(|(report, side)| {
            let Some(report) = report.get() else { return report.placeholder().map(|it| it.text) };
            let count = counted(report.matches.len(), "time");
            let at_least = if report.is_complete { "" } else { "at least " };
            let run = if is_pair { format!(" in the {} run", side.name()) } else { String::new() };
            let warnings = report.warnings.iter().map(|warning| format!(" Warning: {warning}."));
            Some(format!("Matches {at_least}{count}{run}.{}", String::from_iter(warnings)))
        });
    let mut sentences: Vec<String> = sentences.collect();
    sentences.dedup();
    sentences.join(" ")
}

/// Chooses among the tables, and brings in others.
fn cache(ui: &mut Ui, app: &mut AppState) -> FileRequest {
    let (title, path) = (app.monitors.current().title(), app.monitors.current().path.clone());
    let choice = ComboBox::from_id_salt("tables")
        .selected_text(title)
        .width(220.0)
        .truncate()
        .show_ui(ui, |ui| {
            for (index, one) in app.monitors.all.iter().enumerate() {
                ui.selectable_value(&mut app.monitors.selected, index, one.title());
            }
        });
    choice.response.accessible_name("Which stateful breakpoint");
    if ui.button("New").clicked() {
        app.monitors.add_blank();
    }
    ui.menu_button("Ready-made", |ui| {
        ui.style_mut().wrap_mode = Some(egui::TextWrapMode::Extend);
        for (name, _) in Monitor::ready_files() {
            if ui.button(*name).clicked()
                && let Ok(monitor) = Monitor::named(name.as_ref())
            {
                app.monitors.add(MonitorTable::from(&monitor), None).arm(
                    &app.work,
                    monitor,
                    app.runs.iter(),
                );
            }
        }
    });
    let requests = [("Load…", ChooserPurpose::LoadMonitor), ("Save…", ChooserPurpose::SaveMonitor)];
    let requests = requests.map(|(face, purpose)| ui.button(face).clicked().then_some(purpose));
    if ui.button("Delete").clicked() {
        app.monitors.remove();
    }
    requests.into_iter().flatten().next().map(|purpose| (purpose, path))
}

fn grid(ui: &mut Ui, table: &mut MonitorTable) {
    if table.rows.is_empty() {
        return;
    }
    let has_exceptions = table.rows.iter().any(|row| !row.not_from.is_empty());
    let mut removed = None;
    Grid::new("events").min_col_width(0.0).spacing([6.0, 4.0]).show(ui, |ui| {
        for head in ["Kind", "Breakpoint", "Label", "Only if"] {
            ui.weak(head);
        }
        for (index, name) in table.variables.iter_mut().enumerate() {
            let edit = TextEdit::singleline(name)
                .frame(egui::Frame::NONE)
                .text_color(Palette::of(ui).function);
            ui.add_sized([110.0, 20.0], edit)
                .accessible_name(format!("Name of variable {}", index + 1));
        }
        has_exceptions.then(|| ui.weak("Not from"));
        ui.end_row();
        for (number, row) in (1..).zip(&mut table.rows) {
            let kinds = ComboBox::from_id_salt(number)
                .selected_text(row.kind.key())
                .width(72.0)
                .show_ui(ui, |ui| {
                    for kind in TriggerKind::ALL {
                        ui.selectable_value(&mut row.kind, kind, kind.key());
                    }
                });
            kinds.response.accessible_name(format!("Kind {number}"));
            let hint = match row.kind {
                TriggerKind::At => "file.c:12",
                TriggerKind::Call | TriggerKind::Return => "function",
                TriggerKind::Read | TriggerKind::Write => "global",
                TriggerKind::Throw => "type, or *",
                TriggerKind::Syscall => "openat",
            };
            cell(ui, &mut row.subjects, 150.0, format!("Breakpoint {number}"), hint);
            cell(ui, &mut row.label, 100.0, format!("Label {number}"), "");
            cell(ui, &mut row.condition, 110.0, format!("Condition {number}"), "always");
            for (column, binding) in (1..).zip(&mut row.bindings) {
                cell(
                    ui,
                    binding,
                    110.0,
                    format!("Variable {column} of row {number}"),
                    "expression",
                );
            }
            has_exceptions
                .then(|| cell(ui, &mut row.not_from, 110.0, format!("Not from {number}"), ""));
            if ui.small_button("×").on_hover_text("Remove this row").clicked() {
                removed = Some(number - 1);
            }
            ui.end_row();
        }
    });
    removed.map(|index| table.rows.remove(index));
}

fn additions(ui: &mut Ui, app: &mut AppState, actions: &mut Vec<Action>) {
    ui.menu_button("Add a row", |ui| {
        ui.style_mut().wrap_mode = Some(egui::TextWrapMode::Extend);
        for breakpoint in &app.breakpoints {
            if matches!(breakpoint.sites[breakpoint.side], Some(Where::Line { .. }))
                && ui.button(format!("The breakpoint at {}", breakpoint.place)).clicked()
            {
                actions.push(Action::AddEvent(breakpoint.place.clone()));
            }
        }
        if ui.button("An empty row").clicked() {
            app.monitors.current().table.add(TriggerKind::At, String::new(), "");
        }
    });
    if ui
        .button("Add a variable")
        .on_hover_text("Events match only where it has one value")
        .clicked()
    {
        app.monitors.current().table.add_variable();
    }
}

/// The field, and under it the labels that could finish the word at its caret.
fn pattern(ui: &mut Ui, table: &mut MonitorTable) {
    let id = Id::unique("pattern");
    let mut state = TextEdit::load_state(ui.ctx(), id).unwrap_or_default();
    let caret = state.cursor.char_range().map_or(usize::MAX, |range| range.primary.index.0);
    let end = table.pattern.char_indices().nth(caret).map_or(table.pattern.len(), |(at, _)| at);
    let start = table.pattern[..end]
        .trim_end_matches(|c: char| c.is_alphanumeric() || "_-".contains(c))
        .len();
    let labels: Vec<String> =
        table.completions(&table.pattern[start..end]).into_iter().map(Into::into).collect();
    let has_focus = ui.memory(|memory| memory.has_focus(id));
    let is_tabbed = has_focus && ui.input_mut(|input| input.consume_key(Modifiers::NONE, Key::Tab));
    let mut chosen = labels.first().filter(|_| is_tabbed);
    ui.horizontal(|ui| {
        let caption = ui.label("Pattern");
        let edit = TextEdit::singleline(&mut table.pattern)
            .id(id)
            .font(TextStyle::Monospace)
            .lock_focus(true);
        ui.add(edit.hint_text("close+ read").desired_width(f32::INFINITY)).labelled_by(caption.id);
    });
    ui.horizontal_wrapped(|ui| {
        ui.weak(if labels.is_empty() {
            "Join labels with spaces, |, +, *, ? and ( )."
        } else {
            "Tab completes:"
        });
        for label in &labels {
            if ui.small_button(RichText::new(label).monospace()).clicked() {
                chosen = Some(label);
            }
        }
    });
    if let Some(label) = chosen.filter(|_| table.pattern.get(start..end).is_some()) {
        table.pattern.replace_range(start..end, label);
        let caret = CCursor::new(table.pattern[..start + label.len()].chars().count());
        state.cursor.set_char_range(Some(CCursorRange::one(caret)));
        state.store(ui.ctx(), id);
        ui.memory_mut(|memory| memory.request_focus(id));
    }
}
