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
use crate::marks::{Plan, PlanId};

/// The transitions that are looked up without a search.
const RECENT_BITS: u32 = 15;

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
        self.add_again(token, image, tick);
    }

    #[inline(always)]
    fn add_again(&mut self, token: TokenId, image: ImageId, tick: Tick) {
        let known = &mut self.uses[token.0 as usize];
        *known = Use { count: known.count + 1, last: (image, tick) };
    }
}

#[derive(Clone, Copy, Default)]
struct Call {
    state: StateId,
    /// The real stack's depth in it.
    depth: usize,
}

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
    transitions: FxHashMap<u64, Transition>,
    recent: Vec<(u64, Option<Transition>)>,
    unwindings: FxHashMap<(u32, Address), Option<TokenId>>,
    usage: Usage,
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
        let (transitions, unwindings, usage, pen, pens, strand) = Default::default();
        let (image, turns, shelf, waypoints) = Default::default();
        let (maker, recent) = (Lexicographer::new(), vec![(0, None); 1 << RECENT_BITS]);
        Self {
            keeps_tapes,
            maker,
            transitions,
            recent,
            unwindings,
            usage,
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
        let begins_call = |plan: &Plan| plan.function.is_some() && !plan.marks.is_empty();
        let manner = if is_silent {
            Manner::Silent
        } else if depth > self.pen.call.depth && begins_call(&plans[plan.0 as usize]) {
            Manner::Entering
        } else {
            Manner::Onward
        };
        let key = u64::from(self.pen.call.state.0) << 34 | u64::from(plan.0) << 2 | manner as u64;
        let slot = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_BITS)) as usize;
        let transition = match self.recent[slot] {
            (known, Some(transition)) if known == key => {
                self.usage.add_again(transition.token, self.image, tick);
                transition
            }
            _ => self.look_up(plans, passage, manner, key, slot),
        };
        if manner == Manner::Entering {
            self.pen.callers.push(Call { state: transition.caller, ..self.pen.call });
            self.pen.call.depth = depth;
        }
        (self.pen.call.state, self.pen.latest) = (transition.next, Some(plan));
        if transition.has_atoms { self.write(transition.token, tick) } else { Ok(()) }
    }

    #[inline(never)]
    fn look_up(
        &mut self,
        plans: &[Plan],
        passage: Passage,
        manner: Manner,
        key: u64,
        slot: usize,
    ) -> Transition {
        let make = || self.maker.transition(plans, self.pen.call.state, passage.plan, manner);
        let transition = *self.transitions.entry(key).or_insert_with(make);
        self.recent[slot] = (key, Some(transition));
        self.usage.add(transition.token, self.image, passage.tick);
        transition
    }

    #[inline(always)]
    fn write(&mut self, token: TokenId, tick: Tick) -> Result<(), Error> {
        let returns = std::mem::take(&mut self.pen.returns);
        if !self.keeps_tapes {
            return Ok(());
        }
        let calls = self.maker.lexicon.tokens[token.0 as usize].calls;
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
        token.map_or(Ok(()), |token| self.write(token, tick))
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
        self.usage.add(token, self.image, tick);
        self.write(token, tick)
    }

    /// For a strand that has ended, so that its last page need not stay in memory.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.pen.writer.release(&mut self.shelf)
    }

    pub fn finish(mut self) -> Result<Written, Error> {
        self.put_pen_down();
        let tapes = self.pens.into_iter().map(|pen| pen.writer.finish(&mut self.shelf));
        let tapes = tapes.collect::<Result<_, _>>()?;
        let Self { maker, usage, turns, shelf, waypoints, .. } = self;
        Ok(Written { lexicon: maker.lexicon, usage, tapes, turns, shelf, waypoints })
    }
}
