//! The scratch copy: one folder a project, in which its snapshots take turns.
//!
//! It is in the user's cache and not under `.ttd/`, where a makefile's `find`, an editor's index or
//! Cargo's search for a workspace would take it for a part of the project, and git run by a test
//! would find the user's repository.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use ttd_children::reaper;
use ttd_children::reaper::Finished;

use super::cargo;
use super::checkout::{Checkout, remove};
use super::recipe::TestCommand;
use crate::error::{Attempt, Error, Result};
use crate::store::Store;
use crate::tree::Digest;

const COMPILERS: [&str; 6] = ["cc", "c++", "gcc", "g++", "clang", "clang++"];
/// Stands in for each compiler. `-g` changes no code, and gives a diff its lines.
const WITH_DEBUG_INFO: &str = "#!/bin/sh\nPATH=${TTD_PATH:-/usr/bin} exec \"${0##*/}\" -g \"$@\"\n";
const PROJECT_LINK: &str = "project";

/// Only one process at a time has it.
pub struct ScratchCopy {
    home: PathBuf,
    pub checkout: Checkout,
    _lock: File,
}

impl ScratchCopy {
    /// Calls `waiting` first if another process has it.
    pub fn take(project: &Path, waiting: impl FnOnce()) -> Result<Self> {
        let home = cache()?.join(Digest::of(project.as_os_str().as_bytes()).short());
        fs::create_dir_all(&home).to("create", &home)?;
        let lock = File::open(&home).to("open", &home)?;
        if lock.try_lock().is_err() {
            waiting();
            lock.lock().to("lock", &home)?;
        }
        if fs::read_link(home.join(PROJECT_LINK)).is_err() {
            symlink(project, home.join(PROJECT_LINK)).to("create", &home)?;
            home.parent().into_iter().for_each(remove_abandoned);
        }
        install_scripts(&home.join("bin"))?;
        // Some builds name their product after their folder.
        let root = home.join("copy").join(project.file_name().unwrap_or("root".as_ref()));
        let checkout = Checkout::new(project, root, home.join("placed.json"));
        Ok(Self { home, checkout, _lock: lock })
    }

    pub fn root(&self) -> &Path {
        &self.checkout.root
    }

    /// Frees the space that the copy takes.
    pub fn clear(self) -> Result<()> {
        remove(&self.home.join("placed.json"))?;
        remove(&self.home.join("copy"))
    }

    /// Makes the copy's paths in some text relative.
    pub fn shorten(&self, text: &str) -> String {
        text.replace(&format!("{}/", self.root().display()), "")
    }

    pub fn run(&self, test: &TestCommand) -> Result<Finished> {
        self.run_under(&[], test)
    }

    /// Runs a test as the last arguments of another command.
    pub fn run_under(&self, wrapper: &[OsString], test: &TestCommand) -> Result<Finished> {
        let mut command = reaper::command();
        let folder = self.root().join(&test.folder).components().collect::<PathBuf>();
        command.args(wrapper).args(&test.words).current_dir(&folder).env("PWD", &folder);
        let usual = search_path();
        let mut path = self.home.join("bin").into_os_string();
        path.extend([":".as_ref(), usual.as_os_str()]);
        command.env("PATH", path).env("TTD_PATH", usual);
        // Messages are parsed, and a shared target folder is the user's.
        command.env("LANGUAGE", "en").env("CARGO_TERM_COLOR", "never");
        command.env("CARGO_TARGET_DIR", self.root().join("target"));
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "CARGO_BUILD_BUILD_DIR"] {
            command.env_remove(name);
        }
        command.env("GIT_CEILING_DIRECTORIES", &self.home).envs(test.environment.iter().cloned());
        let mut finished = reaper::run(command, test.timeout).to("run a command in", &folder)?;
        log::debug!(
            "the command ended with status {:?} (limit {:?}), and wrote {} bytes",
            finished.status,
            test.timeout,
            finished.streams.iter().map(String::len).sum::<usize>()
        );
        finished.output = self.shorten(&without_colour(&finished.output));
        Ok(finished)
    }
}

pub fn without_colour(text: &str) -> String {
    let mut parts = text.split("\x1b[");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| {
        let part = part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        part.strip_prefix(['m', 'K']).unwrap_or(part)
    });
    [first].into_iter().chain(rest).collect()
}

fn search_path() -> OsString {
    std::env::var_os("PATH").unwrap_or("/usr/bin:/bin".into())
}

pub fn is_installed(program: &str) -> bool {
    std::env::split_paths(&search_path()).any(|folder| folder.join(program).is_file())
}

fn install_scripts(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).to("create", folder)?;
    let compilers = COMPILERS.into_iter().filter(|name| is_installed(name));
    for (name, script) in compilers.map(|name| (name, WITH_DEBUG_INFO)).chain([cargo::DESCRIBE]) {
        let path = folder.join(name);
        if !fs::metadata(&path).is_ok_and(|script| script.mode() & 0o100 != 0) {
            fs::write(&path, script).to("write", &path)?;
            fs::set_permissions(&path, Permissions::from_mode(0o755)).to("write", &path)?;
        }
    }
    Ok(())
}

/// The first of the usual places that is, or can be made, a folder of this user's alone.
fn cache() -> Result<PathBuf> {
    let named = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let user = nix::unistd::geteuid().as_raw();
    let places = [
        named("XDG_CACHE_HOME").map(|cache| cache.join("ttd/scratch")),
        named("HOME").map(|home| home.join(".cache/ttd/scratch")),
        Some(std::env::temp_dir().join(format!("ttd-scratch-{user}"))),
    ];
    let usable = |place: PathBuf| {
        DirBuilder::new().recursive(true).mode(0o700).create(&place).ok()?;
        let metadata = fs::symlink_metadata(&place).ok()?;
        (metadata.is_dir() && metadata.uid() == user).then(|| place.canonicalize().ok())?
    };
    let remedy = "there is nowhere to build; set XDG_CACHE_HOME to a folder that you can write";
    places.into_iter().flatten().find_map(usable).ok_or_else(|| Error::Refused(remedy.into()))
}

/// Removes the copies of projects that are gone.
fn remove_abandoned(cache: &Path) {
    for home in fs::read_dir(cache).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if fs::read_link(home.join(PROJECT_LINK)).is_ok_and(|project| !Store::exists_in(&project))
            && let Ok(lock) = File::open(&home)
            && lock.try_lock().is_ok()
        {
            // It only takes space, and the next new project tries again.
            let _ = remove(&home);
        }
    }
}
