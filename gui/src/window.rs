//! The window's life: offering to open something, waiting for it, and showing it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use egui::{CentralPanel, Context, Frame, Panel, Popup, Theme, Ui, ViewportCommand};
use ttd_debugger::task::{Task, TaskError, Work};

use crate::chooser::{ChooserPurpose, ChosenFiles, FileChooser};
use crate::command::{Sought, WindowCommand};
use crate::forms::Form;
use crate::model::workspace::Workspaces;
use crate::model::{Action, AppState, StatusMessage};
use crate::opening::{OpenRequest, OpenedTraces, WindowRequest};
use crate::preferences::Preferences;
use crate::theme::Palette;
use crate::views::palette::SearchPalette;
use crate::views::{Controls, Views, toolbar};
use crate::{theme, welcome};

const ZOOM_STEP: f32 = 1.1;
const BETWEEN_SAVES: Duration = Duration::from_secs(1);

pub struct Window {
    work: Work,
    /// That of the runs on show, or else the last that was tried.
    open_request: OpenRequest,
    /// The runs on show stay until these are ready.
    opening: Option<(OpenRequest, Task<OpenedTraces>)>,
    shown: Option<Box<(AppState, Views)>>,
    /// Why the last opening failed, if there are no runs to go back to.
    problem: Option<String>,
    workspaces: Workspaces,
    last_save: Instant,
    /// This window has recorded what its preferences have as the last recording.
    has_recorded: bool,
    form: Option<Form>,
    preferences: Preferences,
    /// As they are in their file.
    saved: Preferences,
    chooser: Option<FileChooser>,
    palette: Option<SearchPalette>,
    title: String,
    was_typing: bool,
    is_busy: bool,
}

impl Window {
    pub fn new(context: &Context, request: WindowRequest) -> Self {
        theme::install(context);
        context.options_mut(|options| options.zoom_with_keyboard = false);
        let preferences = Preferences::load(request.preferences.as_deref());
        let mut workspaces = Workspaces::default();
        workspaces.folder =
            request.preferences.as_ref().map(|path| path.with_file_name("programs"));
        let mut window = Self {
            work: crate::work_for(context),
            open_request: OpenRequest { request, ..OpenRequest::default() },
            opening: None,
            shown: None,
            problem: None,
            workspaces,
            last_save: Instant::now(),
            has_recorded: false,
            form: None,
            saved: preferences.clone(),
            preferences,
            chooser: None,
            palette: None,
            title: String::new(),
            was_typing: false,
            is_busy: true,
        };
        window.restyle(context);
        if !window.open_request.request.traces.is_empty() {
            window.open(window.open_request.clone());
        }
        window
    }

    /// Whether a later frame may show more than the last did, without the user doing anything.
    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    /// It names the line in view, and its run.
    pub fn title(&self) -> &str {
        &self.title
    }

    fn open(&mut self, open_request: OpenRequest) {
        let label = match (&open_request.demo, open_request.request.traces.len()) {
            (Some(_), _) => "Recording and comparing the demo",
            (_, 1) => "Opening the trace",
            _ => "Aligning the runs",
        };
        self.keep_workspace();
        let (request, workspaces) = (open_request.clone(), self.workspaces.clone());
        self.opening =
            Some((open_request, self.work.start(label, move |job| request.open(&workspaces, job))));
    }

    fn app(&self) -> Option<&AppState> {
        self.shown.as_ref().filter(|_| self.opening.is_none()).map(|shown| &shown.0)
    }

    fn keep_workspace(&mut self) {
        self.shown.iter().for_each(|shown| self.workspaces.keep(&shown.0));
        self.last_save = Instant::now();
    }

    fn show_problem(&mut self, text: String) {
        match &mut self.shown {
            Some(shown) => {
                shown.0.message =
                    Some(StatusMessage::Problem(format!("That cannot be opened: {text}")))
            }
            None => self.problem = Some(text),
        }
    }

    pub fn show(&mut self, ui: &mut Ui) {
        let context = ui.ctx().clone();
        let was_busy = !self.work.running().is_empty();
        self.poll();
        let is_typing = self.is_typing(&context);
        let is_held = std::mem::replace(&mut self.was_typing, is_typing) || is_typing;
        let pressed = WindowCommand::pressed(&context, is_held);
        let mut actions: Vec<Action> = pressed.into_iter().map(Action::Command).collect();
        self.draw(ui, is_held, &mut actions);
        self.take_dropped_files(&context);
        let has_acted = !actions.is_empty();
        actions.into_iter().for_each(|action| self.apply(&context, action));
        self.poll();
        self.is_busy = was_busy || has_acted || !self.work.running().is_empty();
        if has_acted {
            context.request_repaint();
            context.request_repaint_after(2 * BETWEEN_SAVES);
        } else if self.is_busy {
            // Progress moves, and an answer may have been taken in after it was drawn.
            context.request_repaint_after_secs(if was_busy { 0.15 } else { 0.0 });
        }
        self.retitle(&context);
        self.remember(&context);
    }

    fn is_typing(&self, context: &Context) -> bool {
        let has_dialog = self.form.is_some() || self.chooser.is_some() || self.palette.is_some();
        has_dialog || context.text_edit_focused() || Popup::is_any_open(context)
    }

    fn poll(&mut self) {
        if let Some(outcome) = self.opening.as_ref().and_then(|(_, task)| task.poll())
            && let Some((request, _)) = self.opening.take()
        {
            if outcome.is_ok() || self.shown.is_none() {
                self.open_request = request;
            }
            match outcome {
                Ok(opened) => {
                    if self.open_request.is_lasting() {
                        self.preferences.add_recent(&self.open_request.request.traces);
                    }
                    let app = AppState::new(&self.work, opened);
                    (self.shown, self.problem) = (Some(Box::new((app, Views::default()))), None);
                }
                Err(TaskError::Cancelled) => {}
                Err(TaskError::Failed(message)) => self.show_problem(message),
            }
        }
        if let Some(shown) = &mut self.shown {
            shown.0.inspection.prefers_att = self.preferences.prefers_att;
            shown.0.poll();
        }
    }

    fn controls(&self, ui: &Ui) -> Controls<'_> {
        let shown = self.shown.as_deref().filter(|_| self.opening.is_none());
        Controls::new(ui, shown.map(|(app, views)| (app, views)), &self.preferences)
    }

    fn draw(&mut self, ui: &mut Ui, is_typing: bool, actions: &mut Vec<Action>) {
        let fill = Palette::of(ui).panel;
        let bar = Panel::top("toolbar").frame(Frame::new().fill(fill).inner_margin(4));
        let controls = self.controls(ui);
        bar.show(ui, |ui| toolbar::show(ui, &controls, actions));
        let mut one_run = None;
        CentralPanel::no_frame().frame(Frame::new().fill(fill)).show(ui, |ui| {
            match (&self.opening, self.shown.as_deref_mut()) {
                (Some((request, task)), _) => {
                    let is_wanted = welcome::wait(ui, &task.job, !request.is_alone);
                    one_run = is_wanted.then(|| OpenRequest { is_alone: true, ..request.clone() });
                }
                (None, None) => {
                    welcome::offer(ui, self.problem.as_deref(), &self.preferences.recent, actions)
                }
                (None, Some((app, views))) => {
                    views.show(ui, app, &mut self.preferences, is_typing, actions);
                    if let Some((purpose, path)) = views.wanted_file.take() {
                        self.chooser = Some(FileChooser::new(purpose, path));
                    }
                }
            }
        });
        one_run.into_iter().for_each(|request| self.open(request));
        if let Some(mut form) = self.form.take() {
            let is_open = form.show(ui.ctx(), &self.work, self.app(), actions);
            if let Some(wish) = form.recording.as_ref().filter(|_| form.has_started()) {
                (self.preferences.last_recording, self.has_recorded) = (wish.clone(), true);
            }
            self.form = is_open.then_some(form);
        }
        if let Some(mut palette) = self.palette.take() {
            let is_open = palette.show(ui.ctx(), &self.controls(ui), actions);
            self.palette = is_open.then_some(palette);
        }
        if let Some(choice) = self.chooser.as_mut().and_then(|it| it.show(ui.ctx(), &self.work)) {
            self.chooser = None;
            match choice {
                ChosenFiles::Traces(traces) => self.open(self.open_request.of(traces)),
                ChosenFiles::Act(action) => actions.push(action),
                ChosenFiles::Nothing => {}
            }
        }
    }

    /// A trace that is dropped on a lone run is the passing run to compare it with.
    fn take_dropped_files(&mut self, context: &Context) {
        let dropped: Vec<PathBuf> = context
            .input(|input| input.raw.dropped_files.iter().map(|it| it.path().into()).collect());
        let is_monitor = |path: &PathBuf| path.extension().is_some_and(|end| end == "toml");
        let (monitors, mut traces): (Vec<_>, Vec<_>) = dropped.into_iter().partition(is_monitor);
        monitors.into_iter().for_each(|path| self.apply(context, Action::LoadMonitor(path)));
        if traces.is_empty() {
            return;
        }
        // The files of one drop may come a frame apart.
        let latest = &self
            .opening
            .as_ref()
            .map_or(&self.open_request, |(request, _)| request)
            .request
            .traces;
        let is_lone = latest.len() == 1
            && (self.opening.is_some() || self.app().is_some_and(|it| !it.is_pair()));
        if is_lone && traces != *latest {
            traces.insert(0, latest[0].clone());
        }
        self.open(OpenRequest { is_unordered: true, ..self.open_request.of(traces) });
    }

    fn apply(&mut self, context: &Context, action: Action) {
        if let Some(mut form) =
            Form::of(&action, self.app(), &self.open_request, &self.preferences.last_recording)
        {
            if matches!(action, Action::Command(WindowCommand::RecordAgain)) && self.has_recorded {
                form.start(&self.work, self.app());
            }
            self.form = Some(form);
            return;
        }
        let preferences = &mut self.preferences;
        match action {
            Action::Command(WindowCommand::Open) => {
                let near = self
                    .open_request
                    .request
                    .traces
                    .first()
                    .filter(|_| self.open_request.is_lasting());
                self.chooser = Some(FileChooser::new(ChooserPurpose::Traces, near.cloned()));
            }
            Action::Command(WindowCommand::Demo) => match self.open_request.of_demo() {
                Ok(open_request) => self.open(open_request),
                Err(trouble) => self.show_problem(trouble.text().into()),
            },
            Action::Command(WindowCommand::Close) => {
                self.keep_workspace();
                (self.shown, self.opening, self.problem) = (None, None, None);
            }
            Action::Command(WindowCommand::Quit) => {
                context.send_viewport_cmd(ViewportCommand::Close)
            }
            Action::Command(WindowCommand::Cancel) if self.opening.is_some() => self.opening = None,
            Action::Command(WindowCommand::Search(sought)) => {
                let is_possible = sought == Sought::Commands || self.app().is_some();
                self.palette = is_possible.then(|| SearchPalette::new(sought));
            }
            Action::Command(WindowCommand::AttSyntax) => preferences.prefers_att ^= true,
            Action::Command(WindowCommand::Theme) => {
                preferences.is_dark = Some(context.theme() == Theme::Light);
                self.restyle(context);
            }
            Action::Command(command @ (WindowCommand::Larger | WindowCommand::Smaller)) => {
                let factor =
                    if command == WindowCommand::Larger { ZOOM_STEP } else { ZOOM_STEP.recip() };
                preferences.zoom = (preferences.zoom * factor).clamp(0.5, 3.0);
                self.restyle(context);
            }
            Action::Command(WindowCommand::ResetLayout) => {
                let Preferences { zoom, centre, code_share, source_share, state_share, .. } =
                    Preferences::default();
                *preferences = Preferences {
                    zoom,
                    centre,
                    code_share,
                    source_share,
                    state_share,
                    ..preferences.clone()
                };
                self.restyle(context);
            }
            Action::CompareWith(index) => {
                let mut open_request = self.open_request.clone();
                open_request.request.options.comparison.passing = Some(index);
                self.open(open_request);
            }
            Action::Explain(run) => {
                let mut open_request =
                    OpenRequest { failing: Some(run), ..self.open_request.clone() };
                open_request.request.options.comparison.passing = None;
                self.open(open_request);
            }
            Action::Open(traces) => self.open(self.open_request.of(traces)),
            Action::OpenChanged(recorded, folder, words) => {
                self.open(self.open_request.of_changed(recorded, folder, words))
            }
            Action::Command(WindowCommand::LeaveWhatIf) => self
                .open_request
                .what_if
                .clone()
                .into_iter()
                .for_each(|(.., earlier)| self.open(*earlier)),
            action => {
                let Some((app, views)) =
                    self.shown.as_deref_mut().filter(|_| self.opening.is_none())
                else {
                    return;
                };
                if !matches!(action, Action::Command(command) if !app.can(command)) {
                    views.apply(app, preferences, action);
                }
            }
        }
    }

    fn restyle(&self, context: &Context) {
        context.set_zoom_factor(self.preferences.zoom);
        if let Some(is_dark) = self.preferences.is_dark {
            context.set_theme(if is_dark { Theme::Dark } else { Theme::Light });
        }
    }

    fn retitle(&mut self, context: &Context) {
        let parts = self.app().into_iter().flat_map(|app| {
            let run = app.run(app.active);
            run.shown.iter().map(ToString::to_string).chain([run.name()])
        });
        let title = parts.chain(["ttd".into()]).collect::<Vec<_>>().join(" - ");
        if title != self.title {
            context.send_viewport_cmd(ViewportCommand::Title(title.clone()));
            self.title = title;
        }
    }

    fn remember(&mut self, context: &Context) {
        self.preferences.size =
            (context.content_rect().size() * context.zoom_factor()).round().into();
        // The size changes at every frame of a drag, so that alone waits for the window to close.
        let is_same =
            Preferences { size: self.saved.size, ..self.preferences.clone() } == self.saved;
        if !is_same && !context.input(|input| input.pointer.any_down()) {
            self.save();
        }
        if self.last_save.elapsed() > BETWEEN_SAVES {
            self.keep_workspace();
        }
    }

    /// A layout that cannot be saved is no reason to interrupt the user.
    fn save(&mut self) {
        if let Some(path) = &self.open_request.request.preferences
            && self.preferences != self.saved
        {
            let _ = self.preferences.save(path);
        }
        self.saved = self.preferences.clone();
    }
}

impl eframe::App for Window {
    fn ui(&mut self, ui: &mut Ui, _: &mut eframe::Frame) {
        self.show(ui);
    }

    fn on_exit(&mut self, _: Option<&eframe::glow::Context>) {
        self.save();
        self.keep_workspace();
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.keep_workspace();
    }
}
