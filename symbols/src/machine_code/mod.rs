//! What a function's instructions show and its debug info leaves out: who calls it, how it is left,
//! and which registers carry values in and out.

mod callers;
mod exits;
mod line_branches;
mod register_use;

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, OpKind};
use rustc_hash::FxHashSet;

use crate::{FileAddress, Module};
pub use callers::CallerIndex;
pub use exits::{ExitKind, FunctionExit};
pub use register_use::{Carried, RegisterSet, only_returns, reads_and_writes, register_of};

/// One function's instructions, in order of address.
pub struct FunctionListing {
    pub instructions: Vec<Instruction>,
    pub entry: u64,
    ranges: Vec<Range<FileAddress>>,
    jump_targets: FxHashSet<u64>,
}

/// Where a direct jump or call goes.
fn direct_target(instruction: &Instruction) -> Option<u64> {
    (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch64())
}

fn is_call(instruction: &Instruction) -> bool {
    matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
}

fn falls_through(instruction: &Instruction) -> bool {
    let flow = instruction.flow_control();
    is_call(instruction) || matches!(flow, FlowControl::Next | FlowControl::ConditionalBranch)
}

impl Module {
    fn decode(&self, code: Range<FileAddress>) -> impl Iterator<Item = Instruction> {
        let bytes = self.bytes_at(code.start).unwrap_or_default();
        let length = bytes.len().min(code.end.0.saturating_sub(code.start.0) as usize);
        Decoder::with_ip(64, &bytes[..length], code.start.0, DecoderOptions::NONE).into_iter()
    }

    /// The real function around an address.
    pub(crate) fn listing(&self, address: FileAddress) -> Option<FunctionListing> {
        let function = self.function_at(address)?;
        let mut ranges = function.ranges;
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|later, earlier| later.start < earlier.end);
        let instructions = Vec::from_iter(ranges.iter().flat_map(|it| self.decode(it.clone())));
        let jumps = instructions.iter().filter(|it| !is_call(it));
        let jump_targets = jumps.filter_map(direct_target).collect();
        Some(FunctionListing { instructions, entry: function.entry.0, ranges, jump_targets })
    }
}

impl FunctionListing {
    pub fn index_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, Instruction::ip).ok()
    }

    /// The instruction whose bytes include an address.
    pub fn index_around(&self, address: u64) -> Option<usize> {
        self.instructions.partition_point(|it| it.ip() <= address).checked_sub(1)
    }

    /// The instructions from one on that can be reached in no other way, up to and including the
    /// first call or unconditional jump.
    pub fn straight_from(&self, first: usize) -> &[Instruction] {
        let rest = self.instructions.get(first..).unwrap_or_default();
        let is_join =
            |it: &Instruction| it.ip() != self.entry && self.jump_targets.contains(&it.ip());
        let rest = &rest[..rest.iter().position(is_join).unwrap_or(rest.len())];
        let last = rest.iter().position(|it| is_call(it) || !falls_through(it));
        &rest[..last.map_or(rest.len(), |last| last + 1)]
    }

    /// The instructions that always run just before one, back to the latest branch or join.
    fn straight_before(&self, end: usize) -> &[Instruction] {
        let ends_block = |it: &Instruction| {
            it.flow_control() != FlowControl::Next || self.jump_targets.contains(&it.next_ip())
        };
        let first = self.instructions[..end].iter().rposition(ends_block);
        &self.instructions[first.map_or(0, |index| index + 1)..end]
    }

    /// By index, whether control can get to an instruction from one of `starts` without running
    /// one that `stops` it. An indirect jump may go to any code that nothing else leads to.
    pub fn reachable(&self, starts: &[usize], stops: impl Fn(&Instruction) -> bool) -> Vec<bool> {
        let mut reached = vec![false; self.instructions.len()];
        let (mut pending, mut has_jumped_indirectly) = (starts.to_vec(), false);
        while let Some(index) = pending.pop() {
            let Some(instruction) = self.instructions.get(index) else { continue };
            if std::mem::replace(&mut reached[index], true) || stops(instruction) {
                continue;
            }
            pending.extend(falls_through(instruction).then_some(index + 1));
            let target = direct_target(instruction).filter(|_| !is_call(instruction));
            pending.extend(target.and_then(|target| self.index_of(target)));
            if instruction.flow_control() == FlowControl::IndirectBranch
                && !std::mem::replace(&mut has_jumped_indirectly, true)
            {
                pending.extend((1..self.instructions.len()).filter(|&index| {
                    let (before, it) = (&self.instructions[index - 1], &self.instructions[index]);
                    !falls_through(before) && !self.jump_targets.contains(&it.ip())
                }));
            }
        }
        reached
    }
}
