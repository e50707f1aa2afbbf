//! One run's source: a file, with what the run did marked on it. Only the rows in view are built.

use std::ops::Range;

use egui::text::{CCursor, LayoutJob};
use egui::text_selection::LabelSelectionState;
use egui::{Popup, Rect, Sense, Stroke, Ui, pos2, vec2};
use ttd_analysis::{Place, Side};
use ttd_debugger::cursor::Move;
use ttd_debugger::moment::variables::VariableNode;
use ttd_text::counted;
use ttd_trace_format::MomentNote;

use super::follower::ScrollFollower;
use super::gutter::{BREAKPOINT_WIDTH, breakpoint_marker, brief_count, gutter, mark_cursor};
use super::keys::PaneKeys;
use super::menu_item;
use super::panes::explain;
use super::row::{PaintedRow, name_for_reader};
use super::state::value_menu;
use super::status::hint;
use super::variables::chosen_value;
use crate::command::WindowCommand;
use crate::marker::Marker;
use crate::model::run::ShownRun;
use crate::model::sources::Lookup;
use crate::model::{Action, AppState};
use crate::syntax;
use crate::syntax::Highlighter;
use crate::theme::{CHARACTER_WIDTH, CODE_FONT, NOTE_FONT, Palette, ROW_HEIGHT, SMALL_CODE_FONT};

/// The gutter, from the left: breakpoint, line number, hit count, marker, cursor.
const COUNT_WIDTH: f32 = 46.0;
const MARKERS_WIDTH: f32 = 34.0;

#[derive(Default)]
pub struct SourceView {
    follower: ScrollFollower,
    /// The file in view, and the height that it had.
    latest: (String, f32),
    /// Counts the moves of the arrow keys, which scroll as a move of the cursor does.
    key_moves: u64,
}

impl SourceView {
    pub fn show(
        &mut self,
        ui: &mut Ui,
        app: &AppState,
        run: &ShownRun,
        keys: PaneKeys,
        actions: &mut Vec<Action>,
    ) {
        let Some(shown) = &run.shown else { return explain(ui, "Replaying…") };
        let Some((file, line)) = &shown.source else {
            let module = shown.binary.as_ref().and_then(|binary| binary.module());
            let advice = match module.and_then(|it| it.missing_debug_info(shown.address)) {
                Some(cause) => format!("This code has no line information: {cause}."),
                None => "This code belongs to no line.".into(),
            };
            return explain(ui, &format!("{shown}\n\n{advice}"));
        };
        let source = match run.sources.file(shown) {
            Lookup::Found(source) => source,
            Lookup::Reading => return,
            Lookup::Missing => {
                let advice =
                    "The trace lacks this source. Give --sources OLD=NEW to say where it is.";
                return explain(ui, &format!("{}:{line}\n\n{advice}", file));
            }
        };
        if source.newer_than_binary {
            let warning =
                "  This file was saved after the program was built, so its lines may not match.";
            ui.add(
                egui::Label::new(egui::RichText::new(warning).color(Palette::of(ui).changed))
                    .truncate(),
            );
        }
        let now = (file.to_string(), ui.available_height());
        let is_elsewhere = std::mem::replace(&mut self.latest, now.clone()) != now;
        let mut row = line.saturating_sub(1) as usize;
        if let Some(next) =
            keys.row_after(Some(row), source.line_count() as usize, (now.1 / ROW_HEIGHT) as usize)
        {
            (row, self.key_moves) = (next, self.key_moves + 1);
            let source = Some((file.clone(), row as u32 + 1));
            actions
                .push(Action::Point(run.side, Place { source, function: None, ..shown.clone() }));
        }
        actions.extend(keys.enter.then(|| Action::Go(run.side, Move::NearestHit(shown.clone()))));
        keys.copy.then(|| ui.ctx().copy_text(source.line(*line).unwrap_or_default().into()));
        let wanted = (run.showings + self.key_moves, row, is_elsewhere);
        let digits = source.line_count().to_string().len().max(2);
        let numbers_end = BREAKPOINT_WIDTH + CHARACTER_WIDTH * digits as f32;
        let room = ui.available_width();
        self.follower.show(ui, wanted, source.line_count() as usize, |ui, rows| {
            let first = rows.start as u32 + 1;
            let highlighter = Highlighter::new(ui, file);
            let mut in_comment = syntax::starts_in_comment(&source, first);
            let longest = (first..=rows.end as u32).filter_map(|number| source.line(number));
            let longest = longest.map(syntax::width_of).max().unwrap_or(0);
            let gutter = numbers_end + COUNT_WIDTH + MARKERS_WIDTH;
            let width = room.max(gutter + (longest + 2) as f32 * CHARACTER_WIDTH);
            for number in first..=rows.end as u32 {
                let text = source.line(number).unwrap_or_default();
                let code = highlighter.line(ui, text, in_comment);
                in_comment = syntax::ends_in_comment(text).unwrap_or(in_comment);
                let source = Some((file.clone(), number));
                let place = Place { source, function: None, ..shown.clone() };
                SourceRow { app, run, place, number, numbers_end, width }.show(ui, code, actions);
            }
        });
    }
}

struct SourceRow<'a> {
    app: &'a AppState,
    run: &'a ShownRun,
    place: Place,
    number: u32,
    numbers_end: f32,
    width: f32,
}

impl SourceRow<'_> {
    fn show(&self, ui: &mut Ui, code: LayoutJob, actions: &mut Vec<Action>) {
        let Self { app, run, place, number, numbers_end, width } = self;
        let (palette, side) = (Palette::of(ui), run.side);
        let facts = app.compared.facts(side, place);
        let cursor = run.moment.as_ref().map(|moment| &moment.call().place.source);
        let is_cursor = cursor == Some(&place.source);
        let note = app.compared.note(side, place).filter(|_| app.divergence_here().is_some());
        let marker = facts.marker(side).filter(|_| app.is_pair());
        let changed = facts.is_changed.then_some(Marker::Changed);
        let breakpoint = breakpoint_marker(app, side, place, None);
        let markers = [marker, changed, breakpoint, is_cursor.then_some(Marker::Cursor(side))];
        let words = || {
            let hits = facts.hits.map(|hits| format!(", {}", counted(hits as usize, "hit")));
            let meanings = markers.iter().flatten().map(|it| format!(", {}", it.meaning()));
            format!("line {number}{}{}", hits.unwrap_or_default(), String::from_iter(meanings))
        };
        let (_, rect) = ui.allocate_space(vec2(*width, ROW_HEIGHT));
        let is_looked_at =
            !is_cursor && run.shown.as_ref().is_some_and(|it| it.source == place.source);
        if let Some(marker) = marker {
            ui.painter().rect_filled(rect, 0.0, palette.wash(marker.colour(palette)));
        }
        let label = || format!("{} {}: {}", side.name(), words(), code.text.trim());
        // It lies under the row, which takes the clicks.
        let selectable = ui.interact(rect, ui.scope_id().with((number, "text")), Sense::DRAG);
        let row = PaintedRow::at(
            ui,
            rect,
            ui.scope_id().with(number),
            is_looked_at || is_cursor && marker.is_none(),
            label,
        );
        let (counts_end, code_start) =
            (numbers_end + COUNT_WIDTH, numbers_end + COUNT_WIDTH + MARKERS_WIDTH);
        let has_run = facts.hits.is_some_and(|hits| hits > 0);
        let ink = if has_run { palette.text } else { palette.faint };
        row.text_before(*numbers_end, &number.to_string(), CODE_FONT, ink);
        if let Some(hits) = facts.hits.filter(|_| has_run) {
            row.text_before(
                counts_end,
                &format!("{}×", brief_count(hits)),
                egui::FontId::monospace(11.0),
                palette.faint,
            );
        }
        marker.into_iter().for_each(|marker| row.marker(counts_end + 10.0, marker));
        if is_cursor {
            mark_cursor(&row, counts_end + 25.0, side, palette);
        }
        if facts.is_changed {
            let edge = Rect::from_min_size(rect.min, vec2(2.0, ROW_HEIGHT));
            row.painter.rect_filled(edge, 0.0, palette.changed);
            // It shares its column with the cursor.
            (!is_cursor).then(|| row.marker(counts_end + 24.0, Marker::Changed));
        }
        let galley = ui.painter().layout_job(code.clone());
        let corner = pos2(rect.left() + code_start, rect.center().y - galley.size().y / 2.0);
        if let Some(columns) = facts.is_changed.then(|| self.changed_columns(&code.text)).flatten()
        {
            let [left, right] = [columns.start, columns.end]
                .map(|it| corner.x + galley.pos_from_cursor(CCursor::new(it)).left());
            let marked = Rect::from_x_y_ranges(left - 1.0..=right + 1.0, rect.y_range());
            row.painter.rect_filled(marked, 2.0, palette.changed.gamma_multiply(0.35));
            name_for_reader(ui, marked, (number, "change"), || {
                let part =
                    String::from_iter(code.text.chars().take(columns.end).skip(columns.start));
                format!("Changed in the {} run: {part}", side.name())
            });
        }
        let mut end = code_start + galley.size().x;
        LabelSelectionState::label_text_selection(
            ui,
            &selectable,
            corner,
            galley,
            palette.text,
            Stroke::NONE,
        );
        let in_view = ui.clip_rect().right() - rect.left() - 8.0;
        let is_here = |note: &&MomentNote| {
            note.source.as_ref().map(|(file, line)| (&**file, *line))
                == place.file().zip(place.line())
        };
        if let Some(note) = run.notes.iter().find(is_here) {
            row.marker(end + 22.0, Marker::Note);
            end = row.text(end + 32.0..in_view, &note.text, NOTE_FONT, palette.function);
        }
        if let Some(values) = self.values() {
            end = row.text(end + 20.0..in_view, values, SMALL_CODE_FONT, palette.side(side));
            name_for_reader(ui, rect, (number, "values"), || {
                format!("Values in the {} run at {number}: {values}", side.name())
            });
        }
        note.into_iter().for_each(|note| pill(ui, &row, end + 16.0, note, side));
        if gutter(ui, &row, breakpoint, *numbers_end, || format!("{} line {number}", side.name())) {
            actions.push(Action::ToggleBreakpoint(side, place.clone(), None));
        }
        if row.response.double_clicked() && has_run {
            actions.push(Action::Go(side, Move::NearestHit(place.clone())));
        } else if row.response.clicked() {
            actions.extend([Action::Activate(side), Action::Point(side, self.place.clone())]);
        }
        let column = row
            .response
            .hover_pos()
            .map(|at| (at.x - corner.x) / CHARACTER_WIDTH)
            .filter(|&it| it >= 0.0);
        let variable = column.and_then(|column| self.variable_at(&code.text, column as usize));
        let is_on_variable = row.response.id.with("variable");
        if row.response.secondary_clicked() {
            ui.data_mut(|data| data.insert_temp(is_on_variable, variable.is_some()));
            actions.extend([Action::Activate(side), Action::Point(side, place.clone())]);
            actions.extend(variable.map(|node| Action::Choose(chosen_value(side, node))));
        }
        Popup::context_menu(&row.response).show(|ui| {
            ui.style_mut().wrap_mode = Some(egui::TextWrapMode::Extend);
            if let Some(chosen) = app
                .chosen
                .as_ref()
                .filter(|_| ui.data(|data| data.get_temp(is_on_variable)) == Some(true))
            {
                ui.monospace(&chosen.expression);
                value_menu(ui, chosen.memory.is_some(), actions);
                ui.separator();
            }
            self.menu(ui, &code.text, actions)
        });
        if variable.is_some() || column.is_none() {
            hint(&row.response, || {
                variable
                    .map_or_else(words, |it| format!("{} = {} at the cursor", it.label, it.text))
            });
        }
    }

    /// What the line read when it last ran, if that was in this turn of its call's loop.
    fn values(&self) -> Option<&str> {
        let all = self.run.statement_values.get()?;
        all.iter()
            .find(|(line, _)| Some(line) == self.place.source.as_ref())
            .map(|(_, values)| &**values)
    }

    /// The characters from the first word that the other build's line lacks to the last.
    fn changed_columns(&self, text: &str) -> Option<Range<usize>> {
        let side = self.run.side;
        let other = self
            .app
            .run(side.other())
            .sources
            .text(&self.app.compared.replaced_line(side, &self.place)?);
        let [ours, theirs] = [text, &other].map(|it| Vec::from_iter(it.trim().chars()));
        let same = |pair: &(&char, &char)| pair.0 == pair.1;
        let mut start = ours.iter().zip(&theirs).take_while(same).count();
        let mut end = ours.len()
            - ours[start..].iter().rev().zip(theirs[start..].iter().rev()).take_while(same).count();
        let joins = |a: char, b: char| {
            a.is_alphanumeric() && b.is_alphanumeric()
                || "<>=!&|+-".contains(a) && "<>=!&|+-".contains(b)
        };
        let splits = |line: &[char], at: usize| {
            (1..line.len()).contains(&at) && joins(line[at - 1], line[at])
        };
        while splits(&ours, start) || splits(&theirs, start) {
            start -= 1;
        }
        while splits(&ours, end) {
            end += 1;
        }
        let indent = text.chars().take_while(|it| it.is_whitespace()).count();
        (start > 0 || end < ours.len()).then_some(indent + start..indent + end)
    }

    /// The selected frame's variable that is named at a column.
    fn variable_at(&self, text: &str, column: usize) -> Option<&VariableNode> {
        let is_letter = |c: char| c.is_alphanumeric() || c == '_';
        let (at, _) = text.char_indices().nth(column).filter(|(_, c)| is_letter(*c))?;
        let before = text[..at].trim_end_matches(is_letter);
        let name = text[before.len()..].split(|c| !is_letter(c)).next()?;
        let moment =
            self.run.moment.as_ref().filter(|it| it.call().place.file() == self.place.file())?;
        let is_field = before.ends_with('.') && !before.ends_with("..") || before.ends_with("->");
        moment.variables.iter().find(|it| it.label == name && !is_field)
    }

    fn menu(&self, ui: &mut Ui, text: &str, actions: &mut Vec<Action>) {
        let (side, place) = (self.run.side, || self.place.clone());
        for (label, action) in [
            ("Go to its next hit, or else its latest", Action::Go(side, Move::NearestHit(place()))),
            ("Go to its first hit", Action::Go(side, Move::FirstHit(place()))),
            ("Go to its last hit", Action::Go(side, Move::LastHit(place()))),
            ("Set or remove a breakpoint", Action::ToggleBreakpoint(side, place(), None)),
            ("Break on a condition…", Action::EditCondition(side, place())),
            ("Add to a stateful breakpoint", Action::AddEvent(place())),
        ] {
            actions.extend(ui.button(label).clicked().then_some(action));
        }
        for command in [WindowCommand::Hits, WindowCommand::Flip] {
            actions.extend(menu_item(ui, command, true));
        }
        if ui.button("Copy the line").clicked() {
            ui.ctx().copy_text(text.into());
        }
    }
}

/// A few words after a line. The sentence at the top says the same, so they need not fit.
fn pill(ui: &Ui, row: &PaintedRow, x: f32, note: &str, side: Side) {
    let palette = Palette::of(ui);
    let galley = row.painter.layout_no_wrap(note.into(), NOTE_FONT, palette.page);
    let corner = pos2(row.rect.left() + x, row.rect.center().y - galley.size().y / 2.0);
    let text = Rect::from_min_size(corner, galley.size());
    if text.right() + 14.0 <= ui.clip_rect().right() {
        row.painter.rect_filled(text.expand2(vec2(7.0, 0.0)), 8.0, palette.side(side));
        row.painter.galley(corner, galley, palette.page);
    }
}
