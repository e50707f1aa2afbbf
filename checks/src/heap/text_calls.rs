//! The C library's functions on strings and memory, judged by the bytes that they must look at.

use ttd_engine::reg;

use super::HeapChecker;
use super::error::{Actor, Use};
use super::shadow::Shadow;
use crate::follow::{Call, Now};
use crate::routines::{Sought, TextCall};
use crate::text_ranges::{Characters, LONGEST_RANGE, looked_at, scanned};

/// A longer write is not looked at for the return addresses that it may hit.
const LONGEST_ON_STACK: u64 = 1 << 20;
/// How far above the stack pointer a write is taken to be on the stack.
const DEEPEST_STACK: u64 = 8 << 20;

/// A pointer's value and its tag.
type Pointer = (u64, u64);

impl HeapChecker {
    /// Writes a range: with a copy of another, or else with bytes that are known.
    pub(super) fn write_range(
        &mut self,
        to: Pointer,
        from: Option<Pointer>,
        length: u64,
        actor: Actor<'_>,
    ) {
        let from = from.filter(|&from| self.check_range(from, length, false, actor));
        let is_allowed = self.check_range(to, length, true, actor);
        let length = length.min(if is_allowed { LONGEST_RANGE } else { LONGEST_ON_STACK });
        let is_on_stack = to.1 == 0
            && to.0.wrapping_sub(self.thread.stack_pointer.saturating_sub(LONGEST_ON_STACK))
                < DEEPEST_STACK;
        let guards = if is_on_stack && length > 0 {
            self.guards_in(to.0, length.min(LONGEST_ON_STACK))
        } else {
            Vec::new()
        };
        match from.filter(|_| is_allowed && length < LONGEST_RANGE) {
            Some(from) => self.memory.copy(to.0, from.0, length),
            None => self.memory.forget(to.0, length),
        }
        guards
            .into_iter()
            .for_each(|(address, tag)| self.note_overwritten_guard(address, tag, false, actor));
    }

    /// Returns the tag of the result, if that is not null.
    pub(super) fn enter_text_call(
        &mut self,
        what: TextCall,
        unit: u8,
        call: &Call<'_>,
        now: &Now,
    ) -> u64 {
        let shadows = [reg::RDI, reg::RSI, reg::RDX].map(|register| self.thread.lanes[register]);
        let [first, second, third]: [Pointer; 3] =
            std::array::from_fn(|index| (call.arguments[index], shadows[index].tag));
        let (actor, width) = (call.actor(now), u64::from(unit));
        let bound = |is_bounded: bool, given: u64| {
            if is_bounded { given.min(LONGEST_RANGE) } else { LONGEST_RANGE }
        };
        let characters = |pointer: Pointer| Characters::at(pointer.0, unit);
        let with_zero = |pointer, most| width * looked_at(characters(pointer), most, |it| it == 0);
        let length_of = |index: usize| call.arguments[index].min(LONGEST_RANGE) * width;
        let is_unwritten = |shadow: &Shadow| shadow.unwritten & 0xff != 0;
        let pointers = match what {
            TextCall::CopyMemory | TextCall::Compare { is_bounded: true, .. } if third.0 == 0 => 0,
            TextCall::CopyMemory
            | TextCall::CopyString { .. }
            | TextCall::Append { .. }
            | TextCall::Compare { .. } => 2,
            _ => 1,
        };
        let counted =
            matches!(what, TextCall::CopyMemory | TextCall::SetMemory { length: 2 }).then_some(2);
        if let Some(index) =
            (0..pointers).chain(counted).find(|&index| is_unwritten(&shadows[index]))
        {
            self.report_use(Use::Argument(index as u8 + 1), actor);
        }
        match what {
            TextCall::CopyMemory => self.write_range(first, Some(second), length_of(2), actor),
            TextCall::SetMemory { length } => {
                self.write_range(first, None, length_of(length.into()), actor)
            }
            TextCall::Length { is_bounded } => {
                self.check_contents(first, with_zero(first, bound(is_bounded, second.0)), actor);
                return 0;
            }
            TextCall::CopyString { is_bounded } => {
                let length = with_zero(second, bound(is_bounded, third.0));
                self.check_contents(second, length, actor);
                self.write_range(
                    first,
                    None,
                    if is_bounded { length_of(2) } else { length },
                    actor,
                );
            }
            TextCall::Append { is_bounded } => {
                let (old, most) = (with_zero(first, LONGEST_RANGE), bound(is_bounded, third.0));
                let added =
                    characters(second).take(most as usize).take_while(|&it| it != 0).count() as u64;
                self.check_contents(first, old, actor);
                self.check_contents(second, with_zero(second, most), actor);
                self.write_range(
                    (first.0 + old - width, first.1),
                    None,
                    (added + 1) * width,
                    actor,
                );
            }
            TextCall::Compare { is_bounded, ends_at_zero, ignores_case } => {
                let plain = |it: u32| {
                    if ignores_case { (it as u8).to_ascii_lowercase().into() } else { it }
                };
                let pairs = characters(first).zip(characters(second));
                let count = looked_at(pairs, bound(is_bounded, third.0), |(one, other)| {
                    plain(one) != plain(other) || ends_at_zero && one == 0
                });
                [first, second]
                    .into_iter()
                    .for_each(|pointer| self.check_contents(pointer, count * width, actor));
                return 0;
            }
            TextCall::Find { is_bounded, ends_at_zero } => {
                let wanted = if unit == 1 { second.0 as u8 as u32 } else { second.0 as u32 };
                let count = looked_at(characters(first), bound(is_bounded, third.0), |it| {
                    it == wanted || ends_at_zero && it == 0
                });
                self.check_contents(first, count * width, actor);
            }
            TextCall::FindLast { is_bounded: false } => {
                self.check_contents(first, with_zero(first, LONGEST_RANGE), actor)
            }
            TextCall::FindLast { is_bounded: true } => {
                _ = self.check_range(first, length_of(2), false, actor)
            }
            TextCall::Scan(sought) => {
                self.check_contents(second, with_zero(second, LONGEST_RANGE), actor);
                self.check_contents(first, scanned(sought, first.0, second.0), actor);
                if matches!(
                    sought,
                    Sought::OtherCharacter | Sought::Character { gives_pointer: false }
                ) {
                    return 0;
                }
            }
            TextCall::FindMemory => {
                self.check_range(first, length_of(1), false, actor);
                self.check_range(third, length_of(3), false, actor);
            }
        }
        first.1
    }
}
