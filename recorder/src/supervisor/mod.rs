//! The process that the user starts. It launches the first runtime, collects from every image of
//! the run, and is the only one that writes the trace.

mod collector;
mod cpu_use;
mod image_output;
mod in_place;
mod launch;
mod run;
mod saved_caches;
mod shipped_monitors;
mod signals;
mod sink;
mod store;
mod trace_file;
mod watch;
mod window;
mod write_watch;

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use launch::with_inherited_signals;
pub use signals::{die_of, is_terminated};
pub use trace_file::TraceFile;
use ttd_trace_format::{
    BlobHash, CpuModel, EncodedFrame, Ending, Expectation, RunEnd, RunStart, Verdict,
};

use self::run::Run;
use crate::link::{EarlierReadings, Settings, StartPoint, StateSpacing};
use crate::program::{Program, ProgramError, find_program};

const TICKS_BETWEEN_TEST_STATES: u64 = 4000;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// Variables that the program gets, on top of this process's own.
    pub environment: Vec<(OsString, OsString)>,
    pub cpu: CpuModel,
    pub chaos_seed: Option<u64>,
    /// The test mode: events also carry a checksum of all writable memory.
    pub checksum_memory: bool,
    pub timeout: Option<Duration>,
    /// Keep only about this much of the end of the run. It must be the trace's only run.
    pub keep_last: Option<Duration>,
    /// If there are any, nothing is kept until the program comes to one of them.
    pub start_at: Vec<StartPoint>,
    /// The random bytes and wall-clock readings to give the program, for as long as they last.
    pub earlier_readings: EarlierReadings,
    /// No other run will need this process's descriptors. It then lets go of all but standard
    /// error, so that a pipe closes when the program closes it.
    pub is_only_run: bool,
}

/// Something to tell the user while a run goes on.
pub enum Notice<'a> {
    Warning(&'a str),
    Note(&'a str),
}

/// How the process that records is to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Status(u8),
    /// By [`die_of`], since test runners tell a crash from any exit status.
    Signal(u8),
}

impl Exit {
    /// As `env` exits when it fails itself.
    pub const FAILED: Self = Self::Status(125);

    /// What a shell would report.
    pub fn status(self) -> u8 {
        match self {
            Self::Status(status) => status,
            Self::Signal(signal) => 128 + signal,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub ending: Ending,
    pub verdict: Verdict,
    /// As the program ended, or [`Exit::FAILED`] if something of the run was not stored.
    pub exit: Exit,
    /// The signal with which someone asked this process to end. No other run should follow.
    pub asked_to_end: Option<u8>,
    /// The user typed Ctrl-C.
    pub interrupted: bool,
    pub complete: bool,
    /// Something of the run was not stored, and a warning has said what.
    pub is_damaged: bool,
    /// False if the program never came to where the recording was to start.
    pub has_started: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("cannot run {}: {cause}", .name.display())]
    Program { name: OsString, cause: ProgramError },
    #[error("cannot write {}: {}; {}", .path.display(), reason(.cause), remedy(.cause))]
    Output { path: PathBuf, cause: std::io::Error },
    #[error("cannot start recording: {}", reason(.0))]
    Launch(#[from] std::io::Error),
}

fn reason(error: &std::io::Error) -> String {
    error
        .raw_os_error()
        .map_or_else(|| error.to_string(), |code| ttd_engine::host::Errno(code).to_string())
}

fn remedy(error: &std::io::Error) -> &'static str {
    match error.raw_os_error() {
        Some(libc::ENOSPC | libc::EDQUOT | libc::EFBIG) => {
            "free some space, or choose another place with -o"
        }
        None if error.kind() == std::io::ErrorKind::InvalidData => {
            "it holds what came before that, so record a smaller part of the work"
        }
        _ => "choose another place with -o",
    }
}

impl RecordError {
    /// As `env` would exit.
    pub fn status(&self) -> u8 {
        match self {
            Self::Program { cause, .. } if cause.is_not_found() => 127,
            Self::Program { .. } => 126,
            Self::Output { .. } | Self::Launch(_) => 125,
        }
    }
}

impl Options {
    /// Finds the program, and checks that it can be recorded.
    pub fn check(&self) -> Result<(), RecordError> {
        self.program().map(drop)
    }

    fn words(&self) -> Vec<Vec<u8>> {
        self.command.iter().map(|word| word.as_bytes().to_vec()).collect()
    }

    fn program(&self) -> Result<(Vec<u8>, Program), RecordError> {
        let name = self.command.first().cloned().unwrap_or_default();
        let resolved = find_program(&name).and_then(|path| {
            let program = Program::resolve(&path, path.as_os_str().as_bytes(), self.words())?;
            Ok((path.into_os_string().into_vec(), program))
        });
        resolved.map_err(|cause| RecordError::Program { name, cause })
    }
}

/// Programs get the signal mask and dispositions that this process has now. Call it before
/// changing either.
pub fn note_inherited_signals() {
    signals::inherited();
}

/// Runs a command, and adds the run to `file`. Signals for the program that reach this process are
/// passed on, and stay blocked in it afterwards.
pub fn record(
    options: &Options,
    file: &TraceFile,
    notify: fn(Notice<'_>),
) -> Result<Ended, RecordError> {
    let (name, program) = options.program()?;
    let run = Arc::new(Run::new(file, options, notify)?);
    if let Some(privilege) = program.privilege() {
        run.warn(format!("{} runs without {privilege} while it is recorded", name.escape_ascii()));
    }
    run.append(EncodedFrame::run_start(&RunStart {
        run: run.id,
        command: options.words(),
        directory: std::env::current_dir()
            .map(|path| path.into_os_string().into_vec())
            .unwrap_or_default(),
        started: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs()),
        cpu: options.cpu,
        chaos_seed: options.chaos_seed,
        ttd_version: env!("CARGO_PKG_VERSION").into(),
    }));
    let Options { cpu, chaos_seed, checksum_memory, .. } = *options;
    log::info!("a run starts: cpu {cpu:?}, chaos seed {chaos_seed:?}, checksums {checksum_memory}");
    let state_spacing = match options.keep_last {
        Some(length) => StateSpacing::Window(length),
        None if checksum_memory => StateSpacing::Ticks(TICKS_BETWEEN_TEST_STATES),
        None => StateSpacing::Usual,
    };
    let settings = Settings { cpu, chaos_seed, checksum_memory, state_spacing };
    let root = launch::launch(&run, settings, name, program, options)?;
    if options.is_only_run {
        launch::let_go_of_inherited_descriptors();
    }
    signals::guard_termination();
    let mut outcome = watch::watch(&run, root, options, file);
    file.wait_for_stored_files();
    run.window.iter().for_each(|window| trace_file::lock(window).write(|frame| run.append(frame)));
    outcome.has_started = run.shared_state.has_started.load(std::sync::atomic::Ordering::Relaxed);
    run.report_failure();
    if run.is_damaged() {
        outcome = Outcome { exit: Exit::FAILED, complete: false, is_damaged: true, ..outcome };
    }
    log::info!("the run ends: {outcome:?}");
    let time = run.started.elapsed();
    Ok(Ended { outcome, run, time })
}

/// A run that is all in its trace, but for its verdict.
#[must_use]
pub struct Ended {
    pub outcome: Outcome,
    run: Arc<Run>,
    time: Duration,
}

impl Ended {
    /// Stores the standard output that the run should have had.
    pub fn keep_expected_output(&self, contents: &[u8]) {
        let output = BlobHash::of(contents);
        if self.run.store.claim(output) {
            self.run.append(EncodedFrame::blob(output, contents));
        }
        self.run.append(EncodedFrame::expectation(&Expectation { run: self.run.id, output }));
    }

    pub fn close(self, verdict: Verdict) -> Outcome {
        let Self { outcome, run, time } = self;
        run.append(EncodedFrame::run_end(&RunEnd {
            run: run.id,
            ending: outcome.ending,
            verdict,
            complete: outcome.complete,
            milliseconds: time.as_millis() as u64,
            warnings: run.warnings(),
        }));
        Outcome { verdict, ..outcome }
    }
}
