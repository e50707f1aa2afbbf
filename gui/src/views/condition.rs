//! The dialog that gives a breakpoint its condition.

use egui::{Context, Id, Key, Modal, TextEdit, TextStyle};

use crate::model::AppState;

pub struct ConditionDialog {
    index: usize,
    /// The breakpoint was made for this dialog, and goes if it is cancelled.
    is_new: bool,
    text: String,
}

impl ConditionDialog {
    pub fn new(app: &AppState, index: usize, is_new: bool) -> Self {
        Self { index, is_new, text: app.breakpoints[index].condition.clone() }
    }

    /// False once it has closed.
    pub fn show(&mut self, context: &Context, app: &mut AppState) -> bool {
        let Some(breakpoint) = app.breakpoints.get_mut(self.index) else { return false };
        let modal = Modal::new(Id::unique("condition")).show(context, |ui| {
            ui.set_width(420.0);
            let caption = ui.label(format!("Stop at {} only if", breakpoint.place));
            let edit = TextEdit::singleline(&mut self.text).font(TextStyle::Monospace);
            let edit = ui.add(edit.hint_text("n > 3 && !done").desired_width(f32::INFINITY));
            edit.labelled_by(caption.id).request_focus();
            let buttons =
                ui.horizontal(|ui| (ui.button("Set").clicked(), ui.button("Cancel").clicked()));
            let is_set = buttons.inner.0 || ui.input(|input| input.key_pressed(Key::Enter));
            if is_set {
                breakpoint.set_condition(self.text.clone());
                self.is_new = false;
            }
            is_set || buttons.inner.1
        });
        let is_open = !modal.inner && !modal.should_close();
        if !is_open && self.is_new {
            app.breakpoints.remove(self.index);
        }
        is_open
    }
}
