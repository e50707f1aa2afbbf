//! Follows the standard streams, so that replay can write what the program wrote.
//!
//! The bytes themselves are not stored when replay's memory will hold them. Those that the kernel
//! copies from another descriptor are: `cat` never has them in its memory.

use std::io::Read;
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;

use nix::sys::statfs::{
    CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, DEBUGFS_MAGIC, PROC_SUPER_MAGIC, SYSFS_MAGIC,
    TRACEFS_MAGIC, fstatfs,
};
use ttd_engine::host::Errno;
use ttd_engine::memory;
use ttd_syscalls::{Signature, Sysno, Waits};
use ttd_trace_format::{Address, Effect, OutputBytes, Span, Stream, output_digest};
use ttd_without_baton::{fuse, work};

use super::Call;
use super::buffers::{MESSAGE_STRIDE, MOST_VECTORS, first_bytes};
use crate::runtime::Task;
use crate::runtime::descriptors::Kind;
use crate::runtime::limits::with_room;
use crate::runtime::raw::descriptors as raw;

/// As much as strace shows.
const PREVIEW: usize = 32;
/// The most that one call may copy to a stream, so that the copy for the log stays small.
const LONGEST_COPY: u64 = 16 << 20;

impl Task {
    #[inline(always)]
    pub(super) fn perform_with_streams(
        &mut self,
        call: &Call,
        signature: &Signature,
    ) -> Result<u64, Errno> {
        use Sysno::*;
        let [first, second, third, ..] = call.arguments;
        let (writes, descriptor) = match call.name {
            read | pread64 | readv | preadv | preadv2 | recvfrom | recvmsg => (false, first),
            write | pwrite64 | writev | pwritev | pwritev2 | sendto | sendmsg | sendmmsg
            | vmsplice | sendfile => (true, first),
            tee => (true, second),
            splice | copy_file_range => (true, third),
            _ => return self.perform(call, signature),
        };
        let kind = match self.kind_of(descriptor) {
            // A terminal or a socket that is the input may be the output too.
            Some(Kind::Stream(Stream::Input)) if writes => {
                self.stream_by_file(descriptor as i32).map(Kind::Stream)
            }
            kind => kind,
        };
        match (writes, kind) {
            (false, Some(Kind::Stream(stream))) => {
                self.effect(Effect::Reads { stream });
                self.perform(call, signature)
            }
            (true, Some(Kind::Stream(stream @ (Stream::Output | Stream::Error)))) => {
                match call.name {
                    sendfile | splice | tee | copy_file_range => {
                        self.copy_to_stream(call, signature, stream)
                    }
                    _ => self.write_to_stream(call, signature, stream),
                }
            }
            (false, Some(Kind::Random)) if call.name == read => {
                self.read_random(call, signature, 1)
            }
            (_, Some(Kind::Memory(owner))) => self.use_memory_file(call, signature, writes, owner),
            _ => self.perform(call, signature),
        }
    }

    /// Each is within one view of memory.
    fn sources(&self, call: &Call) -> Vec<Span> {
        let [_, address, count, ..] = call.arguments;
        let of_message = |index| {
            let [array, count] =
                self.read_words(Address(address) + MESSAGE_STRIDE * index + 16).ok()?;
            self.read_vectors(Address(array), count)
        };
        let whole = match call.name {
            Sysno::write | Sysno::pwrite64 | Sysno::sendto => {
                vec![Span::new(Address(address), count)]
            }
            Sysno::sendmsg => of_message(0).unwrap_or_default(),
            Sysno::sendmmsg => (0..u64::from(count as u32).min(MOST_VECTORS))
                .map_while(of_message)
                .flatten()
                .collect(),
            _ => self.read_vectors(Address(address), count).unwrap_or_default(),
        };
        if self.rt.engine.space.shared.is_empty() {
            return whole;
        }
        whole.into_iter().flat_map(|span| self.pieces(span)).collect()
    }

    /// How many bytes a call has written, if it returned `result`.
    fn bytes_written(&self, call: &Call, result: u64) -> u64 {
        let of_message = |index| {
            let length = self.read_guest(Address(call.arguments[1]) + MESSAGE_STRIDE * index + 56);
            u64::from(length.map_or(0, u32::from_le_bytes))
        };
        if call.name == Sysno::sendmmsg { (0..result).map(of_message).sum() } else { result }
    }

    /// Makes a call that writes a stream, and numbers it among the run's outputs.
    fn perform_in_order(
        &mut self,
        call: &Call,
        signature: &Signature,
    ) -> Result<(u64, u64), Errno> {
        let shared_state = Rc::clone(&self.rt.journal.shared_state);
        let (id, mut order) = (self.id, 0);
        self.rt.writers.push(id);
        let written =
            self.perform_numbered(call, signature, Some((&shared_state.outputs, &mut order)));
        self.rt.writers.retain(|writer| *writer != id);
        Ok((written?, order))
    }

    fn write_to_stream(
        &mut self,
        call: &Call,
        signature: &Signature,
        stream: Stream,
    ) -> Result<u64, Errno> {
        let sources = self.sources(call);
        let read = |task: &Self, span: Span| {
            let mut bytes = Vec::new();
            memory::read_prefix(Span::new(task.view(span.start), span.length), &mut bytes);
            bytes
        };
        // Another thread may change the buffer as soon as the kernel has taken it.
        let copies: Vec<_> = sources
            .iter()
            .filter(|_| !self.rt.task_table.is_alone())
            .map(|span| read(self, *span))
            .collect();
        let (result, order) = self.perform_in_order(call, signature)?;
        let written = self.bytes_written(call, result);
        let mut copies =
            sources.iter().zip(copies).filter(|(span, _)| !span.is_empty()).map(|(_, copy)| copy);
        for (index, span) in first_bytes(sources.iter().copied(), written).enumerate() {
            let now = read(self, span);
            let copy = copies.next();
            let sent =
                copy.as_ref().and_then(|copy| copy.get(..span.length as usize)).unwrap_or(&now);
            let bytes = match self.view(span.start) == span.start && *sent == now {
                true => OutputBytes::Memory {
                    span: Span::new(span.start, now.len() as u64),
                    digest: output_digest(&now),
                },
                false => OutputBytes::Stored(sent),
            };
            if index == 0 {
                self.effect(Effect::Argument { index: 1, text: &sent[..sent.len().min(PREVIEW)] });
            }
            self.effect(Effect::Output { stream, order, bytes });
        }
        Ok(result)
    }

    fn copy_to_stream(
        &mut self,
        call: &Call,
        signature: &Signature,
        stream: Stream,
    ) -> Result<u64, Errno> {
        let (source, offset, length_at) = match call.name {
            Sysno::sendfile => (call.arguments[1], call.arguments[2], 3),
            Sysno::tee => return self.tee_to_stream(call, signature, stream),
            _ => (call.arguments[0], call.arguments[1], 4),
        };
        let mut limited = *call;
        limited.arguments[length_at] = call.arguments[length_at].min(LONGEST_COPY);
        let start = match self.read_optional(Address(offset))? {
            Some([offset]) => Ok(offset),
            None => raw::seek(source as RawFd, 0, libc::SEEK_CUR),
        };
        let Ok(start) = start else {
            return match call.name {
                Sysno::splice => self.splice_from_pipe(&limited, stream),
                // Neither of the others reads a pipe or a socket, but for `sendfile` into a pipe.
                Sysno::sendfile if is_socket(source) => {
                    self.warn(
                        "sendfile from a socket to a standard stream was refused with EINVAL"
                            .into(),
                    );
                    Err(Errno(libc::EINVAL))
                }
                _ => Err(Errno(libc::EINVAL)),
            };
        };
        if call.name != Sysno::copy_file_range && is_made_at_each_read(source as RawFd) {
            self.warn(format!(
                "{} from a device or a file of the kernel's to a standard stream was refused with EINVAL",
                call.name
            ));
            return Err(Errno(libc::EINVAL));
        }
        // The kernel would copy, and only then fail to store the offset, with no count to log by.
        if offset != 0 && !self.is_writable(Span::new(Address(offset), 8)) {
            self.warn(format!(
                "{} with an unwritable offset was refused before it copied",
                call.name
            ));
            return Err(Errno(libc::EFAULT));
        }
        let (written, order) = self.perform_in_order(&limited, signature)?;
        let mut bytes = vec![0; written as usize];
        let read = raw::read_at(source as RawFd, &mut bytes, start);
        bytes.truncate(read.unwrap_or(0) as usize);
        self.log_copied(stream, order, &bytes, read == Ok(written));
        Ok(written)
    }

    /// `tee` leaves its source as it was, so a second one gets the same bytes.
    fn tee_to_stream(
        &mut self,
        call: &Call,
        signature: &Signature,
        stream: Stream,
    ) -> Result<u64, Errno> {
        let (written, order) = self.perform_in_order(call, signature)?;
        let mut bytes = Vec::new();
        let copied = with_room(std::io::pipe).and_then(|(mut reader, writer)| {
            raw::set_pipe_size(writer.as_raw_fd(), written.max(1 << 16));
            raw::tee(call.arguments[0] as RawFd, writer.as_raw_fd(), written)?;
            drop(writer);
            reader.read_to_end(&mut bytes)
        });
        self.log_copied(stream, order, &bytes, copied.ok() == Some(written as usize));
        Ok(written)
    }

    fn log_copied(&mut self, stream: Stream, order: u64, bytes: &[u8], whole: bool) {
        if !whole {
            self.damage(
                "some output that the kernel copied for the program could not be stored".into(),
            );
        }
        if !bytes.is_empty() {
            self.effect(Effect::Output { stream, order, bytes: OutputBytes::Stored(bytes) });
        }
    }

    /// What passes through a pipe cannot be read again, so it is read and then written.
    fn splice_from_pipe(&mut self, call: &Call, stream: Stream) -> Result<u64, Errno> {
        let [source, source_offset, sink, offset_at, length, flags] = call.arguments;
        let (source, sink) = (source as RawFd, sink as RawFd);
        const KNOWN_FLAGS: u32 = 0xf;
        if flags as u32 & !KNOWN_FLAGS != 0 {
            return Err(Errno(libc::EINVAL));
        }
        if source_offset != 0 {
            return Err(Errno(libc::ESPIPE));
        }
        let offset = self.read_optional(Address(offset_at))?.map(|[offset]| offset);
        if let Some(offset) = offset {
            // This writes nothing, and fails if the sink has no such offset.
            raw::write_at(sink, &[], offset)?;
        }
        if flags as u32 & libc::SPLICE_F_NONBLOCK != 0
            && !(raw::is_ready(source, libc::POLLIN) && raw::is_ready(sink, libc::POLLOUT))
        {
            return Err(Errno(libc::EAGAIN));
        }
        let mut bytes = vec![0u8; length.min(1 << 20) as usize];
        let copy = work::read_then_write(self.thread_slot, source, &mut bytes, sink, offset);
        let moved = self.without_baton(Some(call.number), Waits::Sometimes, copy)?;
        if moved > 0 {
            let order = self.rt.journal.shared_state.outputs.next_number();
            self.effect(Effect::Output {
                stream,
                order,
                bytes: OutputBytes::Stored(&bytes[..moved as usize]),
            });
        }
        if let Some(offset) = offset {
            self.write_optional(Address(offset_at), [offset + moved])?;
        }
        Ok(moved)
    }
}

/// Whether a second read, for the log, may give other bytes than the kernel copied.
fn is_made_at_each_read(descriptor: RawFd) -> bool {
    /// `/dev/null` and `/dev/zero`.
    const CONSTANT: [(u32, u32); 2] = [(1, 3), (1, 5)];
    let Some(status) = fuse::cached_status(descriptor) else { return false };
    if u32::from(status.stx_mode) & libc::S_IFMT == libc::S_IFCHR {
        return !CONSTANT.contains(&(status.stx_rdev_major, status.stx_rdev_minor));
    }
    // Asking a file system that this process serves would wait for ever.
    let kind = (status.stx_blocks == 0 && !fuse::is_server())
        .then(|| Some(fstatfs(&*raw::borrow_file(descriptor)).ok()?.filesystem_type()));
    let kinds = [
        PROC_SUPER_MAGIC,
        SYSFS_MAGIC,
        CGROUP_SUPER_MAGIC,
        CGROUP2_SUPER_MAGIC,
        DEBUGFS_MAGIC,
        TRACEFS_MAGIC,
    ];
    kind.flatten().is_some_and(|kind| kinds.contains(&kind))
}

fn is_socket(descriptor: u64) -> bool {
    crate::runtime::procfs::path_of(descriptor as i32).starts_with(b"socket:")
}
