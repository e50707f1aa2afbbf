//! Dialogs of a few fields. One stays open until its work is done, and says there what was wrong.

mod recording;
mod report;
mod runs;

use egui::{Context, Grid, Id, Key, Label, Modal, RichText, ScrollArea, TextEdit, TextStyle, Ui};
use ttd_debugger::task::{Fetch, Task, TaskResult, Work};

pub use self::recording::RecordingWish;
pub use self::report::DraftReport;
use crate::command::WindowCommand;
use crate::model::{Action, AppState};
use crate::opening::OpenRequest;
use crate::theme::Palette;

/// Starts the work for the texts of the fields, or refuses them at once.
type Submit = Box<dyn Fn(&[String], &Work, Option<&AppState>) -> TaskResult<Task<Action>>>;

pub struct Form {
    title: String,
    /// To read before deciding.
    text: String,
    /// Each with its caption and its hint.
    fields: Vec<(&'static str, &'static str, String)>,
    /// The word on its button. A form with none only tells.
    submit: Option<(&'static str, Submit)>,
    outcome: Fetch<Action>,
    wants_focus: bool,
    /// What it records, so that it can be done again.
    pub recording: Option<RecordingWish>,
}

const MARKS: &str = "\
Orange is the failing run, and blue the passing one.

A diamond is where the runs part. A triangle marks what only the failing
run executed, and a square what only the passing run did. ± marks a line
that the other build lacks, and ≠ a value that differs.

The keys of a pane: the arrows select, Enter goes there, Right and Left
unfold and fold, Delete removes, and Ctrl+C copies.

Ctrl+K lists every command with its key. The manual's page is docs/gui.md.";

impl Form {
    fn new(title: impl Into<String>) -> Self {
        let (text, fields, submit, outcome, recording) = Default::default();
        Self { title: title.into(), text, fields, submit, outcome, wants_focus: true, recording }
    }

    fn field(mut self, caption: &'static str, hint: &'static str, text: impl Into<String>) -> Self {
        self.fields.push((caption, hint, text.into()));
        self
    }

    fn on(
        self,
        verb: &'static str,
        submit: impl Fn(&[String], &Work, Option<&AppState>) -> TaskResult<Task<Action>> + 'static,
    ) -> Self {
        Self { submit: Some((verb, Box::new(submit))), ..self }
    }

    /// The one that an action asks for, if it asks for one. `last` is what was recorded last.
    pub fn of(
        action: &Action,
        app: Option<&AppState>,
        opened: &OpenRequest,
        last: &RecordingWish,
    ) -> Option<Self> {
        let command = match action {
            Action::Command(command) => *command,
            Action::EditCondition(side, place) => {
                return runs::condition(app?, *side, place.clone());
            }
            Action::AllTestsPass => {
                let text = if app.is_some() { "The runs on show are from before." } else { "" };
                return Some(Self { text: text.into(), ..Self::new("Every test passes") });
            }
            Action::PreviewReport(draft) => return Some(report::preview(draft.clone())),
            _ => return None,
        };
        Some(match command {
            WindowCommand::Help => Self {
                text: MARKS.into(),
                ..Self::new(format!("ttd {}", env!("CARGO_PKG_VERSION")))
            },
            WindowCommand::Record => recording::form(RecordingWish::of_command(last, app), opened),
            WindowCommand::RecordTests => recording::form(RecordingWish::of_suite(last), opened),
            WindowCommand::RecordAgain if last.is_empty() => {
                recording::form(RecordingWish::of_command(last, app), opened)
            }
            WindowCommand::RecordAgain => recording::form(last.clone(), opened),
            _ => {
                let app = app.filter(|app| app.can(command))?;
                let (side, run) = (app.active, app.run(app.active));
                match command {
                    WindowCommand::EditCondition => runs::condition(app, side, run.shown.clone()?)?,
                    WindowCommand::Hits => runs::hits(app),
                    WindowCommand::Flip => runs::flip(side, run.shown.clone()?),
                    WindowCommand::SetValue => runs::set_value(app),
                    WindowCommand::Note if opened.is_lasting() => runs::note(app)?,
                    WindowCommand::Note => Self {
                        text: "This run is temporary. Only File > Save report keeps its notes."
                            .into(),
                        ..runs::note(app)?
                    },
                    WindowCommand::SaveReport => report::form(app, opened),
                    _ => return None,
                }
            }
        })
    }

    pub fn start(&mut self, work: &Work, app: Option<&AppState>) {
        let Some((_, submit)) = &self.submit else { return };
        let texts = Vec::from_iter(self.fields.iter().map(|(.., text)| text.trim().to_owned()));
        self.recording.iter_mut().for_each(|wish| wish.fill(&texts));
        self.outcome = submit(&texts, work, app).map_or_else(Fetch::Failed, Fetch::Waiting);
    }

    pub fn has_started(&self) -> bool {
        !matches!(self.outcome, Fetch::Unasked)
    }

    /// False once it has closed.
    pub fn show(
        &mut self,
        context: &Context,
        work: &Work,
        app: Option<&AppState>,
        actions: &mut Vec<Action>,
    ) -> bool {
        self.outcome.poll();
        if let Fetch::Ready(action) = &self.outcome {
            actions.push(action.clone());
            return false;
        }
        let modal = Modal::new(Id::unique("form")).show(context, |ui| {
            let room = context.content_rect().size();
            ui.set_width(if self.text.is_empty() { 560.0f32 } else { 780.0 }.min(room.x - 40.0));
            ui.heading(&self.title);
            ScrollArea::vertical()
                .max_height(room.y - 140.0)
                .min_scrolled_height(room.y - 140.0)
                .show(ui, |ui| self.body(ui));
            let is_working = matches!(self.outcome, Fetch::Waiting(_));
            let buttons = ui.horizontal(|ui| {
                let verb = self
                    .submit
                    .as_ref()
                    .map(|(verb, _)| ui.add_enabled(!is_working, egui::Button::new(*verb)));
                (
                    verb.is_some_and(|it| it.clicked()),
                    ui.button(if self.submit.is_some() { "Cancel" } else { "Close" }).clicked(),
                )
            });
            let is_entered = !self.wants_focus && ui.input(|input| input.key_pressed(Key::Enter));
            self.wants_focus = false;
            if (buttons.inner.0 || is_entered) && !buttons.inner.1 && !is_working {
                self.start(work, app);
                self.wants_focus = true;
            }
            buttons.inner.1 || is_entered && self.submit.is_none()
        });
        // A stray click must not lose what was typed, or end a recording.
        !modal.inner && (modal.backdrop_response.clicked() || !modal.should_close())
    }

    fn body(&mut self, ui: &mut Ui) {
        if !self.text.is_empty() {
            ui.add(Label::new(RichText::new(&self.text).monospace()).wrap());
        }
        // Typing replaces a text that was offered, but not one that was refused.
        let is_retry = self.has_started();
        Grid::new("fields").num_columns(2).show(ui, |ui| {
            for (index, (caption, hint, text)) in self.fields.iter_mut().enumerate() {
                let caption = ui.label(*caption);
                let edit = TextEdit::singleline(text).font(TextStyle::Monospace).hint_text(*hint);
                let edit = ui.add(edit.desired_width(f32::INFINITY)).labelled_by(caption.id);
                if index == 0 && self.wants_focus {
                    edit.request_focus();
                    let mut state = TextEdit::load_state(ui.ctx(), edit.id).unwrap_or_default();
                    let ends = [0, text.chars().count()].map(egui::text::CCursor::new);
                    state.cursor.set_char_range(Some(egui::text::CCursorRange::two(
                        ends[usize::from(is_retry)],
                        ends[1],
                    )));
                    state.store(ui.ctx(), edit.id);
                }
                ui.end_row();
            }
        });
        match &self.outcome {
            Fetch::Waiting(task) => _ = ui.weak(format!("{}…", task.job.activity())),
            Fetch::Failed(trouble) => {
                ui.add(
                    Label::new(
                        RichText::new(trouble.text()).monospace().color(Palette::of(ui).alarm),
                    )
                    .wrap(),
                );
            }
            Fetch::Unasked | Fetch::Ready(_) => {}
        }
    }
}
