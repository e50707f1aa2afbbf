//! The code cache: where translations live, and how they are linked to each other.
//!
//! A jump to code not yet translated goes to a stub that exits. Each guest address keeps a list of
//! the jumps that want it, which are all repointed when it gains or loses a translation. The cache
//! changes only while no thread is inside it, and threads always come back in by guest address.

mod directory;
mod retire;
mod saved_cache;
mod table;

use std::collections::BTreeSet;
use std::num::NonZeroU64;
use std::ops::Range;

use ttd_trace_format::{Address, Span, TargetId};

use self::directory::{Directory, NO_LINK};
pub use self::saved_cache::FileDigest;
use self::saved_cache::PruneProgress;
pub(crate) use self::saved_cache::UnchangedCode;
use self::table::MappedTable;
use crate::assembler::{Assembler, displacement};
use crate::layout::{
    Arena, CODE, END, EngineMemory, LITERALS, MARKS, PAD_COUNT, PADS, STUBS, WRITTEN, slot,
};
use crate::translate::{
    ExitReason, FaultSite, MISS, TranslatedExit, Translation, TranslationPlacement,
    TranslationVariant, exit_stub, landing_pad,
};

pub(crate) const FAULT_EXIT: u32 = 0;
pub(crate) const MISS_EXIT: u32 = 1;

const JUMP_LENGTH: u32 = 5;
/// The owner of a landing pad's link: it is never retired.
const NO_BLOCK: u32 = u32::MAX;
const NO_EXIT: TranslatedExit = TranslatedExit { pc: Address(0), reason: ExitReason::Continue };
/// Stubs are written ahead, many at once: a write beside code that has just run stalls the processor.
const STUB_BATCH: u32 = 128;
const STUB_LENGTH: u32 = 16;

#[derive(Clone, Copy)]
struct BlockLink {
    site: u32,
    owner: u32,
    entry: u32,
    next: u32,
}

#[derive(Clone, Copy)]
struct CachedBlock {
    /// Of the source, if that can change unannounced.
    hash: Option<NonZeroU64>,
    entry: u32,
    length: u16,
    live: bool,
}

pub(crate) struct Cache {
    code: Arena,
    stubs: Arena,
    literals: Arena,
    marks: Arena,
    directory: Directory,
    links: MappedTable<BlockLink>,
    blocks: MappedTable<CachedBlock>,
    exits: MappedTable<TranslatedExit>,
    sites: MappedTable<FaultSite>,
    /// The first `ordered` blocks by their starts. Most programs never retire one, and need none.
    by_address: BTreeSet<(Address, u32)>,
    ordered: u32,
    /// The exits of the stubs that are written and not yet used, and the first of those stubs.
    spare_exits: Range<u32>,
    spare_stub: u32,
    /// The guest address that the jump at the very end of the code goes to.
    last_jump: Option<Address>,
    /// Where there are translations of files that this image has not mapped yet. None may run.
    dormant: Vec<UnchangedCode>,
    vetted: PruneProgress,
    assembler: Assembler,
}

impl Cache {
    /// `None` if the memory cannot be made executable.
    pub fn new(region: &mut EngineMemory) -> Option<Self> {
        let mut cache = Self {
            code: Arena::new(CODE, END, true),
            stubs: Arena::new(STUBS, CODE, true),
            literals: Arena::new(LITERALS, MARKS, false),
            marks: Arena::new(MARKS, WRITTEN, false),
            directory: Directory::new(),
            links: MappedTable::new(),
            blocks: MappedTable::new(),
            exits: MappedTable::new(),
            sites: MappedTable::new(),
            by_address: BTreeSet::new(),
            ordered: 0,
            spare_exits: 0..0,
            spare_stub: 0,
            last_jump: None,
            dormant: Vec::new(),
            vetted: PruneProgress::default(),
            assembler: Assembler::default(),
        };
        cache.make_room().then(|| cache.flush(region))?;
        Some(cache)
    }

    fn arenas(&mut self) -> [&mut Arena; 4] {
        [&mut self.code, &mut self.stubs, &mut self.literals, &mut self.marks]
    }

    pub fn flush(&mut self, region: &mut EngineMemory) {
        self.arenas().into_iter().for_each(Arena::clear);
        self.directory.clear();
        self.links.clear();
        self.blocks.clear();
        self.sites.clear();
        self.exits.clear();
        self.exits.extend(&[NO_EXIT; MISS_EXIT as usize + 1]);
        self.by_address.clear();
        self.dormant.clear();
        self.vetted = PruneProgress::default();
        (self.ordered, self.spare_exits, self.last_jump) = (0, 0..0, None);
        self.assembler.restart(STUBS);
        self.assembler.jump_through(slot::EXIT_ROUTINE);
        self.assembler.bytes.resize((MISS - STUBS) as usize, 0);
        exit_stub(&mut self.assembler, MISS_EXIT);
        self.stubs.push(region, &self.assembler.bytes);
        Self::forget_pads(region);
    }

    /// Makes every indirect branch miss.
    fn forget_pads(region: &mut EngineMemory) {
        let table = region.bytes(PADS, 4 * PAD_COUNT as usize);
        table.as_chunks_mut::<4>().0.fill(MISS.to_le_bytes());
    }

    /// False if the cache must be flushed before anything more is added.
    #[inline]
    pub fn make_room(&mut self) -> bool {
        self.directory.has_room() && self.arenas().into_iter().all(Arena::make_room)
    }

    #[inline]
    pub fn find(&self, pc: Address, variant: TranslationVariant) -> Option<u32> {
        let host = self.directory.get(pc, variant)?.translation;
        (host != 0 && !self.is_dormant(pc)).then_some(host)
    }

    #[inline]
    pub fn exit(&self, number: u32) -> TranslatedExit {
        self.exits[number as usize]
    }

    /// The site that covers a cache address, with `pc` at the instruction there.
    pub fn site(&self, host: u32) -> Option<FaultSite> {
        let site =
            self.sites[self.sites.partition_point(|site| site.host <= host).checked_sub(1)?];
        let advance = if site.linear { host - site.host } else { 0 };
        Some(FaultSite { pc: site.pc + u64::from(advance), ..site })
    }

    fn source_of(&self, block: &CachedBlock) -> Span {
        Span::new(self.directory.entries[block.entry as usize].pc, block.length.into())
    }

    fn fuses(&self, pc: Address, variant: TranslationVariant) -> bool {
        variant == TranslationVariant::Normal && self.last_jump == Some(pc)
    }

    pub fn placement(&self, pc: Address, variant: TranslationVariant) -> TranslationPlacement {
        TranslationPlacement {
            code: self.code.next - if self.fuses(pc, variant) { JUMP_LENGTH } else { 0 },
            stubs: self.stubs.next,
            first_exit: self.exits.len() as u32,
            literals: self.literals.next,
            marks: self.marks.next,
        }
    }

    /// Installs a translation made for [`Self::placement`], and returns its address.
    pub fn install(
        &mut self,
        region: &mut EngineMemory,
        (pc, variant): (Address, TranslationVariant),
        translation: &mut Translation,
        hash: Option<NonZeroU64>,
    ) -> u32 {
        let (host, fused) = (translation.code.origin, self.fuses(pc, variant));
        if !translation.stubs.bytes.is_empty() {
            self.stubs.push(region, &translation.stubs.bytes);
        }
        self.literals.push(region, &translation.literals);
        self.marks.take(translation.stretches.len() as u32);
        self.exits.extend(&translation.exits);
        self.sites.extend(&translation.sites);

        let (index, length) = (self.directory.place(pc, variant), translation.length.max(1) as u16);
        let owner = self.blocks.push(CachedBlock { hash, entry: index as u32, length, live: true });
        let entry = &mut self.directory.entries[index];
        (entry.translation, entry.fused) = (host, fused);
        self.repoint(region, index, host, fused.then_some(host + 1));
        for &(site, target) in &translation.links {
            let target = self.directory.place(target, TranslationVariant::Normal);
            let destination = self.link(region, site, target, owner);
            translation.code.point(site, destination);
        }
        self.code.next = host;
        self.code.push(region, &translation.code.bytes);

        // Retiring a fused block puts a jump over its start, which must not reach the next block.
        let is_long_enough = translation.code.bytes.len() as u32 >= 2 * JUMP_LENGTH;
        let last = translation.links.last().filter(|_| translation.ends_in_link && is_long_enough);
        self.last_jump = last.map(|link| link.1);
        host
    }

    /// Lets indirect branches reach `target` without an exit. One must just have missed it.
    pub fn add_pad(&mut self, region: &mut EngineMemory, target: Address, id: TargetId) {
        if self.is_dormant(target) {
            return;
        }
        let index = self.directory.place(target, TranslationVariant::Normal);
        let is_short = id.words().count() == 1;
        let old = Some(self.directory.entries[index].pad).filter(|&pad| pad != 0 && is_short);
        let head = region.bytes(PADS + 4 * (target.0 as u32 % PAD_COUNT), 4);
        let next = u32::from_le_bytes([head[0], head[1], head[2], head[3]]);
        self.assembler.restart(old.unwrap_or(self.code.next));
        let (pad, site) = landing_pad(&mut self.assembler, target, id, next);
        head.copy_from_slice(&pad.to_le_bytes());
        if let Some(origin) = old {
            // Its last jump is linked already, or has been overwritten by the target's translation.
            let length = self.assembler.bytes.len() - JUMP_LENGTH as usize;
            return region.put(origin, &self.assembler.bytes[..length]);
        }
        let mut code = std::mem::take(&mut self.assembler);
        code.point(site, self.link(region, site, index, NO_BLOCK));
        let origin = self.code.push(region, &code.bytes);
        self.directory.entries[index].pad = if is_short { origin } else { 0 };
        (self.assembler, self.last_jump) = (code, Some(target));
    }

    /// Adds a jump to those that want an entry, and returns where it must go for now.
    #[inline]
    fn link(&mut self, region: &mut EngineMemory, site: u32, index: usize, owner: u32) -> u32 {
        let entry = &mut self.directory.entries[index];
        entry.first_link =
            self.links.push(BlockLink { site, owner, entry: index as u32, next: entry.first_link });
        let (pc, host) = (entry.pc, entry.translation);
        if host == 0 || self.is_dormant(pc) { self.stub(region, index) } else { host }
    }

    #[inline]
    fn stub(&mut self, region: &mut EngineMemory, index: usize) -> u32 {
        if self.directory.entries[index].stub == 0 {
            if self.spare_exits.is_empty() {
                self.write_spare_stubs(region);
            }
            let entry = &mut self.directory.entries[index];
            self.exits[self.spare_exits.start as usize].pc = entry.pc;
            entry.stub = self.spare_stub;
            self.spare_exits.start += 1;
            self.spare_stub += STUB_LENGTH;
        }
        self.directory.entries[index].stub
    }

    #[cold]
    fn write_spare_stubs(&mut self, region: &mut EngineMemory) {
        let first = self.exits.len() as u32;
        self.spare_exits = first..first + STUB_BATCH;
        self.exits.extend(&[NO_EXIT; STUB_BATCH as usize]);
        self.assembler.restart(self.stubs.next);
        self.spare_exits.clone().for_each(|exit| exit_stub(&mut self.assembler, exit));
        assert_eq!(self.assembler.bytes.len() as u32, STUB_BATCH * STUB_LENGTH);
        self.spare_stub = self.stubs.push(region, &self.assembler.bytes);
    }

    /// Points an entry's links at `destination`, and forgets those of retired blocks.
    fn repoint(
        &mut self,
        region: &mut EngineMemory,
        index: usize,
        destination: u32,
        except: Option<u32>,
    ) {
        let entry = &mut self.directory.entries[index];
        let mut at = std::mem::replace(&mut entry.first_link, NO_LINK);
        while let Some(link) = self.links.get_mut(at as usize) {
            let next = link.next;
            if self.blocks.get(link.owner as usize).is_none_or(|owner| owner.live) {
                if except != Some(link.site) {
                    region.put(link.site, &displacement(link.site, destination));
                }
                link.next = std::mem::replace(&mut entry.first_link, at);
            }
            at = next;
        }
    }
}
