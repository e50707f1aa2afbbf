//! Decides where the kernel writes each of a call's results, and logs them afterwards.
//!
//! While a call waits, other threads run. If the kernel wrote the guest's memory then, they would
//! see it at a moment that the log cannot name. So such a buffer is *staged* in scratch memory,
//! and copied in when the caller has the baton again.

use ttd_engine::host::Errno;
use ttd_engine::memory;
use ttd_trace_format::{Address, Span};

use crate::runtime::Task;
use crate::runtime::descriptors::descriptors_in;

/// The kernel's limits on the parts of one call, and on the bytes that it moves.
pub const MOST_VECTORS: u64 = 1024;
const LONGEST_TRANSFER: u64 = 0x7fff_f000;
/// A read that meets unwritable memory does not count the piece that it was copying, such as a page
/// of a pipe or a packet of a stream. None is longer than this.
pub const OVERRUN: u64 = 1 << 20;
/// A buffer that runs into unwritable memory is preloaded, so that the guest gets that piece too.
/// One longer than this is a small buffer with a wild length, and the kernel does not get so far.
const LONGEST_CUT_PRELOADED: u64 = 16 << 20;

/// Whether a read that failed so may have filled some of its buffer first: it met a bad pointer, a
/// bad block, or a TLS record that did not decrypt.
pub fn may_have_written(errno: Errno) -> bool {
    matches!(errno.0, libc::EFAULT | libc::EIO | libc::EBADMSG)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Staging {
    /// Nothing else runs during the call.
    Unneeded,
    /// The kernel fills the buffer from its start.
    Empty,
    /// The kernel may read the buffer, or write only parts of it.
    Preloaded,
}

#[derive(Clone, Copy)]
pub struct Buffer {
    pub guest: Span,
    /// What the kernel is given.
    pub kernel: Address,
    place: Place,
    /// It is staged, and `guest` is only as much of it as can be written.
    is_cut: bool,
}

#[derive(Clone, Copy)]
enum Place {
    Direct,
    /// The live view of shared memory. The guest will meet the result as any other change there.
    Shared,
    /// With a second copy of what it held, if it was preloaded.
    Staged(Option<Address>),
}

/// The spans that hold the first `length` bytes of `spans`.
pub fn first_bytes(
    spans: impl IntoIterator<Item = Span>,
    mut length: u64,
) -> impl Iterator<Item = Span> {
    let parts = spans.into_iter().map(move |span| {
        let part = Span::new(span.start, span.length.min(length));
        length -= part.length;
        part
    });
    parts.filter(|part| !part.is_empty())
}

impl Task {
    #[inline]
    pub(super) fn place(
        &mut self,
        start: Address,
        length: u64,
        staging: Staging,
    ) -> Result<Buffer, Errno> {
        let guest = Span::new(start, length.min(LONGEST_TRANSFER));
        if !self.rt.engine.space.shared.is_empty()
            && let Some(joined) = self.join_pieces(guest)
        {
            return Ok(joined);
        }
        let kernel = self.view(start);
        if kernel != start {
            return Ok(Buffer { guest, kernel, place: Place::Shared, is_cut: false });
        }
        let usable = if staging == Staging::Unneeded {
            Span::new(start, 0)
        } else {
            self.writable_part(guest)
        };
        // A bad pointer goes to the kernel as it is, to fail as it would natively.
        if usable.is_empty() {
            return Ok(Buffer { guest, kernel, place: Place::Direct, is_cut: false });
        }
        let kernel = if usable == guest {
            self.scratch.reserve(guest)?
        } else {
            self.scratch.reserve_guarded(usable)?
        };
        let (guest, is_cut) = (usable, usable != guest);
        let mut original = None;
        if staging == Staging::Preloaded || is_cut && guest.length <= LONGEST_CUT_PRELOADED {
            let copy = self.scratch.reserve(guest)?;
            for to in [kernel, copy] {
                memory::copy(to, start, guest.length as usize).map_err(|_| Errno(libc::EFAULT))?;
            }
            original = Some(copy);
        }
        Ok(Buffer { guest, kernel, place: Place::Staged(original), is_cut })
    }

    /// Stages a buffer that is partly in shared memory, since no one view holds all of it.
    #[cold]
    fn join_pieces(&mut self, guest: Span) -> Option<Buffer> {
        let pieces = self.pieces(guest);
        if pieces.len() == 1 || !self.rt.engine.space.mappings.gaps(guest).is_empty() {
            return None;
        }
        let (kernel, original) =
            (self.scratch.reserve(guest).ok()?, self.scratch.reserve(guest).ok()?);
        for piece in pieces {
            let to = kernel + (piece.start - guest.start);
            memory::copy(to, self.view(piece.start), piece.length as usize).ok()?;
        }
        memory::copy(original, kernel, guest.length as usize).ok()?;
        Some(Buffer { guest, kernel, place: Place::Staged(Some(original)), is_cut: false })
    }

    /// Gives the guest the first `length` bytes of a buffer, and logs them.
    #[inline]
    pub(super) fn collect(&mut self, buffer: Buffer, length: u64) -> Result<(), Errno> {
        let span = Span::new(buffer.guest.start, length.min(buffer.guest.length));
        match buffer.place {
            Place::Shared => return Ok(()),
            // Another thread took the buffer away meanwhile.
            Place::Staged(_) if !self.is_writable(span) => return Err(Errno(libc::EFAULT)),
            Place::Direct => {}
            Place::Staged(None) => {
                _ = memory::copy(span.start, buffer.kernel, span.length as usize)
            }
            // Only what the kernel changed, for another thread may have written the rest.
            Place::Staged(Some(original)) => {
                let (mut now, mut before) = (Vec::new(), Vec::new());
                memory::read_prefix(Span::new(buffer.kernel, span.length), &mut now);
                memory::read_prefix(Span::new(original, span.length), &mut before);
                for (offset, (new, _)) in
                    (0..).zip(now.into_iter().zip(before)).filter(|(_, (new, old))| new != old)
                {
                    let _ = memory::write(self.view(span.start + offset), &[new]);
                }
                self.log_private_memory(span);
                return Ok(());
            }
        }
        self.log_memory(span);
        Ok(())
    }

    /// `None` if the kernel would refuse the array.
    pub(super) fn read_vectors(&self, array: Address, count: u64) -> Option<Vec<Span>> {
        let count = u64::from(count as u32);
        let vector = |index| {
            self.read_words(array + 16 * index)
                .ok()
                .map(|[start, length]| Span::new(Address(start), length))
        };
        (count <= MOST_VECTORS).then(|| (0..count).map(vector).collect())?
    }

    /// Copies an array of `iovec`s for the kernel. With `staging` it is one that the kernel fills.
    pub(super) fn place_vectors(
        &mut self,
        array: Address,
        count: u64,
        staging: Option<Staging>,
    ) -> Result<(Address, Vec<Buffer>), Errno> {
        let Some(vectors) = self.read_vectors(array, count) else {
            return Ok((self.view(array), Vec::new()));
        };
        let (mut words, mut buffers) = (Vec::new(), Vec::new());
        let has_bad_part = || !vectors.iter().all(|vector| self.is_writable(*vector));
        let staging = match staging {
            Some(Staging::Empty) if has_bad_part() => Some(Staging::Preloaded),
            other => other,
        };
        for vector in vectors {
            let buffer =
                self.place(vector.start, vector.length, staging.unwrap_or(Staging::Unneeded))?;
            words.extend([buffer.kernel.0, vector.length]);
            buffers.extend(staging.map(|_| buffer));
        }
        Ok((self.scratch.store_words(&words)?, buffers))
    }

    /// Whether the kernel would meet a bad pointer within the first `length` bytes of `buffers`.
    fn meets_bad_memory(&self, buffers: &[Buffer], mut length: u64) -> bool {
        buffers.iter().any(|buffer| {
            let reached = Span::new(buffer.guest.start, buffer.guest.length.min(length));
            length -= reached.length;
            match buffer.place {
                Place::Staged(_) => buffer.is_cut && length > 0,
                _ => !reached.is_empty() && !self.is_writable(reached),
            }
        })
    }

    /// Collects buffers that the kernel fills one after the other. It has `counted` some bytes, and
    /// if it `overran` may have written any of the rest.
    pub(super) fn collect_filled(
        &mut self,
        buffers: &[Buffer],
        mut counted: u64,
        overran: bool,
    ) -> Result<(), Errno> {
        let is_whole = matches!(buffers, [only] if only.guest.length == counted);
        let mut reach = match counted.saturating_add(OVERRUN) {
            _ if overran => u64::MAX,
            reach if counted > 0 && !is_whole && self.meets_bad_memory(buffers, reach) => reach,
            _ => counted,
        };
        for buffer in buffers {
            let length = match buffer.place {
                // What the kernel wrote there cannot be told from what was there before, and the
                // guest sees none of it.
                Place::Staged(None) => counted,
                _ if reach == counted => counted,
                _ => reach.min(self.writable_part(buffer.guest).length).max(counted),
            };
            self.collect(*buffer, length)?;
            [counted, reach] = [counted, reach].map(|it| it.saturating_sub(buffer.guest.length));
        }
        Ok(())
    }

    /// Copies `count` message headers for the kernel.
    pub(super) fn place_messages(
        &mut self,
        array: Address,
        count: Option<u64>,
        staging: Option<Staging>,
    ) -> Result<Messages, Errno> {
        let mut messages = Messages {
            guest: array,
            kernel: self.view(array),
            parts: Vec::new(),
            many: count.is_some(),
            announced: 0,
        };
        let mut words = Vec::new();
        for index in 0..count.map_or(1, |count| u64::from(count as u32).min(MOST_VECTORS)) {
            let [name, name_room, vectors, vector_count, control, control_room, flags] =
                match self.read_words(array + MESSAGE_STRIDE * index) {
                    // The messages before a bad header are still moved.
                    Err(_) if index > 0 => break,
                    header => header?,
                };
            let mut place = |start: u64, room: u64| match staging.filter(|_| start != 0) {
                Some(Staging::Unneeded) | None => {
                    self.place(Address(start), room, Staging::Unneeded)
                }
                Some(_) => self.place(Address(start), room, Staging::Preloaded),
            };
            let (name, control) =
                (place(name, u64::from(name_room as u32))?, place(control, control_room)?);
            // The data is copied first, and stays if the rest then cannot be.
            let may_fail_late = || {
                [name, control].iter().any(|part| {
                    part.guest.start != Address(0) && self.meets_bad_memory(&[*part], u64::MAX)
                })
            };
            let staging = match staging {
                Some(Staging::Empty) if may_fail_late() => Some(Staging::Preloaded),
                other => other,
            };
            let (vectors, data) = self.place_vectors(Address(vectors), vector_count, staging)?;
            words.extend([
                name.kernel.0,
                name_room,
                vectors.0,
                vector_count,
                control.kernel.0,
                control_room,
                flags,
                0,
            ]);
            if staging.is_none() && control_room > 0 {
                let mut sent = Vec::new();
                memory::read_prefix(
                    Span::new(control.kernel, control_room.min(OVERRUN)),
                    &mut sent,
                );
                for descriptor in descriptors_in(&sent) {
                    self.descriptors.borrow_mut().share_all();
                    messages.announced += u32::from(self.announce_descriptor(descriptor));
                }
            }
            messages.parts.push(staging.map(|_| (name, control, data)));
        }
        messages.kernel = self.scratch.store_words(&words)?;
        Ok(messages)
    }

    pub(super) fn collect_messages(
        &mut self,
        messages: Messages,
        result: Result<u64, Errno>,
    ) -> Result<(), Errno> {
        let done = result.map_or(0, |result| if messages.many { result } else { 1 });
        // A message with a bad pointer is not counted, though the parts before that are written.
        if let Some(Some((name, control, data))) = messages.parts.get(done as usize) {
            let parts = [name, control].into_iter().chain(data).copied();
            let parts: Vec<_> = parts.filter(|part| part.guest.start != Address(0)).collect();
            if result.map_or_else(may_have_written, |_| self.meets_bad_memory(&parts, u64::MAX)) {
                self.collect_filled(&parts, 0, true)?;
            }
        }
        let Ok(result) = result else { return Ok(()) };
        for (index, parts) in (0..done).zip(messages.parts) {
            let guest = messages.guest + MESSAGE_STRIDE * index;
            let [_, name_length, _, _, _, control_length, flags, length] =
                self.read_words(messages.kernel + MESSAGE_STRIDE * index)?;
            if messages.many {
                self.write_guest(guest + 56, &(length as u32).to_le_bytes())?;
            }
            let Some((name, control, data)) = parts else { continue };
            let counted = if messages.many { u64::from(length as u32) } else { result };
            self.collect_filled(&data, counted, false)?;
            self.collect(name, u64::from(name_length as u32))?;
            self.collect(control, control_length)?;
            let mut received = Vec::new();
            memory::read_prefix(Span::new(control.kernel, control_length), &mut received);
            self.received_descriptors(&received);
            self.write_guest(guest + 8, &(name_length as u32).to_le_bytes())?;
            self.write_guest(guest + 40, &control_length.to_le_bytes())?;
            self.write_guest(guest + 48, &(flags as u32).to_le_bytes())?;
        }
        Ok(())
    }
}

/// The size of a `struct mmsghdr`.
pub const MESSAGE_STRIDE: u64 = 64;

pub struct Messages {
    guest: Address,
    pub kernel: Address,
    many: bool,
    /// How many of the descriptors that they carry were [announced](Task::announce_descriptor).
    pub announced: u32,
    /// For each message that is received: its name, its control data and its data.
    parts: Vec<Option<(Buffer, Buffer, Vec<Buffer>)>>,
}

impl Messages {
    pub fn count(&self) -> u64 {
        self.parts.len() as u64
    }
}
