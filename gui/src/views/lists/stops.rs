//! Lists of what stops a continue.

use ttd_analysis::Side;
use ttd_debugger::cursor::Move;
use ttd_debugger::task::Placeholder;

use super::happenings::reached;
use super::{List, ListEntry};
use crate::marker::Marker;
use crate::model::{Action, AppState};
use crate::views::gutter::marker_of;

pub struct Breakpoints;

impl List for Breakpoints {
    fn title(&self) -> &'static str {
        "Breakpoints"
    }

    fn length(&self, app: &AppState, _: Side) -> Result<usize, Placeholder> {
        Ok(app.breakpoints.len())
    }

    fn when_empty(&self) -> &'static str {
        "Click left of a line to set a breakpoint, or right-click the line to give it a condition."
    }

    fn is_tall(&self, _: &AppState) -> bool {
        true
    }

    fn entry(&self, app: &AppState, _: Side, index: usize) -> Option<ListEntry> {
        let breakpoint = app.breakpoints.get(index)?;
        let (side, place, is_enabled) = (breakpoint.side, &breakpoint.place, breakpoint.is_enabled);
        let detail = match (breakpoint.trouble(), breakpoint.condition()) {
            (Some(trouble), _) => format!("stops nothing: {trouble}"),
            _ if !is_enabled => "disabled".into(),
            (_, Some(condition)) => format!("stops if {condition}"),
            _ => "stops every time; right-click for more".into(),
        };
        let mut menu = vec![
            (
                if is_enabled { "Disable" } else { "Enable" },
                Action::EnableBreakpoint(index, !is_enabled),
            ),
            ("Remove", Action::RemoveBreakpoint(index)),
        ];
        if place.source.is_some() {
            menu.push(("Give it a condition…", Action::EditCondition(side, place.clone())));
            menu.push(("Add to a stateful breakpoint", Action::AddEvent(place.clone())));
        }
        Some(ListEntry {
            marker: Some(marker_of(breakpoint)),
            text: format!("{place}  {}", app.run(side).sources.text(place)),
            detail,
            click: Some(match place.source {
                Some(_) => Action::Look(side, place.clone()),
                None => Action::Go(side, Move::NearestHit(place.clone())),
            }),
            menu,
            removal: Some(Action::RemoveBreakpoint(index)),
            ..ListEntry::default()
        })
    }
}

pub struct MatchList;

impl List for MatchList {
    fn title(&self) -> &'static str {
        "Matches"
    }

    fn caption(&self, app: &AppState, side: Side) -> Option<String> {
        let is_armed = app.monitors.all.iter().any(|it| it.armed.is_some());
        (app.is_pair() && is_armed).then(|| app.title_of(side).into())
    }

    fn length(&self, app: &AppState, side: Side) -> Result<usize, Placeholder> {
        let advice = "A stateful breakpoint matches a pattern of events, such as a read after a \
                      close. Press M to write or load one.";
        let is_sought = |it: &crate::model::monitors::Stateful| it.reports[side].get().is_some();
        match app.monitors.matches(side).len() {
            0 if app.monitors.is_searching() => Err("Matching…".into()),
            0 if !app.monitors.all.iter().any(is_sought) => Err(advice.into()),
            count => Ok(count),
        }
    }

    fn when_empty(&self) -> &'static str {
        "No stateful breakpoint matches in this run."
    }

    fn is_tall(&self, _: &AppState) -> bool {
        true
    }

    fn entry(&self, app: &AppState, side: Side, index: usize) -> Option<ListEntry> {
        let (position, words) = app.monitors.matches(side).get(index)?;
        let events = app.monitors.events_at(side, *position);
        let steps = events.iter().map(|event| {
            let line = event.frame.location.as_ref().map(|at| format!(" at line {}", at.line));
            format!("{}{}", &event.label, line.unwrap_or_default())
        });
        let first = events.first().map(|it| Action::Go(side, Move::Seek(it.position, None)));
        Some(ListEntry {
            marker: Some(Marker::Match),
            text: words.clone(),
            detail: Vec::from_iter(steps).join(", then "),
            click: Some(Action::Go(side, Move::Seek(*position, None))),
            menu: first.map(|action| ("Go to its first event", action)).into_iter().collect(),
            ..ListEntry::default()
        })
    }

    fn current(&self, app: &AppState, side: Side) -> Option<usize> {
        reached(app, side, app.monitors.matches(side), |(position, _)| *position)
    }
}
