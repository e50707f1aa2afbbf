//! A vector that can begin as a private view of a file, so that a process pays only for the pages
//! of it that it touches.
#![allow(unsafe_code)]

use std::alloc::{Layout, handle_alloc_error};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsRawFd, BorrowedFd};

use ttd_trace_format::{Address, PAGE_SIZE, Span};

use crate::host::{self, Errno};

const LEAST_ROOM: u64 = 256 << 10;

pub(super) struct MappedTable<T> {
    memory: Span,
    length: usize,
    /// The memory is one mapping, which the kernel can move and extend.
    is_one_mapping: bool,
    items: PhantomData<T>,
}

fn out_of_memory<T>(_: Errno) -> T {
    handle_alloc_error(Layout::new::<[u8; LEAST_ROOM as usize]>())
}

impl<T: Copy> MappedTable<T> {
    pub fn new() -> Self {
        Self::with_room(0)
    }

    fn with_room(bytes: u64) -> Self {
        let memory = host::allocate(bytes.max(LEAST_ROOM).next_multiple_of(PAGE_SIZE));
        let memory = memory.unwrap_or_else(out_of_memory);
        Self { memory, length: 0, is_one_mapping: true, items: PhantomData }
    }

    /// # Safety
    /// `bytes` of the file from `offset`, a page's start, must be the [`Self::span`] of a table of
    /// the same type, and must never change.
    pub unsafe fn view(file: BorrowedFd<'_>, offset: u64, bytes: u64) -> Result<Self, Errno> {
        let mut table = Self::with_room(2 * bytes);
        if bytes > 0 {
            let front = Span::new(table.memory.start, bytes).pages();
            let (protection, flags) =
                (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_FIXED);
            // SAFETY: it replaces a part of this table's own memory.
            unsafe { host::map(front, protection, flags, file.as_raw_fd(), offset) }?;
            (table.length, table.is_one_mapping) = (bytes as usize / size_of::<T>(), false);
        }
        Ok(table)
    }

    /// Where the items are.
    pub fn span(&self) -> Span {
        Span::new(self.memory.start, (self.length * size_of::<T>()) as u64)
    }

    pub fn clear(&mut self) {
        self.length = 0;
    }

    /// Returns its index.
    #[inline]
    pub fn push(&mut self, item: T) -> u32 {
        self.extend(&[item]);
        self.length as u32 - 1
    }

    #[inline]
    pub fn extend(&mut self, items: &[T]) {
        let needed = self.span().length + size_of_val(items) as u64;
        if needed > self.memory.length {
            self.grow(needed);
        }
        // SAFETY: there is room after the last item, and `items` cannot borrow from this table.
        unsafe {
            let end = (self.memory.start.0 as *mut T).add(self.length);
            end.copy_from_nonoverlapping(items.as_ptr(), items.len());
        }
        self.length += items.len();
    }

    #[cold]
    fn grow(&mut self, needed: u64) {
        let length = (2 * needed).next_multiple_of(PAGE_SIZE);
        if !self.is_one_mapping {
            let mut larger = Self::with_room(length);
            larger.extend(self);
            return *self = larger;
        }
        let arguments =
            [self.memory.start.0, self.memory.length, length, libc::MREMAP_MAYMOVE as u64];
        // SAFETY: the mapping is this table's, and nothing borrows from it.
        let start = unsafe { host::syscall(libc::SYS_mremap, arguments) };
        self.memory = Span::new(Address(start.unwrap_or_else(out_of_memory)), length);
    }
}

impl MappedTable<u32> {
    pub fn zeros(length: usize) -> Self {
        let mut table = Self::with_room(4 * length as u64);
        table.length = length;
        table
    }
}

impl<T> Deref for MappedTable<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the memory is aligned to a page, and begins with that many items.
        unsafe { std::slice::from_raw_parts(self.memory.start.0 as *const T, self.length) }
    }
}

impl<T> DerefMut for MappedTable<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.memory.start.0 as *mut T, self.length) }
    }
}

impl<T> Drop for MappedTable<T> {
    fn drop(&mut self) {
        // SAFETY: the memory is this table's, and nothing borrows from it.
        let _ = unsafe { host::unmap(self.memory) };
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn a_view_changes_and_grows_without_its_file() -> std::io::Result<()> {
        let mut file = tempfile::tempfile()?;
        file.write_all(&(0..3000u32).flat_map(u32::to_ne_bytes).collect::<Vec<_>>())?;
        // SAFETY: any bytes are valid numbers, and the file is this test's.
        let view = || unsafe { MappedTable::<u32>::view(file.as_fd(), PAGE_SIZE, 4 * 1976) };
        let mut table = view()?;
        table[0] = 7;
        (3000..1_000_000).for_each(|number| _ = table.push(number));
        assert!(table.iter().copied().eq([7].into_iter().chain(1025..1_000_000)));
        assert!(view()?.iter().copied().eq(1024..3000));
        Ok(())
    }
}
