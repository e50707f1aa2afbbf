//! The tree of calls, read one level at a time. Calls that the alignment matches share a row.

use std::sync::Arc;

use ttd_analysis::{Diagnosis, Side};
use ttd_debugger::cursor::Cursor;
use ttd_debugger::task::{Fetch, Placeholder};
use ttd_replayer::session::{Session, SessionError, TreeCall};
use ttd_symbols::Format;
use ttd_trace_format::Position;

use super::AppState;
use super::run::ShownRun;

/// Under one call.
pub const MOST_CALLS: usize = 500;

#[derive(Clone)]
pub struct ListedCall {
    pub position: Position,
    /// As in `price(count = 10) = 500`.
    pub text: String,
    /// That of its first statement in the alignment.
    row: Option<u64>,
}

pub struct CallRow {
    pub depth: usize,
    /// By side. With neither, it stands for the calls that were left out.
    pub calls: [Option<ListedCall>; 2],
    pub is_open: bool,
}

/// A call and then those that it made, and whether there were more.
type Level = (Vec<ListedCall>, bool);

#[derive(Default)]
pub struct CallList {
    pub rows: Vec<CallRow>,
    /// The row whose calls are being read, or `None` for the first; and by side, those calls.
    reading: Option<(Option<usize>, [Fetch<Level>; 2])>,
}

enum CallChoice {
    /// The outermost own call at the cursor.
    Outermost(Cursor),
    Selected(Cursor),
    At(Position),
}

fn describe(call: &TreeCall, is_known_to_end: bool) -> String {
    let arguments = call.arguments.iter().map(|(name, value)| format!("{name} = {}", value.text));
    let result = match &call.result {
        Some(result) => format!(" = {}", result.text),
        None if !call.has_returned && is_known_to_end => ", which did not return".into(),
        None => String::new(),
    };
    format!(
        "{}({}){result}",
        call.function.as_deref().unwrap_or("??"),
        Vec::from_iter(arguments).join(", ")
    )
}

fn read_level(
    session: &mut Session,
    choice: CallChoice,
    side: Side,
    pair: Option<Arc<Diagnosis>>,
) -> Result<Level, SessionError> {
    match choice {
        CallChoice::At(position) => session.seek(position)?,
        CallChoice::Selected(cursor) => cursor.restore(session)?,
        CallChoice::Outermost(cursor) => {
            cursor.restore(session)?;
            let own =
                session.view()?.frames().enumerate().filter(|(_, it)| session.is_own(it)).last();
            session.select_frame(own.map_or(cursor.frame, |(index, _)| index))?;
        }
    }
    let format = Format { hide_addresses: pair.is_some(), ..Format::brief() };
    let tree = session.call_tree(1, MOST_CALLS + 1, &format)?;
    let calls = tree.calls.iter().map(|call| ListedCall {
        position: call.position,
        text: describe(call, !tree.is_cut_short),
        row: pair.as_ref().and_then(|it| it.alignment.row_at(side, call.position).ok()?),
    });
    Ok((calls.collect(), tree.is_cut_short))
}

/// Both lists are in the order of their rows.
fn side_by_side([ours, theirs]: [Vec<ListedCall>; 2]) -> Vec<[Option<ListedCall>; 2]> {
    let (mut theirs, mut rows) = (theirs.into_iter().peekable(), Vec::new());
    for call in ours {
        rows.extend(
            std::iter::from_fn(|| theirs.next_if(|it| it.row < call.row))
                .map(|it| [None, Some(it)]),
        );
        let facing = theirs.next_if(|it| it.row == call.row && it.row.is_some());
        rows.push([Some(call), facing]);
    }
    rows.into_iter().chain(theirs.map(|it| [None, Some(it)])).collect()
}

impl CallList {
    pub fn placeholder(&self) -> Option<Placeholder> {
        self.reading.as_ref()?.1.iter().find_map(Fetch::placeholder)
    }

    pub fn retry(&mut self) {
        self.reading.take_if(|(_, levels)| levels.iter().any(|it| matches!(it, Fetch::Failed(_))));
    }

    pub(super) fn poll(&mut self) {
        self.reading.iter_mut().flat_map(|(_, levels)| levels).for_each(|it| _ = it.poll());
        let Some((row, levels)) =
            self.reading.take_if(|(_, levels)| levels.iter().all(|it| it.placeholder().is_none()))
        else {
            return;
        };
        let mut levels = levels.map(|it| it.get().cloned().unwrap_or_default());
        let roots =
            levels.each_mut().map(|(calls, _)| (!calls.is_empty()).then(|| calls.remove(0)));
        if row.is_none() {
            self.rows = vec![CallRow { depth: 0, calls: roots, is_open: false }];
        }
        let (index, is_cut_short) =
            (row.unwrap_or(0), levels.iter().any(|(_, is_cut_short)| *is_cut_short));
        self.rows[index].is_open = true;
        let depth = self.rows[index].depth + 1;
        let calls = side_by_side(levels.map(|(calls, _)| calls))
            .into_iter()
            .chain(is_cut_short.then_some([None, None]));
        self.rows.splice(
            index + 1..index + 1,
            calls.map(|calls| CallRow { depth, calls, is_open: false }),
        );
    }
}

impl AppState {
    fn read_calls(&mut self, row: Option<usize>, choice: impl Fn(&ShownRun) -> Option<CallChoice>) {
        let pair = self.compared.comparison().filter(|_| self.is_pair());
        let levels = Side::BOTH.map(|side| {
            let Some((run, choice)) =
                self.runs.get(side as usize).and_then(|run| Some((run, choice(run)?)))
            else {
                return Fetch::Unasked;
            };
            let pair = pair.cloned();
            Fetch::Waiting(run.query_thread().ask("Listing the calls", move |session, _| {
                read_level(session, choice, side, pair)
            }))
        });
        self.calls.reading = Some((row, levels));
    }

    /// At first the tree begins at the outermost call.
    pub fn ask_for_calls(&mut self) {
        if self.calls.rows.is_empty()
            && self.calls.reading.is_none()
            && self.runs.iter().all(|run| run.is_idle() && run.cursor().is_some())
        {
            self.read_calls(None, |run| run.cursor().cloned().map(CallChoice::Outermost));
        }
    }

    pub(super) fn list_selected_call(&mut self) {
        self.calls.rows.clear();
        self.read_calls(None, |run| run.cursor().cloned().map(CallChoice::Selected));
    }

    pub(super) fn unfold_call(&mut self, index: usize, is_wanted: bool) {
        let Some(row) = self.calls.rows.get_mut(index).filter(|row| row.is_open != is_wanted)
        else {
            return;
        };
        let (calls, depth) = (row.calls.clone(), row.depth);
        if is_wanted {
            return self.read_calls(Some(index), |run| {
                calls[run.side].as_ref().map(|it| CallChoice::At(it.position))
            });
        }
        (row.is_open, self.calls.reading) = (false, None);
        let below = self.calls.rows[index + 1..].iter().take_while(|it| it.depth > depth).count();
        self.calls.rows.drain(index + 1..index + 1 + below);
    }
}
