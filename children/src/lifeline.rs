//! How every child is ended: by the closing of a pipe that only this process writes to. So it ends
//! when its owner says so, and also when this process dies, however that happens.
#![allow(unsafe_code)]

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use nix::errno::Errno;
use nix::libc;

/// Dropping it ends the child.
pub struct Lifeline {
    writing_end: PipeWriter,
    reading_end: PipeReader,
}

impl Lifeline {
    pub fn new() -> io::Result<Self> {
        let (reading_end, writing_end) = io::pipe()?;
        Ok(Self { writing_end, reading_end })
    }

    /// For a child that has to act when the lifeline closes. It reads the end of a file then.
    pub fn reading_end(&self) -> io::Result<PipeReader> {
        self.reading_end.try_clone()
    }

    /// Starts `command` as the leader of a process group, which the kernel kills when the lifeline
    /// closes. Ctrl-C does not reach that group. A lifeline serves one group.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        const F_SETSIG: i32 = 10;
        let child = command.process_group(0).spawn()?;
        // The owner comes last, since gVisor signals at once for an end that can be written to.
        let settings = [
            (libc::F_SETFL, libc::O_ASYNC),
            (F_SETSIG, libc::SIGKILL),
            (libc::F_SETOWN, -child.id().cast_signed()),
        ];
        // Whichever end closes first, the other sends the signal. So the child need hold neither.
        for end in [self.reading_end.as_raw_fd(), self.writing_end.as_raw_fd()] {
            for (setting, value) in settings {
                // SAFETY: these only change the flags of a pipe that `self` owns.
                Errno::result(unsafe { libc::fcntl(end, setting, value) })?;
            }
        }
        Ok(child)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::unix::process::ExitStatusExt;
    use std::process::Stdio;

    use super::*;

    #[test]
    fn closing_it_kills_a_child_and_its_group() -> io::Result<()> {
        let (lifeline, mut command) = (Lifeline::new()?, Command::new("sh"));
        command.args(["-c", "(echo; sleep 20; echo survived) & wait"]).stdout(Stdio::piped());
        let mut child = lifeline.spawn(&mut command)?;
        child.stdout.iter_mut().try_for_each(|output| output.read_exact(&mut [0]))?;
        drop(lifeline);
        let output = child.wait_with_output()?;
        assert_eq!((output.status.signal(), output.stdout), (Some(libc::SIGKILL), Vec::new()));
        Ok(())
    }
}
