//! Chooses every guest address, the same way in each run, and makes the mappings.
//!
//! The bands are clear of those where the kernel puts the runtime itself, and within those that
//! the sanitizers allow a program.

use std::os::fd::RawFd;
use std::rc::Rc;

use rangemap::{RangeMap, RangeSet};
use ttd_engine::RESERVED;
use ttd_engine::host::{self, Errno};
use ttd_trace_format::{Address, Backing, Effect, Mapping, PAGE_SIZE, Protection, Role, Span};

use super::files::{Files, Version};
use super::growing::GUARD_GAP;
use super::hidden;
use super::on_demand::OnDemand;
use crate::runtime::Task;
use crate::runtime::raw::mappings;

pub const PROGRAM_BASE: Address = Address(0x5550_0000_0000);
pub const STACK_TOP: Address = Address(0x7ef0_0000_0000);
pub const LARGEST_STACK: u64 = 4 << 30;
/// The odd 16 MiB keeps libraries apart from the stack in the low address bits, which are all that
/// a replay's summaries of written memory can tell apart.
const MAPPINGS: Span = Span::between(Address(0x1_0000_0000), Address(0x7eee_ff00_0000));
/// For `MAP_32BIT`.
pub(super) const LOW_MAPPINGS: Span = Span::between(Address(0x4000_0000), RESERVED.start);
pub(super) const USER_SPACE: Span = Span::between(Address(0), Address(0x7fff_ffff_f000));
const HUGE_PAGE: u64 = 2 << 20;

pub(super) const NO_MEMORY: Errno = Errno(libc::ENOMEM);

/// What `/proc/self/maps` says of a mapped file.
#[derive(Clone, PartialEq, Eq)]
pub struct Label {
    pub path: Rc<[u8]>,
    /// Where offset 0 would be.
    pub base: Address,
    pub device: u64,
    pub inode: u64,
    /// `None` if a change to the file is logged as any other, or cannot happen.
    pub version: Option<Version>,
}

#[derive(Default)]
pub struct Layout {
    pub labels: RangeMap<Address, Label>,
    pub on_demand: OnDemand,
    pub(super) hidden: hidden::Table,
    /// The mappings that were made with `MAP_GROWSDOWN`, as far as they have grown.
    pub(super) grows_down: RangeSet<Address>,
    pub not_forked: RangeSet<Address>,
    pub wiped_on_fork: RangeSet<Address>,
    /// Mappings of files that `mremap` has been used on. The trace has the pages that it added as
    /// zeros that were then written, but the kernel still takes them from the file.
    pub(super) remapped_files: RangeSet<Address>,
    pub(super) heap_start: Address,
    pub(super) heap_end: Address,
    pub(super) files: Files,
    /// While a copy of a file that this image serves is being mapped, the path of the original.
    pub(super) served_path: Option<Rc<[u8]>>,
    /// The pages of System V segments, with the address that detaches them.
    pub(super) segments: RangeMap<Address, Address>,
}

impl Layout {
    pub fn start_heap(&mut self, at: Address) {
        (self.heap_start, self.heap_end) = (at, at);
    }

    #[inline]
    pub fn has_growing_mappings(&self) -> bool {
        !self.grows_down.is_empty()
    }

    /// Whether a private mapping's page comes from a file.
    pub(super) fn is_from_file(&self, page: Address, mapping: Mapping) -> bool {
        mapping.backing != Backing::Zeros
            || self.remapped_files.contains(&page)
            || self.on_demand.source_of(page).is_some()
    }

    pub(super) fn traits_at(&self, start: Address) -> Traits {
        Traits {
            start,
            label: self.labels.get(&start).cloned(),
            segment: self.segments.get(&start).copied(),
            grows_down: self.grows_down.contains(&start),
            not_forked: self.not_forked.contains(&start),
            wiped_on_fork: self.wiped_on_fork.contains(&start),
        }
    }

    pub(super) fn pass_on(&mut self, traits: Traits, to: Span) {
        if let Some(label) = traits.label {
            let base = label.base + (to.start - traits.start);
            self.labels.insert(to.range(), Label { base, ..label });
        }
        if let Some(base) = traits.segment {
            self.segments.insert(to.range(), base + (to.start - traits.start));
        }
        self.grows_down.extend(traits.grows_down.then(|| to.range()));
        self.not_forked.extend(traits.not_forked.then(|| to.range()));
        self.wiped_on_fork.extend(traits.wiped_on_fork.then(|| to.range()));
    }
}

/// What a mapping takes with it when it moves or grows.
pub(super) struct Traits {
    start: Address,
    pub label: Option<Label>,
    segment: Option<Address>,
    grows_down: bool,
    not_forked: bool,
    wiped_on_fork: bool,
}

#[derive(Clone, Copy)]
pub struct Request {
    pub length: u64,
    pub protection: Protection,
    pub role: Role,
    /// Without `MAP_FIXED` and its kin.
    pub flags: i32,
    pub descriptor: RawFd,
    pub offset: u64,
}

impl Request {
    pub fn zeros(length: u64, protection: Protection, role: Role) -> Self {
        let reserve = if role == Role::Stack { libc::MAP_NORESERVE } else { 0 };
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | reserve;
        Self {
            length: length.next_multiple_of(PAGE_SIZE),
            protection,
            role,
            flags,
            descriptor: -1,
            offset: 0,
        }
    }

    pub fn file(length: u64, protection: Protection, descriptor: RawFd, offset: u64) -> Self {
        Self { length, protection, role: Role::Plain, flags: libc::MAP_PRIVATE, descriptor, offset }
    }
}

impl Task {
    /// Logs a change to the address space that has been carried out.
    pub(in crate::runtime) fn change(&mut self, effect: Effect<'_>) {
        self.effect(effect);
        self.rt.engine.note(&effect);
        let replaced = match effect {
            Effect::Map { span, .. } | Effect::Unmap { span } => [Some(span), None],
            Effect::Move { span, to } => [Some(span), Some(Span::new(to, span.length))],
            _ => return,
        };
        for span in replaced.into_iter().flatten().filter(|span| !span.is_empty()) {
            self.forget_shared(span);
            self.forget_on_demand(span);
            let layout = &mut self.rt.layout;
            layout.labels.remove(span.range());
            layout.segments.remove(span.range());
            layout.grows_down.remove(span.range());
            layout.not_forked.remove(span.range());
            layout.wiped_on_fork.remove(span.range());
            layout.remapped_files.remove(span.range());
        }
    }

    /// The highest free place in `band`, which by default is the one for ordinary mappings.
    pub(in crate::runtime) fn find_room(&self, length: u64, band: Option<Span>) -> Option<Address> {
        let band = band.unwrap_or(MAPPINGS);
        // As recent kernels do, so that huge pages can back it.
        let alignment = if length.is_multiple_of(HUGE_PAGE) { HUGE_PAGE } else { PAGE_SIZE };
        let fit = |gap: Span| {
            let start = Address(gap.end().0.checked_sub(length)? / alignment * alignment);
            (start >= gap.start).then_some(start)
        };
        let mut ceiling = band.end();
        for (taken, _) in self.rt.engine.space.mappings.within(band).rev() {
            if let Some(start) = fit(Span::between(taken.end(), ceiling)) {
                return Some(start);
            }
            let layout = &self.rt.layout;
            let grows = layout.has_growing_mappings() && layout.grows_down.contains(&taken.start);
            ceiling = ceiling.min(taken.start - if grows { GUARD_GAP } else { 0 });
        }
        fit(Span::between(band.start, ceiling))
    }

    /// Finds free addresses, at `hint` if it can, and holds them with an inaccessible mapping.
    pub(super) fn claim_room(
        &self,
        length: u64,
        hint: Address,
        band: Option<Span>,
    ) -> Result<Span, Errno> {
        let hinted = Span::new(hint.page_end(), length);
        if hint != Address(0)
            && hinted.end() <= USER_SPACE.end()
            && host::claim(hinted, libc::PROT_NONE).is_ok()
        {
            return Ok(hinted);
        }
        let mut band = band.unwrap_or(MAPPINGS);
        loop {
            let span = Span::new(self.find_room(length, Some(band)).ok_or(NO_MEMORY)?, length);
            match host::claim(span, libc::PROT_NONE) {
                // The runtime's own memory is there.
                Err(Errno(libc::EEXIST)) => {
                    band = Span::between(
                        band.start,
                        span.end() - length.max(1 << 24).min(span.end().0),
                    )
                }
                result => return result.map(|()| span),
            }
        }
    }

    /// Holds those parts of `span` that the guest does not have yet, and returns them.
    pub(super) fn claim_fixed(&mut self, span: Span) -> Result<Vec<Span>, Errno> {
        let gaps = self.rt.engine.space.mappings.gaps(span);
        for (index, gap) in gaps.iter().enumerate() {
            let Err(errno) = host::claim(*gap, libc::PROT_NONE) else { continue };
            release(&gaps[..index]);
            if errno != Errno(libc::EEXIST) {
                return Err(errno);
            }
            self.warn(format!("a mapping at {} was refused: ttd uses those addresses", span.start));
            return Err(NO_MEMORY);
        }
        Ok(gaps)
    }

    /// Maps exactly at `at`, replacing what the guest has there, or else wherever there is room.
    pub(in crate::runtime) fn map(
        &mut self,
        request: Request,
        at: Option<Address>,
    ) -> Result<Address, Errno> {
        let (span, claimed) = match at {
            Some(start) => {
                let span = Span::new(start, request.length);
                (span, self.claim_fixed(span)?)
            }
            None => {
                let span = self.claim_room(request.length, Address(0), None)?;
                (span, vec![span])
            }
        };
        self.map_claimed(request, span, &claimed)
    }

    pub(super) fn map_claimed(
        &mut self,
        request: Request,
        span: Span,
        claimed: &[Span],
    ) -> Result<Address, Errno> {
        let added = claimed.iter().map(|gap| gap.length).sum();
        let mapped = self.check_limits(added, request.protection, request.role).and_then(|()| {
            if request.flags & libc::MAP_ANONYMOUS == 0 {
                self.map_file(request, span)
            } else if request.role == Role::Shared {
                self.map_shared(request, span)
            } else {
                self.map_private(request, span, Backing::Zeros)
            }
        });
        mapped.map(|()| span.start).inspect_err(|_| self.settle_failed_mapping(span, claimed))
    }

    /// The kernel may clear the place for a mapping, and only then fail to make it.
    pub(super) fn settle_failed_mapping(&mut self, span: Span, claimed: &[Span]) {
        release(claimed);
        let parts = self.rt.engine.space.mappings.within(span).map(|(part, _)| part);
        for part in parts.filter(|part| mappings::has_hole(*part)).collect::<Vec<_>>() {
            let _ = self.unmap(part);
        }
    }

    pub(super) fn map_private(
        &mut self,
        request: Request,
        span: Span,
        backing: Backing,
    ) -> Result<(), Errno> {
        let Request { protection, role, flags, descriptor, offset, .. } = request;
        mappings::map_over(span, host::protection(protection), flags, descriptor, offset)?;
        self.change(Effect::Map { span, mapping: Mapping { protection, backing, role } });
        Ok(())
    }

    pub(super) fn check_limits(
        &self,
        added: u64,
        protection: Protection,
        role: Role,
    ) -> Result<(), Errno> {
        let is_data = |protection: Protection, role| {
            protection.writable() && matches!(role, Role::Plain | Role::Heap)
        };
        let within = |limit: u64, counts: &dyn Fn(Mapping) -> bool| {
            let parts =
                self.rt.engine.space.mappings.iter().filter(|(_, mapping)| counts(*mapping));
            limit == u64::MAX
                || parts.map(|(span, _)| span.length).sum::<u64>().saturating_add(added) <= limit
        };
        let limits = self.limits.borrow();
        // The stack is mapped whole here, and natively only as far as it has grown.
        let allowed = role == Role::Stack
            || within(limits.address_space(), &|mapping| mapping.role != Role::Stack)
                && (!is_data(protection, role)
                    || within(limits.data(), &|mapping| is_data(mapping.protection, mapping.role)));
        allowed.then_some(()).ok_or(NO_MEMORY)
    }

    pub(in crate::runtime) fn unmap(&mut self, span: Span) -> Result<(), Errno> {
        self.check_mapped_files(Some(span));
        for (part, _) in self.rt.engine.space.mappings.within(span) {
            mappings::unmap(part)?;
        }
        self.change(Effect::Unmap { span });
        Ok(())
    }

    /// As the kernel does, this changes what it can up to the first hole.
    pub(in crate::runtime) fn protect(
        &mut self,
        span: Span,
        protection: Protection,
    ) -> Result<(), Errno> {
        self.for_each_part(span, true, |task, part, _| {
            if task.rt.layout.on_demand.covers(part.start) {
                return task.protect_on_demand(part, protection);
            }
            let real = Span::new(task.view(part.start), part.length);
            mappings::protect(real, host::protection(protection))?;
            task.change(Effect::Protect { span: part, protection });
            Ok(())
        })
    }

    /// Visits the mapped parts of `span`, each within one view of shared memory, and each wholly
    /// from a file or not at all. A hole gives `ENOMEM`, either at once or at the end.
    pub(super) fn for_each_part(
        &mut self,
        span: Span,
        stop_at_hole: bool,
        mut visit: impl FnMut(&mut Self, Span, Mapping) -> Result<(), Errno>,
    ) -> Result<(), Errno> {
        let (mut at, mut whole) = (span.start, true);
        while at < span.end() {
            let space = &self.rt.engine.space;
            let Some((mut part, mapping)) =
                space.mappings.within(Span::between(at, span.end())).next()
            else {
                return Err(NO_MEMORY);
            };
            whole &= part.start == at;
            if !whole && stop_at_hole {
                break;
            }
            if let Some((view, _)) = space.shared.get_key_value(&part.start) {
                part = part.intersection(Span::between(view.start, view.end));
            }
            if let Some(file) = self.rt.layout.remapped_files.overlapping(part.range()).next() {
                let edge = if file.start > part.start { file.start } else { file.end };
                part = Span::between(part.start, edge.min(part.end()));
            }
            part = Span::between(part.start, self.rt.layout.on_demand.first_edge(part));
            visit(self, part, mapping)?;
            at = part.end();
        }
        whole.then_some(()).ok_or(NO_MEMORY)
    }
}

pub(super) fn release(claimed: &[Span]) {
    for span in claimed {
        let _ = mappings::unmap(*span);
    }
}
