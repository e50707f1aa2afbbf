//! Writing a history for someone else, without the files that would not be stored today.
//!
//! A file is often ignored only after it has been saved, so old saves are judged by today's rules.
//! Nothing that was made from such a file may go either: not its hash, by which a guess at it could
//! be checked, and not the output of a build or a test, which may quote it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::frames::MAGIC;
use super::rewrite::NewContents;
use super::{FILE, FOLDER, Store, StoreRecord, StoredSave};
use crate::error::{Attempt, Error, Result};
use crate::messages::{ToolMessage, mentions};
use crate::results::{Analysis, Judgement};
use crate::rules::{self, IgnoreDecision, IgnoreRules};
use crate::tree::{Digest, RelativePath, Tree, TreeEntry};

const NO_OUTPUT: &str = "[not exported: it may quote a file that the export leaves out]\n";

pub struct Exported {
    /// The files that were left out of one save or more.
    left_out: BTreeSet<RelativePath>,
    pub warnings: Vec<String>,
}

impl Exported {
    /// A phrase that names what was left out, if anything was. It is not yet safe to print.
    pub fn describe_omissions(&self) -> Option<String> {
        const NAMED: usize = 20;
        let mut names = Vec::from_iter(self.left_out.iter().take(NAMED).map(ToString::to_string));
        let more = self.left_out.len() - names.len();
        names.extend((more > 0).then(|| format!("and {more} more")));
        let what = "what is ignored now or looks like a credential, and the output of the saves that had it";
        (!names.is_empty()).then(|| format!("left out {what}: {}", names.join(", ")))
    }
}

impl Store {
    /// Writes the history as one file that only its owner can read. It replaces an earlier export,
    /// and nothing else. One that is an export itself has no project to ask, and is copied whole.
    pub fn export(&self, target: &Path) -> Result<Exported> {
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
        let mut records = self.records_from(0);
        // A project's own file may have been opened by its path, as an export is.
        let path = self.path.canonicalize().to("open", &self.path)?;
        let around = path.ancestors().nth(2).filter(|it| path == it.join(FOLDER).join(FILE));
        let mut rules = self.project().or(around).map(IgnoreRules::new);
        let mut private = HashSet::new();
        for (path, entry) in self.snapshots.iter().flat_map(|snapshot| &snapshot.changes) {
            if let Some((rules, entry)) = rules.as_mut().zip(*entry)
                && self.is_private(rules, path, entry)
            {
                private.insert((path, entry));
            }
        }
        let mut omission = Omission { store: self, private, contents: NewContents::new() };
        if !omission.private.is_empty() {
            records = omission.apply(records);
        }
        let new = self.rewrite(&records, &omission.contents, target)?;
        new.persist(target).to("write", target)?;
        let files = omission.private.into_iter().filter(|(_, entry)| !entry.is_folder());
        Ok(Exported {
            left_out: files.map(|(path, _)| path.clone()).collect(),
            warnings: rules.map(|mut rules| rules.take_warnings()).unwrap_or_default(),
        })
    }

    fn is_private(&self, rules: &mut IgnoreRules, path: &RelativePath, entry: TreeEntry) -> bool {
        match (rules.ruling_from_the_top(path, entry.is_folder()), entry) {
            (IgnoreDecision::LeaveOut | IgnoreDecision::Credential, _) => true,
            // A content that is lost is not exported in any case.
            (IgnoreDecision::Usual, TreeEntry::File(content, _)) => {
                self.blob(content).is_ok_and(|bytes| rules::is_private_key(&bytes))
            }
            (IgnoreDecision::Usual | IgnoreDecision::Keep, _) => false,
        }
    }
}

struct Omission<'s> {
    store: &'s Store,
    private: HashSet<(&'s RelativePath, TreeEntry)>,
    contents: NewContents,
}

impl Omission<'_> {
    /// Each snapshot must come just before its results.
    fn apply(&mut self, mut records: Vec<StoreRecord>) -> Vec<StoreRecord> {
        let (mut whole, mut kept) = (Tree::default(), Tree::default());
        // Saves that differed only in what is left out keep results of their own.
        let mut variants: HashMap<Digest, HashMap<Digest, u32>> = HashMap::new();
        let (mut id, mut content, mut lacks_files) = (0, Digest::of(b""), false);
        for record in &mut records {
            match record {
                StoreRecord::Snapshot(snapshot) => {
                    whole.apply(&snapshot.changes);
                    let is_sound = whole.digest().variant(snapshot.variant) == snapshot.content;
                    self.drop_changes(snapshot, &kept);
                    kept.apply(&snapshot.changes);
                    let digest = if is_sound { kept.digest() } else { Digest::of(b"lost") };
                    let alike = variants.entry(digest).or_default();
                    let next = alike.len() as u32;
                    snapshot.variant = *alike.entry(snapshot.content).or_insert(next);
                    snapshot.content = digest.variant(snapshot.variant);
                    (id, content) = (snapshot.id, snapshot.content);
                    lacks_files = kept.files().count() < whole.files().count();
                }
                StoreRecord::Judgement(judgement) => {
                    judgement.content = content;
                    if lacks_files {
                        let analyses = self.store.analysers().iter();
                        let analyses = analyses.filter_map(|each| self.store.analysis(id, each));
                        let warnings = Vec::from_iter(analyses.flat_map(|each| &each.warnings));
                        self.drop_test_output(judgement, &warnings, &kept);
                    }
                }
                StoreRecord::Analysis(analysis) => {
                    analysis.content = content;
                    if lacks_files {
                        self.drop_analysis_output(analysis, &kept);
                    }
                }
                StoreRecord::Settings(_) | StoreRecord::Trial { .. } => {}
            }
        }
        records
    }

    fn drop_changes(&self, snapshot: &mut StoredSave, kept: &Tree) {
        snapshot.changes.retain_mut(|(path, entry)| {
            entry.take_if(|entry| self.private.contains(&(&*path, *entry)));
            entry.as_ref() != kept.entries.get(path)
        });
    }

    fn drop_test_output(
        &mut self,
        judgement: &mut Judgement,
        warnings: &[&ToolMessage],
        kept: &Tree,
    ) {
        judgement.borrowed.clear();
        if let Some(build) = &mut judgement.build {
            build.output = self.add(NO_OUTPUT.into());
            for (_, error) in
                build.errors.iter_mut().filter(|it| kept.resolve(&it.1.file).is_none())
            {
                *error = ToolMessage { text: NO_OUTPUT.trim().into(), ..ToolMessage::default() };
            }
        }
        for test in judgement.stages.iter_mut().flat_map(|stage| &mut stage.tests) {
            test.detail = Default::default();
            let Some(output) = &mut test.output else { continue };
            // An analyser's score rests on the lines that a failing test names.
            let text = self.store.text(*output).unwrap_or_default();
            let named = warnings.iter().filter(|it| mentions(&text, &it.file, it.line));
            let named = named.filter(|it| kept.file(&it.file).is_some());
            let places: String = named.map(|it| format!("{}:{}\n", it.file, it.line)).collect();
            *output = self.add(format!("{NO_OUTPUT}{places}"));
        }
    }

    fn drop_analysis_output(&mut self, analysis: &mut Analysis, kept: &Tree) {
        analysis.warnings.retain(|warning| kept.file(&warning.file).is_some());
        analysis.trouble.iter_mut().for_each(|trouble| *trouble = NO_OUTPUT.trim().into());
        analysis.output = self.add(NO_OUTPUT.into());
    }

    fn add(&mut self, text: String) -> Digest {
        let digest = Digest::of(text.as_bytes());
        self.contents.insert(digest, text);
        digest
    }
}
