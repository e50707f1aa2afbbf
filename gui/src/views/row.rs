//! One line of a list or a table. It is painted by hand, so that a screenful costs little, and
//! tells a screen reader what it holds.

use std::cell::Cell;
use std::ops::{Bound, RangeBounds};

use egui::text::{LayoutJob, TextWrapping};
use egui::{Color32, FontId, Painter, Rect, Response, Role, Sense, Ui, WidgetInfo, pos2, vec2};

use crate::escaping::escaped;
use crate::marker::Marker;
use crate::theme::{INSET, Palette, ROW_HEIGHT};

pub struct PaintedRow {
    pub response: Response,
    pub rect: Rect,
    pub painter: Painter,
    /// Some text did not fit.
    pub is_cut: Cell<bool>,
    palette: &'static Palette,
}

impl PaintedRow {
    /// As wide as there is room for, below the last.
    pub fn new(ui: &mut Ui, is_selected: bool, label: impl Fn() -> String) -> Self {
        let (id, rect) = ui.allocate_space(vec2(ui.available_width(), ROW_HEIGHT));
        Self::at(ui, rect, id, is_selected, label)
    }

    pub fn at(
        ui: &Ui,
        rect: Rect,
        id: egui::Id,
        is_selected: bool,
        label: impl Fn() -> String,
    ) -> Self {
        let response = ui.interact(rect, id, Sense::click());
        response.widget_info(|| WidgetInfo::labeled(Role::Button, true, label()));
        let row = Self {
            response,
            rect,
            painter: ui.painter_at(rect),
            is_cut: false.into(),
            palette: Palette::of(ui),
        };
        if is_selected || row.response.has_focus() {
            row.fill(row.palette.text.gamma_multiply(0.14));
        } else if row.response.hovered() {
            row.fill(row.palette.text.gamma_multiply(0.06));
        }
        row
    }

    pub fn fill(&self, colour: Color32) {
        self.painter.rect_filled(self.rect, 0.0, colour);
    }

    /// `x` is measured from the row's left edge, here and below.
    pub fn marker(&self, x: f32, marker: Marker) {
        marker.paint(&self.painter, pos2(self.rect.left() + x, self.rect.center().y), self.palette);
    }

    /// Returns where it ends. What does not fit ends in an ellipsis.
    pub fn job(&self, x: impl RangeBounds<f32>, mut job: LayoutJob) -> f32 {
        let edge = |bound: Bound<&f32>, otherwise| match bound {
            Bound::Included(&x) | Bound::Excluded(&x) => x,
            Bound::Unbounded => otherwise,
        };
        let (left, right) =
            (edge(x.start_bound(), 0.0), edge(x.end_bound(), self.rect.width() - INSET));
        if right - left < INSET || job.text.is_empty() {
            self.is_cut.update(|it| it || !job.text.is_empty());
            return left;
        }
        job.wrap = TextWrapping::truncate_at_width((right - left).floor());
        let galley = self.painter.layout_job(escaped(&job).unwrap_or(job));
        self.is_cut.update(|it| it || galley.elided);
        let size = galley.size();
        let corner = pos2(self.rect.left() + left, self.rect.center().y - size.y / 2.0);
        self.painter.galley(corner, galley, self.palette.text);
        left + size.x
    }

    pub fn text(&self, x: impl RangeBounds<f32>, text: &str, font: FontId, colour: Color32) -> f32 {
        const LONGEST: usize = 600;
        let text = text[..text.floor_char_boundary(LONGEST)].to_owned();
        self.job(x, LayoutJob::simple_singleline(text, font, colour))
    }

    /// Text that ends at `x`. Returns where it begins.
    pub fn text_before(&self, x: f32, text: &str, font: FontId, colour: Color32) -> f32 {
        let anchor = pos2(self.rect.left() + x, self.rect.center().y);
        self.painter.text(anchor, egui::Align2::RIGHT_CENTER, text, font, colour).left()
            - self.rect.left()
    }
}

/// Tells a screen reader of something that is only painted.
pub fn name_for_reader(ui: &Ui, rect: Rect, name: impl egui::AsIdSalt, label: impl Fn() -> String) {
    let response = ui.interact(rect, ui.scope_id().with(name), Sense::hover());
    response.widget_info(|| WidgetInfo::labeled(Role::Image, true, label()));
}
