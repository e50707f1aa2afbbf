//! The stack. A new frame is unwritten, and its return address and canary are *guards*.
//!
//! A guard may be overwritten for good reasons, as after a `longjmp`. So the write is only noted, and
//! is an error if the function then returns there, or the program dies.

use super::HeapChecker;
use super::error::{Actor, HeapError};
use super::shadow::Shadow;
use crate::code_map::CodeOwner;

/// No block has this index. The high half is 0 for a guard that is whole, and else says which write hit it.
pub const GUARD_TAG: u64 = u32::MAX as u64;
/// A function may use so much below the stack pointer without moving it.
pub const RED_ZONE: u64 = 128;
/// The red zone, and above it the registers that a function saves.
pub const FRESH_BELOW_CALL: u64 = RED_ZONE + 56;
/// Anything more is a move to another stack.
const LARGEST_FRAME: u64 = 8 << 20;
const REMEMBERED_WRITES: usize = 256;
/// How far up the stack to look for a guard when the program dies.
const SEARCHED_STACK: u64 = 64 << 10;

impl HeapChecker {
    pub(super) fn push_frame(&mut self, stack_pointer: u64) {
        let slot = stack_pointer.wrapping_sub(8);
        self.memory.store(slot, 8, Shadow { unwritten: 0, tag: GUARD_TAG });
        self.memory.fill(slot.wrapping_sub(FRESH_BELOW_CALL), FRESH_BELOW_CALL, Shadow::UNWRITTEN);
    }

    pub(super) fn pop_frame(&mut self, stack_pointer: u64) {
        let slot = self.memory.word(stack_pointer);
        let tag = slot.get().tag;
        slot.set(Shadow::PLAIN);
        if tag != GUARD_TAG && tag as u32 == GUARD_TAG as u32 {
            self.report_guard(tag, true);
        }
    }

    /// What was in the red zone is in the frame now, and stays as it is.
    pub(super) fn extend_frame(&mut self, stack_pointer: u64, length: u64) {
        if length <= LARGEST_FRAME {
            self.memory.fill(
                stack_pointer.wrapping_sub(length + RED_ZONE),
                length,
                Shadow::UNWRITTEN,
            );
        }
    }

    /// `old` is the tag that the word had. The unwinder sets whole return addresses on purpose.
    #[cold]
    pub(super) fn note_overwritten_guard(
        &mut self,
        address: u64,
        old: u64,
        is_whole: bool,
        actor: Actor<'_>,
    ) {
        let tag = match old {
            GUARD_TAG
                if actor.owner != CodeOwner::Program
                    && actor.name.is_empty()
                    && address.is_multiple_of(8)
                    && is_whole =>
            {
                return;
            }
            GUARD_TAG => {
                self.guard_write_count += 1;
                let error = HeapError::overwritten_guard(actor);
                self.guard_writes.push_back(error);
                self.guard_writes
                    .drain(..self.guard_writes.len().saturating_sub(REMEMBERED_WRITES));
                u64::from(self.guard_write_count) << 32 | GUARD_TAG
            }
            _ => old,
        };
        let word = self.memory.word(address);
        word.set(Shadow { tag, ..word.get() });
    }

    /// The guards in a range, each with its address.
    pub(super) fn guards_in(&mut self, start: u64, length: u64) -> Vec<(u64, u64)> {
        let addresses = (start & !7..start.saturating_add(length)).step_by(8);
        let tags = addresses.map(|address| (address, self.memory.word(address).get().tag));
        tags.filter(|(_, tag)| *tag as u32 == GUARD_TAG as u32).collect()
    }

    #[cold]
    fn report_guard(&mut self, tag: u64, is_return_address: bool) {
        let age = self.guard_write_count.wrapping_sub((tag >> 32) as u32) as usize;
        if let Some(error) = self.guard_writes.iter().rev().nth(age).cloned() {
            self.report(error.of_guard(is_return_address));
        }
    }

    /// For a thread that is about to die, with its frames still on the stack.
    pub(super) fn report_smashed_stack(&mut self, stack_pointer: u64) {
        let guards = self.guards_in(stack_pointer, SEARCHED_STACK);
        if let Some(&(_, tag)) = guards.iter().find(|(_, tag)| *tag != GUARD_TAG) {
            self.report_guard(tag, false);
        }
    }
}
