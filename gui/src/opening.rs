//! From the names of traces to runs that can be shown. All of it is done by a task.

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use tempfile::TempDir;
use ttd_analysis::DiagnosisOptions;
use ttd_debugger::task::{Job, TaskError, TaskResult};
use ttd_debugger::{OpenedRuns, failing_first};
use ttd_replayer::recording::{Library, ReadOptions, Recording};
use ttd_trace_format::{ImageId, Verdict};

use crate::model::compared::Compared;
use crate::model::workspace::{FoundWorkspace, Workspaces};

/// In the folder of a what-if run.
pub const CHANGED_TRACE: &str = "changed.ttd";

/// What to open, and how to read it.
#[derive(Clone, Default)]
pub struct WindowRequest {
    /// As `ttd diff` takes them. With none, the window offers to open some.
    pub traces: Vec<PathBuf>,
    pub reading: ReadOptions,
    pub options: DiagnosisOptions,
    /// Where the layout is remembered.
    pub preferences: Option<PathBuf>,
}

/// A request as the window goes on to vary it.
#[derive(Clone, Default)]
pub struct OpenRequest {
    pub request: WindowRequest,
    /// Only the first failing run is wanted.
    pub is_alone: bool,
    /// The traces were dropped in no order, so one that failed is put first.
    pub is_unordered: bool,
    /// The demo is recorded here, unless it has been.
    pub demo: Option<Arc<TempDir>>,
    /// The word for the failing run to show, if that is not the first.
    pub failing: Option<PathBuf>,
    /// For a what-if run: its folder, what came of it, and what was open before it.
    pub what_if: Option<(Arc<TempDir>, String, Box<OpenRequest>)>,
}

pub struct OpenedTraces {
    /// By side.
    pub subjects: Vec<(Recording, ImageId)>,
    pub compared: Compared,
    pub failing_runs: Vec<Recording>,
    /// What came of a what-if run.
    pub what_if: Option<String>,
    pub workspace: FoundWorkspace,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

impl OpenRequest {
    pub fn of(&self, traces: Vec<PathBuf>) -> Self {
        let request =
            WindowRequest { traces, options: DiagnosisOptions::default(), ..self.request.clone() };
        Self { request, ..Self::default() }
    }

    pub fn of_demo(&self) -> TaskResult<Self> {
        let folder = tempfile::Builder::new().prefix("ttd-demo-").tempdir().map_err(|error| {
            TaskError::failed(format!("cannot make a temporary folder ({error}); set TMPDIR"))
        })?;
        let traces = ["failing.ttd", "passing.ttd"].map(|name| folder.path().join(name));
        Ok(Self { demo: Some(folder.into()), ..self.of(traces.into()) })
    }

    pub fn of_changed(&self, recorded: PathBuf, folder: Arc<TempDir>, words: String) -> Self {
        let traces = vec![recorded, folder.path().join(CHANGED_TRACE)];
        Self { what_if: Some((folder, words, self.clone().into())), ..self.of(traces) }
    }

    /// Whether its traces outlast the window.
    pub fn is_lasting(&self) -> bool {
        self.demo.is_none() && self.what_if.is_none()
    }

    pub fn open(&self, workspaces: &Workspaces, job: &Job) -> TaskResult<OpenedTraces> {
        let WindowRequest { traces, reading, options, .. } = &self.request;
        if let Some(folder) = self.demo.as_ref().filter(|_| !traces.iter().all(|it| it.exists())) {
            record_demo(reading, folder)?;
        }
        let library = Library::new(reading.clone());
        let mut traces =
            if self.is_unordered { failing_first(&library, traces) } else { traces.clone() };
        let all = ttd_analysis::roles(&library, &traces)?.into_iter();
        let failing_runs =
            Vec::from_iter(all.filter(|(_, role)| *role == Verdict::Fail).map(|(run, _)| run));
        if let Some(chosen) = &self.failing {
            // A single run that no longer came first would count as passing.
            let replaced = usize::from(!library.open(&traces[0])?.is_collection());
            traces.splice(..replaced, [chosen.clone()]);
        }
        let (opened, warnings) = OpenedRuns::open(
            &library,
            &traces,
            &options.comparison,
            self.is_alone,
            job.progress(),
        )?;
        let subjects = opened.images();
        let compared = match opened {
            OpenedRuns::Pair(comparison) => {
                Compared::of_pair(*comparison, options.clone(), self.what_if.is_none())
            }
            OpenedRuns::One(run, _) => Compared::of_one(&run, options.clone()),
        };

        let notes = subjects.iter().flat_map(|(run, _)| run.notes());
        let lines = |note: &str| Vec::from_iter(note.lines()).join("\n");
        let mut notes: Vec<String> = notes.map(lines).collect();
        let mut seen = HashSet::new();
        notes.retain(|note| seen.insert(note.clone()));
        let (workspace, what_if) =
            (workspaces.find(&subjects), self.what_if.as_ref().map(|it| it.1.clone()));
        Ok(OpenedTraces { subjects, compared, failing_runs, what_if, workspace, notes, warnings })
    }
}

/// Recording takes over a process's signals, so another `ttd` does it.
fn record_demo(reading: &ReadOptions, folder: &TempDir) -> TaskResult<()> {
    let ttd = reading.worker.clone().map_or_else(std::env::current_exe, Ok)?;
    let mut command = Command::new(ttd);
    command.args(["demo", "--no-window", "--keep"]).arg(folder.path()).stdin(Stdio::null());
    let output = command.output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    output.status.success().then_some(()).ok_or_else(|| TaskError::failed(complaint))
}
