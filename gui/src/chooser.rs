//! A dialog for choosing files. The desktop's own would need a portal or a toolkit, which a
//! container or a remote display often lacks.

use std::path::{Path, PathBuf};

use egui::{Button, Context, Grid, Id, Key, Modal, ScrollArea, TextEdit, Ui};
use ttd_debugger::task::{Fetch, Work};

use crate::model::Action;
use crate::theme::{INSET, NOTE_FONT, Palette, ROW_HEIGHT};
use crate::views::row::PaintedRow;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChooserPurpose {
    Traces,
    LoadMonitor,
    SaveMonitor,
}

pub enum ChosenFiles {
    Traces(Vec<PathBuf>),
    Act(Action),
    Nothing,
}

pub struct FileChooser {
    purpose: ChooserPurpose,
    folder: PathBuf,
    /// Folders first. Each with whether it is a file.
    listing: Fetch<Vec<(bool, String)>>,
    /// Paths, from the folder. Traces have one for the failing run and one for the passing run.
    fields: Vec<String>,
    /// The field that a click fills.
    next: usize,
    is_new: bool,
}

fn list(folder: &Path, ending: &str) -> std::io::Result<Vec<(bool, String)>> {
    let entries = folder.read_dir()?.flatten();
    let entries =
        entries.filter_map(|it| Some((!it.path().is_dir(), it.file_name().into_string().ok()?)));
    let mut entries: Vec<_> = entries
        .filter(|(is_file, name)| !name.starts_with('.') && (!is_file || name.ends_with(ending)))
        .collect();
    entries.extend(folder.parent().map(|_| (false, "..".into())));
    entries.sort();
    Ok(entries)
}

impl FileChooser {
    /// It begins in the folder of `near`.
    pub fn new(purpose: ChooserPurpose, near: Option<PathBuf>) -> Self {
        let near = near.and_then(|path| std::path::absolute(path).ok());
        let folder = near.as_deref().and_then(Path::parent).map(Path::to_owned);
        let folder = folder.or_else(|| std::env::current_dir().ok()).unwrap_or("/".into());
        let name = near.as_deref().and_then(Path::file_name).and_then(|name| name.to_str());
        let fields = match purpose {
            ChooserPurpose::Traces => vec![String::new(); 2],
            ChooserPurpose::LoadMonitor => vec![String::new()],
            ChooserPurpose::SaveMonitor => vec![name.unwrap_or("monitor.toml").into()],
        };
        Self { purpose, folder, listing: Fetch::Unasked, fields, next: 0, is_new: true }
    }

    pub fn show(&mut self, context: &Context, work: &Work) -> Option<ChosenFiles> {
        self.listing.ask_once(|| {
            let ending = if self.purpose == ChooserPurpose::Traces { ".ttd" } else { ".toml" };
            let folder = self.folder.clone();
            work.start("Reading the folder", move |_| Ok(list(&folder, ending)?))
        });
        self.listing.poll();
        let modal = Modal::new(Id::unique("chooser")).show(context, |ui| {
            ui.set_width(560.0);
            ui.heading(match self.purpose {
                ChooserPurpose::Traces => "Open traces",
                ChooserPurpose::LoadMonitor => "Load a stateful breakpoint",
                ChooserPurpose::SaveMonitor => "Save the stateful breakpoint",
            });
            ui.weak(self.folder.to_string_lossy());
            egui::Frame::new().fill(Palette::of(ui).page).show(ui, |ui| self.files(ui));
            self.footer(ui)
        });
        let should_close = modal.should_close();
        modal.inner.or(should_close.then_some(ChosenFiles::Nothing))
    }

    fn files(&mut self, ui: &mut Ui) {
        let (palette, entries) = (Palette::of(ui), self.listing.get().cloned().unwrap_or_default());
        self.listing
            .placeholder()
            .into_iter()
            .for_each(|placeholder| _ = ui.weak(placeholder.text));
        ui.spacing_mut().item_spacing.y = 0.0;
        let area =
            ScrollArea::vertical().max_height(260.0).min_scrolled_height(260.0).auto_shrink(false);
        area.show_rows(ui, ROW_HEIGHT, entries.len(), |ui, range| {
            for (is_file, name) in &entries[range] {
                let label = format!("{}{}", name, if *is_file { "" } else { "/" });
                let row = PaintedRow::new(ui, self.fields.contains(name), || label.clone());
                row.text(
                    INSET..,
                    &label,
                    NOTE_FONT,
                    if *is_file { palette.text } else { palette.faint },
                );
                if row.response.clicked() && *is_file {
                    self.fields[self.next].clone_from(name);
                    self.next = (self.next + 1) % self.fields.len();
                } else if row.response.clicked() {
                    self.enter(name);
                }
            }
        });
    }

    fn enter(&mut self, name: &str) {
        if self.purpose == ChooserPurpose::Traces {
            for field in self.fields.iter_mut().filter(|field| !field.is_empty()) {
                *field = self.folder.join(&field).to_string_lossy().into();
            }
        }
        if name == ".." {
            _ = self.folder.pop()
        } else {
            self.folder.push(name)
        }
        self.listing = Fetch::Unasked;
    }

    fn footer(&mut self, ui: &mut Ui) -> Option<ChosenFiles> {
        let captions: &[_] = match self.purpose {
            ChooserPurpose::Traces => &[
                ("Failing run", "a trace, runs.ttd:3, or a folder of traces"),
                ("Passing run", "leave empty to debug one run"),
            ],
            _ => &[("File", "")],
        };
        let mut is_entered = false;
        Grid::new("fields").num_columns(2).show(ui, |ui| {
            for (index, (field, (caption, hint))) in
                self.fields.iter_mut().zip(captions).enumerate()
            {
                let caption = ui.label(*caption);
                let edit =
                    TextEdit::singleline(field).hint_text(*hint).desired_width(f32::INFINITY);
                let edit = ui.add(edit).labelled_by(caption.id);
                if std::mem::take(&mut self.is_new) {
                    edit.request_focus();
                }
                self.next = if edit.gained_focus() { index } else { self.next };
                is_entered |= edit.lost_focus() && ui.input(|input| input.key_pressed(Key::Enter));
                ui.end_row();
            }
        });
        let named = self.fields.iter().map(|field| field.trim()).filter(|field| !field.is_empty());
        let paths: Vec<PathBuf> = named.map(|field| self.folder.join(typed_path(field))).collect();
        let is_taken =
            self.purpose == ChooserPurpose::SaveMonitor && paths.iter().any(|path| path.exists());
        let verb = match self.purpose {
            ChooserPurpose::SaveMonitor if is_taken => "Replace that file",
            ChooserPurpose::SaveMonitor => "Save",
            ChooserPurpose::Traces if paths.len() > 1 => "Compare",
            _ => "Open",
        };
        let buttons = ui.horizontal(|ui| {
            (
                ui.add_enabled(!paths.is_empty(), Button::new(verb)).clicked(),
                ui.button("Cancel").clicked(),
            )
        });
        let (is_clicked, is_cancelled) = buttons.inner;
        let first = paths.first().cloned().filter(|_| is_clicked || is_entered && !is_taken);
        let choice = first.map(|first| match self.purpose {
            ChooserPurpose::Traces => ChosenFiles::Traces(paths),
            ChooserPurpose::LoadMonitor => ChosenFiles::Act(Action::LoadMonitor(first)),
            ChooserPurpose::SaveMonitor => ChosenFiles::Act(Action::SaveMonitor(first)),
        });
        choice.or(is_cancelled.then_some(ChosenFiles::Nothing))
    }
}

/// `~/` stands for the home folder.
pub fn typed_path(text: &str) -> PathBuf {
    let at_home = text.strip_prefix("~/").zip(std::env::home_dir());
    at_home.map_or_else(|| text.into(), |(rest, home)| home.join(rest))
}
