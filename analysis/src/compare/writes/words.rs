//! The text around a byte at which two runs' writes differ.

use std::io;
use std::ops::Range;

use super::DestinationPair;
use crate::fingerprint;

/// On each side of the byte.
const LONGEST: u64 = 256;
/// Text is told from other data by this many bytes on each side.
const SAMPLE: usize = 32;

/// By side: the known bytes around the difference, and where in them that is.
pub struct NearbyBytes {
    pub bytes: [Vec<u8>; 2],
    pub at: [usize; 2],
    /// How many bytes before it are equal in both, and have not been dealt with.
    shared: usize,
}

fn is_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii()
}

impl NearbyBytes {
    pub fn read(pair: DestinationPair<'_>, offsets: [u64; 2], shared: u64) -> io::Result<Self> {
        let (mut bytes, mut at, spools) = ([Vec::new(), Vec::new()], [0; 2], pair.spools());
        for (side, contents) in pair.contents.into_iter().enumerate() {
            bytes[side] = contents.read_known_before(spools[side], offsets[side], LONGEST)?;
            at[side] = bytes[side].len();
            bytes[side].extend(contents.read_known(spools[side], offsets[side], LONGEST)?);
        }
        Ok(Self { bytes, at, shared: at[0].min(at[1]).min(shared.min(LONGEST) as usize) })
    }

    pub fn is_text(&self) -> bool {
        let is_plain = |byte: &u8| !byte.is_ascii_control() || b"\t\n\r\x1b".contains(byte);
        (0..2).all(|side| {
            let near = self.bytes[side].iter().take(self.at[side] + SAMPLE);
            near.skip(self.at[side].saturating_sub(SAMPLE)).all(is_plain)
        })
    }

    pub fn text(&self, side: usize, range: &Range<usize>) -> &[u8] {
        &self.bytes[side][range.clone()]
    }

    /// The words or numbers that differ, without the spaces that pad them. They are equal if the
    /// difference is in spaces or punctuation.
    pub fn words(&self) -> [Range<usize>; 2] {
        let before = &self.bytes[0][self.at[0] - self.shared..self.at[0]];
        let back = before.iter().rev().take_while(|byte| is_word(byte)).count();
        let word_end = |side: usize, from: usize| {
            from + self.bytes[side][from..].iter().take_while(|byte| is_word(byte)).count()
        };
        let is_before_digit = |side: usize, at: usize, mark: u8| matches!(self.bytes[side][at..], [first, second, ..] if first == mark && second.is_ascii_digit());
        let mut words = [0, 1].map(|side| {
            let mut start = self.at[side] - back;
            start += self.bytes[side][start..].iter().take_while(|&&byte| byte == b' ').count();
            start..word_end(side, start + usize::from(is_before_digit(side, start, b'-')))
        });
        // As in `900µs` and `1.2ms`.
        let has_fraction = [0, 1].map(|side| is_before_digit(side, words[side].end, b'.'));
        for side in (0..2).filter(|&side| has_fraction[side] && !has_fraction[1 - side]) {
            words[side].end = word_end(side, words[side].end + 1);
        }
        words
    }

    /// Whether a word is in a number with a unit of time, such as `0.01s` or `3 ms`.
    pub fn is_duration(&self, side: usize, word: &Range<usize>) -> bool {
        const UNITS: [&str; 10] =
            ["s", "ms", "us", "µs", "ns", "sec", "secs", "second", "seconds", "milliseconds"];
        let text = &self.bytes[side][word.start..];
        let number = text.iter().take_while(|&&byte| byte.is_ascii_digit() || byte == b'.').count();
        let rest = text[number..].strip_prefix(b" ").unwrap_or(&text[number..]);
        let unit = rest.split(|byte| !is_word(byte)).next();
        number > 0 && UNITS.iter().any(|known| Some(known.as_bytes()) == unit)
    }

    /// Whether the difference is in the spaces just after what was last dealt with.
    pub fn is_in_padding(&self) -> bool {
        let before = &self.bytes[0][self.at[0] - self.shared..self.at[0]];
        before.iter().all(|&byte| byte == b' ')
            && (0..2).any(|side| self.bytes[side].get(self.at[side]) == Some(&b' '))
    }

    /// Where each side has its own of two names, if the difference is within those.
    pub fn names(&self, names: [&[u8]; 2]) -> Option<[Range<usize>; 2]> {
        (0..=self.shared.min(names[0].len()).min(names[1].len())).find_map(|back| {
            let ranges = [0, 1].map(|it| self.at[it] - back..self.at[it] - back + names[it].len());
            let is_there = |side: usize| {
                let (bytes, range) = (&self.bytes[side], &ranges[side]);
                bytes.get(range.clone()) == Some(names[side])
                    && !bytes[..range.start].last().is_some_and(is_word)
                    && !bytes.get(range.end).is_some_and(is_word)
            };
            (is_there(0) && is_there(1)).then_some(ranges)
        })
    }

    /// Stands for a word's part in a line such as a log repeats: what comes before it but for the
    /// numbers, its length, and the byte after it.
    pub fn role(&self, word: &Range<usize>) -> u64 {
        let line = self.bytes[0][..word.start].rsplit(|&byte| byte == b'\n').next();
        let runs = line.unwrap_or_default().chunk_by(|a, b| is_word(a) == is_word(b));
        let fixed = runs.map(|run| if run.iter().any(u8::is_ascii_digit) { &[] } else { run });
        fingerprint((Vec::from_iter(fixed), word.len(), self.bytes[0].get(word.end)))
    }

    /// The little-endian number of `size` bytes around the difference, if both sides have it whole.
    pub fn numbers(&self, offset: u64, size: usize) -> Option<[u64; 2]> {
        let back = (offset % size as u64) as usize;
        let number = |side: usize| {
            let bytes = self.bytes[side].get(self.at[side].checked_sub(back)?..)?.get(..size)?;
            Some(bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
        };
        Some([number(0)?, number(1)?])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_around_a_difference_are_whole() {
        for (lines, expected) in [
            (["pid 1234 ok", "pid 1299 ok"], ["1234", "1299"]),
            (["t=   5;", "t=  12;"], ["5", "12"]),
            (["took 900µs.", "took 1.25ms."], ["900µs", "1.25ms"]),
            (["0.51 s", "1.49 s"], ["0", "1"]),
            (["n -7,", "n 31,"], ["-7", "31"]),
            (["a1;", "a1,"], ["a1", "a1"]),
        ] {
            let shared = lines[0].bytes().zip(lines[1].bytes()).take_while(|(a, b)| a == b).count();
            let around = NearbyBytes { bytes: lines.map(Vec::from), at: [shared; 2], shared };
            let words = around.words();
            assert_eq!([0, 1].map(|it| around.text(it, &words[it])), expected.map(str::as_bytes));
        }
    }
}
