//! Under a timeline that is zoomed in, the calls that were under way, with each below its caller.

use std::ops::Range;

use egui::{FontId, Rect, Ui};
use ttd_analysis::Side;
use ttd_debugger::cursor::Move;
use ttd_debugger::cursor::nearby::{self, CallSpan};
use ttd_debugger::task::Fetch;
use ttd_trace_format::{Address, Position, Tick};

use super::row::PaintedRow;
use super::status::hint;
use super::timeline::Lane;
use crate::model::{Action, AppState};
use crate::theme::Palette;

const LEVEL: f32 = 14.0;
const LEVELS: u32 = 5;
/// In points. A narrower call has no name, and takes no click.
const NARROWEST_NAMED: f32 = 6.0;
const FONT: FontId = FontId::proportional(11.0);

#[derive(Default)]
pub struct FlameChart {
    asked: Option<(Side, Position, Range<Tick>)>,
    reading: Fetch<Option<Vec<CallSpan>>>,
    /// They stay in view while the next are read. `None` if there were too many.
    calls: Option<Vec<CallSpan>>,
}

impl FlameChart {
    pub fn height(&self) -> f32 {
        self.asked.as_ref().map_or(0.0, |_| LEVEL * LEVELS as f32 + 2.0)
    }

    fn update(&mut self, app: &AppState, lane: &Lane<'_>) {
        if let (true, Fetch::Ready(calls)) = (self.reading.poll(), &mut self.reading) {
            self.calls = calls.take();
        }
        let Some(comparison) =
            app.compared.comparison().filter(|_| !matches!(self.reading, Fetch::Waiting(_)))
        else {
            return;
        };
        let (run, ticks) = (lane.run, Tick(lane.view.start as u64)..Tick(lane.view.end as u64));
        let middle =
            Tick(ticks.start.0.midpoint(ticks.end.0)).clamp(run.ticks.start, run.ticks.end);
        let cursor = run.heading_for().filter(|it| ticks.contains(&it.tick));
        let (side, position) = (
            run.side,
            cursor.unwrap_or(Position { image: run.image, tick: middle, pc: Address(0) }),
        );
        let wanted = (side, position, ticks.clone());
        if self.asked.replace(wanted.clone()) != Some(wanted) {
            let comparison = comparison.clone();
            self.reading = Fetch::Waiting(app.work.start("Charting the calls", move |_| {
                Ok(nearby::calls_within(&comparison.alignment, side, position, ticks)?)
            }));
        }
    }

    /// With no `lane`, the chart is put away.
    pub fn show(
        &mut self,
        ui: &Ui,
        app: &AppState,
        lane: Option<&Lane<'_>>,
        top: f32,
        actions: &mut Vec<Action>,
    ) {
        let Some(lane) = lane else { return *self = Self::default() };
        self.update(app, lane);
        let (palette, side) = (Palette::of(ui), lane.run.side);
        let Some(calls) = &self.calls else {
            let text = self
                .reading
                .placeholder()
                .map_or("Zoom in further to see the calls.".into(), |it| it.text);
            ui.painter().text(
                egui::pos2(lane.rect.left(), top + LEVEL),
                egui::Align2::LEFT_TOP,
                text,
                FONT,
                palette.faint,
            );
            return;
        };
        // Of the calls that span the whole view, only the innermost two say anything.
        let spans_view = |it: &&CallSpan| {
            lane.x(it.ticks.start) <= lane.rect.left()
                && lane.x(it.ticks.end + 1) >= lane.rect.right()
        };
        let shallowest = calls.iter().map(|it| it.depth).min().unwrap_or(0);
        let first = calls
            .iter()
            .filter(spans_view)
            .map(|it| it.depth.saturating_sub(1))
            .max()
            .unwrap_or(0)
            .max(shallowest);
        let mut drawn_to = [f32::MIN; LEVELS as usize];
        for (index, call) in
            calls.iter().enumerate().filter(|(_, it)| (first..first + LEVELS).contains(&it.depth))
        {
            let level = (call.depth - first) as usize;
            let left = lane.x(call.ticks.start).max(lane.rect.left());
            let right = (lane.x(call.ticks.end) - 1.0).max(left + 1.0).min(lane.rect.right());
            if right < drawn_to[level] + 1.0 || right <= left {
                continue;
            }
            drawn_to[level] = right;
            let y = top + LEVEL * level as f32;
            let rect = Rect::from_x_y_ranges(left..=right, y..=y + LEVEL - 1.0);
            ui.painter().rect_filled(rect, 1.0, palette.side(side).gamma_multiply(0.3));
            if rect.width() >= NARROWEST_NAMED {
                let row =
                    PaintedRow::at(ui, rect, ui.scope_id().with(("call", index)), false, || {
                        format!("Call of {}", call.function)
                    });
                row.text(3.0..rect.width(), &call.function, FONT, palette.text);
                hint(&row.response, || call.function.clone());
                actions.extend(
                    row.response
                        .clicked()
                        .then_some(Action::Go(side, Move::Seek(call.position, None))),
                );
            }
        }
    }
}
