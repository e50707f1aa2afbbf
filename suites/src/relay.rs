//! Passes a suite's output on to the user while an adapter reads it, and ends a suite that hangs.
//!
//! The suite gets a pseudo-terminal if its output goes to a terminal, so that it keeps its colours.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::termios::{self, OptionalActions, OutputModes};
use ttd_children::Cleanup;
use ttd_children::reaper::{self, Listener};

use crate::Launcher;

/// The rest of a longer line is shown, but not read.
const LONGEST_LINE: usize = 64 << 20;
/// How often a reader is asked for its progress while nothing is printed.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub trait OutputReader {
    /// Reads a line of standard output, which has no colours and no ending.
    fn read(&mut self, _line: &str) {}

    /// Is called after the last line.
    fn end(&mut self) {}

    /// Set for a runner that prints events. Only what [`Self::take_shown`] gives is then shown.
    fn translates(&self) -> bool {
        false
    }

    fn take_shown(&mut self) -> String {
        String::new()
    }

    /// Whether any output, on either stream, shows that no test is hung.
    fn takes_output_for_progress(&self) -> bool {
        false
    }

    /// A number that changes whenever a test starts or ends, or `None` while no test is running.
    /// `unfinished` is the part of a line that has been printed so far.
    fn progress(&self, _unfinished: &[u8]) -> Option<u64> {
        None
    }
}

struct Relay<'a> {
    reader: &'a mut dyn OutputReader,
    destination: Option<File>,
    errors: File,
    unfinished: Vec<u8>,
    timeout: Duration,
    progress: Option<u64>,
    progress_time: Instant,
}

pub fn run(
    launcher: &Launcher,
    cleanup: &Cleanup,
    mut command: Command,
    reader: &mut dyn OutputReader,
    is_shown: bool,
) -> io::Result<Option<i32>> {
    let errors = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    let destination = match launcher.shows_on_stderr {
        true => errors.try_clone()?,
        false => io::stdout().as_fd().try_clone_to_owned()?.into(),
    };
    let is_copied = is_shown && !reader.translates();
    let (ours, theirs) = channel_to(&destination, is_copied)?;
    let mut pipes = vec![ours];
    // Two streams that go to one place must take one way there, or they would change their order.
    let identity = |file: &File| file.metadata().map(|it| (it.dev(), it.ino())).ok();
    if !is_shown || is_copied && identity(&errors) == identity(&destination) {
        command.stderr(theirs.try_clone()?);
    } else if reader.takes_output_for_progress() {
        let (ours, theirs) = channel_to(&errors, true)?;
        pipes.push(ours);
        command.stderr(theirs);
    }
    command.stdout(theirs);
    let mut relay = Relay {
        reader,
        destination: is_shown.then_some(destination),
        errors,
        unfinished: Vec::new(),
        timeout: launcher.timeout,
        progress: None,
        progress_time: Instant::now(),
    };
    let status = reaper::listen(cleanup, command, pipes, &mut relay)?;
    if !relay.unfinished.is_empty() {
        relay.end_line();
    }
    relay.reader.end();
    let rest = relay.reader.take_shown();
    relay.show(rest.as_bytes());
    Ok(status)
}

/// The end to read and the end to write.
fn channel_to(destination: &File, is_copied: bool) -> io::Result<(OwnedFd, OwnedFd)> {
    if !is_copied || !destination.is_terminal() {
        return io::pipe().map(|(reading, writing)| (reading.into(), writing.into()));
    }
    let pair = nix::pty::openpty(None, None)?;
    for end in [&pair.master, &pair.slave] {
        nix::fcntl::fcntl(end, nix::fcntl::FcntlArg::F_SETFD(nix::fcntl::FdFlag::FD_CLOEXEC))?;
    }
    // The real terminal adds the carriage returns.
    let mut modes = termios::tcgetattr(&pair.slave)?;
    modes.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&pair.slave, OptionalActions::Now, &modes)?;
    termios::tcsetwinsize(&pair.slave, termios::tcgetwinsize(destination)?)?;
    Ok((pair.master, pair.slave))
}

impl Relay<'_> {
    /// A reader that has gone away, as `head` does, is no reason to stop the suite.
    fn show(&mut self, bytes: &[u8]) {
        self.destination.take_if(|destination| destination.write_all(bytes).is_err());
    }

    fn end_line(&mut self) {
        let line = String::from_utf8_lossy(&self.unfinished);
        // A progress bar is drawn over.
        let line = line.trim_end_matches(['\n', '\r']).rsplit('\r').next().unwrap_or_default();
        match line.contains('\x1b') {
            true => self.reader.read(&anstream::adapter::strip_str(line).to_string()),
            false => self.reader.read(line),
        }
        self.unfinished.clear();
        let shown = self.reader.take_shown();
        self.show(shown.as_bytes());
    }
}

impl Listener for Relay<'_> {
    fn hear(&mut self, pipe: usize, bytes: &[u8]) {
        if self.reader.takes_output_for_progress() {
            self.progress_time = Instant::now();
        }
        if pipe > 0 {
            return self.errors.write_all(bytes).unwrap_or_default();
        }
        if !self.reader.translates() {
            self.show(bytes);
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let room = LONGEST_LINE - self.unfinished.len();
            self.unfinished.extend(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    fn deadline(&mut self) -> Option<Instant> {
        let (progress, now) = (self.reader.progress(&self.unfinished), Instant::now());
        if progress != self.progress {
            (self.progress, self.progress_time) = (progress, now);
        }
        let end = progress.and(self.progress_time.checked_add(self.timeout))?;
        Some(end.min(now + POLL_INTERVAL))
    }
}
