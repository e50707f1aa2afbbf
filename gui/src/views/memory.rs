//! The bytes at one expression's address, in both runs.

use egui::{Key, Rect, ScrollArea, TextEdit, TextStyle, Ui, pos2, vec2};
use ttd_debugger::moment::{MEMORY_PAGE, Moment};
use ttd_trace_format::{Address, Span};

use super::panes::{self, take_top, within};
use super::row::PaintedRow;
use super::state::{is_chosen, offer_commands};
use crate::model::run::ShownRun;
use crate::model::{Action, AppState, ChosenValue};
use crate::theme::{INSET, Palette, ROW_HEIGHT, SMALL_CHARACTER_WIDTH, SMALL_CODE_FONT};

const ADDRESS_WIDTH: f32 = INSET + 13.0 * SMALL_CHARACTER_WIDTH;
const BYTE_WIDTH: f32 = 2.0 * SMALL_CHARACTER_WIDTH + 4.0;

fn page(moment: &Option<Moment>) -> Option<&(Address, Vec<u8>)> {
    moment.as_ref()?.memory.as_ref().ok()
}

pub fn show(ui: &mut Ui, app: &AppState, typed: &mut String, actions: &mut Vec<Action>) {
    let mut rect = ui.max_rect();
    panes::line(ui, take_top(&mut rect, 28.0), "address", |ui| address(ui, app, typed, actions));
    let width = (rect.width() - INSET) / app.runs.len() as f32;
    let fits = |count: &usize| {
        ADDRESS_WIDTH + *count as f32 * (BYTE_WIDTH + SMALL_CHARACTER_WIDTH) + INSET <= width
    };
    let count = [16, 8].into_iter().find(fits).unwrap_or(4);
    within(ui, rect, "bytes", |ui| {
        let rows = MEMORY_PAGE as usize / count;
        ScrollArea::vertical().auto_shrink(false).show_rows(ui, ROW_HEIGHT, rows, |ui, range| {
            for index in range {
                let (id, whole) = ui.allocate_space(vec2(ui.available_width(), ROW_HEIGHT));
                for run in &app.runs {
                    let corner =
                        pos2(whole.left() + width * f32::from(run.side as u8), whole.top());
                    let rect = Rect::from_min_size(corner, vec2(width, ROW_HEIGHT));
                    line(
                        ui,
                        (rect, id.with(run.side)),
                        app,
                        run,
                        index * count..(index + 1) * count,
                        actions,
                    );
                }
            }
        });
    });
}

fn address(ui: &mut Ui, app: &AppState, typed: &mut String, actions: &mut Vec<Action>) {
    let (expression, offset) = &app.inspection.memory;
    let edit = TextEdit::singleline(typed)
        .font(TextStyle::Monospace)
        .desired_width(ui.available_width() - 200.0);
    let edit = ui
        .add(edit.hint_text("An address, such as $rsp, &x or 0x401000"))
        .accessible_name("Address");
    if edit.lost_focus() && ui.input(|input| input.key_pressed(Key::Enter)) {
        actions.push(Action::ShowMemory(typed.trim().into(), 0));
    } else if !edit.has_focus() {
        typed.clone_from(expression);
    }
    for (face, distance) in [("Lower", -(MEMORY_PAGE as i64)), ("Higher", MEMORY_PAGE as i64)] {
        if ui.button(face).clicked() {
            actions.push(Action::ShowMemory(expression.clone(), offset + distance));
        }
    }
    if *offset != 0 {
        ui.weak(format!("{offset:+}"));
    }
}

fn line(
    ui: &Ui,
    (rect, id): (Rect, egui::Id),
    app: &AppState,
    run: &ShownRun,
    offsets: std::ops::Range<usize>,
    actions: &mut Vec<Action>,
) {
    let (palette, painter) = (Palette::of(ui), ui.painter_at(rect));
    let write = |x: f32, text: String, ink| {
        painter.text(
            rect.left_center() + vec2(x, 0.0),
            egui::Align2::LEFT_CENTER,
            text,
            SMALL_CODE_FONT,
            ink,
        );
    };
    let (start, bytes) = match run.moment.as_ref().map(|it| &it.memory) {
        Some(Ok(page)) => page,
        Some(Err(trouble)) if offsets.start == 0 => {
            return write(INSET, trouble.text().into(), palette.faint);
        }
        _ => return,
    };
    let theirs = app.runs.get(run.side.other() as usize).and_then(|other| page(&other.moment));
    write(INSET, format!("{:012x}", (*start + offsets.start as u64).0), palette.faint);
    let letters = ADDRESS_WIDTH + offsets.len() as f32 * BYTE_WIDTH + INSET;
    for (column, offset) in offsets.enumerate() {
        let x = ADDRESS_WIDTH + column as f32 * BYTE_WIDTH;
        let Some(&byte) = bytes.get(offset) else {
            write(x + 2.0, "??".into(), palette.faint);
            continue;
        };
        let address = *start + offset as u64;
        let differs = theirs.and_then(|(_, bytes)| bytes.get(offset)).is_some_and(|it| *it != byte);
        let was =
            page(&run.before).and_then(|(start, bytes)| bytes.get((address - *start) as usize));
        let has_changed = was.is_some_and(|it| *it != byte);
        let cell = Rect::from_min_size(rect.min + vec2(x, 0.0), vec2(BYTE_WIDTH, ROW_HEIGHT));
        if differs {
            let colour = palette.side(run.side);
            painter.rect(
                cell.shrink(1.0),
                2.0,
                palette.wash(colour),
                (1.0, colour),
                egui::StrokeKind::Inside,
            );
        }
        let (expression, text) = (format!("*(unsigned char *){address}"), format!("{byte:02x}"));
        let quantity =
            ChosenValue { side: run.side, expression, memory: Some(Span::new(address, 1)) };
        let cell = PaintedRow::at(ui, cell, id.with(column), is_chosen(app, &quantity), || {
            format!(
                "{} byte {offset} = {text}{}",
                run.side.name(),
                if differs { ", differs" } else { "" }
            )
        });
        let ink = match byte {
            _ if has_changed => palette.changed,
            0 => palette.faint,
            _ => palette.text,
        };
        write(x + 2.0, text.clone(), ink);
        if has_changed {
            painter.hline(cell.rect.shrink(2.0).x_range(), rect.bottom() - 3.0, (1.0, ink));
        }
        let letter = if byte.is_ascii_graphic() { char::from(byte) } else { '·' };
        write(letters + column as f32 * SMALL_CHARACTER_WIDTH, letter.into(), ink);
        offer_commands(&cell.response, quantity, &text, actions);
    }
}
