//! Places in a recorded program and moments in its run.

use std::fmt;
use std::ops::{Add, Range, Sub};
use std::str::FromStr;

pub const PAGE_SIZE: u64 = 4096;

macro_rules! identifier {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
        #[repr(transparent)]
        pub struct $name(pub $inner);

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({self})", stringify!($name))
            }
        }
    };
}

macro_rules! shown_in_decimal {
    ($($name:ident),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

identifier! {
    /// An address in the recorded program. Arithmetic on it wraps, as the CPU's does.
    Address(u64)
}
identifier! {
    /// The clock of an image: how many branches and events have happened in it. A forked image
    /// carries on from its parent's count.
    Tick(u64)
}
identifier! {
    /// One address space of a run, from `execve` or `fork` to the next `execve` or the exit.
    ImageId(u32)
}
identifier! {
    /// The kernel's id for a thread at the time of recording.
    ThreadId(u32)
}
identifier! {
    /// A file that a run mapped.
    FileId(u32)
}
shown_in_decimal!(Tick, ImageId, ThreadId, FileId);

impl Address {
    pub const fn page_start(self) -> Self {
        Self(self.0 & !(PAGE_SIZE - 1))
    }

    /// The first page boundary at or above this address.
    pub const fn page_end(self) -> Self {
        Self(self.0.wrapping_add(PAGE_SIZE - 1)).page_start()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl Add<u64> for Address {
    type Output = Self;
    fn add(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

impl Sub<u64> for Address {
    type Output = Self;
    fn sub(self, bytes: u64) -> Self {
        Self(self.0.wrapping_sub(bytes))
    }
}

impl Sub for Address {
    type Output = u64;
    fn sub(self, other: Self) -> u64 {
        self.0.wrapping_sub(other.0)
    }
}

impl Add<u64> for Tick {
    type Output = Self;
    fn add(self, ticks: u64) -> Self {
        Self(self.0.saturating_add(ticks))
    }
}

impl Sub for Tick {
    type Output = u64;
    /// The ticks from `earlier` to this one, or 0 if it is not earlier.
    fn sub(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// A range of guest memory.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    serde::Serialize,
    serde::Deserialize,
    rkyv::Archive,
    rkyv::Serialize,
    rkyv::Deserialize,
)]
pub struct Span {
    pub start: Address,
    pub length: u64,
}

impl Span {
    pub const fn new(start: Address, length: u64) -> Self {
        Self { start, length }
    }

    /// From `start` up to `end`; empty if `end` comes first.
    pub const fn between(start: Address, end: Address) -> Self {
        Self { start, length: end.0.saturating_sub(start.0) }
    }

    pub const fn end(self) -> Address {
        Address(self.start.0.saturating_add(self.length))
    }

    pub fn is_empty(self) -> bool {
        self.end() == self.start
    }

    pub const fn range(self) -> Range<Address> {
        self.start..self.end()
    }

    pub fn contains(self, address: Address) -> bool {
        self.range().contains(&address)
    }

    pub fn intersection(self, other: Self) -> Self {
        Self::between(self.start.max(other.start), self.end().min(other.end()))
    }

    pub fn overlaps(self, other: Self) -> bool {
        !self.intersection(other).is_empty()
    }

    /// The whole pages that this span touches.
    pub fn pages(self) -> Self {
        Self::between(self.start.page_start(), self.end().page_end())
    }
}

/// A moment in a run: the instruction at `pc` is about to execute, and `tick` ticks have passed.
///
/// Everything that moves the program counter backward ticks, so within one tick `pc` only rises.
/// That makes a position unique, and makes the derived order the order of time within an image.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct Position {
    pub image: ImageId,
    pub tick: Tick,
    pub pc: Address,
}

/// `@TICK:PC` in the first image and `@IMAGE/TICK:PC` in the others, with `PC` in hexadecimal.
impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { image, tick, pc: Address(pc) } = self;
        match image {
            ImageId(0) => f.pad(&format!("@{tick}:{pc:x}")),
            _ => f.pad(&format!("@{image}/{tick}:{pc:x}")),
        }
    }
}

impl FromStr for Position {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let text = text.strip_prefix('@')?;
            let (image, rest) = text.split_once('/').unwrap_or(("0", text));
            let (tick, pc) = rest.split_once(':')?;
            Some(Self {
                image: ImageId(image.parse().ok()?),
                tick: Tick(tick.parse().ok()?),
                pc: Address(u64::from_str_radix(pc, 16).ok()?),
            })
        };
        parse().ok_or_else(|| format!("`{text}` is not a position; one looks like @1842:4011a9"))
    }
}
