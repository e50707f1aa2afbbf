//! A working folder for one trial. It holds links to all that the real one does, so relative paths
//! still lead somewhere, while new files and the varied ones are its own.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

/// Without `.` and `..`.
pub fn tidied(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = tidy.pop(),
            Component::CurDir => {}
            part => tidy.push(part),
        }
    }
    tidy
}

/// How many folders up a word leads, if it is a path or ends in one.
pub fn ascent(word: &OsStr) -> usize {
    let text = word.to_string_lossy();
    let path = Path::new(text.rsplit('=').next().unwrap_or_default());
    path.components()
        .skip_while(|it| *it == Component::CurDir)
        .take_while(|it| *it == Component::ParentDir)
        .count()
}

/// Makes `copy` a mirror of `real`. Of the relative paths, `folder` is a true folder in it, and `files`
/// are left for the caller to write.
pub fn mirror(real: &Path, copy: &Path, folder: Option<&Path>, files: &[&Path]) -> io::Result<()> {
    fs::create_dir(copy)?;
    let mut names =
        Vec::from_iter(fs::read_dir(real).into_iter().flatten().flatten().map(|it| it.file_name()));
    names.extend(
        files.iter().copied().chain(folder).filter_map(|it| it.iter().next()).map(OsStr::to_owned),
    );
    names.sort();
    names.dedup();
    for name in names {
        let files = Vec::from_iter(files.iter().filter_map(|it| it.strip_prefix(&name).ok()));
        match folder.and_then(|it| it.strip_prefix(&name).ok()) {
            _ if files.contains(&Path::new("")) => {}
            None if files.is_empty() => {
                std::os::unix::fs::symlink(real.join(&name), copy.join(&name))?
            }
            folder => mirror(&real.join(&name), &copy.join(&name), folder, &files)?,
        }
    }
    Ok(())
}
