//! What a reader refuses, and so a writer too. Each limit is far above real use, and is checked before anything is
//! allocated for it. Together they keep what a trace costs to read in proportion to its size.

use crate::Error;

pub const FRAMES: usize = 1 << 24;
/// Of any label but the index.
pub const LABEL_BYTES: usize = 64 << 20;
pub const RUNS: usize = 100_000;
pub const IMAGES_IN_RUN: usize = 1_000_000;
/// Forks of forks, with no `execve` between them.
pub const FORK_DEPTH: u32 = 1000;
pub const TICKS_IN_CHUNK: u64 = 1 << 28;
pub const LAST_TICK: u64 = 1 << 60;
pub const MONITORS: usize = 4096;
pub const NOTES: usize = 1000;
pub const NOTE_BYTES: usize = 1 << 20;
pub const CPU_FEATURES: usize = 256;
pub const BLOB_BYTES: u64 = 16 << 30;
/// Of one frame of a stored state.
pub const STATE_PAGES_BYTES: u64 = 1 << 20;
/// The offsets within an rkyv archive are signed, and of 32 bits.
pub(crate) const ARCHIVE_BYTES: usize = (2 << 30) - (1 << 20);
/// What any event may have, however small each of them is.
pub(crate) const EFFECTS: usize = 1 << 16;

/// How many times its stored size a part may unpack to, beyond its allowance. A writer pads what
/// would compress better than that, so no small file can ask for much memory.
pub const EXPANSION: u64 = 128;

#[derive(Clone, Copy)]
pub(crate) struct PartLimit {
    pub length: u64,
    pub allowance: u64,
}

pub(crate) const BRANCHES: PartLimit = PartLimit { length: 64 << 20, allowance: 4 << 20 };
pub(crate) const EVENTS: PartLimit = PartLimit { length: 2 << 30, allowance: 4 << 20 };
/// Many of these are in memory at once, so their allowance is small.
pub(crate) const BLOB: PartLimit = PartLimit { length: BLOB_BYTES, allowance: 64 << 10 };
pub(crate) const STATE_PAGES: PartLimit = PartLimit { length: STATE_PAGES_BYTES, allowance: 0 };
pub(crate) const STATE_HEAD: PartLimit = PartLimit { length: 1 << 30, allowance: 64 << 10 };

impl PartLimit {
    pub fn least_stored(self, length: u64) -> u64 {
        length.saturating_sub(self.allowance).div_ceil(EXPANSION)
    }
}

/// The most effects that an event of this many bytes may have. Those that come in numbers are
/// writes, which take at least ten bytes each.
pub(crate) fn effects_in(bytes: usize) -> usize {
    EFFECTS + bytes / 8
}

pub(crate) fn check<N: PartialOrd + std::fmt::Display>(
    count: N,
    most: N,
    what: &str,
) -> Result<(), Error> {
    match count <= most {
        true => Ok(()),
        false => Err(Error::damaged(format!("it is past the limit of {most} {what}"))),
    }
}
