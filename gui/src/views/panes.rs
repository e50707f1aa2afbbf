//! Cuts the window into rectangles. Nothing in one can push another aside.

use egui::{Align, CursorIcon, Label, Layout, Rect, RichText, Sense, Stroke, Ui, UiBuilder, vec2};

use crate::theme::{INSET, Palette};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    Across,
    Down,
}

pub fn within<R>(
    ui: &mut Ui,
    rect: Rect,
    name: impl egui::AsIdSalt,
    contents: impl FnOnce(&mut Ui) -> R,
) -> R {
    let builder =
        UiBuilder::new().max_rect(rect).id_salt(name).layout(Layout::top_down(Align::Min));
    let mut child = ui.new_child(builder);
    child.shrink_clip_rect(rect);
    contents(&mut child)
}

/// One line of widgets, centred in its height.
pub fn line<R>(
    ui: &mut Ui,
    rect: Rect,
    name: impl egui::AsIdSalt,
    contents: impl FnOnce(&mut Ui) -> R,
) -> R {
    within(ui, rect.shrink2(vec2(INSET, 0.0)), name, |ui| {
        ui.with_layout(Layout::left_to_right(Align::Center), contents).inner
    })
}

/// Takes a strip off the top.
pub fn take_top(rect: &mut Rect, height: f32) -> Rect {
    let (top, rest) = rect.split_top_bottom_at_y((rect.top() + height).min(rect.bottom()));
    *rect = rest;
    top
}

pub fn rule_under(ui: &Ui, rect: Rect) {
    ui.painter().hline(rect.x_range(), rect.bottom() - 0.5, Stroke::new(1.0, Palette::of(ui).rule));
}

/// Equal columns, with a rule between them.
pub fn columns(ui: &Ui, rect: Rect, count: usize) -> Vec<Rect> {
    let edge = |index: usize| (rect.left() + rect.width() * index as f32 / count as f32).round();
    let columns = (0..count).map(|index| {
        if index > 0 {
            ui.painter().vline(edge(index) + 0.5, rect.y_range(), (1.0, Palette::of(ui).rule));
        }
        let left = edge(index) + f32::from(index > 0);
        Rect::from_x_y_ranges(left..=edge(index + 1), rect.y_range())
    });
    columns.collect()
}

/// Two parts, with a handle between them that moves the first one's share.
pub fn split(ui: &Ui, rect: Rect, cut: Cut, name: &str, share: &mut f32) -> [Rect; 2] {
    const HANDLE: f32 = 5.0;
    let axis = usize::from(cut == Cut::Across);
    let at = (rect.min[axis] + rect.size()[axis] * share.clamp(0.15, 0.85)).round();
    let [mut first, mut handle, mut second] = [rect; 3];
    (first.max[axis], handle.min[axis]) = (at, at);
    (handle.max[axis], second.min[axis]) = (at + HANDLE, at + HANDLE);
    let response = ui.interact(handle, ui.scope_id().with(name), Sense::DRAG);
    if let Some(pointer) = response.interact_pointer_pos().filter(|_| response.dragged()) {
        *share = ((pointer[axis] - rect.min[axis]) / rect.size()[axis]).clamp(0.15, 0.85);
    }
    let (palette, is_hot) = (Palette::of(ui), response.hovered() || response.dragged());
    ui.painter().rect_filled(handle, 0.0, if is_hot { palette.faint } else { palette.button });
    response
        .on_hover_and_drag_cursor([CursorIcon::ResizeHorizontal, CursorIcon::ResizeVertical][axis]);
    [first, second]
}

/// Says why a pane has nothing to show.
pub fn explain(ui: &mut Ui, text: &str) {
    let rect = ui.available_rect_before_wrap().shrink(2.0 * INSET);
    within(ui, rect, "explanation", |ui| {
        ui.centered_and_justified(|ui| ui.add(Label::new(RichText::new(text).weak()).wrap()));
    });
}
