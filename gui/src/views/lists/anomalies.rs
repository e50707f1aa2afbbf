//! What the failing run did that the other build's passing runs never do.

use ttd_analysis::Side;
use ttd_debugger::task::Placeholder;

use super::{List, ListEntry};
use crate::marker::Marker;
use crate::model::{Action, AppState};

pub struct AnomalyList;

impl List for AnomalyList {
    fn title(&self) -> &'static str {
        "Anomalies"
    }

    fn is_offered(&self, app: &AppState) -> bool {
        app.compared.regression().is_some()
    }

    fn is_ready(&self, app: &AppState) -> bool {
        app.compared.is_about_anomalies()
    }

    fn caption(&self, app: &AppState, _: Side) -> Option<String> {
        let notes = &app.compared.regression()?.ok()?.notes;
        (!notes.is_empty()).then(|| format!("Note: {}.", notes.join("; ")))
    }

    fn length(&self, app: &AppState, _: Side) -> Result<usize, Placeholder> {
        app.compared.regression().map_or(Ok(0), |it| Ok(it?.anomalies.len()))
    }

    fn when_empty(&self) -> &'static str {
        "The failure is not explained: the monitored functions did nothing that passing runs never do."
    }

    fn is_tall(&self, _: &AppState) -> bool {
        true
    }

    fn entry(&self, app: &AppState, _: Side, index: usize) -> Option<ListEntry> {
        let anomaly = app.compared.regression()?.ok()?.anomalies.get(index)?;
        Some(ListEntry {
            marker: anomaly.place.is_changed.then_some(Marker::Changed),
            lead: (index + 1).to_string(),
            text: format!("{}  {}", anomaly.place, anomaly.observed),
            detail: format!("expected {} ({})", anomaly.expected, anomaly.evidence()),
            click: Some(Action::Anomaly(index)),
            ..ListEntry::default()
        })
    }
}
