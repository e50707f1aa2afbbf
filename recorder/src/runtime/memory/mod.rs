//! The guest's memory: reading and writing it on its behalf, and laying it out.

mod calls;
mod files;
mod growing;
mod hidden;
mod huge_pages;
mod layout;
mod on_demand;
mod scratch;
mod shared;

pub use hidden::{HiddenMemory, Reach};
pub use layout::{LARGEST_STACK, Layout, PROGRAM_BASE, Request, STACK_TOP};
pub use scratch::Scratch;
use ttd_engine::host::Errno;
use ttd_engine::memory;
use ttd_trace_format::{Address, Effect, Item, PAGE_SIZE, Span};

use super::Task;
use super::raw::guest;

pub const BAD_ADDRESS: Errno = Errno(libc::EFAULT);
/// No effect is longer, so that a length that a bad pointer came with reserves no great room.
const LONGEST_WRITE: u64 = 1 << 20;

impl Task {
    /// Where the bytes at a guest address can really be reached.
    #[inline]
    pub(super) fn view(&self, address: Address) -> Address {
        let shared = &self.rt.engine.space.shared;
        if shared.is_empty() {
            return address;
        }
        shared.get(&address).map_or(address, |view| address + view.live)
    }

    /// Cuts `span` wherever its [view](Self::view) jumps.
    pub(super) fn pieces(&self, span: Span) -> Vec<Span> {
        let shared = &self.rt.engine.space.shared;
        if span.is_empty() || span.start.0.checked_add(span.length).is_none() {
            return vec![span];
        }
        let edges =
            shared.overlapping(span.range()).flat_map(|(range, _)| [range.start, range.end]);
        let inner = edges.filter(|edge| span.start < *edge && *edge < span.end());
        let mut cuts: Vec<Address> =
            [span.start].into_iter().chain(inner).chain([span.end()]).collect();
        cuts.dedup();
        cuts.windows(2).map(|pair| Span::between(pair[0], pair[1])).collect()
    }

    /// Whether no one [view](Self::view) holds all of `span`.
    #[inline]
    pub(super) fn is_split(&self, span: Span) -> bool {
        !self.rt.engine.space.shared.is_empty()
            && span.length > PAGE_SIZE - span.start.0 % PAGE_SIZE
            && self.pieces(span).len() > 1
    }

    /// Where the kernel can read `span` in one piece. If that is a copy, it ends where the guest's
    /// readable memory does.
    #[inline]
    pub(super) fn view_to_read(&mut self, span: Span) -> Result<Address, Errno> {
        if self.is_split(span) { self.copy_pieces(span) } else { Ok(self.view(span.start)) }
    }

    #[cold]
    fn copy_pieces(&mut self, span: Span) -> Result<Address, Errno> {
        let mut bytes = Vec::new();
        let is_whole = self.pieces(span).into_iter().all(|piece| {
            memory::read_prefix(Span::new(self.view(piece.start), piece.length), &mut bytes)
        });
        let read = Span::new(span.start, bytes.len() as u64);
        let copy = match is_whole {
            true => self.scratch.reserve(read)?,
            false if read.is_empty() => return Ok(self.view(span.start)),
            false => self.scratch.reserve_guarded(read)?,
        };
        memory::write(copy, &bytes).map(|()| copy).map_err(|_| BAD_ADDRESS)
    }

    #[inline]
    fn read_bytes(&self, address: Address, bytes: &mut [u8]) -> Result<(), Errno> {
        if self.is_split(Span::new(address, bytes.len() as u64)) {
            return self.read_pieces(address, bytes);
        }
        memory::read(self.view(address), bytes).map_err(|_| BAD_ADDRESS)
    }

    #[cold]
    fn read_pieces(&self, address: Address, bytes: &mut [u8]) -> Result<(), Errno> {
        self.pieces(Span::new(address, bytes.len() as u64)).into_iter().try_for_each(|piece| {
            let part = &mut bytes[(piece.start - address) as usize..][..piece.length as usize];
            memory::read(self.view(piece.start), part).map_err(|_| BAD_ADDRESS)
        })
    }

    pub(super) fn read_guest<const N: usize>(&self, address: Address) -> Result<[u8; N], Errno> {
        let mut bytes = [0; N];
        self.read_bytes(address, &mut bytes).map(|()| bytes)
    }

    pub(super) fn read_words<const N: usize>(&self, address: Address) -> Result<[u64; N], Errno> {
        let mut words = [[0; 8]; N];
        self.read_bytes(address, words.as_flattened_mut())?;
        Ok(words.map(u64::from_le_bytes))
    }

    /// Reads nothing through a null pointer.
    pub(super) fn read_optional<const N: usize>(
        &self,
        address: Address,
    ) -> Result<Option<[u64; N]>, Errno> {
        (address != Address(0)).then(|| self.read_words(address)).transpose()
    }

    /// Appends a C string of at most `limit` bytes, without its end.
    pub(super) fn read_string(
        &self,
        address: Address,
        limit: usize,
        text: &mut Vec<u8>,
    ) -> Result<(), Errno> {
        let (mut at, start) = (address, text.len());
        while text.len() - start <= limit {
            let mut piece = [0; 64];
            let piece = &mut piece[..(64 - at.0 % 64) as usize];
            memory::read(self.view(at), piece).map_err(|_| BAD_ADDRESS)?;
            let end = piece.iter().position(|&byte| byte == 0);
            text.extend_from_slice(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                return Ok(());
            }
            at = at + piece.len() as u64;
        }
        Err(Errno(libc::ENAMETOOLONG))
    }

    /// Writes as the kernel would, and logs it. A write to shared memory needs no log: the guest
    /// meets it as any other change there.
    pub(super) fn write_guest(&mut self, address: Address, bytes: &[u8]) -> Result<(), Errno> {
        let span = Span::new(address, bytes.len() as u64);
        if self.is_split(span) {
            return self.write_pieces(span, bytes);
        }
        self.open_now(span);
        let view = self.view(address);
        let result = memory::write(view, bytes);
        if view == address {
            self.log_memory(span);
        }
        result.map_err(|_| BAD_ADDRESS)
    }

    #[cold]
    fn write_pieces(&mut self, span: Span, bytes: &[u8]) -> Result<(), Errno> {
        self.pieces(span).into_iter().try_for_each(|Span { start, length }| {
            self.write_guest(start, &bytes[(start - span.start) as usize..][..length as usize])
        })
    }

    /// Writes nothing through a null pointer.
    pub(super) fn write_optional<const N: usize>(
        &mut self,
        address: Address,
        words: [u64; N],
    ) -> Result<(), Errno> {
        match address {
            Address(0) => Ok(()),
            _ => self.write_guest(address, words.map(u64::to_le_bytes).as_flattened()),
        }
    }

    /// Logs what `span` now holds, as far as it can be read.
    #[inline(always)]
    pub(super) fn log_memory(&mut self, mut span: Span) {
        while !span.is_empty() {
            let (piece, before) =
                (Span::new(span.start, span.length.min(LONGEST_WRITE)), self.effects.len());
            Item::begin_write(piece.start, piece.length as usize, &mut self.effects);
            if memory::append(piece, &mut self.effects).is_err() {
                self.effects.truncate(before);
                return self.log_readable_part(piece);
            }
            span = Span::between(piece.end(), span.end());
        }
    }

    /// As [`Self::log_memory`], for a span of which some may be shared.
    pub(super) fn log_private_memory(&mut self, span: Span) {
        for piece in self.pieces(span) {
            if self.view(piece.start) == piece.start {
                self.log_memory(piece);
            }
        }
    }

    #[cold]
    fn log_readable_part(&mut self, span: Span) {
        let mut bytes = Vec::new();
        memory::read_prefix(span, &mut bytes);
        if !bytes.is_empty() {
            self.effect(Effect::Write { address: span.start, bytes: &bytes });
        }
    }

    /// As much of `span` as can be written from its start.
    pub(super) fn writable_part(&self, span: Span) -> Span {
        let mut end = span.start;
        for (part, mapping) in self.rt.engine.space.mappings.within(span) {
            if part.start != end || !mapping.protection.writable() {
                break;
            }
            end = part.end();
        }
        Span::between(span.start, end)
    }

    pub(super) fn is_writable(&self, span: Span) -> bool {
        self.writable_part(span) == span
    }

    /// Changes a futex word atomically, as the kernel would, and returns what it held before.
    pub(super) fn update_word(
        &mut self,
        address: Address,
        update: impl Fn(u32) -> u32,
    ) -> Result<u32, Errno> {
        if !address.0.is_multiple_of(4) {
            return Err(Errno(libc::EINVAL));
        }
        let span = Span::new(address, 4);
        self.open_now(span);
        self.read_guest::<4>(address).ok().filter(|_| self.is_writable(span)).ok_or(BAD_ADDRESS)?;
        let before = guest::update_word(self.view(address), &update);
        if self.view(address) == address && update(before) != before {
            self.log_memory(span);
        }
        Ok(before)
    }
}
