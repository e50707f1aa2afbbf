//! Each run from start to end, with what happened in it. Bands join the regions that belong
//! together. However much there is to show, the work is a search for each column of pixels.

use std::ops::Range;

use egui::{
    Align2, FontId, Painter, PointerButton, Rect, Role, Sense, Shape, Stroke, Ui, WidgetInfo, pos2,
    vec2,
};
use ttd_analysis::Side;
use ttd_debugger::cursor::Move;
use ttd_text::grouped;
use ttd_trace_format::{Address, Position, Tick};

use super::flame_chart::FlameChart;
use super::row::name_for_reader;
use super::status::hint;
use crate::marker::Marker;
use crate::model::run::ShownRun;
use crate::model::{Action, AppState};
use crate::theme::{INSET, Palette};

const LANE: f32 = 18.0;
const GAP: f32 = 12.0;
const MARGIN: f32 = 4.0;
const LABEL_WIDTH: f32 = 68.0;
const THREAD: f32 = 10.0;
const SCALE: f32 = 13.0;
const SMALL_FONT: FontId = FontId::proportional(10.0);
/// Later threads share the last of these lines.
const MOST_THREADS: usize = 5;
const MOST_BANDS: usize = 400;
/// In ticks.
const NARROWEST: f64 = 8.0;
/// A click this near a mark goes to the mark.
const REACH: f32 = 5.0;

#[derive(Default)]
pub struct TimelinePane {
    /// By side, the ticks in view. By default, those in which the program's own code ran.
    views: [Option<Range<f64>>; 2],
    /// By side, the cursor as it was last seen.
    cursors: [Option<Position>; 2],
    flame_chart: FlameChart,
}

fn thread_lines(run: &ShownRun) -> usize {
    run.journal
        .get()
        .map(|it| it.threads.len())
        .filter(|&count| count > 1)
        .unwrap_or(0)
        .min(MOST_THREADS)
}

fn lane_height(run: &ShownRun) -> f32 {
    LANE + THREAD * thread_lines(run) as f32
}

/// With a little room for the marks at the ends.
fn padded(from: Tick, to: Tick) -> Range<f64> {
    let slack = ((to - from) as f64 * 0.012).max(1.0);
    from.0 as f64 - slack..to.0 as f64 + slack
}

pub struct Lane<'a> {
    pub run: &'a ShownRun,
    pub rect: Rect,
    pub view: Range<f64>,
}

impl Lane<'_> {
    pub fn x(&self, tick: Tick) -> f32 {
        let share = (tick.0 as f64 - self.view.start) / (self.view.end - self.view.start);
        self.rect.left() + self.rect.width() * share.clamp(-1.0, 2.0) as f32
    }

    fn time(&self, x: f32) -> f64 {
        let share = f64::from((x - self.rect.left()) / self.rect.width());
        self.view.start + (self.view.end - self.view.start) * share
    }

    /// Of things in order of time, those in view, leaving out any that ends within `step` pixels
    /// of the one before.
    fn thinned<'t, T>(
        &self,
        all: &'t [T],
        step: f32,
        end: impl Fn(&T) -> Tick,
    ) -> impl Iterator<Item = &'t T> {
        let mut x = self.rect.left();
        std::iter::from_fn(move || {
            let next = all.get(all.partition_point(|it| (end(it).0 as f64) < self.time(x)))?;
            (x <= self.rect.right()).then(|| {
                x = self.x(end(next)).max(x) + step;
                next
            })
        })
    }

    /// Each with its words, and the move that goes there.
    fn marks(&self, app: &AppState) -> Vec<(Marker, Tick, String, Move)> {
        let (run, mut marks) = (self.run, Vec::new());
        let mut add = |marker, at: Position, words| {
            marks.push((marker, at.tick, words, Move::Seek(at, None)))
        };
        if let Some(journal) = run.journal.get() {
            self.thinned(&journal.outputs, 4.0, |it| it.tick)
                .for_each(|at| add(Marker::Output, *at, "output".into()));
            for (at, name) in self.thinned(&journal.signals, 6.0, |it| it.0.tick) {
                add(Marker::Signal, *at, name.clone());
            }
        }
        let matches = self.thinned(app.monitors.matches(run.side), 6.0, |it| it.0.tick);
        for (at, words) in matches.filter(|(at, _)| at.image == run.image) {
            add(Marker::Match, *at, words.clone());
        }
        for note in run.notes.iter().filter(|it| it.image == run.image) {
            add(Marker::Note, note.position(), note.text.clone());
        }
        let failed_at = run.failure.get().map(|it| it.tick);
        let ending = ttd_replayer::recording::describe_ending(run.ending);
        marks.extend(run.has_failed().then(|| {
            (Marker::Failure, failed_at.unwrap_or(run.ticks.end), ending.into(), Move::Failure)
        }));
        marks
    }
}

impl TimelinePane {
    pub fn height(&self, app: &AppState) -> f32 {
        let lanes = app.runs.iter().map(|run| lane_height(run) + GAP).sum::<f32>() - GAP;
        lanes + 2.0 * MARGIN + SCALE + self.flame_chart.height()
    }

    pub fn zoom_at_cursors(&mut self, app: &AppState, factor: f64) {
        for run in app.runs.iter().filter(|run| app.is_linked || run.side == app.active) {
            let (view, Some(cursor)) = (self.view(app, run), run.heading_for()) else { continue };
            let (tick, half) =
                (cursor.tick.0 as f64, ((view.end - view.start) * factor).max(NARROWEST) / 2.0);
            self.views[run.side] = Some(confined(tick - half..tick + half, run));
        }
    }

    pub fn zoom_out(&mut self, app: &AppState) {
        let whole = |side: Side| {
            app.runs.get(side as usize).map(|run| padded(run.ticks.start, run.ticks.end))
        };
        let whole = Side::BOTH.map(whole);
        self.views = if self.views == whole { Default::default() } else { whole };
    }

    fn view(&mut self, app: &AppState, run: &ShownRun) -> Range<f64> {
        let side = run.side as usize;
        let first =
            app.compared.chart(run).and_then(|chart| chart.first).unwrap_or(run.ticks.start);
        let cursor = run.heading_for();
        let has_moved = std::mem::replace(&mut self.cursors[side], cursor) != cursor;
        let Some(view) = &mut self.views[side] else {
            return padded(cursor.map_or(first, |it| it.tick.min(first)), run.ticks.end);
        };
        if let Some(tick) =
            cursor.map(|it| it.tick.0 as f64).filter(|it| has_moved && !view.contains(it))
        {
            let half = (view.end - view.start) / 2.0;
            *view = confined(tick - half..tick + half, run);
        }
        view.clone()
    }

    pub fn show(&mut self, ui: &mut Ui, app: &AppState, actions: &mut Vec<Action>) {
        let (whole, palette) = (ui.max_rect(), Palette::of(ui));
        let mut top = whole.top() + MARGIN;
        let lanes = app.runs.iter().map(|run| {
            let across = whole.left() + LABEL_WIDTH..=whole.right() - INSET;
            let rect = Rect::from_x_y_ranges(across, top..=top + lane_height(run));
            top = rect.bottom() + GAP;
            Lane { run, rect, view: self.view(app, run) }
        });
        let lanes: Vec<Lane<'_>> = lanes.collect();
        if let [upper, lower] = &lanes[..] {
            bands(ui, app, upper, lower);
        }
        for lane in &lanes {
            let name = if app.is_pair() {
                app.title_of(lane.run.side).trim_end_matches(" run")
            } else {
                "Run"
            };
            let corner = pos2(whole.left() + INSET, lane.rect.top() + LANE / 2.0);
            let colour = palette.side(lane.run.side);
            ui.painter().text(
                corner,
                Align2::LEFT_CENTER,
                name,
                FontId::proportional(12.5),
                colour,
            );
            self.lane(ui, app, lane, &lanes, actions);
        }
        let (lane, top) = (&lanes[app.active as usize], top - GAP + MARGIN);
        scale(ui, lane, top);
        let is_zoomed = self.views[app.active]
            .as_ref()
            .is_some_and(|view| *view != padded(lane.run.ticks.start, lane.run.ticks.end));
        self.flame_chart.show(ui, app, Some(lane).filter(|_| is_zoomed), top + SCALE, actions);
    }

    fn lane(
        &mut self,
        ui: &Ui,
        app: &AppState,
        lane: &Lane<'_>,
        lanes: &[Lane<'_>],
        actions: &mut Vec<Action>,
    ) {
        let (palette, run, rect) = (Palette::of(ui), lane.run, lane.rect);
        let painter = ui.painter_at(rect.expand2(vec2(0.0, MARGIN)));
        let (track, colour) = (rect.with_max_y(rect.top() + LANE), palette.side(run.side));
        painter.rect_filled(rect, 2.0, palette.page);
        let alive =
            Rect::from_x_y_ranges(lane.x(run.ticks.start)..=lane.x(run.ticks.end), track.y_range());
        painter.rect_filled(alive, 2.0, palette.button);
        let regions = app.compared.chart(run).map_or(&[][..], |chart| &chart.spans);
        fill_spans(
            &painter,
            lane,
            regions,
            track.shrink2(vec2(0.0, 1.0)),
            colour.gamma_multiply(0.75),
        );
        let threads =
            run.journal.get().filter(|_| thread_lines(run) > 0).map_or(&[][..], |it| &it.threads);
        for (index, (id, turns)) in threads.iter().enumerate().take(64) {
            let top = track.bottom() + 1.0 + THREAD * index.min(MOST_THREADS - 1) as f32;
            let ink = if run.cursor().is_some_and(|it| it.thread == *id) {
                palette.text
            } else {
                palette.faint.gamma_multiply(0.7)
            };
            fill_spans(
                &painter,
                lane,
                turns,
                Rect::from_x_y_ranges(rect.x_range(), top + 2.0..=top + THREAD - 3.0),
                ink,
            );
            if index < MOST_THREADS {
                let name = thread_label(index, threads.len());
                let label = ui.painter().text(
                    pos2(rect.left() - 4.0, top - 1.0),
                    Align2::RIGHT_TOP,
                    &name,
                    SMALL_FONT,
                    ink.to_opaque(),
                );
                name_for_reader(ui, label, (run.side, index), || {
                    format!("Lane of {} {name}", run.side.name())
                });
            }
        }
        let marks = lane.marks(app);
        for (marker, tick, ..) in &marks {
            // A flag flies to the right of its moment, clear of the cursor and the other marks.
            let centre = pos2(
                lane.x(*tick) + if *marker == Marker::Note { 12.0 } else { 0.0 },
                track.center().y,
            );
            let backing =
                if *marker == Marker::Output { vec2(5.0, 12.0) } else { vec2(13.0, 14.0) };
            painter.rect_filled(Rect::from_center_size(centre, backing), 3.0, palette.page);
            marker.paint(&painter, centre, palette);
            if matches!(marker, Marker::Failure | Marker::Note) {
                name_for_reader(
                    ui,
                    Rect::from_center_size(centre, backing),
                    (run.side, marker.meaning(), tick.0),
                    || format!("Mark of the {} at tick {}", marker.meaning(), tick.0),
                );
            }
        }
        if let Some(x) = run.heading_for().map(|it| lane.x(it.tick)) {
            let top = rect.top() - MARGIN;
            painter.vline(x, top..=rect.bottom() + MARGIN, (2.0, palette.text));
            let head = vec![pos2(x - 5.0, top), pos2(x + 5.0, top), pos2(x, top + 6.0)];
            painter.add(Shape::convex_polygon(head, palette.text, Stroke::NONE));
        }
        let response = ui.interact(
            rect.expand2(vec2(0.0, MARGIN)),
            ui.scope_id().with(run.side),
            Sense::click_and_drag(),
        );
        response.widget_info(|| {
            WidgetInfo::labeled(
                Role::Button,
                true,
                format!("Timeline of the {} run", run.side.name()),
            )
        });
        let Some(pointer) = response.interact_pointer_pos().or(response.hover_pos()) else {
            return;
        };
        let tick = Tick(lane.time(pointer.x).round() as u64).clamp(run.ticks.start, run.ticks.end);
        let distance = |tick| (lane.x(tick) - pointer.x).abs();
        let mark = marks
            .into_iter()
            .filter(|it| distance(it.1) <= REACH)
            .min_by(|a, b| distance(a.1).total_cmp(&distance(b.1)));
        let seek = Move::Seek(Position { image: run.image, tick, pc: Address(0) }, None);
        if response.clicked() || response.drag_started_by(PointerButton::Primary) {
            let way = mark.clone().filter(|_| response.clicked()).map_or(seek, |mark| mark.3);
            actions.push(Action::Go(run.side, way));
        } else if response.dragged_by(PointerButton::Primary) && response.drag_delta().x != 0.0 {
            actions.push(Action::Drag(run.side, seek));
        }
        let dragged =
            if response.dragged_by(PointerButton::Primary) { 0.0 } else { response.drag_delta().x };
        let (wheel, pinch) = ui.input(|input| (input.smooth_scroll_delta(), input.zoom_delta()));
        let (shift, factor) = (wheel.x + dragged, f64::from((-wheel.y / 150.0).exp() / pinch));
        if shift != 0.0 || factor != 1.0 {
            self.zoom(app, lane, lanes, pointer.x, shift, factor);
        }
        let thread = ((pointer.y - track.bottom()) / THREAD).floor();
        let thread = (0.0..threads.len().min(MOST_THREADS) as f32)
            .contains(&thread)
            .then(|| thread_label(thread as usize, threads.len()));
        let what = thread
            .or(mark.map(|mark| mark.2))
            .map(|words| format!(": {words}"))
            .unwrap_or_default();
        hint(&response, || {
            format!("Tick {}{what}. The wheel zooms; Shift and the wheel pans.", grouped(tick.0))
        });
    }

    /// Linked, the other lane zooms about the matching moment, which it brings under the pointer.
    fn zoom(
        &mut self,
        app: &AppState,
        lane: &Lane<'_>,
        lanes: &[Lane<'_>],
        x: f32,
        shift: f32,
        factor: f64,
    ) {
        let (time, share) =
            (lane.time(x - shift), f64::from((x - lane.rect.left()) / lane.rect.width()));
        for other in lanes.iter().filter(|it| app.is_linked || it.run.side == lane.run.side) {
            let time = match app.compared.chart(lane.run) {
                _ if other.run.side == lane.run.side => time,
                Some(chart) => chart.facing(time).unwrap_or(other.time(x - shift)),
                None => other.time(x - shift),
            };
            let width = ((other.view.end - other.view.start) * factor).max(NARROWEST);
            let start = time - width * share;
            self.views[other.run.side] = Some(confined(start..start + width, other.run));
        }
    }
}

/// The last line has all the later threads.
fn thread_label(index: usize, count: usize) -> String {
    match index + 1 {
        number if number == MOST_THREADS && count > number => format!("threads {number}+"),
        number => format!("thread {number}"),
    }
}

/// Round numbers of ticks, for the run in control.
fn scale(ui: &Ui, lane: &Lane<'_>, top: f32) {
    const LEAST_GAP: f32 = 130.0;
    let least = (lane.time(lane.rect.left() + LEAST_GAP) - lane.view.start).max(1.0);
    let power = 10f64.powf(least.log10().floor());
    let step = [1.0, 2.0, 5.0]
        .map(|it| it * power)
        .into_iter()
        .find(|&it| it >= least)
        .unwrap_or(10.0 * power) as u64;
    let (painter, ink) = (ui.painter(), Palette::of(ui).side(lane.run.side));
    let ticks =
        (lane.view.start.max(0.0).ceil() as u64).next_multiple_of(step)..=lane.view.end as u64;
    let label =
        painter.text(pos2(lane.rect.left() - 4.0, top), Align2::RIGHT_TOP, "tick", SMALL_FONT, ink);
    name_for_reader(ui, label, "scale", || {
        format!("Scale from tick {} in steps of {step}", ticks.start())
    });
    for tick in
        ticks.step_by(step as usize).filter(|&it| lane.x(Tick(it)) < lane.rect.right() - 60.0)
    {
        let x = lane.x(Tick(tick));
        painter.vline(x, top - 2.0..=top + 8.0, (1.0, ink));
        painter.text(pos2(x + 3.0, top), Align2::LEFT_TOP, grouped(tick), SMALL_FONT, ink);
    }
}

fn confined(view: Range<f64>, run: &ShownRun) -> Range<f64> {
    let whole = padded(run.ticks.start, run.ticks.end);
    let width = (view.end - view.start).min(whole.end - whole.start);
    let start = view.start.min(whole.end - width).max(whole.start);
    start..start + width
}

/// `spans` are in order, and apart.
fn fill_spans(
    painter: &Painter,
    lane: &Lane<'_>,
    spans: &[Range<Tick>],
    strip: Rect,
    colour: egui::Color32,
) {
    let mut bars: Vec<egui::Rangef> = Vec::new();
    for span in lane.thinned(spans, 1.0, |span| span.end) {
        let (left, right) = (lane.x(span.start), lane.x(span.end).max(lane.x(span.start) + 1.5));
        match bars.last_mut() {
            Some(last) if left <= last.max => last.max = right,
            _ => bars.push((left..=right).into()),
        }
    }
    painter.extend(
        bars.into_iter().map(|bar| {
            Shape::rect_filled(Rect::from_x_y_ranges(bar, strip.y_range()), 0.0, colour)
        }),
    );
}

fn bands(ui: &Ui, app: &AppState, upper: &Lane<'_>, lower: &Lane<'_>) {
    let Some(chart) = app.compared.chart(upper.run) else { return };
    let between =
        Rect::from_x_y_ranges(upper.rect.x_range(), upper.rect.bottom()..=lower.rect.top());
    let (painter, colour) = (ui.painter_at(between), Palette::of(ui).divergence);
    let step = between.width() / MOST_BANDS as f32;
    for (ours, theirs) in upper.thinned(&chart.pairs, step, |(ours, _)| ours.end) {
        let (top, bottom) = (between.top(), between.bottom());
        let corners = [
            pos2(upper.x(ours.start), top),
            pos2(upper.x(ours.end).max(upper.x(ours.start) + 1.5), top),
            pos2(lower.x(theirs.end).max(lower.x(theirs.start) + 1.5), bottom),
            pos2(lower.x(theirs.start), bottom),
        ];
        // A thin shape with smoothed edges grows spikes, so it is a bare mesh with a line on it.
        let mut mesh = egui::Mesh::default();
        corners.iter().for_each(|&corner| mesh.colored_vertex(corner, colour.gamma_multiply(0.25)));
        mesh.add_triangle(0, 1, 2);
        mesh.add_triangle(0, 2, 3);
        painter.add(mesh);
        painter.line_segment([corners[0], corners[3]], (1.0, colour.gamma_multiply(0.7)));
    }
}
