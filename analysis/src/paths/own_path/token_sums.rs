//! A hash of every start of a token stream, from which that of any stretch follows. Two long
//! stretches can then be compared without reading them.

use super::page_store::{Stored, TokenWord, stored_parts};
use super::{OwnPath, PathReader, TokenStream, TokenTable, token_stream};
use crate::Error;
use crate::runs::progress::Progress;
use crate::runs::side::Side;

/// The hash is a polynomial modulo this prime. Modulo 2^64 it would collide on regular paths.
const PRIME: u64 = (1 << 61) - 1;
const BASE: u64 = 0x0ad7_63b1_95c4_e2f1;

fn multiply_add(a: u64, b: u64, c: u64) -> u64 {
    let wide = u128::from(a) * u128::from(b) + u128::from(c);
    let folded = (wide as u64 & PRIME) + (wide >> 61) as u64;
    if folded >= PRIME { folded - PRIME } else { folded }
}

/// Of some tokens, with the returns before each. Two are equal if they would be aligned token for
/// token.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TokenSum {
    pub tokens: u64,
    pub rows: u64,
    hash: u64,
    /// [`BASE`] to the power of `tokens`.
    shift: u64,
}

impl TokenSum {
    const NONE: Self = Self { tokens: 0, rows: 0, hash: 0, shift: 1 };

    #[inline(always)]
    fn then(self, next: Self) -> Self {
        Self {
            tokens: self.tokens + next.tokens,
            rows: self.rows + next.rows,
            hash: multiply_add(self.hash, next.shift, next.hash),
            shift: multiply_add(self.shift, next.shift, 0),
        }
    }

    /// Of the tokens that this has after those of `start`.
    pub fn after(self, start: Self) -> Self {
        let tokens = self.tokens - start.tokens;
        let square = |power: &u64| Some(multiply_add(*power, *power, 0));
        let powers = std::iter::successors(Some(BASE), square).zip(0..u64::BITS);
        let shift = powers
            .filter(|(_, bit)| tokens >> bit & 1 == 1)
            .fold(1, |product, (power, _)| multiply_add(product, power, 0));
        let hash = multiply_add((PRIME - start.hash) % PRIME, shift, self.hash);
        Self { tokens, rows: self.rows - start.rows, hash, shift }
    }
}

pub struct TokenSums<'a> {
    token_table: &'a TokenTable,
    side: Side,
    /// Up to the start of each page, and then to the end.
    before_pages: Vec<TokenSum>,
}

impl<'a> TokenSums<'a> {
    pub fn of(
        own_path: &'a OwnPath,
        token_stream: &TokenStream,
        side: Side,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let (store, token_table) = (&own_path.page_store, &own_path.token_meanings.token_table);
        let mut sums = Self { token_table, side, before_pages: vec![TokenSum::NONE] };
        let (mut groups, mut sum) = (vec![None; store.group_count()], TokenSum::NONE);
        for page in &token_stream.pages {
            for part in stored_parts(&store.get_stored(page.slot)?) {
                sum = sum.then(match part {
                    Stored::Token(words) => sums.of_words(words),
                    Stored::Group(index) => {
                        *groups[index].get_or_insert_with(|| sums.of_words(store.group(index)))
                    }
                });
            }
            sums.before_pages.push(sum);
            progress.advance(0)?;
        }
        Ok(sums)
    }

    #[inline]
    fn of_words(&self, words: &[TokenWord]) -> TokenSum {
        let (mut sum, mut next) = (TokenSum::NONE, 0);
        while let Some((id, returns, _)) = token_stream::decode(words, &mut next) {
            let token = &self.token_table.tokens[id.0 as usize];
            // A token with no digest matches none of the other run's.
            let digest = if token.digest == 0 { self.side as u64 } else { token.digest >> 4 };
            let hash = multiply_add(returns.into(), BASE >> 1, digest);
            sum = sum.then(TokenSum { tokens: 1, rows: token.rows.into(), hash, shift: BASE });
        }
        sum
    }

    /// Up to a reader's token, and with it.
    pub fn through(&self, reader: &PathReader<'_>) -> TokenSum {
        self.before_pages[reader.pages_read() as usize].then(self.of_words(reader.words_read()))
    }

    /// The page in which the stream comes to so many tokens, and how many lie before that page.
    pub fn page_with(&self, tokens: u64) -> Option<(u32, u64)> {
        let page = self.before_pages.partition_point(|sum| sum.tokens < tokens).checked_sub(1)?;
        (page + 1 < self.before_pages.len()).then(|| (page as u32, self.before_pages[page].tokens))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(hashes: impl IntoIterator<Item = u64>) -> TokenSum {
        let token = |hash| TokenSum { tokens: 1, rows: 2, hash, shift: BASE };
        hashes.into_iter().map(token).fold(TokenSum::NONE, TokenSum::then)
    }

    #[test]
    fn a_stretch_has_one_sum_whatever_came_before_it() {
        for start in [0, 1, 77, 1000] {
            assert!(sum(0..5000).after(sum(0..start)) == sum(start..5000));
        }
        assert!(sum([1, 2, 3]) != sum([1, 3, 2]));
    }

    #[test]
    fn the_parities_of_a_counter_differ_from_their_opposites() {
        let parities =
            |flip| (0..1 << 12).map(move |it: u64| u64::from(it.count_ones() & 1) ^ flip);
        assert!(sum(parities(0)) != sum(parities(1)));
    }
}
