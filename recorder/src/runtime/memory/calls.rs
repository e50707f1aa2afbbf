//! The system calls that change the address space.

use std::os::fd::AsRawFd;

use ttd_engine::host::{self, Errno};
use ttd_engine::memory;
use ttd_trace_format::{Address, Backing, Effect, Mapping, PAGE_SIZE, Protection, Role, Span};

use super::BAD_ADDRESS;
use super::files::detach;
use super::huge_pages::page_size_of;
use super::layout::{LOW_MAPPINGS, NO_MEMORY, Request, USER_SPACE, release};
use crate::runtime::Task;
use crate::runtime::raw::mappings;

const INVALID: Errno = Errno(libc::EINVAL);

/// The pages that a call names by an aligned address and a length.
fn pages(address: u64, length: u64, too_long: Errno) -> Result<Span, Errno> {
    if !address.is_multiple_of(PAGE_SIZE) {
        return Err(INVALID);
    }
    let length = length.checked_next_multiple_of(PAGE_SIZE).ok_or(too_long)?;
    let fits = address.checked_add(length).is_some_and(|end| end <= USER_SPACE.end().0);
    fits.then_some(Span::new(Address(address), length)).ok_or(too_long)
}

/// For the guest's private pages. The trace is not told.
fn set_protection(span: Span, protection: Protection) {
    let _ = mappings::protect(span, host::protection(protection));
}

/// All of `new` is the guest's, or was claimed for it.
fn move_or_grow(old: Span, new: Span) -> Result<(), Errno> {
    if new.start == old.start {
        release(&[Span::between(old.end(), new.end())]);
    }
    mappings::remap(old, new)
}

impl Task {
    pub(in crate::runtime) fn mmap(&mut self, mut arguments: [u64; 6]) -> Result<u64, Errno> {
        let [_, _, _, flags, descriptor, _] = arguments;
        let (flags, descriptor) = (flags as i32, descriptor as i32);
        if self.may_serve_itself()
            && flags & libc::MAP_ANONYMOUS == 0
            && let Some(copy) = self.copy_if_served(descriptor, flags & libc::MAP_SHARED != 0)?
        {
            arguments[4] = copy.file.as_raw_fd() as u64;
            self.rt.layout.served_path = Some(copy.path.into());
            let mapped = self.map_as_asked(arguments);
            self.rt.layout.served_path = None;
            return mapped;
        }
        self.map_as_asked(arguments)
    }

    fn map_as_asked(&mut self, arguments: [u64; 6]) -> Result<u64, Errno> {
        let [address, length, protection, flags, descriptor, offset] = arguments;
        let (flags, mut descriptor) = (flags as i32, descriptor as i32);
        if self.is_hidden(descriptor) {
            descriptor = -1;
        }
        let role = match flags & libc::MAP_TYPE {
            libc::MAP_PRIVATE => Role::Plain,
            libc::MAP_SHARED | libc::MAP_SHARED_VALIDATE => Role::Shared,
            libc::MAP_DROPPABLE => {
                self.warn("MAP_DROPPABLE cannot be recorded, and was refused with EINVAL".into());
                return Err(INVALID);
            }
            _ => return Err(INVALID),
        };
        if length == 0 || !offset.is_multiple_of(PAGE_SIZE) {
            return Err(INVALID);
        }
        if flags & libc::MAP_GROWSDOWN != 0 {
            if role == Role::Shared
                || flags & (libc::MAP_ANONYMOUS | libc::MAP_HUGETLB) != libc::MAP_ANONYMOUS
            {
                return Err(INVALID);
            }
            let plain = (flags & !libc::MAP_GROWSDOWN) as u64;
            let start = self.map_as_asked([address, length, protection, plain, 0, offset])?;
            self.rt.layout.grows_down.insert(Span::new(Address(start), length).pages().range());
            return Ok(start);
        }
        let placing = libc::MAP_FIXED | libc::MAP_FIXED_NOREPLACE | libc::MAP_32BIT;
        let page = page_size_of(flags, descriptor);
        let length = pages(0, length, NO_MEMORY)?.length.next_multiple_of(page);
        let protection = Protection(protection as u8 & 7);
        let request =
            Request { length, protection, role, flags: flags & !placing, descriptor, offset };
        if flags & (libc::MAP_FIXED | libc::MAP_FIXED_NOREPLACE) == 0 {
            let band = (flags & libc::MAP_32BIT != 0).then_some(LOW_MAPPINGS);
            let span = self.claim_aligned_room(length, page, Address(address), band)?;
            return self.map_claimed(request, span, &[span]).map(|start| start.0);
        }
        let span = pages(address, length, NO_MEMORY)?;
        if flags & libc::MAP_FIXED_NOREPLACE != 0
            && self.rt.engine.space.mappings.within(span).next().is_some()
        {
            return Err(Errno(libc::EEXIST));
        }
        self.map(request, Some(span.start)).map(|start| start.0)
    }

    pub(in crate::runtime) fn munmap(&mut self, address: u64, length: u64) -> Result<u64, Errno> {
        let span = pages(address, length, INVALID)?;
        if span.is_empty() { Err(INVALID) } else { self.unmap(span).map(|()| 0) }
    }

    pub(in crate::runtime) fn mprotect(
        &mut self,
        address: u64,
        length: u64,
        protection: u64,
    ) -> Result<u64, Errno> {
        const KNOWN: u64 = 0xf | libc::PROT_GROWSDOWN as u64;
        let mut span = pages(address, length, NO_MEMORY)?;
        if protection & !KNOWN != 0 {
            return Err(INVALID);
        }
        // This is how the loader makes the stack executable.
        if protection & libc::PROT_GROWSDOWN as u64 != 0 {
            let found = self.rt.engine.space.mappings.at(span.start).ok_or(NO_MEMORY)?;
            let lowest = match self.rt.layout.grows_down.get(&span.start) {
                Some(growing) => growing.start.max(found.0.start),
                None if found.1.role == Role::Stack => found.0.start,
                None => return Err(INVALID),
            };
            span = Span::between(lowest, span.end());
        }
        self.protect(span, Protection(protection as u8 & 7)).map(|()| 0)
    }

    pub(in crate::runtime) fn brk(&mut self, wanted: Address) -> u64 {
        let layout = &self.rt.layout;
        let (old, new) = (layout.heap_end.page_end(), wanted.page_end());
        let moved = if wanted < layout.heap_start || wanted > USER_SPACE.end() {
            false
        } else if new > old {
            let span = Span::between(old, new);
            let request = Request::zeros(span.length, Protection::READ_WRITE, Role::Heap);
            host::claim(span, libc::PROT_NONE).is_ok()
                && self.map_claimed(request, span, &[span]).is_ok()
        } else {
            new == old || self.unmap(Span::between(new, old)).is_ok()
        };
        if moved {
            self.rt.layout.heap_end = wanted;
        }
        self.rt.layout.heap_end.0
    }

    pub(in crate::runtime) fn mremap(&mut self, arguments: [u64; 6]) -> Result<u64, Errno> {
        let [address, old_length, new_length, flags, destination, _] = arguments;
        let (mut old, length) =
            (pages(address, old_length, INVALID)?, pages(0, new_length, INVALID)?.length);
        let has = |flag: i32| flags & flag as u64 != 0;
        let (keeps_old, must_move) =
            (has(libc::MREMAP_DONTUNMAP), has(libc::MREMAP_FIXED | libc::MREMAP_DONTUNMAP));
        if flags & !7 != 0
            || length == 0
            || must_move && !has(libc::MREMAP_MAYMOVE)
            || keeps_old && length != old.length
        {
            return Err(INVALID);
        }
        let (extent, mapping) = self.guest_mapping_at(old.start).ok_or(BAD_ADDRESS)?;
        let fixed =
            has(libc::MREMAP_FIXED).then(|| pages(destination, length, INVALID)).transpose()?;
        if fixed.is_some_and(|fixed| fixed.overlaps(old))
            || old.is_empty() && mapping.role != Role::Shared
        {
            return Err(INVALID);
        }
        if length < old.length {
            self.unmap(Span::between(old.start + length, old.end()))?;
            old.length = length;
        }
        if length == old.length && !must_move {
            return Ok(address);
        }
        let is_copy = self.rt.layout.on_demand.source_of(old.start).is_some();
        let is_file = !is_copy && self.is_one_file(old, mapping.protection);
        if old.end() > extent.end() && !is_file {
            return Err(BAD_ADDRESS);
        }
        // The old pages would have to show the file again. Before Linux 5.13 this is refused too.
        if keeps_old && mapping.role != Role::Shared && (is_file || is_copy) {
            self.warn(
                "MREMAP_DONTUNMAP of a file cannot be recorded, and was refused with EINVAL".into(),
            );
            return Err(INVALID);
        }
        self.check_limits(length - old.length, mapping.protection, mapping.role)?;

        let growth = Span::between(old.end(), old.start + length);
        let (new, claimed) = if let Some(fixed) = fixed {
            (fixed, self.claim_fixed(fixed)?)
        } else if !must_move && !old.is_empty() && host::claim(growth, libc::PROT_NONE).is_ok() {
            (Span::new(old.start, length), vec![growth])
        } else if has(libc::MREMAP_MAYMOVE) {
            let room = self.claim_room(length, Address(0), None)?;
            (room, vec![room])
        } else {
            return Err(NO_MEMORY);
        };
        let mut traits = self.rt.layout.traits_at(old.start);
        let moved = match mapping.role {
            Role::Shared => self.remap_shared(old, new, mapping.protection, keeps_old),
            _ if is_copy => self.remap_copy(old, new),
            _ if is_file => self.remap_file(old, new, mapping),
            _ => move_or_grow(old, new).map(|()| self.log_remapping(old, new, mapping)),
        };
        moved.inspect_err(|_| self.settle_failed_mapping(new, &claimed))?;
        if let Some(label) = traits.label.as_mut().filter(|_| self.view(new.start) != new.start) {
            label.version = None;
        }
        self.rt.layout.pass_on(traits, new);
        if keeps_old && mapping.role != Role::Shared {
            self.map(
                Request::zeros(old.length, mapping.protection, mapping.role),
                Some(old.start),
            )?;
        }
        Ok(new.start.0)
    }

    /// Whether `span` can be one private mapping of a file. Once grown, that is several in the trace.
    fn is_one_file(&self, span: Span, protection: Protection) -> bool {
        let (mappings, layout) = (&self.rt.engine.space.mappings, &self.rt.layout);
        !span.is_empty()
            && mappings.gaps(span).is_empty()
            && mappings.within(span).all(|(part, mapping)| {
                mapping.protection == protection
                    && !layout.on_demand.covers(part.start)
                    && layout.is_from_file(part.start, mapping)
            })
    }

    fn log_remapping(&mut self, old: Span, new: Span, mapping: Mapping) {
        if new.start != old.start {
            self.change(Effect::Move { span: old, to: new.start });
        }
        if new.length > old.length {
            self.change(Effect::Map {
                span: Span::between(new.start + old.length, new.end()),
                mapping: Mapping { backing: Backing::Zeros, ..mapping },
            });
        }
    }

    fn remap_file(&mut self, old: Span, new: Span, mapping: Mapping) -> Result<(), Errno> {
        // The kernel keeps pages that were once writable apart from the others, and grows only one
        // piece. So all are writable while some are detached.
        set_protection(old, Protection::READ_WRITE);
        move_or_grow(old, new).inspect_err(|_| set_protection(old, mapping.protection))?;
        let growth = Span::between(new.start + old.length, new.end());
        // As with `mmap`, one that reaches past the end of its file is likely to see the file change.
        if !growth.is_empty() && memory::read_array::<1>(new.end() - 1).is_err() {
            set_protection(new, mapping.protection);
            let real = host::allocate(new.length)?;
            mappings::remap(new, real)?;
            self.change(Effect::Unmap { span: old });
            return self.watch(new, real, mapping.protection, false);
        }
        self.log_remapping(old, new, mapping);
        if !growth.is_empty() {
            self.log_file_pages(growth, mapping.protection);
        }
        set_protection(new, mapping.protection);
        self.rt.layout.remapped_files.insert(new.range());
        Ok(())
    }

    /// Logs pages that come afresh from a file, which may have changed since it was stored.
    fn log_file_pages(&mut self, span: Span, protection: Protection) {
        detach(span, libc::PROT_READ);
        self.log_memory(span);
        set_protection(span, protection);
    }

    pub(in crate::runtime) fn madvise(
        &mut self,
        address: u64,
        length: u64,
        advice: i32,
    ) -> Result<u64, Errno> {
        let span = pages(address, length, INVALID)?;
        // Beyond these are poisoning and guard regions, which callers can do without.
        if !(0..=libc::MADV_DONTNEED_LOCKED + 1).contains(&advice) {
            return Err(INVALID);
        }
        let done = self.for_each_part(span, false, |task, part, mapping| {
            let layout = &mut task.rt.layout;
            let is_file = layout.is_from_file(part.start, mapping);
            let source = layout.on_demand.source_of(part.start);
            match advice {
                libc::MADV_DONTFORK => layout.not_forked.insert(part.range()),
                libc::MADV_DOFORK => layout.not_forked.remove(part.range()),
                libc::MADV_WIPEONFORK | libc::MADV_FREE
                    if is_file || mapping.role == Role::Shared =>
                {
                    return Err(INVALID);
                }
                // The kernel would free such pages at a time of its choosing, so it is done now.
                libc::MADV_FREE => task.discard(part, libc::MADV_DONTNEED)?,
                libc::MADV_WIPEONFORK => layout.wiped_on_fork.insert(part.range()),
                libc::MADV_KEEPONFORK => layout.wiped_on_fork.remove(part.range()),
                libc::MADV_DONTNEED | libc::MADV_DONTNEED_LOCKED
                    if mapping.role != Role::Shared =>
                {
                    task.discard(part, advice)?;
                    if source.is_some() {
                        task.make_unread(part);
                    } else if is_file {
                        task.log_file_pages(part, mapping.protection);
                    }
                }
                _ => {
                    let real = Span::new(source.unwrap_or(task.view(part.start)), part.length);
                    // The other advice changes no private memory.
                    mappings::advise(real, advice)?
                }
            }
            Ok(())
        });
        done.map(|()| 0)
    }

    fn discard(&mut self, span: Span, advice: i32) -> Result<(), Errno> {
        mappings::advise(span, advice)?;
        self.change(Effect::Discard { span });
        Ok(())
    }

    /// In a child, does what the parent advised. The kernel was not told, so that it is logged.
    pub(in crate::runtime) fn follow_fork_advice(&mut self) {
        let span = |range: &std::ops::Range<Address>| Span::between(range.start, range.end);
        for range in self.rt.layout.wiped_on_fork.clone().iter() {
            let _ = self.discard(span(range), libc::MADV_DONTNEED);
        }
        for range in self.rt.layout.not_forked.clone().iter() {
            let _ = self.unmap(span(range));
        }
    }

    pub(in crate::runtime) fn shmat(
        &mut self,
        id: u64,
        address: u64,
        flags: u64,
    ) -> Result<u64, Errno> {
        let has = |flag: i32| flags & flag as u64 != 0;
        let attached = mappings::attach_segment(id, has(libc::SHM_RDONLY))?;
        let address = if has(libc::SHM_RND) { Address(address).page_start().0 } else { address };
        let placed = match address {
            0 => self.claim_room(attached.length, Address(0), None),
            _ => pages(address, attached.length, INVALID).and_then(|span| {
                let taken = self.rt.engine.space.mappings.within(span).next().is_some();
                if taken && !has(libc::SHM_REMAP) {
                    Err(INVALID)
                } else {
                    self.claim_fixed(span).map(|_| span)
                }
            }),
        };
        let span = placed.inspect_err(|_| release(&[attached]))?;
        let protection = Protection(
            1 | u8::from(!has(libc::SHM_RDONLY)) << 1 | u8::from(has(libc::SHM_EXEC)) << 2,
        );
        self.watch(span, attached, protection, false)?;
        self.rt.layout.segments.insert(span.range(), span.start);
        Ok(span.start.0)
    }

    pub(in crate::runtime) fn shmdt(&mut self, address: Address) -> Result<u64, Errno> {
        let attached = self.rt.layout.segments.iter().filter(|(_, base)| **base == address);
        let parts: Vec<_> =
            attached.map(|(pages, _)| Span::between(pages.start, pages.end)).collect();
        if parts.is_empty() {
            return Err(INVALID);
        }
        parts.into_iter().try_for_each(|part| self.unmap(part)).map(|()| 0)
    }
}
