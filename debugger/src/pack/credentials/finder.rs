//! Finds the copies of many values in one pass.

use std::ops::Range;

use aho_corasick::{AhoCorasick, BuildError};

use super::{Occurrence, SHORTEST_FINDABLE};
use crate::pack::filler::is_word_byte;

pub struct Finder(AhoCorasick);

impl Finder {
    pub fn new<'a>(values: impl Iterator<Item = &'a Vec<u8>>) -> Result<Self, BuildError> {
        AhoCorasick::new(values).map(Self)
    }

    /// Of the values that are at least `shortest` long. One that is too short to find anywhere must
    /// be a word of its own.
    pub fn find(&self, text: &[u8], shortest: usize) -> Vec<Occurrence> {
        if self.0.max_pattern_len() < shortest {
            return Vec::new();
        }
        let is_word = |range: &Range<usize>| {
            let sides = [text[..range.start].last(), text.get(range.end)];
            sides.into_iter().flatten().all(|&byte| !is_word_byte(byte))
        };
        let all = self.0.find_overlapping_iter(text);
        all.map(|found| (found.range(), found.pattern().as_usize()))
            .filter(|(it, _)| it.len() >= SHORTEST_FINDABLE || it.len() >= shortest && is_word(it))
            .collect()
    }
}
