//! The heap errors, races and deadlocks of a run, with a row for each of their moments.

use ttd_analysis::Side;
use ttd_debugger::cursor::Move;
use ttd_debugger::documents::check::{Event, Finding};
use ttd_debugger::task::Placeholder;

use super::{List, ListEntry};
use crate::model::{Action, AppState};

pub struct FindingList;

/// Each moment, with its finding's number and whether it is that finding's first.
fn rows(app: &AppState, side: Side) -> impl Iterator<Item = (usize, bool, &Finding, &Event)> {
    let findings = app.run(side).findings.get().into_iter().flat_map(|it| &it.findings);
    (1..).zip(findings).flat_map(|(number, finding)| {
        finding
            .events
            .iter()
            .enumerate()
            .map(move |(index, event)| (number, index == 0, finding, event))
    })
}

impl List for FindingList {
    fn title(&self) -> &'static str {
        "Findings"
    }

    fn is_ready(&self, app: &AppState) -> bool {
        rows(app, app.active).next().is_some()
    }

    fn prepare(&self, app: &mut AppState) {
        let active = app.active;
        app.runs.iter_mut().filter(|run| run.side == active).for_each(|run| run.ask_for_findings());
    }

    fn caption(&self, app: &AppState, side: Side) -> Option<String> {
        let limits =
            Vec::from_iter(app.run(side).findings.get()?.limits.iter().map(ToString::to_string));
        (!limits.is_empty()).then(|| format!("Note: {}.", limits.join("; ")))
    }

    fn length(&self, app: &AppState, side: Side) -> Result<usize, Placeholder> {
        app.run(side).findings.answer().map(|_| rows(app, side).count())
    }

    fn count(&self, app: &AppState) -> Option<usize> {
        Some(app.run(app.active).findings.get()?.findings.len())
    }

    fn when_empty(&self) -> &'static str {
        "No heap error, race or deadlock was found in this run."
    }

    fn is_tall(&self, _: &AppState) -> bool {
        true
    }

    fn entry(&self, app: &AppState, side: Side, index: usize) -> Option<ListEntry> {
        let (number, is_first, finding, event) = rows(app, side).nth(index)?;
        Some(event_entry(side, is_first.then_some((number, finding)), event))
    }
}

/// A finding's first moment has its number and its summary too.
pub(super) fn event_entry(
    side: Side,
    finding: Option<(usize, &Finding)>,
    event: &Event,
) -> ListEntry {
    let caller = event.callers().next().map(|it| format!(", from {it}")).unwrap_or_default();
    let moment = format!("{} at {}{caller}, in thread {}", event.role, event.place(), event.thread);
    let (lead, text, detail) = match finding {
        Some((number, finding)) => {
            (number.to_string(), format!("{}: {}", finding.kind, finding.summary), moment)
        }
        None => (" ".into(), moment, event.code().map(ToString::to_string).unwrap_or_default()),
    };
    let click = Some(Action::Go(side, Move::Seek(event.position.0, None)));
    ListEntry { lead, text, detail, click, ..ListEntry::default() }
}
