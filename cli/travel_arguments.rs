//! The flags that commands share for travelling in a run, and the session that they open.

use std::io::{self, Write};
use std::path::Path;

use clap::Args;
use ttd_debugger::documents::Remark;
use ttd_debugger::{Progress, open_session};
use ttd_replayer::recording::Recording;
use ttd_replayer::session::{Session, SessionError, SessionOptions, When};
use ttd_text::Untrusted;

use crate::asking::Asking;
use crate::terminal;
use crate::trace_arguments::{CodeOptions, ProcessChoice};

#[derive(Args)]
pub struct TravelOptions {
    #[command(flatten)]
    pub process: ProcessChoice,
    /// The memory that checkpoints may take, such as 800M or 2G [default: a third of
    /// --memory-limit, at most 4G]
    #[arg(long, value_name = "SIZE", value_parser = crate::size::parse)]
    memory: Option<u64>,
    #[command(flatten)]
    pub code: CodeOptions,
}

impl TravelOptions {
    /// The run that [`Self::session`] would choose, without its warnings.
    pub fn peek(&self, trace: &Path, asking: &mut Asking<'_>) -> anyhow::Result<Recording> {
        Ok(asking.library(&self.code)?.open(trace)?.first_failing().clone())
    }

    /// As [`Self::open`], but it may be left from an earlier question, with its cursor anywhere.
    pub fn session<'a>(
        &self,
        trace: &Path,
        when: Option<&When>,
        asking: &'a mut Asking<'_>,
    ) -> anyhow::Result<&'a mut Session> {
        let (recording, process) =
            (asking.open_one(&self.code, trace)?, self.process.process.as_deref());
        let session = asking.sessions.session(&recording, process, when, &self.options())?;
        session.on_progress(Some(asking.progress.replay_reporter()));
        Ok(session)
    }

    fn options(&self) -> SessionOptions {
        SessionOptions { memory: self.memory, executable: None }
    }

    /// A session at the start of the chosen process, or of the one that `when` is in.
    pub fn open(
        &self,
        trace: &Path,
        when: Option<&When>,
        progress: &Progress,
    ) -> anyhow::Result<Session> {
        let (recording, process) = (self.code.open_one(trace)?, self.process.process.as_deref());
        let mut session = open_session(&recording, process, when, &self.options())?;
        session.on_progress(Some(progress.replay_reporter()));
        Ok(session)
    }
}

pub fn tell_remarks(remarks: &[Remark], asking: &Asking<'_>) {
    for remark in remarks {
        (asking.warn)(&match remark {
            Remark::Folded(folded) => folded.to_string(),
            Remark::AfterTailCall { function } => format!(
                "{} ended in a tail call, so this is its caller, just after the return",
                function.clone().unwrap_or("the function".into())
            ),
        });
    }
}

/// The exit status for the outcome of a command. Unlike other errors, one in an expression takes
/// several lines, to point at its bad part.
pub fn conclude(outcome: anyhow::Result<()>) -> anyhow::Result<u8> {
    let Err(error) = outcome else { return Ok(0) };
    let Some(bad @ SessionError::Expression { .. }) = error.downcast_ref() else {
        return Err(error);
    };
    let message = bad.to_string();
    let mut lines = message.lines();
    terminal::error(lines.next().unwrap_or_default());
    for line in lines {
        let _ = writeln!(io::stderr(), "{}", Untrusted::from(line));
    }
    Ok(crate::TROUBLE)
}
