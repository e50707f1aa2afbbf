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
    /// so any piece of one counts. Backticks and blanks stay, and so does the layout that they make.
    pub fn hidden_in(&self, text: &str) -> String {
        let bytes = text.as_bytes();
        let values = self.all.iter().map(|credential| &credential.value);
        let pieces: FxHashSet<_> = values.flat_map(|it| it.windows(SHORTEST_FINDABLE)).collect();
        let windows = bytes.windows(SHORTEST_FINDABLE).enumerate();
        let in_part =
            windows.filter(|(_, it)| pieces.contains(it)).map(|(at, it)| at..at + it.len());
        let whole = self.copies_or_words(bytes).into_iter().map(|(range, _)| range);
        let others = rules::find(bytes, Context::Prose).into_iter().map(|finding| finding.range);
        let mut is_hidden = vec![false; bytes.len()];
        in_part.chain(whole).chain(others).for_each(|range| is_hidden[range].fill(true));
        let shown = |(at, c): (usize, char)| match is_hidden[at] && c != '`' && !c.is_whitespace() {
            true => 'x',
            false => c,
        };
        text.char_indices().map(shown).collect()
    }
}
