//! Recording runs: one, one for each line of a list, or as many as it takes to get a failure.

mod each;
mod failure_search;
mod in_child;
mod list;
mod repeated_input;
mod standard_input;
mod start_place;
mod verdict_rule;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};
use ttd_recorder::{EarlierReadings, Exit, Notice, Options, Outcome, RecordError, TraceFile};
use ttd_replayer::recording::Library;

pub use self::each::{Series, read_list};
pub use self::failure_search::until_failure;
pub use self::in_child::{Launch, new_trace_path};
pub(crate) use self::repeated_input::RepeatedInput;
pub(crate) use self::standard_input::StandardInput;
pub use self::start_place::start_points;
pub use self::verdict_rule::{VerdictRule, read_expected_output};

/// Is told whatever the user should hear while runs are recorded.
pub type Notify = fn(Notice<'_>);

/// How a series of runs ends after this one, if no other may follow.
fn end_of_series(outcome: &Outcome) -> Option<Exit> {
    let terminated = ttd_recorder::is_terminated().then_some(nix::libc::SIGTERM as u8);
    let signal = terminated.or(outcome.asked_to_end)?;
    Some(match outcome.exit {
        Exit::Status(1..) if terminated.is_none() => outcome.exit,
        _ => Exit::Signal(signal),
    })
}

/// The random bytes and clock readings of a run, for another to be given.
pub fn earlier_readings_of(trace: &Path) -> Result<EarlierReadings> {
    let opened = Library::default().open(trace).context("--like")?;
    let (run, mut earlier_readings) = (opened.first_failing(), EarlierReadings::default());
    earlier_readings.learn(run.trace(), run.run()).map_err(|cause| run.error(cause))?;
    Ok(earlier_readings)
}

fn is_folder(output: &Path) -> bool {
    output.as_os_str().as_bytes().ends_with(b"/") || output.is_dir()
}

/// `output` is a file, or a folder for a numbered one.
pub fn create_trace(output: Option<&Path>, options: &Options) -> Result<TraceFile, RecordError> {
    let program = options
        .command
        .first()
        .and_then(|name| Path::new(name).file_name())
        .unwrap_or("run".as_ref());
    match output {
        None => TraceFile::create_numbered(Path::new(""), program),
        Some(folder) if is_folder(folder) => {
            std::fs::create_dir_all(folder)
                .map_err(|cause| RecordError::Output { path: folder.into(), cause })?;
            TraceFile::create_numbered(folder, program)
        }
        Some(path) => TraceFile::create(path),
    }
}
