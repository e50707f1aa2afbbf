//! The bottom line: the latest message, and the work in progress or else what the shapes mean.

use std::time::Duration;

use egui::{Align, Label, Layout, ProgressBar, Rect, Response, RichText, Ui};
use ttd_analysis::Side;
use ttd_text::grouped;

use super::panes;
use crate::marker::Marker;
use crate::model::{AppState, StatusMessage};
use crate::theme::Palette;

pub const HEIGHT: f32 = 24.0;
/// Quicker work would only flicker.
const PATIENCE: Duration = Duration::from_millis(250);

/// Says something of what the pointer is on. A tooltip would cover the code.
pub fn hint(response: &Response, text: impl FnOnce() -> String) {
    if response.hovered() {
        let hint = Hint(text());
        response.ctx.data_mut(|data| data.insert_temp(egui::Id::NULL, hint));
    }
}

#[derive(Clone, Default)]
struct Hint(String);

/// It comes after the views that give hints.
pub fn show(ui: &mut Ui, rect: Rect, app: &AppState) {
    let palette = Palette::of(ui);
    let hint = ui.data_mut(|data| data.remove_temp::<Hint>(egui::Id::NULL));
    ui.painter().hline(rect.x_range(), rect.top() + 0.5, (1.0, palette.rule));
    panes::line(ui, rect, "status", |ui| {
        ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
            let jobs = app.work.running();
            // The newest is the one that the user is waiting for.
            let mut slow = jobs.iter().rev().filter(|job| job.age() > PATIENCE);
            if let Some(job) = slow.next() {
                if ui.small_button("Cancel").clicked() {
                    job.cancel();
                }
                let bar =
                    ProgressBar::new(job.progress().fraction().unwrap_or(0.0)).desired_width(120.0);
                ui.add(bar.desired_height(6.0).fill(palette.passing)).accessible_name("Progress");
                ui.label(match slow.count() {
                    0 => format!("{}…", job.label),
                    others => format!("{}, and {others} more…", job.label),
                });
            } else if hint.is_none() && !matches!(app.message, Some(StatusMessage::Problem(_))) {
                ui.spacing_mut().item_spacing.x = 3.0;
                legend(app).into_iter().rev().for_each(|marker| marker.legend(ui));
            }
            ui.with_layout(Layout::left_to_right(Align::Center), |ui| {
                ui.spacing_mut().item_spacing.x = 10.0;
                position(ui, app);
                let message = app
                    .message
                    .as_ref()
                    .filter(|it| hint.is_none() || matches!(it, StatusMessage::Problem(_)));
                let text = match message {
                    Some(StatusMessage::Remark(text)) => RichText::new(text),
                    Some(StatusMessage::Problem(text)) => {
                        Marker::Failure.icon(ui);
                        RichText::new(text).color(palette.alarm)
                    }
                    None => RichText::new(hint.map_or_else(|| whereabouts(app), |it| it.0)).weak(),
                };
                ui.add(Label::new(text).truncate());
            });
        });
    });
}

fn position(ui: &mut Ui, app: &AppState) {
    let run = app.run(app.active);
    let Some(cursor) = run.cursor() else { return };
    let (position, tick) = (cursor.position.to_string(), cursor.position.tick);
    // A position counts images, which are not numbered as processes are.
    let process = run.process_name(run.image);
    let moment =
        if process.is_some() { format!("tick {}", grouped(tick.0)) } else { position.clone() };
    let words =
        Vec::from_iter(process.into_iter().chain(run.thread_name(cursor.thread)).chain([moment]));
    let text = RichText::new(words.join(", ")).monospace().color(Palette::of(ui).side(app.active));
    let label = ui.add(Label::new(text).selectable(false).sense(egui::Sense::click()));
    if label
        .on_hover_text("Click to copy this position, for `ttd show` or `ttd gdb --at`")
        .clicked()
    {
        ui.ctx().copy_text(position);
    }
}

fn whereabouts(app: &AppState) -> String {
    let here = app.divergence_here();
    let count = app.compared.region_count();
    here.map(|index| format!("Divergence {} of {count}", index + 1)).unwrap_or_default()
}

/// Only what these runs have.
fn legend(app: &AppState) -> Vec<Marker> {
    let journals = || app.runs.iter().filter_map(|run| run.journal.get());
    let builds_differ = app.compared.comparison().is_some_and(|it| it.builds_differ());
    let markers = [
        (Marker::Divergence, app.is_pair()),
        (Marker::Only(Side::Failing), app.is_pair()),
        (Marker::Only(Side::Passing), app.is_pair()),
        (Marker::Changed, builds_differ),
        (Marker::Output, journals().any(|it| !it.outputs.is_empty())),
        (Marker::Signal, journals().any(|it| !it.signals.is_empty())),
        (Marker::Match, Side::BOTH.iter().any(|&side| !app.monitors.matches(side).is_empty())),
        (Marker::Note, app.runs.iter().any(|run| !run.notes.is_empty())),
        (Marker::Failure, app.runs.iter().any(|run| run.has_failed())),
    ];
    markers.into_iter().filter_map(|(marker, is_used)| is_used.then_some(marker)).collect()
}
