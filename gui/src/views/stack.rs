//! Each run's threads, and the calls of the selected one.

use egui::{ComboBox, ScrollArea, Ui};
use ttd_debugger::cursor::Move;
use ttd_debugger::moment::Moment;

use super::keys::PaneKeys;
use super::panes::{self, take_top, within};
use super::row::PaintedRow;
use crate::marker::Marker;
use crate::model::run::ShownRun;
use crate::model::{Action, AppState};
use crate::theme::{INSET, NOTE_FONT, Palette, ROW_HEIGHT, SMALL_CODE_FONT};

pub fn show(ui: &mut Ui, app: &AppState, keys: PaneKeys, actions: &mut Vec<Action>) {
    for (run, rect) in app.runs.iter().zip(panes::columns(ui, ui.max_rect(), app.runs.len())) {
        within(ui, rect, run.side, |ui| of_run(ui, app, run, actions));
    }
    let Some(moment) = &app.run(app.active).moment else { return };
    let frame = keys.row_after(
        Some(moment.cursor.frame),
        moment.stack.len(),
        (ui.max_rect().height() / ROW_HEIGHT) as usize,
    );
    let thread = moment
        .threads
        .iter()
        .position(|it| it.1 == moment.cursor.thread)
        .filter(|_| keys.sideways != 0);
    let thread =
        thread.and_then(|index| moment.threads.get(index.checked_add_signed(keys.sideways)?));
    let way = frame.map(Move::Frame).or(thread.map(|it| Move::Thread(it.1)));
    actions.extend(way.map(|way| Action::Go(app.active, way)));
}

pub fn of_run(ui: &mut Ui, app: &AppState, run: &ShownRun, actions: &mut Vec<Action>) {
    let (Some(moment), mut rect) = (&run.moment, ui.max_rect()) else { return };
    if moment.threads.len() > 1 {
        panes::line(ui, take_top(&mut rect, 28.0), "threads", |ui| {
            threads(ui, run, moment, actions)
        });
    }
    let other = app.runs.get(run.side.other() as usize).and_then(|it| it.moment.as_ref());
    within(ui, rect, "calls", |ui| calls(ui, run, moment, other, actions));
}

fn threads(ui: &mut Ui, run: &ShownRun, moment: &Moment, actions: &mut Vec<Action>) {
    let name = |&(number, id, is_waiting): &(usize, ttd_trace_format::ThreadId, bool)| {
        format!("Thread {number}, id {id}{}", if is_waiting { ", waiting" } else { "" })
    };
    let selected = moment.threads.iter().find(|thread| thread.1 == moment.cursor.thread);
    let choice =
        ComboBox::from_id_salt("thread").selected_text(selected.map(name).unwrap_or_default());
    let choice = choice.show_ui(ui, |ui| {
        for thread in &moment.threads {
            if ui.selectable_label(Some(thread) == selected, name(thread)).clicked() {
                actions.push(Action::Go(run.side, Move::Thread(thread.1)));
            }
        }
    });
    choice.response.accessible_name(format!("Thread of the {} run", run.side.name()));
}

fn calls(
    ui: &mut Ui,
    run: &ShownRun,
    moment: &Moment,
    other: Option<&Moment>,
    actions: &mut Vec<Action>,
) {
    let palette = Palette::of(ui);
    // Counted from the outermost, the calls that both runs are in.
    let shared = other.map_or(usize::MAX, |other| {
        let pairs = moment.stack.iter().rev().zip(other.stack.iter().rev());
        pairs.take_while(|(ours, theirs)| ours.place.function == theirs.place.function).count()
    });
    ScrollArea::vertical().auto_shrink(false).show_rows(
        ui,
        ROW_HEIGHT,
        moment.stack.len(),
        |ui, range| {
            for (index, call) in moment.stack.iter().enumerate().take(range.end).skip(range.start) {
                let (name, place) =
                    (call.place.short_function().unwrap_or("??".into()), call.place.to_string());
                let is_selected = index == moment.cursor.frame;
                let row = PaintedRow::new(ui, is_selected, || {
                    format!("{} frame {index}: {name} at {place}", run.side.name())
                });
                if is_selected {
                    row.marker(INSET + 2.0, Marker::Cursor(run.side));
                }
                if moment.stack.len() - index > shared {
                    row.marker(INSET + 15.0, Marker::Only(run.side));
                }
                let ink = if call.is_own { palette.text } else { palette.faint };
                let end =
                    row.text(INSET + 24.0..row.rect.width() * 0.66, &name, SMALL_CODE_FONT, ink);
                let binary = call
                    .place
                    .binary
                    .as_ref()
                    .filter(|_| call.place.source.is_none() && call.place.function.is_some());
                row.text(
                    end + INSET..,
                    &binary.map_or(place, |it| it.name()),
                    NOTE_FONT,
                    palette.faint,
                );
                let inlined = if call.is_inlined { ", inlined" } else { "" };
                let tip = format!("{}{inlined}", call.place.with_function());
                if row.response.on_hover_text(tip).clicked() {
                    actions.push(Action::Go(run.side, Move::Frame(index)));
                }
            }
        },
    );
}
