//! Keeps the events of a what-if run, in chunks that can follow those of the record.

use serde::{Deserialize, Serialize};
use ttd_trace_format::{Address, CodeVersion, Effect, Event, EventKind, Item, Tick};

use super::{Next, OutputSummary, WhatIf, WhatIfEnding, inconclusive};
use crate::machine::{Failure, Machine};
use crate::worker::byte_vector;

/// A chunk is ended at the first chance once it has this many.
const CHUNK_TICKS: u64 = 1 << 24;
const CHUNK_BYTES: usize = 4 << 20;
/// The whole journal goes in one message.
const MOST_BYTES: usize = 48 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct RecordedWhatIf {
    pub ending: WhatIfEnding,
    pub output: OutputSummary,
    /// The first tick of `chunks`. The recorded chunks before it stay as they are.
    pub first_tick: Tick,
    pub chunks: Vec<JournalChunk>,
}

/// Its branches are kept only as a digest, from which a replay makes them again.
#[derive(Debug, Serialize, Deserialize)]
pub struct JournalChunk {
    pub end_tick: Tick,
    pub branch_digest: u64,
    /// The program counter and the digest of the registers, if it ends before a branch.
    pub end: Option<(Address, u32)>,
    #[serde(with = "byte_vector")]
    pub items: Vec<u8>,
    pub code: Vec<CodeVersion>,
}

pub(super) struct Journal {
    first_tick: Tick,
    chunks: Vec<JournalChunk>,
    items: Vec<u8>,
    bytes: usize,
}

impl Journal {
    /// Its first chunk begins with what has been replayed of the open one.
    pub fn begin(machine: &mut Machine) -> Self {
        let now = machine.engine.tick();
        let (first_tick, mut events) = machine.script.replayed_part(now);
        events.code.retain(|version| version.tick <= now);
        machine.engine.code_versions = Some(events.code);
        Self { first_tick, chunks: Vec::new(), items: events.items, bytes: 0 }
    }

    pub fn add(&mut self, machine: &mut Machine, event: Event, effects: &[Effect<'_>]) -> Next {
        let items = effects.iter().copied().map(Item::Effect).chain([Item::Event(event)]);
        items.for_each(|item| item.append_to(&mut self.items));
        if self.items.len() >= CHUNK_BYTES {
            self.end_chunk(machine, None);
        }
        match self.bytes > MOST_BYTES {
            true => Err(inconclusive("more events than a changed run can keep")),
            false => Ok(()),
        }
    }

    pub fn note_stop_before_tick(&mut self, machine: &mut Machine) {
        if machine.engine.branches().ticks >= CHUNK_TICKS {
            self.end_chunk(machine, Some((machine.cpu.pc, machine.cpu.digest())));
        }
    }

    fn end_chunk(&mut self, machine: &mut Machine, end: Option<(Address, u32)>) {
        let engine = &mut machine.engine;
        if engine.branches().ticks == 0 {
            return;
        }
        self.bytes += self.items.len();
        self.chunks.push(JournalChunk {
            end_tick: engine.tick(),
            branch_digest: std::mem::take(engine.branches()).digest(),
            end,
            items: std::mem::take(&mut self.items),
            code: engine.code_versions.replace(Vec::new()).unwrap_or_default(),
        });
    }
}

impl WhatIf<'_> {
    pub(super) fn close_journal(
        &mut self,
        ending: WhatIfEnding,
    ) -> Result<RecordedWhatIf, Failure> {
        if !matches!(ending, WhatIfEnding::Exited(_) | WhatIfEnding::Signalled(_)) {
            // The run has its ending, so a full journal changes nothing now.
            let _ = self.happen(EventKind::Halt, &[]);
        }
        self.state.failure.take().map_or(Ok(()), Err)?;
        let missing = || Failure::System("no journal was kept".into());
        let mut journal = self.state.journal.take().ok_or_else(missing)?;
        journal.end_chunk(self.machine, None);
        Ok(RecordedWhatIf {
            ending,
            output: self.state.printed.summary(),
            first_tick: journal.first_tick,
            chunks: journal.chunks,
        })
    }
}
