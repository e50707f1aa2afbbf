//! Mapped data files, which cost memory and trace only for the pages that the program touches.
//!
//! A page of a large file starts *closed*: inaccessible to the guest, and in the trace too, so a
//! debugger finds it unreadable and never shows zeros for it. The first touch faults, and an event
//! then opens the page and logs its bytes.
//!
//! The guest's view of a private file is anonymous memory, which pages are copied into from the
//! file's real mapping, the *source*. So nothing that happens to the file later can change them.
//! That is why a small file has a source too, be it data or a binary, though it is stored whole and
//! starts open.

use std::ops::Range;

use rangemap::{RangeMap, RangeSet};
use rustc_hash::FxHashMap;
use ttd_engine::host::{self, Errno};
use ttd_engine::{GuestFault, Stop, memory};
use ttd_trace_format::{
    Address, Backing, Effect, Mapping, Mappings, PAGE_SIZE, Protection, Role, Span, ThreadId,
};

use super::layout::{Request, release};
use super::{BAD_ADDRESS, Reach};
use crate::runtime::Task;
use crate::runtime::raw::mappings;

/// A mapping up to this long goes into the trace whole.
pub(super) const LARGEST_STORED: u64 = 4 << 20;
/// A block is opened whole once this many of its pages have been touched one by one.
const BLOCK: u64 = 1 << 20;
const TOUCHES_PER_BLOCK: u8 = 16;
/// Each stretch of open pages is a mapping to the kernel, here and in replay, and it allows some
/// 65,000. Past this many all are closed again, though they keep their contents.
const MOST_STRETCHES: usize = 4096;
/// The most that one touch opens of what was closed again.
const WIDEST_REOPENING: u64 = 64 << 20;

const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Region {
    /// What the guest asked for.
    protection: Protection,
    /// How far away the source is. Shared memory has its live view instead.
    source: Option<u64>,
}

#[derive(Default)]
pub struct OnDemand {
    regions: RangeMap<Address, Region>,
    closed: RangeSet<Address>,
    /// The closed pages whose contents the trace lacks.
    unread: RangeSet<Address>,
    touches: FxHashMap<u64, u8>,
    openings: usize,
    has_closed_any: bool,
    /// What each thread's latest system call was given, which the kernel may still be using.
    in_use: Vec<(ThreadId, Span)>,
}

fn span_of(range: &Range<Address>) -> Span {
    Span::between(range.start, range.end)
}

fn parts(set: &RangeSet<Address>, span: Span) -> Vec<Span> {
    let parts = set.overlapping(span.range()).map(|range| span_of(range).intersection(span));
    parts.filter(|part| !part.is_empty()).collect()
}

fn gaps(set: &RangeSet<Address>, span: Span) -> Vec<Span> {
    set.gaps(&span.range()).map(|gap| span_of(&gap)).collect()
}

fn pages_of(span: Span) -> impl Iterator<Item = Address> {
    (span.start.0..span.end().0).step_by(PAGE_SIZE as usize).map(Address)
}

fn aligned_around(address: Address, length: u64) -> Span {
    Span::new(Address(address.0 / length * length), length)
}

impl OnDemand {
    /// Whether pages that are open now could be closed again.
    #[inline]
    pub fn may_close_pages(&self) -> bool {
        self.has_closed_any && !self.regions.is_empty()
    }

    #[inline]
    pub fn has_closed_pages(&self) -> bool {
        !self.closed.is_empty()
    }

    pub fn is_closed(&self, address: Address) -> bool {
        self.closed.contains(&address)
    }

    /// Those within `span`. Where two overlap, the later one holds.
    pub(super) fn closed_private_parts(&self, span: Span) -> Vec<(Span, Reach)> {
        let mut found = Vec::new();
        for (within, Region { protection, source }) in self.regions_within(span) {
            let Some(source) = source else { continue };
            for (set, distance) in [(&self.closed, 0), (&self.unread, source)] {
                let reach = Reach::Closed { distance, is_readable: protection.readable() };
                found.extend(parts(set, within).into_iter().map(|part| (part, reach)));
            }
        }
        found
    }

    pub fn covers(&self, address: Address) -> bool {
        self.regions.contains_key(&address)
    }

    pub fn source_of(&self, address: Address) -> Option<Address> {
        Some(address + self.regions.get(&address)?.source?)
    }

    /// Where a region first begins or ends within `span`, or else its end.
    pub(super) fn first_edge(&self, span: Span) -> Address {
        match self.regions.overlapping(span.range()).next() {
            Some((region, _)) if region.start > span.start => region.start,
            Some((region, _)) => region.end.min(span.end()),
            None => span.end(),
        }
    }

    fn regions_within(&self, span: Span) -> Vec<(Span, Region)> {
        let overlapping = self.regions.overlapping(span.range());
        let parts = overlapping.map(|(range, region)| (span_of(range).intersection(span), *region));
        parts.filter(|(part, _)| !part.is_empty()).collect()
    }

    fn forget(&mut self, span: Span) {
        self.regions.remove(span.range());
        self.closed.remove(span.range());
        self.unread.remove(span.range());
    }
}

impl Task {
    /// Maps a file privately. With a stored file for its backing, it is all copied now.
    pub(super) fn map_copy(
        &mut self,
        request: Request,
        span: Span,
        backing: Backing,
    ) -> Result<(), Errno> {
        let Request { protection, role, descriptor, offset, .. } = request;
        let flags = request.flags & !(libc::MAP_POPULATE | libc::MAP_LOCKED);
        let readable = host::protection(protection) | libc::PROT_READ;
        let source = mappings::map_anywhere(span.length, readable, flags, descriptor, offset)?;
        map_zeros(span).inspect_err(|_| release(&[source]))?;
        let region = Region { protection, source: Some(source.start - span.start) };
        if backing == Backing::Zeros {
            self.add_unread(span, region, role);
            return Ok(());
        }
        // It fails only if the file was cut short just now.
        let _ = memory::copy(span.start, source.start, span.length as usize);
        mappings::protect(span, host::protection(protection))?;
        let _ = mappings::advise(source, libc::MADV_DONTNEED);
        self.change(Effect::Map { span, mapping: Mapping { protection, backing, role } });
        self.rt.layout.on_demand.regions.insert(span.range(), region);
        Ok(())
    }

    /// Logs a new mapping of shared memory, none of which is in the trace yet.
    pub(super) fn add_unread_shared(&mut self, span: Span, protection: Protection) {
        self.add_unread(span, Region { protection, source: None }, Role::Shared);
    }

    /// The pages of a private region must have just come from [`map_zeros`].
    fn add_unread(&mut self, span: Span, region: Region, role: Role) {
        let mapping = Mapping { protection: Protection::READ_WRITE, backing: Backing::Zeros, role };
        self.change(Effect::Map { span, mapping });
        // The kernel joins the pieces of a mapping again only if it was written before it was split.
        self.effect(Effect::Write { address: span.start, bytes: &[0] });
        if region.source.is_some() {
            let _ = memory::write(span.start, &[0]);
        }
        self.rt.layout.on_demand.regions.insert(span.range(), region);
        self.rt.layout.on_demand.unread.insert(span.range());
        self.close(span, region);
    }

    fn set_access(&mut self, span: Span, region: Region, protection: Protection) {
        let protect = || mappings::protect(span, host::protection(protection));
        // The guest's own view of shared memory is always inaccessible.
        if region.source.is_some() && protect().is_err() {
            self.give_up(
                "a touch of a mapped file, with as many mappings as vm.max_map_count allows,",
            );
        }
        self.change(Effect::Protect { span, protection });
    }

    fn close(&mut self, span: Span, region: Region) {
        self.set_access(span, region, Protection::NONE);
        self.rt.layout.on_demand.closed.insert(span.range());
        self.rt.layout.on_demand.has_closed_any = true;
        self.publish_hidden(span);
    }

    /// Logs, as effects, the opening of the closed pages of `span`.
    pub(in crate::runtime) fn open_pages(&mut self, span: Span) {
        let pages = span.pages();
        for (within, region) in self.rt.layout.on_demand.regions_within(pages) {
            let closed = parts(&self.rt.layout.on_demand.closed, within);
            for part in closed.into_iter().filter(|_| region.protection.readable()) {
                self.open_part(part, region);
            }
        }
    }

    fn open_part(&mut self, mut part: Span, region: Region) {
        let unread = parts(&self.rt.layout.on_demand.unread, part);
        let (whole, writes) = (part, !unread.is_empty());
        if writes {
            self.set_access(whole, region, Protection::READ_WRITE);
        }
        for span in unread {
            let end = match region.source {
                Some(distance) => self.copy_pages(span, distance),
                None => {
                    self.log_shared_pages(span);
                    span.end()
                }
            };
            if end < span.end() {
                part = Span::between(part.start, end);
                self.set_access(Span::between(end, whole.end()), region, Protection::NONE);
                break;
            }
        }
        if part.is_empty() {
            return;
        }
        if !writes || region.protection != Protection::READ_WRITE {
            self.set_access(part, region, region.protection);
        }
        let on_demand = &mut self.rt.layout.on_demand;
        on_demand.closed.remove(part.range());
        on_demand.unread.remove(part.range());
        on_demand.openings += 1;
        self.publish_hidden(part);
    }

    /// Returns where the file ends, if that is within `span`, and otherwise the span's end.
    fn copy_pages(&mut self, span: Span, distance: u64) -> Address {
        const ZEROS: [u8; PAGE_SIZE as usize] = [0; PAGE_SIZE as usize];
        // A page of a stored file that was discarded holds that file again in replay.
        let is_stored = |(_, mapping): (_, Mapping)| mapping.backing != Backing::Zeros;
        let logs_zeros = self.rt.engine.space.mappings.within(span).any(is_stored);
        let mut bytes = ZEROS;
        for page in pages_of(span) {
            if memory::read(page + distance, &mut bytes).is_err() {
                return page;
            }
            if logs_zeros || bytes != ZEROS {
                let _ = memory::write(page, &bytes);
                self.effect(Effect::Write { address: page, bytes: &bytes });
            }
        }
        // The source's copy of these pages is needed no more.
        let _ =
            mappings::advise(Span::new(span.start + distance, span.length), libc::MADV_DONTNEED);
        span.end()
    }

    /// Opens `span` with an event of its own, for the runtime or the kernel to use.
    #[inline]
    pub(in crate::runtime) fn open_now(&mut self, span: Span) {
        self.grow_down_to(span.start);
        if self.rt.layout.on_demand.has_closed_pages() && !span.is_empty() {
            self.commit_change(|task| task.open_pages(span));
        }
    }

    /// Call before [`Self::open_for_kernel`], once for each system call.
    pub(in crate::runtime) fn end_last_use(&mut self) {
        let id = self.id;
        self.rt.layout.on_demand.in_use.retain(|(thread, _)| *thread != id);
        self.commit_change(Self::close_if_crowded);
    }

    /// As [`Self::open_now`], and keeps it open until this thread's next system call.
    pub(in crate::runtime) fn open_for_kernel(&mut self, span: Span) {
        self.grow_down_to(span.start);
        let (id, on_demand) = (self.id, &mut self.rt.layout.on_demand);
        if !span.is_empty() && on_demand.regions.overlaps(&span.range()) {
            on_demand.in_use.push((id, span.pages()));
            self.open_now(span);
        }
    }

    /// True if `stop` was a touch of a closed page, or below a mapping that grows, and can now be tried
    /// again. A page that is beyond the end of its file makes `stop` the fault that the guest would
    /// have met.
    #[inline]
    pub(in crate::runtime) fn open_for_fault(&mut self, stop: &mut Stop) -> bool {
        let Stop::Fault(fault) = stop else { return false };
        fault.is_refused_access() && (self.open_touched(fault) || self.grow_down_to(fault.address))
    }

    fn open_touched(&mut self, fault: &mut GuestFault) -> bool {
        let (page, on_demand) = (fault.address.page_start(), &self.rt.layout.on_demand);
        let region = on_demand.regions.get(&page).filter(|region| region.protection.readable());
        let Some(&region) = region.filter(|_| on_demand.closed.contains(&page)) else {
            return false;
        };
        if let Some(distance) = region.source.filter(|_| on_demand.unread.contains(&page))
            && let Err(beyond) = memory::read_array::<1>(page + distance)
        {
            *fault = GuestFault { signal: beyond.signal, code: beyond.code, ..*fault };
            return false;
        }
        self.commit_change(|task| {
            task.close_if_crowded();
            let wanted = task.pages_to_open(page);
            task.open_pages(wanted);
        });
        true
    }

    fn pages_to_open(&mut self, page: Address) -> Span {
        let OnDemand { regions, unread, touches, .. } = &mut self.rt.layout.on_demand;
        let alone = Span::new(page, PAGE_SIZE);
        let region = regions.get_key_value(&page).map_or(alone, |(range, _)| span_of(range));
        if !unread.contains(&page) {
            let read = gaps(unread, aligned_around(page, WIDEST_REOPENING).intersection(region));
            return read.into_iter().find(|span| span.overlaps(alone)).unwrap_or(alone);
        }
        let count = touches.entry(page.0 / BLOCK).or_default();
        *count += 1;
        if *count <= TOUCHES_PER_BLOCK {
            return alone;
        }
        touches.remove(&(page.0 / BLOCK));
        aligned_around(page, BLOCK).intersection(region)
    }

    fn close_if_crowded(&mut self) {
        let rt = &mut *self.rt;
        let on_demand = &mut rt.layout.on_demand;
        if on_demand.openings.min(on_demand.closed.len()) <= MOST_STRETCHES {
            return;
        }
        on_demand.openings = 0;
        on_demand.in_use.retain(|(thread, _)| rt.task_table.has(*thread));
        let mut untouched = on_demand.closed.clone();
        untouched.extend(on_demand.in_use.iter().map(|(_, span)| span.range()));
        let regions =
            on_demand.regions.iter().filter(|(range, _)| on_demand.closed.overlaps(range));
        let regions: Vec<_> = regions.map(|(range, region)| (span_of(range), *region)).collect();
        for (span, region) in regions {
            gaps(&untouched, span).into_iter().for_each(|open| self.close(open, region));
        }
    }

    /// `mprotect`, for a part of one region that is all open or all closed.
    pub(super) fn protect_on_demand(
        &mut self,
        part: Span,
        protection: Protection,
    ) -> Result<(), Errno> {
        for (part, old) in self.rt.layout.on_demand.regions_within(part) {
            let (real, access) = match old.source {
                Some(distance) => (part.start + distance, libc::PROT_READ),
                None => (self.view(part.start), libc::PROT_NONE),
            };
            // The view stands for the guest's own, and the kernel checks the file's mode.
            mappings::protect(Span::new(real, part.length), host::protection(protection) | access)?;
            let region = Region { protection, ..old };
            self.rt.layout.on_demand.regions.insert(part.range(), region);
            for open in gaps(&self.rt.layout.on_demand.closed, part) {
                self.set_access(open, region, protection);
            }
            if self.rt.layout.on_demand.closed.overlaps(&part.range()) {
                self.publish_hidden(part);
            }
        }
        Ok(())
    }

    /// Call when private pages have been discarded, so that they come from the file again.
    pub(super) fn make_unread(&mut self, span: Span) {
        for (part, region) in self.rt.layout.on_demand.regions_within(span) {
            self.rt.layout.on_demand.unread.insert(part.range());
            self.close(part, region);
        }
    }

    /// Call when `span` has been unmapped or replaced.
    pub(super) fn forget_on_demand(&mut self, span: Span) {
        let on_demand = &mut self.rt.layout.on_demand;
        if on_demand.regions.is_empty() {
            return;
        }
        for (part, region) in on_demand.regions_within(span) {
            let source =
                region.source.map(|distance| Span::new(part.start + distance, part.length));
            release(source.as_slice());
        }
        self.forget_regions(span);
    }

    fn forget_regions(&mut self, span: Span) {
        let on_demand = &mut self.rt.layout.on_demand;
        let had_closed_pages = on_demand.closed.overlaps(&span.range());
        on_demand.forget(span);
        if had_closed_pages {
            self.publish_hidden(span);
        }
    }

    /// The mapping at an address as the guest made it, whichever of its pages are closed.
    pub(super) fn guest_mapping_at(&self, address: Address) -> Option<(Span, Mapping)> {
        let (extent, mapping) = self.rt.engine.space.mappings.at(address)?;
        Some(match self.rt.layout.on_demand.regions.get_key_value(&address) {
            Some((range, region)) => {
                (span_of(range), Mapping { protection: region.protection, ..mapping })
            }
            None => (extent, mapping),
        })
    }

    /// All the mappings as the guest made them. A region is never joined to its neighbours.
    pub(in crate::runtime) fn guest_mappings(&self) -> Vec<(Span, Mapping)> {
        let mut others: Mappings = self.rt.engine.space.mappings.clone();
        let mut all = Vec::new();
        for (range, _) in self.rt.layout.on_demand.regions.iter() {
            others.apply(&Effect::Unmap { span: span_of(range) });
            all.extend(self.guest_mapping_at(range.start));
        }
        all.extend(others.iter());
        all.sort_by_key(|(span, _)| span.start);
        all
    }

    /// `mremap` of a private region. All of `new` is the guest's, or was claimed for it.
    pub(super) fn remap_copy(&mut self, old: Span, new: Span) -> Result<(), Errno> {
        let on_demand = &self.rt.layout.on_demand;
        let [(_, Region { protection, source: Some(distance) })] =
            on_demand.regions_within(old)[..]
        else {
            return Err(BAD_ADDRESS);
        };
        let (closed, unread) = (parts(&on_demand.closed, old), parts(&on_demand.unread, old));
        let read = gaps(&on_demand.unread, old);
        let source = host::allocate(new.length)?;
        mappings::remap(Span::new(old.start + distance, old.length), source)
            .inspect_err(|_| release(&[source]))?;
        self.forget_regions(old);
        let growth = Span::between(new.start + old.length, new.end());
        // As with `mmap`, one that reaches past the end of its file is likely to see the file change.
        if !growth.is_empty() && memory::read_array::<1>(source.end() - 1).is_err() {
            write_back(&read, old, source, protection)?;
            self.unmap(old)?;
            return self.watch(new, source, protection, false);
        }
        if new.start != old.start {
            mappings::move_pages(old, new.start)?;
            self.change(Effect::Move { span: old, to: new.start });
        }
        let region = Region { protection, source: Some(source.start - new.start) };
        if !growth.is_empty() {
            map_zeros(growth)?;
            self.add_unread(growth, region, Role::Plain);
        }
        let moved =
            |part: Span| Span::new(new.start + (part.start - old.start), part.length).range();
        let on_demand = &mut self.rt.layout.on_demand;
        on_demand.regions.insert(new.range(), region);
        on_demand.closed.extend(closed.into_iter().map(moved));
        on_demand.unread.extend(unread.into_iter().map(moved));
        self.publish_hidden(new);
        Ok(())
    }
}

/// The span is the guest's, or was claimed for it.
fn map_zeros(span: Span) -> Result<(), Errno> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    mappings::map_over(span, READ_WRITE, flags, -1, 0)
}

/// Gives `source` what the guest has changed in the `read` parts of `old`, which is about to go.
fn write_back(read: &[Span], old: Span, source: Span, protection: Protection) -> Result<(), Errno> {
    mappings::protect(old, libc::PROT_READ)?;
    for page in read.iter().copied().flat_map(pages_of) {
        let original = Span::new(source.start + (page - old.start), PAGE_SIZE);
        let bytes = |at| memory::read_array::<{ PAGE_SIZE as usize }>(at).ok();
        if bytes(page) != bytes(original.start) {
            mappings::protect(original, READ_WRITE)?;
            let _ = memory::copy(original.start, page, PAGE_SIZE as usize);
        }
    }
    mappings::protect(source, host::protection(protection))
}
