//! Keeps the translations that images leave, for later ones of the same program in the run.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::Arc;

use crate::link::{FileIdentity, SAVED_CACHE_BYTES};

/// Each may hold a descriptor.
const MOST_PROGRAMS: usize = 32;

struct ProgramCache {
    program: FileIdentity,
    saved_cache: Option<Arc<File>>,
    bytes: u64,
}

/// The program that was executed longest ago comes first.
#[derive(Default)]
pub struct SavedCaches(VecDeque<ProgramCache>);

impl SavedCaches {
    /// Says that a program is being executed. Returns whether it has been before, for only then is it
    /// likely to be again, and what its images have left.
    pub fn claim(&mut self, program: FileIdentity) -> (bool, Option<Arc<File>>) {
        let earlier = self.take(program);
        let answer = (earlier.is_some(), earlier.as_ref().and_then(|it| it.saved_cache.clone()));
        self.add(earlier.unwrap_or(ProgramCache { program, saved_cache: None, bytes: 0 }));
        answer
    }

    pub fn keep(&mut self, program: FileIdentity, saved_cache: File) {
        let Ok(metadata) = saved_cache.metadata() else { return };
        self.take(program);
        self.add(ProgramCache {
            program,
            saved_cache: Some(saved_cache.into()),
            bytes: metadata.len(),
        });
    }

    fn take(&mut self, program: FileIdentity) -> Option<ProgramCache> {
        self.0.remove(self.0.iter().position(|cache| cache.program == program)?)
    }

    fn add(&mut self, cache: ProgramCache) {
        self.0.push_back(cache);
        while self.0.len() > MOST_PROGRAMS
            || self.0.iter().map(|cache| cache.bytes).sum::<u64>() > SAVED_CACHE_BYTES
        {
            self.0.pop_front();
        }
    }
}
