//! The bytes whose origin is still being looked for, in registers and in memory.

use rustc_hash::FxHashMap;
use ttd_trace_format::{Address, Span};

use super::Dependence;
use super::code::LineId;
use super::graph::SliceNodeId;
use crate::dataflow::instructions::RegisterSlot;

/// Why a byte, or the decision to run some code, is wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    /// The nearest node that depends on it.
    pub node: SliceNodeId,
    /// The line that wants it. It is the node's, unless lines between got no node.
    pub line: Option<LineId>,
    /// Of the way from the question to that line; see [`Dependence::weight`].
    pub cost: u32,
    /// The fewest steps from line to line, by any way.
    pub distance: u32,
    /// The weakest link since the line, since the node, and since the question.
    pub hop: Dependence,
    pub link: Dependence,
    pub route: Dependence,
}

impl Demand {
    pub fn through(self, link: Dependence) -> Self {
        let Self { hop, route, .. } = self;
        Self { hop: hop.max(link), link: self.link.max(link), route: route.max(link), ..self }
    }

    pub fn rank(&self) -> u32 {
        self.cost.saturating_add(self.hop.weight())
    }

    /// One reason is kept: the closer.
    #[inline]
    pub fn merge(self, other: Self) -> Self {
        let distance = self.distance.min(other.distance);
        Self { distance, ..if other.rank() < self.rank() { other } else { self } }
    }
}

/// The bits from `offset` on, as many of `length` as there are.
#[inline]
fn mask(offset: u64, length: u64) -> u64 {
    match (offset, length) {
        (64.., _) | (_, 0) => 0,
        _ => u64::MAX >> (64 - length.min(64)) << offset,
    }
}

#[inline]
fn ones(mut bits: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let next = (bits != 0).then(|| bits.trailing_zeros());
        bits &= bits.wrapping_sub(1);
        next
    })
}

/// A wanted byte of a register.
pub type RegisterByte = (RegisterSlot, u32, Demand);

pub struct WantedRegisters {
    /// The [`RegisterSlot::bit`]s of those with any wanted byte.
    pub slots: u64,
    bytes: [u64; RegisterSlot::COUNT],
    demands: [Vec<Demand>; RegisterSlot::COUNT],
}

impl Default for WantedRegisters {
    fn default() -> Self {
        Self { slots: 0, bytes: [0; _], demands: std::array::from_fn(|_| Vec::new()) }
    }
}

impl WantedRegisters {
    #[inline]
    pub fn add(&mut self, slot: RegisterSlot, offset: u32, length: u32, demand: Demand) {
        let (index, new) = (usize::from(slot.0), mask(offset.into(), length.into()));
        let (old, demands) = (self.bytes[index], &mut self.demands[index]);
        demands.resize(64, demand);
        for byte in ones(new) {
            let place = &mut demands[byte as usize];
            *place = if old >> byte & 1 == 0 { demand } else { place.merge(demand) };
        }
        self.bytes[index] |= new;
        self.slots |= u64::from(new != 0) << slot.0;
    }

    /// Each wanted byte of a part, by its offset in that.
    #[inline]
    pub fn visit(
        &self,
        slot: RegisterSlot,
        offset: u32,
        length: u32,
        mut see: impl FnMut(u64, Demand),
    ) {
        let index = usize::from(slot.0);
        for byte in ones(self.bytes[index] & mask(offset.into(), length.into())) {
            see((byte - offset).into(), self.demands[index][byte as usize]);
        }
    }

    #[inline]
    pub fn remove(&mut self, slot: RegisterSlot, offset: u32, length: u32) {
        let bytes = &mut self.bytes[usize::from(slot.0)];
        *bytes &= !mask(offset.into(), length.into());
        self.slots &= !(u64::from(*bytes == 0) << slot.0);
    }

    /// Removes the registers whose [`RegisterSlot::bit`]s are given.
    pub fn take(&mut self, slots: u64) -> Vec<RegisterByte> {
        let mut taken = Vec::new();
        for slot in ones(self.slots & slots).map(|number| RegisterSlot(number as u8)) {
            self.visit(slot, 0, 64, |byte, demand| taken.push((slot, byte as u32, demand)));
            self.remove(slot, 0, 64);
        }
        taken
    }

    pub fn put_back(&mut self, bytes: impl IntoIterator<Item = RegisterByte>) {
        bytes.into_iter().for_each(|(slot, byte, demand)| self.add(slot, byte, 1, demand));
    }
}

const FILTER_LENGTH: usize = 1 << 16;
/// Memory is searched word by word for a span of at most this many bytes.
const SHORT: u64 = 64;

#[derive(Default)]
struct WantedWord {
    bytes: u8,
    demands: [Demand; 8],
}

pub struct WantedMemory {
    /// By address over 8.
    words: FxHashMap<u64, WantedWord>,
    /// How many of those have each value of the low bits. Most stores get no further.
    filter: Box<[u32; FILTER_LENGTH]>,
}

/// The words that a span touches, each with the bytes of it.
#[inline]
fn words_of(span: Span) -> impl Iterator<Item = (u64, u8)> {
    let numbers = span.start.0 / 8..span.end().0.div_ceil(8);
    numbers.map(move |number| (number, bytes_of(number, span)))
}

#[inline]
fn bytes_of(number: u64, span: Span) -> u8 {
    let part = span.intersection(Span::new(Address(8 * number), 8));
    mask(part.start.0 % 8, part.length) as u8
}

impl Default for WantedMemory {
    fn default() -> Self {
        Self { words: FxHashMap::default(), filter: Box::new([0; _]) }
    }
}

impl WantedMemory {
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    #[inline]
    fn word(&self, number: u64) -> Option<&WantedWord> {
        (self.filter[number as usize % FILTER_LENGTH] != 0).then(|| self.words.get(&number))?
    }

    /// False only if none of it is wanted.
    #[inline]
    pub fn may_hold(&self, span: Span) -> bool {
        let holds =
            |number| self.word(number).is_some_and(|w| w.bytes & bytes_of(number, span) != 0);
        span.length > SHORT || (span.start.0 / 8..span.end().0.div_ceil(8)).any(holds)
    }

    pub fn add(&mut self, span: Span, demand: Demand) {
        for (number, new) in words_of(span).filter(|&(_, new)| new != 0) {
            let word = self.words.entry(number).or_default();
            self.filter[number as usize % FILTER_LENGTH] += u32::from(word.bytes == 0);
            for byte in ones(new.into()) {
                let place = &mut word.demands[byte as usize];
                *place = if word.bytes >> byte & 1 == 0 { demand } else { place.merge(demand) };
            }
            word.bytes |= new;
        }
    }

    /// Removes the wanted bytes of a span, and shows each by its offset, in order.
    pub fn take(&mut self, span: Span, mut see: impl FnMut(u64, Demand)) {
        let mut many: Vec<(u64, u8)> = Vec::new();
        let is_long = span.length > SHORT && span.length / 8 > self.words.len() as u64;
        if is_long {
            many.extend(self.words.keys().map(|&number| (number, bytes_of(number, span))));
            many.retain(|&(_, bytes)| bytes != 0);
            many.sort_unstable();
        }
        let few = words_of(if is_long { Span::new(Address(0), 0) } else { span });
        for (number, bytes) in few.chain(many) {
            let count = &mut self.filter[number as usize % FILTER_LENGTH];
            let Some(word) = (*count != 0).then(|| self.words.get_mut(&number)).flatten() else {
                continue;
            };
            for byte in ones((word.bytes & bytes).into()) {
                see(8 * number + u64::from(byte) - span.start.0, word.demands[byte as usize]);
            }
            word.bytes &= !bytes;
            if word.bytes == 0 {
                *count -= 1;
                self.words.remove(&number);
            }
        }
    }

    /// Spans that cover all that is wanted, in no order.
    pub fn spans(&self) -> impl Iterator<Item = Span> + '_ {
        self.words.iter().map(|(number, WantedWord { bytes, .. })| {
            let (first, end) = (bytes.trailing_zeros(), 8 - bytes.leading_zeros());
            Span::new(Address(8 * number + u64::from(first)), (end - first).into())
        })
    }
}
