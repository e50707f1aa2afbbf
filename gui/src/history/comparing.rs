//! Running `ttd history diff`, which builds and records two saves and opens a window of its own.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use egui::{Context, RichText, Ui};

use crate::theme::Palette;

/// How `ttd history diff --window` says that its work is done.
const SHOWING: &str = "showing ";

#[derive(Clone)]
enum State {
    Working(String),
    Done,
    Failed(String),
}

pub struct Comparing {
    state: Arc<Mutex<State>>,
}

impl Comparing {
    pub fn start(context: &Context, ttd: &Path, project: &Path, fault: usize) -> Self {
        let mut command = Command::new(ttd);
        command.args(["history", "diff", &format!("F{fault}"), "--window", "--no-narrow"]);
        command.args(["--no-judge", "--from"]).arg(project);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        let state = Arc::new(Mutex::new(State::Working("starting".into())));
        let (shared, context) = (Arc::clone(&state), context.clone());
        std::thread::spawn(move || {
            let set = |state| {
                *shared.lock().unwrap_or_else(PoisonError::into_inner) = state;
                context.request_repaint();
            };
            set(follow(command, set).unwrap_or_else(|error| State::Failed(error.to_string())));
        });
        Self { state }
    }

    fn state(&self) -> State {
        self.state.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.state(), State::Working(_))
    }

    pub fn show(&self, ui: &mut Ui) {
        match self.state() {
            State::Working(text) => {
                ui.spinner();
                ui.weak(text);
            }
            State::Failed(text) => drop(ui.label(RichText::new(text).color(Palette::of(ui).alarm))),
            State::Done => {}
        }
    }
}

fn follow(mut command: Command, set: impl Fn(State)) -> std::io::Result<State> {
    let mut child = command.spawn()?;
    let (mut last, mut is_shown) = (String::from("`ttd history diff` was stopped"), false);
    let errors = child.stderr.take().into_iter();
    for line in errors.flat_map(|pipe| BufReader::new(pipe).lines().map_while(Result::ok)) {
        last = line.trim_start_matches("ttd: ").into();
        is_shown |= last.starts_with(SHOWING);
        set(if is_shown { State::Done } else { State::Working(last.clone()) });
    }
    Ok(if child.wait()?.success() { State::Done } else { State::Failed(last) })
}
