//! Gives the bytes that came from outside their names: an argument, a variable of the environment,
//! or an offset in standard input or a file.

use std::collections::BTreeMap;
use std::fmt;

use syscalls::Sysno;
use ttd_replayer::recording::{Error, Recording};
use ttd_text::printable_bytes;
use ttd_trace_format::{
    Address, Backing, Effect, Event, EventKind, ImageId, InputKind, Position, Span,
};

use super::Dependence;
use super::demand::{Demand, WantedMemory};
use super::descriptors::InputDescriptors;
use super::graph::SliceNodeId;
use super::mapped_files::MappedFiles;
use crate::fingerprint;

const LONGEST_PREVIEW: usize = 64;
const STACK_POINTER: u8 = 4;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InputOrigin {
    /// Counting from 0 for the program's name.
    Argument(usize),
    /// Offsets count from the start of its value.
    Environment(String),
    StandardInput,
    File(String),
    /// A pipe, a socket, or something else that was not opened by name.
    Descriptor(i32),
    /// Memory that another process can write. Offsets are addresses.
    Shared,
    /// What a system call or an instruction gave, such as the time.
    Call(String),
}

/// As `--vary` spells it. It is safe to print.
impl fmt::Display for InputOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Argument(number) => write!(f, "arg:{number}"),
            Self::Environment(name) => write!(f, "env:{name}"),
            Self::StandardInput => f.write_str("stdin"),
            Self::File(path) => write!(f, "file:{path}"),
            Self::Descriptor(number) => write!(f, "fd:{number}"),
            Self::Shared => f.write_str("shared"),
            Self::Call(name) => write!(f, "call:{name}"),
        }
    }
}

/// Bytes from outside that are in a slice.
#[derive(Clone, Debug)]
pub struct SlicedInput {
    pub source: InputOrigin,
    pub offset: u64,
    pub length: u64,
    /// The weakest link on the way from them to the question.
    pub route: Dependence,
    /// The first of them.
    pub preview: Vec<u8>,
    /// Of all of them.
    pub(crate) digest: u64,
    /// It matters only through several branches more than the closest input does, or only because
    /// the language's runtime copied it.
    pub is_remote: bool,
    pub(super) rank: u32,
    /// The closest line that took them in, and how.
    pub(super) taker: (SliceNodeId, Dependence),
}

/// Wanted bytes that no instruction wrote. An empty span stands for a result in a register.
pub struct ArrivedBytes {
    /// `None` if they were there from the start.
    pub event: Option<Position>,
    pub span: Span,
    pub demand: Demand,
}

impl ArrivedBytes {
    /// The wanted bytes of a span, in runs.
    pub fn take(memory: &mut WantedMemory, span: Span, event: Option<Position>) -> Vec<Self> {
        let mut runs: Vec<Self> = Vec::new();
        memory.take(span, |offset, demand| match runs.last_mut() {
            Some(run) if run.span.end() == span.start + offset && run.demand == demand => {
                run.span.length += 1;
            }
            _ => runs.push(Self { event, span: Span::new(span.start + offset, 1), demand }),
        });
        runs
    }
}

/// Memory that an event filled, and with what.
struct FilledMemory<'a> {
    span: Span,
    source: InputOrigin,
    offset: u64,
    bytes: &'a [u8],
}

fn writes<'a>(effects: &[Effect<'a>]) -> impl Iterator<Item = (Span, &'a [u8])> {
    effects.iter().filter_map(|effect| match *effect {
        Effect::Write { address, bytes } => Some((Span::new(address, bytes.len() as u64), bytes)),
        _ => None,
    })
}

/// The arguments and the environment, as the first event lays them out on the stack.
fn startup_strings<'a>(effects: &[Effect<'a>]) -> Option<Vec<FilledMemory<'a>>> {
    let top = effects.iter().rev().find_map(|effect| match *effect {
        Effect::SetRegister { register, value } if register.0 == STACK_POINTER => {
            Some(Address(value))
        }
        _ => None,
    })?;
    let (stack, bytes) = writes(effects).find(|(span, _)| span.contains(top))?;
    let from = |address: Address| bytes.get(usize::try_from(address - stack.start).ok()?..);
    let words = from(top)?.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
    let mut pointers = words.skip(1);
    let mut strings = Vec::new();
    for is_argument in [true, false] {
        for (index, address) in pointers.by_ref().take_while(|&word| word != 0).enumerate() {
            let text = from(Address(address))?.split(|&byte| byte == 0).next()?;
            let name = text.split(|&byte| byte == b'=').next().filter(|_| !is_argument);
            let skipped = name.map_or(0, |name| text.len().min(name.len() + 1));
            let source = name.map(|name| InputOrigin::Environment(printable_bytes(name)));
            let bytes = &text[skipped..];
            let span = Span::new(Address(address) + skipped as u64, bytes.len() as u64);
            let source = source.unwrap_or(InputOrigin::Argument(index));
            strings.push(FilledMemory { span, source, offset: 0, bytes });
        }
    }
    Some(strings)
}

fn call_name(event: &Event) -> Option<InputOrigin> {
    use Sysno::{brk, mmap, mremap};
    Some(match event.kind {
        EventKind::Syscall { number, .. } => {
            let name =
                Sysno::new(number as usize).filter(|name| !matches!(name, brk | mmap | mremap));
            InputOrigin::Call(name?.name().into())
        }
        EventKind::Input(InputKind::Rdtsc | InputKind::Rdtscp) => InputOrigin::Call("rdtsc".into()),
        EventKind::Input(InputKind::Rdrand | InputKind::Rdseed) => {
            InputOrigin::Call("rdrand".into())
        }
        _ => return None,
    })
}

/// Of what an event left in registers.
fn digest_of_registers(event: &Event, effects: &[Effect<'_>]) -> u64 {
    let result = match event.kind {
        EventKind::Syscall { result, .. } => Some(result),
        _ => None,
    };
    let values = effects.iter().filter_map(|effect| match *effect {
        Effect::SetRegister { value, .. } => Some(value),
        _ => None,
    });
    fingerprint((result, Vec::from_iter(values)))
}

struct Namer<'a> {
    recording: &'a Recording,
    inputs: Vec<SlicedInput>,
    mapped_files: MappedFiles,
}

impl Namer<'_> {
    fn deliver(&mut self, delivery: &FilledMemory<'_>, arrivals: &[&ArrivedBytes]) {
        for ArrivedBytes { span, demand, .. } in arrivals {
            let part = span.intersection(delivery.span);
            if !part.is_empty() {
                let skipped = part.start - delivery.span.start;
                let rest = delivery.bytes.get(skipped as usize..).unwrap_or_default();
                let bytes = &rest[..rest.len().min(part.length as usize)];
                let place = (delivery.offset.saturating_add(skipped), part.length);
                self.add(delivery.source.clone(), place, bytes, *demand);
            }
        }
    }

    fn add(
        &mut self,
        source: InputOrigin,
        (offset, length): (u64, u64),
        bytes: &[u8],
        demand: Demand,
    ) {
        // Nearly everything depends in some remote way on what some system call returned.
        if !matches!(source, InputOrigin::Call(_)) || demand.route == Dependence::Value {
            let (route, rank, taker) = (demand.route, demand.rank(), (demand.node, demand.link));
            self.inputs.push(SlicedInput {
                source,
                offset,
                length,
                route,
                preview: bytes[..bytes.len().min(LONGEST_PREVIEW)].to_vec(),
                digest: (0..).zip(bytes).fold(0, |sum: u64, (index, byte)| {
                    sum.wrapping_add(fingerprint((offset.wrapping_add(index), byte)))
                }),
                is_remote: false,
                rank,
                taker,
            });
        }
    }

    fn name(
        &mut self,
        event: &Event,
        effects: &[Effect<'_>],
        file: Option<(InputOrigin, u64)>,
        arrivals: &[&ArrivedBytes],
    ) {
        let call = call_name(event);
        for result in arrivals.iter().filter(|arrival| arrival.span.is_empty()) {
            let Some(call) = &call else { continue };
            let known = self.inputs.len();
            self.add(call.clone(), (0, 8), &[], result.demand);
            let added = self.inputs[known..].iter_mut();
            added.for_each(|input| input.digest = digest_of_registers(event, effects));
        }
        let is_mapping = effects.iter().any(|effect| matches!(effect, Effect::Map { .. }));
        let opens_pages = effects.iter().any(|effect| matches!(effect, Effect::Protect { .. }));
        let mut offset = file.as_ref().map_or(0, |(_, offset)| *offset);
        for (span, bytes) in writes(effects).filter(|_| !is_mapping) {
            let (source, first) = match file.as_ref().map(|(source, _)| source).or(call.as_ref()) {
                Some(source) => (source.clone(), offset),
                None if event.kind == EventKind::MemoryChanged => {
                    let file = self.mapped_files.at(span.start).filter(|_| opens_pages);
                    file.unwrap_or((InputOrigin::Shared, span.start.0))
                }
                None => continue,
            };
            self.deliver(&FilledMemory { span, source, offset: first, bytes }, arrivals);
            offset = offset.saturating_add(span.length);
        }
        let Some((source, offset)) = file else { return };
        for effect in effects {
            let Effect::Map { span, mapping } = *effect else { continue };
            let stored = match mapping.backing {
                Backing::File { id, base } => self.recording.binary(id).ok().map(|one| (one, base)),
                Backing::Zeros => None,
            };
            if stored.as_ref().is_none_or(|(file, _)| file.portable_module().is_none()) {
                let bytes = stored.as_ref().and_then(|(file, base)| {
                    file.bytes().get(usize::try_from(span.start - *base).ok()?..)
                });
                let (source, bytes) = (source.clone(), bytes.unwrap_or_default());
                self.deliver(&FilledMemory { span, source, offset, bytes }, arrivals);
            }
        }
    }
}

/// The inputs among what arrived in an image and those that it was forked from, closest first.
pub fn name_inputs(
    recording: &Recording,
    image: ImageId,
    arrivals: &[ArrivedBytes],
) -> Result<Vec<SlicedInput>, Error> {
    let mut by_event: BTreeMap<_, Vec<&ArrivedBytes>> = BTreeMap::new();
    for arrival in arrivals {
        by_event.entry(arrival.event.map(|at| (at.tick, at.image))).or_default().push(arrival);
    }
    let mut namer = Namer { recording, inputs: Vec::new(), mapped_files: MappedFiles::default() };
    let mut descriptors = InputDescriptors::default();
    let lineage = recording.run().lineage(image);
    let forks = lineage.iter().skip(1).map(|child| Some(child.first_tick()));
    for (image, fork) in lineage.iter().zip(forks.chain([None])) {
        recording.scan_events(image, |event, effects| {
            if fork.is_some_and(|fork| event.tick >= fork) {
                return false;
            }
            let file = descriptors.follow(event, effects);
            let named = || file.as_ref().map(|(file, offset)| (file.source.clone(), *offset));
            if effects.iter().any(|it| {
                matches!(it, Effect::Map { .. } | Effect::Unmap { .. } | Effect::Move { .. })
            }) {
                namer.mapped_files.follow(event, effects, named().as_ref());
            }
            if event.kind == EventKind::Start {
                let initial = by_event.remove(&None).unwrap_or_default();
                let strings = startup_strings(effects).unwrap_or_default();
                strings.iter().for_each(|string| namer.deliver(string, &initial));
            } else if let Some(arrivals) = by_event.remove(&Some((event.tick, image.id()))) {
                namer.name(event, effects, named(), &arrivals);
            }
            !by_event.is_empty()
        })?;
    }
    Ok(joined(namer.inputs))
}

/// With neighbours that matter in the same way made one.
fn joined(mut inputs: Vec<SlicedInput>) -> Vec<SlicedInput> {
    inputs.sort_by(|a, b| (&a.source, a.route, a.offset).cmp(&(&b.source, b.route, b.offset)));
    inputs.dedup_by(|next, kept| {
        let end = kept.offset.saturating_add(kept.length);
        let adjoins =
            (&next.source, next.route) == (&kept.source, kept.route) && next.offset <= end;
        if adjoins {
            if kept.preview.len() as u64 == kept.length {
                kept.preview.extend(next.preview.iter().skip((end - next.offset) as usize));
                kept.preview.truncate(LONGEST_PREVIEW);
            }
            kept.digest = kept.digest.wrapping_add(next.digest);
            kept.length = end.max(next.offset.saturating_add(next.length)) - kept.offset;
            (kept.rank, kept.taker) = (kept.rank, kept.taker).min((next.rank, next.taker));
        }
        adjoins
    });
    inputs.sort_by_key(|input| (input.route == Dependence::Skipped, input.route, input.rank));
    let near = inputs
        .first()
        .map_or(0, |input| input.rank.saturating_add(2 * Dependence::Control.weight()));
    for input in &mut inputs {
        input.is_remote = input.route.is_by_branch() && input.rank >= near;
    }
    inputs
}
