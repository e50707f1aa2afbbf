//! What is asked of git. Only plumbing is used, and nothing here writes to the user's repository.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};

/// Settings under which making an index would run a program, skip files or write beside the real index.
const SETTINGS: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "submodule.recurse=false",
];
const SUBMODULE_MODE: &[u8] = b"160000 ";

pub struct Revision {
    /// As the user typed it.
    pub name: String,
    /// The top of the user's working tree.
    pub top: PathBuf,
    commit: String,
}

fn git(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command
        .current_dir(folder)
        .stdin(Stdio::null())
        .args(SETTINGS.iter().flat_map(|it| ["-c", it]));
    command
}

fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().context("cannot run git")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "git failed ({})",
        complaint.lines().next().unwrap_or("no message")
    );
    Ok(output.stdout)
}

fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

fn items(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|&byte| byte == 0).filter(|item| !item.is_empty())
}

impl Revision {
    pub fn find(folder: &Path, name: &str) -> Result<Self> {
        let top = output_of(git(folder).args(["rev-parse", "--show-toplevel"]));
        let top = top.context("--since needs a git repository")?;
        let wanted = format!("{name}^{{commit}}");
        let commit = output_of(git(folder).args([
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &wanted,
        ]));
        let commit = commit.map_err(|_| {
            anyhow!("git has no revision {name}; in a shallow clone, fetch it first")
        })?;
        let commit = String::from_utf8_lossy(&commit).trim().into();
        Ok(Self {
            name: name.into(),
            top: path_of(top.strip_suffix(b"\n").unwrap_or(&top)),
            commit,
        })
    }

    /// Writes its files to `root`, with those of each submodule that the user has checked out.
    pub fn write_to(&self, root: &Path, index: &Path) -> Result<()> {
        write_commit(&self.top, self.commit.as_ref(), root, index)
    }

    /// The files that may differ in the working tree: those that git tracks, and those that it does not.
    pub fn changed_files(&self) -> Result<[Vec<PathBuf>; 2]> {
        let list = |words: &[&str]| {
            anyhow::Ok(items(&output_of(git(&self.top).args(words))?).map(path_of).collect())
        };
        Ok([
            list(&[
                "diff-index",
                "-z",
                "--name-only",
                "--ignore-submodules=all",
                &self.commit,
                "--",
            ])?,
            list(&["ls-files", "-z", "--others", "--exclude-standard"])?,
        ])
    }
}

fn write_commit(repository: &Path, commit: &OsStr, root: &Path, index: &Path) -> Result<()> {
    let with_index = || {
        let mut command = git(repository);
        command.env("GIT_INDEX_FILE", index);
        command
    };
    std::fs::create_dir_all(root).with_context(|| format!("cannot make {}", root.display()))?;
    output_of(with_index().arg("read-tree").arg(commit))?;
    output_of(
        with_index().args(["checkout-index", "--all", "--force", "--prefix"]).arg(root.join("")),
    )?;
    let entries = output_of(with_index().args(["ls-files", "-z", "--stage"]))?;
    std::fs::remove_file(index)?;
    for entry in items(&entries).filter_map(|entry| entry.strip_prefix(SUBMODULE_MODE)) {
        let commit = entry.split(|&byte| byte == b' ').next().unwrap_or_default();
        let path = path_of(entry.splitn(2, |&byte| byte == b'\t').nth(1).unwrap_or_default());
        if repository.join(&path).join(".git").exists() {
            write_commit(
                &repository.join(&path),
                OsStr::from_bytes(commit),
                &root.join(&path),
                index,
            )?;
        }
    }
    Ok(())
}
