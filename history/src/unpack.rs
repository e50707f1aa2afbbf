//! Writing a snapshot's files. Nothing is written through a link or over a file, so whatever a
//! history says, all of it lands inside the folder that the user named.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::Path;

use crate::error::{Attempt, Error, Result};
use crate::store::{SaveId, Store};
use crate::tree::{Entry, RelativePath};

/// Writes a save into a new or empty folder, and returns the number of files.
pub fn unpack(store: &Store, id: SaveId, folder: &Path) -> Result<usize> {
    let tree = store.tree(id)?;
    if folder.exists() && !fs::read_dir(folder).is_ok_and(|mut names| names.next().is_none()) {
        let folder = folder.display();
        return Err(Error::Refused(format!("{folder} is in the way; give a new or empty folder")));
    }
    fs::create_dir_all(folder).to("create", folder)?;
    for (path, &entry) in &tree.entries {
        let content = entry.content().map(|digest| store.blob(digest)).transpose()?;
        place(folder, path, entry, &content.unwrap_or_default())?;
    }
    Ok(tree.files().count())
}

/// Returns the file, if it is a regular one.
pub(crate) fn place(
    root: &Path,
    path: &RelativePath,
    entry: Entry,
    content: &[u8],
) -> Result<Option<File>> {
    let target = root.join(path.as_path());
    let create = || {
        let folders: Vec<_> = path.folders().filter(|folder| !folder.is_root()).collect();
        for folder in folders.iter().rev() {
            real_folder(&root.join(folder.as_path()))?;
        }
        let mode = match entry {
            Entry::Folder => return real_folder(&target).map(|()| None),
            Entry::Link(_) => return symlink(OsStr::from_bytes(content), &target).map(|()| None),
            Entry::File(_) => 0o666,
            Entry::Executable(_) => 0o777,
        };
        let mut file = File::options().write(true).create_new(true).mode(mode).open(&target)?;
        file.write_all(content).map(|()| Some(file))
    };
    create().to("create", &target)
}

fn real_folder(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => Ok(()),
        Ok(_) => Err(io::ErrorKind::NotADirectory.into()),
        Err(_) => fs::create_dir(path),
    }
}
