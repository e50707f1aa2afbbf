//! `ttd monitor`: where a pattern of events matches.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use ttd_replayer::monitor::{self, Monitor, MonitorSearch};
use ttd_replayer::recording::Recording;
use ttd_text::Untrusted;
use ttd_trace_format::Position;

use super::{AsText, Location, NamedValues};
use crate::Progress;

/// What some monitors found in a run.
#[derive(Serialize, JsonSchema)]
pub struct Matches {
    pub monitors: Vec<UsedMonitor>,
    pub matches: Vec<Match>,
    /// False if the search stopped at the limit.
    pub complete: bool,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct UsedMonitor {
    pub name: Untrusted,
    /// Its file, or the name of a ready monitor.
    pub origin: Untrusted,
}

#[derive(Serialize, JsonSchema)]
pub struct Match {
    /// The monitor's name.
    pub monitor: Untrusted,
    /// Of the event that completed the match.
    pub position: AsText<Position>,
    pub program: Untrusted,
    /// The value of each parameter.
    pub bindings: NamedValues,
    pub events: Vec<MatchedEvent>,
    /// How many events before the last one are left out.
    pub omitted_events: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct MatchedEvent {
    pub label: Untrusted,
    pub position: AsText<Position>,
    #[serde(flatten)]
    pub location: Location,
    /// The kernel's id for the thread.
    pub thread: u32,
}

impl Matches {
    /// `names` are files and ready monitors. With none, those in the trace are used, or else all the
    /// ready ones. Without `process`, every process is watched.
    pub fn find(
        recording: &Recording,
        names: &[PathBuf],
        process: Option<&str>,
        most_matches: usize,
        progress: &Progress,
    ) -> anyhow::Result<Self> {
        let mut monitors =
            names.iter().map(|it| Monitor::named(it)).collect::<Result<Vec<_>, _>>()?;
        if monitors.is_empty() {
            monitors = Monitor::stored(recording)?;
        }
        if monitors.is_empty() {
            monitors = Monitor::ready()?;
        }
        let chosen = process.map(|process| recording.choose_image(Some(process))).transpose()?;
        let images = chosen.map(|image| recording.images_of_process(image));
        let search = MonitorSearch {
            recording,
            monitors: &monitors,
            images: images.as_deref(),
            most_matches,
        };
        let mut report = search.run(&mut |replay| progress.report_replay(replay))?;
        report.find_own_frames(recording)?;
        let event = |event: &monitor::MatchedEvent| MatchedEvent {
            label: event.label.as_str().into(),
            position: AsText(event.position),
            location: (&event.frame).into(),
            thread: event.thread.0,
        };
        let matches = report.matches.into_iter().map(|found| Match {
            monitor: monitors[found.monitor].name.as_str().into(),
            position: AsText(found.position),
            program: recording.program_name(found.position.image).into(),
            bindings: found.bindings.into_iter().collect(),
            events: found.events.iter().map(event).collect(),
            omitted_events: found.omitted,
        });
        let used = |it: &Monitor| UsedMonitor {
            name: it.name.as_str().into(),
            origin: it.origin.as_str().into(),
        };
        Ok(Self {
            monitors: monitors.iter().map(used).collect(),
            matches: matches.collect(),
            complete: report.is_complete,
            warnings: report.warnings,
        })
    }
}
