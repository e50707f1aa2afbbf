//! A few copies of a run's flow, evenly spread, so that the whole call stack at any position is
//! known without decoding the run from its start.

use ttd_replayer::flow::Flow;
use ttd_replayer::recording::Recording;
use ttd_trace_format::Position;

use crate::Error;

const MOST: usize = 16;
const LEAST_TICKS_APART: u64 = 1 << 24;

#[derive(Default)]
pub struct FlowCopies {
    flows: Vec<Flow>,
    /// How often every other one has been dropped.
    thinnings: u32,
    ticks_since: u64,
}

impl FlowCopies {
    pub fn offer(&mut self, flow: &Flow, ticks_since_last_offer: u64) {
        self.ticks_since += ticks_since_last_offer;
        if self.ticks_since >> self.thinnings < LEAST_TICKS_APART {
            return;
        }
        self.ticks_since = 0;
        self.flows.push(flow.clone());
        if self.flows.len() == MOST {
            self.flows = std::mem::take(&mut self.flows).into_iter().skip(1).step_by(2).collect();
            self.thinnings += 1;
        }
    }

    /// In the block that holds the position.
    pub fn flow_at(&self, recording: &Recording, position: Position) -> Result<Flow, Error> {
        let is_before = |flow: &&Flow| {
            flow.position().image == position.image && flow.position().tick < position.tick
        };
        let mut flow = match self.flows.iter().rfind(is_before) {
            Some(flow) => flow.clone(),
            None => Flow::open(recording, position.image)?,
        };
        flow.advance_to(position)?;
        Ok(flow)
    }
}
