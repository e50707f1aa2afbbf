//! The conditional branches that a line of source was compiled into.

use iced_x86::{ConditionCode, FlowControl, Instruction};

use super::{FunctionListing, direct_target};
use crate::target::read_word;
use crate::{Address, FileAddress, Frame, LoadedModule, Program, SourceLocation, Target};

/// What the checks that a compiler adds call when they fail.
const FAILED_CHECKS: [&str; 6] = [
    "panic_const_",
    "panic_bounds_check",
    "panic_misaligned_pointer",
    "panic_null_pointer",
    "__stack_chk_fail",
    "__asan_report_",
];
/// How many instructions after a branch are searched for such a call.
const LONGEST_ARM: usize = 16;

impl Program {
    /// Those of a line in a frame's function, in order of address. Without a line, all that the
    /// function has.
    ///
    /// Some count only where the line has no better: those in a call that is inlined there, checks
    /// that the compiler added, and the test for NaN that goes with a comparison.
    pub fn branches_of_line(
        &self,
        thread: &dyn Target,
        frame: &Frame,
        line: Option<&SourceLocation>,
    ) -> Vec<Address> {
        let Some((loaded, here)) = self.module_at(frame.point.address) else { return Vec::new() };
        let Some(listing) = loaded.module.listing(here) else { return Vec::new() };
        let level =
            loaded.module.frames_at(here).len().saturating_sub(frame.point.inline_depth + 1);
        let rank = |(index, branch): (usize, &Instruction)| {
            let address =
                Some(FileAddress(branch.ip())).filter(|_| branch.is_jcc_short_or_near())?;
            let frames = loaded.module.frames_at(address);
            let at = frames.iter().rev().nth(level)?.location.as_ref();
            if line.is_some_and(|line| {
                at.is_none_or(|at| (&at.file, at.line) != (&line.file, line.line))
            }) {
                return None;
            }
            let arms = [Some(index + 1), listing.index_of(branch.near_branch_target())];
            let is_check = arms
                .into_iter()
                .flatten()
                .any(|arm| self.fails_check(thread, loaded, &listing, arm));
            let tests_parity =
                matches!(branch.condition_code(), ConditionCode::p | ConditionCode::np);
            Some((
                (is_check, frames.len() > level + 1, tests_parity),
                loaded.bias.to_runtime(address),
            ))
        };
        let ranked = Vec::from_iter(listing.instructions.iter().enumerate().filter_map(rank));
        let best = ranked.iter().map(|(rank, _)| *rank).min();
        ranked.into_iter().filter(|(rank, _)| Some(*rank) == best).map(|it| it.1).collect()
    }

    fn fails_check(
        &self,
        thread: &dyn Target,
        loaded: &LoadedModule,
        listing: &FunctionListing,
        mut index: usize,
    ) -> bool {
        let mut callee = None;
        for _ in 0..LONGEST_ARM {
            let Some(instruction) = listing.instructions.get(index) else { break };
            // Rust calls its library through a table of addresses.
            if instruction.is_ip_rel_memory_operand() {
                let slot = loaded.bias.to_runtime(FileAddress(instruction.memory_displacement64()));
                callee = read_word(thread, slot.0, 0).ok().map(Address);
            }
            let target = direct_target(instruction);
            match (instruction.flow_control(), target.and_then(|it| listing.index_of(it))) {
                (FlowControl::Next, _) => index += 1,
                (FlowControl::UnconditionalBranch, Some(next)) => index = next,
                (FlowControl::Call | FlowControl::IndirectCall, _) => {
                    let direct = target.map(|it| loaded.bias.to_runtime(FileAddress(it)));
                    let symbol = direct.or(callee).and_then(|it| self.symbol_at(it));
                    return symbol.is_some_and(|(symbol, _)| {
                        FAILED_CHECKS.iter().any(|name| symbol.name().contains(name))
                    });
                }
                _ => break,
            }
        }
        false
    }
}
