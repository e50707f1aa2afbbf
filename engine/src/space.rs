//! The guest's address space, as far as the translator needs to know it: where code may be
//! fetched, and whether it can change unannounced.

use std::ops::Range;

use rangemap::{RangeMap, RangeSet};
use ttd_trace_format::{Address, Backing, Effect, Mapping, Mappings, Span};

use crate::fault::GuestFault;
use crate::memory;

/// While recording, the guest's own view of shared memory is inaccessible. The bytes are found at
/// these distances from the guest's addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SharedView {
    /// The memory that others share.
    pub live: u64,
    /// What replay will hold: the memory as the guest last saw it.
    pub shadow: u64,
}

#[derive(Default)]
pub struct Space {
    pub mappings: Mappings,
    pub shared: RangeMap<Address, SharedView>,
    /// Memory that may no longer hold what its mapping began with.
    patched: RangeSet<Address>,
}

/// Bytes fetched for translation.
#[derive(Clone, Copy)]
pub(crate) struct Fetched {
    pub length: usize,
    /// What fetching more would meet, if `length` is less than was asked for.
    pub beyond: Option<GuestFault>,
    /// The code can change without an effect, so a translation must compare it with the bytes at
    /// this distance before running.
    pub volatile: Option<u64>,
}

impl Space {
    pub(crate) fn apply(&mut self, effect: &Effect<'_>) {
        self.mappings.apply(effect);
        match *effect {
            Effect::Map { span, .. } | Effect::Unmap { span } if !span.is_empty() => {
                self.patched.remove(span.range());
            }
            _ => {}
        }
        match *effect {
            Effect::Map { span, mapping } if mapping.protection.writable() => self.patch(span),
            Effect::Protect { span, protection } if protection.writable() => self.patch(span),
            Effect::Move { span, to } => self.patch(Span::new(to, span.length)),
            Effect::Write { address, bytes } => self.patch(Span::new(address, bytes.len() as u64)),
            _ => {}
        }
    }

    fn patch(&mut self, span: Span) {
        self.patched.extend(self.mappings.within(span).map(|(part, _)| part.range()));
    }

    /// The whole pages that may no longer hold what their mapping began with, in order.
    pub(crate) fn changeable(&self) -> Vec<(Span, Mapping)> {
        let patched = self.patched.iter().map(|it| Span::between(it.start, it.end).pages().range());
        let pages = RangeSet::from_iter(patched.chain(self.shared.iter().map(|it| it.0.clone())));
        pages.iter().flat_map(|it| self.mappings.within(Span::between(it.start, it.end))).collect()
    }

    /// The parts of `span` in order, each with its view if it is shared.
    pub(crate) fn parts_by_view(&self, span: Span) -> Vec<(Span, Option<SharedView>)> {
        let (range, part) = (span.range(), |it: &Range<Address>| {
            Span::between(it.start, it.end).intersection(span)
        });
        let shared = self.shared.overlapping(&range).map(|(it, view)| (part(it), Some(*view)));
        let mut parts =
            Vec::from_iter(shared.chain(self.shared.gaps(&range).map(|it| (part(&it), None))));
        parts.sort_by_key(|(part, _)| part.start);
        parts
    }

    pub(crate) fn holds_code(&self, span: Span) -> bool {
        self.mappings.within(span).any(|(_, mapping)| mapping.protection.executable())
    }

    /// Whether a stored file holds exactly these bytes.
    pub(crate) fn is_pristine(&self, span: Span) -> bool {
        !self.patched.overlaps(&span.range())
            && self.mappings.within(span).all(|(_, mapping)| mapping.backing != Backing::Zeros)
    }

    /// Fills as much of `buffer` as is executable from `pc` on.
    pub(crate) fn fetch(&self, pc: Address, buffer: &mut [u8]) -> Fetched {
        const LONGEST_INSTRUCTION: usize = 15;
        let mut fetched = Fetched { length: 0, beyond: None, volatile: None };
        while fetched.length < buffer.len() {
            let at = pc + fetched.length as u64;
            let found = self.mappings.at(at);
            let Some((_, mapping)) = found.filter(|(_, found)| found.protection.executable())
            else {
                fetched.beyond = Some(GuestFault::fetch(at, found.is_some()));
                break;
            };
            let view = self.shared.get(&at);
            let volatile =
                view.map(|view| view.live).or(mapping.protection.writable().then_some(0));
            // Cross into another kind of page only to complete the first instruction.
            if volatile != fetched.volatile && fetched.length >= LONGEST_INSTRUCTION {
                break;
            }
            fetched.volatile = fetched.volatile.or(volatile);
            let to_page_end = ((at + 1).page_end() - at) as usize;
            let piece = &mut buffer[fetched.length..];
            let length = piece.len().min(to_page_end);
            if let Err(fault) =
                memory::read(at + view.map_or(0, |view| view.shadow), &mut piece[..length])
            {
                fetched.beyond = Some(fault);
                break;
            }
            fetched.length += length;
        }
        fetched
    }
}
