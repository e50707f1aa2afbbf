//! The checks that are made unasked, where a failure looks like one that they would explain.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use ttd_analysis::dataflow::slice::{self, Budget, SliceQuestion};
use ttd_checks::{CheckOptions, FindingKind};
use ttd_replayer::recording::Recording;
use ttd_replayer::session::{Session, SessionOptions, When};
use ttd_symbols::SourceLocation;
use ttd_trace_format::{Ending, ImageId};

use super::check::{Event, Finding, Findings};
use crate::Progress;

/// A longer run is checked only on request. The heap check takes some seconds for this many branches.
const MOST_BRANCHES: u64 = 100_000_000;
const EXPERIMENT_TIME: Duration = Duration::from_secs(3);
const CRASHES: [i32; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGILL, libc::SIGTRAP];

#[derive(Clone, Serialize, JsonSchema)]
pub struct FailureFinding {
    #[serde(flatten)]
    pub finding: Finding,
    /// Whether the failure depends on it. Those come first.
    pub leads_to_failure: bool,
}

fn has_crashed(ending: Ending) -> bool {
    matches!(ending, Ending::Signalled(number) if CRASHES.contains(&number.into()))
}

fn unfinished(error: &anyhow::Error) -> String {
    format!("the check of the failing run for heap errors and races is not complete: {error:#}")
}

impl FailureFinding {
    /// The heap is checked after a crash, and threads after any failure. `warn` hears why a check was not made.
    pub fn all(
        recording: &Recording,
        image: ImageId,
        progress: &Progress,
        warn: &dyn Fn(&str),
    ) -> Vec<Self> {
        Self::find(recording, image, progress, warn)
            .inspect_err(|error| warn(&unfinished(error)))
            .unwrap_or_default()
    }

    fn find(
        recording: &Recording,
        image: ImageId,
        progress: &Progress,
        warn: &dyn Fn(&str),
    ) -> anyhow::Result<Vec<Self>> {
        let record = recording.image(image)?;
        let has_crashed = has_crashed(record.ending);
        if record.end_tick().0 > MOST_BRANCHES {
            if has_crashed {
                warn("a run of this length is checked for heap errors only by `ttd check`");
            }
            return Ok(Vec::new());
        }
        let mut checked = Findings::default();
        let options = CheckOptions {
            skips_heap: !has_crashed,
            experiment_time: EXPERIMENT_TIME,
            ..CheckOptions::default()
        };
        if let Some(error) = checked.check(recording, image, &options, progress).first() {
            warn(&unfinished(error));
        }
        // Most failures of a program with threads are no race, and their report should not dwell on one.
        if has_crashed || !checked.findings.is_empty() {
            checked.limits.iter().for_each(|limit| warn(limit.raw()));
        }
        if checked.findings.is_empty() {
            return Ok(Vec::new());
        }

        let mut session = Session::open(recording, image, &SessionOptions::default())?;
        session.on_progress(Some(progress.replay_reporter()));
        let arrival = session.visit(&When::Failure, None)?;
        // An allocator that finds its lists broken says nothing of who broke them.
        let is_library_crash = has_crashed
            && arrival.failure.as_ref().is_some_and(|it| it.kind() == "signal")
            && session.frame_index() > 0;
        let at = arrival.line.or(session.frame()?.location);
        let explained =
            slice::why(&mut session, &SliceQuestion::Arrival(arrival.failure), Budget::default())?;
        let lines = Vec::from_iter(
            explained.slice.lines.into_iter().filter_map(|it| it.location).chain(at),
        );
        let is_depended_on = |event: &Event| {
            let is_its_line = |line: &SourceLocation| {
                event.location.line == Some(line.line)
                    && event.location.file.as_ref().is_some_and(|it| it.raw() == &*line.file)
            };
            event.role == "access" && lines.iter().any(is_its_line)
        };
        let mut all = Vec::from_iter(checked.findings.into_iter().map(|finding| {
            let leads_to_failure = finding.is_proved_cause
                || finding.kind == FindingKind::Deadlock.name()
                || is_library_crash && finding.damages_memory
                || finding.events.iter().any(is_depended_on);
            Self { finding, leads_to_failure }
        }));
        all.sort_by_key(|it| !it.leads_to_failure);
        Ok(all)
    }
}
