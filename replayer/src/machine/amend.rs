//! Replay of a record whose inputs were changed on purpose, as when a secret is overwritten.
//!
//! The path must be the recorded one all the same. But bytes of the input linger in registers, and
//! the record holds digests of those, so a machine that is amending reports the new ones in place
//! of a divergence. Its client judges them.

use serde::{Deserialize, Serialize};
use ttd_engine::reg;
use ttd_trace_format::{Address, Tick};

use super::{Failure, Machine, Outside, Pause};

/// The most in one answer.
const BATCH: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Amendment {
    /// The registers before the event at `tick`, with what a system call would take from them.
    Event { tick: Tick, registers: u32, number: u64, arguments: [u64; 6] },
    /// The registers at the end of the chunk that ends at `tick`.
    ChunkEnd { tick: Tick, registers: u32 },
    /// The digest of what the event at `tick` wrote from `start`.
    Output { tick: Tick, start: Address, digest: u32 },
}

impl Amendment {
    pub fn tick(self) -> Tick {
        let (Self::Event { tick, .. } | Self::ChunkEnd { tick, .. } | Self::Output { tick, .. }) =
            self;
        tick
    }
}

impl Machine {
    /// Runs towards `limit`, amending. Returns what it found, and whether it has got there.
    pub fn run_amending(
        &mut self,
        limit: Tick,
        outside: &mut dyn Outside,
    ) -> Result<(Vec<Amendment>, bool), Failure> {
        self.amendments = Some(Vec::new());
        let mut has_arrived = false;
        while !has_arrived && self.amendments.as_ref().is_some_and(|found| found.len() < BATCH) {
            match self.run(limit)? {
                Pause::Event => _ = self.step(outside)?,
                Pause::Probe => {}
                Pause::Limit | Pause::End => has_arrived = true,
            }
        }
        Ok((self.amendments.take().unwrap_or_default(), has_arrived))
    }

    /// Something is not as recorded. Unless it is amending, that is a divergence.
    #[cold]
    pub(super) fn differs(&mut self, amendment: Amendment) -> Result<(), Failure> {
        match (&mut self.amendments, amendment) {
            (Some(found), _) => {
                found.push(amendment);
                Ok(())
            }
            (None, Amendment::Output { .. }) => {
                Err(self.diverged("its output differs from the recorded digest"))
            }
            (None, _) => Err(self.diverged("the registers differ from the recorded ones")),
        }
    }

    pub(super) fn registers_at_event(&self) -> Amendment {
        Amendment::Event {
            tick: self.engine.tick(),
            registers: self.cpu.digest(),
            number: self.cpu.general[reg::RAX],
            arguments: self.cpu.syscall_arguments(),
        }
    }
}
