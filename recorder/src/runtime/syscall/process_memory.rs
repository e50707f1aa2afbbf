//! Calls that read or write the memory of a process: `/proc/PID/mem`, and `process_vm_readv` and
//! `process_vm_writev`.

use std::collections::VecDeque;
use std::io::{self, IoSliceMut};
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use ttd_engine::host::Errno;
use ttd_engine::memory;
use ttd_syscalls::{Signature, Sysno};
use ttd_trace_format::{Address, Effect, ImageId, PAGE_SIZE, Span, ThreadId};

use super::Call;
use super::buffers::first_bytes;
use crate::runtime::Task;
use crate::runtime::inbox::{self, CAPACITY, Inbox, Waiting};
use crate::runtime::memory::{BAD_ADDRESS, HiddenMemory, Reach};
use crate::runtime::procfs::OWN_DESCRIPTORS;
use crate::runtime::raw::descriptors::{borrow_file, read_at, seek, write_at};

/// What `/proc/PID/mem` gives where nothing is mapped.
const NOT_MAPPED: Errno = Errno(libc::EIO);

/// This process has written to another, and may expect to read that back.
static HAS_USED_AN_INBOX: AtomicBool = AtomicBool::new(false);

/// Whose memory a file is.
enum Target {
    Own,
    Other(OtherProcess),
}

/// Another recorded process.
struct OtherProcess {
    inbox: Inbox,
    /// What it has yet to write.
    waiting: Waiting,
    hidden: HiddenMemory,
}

impl OtherProcess {
    /// `path` leads to a `/proc/PID/mem`. `None` if that process is not being recorded.
    fn open(path: &str, will_read: bool) -> io::Result<Option<Self>> {
        let Some(inbox) = Inbox::open(path)? else { return Ok(None) };
        let waiting = if will_read { inbox.waiting()? } else { Waiting::default() };
        Ok(Some(Self { waiting, hidden: inbox.hidden_memory()?, inbox }))
    }

    /// Where the byte at one of its guest's addresses really lies, if it is mapped.
    fn find(&self, address: Address) -> Option<Address> {
        Some(address + self.hidden.reach(address).distance()).filter(|it| self.inbox.is_mapped(*it))
    }

    /// Reads within one page, unless its protection forbids that.
    fn read_if_allowed(&self, process: Pid, from: Address, bytes: &mut [u8]) -> Option<()> {
        let real = self.find(from)?;
        match self.hidden.reach(from) {
            Reach::Mapped(_) => {
                let there = RemoteIoVec { base: real.0 as usize, len: bytes.len() };
                process_vm_readv(process, &mut [IoSliceMut::new(bytes)], &[there]).ok()?;
            }
            Reach::Closed { is_readable: true, .. } => self.inbox.read(real, bytes).ok()?,
            Reach::Closed { .. } => return None,
        }
        self.waiting.apply_to(from, bytes);
        Some(())
    }
}

fn rest_of_page(address: Address) -> u64 {
    PAGE_SIZE - address.0 % PAGE_SIZE
}

/// Takes `length` bytes off the front of `spans`, and then any spans that are empty.
fn skip(spans: &mut VecDeque<Span>, mut length: u64) {
    while let Some(first) = spans.front_mut() {
        if first.length > length {
            return *first = Span::new(first.start + length, first.length - length);
        }
        length -= first.length;
        spans.pop_front();
    }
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
                let left = buffer.length - (done - before);
                let length = rest_of_page(here).min(rest_of_page(there)).min(left);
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
        let opened = OtherProcess::open(&format!("{OWN_DESCRIPTORS}/{file}"), !writes);
        opened.map(|other| other.map(Target::Other)).unwrap_or_else(|error| {
            if writes && error.raw_os_error() != Some(libc::ESRCH) {
                self.damage(format!(
                    "a write to another process through /proc is not logged, so that process may \
                     not replay: its memory cannot be opened again ({})",
                    Errno::from(error)
                ));
            } else if !writes && inbox::is_in(&borrow_file(file)) {
                self.damage(format!(
                    "a read of another process through /proc may have shown its shared memory as \
                     zeros: its memory cannot be opened again ({})",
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
            Target::Other(other) => {
                other.find(to).ok_or(NOT_MAPPED)?;
                HAS_USED_AN_INBOX.store(true, Relaxed);
                if !other.inbox.add(to, &bytes)? {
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
            Target::Other(other) => {
                read_whole(file, &mut bytes, other.find(from).ok_or(NOT_MAPPED)?)?;
                other.waiting.apply_to(from, &mut bytes);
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

    /// `process_vm_readv`. The kernel stops at the other's hidden memory, and does not know what waits
    /// in its inbox. Whatever that may have spoilt is read again, page by page.
    fn read_other_process(&mut self, call: &Call, signature: &Signature) -> Result<u64, Errno> {
        let [process, own, own_count, other, other_count, _] = call.arguments;
        let [mut to, mut from] = [(own, own_count), (other, other_count)].map(|(array, count)| {
            VecDeque::from(self.read_vectors(Address(array), count).unwrap_or_default())
        });
        let result = self.perform(call, signature);
        let mut done = match result {
            Ok(moved) if !HAS_USED_AN_INBOX.load(Relaxed) => moved,
            Ok(_) | Err(BAD_ADDRESS) => 0,
            Err(_) => return result,
        };
        skip(&mut to, done);
        skip(&mut from, done);
        if to.is_empty() || from.is_empty() {
            return result;
        }
        let process = Pid::from_raw(process as i32);
        let Ok(Some(other)) = OtherProcess::open(&format!("/proc/{process}/mem"), true) else {
            return result;
        };
        let mut page = [0; PAGE_SIZE as usize];
        while let (Some(&here), Some(&there)) = (to.front(), from.front()) {
            let in_page = |span: Span| span.length.min(rest_of_page(span.start));
            let length = in_page(here).min(in_page(there));
            let bytes = &mut page[..length as usize];
            if other.read_if_allowed(process, there.start, bytes).is_none()
                || !self.is_writable(Span::new(here.start, length))
                || self.write_guest(here.start, bytes).is_err()
            {
                break;
            }
            done += length;
            skip(&mut to, length);
            skip(&mut from, length);
        }
        if done == 0 { Err(BAD_ADDRESS) } else { Ok(done) }
    }
}
