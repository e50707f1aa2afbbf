//! One strand's tokens, each with its tick and the number of calls that ended before it.
//!
//! Nearly all fit one 32-bit word. A page can be read without those before it.

use ttd_trace_format::Tick;

use super::TokenId;
use super::page_store::{PageSlot, PageStore, TokenWord};
use crate::Error;

const PAGE_WORDS: usize = 1 << 15;
const TOKEN_BITS: u32 = 22;
const RETURN_BITS: u32 = 2;
const TICK_BITS: u32 = 8;
/// Four more words follow: the token, the returns, and the ticks' two halves.
const ESCAPE: u32 = u32::MAX;

/// The depth of a strand's outermost calls. What makes them is at 1, and the end is at 0.
pub const OUTERMOST: u32 = 2;

pub struct TokenPage {
    pub slot: PageSlot,
    /// Where the token before its first left off.
    pub tick: Tick,
    pub depth: u32,
    /// The least depth that any of its tokens begins at.
    pub shallowest: u32,
}

#[derive(Default)]
pub struct TokenStream {
    pub pages: Vec<TokenPage>,
    /// So many of the first token's atoms do not belong to it.
    pub skipped: u32,
}

impl TokenStream {
    pub const EMPTY: &Self = &Self { pages: Vec::new(), skipped: 0 };
}

/// A token, the calls that ended before it, and the ticks since the one before.
#[inline(always)]
pub fn decode(words: &[TokenWord], next: &mut u32) -> Option<(TokenId, u32, u64)> {
    let mut take = || {
        let word = u32::from_le_bytes(*words.get(*next as usize)?);
        *next += 1;
        Some(word)
    };
    Some(match take()? {
        ESCAPE => (TokenId(take()?), take()?, u64::from(take()?) | u64::from(take()?) << 32),
        word => (
            TokenId(word & ((1 << TOKEN_BITS) - 1)),
            word >> TOKEN_BITS & ((1 << RETURN_BITS) - 1),
            u64::from(word >> (TOKEN_BITS + RETURN_BITS)),
        ),
    })
}

pub struct TokenStreamWriter {
    token_stream: TokenStream,
    words: Vec<TokenWord>,
    tick: Tick,
    depth: u32,
    /// As they were when the open page began.
    opening: (Tick, u32),
    shallowest: u32,
}

impl Default for TokenStreamWriter {
    fn default() -> Self {
        Self::new(OUTERMOST - 1, 0)
    }
}

impl TokenStreamWriter {
    pub fn new(depth: u32, skipped: u32) -> Self {
        let (token_stream, words, tick) =
            (TokenStream { pages: Vec::new(), skipped }, Vec::new(), Tick(0));
        Self { token_stream, words, tick, depth, opening: (tick, depth), shallowest: u32::MAX }
    }

    #[inline(always)]
    pub fn push(
        &mut self,
        page_store: &mut PageStore,
        TokenId(token): TokenId,
        returns: u32,
        calls: u32,
        tick: Tick,
    ) -> Result<(), Error> {
        let ticks = tick.0.wrapping_sub(std::mem::replace(&mut self.tick, tick).0);
        if token >> TOKEN_BITS | returns >> RETURN_BITS == 0 && ticks < (1 << TICK_BITS) - 1 {
            let word = token | returns << TOKEN_BITS | (ticks as u32) << (TOKEN_BITS + RETURN_BITS);
            self.words.push(word.to_le_bytes());
        } else {
            let words = [ESCAPE, token, returns, ticks as u32, (ticks >> 32) as u32];
            self.words.extend(words.map(u32::to_le_bytes));
        }
        self.shallowest = self.shallowest.min(self.depth - returns);
        self.depth = self.depth - returns + calls;
        if self.words.len() >= PAGE_WORDS { self.close_page(page_store) } else { Ok(()) }
    }

    #[cold]
    fn close_page(&mut self, page_store: &mut PageStore) -> Result<(), Error> {
        let (tick, depth) = std::mem::replace(&mut self.opening, (self.tick, self.depth));
        let shallowest = std::mem::replace(&mut self.shallowest, u32::MAX);
        self.token_stream.pages.push(TokenPage {
            slot: page_store.put(&self.words)?,
            tick,
            depth,
            shallowest,
        });
        self.words.clear();
        Ok(())
    }

    /// Puts what there is on the page store, and gives back its memory.
    pub fn release(&mut self, page_store: &mut PageStore) -> Result<(), Error> {
        if !self.words.is_empty() {
            self.close_page(page_store)?;
        }
        self.words = Vec::new();
        Ok(())
    }

    pub fn finish(mut self, page_store: &mut PageStore) -> Result<TokenStream, Error> {
        self.release(page_store).map(|()| self.token_stream)
    }
}
