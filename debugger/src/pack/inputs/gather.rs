//! Goes through a run's events, and sorts the bytes that they bring into inputs.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use rustc_hash::FxHashMap;
use ttd_replayer::machine::{Check, CheckedMemory, Purpose};
use ttd_syscalls::Sysno;
use ttd_trace_format::{
    Address, Effect, Error, Event, EventKind, Image, ImageId, Origin, OutputBytes, PAGE_SIZE, Span,
    Stream, Tick,
};

use super::calls::{Call, Data};
use super::descriptors::{Descriptors, OpenFileId};
use super::echo::Echo;
use super::leftovers::leftovers;
use super::mappings::Mappings;
use super::paths::describes_machine;
use super::stack::InitialStack;
use super::{Destination, InputId, Inputs, Place, Source};
use crate::pack::selection::Selected;

pub fn run(inputs: &mut Inputs, index: usize, selected: &Selected) -> Result<()> {
    let recording = &selected.recording;
    let command = inputs.add_arguments(None, &recording.run().start.command);
    inputs.commands.push(command);
    inputs.checks.push(BTreeMap::new());
    inputs.random.push(Default::default());
    inputs.destinations.push(Vec::new());
    let (descriptors, echo, destinations, inherited_mappings, mappings, streams) =
        Default::default();
    let mut walk = Walk {
        inputs,
        run: index,
        selected,
        descriptors,
        echo,
        destinations,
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
    for file in selected.files() {
        if inputs.stored.contains_key(&file.contents) {
            continue;
        }
        let bytes =
            recording.trace().blob(file.contents).map_err(|cause| recording.error(cause))?;
        // A core dump is an ELF file too, of type 4.
        if !bytes.starts_with(b"\x7fELF") || bytes.get(16..18) == Some(&[4, 0]) {
            let is_private = inputs.is_private_file(&file.path);
            let input = inputs.add(Source::File(file.path.clone()), bytes.into_owned(), is_private);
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
    /// Puts mapped bytes in the order of their addresses, with a zero for each gap. Returns where a
    /// page begins after one.
    fn sort(&mut self) -> Vec<usize> {
        let mut after_gaps = Vec::new();
        self.pieces.sort_by_key(|piece| piece.order);
        let (mut bytes, mut end) = (Vec::with_capacity(self.bytes.len()), None);
        for piece in &mut self.pieces {
            bytes.extend(end.filter(|&end| end != piece.order).map(|_| 0));
            if end.is_some_and(|end| end < piece.order) && piece.order.is_multiple_of(PAGE_SIZE) {
                after_gaps.push(bytes.len());
            }
            end = Some(piece.order.wrapping_add(piece.part.len() as u64));
            let start = bytes.len();
            bytes.extend_from_slice(&self.bytes[piece.part.clone()]);
            piece.part = start..bytes.len();
        }
        self.bytes = bytes;
        after_gaps
    }
}

struct Walk<'a> {
    inputs: &'a mut Inputs,
    run: usize,
    selected: &'a Selected,
    descriptors: Descriptors,
    echo: Echo,
    /// Those of the present image, with the standard stream of one that is.
    destinations: BTreeMap<(OpenFileId, Option<u8>), Destination>,
    inherited_mappings: FxHashMap<ImageId, Mappings>,
    image: ImageId,
    mappings: Mappings,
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
        let mut last = image.first_tick();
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
                last = event.tick;
                match event.kind {
                    EventKind::Start => self.start(&event, reader.effects())?,
                    _ => self.event(&event, reader.effects()),
                }
            }
        }
        self.check_written(last, self.mappings.output());
        for ((file, way), pieces) in std::mem::take(&mut self.streams) {
            self.finish(file, way, pieces);
        }
        let destinations = std::mem::take(&mut self.destinations).into_values();
        self.inputs.destinations[self.run].extend(destinations);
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

    fn check_written(&mut self, tick: Tick, spans: Vec<Span>) {
        spans.into_iter().for_each(|it| self.check(tick, CheckedMemory::Bytes(it), Purpose::File));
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
        if self.descriptors.files[file].source.is_some() {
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
        let mut after_gaps = if way == Way::Mapped { stream.sort() } else { Vec::new() };
        let is_private = way != Way::Output
            && !matches!(&source, Source::File(path)
                if describes_machine(path) || !self.inputs.is_private_file(path));
        after_gaps.retain(|_| is_private && source != Source::Leftovers);
        let input = self.inputs.add(source, stream.bytes, is_private);
        self.inputs.all[input].after_gaps.extend(after_gaps);
        for piece in stream.pieces {
            self.place(input, &piece);
            if may_be_typed {
                self.echo.add_read(piece.order, input, piece.part);
            }
        }
    }

    fn event(&mut self, event: &Event, effects: &[Effect<'_>]) {
        let (call, tick) = (Call::of(event), event.tick);
        let is_output = effects.iter().any(|effect| matches!(effect, Effect::Output { .. }));
        if !is_output {
            self.follow_call(event, call, effects);
        }
        let is_random = effects.iter().any(|effect| matches!(effect, Effect::Random { .. }));
        let mut reading = call.and_then(|call| self.reading(event, call, effects));
        for effect in effects {
            match (*effect, call) {
                (Effect::Write { bytes, .. }, _) if is_random => {
                    self.inputs.random[self.run].add(self.image, bytes)
                }
                (Effect::Output { stream, bytes: OutputBytes::Memory { span, .. }, .. }, _) => {
                    let key = (self.descriptors.other(Source::Output), Some(stream as u8));
                    self.note_write(key, tick, CheckedMemory::Bytes(span), span.length);
                }
                (Effect::Write { address, bytes }, _) => {
                    if let Some(((file, data), call)) = reading.as_mut().zip(call)
                        && data.takes(address, bytes.len() as u64)
                    {
                        self.add(*file, Way::Read, call.sequence, tick, bytes);
                    } else {
                        self.other_write(event, call, address, bytes);
                    }
                }
                (Effect::Output { bytes: OutputBytes::Stored(bytes), .. }, _) => {
                    let file = match call.and_then(|call| call.copied_descriptor()) {
                        Some(descriptor) => self.descriptors.get(event.thread, descriptor),
                        None => self.descriptors.other(Source::Output),
                    };
                    self.add(file, Way::Output, 0, tick, bytes);
                }
                (Effect::Argument { text, .. }, _) if !is_output && self.chunk.is_some() => {
                    self.inputs.paths.insert(text.to_vec());
                }
                (Effect::Fork { image }, _) => {
                    self.inherited_mappings.insert(image, self.mappings.clone());
                    let seeded = &mut self.inputs.random[self.run].seeded;
                    seeded.extend(seeded.contains(&self.image).then_some(image));
                }
                (Effect::Protect { span, protection }, _) => {
                    let closed = self.mappings.protect(span, protection.writable());
                    self.check_written(tick, closed);
                }
                (_, Some(call)) => {
                    let gone =
                        self.mappings.follow(&mut self.descriptors, event.thread, call, effect);
                    self.check_written(tick, gone);
                }
                (_, None) => {}
            }
        }
        self.descriptors.follow(event, effects);
    }

    fn note_write(
        &mut self,
        key: (OpenFileId, Option<u8>),
        tick: Tick,
        memory: CheckedMemory,
        length: u64,
    ) {
        let (image, file) = (self.image, &self.descriptors.files[key.0]);
        let is_wanted = |source: &&Source| {
            self.chunk.is_some()
                && (file.is_stored() || matches!(source, Source::Pipe | Source::Output))
        };
        if let Some(source) = file.source.as_ref().filter(is_wanted) {
            let new =
                || Destination { image, source: source.clone(), length: 0, writes: Vec::new() };
            self.destinations.entry(key).or_insert_with(new).add(tick, memory, length);
        }
    }

    /// A write to memory that is not the data of a read.
    fn other_write(&mut self, event: &Event, call: Option<Call>, address: Address, bytes: &[u8]) {
        let (file, parts) =
            match (self.mappings.write(Span::new(address, bytes.len() as u64)), call) {
                (Some(file), _) => (file, vec![bytes]),
                (None, Some(call)) => {
                    (self.descriptors.other(Source::Leftovers), leftovers(call.name, bytes))
                }
                (None, None) => (self.descriptors.other(Source::SharedMemory), vec![bytes]),
            };
        for part in parts {
            let start = address + (part.as_ptr().addr() - bytes.as_ptr().addr()) as u64;
            self.add(file, Way::Mapped, start.0, event.tick, part);
        }
    }

    /// Notes what a call passes on, and what it shows a descriptor to be.
    fn follow_call(&mut self, event: &Event, call: Option<Call>, effects: &[Effect<'_>]) {
        if let EventKind::Exec { number, arguments, .. } = event.kind {
            for &list in &arguments[if number == Sysno::execveat as u32 { 2..4 } else { 1..3 }] {
                self.check(event.tick, CheckedMemory::Strings(Address(list)), Purpose::Passed);
            }
        }
        let Some(call @ Call { name, arguments, result: 0.., .. }) = call else { return };
        if let Some(memory) = call.memory_written() {
            let file = self.descriptors.get(event.thread, arguments[0]);
            let is_stored = self.descriptors.files[file].is_stored();
            self.check(event.tick, memory, if is_stored { Purpose::File } else { Purpose::Passed });
            self.note_write((file, None), event.tick, memory, call.result as u64);
        } else if name == Sysno::ioctl && self.echo.follow(self.image, event, effects) {
            let file = self.descriptors.get(event.thread, arguments[0]);
            self.descriptors.files[file].is_terminal = true;
        } else if name == Sysno::mmap && arguments[2] as i32 & libc::PROT_EXEC != 0 {
            let file = self.descriptors.get(event.thread, arguments[4]);
            self.descriptors.files[file].is_code = true;
        }
    }

    /// If a call reads data, from where.
    fn reading(
        &mut self,
        event: &Event,
        call: Call,
        effects: &[Effect<'_>],
    ) -> Option<(OpenFileId, Data)> {
        if call.reads_elsewhere() {
            return Some((
                self.descriptors.other(Source::Call(call.name.name())),
                Data::First(u64::MAX),
            ));
        }
        let data = call.data_read()?;
        let file = match effects.contains(&Effect::Reads { stream: Stream::Input }) {
            true => self.descriptors.other(Source::StandardInput),
            false => self.descriptors.get(event.thread, call.arguments[0]),
        };
        Some((file, data))
    }
}
