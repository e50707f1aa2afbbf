//! Where input comes in: the arguments on the stack, and the calls that read a stream.
//!
//! A stream's length is a variable too. So a program's test for the end of its input is a branch like
//! any other, and the other way of it is a longer input.

use rustc_hash::FxHashMap;
use syscalls::Sysno;
use ttd_replayer::machine::{Change, Machine};
use ttd_syscalls::{Argument, Signature};
use ttd_trace_format::{Address, Span, Tick};

use crate::path::{Channel, DecisionKind, Supply};
use crate::term::{InputVariable, Term, TermOperator};
use crate::x86::Interpreter;

/// A read of fewer bytes than this has no buffer in between, so the program has what it gets.
const UNBUFFERED: u64 = 512;
const SIZE_IN_STAT: u64 = 48;
const SIZE_IN_STATX: u64 = 40;

pub struct FollowedSyscall<'a> {
    pub name: Sysno,
    pub tick: Tick,
    pub arguments: [u64; 6],
    pub terms: [Term; 6],
    pub result: i64,
    pub changes: &'a [Change],
}

impl FollowedSyscall<'_> {
    fn meanings(&self) -> Vec<Argument> {
        Signature::of(self.name, &self.arguments)
            .map(|it| it.arguments().to_vec())
            .unwrap_or_default()
    }

    pub fn arity(&self) -> usize {
        self.meanings().len()
    }

    /// The arguments that are paths, or other strings.
    pub fn texts(&self) -> impl Iterator<Item = Address> {
        let arguments = self.meanings().into_iter().zip(self.arguments);
        arguments
            .filter(|it| matches!(it.0, Argument::Path | Argument::Text))
            .map(|it| Address(it.1))
    }
}

/// What to put in place once the call is over.
#[derive(Default)]
pub struct PendingStores {
    pub stores: Vec<(Address, Term)>,
    pub result: Option<Term>,
}

/// An open file, which several descriptors may share.
struct Opening {
    source: usize,
    /// `None` at the start.
    offset: Option<Term>,
}

pub struct InputSupplies<'a> {
    all: &'a [Supply],
    openings: Vec<Opening>,
    descriptors: FxHashMap<i32, usize>,
}

fn word_at(machine: &Machine, address: Address) -> Option<u64> {
    Some(u64::from_le_bytes(machine.read(Span::new(address, 8)).try_into().ok()?))
}

impl<'a> InputSupplies<'a> {
    pub fn new(all: &'a [Supply]) -> Self {
        let mut supplies = Self { all, openings: Vec::new(), descriptors: FxHashMap::default() };
        let standard = all.iter().position(|it| it.channel == Channel::StandardInput);
        standard.into_iter().for_each(|source| supplies.open(source, 0));
        supplies
    }

    fn open(&mut self, source: usize, descriptor: i32) {
        self.descriptors.insert(descriptor, self.openings.len());
        self.openings.push(Opening { source, offset: None });
    }

    pub fn is_supply(&self, descriptor: u64) -> bool {
        self.descriptors.contains_key(&(descriptor as i32))
    }

    fn byte(&self, it: &mut Interpreter, source: usize, index: usize) -> Term {
        let Supply { channel, bytes, kept, .. } = &self.all[source];
        let value = bytes.get(index).copied().unwrap_or(0).into();
        let bounds = if index < *kept {
            [value; 2]
        } else {
            [matches!(channel, Channel::Argument(_)).into(), 255]
        };
        it.terms.variable(
            InputVariable::Byte { source: source as u8, index: index as u32 },
            value,
            bounds,
        )
    }

    fn length(&self, it: &mut Interpreter, source: usize) -> Term {
        let Supply { bytes, kept, longest, .. } = &self.all[source];
        it.terms.variable(
            InputVariable::Length { source: source as u8 },
            bytes.len() as u128,
            [*kept as u128, *longest as u128],
        )
    }

    /// At the program's first instruction.
    pub fn mark_arguments(&self, it: &mut Interpreter, machine: &Machine) {
        let top = machine.cpu.stack_pointer();
        for (source, supply) in self.all.iter().enumerate() {
            let Channel::Argument(from_end) = supply.channel else { continue };
            let index = word_at(machine, top).and_then(|count| count.checked_sub(from_end as u64));
            let start = index.and_then(|index| word_at(machine, top + 8 * index)).map(Address);
            let holds_it = |start: &Address| {
                machine.read(Span::new(*start, supply.bytes.len() as u64)) == supply.bytes
            };
            let Some(start) = start.filter(holds_it) else {
                it.approximations
                    .note("an argument that did not reach this process as it was given");
                continue;
            };
            for index in 0..supply.bytes.len() {
                let byte = self.byte(it, source, index);
                it.store(start + index as u64, byte);
            }
        }
    }

    /// The file that a call's path leads to.
    fn source_named(&self, call: &FollowedSyscall<'_>) -> Option<usize> {
        self.all.iter().position(|it| {
            matches!(&it.channel, Channel::File(calls) if calls.binary_search(&call.tick).is_ok())
        })
    }

    /// Just before the call.
    pub fn serve(
        &mut self,
        call: &FollowedSyscall<'_>,
        it: &mut Interpreter,
        machine: &Machine,
    ) -> PendingStores {
        use Sysno::*;
        let ([first, second, third, fourth, fifth, sixth], result) = (call.arguments, call.result);
        let opening =
            self.descriptors.get(&(if call.name == mmap { fifth } else { first } as i32)).copied();
        let source = opening.map(|it| self.openings[it].source);
        let mut delivery = PendingStores::default();
        let mut give_size = |source: Option<usize>, address: u64| {
            delivery
                .stores
                .extend(source.map(|source| (Address(address), self.length(it, source))));
        };
        let is_empty =
            |path: u64| machine.read(Span::new(Address(path), 1)).iter().all(|it| *it == 0);
        let source_at = |path: u64| if is_empty(path) { source } else { self.source_named(call) };
        let is_duplication = [libc::F_DUPFD, libc::F_DUPFD_CLOEXEC].contains(&(second as i32));
        match (call.name, opening.zip(source)) {
            _ if result < 0 => {}
            (open | openat | openat2, _) => {
                let named = self.source_named(call);
                named.into_iter().for_each(|source| self.open(source, result as i32));
            }
            (close, _) => _ = self.descriptors.remove(&(first as i32)),
            (dup | dup2 | dup3 | fcntl, _) if call.name != fcntl || is_duplication => {
                self.descriptors.remove(&(result as i32));
                self.descriptors.extend(opening.map(|it| (result as i32, it)));
            }
            (fstat, _) => give_size(source, second + SIZE_IN_STAT),
            (stat | lstat, _) => give_size(source_at(first), second + SIZE_IN_STAT),
            (newfstatat, _) => give_size(source_at(second), third + SIZE_IN_STAT),
            (statx, _) => give_size(source_at(second), fifth + SIZE_IN_STATX),
            (lseek, Some((opening, source))) => {
                let base = match third as i32 {
                    libc::SEEK_SET => it.terms.constant(0, 64),
                    libc::SEEK_CUR => self.offset(it, opening),
                    _ => self.length(it, source),
                };
                delivery.result = Some(it.terms.binary(TermOperator::Add, base, call.terms[1]));
                self.openings[opening].offset = delivery.result;
            }
            (read, Some((opening, source))) => {
                let offset = self.pinned_offset(it, opening);
                delivery =
                    self.read(it, machine, source, offset, Span::new(Address(second), third));
                self.openings[opening].offset = delivery
                    .result
                    .map(|count| it.terms.with(TermOperator::Add, count, offset as u128));
            }
            (pread64, Some((_, source))) => {
                delivery = self.read(
                    it,
                    machine,
                    source,
                    fourth as usize,
                    Span::new(Address(second), third),
                )
            }
            (mmap, Some((_, source))) => {
                delivery = self.fill(
                    it,
                    source,
                    sixth as usize,
                    [Span::new(Address(result as u64), second)].into_iter(),
                );
            }
            (readv, Some((opening, source))) => {
                let offset = self.pinned_offset(it, opening);
                let spans = call
                    .changes
                    .iter()
                    .filter_map(|it| if let Change::Write(span) = it { Some(*span) } else { None });
                delivery = self.fill(it, source, offset, spans);
                self.openings[opening].offset =
                    Some(it.terms.constant(offset as u128 + result as u128, 64));
            }
            (preadv | preadv2 | ioctl | splice | copy_file_range, Some(_)) => {
                it.approximations.note(format!("input that it got by {}", call.name))
            }
            _ => {}
        }
        if delivery.result.take_if(|term| it.terms.value(*term) != result as u128).is_some() {
            it.approximations.note("a file that is not the input that it was taken for");
            return PendingStores::default();
        }
        delivery
    }

    fn offset(&self, it: &mut Interpreter, opening: usize) -> Term {
        self.openings[opening].offset.unwrap_or_else(|| it.terms.constant(0, 64))
    }

    fn pinned_offset(&self, it: &mut Interpreter, opening: usize) -> usize {
        let offset = self.offset(it, opening);
        it.decide(offset, DecisionKind::Pin);
        it.terms.value(offset) as usize
    }

    /// With the length taken as it is.
    fn fill(
        &self,
        it: &mut Interpreter,
        source: usize,
        offset: usize,
        spans: impl Iterator<Item = Span>,
    ) -> PendingStores {
        let length = self.length(it, source);
        it.decide(length, DecisionKind::Pin);
        let addresses = spans.flat_map(|span| (0..span.length).map(move |it| span.start + it));
        let stores = addresses
            .zip(offset..self.all[source].bytes.len())
            .map(|(address, index)| (address, self.byte(it, source, index)));
        PendingStores { stores: stores.collect(), result: None }
    }

    fn read(
        &self,
        it: &mut Interpreter,
        machine: &Machine,
        source: usize,
        offset: usize,
        buffer: Span,
    ) -> PendingStores {
        let length = self.length(it, source);
        let has_byte = |it: &mut Interpreter, index: usize| {
            let index = it.terms.constant(index as u128, 64);
            it.terms.binary(TermOperator::Less, index, length)
        };
        let mut decide = |index: usize| {
            let test = has_byte(it, index);
            it.decide(test, DecisionKind::Branch(None));
            it.terms.value(test) == 1
        };
        let room = (buffer.length as usize).min(self.all[source].longest.saturating_sub(offset));
        let is_over = buffer.length == 0 || !decide(offset);
        let is_full = !is_over && decide(offset.saturating_add(buffer.length as usize - 1));
        let count = match (is_over, is_full) {
            (true, _) => {
                return PendingStores {
                    stores: Vec::new(),
                    result: Some(it.terms.constant(0, 64)),
                };
            }
            (_, true) => it.terms.constant(buffer.length.into(), 64),
            _ => it.terms.with(TermOperator::Sub, length, offset as u128),
        };
        if buffer.length < UNBUFFERED {
            it.used[source] = it.used[source].max(offset + it.terms.value(count) as usize);
        }
        let before = machine.read(Span::new(buffer.start, room as u64));
        let stores = (offset..).zip(before).map(|(index, actual)| {
            let address = buffer.start + (index - offset) as u64;
            let (is_there, new, old) = (
                has_byte(it, index),
                self.byte(it, source, index),
                it.join(&[it.memory.get(address)], &[actual]),
            );
            (address, it.terms.choice(is_there, new, old))
        });
        PendingStores { stores: stores.collect(), result: Some(count) }
    }
}
