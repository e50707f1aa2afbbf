//! The cause, and the steps from it to the failure.

use ttd_analysis::Side;
use ttd_debugger::cursor::Move;
use ttd_debugger::task::Placeholder;

use super::findings::event_entry;
use super::{List, ListEntry};
use crate::command::WindowCommand;
use crate::model::{Action, AppState};

pub struct CauseList;

fn entries(app: &AppState) -> Vec<ListEntry> {
    let (side, mut all) = (Side::Failing, Vec::new());
    for (number, finding) in (1..).zip(app.leading_findings()) {
        let events = finding.events.iter().enumerate();
        all.extend(events.map(|(index, event)| {
            event_entry(side, (index == 0).then_some((number, finding)), event)
        }));
    }
    let line = |place| format!("{place}  {}", app.run(side).sources.text(place));
    if let Some((ranking, suspect)) =
        app.ranking().and_then(|it| Some((it, it.suspects.first()?))).filter(|_| all.is_empty())
    {
        all.push(ListEntry {
            lead: "cause".into(),
            text: line(&suspect.place),
            detail: Vec::from_iter(suspect.reasons.iter().map(ToString::to_string)).join("; "),
            click: Some(Action::Command(WindowCommand::Cause)),
            ..ListEntry::default()
        });
        all.extend(ranking.chain.iter().map(|step| ListEntry {
            lead: "then".into(),
            text: line(&step.place),
            detail: step.to_string(),
            click: Some(Action::Go(side, Move::Seek(step.position, Some(step.place.clone())))),
            ..ListEntry::default()
        }));
    }
    let has_chain = app.leading_findings().next().is_none()
        && app.ranking().is_some_and(|it| !it.chain.is_empty());
    let images =
        app.leading_findings().flat_map(|it| it.events.first()).map(|it| it.position.0.image);
    let is_on_show = images
        .chain(app.ranking().and_then(|it| it.suspects.first()).map(|it| it.last.image))
        .next()
        == Some(app.run(side).image);
    if is_on_show && !has_chain && app.run(side).has_failed() {
        all.push(ListEntry {
            lead: "then".into(),
            text: "The failure".into(),
            detail: ttd_replayer::recording::describe_ending(app.run(side).ending).into(),
            click: Some(Action::Go(side, Move::Failure)),
            ..ListEntry::default()
        });
    }
    all
}

impl List for CauseList {
    fn title(&self) -> &'static str {
        "Cause"
    }

    fn is_offered(&self, app: &AppState) -> bool {
        app.is_pair() && !app.is_what_if || app.leading_findings().next().is_some()
    }

    fn is_ready(&self, app: &AppState) -> bool {
        app.cause().is_some_and(|it| it.is_firm)
    }

    fn caption(&self, app: &AppState, _: Side) -> Option<String> {
        let ranking = app.ranking().filter(|_| app.leading_findings().next().is_none())?;
        Some(
            format!("Confidence: {}. {}", ranking.confidence.name(), ranking.advice.join("; "))
                .trim_end()
                .into(),
        )
    }

    fn length(&self, app: &AppState, _: Side) -> Result<usize, Placeholder> {
        match entries(app).len() {
            0 => app.compared.suspects().map(|_| 0),
            count => Ok(count),
        }
    }

    fn count(&self, _: &AppState) -> Option<usize> {
        None
    }

    fn when_empty(&self) -> &'static str {
        "No cause was found. More passing runs may single one out."
    }

    fn is_tall(&self, _: &AppState) -> bool {
        true
    }

    fn entry(&self, app: &AppState, _: Side, index: usize) -> Option<ListEntry> {
        entries(app).into_iter().nth(index)
    }
}
