//! Running a command so that it cannot hang a test or outlive it.
//!
//! Each command leads a process group of its own, which is killed if its time runs out or the
//! test gives up on it. Its output is drained as it comes, so that it never blocks on a pipe.

use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use super::{TIMEOUT, holds_by};

#[must_use = "a command does nothing until it is run"]
pub struct Invocation {
    command: Command,
    input: Option<Vec<u8>>,
    timeout: Duration,
}

impl Invocation {
    pub fn new(program: impl AsRef<OsStr>, folder: &Path) -> Self {
        let mut command = Command::new(program);
        command.current_dir(folder).env("LC_ALL", "C").env_remove("RUST_BACKTRACE");
        command
            .env_remove("TTD_LOG")
            .env_remove("DEBUGINFOD_URLS")
            .env("XDG_CACHE_HOME", concat!(env!("CARGO_TARGET_TMPDIR"), "/cache"));
        // Cargo points this at its own folders, which a user's programs would not search.
        command.env_remove("LD_LIBRARY_PATH");
        Self { command, input: None, timeout: TIMEOUT }
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    /// Bytes for standard input, which is otherwise `/dev/null`.
    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = Some(input.into());
        self
    }

    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    #[track_caller]
    pub fn run(self) -> Outcome {
        self.spawn().wait()
    }

    #[track_caller]
    pub fn spawn(mut self) -> Running {
        let stdin = if self.input.is_some() { Stdio::piped() } else { Stdio::null() };
        self.command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let (mut child, description) = self.start();
        if let (Some(mut pipe), Some(input)) = (child.stdin.take(), self.input) {
            // The command is free not to read it all.
            std::thread::spawn(move || pipe.write_all(&input));
        }
        let stdout = Drain::new(child.stdout.take().unwrap());
        let stderr = Drain::new(child.stderr.take().unwrap());
        let deadline = Instant::now() + self.timeout;
        Running { child, description, stdout, stderr, keyboard: None, deadline }
    }

    /// Starts it in the foreground of a new terminal. All that it prints counts as standard output.
    #[track_caller]
    pub fn spawn_on_terminal(mut self) -> Running {
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let path = ptsname_r(&master).unwrap();
        let mut options = File::options();
        options.read(true).write(true).custom_flags(OFlag::O_NOCTTY.bits());
        let terminal = || options.open(&path).unwrap();

        let mut session = Command::new("setsid");
        session.arg("--ctty").arg(self.command.get_program()).args(self.command.get_args());
        session.current_dir(self.command.get_current_dir().unwrap()).env("TERM", "vt100");
        for (name, value) in self.command.get_envs() {
            match value {
                Some(value) => session.env(name, value),
                None => session.env_remove(name),
            };
        }
        session.stdin(terminal()).stdout(terminal()).stderr(terminal());
        self.command = session;

        let (child, description) = self.start();
        let master = File::from(OwnedFd::from(master));
        let stdout = Drain::new(master.try_clone().unwrap());
        let stderr = Drain::new(std::io::empty());
        let deadline = Instant::now() + self.timeout;
        Running { child, description, stdout, stderr, keyboard: Some(master), deadline }
    }

    #[track_caller]
    fn start(&mut self) -> (Child, String) {
        let words = std::iter::once(self.command.get_program()).chain(self.command.get_args());
        let description = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        match self.command.spawn() {
            Ok(child) => (child, description),
            Err(error) => {
                panic!("cannot start `{description}`: {error}; tests/run installs missing tools")
            }
        }
    }
}

/// Collects everything from one stream until its last writer closes it.
struct Drain {
    bytes: Arc<Mutex<Vec<u8>>>,
    thread: JoinHandle<()>,
}

impl Drain {
    fn new(mut stream: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&bytes);
        let thread = std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = stream.read(&mut buffer) {
                sink.lock().unwrap().extend_from_slice(&buffer[..length]);
            }
        });
        Self { bytes, thread }
    }

    fn bytes(&self) -> Vec<u8> {
        self.bytes.lock().unwrap().clone()
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes()).into_owned()
    }

    fn is_closed(&self) -> bool {
        self.thread.is_finished()
    }
}

/// A command that has started. Dropping it kills its process group.
pub struct Running {
    child: Child,
    description: String,
    stdout: Drain,
    stderr: Drain,
    keyboard: Option<File>,
    deadline: Instant,
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    /// Signals the command itself, not its children.
    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// Types on the terminal of [`Invocation::spawn_on_terminal`].
    pub fn type_keys(&self, keys: &str) {
        let mut keyboard = self.keyboard.as_ref().expect("the command is not on a terminal");
        keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for `text` on standard output, and returns the output so far.
    #[track_caller]
    pub fn wait_for_stdout(&self, text: &str) -> String {
        self.wait_for(&self.stdout, text)
    }

    /// Waits for `text` on standard error, and returns the output so far.
    #[track_caller]
    pub fn wait_for_stderr(&self, text: &str) -> String {
        self.wait_for(&self.stderr, text)
    }

    #[track_caller]
    fn wait_for(&self, stream: &Drain, text: &str) -> String {
        holds_by(self.deadline, || stream.is_closed() || stream.text().contains(text));
        let seen = stream.text();
        assert!(seen.contains(text), "never printed {text:?}: {}", self.outcome(-1));
        seen
    }

    /// Waits until the command has exited and every process has let go of its output.
    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let finished = holds_by(self.deadline, || self.is_finished());
        assert!(finished, "timed out: {}", self.outcome(-1));
        let status = self.child.wait().unwrap();
        let outcome = self.outcome(status.code().or(status.signal().map(|it| 128 + it)).unwrap());
        Outcome { signal: status.signal(), dumped_core: status.core_dumped(), ..outcome }
    }

    fn is_finished(&mut self) -> bool {
        // The child is reaped last: until then its id cannot go to another process group.
        self.stdout.is_closed()
            && self.stderr.is_closed()
            && self.child.try_wait().unwrap().is_some()
    }

    fn outcome(&self, status: i32) -> Outcome {
        Outcome {
            command: self.description.clone(),
            status,
            signal: None,
            dumped_core: false,
            stdout: self.stdout.text(),
            stderr: self.stderr.text(),
            stdout_bytes: self.stdout.bytes(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.is_finished() {
            // Either call fails only if there is nothing left to clean up.
            let _ = killpg(self.pid(), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

/// What a command did. Displaying it gives all that a failure message needs.
#[derive(Clone)]
pub struct Outcome {
    pub command: String,
    /// As a shell reports it: 128+N for signal N.
    pub status: i32,
    /// The signal that it died of, if it did not exit.
    pub signal: Option<i32>,
    pub dumped_core: bool,
    pub stdout: String,
    pub stderr: String,
    /// Standard output exactly, for when it is not text.
    pub stdout_bytes: Vec<u8>,
}

impl Outcome {
    #[track_caller]
    pub fn expect_status(self, status: i32) -> Self {
        assert!(self.status == status, "expected status {status}: {self}");
        self
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.expect_status(0)
    }

    #[track_caller]
    pub fn expect_stdout(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected {text:?} on standard output: {self}");
        self
    }

    #[track_caller]
    pub fn expect_stderr(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} on standard error: {self}");
        self
    }

    /// Standard output as the one JSON document that `--json` promises.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        match serde_json::from_str(&self.stdout) {
            Ok(document) => document,
            Err(error) => panic!("not one JSON document ({error}): {self}"),
        }
    }

    /// The lines of standard error that `ttd` itself wrote.
    pub fn notices(&self) -> Vec<&str> {
        self.stderr.lines().filter(|line| line.starts_with("ttd: ")).collect()
    }

    /// Standard error without [`Self::notices`].
    pub fn program_stderr(&self) -> String {
        self.stderr.split_inclusive('\n').filter(|line| !line.starts_with("ttd: ")).collect()
    }

    /// Checks that both commands printed the same, apart from `ttd`'s notices.
    #[track_caller]
    pub fn expect_output_of(self, other: &Self) -> Self {
        let same = self.stdout_bytes == other.stdout_bytes
            && self.program_stderr() == other.program_stderr();
        assert!(same, "the output differs.\n{other}\n{self}");
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 4000;
        match self.status {
            -1 => writeln!(formatter, "`{}`", self.command)?,
            status => writeln!(formatter, "`{}` ended with status {status}", self.command)?,
        }
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            if !text.is_empty() {
                let start = text.floor_char_boundary(text.len().saturating_sub(SHOWN));
                let ellipsis = if start > 0 { "[...]" } else { "" };
                writeln!(formatter, "--- {name}\n{ellipsis}{}", text[start..].trim_end())?;
            }
        }
        Ok(())
    }
}
