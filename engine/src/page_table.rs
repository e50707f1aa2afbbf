//! Tells translated code, while recording, whether a page is shared and where its views are.
//!
//! The table is a cache with one entry for each value of bits 12 to 27 of an address. An access that
//! finds no entry leaves translated code, and the engine then makes one. The entry of a private page
//! can do no harm when it is out of date, because the guest's own view of shared memory faults.
#![allow(unsafe_code)]

use ttd_trace_format::{Address, PAGE_SIZE, Span};

use crate::host;
use crate::layout::{EngineMemory, PAGE_TABLE, span};
use crate::space::Space;

/// The offsets of an entry's words.
pub(crate) mod word {
    /// Added to an address, it gives less than a page if the entry allows a load from there.
    pub const LOAD_TAG: u32 = 0;
    /// The same for a store.
    pub const STORE_TAG: u32 = 8;
    /// From the guest's address to the live view. It is 0 for a private page, as the next is.
    pub const TO_LIVE: u32 = 16;
    pub const LIVE_TO_SHADOW: u32 = 24;
}

const ENTRY_LENGTH: u32 = 32;
const ENTRIES: u32 = 1 << 16;
const WHOLE: Span = span(PAGE_TABLE, PAGE_TABLE + ENTRIES * ENTRY_LENGTH);

#[derive(Default)]
pub(crate) struct PageTable {
    is_mapped: bool,
}

fn entry(region: &mut EngineMemory, page: Address) -> &mut [u8] {
    let index = (page.0 / PAGE_SIZE) as u32 % ENTRIES;
    region.bytes(PAGE_TABLE + index * ENTRY_LENGTH, ENTRY_LENGTH as usize)
}

impl PageTable {
    /// Makes the entry of the page at `address`. False if there is no memory for the table.
    pub fn add(&mut self, region: &mut EngineMemory, space: &Space, address: Address) -> bool {
        // SAFETY: the range is the engine's, and only this module uses it in a recording.
        let map = || unsafe { host::protect(WHOLE, libc::PROT_READ | libc::PROT_WRITE) }.is_ok();
        self.is_mapped = self.is_mapped || map();
        let page = address.page_start();
        let tag = page.0.wrapping_neg();
        let protection = space.mappings.at(page).map(|(_, mapping)| mapping.protection);
        let words = match (space.shared.get(&page), protection) {
            _ if !self.is_mapped => return false,
            (None, _) => [tag, tag, 0, 0],
            (Some(view), Some(protection)) if protection.readable() => {
                // A store to code must also retire its translations.
                let allows_stores = protection.writable() && !protection.executable();
                let store_tag = if allows_stores { tag } else { tag.wrapping_add(PAGE_SIZE) };
                [tag, store_tag, view.live, view.shadow.wrapping_sub(view.live)]
            }
            (Some(_), _) => [0; 4],
        };
        entry(region, page).copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        true
    }

    /// Call when pages of `span` change their protection, or begin or cease to be shared.
    pub fn remove(&mut self, region: &mut EngineMemory, span: Span) {
        const MOST_ONE_BY_ONE: u64 = ENTRIES as u64 / 4;
        let pages = span.pages();
        if !self.is_mapped || pages.length / PAGE_SIZE > MOST_ONE_BY_ONE {
            return self.clear(region);
        }
        for page in (pages.start.0..pages.end().0).step_by(PAGE_SIZE as usize) {
            let entry = entry(region, Address(page));
            if entry.starts_with(&page.wrapping_neg().to_le_bytes()) {
                entry.fill(0);
            }
        }
    }

    pub fn clear(&mut self, region: &mut EngineMemory) {
        if self.is_mapped {
            region.bytes(PAGE_TABLE, WHOLE.length as usize).fill(0);
        }
    }
}
