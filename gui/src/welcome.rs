//! What the window shows while it has no runs.

use std::time::Duration;

use egui::{Button, Label, ProgressBar, RichText, Ui, vec2};
use ttd_debugger::task::Job;

use crate::command::WindowCommand;
use crate::model::Action;
use crate::theme::Palette;

const WIDTH: f32 = 560.0;
/// An opening that is done sooner shows no buttons, which would only flash by.
const PATIENCE: Duration = Duration::from_millis(700);

fn centred(ui: &mut Ui, height: f32, contents: impl FnOnce(&mut Ui)) {
    let room = ui.available_rect_before_wrap();
    let rect = egui::Rect::from_center_size(room.center(), vec2(WIDTH, height)).intersect(room);
    ui.scope_builder(egui::UiBuilder::new().max_rect(rect), |ui| {
        ui.spacing_mut().item_spacing.y = 10.0;
        egui::ScrollArea::vertical().show(ui, |ui| ui.vertical_centered(contents))
    });
}

fn large_button(ui: &mut Ui, label: &str) -> bool {
    ui.add(Button::new(RichText::new(label).size(15.0)).min_size(vec2(240.0, 34.0))).clicked()
}

pub fn offer(
    ui: &mut Ui,
    problem: Option<&str>,
    recent: &[Vec<String>],
    actions: &mut Vec<Action>,
) {
    let is_dragging = ui.input(|input| !input.raw.hovered_files.is_empty());
    centred(ui, 460.0 + 30.0 * recent.len() as f32, |ui| {
        if let Some(problem) = problem {
            ui.label(
                RichText::new("That cannot be opened").size(24.0).color(Palette::of(ui).alarm),
            );
            ui.add(Label::new(problem).wrap());
        } else {
            ui.label(RichText::new("ttd").size(40.0));
            ui.label(RichText::new("See where a failing run left a passing one.").size(16.0));
        }
        ui.add_space(12.0);
        for command in [
            WindowCommand::Open,
            WindowCommand::Record,
            WindowCommand::RecordTests,
            WindowCommand::Demo,
        ] {
            actions.extend(large_button(ui, command.label()).then_some(Action::Command(command)));
        }
        ui.add_space(12.0);
        ui.label(match is_dragging {
            true => RichText::new("Let go to open."),
            false => RichText::new("Or drop traces here: one to debug it, two to compare them."),
        });
        (!recent.is_empty()).then(|| ui.weak("Recent"));
        for traces in recent {
            let names = Vec::from_iter(traces.iter().map(|path| ttd_symbols::file_name(path)))
                .join(" and ");
            let folder = traces
                .first()
                .and_then(|path| path.rsplit_once('/'))
                .map_or("", |(folder, _)| folder);
            if ui.add(Button::new(format!("{names}, in {folder}")).truncate()).clicked() {
                actions.push(Action::Open(traces.iter().map(Into::into).collect()));
            }
        }
    });
}

/// True if the user would rather not wait for a comparison.
pub fn wait(ui: &mut Ui, job: &Job, may_compare: bool) -> bool {
    let mut wants_one_run = false;
    centred(ui, 220.0, |ui| {
        ui.heading(format!("{}…", job.activity()));
        let bar = ProgressBar::new(job.progress().fraction().unwrap_or(0.0)).desired_height(8.0);
        ui.add(bar.desired_width(360.0).fill(Palette::of(ui).passing)).accessible_name("Progress");
        if job.age() > PATIENCE {
            ui.add_space(12.0);
            wants_one_run = may_compare && large_button(ui, "Debug the failing run alone");
            if large_button(ui, "Cancel") {
                job.cancel();
            }
        }
    });
    wants_one_run
}
