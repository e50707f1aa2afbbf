//! Keeps branch logs that were regenerated, compressed, in a file of their own.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::frame::LEVEL;
use crate::part::FramePart;
use crate::{Archived, Branches, limits};

pub struct Spill {
    file: File,
    length: u64,
}

/// Where a [`Spill`] has one log.
#[derive(Clone, Copy)]
pub struct Spilled {
    at: u64,
    part: FramePart,
}

impl Spill {
    /// The file must be empty, and open for reading and writing.
    pub fn new(file: File) -> Self {
        Self { file, length: 0 }
    }

    pub fn size(&self) -> u64 {
        self.length
    }

    pub fn keep(&mut self, log: &Archived<Branches>) -> io::Result<Spilled> {
        let (at, mut body) = (self.length, Vec::new());
        let part = FramePart::store(log.as_bytes(), LEVEL, limits::BRANCHES, &mut body)?;
        self.file.write_all_at(&body, at)?;
        self.length += part.stored_length;
        Ok(Spilled { at, part })
    }

    /// `None` if the file has not kept it.
    pub fn fetch(&self, Spilled { at, part }: Spilled) -> Option<Archived<Branches>> {
        let mut body = vec![0; part.stored_length as usize];
        self.file.read_exact_at(&mut body, at).ok()?;
        Archived::validate(part.load(&body, &String::new).ok()?.into_owned())
    }
}
