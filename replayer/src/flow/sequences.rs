//! Passes many blocks at once where the path repeats itself.
//!
//! A block, the next 32 bits of the log and the targets among them decide all that follows. Once
//! those have come a few times, the blocks are kept as a *sequence*, with what they do to the call
//! stack. From then on one look-up stands for some forty steps.
//!
//! A sequence ends, if it can, at an *anchor*, which is one block in eight. So a long loop is cut
//! at much the same places in each turn, and needs few sequences.

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut, Range};

use rustc_hash::{FxBuildHasher, FxHashMap};
use ttd_trace_format::Tick;

use super::graph::FlowNodeId;
use super::{BlockExit, Flow, FlowFrame, FrameKind};

const MOST_TICKS: u32 = u32::BITS;
const MOST_STEPS: u8 = 128;
/// A shorter sequence is no quicker than its steps.
const LEAST_STEPS: u8 = 4;
const TICKS_AFTER_A_MISS: u64 = 8;
const SIGHTING_BITS: u32 = 16;
/// The sightings that a sequence needs double each time that so many more are kept. A path that
/// seldom repeats thus leaves room for a later one that does, and the memory is bounded.
const SEQUENCES_A_DOUBLING: usize = 1 << 14;
const LEAST_SIGHTINGS: u32 = 3;
/// Over fewer ticks, making sequences costs more than it saves.
pub(super) const LEAST_TICKS_TO_GAIN: u64 = 1 << 16;

#[derive(Clone, Copy)]
pub struct SequenceId(u32);

pub struct Sequence {
    /// How many calls of [`Flow::step`] it stands for. Each gives a block.
    pub steps: u8,
    /// How many of the calls that were open at its start it returns from.
    pub returns: u8,
    /// For the caller, to find what it knows of these blocks. It begins as 0.
    pub note: u32,
    ticks: u8,
    targets: u8,
    calls: u8,
    end: FlowNodeId,
    /// In [`Sequences::numbers`]: the ids of its targets, and then the nodes that it returns to.
    first_number: u32,
    /// In [`Sequences::frames`]: the calls that it leaves open.
    first_frame: u32,
}

/// Those of one flow.
#[derive(Default)]
pub struct Sequences {
    /// By node and bits; and where that one has other targets, by a hash of those too.
    ids: FxHashMap<(u64, u64), SequenceId>,
    all: Vec<Sequence>,
    numbers: Vec<u32>,
    frames: Vec<FlowFrame>,
    /// By a hash of a key: more of the hash, and how often it has come.
    sightings: Vec<(u8, u8)>,
    forgotten_nodes: u64,
    next_look: Tick,
    /// Where the sequence found last ends.
    resumes_at: Tick,
}

/// Where a trial walk has got to.
#[derive(Clone)]
struct Walked {
    node: FlowNodeId,
    steps: u8,
    ticks: u8,
    targets: u8,
    returns: Vec<u32>,
    frames: Vec<FlowFrame>,
}

fn is_anchor(node: FlowNodeId) -> bool {
    node.number().is_multiple_of(8)
}

fn range(first: u32, count: u8) -> Range<usize> {
    first as usize..first as usize + usize::from(count)
}

impl Sequences {
    /// The sequence with which the flow goes on, if it is a known one. Its id holds until the next
    /// call. The caller may [`Self::pass`] it, or take its steps one by one.
    #[inline(always)]
    pub fn find(&mut self, flow: &mut Flow) -> Option<SequenceId> {
        let is_due = flow.tick == self.resumes_at
            || flow.tick >= self.next_look
                && (is_anchor(flow.node) || flow.tick - self.next_look > MOST_TICKS.into());
        if !is_due {
            return None;
        }
        let found = self.look_up(flow);
        self.next_look = flow.tick + TICKS_AFTER_A_MISS;
        self.resumes_at = found.map_or(Tick(0), |id| flow.tick + self[id].ticks.into());
        found
    }

    #[inline(always)]
    pub fn pass(&self, id: SequenceId, flow: &mut Flow) {
        let sequence = &self[id];
        let made = &self.frames[range(sequence.first_frame, sequence.calls)];
        flow.stack.replace_innermost(sequence.returns.into(), made, flow.tick);
        flow.log.skip_targets(sequence.targets.into());
        (flow.node, flow.tick) = (sequence.end, flow.tick + sequence.ticks.into());
    }

    #[inline]
    fn look_up(&mut self, flow: &mut Flow) -> Option<SequenceId> {
        if flow.tick + MOST_TICKS.into() > flow.calm_until
            || !flow.stack.has_room_for(MOST_STEPS.into())
        {
            return None;
        }
        if self.forgotten_nodes != flow.graph.forgotten {
            self.forget(flow.graph.forgotten);
        }
        let bits = flow.log.outcomes_from(flow.tick)?;
        let start = u64::from(flow.node.number()) << u32::BITS | u64::from(bits);
        let mut id = self.get_or_make((start, 0), u8::MAX, flow)?;
        if !self.has_targets(id, flow) {
            let count = self[id].targets;
            let hash = FxBuildHasher.hash_one(flow.log.target_ids().get(..count.into())?);
            id = self.get_or_make((start, hash | 1), count, flow)?;
            self.has_targets(id, flow).then_some(())?;
        }
        let Sequence { steps, returns, targets, first_number, .. } = self[id];
        let expected = &self.numbers[range(first_number + u32::from(targets), returns)];
        let open = flow.stack.frames();
        let is_return = |(frame, node): (&FlowFrame, &u32)| frame.resume.number() == *node;
        let fits = expected.len() <= open.len() && open.iter().rev().zip(expected).all(is_return);
        (fits && steps >= LEAST_STEPS).then_some(id)
    }

    #[inline(always)]
    fn has_targets(&self, id: SequenceId, flow: &Flow) -> bool {
        let expected = &self.numbers[range(self[id].first_number, self[id].targets)];
        let coming = flow.log.target_ids();
        expected.len() <= coming.len() && expected.iter().zip(coming).all(|(a, b)| a == b)
    }

    #[cold]
    fn forget(&mut self, forgotten_nodes: u64) {
        if !self.all.is_empty() {
            *self = Self::default();
        }
        self.forgotten_nodes = forgotten_nodes;
    }

    #[inline(always)]
    fn get_or_make(
        &mut self,
        key: (u64, u64),
        most_targets: u8,
        flow: &mut Flow,
    ) -> Option<SequenceId> {
        let known = self.ids.get(&key).copied();
        known.or_else(|| self.is_frequent(key).then(|| self.make(key, most_targets, flow)))
    }

    /// Counts a sighting.
    #[inline(never)]
    fn is_frequent(&mut self, (start, targets): (u64, u64)) -> bool {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        self.sightings.resize(1 << SIGHTING_BITS, (0, 0));
        let hash = (start ^ start >> 29 ^ targets).wrapping_mul(GOLDEN_RATIO);
        let (index, tag) = (hash >> (u64::BITS - SIGHTING_BITS), (hash >> 40) as u8);
        let (known, count) = &mut self.sightings[index as usize];
        (*count, *known) = (if *known == tag { count.saturating_add(1) } else { 1 }, tag);
        u32::from(*count) >= LEAST_SIGHTINGS << (self.all.len() / SEQUENCES_A_DOUBLING)
    }

    #[inline(never)]
    fn make(&mut self, key: (u64, u64), most_targets: u8, flow: &mut Flow) -> SequenceId {
        let (steps, ticks, targets, returns, frames) = Default::default();
        let mut walked = Walked { node: flow.node, steps, ticks, targets, returns, frames };
        let mut at_anchor = None;
        while u32::from(walked.ticks) < MOST_TICKS
            && walked.steps < MOST_STEPS
            && walked.step(key.0 as u32, most_targets, flow).is_some()
        {
            if is_anchor(walked.node) && u32::from(walked.ticks) >= MOST_TICKS / 2 {
                at_anchor = Some(walked.clone());
            }
        }
        let Walked { node, steps, ticks, targets, returns, frames } = at_anchor.unwrap_or(walked);
        let id = SequenceId(self.all.len() as u32);
        self.all.push(Sequence {
            steps,
            returns: returns.len() as u8,
            note: 0,
            ticks,
            targets,
            calls: frames.len() as u8,
            end: node,
            first_number: self.numbers.len() as u32,
            first_frame: self.frames.len() as u32,
        });
        self.numbers.extend(flow.log.target_ids()[..targets.into()].iter().chain(&returns));
        self.frames.extend(frames);
        self.ids.insert(key, id);
        id
    }
}

impl Walked {
    /// Does what [`Flow::step`] would, if that is simple. Otherwise it changes nothing.
    fn step(&mut self, bits: u32, most_targets: u8, flow: &mut Flow) -> Option<()> {
        let node = flow.graph.decoded(self.node).ok()?;
        let bit = bits >> self.ticks & 1 == 1;
        let is_indirect = matches!(
            node.exit,
            BlockExit::Return | BlockExit::IndirectCall | BlockExit::IndirectJump
        );
        let next = match node.exit {
            BlockExit::Event => return None,
            BlockExit::Onward => node.next[0],
            BlockExit::Conditional => node.next[usize::from(bit)],
            _ if node.ticks() && !bit => return None,
            _ if !is_indirect => node.next[1],
            _ if self.targets == most_targets => return None,
            _ => {
                let id = *flow.log.target_ids().get(usize::from(self.targets))?;
                *flow.log.known_targets().get(id as usize)?
            }
        };
        match node.exit {
            BlockExit::Call | BlockExit::IndirectCall => self.frames.push(FlowFrame {
                kind: FrameKind::Call,
                pc: node.last,
                tick: Tick(self.ticks.into()),
                callee: next,
                resume: node.next[0],
            }),
            BlockExit::Return if self.frames.is_empty() => {
                let open = flow.stack.frames().iter().nth_back(self.returns.len());
                self.returns.push(open.filter(|frame| frame.resume == next)?.resume.number());
            }
            BlockExit::Return => _ = self.frames.pop_if(|frame| frame.resume == next)?,
            BlockExit::IndirectJump => {
                flow.function_jumped_into(self.node, next).ok()?.is_none().then_some(())?;
            }
            _ => {}
        }
        self.node = next;
        self.steps += 1;
        self.ticks += u8::from(node.ticks());
        self.targets += u8::from(is_indirect);
        Some(())
    }
}

impl Index<SequenceId> for Sequences {
    type Output = Sequence;

    #[inline(always)]
    fn index(&self, id: SequenceId) -> &Sequence {
        &self.all[id.0 as usize]
    }
}

impl IndexMut<SequenceId> for Sequences {
    fn index_mut(&mut self, id: SequenceId) -> &mut Sequence {
        &mut self.all[id.0 as usize]
    }
}
