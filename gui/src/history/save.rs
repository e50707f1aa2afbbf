//! One save: its edit, its results, and the way to the side-by-side diff of each of its faults.

use std::collections::HashMap;

use egui::{
    Align2, Button, CollapsingHeader, Color32, Frame, RichText, ScrollArea, Sense, Ui, vec2,
};
use ttd_history::{Digest, EditMark, EditRow, SaveEdit, Store, clock};

use super::comparing::Comparing;
use super::{ChosenSave, HistoryAction, ShownHistory, graph};
use crate::theme::{CODE_FONT, Palette, ROW_HEIGHT};

const LONGEST_LINE: usize = 300;
const MOST_TESTS: usize = 100;

enum EditLine {
    Remark(String),
    Code(EditRow),
}

pub(super) struct SaveView {
    pub choice: ChosenSave,
    lines: Vec<EditLine>,
    /// The outputs that have been opened, safe to show.
    outputs: HashMap<Digest, String>,
}

impl SaveView {
    pub fn new(history: &ShownHistory, choice: ChosenSave) -> Self {
        let mut lines = Vec::new();
        match SaveEdit::of(&history.store, choice.save) {
            Ok(edit) if edit.files.is_empty() => {
                lines.push(EditLine::Remark("The first save".into()))
            }
            Ok(edit) => {
                for file in &edit.files {
                    let remark = file.remark().map(|it| format!(" ({it})")).unwrap_or_default();
                    lines.push(EditLine::Remark(format!("{}{remark}", file.path)));
                    lines.extend(file.rows(|_| true).into_iter().map(EditLine::Code));
                }
            }
            Err(error) => lines.push(EditLine::Remark(error.to_string())),
        }
        Self { choice, lines, outputs: HashMap::new() }
    }

    pub fn show(
        &mut self,
        ui: &mut Ui,
        history: &ShownHistory,
        comparing: Option<&Comparing>,
        actions: &mut Vec<HistoryAction>,
    ) {
        let palette = Palette::of(ui);
        let id = self.choice.save;
        let Some(save) = history.timeline.saves.iter().find(|save| save.id == id) else {
            return drop(ui.weak("There are no saves yet."));
        };
        ui.horizontal_wrapped(|ui| {
            ui.heading(format!("Save {id}"));
            let level = save.level.to_string();
            ui.colored_label(graph::colour(&save.level, palette), level);
            ui.weak(clock::moment(save.time));
            let is_project = history.store.project().is_some();
            let is_free = !comparing.is_some_and(Comparing::is_busy);
            for fault in history.comparable(id).take(3) {
                let button = Button::new(format!("Compare runs: F{} {}", fault.number, fault.kind));
                let button = ui.add_enabled(is_project && is_free, button).on_hover_text(
                    "Record its test on a good save and a bad one, and show them side by side (Enter)",
                );
                actions.extend(button.clicked().then_some(HistoryAction::Compare(fault.number)));
            }
            if !is_project && history.comparable(id).next().is_some() {
                ui.weak("Nothing in an exported history is run.");
            }
            comparing.into_iter().for_each(|comparing| comparing.show(ui));
        });
        ui.add_space(4.0);
        let size = ui.available_size();
        ui.horizontal_top(|ui| {
            ui.allocate_ui_with_layout(vec2(size.x * 0.6, size.y), Default::default(), |ui| {
                Frame::new().fill(palette.page).show(ui, |ui| self.edit(ui));
            });
            ui.vertical(|ui| {
                let area = ScrollArea::vertical().id_salt(("results", id)).auto_shrink(false);
                area.show(ui, |ui| self.results(ui, &history.store));
            });
        });
    }

    fn edit(&self, ui: &mut Ui) {
        let palette = Palette::of(ui);
        ui.spacing_mut().item_spacing.y = 0.0;
        let area = ScrollArea::both().id_salt(("edit", self.choice.save)).auto_shrink(false);
        let width = ui.available_width();
        area.show_rows(ui, ROW_HEIGHT, self.lines.len(), |ui, visible| {
            for line in &self.lines[visible] {
                let (number, text, fill) = match line {
                    EditLine::Remark(text) => (None, text.clone(), palette.button),
                    EditLine::Code(EditRow { mark, number, text }) => {
                        let (sign, fill) = match mark {
                            EditMark::Removed => ("- ", palette.wash(palette.passing)),
                            EditMark::Added => ("+ ", palette.wash(palette.failing)),
                            EditMark::Same => ("  ", Color32::TRANSPARENT),
                            EditMark::Gap => ("  ...", Color32::TRANSPARENT),
                        };
                        (Some(*number), format!("{sign}{text}"), fill)
                    }
                };
                let text = text[..text.floor_char_boundary(LONGEST_LINE)].to_string();
                let code = ui.painter().layout_no_wrap(text.clone(), CODE_FONT, palette.text);
                let indent = if number.is_some() { 48.0 } else { 8.0 };
                let size = vec2(width.max(indent + code.size().x + 8.0), ROW_HEIGHT);
                let (rect, response) = ui.allocate_exact_size(size, Sense::hover());
                response.widget_info(|| egui::WidgetInfo::labeled(egui::Role::Label, true, &text));
                let painter = ui.painter();
                painter.rect_filled(
                    rect.with_max_x(rect.right().max(ui.clip_rect().right())),
                    0,
                    fill,
                );
                if let Some(number @ 1..) = number {
                    let corner = rect.left_center() + vec2(indent - 8.0, 0.0);
                    painter.text(corner, Align2::RIGHT_CENTER, number, CODE_FONT, palette.faint);
                }
                let corner = rect.left_center() + vec2(indent, -code.size().y / 2.0);
                painter.galley(corner, code, palette.text);
            }
        });
    }

    fn results(&mut self, ui: &mut Ui, store: &Store) {
        let palette = Palette::of(ui);
        let Some(judgement) = store.judgement(self.choice.save) else {
            return drop(ui.weak("It has not been judged yet."));
        };
        if let Some(build) = &judgement.build {
            heading(
                ui,
                &build.command,
                if build.succeeded { "built".into() } else { build.summary() },
            );
            for (_, error) in build.errors.iter().take(MOST_TESTS) {
                ui.colored_label(palette.alarm, error.to_string());
            }
            self.output(ui, store, "build", build.output);
        }
        for (index, stage) in judgement.stages.iter().enumerate() {
            heading(ui, &stage.name, stage.summary());
            let failing = stage.tests.iter().filter(|test| test.outcome.fault().is_some());
            for (at, test) in failing.take(MOST_TESTS).enumerate() {
                ui.label(RichText::new(test.name.raw()).monospace());
                let text = match test.detail.is_empty() {
                    true => test.outcome.to_string(),
                    false => format!("{}: {}", test.outcome, test.detail),
                };
                ui.colored_label(palette.failing, text);
                test.output.into_iter().for_each(|it| self.output(ui, store, (index, at), it));
            }
        }
        for analyser in store.analysers() {
            let Some(analysis) = store.analysis(self.choice.save, analyser) else { continue };
            heading(ui, &analyser.name, analysis.summary());
            for warning in analysis.warnings.iter().take(MOST_TESTS) {
                ui.weak(warning.to_string());
            }
            self.output(ui, store, &analyser.command, analysis.output);
        }
    }

    fn output(
        &mut self,
        ui: &mut Ui,
        store: &Store,
        salt: impl std::hash::Hash + std::fmt::Debug,
        digest: Digest,
    ) {
        if digest == Digest::of(b"") {
            return;
        }
        CollapsingHeader::new(RichText::new("Output").weak()).id_salt(salt).show(ui, |ui| {
            let text = self.outputs.entry(digest).or_insert_with(|| {
                let text = store.text(digest).unwrap_or_else(|error| error.to_string());
                let text = text[..text.floor_char_boundary(1 << 19)].replace('\t', "    ");
                text.lines().collect::<Vec<_>>().join("\n")
            });
            ui.label(RichText::new(&*text).monospace());
        });
    }
}

fn heading(ui: &mut Ui, name: &str, summary: impl std::fmt::Display) {
    if ui.min_rect().height() > 0.0 {
        ui.separator();
    }
    ui.strong(format!("{name}: {summary}"));
}
