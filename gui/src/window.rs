//! The window's life: offering to open something, waiting for it, and showing it.

use std::path::PathBuf;

use egui::{CentralPanel, Context, Frame, Panel, Popup, Theme, Ui, ViewportCommand};
use ttd_debugger::task::{Task, TaskError, Work};

use crate::chooser::{ChooserPurpose, ChosenFiles, FileChooser};
use crate::command::{Sought, WindowCommand};
use crate::model::{Action, AppState};
use crate::opening::{OpenRequest, OpenedTraces, WindowRequest};
use crate::preferences::Preferences;
use crate::theme::Palette;
use crate::views::palette::SearchPalette;
use crate::views::{Controls, Views, toolbar};
use crate::{theme, welcome};

const ZOOM_STEP: f32 = 1.1;

pub struct Window {
    work: Work,
    open_request: OpenRequest,
    stage: WindowStage,
    preferences: Preferences,
    /// As they are in their file.
    saved: Preferences,
    chooser: Option<FileChooser>,
    palette: Option<SearchPalette>,
    title: String,
    was_typing: bool,
    is_busy: bool,
}

enum WindowStage {
    /// With why the last opening failed.
    Welcome(Option<String>),
    Opening(Task<OpenedTraces>),
    Working(Box<(AppState, Views)>),
}

impl Window {
    pub fn new(context: &Context, request: WindowRequest) -> Self {
        theme::install(context);
        context.options_mut(|options| options.zoom_with_keyboard = false);
        let preferences = Preferences::load(request.preferences.as_deref());
        let mut window = Self {
            work: crate::work_for(context),
            open_request: OpenRequest { request, ..OpenRequest::default() },
            stage: WindowStage::Welcome(None),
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
        self.open_request = open_request.clone();
        self.stage =
            WindowStage::Opening(self.work.start(label, move |job| open_request.open(job)));
    }

    fn app(&self) -> Option<&AppState> {
        match &self.stage {
            WindowStage::Working(working) => Some(&working.0),
            _ => None,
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
        self.draw(ui, &mut actions);
        self.take_dropped_files(&context);
        let has_acted = !actions.is_empty();
        actions.into_iter().for_each(|action| self.apply(&context, action));
        self.poll();
        self.is_busy = was_busy || has_acted || !self.work.running().is_empty();
        if has_acted {
            context.request_repaint();
        } else if self.is_busy {
            // Progress moves, and an answer may have been taken in after it was drawn.
            context.request_repaint_after_secs(if was_busy { 0.15 } else { 0.0 });
        }
        self.retitle(&context);
        self.remember(&context);
    }

    fn is_typing(&self, context: &Context) -> bool {
        let has_dialog = match &self.stage {
            WindowStage::Working(working) => working.1.has_dialog(),
            _ => false,
        };
        let has_dialog = has_dialog || self.chooser.is_some() || self.palette.is_some();
        has_dialog || context.text_edit_focused() || Popup::is_any_open(context)
    }

    fn poll(&mut self) {
        if let WindowStage::Opening(task) = &self.stage
            && let Some(outcome) = task.poll()
        {
            self.stage = match outcome {
                Ok(opened) => {
                    let app = AppState::new(&self.work, opened);
                    WindowStage::Working(Box::new((app, Views::default())))
                }
                Err(TaskError::Cancelled) => WindowStage::Welcome(None),
                Err(TaskError::Failed(message)) => WindowStage::Welcome(Some(message)),
            };
        }
        if let WindowStage::Working(working) = &mut self.stage {
            working.0.inspection.prefers_att = self.preferences.prefers_att;
            working.0.poll();
        }
    }

    fn draw(&mut self, ui: &mut Ui, actions: &mut Vec<Action>) {
        let fill = Palette::of(ui).panel;
        let bar = Panel::top("toolbar").frame(Frame::new().fill(fill).inner_margin(4));
        let controls = Controls::new(ui, self.app(), &self.preferences);
        bar.show(ui, |ui| toolbar::show(ui, &controls, actions));
        let mut wants_one_run = false;
        CentralPanel::no_frame().frame(Frame::new().fill(fill)).show(ui, |ui| {
            match &mut self.stage {
                WindowStage::Welcome(problem) => welcome::offer(ui, problem.as_deref(), actions),
                WindowStage::Opening(task) => {
                    wants_one_run = welcome::wait(ui, &task.job, !self.open_request.is_alone)
                }
                WindowStage::Working(working) => {
                    let (app, views) = &mut **working;
                    views.show(ui, app, &mut self.preferences, actions);
                    if let Some((purpose, path)) = views.wanted_file.take() {
                        self.chooser = Some(FileChooser::new(purpose, path));
                    }
                }
            }
        });
        if wants_one_run {
            self.open(OpenRequest { is_alone: true, ..self.open_request.clone() });
        }
        if let Some(mut palette) = self.palette.take() {
            let controls = Controls::new(ui, self.app(), &self.preferences);
            self.palette = palette.show(ui.ctx(), &controls, actions).then_some(palette);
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
        let is_lone = self.open_request.request.traces.len() == 1
            && (matches!(self.stage, WindowStage::Opening(_))
                || self.app().is_some_and(|it| !it.is_pair()));
        if is_lone && traces != self.open_request.request.traces {
            traces.insert(0, self.open_request.request.traces[0].clone());
        }
        self.open(OpenRequest { is_unordered: true, ..self.open_request.of(traces) });
    }

    fn apply(&mut self, context: &Context, action: Action) {
        let preferences = &mut self.preferences;
        match action {
            Action::Command(WindowCommand::Open) => {
                let near = self
                    .open_request
                    .request
                    .traces
                    .first()
                    .filter(|_| self.open_request.demo.is_none());
                self.chooser = Some(FileChooser::new(ChooserPurpose::Traces, near.cloned()));
            }
            Action::Command(WindowCommand::Demo) => match self.open_request.of_demo() {
                Ok(open_request) => self.open(open_request),
                Err(trouble) => self.stage = WindowStage::Welcome(Some(trouble.text().into())),
            },
            Action::Command(WindowCommand::Close) => self.stage = WindowStage::Welcome(None),
            Action::Command(WindowCommand::Quit) => {
                context.send_viewport_cmd(ViewportCommand::Close)
            }
            Action::Command(WindowCommand::Cancel)
                if !matches!(self.stage, WindowStage::Working(_)) =>
            {
                self.work.running().iter().for_each(|it| it.cancel())
            }
            Action::Command(WindowCommand::Search(sought)) => {
                let is_possible = sought == Sought::Commands || self.app().is_some();
                self.palette = is_possible.then(|| SearchPalette::new(sought));
            }
            Action::Command(WindowCommand::Centre(centre)) => preferences.centre = Some(centre),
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
                let Preferences { size, is_dark, prefers_att, .. } = *preferences;
                *preferences = Preferences { size, is_dark, prefers_att, ..Preferences::default() };
                self.restyle(context);
            }
            Action::CompareWith(index) => {
                let mut open_request = self.open_request.clone();
                open_request.request.options.comparison.passing = Some(index);
                self.open(open_request);
            }
            action => {
                let WindowStage::Working(working) = &mut self.stage else { return };
                let (app, views) = &mut **working;
                if !matches!(action, Action::Command(command) if !app.can(command)) {
                    views.apply(app, action);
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
    }
}
