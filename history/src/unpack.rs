//! Writing a snapshot's files. Nothing is written through a link or over a file, so whatever a
//! history says, all of it lands inside the folder that the user named.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::Path;

use crate::error::{Attempt, Error, Result};
use crate::store::{SaveId, Store};
use crate::tree::{RelativePath, TreeEntry};

/// Writes a save into a new or empty folder, with the modes that its files had, and returns their
/// number. A new folder is its owner's alone, since the project's own may have been.
pub fn unpack(store: &Store, id: SaveId, folder: &Path) -> Result<usize> {
    let tree = store.tree(id)?;
    if folder.exists() && !fs::read_dir(folder).is_ok_and(|mut names| names.next().is_none()) {
        let folder = folder.display();
        return Err(Error::Refused(format!("{folder} is in the way; give a new or empty folder")));
    }
    fs::create_dir_all(folder.parent().unwrap_or(folder)).to("create", folder)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder).to("create", folder)?;
    for (path, &entry) in &tree.entries {
        let content = entry.content().map(|digest| store.blob(digest)).transpose()?;
        place(folder, path, entry, &content.unwrap_or_default())?;
    }
    // Last and from the inside out, as a folder may be read-only.
    for (path, entry) in tree.entries.iter().rev() {
        if let TreeEntry::Folder(mode) = entry {
            let target = folder.join(path.as_path());
            fs::set_permissions(&target, Permissions::from_mode(mode.bits()))
                .to("write", &target)?;
        }
    }
    Ok(tree.files().count())
}

/// Returns the file, if it is a regular one. A folder stays open to its owner, to be filled.
pub(crate) fn place(
    root: &Path,
    path: &RelativePath,
    entry: TreeEntry,
    content: &[u8],
) -> Result<Option<File>> {
    let target = root.join(path.as_path());
    let create = || {
        let folders: Vec<_> = path.folders().filter(|folder| !folder.is_root()).collect();
        for folder in folders.iter().rev() {
            real_folder(&root.join(folder.as_path()))?;
        }
        let mode = match entry {
            TreeEntry::Folder(mode) => {
                real_folder(&target)?;
                let mode = Permissions::from_mode(mode.bits() | 0o700);
                return fs::set_permissions(&target, mode).map(|()| None);
            }
            TreeEntry::Link(_) => {
                return symlink(OsStr::from_bytes(content), &target).map(|()| None);
            }
            TreeEntry::File(_, mode) => Permissions::from_mode(mode.bits()),
        };
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&target)?;
        file.write_all(content)?;
        file.set_permissions(mode).map(|()| Some(file))
    };
    create().to("create", &target)
}

fn real_folder(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => Ok(()),
        Ok(_) => Err(io::ErrorKind::NotADirectory.into()),
        Err(_) => DirBuilder::new().mode(0o700).create(path),
    }
}
