//! Opens a trace, or records a program and opens that.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use ttd_analysis::DiagnosisOptions;
use ttd_debugger::choose_image;
use ttd_debugger::cursor::Move;
use ttd_debugger::diagnosis::{DiffRequest, ShownOperands};
use ttd_debugger::documents::diff::Diff;
use ttd_debugger::record::Launch;
use ttd_debugger::task::{Task, TaskError};
use ttd_replayer::session::When;

use super::processes::Processes;
use super::sources::Sources;
use super::stack::FrameChoice;
use super::variables::VariableList;
use super::{Adapter, Answer, Numbered};

const USUAL_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Deserialize)]
#[serde(untagged)]
enum Paths {
    One(PathBuf),
    Many(Vec<PathBuf>),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum ProcessChoice {
    Number(u32),
    Name(String),
}

/// Editors add fields of their own.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Arguments {
    trace: Option<PathBuf>,
    passing: Option<Paths>,
    at: Option<String>,
    process: Option<ProcessChoice>,
    program: Option<PathBuf>,
    args: Option<Vec<String>>,
    cwd: Option<PathBuf>,
    env: Option<BTreeMap<String, Option<String>>>,
    stdin: Option<PathBuf>,
    timeout: Option<f64>,
    #[serde(default)]
    all_frames: bool,
}

/// The run that is debugged, and what the editor has been told of it.
pub struct Launched {
    pub processes: Processes,
    pub sources: Sources,
    pub frames: Numbered<FrameChoice>,
    pub variables: Numbered<VariableList>,
    pub shows_all_frames: bool,
    /// With the passing runs, while it is under way.
    pub comparison: Option<Task<Diff>>,
    /// What there is to say of the first stop, until it has been announced.
    opening: Option<Option<String>>,
    /// It holds the trace of a program that was recorded.
    _folder: Option<TempDir>,
}

impl Adapter {
    pub(super) fn launch(&mut self, arguments: Arguments) -> Result<Answer> {
        ensure!(self.launched.is_none(), "a run is open already");
        let at: Option<When> = arguments
            .at
            .as_deref()
            .map(str::parse)
            .transpose()
            .map_err(|it: String| anyhow!(it))?;
        let in_folder = |path: &PathBuf| arguments.cwd.clone().unwrap_or_default().join(path);
        let (trace, folder) = match (&arguments.trace, &arguments.program) {
            (Some(trace), None) => (in_folder(trace), None),
            (None, Some(program)) => {
                let folder = self.cleanup.temporary_folder("ttd-dap-")?;
                let trace = folder.path().join("run.ttd");
                self.record(program.clone(), &arguments, trace.clone())?;
                (trace, Some(folder))
            }
            _ => bail!("give either `trace`, or a `program` to record"),
        };
        let opened = self.library.open(&trace)?;
        let recording = opened.first_failing().clone();
        if opened.runs().len() > 1 {
            self.client.say(&format!(
                "The trace has {} runs, and this is {}.",
                opened.runs().len(),
                recording.name()
            ));
        }
        recording.warnings().iter().for_each(|it| self.client.say(&format!("Warning: {it}")));
        let process = arguments.process.as_ref().map(|choice| match choice {
            ProcessChoice::Number(number) => number.to_string(),
            ProcessChoice::Name(name) => name.clone(),
        });
        let passing = match &arguments.passing {
            None => Vec::new(),
            Some(Paths::One(path)) => vec![in_folder(path)],
            Some(Paths::Many(paths)) => paths.iter().map(in_folder).collect(),
        };
        passing.iter().try_for_each(|path| self.library.open(path).map(drop))?;

        let image = choose_image(&recording, process.as_deref(), at.as_ref())?;
        let mut processes = Processes::new(recording, image);
        let remark =
            processes.open(&mut self.client, image, at.map_or(Move::Opening, Move::Visit))?;
        let comparison =
            (!passing.is_empty()).then(|| self.compare([vec![trace], passing].concat(), process));
        self.launched = Some(Launched {
            processes,
            sources: Sources::default(),
            frames: Numbered::default(),
            variables: Numbered::default(),
            shows_all_frames: arguments.all_frames,
            comparison,
            opening: Some(remark),
            _folder: folder,
        });
        Ok(Answer::and_then(Value::Null, |adapter| {
            adapter.place_pending_breakpoints();
            adapter.begin_if_ready();
        }))
    }

    fn record(&mut self, program: PathBuf, arguments: &Arguments, trace: PathBuf) -> Result<()> {
        let words = arguments.args.iter().flatten().map(Into::into);
        let launch = Launch {
            command: [program.into()].into_iter().chain(words).collect(),
            folder: arguments.cwd.clone(),
            environment: arguments.env.clone().into_iter().flatten().collect(),
            input: arguments.stdin.clone(),
            ..Launch::default()
        };
        let timeout = arguments.timeout.map_or(Ok(USUAL_TIMEOUT), Duration::try_from_secs_f64).ok();
        let Some(timeout) = timeout.filter(|it| !it.is_zero()) else {
            bail!("`timeout` takes seconds above 0")
        };
        let cleanup = self.cleanup.clone();
        let task = self.client.work.start("Recording", move |job| {
            let recorded = launch.record(&trace, timeout, &cleanup, job.progress());
            recorded.map(drop).map_err(|error| TaskError::failed(format!("{error:#}")))
        });
        self.client.wait(task)
    }

    fn compare(&self, traces: Vec<PathBuf>, process: Option<String>) -> Task<Diff> {
        let mut options = DiagnosisOptions::default();
        options.comparison.process = process;
        let request = DiffRequest { library: self.library.clone(), traces, options };
        self.client.work.start("Comparing", move |job| {
            Ok(Diff::of(
                &request.diagnose(ShownOperands::FirstAndLast, job.progress(), &|_| {})?,
                false,
            )?)
        })
    }

    /// The first stop waits until the editor has sent its breakpoints.
    pub(super) fn begin_if_ready(&mut self) {
        let Some(launched) = self.launched.as_mut().filter(|_| self.is_configured) else { return };
        let Some(remark) = launched.opening.take() else { return };
        let (recording, image) = (&launched.processes.recording, launched.processes.present);
        let name = ttd_text::Untrusted::from(recording.program_name(image)).to_string();
        self.client.sender.event("process", json!({"name": name, "isLocalProcess": false}));
        self.client.say("This is a recording. Type `help` for what the console can do.");
        self.announce_stop("entry", remark.clone(), None, None);
        // Helix 25.07 selects no frame at the first stop of a session.
        if self.client.preferences.editor.as_deref() == Some("hx") {
            self.announce_stop("step", remark, None, None);
        }
    }
}
