//! The code cache: where translations live, how they are linked to each other, and how they are
//! retired when their source changes.
//!
//! A jump to code not yet translated goes to a stub that exits. Each guest address keeps a list of
//! the jumps that want it, which are all repointed when it gains or loses a translation. The cache
//! changes only while no thread is inside it, and threads always come back in by guest address.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use ttd_trace_format::{Address, Span, TargetId};

use crate::assembler::{Assembler, displacement};
use crate::layout::{
    Arena, CODE, END, LITERALS, MARKS, PAD_COUNT, PADS, Region, STUBS, WRITTEN, slot,
};
use crate::translate::{
    BLOCK_BYTES, Exit, MISS, Placement, Reason, Site, Translation, Variant, exit_stub, landing_pad,
};

pub(crate) const FAULT_EXIT: u32 = 0;
pub(crate) const MISS_EXIT: u32 = 1;

const JUMP: u8 = 0xe9;
const JUMP_LENGTH: u32 = 5;
const NO_LINK: u32 = u32::MAX;
/// The owner of a landing pad's link: it is never retired.
const NO_BLOCK: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Entry {
    /// 0 if there is none, as for `stub`.
    translation: u32,
    stub: u32,
    first_link: u32,
    /// The translation overwrote a jump to itself, so the code before it runs straight in.
    fused: bool,
    has_pad: bool,
}

impl Default for Entry {
    fn default() -> Self {
        Self { translation: 0, stub: 0, first_link: NO_LINK, fused: false, has_pad: false }
    }
}

struct Link {
    site: u32,
    owner: u32,
    next: u32,
}

struct Block {
    source: Span,
    variant: Variant,
    /// Of the source, if that can change unannounced.
    hash: Option<u64>,
    live: bool,
}

pub(crate) struct Cache {
    code: Arena,
    stubs: Arena,
    literals: Arena,
    marks: Arena,
    entries: FxHashMap<(Address, Variant), Entry>,
    links: Vec<Link>,
    blocks: Vec<Block>,
    /// The live blocks that start in each group of [`BLOCK_BYTES`] addresses.
    blocks_near: BTreeMap<u64, Vec<u32>>,
    exits: Vec<Exit>,
    sites: Vec<Site>,
    /// The guest address that the jump at the very end of the code goes to.
    last_jump: Option<Address>,
    assembler: Assembler,
}

fn group(address: Address) -> u64 {
    address.0 / BLOCK_BYTES as u64
}

impl Cache {
    /// `None` if the memory cannot be made executable.
    pub fn new(region: &mut Region) -> Option<Self> {
        let mut cache = Self {
            code: Arena::new(CODE, END, true),
            stubs: Arena::new(STUBS, CODE, true),
            literals: Arena::new(LITERALS, MARKS, false),
            marks: Arena::new(MARKS, WRITTEN, false),
            entries: FxHashMap::with_capacity_and_hasher(4096, Default::default()),
            links: Vec::new(),
            blocks: Vec::new(),
            blocks_near: BTreeMap::new(),
            exits: Vec::new(),
            sites: Vec::new(),
            last_jump: None,
            assembler: Assembler::default(),
        };
        cache.make_room().then(|| cache.flush(region))?;
        Some(cache)
    }

    pub fn flush(&mut self, region: &mut Region) {
        for arena in [&mut self.code, &mut self.stubs, &mut self.literals, &mut self.marks] {
            arena.clear();
        }
        self.entries.clear();
        self.links.clear();
        self.blocks.clear();
        self.blocks_near.clear();
        self.sites.clear();
        self.last_jump = None;
        let placeholder = Exit { pc: Address(0), reason: Reason::Continue };
        self.exits = vec![placeholder; MISS_EXIT as usize + 1];
        self.assembler.restart(STUBS);
        self.assembler.jump_through(slot::EXIT_ROUTINE);
        self.assembler.bytes.resize((MISS - STUBS) as usize, 0);
        exit_stub(&mut self.assembler, MISS_EXIT);
        self.stubs.push(region, &self.assembler.bytes);
        let table = region.bytes(PADS, 4 * PAD_COUNT as usize);
        table.as_chunks_mut::<4>().0.fill(MISS.to_le_bytes());
    }

    /// False if the cache must be flushed before anything more is added.
    pub fn make_room(&mut self) -> bool {
        [&mut self.code, &mut self.stubs, &mut self.literals, &mut self.marks]
            .into_iter()
            .all(Arena::make_room)
    }

    #[inline]
    pub fn find(&self, pc: Address, variant: Variant) -> Option<u32> {
        self.entries.get(&(pc, variant)).map(|entry| entry.translation).filter(|&host| host != 0)
    }

    #[inline]
    pub fn exit(&self, number: u32) -> Exit {
        self.exits[number as usize]
    }

    /// The site that covers a cache address, with `pc` at the instruction there.
    pub fn site(&self, host: u32) -> Option<Site> {
        let site =
            self.sites[self.sites.partition_point(|site| site.host <= host).checked_sub(1)?];
        let advance = if site.linear { host - site.host } else { 0 };
        Some(Site { pc: site.pc + u64::from(advance), ..site })
    }

    fn fuses(&self, pc: Address, variant: Variant) -> bool {
        variant == Variant::Normal && self.last_jump == Some(pc)
    }

    pub fn placement(&self, pc: Address, variant: Variant) -> Placement {
        Placement {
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
        region: &mut Region,
        (pc, variant): (Address, Variant),
        translation: &Translation,
        hash: Option<u64>,
    ) -> u32 {
        let fused = self.fuses(pc, variant);
        self.code.next = translation.code.origin;
        let host = self.code.push(region, &translation.code.bytes);
        self.stubs.push(region, &translation.stubs.bytes);
        self.literals.push(region, &translation.literals);
        self.marks.take(translation.stretches.len() as u32);
        self.exits.extend_from_slice(&translation.exits);
        self.sites.extend_from_slice(&translation.sites);

        let owner = self.blocks.len() as u32;
        let source = Span::new(pc, translation.length.max(1) as u64);
        self.blocks.push(Block { source, variant, hash, live: true });
        self.blocks_near.entry(group(pc)).or_default().push(owner);

        let entry = self.entries.entry((pc, variant)).or_default();
        (entry.translation, entry.fused) = (host, fused);
        let overwritten = fused.then_some(host + 1);
        Self::repoint(region, &mut self.links, &self.blocks, entry, host, overwritten);
        for &(site, target) in &translation.links {
            self.link(region, site, target, owner);
        }
        // Retiring a fused block puts a jump over its start, which must not reach the next block.
        let is_long_enough = translation.code.bytes.len() as u32 >= 2 * JUMP_LENGTH;
        let last = translation.links.last().filter(|_| translation.ends_in_link && is_long_enough);
        self.last_jump = last.map(|link| link.1);
        host
    }

    /// Lets indirect branches reach `target` without an exit.
    pub fn add_pad(&mut self, region: &mut Region, target: Address, id: TargetId) {
        let entry = self.entries.entry((target, Variant::Normal)).or_default();
        if std::mem::replace(&mut entry.has_pad, true) {
            return;
        }
        let head = region.bytes(PADS + 4 * (target.0 as u32 % PAD_COUNT), 4);
        let next = u32::from_le_bytes([head[0], head[1], head[2], head[3]]);

        self.assembler.restart(self.code.next);
        let (pad, site) = landing_pad(&mut self.assembler, target, id, next);
        head.copy_from_slice(&pad.to_le_bytes());
        self.code.push(region, &self.assembler.bytes);
        self.link(region, site, target, NO_BLOCK);
        self.last_jump = Some(target);
    }

    fn link(&mut self, region: &mut Region, site: u32, target: Address, owner: u32) {
        let entry = self.entries.entry((target, Variant::Normal)).or_default();
        self.links.push(Link { site, owner, next: entry.first_link });
        entry.first_link = self.links.len() as u32 - 1;
        let destination = match entry.translation {
            0 => self.stub(region, target),
            host => host,
        };
        region.put(site, &displacement(site, destination));
    }

    fn stub(&mut self, region: &mut Region, pc: Address) -> u32 {
        let entry = self.entries.entry((pc, Variant::Normal)).or_default();
        if entry.stub == 0 {
            self.assembler.restart(self.stubs.next);
            exit_stub(&mut self.assembler, self.exits.len() as u32);
            self.exits.push(Exit { pc, reason: Reason::Continue });
            entry.stub = self.stubs.push(region, &self.assembler.bytes);
        }
        entry.stub
    }

    /// Points an entry's links at `destination`, and forgets those of retired blocks.
    fn repoint(
        region: &mut Region,
        links: &mut [Link],
        blocks: &[Block],
        entry: &mut Entry,
        destination: u32,
        except: Option<u32>,
    ) {
        let mut index = std::mem::replace(&mut entry.first_link, NO_LINK);
        while let Some(link) = links.get_mut(index as usize) {
            let next = link.next;
            if blocks.get(link.owner as usize).is_none_or(|owner| owner.live) {
                if except != Some(link.site) {
                    region.put(link.site, &displacement(link.site, destination));
                }
                link.next = std::mem::replace(&mut entry.first_link, index);
            }
            index = next;
        }
    }

    /// Retires the blocks that overlap `span`, unless `keep` passes their source and its hash.
    /// False if the cache ran out of room for stubs, and must be flushed.
    pub fn retire(
        &mut self,
        region: &mut Region,
        span: Span,
        mut keep: impl FnMut(Span, Option<u64>) -> bool,
    ) -> bool {
        let mut retired = Vec::new();
        let groups = group(span.start).saturating_sub(1)..=group(span.end());
        for (_, near) in self.blocks_near.range_mut(groups) {
            near.retain(|&index| {
                let block = &mut self.blocks[index as usize];
                block.live = !block.source.overlaps(span) || keep(block.source, block.hash);
                retired.extend((!block.live).then_some((block.source.start, block.variant)));
                block.live
            });
        }
        for (pc, variant) in retired {
            if !self.stubs.make_room() {
                return false;
            }
            let stub = if variant == Variant::Normal { self.stub(region, pc) } else { 0 };
            let entry = self.entries.entry((pc, variant)).or_default();
            if std::mem::take(&mut entry.fused) {
                region.put(entry.translation, &[JUMP]);
            }
            entry.translation = 0;
            Self::repoint(region, &mut self.links, &self.blocks, entry, stub, None);
            self.last_jump = None;
        }
        true
    }
}
