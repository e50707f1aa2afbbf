//! The tables beside the graph: the histories, the chosen one's faults, and its analysers' scores.

use egui::{Grid, RichText, ScrollArea, Ui};
use ttd_history::{Overview, clock};

use super::{ChosenSave, HistoryAction, ShownHistory};
use crate::theme::Palette;

pub(super) fn show(
    ui: &mut Ui,
    histories: &[ShownHistory],
    choice: ChosenSave,
    actions: &mut Vec<HistoryAction>,
) {
    ScrollArea::both().auto_shrink(false).show(ui, |ui| {
        ui.style_mut().wrap_mode = Some(egui::TextWrapMode::Extend);
        ui.visuals_mut().hyperlink_color = Palette::of(ui).passing;
        overview(ui, histories, choice, actions);
        let history = &histories[choice.history];
        ui.separator();
        if history.scores.as_ref().is_ok_and(Vec::is_empty) {
            ui.weak("No analysers.");
            if history.store.project().is_some() {
                ui.label(RichText::new("ttd history --analyser cppcheck").monospace().weak());
            }
        } else {
            scores(ui, history);
        }
        ui.separator();
        faults(ui, history, choice, actions);
    });
}

fn table(ui: &mut Ui, heading: &[&str], rows: impl FnOnce(&mut Ui)) {
    Grid::new(heading).spacing([10.0, 4.0]).min_col_width(8.0).show(ui, |ui| {
        heading.iter().for_each(|&title| drop(ui.weak(title)));
        ui.end_row();
        rows(ui);
    });
}

/// The paper's table 1.
fn overview(
    ui: &mut Ui,
    histories: &[ShownHistory],
    choice: ChosenSave,
    actions: &mut Vec<HistoryAction>,
) {
    let figures = |ui: &mut Ui, overview: Overview| {
        ui.label(overview.snapshots.to_string());
        ui.label(overview.mean_interval().map_or("-".into(), clock::length));
        let active = format!("{} without breaks", clock::length(overview.active_time));
        ui.label(clock::length(overview.total_time)).on_hover_text(active);
    };
    table(ui, &["History", "Snapshots", "Mean interval", "Total time"], |ui| {
        for (index, history) in histories.iter().enumerate() {
            let name: String = history.name.chars().take(16).collect();
            let place = history.store.place().to_string_lossy();
            if ui.selectable_label(index == choice.history, name).on_hover_text(place).clicked() {
                actions.push(HistoryAction::Choose(ChosenSave {
                    history: index,
                    save: history.first_choice(),
                }));
            }
            figures(ui, history.timeline.overview());
            if histories.len() > 1 && ui.small_button("\u{d7}").on_hover_text("Close it").clicked()
            {
                actions.push(HistoryAction::Close(index));
            }
            ui.end_row();
        }
        if histories.len() > 1 {
            ui.strong("Total");
            figures(ui, histories.iter().map(|history| history.timeline.overview()).sum());
            ui.end_row();
        }
    });
}

fn scores(ui: &mut Ui, history: &ShownHistory) {
    let scores = match &history.scores {
        Ok(scores) => scores,
        Err(error) => {
            return drop(ui.colored_label(Palette::of(ui).alarm, error.to_string()));
        }
    };
    table(ui, &["Analyser", "Found", "Missed", "False alarms"], |ui| {
        for score in scores {
            ui.label(score.name.raw());
            let found = score.found.iter().map(|(number, by)| format!("F{number}: {by}"));
            let missed = score.missed.iter().map(|number| format!("F{number}"));
            let alarms = score.false_alarms.iter().map(|(id, by)| format!("Save {id}: {by}"));
            tally(ui, found);
            tally(ui, missed);
            tally(ui, alarms);
            ui.end_row();
        }
    });
}

/// A count, which lists the first of its items under the pointer.
fn tally(ui: &mut Ui, items: impl ExactSizeIterator<Item = String>) {
    let response = ui.label(items.len().to_string());
    if items.len() > 0 {
        response.on_hover_ui(|ui| items.take(12).for_each(|item| drop(ui.label(&item))));
    }
}

fn faults(
    ui: &mut Ui,
    history: &ShownHistory,
    choice: ChosenSave,
    actions: &mut Vec<HistoryAction>,
) {
    if history.timeline.faults.is_empty() {
        return drop(ui.weak("No faults."));
    }
    table(ui, &["Fault", "Came in", "Removed", "Lived"], |ui| {
        for fault in history.timeline.faults.iter().rev() {
            let name = format!("F{} {}", fault.number, fault.kind);
            let name = ui.selectable_label(fault.first == choice.save, name);
            if name.on_hover_text(&fault.tests[0]).clicked() {
                actions.push(HistoryAction::Choose(ChosenSave { save: fault.first, ..choice }));
            }
            ui.label(fault.arrival(&history.store));
            match fault.removed {
                Some(save) if ui.link(format!("save {save}")).clicked() => {
                    actions.push(HistoryAction::Choose(ChosenSave { save, ..choice }));
                }
                Some(_) => {}
                None => drop(ui.label(RichText::new("not yet").color(Palette::of(ui).failing))),
            }
            ui.label(clock::length(fault.lived));
            ui.end_row();
        }
    });
}
