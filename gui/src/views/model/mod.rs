//! What passing runs always did in one monitored function: its properties, or its automaton.

mod automaton;

use egui::{ComboBox, ScrollArea, TextEdit, Ui};
use ttd_analysis::Side;
use ttd_analysis::regress::{Anomaly, FunctionModel, Regression, ViolatedPart};
use ttd_text::counted;

use super::panes::{self, explain, take_top, within};
use super::row::PaintedRow;
use crate::marker::Marker;
use crate::model::{Action, AppState};
use crate::theme::{INSET, NOTE_FONT, Palette, ROW_HEIGHT, SMALL_CODE_FONT};

const MOST_CHOICES: usize = 200;

#[derive(Default)]
pub struct ModelView {
    function: usize,
    /// `None` for the properties.
    diagram: Option<usize>,
    anomaly: Option<usize>,
    /// What it violates has yet to be brought into view.
    is_fresh: bool,
    filter: String,
}

impl ModelView {
    pub fn turn_to(&mut self, app: &AppState, index: usize) {
        let regression = app.compared.regression().and_then(Result::ok);
        let Some(anomaly) = regression.and_then(|it| it.anomalies.get(index)) else { return };
        self.diagram = match anomaly.violated {
            ViolatedPart::Value { .. } => None,
            ViolatedPart::Sequence { diagram, .. } => Some(diagram),
        };
        (self.function, self.anomaly, self.is_fresh) = (anomaly.model, Some(index), true);
    }

    pub fn show(&mut self, ui: &mut Ui, app: &AppState, actions: &mut Vec<Action>) {
        let regression = match app.compared.regression() {
            Some(Ok(regression)) => regression,
            placeholder => {
                return explain(ui, &placeholder.and_then(Result::err).unwrap_or_default().text);
            }
        };
        let mut rect = ui.max_rect();
        let head = take_top(&mut rect, 28.0);
        panes::line(ui, head, "choice", |ui| self.choices(ui, regression));
        panes::rule_under(ui, head);
        let Some(model) = regression.models.get(self.function) else { return };
        let anomaly = self.anomaly.and_then(|it| regression.anomalies.get(it));
        let anomaly = anomaly.filter(|it| it.model == self.function);
        let is_fresh = std::mem::take(&mut self.is_fresh);
        within(ui, rect, (self.function, self.diagram), |ui| {
            ui.spacing_mut().item_spacing.y = 0.0;
            match self.diagram.filter(|it| *it < model.diagrams.len()) {
                Some(diagram) => automaton::show(ui, model, diagram, anomaly, is_fresh, actions),
                None => properties(ui, model, anomaly, is_fresh, actions),
            }
        });
    }

    fn choices(&mut self, ui: &mut Ui, regression: &Regression) {
        let Some(model) = regression.models.get(self.function) else { return };
        let titles = [(None, "Properties"), (Some(0), "Automaton"), (Some(1), "With new code")];
        for (diagram, title) in titles.into_iter().take(1 + model.diagrams.len()) {
            ui.selectable_value(&mut self.diagram, diagram, title);
        }
        ui.scope(|ui| self.function_chooser(ui, regression, model.name.raw()));
    }

    fn function_chooser(&mut self, ui: &mut Ui, regression: &Regression, name: &str) {
        let choice = ComboBox::from_label("Function").selected_text(name);
        // A long name is cut only at the edge of the room, which must leave some for the label.
        let room = (ui.available_width() - 80.0).max(60.0);
        ui.set_max_width(room);
        let choice = choice.width(room.min(320.0)).truncate();
        choice.close_behavior(egui::PopupCloseBehavior::CloseOnClickOutside).show_ui(ui, |ui| {
            ui.add(TextEdit::singleline(&mut self.filter).hint_text("Part of a name"));
            let models = regression.models.iter().enumerate();
            for (index, model) in
                models.filter(|it| it.1.name.raw().contains(&self.filter)).take(MOST_CHOICES)
            {
                if ui.selectable_value(&mut self.function, index, model.name.raw()).clicked() {
                    ui.close();
                }
            }
        });
    }
}

/// Rows of one height, with the `wanted` one near the top.
fn rows_around(wanted: Option<usize>) -> ScrollArea {
    let area = ScrollArea::vertical().auto_shrink(false).animated(false);
    match wanted {
        Some(index) => area.vertical_scroll_offset(index.saturating_sub(2) as f32 * ROW_HEIGHT),
        None => area,
    }
}

fn properties(
    ui: &mut Ui,
    model: &FunctionModel,
    anomaly: Option<&Anomaly>,
    is_fresh: bool,
    actions: &mut Vec<Action>,
) {
    let points = model.points.iter().enumerate();
    let lines = points.flat_map(|(index, point)| {
        [None].into_iter().chain(point.properties.iter().map(Some)).map(move |it| (index, it))
    });
    let lines = Vec::from_iter(lines);
    let violated = anomaly.and_then(|anomaly| {
        lines.iter().position(|(point, held)| {
            anomaly.violated == ViolatedPart::Value { point: *point }
                && held.is_some_and(|it| it.text == anomaly.expected)
        })
    });
    let palette = Palette::of(ui);
    rows_around(violated.filter(|_| is_fresh)).show_rows(
        ui,
        ROW_HEIGHT,
        lines.len(),
        |ui, range| {
            for index in range {
                let (point, held) = (&model.points[lines[index].0], lines[index].1);
                let Some(held) = held else {
                    let text = point.text.clone().unwrap_or_default().to_string();
                    let row =
                        PaintedRow::new(ui, false, || format!("Model at {}: {text}", point.title));
                    row.fill(palette.panel);
                    let end =
                        row.text(INSET.., &format!("At {}", point.title), NOTE_FONT, palette.text);
                    row.text(end + INSET.., &text, SMALL_CODE_FONT, palette.faint);
                    actions.extend(
                        row.response
                            .clicked()
                            .then(|| Action::Look(Side::Failing, point.place.clone())),
                    );
                    continue;
                };
                let doubt = if held.is_tentative { "tentative: " } else { "" };
                let observed = anomaly.filter(|_| violated == Some(index)).map(|it| &it.observed);
                let (text, note) = (
                    held.text.to_string(),
                    match &observed {
                        Some(observed) => format!("violated by {observed}"),
                        None => format!("{doubt}{}", counted(held.samples as usize, "sample")),
                    },
                );
                let row = PaintedRow::new(ui, false, || format!("{text}  {note}"));
                if observed.is_some() {
                    row.fill(palette.wash(palette.alarm));
                    row.marker(2.0 * INSET, Marker::Failure);
                }
                let end = row.text(3.5 * INSET.., &text, SMALL_CODE_FONT, palette.text);
                row.text(
                    end + 2.0 * INSET..,
                    &note,
                    NOTE_FONT,
                    if observed.is_some() { palette.alarm } else { palette.faint },
                );
            }
        },
    );
}
