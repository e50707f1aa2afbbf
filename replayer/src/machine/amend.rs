//! Replay of a record whose input was edited on purpose, as when a secret is overwritten.
//!
//! The path must be the recorded one all the same. But bytes of the input linger in registers, and
//! the record holds digests of those, so a machine that is amending reports the new ones in place
//! of a divergence. It also digests what else the input could change, for its client to compare
//! with a replay that has no edits.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use ttd_engine::reg;
use ttd_syscalls::{Signature, Sysno};
use ttd_trace_format::{
    Address, Backing, Effect, Event, EventKind, FileId, ImageId, OutputBytes, SignalCause, Span,
    Stream, Tick, output_digest,
};

use super::{Failure, Machine, Outside, Pause};
use crate::worker::byte_vector;

/// The most amendments in one answer.
const BATCH: usize = 4096;
/// The kernel's limit on the `iovec`s of one call.
const MOST_VECTORS: u64 = 1024;
/// Of `msg_iov` in a `msghdr`, which `msg_iovlen` follows.
const MESSAGE_VECTORS: u64 = 16;

/// Bytes that take the place of as many recorded ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    pub part: EditedPart,
    pub offset: usize,
    #[serde(with = "byte_vector")]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EditedPart {
    /// The items of the image's chunk that begins at this tick.
    Events(Tick),
    File(FileId),
}

/// Memory that is to be digested just before the clock passes `tick`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Check {
    pub image: ImageId,
    pub tick: Tick,
    pub memory: CheckedMemory,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum CheckedMemory {
    Bytes(Span),
    /// What an array of `iovec`s names.
    Vectors {
        array: Address,
        count: u64,
    },
    /// What those of a `msghdr` name.
    Message(Address),
    /// The strings of a list such as `execve` takes.
    Strings(Address),
}

/// What the program does with checked memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// It runs it as generated code, of which the record has a copy.
    Code,
    /// It writes it to a file.
    File,
    /// It passes it to another process.
    Passed,
}

/// What a client wants of a replay, besides the digests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wanted {
    #[default]
    Nothing,
    Amendments,
    Output,
    /// The output, and as more of it all that goes to files and to other processes.
    AllWritten,
}

/// Of all that has happened so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digests {
    /// Of the numbers and paths given to system calls, where they are not the recorded ones.
    pub calls: u64,
    /// The number of the last such call.
    pub changed_call: u32,
    /// Of the addresses at which instructions faulted.
    pub faults: u64,
    pub code: u64,
    pub files: u64,
    pub passed: u64,
    pub output: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Amendment {
    /// The registers before the event at `tick`, with what a system call would take from them.
    Event { tick: Tick, registers: u32, arguments: [u64; 6] },
    /// The registers at the end of the chunk that ends at `tick`.
    ChunkEnd { tick: Tick, registers: u32 },
    /// The digest of what the event at `tick` wrote from `start`.
    Output { tick: Tick, start: Address, digest: u32 },
}

impl Amendment {
    pub fn tick(self) -> Tick {
        let (Self::Event { tick, .. } | Self::ChunkEnd { tick, .. } | Self::Output { tick, .. }) =
            self;
        tick
    }
}

/// How far a machine that is amending has got.
#[derive(Debug, Serialize, Deserialize)]
pub enum Amended {
    Partly(Vec<Amendment>),
    Wholly(Vec<Amendment>, Digests),
    Diverged(Failure),
}

#[derive(Default)]
pub(super) struct Amending {
    /// Those that the script has not been given yet.
    event_edits: Vec<Edit>,
    file_edits: Vec<Edit>,
    checks: VecDeque<Check>,
    wanted: Wanted,
    found: Vec<Amendment>,
    digests: Digests,
}

fn fold(digest: &mut u64, more: impl Hash) {
    *digest = FxBuildHasher.hash_one((*digest, more));
}

impl Machine {
    fn amending(&mut self) -> &mut Amending {
        self.amending.get_or_insert_default()
    }

    /// Call at the start of an image. Its checks must come in order of time.
    pub fn edit(&mut self, edits: Vec<Edit>, checks: Vec<Check>) {
        let image = self.position().image;
        let amending = self.amending();
        for edit in edits {
            match edit.part {
                EditedPart::Events(_) => amending.event_edits.push(edit),
                EditedPart::File(_) => amending.file_edits.push(edit),
            }
        }
        amending.checks.extend(checks);
        amending.checks.retain(|check| check.image == image);
    }

    /// Runs some way towards `limit`.
    pub fn run_amending(
        &mut self,
        limit: Tick,
        wanted: Wanted,
        outside: &mut dyn Outside,
    ) -> Result<Amended, Failure> {
        let edits = std::mem::take(&mut self.amending().event_edits);
        if !edits.is_empty() {
            self.script.edit(edits)?;
        }
        self.amending().wanted = wanted;
        let outcome = self.amend_until(limit, outside);
        let Amending { found, digests, .. } = self.amending();
        let found = std::mem::take(found);
        match outcome {
            Ok(true) => Ok(Amended::Wholly(found, *digests)),
            Ok(false) => Ok(Amended::Partly(found)),
            Err(failure @ Failure::Diverged { .. }) => Ok(Amended::Diverged(failure)),
            Err(failure) => Err(failure),
        }
    }

    /// Returns whether it has got there.
    fn amend_until(&mut self, limit: Tick, outside: &mut dyn Outside) -> Result<bool, Failure> {
        while self.amending().found.len() < BATCH {
            let check = self.amending().checks.front().copied().filter(|check| check.tick < limit);
            match (self.run(check.map_or(limit, |check| check.tick))?, check) {
                (Pause::Event, _) => {
                    self.digest_event()?;
                    self.step(outside)?;
                }
                (Pause::Probe, _) => {}
                (Pause::Limit, Some(check)) => {
                    self.amending().checks.pop_front();
                    self.digest_memory(check, outside)?;
                }
                (Pause::Limit | Pause::End, _) => return Ok(true),
            }
        }
        Ok(false)
    }

    fn word_at(&self, address: Address) -> u64 {
        self.read(Span::new(address, 8)).try_into().map_or(0, u64::from_le_bytes)
    }

    /// With its zero.
    fn string_at(&self, start: Address) -> Span {
        const PIECE: u64 = 256;
        let mut end = start;
        loop {
            let piece = self.read(Span::new(end, PIECE));
            let zero = piece.iter().position(|&byte| byte == 0);
            end = end + zero.map_or(piece.len(), |at| at + 1) as u64;
            if zero.is_some() || piece.is_empty() {
                return Span::between(start, end);
            }
        }
    }

    fn spans_of(&self, memory: CheckedMemory) -> Vec<Span> {
        match memory {
            CheckedMemory::Bytes(span) => vec![span],
            CheckedMemory::Vectors { array, count } => {
                let vectors = (0..count.min(MOST_VECTORS)).map(|index| array + 16 * index);
                vectors
                    .map(|at| Span::new(Address(self.word_at(at)), self.word_at(at + 8)))
                    .collect()
            }
            CheckedMemory::Message(header) => {
                let [array, count] = [0, 8].map(|at| self.word_at(header + MESSAGE_VECTORS + at));
                self.spans_of(CheckedMemory::Vectors { array: Address(array), count })
            }
            CheckedMemory::Strings(list) => {
                let starts = (0..).map(|index| self.word_at(list + 8 * index));
                starts.take_while(|&at| at != 0).map(|at| self.string_at(Address(at))).collect()
            }
        }
    }

    fn digest_memory(&mut self, check: Check, outside: &mut dyn Outside) -> Result<(), Failure> {
        for span in self.spans_of(check.memory) {
            let bytes = self.read(span);
            let Amending { digests, wanted, .. } = self.amending();
            let digest = match check.purpose {
                Purpose::Code => &mut digests.code,
                Purpose::File => &mut digests.files,
                Purpose::Passed => &mut digests.passed,
            };
            fold(digest, output_digest(&bytes));
            if *wanted == Wanted::AllWritten && check.purpose != Purpose::Code {
                outside.output(0, Stream::Output, &bytes)?;
            }
        }
        Ok(())
    }

    /// Digests what the event that is about to happen takes from the program.
    fn digest_event(&mut self) -> Result<(), Failure> {
        let Some((&event, items)) = self.event_here().zip(self.script.items()) else {
            return Ok(());
        };
        let (number, arguments) = match event.kind {
            EventKind::Syscall { number, arguments, .. }
            | EventKind::Exec { number, arguments, .. } => (number, arguments),
            // A general protection fault reports no address.
            EventKind::Signal { cause: SignalCause::Fault, code, .. }
                if code != libc::SI_KERNEL =>
            {
                for access in self.engine.accesses(&self.cpu) {
                    fold(&mut self.amending().digests.faults, access.span.start);
                }
                return Ok(());
            }
            _ => return Ok(()),
        };
        let (mut reader, mut texts, mut is_output) = (items.reader(), Vec::new(), false);
        while let Some(effect) = reader.next_effect()? {
            match effect {
                Effect::Argument { index, text } => texts.push((index, text)),
                Effect::Output { bytes, .. } => {
                    is_output = true;
                    if let OutputBytes::Stored(bytes) = bytes {
                        fold(&mut self.amending().digests.output, output_digest(bytes));
                    }
                }
                _ => {}
            }
        }
        let mut changes = Vec::from_iter(self.changed_arguments(&event, number, arguments));
        // The text of an output is only a preview of it.
        for (index, text) in texts.into_iter().filter(|_| !is_output) {
            let Some(&start) = arguments.get(usize::from(index)) else { continue };
            let given = self.read(Span::new(Address(start), text.len() as u64 + 1));
            if given.strip_suffix(&[0]) != Some(text) {
                changes.push(output_digest(&given).into());
            }
        }
        if !changes.is_empty() {
            let digests = &mut self.amending().digests;
            fold(&mut digests.calls, (event.tick, changes));
            digests.changed_call = number;
        }
        Ok(())
    }

    /// A digest of the call's number and of the arguments that it takes, unless they are as recorded.
    fn changed_arguments(&self, event: &Event, number: u32, recorded: [u64; 6]) -> Option<u64> {
        if event.registers == self.cpu.digest() {
            return None;
        }
        let signature = Sysno::new(number as usize).and_then(|call| Signature::of(call, &recorded));
        let used = signature.map_or(0, |signature| signature.arguments().len());
        let arguments = self.cpu.syscall_arguments();
        let given = (self.cpu.general[reg::RAX] as u32, &arguments[..used]);
        (given != (number, &recorded[..used])).then(|| FxBuildHasher.hash_one(given))
    }

    /// Applies the edits of stored files to the pages that an effect has just filled from them.
    pub(super) fn edit_mapped(&mut self, effect: &Effect<'_>) -> Result<(), Failure> {
        let (Some(amending), Effect::Map { span, .. } | Effect::Discard { span }) =
            (&mut self.amending, *effect)
        else {
            return Ok(());
        };
        let edits = std::mem::take(&mut amending.file_edits);
        for (pages, mapping) in Vec::from_iter(self.engine.space.mappings.within(span)) {
            let Backing::File { id, base } = mapping.backing else { continue };
            for edit in edits.iter().filter(|edit| edit.part == EditedPart::File(id)) {
                let whole = Span::new(base + edit.offset as u64, edit.bytes.len() as u64);
                let part = whole.intersection(pages);
                if !part.is_empty() {
                    let bytes = &edit.bytes[(part.start - whole.start) as usize..];
                    self.write(part.start, &bytes[..part.length as usize])?;
                    self.engine.retire(part);
                }
            }
        }
        self.amending().file_edits = edits;
        Ok(())
    }

    /// Something is not as recorded. Unless it is amending, that is a divergence.
    #[cold]
    pub(super) fn differs(&mut self, amendment: Amendment) -> Result<(), Failure> {
        match (&mut self.amending, amendment) {
            (Some(amending), _) => {
                if let Amendment::Output { tick, digest, .. } = amendment {
                    fold(&mut amending.digests.output, (tick, digest));
                }
                amending.found.extend((amending.wanted == Wanted::Amendments).then_some(amendment));
                Ok(())
            }
            (None, Amendment::Output { .. }) => {
                Err(self.diverged("its output differs from the recorded digest"))
            }
            (None, _) => Err(self.diverged("the registers differ from the recorded ones")),
        }
    }

    pub(super) fn registers_at_event(&self) -> Amendment {
        Amendment::Event {
            tick: self.engine.tick(),
            registers: self.cpu.digest(),
            arguments: self.cpu.syscall_arguments(),
        }
    }
}
