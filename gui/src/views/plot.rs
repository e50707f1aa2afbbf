//! A number over time: a chart for each run, on one scale of values.

use egui::{Align2, FontId, Rect, Role, Sense, Shape, Stroke, Ui, WidgetInfo, pos2, vec2};
use ttd_debugger::cursor::Move;
use ttd_replayer::session::{Sample, SampleSeries};
use ttd_text::counted;

use super::panes::{self, explain, within};
use crate::model::run::ShownRun;
use crate::model::{Action, AppState};
use crate::theme::{INSET, NOTE_FONT, Palette};

const AXIS_FONT: FontId = FontId::monospace(11.0);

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
    let all = answers.iter().filter_map(|it| it.get()).flat_map(|series| &series.samples);
    let range =
        all.fold((f64::MAX, f64::MIN), |(low, high), it| (low.min(it.number), high.max(it.number)));
    let columns = panes::columns(ui, ui.max_rect(), app.runs.len());
    for ((run, answer), rect) in app.runs.iter().zip(answers).zip(columns) {
        within(ui, rect, run.side, |ui| match answer.get() {
            Some(series) if series.samples.is_empty() => {
                explain(ui, &format!("{name} never had a value."))
            }
            Some(series) => chart(ui, run, name, series, range, actions),
            None => explain(ui, &answer.placeholder().unwrap_or_default().text),
        });
    }
}

fn chart(
    ui: &mut Ui,
    run: &ShownRun,
    name: &str,
    series: &SampleSeries,
    (low, high): (f64, f64),
    actions: &mut Vec<Action>,
) {
    let (palette, whole, samples) = (Palette::of(ui), ui.max_rect(), &series.samples[..]);
    let (painter, colour) = (ui.painter().clone(), palette.side(run.side));
    let labels = [number(high), number(low)];
    let margin = labels.iter().map(String::len).max().unwrap_or(0) as f32 * 6.7 + 2.0 * INSET;
    let area =
        Rect::from_min_max(whole.min + vec2(margin, 32.0), whole.max - vec2(2.0 * INSET, 22.0));
    // The time from the first change to the last, with room for the value before and after.
    let tick = |sample: &Sample| sample.position.tick.0 as f64;
    let is_initial = samples.len() > 1 && samples[0].position.tick.0 <= run.ticks.start.0 + 1;
    let (first, last) =
        (tick(&samples[usize::from(is_initial)]), tick(&samples[samples.len() - 1]));
    let slack = ((last - first) * 0.05).max(1.0);
    let (from, to) = (first - slack, last + slack);
    let x = |tick: f64| {
        area.left() + area.width() * ((tick - from) / (to - from)).clamp(0.0, 1.0) as f32
    };
    let y = |value: f64| match high > low {
        true => {
            area.bottom()
                - area.height() * ((value / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0)) as f32
        }
        false => area.center().y,
    };
    for (value, label) in [high, low].into_iter().zip(labels) {
        painter.hline(area.x_range(), y(value), (1.0, palette.rule));
        painter.text(
            pos2(area.left() - INSET, y(value)),
            Align2::RIGHT_CENTER,
            label,
            AXIS_FONT,
            palette.faint,
        );
    }
    for (at, align, tick) in
        [(area.left(), Align2::LEFT_TOP, from.max(0.0)), (area.right(), Align2::RIGHT_TOP, to)]
    {
        painter.text(
            pos2(at, area.bottom() + 6.0),
            align,
            format!("@{tick:.0}"),
            AXIS_FONT,
            palette.faint,
        );
    }
    let stroke = Stroke::new(1.5, colour);
    let pixels: Vec<&[Sample]> =
        samples.chunk_by(|a, b| x(tick(a)).round() == x(tick(b)).round()).collect();
    let mut level = None;
    for (index, pixel) in pixels.iter().enumerate() {
        let at = x(tick(&pixel[0]));
        let heights = pixel.iter().map(|it| y(it.number)).chain(level);
        let (top, bottom) =
            heights.fold((f32::MAX, f32::MIN), |(top, bottom), y| (top.min(y), bottom.max(y)));
        let end = y(pixel[pixel.len() - 1].number);
        level = Some(end);
        painter.vline(at, top..=bottom, stroke);
        painter.hline(
            at..=pixels.get(index + 1).map_or(area.right(), |next| x(tick(&next[0]))),
            end,
            stroke,
        );
        if samples.len() <= 60 {
            painter.extend(
                pixel.iter().map(|it| Shape::circle_filled(pos2(at, y(it.number)), 2.5, colour)),
            );
        }
    }
    let cursor = run.heading_for().map(|it| it.tick.0 as f64).filter(|it| (from..=to).contains(it));
    if let Some(at) = cursor.map(x) {
        painter.extend(Shape::dashed_line(
            &[pos2(at, area.top()), pos2(at, area.bottom())],
            (1.0, palette.text),
            3.0,
            3.0,
        ));
    }
    let cut = if series.is_cut_short { "the first " } else { "" };
    let title = format!("{name}: {cut}{}", counted(samples.len(), "value"));
    let response = ui.interact(area.expand(6.0), ui.scope_id().with("chart"), Sense::click());
    response.widget_info(|| {
        let (low, high) = samples
            .iter()
            .fold((f64::MAX, f64::MIN), |(a, b), it| (a.min(it.number), b.max(it.number)));
        WidgetInfo::labeled(
            Role::Button,
            true,
            format!("{} plot of {title}, {low} to {high}", run.side.name()),
        )
    });
    let nearest = response.hover_pos().and_then(|pointer| {
        let distance = |it: &&Sample| pos2(x(tick(it)), y(it.number)).distance_sq(pointer);
        samples.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)))
    });
    let caption =
        nearest.map_or(title, |it| format!("{name} = {}: click to go there", number(it.number)));
    painter.text(whole.min + vec2(INSET, 5.0), Align2::LEFT_TOP, caption, NOTE_FONT, colour);
    if let Some(sample) = nearest {
        painter.circle_stroke(pos2(x(tick(sample)), y(sample.number)), 5.0, (1.5, palette.text));
        actions.extend(
            response.clicked().then_some(Action::Go(run.side, Move::Seek(sample.position, None))),
        );
    }
}
