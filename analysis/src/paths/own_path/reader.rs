//! Reads a token stream forward, by the atom or by the token, from its start or from any spot on it.

use std::sync::Arc;

use ttd_trace_format::{ImageId, Position, Tick};

use super::page_store::TokenWord;
use super::token_table::Token;
use super::{Atom, PageStore, TokenId, TokenStream, TokenTable, token_stream};
use crate::Error;
use crate::paths::marks::MarkKind;

/// One atom on a token stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TokenIndex {
    page: u32,
    /// The word after its token.
    next: u32,
    pub token: TokenId,
    /// An index into [`TokenTable::atoms`].
    pub atom: u32,
    pub depth: u32,
    pub tick: Tick,
}

impl TokenIndex {
    pub fn is_end(&self) -> bool {
        self.token == TokenId::END
    }

    /// Rises along a token stream.
    pub fn order(&self) -> (bool, u32, u32, u32) {
        (self.is_end(), self.page, self.next, self.atom)
    }

    /// A later atom of the token that this is the first of.
    pub fn plus(self, token: &Token, atoms: u32) -> Self {
        Self { atom: self.atom + atoms, depth: self.depth + token.calls.min(atoms), ..self }
    }

    pub fn last_of(self, token: &Token) -> Self {
        self.plus(token, token.end - token.first - 1)
    }

    /// `None` at the end.
    pub fn position(&self, token_table: &TokenTable, image: ImageId) -> Option<Position> {
        let pc = token_table.atoms[self.atom as usize].mark.pc;
        (!self.is_end()).then_some(Position { image, tick: self.tick, pc })
    }
}

/// Reads the tokens of one page. A copy is a few words, so a loop can keep it in registers.
#[derive(Clone, Copy)]
pub struct PageReader<'a> {
    words: &'a [TokenWord],
    tokens: &'a [Token],
    pub token: &'a Token,
    pub spot: TokenIndex,
}

impl PageReader<'_> {
    /// At the next token, unless that is on another page.
    #[inline(always)]
    pub fn next(mut self) -> Option<Self> {
        let (id, returns, ticks) = token_stream::decode(self.words, &mut self.spot.next)?;
        self.spot.depth = self.spot.depth + self.token.calls - returns;
        self.token = self.tokens.get(id.0 as usize)?;
        (self.spot.token, self.spot.atom) = (id, self.token.first);
        self.spot.tick.0 = self.spot.tick.0.wrapping_add(ticks);
        Some(self)
    }
}

#[derive(Clone)]
pub struct PathReader<'a> {
    pub token_table: &'a TokenTable,
    page_store: &'a PageStore,
    token_stream: &'a TokenStream,
    words: Arc<Vec<TokenWord>>,
    pub spot: TokenIndex,
}

impl<'a> PathReader<'a> {
    pub fn new(
        token_table: &'a TokenTable,
        page_store: &'a PageStore,
        token_stream: &'a TokenStream,
    ) -> Result<Self, Error> {
        let spot =
            TokenIndex { page: 0, next: 0, token: TokenId::END, atom: 0, depth: 0, tick: Tick(0) };
        let mut reader =
            Self { token_table, page_store, token_stream, words: Arc::default(), spot };
        reader.open_page(0)?;
        (0..token_stream.skipped).try_for_each(|_| reader.next_atom())?;
        Ok(reader)
    }

    pub fn at(
        token_table: &'a TokenTable,
        page_store: &'a PageStore,
        token_stream: &'a TokenStream,
        spot: TokenIndex,
    ) -> Result<Self, Error> {
        let words = match token_stream.pages.get(spot.page as usize) {
            Some(page) => page_store.get(page.slot, page.length)?,
            None => Arc::default(),
        };
        Ok(Self { token_table, page_store, token_stream, words, spot })
    }

    pub fn seek(&mut self, spot: TokenIndex) -> Result<(), Error> {
        if spot.page != self.spot.page {
            *self = Self::at(self.token_table, self.page_store, self.token_stream, spot)?;
        }
        self.spot = spot;
        Ok(())
    }

    #[inline(always)]
    pub fn token(&self) -> &'a Token {
        &self.token_table.tokens[self.spot.token.0 as usize]
    }

    #[inline(always)]
    pub fn atom(&self) -> &'a Atom {
        &self.token_table.atoms[self.spot.atom as usize]
    }

    #[inline(always)]
    pub fn is_at_token(&self) -> bool {
        self.spot.atom == self.token().first
    }

    /// `None` in the middle of a token.
    #[inline(always)]
    pub fn page_reader(&self) -> Option<PageReader<'_>> {
        let (words, tokens) = (&self.words[..], &self.token_table.tokens[..]);
        self.is_at_token().then_some(PageReader {
            words,
            tokens,
            token: self.token(),
            spot: self.spot,
        })
    }

    /// How many pages lie behind.
    pub fn pages_read(&self) -> u64 {
        self.spot.page.into()
    }

    /// Those of this page, up to the present token and with it.
    pub fn words_read(&self) -> &[TokenWord] {
        &self.words[..self.spot.next as usize]
    }

    /// The least depth that a token begins at, in the pages from this one to that of `end`.
    pub fn shallowest_until(&self, end: &Self) -> u32 {
        let pages = &self.token_stream.pages[self.spot.page as usize..=end.spot.page as usize];
        pages.iter().map(|page| page.shallowest).min().unwrap_or(0)
    }

    #[inline(always)]
    pub fn next_atom(&mut self) -> Result<(), Error> {
        self.spot.depth += u32::from(self.atom().mark.kind == MarkKind::Call);
        self.spot.atom += 1;
        if self.spot.atom == self.token().end { self.load() } else { Ok(()) }
    }

    /// From the first atom of a token.
    #[inline(always)]
    pub fn next_token(&mut self) -> Result<(), Error> {
        self.spot.depth += self.token().calls;
        self.load()
    }

    /// Goes on to the first atom that is no deeper than `depth`.
    pub fn rise_to(&mut self, depth: u32) -> Result<(), Error> {
        while self.spot.depth > depth {
            let later = &self.token_stream.pages[self.spot.page as usize..];
            match later.iter().position(|page| page.shallowest <= depth).unwrap_or(later.len()) {
                0 => {
                    let page = self.spot.page;
                    while self.spot.depth > depth && self.spot.page == page {
                        if self.is_at_token() { self.next_token() } else { self.next_atom() }?;
                    }
                }
                deep_pages => self.open_page(self.spot.page + deep_pages as u32)?,
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn load(&mut self) -> Result<(), Error> {
        let Some((token, returns, ticks)) = token_stream::decode(&self.words, &mut self.spot.next)
        else {
            return self.open_page(self.spot.page + 1);
        };
        self.spot.token = token;
        self.spot.atom = self.token().first;
        self.spot.depth -= returns;
        self.spot.tick.0 = self.spot.tick.0.wrapping_add(ticks);
        Ok(())
    }

    /// Goes to the first token of a page.
    #[cold]
    #[inline(never)]
    pub fn open_page(&mut self, index: u32) -> Result<(), Error> {
        let Some(page) = self.token_stream.pages.get(index as usize) else {
            let (page, tick) = (self.token_stream.pages.len() as u32, self.spot.tick);
            self.spot = TokenIndex { page, next: 0, token: TokenId::END, atom: 0, depth: 0, tick };
            self.words = Arc::default();
            return Ok(());
        };
        self.words = self.page_store.get(page.slot, page.length)?;
        self.spot =
            TokenIndex { page: index, next: 0, depth: page.depth, tick: page.tick, ..self.spot };
        self.load()
    }
}
