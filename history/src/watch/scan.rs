//! Reading the project's files into the store, and watching each folder before it is listed, so
//! that nothing falls between the two.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags as Mask, InitFlags, Inotify, WatchDescriptor};

use super::recheck::Recheck;
use crate::error::{Error, Result};
use crate::rules::{IgnoreDecision, IgnoreRules, OWN_IGNORE_FILE, is_compiled, is_private_key};
use crate::store::{LARGEST, StoreWriter};
use crate::tree::{FileMode, RelativePath, TreeEntry};

/// Larger files are stored only if git tracks them or `.ttdignore` asks for them.
const LARGEST_USUAL: u64 = 32 << 20;

pub type ScannedEntries = BTreeMap<RelativePath, TreeEntry>;

pub struct Scanner {
    pub root: PathBuf,
    pub inotify: Inotify,
    pub folders: HashMap<WatchDescriptor, RelativePath>,
    pub rules: IgnoreRules,
    pub recheck: Recheck,
}

impl Scanner {
    pub fn new(root: &Path) -> Result<Self> {
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK);
        Ok(Self {
            root: root.into(),
            inotify: inotify.map_err(|cause| at_limit(cause, "max_user_instances"))?,
            folders: HashMap::new(),
            rules: IgnoreRules::new(root),
            recheck: Recheck::new(),
        })
    }

    /// Adds whatever is at `start` or below it to `found`.
    pub fn scan(
        &mut self,
        start: &RelativePath,
        writer: &mut StoreWriter<'_>,
        found: &mut ScannedEntries,
    ) -> Result<()> {
        self.rules.leave(start);
        self.recheck.forget(start);
        let mut waiting = vec![start.clone()];
        while let Some(path) = waiting.pop() {
            match self.visit(&path, &mut waiting)? {
                Ok(None) => {}
                Ok(Some(content)) => {
                    let entry = match content {
                        Content::Folder(mode) => TreeEntry::Folder(mode),
                        Content::File(bytes, mode) => TreeEntry::File(writer.blob(&bytes)?, mode),
                        Content::Link(target) => TreeEntry::Link(writer.blob(&target)?),
                    };
                    found.insert(path, entry);
                }
                // It has gone since it was listed, and an event will say so.
                Err(cause) if is_gone(&cause) => {}
                Err(cause) => self.rules.warn(format!("{path} is left out of snapshots: {cause}")),
            }
        }
        found.remove(&RelativePath::default());
        Ok(())
    }

    /// The outer error ends the watch, and the inner one concerns only this path.
    fn visit(
        &mut self,
        path: &RelativePath,
        waiting: &mut Vec<RelativePath>,
    ) -> Result<io::Result<Option<Content>>> {
        let place = self.root.join(path.as_path());
        let metadata = match fs::symlink_metadata(&place) {
            Ok(metadata) => metadata,
            Err(cause) => return Ok(Err(cause)),
        };
        let (kind, mode) = (metadata.file_type(), FileMode::new(metadata.permissions().mode()));
        let decision = if path.is_root() {
            IgnoreDecision::Keep
        } else {
            self.rules.decision(path, kind.is_dir())
        };
        if decision != IgnoreDecision::LeaveOut {
            self.recheck.note_reading(path, &metadata);
        }
        Ok(if decision == IgnoreDecision::LeaveOut {
            Ok(None)
        } else if decision == IgnoreDecision::Credential {
            Err(credential(path))
        } else if kind.is_file() {
            read_file(path, &place, decision)
        } else if kind.is_symlink() {
            let target = fs::read_link(&place).map(|target| target.into_os_string().into_vec());
            target.map(|target| Some(Content::Link(target)))
        } else if kind.is_dir() {
            let changes = Mask::IN_CREATE | Mask::IN_DELETE | Mask::IN_MOVE | Mask::IN_ATTRIB;
            let writes = Mask::IN_MODIFY | Mask::IN_CLOSE_WRITE;
            let mask = changes | writes | Mask::IN_MOVE_SELF | Mask::IN_ONLYDIR;
            match self.inotify.add_watch(&place, mask | Mask::IN_DONT_FOLLOW) {
                Ok(watch) => self.folders.insert(watch, path.clone()),
                Err(Errno::ENOSPC) => return Err(at_limit(Errno::ENOSPC, "max_user_watches")),
                Err(cause) => return Ok(Err(cause.into())),
            };
            self.rules.enter(path);
            fs::read_dir(&place).map(|names| {
                waiting.extend(names.flatten().filter_map(|name| path.child(&name.file_name())));
                Some(Content::Folder(mode))
            })
        } else {
            Ok(None)
        })
    }
}

enum Content {
    Folder(FileMode),
    File(Vec<u8>, FileMode),
    Link(Vec<u8>),
}

fn read_file(
    path: &RelativePath,
    place: &Path,
    decision: IgnoreDecision,
) -> io::Result<Option<Content>> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags).open(place)?;
    let metadata = file.metadata()?;
    let mut bytes = Vec::with_capacity(4096);
    (&file).take(4096).read_to_end(&mut bytes)?;
    if decision == IgnoreDecision::Usual && is_compiled(path, &bytes) {
        return Ok(None);
    }
    if metadata.len() > LARGEST {
        return Err(io::Error::other(format!("it is over {} MiB", LARGEST >> 20)));
    }
    if decision == IgnoreDecision::Usual && metadata.len() > LARGEST_USUAL {
        let size = LARGEST_USUAL >> 20;
        let remedy = format!("to keep it, add `!{path}` to {OWN_IGNORE_FILE}");
        return Err(io::Error::other(format!("it is over {size} MiB; {remedy}")));
    }
    (&file).take(LARGEST - 4096).read_to_end(&mut bytes)?;
    if bytes.is_empty() {
        // A save empties the file first, and the event for that comes only when the old blocks are
        // freed, which may wait for the disk. This waits for the same lock.
        let _ = nix::unistd::lseek(&file, 0, nix::unistd::Whence::SeekData);
    }
    if decision == IgnoreDecision::Usual && is_private_key(&bytes) {
        return Err(credential(path));
    }
    Ok(Some(Content::File(bytes, FileMode::new(metadata.permissions().mode()))))
}

fn credential(path: &RelativePath) -> io::Error {
    let remedy = format!("to keep it, add `!{path}` to {OWN_IGNORE_FILE}");
    io::Error::other(format!("it looks like a credential, and git does not track it; {remedy}"))
}

fn is_gone(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

fn at_limit(cause: Errno, limit: &str) -> Error {
    Error::Refused(format!(
        "the system will watch no more folders ({cause}); raise the sysctl fs.inotify.{limit}, \
         or list large folders in {OWN_IGNORE_FILE}"
    ))
}
