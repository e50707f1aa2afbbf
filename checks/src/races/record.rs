//! What is remembered of an access to a word, and the rules by which two accesses race.

use super::clocks::{ThreadClock, ThreadIndex};

/// What an instruction or a routine does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Action {
    Read,
    Write,
    /// A read or a write that has the form of an atomic one. It counts as one where atomic writes have been made.
    Load,
    Store,
    AtomicLoad,
    AtomicStore,
    AtomicUpdate,
    /// An atomic update whose result is not used, so that the thread learns nothing from it.
    BlindUpdate,
    /// By trusted code, in which any access may be an atomic one.
    TrustedLoad,
    TrustedStore,
}

impl Action {
    #[inline(always)]
    pub fn is_plain(self) -> bool {
        matches!(self, Self::Read | Self::Write | Self::Load | Self::Store)
    }

    pub fn acquires(self) -> bool {
        matches!(self, Self::AtomicLoad | Self::AtomicUpdate | Self::TrustedLoad)
    }

    pub fn writes(self) -> bool {
        !matches!(self, Self::Read | Self::Load | Self::AtomicLoad | Self::TrustedLoad)
    }
}

/// From the lowest bit: the bytes of the word, 4 bits of flags, the thread, and its epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Record(pub u64);

const BYTES: u64 = 0xff;
const WRITES: u64 = 1 << 8;
const ATOMIC: u64 = 1 << 9;
const TRUSTED: u64 = 1 << 10;

/// The thread and the epoch, as they are in a record.
#[inline(always)]
pub fn stamp(clock: &ThreadClock) -> u64 {
    clock.epoch << 28 | u64::from(clock.index) << 12
}

impl Record {
    /// It stands among the records of a word that is watched, and touches none of its bytes.
    pub const WATCHED: Self = Self(1 << 11);

    pub fn new(clock: &ThreadClock, action: Action, bytes: u8) -> Self {
        let manner = match action {
            _ if action.is_plain() => 0,
            Action::TrustedLoad | Action::TrustedStore => TRUSTED,
            _ => ATOMIC,
        };
        Self(stamp(clock) | manner | if action.writes() { WRITES } else { 0 } | u64::from(bytes))
    }

    pub fn bytes(self) -> u8 {
        self.0 as u8
    }

    pub fn thread(self) -> ThreadIndex {
        (self.0 >> 12) as ThreadIndex
    }

    pub fn epoch(self) -> u64 {
        self.0 >> 28
    }

    pub fn writes(self) -> bool {
        self.0 & WRITES != 0
    }

    pub fn is_plain(self) -> bool {
        self.0 & (ATOMIC | TRUSTED) == 0
    }

    pub fn is_atomic_write(self) -> bool {
        self.writes() && self.0 & ATOMIC != 0
    }

    /// Whether a thread that reads what it wrote acquires its epoch.
    pub fn releases(self) -> bool {
        self.writes() && !self.is_plain()
    }

    /// Whether the two differ at most in their bytes.
    pub fn is_like(self, other: Self) -> bool {
        (self.0 ^ other.0) & !BYTES == 0
    }

    /// Whether this is a plain write in the epoch of a plain read, so that whatever races with the read races with it.
    pub fn stands_for(self, read: Self) -> bool {
        read.is_plain() && !read.writes() && self.is_like(Self(read.0 | WRITES))
    }

    pub fn without(self, bytes: u8) -> Self {
        Self(self.0 & !u64::from(bytes))
    }

    pub fn is_known_to(self, clock: &ThreadClock) -> bool {
        clock.knows(self.thread(), self.epoch())
    }

    /// Whether it races with the access that a thread now makes. A plain read before an atomic write
    /// does not, since that is how an atomic load looks until the first such write.
    pub fn races_with(self, new: Self, clock: &ThreadClock) -> bool {
        self.bytes() & new.bytes() != 0
            && (self.writes() || new.writes() && !new.is_atomic_write())
            && (self.is_plain() || new.is_plain())
            && !self.is_known_to(clock)
    }

    /// Whether the bytes that a new access touches need no longer be remembered in this one.
    pub fn is_replaced_by(self, action: Action, clock: &ThreadClock) -> bool {
        match action {
            Action::Write | Action::Store => true,
            Action::Read | Action::Load => !self.writes() && self.is_known_to(clock),
            Action::AtomicLoad | Action::TrustedLoad => {
                !self.writes() && !self.is_plain() && self.is_known_to(clock)
            }
            Action::BlindUpdate => self.is_known_to(clock),
            Action::AtomicStore | Action::AtomicUpdate | Action::TrustedStore => {
                self.releases() || self.is_known_to(clock)
            }
        }
    }
}
