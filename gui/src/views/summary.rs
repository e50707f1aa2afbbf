//! The top: the cause, the divergence at the cursor, how the failing run failed, a bug report's note and the warnings.

use egui::{Frame, Label, Margin, RichText, ScrollArea, Ui};
use ttd_analysis::Side;
use ttd_replayer::recording::describe_ending;
use ttd_text::grouped;

use super::status;
use crate::command::WindowCommand;
use crate::model::{Action, AppState};
use crate::theme::{INSET, Palette};

/// Notes and warnings scroll within this height.
const TALLEST: f32 = 76.0;

#[derive(Default)]
pub struct SummaryPane {
    is_folded: bool,
}

fn sentence(app: &AppState) -> String {
    let run = &app.runs[0];
    match &app.verdict {
        _ if app.is_pair() && app.has_left_divergence() => match app.compared.region_count() {
            0 => "The runs take one path, with a value that differs. Home goes to it.".into(),
            1 => "The runs part once. Home goes there.".into(),
            count => format!(
                "The runs part {} times. Home goes to the first, and D to the next.",
                grouped(count)
            ),
        },
        _ if app.is_what_if => app
            .compared
            .summary()
            .replace("failing run", "recorded run")
            .replace("passing run", "changed run"),
        _ if app.is_pair() => app.compared.summary(),
        Some(verdict) => match run.recording.run().end.as_ref().filter(|_| run.processes.len() > 1)
        {
            Some(end) => format!("{verdict} The run as a whole {}.", describe_ending(end.ending)),
            None => verdict.clone(),
        },
        None => {
            format!("{} {}.", run.recording.program_name(run.image), describe_ending(run.ending))
        }
    }
}

fn two_lines(ui: &Ui, text: String, size: f32) -> Label {
    let font = egui::FontId::proportional(size);
    let mut job =
        egui::text::LayoutJob::simple(text, font, Palette::of(ui).text, ui.available_width());
    job.wrap.max_rows = 2;
    Label::new(ui.painter().layout_job(job))
}

impl SummaryPane {
    pub fn show(&mut self, ui: &mut Ui, app: &AppState, actions: &mut Vec<Action>) {
        Frame::new().inner_margin(Margin::symmetric(INSET as i8, 6)).show(ui, |ui| {
            let cause = app.cause().filter(|_| !app.is_what_if);
            let outcome = app.verdict.clone().filter(|_| app.is_what_if);
            let size = if cause.is_some() || outcome.is_some() { 13.5 } else { 16.0 };
            outcome.into_iter().for_each(|text| _ = ui.add(two_lines(ui, text, 16.0)));
            if let Some(cause) = cause {
                let label = ui.add(two_lines(ui, cause.sentence, 16.0).sense(egui::Sense::click()));
                status::hint(&label, || "Click, or press G, to go there.".into());
                actions.extend(label.clicked().then_some(Action::Command(WindowCommand::Cause)));
            }
            ui.add(two_lines(ui, sentence(app), size));
            let observations = app.compared.comparison().map(|it| it.observations());
            if let Some(fault) = observations.and_then(|it| it.first_fault.as_ref()) {
                let colour = Palette::of(ui).side(Side::Failing);
                ui.add(Label::new(RichText::new(fault.describe()).color(colour)).truncate());
            }
            if app.notes.len() + app.warnings.len() > 0 {
                ui.horizontal_top(|ui| self.remarks(ui, app));
            }
        });
    }

    fn remarks(&mut self, ui: &mut Ui, app: &AppState) {
        let face = if self.is_folded { "Show the notes" } else { "Hide" };
        self.is_folded ^= ui.small_button(face).clicked();
        if self.is_folded {
            return;
        }
        let area = ScrollArea::vertical().max_height(TALLEST).min_scrolled_height(0.0);
        area.auto_shrink([false, true]).show(ui, |ui| {
            ui.vertical(|ui| {
                for note in &app.notes {
                    let text =
                        RichText::new(format!("Note: {note}")).color(Palette::of(ui).changed);
                    ui.add(Label::new(text).wrap());
                }
                for warning in &app.warnings {
                    ui.add(Label::new(RichText::new(format!("Warning: {warning}.")).weak()).wrap());
                }
            })
        });
    }
}
