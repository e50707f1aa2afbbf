//! Records a command or a test suite, after an optional build, and opens what it has recorded.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use ttd_children::Cleanup;
use ttd_debugger::Progress;
use ttd_debugger::record::{Launch, new_trace_path};
use ttd_debugger::task::TaskError;

use ttd_replayer::recording::Recording;

use super::Form;
use crate::chooser::typed_path;
use crate::model::{Action, AppState};
use crate::opening::OpenRequest;

const TIMEOUT: Duration = Duration::from_secs(600);
const SHOWN_LINES: usize = 15;

/// The texts of the form, as they were typed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordingWish {
    is_suite: bool,
    command: String,
    passing: String,
    build: String,
    folder: String,
}

impl RecordingWish {
    pub fn is_empty(&self) -> bool {
        self.command.is_empty()
    }

    /// With the commands of the open runs, which the user sees before anything is run.
    pub(super) fn of_command(last: &Self, app: Option<&AppState>) -> Self {
        let Some(app) = app else {
            return if last.is_suite { Self::default() } else { last.clone() };
        };
        let line = |side: usize| {
            app.runs
                .get(side)
                .filter(|_| side == 0 || !app.is_what_if)
                .and_then(|run| typed_command(&run.recording))
        };
        let folder =
            String::from_utf8_lossy(&app.runs[0].recording.run().start.directory).into_owned();
        let build = if last.folder == folder { last.build.clone() } else { String::new() };
        Self {
            is_suite: false,
            command: line(0).unwrap_or_default(),
            passing: line(1).unwrap_or_default(),
            build,
            folder,
        }
    }

    pub(super) fn of_suite(last: &Self) -> Self {
        if last.is_suite {
            last.clone()
        } else {
            Self { is_suite: true, folder: last.folder.clone(), ..Self::default() }
        }
    }

    /// `texts` are in the order of the form.
    pub(super) fn fill(&mut self, texts: &[String]) {
        let Self { is_suite, command, passing, build, folder } = self;
        let fields = [Some(command), (!*is_suite).then_some(passing), Some(folder), Some(build)];
        fields.into_iter().flatten().zip(texts).for_each(|(field, text)| field.clone_from(text));
    }

    fn record(&self, ttd: Option<PathBuf>, progress: &Progress) -> Result<Action> {
        let folder = std::path::absolute(Path::new(".").join(typed_path(&self.folder)))?;
        let (cleanup, in_folder) = (Cleanup::default(), |launch| Launch {
            folder: Some(folder.clone()),
            ttd: ttd.clone(),
            ..launch
        });
        if !self.build.is_empty() {
            progress.announce("building");
            let command = ["sh", "-c", &self.build].map(Into::into).into();
            let built =
                in_folder(Launch { command, ..Launch::default() }).run(&cleanup, progress)?;
            ensure!(
                built.status == Some(0),
                "the build failed:\n{}",
                built.last_lines(SHOWN_LINES)
            );
        }
        if self.is_suite {
            let (finished, trace) =
                in_folder(Launch::of_line(&self.command)?).test(&cleanup, progress)?;
            if finished.status == Some(0) {
                return Ok(Action::AllTestsPass);
            }
            let trace = trace.with_context(|| {
                format!("no test was recorded:\n{}", finished.last_lines(SHOWN_LINES))
            })?;
            return Ok(Action::Open(vec![trace]));
        }
        let lines =
            [&self.command].into_iter().chain((!self.passing.is_empty()).then_some(&self.passing));
        let launches =
            lines.map(|line| Launch::of_line(line).map(in_folder)).collect::<Result<Vec<_>>>()?;
        ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        let record = |launch: &Launch| {
            let trace = new_trace_path(Some(&folder), launch.command[0].as_ref())?;
            let (finished, is_written) = launch.record(&trace, TIMEOUT, &cleanup, progress)?;
            ensure!(is_written, "nothing was recorded:\n{}", finished.last_lines(SHOWN_LINES));
            Ok(trace)
        };
        launches.iter().map(record).collect::<Result<_>>().map(Action::Open)
    }
}

/// `None` if it cannot be typed on one line, as with a newline in an argument.
fn typed_command(recording: &Recording) -> Option<String> {
    let line = recording.command_line();
    let words = Launch::of_line(&line).ok()?.command;
    words.iter().map(|it| it.as_encoded_bytes()).eq(&recording.run().start.command).then_some(line)
}

pub fn form(wish: RecordingWish, opened: &OpenRequest) -> Form {
    let form = match wish.is_suite {
        true => Form::new("Run a test suite").field("Command", "cargo test", &wish.command),
        false => Form {
            text: "For standard input, end a command with < FILE.".into(),
            ..Form::new("Record a command")
        }
        .field("Failing command", "./program its-arguments < input", &wish.command)
        .field("Passing command", "leave empty to record one run", &wish.passing),
    };
    let form = form.field("Folder", "where it runs, and where its traces go", &wish.folder);
    let form = form.field("Build first", "make", &wish.build);
    let ttd = opened.request.reading.worker.clone();
    Form { recording: Some(wish.clone()), ..form }.on("Record", move |texts, work, _| {
        let (mut wish, ttd) = (wish.clone(), ttd.clone());
        wish.fill(texts);
        Ok(work.start("Recording", move |job| {
            wish.record(ttd, job.progress()).map_err(TaskError::in_full)
        }))
    })
}
