//! Stateful breakpoints: the tables being edited, and where the ones that are armed match.

use std::path::PathBuf;
use std::sync::Arc;

use ttd_analysis::Side;
use ttd_debugger::task::{Fetch, TaskError, TaskResult, Work};
use ttd_replayer::monitor::{
    MatchedEvent, Monitor, MonitorReport, MonitorSearch, MonitorTable, SearchError,
};
use ttd_trace_format::Position;

use super::run::ShownRun;

const MOST_MATCHES: usize = 100_000;
/// What messages call a table that is in no file.
const ORIGIN: &str = "table";

#[derive(Default)]
pub struct Monitors {
    pub all: Vec<Stateful>,
    pub selected: usize,
    /// By side and in order, each with the words for it.
    matches: [Arc<[(Position, String)]>; 2],
}

#[derive(Default)]
pub struct Stateful {
    pub table: MonitorTable,
    pub path: Option<PathBuf>,
    /// The table as it was when it was armed.
    pub armed: Option<MonitorTable>,
    /// By side.
    pub reports: [Fetch<MonitorReport>; 2],
}

impl Stateful {
    pub fn monitor(&self) -> TaskResult<Monitor> {
        self.table.monitor(ORIGIN).map_err(without_origin)
    }

    pub fn title(&self) -> String {
        Some(self.table.name.trim().to_string())
            .filter(|name| !name.is_empty())
            .unwrap_or("Unnamed".into())
    }

    pub fn arm<'a>(
        &mut self,
        work: &Work,
        monitor: Monitor,
        runs: impl Iterator<Item = &'a ShownRun>,
    ) {
        (self.armed, self.reports) = (Some(self.table.clone()), Default::default());
        for run in runs {
            let (recording, images, monitors) =
                (run.recording.clone(), [run.image], [monitor.clone()]);
            let task = work.start(format!("Matching \"{}\"", self.title()), move |job| {
                let (images, monitors) = (Some(&images[..]), &monitors[..]);
                let search = MonitorSearch {
                    recording: &recording,
                    monitors,
                    images,
                    most_matches: MOST_MATCHES,
                };
                let mut report = search
                    .run(&mut |it| job.progress().report_replay(it))
                    .map_err(without_origin)?;
                report.find_own_frames(&recording)?;
                Ok(report)
            });
            self.reports[run.side] = Fetch::Waiting(task);
        }
    }
}

/// The user sees a table, and no file with lines.
fn without_origin(error: impl Into<SearchError>) -> TaskError {
    match error.into() {
        SearchError::Monitor(mistake) => TaskError::failed(mistake.message.raw()),
        other => other.into(),
    }
}

impl Monitors {
    /// Adds one, and selects it. It replaces a table in which nothing has been written.
    pub fn add(&mut self, table: MonitorTable, path: Option<PathBuf>) -> &mut Stateful {
        self.all.retain(|it| !it.table.rows.is_empty() || !it.table.name.is_empty());
        self.selected = self.all.len();
        self.all.push(Stateful { table, path, ..Stateful::default() });
        &mut self.all[self.selected]
    }

    /// The one being edited, which is made if there is none.
    pub fn current(&mut self) -> &mut Stateful {
        if self.all.is_empty() {
            self.add_blank();
        }
        self.selected = self.selected.min(self.all.len() - 1);
        &mut self.all[self.selected]
    }

    pub fn add_blank(&mut self) {
        self.add(MonitorTable::default(), None).table.add_variable();
    }

    pub fn disarm(&mut self) {
        let current = self.current();
        (current.armed, current.reports) = Default::default();
        self.gather();
    }

    pub fn remove(&mut self) {
        self.disarm();
        self.all.remove(self.selected);
    }

    pub fn is_searching(&self) -> bool {
        self.all.iter().flat_map(|it| &it.reports).any(|it| matches!(it, Fetch::Waiting(_)))
    }

    pub fn matches(&self, side: Side) -> &Arc<[(Position, String)]> {
        &self.matches[side]
    }

    /// The events of the match that ends at a position.
    pub fn events_at(&self, side: Side, position: Position) -> &[MatchedEvent] {
        let found = self.all.iter().filter_map(|it| it.reports[side].get()).find_map(|report| {
            let index = report.matches.binary_search_by_key(&position, |it| it.position).ok()?;
            Some(&report.matches[index].events[..])
        });
        found.unwrap_or_default()
    }

    /// Gives the trouble of a search that has just failed.
    pub fn poll(&mut self) -> Option<String> {
        let (mut has_news, mut trouble) = (false, None);
        for report in self.all.iter_mut().flat_map(|it| &mut it.reports) {
            if report.poll() {
                (has_news, trouble) = (true, report.placeholder().map(|it| it.text).or(trouble));
            }
        }
        if has_news {
            self.gather();
        }
        trouble
    }

    fn gather(&mut self) {
        self.matches = Side::BOTH.map(|side| {
            let mut all = Vec::new();
            for stateful in &self.all {
                let title = stateful.title();
                for found in stateful.reports[side].get().iter().flat_map(|it| &it.matches) {
                    let bound = found.bindings.iter().map(|(name, it)| format!(", {name} = {it}"));
                    let words = format!("{title}{}", String::from_iter(bound));
                    all.push((found.position, words));
                }
            }
            all.sort();
            all.into()
        });
    }
}
