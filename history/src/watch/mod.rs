//! Turning the kernel's file events into one snapshot a save.
//!
//! An event only marks a path as worth another look. What is stored is what is then found there,
//! so it does not matter how an editor went about saving. Only marked paths are read, so a save
//! costs the same in any size of project.

mod recheck;
mod scan;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, TryLockError};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::inotify::{AddWatchFlags as Mask, InotifyEvent};

use crate::clock;
use crate::error::{Attempt, Error, Result};
use crate::rules::{IgnoreDecision, RULE_FILES};
use crate::store::{FOLDER, SaveId, Store, StoreRecord, StoredSave};
use crate::tree::{FileMode, PathChange, RelativePath, Tree, TreeEntry};
use scan::{ScannedEntries, Scanner};

/// A save is over when nothing has happened for this long.
const QUIET: Duration = Duration::from_millis(20);
/// A new file may be an editor's, about to be renamed over the real one.
const QUIET_AFTER_NEW: Duration = Duration::from_millis(45);
/// An editor may remove a file in order to write it again.
const QUIET_AFTER_REMOVAL: Duration = Duration::from_millis(300);
/// Saves that never pause are stored this often.
const LONGEST_BURST: Duration = Duration::from_millis(500);
/// A save waits this long for its other files to be closed.
const SLOW_WRITE: Duration = Duration::from_millis(60);
/// A file that is left open is stored once it has not been written for this long.
const ABANDONED: Duration = Duration::from_secs(3);

pub struct Stored {
    pub id: SaveId,
    pub time: u64,
    pub files: Vec<RelativePath>,
}

/// When something began, and when it last went on.
#[derive(Clone, Copy)]
struct Activity {
    first: Instant,
    last: Instant,
}

impl Activity {
    fn continued(earlier: Option<Self>) -> Self {
        let last = Instant::now();
        Self { first: earlier.map_or(last, |earlier| earlier.first), last }
    }
}

pub struct Watcher {
    store: Store,
    scanner: Scanner,
    /// As of the last snapshot.
    tree: Tree,
    /// Folders made or removed since then, and modes that it lacks. They go along with the next.
    unstored: BTreeMap<RelativePath, Option<TreeEntry>>,
    marked: BTreeSet<RelativePath>,
    burst: Option<Activity>,
    /// Files that are being written, and so may be incomplete.
    open: BTreeMap<RelativePath, Activity>,
    _only_watcher: File,
}

impl Watcher {
    /// Nothing is watched until [`Self::catch_up`].
    pub fn new(project: &Path) -> Result<Self> {
        let root = project.canonicalize().to("watch", project)?;
        if !root.is_dir() {
            return Err(Errno::ENOTDIR).to("watch", project);
        }
        let store = Store::create(&root)?;
        // The lock is on the folder, as pruning replaces the file.
        let lock = File::open(root.join(FOLDER)).to("open", &root.join(FOLDER))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                let root = root.display();
                return Err(Error::Refused(format!("another `ttd watch` is running in {root}")));
            }
            result => result.to("lock", &root.join(FOLDER))?,
        }
        Ok(Self {
            tree: store.unchecked_tree(SaveId::MAX),
            store,
            scanner: Scanner::new(&root)?,
            unstored: BTreeMap::new(),
            marked: BTreeSet::new(),
            burst: None,
            open: BTreeMap::new(),
            _only_watcher: lock,
        })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn file_count(&self) -> usize {
        self.tree.files().count()
    }

    /// About files that were left out, each once.
    pub fn take_warnings(&mut self) -> Vec<String> {
        self.scanner.rules.take_warnings()
    }

    /// Reads the whole project, and stores it if it is not as it was last stored.
    pub fn catch_up(&mut self) -> Result<Option<Stored>> {
        self.marked.insert(RelativePath::default());
        self.snapshot()
    }

    /// Waits for a save and stores it. Nothing is stored if it changed nothing.
    pub fn next_save(&mut self) -> Result<Option<Stored>> {
        loop {
            self.read_events()?;
            let now = Instant::now();
            let abandoned = self.open.extract_if(.., |_, write| write.last + ABANDONED <= now);
            for (path, _) in abandoned.collect::<Vec<_>>() {
                self.mark(path);
            }
            let end = self.burst.map(|burst| self.end_of(burst, now));
            if end.is_some_and(|end| end <= now) {
                return self.snapshot();
            }
            if end.is_none() && self.scanner.recheck.due <= now {
                self.mark_unreported();
                continue;
            }
            let abandonments = self.open.values().map(|write| write.last + ABANDONED);
            let wake = abandonments.fold(end.unwrap_or(self.scanner.recheck.due), Instant::min);
            let timeout = u16::try_from((wake - now).as_millis() + 1).unwrap_or(u16::MAX);
            let mut events = [PollFd::new(self.scanner.inotify.as_fd(), PollFlags::POLLIN)];
            match poll(&mut events, PollTimeout::from(timeout)) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(cause) => return Err(cause).to("watch", &self.scanner.root),
            }
        }
    }

    /// When a burst is over if no more happens, as far as needs knowing now.
    fn end_of(&self, burst: Activity, now: Instant) -> Instant {
        let latest = burst.first + LONGEST_BURST;
        if now < burst.last + QUIET {
            return latest.min(burst.last + QUIET);
        }
        let quiet = self.marked.iter().map(|path| {
            let exists = self.scanner.root.join(path.as_path()).symlink_metadata().is_ok();
            match (self.tree.entries.contains_key(path), exists) {
                (true, false) => QUIET_AFTER_REMOVAL,
                (false, true) => QUIET_AFTER_NEW,
                _ => QUIET,
            }
        });
        let writes = self.open.values().map(|write| write.first + SLOW_WRITE);
        latest.min(quiet.map(|quiet| burst.last + quiet).chain(writes).max().unwrap_or(now))
    }

    fn mark(&mut self, path: RelativePath) {
        self.marked.insert(path);
        self.burst = Some(Activity::continued(self.burst));
    }

    fn mark_unreported(&mut self) {
        let Scanner { root, rules, recheck, .. } = &mut self.scanner;
        for path in recheck.step(root, rules) {
            if self.open.contains_key(&path) {
                continue;
            }
            let is_rule_file = RULE_FILES.iter().any(|name| name.as_bytes() == path.name());
            let folder = path.folders().next().filter(|_| is_rule_file);
            self.mark(folder.unwrap_or(path));
        }
    }

    fn read_events(&mut self) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < LONGEST_BURST {
            match self.scanner.inotify.read_events() {
                Ok(events) => {
                    self.scanner.rules.refresh().into_iter().for_each(|path| self.mark(path));
                    events.into_iter().try_for_each(|event| self.take(event))?;
                }
                Err(Errno::EAGAIN | Errno::EINTR) => break,
                Err(cause) => return Err(cause).to("watch", &self.scanner.root),
            }
        }
        Ok(())
    }

    fn take(&mut self, InotifyEvent { wd, mask, name, .. }: InotifyEvent) -> Result<()> {
        if mask.contains(Mask::IN_Q_OVERFLOW) {
            self.open.clear();
            self.mark(RelativePath::default());
        }
        let Some(folder) = self.scanner.folders.get(&wd).cloned() else { return Ok(()) };
        let is_gone = match &name {
            Some(name) => name == FOLDER && mask.intersects(Mask::IN_DELETE | Mask::IN_MOVED_FROM),
            None => mask.intersects(Mask::IN_IGNORED | Mask::IN_MOVE_SELF),
        };
        if is_gone && folder.is_root() {
            let history = self.scanner.root.join(FOLDER);
            let message = "was moved or removed; start `ttd watch` again";
            return Err(Error::Refused(format!("{} {message}", history.display())));
        }
        if mask.contains(Mask::IN_IGNORED) {
            self.scanner.folders.remove(&wd);
        }
        if name.as_ref().is_some_and(|name| name == ".git") && !mask.contains(Mask::IN_ATTRIB) {
            self.mark(folder.clone());
        }
        let Some(path) = name.as_ref().and_then(|name| folder.child(name)) else { return Ok(()) };
        let is_folder = mask.contains(Mask::IN_ISDIR);
        let is_writing = mask.contains(Mask::IN_MODIFY)
            || mask.contains(Mask::IN_CREATE) && self.is_new_file(&path);
        if !is_writing && RULE_FILES.iter().any(|name| name.as_bytes() == path.name()) {
            self.mark(folder);
        }
        if self.scanner.rules.decision(&path, is_folder) == IgnoreDecision::LeaveOut {
            return Ok(());
        }
        if is_writing {
            let write = Activity::continued(self.open.get(&path).copied());
            self.open.insert(path, write);
        } else if !mask.contains(Mask::IN_ATTRIB) {
            self.open.remove(&path);
            self.mark(path);
        } else if !self.open.contains_key(&path) && (!is_folder || self.has_new_mode(&path)) {
            self.mark(path);
        }
        Ok(())
    }

    /// A new time stamp is no reason to read a whole folder again.
    fn has_new_mode(&self, folder: &RelativePath) -> bool {
        let known = self.unstored.get(folder).copied();
        let known = known.unwrap_or_else(|| self.tree.entries.get(folder).copied());
        let metadata = self.scanner.root.join(folder.as_path()).symlink_metadata();
        metadata.is_ok_and(|now| known != Some(TreeEntry::Folder(FileMode::new(now.mode()))))
    }

    /// A link is made with no write to follow.
    fn is_new_file(&self, path: &RelativePath) -> bool {
        let metadata = self.scanner.root.join(path.as_path()).symlink_metadata();
        metadata.is_ok_and(|metadata| metadata.is_file() && metadata.nlink() == 1)
    }

    fn snapshot(&mut self) -> Result<Option<Stored>> {
        let time = clock::now();
        self.marked.extend(self.scanner.rules.refresh());
        let changes = self.read_marked()?;
        self.read_events()?;
        // A file that was written while it was read may be torn. It will be read again.
        let is_steady = |path: &RelativePath| {
            self.store.snapshots().is_empty()
                || !self.open.contains_key(path) && !self.marked.contains(path)
        };
        let changes: Vec<PathChange> =
            changes.into_iter().filter(|(path, _)| is_steady(path)).collect();
        let files = changes.iter().filter(|(path, new)| {
            match (self.tree.entries.get(path).copied(), *new) {
                (None, Some(TreeEntry::Folder(_))) | (Some(TreeEntry::Folder(_)), None) => false,
                (old, new) => TreeEntry::is_edit(old, new),
            }
        });
        let files: Vec<RelativePath> = files.map(|(path, _)| path.clone()).collect();
        let mut writer = self.store.writer()?;
        let mut contents = changes.iter().filter_map(|change| change.1?.content());
        if !contents.all(|digest| writer.store().has(digest)) {
            // The history was pruned just now, of these contents too.
            drop(writer);
            self.mark(RelativePath::default());
            return Ok(None);
        }
        self.unstored.extend(changes);
        let last = writer.store().snapshots().last();
        if files.is_empty() && last.is_some() {
            return Ok(None);
        }
        let id = last.map_or(1, |last| last.id.saturating_add(1));
        let time = time.max(last.map_or(0, |last| last.time));
        let changes: Vec<PathChange> = std::mem::take(&mut self.unstored).into_iter().collect();
        self.tree.apply(&changes);
        let content = self.tree.digest();
        writer.record(&StoreRecord::Snapshot(StoredSave {
            id,
            time,
            content,
            variant: 0,
            changes,
        }))?;
        writer.finish()?;
        Ok(Some(Stored { id, time, files }))
    }

    /// Stores the contents at the marked paths, and returns how they differ from the last snapshot.
    fn read_marked(&mut self) -> Result<Vec<PathChange>> {
        let marked = std::mem::take(&mut self.marked);
        self.burst = None;
        let mut writer = self.store.writer()?;
        let mut changes = Vec::new();
        for path in marked.iter().filter(|path| !path.folders().any(|f| marked.contains(&f))) {
            let mut found = ScannedEntries::new();
            self.scanner.scan(path, &mut writer, &mut found)?;
            self.unstored.retain(|folder, _| !folder.as_path().starts_with(path.as_path()));
            let gone = path.within(&self.tree.entries).filter(|old| !found.contains_key(old.0));
            changes.extend(gone.map(|(path, _)| (path.clone(), None)));
            let new = found.into_iter().filter(|new| self.tree.entries.get(&new.0) != Some(&new.1));
            changes.extend(new.map(|(path, entry)| (path, Some(entry))));
        }
        writer.finish()?;
        Ok(changes)
    }
}
