//! Cuts an input into the stretches that are overwritten or kept one by one.

use std::ops::Range;

use super::filler::{is_end, is_word_byte};

/// An input up to this long is always cut into single words.
const SMALL_INPUT: usize = 64 << 10;
/// The larger ones are cut into about this many stretches in all, of several words if need be.
const MOST_STRETCHES: usize = 1 << 20;
const FIELD_SEPARATORS: &[u8] = b",;\t|=:";

pub struct Word {
    pub range: Range<usize>,
    /// Its column, if the input is a table or a list of settings.
    pub field: u8,
}

/// The least length of a stretch of an input, given the length of each input.
pub fn least_length(lengths: impl Iterator<Item = usize>) -> impl Fn(usize) -> usize {
    let large: usize = lengths.filter(|&length| length > SMALL_INPUT).sum();
    move |length| if length > SMALL_INPUT { large / MOST_STRETCHES } else { 0 }
}

/// Binary data has no separators: each of its bytes may be a part of a key or of a number.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().any(|byte| matches!(byte, 1..=6 | 0x0e..=0x1a | 0x1c..=0x1f))
}

/// The words in `part` of `bytes`. In binary data, what lies between two words is a word too.
pub fn words(
    bytes: &[u8],
    part: Range<usize>,
    is_binary: bool,
    least: usize,
) -> impl Iterator<Item = Word> + '_ {
    let is_content = move |byte| if is_binary { !is_end(byte) } else { is_word_byte(byte) };
    let (mut at, mut words, mut separators) = (part.start, 0u8, 0u8);
    std::iter::from_fn(move || {
        while at < part.end {
            let byte = bytes[at];
            // The letter of an escape such as `\n` is a separator too.
            let is_escape =
                !is_binary && bytes[..at].ends_with(b"\\") && matches!(byte, b'n' | b'r' | b't');
            if is_content(byte) && !is_escape {
                break;
            } else if is_end(byte) {
                (words, separators) = (0, 0);
            } else if FIELD_SEPARATORS.contains(&byte) {
                separators = separators.saturating_add(1);
            }
            at += 1;
        }
        let (start, is_alphanumeric) = (at, bytes[..part.end].get(at)?.is_ascii_alphanumeric());
        at = (start + least).min(part.end);
        let goes_on = |byte: u8| {
            is_content(byte) && (!is_binary || byte.is_ascii_alphanumeric() == is_alphanumeric)
        };
        while at < part.end && goes_on(bytes[at]) {
            at += 1;
        }
        let field = match separators {
            _ if is_binary || least > 1 => 0,
            0 => words.min(127),
            _ => separators.saturating_add(127),
        };
        words = words.saturating_add(1);
        Some(Word { range: start..at, field })
    })
}
