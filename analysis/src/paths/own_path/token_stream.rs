//! One strand's tokens, each with its tick and the number of calls that ended before it.
//!
//! Nearly all fit one 32-bit word. A page can be read without those before it.

use ttd_trace_format::Tick;

use super::TokenId;
use super::page_store::{ESCAPE, ESCAPED_WORDS, PageSlot, PageStore, TokenWord};
use crate::Error;

/// A page ends at so many words as it is stored, or so many once its groups are spelt out.
const STORED_WORDS: usize = 1 << 15;
const SPELT_WORDS: usize = 1 << 17;
const TOKEN_BITS: u32 = 22;
const RETURN_BITS: u32 = 2;
const TICK_BITS: u32 = 8;

/// The depth of a strand's outermost calls. What makes them is at 1, and the end is at 0.
pub const OUTERMOST: u32 = 2;

pub struct TokenPage {
    pub slot: PageSlot,
    /// In words, with its groups spelt out.
    pub length: u32,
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

#[inline(always)]
fn encode(words: &mut Vec<TokenWord>, TokenId(token): TokenId, returns: u32, ticks: u64) {
    if token >> TOKEN_BITS | returns >> RETURN_BITS == 0 && ticks < (1 << TICK_BITS) - 1 {
        let word = token | returns << TOKEN_BITS | (ticks as u32) << (TOKEN_BITS + RETURN_BITS);
        words.push(word.to_le_bytes());
    } else {
        let escaped: [u32; 1 + ESCAPED_WORDS] =
            [ESCAPE, token, returns, ticks as u32, (ticks >> 32) as u32];
        words.extend(escaped.map(u32::to_le_bytes));
    }
}

/// A token to write, the calls that ended before it, and those that it makes.
#[derive(Clone, Copy)]
pub struct WrittenToken {
    pub token: TokenId,
    pub returns: u32,
    pub calls: u32,
    pub tick: Tick,
}

/// Tokens that can be written again as one word. Their ticks count from some start.
#[derive(Clone, Copy)]
pub struct TokenGroup {
    first: WrittenToken,
    /// The returns and the ticks before the first, as the first of `words` has them.
    usual_lead: (u32, u64),
    /// With the first token, and without; and how many words each stands for.
    words: [TokenWord; 2],
    lengths: [u16; 2],
    /// From the depth after the first: the least that the others begin at, and that after the last.
    least_depth: i16,
    last_depth: i16,
    last_tick: u16,
}

impl TokenGroup {
    /// `lead` is what [`TokenStreamWriter::lead`] said at the start. `None` if there are no tokens.
    pub fn new(
        page_store: &mut PageStore,
        tokens: &[WrittenToken],
        lead: (u32, u64),
    ) -> Option<Self> {
        let ((&first, others), mut words) = (tokens.split_first()?, Vec::new());
        encode(&mut words, first.token, lead.0 + first.returns, lead.1.wrapping_add(first.tick.0));
        let (first_length, mut tick) = (words.len(), first.tick);
        let (mut least_depth, mut last_depth) = (0, 0);
        for other in others {
            encode(&mut words, other.token, other.returns, other.tick - tick);
            last_depth -= other.returns as i16;
            least_depth = least_depth.min(last_depth);
            (last_depth, tick) = (last_depth + other.calls as i16, other.tick);
        }
        Some(Self {
            first,
            usual_lead: lead,
            words: page_store.add_group(&words, first_length),
            lengths: [words.len(), words.len() - first_length].map(|length| length as u16),
            least_depth,
            last_depth,
            last_tick: tick.0 as u16,
        })
    }
}

pub struct TokenStreamWriter {
    token_stream: TokenStream,
    words: Vec<TokenWord>,
    /// How many more words its groups stand for than they take.
    grouped: isize,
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
        let (opening, shallowest) = ((tick, depth), u32::MAX);
        Self { token_stream, words, grouped: 0, tick, depth, opening, shallowest }
    }

    #[inline(always)]
    pub fn push(
        &mut self,
        page_store: &mut PageStore,
        token: TokenId,
        returns: u32,
        calls: u32,
        tick: Tick,
    ) -> Result<(), Error> {
        let ticks = tick.0.wrapping_sub(std::mem::replace(&mut self.tick, tick).0);
        encode(&mut self.words, token, returns, ticks);
        self.change_depth(returns, calls);
        if self.words.len() >= STORED_WORDS { self.close_page(page_store) } else { Ok(()) }
    }

    #[inline(always)]
    fn change_depth(&mut self, returns: u32, calls: u32) {
        self.shallowest = self.shallowest.min(self.depth - returns);
        self.depth = self.depth - returns + calls;
    }

    /// What lies between the latest token and a group that starts now, after so many `returns`.
    #[inline(always)]
    pub fn lead(&self, returns: u32, now: Tick) -> (u32, u64) {
        (returns, now.0.wrapping_sub(self.tick.0))
    }

    #[inline(always)]
    pub fn push_group(
        &mut self,
        page_store: &mut PageStore,
        group: &TokenGroup,
        returns: u32,
        start: Tick,
    ) -> Result<(), Error> {
        let (lead, first) = (self.lead(returns, start), group.first);
        let lacks_first = lead != group.usual_lead;
        if lacks_first {
            let ticks = lead.1.wrapping_add(first.tick.0);
            encode(&mut self.words, first.token, returns + first.returns, ticks);
        }
        self.words.push(group.words[usize::from(lacks_first)]);
        self.grouped += group.lengths[usize::from(lacks_first)] as isize - 1;
        self.change_depth(returns + first.returns, first.calls);
        let moved = |by: i16| self.depth.wrapping_add_signed(by.into());
        self.shallowest = self.shallowest.min(moved(group.least_depth));
        (self.depth, self.tick) = (moved(group.last_depth), start + group.last_tick.into());
        let is_full = self.words.len() >= STORED_WORDS || self.spelt_length() >= SPELT_WORDS;
        if is_full { self.close_page(page_store) } else { Ok(()) }
    }

    fn spelt_length(&self) -> usize {
        self.words.len().wrapping_add_signed(self.grouped)
    }

    #[cold]
    fn close_page(&mut self, page_store: &mut PageStore) -> Result<(), Error> {
        let (tick, depth) = std::mem::replace(&mut self.opening, (self.tick, self.depth));
        let shallowest = std::mem::replace(&mut self.shallowest, u32::MAX);
        self.token_stream.pages.push(TokenPage {
            slot: page_store.put(&self.words)?,
            length: self.spelt_length() as u32,
            tick,
            depth,
            shallowest,
        });
        self.words.clear();
        self.grouped = 0;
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
