//! Lists of moments in one run.

use ttd_analysis::Side;
use ttd_debugger::cursor::Move;
use ttd_debugger::task::Placeholder;
use ttd_text::counted;
use ttd_trace_format::{Position, Stream};

use super::{List, ListEntry, WHY};
use crate::marker::Marker;
use crate::model::{Action, AppState};

/// The last of some things in order of time that the cursor has reached.
pub fn reached<T>(
    app: &AppState,
    side: Side,
    all: &[T],
    at: impl Fn(&T) -> Position,
) -> Option<usize> {
    let cursor = app.run(side).heading_for()?;
    all.partition_point(|it| at(it) <= cursor).checked_sub(1)
}

/// Which run a list is about, and how much of it is missing.
fn caption(app: &AppState, side: Side, limit: Option<String>) -> Option<String> {
    (app.is_pair() || limit.is_some())
        .then(|| format!("{}{}", app.title_of(side), limit.unwrap_or_default()))
}

pub struct OutputList;

impl List for OutputList {
    fn title(&self) -> &'static str {
        "Output"
    }

    fn prepare(&self, app: &mut AppState) {
        app.runs.iter_mut().for_each(|run| run.ask_for_output());
    }

    fn sides(&self, app: &AppState) -> Vec<Side> {
        app.runs.iter().map(|run| run.side).collect()
    }

    fn caption(&self, app: &AppState, side: Side) -> Option<String> {
        let cut = app.run(side).output_lines.get().filter(|it| it.is_cut_short);
        caption(app, side, cut.map(|it| format!(": the first {}", counted(it.lines.len(), "line"))))
    }

    fn length(&self, app: &AppState, side: Side) -> Result<usize, Placeholder> {
        app.run(side).output_lines.answer().map(|it| it.lines.len())
    }

    fn when_empty(&self) -> &'static str {
        "This run wrote nothing."
    }

    fn entry(&self, app: &AppState, side: Side, index: usize) -> Option<ListEntry> {
        let line_of =
            |side: Side| Some(app.runs.get(side as usize)?.output_lines.get()?.lines.get(index));
        let line = line_of(side)??;
        let writer = app
            .run(side)
            .process_of(line.position.image)
            .filter(|_| app.run(side).processes.len() > 1);
        let differs =
            line_of(side.other()).is_some_and(|other| other.is_none_or(|it| it.text != line.text));
        Some(ListEntry {
            marker: differs.then_some(Marker::Only(side)),
            lead: writer.map(|it| it.number.to_string()).unwrap_or_default(),
            text: line.text.clone(),
            detail: if line.stream == Stream::Error { "stderr".into() } else { String::new() },
            click: Some(Action::Go(side, Move::Output(line.clone()))),
            ..ListEntry::default()
        })
    }
}

pub struct SystemCalls;

impl List for SystemCalls {
    fn title(&self) -> &'static str {
        "System calls"
    }

    fn caption(&self, app: &AppState, side: Side) -> Option<String> {
        let omitted = app.run(side).journal.get().map(|it| it.omitted).filter(|&count| count > 0);
        caption(
            app,
            side,
            omitted.map(|count| format!(", without the last {}", counted(count, "call"))),
        )
    }

    fn length(&self, app: &AppState, side: Side) -> Result<usize, Placeholder> {
        app.run(side).journal.answer().map(|it| it.calls.len())
    }

    fn when_empty(&self) -> &'static str {
        "This process made no system calls."
    }

    fn entry(&self, app: &AppState, side: Side, index: usize) -> Option<ListEntry> {
        let (position, text) = app.run(side).journal.get()?.calls.get(index)?;
        let click = Some(Action::Go(side, Move::Seek(*position, None)));
        Some(ListEntry { text: text.clone(), click, ..ListEntry::default() })
    }

    fn current(&self, app: &AppState, side: Side) -> Option<usize> {
        reached(app, side, &app.run(side).journal.get()?.calls, |(position, _)| *position)
    }
}

pub struct Why;

impl List for Why {
    fn title(&self) -> &'static str {
        WHY
    }

    fn caption(&self, app: &AppState, _: Side) -> Option<String> {
        Some(app.why.as_ref()?.1.get()?.question.clone())
    }

    fn length(&self, app: &AppState, _: Side) -> Result<usize, Placeholder> {
        let advice = "Click a value and then \"Why?\" to see where it came from. With no value \
                      chosen, it tells what led to this moment.";
        app.why.as_ref().ok_or(advice)?.1.answer().map(|chain| chain.links.len())
    }

    fn when_empty(&self) -> &'static str {
        "Nothing in this process wrote it."
    }

    fn is_tall(&self, _: &AppState) -> bool {
        true
    }

    fn entry(&self, app: &AppState, _: Side, index: usize) -> Option<ListEntry> {
        let (quantity, answer) = app.why.as_ref()?;
        let link = answer.get()?.links.get(index)?;
        Some(ListEntry {
            text: link.text.clone(),
            detail: link.detail.clone(),
            click: link
                .position
                .map(|position| Action::Go(quantity.side, Move::Seek(position, None))),
            ..ListEntry::default()
        })
    }
}

pub struct Notes;

impl List for Notes {
    fn title(&self) -> &'static str {
        "Notes"
    }

    fn caption(&self, app: &AppState, side: Side) -> Option<String> {
        caption(app, side, None)
    }

    fn length(&self, app: &AppState, side: Side) -> Result<usize, Placeholder> {
        Ok(app.run(side).notes.len())
    }

    fn when_empty(&self) -> &'static str {
        "Ctrl+N adds a note on this moment, and Ctrl+B a bookmark. They are kept in the trace."
    }

    fn is_tall(&self, _: &AppState) -> bool {
        true
    }

    fn entry(&self, app: &AppState, side: Side, index: usize) -> Option<ListEntry> {
        let note = app.run(side).notes.get(index)?;
        let line = note
            .source
            .as_ref()
            .map(|(file, line)| format!("{}:{line}", ttd_symbols::file_name(file)));
        let place = line
            .into_iter()
            .chain(note.function.clone())
            .chain(app.run(side).process_name(note.image));
        Some(ListEntry {
            marker: Some(Marker::Note),
            text: if note.text.is_empty() { "Bookmark".into() } else { note.text.clone() },
            detail: Vec::from_iter(place).join(" in "),
            click: Some(Action::Go(side, Move::Seek(note.position(), None))),
            menu: vec![("Remove", Action::RemoveNote(side, index))],
            removal: Some(Action::RemoveNote(side, index)),
            ..ListEntry::default()
        })
    }
}
