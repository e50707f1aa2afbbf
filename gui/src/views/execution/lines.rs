//! How a statement, a fold and a gap look.

use std::ops::Range;

use egui::{CursorIcon, Rect, Ui, vec2};
use ttd_analysis::Side;
use ttd_debugger::cursor::Move;
use ttd_replayer::recording::signal_name;
use ttd_text::counted;

use crate::marker::Marker;
use crate::model::outline::{Fold, FoldKind, OutlineStatement};
use crate::model::{Action, AppState};
use crate::syntax::Highlighter;
use crate::theme::{INSET, NOTE_FONT, Palette, ROW_HEIGHT, SMALL_CHARACTER_WIDTH, SMALL_CODE_FONT};
use crate::views::gutter::mark_cursor;
use crate::views::row::{PaintedRow, name_for_reader};
use crate::views::status::hint;

const PLACE_START: f32 = 36.0;

/// Where the column of files and lines ends. It grows in steps, so that it seldom moves.
pub fn places_end<'a>(statements: impl Iterator<Item = &'a OutlineStatement>) -> f32 {
    let places = statements.flat_map(|it| it.cells.iter().flatten());
    let longest = places.map(|(_, place)| place.to_string().len()).max().unwrap_or(0);
    PLACE_START + (longest.next_multiple_of(4).clamp(12, 24) + 1) as f32 * SMALL_CHARACTER_WIDTH
}

/// `cursors` are rows, and `indent` reaches from the places to the code.
pub fn statement(
    ui: &Ui,
    app: &AppState,
    cells: &[Rect],
    (statement, cursors): (&OutlineStatement, [Option<u64>; 2]),
    indent: Range<f32>,
    actions: &mut Vec<Action>,
) {
    let palette = Palette::of(ui);
    let elsewhere = statement.branch.as_ref().filter(|(side, branch)| {
        statement.cells[*side as usize]
            .as_ref()
            .is_none_or(|(_, place)| place.source != branch.source)
    });
    for (run, &rect) in app.runs.iter().zip(cells) {
        let side = run.side;
        let Some((_, place)) = &statement.cells[side] else {
            gap(ui, rect);
            continue;
        };
        let alone = statement.is_divergent.then_some(Marker::Only(side));
        let changed = place.is_changed.then_some(Marker::Changed);
        let branch =
            statement.branch.as_ref().filter(|_| elsewhere.is_none()).map(|_| Marker::Divergence);
        if let Some(marker) = alone.or(branch) {
            ui.painter().rect_filled(rect, 0.0, palette.wash(marker.colour(palette)));
        }
        let marker = branch.or(changed).or(alone);
        let (name, text) = (place.to_string(), run.sources.text(place));
        let is_cursor = cursors[side] == Some(statement.index);
        let row =
            PaintedRow::at(ui, rect, ui.scope_id().with((statement.index, side)), false, || {
                let markers = marker.into_iter().chain(is_cursor.then_some(Marker::Cursor(side)));
                let meanings = String::from_iter(markers.map(|it| format!(", {}", it.meaning())));
                format!("{} step at {name}{meanings}: {text}", side.name())
            });
        marker.into_iter().for_each(|marker| row.marker(11.0, marker));
        if is_cursor {
            mark_cursor(&row, 26.0, side, palette);
        }
        // The line number matters more than the start of the file's name.
        let room = ((indent.start - PLACE_START) / SMALL_CHARACTER_WIDTH).round() as usize - 1;
        let cut = name.ceil_char_boundary((name.len() + 1).saturating_sub(room));
        let short = if name.len() > room { format!("…{}", &name[cut..]) } else { name.clone() };
        row.text(PLACE_START..indent.start, &short, SMALL_CODE_FONT, palette.faint);
        let mut end = rect.width() - INSET;
        if let Some((threads, signal)) = &statement.strand {
            let thread =
                threads[side].and_then(|it| run.thread_name(it)).unwrap_or("thread 1".into());
            let strand = &signal
                .map_or(thread.clone(), |number| format!("{} in {thread}", signal_name(number)));
            name_for_reader(ui, rect, (statement.index, side, "thread"), || {
                format!("{} {strand} begins", side.name())
            });
            row.painter.hline(rect.x_range(), rect.top() + 1.0, (2.0, palette.faint));
            end = row.text_before(end, strand, NOTE_FONT, palette.faint) - INSET;
        }
        if let Some((_, place)) = elsewhere.filter(|(decider, _)| *decider == side) {
            end = row.text_before(
                end,
                &format!("◆ then they part at {place}"),
                NOTE_FONT,
                palette.divergence,
            ) - INSET;
        }
        let highlighter = Highlighter::new(ui, place.file().unwrap_or_default());
        row.job(indent.end..end, highlighter.line(ui, &text, false));
        hint(&row.response, || place.with_function());
        if row.response.clicked() {
            actions.extend(go_to(app, side, statement).into_iter().flatten());
        }
    }
}

pub fn go_to(app: &AppState, side: Side, statement: &OutlineStatement) -> Option<[Action; 2]> {
    let targets =
        statement.cells.clone().map(|cell| cell.map(|(position, place)| (position, Some(place))));
    let (position, place) = targets[side].clone()?;
    let go = match app.is_pair() && app.is_linked {
        true => Action::GoBoth(targets),
        false => Action::Go(side, Move::Seek(position, place)),
    };
    Some([go, Action::Activate(side)])
}

/// Where the other run went on alone.
fn gap(ui: &Ui, rect: Rect) {
    let (palette, painter) = (Palette::of(ui), ui.painter_at(rect));
    painter.rect_filled(rect, 0.0, palette.panel);
    for step in 0..=(rect.width() / ROW_HEIGHT) as usize {
        let foot = rect.left_bottom() + vec2(step as f32 * ROW_HEIGHT, 0.0);
        painter.line_segment([foot, foot + vec2(ROW_HEIGHT, -ROW_HEIGHT)], (1.0, palette.rule));
    }
}

/// True if it was clicked.
pub fn fold(ui: &Ui, cells: &[Rect], fold: &Fold, indent: f32) -> bool {
    let palette = Palette::of(ui);
    let size = counted((fold.rows.end - fold.rows.start) as usize, "statement");
    let (text, indent) = match &fold.kind {
        FoldKind::Identical => (format!("{size} with no divergence"), PLACE_START),
        FoldKind::Call(name) => (format!("call of {name}, {size}"), indent),
        FoldKind::Loop { turns } => {
            (format!("loop, {}, {size}", counted(*turns as usize, "more turn")), indent)
        }
    };
    let mut is_clicked = false;
    for (side, &rect) in Side::BOTH.into_iter().zip(cells) {
        let fill = match fold.kind {
            FoldKind::Identical => palette.button,
            _ if !fold.sides[side] => {
                gap(ui, rect);
                continue;
            }
            _ if fold.is_divergent => palette.wash(palette.side(side)),
            _ => palette.page,
        };
        ui.painter().rect_filled(rect, 0.0, fill);
        let id = ui.scope_id().with(("fold", fold.rows.start, side));
        let row = PaintedRow::at(ui, rect, id, false, || format!("{} fold: {text}", side.name()));
        fold.is_divergent.then(|| row.marker(11.0, Marker::Only(side)));
        row.text(indent.., &format!("▸ {text}"), NOTE_FONT, palette.faint);
        is_clicked |= row.response.on_hover_cursor(CursorIcon::PointingHand).clicked();
    }
    is_clicked
}
