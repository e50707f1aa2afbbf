//! An automaton, with a state to a row in the order of the source. Steps down the page arc to the
//! right of the states, and steps back up to their left.

use egui::epaint::CubicBezierShape;
use egui::{Color32, Painter, Pos2, Rect, Shape, Stroke, Ui, pos2, vec2};
use ttd_analysis::Side;
use ttd_analysis::regress::{Anomaly, FunctionModel, ViolatedPart};
use ttd_text::Untrusted;

use super::rows_around;
use crate::model::Action;
use crate::theme::{INSET, NOTE_FONT, Palette, ROW_HEIGHT, SMALL_CODE_FONT};
use crate::views::panes::explain;
use crate::views::row::PaintedRow;

const AXIS: f32 = 48.0;
const RADIUS: f32 = 4.0;

pub fn show(
    ui: &mut Ui,
    model: &FunctionModel,
    which: usize,
    anomaly: Option<&Anomaly>,
    is_fresh: bool,
    actions: &mut Vec<Action>,
) {
    let diagram = &model.diagrams[which];
    if diagram.transitions.is_empty() {
        return explain(ui, "No passing run called this function.");
    }
    let mut states = diagram.states.clone();
    let offence = anomaly.and_then(|anomaly| match anomaly.violated {
        ViolatedPart::Sequence { diagram, state, point } if diagram == which => {
            let known = states.iter().position(|it| *it == Some(point));
            states.extend(known.is_none().then_some(Some(point)));
            Some([state, known.unwrap_or(states.len() - 1)])
        }
        _ => None,
    });
    let mut order = Vec::from_iter(0..states.len());
    order.sort_by_key(|&state| states[state]);
    let mut rows = vec![0; order.len()];
    order.iter().enumerate().for_each(|(row, &state)| rows[state] = row);
    let wanted = offence.filter(|_| is_fresh).map(|[from, to]| rows[from].min(rows[to]));
    let palette = Palette::of(ui);
    rows_around(wanted).show_rows(ui, ROW_HEIGHT, order.len(), |ui, range| {
        let origin = ui.cursor().min + vec2(AXIS, (0.5 - range.start as f32) * ROW_HEIGHT);
        let centre = |state: usize| origin + vec2(0.0, rows[state] as f32 * ROW_HEIGHT);
        for &state in &order[range] {
            let point = states[state].map(|it| &model.points[it]);
            let title = point.map_or("the call", |it| &it.title);
            let text = point.and_then(|it| it.text.as_ref()).map_or("", Untrusted::raw);
            let is_expected =
                |from| diagram.transitions.iter().any(|it| (it.from, it.to) == (from, state));
            let remark = match offence {
                Some([_, to]) if to == state => Some(("unexpected", palette.alarm)),
                Some([from, _]) if is_expected(from) => Some(("expected", palette.passing)),
                _ => None,
            };
            let row = PaintedRow::new(ui, false, || {
                format!("State {title}: {text}  {}", remark.map_or("", |it| it.0))
            });
            let mut end = row.rect.width() - INSET;
            if let Some((remark, colour)) = remark {
                row.fill(palette.wash(colour));
                end = row.text_before(end, remark, NOTE_FONT, colour) - INSET;
            }
            let title_end = row.text(2.0 * AXIS..end, title, NOTE_FONT, palette.faint);
            let start = (title_end + INSET).max(2.0 * AXIS + 80.0);
            row.text(start..end, text, SMALL_CODE_FONT, palette.text);
            ui.painter().circle(centre(state), RADIUS, palette.page, (1.2, palette.text));
            let clicked = point.filter(|_| row.response.clicked());
            actions.extend(clicked.map(|it| Action::Look(Side::Failing, it.place.clone())));
        }
        for step in &diagram.transitions {
            let is_expected = offence.is_some_and(|[from, _]| from == step.from);
            let stroke = if is_expected {
                Stroke::new(1.8, palette.passing)
            } else {
                Stroke::new(1.0, palette.faint)
            };
            arrow(ui.painter(), [centre(step.from), centre(step.to)], stroke, false);
        }
        offence.into_iter().for_each(|it| {
            arrow(ui.painter(), it.map(centre), Stroke::new(2.0, palette.alarm), true)
        });
    });
}

fn arrow(painter: &Painter, [from, to]: [Pos2; 2], stroke: Stroke, is_dashed: bool) {
    if !painter.clip_rect().intersects(Rect::from_two_pos(from, to).expand(RADIUS)) {
        return;
    }
    let rows = (to.y - from.y) / ROW_HEIGHT;
    let reach = (12.0 + 9.0 * rows.abs().sqrt()).min(AXIS).copysign(rows);
    let (line, heading) = if rows.round() == 1.0 && !is_dashed {
        (vec![pos2(from.x, from.y + RADIUS), pos2(to.x, to.y - RADIUS)], vec2(0.0, 1.0))
    } else {
        let (edge, bulge) = (vec2(RADIUS.copysign(rows), 0.0), vec2(reach, 0.0));
        let points = [from + edge, from + bulge, to + bulge, to + edge];
        let curve =
            CubicBezierShape::from_points_stroke(points, false, Color32::TRANSPARENT, stroke);
        (curve.flatten(Some(0.1)), -edge.normalized())
    };
    let Some(&tip) = line.last() else { return };
    let (back, across) = (tip - 6.0 * heading, 3.0 * heading.rot90());
    painter.add(Shape::convex_polygon(
        vec![tip, back + across, back - across],
        stroke.color,
        Stroke::NONE,
    ));
    match is_dashed {
        true => painter.extend(Shape::dashed_line(&line, stroke, 4.0, 3.0)),
        false => _ = painter.add(Shape::line(line, stroke)),
    }
}
