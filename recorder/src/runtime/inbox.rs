//! Carries writes from one recorded process to the memory of another.
//!
//! A write to `/proc/PID/mem` would land at a moment that the other's log cannot name. So the writer
//! uses that file to put it in a queue there instead, whose header is at a fixed address. The other
//! makes the write itself, as an event, before it next runs guest code. Whatever could tell it of the
//! write is a system call, a signal or shared memory, and it looks at the queue after each.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Acquire, Ordering::Release};

use ttd_engine::host::{self, Errno};
use ttd_engine::{FIXED_HEADER, memory};
use ttd_trace_format::{Address, Effect, Span};

use super::Task;
use super::memory::HiddenMemory;
use super::raw::{engine, mappings};

const MAGIC: u64 = u64::from_le_bytes(*b"ttdinbx1");
/// Only the part that has been used takes memory.
pub const CAPACITY: u64 = 16 << 20;
/// Each write is its address, its length, and its bytes.
const RECORD_HEADER: u64 = 16;

/// The words of the header. The last two count bytes since the start, and the queue is a ring.
#[derive(Clone, Copy)]
enum Word {
    Magic,
    /// The process that made it.
    Creator,
    /// The address of its table of [hidden memory](HiddenMemory), or 0.
    Table,
    /// How many such tables it has had. One is freed only after this has changed.
    Tables,
    Queue,
    Written,
    Taken,
}

impl Word {
    fn address(self) -> u64 {
        FIXED_HEADER.0 + 8 * self as u64
    }

    fn read(self, memory: &File) -> io::Result<u64> {
        let mut bytes = [0; 8];
        memory.read_exact_at(&mut bytes, self.address()).map(|()| u64::from_le_bytes(bytes))
    }

    /// This process's own.
    #[inline]
    fn own(self) -> &'static AtomicU64 {
        &engine::fixed_header()[self as usize]
    }
}

/// Gives this process an inbox. An engine must exist.
pub fn create() -> Result<(), Errno> {
    let queue = host::allocate(CAPACITY)?;
    // Otherwise the use of a neighbour might fill a huge page.
    mappings::forbid_huge_pages(queue);
    Word::Queue.own().store(queue.start.0, Release);
    Word::Creator.own().store(std::process::id().into(), Release);
    Word::Magic.own().store(MAGIC, Release);
    Ok(())
}

/// The table before this one may be freed afterwards.
pub fn publish_table(table: Address) {
    Word::Table.own().store(table.0, Release);
    Word::Tables.own().fetch_add(1, Release);
}

/// Whether a `/proc/PID/mem` is that of a recorded process.
pub fn is_in(memory: &File) -> bool {
    Word::Magic.read(memory).ok() == Some(MAGIC)
}

/// Whether the `/proc/PID/mem` of a `vfork` child still leads to this process's inbox.
pub fn is_own(memory: &File) -> bool {
    Word::Creator.read(memory).ok() == Some(Word::Creator.own().load(Acquire))
}

/// Where `length` bytes from `position` on lie in the ring at `queue`.
fn pieces(queue: u64, position: u64, length: u64) -> [Span; 2] {
    let first = length.min(CAPACITY - position % CAPACITY);
    [
        Span::new(Address(queue) + position % CAPACITY, first),
        Span::new(Address(queue), length - first),
    ]
}

fn writes_in(mut bytes: &[u8]) -> impl Iterator<Item = (Address, &[u8])> {
    std::iter::from_fn(move || {
        let mut word = || Some(u64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?));
        let (address, length) = (word()?, word()?);
        Some((Address(address), bytes.split_off(..length as usize)?))
    })
}

/// The inbox of another process, which no one else can add to meanwhile.
pub struct Inbox {
    memory: File,
    queue: u64,
    written: u64,
    taken: u64,
}

impl Inbox {
    /// `path` leads to a `/proc/PID/mem`. `None` if that process is not being recorded.
    pub fn open(path: &str) -> io::Result<Option<Self>> {
        let memory =
            super::limits::with_room(|| File::options().read(true).write(true).open(path))?;
        let read = |word: Word| word.read(&memory);
        if !is_in(&memory) {
            return Ok(None);
        }
        while let Err(error) = memory.lock() {
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        let (queue, written, taken) =
            (read(Word::Queue)?, read(Word::Written)?, read(Word::Taken)?);
        Ok(Some(Self { memory, queue, written, taken }))
    }

    pub fn is_mapped(&self, address: Address) -> bool {
        let own = [ttd_engine::RESERVED, Span::new(Address(self.queue), CAPACITY)];
        !own.iter().any(|span| span.overlaps(Span::new(address, 1)))
            && self.memory.read_exact_at(&mut [0], address.0).is_ok()
    }

    /// Reads whatever the protection is.
    pub fn read(&self, address: Address, bytes: &mut [u8]) -> io::Result<()> {
        self.memory.read_exact_at(bytes, address.0)
    }

    pub fn hidden_memory(&self) -> io::Result<HiddenMemory> {
        loop {
            let tables = Word::Tables.read(&self.memory)?;
            let words = self.table_words();
            if Word::Tables.read(&self.memory)? == tables {
                return Ok(HiddenMemory::new(&words?));
            }
        }
    }

    fn table_words(&self) -> io::Result<Vec<u64>> {
        /// A table that was freed meanwhile may seem to have any length.
        const MOST_WORDS: u64 = 1 << 23;
        let (table, mut count) = (Address(Word::Table.read(&self.memory)?), [0; 8]);
        if table == Address(0) {
            return Ok(Vec::new());
        }
        self.read(table, &mut count)?;
        let mut words = vec![[0; 8]; u64::from_le_bytes(count).min(MOST_WORDS) as usize];
        self.read(table + 8, words.as_flattened_mut())?;
        Ok(words.into_iter().map(u64::from_le_bytes).collect())
    }

    /// False if there is no room.
    pub fn add(&mut self, address: Address, bytes: &[u8]) -> io::Result<bool> {
        let length = RECORD_HEADER + bytes.len() as u64;
        if self.written.wrapping_sub(self.taken) > CAPACITY - length {
            return Ok(false);
        }
        let header = [address.0, bytes.len() as u64].map(u64::to_le_bytes);
        let record = [header.as_flattened(), bytes].concat();
        let [first, second] = pieces(self.queue, self.written, length);
        self.memory.write_all_at(&record[..first.length as usize], first.start.0)?;
        self.memory.write_all_at(&record[first.length as usize..], second.start.0)?;
        self.written += length;
        self.memory.write_all_at(&self.written.to_le_bytes(), Word::Written.address())?;
        Ok(true)
    }

    /// The writes that had not been made when it was opened.
    pub fn waiting(&self) -> io::Result<Waiting> {
        let length = self.written.wrapping_sub(self.taken).min(CAPACITY);
        let mut bytes = vec![0; length as usize];
        let [first, second] = pieces(self.queue, self.taken, length);
        let (start, rest) = bytes.split_at_mut(first.length as usize);
        self.memory.read_exact_at(start, first.start.0)?;
        self.memory.read_exact_at(rest, second.start.0)?;
        Ok(Waiting(bytes))
    }
}

#[derive(Default)]
pub struct Waiting(Vec<u8>);

impl Waiting {
    /// Changes `bytes`, which were read from `start`, as the writes will change them there.
    pub fn apply_to(&self, start: Address, bytes: &mut [u8]) {
        let read = Span::new(start, bytes.len() as u64);
        for (address, new) in writes_in(&self.0) {
            let written = Span::new(address, new.len() as u64);
            if written.overlaps(read) {
                let Span { start: at, length } = written.intersection(read);
                bytes[(at - start) as usize..][..length as usize]
                    .copy_from_slice(&new[(at - address) as usize..][..length as usize]);
            }
        }
    }
}

impl Task {
    #[inline(always)]
    pub(super) fn take_writes_from_inbox(&mut self) {
        if Word::Written.own().load(Acquire) != Word::Taken.own().load(Acquire) {
            self.empty_inbox();
        }
    }

    #[cold]
    fn empty_inbox(&mut self) {
        let [queue, written, taken] =
            [Word::Queue, Word::Written, Word::Taken].map(|word| word.own().load(Acquire));
        let mut bytes = Vec::new();
        for piece in pieces(queue, taken, written.wrapping_sub(taken).min(CAPACITY)) {
            memory::read_prefix(piece, &mut bytes);
        }
        self.commit_change(|task| {
            writes_in(&bytes).for_each(|(address, bytes)| task.force_write(address, bytes));
        });
        Word::Taken.own().store(written, Release);
    }

    /// Writes within one page, through its protection if it is private, as the kernel would.
    fn force_write(&mut self, address: Address, bytes: &[u8]) {
        self.open_pages(Span::new(address, 1));
        let Some((_, mapping)) = self.rt.engine.space.mappings.at(address) else { return };
        if self.view(address) != address {
            let _ = memory::write(self.view(address), bytes);
            return;
        }
        let protect = |to| _ = mappings::protect(Span::new(address, 1).pages(), to);
        protect(libc::PROT_READ | libc::PROT_WRITE);
        let written = memory::write(address, bytes);
        protect(host::protection(mapping.protection));
        if written.is_ok() {
            self.change(Effect::Write { address, bytes });
        }
    }
}
