//! What it takes to find the keys that a run makes: its random bytes, and where it wrote.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use ttd_replayer::machine::CheckedMemory;
use ttd_trace_format::{ImageId, Tick};

use super::Source;

/// Fewer make no key. The C library draws 8 for itself.
const SHORTEST_DRAW: usize = 16;
/// What the generators of OpenSSL and its like are seeded with. Hash tables take fewer bytes, and
/// the Mersenne Twister more.
const SEED_LENGTHS: RangeInclusive<usize> = 32..=256;
/// So many writes to one place are no key.
const MOST_WRITES: usize = 1 << 10;

#[derive(Default)]
pub struct RandomBytes {
    /// All that the run drew.
    pub bytes: Vec<u8>,
    /// The images that drew a seed, and their forks.
    pub seeded: BTreeSet<ImageId>,
}

impl RandomBytes {
    pub(super) fn add(&mut self, image: ImageId, draw: &[u8]) {
        if draw.len() >= SHORTEST_DRAW {
            self.bytes.extend_from_slice(draw);
        }
        self.seeded.extend(SEED_LENGTHS.contains(&draw.len()).then_some(image));
    }
}

/// All that one image wrote through one open file.
pub struct Destination {
    pub image: ImageId,
    pub source: Source,
    pub length: u64,
    /// Each with the number of its bytes that were taken.
    pub writes: Vec<(Tick, CheckedMemory, u64)>,
}

impl Destination {
    pub(super) fn add(&mut self, tick: Tick, memory: CheckedMemory, length: u64) {
        self.length = self.length.saturating_add(length);
        self.writes.extend((self.writes.len() < MOST_WRITES).then_some((tick, memory, length)));
    }
}
