//! Goes through a run's events, and sorts the bytes that they bring into inputs.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use ttd_recorder::calls::Sysno;
use ttd_replayer::machine::{Check, CheckedMemory, Purpose};
use ttd_trace_format::{
    Address, Backing, Effect, Error, Event, EventKind, Image, ImageId, Origin, OutputBytes, Role,
    Span, Stream, Tick,
};

use super::descriptors::{Descriptors, OpenFileId};
use super::echo::Echo;
use super::paths::{describes_machine, is_installed};
use super::stack::InitialStack;
use super::{InputId, Inputs, Place, Source};
use crate::pack::selection::Selected;

/// The size of a `struct mmsghdr`.
const MESSAGE_HEADER: u64 = 64;

pub fn run(inputs: &mut Inputs, index: usize, selected: &Selected) -> Result<()> {
    let recording = &selected.recording;
    let command = inputs.add_arguments(None, &recording.run().start.command);
    inputs.commands.push(command);
    inputs.checks.push(BTreeMap::new());
    let (descriptors, echo, installed, inherited_mappings, mappings, streams) = Default::default();
    let mut walk = Walk {
        inputs,
        run: index,
        selected,
        descriptors,
        echo,
        installed,
        inherited_mappings,
        image: ImageId(0),
        mappings,
        streams,
        chunk: None,
    };
    for image in recording.run().images.values() {
        walk.image(image).map_err(|cause| recording.error(cause))?;
    }
    walk.echo.mark(recording, inputs)?;
    for file in selected.files().filter(|file| !is_installed(&file.path)) {
        if inputs.stored.contains_key(&file.contents) {
            continue;
        }
        let bytes =
            recording.trace().blob(file.contents).map_err(|cause| recording.error(cause))?;
        // A core dump is an ELF file too, of type 4.
        if !bytes.starts_with(b"\x7fELF") || bytes.get(16..18) == Some(&[4, 0]) {
            let input = inputs.add(Source::File(file.path.clone()), bytes.into_owned(), true);
            inputs.stored.insert(file.contents, input);
        }
    }
    Ok(())
}

/// How the bytes of an open file reached an image.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Way {
    Read,
    Mapped,
    /// The kernel copied them to the standard output or error.
    Output,
}

/// Bytes that one event brought.
struct Piece {
    /// The address of mapped bytes, or the sequence number of a call.
    order: u64,
    part: Range<usize>,
    tick: Tick,
    /// As in [`Place`]. `None` in a chunk that is left out.
    chunk_and_offset: Option<(Tick, usize)>,
}

#[derive(Default)]
struct Pieces {
    bytes: Vec<u8>,
    pieces: Vec<Piece>,
}

impl Pieces {
    /// Puts mapped bytes in the order of their addresses, with a zero for each gap.
    fn sort(&mut self) {
        self.pieces.sort_by_key(|piece| piece.order);
        let (mut bytes, mut end) = (Vec::with_capacity(self.bytes.len()), None);
        for piece in &mut self.pieces {
            bytes.extend(end.filter(|&end| end != piece.order).map(|_| 0));
            end = Some(piece.order.wrapping_add(piece.part.len() as u64));
            let start = bytes.len();
            bytes.extend_from_slice(&self.bytes[piece.part.clone()]);
            piece.part = start..bytes.len();
        }
        self.bytes = bytes;
    }
}

struct Walk<'a> {
    inputs: &'a mut Inputs,
    run: usize,
    selected: &'a Selected,
    descriptors: Descriptors,
    echo: Echo,
    /// Whether each open file is installed.
    installed: FxHashMap<OpenFileId, bool>,
    inherited_mappings: FxHashMap<ImageId, RangeMap<Address, OpenFileId>>,
    image: ImageId,
    /// The memory whose contents come in events, and not from a stored file.
    mappings: RangeMap<Address, OpenFileId>,
    streams: BTreeMap<(OpenFileId, Way), Pieces>,
    /// The first tick of the present chunk and the address of its items, unless it is left out.
    chunk: Option<(Tick, usize)>,
}

impl Walk<'_> {
    fn image(&mut self, image: &Image) -> Result<(), Error> {
        let (id, trace) = (image.id(), self.selected.recording.trace());
        self.image = id;
        self.descriptors.begin(id);
        self.mappings = self.inherited_mappings.remove(&id).unwrap_or_default();
        let arguments =
            self.inputs.add_arguments(self.program().as_deref(), &image.start.arguments);
        self.inputs.arguments.insert((self.run, id), arguments);
        for (index, chunk) in image.chunks.iter().enumerate() {
            let events = trace.events(chunk)?;
            let is_kept = index < self.selected.chunks_kept(id);
            self.chunk = is_kept.then(|| (chunk.summary.first_tick, events.items.as_ptr().addr()));
            for code in events.code.iter() {
                let span = Span::new(Address(code.address.0.to_native()), code.bytes.len() as u64);
                self.check(
                    Tick(code.tick.0.to_native()),
                    CheckedMemory::Bytes(span),
                    Purpose::Code,
                );
            }
            let mut reader = events.reader();
            while let Some(event) = reader.next_event()? {
                match event.kind {
                    EventKind::Start => self.start(&event, reader.effects())?,
                    _ => self.event(&event, reader.effects()),
                }
            }
        }
        for ((file, way), pieces) in std::mem::take(&mut self.streams) {
            self.finish(file, way, pieces);
        }
        let checks = self.inputs.checks[self.run].entry(id).or_default();
        checks.sort_by_key(|check| check.tick);
        Ok(())
    }

    /// The name of the present image's program, unless that is the recorded command.
    fn program(&self) -> Option<String> {
        let recording = &self.selected.recording;
        let is_first = recording.run().lineage(self.image)[0].start.origin == Origin::Root;
        (!is_first).then(|| recording.program_name(self.image))
    }

    fn check(&mut self, tick: Tick, memory: CheckedMemory, purpose: Purpose) {
        let (image, checks) = (self.image, &mut self.inputs.checks[self.run]);
        checks.entry(image).or_default().push(Check { image, tick, memory, purpose });
    }

    /// `bytes` must be a part of the present chunk's items.
    fn locate(&self, bytes: &[u8]) -> Option<(Tick, usize)> {
        self.chunk.map(|(chunk, items)| (chunk, bytes.as_ptr().addr() - items))
    }

    fn place(&mut self, input: InputId, piece: &Piece) {
        if let Some((chunk, offset)) = piece.chunk_and_offset {
            let place = Place { input, part: piece.part.clone(), tick: piece.tick, chunk, offset };
            self.inputs.places.entry((self.run, self.image)).or_default().push(place);
        }
    }

    fn place_whole(&mut self, input: InputId, tick: Tick, bytes: &[u8]) {
        let chunk_and_offset = self.locate(bytes);
        self.place(input, &Piece { order: 0, part: 0..bytes.len(), tick, chunk_and_offset });
    }

    fn start(&mut self, event: &Event, effects: &[Effect<'_>]) -> Result<(), Error> {
        // To go on would be to leave its secrets in.
        let unreadable = format!("the environment of image {} cannot be read", self.image);
        let stack = InitialStack::of(effects).ok_or(Error::Damaged(unreadable))?;
        let arguments = self.inputs.add_arguments(self.program().as_deref(), &stack.arguments);
        for (input, word) in arguments.into_iter().zip(stack.arguments) {
            self.place_whole(input, event.tick, word);
        }
        for (name, value) in stack.variables {
            let input = self.inputs.add(Source::Variable(name), value.to_vec(), true);
            self.place_whole(input, event.tick, value);
        }
        Ok(())
    }

    fn add(&mut self, file: OpenFileId, way: Way, order: u64, tick: Tick, bytes: &[u8]) {
        let is_skipped = *self.installed.entry(file).or_insert_with(|| {
            match &self.descriptors.files[file].source {
                Some(Source::File(path)) => is_installed(path),
                source => source.is_none(),
            }
        });
        if !is_skipped {
            let chunk_and_offset = self.locate(bytes);
            let stream = self.streams.entry((file, way)).or_default();
            let part = stream.bytes.len()..stream.bytes.len() + bytes.len();
            stream.bytes.extend_from_slice(bytes);
            stream.pieces.push(Piece { order, part, tick, chunk_and_offset });
        }
    }

    fn finish(&mut self, file: OpenFileId, way: Way, mut stream: Pieces) {
        let file = &self.descriptors.files[file];
        let is_library = file.is_code && stream.bytes.starts_with(b"\x7fELF");
        let Some(source) = file.source.clone().filter(|_| !is_library) else { return };
        let may_be_typed =
            way == Way::Read && (file.is_terminal || source == Source::StandardInput);
        if way == Way::Mapped {
            stream.sort();
        }
        let is_private =
            way != Way::Output && !matches!(&source, Source::File(path) if describes_machine(path));
        let input = self.inputs.add(source, stream.bytes, is_private);
        for piece in stream.pieces {
            self.place(input, &piece);
            if may_be_typed {
                self.echo.add_read(piece.order, input, piece.part);
            }
        }
    }

    fn event(&mut self, event: &Event, effects: &[Effect<'_>]) {
        let call = match event.kind {
            EventKind::Syscall { sequence, number, arguments, result } => {
                Sysno::new(number as usize).map(|name| Call { name, sequence, arguments, result })
            }
            EventKind::Exec { number, arguments, .. } => {
                let lists = &arguments[if number == Sysno::execveat as u32 { 2..4 } else { 1..3 }];
                for &list in lists {
                    self.check(event.tick, CheckedMemory::Strings(Address(list)), Purpose::Passed);
                }
                None
            }
            _ => None,
        };
        let is_output = effects.iter().any(|effect| matches!(effect, Effect::Output { .. }));
        let mut reading = call.and_then(|call| self.call(event, call, effects, is_output));
        for effect in effects {
            match *effect {
                Effect::Write { address, bytes } => {
                    if let Some((read, call)) = reading.as_mut().zip(call)
                        && read.takes(address, bytes.len() as u64)
                    {
                        self.add(read.file, Way::Read, call.sequence, event.tick, bytes);
                    } else if let Some(file) = self.mapping_at(address, event) {
                        self.add(file, Way::Mapped, address.0, event.tick, bytes);
                    }
                }
                Effect::Output { bytes: OutputBytes::Stored(bytes), .. } => {
                    let file = self.copied_file(event, call);
                    self.add(file, Way::Output, 0, event.tick, bytes);
                }
                Effect::Argument { text, .. } if !is_output && self.chunk.is_some() => {
                    if !self.inputs.paths.contains(text) {
                        self.inputs.paths.insert(text.to_vec());
                    }
                }
                Effect::Fork { image } => {
                    self.inherited_mappings.insert(image, self.mappings.clone());
                }
                _ => call.into_iter().for_each(|call| self.follow_layout(event, call, effect)),
            }
        }
        self.descriptors.follow(event, effects);
    }

    /// The file behind memory that an event writes, if the event brings that file's contents.
    fn mapping_at(&mut self, address: Address, event: &Event) -> Option<OpenFileId> {
        let known = self.mappings.get(&address).copied();
        known.or_else(|| {
            (event.kind == EventKind::MemoryChanged)
                .then(|| self.descriptors.other(Source::SharedMemory))
        })
    }

    fn copied_file(&mut self, event: &Event, call: Option<Call>) -> OpenFileId {
        match call.map(|call| (call.name, call.arguments)) {
            Some((Sysno::sendfile, [_, source, ..]))
            | Some((Sysno::splice | Sysno::tee | Sysno::copy_file_range, [source, ..])) => {
                self.descriptors.get(event.thread, source)
            }
            _ => self.descriptors.other(Source::Output),
        }
    }

    fn follow_layout(&mut self, event: &Event, call: Call, effect: &Effect<'_>) {
        let [old_address, _, _, flags, descriptor, _] = call.arguments;
        let (span, file) = match *effect {
            Effect::Map { span, mapping } if mapping.backing == Backing::Zeros => {
                let file = match call.name {
                    Sysno::mmap if flags as i32 & libc::MAP_ANONYMOUS == 0 => {
                        Some(self.descriptors.get(event.thread, descriptor))
                    }
                    Sysno::mremap => self.mappings.get(&Address(old_address)).copied(),
                    _ => None,
                };
                let is_shared = mapping.role == Role::Shared;
                (span, file.or(is_shared.then(|| self.descriptors.other(Source::SharedMemory))))
            }
            Effect::Map { span, .. } => (span, None),
            // `mremap` unmaps the old place before it maps the new one.
            Effect::Unmap { span } if call.name != Sysno::mremap => (span, None),
            Effect::Move { span, to } => {
                (Span::new(to, span.length), self.mappings.get(&span.start).copied())
            }
            _ => return,
        };
        match file {
            _ if span.start >= span.end() => {}
            Some(file) => self.mappings.insert(span.range(), file),
            None => self.mappings.remove(span.range()),
        }
    }

    /// Notes what a call writes or sets. If it reads, says which of its effects hold the data.
    fn call(
        &mut self,
        event: &Event,
        call: Call,
        effects: &[Effect<'_>],
        is_output: bool,
    ) -> Option<Reading> {
        use Sysno as S;
        let [descriptor, address, count, ..] = call.arguments;
        let (address, done) = (Address(address), call.result.max(0) as u64);
        let data = match call.name {
            // A read that fails may have filled some of its buffer.
            S::read | S::pread64 | S::recvfrom => Data::Within(Span::new(address, count)),
            S::readv | S::preadv | S::preadv2 | S::recvmsg if call.result >= 0 => Data::First(done),
            S::recvmmsg => Data::Outside(Span::new(address, count.saturating_mul(MESSAGE_HEADER))),
            S::readv | S::preadv | S::preadv2 | S::recvmsg => Data::First(u64::MAX),
            S::msgrcv
            | S::mq_timedreceive
            | S::process_vm_readv
            | S::keyctl
            | S::syslog
            | S::getxattr
            | S::lgetxattr
            | S::fgetxattr => {
                let file = self.descriptors.other(Source::Call(call.name.name()));
                return Some(Reading { file, data: Data::First(u64::MAX) });
            }
            S::write
            | S::pwrite64
            | S::sendto
            | S::writev
            | S::pwritev
            | S::pwritev2
            | S::sendmsg
                if !is_output && done > 0 =>
            {
                let file = self.descriptors.get(event.thread, descriptor);
                let memory = match call.name {
                    S::write | S::pwrite64 | S::sendto => {
                        CheckedMemory::Bytes(Span::new(address, done))
                    }
                    S::sendmsg => CheckedMemory::Message(address),
                    _ => CheckedMemory::Vectors { array: address, count },
                };
                let is_stored = self.descriptors.files[file].is_stored();
                self.check(
                    event.tick,
                    memory,
                    if is_stored { Purpose::File } else { Purpose::Passed },
                );
                return None;
            }
            S::ioctl if call.result >= 0 && self.echo.follow(self.image, event, effects) => {
                let file = self.descriptors.get(event.thread, descriptor);
                self.descriptors.files[file].is_terminal = true;
                return None;
            }
            S::mmap if count as i32 & libc::PROT_EXEC != 0 && call.arguments[4] as i32 >= 0 => {
                let file = self.descriptors.get(event.thread, call.arguments[4]);
                self.descriptors.files[file].is_code = true;
                return None;
            }
            _ => return None,
        };
        if effects.iter().any(|effect| matches!(effect, Effect::Random { .. })) {
            return None;
        }
        let file = match effects.contains(&Effect::Reads { stream: Stream::Input }) {
            true => self.descriptors.other(Source::StandardInput),
            false => self.descriptors.get(event.thread, descriptor),
        };
        Some(Reading { file, data })
    }
}

#[derive(Clone, Copy)]
struct Call {
    name: Sysno,
    sequence: u64,
    arguments: [u64; 6],
    result: i64,
}

struct Reading {
    file: OpenFileId,
    data: Data,
}

/// Which of a call's writes to memory are the data that it read, and not lengths or addresses.
enum Data {
    Within(Span),
    Outside(Span),
    /// So many bytes.
    First(u64),
}

impl Reading {
    fn takes(&mut self, address: Address, length: u64) -> bool {
        match &mut self.data {
            Data::Within(span) => span.contains(address),
            Data::Outside(span) => !span.contains(address),
            Data::First(left) => std::mem::replace(left, left.saturating_sub(length)) > 0,
        }
    }
}
