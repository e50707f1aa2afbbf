//! One of the two runs, or calls, that are compared.

use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_replayer::recording::{Recording, SourceText};
use ttd_trace_format::{BlobHash, Ending, ImageId};

use crate::code::statement::{Place, Statement};
use crate::compare::calls::ComparedCall;
use crate::compare::neighbours::CountedRun;
use crate::paths::coverage::ExecutionCounts;
use crate::paths::marks::StatementSite;
use crate::runs::scope::RunScope;

pub struct ComparedRun {
    pub recording: Recording,
    /// The image that the report is about, the number of its process, and how that ended.
    pub image: ImageId,
    pub process: usize,
    pub ending: Ending,
    /// Set if just one call of the run is compared.
    pub call: Option<ComparedCall>,
    /// The statements that the other run did not execute, in the order in which they first ran.
    pub exclusive: Vec<Place>,
    /// A statement of the program, for showing something when the runs do not differ.
    pub first_statement: Option<Place>,
    pub(crate) scope: RunScope,
    pub(crate) execution_counts: Arc<ExecutionCounts>,
    hits: FxHashMap<Statement, u64>,
    sources: Mutex<FxHashMap<Arc<str>, Option<Arc<SourceText>>>>,
}

impl ComparedRun {
    pub(crate) fn new(ours: &CountedRun, theirs: &CountedRun) -> Self {
        let (scope, executed) = (&ours.peer.scope, &ours.execution_counts.executed);
        let shared =
            ours.coverage.indexes.iter().filter(|(name, _)| theirs.coverage.contains(name));
        let shared: FxHashSet<usize> = shared.map(|(_, index)| *index).collect();
        let exclusive = executed.iter().enumerate().filter(|(index, _)| !shared.contains(index));
        let processes = scope.recording.processes();
        let process = processes.iter().find(|process| process.images.contains(&scope.focus));
        let statements = executed.iter().map(|site| site.statement.clone());
        Self {
            recording: scope.recording.clone(),
            image: scope.focus,
            process: process.map_or(1, |process| process.number),
            ending: process.map_or(Ending::Lost, |process| process.ending),
            call: None,
            exclusive: exclusive.map(|(_, site)| site.place()).collect(),
            first_statement: executed.first().map(StatementSite::place),
            scope: scope.clone(),
            execution_counts: ours.execution_counts.clone(),
            hits: statements.zip(ours.execution_counts.turns.iter().copied()).collect(),
            sources: Mutex::default(),
        }
    }

    /// How many different statements of the program's own code ran.
    pub fn statement_count(&self) -> usize {
        self.hits.len()
    }

    /// How often a line was begun. Each turn of a loop within one line counts.
    pub fn hit_count(&self, file: &Arc<str>, line: u32) -> u64 {
        self.hits.get(&Statement::Line { file: file.clone(), line }).copied().unwrap_or(0)
    }

    /// The file that a place of this run is in. `None` if the trace lacks it, or it is damaged.
    pub fn source(&self, place: &Place) -> Option<Arc<SourceText>> {
        let ((file, _), binary) = place.source.as_ref().zip(place.binary.as_ref())?;
        self.source_in(binary.hash(), file)
    }

    pub(crate) fn source_in(&self, binary: BlobHash, file: &Arc<str>) -> Option<Arc<SourceText>> {
        let read = || self.recording.source(binary, file).ok().flatten().map(Arc::new);
        let mut sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        sources.entry(file.clone()).or_insert_with(read).clone()
    }

    /// The text of a place's line, without its indentation. It is not yet safe to print.
    pub fn text(&self, place: &Place) -> Option<String> {
        Some(self.source(place)?.line(place.line()?)?.trim().to_owned())
    }

    pub(crate) fn text_of(&self, site: &StatementSite) -> Option<String> {
        let (file, line) = site.statement.line()?;
        Some(self.source_in(site.binary.hash(), file)?.line(line)?.trim().to_owned())
    }
}
