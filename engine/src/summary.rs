//! What a stretch of replay ran and wrote, so that a later search can skip it.
//!
//! Translated code sets a byte for each stretch of straight code that it runs. Writes to fixed
//! addresses follow from those. Every other write sets a byte in a map of 8-byte granules, indexed
//! by address bits 3 to 26. A summary may claim too much, never too little.
#![allow(unsafe_code)]

use rustc_hash::FxHashSet;
use ttd_trace_format::{Address, Span};

use crate::host::{self, Errno};
use crate::layout::{EngineMemory, MARKS, STUBS, WRITTEN, WRITTEN_LENGTH, span};
use crate::translate::Translation;

const GRANULE: u64 = 8;
const GRANULES: u64 = WRITTEN_LENGTH as u64;
/// A write of 64 bytes at the end of the map marks this far beyond it.
const OVERHANG: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FootprintBuffers {
    /// The code that ran.
    pub code: Vec<Span>,
    /// Writes known by their exact addresses.
    pub writes: Vec<Span>,
    /// Sorted runs of granules in which other writes began, as first and last.
    pub granules: Vec<(u32, u32)>,
}

impl FootprintBuffers {
    /// The runs of granules that a write to `span` can have marked.
    pub fn granules_of(span: Span) -> impl Iterator<Item = (u32, u32)> {
        // A write that begins in one granule may end in the next.
        let first = span.start.0.saturating_sub(GRANULE - 1) / GRANULE;
        let count =
            (span.end().0.saturating_sub(1) / GRANULE).saturating_sub(first).min(GRANULES - 1);
        let (first, last) = (first % GRANULES, first % GRANULES + count);
        let wrapped = last.checked_sub(GRANULES).map(|last| (0, last as u32));
        std::iter::once((first as u32, last.min(GRANULES - 1) as u32)).chain(wrapped)
    }
}

/// Whether translated code can work out the address of a thread-local variable by itself.
pub(crate) fn can_read_fs_base() -> bool {
    const HWCAP2_FSGSBASE: u64 = 2;
    // SAFETY: the call only reads.
    unsafe { libc::getauxval(libc::AT_HWCAP2) & HWCAP2_FSGSBASE != 0 }
}

#[derive(Default)]
pub(crate) struct Summariser {
    stretches: Vec<Span>,
    fixed_writes: Vec<(u32, Span)>,
    /// Instructions that an event stood in for.
    replayed: FxHashSet<Address>,
    gathered: FootprintBuffers,
}

impl Summariser {
    pub fn map_memory() -> Result<(), Errno> {
        let map = span(WRITTEN, STUBS);
        // SAFETY: the range is the engine's, and only this module uses it.
        unsafe {
            host::protect(map, libc::PROT_READ | libc::PROT_WRITE)?;
            // Spares the map the copying that follows each checkpoint. It is empty at those times.
            let _ = host::advise(map, libc::MADV_WIPEONFORK);
        }
        Ok(())
    }

    pub fn add(&mut self, translation: &Translation) {
        self.stretches.extend_from_slice(&translation.stretches);
        self.fixed_writes.extend_from_slice(&translation.fixed_writes);
    }

    pub fn note_write(&mut self, region: &mut EngineMemory, span: Span) {
        for (first, last) in FootprintBuffers::granules_of(span) {
            region.bytes(WRITTEN + first, (last - first) as usize + 1).fill(1);
        }
    }

    pub fn note_replaced(&mut self, span: Span) {
        self.gathered.writes.push(span);
    }

    pub fn note_executed(&mut self, pc: Address) {
        self.replayed.insert(pc);
    }

    fn gather_marks(&mut self, region: &mut EngineMemory) {
        let marks = region.bytes(MARKS, self.stretches.len());
        let ran = self.stretches.iter().zip(&*marks).filter(|(_, mark)| **mark != 0);
        self.gathered.code.extend(ran.map(|(stretch, _)| *stretch));
        let made = self.fixed_writes.iter().filter(|(mark, _)| marks[(mark - MARKS) as usize] != 0);
        self.gathered.writes.extend(made.map(|(_, span)| *span));
        marks.fill(0);
    }

    /// Call before the cache is flushed.
    pub fn forget_translations(&mut self, region: &mut EngineMemory) {
        self.gather_marks(region);
        self.stretches.clear();
        self.fixed_writes.clear();
    }

    pub fn take(&mut self, region: &mut EngineMemory) -> FootprintBuffers {
        self.gather_marks(region);
        self.gathered.code.extend(self.replayed.drain().map(|pc| Span::new(pc, 1)));
        let map = region.bytes(WRITTEN, GRANULES as usize + OVERHANG);
        let (map, overhang) = map.split_at_mut(GRANULES as usize);
        for (granule, mark) in map.iter_mut().zip(overhang) {
            if *mark != 0 {
                *granule = std::mem::take(mark);
            }
        }
        let runs = &mut self.gathered.granules;
        for (index, line) in map.as_chunks_mut::<64>().0.iter_mut().enumerate() {
            if line.as_chunks::<16>().0.iter().fold(0, |any, part| any | u128::from_ne_bytes(*part))
                == 0
            {
                continue;
            }
            let mut bits = crate::log::pack(line);
            line.fill(0);
            while bits != 0 {
                let skipped = bits.trailing_zeros();
                let length = (bits >> skipped).trailing_ones();
                bits &= !(u64::MAX >> (64 - length) << skipped);
                let first = index as u32 * 64 + skipped;
                match runs.last_mut() {
                    Some(run) if run.1 + 1 == first => run.1 += length,
                    _ => runs.push((first, first + length - 1)),
                }
            }
        }
        std::mem::take(&mut self.gathered)
    }
}
