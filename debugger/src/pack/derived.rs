//! Finds what a process made from a credential and passed on, such as its base64.
//!
//! The process that reads it has it as input of its own, which no replay of the writer changes. So
//! what the writer writes is compared with and without the credentials, and what differs becomes a
//! credential too.

use std::collections::BTreeSet;

use super::credentials::Credentials;
use super::filler::is_word_byte;

/// Of the values that one search finds. More than this is a stream, and its start stands for it.
const MOST_BYTES: usize = 1 << 20;
const LONGEST_VALUE: usize = 1 << 10;
/// So many bytes in a row may stay the same by chance.
const LONGEST_GAP: usize = 4;

/// Adds each stretch of `original` that differs in `changed`, and is no known credential.
pub fn add_values(
    credentials: &Credentials,
    original: &[u8],
    changed: &[u8],
    values: &mut BTreeSet<Vec<u8>>,
) {
    let mut is_known = vec![false; original.len()];
    credentials.copies_or_words(original).into_iter().for_each(|(it, _)| is_known[it].fill(true));
    let differs =
        |at: usize| changed.get(at).is_some_and(|new| *new != original[at] && !is_known[at]);
    let is_encoded = |at: usize| {
        !is_known[at] && (is_word_byte(original[at]) || b"+/_-%".contains(&original[at]))
    };
    let mut room = MOST_BYTES.saturating_sub(values.iter().map(Vec::len).sum());
    let mut end = 0;
    while let Some(first) = (end..original.len()).find(|&at| room > 0 && differs(at)) {
        let before = (end.max(first.saturating_sub(LONGEST_GAP))..first).rev();
        let start = before.take_while(|&at| is_encoded(at)).last().unwrap_or(first);
        let limit = original.len().min(start + LONGEST_VALUE);
        end = first + 1;
        while let Some(next) = (end..limit.min(end + LONGEST_GAP))
            .take_while(|&at| original[at] != b'\n' && !is_known[at])
            .find(|&at| differs(at))
        {
            end = next + 1;
        }
        end += (end..limit.min(end + LONGEST_GAP)).take_while(|&at| is_encoded(at)).count();
        room = room.saturating_sub(end - start);
        values.insert(original[start..end].to_vec());
    }
}
