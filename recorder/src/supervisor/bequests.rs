//! Keeps the translations that images leave, for later ones of the same program in the run.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::Arc;

use crate::link::{BEQUEST_BYTES, FileIdentity};

/// Each may hold a descriptor.
const MOST_PROGRAMS: usize = 32;

struct Estate {
    program: FileIdentity,
    bequest: Option<Arc<File>>,
    bytes: u64,
}

/// The program that was executed longest ago comes first.
#[derive(Default)]
pub struct Bequests(VecDeque<Estate>);

impl Bequests {
    /// Says that a program is being executed. Returns whether it has been before, for only then is it
    /// likely to be again, and what its images have left.
    pub fn claim(&mut self, program: FileIdentity) -> (bool, Option<Arc<File>>) {
        let earlier = self.take(program);
        let answer = (earlier.is_some(), earlier.as_ref().and_then(|it| it.bequest.clone()));
        self.add(earlier.unwrap_or(Estate { program, bequest: None, bytes: 0 }));
        answer
    }

    pub fn keep(&mut self, program: FileIdentity, bequest: File) {
        let Ok(metadata) = bequest.metadata() else { return };
        self.take(program);
        self.add(Estate { program, bequest: Some(bequest.into()), bytes: metadata.len() });
    }

    fn take(&mut self, program: FileIdentity) -> Option<Estate> {
        self.0.remove(self.0.iter().position(|estate| estate.program == program)?)
    }

    fn add(&mut self, estate: Estate) {
        self.0.push_back(estate);
        while self.0.len() > MOST_PROGRAMS
            || self.0.iter().map(|estate| estate.bytes).sum::<u64>() > BEQUEST_BYTES
        {
            self.0.pop_front();
        }
    }
}
