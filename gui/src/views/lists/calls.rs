//! When code ran, and with what: the tree of calls, and the hits of one line or function.

use ttd_analysis::Side;
use ttd_debugger::cursor::Move;
use ttd_debugger::task::Placeholder;
use ttd_text::grouped;

use super::happenings::reached;
use super::{List, ListEntry};
use crate::marker::Marker;
use crate::model::calls::MOST_CALLS;
use crate::model::hits::{Hits, MOST_HITS};
use crate::model::{Action, AppState};

pub struct CallTree;

impl List for CallTree {
    fn title(&self) -> &'static str {
        "Calls"
    }

    fn is_ready(&self, _: &AppState) -> bool {
        false
    }

    fn prepare(&self, app: &mut AppState) {
        app.ask_for_calls();
    }

    fn caption(&self, app: &AppState, _: Side) -> Option<String> {
        let placeholder = app.calls.placeholder().filter(|_| !app.calls.rows.is_empty());
        Some(placeholder.map_or("K begins the tree at the selected call.".into(), |it| it.text))
    }

    fn length(&self, app: &AppState, _: Side) -> Result<usize, Placeholder> {
        match app.calls.rows.len() {
            0 => Err(app.calls.placeholder().unwrap_or("Replaying…".into())),
            count => Ok(count),
        }
    }

    fn count(&self, _: &AppState) -> Option<usize> {
        None
    }

    fn when_empty(&self) -> &'static str {
        "There are no calls."
    }

    /// A row has the failing run's call, and under it the passing run's if that differs.
    fn is_tall(&self, app: &AppState) -> bool {
        app.is_pair()
    }

    fn entry(&self, app: &AppState, _: Side, index: usize) -> Option<ListEntry> {
        let row = app.calls.rows.get(index)?;
        let (marker, text, detail) = match &row.calls {
            [Some(ours), Some(theirs)] if ours.text == theirs.text => {
                (None, &ours.text, "as far as shown, the same in both runs".into())
            }
            [Some(ours), Some(theirs)] => {
                (Some(Marker::Divergence), &ours.text, format!("other run: {}", theirs.text))
            }
            [Some(ours), None] if !app.is_pair() => (None, &ours.text, String::new()),
            [Some(ours), None] => (
                Some(Marker::Only(Side::Failing)),
                &ours.text,
                format!("only in the {}", app.title_of(Side::Failing).to_lowercase()),
            ),
            [None, Some(theirs)] => (
                Some(Marker::Only(Side::Passing)),
                &theirs.text,
                format!("only in the {}", app.title_of(Side::Passing).to_lowercase()),
            ),
            [None, None] => {
                let text = format!(
                    "Only the first {MOST_CALLS} are listed. H lists every call of a function."
                );
                return Some(ListEntry { text, ..ListEntry::default() });
            }
        };
        let targets = row.calls.each_ref().map(|call| call.as_ref().map(|it| (it.position, None)));
        let click = match targets {
            [Some((position, _)), _] if !app.is_pair() => {
                Action::Go(Side::Failing, Move::Seek(position, None))
            }
            targets => Action::GoBoth(targets),
        };
        Some(ListEntry {
            marker,
            text: text.clone(),
            detail,
            click: Some(click),
            branch: Some((row.depth, row.is_open)),
            ..ListEntry::default()
        })
    }
}

pub struct HitList;

fn hits(app: &AppState, side: Side) -> Option<&Hits> {
    app.hits.as_ref()?.1.get(side as usize)?.get()
}

impl List for HitList {
    fn title(&self) -> &'static str {
        "Hits"
    }

    fn is_ready(&self, _: &AppState) -> bool {
        false
    }

    fn sides(&self, app: &AppState) -> Vec<Side> {
        app.runs.iter().map(|run| run.side).take(if app.hits.is_some() { 2 } else { 1 }).collect()
    }

    fn caption(&self, app: &AppState, side: Side) -> Option<String> {
        let is_cut = hits(app, side).is_some_and(|it| it.len() == MOST_HITS);
        let cut = if is_cut {
            format!(", the first {}", grouped(MOST_HITS as u64))
        } else {
            String::new()
        };
        Some(format!("{}: {}{cut}", app.title_of(side), app.hits.as_ref()?.0))
    }

    fn length(&self, app: &AppState, side: Side) -> Result<usize, Placeholder> {
        let advice =
            "Press H to list every hit of a line or a function, with the values of your choice.";
        app.hits.as_ref().ok_or(advice)?.1[side as usize].answer().map(Vec::len)
    }

    fn when_empty(&self) -> &'static str {
        "It never ran in this process."
    }

    fn entry(&self, app: &AppState, side: Side, index: usize) -> Option<ListEntry> {
        let (position, text) = hits(app, side)?.get(index)?;
        let marker = hits(app, side.other()).and_then(|theirs| match theirs.get(index) {
            Some((_, other)) => (other != text).then_some(Marker::Divergence),
            None => Some(Marker::Only(side)),
        });
        Some(ListEntry {
            marker,
            lead: format!("#{}", index + 1),
            text: text.clone(),
            click: Some(Action::Go(side, Move::Seek(*position, None))),
            ..ListEntry::default()
        })
    }

    fn current(&self, app: &AppState, side: Side) -> Option<usize> {
        reached(app, side, hits(app, side)?, |(position, _)| *position)
    }
}
