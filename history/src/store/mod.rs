//! The history file: contents by their BLAKE3 hash, snapshots, and results.
//!
//! Any number of processes may read and write it. A writer holds a lock on the file and only
//! appends, contents before the record that names them, so a kill at any moment leaves every
//! finished record whole. Pruning writes a new file and renames it over the old one. An exported
//! history is the same format, and may be a stranger's: nothing read here is trusted.

mod export;
mod frames;
mod rewrite;
mod writer;

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use ttd_text::Untrusted;

use crate::config::Analyser;
use crate::error::{Attempt, Error, Result};
use crate::results::{Analysis, Judgement};
use crate::tree::{Digest, PathChange, RelativePath, Tree, TreeEntry};
pub use export::Exported;
pub(crate) use frames::LARGEST;
use frames::{FILE_HEADER, FORMAT, StoreFrame, StoreFrameKind};
pub(crate) use writer::StoreWriter;

/// Where in a project its history is kept.
pub const FOLDER: &str = ".ttd";
const FILE: &str = "history";
/// How many times smaller an exported history's records may be than they are in memory.
const BEST_PACKING: u64 = 100;
/// In the year 10889, and small enough to add up.
const LATEST_TIME: u64 = 1 << 48;

/// Counts from 1, and stays the same when older saves are pruned.
pub type SaveId = u32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredSave {
    pub id: SaveId,
    /// Milliseconds since 1970.
    pub time: u64,
    /// The [`Tree::digest`], changed by any variant.
    pub content: Digest,
    /// In an export, it tells apart saves that differ only in files that were left out.
    #[serde(default)]
    pub variant: u32,
    /// Since the snapshot before, in order of path.
    pub(crate) changes: Vec<PathChange>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoreSettings {
    /// All that are in use.
    pub analysers: Vec<Analyser>,
    /// Those of them that were asked for on the command line, and not in `ttd.toml`.
    pub added: Vec<Analyser>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StoreRecord {
    Settings(StoreSettings),
    Snapshot(StoredSave),
    Judgement(Judgement),
    Analysis(Analysis),
    /// Whether something held of a tree that was never saved.
    Trial {
        question: Digest,
        answer: bool,
    },
}

pub struct Store {
    path: PathBuf,
    project: Option<PathBuf>,
    file: File,
    format: u32,
    /// Just after the last whole frame that has been read.
    end: u64,
    is_damaged: bool,
    blobs: HashMap<Digest, StoreFrame>,
    settings: StoreSettings,
    snapshots: Vec<StoredSave>,
    judgements: HashMap<Digest, Judgement>,
    analyses: HashMap<(Digest, String), Analysis>,
    trials: HashMap<Digest, bool>,
}

impl Store {
    /// Opens the history of a project's folder, or an exported one.
    pub fn open(place: &Path) -> Result<Self> {
        let metadata = fs::metadata(place).to("open", place)?;
        if metadata.is_file() {
            return Self::load(place.into(), None);
        }
        if !Self::exists_in(place) {
            let place = place.canonicalize().unwrap_or(place.into());
            return Err(Error::Refused(format!(
                "{} has no history yet; leave `ttd watch` running there while you edit",
                place.display()
            )));
        }
        let project = place.canonicalize().to("open", place)?;
        Self::load(project.join(FOLDER).join(FILE), Some(project))
    }

    pub fn exists_in(project: &Path) -> bool {
        project.join(FOLDER).join(FILE).is_file()
    }

    /// Opens a project's history, or begins it.
    pub(crate) fn create(project: &Path) -> Result<Self> {
        let folder = project.join(FOLDER);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).to("create", &folder)?;
        // This hides the folder from git with no change to the user's own files.
        let ignore_file = folder.join(".gitignore");
        if !fs::symlink_metadata(&ignore_file).is_ok_and(|file| file.len() > 0) {
            fs::write(&ignore_file, "*\n").to("write", &ignore_file)?;
        }
        if !Self::exists_in(project) {
            let path = folder.join(FILE);
            let new = tempfile::NamedTempFile::new_in(&folder).to("create", &path)?;
            new.as_file().write_all_at(&frames::file_header(), 0).to("write", &path)?;
            new.as_file().sync_data().to("write", &path)?;
            if let Err(error) = new.persist_noclobber(&path)
                && !Self::exists_in(project)
            {
                return Err(error).to("create", &path);
            }
        }
        Self::open(project)
    }

    fn load(path: PathBuf, project: Option<PathBuf>) -> Result<Self> {
        let mut options = File::options();
        let file = options.read(true).custom_flags(libc::O_NONBLOCK).open(&path);
        let file = file.to("open", &path)?;
        let mut header = [0; FILE_HEADER as usize];
        let is_history = file.read_exact_at(&mut header, 0).is_ok();
        let name = path.display();
        let (true, Some(&[a, b, c, d])) = (is_history, header.strip_prefix(frames::MAGIC)) else {
            return Err(Error::Refused(format!(
                "{name} is not a history; give a project's folder, or a file from `ttd history export`"
            )));
        };
        let format = u32::from_le_bytes([a, b, c, d]);
        if format > FORMAT {
            return Err(Error::Refused(format!(
                "{name} has history format {format}, and this ttd reads up to {FORMAT}; use a newer ttd"
            )));
        }
        let mut store = Self {
            path,
            project,
            file,
            format,
            end: FILE_HEADER,
            is_damaged: false,
            blobs: HashMap::new(),
            settings: StoreSettings::default(),
            snapshots: Vec::new(),
            judgements: HashMap::new(),
            analyses: HashMap::new(),
            trials: HashMap::new(),
        };
        store.read_new_frames()?;
        Ok(store)
    }

    /// Reads what others have written meanwhile, and says whether there was anything.
    pub fn refresh(&mut self) -> Result<bool> {
        if self.is_current(&self.file)? {
            return self.read_new_frames();
        }
        *self = Self::load(self.path.clone(), self.project.clone())?;
        Ok(true)
    }

    fn is_current(&self, file: &File) -> Result<bool> {
        let named = fs::metadata(&self.path).to("find", &self.path)?;
        let open = file.metadata().to("read", &self.path)?;
        Ok((named.dev(), named.ino()) == (open.dev(), open.ino()))
    }

    fn read_new_frames(&mut self) -> Result<bool> {
        let frames = frames::scan(&self.file, self.end).to("read", &self.path)?;
        let records = frames.iter().filter(|frame| frame.kind == StoreFrameKind::Record);
        let unpacked: u64 = records.map(|frame| u64::from(frame.length)).sum();
        let size = frames.last().map_or(0, StoreFrame::end);
        if self.project.is_none() && unpacked > LARGEST + size * BEST_PACKING {
            return Err(self.damage("it unpacks to far more than any history of its size"));
        }
        for frame in &frames {
            self.is_damaged |= frame.offset != self.end;
            if frame.kind == StoreFrameKind::Blob {
                self.blobs.insert(frame.digest, *frame);
            } else if let Some(json) = frame.content(&self.file).to("read", &self.path)? {
                let record = serde_json::from_slice(&json).map_err(|error| self.damage(error))?;
                self.take(record)?;
            } else {
                self.is_damaged = true;
            }
            self.end = frame.end();
        }
        Ok(!frames.is_empty())
    }

    fn take(&mut self, record: StoreRecord) -> Result<()> {
        match record {
            StoreRecord::Settings(settings) => self.settings = settings,
            StoreRecord::Snapshot(snapshot) => {
                let follows = self.snapshots.last().is_none_or(|last| last.id < snapshot.id);
                let is_sorted = snapshot.changes.is_sorted_by(|a, b| a.0 < b.0);
                if !follows || !is_sorted || snapshot.time > LATEST_TIME {
                    return Err(self.damage(format_args!("save {} is out of order", snapshot.id)));
                }
                self.snapshots.push(snapshot);
            }
            StoreRecord::Judgement(judgement) => {
                self.judgements.insert(judgement.content, judgement);
            }
            StoreRecord::Analysis(analysis) => {
                self.analyses.insert((analysis.content, analysis.command.clone()), analysis);
            }
            StoreRecord::Trial { question, answer } => {
                self.trials.insert(question, answer);
            }
        }
        Ok(())
    }

    fn damage(&self, what: impl ToString) -> Error {
        Error::Damaged { path: self.path.clone(), what: what.to_string() }
    }

    /// Says so if a part of the file could not be read, and was passed over.
    pub fn warning(&self) -> Option<String> {
        let what = "a part of it cannot be read, so some saves or results may be missing";
        self.is_damaged.then(|| self.damage(what).to_string())
    }

    /// Waits until all that was written would survive a power cut too.
    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().to("write", &self.path)
    }

    /// The folder that is watched. An exported history has none.
    pub fn project(&self) -> Option<&Path> {
        self.project.as_deref()
    }

    /// The project's folder or the exported file: what [`Self::open`] takes.
    pub fn place(&self) -> &Path {
        self.project().unwrap_or(&self.path)
    }

    pub fn name(&self) -> Untrusted {
        let name = self.project().map_or(self.path.file_stem(), Path::file_name);
        name.unwrap_or_default().to_string_lossy().into()
    }

    /// The version of the file's format.
    pub fn format(&self) -> u32 {
        self.format
    }

    /// In bytes.
    pub fn size(&self) -> u64 {
        self.end
    }

    /// Those that were in use when the history was last judged.
    pub fn analysers(&self) -> &[Analyser] {
        &self.settings.analysers
    }

    pub(crate) fn settings(&self) -> &StoreSettings {
        &self.settings
    }

    pub(crate) fn change_settings(&mut self, settings: StoreSettings) -> Result<()> {
        if self.settings == settings {
            Ok(())
        } else {
            self.append(&StoreRecord::Settings(settings))
        }
    }

    /// Oldest first.
    pub fn snapshots(&self) -> &[StoredSave] {
        &self.snapshots
    }

    pub fn snapshot(&self, id: SaveId) -> Result<&StoredSave> {
        self.up_to(id).last().filter(|snapshot| snapshot.id == id).ok_or_else(|| {
            Error::Refused(match (self.snapshots.first(), self.snapshots.last()) {
                (Some(first), Some(last)) => {
                    format!("there is no save {id}; the saves are {} to {}", first.id, last.id)
                }
                _ => "there are no saves yet".into(),
            })
        })
    }

    fn up_to(&self, id: SaveId) -> &[StoredSave] {
        &self.snapshots[..self.snapshots.partition_point(|snapshot| snapshot.id <= id)]
    }

    /// The save just before this one.
    pub fn previous(&self, id: SaveId) -> Option<SaveId> {
        Some(self.up_to(id.checked_sub(1)?).last()?.id)
    }

    pub fn tree(&self, id: SaveId) -> Result<Tree> {
        let (tree, snapshot) = (self.unchecked_tree(id), self.snapshot(id)?);
        match tree.digest().variant(snapshot.variant) == snapshot.content {
            true => Ok(tree),
            false => Err(self.damage(format_args!("save {id} rests on one that is lost"))),
        }
    }

    pub(crate) fn unchecked_tree(&self, id: SaveId) -> Tree {
        let mut tree = Tree::default();
        tree.apply(self.up_to(id).iter().flat_map(|snapshot| &snapshot.changes));
        tree
    }

    /// The files that differ between two saves, as they are in each. Save 0 has no files.
    pub fn differences(&self, saves: [SaveId; 2]) -> Vec<(&RelativePath, [Option<TreeEntry>; 2])> {
        let [older, newer] = [saves[0].min(saves[1]), saves[0].max(saves[1])];
        let between = &self.up_to(newer)[self.up_to(older).len()..];
        let changes = between.iter().flat_map(|snapshot| &snapshot.changes);
        let paths: BTreeSet<&RelativePath> = changes.map(|(path, _)| path).collect();
        let sides = paths.into_iter().map(|path| (path, saves.map(|id| self.file_at(id, path))));
        sides.filter(|(_, [before, after])| TreeEntry::is_edit(*before, *after)).collect()
    }

    fn file_at(&self, id: SaveId, path: &RelativePath) -> Option<TreeEntry> {
        let latest = self.up_to(id).iter().rev().find_map(|StoredSave { changes, .. }| {
            changes.binary_search_by(|change| change.0.cmp(path)).ok().map(|at| changes[at].1)
        });
        latest.flatten().filter(|entry| !entry.is_folder())
    }

    pub(crate) fn has(&self, digest: Digest) -> bool {
        self.blobs.contains_key(&digest)
    }

    pub fn blob(&self, digest: Digest) -> Result<Vec<u8>> {
        let content = self.blobs.get(&digest).map(|frame| frame.content(&self.file)).transpose();
        let lost = || self.damage(format_args!("the content {} is lost", digest.short()));
        content.to("read", &self.path)?.flatten().ok_or_else(lost)
    }

    pub fn text(&self, digest: Digest) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.blob(digest)?).into_owned())
    }

    pub fn judgement(&self, id: SaveId) -> Option<&Judgement> {
        self.judgement_of(self.snapshot(id).ok()?.content)
    }

    pub(crate) fn judgement_of(&self, content: Digest) -> Option<&Judgement> {
        self.judgements.get(&content)
    }

    pub fn analysis(&self, id: SaveId, analyser: &Analyser) -> Option<&Analysis> {
        self.analyses.get(&(self.snapshot(id).ok()?.content, analyser.command.clone()))
    }

    pub(crate) fn trial(&self, question: Digest) -> Option<bool> {
        self.trials.get(&question).copied()
    }
}
