//! Draws any list, and keeps its current row in view.

use std::ops::Range;

use egui::{Label, Popup, Rect, RichText, ScrollArea, Ui, vec2};
use ttd_analysis::Side;

use super::{List, ListEntry, WHY};
use crate::model::{Action, AppState};
use crate::theme::{INSET, NOTE_FONT, Palette, ROW_HEIGHT, SMALL_CHARACTER_WIDTH, SMALL_CODE_FONT};
use crate::views::panes::{self, take_top, within};
use crate::views::row::PaintedRow;

/// Pixel offsets lose their precision beyond this many rows, so a longer list has pages.
const PAGE: usize = 100_000;

#[derive(Default)]
pub struct ListColumn {
    clicked: Option<usize>,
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
        let wanted = current.filter(|index| has_moved && !in_view.contains(index));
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
                (self.page * PAGE, ROW_HEIGHT * if list.is_tall() { 2.0 } else { 1.0 });
            let count = (length - first).min(PAGE);
            let mut area = ScrollArea::vertical().auto_shrink(false).animated(false);
            if let Some(index) = wanted {
                let above = index.saturating_sub(first + (rect.height() * 0.4 / height) as usize);
                let last = count as f32 * height - rect.height();
                area = area.vertical_scroll_offset((above as f32 * height).min(last).max(0.0));
            }
            area.show_rows(ui, height, count, |ui, range| {
                self.visible = first + range.start..first + range.end;
                let entries = self
                    .visible
                    .clone()
                    .map(|index| list.entry(app, side, index).unwrap_or_default());
                self.rows(ui, entries.collect(), height, actions);
            });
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
            let is_selected = self.current.or(self.clicked) == Some(index);
            if entry.show(ui, (rect, id), is_selected, lead.clone(), actions) {
                self.clicked = Some(index);
            }
        }
    }

    fn pages(&mut self, ui: &mut Ui, length: usize) {
        self.page = self.page.saturating_sub(ui.small_button("Earlier").clicked().into());
        self.page =
            (self.page + usize::from(ui.small_button("Later").clicked())).min((length - 1) / PAGE);
        ui.weak(format!("Page {} of {}", self.page + 1, length.div_ceil(PAGE)));
    }
}

impl ListEntry {
    /// True if it was clicked.
    fn show(
        self,
        ui: &Ui,
        (rect, id): (Rect, egui::Id),
        is_selected: bool,
        lead: Range<f32>,
        actions: &mut Vec<Action>,
    ) -> bool {
        let palette = Palette::of(ui);
        let parts = [&*self.lead, &self.text, &self.detail].into_iter().filter(|it| !it.is_empty());
        let words = |between| Vec::from_iter(parts.clone()).join(between);
        let mut row = PaintedRow::at(ui, rect, id, is_selected, || words("  "));
        let is_tall = rect.height() > ROW_HEIGHT * 1.5;
        row.rect.set_height(ROW_HEIGHT + if is_tall { 3.0 } else { 0.0 });
        self.marker.into_iter().for_each(|marker| row.marker(INSET + 4.0, marker));
        row.text(lead.start..lead.end - 2.0, &self.lead, SMALL_CODE_FONT, palette.faint);
        let end = row.text(lead.end.., &self.text, SMALL_CODE_FONT, palette.text);
        row.rect = row.rect.translate(vec2(0.0, if is_tall { ROW_HEIGHT - 3.0 } else { 0.0 }));
        row.text(
            if is_tall { lead.end } else { end + 12.0 }..,
            &self.detail,
            NOTE_FONT,
            palette.faint,
        );
        let mut response = row.response;
        if row.is_cut.get() {
            response = response.on_hover_text(words("\n").replace("; ", "\n"));
        }
        if !self.menu.is_empty() {
            Popup::context_menu(&response).show(|ui| {
                ui.style_mut().wrap_mode = Some(egui::TextWrapMode::Extend);
                for (label, action) in self.menu {
                    actions.extend(ui.button(label).clicked().then_some(action));
                }
            });
        }
        actions.extend(self.click.filter(|_| response.clicked()));
        response.clicked()
    }
}
