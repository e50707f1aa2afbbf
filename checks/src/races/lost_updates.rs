//! Finds what may be a lost update under a lock: a thread reads a variable, lets go of the lock, and later
//! writes the variable without reading what another thread has written meanwhile.
//!
//! Correct programs do that too, so only an experiment makes one a finding.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::library::HeldLock;
use super::watched::Access;

pub const MOST_LOST_UPDATES: usize = 200;
const MOST_AT_ONE_PLACE: usize = 16;
const MOST_VARIABLES: usize = 1 << 14;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LostUpdate {
    pub read: Access,
    /// The other thread's write.
    pub lost: Access,
    pub write: Access,
}

#[derive(Default)]
pub struct LostUpdates {
    /// By address, each thread's last read, with the first write of another thread since.
    reads: BTreeMap<u64, Vec<(Access, Option<Access>)>>,
    pub found: Vec<LostUpdate>,
}

impl LostUpdates {
    /// For an access that is made with locks held.
    pub fn note(&mut self, access: Access, writes: bool, held: &[HeldLock]) {
        let (address, thread) = (access.span.start.0, access.moment.thread);
        if !self.reads.contains_key(&address) && (writes || self.reads.len() >= MOST_VARIABLES) {
            return;
        }
        let (access, reads) = (
            Access { writes, locks: held.to_vec(), ..access },
            self.reads.entry(address).or_default(),
        );
        let own = reads
            .iter()
            .position(|it| it.0.moment.thread == thread)
            .map(|it| reads.swap_remove(it));
        if !writes {
            return reads.push((access, None));
        }
        reads.iter_mut().for_each(|(_, lost)| _ = lost.get_or_insert_with(|| access.clone()));
        if let Some((read, Some(lost))) = own
            && self.found.len() < MOST_LOST_UPDATES
            && self.found.iter().filter(|it| it.write.place() == access.place()).count()
                < MOST_AT_ONE_PLACE
        {
            self.found.push(LostUpdate { read, lost, write: access });
        }
    }

    pub fn forget(&mut self, range: Range<u64>) {
        while let Some((&address, _)) = self.reads.range(range.clone()).next() {
            self.reads.remove(&address);
        }
    }
}
