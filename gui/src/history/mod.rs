//! The window of `ttd history gui`: the progress graph of one history or several, and the edit and
//! results of the save that is chosen in it.

mod comparing;
mod graph;
mod lists;
mod save;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use egui::{CentralPanel, Context, Frame, Key, Modifiers, Panel, RichText, TextEdit, Theme, Ui};
use ttd_debugger::fault::comparable_faults;
use ttd_history::{Fault, SaveId, SaveTimeline, Score, Store};

use crate::theme::{self, Palette};
use comparing::Comparing;
use graph::ProgressGraph;
use save::SaveView;

/// How often the files are looked at, since `ttd watch` may be adding to them.
const REFRESH: Duration = Duration::from_secs(1);

/// Returns when the window is closed. `ttd` is the program that compares two saves.
pub fn open(stores: Vec<Store>, ttd: PathBuf) -> Result<(), crate::Error> {
    crate::display::run([1280.0, 800.0], |context| HistoryWindow::new(context, stores, ttd))
}

struct ShownHistory {
    name: String,
    store: Store,
    timeline: SaveTimeline,
    scores: Result<Vec<Score>, ttd_history::Error>,
}

impl ShownHistory {
    fn new(store: Store) -> Self {
        let timeline = SaveTimeline::of(&store);
        let (name, scores) = (store.name().to_string(), Score::all(&store, &timeline));
        Self { name, store, timeline, scores }
    }

    /// Where the latest fault that is still there came in, or else the latest save.
    fn first_choice(&self) -> SaveId {
        let open = self.timeline.faults.iter().rfind(|fault| fault.removed.is_none());
        open.map(|fault| fault.first).or(self.timeline.saves.last().map(|s| s.id)).unwrap_or(0)
    }

    fn comparable(&self, id: SaveId) -> impl Iterator<Item = &Fault> {
        comparable_faults(&self.timeline.faults, id)
    }
}

/// A history, by its index, and one of its saves.
#[derive(Clone, Copy, PartialEq)]
struct ChosenSave {
    history: usize,
    save: SaveId,
}

enum HistoryAction {
    Choose(ChosenSave),
    /// A fault of the chosen history, by its number.
    Compare(usize),
    Open(PathBuf),
    Export(PathBuf),
    Close(usize),
}

pub struct HistoryWindow {
    ttd: PathBuf,
    /// Never empty.
    histories: Vec<ShownHistory>,
    choice: ChosenSave,
    graph: ProgressGraph,
    save: Option<SaveView>,
    comparing: Option<Comparing>,
    typed_path: String,
    /// What came of the last opening or export.
    message: Option<Result<String, String>>,
    refreshed: Instant,
    title: String,
}

impl HistoryWindow {
    /// There must be a store at least.
    pub fn new(context: &Context, stores: Vec<Store>, ttd: PathBuf) -> Self {
        theme::install(context);
        let histories: Vec<ShownHistory> = stores.into_iter().map(ShownHistory::new).collect();
        Self {
            ttd,
            choice: ChosenSave { history: 0, save: histories[0].first_choice() },
            histories,
            graph: ProgressGraph::default(),
            save: None,
            comparing: None,
            typed_path: String::new(),
            message: None,
            refreshed: Instant::now(),
            title: String::new(),
        }
    }

    pub fn show(&mut self, ui: &mut Ui) {
        let context = ui.ctx().clone();
        self.refresh();
        self.comparing.iter_mut().for_each(Comparing::poll);
        let mut actions = self.input(&context);
        self.draw(ui, &mut actions);
        for action in actions {
            self.apply(&context, action);
            context.request_repaint();
        }
        let name = &self.histories[self.choice.history].name;
        let title = format!("save {} - {name} - ttd history", self.choice.save);
        if title != self.title {
            context.send_viewport_cmd(egui::ViewportCommand::Title(title.clone()));
            self.title = title;
        }
        context.request_repaint_after(REFRESH);
    }

    fn refresh(&mut self) {
        if self.refreshed.elapsed() < REFRESH {
            return;
        }
        self.refreshed = Instant::now();
        for index in 0..self.histories.len() {
            match self.histories[index].store.refresh() {
                Ok(false) => continue,
                Ok(true) => {}
                Err(error) => {
                    self.message = Some(Err(error.to_string()));
                    continue;
                }
            }
            let ShownHistory { store, timeline, .. } = self.histories.remove(index);
            let history = ShownHistory::new(store);
            if index == self.choice.history {
                // One who is looking at the latest save follows the new ones.
                let latest =
                    |timeline: &SaveTimeline| timeline.saves.last().map_or(0, |save| save.id);
                let is_gone = history.store.snapshot(self.choice.save).is_err();
                if is_gone || self.choice.save == latest(&timeline) {
                    self.choice.save = latest(&history.timeline);
                }
                self.save = None;
            }
            self.histories.insert(index, history);
        }
    }

    fn input(&self, context: &Context) -> Vec<HistoryAction> {
        let dropped = |input: &egui::InputState| {
            input
                .raw
                .dropped_files
                .iter()
                .map(|file| HistoryAction::Open(file.path().into()))
                .collect()
        };
        let mut actions: Vec<HistoryAction> = context.input(dropped);
        let pressed = |modifiers, key| context.input_mut(|input| input.consume_key(modifiers, key));
        if pressed(Modifiers::COMMAND, Key::Q) {
            context.send_viewport_cmd(egui::ViewportCommand::Close);
        }
        if context.memory(|memory| memory.focused().is_some()) {
            return actions;
        }
        let history = &self.histories[self.choice.history];
        let (mut ids, id) = (history.timeline.saves.iter().map(|save| save.id), self.choice.save);
        let keys = [Key::ArrowLeft, Key::ArrowRight, Key::Home, Key::End, Key::Enter, Key::T];
        let save = match keys.into_iter().find(|&key| pressed(Modifiers::NONE, key)) {
            Some(Key::ArrowLeft) => ids.rfind(|&other| other < id),
            Some(Key::ArrowRight) => ids.find(|&other| other > id),
            Some(Key::Home) => ids.next(),
            Some(Key::End) => ids.next_back(),
            Some(Key::Enter) => {
                actions.extend(
                    history.comparable(id).next().map(|f| HistoryAction::Compare(f.number)),
                );
                None
            }
            Some(_) => {
                switch_theme(context);
                None
            }
            None => None,
        };
        actions.extend(save.map(|save| HistoryAction::Choose(ChosenSave { save, ..self.choice })));
        actions
    }

    fn draw(&mut self, ui: &mut Ui, actions: &mut Vec<HistoryAction>) {
        let palette = Palette::of(ui);
        let frame = |fill| Frame::new().fill(fill).inner_margin(8);
        let (width, height) = (ui.available_width(), ui.available_height());
        Panel::top("bar").frame(frame(palette.panel)).show(ui, |ui| self.bar(ui, actions));
        let (histories, choice) = (&self.histories, self.choice);
        let side = Panel::right("lists").frame(frame(palette.panel)).resizable(true);
        side.default_size((width * 0.29).max(340.0))
            .size_range(200.0..=(width * 0.4).max(200.0))
            .show(ui, |ui| lists::show(ui, histories, choice, actions));
        let upper = Panel::top("graph").frame(frame(palette.page)).resizable(true);
        upper
            .default_size(height * 0.4)
            .size_range(140.0..=(height - 280.0).max(140.0))
            .show(ui, |ui| self.graph.show(ui, histories, choice, actions));
        let history = &histories[choice.history];
        self.save.take_if(|view| view.choice != choice);
        let view = self.save.get_or_insert_with(|| SaveView::new(history, choice));
        CentralPanel::no_frame()
            .frame(frame(palette.panel))
            .show(ui, |ui| view.show(ui, history, self.comparing.as_ref(), actions));
    }

    fn bar(&mut self, ui: &mut Ui, actions: &mut Vec<HistoryAction>) {
        let palette = Palette::of(ui);
        ui.horizontal(|ui| {
            let label = ui.label("Path");
            let field = TextEdit::singleline(&mut self.typed_path).desired_width(260.0);
            ui.add(field.hint_text("a project's folder, or NAME.ttdh")).labelled_by(label.id);
            let path = PathBuf::from(self.typed_path.trim());
            ui.add_enabled_ui(path != Path::new(""), |ui| {
                if ui.button("Open").on_hover_text("Add that history; or drop it here").clicked() {
                    actions.push(HistoryAction::Open(path.clone()));
                }
                if ui.button("Export").on_hover_text("Write the chosen history there").clicked() {
                    actions.push(HistoryAction::Export(path));
                }
            });
            if ui.button("Theme").on_hover_text("Light or dark (T)").clicked() {
                switch_theme(ui.ctx());
            }
            if let Some(message) = &self.message {
                let colour = if message.is_ok() { palette.faint } else { palette.alarm };
                let (Ok(text) | Err(text)) = message;
                ui.add(egui::Label::new(RichText::new(text).color(colour)).truncate());
            }
        });
    }

    fn apply(&mut self, context: &Context, action: HistoryAction) {
        let store = &self.histories[self.choice.history].store;
        match action {
            HistoryAction::Choose(choice) => self.choice = choice,
            HistoryAction::Compare(fault) => {
                if let Some(project) = store.project()
                    && !self.comparing.as_ref().is_some_and(Comparing::is_busy)
                {
                    self.comparing = Some(Comparing::start(context, &self.ttd, project, fault));
                }
            }
            HistoryAction::Export(path) => {
                let done = format!("Wrote {}, with every version of its files", path.display());
                let done = |exported: ttd_history::Exported| match exported.describe_omissions() {
                    Some(omissions) => {
                        format!("{done}; {omissions}")
                    }
                    None => done,
                };
                self.message = Some(store.export(&path).map(done).map_err(|e| e.to_string()));
            }
            HistoryAction::Open(path) => match Store::open(&path) {
                Ok(store) => {
                    self.message = store.warning().map(Err);
                    self.histories.retain(|open| open.store.place() != store.place());
                    self.histories.push(ShownHistory::new(store));
                    self.choose_history(self.histories.len() - 1);
                }
                Err(error) => self.message = Some(Err(error.to_string())),
            },
            HistoryAction::Close(index) => {
                self.histories.remove(index);
                self.choose_history(0);
            }
        }
    }

    fn choose_history(&mut self, history: usize) {
        self.choice = ChosenSave { history, save: self.histories[history].first_choice() };
        self.save = None;
    }
}

fn switch_theme(context: &Context) {
    context.set_theme(if context.theme() == Theme::Dark { Theme::Light } else { Theme::Dark });
}

impl eframe::App for HistoryWindow {
    fn ui(&mut self, ui: &mut Ui, _: &mut eframe::Frame) {
        self.show(ui);
    }
}
