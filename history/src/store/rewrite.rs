//! Writing a history afresh, with only what its saves need: to export it, or to prune it.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::FileExt;
use std::path::Path;

use tempfile::NamedTempFile;

use super::frames::{FILE_HEADER, file_header};
use super::writer::Appender;
use super::{SaveId, Store, StoreRecord};
use crate::error::{Attempt, Result};
use crate::tree::Digest;

/// Those that records name and that the store lacks.
pub(super) type NewContents = HashMap<Digest, String>;

impl Store {
    /// Forgets the saves before `first`, which must exist, and all that only they needed.
    pub fn prune(&mut self, first: SaveId) -> Result<()> {
        let _lock = self.lock()?;
        self.snapshot(first)?;
        let new = self.rewrite(&self.records_from(first), &NewContents::new(), &self.path)?;
        new.persist(&self.path).to("write", &self.path)?;
        self.refresh().map(drop)
    }

    /// A file beside `target` that only its owner can read.
    pub(super) fn rewrite(
        &self,
        records: &[StoreRecord],
        added: &NewContents,
        target: &Path,
    ) -> Result<NamedTempFile> {
        let folder = target.parent().unwrap_or(target);
        let folder = Path::new(".").join(folder).canonicalize().to("create", target)?;
        let new = NamedTempFile::with_suffix_in(".tmp", folder).to("create", target)?;
        new.as_file().write_all_at(&file_header(), 0).to("write", target)?;
        let file = new.as_file().try_clone().to("write", target)?;
        let mut appender = Appender::new(target, file, FILE_HEADER)?;
        let mut copied = HashSet::new();
        for record in records {
            for digest in contents(record).into_iter().filter(|&digest| copied.insert(digest)) {
                if let Some(frame) = self.blobs.get(&digest) {
                    appender.copy(*frame, &frame.packed(&self.file).to("read", &self.path)?)?;
                } else if let Some(text) = added.get(&digest) {
                    appender.blob(text.as_bytes())?;
                }
            }
            appender.record(record)?;
        }
        appender.flush()?;
        new.as_file().sync_data().to("write", target)?;
        Ok(new)
    }

    pub(super) fn records_from(&self, first: SaveId) -> Vec<StoreRecord> {
        let mut records = vec![StoreRecord::Settings(self.settings.clone())];
        let mut seen = HashSet::new();
        for snapshot in self.snapshots.iter().filter(|snapshot| snapshot.id >= first) {
            let (id, mut kept) = (snapshot.id, snapshot.clone());
            if seen.is_empty() {
                let entries = self.unchecked_tree(id).entries.into_iter();
                kept.changes = entries.map(|(path, entry)| (path, Some(entry))).collect();
            }
            records.push(StoreRecord::Snapshot(kept));
            if seen.insert(snapshot.content) {
                records.extend(self.judgement(id).cloned().map(StoreRecord::Judgement));
                let analyses = self.analysers().iter().filter_map(|each| self.analysis(id, each));
                records.extend(analyses.cloned().map(StoreRecord::Analysis));
            }
        }
        records
    }
}

fn contents(record: &StoreRecord) -> Vec<Digest> {
    match record {
        StoreRecord::Snapshot(snapshot) => {
            snapshot.changes.iter().filter_map(|change| change.1?.content()).collect()
        }
        StoreRecord::Judgement(judgement) => {
            let build = judgement.build.iter().map(|build| build.output);
            build.chain(judgement.tests().filter_map(|test| test.output)).collect()
        }
        StoreRecord::Analysis(analysis) => vec![analysis.output],
        StoreRecord::Settings(_) | StoreRecord::Trial { .. } => Vec::new(),
    }
}
