//! Takes credentials out of a text that is meant for other people.

use rustc_hash::FxHashSet;

use super::rules::{self, Context};
use super::{Credentials, SHORTEST_FINDABLE};

impl Credentials {
    /// The name of an input, which may be a path that holds a credential.
    pub fn overwritten_in(&self, name: &str) -> String {
        let mut bytes = name.as_bytes().to_vec();
        self.copies(name.as_bytes()).into_iter().for_each(|(range, _)| bytes[range].fill(b'x'));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The text with an `x` for each character of a credential. A report clips and escapes values,
    /// so any piece of one counts, whatever quotes and backslashes it has.
    /// Backticks and blanks stay, and so does the layout that they make.
    pub fn hidden_in(&self, text: &str) -> String {
        let bytes = text.as_bytes();
        let is_plain = |byte: &u8| !b"\\\"'".contains(byte);
        let values =
            self.all.iter().map(|it| Vec::from_iter(it.value.iter().copied().filter(is_plain)));
        let values = Vec::from_iter(values.filter(|value| !value.is_empty()));
        let (offsets, plain): (Vec<usize>, Vec<u8>) =
            bytes.iter().copied().enumerate().filter(|(_, byte)| is_plain(byte)).unzip();
        let range_of = |at: usize, length: usize| offsets[at]..offsets[at + length - 1] + 1;
        let pieces: FxHashSet<_> =
            values.iter().flat_map(|it| it.windows(SHORTEST_FINDABLE)).collect();
        let windows = plain.windows(SHORTEST_FINDABLE).enumerate();
        let in_part =
            windows.filter(|(_, it)| pieces.contains(it)).map(|(at, it)| range_of(at, it.len()));
        let short = values.iter().filter(|value| value.len() < SHORTEST_FINDABLE);
        let short = short.flat_map(|value| {
            memchr::memmem::find_iter(&plain, value).map(|at| range_of(at, value.len()))
        });
        let is_quote = |at: usize| bytes.get(at).is_some_and(|byte| b"\"'".contains(byte));
        let quoted = short.filter(|it| is_quote(it.start.wrapping_sub(1)) && is_quote(it.end));
        let whole = self.copies_or_words(bytes).into_iter().map(|(range, _)| range);
        let others = rules::find(bytes, Context::Prose).into_iter().map(|finding| finding.range);
        let mut is_hidden = vec![false; bytes.len()];
        in_part
            .chain(quoted)
            .chain(whole)
            .chain(others)
            .for_each(|range| is_hidden[range].fill(true));
        let shown = |(at, c): (usize, char)| match is_hidden[at] && c != '`' && !c.is_whitespace() {
            true => 'x',
            false => c,
        };
        text.char_indices().map(shown).collect()
    }
}
