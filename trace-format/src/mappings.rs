//! The layout of a guest's address space. The recorder, the replayer and the analyses all keep
//! one by applying the same [`Effect`]s.

use rangemap::RangeMap;
use serde::{Deserialize, Serialize};

use crate::{Address, Effect, FileId, Span};

/// The `PROT_READ`, `PROT_WRITE` and `PROT_EXEC` bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Protection(pub u8);

impl Protection {
    pub const NONE: Self = Self(0);
    pub const READ: Self = Self(1);
    pub const READ_WRITE: Self = Self(3);
    pub const READ_EXECUTE: Self = Self(5);

    /// On x86 any access implies reading.
    pub fn readable(self) -> bool {
        self.0 & 7 != 0
    }

    pub fn writable(self) -> bool {
        self.0 & 2 != 0
    }

    pub fn executable(self) -> bool {
        self.0 & 4 != 0
    }
}

/// What a mapping holds when it is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Backing {
    Zeros,
    /// The byte at address `a` is the stored file's byte at offset `a - base`.
    File {
        id: FileId,
        base: Address,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Plain,
    Stack,
    Heap,
    Vdso,
    /// `MAP_SHARED`: something else may write it. Events bring in each change before it is read.
    Shared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mapping {
    pub protection: Protection,
    pub backing: Backing,
    pub role: Role,
}

#[derive(Clone, Debug, Default)]
pub struct Mappings(RangeMap<Address, Mapping>);

impl Mappings {
    /// Follows an effect on the layout, and ignores any other.
    pub fn apply(&mut self, effect: &Effect<'_>) {
        match *effect {
            Effect::Map { span, mapping } => self.insert(span, mapping),
            Effect::Unmap { span } => self.remove(span),
            Effect::Protect { span, protection } => {
                for (part, mapping) in self.within(span).collect::<Vec<_>>() {
                    self.insert(part, Mapping { protection, ..mapping });
                }
            }
            Effect::Move { span, to } => {
                let parts: Vec<_> = self.within(span).collect();
                self.remove(span);
                self.remove(Span::new(to, span.length));
                let distance = to - span.start;
                for (part, mut mapping) in parts {
                    if let Backing::File { base, .. } = &mut mapping.backing {
                        *base = *base + distance;
                    }
                    self.insert(Span::new(part.start + distance, part.length), mapping);
                }
            }
            _ => {}
        }
    }

    pub fn insert(&mut self, span: Span, mapping: Mapping) {
        if !span.is_empty() {
            self.0.insert(span.range(), mapping);
        }
    }

    fn remove(&mut self, span: Span) {
        if !span.is_empty() {
            self.0.remove(span.range());
        }
    }

    /// The mapping at an address, and how far the same one reaches on both sides.
    pub fn at(&self, address: Address) -> Option<(Span, Mapping)> {
        let (range, mapping) = self.0.get_key_value(&address)?;
        Some((Span::between(range.start, range.end), *mapping))
    }

    /// The mapped parts of `span`, in order.
    pub fn within(&self, span: Span) -> impl DoubleEndedIterator<Item = (Span, Mapping)> + '_ {
        self.0
            .overlapping(span.range())
            .map(move |(range, mapping)| {
                (Span::between(range.start, range.end).intersection(span), *mapping)
            })
            .filter(|(part, _)| !part.is_empty())
    }

    /// The parts of `span` that are not mapped, in order.
    pub fn gaps(&self, span: Span) -> Vec<Span> {
        let range = span.range();
        self.0.gaps(&range).map(|gap| Span::between(gap.start, gap.end)).collect()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Span, Mapping)> + '_ {
        self.0.iter().map(|(range, mapping)| (Span::between(range.start, range.end), *mapping))
    }
}
