//! One field that finds commands, files, functions and text, or goes to a moment.

use egui::{Align2, Context, Id, Key, Modal, Modifiers, ScrollArea, TextEdit, Ui, vec2};
use ttd_analysis::Place;
use ttd_debugger::cursor::Move;
use ttd_debugger::task::Fetch;
use ttd_replayer::recording::{FoundPlace, closeness};
use ttd_replayer::session::When;

use super::Controls;
use super::row::PaintedRow;
use crate::command;
use crate::command::Sought;
use crate::model::{Action, AppState};
use crate::theme::{INSET, NOTE_FONT, Palette, ROW_HEIGHT, SMALL_CODE_FONT};

const VISIBLE_ROWS: usize = 16;
const KINDS: [(Sought, &str, &str); 5] = [
    (Sought::Commands, "Commands", "Part of a command's name"),
    (Sought::Files, "Files", "Part of a path, and perhaps :LINE"),
    (Sought::Functions, "Functions", "Part of a function's name"),
    (Sought::Text, "Text", "Text in the program's sources"),
    (Sought::Moment, "Moment", "start, end, failure, main.c:12#3, parse#last or a position"),
];

pub struct SearchPalette {
    sought: Sought,
    query: String,
    /// What `found` answers.
    asked: Option<(Sought, String)>,
    found: Fetch<Vec<PaletteItem>>,
    /// The last answer stays in view until the next has come.
    items: Vec<PaletteItem>,
    selected: usize,
    /// Enter was pressed, perhaps before the answer came.
    is_accepted: bool,
}

struct PaletteItem {
    text: String,
    detail: String,
    action: Action,
}

impl SearchPalette {
    pub fn new(sought: Sought) -> Self {
        let (query, asked, found, items) = Default::default();
        Self { sought, query, asked, found, items, selected: 0, is_accepted: false }
    }

    /// False once it has closed.
    pub fn show(
        &mut self,
        context: &Context,
        controls: &Controls<'_>,
        actions: &mut Vec<Action>,
    ) -> bool {
        let id = Id::unique("palette");
        let area = Modal::default_area(id).anchor(Align2::CENTER_TOP, vec2(0.0, 60.0));
        let modal = Modal::new(id).area(area).show(context, |ui| {
            ui.set_width(640.0f32.min(context.content_rect().width() - 40.0));
            let pressed =
                |key| ui.input_mut(|input| input.count_and_consume_key(Modifiers::NONE, key));
            let (down, up) = (pressed(Key::ArrowDown), pressed(Key::ArrowUp));
            self.is_accepted |= pressed(Key::Enter) > 0;
            self.field(ui, controls);
            self.search(context, controls);
            self.selected =
                (self.selected + down).saturating_sub(up).min(self.items.len().saturating_sub(1));
            self.list(ui, down + up > 0);
        });
        if self.is_accepted && !matches!(self.found, Fetch::Waiting(_)) {
            self.is_accepted = false;
            if let Some(item) = self.items.get(self.selected) {
                actions.push(item.action.clone());
                return false;
            }
        }
        !modal.should_close()
    }

    fn field(&mut self, ui: &mut Ui, controls: &Controls<'_>) {
        ui.horizontal(|ui| {
            for (kind, name, _) in KINDS.into_iter().take(controls.app.map_or(1, |_| KINDS.len())) {
                let key = command::WindowCommand::Search(kind).key(ui.ctx());
                ui.selectable_value(&mut self.sought, kind, name).on_hover_text(key);
            }
        });
        let hint = KINDS.iter().find(|(kind, ..)| *kind == self.sought).map_or("", |it| it.2);
        let edit =
            TextEdit::singleline(&mut self.query).hint_text(hint).desired_width(f32::INFINITY);
        let id = Id::unique("query");
        ui.memory_mut(|memory| {
            if !memory.has_focus(id) {
                memory.request_focus(id);
            }
        });
        ui.add(edit.id(id).margin(6)).accessible_name("Search");
    }

    fn search(&mut self, context: &Context, controls: &Controls<'_>) {
        let question = (self.sought, self.query.trim().to_owned());
        if self.asked.replace(question.clone()).as_ref() != Some(&question) {
            self.selected = 0;
            self.found = match (question.0, controls.app) {
                (Sought::Commands, _) | (_, None) => {
                    Fetch::Ready(commands(context, controls, &question.1))
                }
                (Sought::Text | Sought::Moment, _) if question.1.is_empty() => {
                    Fetch::Ready(Vec::new())
                }
                (Sought::Moment, Some(app)) => moment(app, &question.1),
                (sought, Some(app)) => in_code(app, sought, question.1),
            };
        }
        self.found.poll();
        match std::mem::take(&mut self.found) {
            Fetch::Ready(items) => self.items = items,
            Fetch::Failed(trouble) => {
                (self.items, self.found) = (Vec::new(), Fetch::Failed(trouble))
            }
            other => self.found = other,
        }
    }

    fn list(&mut self, ui: &mut Ui, has_moved: bool) {
        let palette = Palette::of(ui);
        if self.items.is_empty() {
            let nothing = if self.query.trim().is_empty() { "" } else { "Nothing matches." };
            ui.weak(self.found.placeholder().unwrap_or(nothing.into()).text);
            return;
        }
        ui.spacing_mut().item_spacing.y = 0.0;
        let height = ROW_HEIGHT * self.items.len().min(VISIBLE_ROWS) as f32;
        let mut area = ScrollArea::vertical().max_height(height).min_scrolled_height(height);
        if has_moved || self.selected == 0 && matches!(self.found, Fetch::Waiting(_)) {
            area = area.vertical_scroll_offset(
                ROW_HEIGHT * (self.selected + 2).saturating_sub(VISIBLE_ROWS) as f32,
            );
        }
        let font = if self.sought == Sought::Commands { NOTE_FONT } else { SMALL_CODE_FONT };
        area.show_rows(ui, ROW_HEIGHT, self.items.len(), |ui, range| {
            for (index, PaletteItem { text, detail, .. }) in
                self.items.iter().enumerate().take(range.end).skip(range.start)
            {
                let row = PaintedRow::new(ui, index == self.selected, || {
                    format!("Found {text} {detail}")
                });
                let end = row.text_before(
                    row.rect.width() - 2.0 * INSET,
                    detail,
                    font.clone(),
                    palette.faint,
                );
                row.text(INSET..end - INSET, text, font.clone(), palette.text);
                if row.response.clicked() {
                    (self.selected, self.is_accepted) = (index, true);
                }
            }
        });
    }
}

fn commands(context: &Context, controls: &Controls<'_>, query: &str) -> Vec<PaletteItem> {
    let possible = command::entries().filter(|entry| controls.can(entry.command));
    let mut found: Vec<_> =
        possible.filter_map(|entry| Some((closeness(query, entry.label)?, entry))).collect();
    if !query.is_empty() {
        found.sort_by_key(|(closeness, _)| *closeness);
    }
    let items = found.into_iter().map(|(_, entry)| PaletteItem {
        text: entry.label.into(),
        detail: entry.command.key(context),
        action: Action::Command(entry.command),
    });
    items.collect()
}

fn moment(app: &AppState, query: &str) -> Fetch<Vec<PaletteItem>> {
    match query.parse::<When>() {
        Ok(when) => Fetch::Ready(vec![PaletteItem {
            text: format!("Go to {query}"),
            detail: app.run(app.active).name(),
            action: Action::Go(app.active, Move::Visit(when)),
        }]),
        Err(advice) => Fetch::Failed(ttd_debugger::task::TaskError::failed(advice)),
    }
}

fn in_code(app: &AppState, sought: Sought, query: String) -> Fetch<Vec<PaletteItem>> {
    let (side, run) = (app.active, app.run(app.active));
    let (finder, near) = (run.finder.clone(), run.shown.clone());
    Fetch::Waiting(app.work.start("Searching", move |_| {
        let numbered =
            query.rsplit_once(':').and_then(|(path, line)| Some((path, line.parse().ok()?)));
        let (path, line) = numbered.filter(|_| sought == Sought::Files).unzip();
        let spots = match sought {
            Sought::Files => finder.files(path.unwrap_or(&query)),
            Sought::Functions => finder.functions(&query),
            _ => finder.lines(&query, near.as_ref().and_then(Place::file)),
        };
        let items = spots.into_iter().map(|FoundPlace { binary, source, address, text }| {
            let source = source.map(|(file, first)| (file, line.unwrap_or(first)));
            let place =
                Place { source, function: None, binary: Some(binary), address, is_changed: false };
            let (name, text) = (place.to_string(), text.replace('\t', " "));
            let action = match place.source {
                Some(_) => Action::Look(side, place),
                None => Action::Go(side, Move::FirstHit(place)),
            };
            if sought != Sought::Files {
                return PaletteItem { text, detail: name, action };
            }
            const FOLDER: usize = 50;
            let (folder, file) = text.rsplit_once('/').unwrap_or(("", &text));
            let cut = folder.floor_char_boundary(folder.len().saturating_sub(FOLDER));
            let detail = format!("{}{}", if cut > 0 { "…" } else { "" }, &folder[cut..]);
            PaletteItem { text: file.into(), detail, action }
        });
        Ok(items.collect())
    }))
}
