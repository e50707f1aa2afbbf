//! Running a command so that nothing of it is left afterwards.
//!
//! The command's parent is a reaper: this program executed again, as a subreaper, so that every
//! orphan becomes its child whatever session it has made for itself. The reaper ends them all when
//! the command exits or when its [`Lifeline`](crate::Lifeline), which is its standard input, closes.

use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, setsid};

use crate::Cleanup;

const REAPER_NAME: &str = "ttd-reaper";
const INPUT_VARIABLE: &str = "TTD_REAPER_INPUT";
/// How long a reaper may take to clear up.
pub(crate) const GRACE: Duration = Duration::from_secs(5);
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

impl Finished {
    /// Of both streams.
    pub fn last_lines(&self, count: usize) -> String {
        last_lines(&self.output, count)
    }
}

pub fn last_lines(text: &str, count: usize) -> String {
    let lines = Vec::from_iter(text.lines());
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// A command whose arguments are the words of the one to run.
pub fn command() -> Command {
    command_of("/proc/self/exe".as_ref())
}

/// The same, for a process that is not itself a `ttd`.
pub fn command_of(ttd: &Path) -> Command {
    let mut command = Command::new(ttd);
    command.arg0(REAPER_NAME);
    command
}

/// Gives the command this file as its standard input, which is otherwise empty.
pub fn set_input(command: &mut Command, file: &Path) {
    command.env(INPUT_VARIABLE, file);
}

/// Is given what a command prints, and says how long it may run.
pub trait Listener {
    /// `pipe` is an index into the pipes that are read.
    fn hear(&mut self, pipe: usize, bytes: &[u8]);
    /// When to end the command. It is asked again at that time, and may put it off.
    fn deadline(&mut self) -> Option<Instant>;
}

pub fn run(command: Command, timeout: Duration) -> io::Result<Finished> {
    run_within(&Cleanup::default(), command, Some(timeout))
}

/// As [`run`], for a process that must not end before the command has.
pub fn run_within(
    cleanup: &Cleanup,
    mut command: Command,
    timeout: Option<Duration>,
) -> io::Result<Finished> {
    let ((output, output_end), (errors, errors_end)) = (io::pipe()?, io::pipe()?);
    command.stdout(output_end).stderr(errors_end);
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let mut kept = KeptOutput { deadline, ..Default::default() };
    let status = listen(cleanup, command, vec![output.into(), errors.into()], &mut kept)?;
    let streams = kept.streams.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(Finished { status, streams, output: kept.output.into_text() })
}

/// Runs a [`command`] that writes to `pipes`, which may be pseudo-terminals. The status is that of
/// [`Finished`].
pub fn listen(
    cleanup: &Cleanup,
    command: Command,
    pipes: Vec<OwnedFd>,
    listener: &mut dyn Listener,
) -> io::Result<Option<i32>> {
    let mut reaper = cleanup.spawn_reaper(command)?;
    let mut pipes: Vec<(usize, OwnedFd)> = pipes.into_iter().enumerate().collect();
    let (mut was_ended, mut end_of_grace) = (false, None);
    let mut buffer = vec![0; 1 << 16];
    while !pipes.is_empty() {
        let deadline = end_of_grace.or_else(|| listener.deadline());
        let left = deadline.map(|it| it.saturating_duration_since(Instant::now()));
        if left.is_some_and(|left| left.is_zero()) {
            if end_of_grace.is_some() {
                reaper.kill()?;
                break;
            }
            // While this process was stopped, as by Ctrl-Z, the command may have finished.
            was_ended = reaper.try_wait()?.is_none();
            cleanup.close_lifeline(&reaper);
            end_of_grace = Some(Instant::now() + GRACE);
            continue;
        }
        let mut waits: Vec<_> =
            pipes.iter().map(|(_, pipe)| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
        let left = left.and_then(|left| PollTimeout::try_from(left).ok());
        match poll(&mut waits, left.unwrap_or(PollTimeout::MAX)) {
            Ok(_) => {}
            Err(Errno::EINTR) => continue,
            Err(cause) => return Err(cause.into()),
        }
        let ready: Vec<bool> = waits.iter().map(|wait| wait.any().unwrap_or(true)).collect();
        for index in (0..pipes.len()).rev().filter(|&index| ready[index]) {
            let (number, pipe) = &pipes[index];
            // A pseudo-terminal gives the error where a pipe gives its end.
            match nix::unistd::read(pipe, &mut buffer) {
                Ok(0) | Err(Errno::EIO) => drop(pipes.remove(index)),
                length => listener.hear(*number, &buffer[..length?]),
            }
        }
    }
    let status = reaper.wait()?.code().unwrap_or(128 + Signal::SIGKILL as i32);
    cleanup.close_lifeline(&reaper);
    Ok((!was_ended).then_some(status))
}

#[derive(Default)]
struct KeptOutput {
    deadline: Option<Instant>,
    streams: [Vec<u8>; 2],
    output: Ends,
}

impl Listener for KeptOutput {
    fn hear(&mut self, pipe: usize, bytes: &[u8]) {
        self.output.push(bytes);
        let room = PARSED - self.streams[pipe].len();
        self.streams[pipe].extend_from_slice(&bytes[..bytes.len().min(room)]);
    }

    fn deadline(&mut self) -> Option<Instant> {
        self.deadline
    }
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
    command.args(words).env_remove(INPUT_VARIABLE).process_group(0);
    let input = std::env::var_os(INPUT_VARIABLE).unwrap_or("/dev/null".into());
    #[allow(clippy::zombie_processes, reason = "it is reaped with the orphans")]
    let child = std::fs::File::open(input).and_then(|input| command.stdin(input).spawn());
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
