//! Above a run's code: which run it is, and the calls that lead to its cursor.

use egui::{Align, Button, Label, Layout, RichText, Sense, Ui};
use ttd_analysis::{Place, Side};
use ttd_debugger::cursor::Move;
use ttd_replayer::recording::{Recording, describe_ending};
use ttd_replayer::session::Direction;

use super::panes::{self, take_top};
use super::status::hint;
use crate::command::WindowCommand;
use crate::model::run::{ShownRun, short_command};
use crate::model::{Action, AppState};
use crate::theme::{Palette, SMALL_CHARACTER_WIDTH, SMALL_CODE_FONT};

pub const HEIGHT: f32 = 48.0;

pub fn show(ui: &mut Ui, app: &AppState, run: &ShownRun, actions: &mut Vec<Action>) {
    let (palette, mut rect) = (Palette::of(ui), ui.max_rect());
    let (colour, is_active) = (palette.side(run.side), app.is_pair() && app.active == run.side);
    if ui.interact(rect, ui.scope_id().with("back"), Sense::CLICK).clicked() {
        actions.push(Action::Activate(run.side));
    }
    panes::rule_under(ui, rect);
    let edge = take_top(&mut rect, 3.0);
    let bar = if is_active { edge } else { edge.with_max_y(edge.top() + 1.0) };
    ui.painter().rect_filled(bar, 0.0, if is_active { colour } else { palette.rule });
    ui.style_mut().interaction.selectable_labels = false;
    panes::line(ui, take_top(&mut rect, 22.0), "run", |ui| {
        let title = match &run.recording.run().name {
            Some(test) if app.is_pair() && !app.is_what_if => {
                format!("{} {test}", ["Fails:", "Passes:"][run.side])
            }
            _ if app.is_pair() => app.title_of(run.side).into(),
            _ => run.name(),
        };
        let room = egui::vec2((ui.available_width() - 240.0).max(100.0), ui.available_height());
        ui.allocate_ui(room, |ui| {
            ui.add(Label::new(RichText::new(title).size(15.0).color(colour)).truncate())
        });
        if is_active {
            ui.label(RichText::new("in control").size(12.0).color(colour));
        }
        ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
            ui.weak(describe_ending(run.ending));
            ui.with_layout(Layout::left_to_right(Align::Center), |ui| {
                let process = run.process_name(run.image);
                for name in build_name(app, run).iter().chain(&process) {
                    ui.label(RichText::new(name).color(colour));
                }
                let other = app.runs.get(run.side.other() as usize).map(|it| &it.recording);
                let short = match process {
                    Some(_) => short_command(&run.recording, run.image),
                    None => telling_part(
                        &run.recording,
                        other,
                        (ui.available_width() / SMALL_CHARACTER_WIDTH) as usize,
                    ),
                };
                let label = Label::new(RichText::new(short).monospace()).truncate();
                let label = ui.add(label.show_tooltip_when_elided(false));
                hint(&label, || format!("{}:  $ {}", run.name(), run.recording.command_line()));
            });
        });
    });
    panes::line(ui, rect, "calls", |ui| {
        ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
            if let Some(place) = &run.shown {
                turns(ui, app, run.side, place, actions);
                let label = ui.label(RichText::new(place.to_string()).monospace());
                hint(&label, || place.file().unwrap_or_default().to_string());
            }
            ui.with_layout(Layout::left_to_right(Align::Center), |ui| calls(ui, run, actions));
        });
    });
}

/// `build 3fa2c1`, where there are two builds.
fn build_name(app: &AppState, run: &ShownRun) -> Option<String> {
    app.compared.comparison().filter(|it| app.is_pair() && it.builds_differ())?;
    let call = run.moment.as_ref()?.stack.iter().find(|call| call.is_own);
    let id =
        call.and_then(|call| Some(call.place.binary.as_ref()?.module()?.build_id()?.to_string()));
    Some(format!("build {:.6}", id.unwrap_or_else(|| ["A", "B"][run.side].into())))
}

/// For a line that ran several times, the way to its other hits. It is laid out from the right.
fn turns(ui: &mut Ui, app: &AppState, side: Side, place: &Place, actions: &mut Vec<Action>) {
    if app.compared.facts(side, place).hits.is_none_or(|hits| hits < 2) {
        return;
    }
    for (face, direction) in [("turn ▶", Direction::Forward), ("◀", Direction::Backward)] {
        let command = WindowCommand::OtherHit(direction);
        let button = ui.small_button(face).accessible_name(format!(
            "{} in the {} run",
            command.label(),
            side.name()
        ));
        hint(&button, || format!("{}   {}", command.label(), command.key(ui.ctx())));
        actions.extend(
            button.clicked().then(|| Action::Go(side, Move::OtherHit(place.clone(), direction))),
        );
    }
}

/// A command without its program's folder. If there is no room for the first argument in which it
/// differs from the other, it begins shortly before that.
fn telling_part(run: &Recording, other: Option<&Recording>, room: usize) -> String {
    let [arguments, others] = [run, other.unwrap_or(run)].map(|it| match it.typed_arguments() {
        none if none.is_empty() => none,
        some => format!(" {some}"),
    });
    let path = run.typed_program();
    let program = ttd_symbols::file_name(&path);
    let shared = arguments.chars().zip(others.chars()).take_while(|(a, b)| a == b).count();
    if arguments == others || program.len() + shared + 8 <= room {
        return format!("{program}{arguments}");
    }
    let shown_from = arguments
        .chars()
        .count()
        .saturating_sub(room.saturating_sub(2))
        .min(shared.saturating_sub(room / 3));
    String::from_iter(['…'].into_iter().chain(arguments.chars().skip(shown_from)))
}

/// The program's own calls, outermost first: as many around the selected one as there is room for.
fn calls(ui: &mut Ui, run: &ShownRun, actions: &mut Vec<Action>) {
    let Some(moment) = &run.moment else { return drop(ui.weak("Replaying…")) };
    let selected = moment.cursor.frame;
    let own = moment.stack.iter().enumerate().filter(|(index, it)| it.is_own || *index == selected);
    let mut all: Vec<_> = own
        .map(|(index, call)| {
            (index, call.place.short_function().unwrap_or_else(|| call.place.to_string()))
        })
        .collect();
    all.sort_by_key(|(index, _)| index.abs_diff(selected));
    let (count, mut room) = (all.len(), ui.available_width() - 24.0);
    all.retain(|(index, name)| {
        room -= name.chars().count() as f32 * SMALL_CHARACTER_WIDTH + 19.0;
        room > 0.0 || *index == selected
    });
    all.sort_by_key(|(index, _)| std::cmp::Reverse(*index));
    (ui.spacing_mut().item_spacing.x, ui.spacing_mut().button_padding) =
        (2.0, egui::vec2(3.0, 1.0));
    for (number, (index, name)) in all.iter().enumerate() {
        match (number, all.len() < count) {
            (0, false) => {}
            (0, true) => _ = ui.weak("… ›"),
            _ => _ = ui.weak("›"),
        }
        let button =
            Button::selectable(*index == selected, RichText::new(name).font(SMALL_CODE_FONT));
        if ui.add(button.truncate()).clicked() {
            actions.push(Action::Go(run.side, Move::Frame(*index)));
        }
    }
}
