//! A temporary file for the bytes that a run wrote, which may be more than memory holds.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// The latest bytes stay in memory, so a small run needs no file.
const MOST_IN_MEMORY: usize = 4 << 20;

#[derive(Default)]
pub struct Spool {
    file: Option<File>,
    in_file: u64,
    latest: Vec<u8>,
}

impl Spool {
    /// Returns their offset.
    pub fn add(&mut self, bytes: &[u8]) -> io::Result<u64> {
        let offset = self.in_file + self.latest.len() as u64;
        self.latest.extend_from_slice(bytes);
        if self.latest.len() > MOST_IN_MEMORY {
            let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
            self.file.insert(file).write_all_at(&self.latest, self.in_file)?;
            self.in_file += self.latest.len() as u64;
            self.latest.clear();
        }
        Ok(offset)
    }

    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let from_file = self.in_file.saturating_sub(offset).min(buffer.len() as u64);
        let (early, late) = buffer.split_at_mut(from_file as usize);
        self.file.iter().try_for_each(|file| file.read_exact_at(early, offset))?;
        let start = offset.saturating_sub(self.in_file) as usize;
        let rest = self.latest.get(start..).and_then(|rest| rest.get(..late.len()));
        late.copy_from_slice(rest.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }
}
