//! The lists under each run's source. A click on a row goes to its place.

use egui::text::{LayoutJob, TextWrapping};
use egui::{
    Color32, CursorIcon, RichText, Role, ScrollArea, Sense, TextFormat, Ui, WidgetInfo, pos2, vec2,
};
use ttd_analysis::{Comparison, Place, Side};
use ttd_replayer::printable;

use crate::theme::{Palette, ROW_HEIGHT, SMALL_CODE_FONT};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum List {
    Stack(Side),
    Exclusive(Side),
    Suspects,
}

struct Row {
    lead: String,
    colour: Color32,
    rest: String,
    rest_colour: Color32,
    help: String,
}

impl List {
    pub fn side(self) -> Side {
        match self {
            Self::Stack(side) | Self::Exclusive(side) => side,
            Self::Suspects => Side::Failing,
        }
    }

    pub fn length(self, comparison: &Comparison) -> usize {
        match self {
            Self::Stack(side) => {
                comparison.divergence.as_ref().map_or(0, |it| it.departure(side).stack.len())
            }
            Self::Exclusive(side) => comparison.subject(side).exclusive.len(),
            Self::Suspects => comparison.ranking().suspects.len(),
        }
    }

    pub fn place(self, comparison: &Comparison, index: usize) -> Option<&Place> {
        match self {
            Self::Stack(side) => {
                Some(&comparison.divergence.as_ref()?.departure(side).stack.get(index)?.place)
            }
            Self::Exclusive(side) => comparison.subject(side).exclusive.get(index),
            Self::Suspects => Some(&comparison.ranking().suspects.get(index)?.place),
        }
    }

    fn row(self, comparison: &Comparison, index: usize, palette: &Palette) -> Option<Row> {
        let place = self.place(comparison, index)?;
        let text =
            || comparison.subject(self.side()).text(place).unwrap_or_default().replace('\t', " ");
        let (colour, rest_colour, help) = (
            palette.side(self.side()),
            palette.text,
            comparison.subject(self.side()).full_name(place),
        );
        Some(match self {
            Self::Stack(side) => {
                let is_own = comparison.divergence.as_ref()?.departure(side).stack[index].is_own;
                let name = place.short_function().filter(|_| place.source.is_some());
                Row {
                    lead: name.clone().unwrap_or_else(|| place.to_string()),
                    colour: if is_own { palette.text } else { palette.faint },
                    rest: name.map(|_| place.to_string()).unwrap_or_default(),
                    rest_colour: palette.faint,
                    help,
                }
            }
            Self::Exclusive(_) => {
                Row { lead: place.to_string(), colour, rest: text(), rest_colour, help }
            }
            Self::Suspects => {
                let suspect = &comparison.ranking().suspects[index];
                let help = format!("{help}: {}", suspect.reasons.join("; "));
                Row {
                    lead: format!("{:.2} {place}", suspect.score),
                    colour,
                    rest: text(),
                    rest_colour,
                    help,
                }
            }
        })
    }

    /// Returns the row that was clicked.
    pub fn show(
        self,
        ui: &mut Ui,
        comparison: &Comparison,
        selected: Option<usize>,
        reveal: bool,
    ) -> Option<usize> {
        let length = self.length(comparison);
        if length == 0 {
            let nothing = match self {
                Self::Stack(_) => "No divergence to show.",
                Self::Exclusive(_) | Self::Suspects => "None.",
            };
            ui.horizontal(|ui| {
                ui.add_space(INSET);
                ui.label(RichText::new(nothing).weak());
            });
            return None;
        }
        ui.spacing_mut().item_spacing.y = 0.0;
        let mut area = ScrollArea::vertical().id_salt(self).auto_shrink(false);
        if let Some(index) = selected.filter(|_| reveal) {
            area = area.vertical_scroll_offset(index.saturating_sub(2) as f32 * ROW_HEIGHT);
        }
        let rows = area.show_rows(ui, ROW_HEIGHT, length, |ui, rows| {
            let clicked = rows.filter(|&index| {
                let row = self.row(comparison, index, Palette::of(ui));
                row.is_some_and(|row| row.show(ui, selected == Some(index)))
            });
            clicked.fold(None, |_, index| Some(index))
        });
        rows.inner
    }
}

pub const INSET: f32 = 10.0;

impl Row {
    fn show(self, ui: &mut Ui, is_selected: bool) -> bool {
        let palette = Palette::of(ui);
        let (rect, response) =
            ui.allocate_exact_size(vec2(ui.available_width(), ROW_HEIGHT), Sense::click());
        let mut job = LayoutJob::default();
        let rest = format!("  {}", printable(&self.rest[..self.rest.floor_char_boundary(300)]));
        job.append(&printable(&self.lead), 0.0, TextFormat::simple(SMALL_CODE_FONT, self.colour));
        job.append(&rest, 0.0, TextFormat::simple(SMALL_CODE_FONT, self.rest_colour));
        job.wrap = TextWrapping::truncate_at_width(rect.width() - 2.0 * INSET);
        response.widget_info(|| WidgetInfo::selected(Role::Button, true, is_selected, &job.text));
        if is_selected || response.hovered() || response.has_focus() {
            ui.painter().rect_filled(rect, 0.0, palette.button);
        }
        let galley = ui.painter().layout_job(job);
        let corner = pos2(rect.left() + INSET, rect.center().y - galley.size().y / 2.0);
        ui.painter().galley(corner, galley, palette.text);
        response.on_hover_text(self.help).on_hover_cursor(CursorIcon::PointingHand).clicked()
    }
}
