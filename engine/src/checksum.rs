//! The test mode's checksum of all private writable memory.
#![allow(unsafe_code)]

use ttd_trace_format::{Mappings, PAGE_SIZE, Role};
use twox_hash::XxHash3_64;

use crate::{host, memory};

/// Larger mappings are reservations, such as a sanitizer's terabytes of shadow.
const LARGEST_MAPPING: u64 = 4 << 30;

#[derive(Clone, Copy)]
pub struct MemoryChecksum {
    /// With no swap, an anonymous page that is not resident has never been written.
    absent_means_zero: bool,
}

impl MemoryChecksum {
    pub fn for_this_machine() -> Self {
        // SAFETY: all zeros is a valid `sysinfo`, and the call only fills it in.
        let absent_means_zero = unsafe {
            let mut info: libc::sysinfo = std::mem::zeroed();
            libc::sysinfo(&raw mut info) == 0 && info.totalswap == 0
        };
        Self { absent_means_zero }
    }

    /// Returns the checksum, to which pages of zeros add nothing, and a measure of the work done.
    pub fn of(self, mappings: &Mappings) -> (u64, u64) {
        let (mut sum, mut work) = (0u64, 0);
        let mut page = [0; PAGE_SIZE as usize];
        let mut resident = Vec::new();
        for (span, mapping) in mappings.iter() {
            if !mapping.protection.writable()
                || mapping.role == Role::Shared
                || span.length > LARGEST_MAPPING
            {
                continue;
            }
            resident.clear();
            resident.resize((span.length / PAGE_SIZE) as usize, 1u8);
            if self.absent_means_zero && mapping.backing == ttd_trace_format::Backing::Zeros {
                let arguments = [span.start.0, span.length, resident.as_mut_ptr() as u64];
                // SAFETY: `resident` has a byte for each page. On failure, more pages are read.
                let _ = unsafe { host::syscall(libc::SYS_mincore, arguments) };
            }
            work += 1 + resident.len() as u64 / 256;
            for (index, _) in resident.iter().enumerate().filter(|(_, state)| **state & 1 == 1) {
                let address = span.start + index as u64 * PAGE_SIZE;
                if memory::read(address, &mut page).is_ok() && page != [0; PAGE_SIZE as usize] {
                    sum = sum.wrapping_add(XxHash3_64::oneshot_with_seed(address.0, &page));
                }
                work += 1;
            }
        }
        (sum, work)
    }
}
