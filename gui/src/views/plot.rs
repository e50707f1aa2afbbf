//! A number over time, with both runs on one scale of values. Each run's time fills the width.

use egui::{Align2, FontId, Pos2, Rect, Sense, Shape, Stroke, Ui, pos2, vec2};
use ttd_debugger::cursor::Move;
use ttd_replayer::session::{Sample, SampleSeries};
use ttd_text::counted;

use super::panes::explain;
use super::row::name_for_reader;
use crate::model::run::ShownRun;
use crate::model::{Action, AppState};
use crate::theme::{INSET, NOTE_FONT, Palette};

const AXIS_FONT: FontId = FontId::monospace(11.0);
const AXIS_LINE: f32 = 12.0;

fn number(value: f64) -> String {
    match value.abs() {
        size if size >= 1e9 || size > 0.0 && size < 1e-3 => format!("{value:.3e}"),
        _ => ((value * 1e3).round() / 1e3).to_string(),
    }
}

pub fn show(ui: &mut Ui, app: &AppState, actions: &mut Vec<Action>) {
    let Some((name, answers)) = &app.plot else {
        return explain(
            ui,
            "Click a number among the variables, registers or memory, and then \"Plot it\".",
        );
    };
    let series =
        app.runs.iter().zip(answers).filter_map(|(run, answer)| Some((run, answer.get()?)));
    let series = Vec::from_iter(series.filter(|(_, it)| !it.samples.is_empty()));
    if series.is_empty() {
        let placeholder = answers.iter().find_map(|it| it.placeholder());
        return explain(
            ui,
            &placeholder.map_or(format!("{name} never had a value."), |it| it.text),
        );
    }
    let (low, high) = extremes(series.iter().flat_map(|(_, it)| &it.samples));
    let (palette, whole, labels) = (Palette::of(ui), ui.max_rect(), [high, low].map(number));
    let margin = labels.iter().map(String::len).max().unwrap_or(0) as f32 * 6.7 + 2.0 * INSET;
    let bottom = 10.0 + AXIS_LINE * series.len() as f32;
    let area =
        Rect::from_min_max(whole.min + vec2(margin, 32.0), whole.max - vec2(2.0 * INSET, bottom));
    let curves = Vec::from_iter(
        series.into_iter().map(|(run, series)| Curve::new(run, series, area, (low, high))),
    );
    for (value, label) in [high, low].into_iter().zip(labels) {
        let y = curves[0].y(value);
        ui.painter().hline(area.x_range(), y, (1.0, palette.rule));
        ui.painter().text(
            pos2(area.left() - INSET, y),
            Align2::RIGHT_CENTER,
            label,
            AXIS_FONT,
            palette.faint,
        );
    }
    let response = ui.interact(area.expand(6.0), ui.scope_id().with("chart"), Sense::click());
    let nearest = response.hover_pos().and_then(|pointer| {
        // Where the runs agree, the one in control is meant.
        let all =
            curves.iter().flat_map(|curve| curve.series.samples.iter().map(move |it| (curve, it)));
        all.min_by_key(|(curve, it)| {
            (curve.point(it).distance_sq(pointer) as u64, curve.run.side != app.active)
        })
    });
    let mut corner = whole.min + vec2(INSET, 5.0);
    for (line, curve) in curves.iter().enumerate().rev() {
        curve.draw(ui, line);
    }
    for (run, answer) in app.runs.iter().zip(answers) {
        let samples = answer.get().map_or(&[][..], |it| &it.samples);
        let cut = if answer.get().is_some_and(|it| it.is_cut_short) { "the first " } else { "" };
        let title = answer
            .placeholder()
            .map_or(format!("{name}: {cut}{}", counted(samples.len(), "value")), |it| it.text);
        let (low, high) = extremes(samples.iter());
        let range = if samples.is_empty() { String::new() } else { format!(", {low} to {high}") };
        name_for_reader(ui, area.expand(6.0), run.side, || {
            format!("{} plot of {title}{range}", run.side.name())
        });
        let pointed = nearest.filter(|(curve, _)| curve.run.side == run.side);
        let caption = pointed
            .map_or(title, |(_, it)| format!("{name} = {}: click to go there", number(it.number)));
        corner.x = ui
            .painter()
            .text(corner, Align2::LEFT_TOP, caption, NOTE_FONT, palette.side(run.side))
            .right()
            + 3.0 * INSET;
    }
    if let Some((curve, sample)) = nearest {
        ui.painter().circle_stroke(curve.point(sample), 5.0, (1.5, palette.text));
        actions.extend(
            response
                .clicked()
                .then_some(Action::Go(curve.run.side, Move::Seek(sample.position, None))),
        );
    }
}

fn extremes<'a>(samples: impl Iterator<Item = &'a Sample>) -> (f64, f64) {
    samples.fold((f64::MAX, f64::MIN), |(low, high), it| (low.min(it.number), high.max(it.number)))
}

fn tick(sample: &Sample) -> f64 {
    sample.position.tick.0 as f64
}

/// One run's values, of which there is at least one.
struct Curve<'a> {
    run: &'a ShownRun,
    series: &'a SampleSeries,
    area: Rect,
    ticks: (f64, f64),
    values: (f64, f64),
}

impl<'a> Curve<'a> {
    fn new(run: &'a ShownRun, series: &'a SampleSeries, area: Rect, values: (f64, f64)) -> Self {
        // The time from the first change to the last, with room for the value before and after.
        let samples = &series.samples;
        let is_initial = samples.len() > 1 && samples[0].position.tick.0 <= run.ticks.start.0 + 1;
        let (first, last) =
            (tick(&samples[usize::from(is_initial)]), tick(&samples[samples.len() - 1]));
        let slack = ((last - first) * 0.05).max(1.0);
        Self { run, series, area, ticks: (first - slack, last + slack), values }
    }

    fn x(&self, tick: f64) -> f32 {
        let (from, to) = self.ticks;
        self.area.left() + self.area.width() * ((tick - from) / (to - from)).clamp(0.0, 1.0) as f32
    }

    fn y(&self, value: f64) -> f32 {
        match self.values {
            (low, high) if high > low => {
                self.area.bottom()
                    - self.area.height()
                        * ((value / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0)) as f32
            }
            _ => self.area.center().y,
        }
    }

    fn point(&self, sample: &Sample) -> Pos2 {
        pos2(self.x(tick(sample)), self.y(sample.number))
    }

    /// Its ticks are on that `line` under the chart. A later line's curve is thicker, so that it shows behind an equal one.
    fn draw(&self, ui: &Ui, line: usize) {
        let (painter, area, (from, to), samples) =
            (ui.painter(), self.area, self.ticks, &self.series.samples);
        let colour = Palette::of(ui).side(self.run.side);
        for (x, align, tick) in
            [(area.left(), Align2::LEFT_TOP, from.max(0.0)), (area.right(), Align2::RIGHT_TOP, to)]
        {
            painter.text(
                pos2(x, area.bottom() + 6.0 + AXIS_LINE * line as f32),
                align,
                format!("@{tick:.0}"),
                AXIS_FONT,
                colour,
            );
        }
        let stroke = Stroke::new(1.5 + 2.0 * line as f32, colour);
        let pixels = Vec::from_iter(
            samples.chunk_by(|a, b| self.x(tick(a)).round() == self.x(tick(b)).round()),
        );
        let mut level = None;
        for (index, pixel) in pixels.iter().enumerate() {
            let at = self.x(tick(&pixel[0]));
            let heights = pixel.iter().map(|it| self.y(it.number)).chain(level);
            let (top, bottom) =
                heights.fold((f32::MAX, f32::MIN), |(top, bottom), y| (top.min(y), bottom.max(y)));
            let end = self.y(pixel[pixel.len() - 1].number);
            level = Some(end);
            painter.vline(at, top..=bottom, stroke);
            painter.hline(
                at..=pixels.get(index + 1).map_or(area.right(), |next| self.x(tick(&next[0]))),
                end,
                stroke,
            );
            if samples.len() <= 60 {
                painter.extend(
                    pixel
                        .iter()
                        .map(|it| Shape::circle_filled(self.point(it), 1.0 + stroke.width, colour)),
                );
            }
        }
        let cursor =
            self.run.heading_for().map(|it| it.tick.0 as f64).filter(|it| (from..=to).contains(it));
        if let Some(x) = cursor.map(|tick| self.x(tick)) {
            painter.extend(Shape::dashed_line(
                &[pos2(x, area.top()), pos2(x, area.bottom())],
                (1.0, colour),
                3.0,
                3.0,
            ));
        }
    }
}
