//! Which saves a prune keeps.

use crate::error::Result;
use crate::{SaveId, Store, clock};

/// What stays if nothing else is asked for.
const USUAL_AGE: u64 = 30 * clock::DAY;

/// A save stays if any of these keeps it, and the latest always does.
pub struct Retention {
    /// So many of the latest.
    pub latest: Option<u32>,
    /// In milliseconds.
    pub younger_than: Option<u64>,
    /// This save and all later ones.
    pub from: Option<SaveId>,
}

impl Retention {
    /// How many of the oldest saves go.
    pub fn count_dropped(&self, store: &Store) -> Result<usize> {
        let saves = store.snapshots();
        let is_plain = self.latest.is_none() && self.from.is_none();
        let age = self.younger_than.or(is_plain.then_some(USUAL_AGE));
        let from = self.from.map(|id| store.snapshot(id)).transpose()?;
        let limits = [
            self.latest.map(|count| saves.len().saturating_sub(count as usize)),
            age.map(|age| {
                saves.partition_point(|save| save.time < clock::now().saturating_sub(age))
            }),
            from.map(|from| saves.partition_point(|save| save.id < from.id)),
            saves.len().checked_sub(1),
        ];
        Ok(limits.into_iter().flatten().min().unwrap_or(0))
    }
}
