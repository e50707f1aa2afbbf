//! Lists of how the runs differ.

use ttd_analysis::{Place, Side};
use ttd_debugger::cursor::Move;
use ttd_debugger::task::Placeholder;
use ttd_text::{counted, grouped};

use super::{List, ListEntry};
use crate::marker::Marker;
use crate::model::{Action, AppState};

/// `click` goes to one of the statement's hits, and the menu offers the others.
fn statement(app: &AppState, side: Side, place: &Place, click: fn(Place) -> Move) -> ListEntry {
    ListEntry {
        text: app.run(side).sources.text(place),
        click: Some(Action::Go(side, click(place.clone()))),
        menu: vec![
            ("Go to its first hit", Action::Go(side, Move::FirstHit(place.clone()))),
            ("Go to its last hit", Action::Go(side, Move::LastHit(place.clone()))),
            ("Only show the line", Action::Look(side, place.clone())),
        ],
        ..ListEntry::default()
    }
}

pub struct Suspects;

impl List for Suspects {
    fn title(&self) -> &'static str {
        "Suspects"
    }

    fn is_offered(&self, app: &AppState) -> bool {
        app.is_pair() && !app.is_what_if
    }

    fn caption(&self, app: &AppState, _: Side) -> Option<String> {
        let caveats = Vec::from_iter(app.compared.caveats().map(String::as_str));
        (!caveats.is_empty()).then(|| format!("Note: {}.", caveats.join("; ")))
    }

    fn is_ready(&self, app: &AppState) -> bool {
        app.compared.suspects().is_ok_and(|all| !all.is_empty())
    }

    fn length(&self, app: &AppState, _: Side) -> Result<usize, Placeholder> {
        app.compared.suspects().map(<[_]>::len)
    }

    fn when_empty(&self) -> &'static str {
        "No statement stands out. More passing runs may single one out."
    }

    fn is_tall(&self, _: &AppState) -> bool {
        true
    }

    fn entry(&self, app: &AppState, _: Side, index: usize) -> Option<ListEntry> {
        let suspect = app.compared.suspects().ok()?.get(index)?;
        let entry = statement(app, Side::Failing, &suspect.place, Move::LastHit);
        Some(ListEntry {
            marker: suspect.place.is_changed.then_some(Marker::Changed),
            lead: format!("{:.2}", suspect.score),
            text: format!("{}  {}", suspect.place, entry.text),
            detail: Vec::from_iter(suspect.reasons.iter().map(ToString::to_string)).join("; "),
            ..entry
        })
    }
}

pub struct Divergences;

impl List for Divergences {
    fn title(&self) -> &'static str {
        "Divergences"
    }

    fn is_offered(&self, app: &AppState) -> bool {
        app.is_pair()
    }

    fn length(&self, app: &AppState, _: Side) -> Result<usize, Placeholder> {
        Ok(app.compared.region_count() as usize)
    }

    fn when_empty(&self) -> &'static str {
        "The runs take the same path."
    }

    fn is_tall(&self, _: &AppState) -> bool {
        true
    }

    fn entry(&self, app: &AppState, _: Side, index: usize) -> Option<ListEntry> {
        let region = app.compared.listed(&app.work, index as u64)?;
        let (failing, passing) = (
            counted(region.sizes[Side::Failing] as usize, "statement"),
            grouped(region.sizes[Side::Passing]),
        );
        let end =
            region.rejoin.map_or("they never meet again".into(), |it| format!("they meet at {it}"));
        Some(ListEntry {
            lead: (index + 1).to_string(),
            text: format!("{}  {}", region.place, app.run(region.side).sources.text(&region.place)),
            detail: format!("{failing} failing, {passing} passing; {end}"),
            click: Some(Action::Divergence(index as u64)),
            ..ListEntry::default()
        })
    }

    fn current(&self, app: &AppState, _: Side) -> Option<usize> {
        Some(app.compared.latest()?.index? as usize)
    }
}

/// The statements that only one run executed.
pub struct Exclusive(pub Side);

impl List for Exclusive {
    fn title(&self) -> &'static str {
        ["Only failing", "Only passing"][self.0 as usize]
    }

    fn is_offered(&self, app: &AppState) -> bool {
        app.is_pair()
    }

    fn length(&self, app: &AppState, _: Side) -> Result<usize, Placeholder> {
        Ok(app.compared.comparison().map_or(0, |it| it.subject(self.0).exclusive.len()))
    }

    fn when_empty(&self) -> &'static str {
        "The other run executed every statement that this one did."
    }

    fn entry(&self, app: &AppState, _: Side, index: usize) -> Option<ListEntry> {
        let place = app.compared.comparison()?.subject(self.0).exclusive.get(index)?;
        Some(ListEntry {
            marker: Some(if place.is_changed { Marker::Changed } else { Marker::Only(self.0) }),
            lead: place.to_string(),
            detail: place.short_function().unwrap_or_default(),
            ..statement(app, self.0, place, Move::FirstHit)
        })
    }
}

/// Where two builds' sources differ.
pub struct Changes;

impl List for Changes {
    fn title(&self) -> &'static str {
        "Changes"
    }

    fn is_offered(&self, app: &AppState) -> bool {
        app.is_pair() && app.compared.comparison().is_some_and(|it| it.builds_differ())
    }

    fn caption(&self, app: &AppState, _: Side) -> Option<String> {
        let places =
            app.compared.changes.get()?.iter().filter_map(|it| it.places.iter().flatten().next());
        let mut files = Vec::from_iter(places.filter_map(Place::file).map(ttd_symbols::file_name));
        files.dedup();
        Some(format!("{}: {}", counted(files.len(), "changed file"), files.join(", ")))
    }

    fn length(&self, app: &AppState, _: Side) -> Result<usize, Placeholder> {
        app.compared.changes.answer().map(Vec::len)
    }

    fn when_empty(&self) -> &'static str {
        "The traces show no source in which the builds differ."
    }

    fn is_tall(&self, _: &AppState) -> bool {
        true
    }

    fn entry(&self, app: &AppState, _: Side, index: usize) -> Option<ListEntry> {
        let change = app.compared.changes.get()?.get(index)?;
        let side =
            if change.lines[Side::Failing].is_empty() { Side::Passing } else { Side::Failing };
        let (place, [failing, passing]) =
            (change.places[side].as_ref()?, change.lines.clone().map(|it| it.len()));
        Some(ListEntry {
            marker: Some(Marker::Changed),
            text: format!("{place}  {}", app.run(side).sources.text(place)),
            detail: format!(
                "{} in the failing build, {passing} in the passing one",
                counted(failing, "line")
            ),
            click: Some(Action::Change(index)),
            ..ListEntry::default()
        })
    }

    fn current(&self, app: &AppState, _: Side) -> Option<usize> {
        app.change
    }
}
