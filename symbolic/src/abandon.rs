//! Clears up after searches that are cut short, while their threads are still at work.

use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};
use std::time::Duration;
use std::{fs, io};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

/// A program that is being killed may add a file while its folder is removed.
const REMOVALS: u32 = 20;
const BETWEEN_REMOVALS: Duration = Duration::from_millis(25);

struct Cleanup {
    folders: Vec<PathBuf>,
    children: Vec<u32>,
}

static CLEANUP: Mutex<Cleanup> = Mutex::new(Cleanup { folders: Vec::new(), children: Vec::new() });
/// Whoever makes a folder or starts a recorder holds it to read. [`abandon`] takes it for good.
static GATE: RwLock<()> = RwLock::new(());

fn cleanup() -> MutexGuard<'static, Cleanup> {
    CLEANUP.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn scratch_folder() -> io::Result<TempDir> {
    let _open = GATE.read();
    let folder = tempfile::Builder::new().prefix("ttd-search-").tempdir()?;
    cleanup().folders.push(folder.path().into());
    Ok(folder)
}

/// Has [`abandon`] kill it.
pub(crate) fn adopt(child: &Child) {
    cleanup().children.push(child.id());
}

/// Once the search is abandoned this never returns, so that a child's death is not taken for a result.
pub(crate) fn disown(child: &Child) {
    let _open = GATE.read();
    cleanup().children.retain(|&id| id != child.id());
}

/// Runs the command that `prepare` returns, having furnished a scratch folder for it.
pub(crate) fn run_recorder(prepare: impl FnOnce() -> io::Result<Command>) -> io::Result<()> {
    let open = GATE.read();
    let mut recorder = ttd_recorder::with_inherited_signals(&mut prepare()?).spawn()?;
    adopt(&recorder);
    drop(open);
    let status = recorder.wait();
    disown(&recorder);
    status.map(drop)
}

/// Ends the runs and solvers of every search, and removes their files. The searches never return, so the
/// process must exit next.
pub fn abandon() {
    std::mem::forget(GATE.write());
    let cleanup = cleanup();
    for &child in &cleanup.children {
        let _ = kill(Pid::from_raw(child.cast_signed()), Signal::SIGKILL);
    }
    cleanup.folders.iter().for_each(|folder| remove(folder));
}

fn remove(folder: &Path) {
    for _ in 0..REMOVALS {
        if fs::remove_dir_all(folder).is_ok() || !folder.exists() {
            return;
        }
        std::thread::sleep(BETWEEN_REMOVALS);
    }
}
