//! The menus, and buttons for the commands that are used most.

use egui::{Button, MenuBar, RichText, Role, ScrollArea, Ui, WidgetInfo, vec2};
use ttd_replayer::session::Direction::{Backward, Forward};
use ttd_replayer::session::Step;

use super::Controls;
use crate::command::{CommandBinding, MENUS, Sought, WindowCommand};
use crate::model::Action;
use crate::preferences::Centre;

const MENUS_WIDTH: f32 = 318.0;

/// In a narrow window, the buttons take more lines.
pub fn show(ui: &mut Ui, controls: &Controls<'_>, actions: &mut Vec<Action>) {
    ui.horizontal_wrapped(|ui| {
        ui.allocate_ui(vec2(MENUS_WIDTH, 24.0), |ui| {
            MenuBar::new().ui(ui, |ui| {
                for (title, groups) in MENUS {
                    ui.menu_button(*title, |ui| {
                        let room = ui.ctx().content_rect().height() - 60.0;
                        let area =
                            ScrollArea::vertical().max_height(room).min_scrolled_height(room);
                        area.show(ui, |ui| menu(ui, groups, controls, actions));
                    });
                }
            })
        });
        let Some(app) = controls.app else { return };
        let mut bar = Bar { controls, actions };
        ui.spacing_mut().item_spacing.x = 2.0;
        bar.button(ui, "←", WindowCommand::Visited(Backward));
        bar.button(ui, "→", WindowCommand::Visited(Forward));
        for (name, command) in [
            ("Step", (|way| WindowCommand::Step(Step::Into, way)) as fn(_) -> _),
            ("Next", |way| WindowCommand::Step(Step::Over, way)),
            ("Finish", |way| WindowCommand::Step(Step::Out, way)),
            ("Continue", WindowCommand::Continue),
        ] {
            bar.both_ways(ui, name, command);
        }
        if app.is_pair() {
            bar.both_ways(ui, "Divergence", WindowCommand::Divergence);
            ui.add_space(10.0);
            bar.button(ui, if app.is_linked { "Linked" } else { "Unlinked" }, WindowCommand::Link);
        }
        ui.add_space(10.0);
        bar.button(ui, "Source", WindowCommand::Centre(Centre::Source));
        bar.button(ui, "Execution", WindowCommand::Centre(Centre::Execution));
        bar.button(ui, "Both", WindowCommand::Centre(Centre::Both));
        ui.add_space(10.0);
        bar.button(ui, "Asm", WindowCommand::Disassembly);
        ui.add_space(10.0);
        bar.button(ui, "Find…", WindowCommand::Search(Sought::Commands));
    });
}

fn menu(
    ui: &mut Ui,
    groups: &[&[CommandBinding]],
    controls: &Controls<'_>,
    actions: &mut Vec<Action>,
) {
    ui.style_mut().wrap_mode = Some(egui::TextWrapMode::Extend);
    for (index, group) in groups.iter().enumerate() {
        if index > 0 {
            ui.separator();
        }
        for &CommandBinding { command, label, .. } in *group {
            let button = Button::new(label).shortcut_text(command.key(ui.ctx()));
            if ui
                .add_enabled(controls.can(command), button.selected(controls.is_on(command)))
                .clicked()
            {
                actions.push(Action::Command(command));
            }
        }
    }
}

struct Bar<'a> {
    controls: &'a Controls<'a>,
    actions: &'a mut Vec<Action>,
}

impl Bar<'_> {
    fn button(&mut self, ui: &mut Ui, face: &str, command: WindowCommand) {
        let (is_enabled, is_on) = (self.controls.can(command), self.controls.is_on(command));
        let button = Button::new(RichText::new(face)).selected(is_on).min_size(vec2(0.0, 24.0));
        let response = ui.add_enabled(is_enabled, button);
        response.widget_info(|| WidgetInfo::labeled(Role::Button, is_enabled, command.label()));
        let tip = format!("{}   {}", command.label(), command.key(ui.ctx()));
        if response.on_hover_text(&tip).on_disabled_hover_text(tip).clicked() {
            self.actions.push(Action::Command(command));
        }
    }

    fn both_ways(
        &mut self,
        ui: &mut Ui,
        name: &str,
        command: fn(ttd_replayer::session::Direction) -> WindowCommand,
    ) {
        ui.add_space(10.0);
        self.button(ui, "◀", command(Backward));
        self.button(ui, &format!("{name} ▶"), command(Forward));
    }
}
