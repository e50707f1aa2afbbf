//! Evidence against a condition that lacks a term, and so lets its statement run when it should not.
//!
//! No small change to such a condition mends the run, but one that makes the statement harmless does.
//! If no passing run executes the statement, nothing tells that change from leaving it out.

use std::ops::Range;

use ttd_replayer::flow::BlockExit;
use ttd_trace_format::{Address, Position};

use super::candidates::ExecutedInstruction;
use crate::paths::executed_code::ExecutedCode;
use crate::suspects::evidence::Sign;
use crate::suspects::gatherer::Gatherer;
use crate::suspects::mutation::Code;
use crate::suspects::reason::Reason;

/// The condition gets twice the odds of its statement.
const LEAD: f64 = std::f64::consts::LN_2;

/// The code that is left out if a branch that was not taken is taken. It is straight, with no `else`.
fn skipped_code(code: &ExecutedCode, flip: Position) -> Option<Range<Address>> {
    let branch = code.blocks.iter().find(|it| it.block.last == flip.pc)?;
    let [not_taken, _] = code.ways_of(flip.pc)?;
    let was_not_taken = not_taken.last == flip.tick || not_taken.sample.contains(&flip.tick);
    let join = Code(&code.binaries[branch.binary]).at(flip.pc)?.branch_target();
    let next = code.blocks.iter().find(|it| it.block.start == branch.block.end)?.block;
    let falls_into_join = next.last >= join || next.end == join && next.exit == BlockExit::Onward;
    (was_not_taken && next.start < join && falls_into_join).then_some(next.start..join)
}

impl Gatherer<'_> {
    /// It comes after all other evidence, since its strength is what the condition lacks to lead.
    pub(super) fn note_weak_conditions(
        &mut self,
        code: &ExecutedCode,
        instructions: &[Vec<ExecutedInstruction<'_>>],
    ) {
        for (&condition, flips) in &self.flips {
            for skipped in flips.iter().filter_map(|&flip| skipped_code(code, flip)) {
                let is_skipped = |line: &usize| {
                    instructions[*line].iter().any(|it| skipped.contains(&it.address))
                };
                let [statement] = Vec::from_iter((0..instructions.len()).filter(is_skipped))[..]
                else {
                    continue;
                };
                let [first, second] = [condition, statement].map(|line| &self.lines[line]);
                if second.has(Sign::Exclusive) && !first.has(Sign::Exclusive) {
                    let lack = second.total() + LEAD - first.total();
                    let reason = Reason::LetsRun(self.place(statement));
                    self.lines[condition].add(Sign::WeakCondition, lack, Some(reason));
                }
            }
        }
    }
}
