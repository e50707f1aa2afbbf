//! Does for a whole [`Sequence`] of blocks what the writer did for them one by one the first time.
//!
//! That depends on the state of the calls that they run in, so one sequence may have a few
//! *repeats*. Its note leads to the latest. Tokens are counted only when the image changes, from
//! how often each repeat was used.

use std::ops::Range;

use ttd_replayer::flow::Sequence;
use ttd_trace_format::Tick;

use super::{CallState, StrandWriter, TokenWriter};
use crate::Error;
use crate::paths::marks::PlanId;
use crate::paths::own_path::TokenId;
use crate::paths::own_path::token_stream::{TokenGroup, WrittenToken};
use crate::paths::own_path::token_table::StateId;

const MOST_FOR_SEQUENCE: u8 = 8;
/// These two bound the memory, at about 60 MB.
const MOST_REPEATS: usize = 1 << 17;
const MOST_TOKENS: usize = 1 << 22;
/// The note of a sequence that must always be taken step by step.
const NEVER: u32 = u32::MAX;

/// Where a sequence is about to run.
#[derive(Clone, Copy)]
pub struct SequenceStart {
    pub tick: Tick,
    /// Of the thread's real stack.
    pub depth: usize,
    pub is_silent: bool,
}

/// A call's state, and how much shallower the real stack is in it than at a sequence's start.
type RelativeCall = (StateId, i32);

struct Repeat {
    /// The note of the sequence before this was added, and how many that leads to.
    earlier: u32,
    earlier_count: u8,
    is_silent: bool,
    /// In [`Repeats::calls`]: the calls that it needs, innermost first; and then those that take
    /// their place, outermost first. Of the outermost, only the state changes.
    first_call: u32,
    needed: u8,
    left: u8,
    /// The calls that end after its last token, or in all if it writes none.
    returns: u8,
    latest: Option<PlanId>,
    group: Option<TokenGroup>,
    /// In [`Repeats::tokens`].
    tokens: Range<u32>,
    /// Since its tokens were last counted.
    uses: u64,
    last_start: Tick,
}

#[derive(Default)]
pub(super) struct Repeats {
    all: Vec<Repeat>,
    calls: Vec<RelativeCall>,
    /// Each with the ticks since its sequence's start.
    tokens: Vec<(TokenId, u8)>,
    /// Those with any `uses`.
    used: Vec<u32>,
}

pub(super) struct Draft {
    start: SequenceStart,
    lead: (u32, u64),
    /// The calls that have been in use, as they were at the start. Innermost first.
    needed: Vec<CallState>,
    /// How many callers the last of those has.
    untouched: usize,
    passed: Vec<(TokenId, u8)>,
    written: Vec<WrittenToken>,
}

impl Draft {
    #[cold]
    pub fn note_return(&mut self, strand_writer: &StrandWriter) {
        if strand_writer.callers.len() < self.untouched {
            self.untouched = strand_writer.callers.len();
            self.needed.push(strand_writer.call);
        }
    }

    #[cold]
    pub fn note_token(&mut self, mut token: WrittenToken, is_written: bool) {
        token.tick = Tick(token.tick - self.start.tick);
        self.passed.push((token.token, token.tick.0 as u8));
        if is_written {
            token.returns -= if self.written.is_empty() { self.lead.0 } else { 0 };
            self.written.push(token);
        }
    }
}

/// Calls that the sequence cannot return to are all alike, however shallow.
#[inline(always)]
fn as_needed(call: &CallState, start: SequenceStart, sequence: &Sequence) -> RelativeCall {
    (call.state, (start.depth - call.depth).min(usize::from(sequence.returns) + 1) as i32)
}

impl TokenWriter {
    /// Stands for all the steps of a sequence. False if they must be taken one by one.
    #[inline(always)]
    pub fn repeat(&mut self, sequence: &Sequence, start: SequenceStart) -> Result<bool, Error> {
        let (Repeats { all, calls, used, .. }, strand) =
            (&mut self.repeats, &mut self.strand_writer);
        let mut index = sequence.note.wrapping_sub(1);
        let (repeat, left) = loop {
            let Some(repeat) = all.get_mut(index as usize) else { return Ok(false) };
            let (needed, left) = calls[repeat.first_call as usize..].split_at(repeat.needed.into());
            let open = std::iter::once(&strand.call).chain(strand.callers.iter().rev());
            if repeat.is_silent == start.is_silent
                && needed.len() <= strand.callers.len() + 1
                && needed.iter().zip(open).all(|(it, call)| *it == as_needed(call, start, sequence))
            {
                let left = &left[..repeat.left.into()];
                break (repeat, left);
            }
            index = repeat.earlier.wrapping_sub(1);
        };
        for _ in 1..repeat.needed {
            strand.call = strand.callers.pop().unwrap_or_default();
        }
        strand.call.state = left[0].0;
        for &(state, shallower) in &left[1..] {
            let depth = start.depth.wrapping_add_signed(-shallower as isize);
            strand.callers.push(std::mem::replace(&mut strand.call, CallState { state, depth }));
        }
        strand.latest = repeat.latest.or(strand.latest);
        if repeat.uses == 0 {
            used.push(index);
        }
        (repeat.uses, repeat.last_start) = (repeat.uses + 1, start.tick);
        if let Some(group) = &repeat.group {
            let returns = std::mem::take(&mut strand.returns);
            strand.writer.push_group(&mut self.page_store, group, returns, start.tick)?;
        }
        strand.returns += u32::from(repeat.returns);
        Ok(true)
    }

    /// Call before the steps of a sequence that could not be repeated. False if there is no room for
    /// another repeat. Otherwise [`Self::end_repeat`] must follow.
    pub fn begin_repeat(&mut self, sequence: &Sequence, start: SequenceStart) -> bool {
        let (Repeats { all, tokens, .. }, strand) = (&self.repeats, &self.strand_writer);
        let has_room = sequence.note != NEVER
            && self.repeats.count_from(sequence.note) < MOST_FOR_SEQUENCE
            && all.len() < MOST_REPEATS
            && tokens.len() < MOST_TOKENS;
        self.draft = has_room.then(|| {
            Box::new(Draft {
                start,
                lead: strand.writer.lead(strand.returns, start.tick),
                needed: vec![strand.call],
                untouched: strand.callers.len(),
                passed: Vec::new(),
                written: Vec::new(),
            })
        });
        has_room
    }

    /// `is_whole` if all its steps were taken in one go.
    pub fn end_repeat(&mut self, sequence: &mut Sequence, is_whole: bool) {
        let Some(draft) = self.draft.take().filter(|_| is_whole) else {
            sequence.note = NEVER;
            return;
        };
        let Draft { start, lead, needed, untouched, passed, written } = *draft;
        let earlier_count = self.repeats.count_from(sequence.note);
        let (Repeats { all, calls, tokens, .. }, strand) = (&mut self.repeats, &self.strand_writer);
        let left = strand.callers[untouched..].iter().chain([&strand.call]);
        let (first_call, first_token) = (calls.len(), tokens.len());
        calls.extend(needed.iter().map(|call| as_needed(call, start, sequence)));
        calls.extend(left.map(|call| (call.state, start.depth.wrapping_sub(call.depth) as i32)));
        tokens.extend(&passed);
        let to_write = if self.keeps_token_streams { &written[..] } else { &[] };
        all.push(Repeat {
            earlier: sequence.note,
            earlier_count,
            is_silent: start.is_silent,
            first_call: first_call as u32,
            needed: needed.len() as u8,
            left: (calls.len() - first_call - needed.len()) as u8,
            returns: match written.is_empty() {
                _ if !self.keeps_token_streams => 0,
                true => (strand.returns - lead.0) as u8,
                false => strand.returns as u8,
            },
            latest: strand.latest.filter(|_| !passed.is_empty()),
            group: TokenGroup::new(&mut self.page_store, to_write, lead),
            tokens: first_token as u32..tokens.len() as u32,
            uses: 0,
            last_start: start.tick,
        });
        sequence.note = all.len() as u32;
    }

    /// Call before the image changes.
    pub(super) fn count_repeats(&mut self) {
        let Repeats { all, tokens, used, .. } = &mut self.repeats;
        for index in used.drain(..) {
            let repeat = &mut all[index as usize];
            let uses = std::mem::take(&mut repeat.uses);
            let Range { start, end } = repeat.tokens;
            for &(token, ticks) in &tokens[start as usize..end as usize] {
                let (entry, tick) =
                    (&mut self.entries[token.0 as usize], repeat.last_start + ticks.into());
                entry.count += uses;
                if entry.last_image != self.image || entry.last_tick < tick {
                    (entry.last_image, entry.last_tick) = (self.image, tick);
                }
            }
        }
    }
}

impl Repeats {
    fn count_from(&self, note: u32) -> u8 {
        self.all.get(note.wrapping_sub(1) as usize).map_or(0, |latest| latest.earlier_count + 1)
    }
}
