//! The numbers by which users know threads: from 1, in order of creation within an image.

use rustc_hash::FxHashMap;
use ttd_replayer::session::Session;
use ttd_trace_format::ThreadId;

use crate::ChoiceError;

#[derive(Clone)]
pub struct ThreadNumbers {
    ids: Vec<ThreadId>,
    numbers: FxHashMap<ThreadId, usize>,
}

impl ThreadNumbers {
    pub fn of(session: &Session) -> Self {
        let ids = session.all_threads().to_vec();
        // The kernel can give an id out twice. The first thread to have it keeps its number.
        let numbers = ids.iter().enumerate().rev().map(|(index, &id)| (id, index + 1)).collect();
        Self { ids, numbers }
    }

    pub fn count(&self) -> usize {
        self.ids.len()
    }

    /// 0 for a thread of another image.
    pub fn number(&self, thread: ThreadId) -> usize {
        self.numbers.get(&thread).copied().unwrap_or(0)
    }

    /// The thread that a user means by `wanted`: its number, or else its id.
    pub fn choose(&self, wanted: Option<u32>) -> Result<Option<ThreadId>, ChoiceError> {
        let Some(wanted) = wanted else { return Ok(None) };
        let numbered = (wanted as usize).checked_sub(1).and_then(|index| self.ids.get(index));
        let thread = numbered.or_else(|| self.ids.iter().find(|thread| thread.0 == wanted));
        thread
            .map(|&thread| Some(thread))
            .ok_or(ChoiceError::Thread { wanted, count: self.count() })
    }
}
