//! A thread's calls according to the branch log, for code that has no call frame information.
//!
//! The log gives each return address. Where one is on the stack gives the frame's address.

use std::sync::{Mutex, PoisonError};

use ttd_symbols::{LoggedCall, LoggedCalls};
use ttd_trace_format::{Address, Position, Span, ThreadId, Tick};

use super::Snapshot;
use crate::flow::Flow;
use crate::recording::{Error, Recording};

/// After a step back of fewer ticks, the log need not be decoded from its start again.
const MARGIN: u64 = 1 << 20;
const LARGEST_STACK: u64 = 16 << 20;

pub struct CallLog {
    recording: Recording,
    /// Somewhat before the position that was last asked about.
    flow: Mutex<Option<Flow>>,
}

impl CallLog {
    pub fn new(recording: &Recording) -> Self {
        Self { recording: recording.clone(), flow: Mutex::default() }
    }

    /// Innermost first.
    pub fn return_addresses(&self, at: Position, thread: ThreadId) -> Result<Vec<Address>, Error> {
        let mut kept = self.flow.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = kept.take().filter(|flow| flow.position().tick < at.tick);
        let flow = kept.insert(earlier.map_or_else(|| Flow::open(&self.recording, at.image), Ok)?);
        let near = Tick(at.tick.0.saturating_sub(MARGIN));
        while flow.position().tick < near && flow.step()?.is_some() {}
        let mut flow = flow.clone();
        flow.advance_to(at)?;
        Ok(flow.return_addresses(thread).rev().collect())
    }
}

/// As many of the calls as the stack bears out.
pub fn find_on_stack(process: &Snapshot, top: Address, returns: &[Address]) -> LoggedCalls {
    let length = LARGEST_STACK.min(u64::MAX - top.0);
    let stack = process.read(Span::new(top, length)).unwrap_or_default();
    let words = stack.as_chunks::<8>().0;
    let holds = |word: &[u8; 8], address: &Address| u64::from_le_bytes(*word) == address.0;
    let mut rest = words.iter().enumerate();
    let lowest = returns.iter().map_while(|to| Some(rest.find(|(_, word)| holds(word, to))?.0));
    let lowest = Vec::from_iter(lowest);
    // An earlier call may have left a copy of an address behind. Then its place is in doubt.
    let mut rest = words.iter().enumerate();
    let found = returns.iter().zip(lowest).rev().map(|(to, lowest)| {
        let highest = rest.rfind(|(_, word)| holds(word, to)).map(|(index, _)| index);
        let cfa = Address(top.0 + 8 * (lowest as u64 + 1));
        LoggedCall { return_address: *to, cfa: (highest == Some(lowest)).then_some(cfa) }
    });
    let mut calls = Vec::from_iter(found);
    calls.reverse();
    LoggedCalls { is_whole: calls.len() == returns.len(), calls }
}
