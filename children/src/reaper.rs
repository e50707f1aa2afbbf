//! Running a command so that nothing of it is left afterwards.
//!
//! The command's parent is a reaper: this program executed again, as a subreaper, so that every
//! orphan becomes its child whatever session it has made for itself. The reaper ends them all when
//! the command exits or when its [`Lifeline`], which is its standard input, closes.

use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, setsid};

use crate::Lifeline;

const REAPER_NAME: &str = "ttd-reaper";
/// How long a reaper may take to clear up.
const GRACE: Duration = Duration::from_secs(5);
/// How much is kept of each end of the output, for people to read.
const SHOWN: usize = 128 << 10;
/// How much is kept of each stream, for parsing.
const PARSED: usize = 64 << 20;

pub struct Finished {
    /// As a shell gives it: 128+N for signal N. `None` if its time ran out.
    pub status: Option<i32>,
    /// Standard output, and standard error.
    pub streams: [String; 2],
    /// Both as they came, with the middle cut if it is long.
    pub output: String,
}

/// A command whose arguments are the words of the one to run.
pub fn command() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(REAPER_NAME);
    command
}

pub fn run(mut command: Command, timeout: Duration) -> io::Result<Finished> {
    let lifeline = Lifeline::new()?;
    command.stdin(lifeline.reading_end()?).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut reaper = command.spawn()?;
    let mut lifeline = Some(lifeline);
    let pipes = [reaper.stdout.take().map(OwnedFd::from), reaper.stderr.take().map(OwnedFd::from)];
    let mut pipes: Vec<(usize, OwnedFd)> = pipes.into_iter().flatten().enumerate().collect();
    let (mut is_late, mut deadline) = (false, Instant::now() + timeout);
    let (mut streams, mut output) = ([Vec::new(), Vec::new()], Ends::default());
    let mut buffer = vec![0; 1 << 16];
    while !pipes.is_empty() {
        let left = deadline.saturating_duration_since(Instant::now());
        let mut waits: Vec<_> =
            pipes.iter().map(|(_, pipe)| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
        match poll(&mut waits, PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX)) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(cause) => return Err(cause.into()),
        }
        let ready: Vec<bool> = waits.iter().map(|wait| wait.any().unwrap_or(true)).collect();
        for index in (0..pipes.len()).rev().filter(|&index| ready[index]) {
            let (stream, pipe) = &pipes[index];
            let length = nix::unistd::read(pipe, &mut buffer)?;
            output.push(&buffer[..length]);
            let room = PARSED - streams[*stream].len();
            streams[*stream].extend_from_slice(&buffer[..length.min(room)]);
            if length == 0 {
                pipes.remove(index);
            }
        }
        if Instant::now() >= deadline && !pipes.is_empty() {
            if is_late {
                reaper.kill()?;
                break;
            }
            // While this process was stopped, as by Ctrl-Z, the command may have finished.
            if reaper.try_wait()?.is_none() {
                lifeline = None;
            }
            (is_late, deadline) = (true, Instant::now() + GRACE);
        }
    }
    let status = reaper.wait()?.code().unwrap_or(128 + Signal::SIGKILL as i32);
    let streams = streams.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(Finished { status: lifeline.map(|_| status), streams, output: output.into_text() })
}

/// The start and the end of a stream.
#[derive(Default)]
struct Ends {
    bytes: Vec<u8>,
    is_cut: bool,
}

impl Ends {
    fn push(&mut self, more: &[u8]) {
        self.bytes.extend_from_slice(more);
        if self.bytes.len() > 3 * SHOWN {
            self.bytes.drain(SHOWN..self.bytes.len() - SHOWN);
            self.is_cut = true;
        }
    }

    fn into_text(mut self) -> String {
        if self.is_cut {
            self.bytes.splice(SHOWN..SHOWN, *b"\n[ttd left out the middle]\n");
        }
        String::from_utf8_lossy(&self.bytes).into_owned()
    }
}

/// A program that uses [`command`] calls this first. It does not return in a reaper.
pub fn run_if_reaper() {
    let mut words = std::env::args_os();
    if words.next().is_none_or(|name| name != REAPER_NAME) {
        return;
    }
    // Out of the terminal's session, Ctrl-C cannot end the reaper before its work is done. None of
    // these is a reason not to run the command.
    let _ = setsid();
    let _ = nix::sys::prctl::set_child_subreaper(true);
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    let _ = SigSet::empty().thread_set_mask();
    let program = words.next().unwrap_or_default();
    let mut command = Command::new(&program);
    #[allow(clippy::zombie_processes, reason = "it is reaped with the orphans")]
    let child = command.args(words).stdin(Stdio::null()).process_group(0).spawn();
    let child =
        child.map(|child| Pid::from_raw(child.id().cast_signed())).unwrap_or_else(|cause| {
            eprintln!("cannot run {}: {cause}", program.display());
            std::process::exit(127)
        });
    std::thread::spawn(move || {
        let _ = io::stdin().read_to_end(&mut Vec::new());
        let _ = kill(child, Signal::SIGKILL);
    });
    let status = loop {
        match waitpid(None, None) {
            Ok(WaitStatus::Exited(pid, status)) if pid == child => break status,
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == child => break 128 + signal as i32,
            Err(Errno::ECHILD) => break 128 + Signal::SIGKILL as i32,
            _ => {}
        }
    };
    let _ = killpg(child, Signal::SIGKILL);
    end_orphans();
    std::process::exit(status)
}

/// Each that dies leaves its own children to this process, until there are none.
fn end_orphans() {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Err(Errno::ECHILD) => return,
            Ok(WaitStatus::StillAlive) => {
                for child in children() {
                    // One that leads a group takes it along, which outruns a loop of forks.
                    let _ = killpg(child, Signal::SIGKILL);
                    let _ = kill(child, Signal::SIGKILL);
                }
                std::thread::sleep(Duration::from_millis(1));
            }
            _ => {}
        }
    }
}

/// Not every kernel has `/proc/self/task/*/children`.
fn children() -> impl Iterator<Item = Pid> {
    let own = std::process::id().to_string();
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |process| {
        let pid = process.file_name().to_str()?.parse().ok()?;
        let stat = std::fs::read(process.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let parent = stat.rsplit_once(") ")?.1.split(' ').nth(1)?;
        (parent == own).then(|| Pid::from_raw(pid))
    })
}
