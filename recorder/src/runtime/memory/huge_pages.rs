//! Mappings of huge pages, whose address and length the kernel rounds to the size of one.

use std::os::fd::RawFd;

use nix::sys::statfs::{HUGETLBFS_MAGIC, fstatfs};
use ttd_engine::host::Errno;
use ttd_trace_format::{Address, PAGE_SIZE, Span};

use super::layout::release;
use crate::runtime::Task;
use crate::runtime::limits::with_room;
use crate::runtime::raw::descriptors::borrow_file;

/// The size of the pages that an `mmap` asks for.
pub(super) fn page_size_of(flags: i32, descriptor: RawFd) -> u64 {
    let huge = match (flags & libc::MAP_ANONYMOUS != 0, flags & libc::MAP_HUGETLB != 0) {
        (true, false) => None,
        (true, true) => match flags >> libc::MAP_HUGE_SHIFT & libc::MAP_HUGE_MASK {
            0 => default_size(),
            // Those of x86-64. The kernel refuses any other.
            order => matches!(order, 21 | 30).then(|| 1 << order),
        },
        (false, _) if descriptor < 0 => None,
        (false, _) => fstatfs(&*borrow_file(descriptor))
            .ok()
            .filter(|system| system.filesystem_type() == HUGETLBFS_MAGIC)
            .map(|system| system.block_size() as u64),
    };
    huge.unwrap_or(PAGE_SIZE)
}

fn default_size() -> Option<u64> {
    let text = with_room(|| std::fs::read_to_string("/proc/meminfo")).ok()?;
    let figure = text.lines().find_map(|line| line.strip_prefix("Hugepagesize:"))?;
    Some(figure.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}

impl Task {
    /// As [`Self::claim_room`], at a multiple of `page`.
    pub(super) fn claim_aligned_room(
        &self,
        length: u64,
        page: u64,
        hint: Address,
        band: Option<Span>,
    ) -> Result<Span, Errno> {
        let room = self.claim_room(length + page - PAGE_SIZE, hint, band)?;
        let span = Span::new(Address(room.start.0.next_multiple_of(page)), length);
        let spare = [Span::between(room.start, span.start), Span::between(span.end(), room.end())];
        spare.into_iter().filter(|part| !part.is_empty()).for_each(|part| release(&[part]));
        Ok(span)
    }
}
