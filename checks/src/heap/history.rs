//! The blocks that some addresses lie in at one moment, and lay in before.

use serde::{Deserialize, Serialize};
use ttd_replayer::WorkerJob;
use ttd_replayer::machine::{Change, Failure, Happening, Machine, Outside};
use ttd_replayer::recording::Recording;
use ttd_replayer::session::{ProgressCallback, SessionError, SessionOptions};
use ttd_trace_format::{Address, Position};

use super::allocator::new_block;
use super::blocks::Block;
use super::error::{place_in, sized};
use crate::Moment;
use crate::follow::{Call, Checker, Course, DecodedPassage, Now, Treatment, follow};
use crate::routines::{AllocatorCall, Routine};

/// A block that an address is in, or was in.
pub struct PointedBlock {
    /// `8 bytes into a 24-byte block`.
    pub text: String,
    pub size: u64,
    pub offset: u64,
    pub allocated: Moment,
    pub freed: Option<Moment>,
    /// It was freed by being moved to a larger or a smaller one.
    pub was_moved: bool,
}

/// For each address, the last block to hold it and then the one before. It takes a replay up to the position.
pub fn blocks_at(
    recording: &Recording,
    position: Position,
    addresses: &[Address],
    on_progress: ProgressCallback,
) -> Result<Vec<Vec<PointedBlock>>, SessionError> {
    let (course, mut replay) = Course::to(recording, position.image, &SessionOptions::default())?;
    replay.on_progress(Some(on_progress));
    let job =
        HistoryJob { course: course.until(position.tick), position, addresses: addresses.into() };
    let describe = |Holders { address, blocks }| {
        let blocks = blocks.into_iter().rev().map(|block: Block| PointedBlock {
            text: format!("{} {}", place_in(&block, address), sized(block.size)),
            size: block.size,
            offset: address - block.start,
            allocated: block.allocated,
            freed: block.freed,
            was_moved: block.was_moved,
        });
        blocks.collect()
    };
    Ok(replay.run_in_worker(&job)?.into_iter().map(describe).collect())
}

#[derive(Serialize, Deserialize)]
pub struct HistoryJob {
    course: Course,
    position: Position,
    addresses: Vec<Address>,
}

/// The last two blocks to hold an address, the older first.
#[derive(Serialize, Deserialize)]
pub struct Holders {
    address: u64,
    blocks: Vec<Block>,
}

impl WorkerJob for HistoryJob {
    const NAME: &str = "follow the heap's blocks";
    type Answer = Vec<Holders>;

    fn run(
        &self,
        machine: &mut Machine,
        outside: &mut dyn Outside,
    ) -> Result<Vec<Holders>, Failure> {
        let all = self.addresses.iter().map(|it| Holders { address: it.0, blocks: Vec::new() });
        let mut history = History { until: self.position, all: all.collect() };
        follow(&self.course, &mut history, machine, outside)?;
        Ok(history.all)
    }
}

impl Holders {
    fn live_at(&mut self, start: u64) -> Option<&mut Block> {
        self.blocks.last_mut().filter(|block| block.start == start && block.freed.is_none())
    }

    fn free(&mut self, call: &Call<'_>, was_moved: bool) {
        if let Some(block) = self.live_at(call.arguments[0]) {
            (block.freed, block.was_moved) = (Some(call.moment), was_moved);
        }
    }

    /// The address just past a block's end is that block's, unless another holds it.
    fn offer(&mut self, block: Block) {
        let offset = self.address.wrapping_sub(block.start);
        let is_past = |it: &Block| self.address - it.start >= it.size;
        let is_held = self.blocks.last().is_some_and(|it| it.freed.is_none() && !is_past(it));
        if offset < block.size || offset == block.size && !is_held {
            self.blocks.pop_if(|last| is_past(last));
            self.blocks.drain(..self.blocks.len().saturating_sub(1));
            self.blocks.push(block);
        }
    }
}

struct History {
    until: Position,
    all: Vec<Holders>,
}

impl History {
    /// The replay runs on to the end of the position's tick, and a little further.
    fn is_over(&self, position: Position) -> bool {
        position.image == self.until.image && position >= self.until
    }
}

impl Checker for History {
    type Code = ();
    const READS_INSTRUCTIONS: bool = false;

    fn compile(&mut self, _: &DecodedPassage) {}

    fn run(&mut self, (): &(), _: &[u64], _: &Now) {}

    fn enter(&mut self, call: &Call<'_>, _: &Machine, _: &Now) -> Treatment {
        let Routine::Allocator(what) = call.routine else { return Treatment::Ignore };
        if what == AllocatorCall::Free && !self.is_over(call.moment.position) {
            self.all.iter_mut().for_each(|holders| holders.free(call, false));
        }
        Treatment::HideAndStop
    }

    fn leave(&mut self, call: &Call<'_>, result: Option<u64>, now: &Now) {
        // A return begins a tick.
        let returned = now.at(Address(0)).position;
        let (Routine::Allocator(what), Some(result), false) =
            (call.routine, result, self.is_over(returned))
        else {
            return;
        };
        let Some(block) = new_block(what, call, result, now) else { return };
        let is_resize = matches!(what, AllocatorCall::Resize { .. });
        for holders in &mut self.all {
            match holders.live_at(call.arguments[0]).filter(|_| is_resize) {
                Some(old) if old.start == block.start => {
                    old.size = block.size;
                    continue;
                }
                Some(_) if block.start != 0 || block.size == 0 => {
                    holders.free(call, block.start != 0)
                }
                _ => {}
            }
            if block.start != 0 {
                holders.offer(block);
            }
        }
    }

    /// What the program maps for itself is no block, whatever was there before.
    fn before_event(
        &mut self,
        happening: &Happening,
        open: Option<&Call<'_>>,
        machine: &mut Machine,
        _: &Now,
    ) {
        if open.is_some() || self.is_over(machine.position()) {
            return;
        }
        for holders in &mut self.all {
            let is_mapped = |change: &Change| matches!(change, Change::Renew(span) if span.contains(Address(holders.address)));
            if happening.changes.iter().any(is_mapped) {
                holders.blocks.retain(|block| block.freed.is_none());
            }
        }
    }

    fn after_event(&mut self, _: &Happening, _: &Machine) {}

    fn forked(&mut self, _: &Machine) {}
}
