//! Memory that something else can write is an input.
//!
//! The guest's own view of it is inaccessible. The real memory is mapped elsewhere, the *live*
//! view, beside a *shadow* that holds what replay will hold. Translated code makes the usual loads
//! and stores by itself, while the two agree. Any other instruction that touches it is run here:
//! where live and shadow differ, an event first brings the shadow up to date. Two views of one page
//! in one process need nothing more, for each is just changed by the other.

use std::ops::Range;

use iced_x86::{Instruction, Mnemonic};
use ttd_engine::host::{self, Errno};
use ttd_engine::{Access, GuestFault, SharedView, Stop, memory};
use ttd_trace_format::{Address, Backing, Effect, Mapping, PAGE_SIZE, Protection, Role, Span};

use super::layout::{Request, release};
use super::on_demand::LARGEST_STORED;
use crate::runtime::Task;
use crate::runtime::raw::{guest, mappings};

/// Flipping these bits gives a view's preferred place. Neighbours then stay neighbours, so a system
/// call's buffer can span two mappings.
const LIVE_BITS: u64 = 0x4000_0000_0000;
const SHADOW_BITS: u64 = 0x4100_0000_0000;
/// Memory is compared in pieces of this many bytes. Fewer equal ones between two changes cost less
/// than another effect.
const PIECE: usize = 16;

const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;

type Page = [u8; PAGE_SIZE as usize];

fn place_view(span: Span, bits: u64) -> Result<Span, Errno> {
    let preferred = Span::new(Address(span.start.0 ^ bits), span.length);
    host::claim(preferred, READ_WRITE).map(|()| preferred).or_else(|_| host::allocate(span.length))
}

fn shifted(span: Span, distance: u64) -> Span {
    Span::new(span.start + distance, span.length)
}

/// The stretches in which two pages differ. Each begins and ends with a byte that does.
fn differences<'a>(new: &'a Page, old: &'a Page) -> impl Iterator<Item = Range<usize>> + 'a {
    let (new_pieces, old_pieces) = (new.as_chunks::<PIECE>().0, old.as_chunks::<PIECE>().0);
    let mut changed =
        (0..new_pieces.len()).filter(|&at| new_pieces[at] != old_pieces[at]).peekable();
    std::iter::from_fn(move || {
        let first = changed.next()?;
        let mut end = first + 1;
        while changed.next_if_eq(&end).is_some() {
            end += 1;
        }
        let (bytes, differs) = (first * PIECE..end * PIECE, |at: &usize| new[*at] != old[*at]);
        Some(bytes.clone().find(differs)?..bytes.rev().find(differs)? + 1)
    })
}

impl Task {
    pub(super) fn map_shared(&mut self, request: Request, span: Span) -> Result<(), Errno> {
        let Request { protection, flags, descriptor, offset, .. } = request;
        let real = mappings::map_anywhere(
            span.length,
            host::protection(protection),
            flags,
            descriptor,
            offset,
        )?;
        self.watch(span, real, protection, flags & libc::MAP_ANONYMOUS != 0)
    }

    /// Gives the guest, at `span`, the shared memory that is now mapped at `real`.
    pub(super) fn watch(
        &mut self,
        span: Span,
        real: Span,
        protection: Protection,
        is_zeros: bool,
    ) -> Result<(), Errno> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        mappings::map_over(span, libc::PROT_NONE, flags, -1, 0)?;
        let is_on_demand = !is_zeros && span.length > LARGEST_STORED;
        let mapping = Mapping { protection, backing: Backing::Zeros, role: Role::Shared };
        match is_on_demand {
            true => self.add_unread_shared(span, protection),
            false => self.change(Effect::Map { span, mapping }),
        }
        let (live, shadow) = (place_view(span, LIVE_BITS)?, place_view(span, SHADOW_BITS)?);
        mappings::remap(real, live)?;
        let view = SharedView { live: live.start - span.start, shadow: shadow.start - span.start };
        self.rt.engine.space.shared.insert(span.range(), view);
        self.publish_hidden(span);
        self.rt.engine.shared_memory_changed(span);
        if !is_zeros && !is_on_demand {
            self.log_shared_pages(span);
        }
        Ok(())
    }

    pub(super) fn log_shared_pages(&mut self, span: Span) {
        for (part, view) in self.shared_parts(span) {
            // It may be unreadable, or reach past the end of its file.
            let _ = self.refresh(part, view);
        }
    }

    pub(super) fn remap_shared(
        &mut self,
        old: Span,
        new: Span,
        protection: Protection,
        keeps_old: bool,
    ) -> Result<(), Errno> {
        // With an old length of 0, the kernel maps the same pages again.
        let moved = if keeps_old { 0 } else { old.length };
        let real = host::allocate(new.length)?;
        mappings::remap(Span::new(self.view(old.start), moved), real)
            .inspect_err(|_| release(&[real]))?;
        if moved > 0 {
            self.unmap(old)?;
        }
        self.watch(new, real, protection, false)
    }

    pub(super) fn forget_shared(&mut self, span: Span) {
        let parts = self.shared_parts(span);
        for (part, view) in &parts {
            release(&[shifted(*part, view.live), shifted(*part, view.shadow)]);
        }
        if !parts.is_empty() {
            self.rt.engine.space.shared.remove(span.range());
            self.publish_hidden(span);
            self.rt.engine.shared_memory_changed(span);
        }
    }

    pub(super) fn shared_parts(&self, span: Span) -> Vec<(Span, SharedView)> {
        let parts = self.rt.engine.space.shared.overlapping(span.range());
        parts
            .map(|(range, view)| (Span::between(range.start, range.end).intersection(span), *view))
            .collect()
    }

    fn set_shadow(&mut self, address: Address, view: SharedView, bytes: &[u8]) {
        let _ = memory::write(address + view.shadow, bytes);
        self.rt.engine.retire(Span::new(address, bytes.len() as u64));
    }

    /// Logs, as effects, how the pages of `span` have changed.
    fn refresh(&mut self, span: Span, view: SharedView) -> Result<(), GuestFault> {
        let (mut live, mut shadow) = ([0; PAGE_SIZE as usize], [0; PAGE_SIZE as usize]);
        let pages = span.pages();
        for page in (pages.start.0..pages.end().0).step_by(PAGE_SIZE as usize).map(Address) {
            let in_span = |fault| GuestFault { address: page.max(span.start), ..fault };
            memory::read(page + view.live, &mut live).map_err(in_span)?;
            memory::read(page + view.shadow, &mut shadow)?;
            for changed in differences(&live, &shadow) {
                self.log_change(page + changed.start as u64, view, &live[changed]);
            }
        }
        Ok(())
    }

    fn log_change(&mut self, address: Address, view: SharedView, bytes: &[u8]) {
        self.effect(Effect::Write { address, bytes });
        self.set_shadow(address, view, bytes);
    }

    pub(in crate::runtime) fn refresh_shared_code(&mut self) {
        let code = Span::new(self.cpu.pc, PAGE_SIZE / 8);
        self.commit_change(|task| {
            for (part, view) in task.shared_parts(code) {
                let _ = task.refresh(part, view);
            }
        });
    }

    pub(in crate::runtime) fn touches_shared_memory(&self, stop: Stop) -> bool {
        match stop {
            Stop::Fault(fault) => {
                fault.is_refused_access()
                    && !fault.is_fetch()
                    && self.view(fault.address) != fault.address
            }
            _ => stop == Stop::SharedAccess,
        }
    }

    /// Runs the instruction at which the guest has stopped.
    pub(in crate::runtime) fn step_on_shared_memory(&mut self) -> Stop {
        let pc = self.cpu.pc;
        let instruction = match self.rt.engine.instruction_at(pc) {
            Ok(instruction) => instruction,
            Err(fault) => return Stop::Fault(fault),
        };
        if let Some(access) = self.rt.engine.plain_access(&instruction, &self.cpu) {
            self.rt.engine.expect_shared_access(pc, access.span.start);
            if let Some(view) = self.sole_view(access) {
                match self.step_on_operand(&instruction, access, view) {
                    Ok(Stop::SharedAccess) => {}
                    result => return result.unwrap_or_else(Stop::Fault),
                }
            }
        }
        let accesses = self.rt.engine.accesses(&self.cpu);
        self.with_window(&accesses, |task| task.settled(|task| task.rt.engine.step(&mut task.cpu)))
            .unwrap_or_else(Stop::Fault)
    }

    /// Tries a step again for as long as its own code turns out to be shared and out of date.
    fn settled(&mut self, step: impl Fn(&mut Self) -> Stop) -> Stop {
        loop {
            match step(self) {
                Stop::SharedCode => self.refresh_shared_code(),
                stop => return stop,
            }
        }
    }

    /// The view that holds all of an access, if the guest is allowed it.
    fn sole_view(&self, access: Access) -> Option<SharedView> {
        let space = &self.rt.engine.space;
        let (range, view) = space.shared.get_key_value(&access.span.start)?;
        let (extent, mapping) = space.mappings.at(access.span.start)?;
        let allowed = if access.writes {
            mapping.protection.writable()
        } else {
            mapping.protection.readable()
        };
        (allowed && access.span.end() <= range.end.min(extent.end())).then_some(*view)
    }

    /// The quick way: the instruction works on a copy of its operand.
    fn step_on_operand(
        &mut self,
        instruction: &Instruction,
        access: Access,
        view: SharedView,
    ) -> Result<Stop, GuestFault> {
        let Access { span, reads, writes } = access;
        let (live, length) = (span.start + view.live, span.length as usize);
        let locked = instruction.has_lock_prefix() || instruction.mnemonic() == Mnemonic::Xchg;
        let (mut seen, mut shadow, mut result) = ([0; 64], [0; 64], [0; 64]);
        let (seen, shadow, result) =
            (&mut seen[..length], &mut shadow[..length], &mut result[..length]);
        let as_guest =
            |fault: GuestFault| GuestFault { address: fault.address - view.live, ..fault };
        loop {
            memory::read(live, seen).map_err(as_guest)?;
            memory::read(span.start + view.shadow, shadow)?;
            if reads && seen != shadow {
                self.commit_change(|task| {
                    // What changed beside it is likely to be read next.
                    let _ = task.refresh(span, view);
                    if memory::read(span.start + view.shadow, shadow).is_err() || seen != shadow {
                        task.log_change(span.start, view, seen);
                    }
                });
            }
            let before = (self.cpu.general, self.cpu.flags, self.cpu.pc);
            result.copy_from_slice(seen);
            match self.rt.engine.step_redirected(&mut self.cpu, span.start, result) {
                Stop::SharedCode => {
                    self.refresh_shared_code();
                    continue;
                }
                Stop::Stepped if writes => {}
                stop => return Ok(stop),
            }
            if !locked {
                memory::write(live, result).map_err(as_guest)?;
            } else if !guest::compare_exchange(live, seen, result) {
                (self.cpu.general, self.cpu.flags, self.cpu.pc) = before;
                continue;
            }
            if let (true, Ok(word)) = (locked, <[u8; 4]>::try_from(&*result)) {
                self.follow_robust_lock(span.start, u32::from_le_bytes(word));
            }
            self.set_shadow(span.start, view, result);
            return Ok(Stop::Stepped);
        }
    }

    /// The general way: while `work` runs, the guest's own view holds the shadow's bytes for the
    /// given accesses. Whatever it changes is then passed on.
    pub(in crate::runtime) fn with_window<T>(
        &mut self,
        accesses: &[Access],
        work: impl FnOnce(&mut Self) -> T,
    ) -> Result<T, GuestFault> {
        let mut open = Vec::new();
        for access in accesses {
            for (shared, view) in self.shared_parts(access.span) {
                let parts = self
                    .rt
                    .engine
                    .space
                    .mappings
                    .within(shared)
                    .filter(|(_, mapping)| mapping.protection.readable());
                open.extend(
                    parts.map(|(part, mapping)| (part, view, mapping.protection, access.writes)),
                );
            }
        }
        self.commit_change(|task| {
            open.iter().try_for_each(|&(part, view, ..)| task.refresh(part, view))
        })?;
        let protect = |part: Span, protection| {
            // These pages are the guest's, and hold nothing while they are closed.
            let _ = mappings::protect(part.pages(), protection);
        };
        for &(part, view, protection, _) in &open {
            protect(part, READ_WRITE);
            memory::copy(part.start, part.start + view.shadow, part.length as usize)?;
            protect(part, host::protection(protection));
        }
        let result = work(self);
        for &(part, view, ..) in open.iter().filter(|(.., writes)| *writes) {
            let (mut now, mut before) = (Vec::new(), Vec::new());
            memory::read_prefix(part, &mut now);
            memory::read_prefix(shifted(part, view.shadow), &mut before);
            let mut at = 0;
            // Only what changed, so as not to undo another process's write beside it.
            while let Some(skipped) =
                now[at..].iter().zip(&before[at..]).position(|(new, old)| new != old)
            {
                let start = at + skipped;
                at = start
                    + now[start..]
                        .iter()
                        .zip(&before[start..])
                        .take_while(|(new, old)| new != old)
                        .count();
                let _ = memory::write(part.start + start as u64 + view.live, &now[start..at]);
            }
            self.set_shadow(part.start, view, &now);
        }
        for &(part, ..) in &open {
            protect(part, libc::PROT_NONE);
        }
        Ok(result)
    }
}
