//! Where the pages of a run's token streams are kept, compressed: the first in memory, and the rest
//! in a temporary file that has no name. Words that come together again and again are kept once,
//! as a *word group*, for which a page has one word.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use zstd::bulk::Compressor;

use crate::Error;

const MOST_IN_MEMORY: usize = 16 << 20;

/// A word from this on is no token. It is the number of a group, or else [`ESCAPE`].
pub const FIRST_GROUP: u32 = 0xff << 24;
/// So many words follow that one, which may hold any value.
pub const ESCAPED_WORDS: usize = 4;
pub const ESCAPE: u32 = u32::MAX;

pub type TokenWord = [u8; 4];

/// A part of a page, as it is stored.
pub enum Stored<'a> {
    Token(&'a [TokenWord]),
    Group(usize),
}

pub fn stored_parts(mut words: &[TokenWord]) -> impl Iterator<Item = Stored<'_>> {
    std::iter::from_fn(move || {
        let word = u32::from_le_bytes(*words.first()?);
        let part = words.split_off(..if word == ESCAPE { 1 + ESCAPED_WORDS } else { 1 })?;
        Some(match word {
            ..FIRST_GROUP | ESCAPE => Stored::Token(part),
            _ => Stored::Group((word - FIRST_GROUP) as usize),
        })
    })
}

#[derive(Clone, Copy)]
pub struct PageSlot {
    /// Memory comes first, and the file goes on from its end.
    offset: u64,
    bytes: u32,
    words: u32,
}

#[derive(Default)]
pub struct PageStore {
    memory: Vec<u8>,
    file: Option<File>,
    length: u64,
    compressor: Option<Compressor<'static>>,
    groups: Vec<Range<u32>>,
    group_words: Vec<TokenWord>,
}

impl PageStore {
    /// Returns the words that stand for all of `words`, and for all but the `first` of them.
    pub fn add_group(&mut self, words: &[TokenWord], first: usize) -> [TokenWord; 2] {
        let start = self.group_words.len() as u32;
        self.group_words.extend(words);
        [0, first as u32].map(|skipped| {
            self.groups.push(start + skipped..self.group_words.len() as u32);
            (FIRST_GROUP + self.groups.len() as u32 - 1).to_le_bytes()
        })
    }

    pub fn group_count(&self) -> usize {
        self.groups.len()
    }

    pub fn group(&self, index: usize) -> &[TokenWord] {
        let Range { start, end } = self.groups[index];
        &self.group_words[start as usize..end as usize]
    }

    pub fn put(&mut self, words: &[TokenWord]) -> Result<PageSlot, Error> {
        self.try_put(words).map_err(Error::Scratch)
    }

    fn try_put(&mut self, words: &[TokenWord]) -> io::Result<PageSlot> {
        let compressor = match &mut self.compressor {
            Some(compressor) => compressor,
            none => none.insert(Compressor::new(1)?),
        };
        let bytes = compressor.compress(words.as_flattened())?;
        match &mut self.file {
            Some(file) => file.write_all(&bytes)?,
            None if self.memory.len() < MOST_IN_MEMORY => self.memory.extend(&bytes),
            none => none.insert(tempfile::tempfile()?).write_all(&bytes)?,
        }
        let slot =
            PageSlot { offset: self.length, bytes: bytes.len() as u32, words: words.len() as u32 };
        self.length += bytes.len() as u64;
        Ok(slot)
    }

    /// With its groups spelt out, which makes `length` words.
    pub fn get(&self, slot: PageSlot, length: u32) -> Result<Arc<Vec<TokenWord>>, Error> {
        let stored = self.get_stored(slot)?;
        if self.groups.is_empty() {
            return Ok(Arc::new(stored));
        }
        let mut words = Vec::with_capacity(length as usize);
        for part in stored_parts(&stored) {
            match part {
                Stored::Token([word]) => words.push(*word),
                Stored::Token(escaped) => words.extend(escaped),
                Stored::Group(index) => words.extend(self.group(index)),
            }
        }
        Ok(Arc::new(words))
    }

    pub fn get_stored(&self, slot: PageSlot) -> Result<Vec<TokenWord>, Error> {
        self.try_get(slot).map_err(Error::Scratch)
    }

    fn try_get(&self, slot: PageSlot) -> io::Result<Vec<TokenWord>> {
        let mut read = Vec::new();
        let bytes = match (slot.offset.checked_sub(self.memory.len() as u64), &self.file) {
            (Some(offset), Some(file)) => {
                read.resize(slot.bytes as usize, 0);
                file.read_exact_at(&mut read, offset)?;
                &read
            }
            _ => &self.memory[slot.offset as usize..][..slot.bytes as usize],
        };
        let mut words = vec![[0; 4]; slot.words as usize];
        zstd::bulk::decompress_to_buffer(bytes, words.as_flattened_mut())?;
        Ok(words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_come_back_from_memory_and_from_the_file() {
        let page = |seed: u64| -> Vec<TokenWord> {
            let noise = |index| crate::fingerprint((seed, index)) as u32;
            let words: Vec<TokenWord> = (0..1000).map(|index| noise(index).to_le_bytes()).collect();
            words.repeat(3)
        };
        let mut page_store = PageStore::default();
        let first = page_store.put(&page(0)).unwrap();
        page_store.memory.resize(MOST_IN_MEMORY, 0);
        page_store.length = MOST_IN_MEMORY as u64;
        let slots = [first, page_store.put(&page(1)).unwrap(), page_store.put(&page(2)).unwrap()];
        assert!(page_store.file.is_some());
        for (seed, slot) in (0..).zip(slots) {
            assert_eq!(page_store.get_stored(slot).unwrap(), page(seed));
        }
    }
}
