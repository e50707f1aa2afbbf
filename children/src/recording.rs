//! Recording in a child process. A recorder takes over its process's signals and streams, so whatever
//! has other work to do starts another `ttd` for it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

pub struct ChildRecording<'a> {
    pub ttd: &'a Path,
    /// For [`Self::outcome`], it must not exist yet.
    pub trace: &'a Path,
    pub timeout: Duration,
    /// A run whose random bytes and clock readings the program gets.
    pub like: Option<&'a Path>,
    /// The only folder that the program may write in. It must hold `trace`.
    pub confine_to: Option<&'a Path>,
    /// Those that give the run its verdict, if its exit status does not.
    pub verdict_flags: &'a [OsString],
}

/// Why there is no trace.
#[derive(Debug, thiserror::Error)]
pub enum RecordingFailure {
    /// The recorder's own message.
    #[error("{0}")]
    Refused(String),
    #[error("the recorder ended with no trace and no message")]
    Stopped,
}

impl ChildRecording<'_> {
    /// The command line, to which the program and its arguments are added.
    pub fn words(&self) -> Vec<OsString> {
        let mut words = vec![self.ttd.into(), "record".into()];
        let failure_file = self.failure_file();
        let paths = [
            ("--output", Some(self.trace)),
            ("--failure-file", Some(&failure_file)),
            ("--like", self.like),
            ("--confine", self.confine_to),
        ];
        for (flag, path) in paths {
            words.extend(path.into_iter().flat_map(|path| [flag.into(), path.into()]));
        }
        words.extend_from_slice(self.verdict_flags);
        words.extend(
            ["--timeout", &self.timeout.as_secs_f64().to_string(), "--"].map(OsString::from),
        );
        words
    }

    /// The same, for a caller that starts it by itself.
    pub fn command(&self) -> Command {
        let mut command = Command::new(self.ttd);
        command.args(&self.words()[1..]);
        command
    }

    /// Call it once the child has ended. Its exit status and its streams are the program's, and so
    /// say nothing about the recording.
    pub fn outcome(&self) -> Result<(), RecordingFailure> {
        match self.take_refusal() {
            _ if self.trace.exists() => Ok(()),
            Some(message) => Err(RecordingFailure::Refused(message)),
            None => Err(RecordingFailure::Stopped),
        }
    }

    /// The recorder's own message, if it left one.
    pub fn take_refusal(&self) -> Option<String> {
        let message = fs::read(self.failure_file()).ok()?;
        let _ = fs::remove_file(self.failure_file());
        Some(String::from_utf8_lossy(&message).into())
    }

    /// For the child, which is given `file` by `--failure-file`.
    pub fn report_failure(file: &Path, message: &str) -> io::Result<()> {
        fs::write(file, message)
    }

    fn failure_file(&self) -> PathBuf {
        self.trace.with_added_extension("ttd-failure")
    }
}
