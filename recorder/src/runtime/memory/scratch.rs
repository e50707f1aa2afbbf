//! A task's own memory for the kernel to use during one system call.

use ttd_engine::host::Errno;
use ttd_trace_format::{Address, PAGE_SIZE, Span};

use crate::runtime::raw::mappings::Area;

const USUAL_LENGTH: u64 = 256 << 10;
/// An area larger than this is given back after its call.
const LARGEST_KEPT: u64 = 4 << 20;

#[derive(Default)]
pub struct Scratch {
    areas: Vec<Area>,
    used: u64,
    /// Areas that end in a guard page, and serve one call.
    guarded: Vec<Area>,

    /// The last path that the call named.
    pub path: Vec<u8>,
}

impl Scratch {
    /// Room for `like`. A large buffer keeps its place within a page, as direct I/O needs.
    pub fn reserve(&mut self, like: Span) -> Result<Address, Errno> {
        let alignment = if like.length >= 512 { PAGE_SIZE } else { 16 };
        let offset = |used: u64| used.next_multiple_of(alignment) + like.start.0 % alignment;
        if self
            .areas
            .last()
            .is_none_or(|area| offset(self.used).saturating_add(like.length) > area.span().length)
        {
            self.areas.push(Area::allocate(like.length.saturating_add(USUAL_LENGTH))?);
            self.used = 0;
        }
        let start = offset(self.used);
        self.used = start + like.length;
        Ok(self.areas[self.areas.len() - 1].span().start + start)
    }

    /// As [`Self::reserve`], for a buffer that ends at a page, where an access must fault.
    pub fn reserve_guarded(&mut self, like: Span) -> Result<Address, Errno> {
        let area = Area::allocate(like.pages().length + PAGE_SIZE)?;
        let guard = area.guard_last_page();
        self.guarded.push(area);
        Ok(guard? - like.length)
    }

    pub fn store(&mut self, bytes: &[u8]) -> Result<Address, Errno> {
        let address = self.reserve(Span::new(Address(0), bytes.len() as u64))?;
        ttd_engine::memory::write(address, bytes).map_err(|_| Errno(libc::ENOMEM))?;
        Ok(address)
    }

    pub fn store_words(&mut self, words: &[u64]) -> Result<Address, Errno> {
        self.store(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
    }

    #[inline]
    pub fn reset(&mut self) {
        if std::mem::take(&mut self.used) != 0 || !self.guarded.is_empty() {
            let kept = self.areas.pop_if(|area| area.span().length <= LARGEST_KEPT);
            self.areas.clear();
            self.guarded.clear();
            self.areas.extend(kept);
        }
    }
}
