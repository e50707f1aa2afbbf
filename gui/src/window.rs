//! The window's life: waiting for the comparison, then showing it or why there is none.

use std::sync::mpsc::{self, Receiver, TryRecvError};

use egui::{CentralPanel, Context, RichText, Ui, ViewportCommand};
use ttd_analysis::{Comparison, Error};
use ttd_replayer::printable;

use crate::command::Command;
use crate::theme::{self, Palette};
use crate::view::View;

pub struct Window {
    state: State,
    title: String,
}

enum State {
    Comparing(Receiver<Result<Comparison, Error>>),
    Failed(String),
    Showing(Box<View>),
}

impl Window {
    pub fn new(
        context: &Context,
        compare: impl FnOnce() -> Result<Comparison, Error> + Send + 'static,
    ) -> Self {
        theme::install(context);
        let (sender, receiver) = mpsc::channel();
        let context = context.clone();
        std::thread::spawn(move || {
            // The window may have been closed in the meantime.
            let _ = sender.send(compare().inspect(View::preload));
            context.request_repaint();
        });
        Self { state: State::Comparing(receiver), title: String::new() }
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.state, State::Comparing(_))
    }

    pub fn show(&mut self, ui: &mut Ui) {
        if let State::Comparing(receiver) = &self.state {
            match receiver.try_recv() {
                Ok(Ok(comparison)) => self.state = State::Showing(Box::new(View::new(comparison))),
                Ok(Err(error)) => self.state = State::Failed(printable(&error.to_string()).into()),
                Err(TryRecvError::Disconnected) => {
                    self.state = State::Failed("A bug in ttd stopped the comparison.".into());
                }
                Err(TryRecvError::Empty) => {}
            }
        }
        let mut command = Command::pressed(ui.ctx());
        let mut title = "ttd".to_owned();
        match &mut self.state {
            State::Comparing(_) => notice(ui, |ui| {
                ui.spinner();
                ui.heading("Comparing the runs…");
            }),
            State::Failed(message) => notice(ui, |ui| {
                let colour = Palette::of(ui).failing;
                ui.heading(RichText::new("These runs cannot be compared").color(colour));
                ui.label(&*message);
            }),
            State::Showing(view) => {
                command = view.show(ui).or(command);
                command.into_iter().for_each(|command| view.obey(command));
                title = view.title();
            }
        }
        if let Some(command) = command {
            command.apply_to_window(ui.ctx());
            ui.ctx().request_repaint();
        }
        if title != self.title {
            ui.ctx().send_viewport_cmd(ViewportCommand::Title(title.clone()));
            self.title = title;
        }
    }
}

fn notice(ui: &mut Ui, contents: impl FnOnce(&mut Ui)) {
    CentralPanel::default().show(ui, |ui| {
        ui.add_space(ui.available_height() * 0.4);
        ui.vertical_centered(contents);
    });
}

impl eframe::App for Window {
    fn ui(&mut self, ui: &mut Ui, _: &mut eframe::Frame) {
        self.show(ui);
    }
}
