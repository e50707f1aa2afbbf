//! Names for threads that hold from run to run. The kernel's ids do not, and neither does the
//! overall order of creation; "the second child of the first child of the main thread" does.

use rustc_hash::FxHashMap;
use ttd_trace_format::{Effect, Event, ThreadId};

use crate::fingerprint;

/// The default is an image's first thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadName(u64);

#[derive(Default)]
pub struct ThreadNames {
    threads: FxHashMap<ThreadId, ThreadName>,
    /// Threads and `vfork` children are counted apart.
    children: FxHashMap<(ThreadName, bool), u32>,
}

impl ThreadNames {
    pub fn of(&self, thread: ThreadId) -> ThreadName {
        self.threads.get(&thread).copied().unwrap_or_default()
    }

    pub fn follow(&mut self, event: &Event, effects: &[Effect<'_>]) {
        for effect in effects {
            if let Effect::Spawn { thread, process, .. } = *effect {
                let family = (self.of(event.thread), thread == process);
                let count = self.children.entry(family).or_default();
                *count = count.wrapping_add(1);
                self.threads.insert(thread, ThreadName(fingerprint((family, *count))));
            }
        }
    }
}
