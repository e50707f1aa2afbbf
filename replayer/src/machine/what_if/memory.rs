//! Emulates the calls that change anonymous memory, for a what-if run.

use syscalls::Sysno;
use ttd_trace_format::{Address, Backing, Effect, Mapping, Protection, Role, Span};

use super::calls::error;
use super::{WhatIf, WhatIfEnding};

/// Above AddressSanitizer's shadow, and below all that a recorder or the kernel chooses.
pub const FIRST_FREE: Address = Address(0x2000_0000_0000);
/// For a program that had no heap at the flip.
const NEW_HEAP: Address = Address(0x2800_0000_0000);
/// A flipped branch can lead a program to ask for any amount, and to fill it.
const MOST_MEMORY: u64 = 1 << 30;

impl WhatIf<'_> {
    /// `None` if it is no such call.
    pub(super) fn change_memory(
        &mut self,
        call: Sysno,
        arguments: [u64; 6],
    ) -> Result<Option<i64>, WhatIfEnding> {
        let [address, length, third, flags, ..] = arguments;
        let (protection, flags) = (Protection(third as u8 & 7), flags as i32);
        let span = Span::new(Address(address), length.min(2 * MOST_MEMORY)).pages();
        let effect = match call {
            Sysno::brk => return self.grow_heap(Address(address)).map(Some),
            Sysno::mmap if flags & libc::MAP_ANONYMOUS != 0 => {
                let is_fixed = flags & libc::MAP_FIXED != 0;
                let span = if is_fixed { span } else { self.find_room(length)? };
                self.map_zeros(span, protection, Role::Plain)?;
                return Ok(Some(span.start.0 as i64));
            }
            Sysno::mremap if flags == libc::MREMAP_MAYMOVE => {
                let new = self.find_room(third)?;
                let kept = Span::new(span.start, span.length.min(new.length));
                self.map_zeros(new, Protection::READ_WRITE, Role::Plain)?;
                self.change(Effect::Move { span: kept, to: new.start })?;
                self.change(Effect::Unmap { span })?;
                return Ok(Some(new.start.0 as i64));
            }
            Sysno::munmap => Effect::Unmap { span },
            Sysno::mprotect => Effect::Protect { span, protection },
            Sysno::madvise if third as i32 == libc::MADV_DONTNEED => Effect::Discard { span },
            Sysno::madvise => return Ok(Some(0)),
            _ => return Ok(None),
        };
        if span.start.0 != address {
            return Ok(Some(error(libc::EINVAL)));
        }
        self.change(effect).map(|()| Some(0))
    }

    fn change(&mut self, effect: Effect<'_>) -> Result<(), WhatIfEnding> {
        Ok(self.machine.change_layout(&effect, self.outside)?)
    }

    fn map_zeros(
        &mut self,
        span: Span,
        protection: Protection,
        role: Role,
    ) -> Result<(), WhatIfEnding> {
        let mapping = Mapping { protection, backing: Backing::Zeros, role };
        self.change(Effect::Map { span, mapping })
    }

    fn charge(&mut self, length: u64) -> Result<(), WhatIfEnding> {
        self.memory_given = self.memory_given.saturating_add(length);
        match self.memory_given <= MOST_MEMORY {
            true => Ok(()),
            false => Err(WhatIfEnding::Inconclusive("a great deal of memory".into())),
        }
    }

    fn find_room(&mut self, length: u64) -> Result<Span, WhatIfEnding> {
        self.charge(length)?;
        let span = Span::new(self.free_memory, length).pages();
        self.free_memory = span.end();
        match self.machine.engine.space.mappings.within(span).next() {
            None => Ok(span),
            Some(_) => Err(WhatIfEnding::Inconclusive("a crowded address space".into())),
        }
    }

    /// The heap never shrinks, which no program can tell.
    fn grow_heap(&mut self, end: Address) -> Result<i64, WhatIfEnding> {
        let mappings = &self.machine.engine.space.mappings;
        let heap = mappings.iter().rfind(|(_, mapping)| mapping.role == Role::Heap);
        let heap = heap.map_or(Span::new(NEW_HEAP, 0), |(span, _)| span);
        if end < heap.start {
            return Ok(heap.end().0 as i64);
        }
        if end > heap.end() {
            self.charge(end - heap.end())?;
            let more = Span::between(heap.end(), end).pages();
            self.map_zeros(more, Protection::READ_WRITE, Role::Heap)?;
        }
        Ok(end.0 as i64)
    }
}
