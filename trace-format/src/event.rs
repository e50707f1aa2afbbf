//! Everything that reaches a program from outside.
//!
//! An event holds its [`Effect`]s, so replay applies them without knowing what any system call
//! does. Events vary widely in size and come by the million, so a chunk keeps them as one packed
//! column: a run of [`Item`]s in postcard's encoding, each event after its effects.

use rkyv::Archive;
use serde::{Deserialize, Serialize};

use crate::{Address, Error, ImageId, Mapping, Protection, Span, ThreadId, Tick, limits};

/// The part of a chunk that replay cannot work out for itself.
#[derive(Clone, Debug, Default, PartialEq, Archive, rkyv::Serialize)]
pub struct Events {
    pub items: Vec<u8>,
    /// In order of time. Replay has no need of these; decoding the branches does.
    pub code: Vec<CodeVersion>,
}

/// Code that no stored file holds: generated, patched or shared.
///
/// The bytes are in force from the moment `tick`, `address` on, until a later version covers
/// them or their mapping is replaced, moved or discarded. That moment may lie in the next chunk.
#[derive(Clone, Debug, PartialEq, Archive, rkyv::Serialize, Serialize, Deserialize)]
pub struct CodeVersion {
    pub tick: Tick,
    pub address: Address,
    pub bytes: Vec<u8>,
}

/// An event happens with `thread` about to execute `pc`, after `tick` ticks. It takes one tick,
/// after which execution goes on at `resume`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub tick: Tick,
    pub thread: ThreadId,
    pub pc: Address,
    pub resume: Address,
    /// The low half of `rflags`. Processors differ in the flags that they leave undefined, and
    /// `syscall` and signal frames expose them, so replay takes them from here.
    pub flags: u16,
    /// A digest of the general registers before the event.
    pub registers: u32,
    /// Set if the instruction at `pc` is a repeated one that has run in part: the count left in `rcx`.
    pub repeats_left: Option<u64>,
    /// In the test mode, a checksum of all private writable memory after the event.
    pub memory: Option<u64>,
    pub kind: EventKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum EventKind {
    /// The first event of an executed image: its effects load the program.
    Start,
    /// A system call that completed. One that a signal made start again leaves no event.
    /// `sequence` orders the calls and signals of all the images of a run.
    Syscall { sequence: u64, number: u32, arguments: [u64; 6], result: i64 },
    /// An `execve` was tried. If the thread has no later event, it succeeded, and `image` began
    /// (`None` for a program that ran unrecorded). Otherwise the failed call follows.
    Exec { sequence: u64, number: u32, arguments: [u64; 6], image: Option<ImageId> },
    /// An instruction that reads the machine's state.
    Input(InputKind),
    /// A signal arrived. Without [`Effect::EnterHandler`], it ended the process.
    /// `address` is the faulting one, or 0.
    Signal { sequence: u64, number: u8, code: i32, address: Address, cause: SignalCause },
    /// Another thread goes on. If `thread` is `waiting_in` a system call, its `pc` is the
    /// `syscall` instruction, and the call's event comes once it runs again.
    Switch { to: ThreadId, waiting_in: Option<u32> },
    /// Something changed under the program: shared memory, a futex word, the pages of a large file
    /// that it is about to touch, or a `vfork` child left. It also carries what the next event has
    /// no room for. With no effects, it gives the flags to a `pushf` or `lahf`.
    MemoryChanged,
    /// The recorder ended the process here. The image's ending says why.
    Halt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum InputKind {
    Cpuid,
    Rdtsc,
    Rdtscp,
    Rdrand,
    Rdseed,
    Rdpid,
    Xgetbv,
    /// `lsl` and its kin, which read the kernel's descriptor tables.
    Descriptor,
    /// `iretq`, with which some runtimes restore a context. It is an event so that it may jump.
    Iret,
    /// `fsin` and its kin, whose last bits differ between processors.
    Transcendental,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SignalCause {
    /// Sent by a process, a timer or the terminal.
    Sent,
    /// The instruction at `pc` faulted, and did not complete.
    Fault,
    /// The instruction at `pc` completed, and trapped: the handler sees the next address.
    Trap { next: Address },
}

/// A general register in the CPU's numbering (`rax` 0, `rcx` 1, `rdx` 2, `rbx` 3, `rsp` 4, `rbp`
/// 5, `rsi` 6, `rdi` 7, `r8` to `r15`), or one of the constants below.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Register(pub u8);

impl Register {
    pub const FS_BASE: Self = Self(16);
    pub const GS_BASE: Self = Self(17);
    pub const FLAGS: Self = Self(18);
}

/// The standard streams that `ttd record` was started with, wherever they were duplicated to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Input,
    Output,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum OutputBytes<'a> {
    /// The program's own memory, with its [`output_digest`].
    Memory { span: Span, digest: u32 },
    /// Bytes that replay's memory will not hold, such as those that `sendfile` copied.
    Stored(#[serde(with = "bytes")] &'a [u8]),
}

pub fn output_digest(bytes: &[u8]) -> u32 {
    twox_hash::XxHash3_64::oneshot(bytes) as u32
}

/// What a signal frame holds besides the registers, which replay has already.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct HandlerFrame<'a> {
    pub handler: Address,
    pub restorer: Address,
    /// The frame is built below this address.
    pub stack_top: Address,
    /// The `siginfo_t`.
    #[serde(with = "bytes")]
    pub info: &'a [u8],
    pub saved_mask: u64,
    /// The alternate stack's `stack_t`: address, flags and size.
    pub alternate_stack: [u64; 3],
    pub trap_number: u64,
    pub error_code: u64,
    pub fault_address: Address,
}

/// One change that an event makes. They apply in order. For a system call they apply after
/// `rax`, `rcx`, `r11` and the program counter have been set as the kernel sets them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect<'a> {
    Write {
        address: Address,
        #[serde(with = "bytes")]
        bytes: &'a [u8],
    },
    SetRegister {
        register: Register,
        value: u64,
    },
    /// Replaces whatever was there.
    Map {
        span: Span,
        mapping: Mapping,
    },
    Unmap {
        span: Span,
    },
    Protect {
        span: Span,
        protection: Protection,
    },
    /// Moves mappings with their contents.
    Move {
        span: Span,
        to: Address,
    },
    /// Returns pages to what their backing holds.
    Discard {
        span: Span,
    },
    /// A new thread in this image, with a copy of the caller's registers and 0 in `rax`.
    /// `process` differs from the image's for a `vfork` child.
    Spawn {
        thread: ThreadId,
        process: ThreadId,
        stack: Address,
        fs_base: Address,
    },
    /// A thread has left the image. If it is the running one, the next event switches away.
    Gone {
        thread: ThreadId,
    },
    Fork {
        image: ImageId,
    },
    EnterHandler(#[serde(borrow)] HandlerFrame<'a>),
    /// `rt_sigreturn`: the registers come from the frame at the stack pointer.
    LeaveHandler,
    /// `order` counts a run's outputs from 0, across its processes and both streams.
    Output {
        stream: Stream,
        order: u64,
        #[serde(borrow)]
        bytes: OutputBytes<'a>,
    },
    /// For people and analyses: the call read this standard stream.
    Reads {
        stream: Stream,
    },
    /// For people and analyses: the text behind an argument, such as a path.
    Argument {
        index: u8,
        #[serde(with = "bytes")]
        text: &'a [u8],
    },
    /// For people and analyses: these bytes, which the event wrote, are random. It comes last.
    Random {
        span: Span,
    },
    /// The x87 state that an instruction left. The stack turns to the top that `status` names,
    /// and `top` then holds `st0` and `st1`, 10 bytes each.
    SetX87 {
        status: u16,
        tags: u8,
        top: [[u8; 10]; 2],
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Item<'a> {
    Event(Event),
    Effect(#[serde(borrow)] Effect<'a>),
}

/// Serde would otherwise encode a slice one byte at a time.
mod bytes {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytes)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<&'de [u8], D::Error> {
        Deserialize::deserialize(deserializer)
    }
}

/// Reads the events of one chunk in order.
#[derive(Clone, Debug)]
pub struct EventReader<'a> {
    items: &'a [u8],
    effects: Vec<Effect<'a>>,
}

impl<'a> EventReader<'a> {
    pub fn new(items: &'a [u8]) -> Self {
        Self { items, effects: Vec::new() }
    }

    #[inline(always)]
    fn next_item(&mut self) -> Result<Item<'a>, Error> {
        let (item, rest) = Item::take(self.items)
            .map_err(|error| Error::damaged(format!("an event cannot be read ({error})")))?;
        self.items = rest;
        Ok(item)
    }

    /// The next event, whose effects are then in [`Self::effects`].
    pub fn next_event(&mut self) -> Result<Option<Event>, Error> {
        self.effects.clear();
        if self.items.is_empty() {
            return Ok(None);
        }
        let before = self.items.len();
        loop {
            match self.next_item()? {
                Item::Event(event) => return Ok(Some(event)),
                Item::Effect(effect) => self.effects.push(effect),
            }
            let most = limits::effects_in(before - self.items.len());
            limits::check(self.effects.len(), most, "effects in an event of that size")?;
        }
    }

    /// The first event of `items`, how many bytes its effects take, and the items after it.
    #[inline]
    pub fn skim(items: &'a [u8]) -> Result<(Option<Event>, usize, &'a [u8]), Error> {
        let mut reader = Self::new(items);
        while !items.is_empty() {
            let effects = items.len() - reader.items.len();
            if let Item::Event(event) = reader.next_item()? {
                return Ok((Some(event), effects, reader.items));
            }
        }
        Ok((None, 0, items))
    }

    /// The next effect, or `None` at the end or on passing the event that they belong to.
    #[inline]
    pub fn next_effect(&mut self) -> Result<Option<Effect<'a>>, Error> {
        if self.items.is_empty() {
            return Ok(None);
        }
        Ok(match self.next_item()? {
            Item::Effect(effect) => Some(effect),
            Item::Event(_) => None,
        })
    }

    pub fn effects(&self) -> &[Effect<'a>] {
        &self.effects
    }

    /// The items not yet read, from which a new reader can go on.
    pub fn rest(&self) -> &'a [u8] {
        self.items
    }
}

impl ArchivedEvents {
    pub fn to_native(&self) -> Events {
        let code = self.code.iter().map(|version| CodeVersion {
            tick: Tick(version.tick.0.to_native()),
            address: Address(version.address.0.to_native()),
            bytes: version.bytes.to_vec(),
        });
        Events { items: self.items.to_vec(), code: code.collect() }
    }

    pub fn reader(&self) -> EventReader<'_> {
        EventReader::new(&self.items)
    }
}
