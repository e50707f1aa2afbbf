//! Clears up after work that a signal cuts short, while its threads are still running.

use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::Duration;
use std::{fs, io};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

/// A program that is being killed may add a file while its folder is removed.
const REMOVALS: u32 = 20;
const BETWEEN_REMOVALS: Duration = Duration::from_millis(25);

/// The children and folders that must not outlast a command. Clones share them.
#[derive(Clone, Default)]
pub struct Cleanup(Arc<Shared>);

#[derive(Default)]
struct Shared {
    known: Mutex<Known>,
    /// Whoever makes a folder or starts a child holds it to read. `abandon` takes it for good.
    gate: RwLock<()>,
}

#[derive(Default)]
struct Known {
    folders: Vec<PathBuf>,
    children: Vec<u32>,
}

impl Cleanup {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn temporary_folder(&self, prefix: &str) -> io::Result<TempDir> {
        let _open = self.0.gate.read();
        let folder = tempfile::Builder::new().prefix(prefix).tempdir()?;
        self.known().folders.push(folder.path().into());
        Ok(folder)
    }

    /// Starts the command that `prepare` returns, which may first put files in a temporary folder.
    /// Give the child to [`Self::release`] when it has ended, or before ending it.
    pub fn spawn(&self, prepare: impl FnOnce() -> io::Result<Command>) -> io::Result<Child> {
        let _open = self.0.gate.read();
        let child = prepare()?.spawn()?;
        self.known().children.push(child.id());
        Ok(child)
    }

    /// After [`Self::abandon`] this never returns, so that a child's death is not taken for a result.
    pub fn release(&self, child: &Child) {
        let _open = self.0.gate.read();
        self.known().children.retain(|&id| id != child.id());
    }

    /// As [`Self::spawn`], and waits for it.
    pub fn run(&self, prepare: impl FnOnce() -> io::Result<Command>) -> io::Result<()> {
        let mut child = self.spawn(prepare)?;
        let status = child.wait();
        self.release(&child);
        status.map(drop)
    }

    /// Kills the children and removes the folders. The work that made them never goes on, so the
    /// process must exit next.
    pub fn abandon(&self) {
        std::mem::forget(self.0.gate.write());
        let known = self.known();
        for &child in &known.children {
            let _ = kill(Pid::from_raw(child.cast_signed()), Signal::SIGKILL);
        }
        known.folders.iter().for_each(|folder| remove(folder));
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
