//! Turns the blocks of each strand into tokens, counts them, and writes them on tapes.
//!
//! It keeps a stack of its own, of just the calls of the program's functions. So a library's frames
//! never count, and a callback is a call made by the statement that entered the library. A tail
//! call stays in its frame, and an inlined one has none.

use rustc_hash::FxHashMap;
use ttd_replayer::flow::Flow;
use ttd_trace_format::{Address, ImageId, Position, Tick};

use super::lexicon::{Lexicographer, Manner, StateId, Transition};
use super::{Lexicon, Shelf, Tape, TapeWriter, TokenId, Waypoints};
use crate::Error;
use crate::paths::marks::{Plan, PlanId};

/// A block of the program's own code has run.
#[derive(Clone, Copy)]
pub struct Passage {
    pub plan: PlanId,
    pub tick: Tick,
    /// Of the thread's real stack.
    pub depth: usize,
    pub is_silent: bool,
}

/// How often each token was used, and when.
#[derive(Default)]
pub struct Usage {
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

impl Usage {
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
struct Call {
    state: StateId,
    /// The real stack's depth in it.
    depth: usize,
}

/// All that passing a token takes, in half a cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Entry {
    count: u64,
    last_tick: Tick,
    last_image: ImageId,
    next: StateId,
    caller: StateId,
    has_atoms: bool,
}

/// A block and a manner, and the token that they make after some state.
type Exit = (u32, TokenId);
const NO_EXIT: Exit = (u32::MAX, TokenId::END);

/// What is being written of one strand.
#[derive(Default)]
struct Pen {
    call: Call,
    callers: Vec<Call>,
    /// The calls that have ended since the last token was written.
    returns: u32,
    latest: Option<PlanId>,
    writer: TapeWriter,
}

pub struct Scribe {
    keeps_tapes: bool,
    maker: Lexicographer,
    tokens: FxHashMap<(u32, u32), TokenId>,
    /// By state, its latest two; and by token. Both are numbered in the order in which they first
    /// ran, which is much the order in which they run again, so they are read with few cache misses.
    exits: Vec<[Exit; 2]>,
    entries: Vec<Entry>,
    unwindings: FxHashMap<(u32, Address), Option<TokenId>>,
    debuts: Vec<(TokenId, ImageId, Tick)>,
    /// The running strand's. Its place among the others is empty meanwhile.
    pen: Pen,
    pens: Vec<Pen>,
    strand: Option<usize>,
    image: ImageId,
    turns: FxHashMap<ImageId, Vec<(Tick, u32)>>,
    shelf: Shelf,
    waypoints: Waypoints,
}

pub struct Written {
    pub lexicon: Lexicon,
    pub usage: Usage,
    pub tapes: Vec<Tape>,
    pub turns: FxHashMap<ImageId, Vec<(Tick, u32)>>,
    pub shelf: Shelf,
    pub waypoints: Waypoints,
}

impl Scribe {
    pub fn new(keeps_tapes: bool) -> Self {
        let (tokens, entries, unwindings, debuts, pen, pens, strand) = Default::default();
        let (image, turns, shelf, waypoints) = Default::default();
        let (maker, exits) = (Lexicographer::new(), vec![[NO_EXIT; 2]]);
        Self {
            keeps_tapes,
            maker,
            tokens,
            exits,
            entries,
            unwindings,
            debuts,
            pen,
            pens,
            strand,
            image,
            turns,
            shelf,
            waypoints,
        }
    }

    pub fn begin_strand(&mut self) {
        self.pens.push(Pen::default());
    }

    /// What comes next is this strand's.
    pub fn turn_to(&mut self, strand: usize, at: Position) {
        if self.strand != Some(strand) {
            self.put_pen_down();
            self.pen = std::mem::take(&mut self.pens[strand]);
            (self.strand, self.image) = (Some(strand), at.image);
            if self.keeps_tapes {
                self.turns.entry(at.image).or_default().push((at.tick, strand as u32));
            }
        }
    }

    fn put_pen_down(&mut self) {
        if let Some(strand) = self.strand.take() {
            self.pens[strand] = std::mem::take(&mut self.pen);
        }
    }

    pub fn note_progress(&mut self, flow: &Flow, ticks: u64) {
        if self.keeps_tapes {
            self.waypoints.offer(flow, ticks);
        }
    }

    /// The real stack is now this deep.
    #[inline(always)]
    pub fn return_to(&mut self, depth: usize) {
        let pen = &mut self.pen;
        while depth < pen.call.depth {
            pen.call = pen.callers.pop().unwrap_or_default();
            pen.returns += 1;
        }
    }

    #[inline(always)]
    pub fn pass(&mut self, plans: &[Plan], passage: Passage) -> Result<(), Error> {
        let Passage { plan, tick, depth, is_silent } = passage;
        let begins_call = plan.can_begin_call();

        let manner = if is_silent {
            Manner::Silent
        } else if depth > self.pen.call.depth && begins_call {
            Manner::Entering
        } else {
            Manner::Onward
        };
        let key = plan.0 << 2 | manner as u32;
        let [first, second] = self.exits[self.pen.call.state.0 as usize];
        let (known, mut token) = std::hint::select_unpredictable(first.0 == key, first, second);
        if known != key {
            token = self.look_up(plans, passage, manner, key);
        }
        let entry = &mut self.entries[token.0 as usize];
        (entry.count, entry.last_tick, entry.last_image) = (entry.count + 1, tick, self.image);
        let Entry { next, caller, has_atoms, .. } = *entry;
        let calls = manner == Manner::Entering;
        if calls {
            self.pen.callers.push(Call { state: caller, ..self.pen.call });
            self.pen.call.depth = depth;
        }
        (self.pen.call.state, self.pen.latest) = (next, Some(plan));
        if has_atoms { self.write(token, calls.into(), tick) } else { Ok(()) }
    }

    #[inline(never)]
    fn look_up(&mut self, plans: &[Plan], passage: Passage, manner: Manner, key: u32) -> TokenId {
        let state = self.pen.call.state;
        let token = match self.tokens.get(&(state.0, key)) {
            Some(token) => *token,
            None => {
                let Transition { token, next, caller, has_atoms } =
                    self.maker.transition(plans, state, passage.plan, manner);
                let states = self.exits.len().max(next.0.max(caller.0) as usize + 1);
                self.exits.resize(states, [NO_EXIT; 2]);
                self.tokens.insert((state.0, key), token);
                self.enter(
                    token,
                    passage.tick,
                    Entry { next, caller, has_atoms, ..Entry::default() },
                );
                token
            }
        };
        let exits = &mut self.exits[state.0 as usize];
        *exits = [(key, token), exits[0]];
        token
    }

    /// For the newest token.
    fn enter(&mut self, token: TokenId, tick: Tick, entry: Entry) {
        self.entries.resize(token.0 as usize, Entry::default());
        self.entries.push(entry);
        self.debuts.push((token, self.image, tick));
    }

    #[inline(always)]
    fn write(&mut self, token: TokenId, calls: u32, tick: Tick) -> Result<(), Error> {
        let returns = std::mem::take(&mut self.pen.returns);
        if !self.keeps_tapes {
            return Ok(());
        }
        self.pen.writer.push(&mut self.shelf, token, returns, calls, tick)
    }

    /// The jump at `pc` has abandoned the calls above `depth`.
    #[cold]
    pub fn unwind(
        &mut self,
        plans: &[Plan],
        depth: usize,
        tick: Tick,
        pc: Address,
    ) -> Result<(), Error> {
        let Call { state, depth: innermost } = self.pen.call;
        if depth >= innermost {
            return Ok(());
        }
        let make = || self.maker.mishap(plans, state, None, None, pc);
        let token = *self.unwindings.entry((state.0, pc)).or_insert_with(make);
        token.map_or(Ok(()), |token| self.write(token, 0, tick))
    }

    pub fn crash(
        &mut self,
        plans: &[Plan],
        signal: u8,
        tick: Tick,
        pc: Address,
    ) -> Result<(), Error> {
        let (state, latest) = (self.pen.call.state, self.pen.latest);
        let Some(token) = self.maker.mishap(plans, state, latest, Some(signal), pc) else {
            return Ok(());
        };
        self.enter(token, tick, Entry { count: 1, ..Entry::default() });
        self.write(token, 0, tick)
    }

    /// For a strand that has ended, so that its last page need not stay in memory.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.pen.writer.release(&mut self.shelf)
    }

    pub fn finish(mut self) -> Result<Written, Error> {
        self.put_pen_down();
        let tapes = self.pens.into_iter().map(|pen| pen.writer.finish(&mut self.shelf));
        let tapes = tapes.collect::<Result<_, _>>()?;
        let Self { maker, entries, debuts, turns, shelf, waypoints, .. } = self;
        let uses =
            entries.iter().map(|it| Use { count: it.count, last: (it.last_image, it.last_tick) });
        let usage = Usage { uses: uses.collect(), debuts };
        Ok(Written { lexicon: maker.lexicon, usage, tapes, turns, shelf, waypoints })
    }
}
