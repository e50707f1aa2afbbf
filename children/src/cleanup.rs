//! Clears up after work that a signal cuts short, while its threads are still running.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::{Duration, Instant};
use std::{fs, io};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::Lifeline;
use crate::reaper::GRACE;
use crate::signals::{die_of, ending_signals, on_signals};

/// A program that is being killed may add a file while its folder is removed.
const REMOVALS: u32 = 20;
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);
const BETWEEN_REMOVALS: Duration = Duration::from_millis(25);

/// The folders that must not outlast a command, and the children that use them. Clones share them.
#[derive(Clone, Default)]
pub struct Cleanup(Arc<CleanupState>);

#[derive(Default)]
struct CleanupState {
    known: Mutex<Known>,
    /// Whoever makes a folder or starts a child holds it to read. `abandon` takes it for good.
    gate: RwLock<()>,
    endable_work: Mutex<()>,
}

#[derive(Default)]
struct Known {
    folders: Vec<PathBuf>,
    /// By process id.
    children: HashMap<u32, Lifeline>,
    foreground: Option<Pid>,
}

impl Cleanup {
    /// When a signal ends this process, it first clears up and calls `before_dying`. Call this before
    /// any thread starts.
    pub fn on_interruption(before_dying: fn()) -> io::Result<Self> {
        let cleanup = Self::default();
        let shared = cleanup.clone();
        on_signals(ending_signals(), move |signal| {
            let foreground = shared.known().foreground;
            match foreground {
                // The terminal has sent it these too.
                Some(_) if matches!(signal, Signal::SIGINT | Signal::SIGQUIT) => {}
                Some(child) => _ = kill(child, signal),
                None => {
                    shared.abandon();
                    before_dying();
                    die_of(signal)
                }
            }
        })?;
        Ok(cleanup)
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Only the user can enter it.
    pub fn temporary_folder(&self, prefix: &str) -> io::Result<TempDir> {
        let _open = self.0.gate.read();
        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix(prefix).permissions(private).tempdir()?;
        self.known().folders.push(folder.path().into());
        Ok(folder)
    }

    /// Runs the command that `prepare` returns, which may first put files in a temporary folder. After
    /// an interruption this never returns, so that the child's death is not taken for a result.
    pub fn run(&self, prepare: impl FnOnce() -> io::Result<Command>) -> io::Result<()> {
        let open = self.0.gate.read();
        let lifeline = Lifeline::new()?;
        let mut child = lifeline.spawn(&mut prepare()?)?;
        self.known().children.insert(child.id(), lifeline);
        drop(open);
        let status = child.wait();
        self.close_lifeline(&child);
        status.map(drop)
    }

    /// It takes the command, so that this process holds no end of the pipes that it was given.
    pub(crate) fn spawn_reaper(&self, mut command: Command) -> io::Result<Child> {
        let _open = self.0.gate.read();
        let lifeline = Lifeline::new()?;
        let reaper = command.stdin(lifeline.reading_end()?).spawn()?;
        self.known().children.insert(reaper.id(), lifeline);
        Ok(reaper)
    }

    /// After an interruption this never returns.
    pub(crate) fn close_lifeline(&self, child: &Child) {
        let _open = self.0.gate.read();
        self.known().children.remove(&child.id());
    }

    /// Does `work`. Once it `is_unwanted`, each child that it has or starts is ended. So one
    /// such work waits for another.
    pub fn ending_children_if<T>(
        &self,
        is_unwanted: impl Fn() -> bool + Sync,
        work: impl FnOnce() -> T,
    ) -> T {
        let _alone = self.0.endable_work.lock();
        let (finish, finished) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            let is_unwanted = &is_unwanted;
            scope.spawn(move || {
                while finished.recv_timeout(BETWEEN_LOOKS) == Err(RecvTimeoutError::Timeout) {
                    if is_unwanted() {
                        self.known().children.clear();
                    }
                }
            });
            let _finish = finish;
            work()
        })
    }

    /// Starts a child that the user works in, at the terminal. From then on the signals are for it to
    /// act on, and the caller ends when it does.
    pub fn spawn_in_foreground(&self, command: &mut Command) -> io::Result<Child> {
        let _open = self.0.gate.read();
        let mut known = self.known();
        let child = command.spawn()?;
        known.foreground = Some(Pid::from_raw(child.id().cast_signed()));
        Ok(child)
    }

    /// Kills the children and removes the folders. The work that made them never goes on, so the
    /// process must exit next.
    fn abandon(&self) {
        std::mem::forget(self.0.gate.write());
        let mut known = self.known();
        let children = Vec::from_iter(known.children.drain().map(|(id, _)| id));
        children.into_iter().for_each(await_end);
        known.folders.iter().for_each(|folder| remove(folder));
    }
}

/// A reaper ends only once all that it started has. The child is left for its owner to reap.
fn await_end(child: u32) {
    let (child, deadline) = (Pid::from_raw(child.cast_signed()), Instant::now() + GRACE);
    let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    while waitid(Id::Pid(child), flags) == Ok(WaitStatus::StillAlive) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn remove(folder: &Path) {
    for _ in 0..REMOVALS {
        if fs::remove_dir_all(folder).is_ok() || !folder.exists() {
            return;
        }
        std::thread::sleep(BETWEEN_REMOVALS);
    }
}
