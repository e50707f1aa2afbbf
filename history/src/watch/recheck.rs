//! Finds the changes that inotify does not report: those made from another machine to a network
//! folder, from the host to a folder of a virtual machine, or through a hard link elsewhere.
//!
//! It goes round the project's paths a few at a time, and compares what `lstat` says of each with what
//! it said when the path was read.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::ops::Bound::{Excluded, Unbounded};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::rules::{IgnoreDecision, IgnoreRules};
use crate::tree::RelativePath;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// The pause after a round is at least this many times as long as the round's work.
const PAUSE_FACTOR: u32 = 100;
/// Few enough that a save is not kept waiting.
const PATHS_AT_ONCE: usize = 100;

#[derive(Clone, Copy, PartialEq)]
struct FileStamp {
    inode: u64,
    mode: u32,
    length: u64,
    times: [i64; 4],
}

impl FileStamp {
    fn of(it: &Metadata) -> Self {
        let times = [it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec()];
        Self { inode: it.ino(), mode: it.mode(), length: it.len(), times }
    }
}

/// `None` stands for a path that is not there.
struct Stamps {
    when_read: Option<FileStamp>,
    last_round: Option<FileStamp>,
}

pub struct Recheck {
    stamps: BTreeMap<RelativePath, Stamps>,
    /// The last path that this round has looked at, and how long its work has taken.
    round: Option<(RelativePath, Duration)>,
    pub due: Instant,
}

impl Recheck {
    pub fn new() -> Self {
        Self { stamps: BTreeMap::new(), round: None, due: Instant::now() + SHORTEST_PAUSE }
    }

    /// Call before `start` and all below it are read again.
    pub fn forget(&mut self, start: &RelativePath) {
        let paths: Vec<_> = start.within(&self.stamps).map(|(path, _)| path.clone()).collect();
        paths.iter().for_each(|path| _ = self.stamps.remove(path));
    }

    pub fn note_reading(&mut self, path: &RelativePath, metadata: &Metadata) {
        let stamp = Some(FileStamp::of(metadata));
        self.stamps.insert(path.clone(), Stamps { when_read: stamp, last_round: stamp });
    }

    /// Looks at the next few paths. Returns those that have changed since they were read, but not
    /// since the last round, as a file that is still being written would have.
    pub fn step(&mut self, root: &Path, rules: &mut IgnoreRules) -> Vec<RelativePath> {
        let (started, round) = (Instant::now(), self.round.take());
        let start = round.as_ref().map_or(Unbounded, |(last, _)| Excluded(last.clone()));
        let (mut changed, mut folders, mut last) = (Vec::new(), Vec::new(), None);
        for (path, stamps) in self.stamps.range_mut((start, Unbounded)).take(PATHS_AT_ONCE) {
            let metadata = root.join(path.as_path()).symlink_metadata().ok();
            let now = metadata.as_ref().map(FileStamp::of);
            let is_steady = std::mem::replace(&mut stamps.last_round, now) == now;
            let identity = |stamp: Option<FileStamp>| stamp.map(|it| (it.inode, it.mode));
            if now == stamps.when_read {
            } else if metadata.is_some_and(|it| it.is_dir())
                && identity(now) == identity(stamps.when_read)
            {
                // A folder's times have a coarse grain, so it is listed until they hold still.
                stamps.when_read = if is_steady { now } else { stamps.when_read };
                folders.push(path.clone());
            } else if is_steady {
                changed.push(path.clone());
            }
            last = Some(path.clone());
        }
        folders.iter().for_each(|folder| self.add_new_paths(root, folder, rules));
        let work = started.elapsed() + round.map_or(Duration::ZERO, |(_, work)| work);
        match last {
            Some(last) => self.round = Some((last, work)),
            None => self.due = Instant::now() + SHORTEST_PAUSE.max(work * PAUSE_FACTOR),
        }
        changed
    }

    fn add_new_paths(&mut self, root: &Path, folder: &RelativePath, rules: &mut IgnoreRules) {
        for entry in root.join(folder.as_path()).read_dir().into_iter().flatten().flatten() {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if let Some(path) = folder.child(&entry.file_name())
                && !self.stamps.contains_key(&path)
                && rules.decision(&path, is_folder) != IgnoreDecision::LeaveOut
            {
                self.stamps.insert(path, Stamps { when_read: None, last_round: None });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn new_changed_and_removed_files_are_found_once_they_hold_still() {
        let project = tempfile::tempdir().unwrap();
        let (root, mut recheck) = (project.path(), Recheck::new());
        let (top, mut rules) = (RelativePath::default(), IgnoreRules::new(root));
        for name in ["changed", "removed", "same"] {
            fs::write(root.join(name), "1").unwrap();
            let metadata = root.join(name).metadata().unwrap();
            recheck.note_reading(&top.child(name.as_ref()).unwrap(), &metadata);
        }
        fs::File::open(root).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        recheck.note_reading(&top, &root.metadata().unwrap());
        rules.enter(&top);
        for name in ["changed", "new", "backup~"] {
            fs::write(root.join(name), "22").unwrap();
        }
        fs::remove_file(root.join("removed")).unwrap();
        let mut round = || {
            let found = [(); 2].map(|()| recheck.step(root, &mut rules)).concat();
            Vec::from_iter(found.iter().map(ToString::to_string))
        };
        assert_eq!(round(), [""; 0]);
        round();
        assert_eq!(round(), ["changed", "new", "removed"]);
    }
}
