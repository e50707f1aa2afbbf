//! The statements that the runs executed, in matching rows, with a gap where only one ran.

mod excerpt;
mod interleaved;
mod lines;

use egui::{Align, Button, Layout, Rect, Role, Sense, Ui, WidgetInfo, pos2, vec2};
use ttd_text::grouped;

use self::excerpt::ShownRows;
use self::interleaved::InterleavedView;
use super::keys::PaneKeys;
use super::panes::{self, take_top, within};
use crate::model::outline::{FoldKind, OutlineLine};
use crate::model::{Action, AppState};
use crate::theme::{Palette, ROW_HEIGHT};

const BAR_WIDTH: f32 = 12.0;
const INDENT: f32 = 12.0;
const DEEPEST_INDENT: u32 = 12;
/// A click on a folded loop shows this many more turns.
const TURNS_OPENED: u64 = 10;

#[derive(Default)]
pub struct Execution {
    excerpt: ShownRows,
    /// The depth that is drawn with no indentation.
    base_depth: u32,
    pub is_interleaved: bool,
    interleaved: [InterleavedView; 2],
}

impl Execution {
    pub fn show(&mut self, ui: &mut Ui, app: &AppState, keys: PaneKeys, actions: &mut Vec<Action>) {
        let Some(comparison) = app.compared.comparison() else {
            return panes::explain(ui, &app.compared.placeholder().text);
        };
        let (mut rect, total) = (ui.max_rect(), comparison.alignment.row_count());
        let head = take_top(&mut rect, 24.0);
        ui.painter().rect_filled(head, 0.0, Palette::of(ui).panel);
        panes::line(ui, head, "folds", |ui| self.head(ui, app, total));
        if self.is_interleaved {
            for (run, column) in app.runs.iter().zip(panes::columns(ui, rect, app.runs.len())) {
                let keys = if run.side == app.active { keys } else { PaneKeys::default() };
                within(ui, column, run.side, |ui| {
                    self.interleaved[run.side].show(ui, app, run, keys, actions)
                });
            }
            return;
        }
        let (body, bar) = rect.split_left_right_at_x(rect.right() - BAR_WIDTH);
        let height = rect.height() / ROW_HEIGHT;
        self.scroll(ui, rect, height, keys);
        self.scroll_bar(ui, bar, total);
        self.excerpt.update(app, comparison, height);
        actions.extend(self.obey(app, keys).into_iter().flatten());
        within(ui, body, "rows", |ui| match self.excerpt.page.placeholder() {
            _ if total == 0 => panes::explain(ui, "None of the program's own code ran."),
            Some(placeholder) if self.excerpt.lines.is_empty() => {
                panes::explain(ui, &placeholder.text)
            }
            _ => self.lines(ui, app, rect, actions),
        });
    }

    fn head(&mut self, ui: &mut Ui, app: &AppState, total: u64) {
        let first = (self.excerpt.first_row() + 1).min(total);
        ui.weak(match self.is_interleaved {
            true => "Execution near the cursor".into(),
            false => format!("Execution, from row {} of {}", grouped(first), grouped(total)),
        });
        if self.is_interleaved
            || app.runs.iter().any(|run| run.journal.get().is_some_and(|it| it.threads.len() > 1))
        {
            ui.checkbox(&mut self.is_interleaved, "interleave the threads");
        }
        if self.is_interleaved {
            return;
        }
        let before = self.excerpt.folding.clone();
        ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
            let folding = &mut self.excerpt.folding;
            let has_opened = !folding.pins.is_empty() || !folding.opened.is_empty();
            if ui.add_enabled(has_opened, Button::new("Fold again").small()).clicked() {
                (folding.pins, folding.opened) = Default::default();
            }
            ui.checkbox(&mut folding.loops, "loops");
            ui.checkbox(&mut folding.calls, "calls");
            app.is_pair().then(|| ui.checkbox(&mut folding.identical, "identical stretches"));
            ui.weak("Fold");
        });
        if before != self.excerpt.folding {
            self.excerpt.refold(self.excerpt.top.ceil() as usize);
            ui.ctx().request_repaint();
        }
    }

    fn scroll(&mut self, ui: &Ui, rect: Rect, height: f32, keys: PaneKeys) {
        let wheel = if ui.rect_contains_pointer(rect) {
            ui.input(|input| input.smooth_scroll_delta().y)
        } else {
            0.0
        };
        self.excerpt.top += keys.pages as f32 * (height - 1.0) - wheel / ROW_HEIGHT;
    }

    /// The arrows take the cursor to the next statement in view of the run in control, and Enter opens the fold after it.
    fn obey(&mut self, app: &AppState, keys: PaneKeys) -> Option<[Action; 2]> {
        let side = app.active;
        let here = self.excerpt.line_of(self.excerpt.cursors[side]?)?;
        if keys.enter && here + 1 < self.excerpt.lines.len() {
            self.open(here + 1);
        }
        let statements =
            self.excerpt.lines.iter().enumerate().filter_map(|(index, line)| match line {
                OutlineLine::Row(it) if it.cells[side].is_some() => Some((index, it)),
                _ => None,
            });
        let statements = Vec::from_iter(statements);
        let from = statements.iter().rposition(|(index, _)| *index <= here);
        let to = PaneKeys { pages: 0, ..keys }.row_after(from, statements.len(), 0)?;
        lines::go_to(app, side, statements[to].1)
    }

    /// It spans all the rows, folded or not.
    fn scroll_bar(&mut self, ui: &Ui, bar: Rect, total: u64) {
        const THUMB: f32 = 28.0;
        let (palette, track) = (Palette::of(ui), bar.shrink2(vec2(0.0, THUMB / 2.0)));
        let response = ui.interact(bar, ui.scope_id().with("bar"), Sense::click_and_drag());
        response.widget_info(|| {
            WidgetInfo::labeled(Role::Button, true, "Scroll through the execution")
        });
        let mut share = self.excerpt.first_row() as f64 / total.max(1) as f64;
        if let Some(pointer) = response.interact_pointer_pos() {
            share = f64::from((pointer.y - track.top()) / track.height().max(1.0)).clamp(0.0, 1.0);
            if response.clicked() || response.drag_delta().y != 0.0 {
                self.excerpt.jump((share * total.saturating_sub(1) as f64) as u64, 0.0);
            }
        }
        ui.painter().rect_filled(bar, 0.0, palette.panel);
        let centre = pos2(bar.center().x, track.top() + track.height() * share as f32);
        let colour =
            if response.hovered() || response.dragged() { palette.text } else { palette.faint };
        ui.painter().rect_filled(Rect::from_center_size(centre, vec2(6.0, THUMB)), 3.0, colour);
    }

    /// `whole` takes in the scroll bar, so that the columns line up with those above.
    fn lines(&mut self, ui: &mut Ui, app: &AppState, whole: Rect, actions: &mut Vec<Action>) {
        let (body, top) = (ui.max_rect(), self.excerpt.top);
        let columns = panes::columns(ui, whole, app.runs.len());
        let end =
            ((top + body.height() / ROW_HEIGHT).ceil() as usize).min(self.excerpt.lines.len());
        let visible = || self.excerpt.lines.range((top as usize).min(end)..end);
        let statements = || {
            visible()
                .filter_map(|line| if let OutlineLine::Row(it) = line { Some(it) } else { None })
        };
        let shallowest = statements().map(|it| it.depth).min().unwrap_or(0);
        self.base_depth = self.base_depth.clamp(shallowest.saturating_sub(2), shallowest);
        let places_end = lines::places_end(statements());
        let mut opened = None;
        for (index, line) in (top as usize..).zip(visible()) {
            let y = (body.top() + (index as f32 - top) * ROW_HEIGHT).round();
            let cell = |it: &Rect| {
                Rect::from_x_y_ranges(it.left()..=it.right().min(body.right()), y..=y + ROW_HEIGHT)
            };
            let cells: Vec<Rect> = columns.iter().map(cell).collect();
            let indent = |depth: u32| {
                places_end
                    + INDENT * depth.saturating_sub(self.base_depth).min(DEEPEST_INDENT) as f32
            };
            match line {
                OutlineLine::Row(it) => {
                    let cursors = self.excerpt.cursors;
                    lines::statement(
                        ui,
                        app,
                        &cells,
                        (it, cursors),
                        places_end..indent(it.depth),
                        actions,
                    );
                }
                OutlineLine::Fold(it) if lines::fold(ui, &cells, it, indent(it.depth)) => {
                    opened = Some(index)
                }
                OutlineLine::Fold(_) => {}
            }
        }
        if let Some(index) = opened {
            self.open(index);
            ui.ctx().request_repaint();
        }
    }

    fn open(&mut self, index: usize) {
        let (OutlineLine::Fold(fold), folding) =
            (&self.excerpt.lines[index], &mut self.excerpt.folding)
        else {
            return;
        };
        match fold.kind {
            FoldKind::Identical => folding.opened.push(fold.rows.clone()),
            FoldKind::Call(_) => _ = folding.pins.insert(fold.rows.start),
            FoldKind::Loop { turns } => {
                let turn = (fold.rows.end - fold.rows.start) / turns;
                folding
                    .pins
                    .extend((0..turns.min(TURNS_OPENED)).map(|it| fold.rows.start + it * turn));
            }
        }
        self.excerpt.refold(index);
    }
}
