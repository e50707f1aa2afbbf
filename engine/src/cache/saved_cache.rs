//! Leaves the cache to a later image of the same program, which most likely maps the same files at
//! the same addresses.
//!
//! Only translations of unchanged files are left, and none jumps straight out of its mapping. Each
//! file's are then *dormant*: nothing leads to them until the later image has mapped those very contents
//! there, and they are retired if it maps any other code. Landing pads hold the numbers of targets,
//! which are each image's own, so a pad is rewritten when the later image first misses it.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileExt;

use ttd_trace_format::{Address, PAGE_SIZE, Span};

use super::table::MappedTable;
use super::{Cache, NO_BLOCK};
use crate::host;
use crate::layout::EngineMemory;

/// Tells what a file holds from all else that any file of the run holds.
pub type FileDigest = [u8; 32];

/// The translations of any more files than this are retired.
const MOST_SOURCES: usize = 256;

/// Code that is just as its file has it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct UnchangedCode {
    pub span: Span,
    pub contents: FileDigest,
    /// Where the start of the file would be.
    pub base: Address,
}

/// How many blocks and links an earlier pruning has passed, for as long as these sources last.
#[derive(Default)]
pub(super) struct PruneProgress {
    sources: Vec<UnchangedCode>,
    counts: (usize, usize),
}

/// A saved cache's file has this, and then each piece from the start of a page.
#[derive(Clone, Copy, Default)]
struct SavedCacheHeader {
    /// Of the sources, three arenas and six tables.
    lengths: [u64; 10],
    state: u64,
}

fn offsets(lengths: &[u64; 10]) -> [u64; 11] {
    let mut offsets = [PAGE_SIZE; 11];
    for (index, length) in lengths.iter().enumerate() {
        offsets[index + 1] = offsets[index] + length.next_multiple_of(PAGE_SIZE);
    }
    offsets
}

fn span_of<T>(items: &[T]) -> Span {
    Span::new(Address(items.as_ptr() as u64), size_of_val(items) as u64)
}

/// Not through a slice, since the items have padding.
fn write_memory(file: &File, mut memory: Span, mut offset: u64) -> io::Result<()> {
    while !memory.is_empty() {
        let arguments = [file.as_raw_fd() as u64, memory.start.0, memory.length, offset];
        // SAFETY: the call only reads memory.
        let written = unsafe { host::syscall(libc::SYS_pwrite64, arguments) }?;
        (memory, offset) = (Span::between(memory.start + written, memory.end()), offset + written);
    }
    Ok(())
}

impl Cache {
    #[inline]
    pub(super) fn is_dormant(&self, pc: Address) -> bool {
        self.dormant.iter().any(|source| source.span.contains(pc))
    }

    /// The caller must retire each, unless it is mapped.
    pub fn take_dormant(&mut self, is_taken: impl Fn(Span) -> bool) -> Vec<UnchangedCode> {
        self.dormant.extract_if(.., |source| is_taken(source.span)).collect()
    }

    /// How many blocks have been translated, by this image or an earlier one.
    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// Retires all that may not be left to another image, and returns the sources of the rest: those
    /// of `mapped` and the dormant ones. `None` if the cache must be flushed.
    pub fn prune(
        &mut self,
        region: &mut EngineMemory,
        mut mapped: Vec<UnchangedCode>,
    ) -> Option<Vec<UnchangedCode>> {
        mapped.extend_from_slice(&self.dormant);
        mapped.truncate(MOST_SOURCES);
        mapped.sort_by_key(|source| source.span.start);
        let home_of = |span: Span| {
            let index = mapped.partition_point(|source| source.span.end() <= span.start);
            let holds = |source: &UnchangedCode| source.span.intersection(span) == span;
            mapped.get(index).is_some_and(holds).then_some(index)
        };
        let still_holds = self.vetted.sources.iter().all(|source| mapped.contains(source));
        let (blocks, links) = if still_holds { self.vetted.counts } else { (0, 0) };
        let home = |block: usize| home_of(self.source_of(&self.blocks[block]));
        let homeless = (blocks..self.blocks.len()).filter(|&block| home(block).is_none());
        let leaving = self.links[links..].iter().filter(|link| {
            let target = Span::new(self.directory.entries[link.entry as usize].pc, 1);
            link.owner != NO_BLOCK && home(link.owner as usize) != home_of(target)
        });
        let unfit = homeless.chain(leaving.map(|link| link.owner as usize));
        let mut unfit: Vec<u32> =
            unfit.filter(|&block| self.blocks[block].live).map(|block| block as u32).collect();
        unfit.sort_unstable();
        unfit.dedup();
        self.vetted = PruneProgress {
            sources: mapped.clone(),
            counts: (self.blocks.len(), self.links.len()),
        };
        self.retire_blocks(region, &unfit).then_some(mapped)
    }

    /// Begins another image in this process, with what [`Self::prune`] returned.
    pub fn put_to_sleep(&mut self, region: &mut EngineMemory, sources: Vec<UnchangedCode>) {
        (self.dormant, self.last_jump) = (sources, None);
        Self::forget_pads(region);
    }

    /// Writes a pruned cache, and the [`crate::switch::carry`] bits that it needs, unless that would
    /// take more than `room` bytes.
    pub fn write(
        &self,
        file: &File,
        sources: &[UnchangedCode],
        state: u64,
        room: u64,
    ) -> io::Result<()> {
        let pieces = [
            span_of(sources),
            self.code.used(),
            self.stubs.used(),
            self.literals.used(),
            self.directory.slots.span(),
            self.directory.entries.span(),
            self.links.span(),
            self.blocks.span(),
            self.exits.span(),
            self.sites.span(),
        ];
        let header = SavedCacheHeader { lengths: pieces.map(|piece| piece.length), state };
        let offsets = offsets(&header.lengths);
        if offsets[pieces.len()] > room {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        file.set_len(offsets[pieces.len()])?;
        write_memory(file, span_of(&[header]), 0)?;
        pieces.into_iter().zip(offsets).try_for_each(|(piece, at)| write_memory(file, piece, at))
    }

    /// Takes over what [`Self::write`] wrote, all dormant, and returns its state bits. The cache must
    /// be empty, and must be flushed after an error.
    ///
    /// # Safety
    /// This same build of ttd must have written the file, and it must never change.
    pub unsafe fn read(&mut self, region: &mut EngineMemory, file: &File) -> io::Result<u64> {
        // SAFETY: each table is read back as the type that it was written from.
        unsafe {
            let header = MappedTable::<SavedCacheHeader>::view(
                file.as_fd(),
                0,
                size_of::<SavedCacheHeader>() as u64,
            )?[0];
            let (lengths, offsets) = (header.lengths, offsets(&header.lengths));
            macro_rules! table {
                ($piece:literal) => {
                    MappedTable::view(file.as_fd(), offsets[$piece], lengths[$piece])?
                };
            }
            self.dormant = table!(0).to_vec();
            for (arena, piece) in self.arenas().into_iter().zip(1..4) {
                let room = arena.refill(region, lengths[piece] as u32);
                file.read_exact_at(room.ok_or(io::ErrorKind::OutOfMemory)?, offsets[piece])?;
            }
            (self.directory.slots, self.directory.entries) = (table!(4), table!(5));
            (self.links, self.blocks) = (table!(6), table!(7));
            (self.exits, self.sites) = (table!(8), table!(9));
            let counts = (self.blocks.len(), self.links.len());
            self.vetted = PruneProgress { sources: self.dormant.clone(), counts };
            Ok(header.state)
        }
    }
}
