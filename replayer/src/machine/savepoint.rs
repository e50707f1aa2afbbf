//! A state that a machine can be put back in, many times, within one process.
//!
//! A fork would do the same, but it takes a millisecond and loses what the copy has translated. Here
//! all writable memory is write-protected, and a page is copied when it is first written. It then
//! stays writable, since the next run from the savepoint is likely to write the same pages.
#![allow(unsafe_code)]

use std::collections::BTreeMap;

use rangemap::RangeSet;
use ttd_engine::{Cpu, host, memory, pages_of};
use ttd_trace_format::{
    Address, Backing, Effect, Mappings, PAGE_SIZE, Protection, Span, ThreadId, Tick,
};

use super::address_space::system;
use super::script::Script;
use super::{Failure, Machine, Outside, Thread};

/// A page that so many runs in a row have left alone is write-protected again.
const MOST_IDLE_RUNS: u8 = 16;

const READ_ONLY: Protection = Protection(1);

type Page = Box<[u8; PAGE_SIZE as usize]>;

pub(super) struct Savepoint {
    cpu: Box<Cpu>,
    thread: ThreadId,
    threads: BTreeMap<ThreadId, Thread>,
    script: Script,
    tick: Tick,
    mappings: Mappings,
    /// The pages that are not write-protected, with what they held and their count of idle runs.
    open: BTreeMap<Address, (Page, u8)>,
    /// Where this run has changed the mappings. Writes there are not tracked.
    remapped: RangeSet<Address>,
    /// What this run has written in spite of its protection, such as code.
    forced: Vec<Span>,
    /// What the pages of `copied` held, unless that is zeros in anonymous memory.
    copies: BTreeMap<Address, Page>,
    copied: RangeSet<Address>,
}

fn read_page(address: Address) -> Option<Page> {
    memory::read_array(address).ok().map(Box::new)
}

fn protect(span: Span, protection: Protection) -> Result<(), Failure> {
    // SAFETY: every caller passes a part of the guest's mappings.
    unsafe { host::protect(span, host::protection(protection)) }.map_err(system)
}

fn write_protect(mappings: &Mappings, span: Span) -> Result<(), Failure> {
    let mut writable = mappings.within(span).filter(|(_, mapping)| mapping.protection.writable());
    writable.try_for_each(|(part, mapping)| protect(part, Protection(mapping.protection.0 & 4 | 1)))
}

fn unprotect(mappings: &Mappings, span: Span) -> Result<(), Failure> {
    let mut writable = mappings.within(span).filter(|(_, mapping)| mapping.protection.writable());
    writable.try_for_each(|(part, mapping)| protect(part, mapping.protection))
}

const EVERYWHERE: Span = Span::new(Address(0), u64::MAX);

impl Savepoint {
    /// False if the page is not one that was write-protected here.
    fn open_page(&mut self, page: Address) -> bool {
        let Some((_, mapping)) = self.mappings.at(page) else { return false };
        if !mapping.protection.writable()
            || self.remapped.contains(&page)
            || self.open.contains_key(&page)
        {
            return false;
        }
        let Some(contents) = read_page(page) else { return false };
        self.open.insert(page, (contents, 0));
        protect(Span::new(page, PAGE_SIZE), mapping.protection).is_ok()
    }

    fn copy(&mut self, span: Span) {
        for (part, mapping) in self.mappings.within(span.pages()) {
            for gap in Vec::from_iter(self.copied.gaps(&part.range())) {
                let (gap, is_hidden) =
                    (Span::between(gap.start, gap.end), !mapping.protection.readable());
                // A page that the guest has made inaccessible still has its contents.
                let is_opened = is_hidden && protect(gap, READ_ONLY).is_ok();
                for page in pages_of(gap) {
                    let saved = self.open.get(&page).map(|(contents, _)| contents.clone());
                    let contents = saved.or_else(|| read_page(page)).filter(|contents| {
                        mapping.backing != Backing::Zeros || contents.iter().any(|byte| *byte != 0)
                    });
                    self.copies.extend(contents.map(|contents| (page, contents)));
                }
                if is_opened {
                    _ = protect(gap, mapping.protection);
                }
            }
            self.copied.insert(part.range());
        }
    }

    /// Call before anything but the guest's own code writes there.
    pub fn before_write(&mut self, span: Span) {
        for gap in Vec::from_iter(self.remapped.gaps(&span.range())) {
            let gap = Span::between(gap.start, gap.end);
            for (part, mapping) in Vec::from_iter(self.mappings.within(gap)) {
                if mapping.protection.writable() {
                    pages_of(part).for_each(|page| _ = self.open_page(page));
                } else if mapping.protection.readable() {
                    self.copy(part);
                    self.forced.push(part);
                } else {
                    self.copy(part);
                    self.remapped.insert(part.pages().range());
                }
            }
        }
    }

    /// Call before the mappings change there. `mappings` are the present ones.
    pub fn before_remapping(&mut self, mappings: &Mappings, span: Span) -> Result<(), Failure> {
        if span.is_empty() {
            return Ok(());
        }
        self.copy(span);
        self.open.extract_if(span.range(), |_, _| true).for_each(drop);
        self.remapped.insert(span.range());
        unprotect(mappings, span)
    }

    fn restore_open_pages(&mut self) -> Result<(), Failure> {
        let lost = |_| Failure::System("a page of the savepoint has gone".into());
        let (mut now, mut idle_pages) = ([0; PAGE_SIZE as usize], Vec::new());
        for (&page, (contents, idle_runs)) in &mut self.open {
            memory::read(page, &mut now).map_err(lost)?;
            *idle_runs += 1;
            if now != **contents {
                memory::write(page, &contents[..]).map_err(lost)?;
                *idle_runs = 0;
            } else if *idle_runs == MOST_IDLE_RUNS {
                idle_pages.push(page);
            }
        }
        idle_pages.into_iter().try_for_each(|page| {
            self.open.remove(&page);
            write_protect(&self.mappings, Span::new(page, PAGE_SIZE))
        })
    }
}

impl Machine {
    /// Makes this the state that [`Self::restore`] returns to. The digests of branches are no longer
    /// checked, since a run that leaves the record numbers the targets in another order.
    pub(super) fn save(&mut self) -> Result<(), Failure> {
        write_protect(&self.engine.space.mappings, EVERYWHERE)?;
        let (open, remapped, forced, copies, copied) = Default::default();
        self.checks_branches = false;
        self.savepoint = Some(Box::new(Savepoint {
            cpu: self.cpu.clone(),
            thread: self.thread,
            threads: self.threads.clone(),
            script: self.script.clone(),
            tick: self.engine.tick(),
            mappings: self.engine.space.mappings.clone(),
            open,
            remapped,
            forced,
            copies,
            copied,
        }));
        Ok(())
    }

    /// The machine must be in the saved state.
    pub(super) fn drop_savepoint(&mut self) -> Result<(), Failure> {
        self.savepoint.take().map_or(Ok(()), |saved| unprotect(&saved.mappings, EVERYWHERE))
    }

    /// How many pages a restore looks at. `None` if there is no savepoint.
    pub(super) fn pages_to_restore(&self) -> Option<usize> {
        self.savepoint.as_ref().map(|savepoint| savepoint.open.len())
    }

    /// Whether a fault came only of the savepoint's protection. The instruction can then run again.
    pub(super) fn is_first_write(&mut self, address: Address) -> bool {
        self.savepoint.as_mut().is_some_and(|savepoint| savepoint.open_page(address.page_start()))
    }

    pub(super) fn restore(&mut self, outside: &mut dyn Outside) -> Result<(), Failure> {
        let Some(mut saved) = self.savepoint.take() else { return Ok(()) };
        for range in std::mem::take(&mut saved.remapped) {
            let span = Span::between(range.start, range.end);
            self.change_layout(&Effect::Unmap { span }, outside)?;
            for (span, mapping) in saved.mappings.within(span) {
                self.change_layout(&Effect::Map { span, mapping }, outside)?;
            }
            for (&page, contents) in saved.copies.range(range) {
                self.write(page, &contents[..])?;
            }
            write_protect(&saved.mappings, span)?;
        }
        for span in std::mem::take(&mut saved.forced) {
            for page in pages_of(span) {
                let part = span.intersection(Span::new(page, PAGE_SIZE));
                let contents = saved.copies.get(&page).map_or(&[0; PAGE_SIZE as usize], |it| it);
                let bytes = &contents[(part.start - page) as usize..][..part.length as usize];
                self.write(part.start, bytes)?;
            }
        }
        saved.restore_open_pages()?;
        self.cpu.clone_from(&saved.cpu);
        (self.thread, self.threads) = (saved.thread, saved.threads.clone());
        self.script = saved.script.clone();
        self.engine.set_clock(saved.tick);
        self.savepoint = Some(saved);
        Ok(())
    }
}
