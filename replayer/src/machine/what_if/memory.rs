//! Emulates the calls that change anonymous memory, for a what-if run.

use syscalls::Sysno;
use ttd_trace_format::{Address, Backing, Effect, Mapping, Protection, Role, Span};

use super::calls::error;
use super::{Next, WhatIf, inconclusive};

/// Above AddressSanitizer's shadow, and below all that a recorder or the kernel chooses.
const FIRST_FREE: Address = Address(0x2000_0000_0000);
/// For a program that never had a heap.
const NEW_HEAP: Address = Address(0x2800_0000_0000);
/// A changed program can ask for any amount, and fill it. This is beyond what the record gave.
const MOST_MEMORY: u64 = 1 << 30;
/// No mapping can be larger.
const ADDRESS_SPACE: u64 = 1 << 47;

/// What the run has been given that the recorded one was not.
#[derive(Default)]
pub(super) struct NewMemory {
    /// Of the addresses from [`FIRST_FREE`] on.
    addresses: u64,
    writable: u64,
}

fn zeros(span: Span, protection: Protection, role: Role) -> Effect<'static> {
    Effect::Map { span, mapping: Mapping { protection, backing: Backing::Zeros, role } }
}

impl WhatIf<'_> {
    pub(super) fn change_memory(&mut self, call: Sysno, arguments: [u64; 6]) -> Next<bool> {
        let [address, length, third, flags, ..] = arguments;
        let (protection, flags) = (Protection(third as u8 & 7), flags as i32);
        let span = Span::new(Address(address), length.min(ADDRESS_SPACE)).pages();
        let is_mapped = || self.machine.engine.space.mappings.gaps(span).is_empty();
        let (result, effects) = match call {
            Sysno::brk => self.grow_heap(Address(address))?,
            Sysno::mmap | Sysno::mremap if length.max(third) >= ADDRESS_SPACE => {
                (error(libc::ENOMEM), Vec::new())
            }
            // With the recorded addresses, the run stays comparable with the recorded one.
            Sysno::mmap => {
                if self.answer_as_recorded(call)?.is_some() {
                    return Ok(true);
                } else if flags & libc::MAP_ANONYMOUS == 0 {
                    return Err(inconclusive("a file that the recorded run did not map"));
                } else if length == 0 {
                    return self.answer(error(libc::EINVAL));
                }
                self.charge(if protection.writable() { length } else { 0 })?;
                let span = if flags & libc::MAP_FIXED != 0 { span } else { self.find_room(length) };
                (span.start.0 as i64, vec![zeros(span, protection, Role::Plain)])
            }
            Sysno::mremap | Sysno::munmap | Sysno::mprotect | Sysno::madvise
                if span.start.0 != address =>
            {
                (error(libc::EINVAL), Vec::new())
            }
            Sysno::mremap if span.is_empty() || !is_mapped() => (error(libc::EFAULT), Vec::new()),
            // It could not grow where it is.
            Sysno::mremap if flags == 0 && third > length => (error(libc::ENOMEM), Vec::new()),
            Sysno::mremap if flags == libc::MREMAP_MAYMOVE && third > 0 => {
                self.charge(third.saturating_sub(length))?;
                let new = self.find_room(third);
                let kept = Span::new(span.start, span.length.min(new.length));
                let moved = Effect::Move { span: kept, to: new.start };
                let mapped = zeros(new, Protection::READ_WRITE, Role::Plain);
                (new.start.0 as i64, vec![mapped, moved, Effect::Unmap { span }])
            }
            Sysno::munmap => (0, vec![Effect::Unmap { span }]),
            Sysno::mprotect => (0, vec![Effect::Protect { span, protection }]),
            Sysno::madvise if third as i32 == libc::MADV_DONTNEED => {
                (0, vec![Effect::Discard { span }])
            }
            Sysno::madvise => (0, Vec::new()),
            _ => return Ok(false),
        };
        self.finish_call(result, &effects).map(|()| true)
    }

    fn charge(&mut self, length: u64) -> Next {
        let given = &mut self.state.new_memory.writable;
        *given = given.saturating_add(length);
        if *given <= MOST_MEMORY { Ok(()) } else { Err(inconclusive("a great deal of memory")) }
    }

    /// A run that was itself a what-if run has mappings here already.
    fn find_room(&mut self, length: u64) -> Span {
        loop {
            let span = Span::new(FIRST_FREE + self.state.new_memory.addresses, length).pages();
            let taken = self.machine.engine.space.mappings.within(span).next_back();
            self.state.new_memory.addresses = taken.map_or(span, |it| it.0).end() - FIRST_FREE;
            if taken.is_none() {
                return span;
            }
        }
    }

    /// The heap never shrinks, but what is given back becomes zeros again, as `calloc` assumes.
    fn grow_heap(&mut self, end: Address) -> Next<(i64, Vec<Effect<'static>>)> {
        let mappings = &self.machine.engine.space.mappings;
        let heap = mappings.iter().rfind(|(_, mapping)| mapping.role == Role::Heap);
        let recorded_start = || {
            let first =
                self.record.answers(super::record::Topic::Call(Sysno::brk.id() as u32)).first();
            first.and_then(|answer| answer.call()).map_or(NEW_HEAP, |it| Address(it.1 as u64))
        };
        let heap = heap.map_or_else(|| Span::new(recorded_start(), 0), |(span, _)| span);
        if end < heap.start || end - heap.start >= ADDRESS_SPACE {
            return Ok((heap.end().0 as i64, Vec::new()));
        }
        let effect = if end > heap.end() {
            let more = Span::between(heap.end(), end).pages();
            if mappings.gaps(more) != [more] {
                return Ok((heap.end().0 as i64, Vec::new()));
            }
            self.charge(more.length)?;
            zeros(more, Protection::READ_WRITE, Role::Heap)
        } else {
            Effect::Discard { span: Span::between(end.page_end(), heap.end()) }
        };
        Ok((end.0 as i64, vec![effect]))
    }
}
