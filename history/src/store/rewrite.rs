//! Writing a history afresh, with only what its saves need: to export it, or to prune it.

use std::collections::HashSet;
use std::fs::{File, Permissions};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use tempfile::NamedTempFile;

use super::frames::{FILE_HEADER, MAGIC, file_header};
use super::writer::Appender;
use super::{Record, SaveId, Store};
use crate::error::{Attempt, Error, Result};
use crate::tree::Digest;

impl Store {
    /// Writes the whole history as one file. It replaces an earlier export, and nothing else.
    pub fn export(&self, target: &Path) -> Result<()> {
        let is_export = |file: File| {
            let mut magic = [0; MAGIC.len()];
            file.read_exact_at(&mut magic, 0).is_ok()
                && magic == *MAGIC
                && self.is_current(&file).is_ok_and(|is_current| !is_current)
        };
        if target.exists() && !(target.is_file() && File::open(target).is_ok_and(is_export)) {
            let target = target.display();
            return Err(Error::Refused(format!("{target} exists already; give a new file name")));
        }
        self.rewrite(0, target, 0o666)?.persist(target).to("write", target).map(drop)
    }

    /// Forgets the saves before `first`, which must exist, and all that only they needed.
    pub fn prune(&mut self, first: SaveId) -> Result<()> {
        let _lock = self.lock()?;
        self.snapshot(first)?;
        self.rewrite(first, &self.path, 0o600)?.persist(&self.path).to("write", &self.path)?;
        self.refresh().map(drop)
    }

    fn rewrite(&self, first: SaveId, target: &Path, mode: u32) -> Result<NamedTempFile> {
        let mut builder = tempfile::Builder::new();
        builder.suffix(".tmp").permissions(Permissions::from_mode(mode));
        let folder = target.parent().unwrap_or(target);
        let folder = Path::new(".").join(folder).canonicalize().to("create", target)?;
        let new = builder.tempfile_in(folder).to("create", target)?;
        new.as_file().write_all_at(&file_header(), 0).to("write", target)?;
        let file = new.as_file().try_clone().to("write", target)?;
        let mut appender = Appender::new(target, file, FILE_HEADER)?;
        let mut copied = HashSet::new();
        for record in self.records_from(first) {
            let needed = contents(&record).into_iter().filter(|&digest| copied.insert(digest));
            for frame in needed.filter_map(|digest| self.blobs.get(&digest)) {
                appender.copy(*frame, &frame.packed(&self.file).to("read", &self.path)?)?;
            }
            appender.record(&record)?;
        }
        appender.flush()?;
        new.as_file().sync_data().to("write", target)?;
        Ok(new)
    }

    fn records_from(&self, first: SaveId) -> Vec<Record> {
        let mut records = vec![Record::Settings(self.settings.clone())];
        let mut seen = HashSet::new();
        for snapshot in self.snapshots.iter().filter(|snapshot| snapshot.id >= first) {
            let (id, mut kept) = (snapshot.id, snapshot.clone());
            if seen.is_empty() {
                let entries = self.unchecked_tree(id).entries.into_iter();
                kept.changes = entries.map(|(path, entry)| (path, Some(entry))).collect();
            }
            records.push(Record::Snapshot(kept));
            if seen.insert(snapshot.content) {
                records.extend(self.judgement(id).cloned().map(Record::Judgement));
                let analyses = self.analysers().iter().filter_map(|each| self.analysis(id, each));
                records.extend(analyses.cloned().map(Record::Analysis));
            }
        }
        records
    }
}

fn contents(record: &Record) -> Vec<Digest> {
    match record {
        Record::Snapshot(snapshot) => {
            snapshot.changes.iter().filter_map(|change| change.1?.content()).collect()
        }
        Record::Judgement(judgement) => {
            let build = judgement.build.iter().map(|build| build.output);
            build.chain(judgement.tests().filter_map(|test| test.output)).collect()
        }
        Record::Analysis(analysis) => vec![analysis.output],
        Record::Settings(_) | Record::Trial { .. } => Vec::new(),
    }
}
