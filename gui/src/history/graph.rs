//! The progress graph: time across, the level reached up, and a dot for each save. Several
//! histories share it, each timed from its own first save, with the chosen one in colour.

use egui::{
    Align2, Color32, Painter, Pos2, Rect, Response, Role, Sense, Shape, Stroke, Ui, WidgetInfo,
    pos2, vec2,
};
use ttd_history::clock::{self, DAY, HOUR, MINUTE, SECOND};
use ttd_history::{Level, Overview, Save};

use super::{ChosenSave, HistoryAction, ShownHistory};
use crate::theme::{NOTE_FONT, Palette};

const AXIS_HEIGHT: f32 = 24.0;
const WIDEST_LABEL: f32 = 220.0;
/// With more levels than this, those that no save is at are left out.
const MOST_LEVELS: usize = 12;
/// How far from a dot a click still counts.
const REACH: f32 = 14.0;
/// With more dots than this they are drawn small, and are not each an accessible widget.
const CROWD: usize = 300;

pub struct ProgressGraph {
    /// The part of the whole time that is in view, from 0 to 1.
    view: [f64; 2],
    shortens_breaks: bool,
    /// What was last brought into view.
    followed: Option<ChosenSave>,
}

impl Default for ProgressGraph {
    fn default() -> Self {
        Self { view: [0.0, 1.0], shortens_breaks: true, followed: None }
    }
}

struct Dot<'h> {
    choice: ChosenSave,
    save: &'h Save,
    /// Milliseconds along the axis.
    time: f64,
    /// The length of the break before it, if that is shortened.
    pause: Option<u64>,
    at: Pos2,
}

pub fn colour(level: &Level, palette: &Palette) -> Color32 {
    match level {
        Level::Pending | Level::NoTests => palette.faint,
        Level::DoesNotBuild => palette.alarm,
        Level::Fails { .. } => palette.failing,
        Level::Passes => palette.passing,
    }
}

impl ProgressGraph {
    pub(super) fn show(
        &mut self,
        ui: &mut Ui,
        histories: &[ShownHistory],
        choice: ChosenSave,
        actions: &mut Vec<HistoryAction>,
    ) {
        self.heading(ui, histories);
        let palette = Palette::of(ui);
        let (response, painter) = ui.allocate_painter(ui.available_size(), Sense::click_and_drag());
        let mut dots = self.dots(histories);
        let mut levels = Level::levels_in_order(histories.iter().map(|history| &history.timeline));
        if levels.len() > MOST_LEVELS {
            let is_reached = |level: &Level| dots.iter().any(|dot| dot.save.level == *level);
            levels.retain(|level| !matches!(level, Level::Fails { .. }) || is_reached(level));
        }
        if dots.iter().any(|dot| dot.save.level == Level::Pending) {
            levels.insert(0, Level::Pending);
        }
        let (plot, heights) = draw_levels(&painter, response.rect, &levels, palette);
        let whole = dots.iter().map(|dot| dot.time).fold(SECOND as f64, f64::max);
        self.move_view(ui, &response, plot);
        if self.followed.replace(choice) != Some(choice)
            && let Some(dot) = dots.iter().find(|dot| dot.choice == choice)
        {
            let at = dot.time / whole;
            self.shift(at - at.clamp(self.view[0], self.view[1]));
        }
        let [start, end] = self.view.map(|part| part * whole);
        let x = |time: f64| plot.left() + plot.width() * ((time - start) / (end - start)) as f32;
        for dot in &mut dots {
            let level = levels.iter().position(|level| *level == dot.save.level).unwrap_or(0);
            dot.at = pos2(x(dot.time), heights[level]);
        }
        draw_times(&painter, plot, [start, end], x, palette);
        let inside = plot.expand2(vec2(REACH - 2.0, REACH));
        draw_dots(&painter.with_clip_rect(inside), plot, &dots, choice, palette);
        dots.retain(|dot| inside.contains(dot.at));
        for dot in dots.iter().filter(|_| dots.len() <= CROWD) {
            let id = response.id.with((dot.choice.history, dot.choice.save));
            let widget =
                ui.interact(Rect::from_center_size(dot.at, vec2(2.0, 2.0)), id, Sense::hover());
            widget.widget_info(|| WidgetInfo::labeled(Role::Button, true, label(histories, dot)));
        }
        let pointer = ui.pointer_interact_pos().filter(|_| response.contains_pointer());
        // Where dots coincide, the chosen history's wins.
        let distance = |dot: &Dot<'_>| {
            let handicap = f32::from(dot.choice.history != choice.history);
            pointer.map_or(f32::INFINITY, |pointer| pointer.distance(dot.at) + handicap)
        };
        let nearest = dots.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)));
        if let Some(dot) = nearest.filter(|dot| distance(dot) < REACH) {
            painter.circle_stroke(dot.at, 9.0, Stroke::new(1.0, palette.faint));
            actions.extend(response.clicked().then_some(HistoryAction::Choose(dot.choice)));
            response.on_hover_text_at_pointer(label(histories, dot));
        }
    }

    fn heading(&mut self, ui: &mut Ui, histories: &[ShownHistory]) {
        ui.horizontal(|ui| {
            ui.strong("Progress");
            let mut overviews = histories.iter().map(|history| history.timeline.overview());
            if overviews.any(|overview| overview.active_time < overview.total_time) {
                ui.checkbox(&mut self.shortens_breaks, "Shorten breaks");
            }
            if self.view != [0.0, 1.0] && ui.small_button("Show all").clicked() {
                self.view = [0.0, 1.0];
            }
            let hint = "Click a save, or use the arrow keys. Scroll to zoom, and drag to move.";
            ui.add(egui::Label::new(egui::RichText::new(hint).weak()).truncate());
        });
    }

    fn dots<'h>(&self, histories: &'h [ShownHistory]) -> Vec<Dot<'h>> {
        let mut dots = Vec::new();
        for (index, ShownHistory { timeline, .. }) in histories.iter().enumerate() {
            let short_break = (timeline.overview().active_time / 25).clamp(SECOND, 5 * MINUTE);
            let (mut time, mut last) = (0.0, None);
            for save in &timeline.saves {
                let gap = save.time.saturating_sub(last.replace(save.time).unwrap_or(save.time));
                let pause = Some(gap).filter(|&gap| self.shortens_breaks && gap > Overview::BREAK);
                time += pause.map_or(gap, |_| short_break) as f64;
                let choice = ChosenSave { history: index, save: save.id };
                dots.push(Dot { choice, save, time, pause, at: Pos2::ZERO });
            }
        }
        dots
    }

    fn move_view(&mut self, ui: &Ui, response: &Response, plot: Rect) {
        let [start, end] = self.view;
        let per_point = (end - start) / f64::from(plot.width());
        if let Some(pointer) = ui.pointer_hover_pos().filter(|_| response.contains_pointer()) {
            let zoom =
                ui.input(|input| input.zoom_delta() * (input.smooth_scroll_delta.y / 200.0).exp());
            if zoom != 1.0 {
                let part = f64::from(((pointer.x - plot.left()) / plot.width()).clamp(0.0, 1.0));
                let length = ((end - start) / f64::from(zoom)).clamp(1e-5, 1.0);
                let start = (start + part * (end - start - length)).clamp(0.0, 1.0 - length);
                self.view = [start, start + length];
            }
        }
        self.shift(-f64::from(response.drag_delta().x) * per_point);
    }

    fn shift(&mut self, distance: f64) {
        let distance = distance.max(-self.view[0]).min(1.0 - self.view[1]);
        self.view = self.view.map(|part| part + distance);
    }
}

fn label(histories: &[ShownHistory], dot: &Dot<'_>) -> String {
    let (name, Save { id, time, level }) = (&histories[dot.choice.history].name, dot.save);
    let pause = dot.pause.map(|pause| format!(", after a break of {}", clock::length(pause)));
    let (time, pause) = (clock::moment(*time), pause.unwrap_or_default());
    format!("{name}, save {id}: {level}, at {time}{pause}")
}

/// Returns the area of the dots, and the height of each level.
fn draw_levels(
    painter: &Painter,
    area: Rect,
    levels: &[Level],
    palette: &Palette,
) -> (Rect, Vec<f32>) {
    let step = (area.height() - AXIS_HEIGHT) / levels.len() as f32;
    let font = egui::FontId::proportional(NOTE_FONT.size.min(step - 1.0).max(6.0));
    let name = |level: &Level| level.to_string();
    let labels: Vec<_> = levels
        .iter()
        .map(|l| painter.layout_no_wrap(name(l), font.clone(), palette.text))
        .collect();
    let width = labels.iter().map(|label| label.size().x).fold(0.0, f32::max).min(WIDEST_LABEL);
    let mut plot = area.with_min_x(area.left() + width + 24.0).with_max_x(area.right() - 24.0);
    plot.max.y -= AXIS_HEIGHT;
    let heights: Vec<f32> =
        (0..levels.len()).map(|n| plot.bottom() - step * (n as f32 + 0.5)).collect();
    for (label, &y) in labels.into_iter().zip(&heights) {
        painter.hline(plot.left() - 12.0..=plot.right() + 12.0, y, Stroke::new(1.0, palette.rule));
        let corner = pos2(area.left() + width, y) - vec2(label.size().x, label.size().y / 2.0);
        painter.galley(corner, label, palette.text);
    }
    (plot, heights)
}

fn draw_times(
    painter: &Painter,
    plot: Rect,
    [start, end]: [f64; 2],
    x: impl Fn(f64) -> f32,
    palette: &Palette,
) {
    let least = ((end - start) * 80.0 / f64::from(plot.width().max(80.0))) as u64;
    let within = |unit: u64| [1, 2, 5, 10, 15, 30].map(|count| count * unit);
    let hours = [1, 2, 3, 6, 12].map(|count| count * HOUR);
    let steps = [[100, 200, 500].as_slice(), &within(SECOND), &within(MINUTE), &hours].concat();
    let step = steps.into_iter().find(|&step| step >= least).unwrap_or(least.div_ceil(DAY) * DAY);
    for time in ((start as u64).next_multiple_of(step)..=end as u64).step_by(step as usize) {
        let top = pos2(x(time as f64), plot.bottom());
        painter.vline(top.x, top.y..=top.y + 4.0, Stroke::new(1.0, palette.faint));
        let text =
            clock::length(time).replace(".0s", "s").replace("m00s", "m").replace("h00m", "h");
        painter.text(top + vec2(0.0, 6.0), Align2::CENTER_TOP, text, NOTE_FONT, palette.faint);
    }
}

fn draw_dots(
    painter: &Painter,
    plot: Rect,
    dots: &[Dot<'_>],
    choice: ChosenSave,
    palette: &Palette,
) {
    let is_crowded = dots.iter().filter(|dot| plot.contains(dot.at)).count() > CROWD;
    let radius = if is_crowded { 2.5 } else { 4.5 };
    let mut histories: Vec<_> =
        dots.chunk_by(|a, b| a.choice.history == b.choice.history).collect();
    histories.sort_by_key(|dots| dots[0].choice.history == choice.history);
    for dots in histories {
        let is_chosen = dots[0].choice.history == choice.history;
        let line = Stroke::new(
            1.0,
            palette.faint.gamma_multiply(if is_chosen && !is_crowded { 0.7 } else { 0.2 }),
        );
        for [from, to] in dots.array_windows() {
            painter.line_segment([from.at, to.at], line);
            if is_chosen && to.pause.is_some() {
                let x = from.at.x.midpoint(to.at.x);
                let ends = [pos2(x, plot.top()), pos2(x, plot.bottom())];
                painter.extend(Shape::dashed_line(&ends, (1.0, palette.faint), 3.0, 4.0));
            }
        }
        for dot in dots {
            match is_chosen {
                true => painter.circle_filled(dot.at, radius, colour(&dot.save.level, palette)),
                false => painter.circle(dot.at, radius - 1.0, palette.page, (1.0, palette.faint)),
            };
        }
    }
    for dot in dots.iter().filter(|dot| dot.choice == choice) {
        painter.circle_stroke(dot.at, 8.5, Stroke::new(2.0, palette.text));
    }
}
