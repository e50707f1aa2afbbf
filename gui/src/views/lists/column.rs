//! Draws any list, and keeps its current row in view.

use std::ops::Range;

use egui::{Label, Popup, Rect, RichText, ScrollArea, Ui, vec2};
use ttd_analysis::Side;

use super::{List, ListEntry, WHY};
use crate::model::{Action, AppState};
use crate::theme::{INSET, NOTE_FONT, Palette, ROW_HEIGHT, SMALL_CHARACTER_WIDTH, SMALL_CODE_FONT};
use crate::views::follower::area_showing;
use crate::views::keys::PaneKeys;
use crate::views::panes::{self, take_top, within};
use crate::views::row::PaintedRow;

/// Pixel offsets lose their precision beyond this many rows, so a longer list has pages.
const PAGE: usize = 100_000;
const INDENT: f32 = 10.0;
const DEEPEST_INDENT: usize = 12;

#[derive(Default)]
pub struct ListColumn {
    /// By a click or the keys, since the current row last changed.
    chosen: Option<usize>,
    /// All the words of the selected row, if it has no room for them.
    cut_words: Option<String>,
    current: Option<usize>,
    page: usize,
    visible: Range<usize>,
}

impl ListColumn {
    pub(super) fn show(
        &mut self,
        ui: &mut Ui,
        app: &AppState,
        list: &dyn List,
        side: Side,
        keys: PaneKeys,
        actions: &mut Vec<Action>,
    ) {
        let (mut rect, length) = (ui.max_rect(), list.length(app, side));
        if let Some(caption) = list.caption(app, side) {
            let head = take_top(&mut rect, 22.0);
            panes::line(ui, head, "caption", |ui| {
                ui.add(Label::new(RichText::new(caption).weak()).truncate())
            });
            panes::rule_under(ui, head);
        }
        let current = list.current(app, side);
        let has_moved = std::mem::replace(&mut self.current, current) != current;
        let in_view = self.visible.start..self.visible.end.saturating_sub(1);
        self.chosen.take_if(|_| has_moved);
        let count = *length.as_ref().unwrap_or(&0);
        let keyed = keys.row_after(self.selected(), count, self.visible.len().saturating_sub(1));
        self.chosen = keyed.or(self.chosen).filter(|&index| index < count);
        if let Some(index) = self.selected().or((count > 0).then_some(0)) {
            obey(ui, index, || list.entry(app, side, index), keys, actions);
        }
        let wanted =
            keyed.or(current.filter(|_| has_moved)).filter(|index| !in_view.contains(index));
        self.cut_words.take_if(|_| count == 0);
        if let Some(words) = &self.cut_words {
            let galley = ui.painter().layout(
                words.clone(),
                NOTE_FONT,
                Palette::of(ui).text,
                rect.width() - 3.0 * INSET,
            );
            let foot;
            (rect, foot) = rect.split_top_bottom_at_y(
                rect.bottom() - (galley.size().y + 6.0).min(rect.height() * 0.45),
            );
            panes::rule_under(ui, rect);
            within(ui, foot.shrink2(vec2(INSET, 3.0)), "words", |ui| {
                ScrollArea::vertical()
                    .min_scrolled_height(0.0)
                    .auto_shrink(false)
                    .show(ui, |ui| ui.label(galley))
            });
        }
        self.page = wanted.map_or(self.page, |index| index / PAGE);
        if let Ok(length @ PAGE..) = length {
            panes::line(ui, take_top(&mut rect, 22.0), "pages", |ui| self.pages(ui, length));
        }
        within(ui, rect, "rows", |ui| {
            let length = match length {
                Ok(0) => return panes::explain(ui, list.when_empty()),
                Ok(length) => length,
                Err(placeholder) if placeholder.is_cancelled && list.title() != WHY => {
                    return panes::explain(ui, "Cancelled. Press R to start it again.");
                }
                Err(placeholder) => return panes::explain(ui, &placeholder.text),
            };
            self.page = self.page.min((length - 1) / PAGE);
            let (first, height) =
                (self.page * PAGE, ROW_HEIGHT * if list.is_tall(app) { 2.0 } else { 1.0 });
            let count = (length - first).min(PAGE);
            area_showing(ui, wanted.map(|index| index - first), count, height).show_rows(
                ui,
                height,
                count,
                |ui, range| {
                    self.visible = first + range.start..first + range.end;
                    let entries = self
                        .visible
                        .clone()
                        .map(|index| list.entry(app, side, index).unwrap_or_default());
                    self.rows(ui, entries.collect(), height, actions);
                },
            );
        });
    }

    fn rows(
        &mut self,
        ui: &mut Ui,
        entries: Vec<ListEntry>,
        height: f32,
        actions: &mut Vec<Action>,
    ) {
        let start = INSET + if entries.iter().any(|it| it.marker.is_some()) { 16.0 } else { 0.0 };
        let width = match entries.iter().map(|it| it.lead.chars().count()).max() {
            None | Some(0) => 0.0,
            Some(longest) => longest as f32 * SMALL_CHARACTER_WIDTH + INSET,
        };
        let lead = start..start + width.min(ui.available_width() * 0.45);
        for (index, entry) in self.visible.clone().zip(entries) {
            let (id, rect) = ui.allocate_space(vec2(ui.available_width(), height));
            let is_selected = self.selected() == Some(index);
            let (is_clicked, cut_words) =
                entry.show(ui, (rect, id, index), is_selected, lead.clone(), actions);
            if is_selected && std::mem::replace(&mut self.cut_words, cut_words) != self.cut_words {
                ui.ctx().request_repaint();
            }
            self.chosen = is_clicked.then_some(index).or(self.chosen);
        }
    }

    fn selected(&self) -> Option<usize> {
        self.chosen.or(self.current)
    }

    fn pages(&mut self, ui: &mut Ui, length: usize) {
        self.page = self.page.saturating_sub(ui.small_button("Earlier").clicked().into());
        self.page =
            (self.page + usize::from(ui.small_button("Later").clicked())).min((length - 1) / PAGE);
        ui.weak(format!("Page {} of {}", self.page + 1, length.div_ceil(PAGE)));
    }
}

fn obey(
    ui: &Ui,
    index: usize,
    entry: impl FnOnce() -> Option<ListEntry>,
    keys: PaneKeys,
    actions: &mut Vec<Action>,
) {
    let Some(entry) =
        (keys.enter || keys.delete || keys.copy || keys.sideways != 0).then(entry).flatten()
    else {
        return;
    };
    keys.copy.then(|| ui.ctx().copy_text(entry.words("  ")));
    actions.extend(
        entry
            .branch
            .filter(|_| keys.sideways != 0)
            .map(|_| Action::UnfoldCall(index, keys.sideways > 0)),
    );
    actions.extend(
        entry.click.filter(|_| keys.enter).into_iter().chain(entry.removal.filter(|_| keys.delete)),
    );
}

impl ListEntry {
    fn words(&self, between: &str) -> String {
        Vec::from_iter(
            [&*self.lead, &self.text, &self.detail].into_iter().filter(|it| !it.trim().is_empty()),
        )
        .join(between)
    }

    /// Returns whether it was clicked, and its words if some were cut off.
    fn show(
        self,
        ui: &Ui,
        (rect, id, index): (Rect, egui::Id, usize),
        is_selected: bool,
        mut lead: Range<f32>,
        actions: &mut Vec<Action>,
    ) -> (bool, Option<String>) {
        let palette = Palette::of(ui);
        let words = |between| self.words(between);
        let mut row = PaintedRow::at(ui, rect, id, is_selected, || words("  "));
        let is_tall = rect.height() > ROW_HEIGHT * 1.5;
        row.rect.set_height(ROW_HEIGHT + if is_tall { 3.0 } else { 0.0 });
        self.marker.into_iter().for_each(|marker| row.marker(INSET + 4.0, marker));
        row.text(lead.start..lead.end - 2.0, &self.lead, SMALL_CODE_FONT, palette.faint);
        if let Some((depth, is_open)) = self.branch {
            let left = rect.left() + lead.end + INDENT * depth.min(DEEPEST_INDENT) as f32;
            let handle = Rect::from_x_y_ranges(left..=left + 14.0, rect.y_range());
            let handle = PaintedRow::at(ui, handle, id.with("unfold"), false, || {
                format!("Calls under {}", self.text)
            });
            handle.text(3.0..14.0, if is_open { "▾" } else { "▸" }, SMALL_CODE_FONT, palette.faint);
            actions
                .extend(handle.response.clicked().then_some(Action::UnfoldCall(index, !is_open)));
            lead.end = handle.rect.right() - rect.left();
        }
        let end = row.text(lead.end.., &self.text, SMALL_CODE_FONT, palette.text);
        row.rect = row.rect.translate(vec2(0.0, if is_tall { ROW_HEIGHT - 3.0 } else { 0.0 }));
        row.text(
            if is_tall { lead.end } else { end + 12.0 }..,
            &self.detail,
            NOTE_FONT,
            palette.faint,
        );
        let cut_words = row.is_cut.get().then(|| words("  "));
        let mut response = row.response;
        if cut_words.is_some() && !is_selected {
            response = response.on_hover_text(words("\n").replace("; ", "\n"));
        }
        Popup::context_menu(&response).show(|ui| {
            ui.style_mut().wrap_mode = Some(egui::TextWrapMode::Extend);
            for (label, action) in &self.menu {
                actions.extend(ui.button(*label).clicked().then(|| action.clone()));
            }
            ui.button("Copy").clicked().then(|| ui.ctx().copy_text(words("  ")));
        });
        actions.extend(self.click.filter(|_| response.clicked()));
        (response.clicked(), cut_words)
    }
}
