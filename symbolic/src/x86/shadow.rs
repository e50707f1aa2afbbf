//! Which bytes of the registers and of memory depend on the input, and how.

use rustc_hash::FxHashMap;
use ttd_analysis::dataflow::instructions::RegisterSlot;
use ttd_trace_format::{Address, PAGE_SIZE, Span};

use super::flags::Flag;
use crate::term::Term;

pub const REGISTER_BYTES: usize = 32;

/// One byte of a term, or else a byte that is the same for every input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Byte(u32);

impl Byte {
    pub const PLAIN: Self = Self(0);

    pub fn new(term: Term, index: u8) -> Self {
        Self((term.0 + 1) << 4 | u32::from(index))
    }

    pub fn get(self) -> Option<(Term, u8)> {
        (self != Self::PLAIN).then(|| (Term((self.0 >> 4) - 1), self.0 as u8 & 15))
    }
}

#[derive(Clone)]
pub struct ShadowRegisters {
    bytes: Box<[[Byte; REGISTER_BYTES]; RegisterSlot::COUNT]>,
    /// A bit for each byte that is not plain, or for each such flag.
    marks: [u32; RegisterSlot::COUNT],
    flags: [Option<Flag>; 6],
}

impl Default for ShadowRegisters {
    fn default() -> Self {
        let bytes = Box::new([[Byte::PLAIN; REGISTER_BYTES]; RegisterSlot::COUNT]);
        Self { bytes, marks: [0; RegisterSlot::COUNT], flags: [None; 6] }
    }
}

fn bits(offset: u32, length: u32) -> u32 {
    (!u32::MAX.unbounded_shl(length)).unbounded_shl(offset)
}

impl ShadowRegisters {
    pub fn is_plain(&self) -> bool {
        self.marks.iter().all(|it| *it == 0)
    }

    #[inline]
    pub fn has_input(&self, slot: RegisterSlot, offset: u32, length: u32) -> bool {
        self.marks[usize::from(slot.0)] & bits(offset, length) != 0
    }

    pub fn get(&self, slot: RegisterSlot, index: u32) -> Byte {
        let is_data = self.has_input(slot, index, 1) && slot != RegisterSlot::FLAGS;
        if is_data { self.bytes[usize::from(slot.0)][index as usize] } else { Byte::PLAIN }
    }

    pub fn set(&mut self, slot: RegisterSlot, index: u32, byte: Byte) {
        self.clear(slot, index, 1);
        if let Some(place) =
            self.bytes[usize::from(slot.0)].get_mut(index as usize).filter(|_| byte != Byte::PLAIN)
        {
            *place = byte;
            self.marks[usize::from(slot.0)] |= 1 << index;
        }
    }

    #[inline]
    pub fn clear(&mut self, slot: RegisterSlot, offset: u32, length: u32) {
        self.marks[usize::from(slot.0)] &= !bits(offset, length);
    }

    pub fn flag(&self, index: usize) -> Option<Flag> {
        self.flags[index].filter(|_| self.has_input(RegisterSlot::FLAGS, index as u32, 1))
    }

    pub fn set_flag(&mut self, index: usize, flag: Option<Flag>) {
        self.clear(RegisterSlot::FLAGS, index as u32, 1);
        self.marks[usize::from(RegisterSlot::FLAGS.0)] |= u32::from(flag.is_some()) << index;
        self.flags[index] = flag;
    }

    /// Forgets all but those that a call leaves as they were.
    pub fn keep_callee_saved(&mut self) {
        let slots = (0..).zip(&mut self.marks);
        slots
            .filter(|(slot, _)| RegisterSlot::CALLEE_SAVED & RegisterSlot(*slot).bit() == 0)
            .for_each(|(_, it)| *it = 0);
    }
}

type ShadowPage = [Byte; PAGE_SIZE as usize];

#[derive(Default)]
pub struct ShadowMemory(FxHashMap<u64, Box<ShadowPage>>);

impl ShadowMemory {
    pub fn get(&self, address: Address) -> Byte {
        self.0
            .get(&(address.0 / PAGE_SIZE))
            .map_or(Byte::PLAIN, |page| page[(address.0 % PAGE_SIZE) as usize])
    }

    pub fn set(&mut self, address: Address, byte: Byte) {
        let (number, index) = (address.0 / PAGE_SIZE, (address.0 % PAGE_SIZE) as usize);
        match self.0.get_mut(&number) {
            Some(page) => page[index] = byte,
            None if byte == Byte::PLAIN => {}
            None => {
                self.0.entry(number).or_insert_with(|| Box::new([Byte::PLAIN; _]))[index] = byte
            }
        }
    }

    /// The pages that a span may have input in, each with the indexes that lie within the span.
    #[inline]
    fn pieces(&self, span: Span) -> impl Iterator<Item = (u64, std::ops::Range<usize>)> + use<> {
        let (start, end) = (span.start.0, span.start.0.saturating_add(span.length));
        let numbers = start / PAGE_SIZE..end.div_ceil(PAGE_SIZE);
        // A mapping can be terabytes long.
        let is_huge = span.length / PAGE_SIZE > self.0.len() as u64;
        let known = if is_huge {
            self.0.keys().copied().filter(|it| numbers.contains(it)).collect()
        } else {
            Vec::new()
        };
        numbers.take(if is_huge { 0 } else { usize::MAX }).chain(known).map(move |number| {
            let within =
                |address: u64| address.saturating_sub(number * PAGE_SIZE).min(PAGE_SIZE) as usize;
            (number, within(start)..within(end))
        })
    }

    #[inline]
    pub fn has_input(&self, span: Span) -> bool {
        self.pieces(span).any(|(number, part)| {
            self.0.get(&number).is_some_and(|it| it[part].iter().any(|it| *it != Byte::PLAIN))
        })
    }

    #[inline]
    pub fn clear(&mut self, span: Span) {
        for (number, part) in self.pieces(span) {
            self.0
                .get_mut(&number)
                .into_iter()
                .for_each(|page| page[part.clone()].fill(Byte::PLAIN));
        }
    }

    pub fn relocate(&mut self, span: Span, to: Address) {
        let numbers = Vec::from_iter(self.pieces(span).map(|it| it.0));
        let pages = Vec::from_iter(numbers.into_iter().filter_map(|it| self.0.remove_entry(&it)));
        self.clear(Span::new(to, span.length));
        self.0.extend(
            pages
                .into_iter()
                .map(|(number, page)| (number - span.start.0 / PAGE_SIZE + to.0 / PAGE_SIZE, page)),
        );
    }

    /// Forgets the bytes that `is_live` refuses. Returns spans that hold the rest, in order.
    pub fn sweep(&mut self, is_live: impl Fn(Term) -> bool) -> Vec<Span> {
        let mut spans = Vec::new();
        self.0.retain(|number, page| {
            let dead =
                page.iter_mut().filter(|it| it.get().is_some_and(|(term, _)| !is_live(term)));
            dead.for_each(|it| *it = Byte::PLAIN);
            let is_input = |it: &Byte| *it != Byte::PLAIN;
            let ends = page.iter().position(is_input).zip(page.iter().rposition(is_input));
            let at = |index: usize| Address(number * PAGE_SIZE + index as u64);
            spans.extend(ends.map(|(first, last)| Span::between(at(first), at(last + 1))));
            ends.is_some()
        });
        spans.sort_by_key(|it| it.start);
        spans
    }
}
