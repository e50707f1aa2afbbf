//! Decides where the kernel writes each of a call's results, and logs them afterwards.
//!
//! While a call waits, other threads run. If the kernel wrote the guest's memory then, they would
//! see it at a moment that the log cannot name. So such a buffer is *staged* in scratch memory,
//! and copied in when the caller has the baton again.

use std::os::fd::RawFd;

use ttd_engine::host::{self, Errno};
use ttd_engine::memory;
use ttd_trace_format::{Address, Span};

use super::Call;
use crate::calls::{Signature, Sysno};
use crate::runtime::Task;
use crate::runtime::descriptors::Kind;

/// The kernel's limits on the parts of one call, and on the bytes that it moves.
pub const MOST_VECTORS: u64 = 1024;
const LONGEST_TRANSFER: u64 = 0x7fff_f000;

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

/// Zero if there is no such set.
pub fn count_semaphores(set: u64) -> u64 {
    // SAFETY: all zeros is a valid `semid_ds`, and the call only fills it in.
    unsafe {
        let mut status: libc::semid_ds = std::mem::zeroed();
        let arguments = [set, 0, libc::IPC_STAT as u64, &raw mut status as u64];
        host::syscall(libc::SYS_semctl, arguments).map_or(0, |_| status.sem_nsems)
    }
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
            return Ok(Buffer { guest, kernel, place: Place::Shared });
        }
        let usable = if staging == Staging::Unneeded {
            Span::new(start, 0)
        } else {
            self.writable_part(guest)
        };
        // A bad pointer goes to the kernel as it is, to fail as it would natively.
        if usable.is_empty() {
            return Ok(Buffer { guest, kernel, place: Place::Direct });
        }
        let kernel = if usable == guest {
            self.scratch.reserve(guest)?
        } else {
            self.scratch.reserve_guarded(usable)?
        };
        let guest = usable;
        let mut original = None;
        if staging == Staging::Preloaded {
            let copy = self.scratch.reserve(guest)?;
            for to in [kernel, copy] {
                memory::copy(to, start, guest.length as usize).map_err(|_| Errno(libc::EFAULT))?;
            }
            original = Some(copy);
        }
        Ok(Buffer { guest, kernel, place: Place::Staged(original) })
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
        Some(Buffer { guest, kernel, place: Place::Staged(Some(original)) })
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
        for vector in vectors {
            let buffer =
                self.place(vector.start, vector.length, staging.unwrap_or(Staging::Unneeded))?;
            words.extend([buffer.kernel.0, vector.length]);
            buffers.extend(staging.map(|_| buffer));
        }
        Ok((self.scratch.store_words(&words)?, buffers))
    }

    pub(super) fn collect_vectors(
        &mut self,
        buffers: &[Buffer],
        mut length: u64,
    ) -> Result<(), Errno> {
        for buffer in buffers {
            self.collect(*buffer, length)?;
            length = length.saturating_sub(buffer.guest.length);
        }
        Ok(())
    }

    /// Call when an `open` or an `fcntl` has set the flags of `descriptor`.
    pub(super) fn follow_direct_flag(&mut self, call: &Call, descriptor: u64) {
        let flags = match call.name {
            Sysno::open => call.arguments[1],
            Sysno::openat | Sysno::fcntl => call.arguments[2],
            Sysno::openat2 => {
                self.read_words(Address(call.arguments[2])).map_or(0, |[flags]| flags)
            }
            _ => 0,
        };
        if flags as i32 & libc::O_DIRECT != 0 && self.kind_of(descriptor).is_none() {
            self.descriptors.borrow_mut().set(descriptor as RawFd, Some(Kind::Direct));
        }
    }

    /// A device fills whole blocks, so a direct read that meets the end of its file writes more than
    /// it counts.
    #[cold]
    pub(super) fn read_directly(
        &mut self,
        call: &Call,
        signature: &Signature,
    ) -> Result<u64, Errno> {
        let (address, count) = (Address(call.arguments[1]), call.arguments[2]);
        let targets = match call.name {
            Sysno::read | Sysno::pread64 => vec![Span::new(address, count)],
            Sysno::readv | Sysno::preadv | Sysno::preadv2 => {
                self.read_vectors(address, count).unwrap_or_default()
            }
            _ => Vec::new(),
        };
        let result = self.perform(call, signature);
        let mut counted = match result {
            Ok(0) => return result,
            Ok(counted) => counted,
            Err(Errno(libc::EIO)) => 0,
            Err(_) => return result,
        };
        for target in first_bytes(targets, LONGEST_TRANSFER) {
            let skipped = counted.min(target.length);
            counted -= skipped;
            self.log_memory(
                self.writable_part(Span::between(target.start + skipped, target.end())),
            );
        }
        result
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
            messages.parts.push(staging.map(|_| (name, control, data)));
        }
        messages.kernel = self.scratch.store_words(&words)?;
        Ok(messages)
    }

    /// `result` is `None` if the call failed.
    pub(super) fn collect_messages(
        &mut self,
        messages: Messages,
        result: Option<u64>,
    ) -> Result<(), Errno> {
        let done = result.map_or(0, |result| if messages.many { result } else { 1 });
        if let Some(Some((name, control, data))) = messages.parts.get(done as usize) {
            self.collect_unfinished([name, control].into_iter().chain(data));
        }
        let Some(result) = result else { return Ok(()) };
        for (index, parts) in (0..done).zip(messages.parts) {
            let guest = messages.guest + MESSAGE_STRIDE * index;
            let [_, name_length, _, _, _, control_length, flags, length] =
                self.read_words(messages.kernel + MESSAGE_STRIDE * index)?;
            if messages.many {
                self.write_guest(guest + 56, &(length as u32).to_le_bytes())?;
            }
            let Some((name, control, data)) = parts else { continue };
            self.collect_vectors(
                &data,
                if messages.many { u64::from(length as u32) } else { result },
            )?;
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

    /// A message with a bad pointer is not counted, though the parts before that are written.
    fn collect_unfinished<'a>(&mut self, parts: impl Iterator<Item = &'a Buffer> + Clone) {
        let direct = parts
            .filter(|part| matches!(part.place, Place::Direct) && part.guest.start != Address(0))
            .map(|part| part.guest);
        if direct.clone().any(|span| !span.is_empty() && !self.is_writable(span)) {
            direct.for_each(|span| self.log_memory(self.writable_part(span)));
        }
    }
}

/// The size of a `struct mmsghdr`.
pub const MESSAGE_STRIDE: u64 = 64;

pub struct Messages {
    guest: Address,
    pub kernel: Address,
    many: bool,
    /// For each message that is received: its name, its control data and its data.
    parts: Vec<Option<(Buffer, Buffer, Vec<Buffer>)>>,
}

impl Messages {
    pub fn count(&self) -> u64 {
        self.parts.len() as u64
    }
}
