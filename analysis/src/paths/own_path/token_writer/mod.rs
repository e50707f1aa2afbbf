//! Turns the blocks of each strand into tokens, counts them, and writes them on token streams.
//!
//! It keeps a stack of its own, of just the calls of the program's functions. So a library's frames
//! never count, and a callback is a call made by the statement that entered the library. A tail
//! call stays in its frame, and an inlined one has none.

mod repeats;

use rustc_hash::FxHashMap;
use ttd_replayer::flow::Flow;
use ttd_trace_format::{Address, ImageId, Position, Tick};

pub use self::repeats::SequenceStart;
use self::repeats::{Draft, Repeats};
use super::token_stream::WrittenToken;
use super::token_table::{StateId, TokenTableBuilder, TokenTransition, TransitionKind};
use super::{FlowCopies, PageStore, TokenId, TokenStream, TokenStreamWriter, TokenTable};
use crate::Error;
use crate::paths::marks::{BlockMarks, PlanId};

/// A block of the program's own code has run.
#[derive(Clone, Copy)]
pub struct ExecutedBlock {
    pub plan: PlanId,
    pub tick: Tick,
    /// Of the thread's real stack.
    pub depth: usize,
    pub is_silent: bool,
}

/// How often each token was used, and when.
#[derive(Default)]
pub struct TokenUsage {
    /// By token.
    pub uses: Vec<Use>,
    /// In order of first use.
    pub debuts: Vec<(TokenId, ImageId, Tick)>,
}

#[derive(Clone, Copy, Default)]
pub struct Use {
    pub count: u64,
    pub last: (ImageId, Tick),
}

impl TokenUsage {
    pub fn add(&mut self, token: TokenId, image: ImageId, tick: Tick) {
        let index = token.0 as usize;
        self.uses.resize(self.uses.len().max(index + 1), Use::default());
        if self.uses[index].count == 0 {
            self.debuts.push((token, image, tick));
        }
        self.uses[index] = Use { count: self.uses[index].count + 1, last: (image, tick) };
    }
}

#[derive(Clone, Copy, Default)]
struct CallState {
    state: StateId,
    /// The real stack's depth in it.
    depth: usize,
}

/// All that passing a token takes, in half a cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct TokenEntry {
    count: u64,
    last_tick: Tick,
    last_image: ImageId,
    next: StateId,
    caller: StateId,
    has_atoms: bool,
}

/// A block and a manner, and the token that they make after some state.
type CachedExit = (u32, TokenId);
const NO_EXIT: CachedExit = (u32::MAX, TokenId::END);

/// What is being written of one strand.
#[derive(Default)]
struct StrandWriter {
    call: CallState,
    callers: Vec<CallState>,
    /// The calls that have ended since the last token was written.
    returns: u32,
    latest: Option<PlanId>,
    writer: TokenStreamWriter,
}

pub struct TokenWriter {
    keeps_token_streams: bool,
    maker: TokenTableBuilder,
    tokens: FxHashMap<(u32, u32), TokenId>,
    /// By state, its latest two; and by token. Both are numbered in the order in which they first
    /// ran, which is much the order in which they run again, so they are read with few cache misses.
    exits: Vec<[CachedExit; 2]>,
    entries: Vec<TokenEntry>,
    unwindings: FxHashMap<(u32, Address), Option<TokenId>>,
    debuts: Vec<(TokenId, ImageId, Tick)>,
    /// The running strand's. Its place among the others is empty meanwhile.
    strand_writer: StrandWriter,
    strand_writers: Vec<StrandWriter>,
    strand: Option<usize>,
    image: ImageId,
    turns: FxHashMap<ImageId, Vec<(Tick, u32)>>,
    page_store: PageStore,
    flow_copies: FlowCopies,
    repeats: Repeats,
    /// What has been done since [`Self::begin_repeat`].
    draft: Option<Box<Draft>>,
}

pub struct WrittenPath {
    pub token_table: TokenTable,
    pub usage: TokenUsage,
    pub token_streams: Vec<TokenStream>,
    pub turns: FxHashMap<ImageId, Vec<(Tick, u32)>>,
    pub page_store: PageStore,
    pub flow_copies: FlowCopies,
}

impl TokenWriter {
    pub fn new(keeps_token_streams: bool) -> Self {
        let (tokens, entries, unwindings, debuts, strand_writer, strand_writers, strand) =
            Default::default();
        let (image, turns, page_store, flow_copies) = Default::default();
        let (maker, exits) = (TokenTableBuilder::new(), vec![[NO_EXIT; 2]]);
        Self {
            keeps_token_streams,
            maker,
            tokens,
            exits,
            entries,
            unwindings,
            debuts,
            strand_writer,
            strand_writers,
            strand,
            image,
            turns,
            page_store,
            flow_copies,
            repeats: Repeats::default(),
            draft: None,
        }
    }

    pub fn begin_strand(&mut self) {
        self.strand_writers.push(StrandWriter::default());
    }

    /// What comes next is this strand's.
    pub fn turn_to(&mut self, strand: usize, at: Position) {
        if self.strand != Some(strand) {
            if at.image != self.image {
                self.count_repeats();
            }
            self.put_strand_writer_down();
            self.strand_writer = std::mem::take(&mut self.strand_writers[strand]);
            (self.strand, self.image) = (Some(strand), at.image);
            if self.keeps_token_streams {
                self.turns.entry(at.image).or_default().push((at.tick, strand as u32));
            }
        }
    }

    fn put_strand_writer_down(&mut self) {
        if let Some(strand) = self.strand.take() {
            self.strand_writers[strand] = std::mem::take(&mut self.strand_writer);
        }
    }

    pub fn note_progress(&mut self, flow: &Flow, ticks: u64) {
        if self.keeps_token_streams {
            self.flow_copies.offer(flow, ticks);
        }
    }

    /// The real stack is now this deep.
    #[inline(always)]
    pub fn return_to(&mut self, depth: usize) {
        let strand_writer = &mut self.strand_writer;
        while depth < strand_writer.call.depth {
            strand_writer.call = strand_writer.callers.pop().unwrap_or_default();
            strand_writer.returns += 1;
            if let Some(draft) = &mut self.draft {
                draft.note_return(strand_writer);
            }
        }
    }

    #[inline(always)]
    pub fn pass(&mut self, plans: &[BlockMarks], passage: ExecutedBlock) -> Result<(), Error> {
        let ExecutedBlock { plan, tick, depth, is_silent } = passage;
        let begins_call = plan.can_begin_call();

        let kind = if is_silent {
            TransitionKind::Silent
        } else if depth > self.strand_writer.call.depth && begins_call {
            TransitionKind::Entering
        } else {
            TransitionKind::Onward
        };
        let key = plan.0 << 2 | kind as u32;
        let [first, second] = self.exits[self.strand_writer.call.state.0 as usize];
        let (known, mut token) = std::hint::select_unpredictable(first.0 == key, first, second);
        if known != key {
            token = self.look_up(plans, passage, kind, key);
        }
        let entry = &mut self.entries[token.0 as usize];
        (entry.count, entry.last_tick, entry.last_image) = (entry.count + 1, tick, self.image);
        let TokenEntry { next, caller, has_atoms, .. } = *entry;
        let calls = kind == TransitionKind::Entering;
        if calls {
            self.strand_writer.callers.push(CallState { state: caller, ..self.strand_writer.call });
            self.strand_writer.call.depth = depth;
        }
        (self.strand_writer.call.state, self.strand_writer.latest) = (next, Some(plan));
        if let Some(draft) = &mut self.draft {
            let (returns, calls) = (self.strand_writer.returns, calls.into());
            draft.note_token(WrittenToken { token, returns, calls, tick }, has_atoms);
        }
        if has_atoms { self.write(token, calls.into(), tick) } else { Ok(()) }
    }

    #[inline(never)]
    fn look_up(
        &mut self,
        plans: &[BlockMarks],
        passage: ExecutedBlock,
        kind: TransitionKind,
        key: u32,
    ) -> TokenId {
        let state = self.strand_writer.call.state;
        let token = match self.tokens.get(&(state.0, key)) {
            Some(token) => *token,
            None => {
                let TokenTransition { token, next, caller, has_atoms } =
                    self.maker.transition(plans, state, passage.plan, kind);
                let states = self.exits.len().max(next.0.max(caller.0) as usize + 1);
                self.exits.resize(states, [NO_EXIT; 2]);
                self.tokens.insert((state.0, key), token);
                self.enter(
                    token,
                    passage.tick,
                    TokenEntry { next, caller, has_atoms, ..TokenEntry::default() },
                );
                token
            }
        };
        let exits = &mut self.exits[state.0 as usize];
        *exits = [(key, token), exits[0]];
        token
    }

    /// For the newest token.
    fn enter(&mut self, token: TokenId, tick: Tick, entry: TokenEntry) {
        self.entries.resize(token.0 as usize, TokenEntry::default());
        self.entries.push(entry);
        self.debuts.push((token, self.image, tick));
    }

    #[inline(always)]
    fn write(&mut self, token: TokenId, calls: u32, tick: Tick) -> Result<(), Error> {
        let returns = std::mem::take(&mut self.strand_writer.returns);
        if !self.keeps_token_streams {
            return Ok(());
        }
        self.strand_writer.writer.push(&mut self.page_store, token, returns, calls, tick)
    }

    /// The jump at `pc` has abandoned the calls above `depth`.
    #[cold]
    pub fn unwind(
        &mut self,
        plans: &[BlockMarks],
        depth: usize,
        tick: Tick,
        pc: Address,
    ) -> Result<(), Error> {
        let CallState { state, depth: innermost } = self.strand_writer.call;
        if depth >= innermost {
            return Ok(());
        }
        let make = || self.maker.mishap(plans, state, None, None, pc);
        let token = *self.unwindings.entry((state.0, pc)).or_insert_with(make);
        token.map_or(Ok(()), |token| self.write(token, 0, tick))
    }

    pub fn crash(
        &mut self,
        plans: &[BlockMarks],
        signal: u8,
        tick: Tick,
        pc: Address,
    ) -> Result<(), Error> {
        let (state, latest) = (self.strand_writer.call.state, self.strand_writer.latest);
        let Some(token) = self.maker.mishap(plans, state, latest, Some(signal), pc) else {
            return Ok(());
        };
        self.enter(token, tick, TokenEntry { count: 1, ..TokenEntry::default() });
        self.write(token, 0, tick)
    }

    /// For a strand that has ended, so that its last page need not stay in memory.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.strand_writer.writer.release(&mut self.page_store)
    }

    pub fn finish(mut self) -> Result<WrittenPath, Error> {
        self.count_repeats();
        self.put_strand_writer_down();
        let token_streams = self
            .strand_writers
            .into_iter()
            .map(|strand_writer| strand_writer.writer.finish(&mut self.page_store));
        let token_streams = token_streams.collect::<Result<_, _>>()?;
        let Self { maker, entries, debuts, turns, page_store, flow_copies, .. } = self;
        let uses =
            entries.iter().map(|it| Use { count: it.count, last: (it.last_image, it.last_tick) });
        let usage = TokenUsage { uses: uses.collect(), debuts };
        Ok(WrittenPath {
            token_table: maker.token_table,
            usage,
            token_streams,
            turns,
            page_store,
            flow_copies,
        })
    }
}
