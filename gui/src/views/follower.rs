//! A list of code that keeps up with the cursor.

use std::ops::Range;

use egui::{ScrollArea, Ui, vec2};

use crate::theme::ROW_HEIGHT;

/// Scrolls a row into view when it is newly wanted there, and otherwise leaves the user be.
#[derive(Default)]
pub struct ScrollFollower {
    showings: u64,
    visible: Range<usize>,
}

impl ScrollFollower {
    /// `is_elsewhere` says that the rows are not those of the last time.
    pub fn show(
        &mut self,
        ui: &mut Ui,
        (showings, row, is_elsewhere): (u64, usize, bool),
        count: usize,
        rows: impl FnOnce(&mut Ui, Range<usize>),
    ) {
        const MARGIN: usize = 3;
        ui.spacing_mut().item_spacing.y = 0.0;
        let mut area = ScrollArea::both().auto_shrink(false).animated(false);
        let comfortable = self.visible.start + MARGIN..self.visible.end.saturating_sub(MARGIN + 1);
        let is_wanted = std::mem::replace(&mut self.showings, showings) != showings;
        if is_elsewhere || is_wanted && !comfortable.contains(&row) {
            let above = (ui.available_height() * 0.4 / ROW_HEIGHT) as usize;
            let last = (count as f32 * ROW_HEIGHT - ui.available_height()).max(0.0);
            area = area
                .scroll_offset(vec2(0.0, last.min(row.saturating_sub(above) as f32 * ROW_HEIGHT)));
        }
        area.show_rows(ui, ROW_HEIGHT, count, |ui, range| {
            self.visible = range.clone();
            rows(ui, range);
        });
    }
}

/// An area for `count` rows, which scrolls to the `wanted` one if there is one.
pub fn area_showing(ui: &Ui, wanted: Option<usize>, count: usize, row_height: f32) -> ScrollArea {
    let area = ScrollArea::vertical().auto_shrink(false).animated(false);
    let Some(row) = wanted else { return area };
    let above = row.saturating_sub((ui.available_height() * 0.4 / row_height) as usize);
    let last = count as f32 * row_height - ui.available_height();
    area.vertical_scroll_offset((above as f32 * row_height).min(last).max(0.0))
}
