//! The files that a program maps in place, with no copy of its own: installed files, and large
//! binaries. A write to one reaches the program unlogged. Each is kept open for as long as an image
//! may use it, so that it can be checked whatever becomes of its name.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::SystemTime;

use super::run::Run;
use super::store::{Mapped, Part};
use super::trace_file::lock;
use super::write_watch::{Watcher, WriteWatch};
use crate::link::FileIdentity;

pub struct InPlaceFile {
    pub file: Arc<File>,
    pub path: Vec<u8>,
    pub part: Part,
    is_installed: bool,
    /// Its identity and its time of writing, when it was last known to be as it was stored.
    unchanged: Mutex<(Option<FileIdentity>, Option<SystemTime>)>,
    /// Only a large binary that is not installed gets one. Closing a watcher can take the kernel 15 ms,
    /// which every recording would otherwise pay.
    watch: OnceLock<Option<WriteWatch>>,
    _counted: Arc<()>,
}

impl InPlaceFile {
    fn watch(&self) -> Option<&WriteWatch> {
        self.watch.get()?.as_ref()
    }

    /// Whether it is known to be as it was stored, without being read.
    pub fn is_surely_unchanged(&self, run: &Run) -> bool {
        if self.watch().is_some_and(|it| it.was_written() || it.was_open_for_writing()) {
            return false;
        }
        self.file.metadata().is_ok_and(|now| {
            FileIdentity::of(&now).is_some_and(|it| Some(it) == lock(&self.unchanged).0)
                && (self.is_installed || !run.shared_state.may_be_mapped_for_writing(now.ino()))
        })
    }

    /// Call if it holds the stored bytes, with its metadata from before they were read. False if it
    /// was written all the same, for it may have held others meanwhile. `touch` is no write, and
    /// gives both of its times one value.
    pub fn accept_unless_written(&self, now: &Metadata) -> bool {
        let (mut unchanged, modified) = (lock(&self.unchanged), now.modified().ok());
        let is_unwritten = (modified == unchanged.1 || modified == now.accessed().ok())
            && !self.watch().is_some_and(WriteWatch::was_written);
        if is_unwritten {
            *unchanged = (FileIdentity::of(now), modified);
        }
        is_unwritten
    }
}

/// Holds one descriptor for each version of a file, however many images use it.
pub struct InPlaceFiles {
    known: HashMap<(FileIdentity, Part), Weak<InPlaceFile>>,
    /// Each open file has a reference.
    count: Arc<()>,
    /// With this many open, no further installed file is kept.
    most: usize,
    watcher: LazyCell<Option<Arc<Watcher>>>,
}

impl InPlaceFiles {
    pub fn new(most: usize) -> Self {
        Self {
            known: HashMap::new(),
            count: Arc::default(),
            most,
            watcher: LazyCell::new(Watcher::new),
        }
    }

    pub fn watch(&self, file: &InPlaceFile) {
        file.watch.get_or_init(|| self.watcher.as_ref()?.watch(&file.file));
    }

    /// `identity` must be that of the file as it was mapped.
    pub fn keep(
        &mut self,
        mapped: &Mapped,
        identity: Option<FileIdentity>,
    ) -> Option<Arc<InPlaceFile>> {
        let key = identity.map(|identity| (identity, mapped.part));
        if let Some(known) = key.and_then(|key| self.known.get(&key)?.upgrade()) {
            return Some(known);
        }
        if mapped.is_installed && Arc::strong_count(&self.count) > self.most {
            return None;
        }
        let file = Arc::new(InPlaceFile {
            file: mapped.file.clone(),
            path: mapped.path.clone(),
            part: mapped.part,
            is_installed: mapped.is_installed,
            unchanged: Mutex::new((identity, mapped.modified)),
            watch: OnceLock::new(),
            _counted: self.count.clone(),
        });
        self.known.extend(key.map(|key| (key, Arc::downgrade(&file))));
        Some(file)
    }
}
