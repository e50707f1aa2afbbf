//! What stands to the left of a row of code, in every view that has one.

use egui::{Stroke, StrokeKind, Ui};
use ttd_analysis::{Place, Side};
use ttd_replayer::session::Where;

use super::row::PaintedRow;
use crate::marker::Marker;
use crate::model::AppState;
use crate::model::breakpoints::UserBreakpoint;
use crate::theme::Palette;

pub const BREAKPOINT_WIDTH: f32 = 20.0;

/// `7`, `9999`, `12k`, `3.4M`.
pub fn brief_count(count: u64) -> String {
    let units = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    // What would round to 1000 of one unit is given in the next.
    let fills = |unit: f64| (count as f64 / (unit / 1e3)).round() >= 1e3;
    match units.into_iter().find(|(unit, _)| count >= 10_000 && fills(*unit)) {
        Some((unit, name)) if (count as f64) < unit * 9.95 => {
            format!("{:.1}{name}", count as f64 / unit)
        }
        Some((unit, name)) => format!("{}{name}", (count as f64 / unit).round()),
        None => count.to_string(),
    }
}

pub fn breakpoint_marker(
    app: &AppState,
    side: Side,
    place: &Place,
    address: Option<Where>,
) -> Option<Marker> {
    Some(marker_of(&app.breakpoints[app.breakpoint_at(side, place, address)?]))
}

pub fn marker_of(breakpoint: &UserBreakpoint) -> Marker {
    match breakpoint.condition() {
        _ if !breakpoint.is_enabled || breakpoint.trouble().is_some() => Marker::IdleBreakpoint,
        Some(_) => Marker::ConditionalBreakpoint,
        None => Marker::Breakpoint,
    }
}

/// The part of a row that sets a breakpoint. True if it was clicked.
pub fn gutter(
    ui: &Ui,
    row: &PaintedRow,
    marker: Option<Marker>,
    width: f32,
    name: impl Fn() -> String,
) -> bool {
    let rect = row.rect.with_max_x(row.rect.left() + width);
    let response = ui.interact(rect, row.response.id.with("gutter"), egui::Sense::CLICK);
    response.widget_info(|| {
        egui::WidgetInfo::labeled(egui::Role::Button, true, format!("Breakpoint at {}", name()))
    });
    let shown = marker.or(response.hovered().then_some(Marker::IdleBreakpoint));
    shown.into_iter().for_each(|marker| row.marker(BREAKPOINT_WIDTH / 2.0, marker));
    response.on_hover_cursor(egui::CursorIcon::PointingHand).clicked()
}

/// Frames the row that the cursor is on.
pub fn mark_cursor(row: &PaintedRow, x: f32, side: Side, palette: &Palette) {
    row.painter.rect_stroke(
        row.rect,
        0.0,
        Stroke::new(1.0, palette.side(side)),
        StrokeKind::Inside,
    );
    row.marker(x, Marker::Cursor(side));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_take_four_characters_at_most() {
        let counts = [9_999, 10_000, 999_499, 3_400_000, 9_990_000, 1_200_000_000].map(brief_count);
        assert_eq!(counts, ["9999", "10k", "999k", "3.4M", "10M", "1.2G"]);
        assert_eq!([999_500, 999_999, 999_500_000].map(brief_count), ["1.0M", "1.0M", "1.0G"]);
    }
}
