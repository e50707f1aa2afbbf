//! Calls that read or write the memory of a process: `/proc/PID/mem`, and `process_vm_readv` and
//! `process_vm_writev`.

use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ttd_engine::host::Errno;
use ttd_engine::memory;
use ttd_syscalls::{Signature, Sysno};
use ttd_trace_format::{Address, Effect, ImageId, PAGE_SIZE, Span, ThreadId};

use super::Call;
use super::buffers::first_bytes;
use crate::runtime::Task;
use crate::runtime::inbox::{CAPACITY, Inbox, Waiting};
use crate::runtime::memory::BAD_ADDRESS;
use crate::runtime::procfs::OWN_DESCRIPTORS;
use crate::runtime::raw::descriptors::{read_at, seek, write_at};

/// What `/proc/PID/mem` gives where nothing is mapped.
const NOT_MAPPED: Errno = Errno(libc::EIO);

/// This process has written to another, and may expect to read that back.
static HAS_USED_AN_INBOX: AtomicBool = AtomicBool::new(false);

/// Whose memory a file is.
enum Target {
    Own,
    /// Another recorded process, and what it has yet to write.
    Other(Inbox, Waiting),
}

/// Reads all of `bytes`, which lie within one page, from a `/proc/PID/mem`.
fn read_whole(file: RawFd, bytes: &mut [u8], at: Address) -> Result<(), Errno> {
    (read_at(file, bytes, at.0)? == bytes.len() as u64).then_some(()).ok_or(NOT_MAPPED)
}

/// The reverse of [`read_whole`].
fn write_whole(file: RawFd, bytes: &[u8], at: Address) -> Result<(), Errno> {
    (write_at(file, bytes, at.0)? == bytes.len() as u64).then_some(()).ok_or(NOT_MAPPED)
}

impl Task {
    /// A read or a write of a `/proc/PID/mem`. That of a recorded process goes page by page, so that
    /// it reaches only the guest's memory, and each write is logged by the process that it changes.
    #[cold]
    pub(super) fn use_memory_file(
        &mut self,
        call: &Call,
        signature: &Signature,
        writes: bool,
        owner: Option<ImageId>,
    ) -> Result<u64, Errno> {
        use Sysno::*;
        let [file, address, count, offset, ..] = call.arguments;
        let file = file as RawFd;
        let buffers = match call.name {
            read | write | pread64 | pwrite64 => Some(vec![Span::new(Address(address), count)]),
            readv | writev | preadv | pwritev | preadv2 | pwritev2 => {
                self.read_vectors(Address(address), count)
            }
            _ => None,
        };
        // The kernel refuses any other call.
        let Some(buffers) = buffers else { return self.perform(call, signature) };
        let offset = match call.name {
            read | write | readv | writev => None,
            preadv2 | pwritev2 if offset == u64::MAX => None,
            _ => Some(offset),
        };
        let start = Address(offset.map_or_else(|| seek(file, 0, libc::SEEK_CUR), Ok)?);
        // With no bytes, this checks the descriptor's mode and the offset.
        match writes {
            true => write_whole(file, &[], start)?,
            false => read_whole(file, &mut [], start)?,
        }
        let target = match owner == Some(self.rt.image) {
            true => Some(Target::Own),
            false => self.other_process(file, writes),
        };
        let Some(mut target) = target else { return self.perform(call, signature) };
        let (mut done, mut outcome) = (0, Ok(()));
        for buffer in buffers {
            let before = done;
            while done - before < buffer.length && outcome.is_ok() {
                let (here, there) = (buffer.start + (done - before), start + done);
                let in_page = |address: Address| PAGE_SIZE - address.0 % PAGE_SIZE;
                let length = in_page(here).min(in_page(there)).min(buffer.length - (done - before));
                let here = Span::new(here, length);
                outcome = match writes {
                    true => self.write_page(file, &mut target, here, there),
                    false => self.read_page(file, &target, here, there),
                }
                .map(|()| done += length);
            }
            // A bad buffer fails the call, whatever it has done, unless an earlier one was whole.
            if outcome == Err(BAD_ADDRESS) && before == 0 {
                break;
            } else if outcome == Err(BAD_ADDRESS) {
                (done, outcome) = (before, Err(NOT_MAPPED));
            }
        }
        if offset.is_none() {
            seek(file, (start + done).0, libc::SEEK_SET)?;
        }
        match outcome {
            Err(errno) if done == 0 || errno == BAD_ADDRESS => Err(errno),
            _ => Ok(done),
        }
    }

    /// `None` if it is not being recorded.
    fn other_process(&mut self, file: RawFd, writes: bool) -> Option<Target> {
        let with_waiting = |inbox: Inbox| {
            let waiting = if writes { Waiting::default() } else { inbox.waiting()? };
            Ok(Target::Other(inbox, waiting))
        };
        let opened = Inbox::open(&format!("{OWN_DESCRIPTORS}/{file}"));
        opened.and_then(|inbox| inbox.map(with_waiting).transpose()).unwrap_or_else(|error| {
            if writes && error.raw_os_error() != Some(libc::ESRCH) {
                self.damage(format!(
                    "a write to another process through /proc is not logged, so that process may \
                     not replay: its memory cannot be opened again ({})",
                    Errno::from(error)
                ));
            }
            None
        })
    }

    fn write_page(
        &mut self,
        file: RawFd,
        target: &mut Target,
        from: Span,
        to: Address,
    ) -> Result<(), Errno> {
        let mut bytes = vec![0; from.length as usize];
        memory::read(self.view(from.start), &mut bytes).map_err(|_| BAD_ADDRESS)?;
        match target {
            Target::Own => {
                self.rt.engine.space.mappings.at(to).ok_or(NOT_MAPPED)?;
                self.open_pages(Span::new(to, 1));
                write_whole(file, &bytes, self.view(to))?;
                if self.view(to) == to {
                    self.change(Effect::Write { address: to, bytes: &bytes });
                }
            }
            Target::Other(inbox, _) if !inbox.is_mapped(to) => return Err(NOT_MAPPED),
            Target::Other(inbox, _) => {
                HAS_USED_AN_INBOX.store(true, Relaxed);
                if !inbox.add(to, &bytes)? {
                    self.warn(format!(
                        "a write to another process through /proc was cut short: no more than {} \
                         MiB can wait for that process to run",
                        CAPACITY >> 20
                    ));
                    return Err(NOT_MAPPED);
                }
            }
        }
        Ok(())
    }

    fn read_page(
        &mut self,
        file: RawFd,
        target: &Target,
        to: Span,
        from: Address,
    ) -> Result<(), Errno> {
        let mut bytes = vec![0; to.length as usize];
        match target {
            Target::Own => {
                self.rt.engine.space.mappings.at(from).ok_or(NOT_MAPPED)?;
                self.open_pages(Span::new(from, 1));
                read_whole(file, &mut bytes, self.view(from))?;
            }
            Target::Other(inbox, _) if !inbox.is_mapped(from) => return Err(NOT_MAPPED),
            Target::Other(inbox, waiting) => {
                read_whole(file, &mut bytes, from)?;
                if bytes.iter().all(|byte| *byte == 0) && inbox.hides_memory() {
                    self.warn(
                        "another process's memory was read through /proc, which shows its shared \
                         memory, and untouched pages of its large files, as zeros"
                            .into(),
                    );
                }
                waiting.apply_to(from, &mut bytes);
            }
        }
        if self.is_writable(to) { self.write_guest(to.start, &bytes) } else { Err(BAD_ADDRESS) }
    }

    /// `process_vm_readv` and `process_vm_writev`. Another process would not log what was written to it.
    pub(super) fn reach_memory(
        &mut self,
        call: &Call,
        signature: &Signature,
    ) -> Result<u64, Errno> {
        let [process, _, _, vectors, count, _] = call.arguments;
        let writes = call.name == Sysno::process_vm_writev;
        if !self.rt.task_table.has(ThreadId(process as u32)) {
            if writes {
                self.warn("process_vm_writev to another process cannot be recorded, and was refused with EPERM".into());
                return Err(Errno(libc::EPERM));
            }
            return self.read_other_process(call, signature);
        }
        let Some(targets) = self.read_vectors(Address(vectors), count) else {
            return self.perform(call, signature);
        };
        let targets: Vec<Span> = targets.into_iter().flat_map(|span| self.pieces(span)).collect();
        let mut words = Vec::new();
        for span in &targets {
            // The runtime's own memory must be as good as unmapped, and address 0 is.
            let hole = self.rt.engine.space.mappings.gaps(*span).first().map(|gap| gap.start);
            let mapped = hole.map_or(span.length, |hole| hole - span.start);
            words.extend([self.view(span.start).0, mapped]);
            if hole.is_some() {
                words.extend([0, span.length - mapped]);
                break;
            }
        }
        let mut redirected = *call;
        redirected.arguments[3] = self.scratch.store_words(&words)?.0;
        redirected.arguments[4] = words.len() as u64 / 2;
        let moved = self.perform(&redirected, signature)?;
        if writes {
            first_bytes(targets, moved).for_each(|span| self.log_private_memory(span));
        }
        Ok(moved)
    }

    /// `process_vm_readv`, which must show what waits in the other's inbox too.
    fn read_other_process(&mut self, call: &Call, signature: &Signature) -> Result<u64, Errno> {
        let [process, own, own_count, other, other_count, _] = call.arguments;
        let inbox = HAS_USED_AN_INBOX
            .load(Relaxed)
            .then(|| Inbox::open(&format!("/proc/{}/mem", process as i32)).ok()?);
        let Some(waiting) = inbox.flatten().and_then(|inbox| inbox.waiting().ok()) else {
            return self.perform(call, signature);
        };
        let [own, other] = [(own, own_count), (other, other_count)]
            .map(|(array, count)| self.read_vectors(Address(array), count).unwrap_or_default());
        let moved = self.perform(call, signature)?;
        let own: Vec<_> = first_bytes(own, moved).flat_map(|span| self.pieces(span)).collect();
        let mut bytes = Vec::new();
        for span in &own {
            memory::read_prefix(Span::new(self.view(span.start), span.length), &mut bytes);
        }
        let mut rest = &mut bytes[..];
        for span in first_bytes(other, moved) {
            let part = rest.split_off_mut(..span.length as usize).unwrap_or_default();
            waiting.apply_to(span.start, part);
        }
        let mut rest = &bytes[..];
        for span in own {
            self.write_guest(
                span.start,
                rest.split_off(..span.length as usize).unwrap_or_default(),
            )?;
        }
        Ok(moved)
    }
}
