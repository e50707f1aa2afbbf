//! What was compared where a divergence was noticed. A worker cannot log, so it sends this to its
//! client, which can.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use ttd_trace_format::{Position, Tick};

use super::Machine;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DivergenceDigests {
    noticed_at: Position,
    /// The open chunk's index in its image, and its ticks.
    chunk: Option<(usize, Range<Tick>)>,
    /// The record has this digest only at the end of a chunk.
    branches: Option<Compared>,
    /// The record has this digest only at an event, and at the end of a chunk.
    registers: Option<Compared>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Compared {
    replayed: u64,
    recorded: u64,
}

impl Machine {
    #[cold]
    pub(crate) fn divergence_digests(&mut self) -> Box<DivergenceDigests> {
        let noticed_at = self.position();
        let chunk = self.script.chunk().map(|(index, chunk)| (index, &chunk.summary));
        let ending = chunk.map(|(_, summary)| summary).filter(|it| it.end_tick == noticed_at.tick);
        let registers = self.event_here().map(|event| event.registers);
        let registers = registers.or(ending.and_then(|summary| Some(summary.end?.registers)));
        Box::new(DivergenceDigests {
            noticed_at,
            chunk: chunk.map(|(index, summary)| (index, summary.first_tick..summary.end_tick)),
            branches: ending.map(|summary| Compared {
                replayed: self.engine.branches().digest(),
                recorded: summary.branch_digest,
            }),
            registers: registers.map(|recorded| Compared {
                replayed: self.cpu.digest().into(),
                recorded: recorded.into(),
            }),
        })
    }
}

impl fmt::Display for DivergenceDigests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a divergence was noticed at {}", self.noticed_at)?;
        if let Some((index, Range { start, end })) = &self.chunk {
            write!(f, ", in chunk {index} (ticks {start}..{end})")?;
        }
        for (name, compared) in [("branch", &self.branches), ("register", &self.registers)] {
            if let Some(Compared { replayed, recorded }) = compared {
                write!(f, "; {name} digest {replayed:#x}, recorded {recorded:#x}")?;
            }
        }
        Ok(())
    }
}
