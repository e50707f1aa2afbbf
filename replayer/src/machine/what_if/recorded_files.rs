//! What the record shows of files, pipes and sockets: which descriptor was which at each moment,
//! and the bytes that were read at each offset.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use syscalls::Sysno;
use ttd_syscalls::Signature;
use ttd_trace_format::{Effect, Event, EventKind, Stream, Tick};

/// How many pieces that begin before an offset are looked at for it.
const MOST_OVERLAPPING: usize = 64;
/// Where the mode and the size are in a `stat`, and in a `statx`.
pub const STATUS_FIELDS: [(usize, usize); 2] = [(24, 48), (28, 40)];

pub type Path = Rc<[u8]>;

#[derive(Clone)]
pub struct Descriptor {
    /// Copies of a descriptor have the same id, and share their offset.
    pub id: u64,
    /// An index into [`RecordedFiles::openings`], unless only the what-if run has this file.
    pub opening: Option<usize>,
    pub path: Option<Path>,
    pub offset: u64,
    pub appends: bool,
}

#[derive(Clone, Default)]
pub struct DescriptorTable(pub BTreeMap<i32, Descriptor>);

#[derive(Clone)]
pub enum TableChange {
    Set(i32, Descriptor),
    Copy { from: i32, to: i32 },
    Close(i32),
    Seek(i32, u64),
}

impl DescriptorTable {
    pub fn apply(&mut self, change: &TableChange) {
        match *change {
            TableChange::Set(number, ref descriptor) => {
                _ = self.0.insert(number, descriptor.clone())
            }
            TableChange::Copy { from, to } => {
                let copy = self.0.get(&from).cloned();
                self.0.extend(copy.map(|descriptor| (to, descriptor)));
            }
            TableChange::Close(number) => _ = self.0.remove(&number),
            TableChange::Seek(number, offset) => {
                let id = self.0.get(&number).map(|descriptor| descriptor.id);
                self.0
                    .values_mut()
                    .filter(|it| Some(it.id) == id)
                    .for_each(|it| it.offset = offset);
            }
        }
    }

    /// What a path is known by, when it is given with the descriptor of a folder.
    pub fn resolve(&self, folder: i32, path: &[u8]) -> Path {
        match self.0.get(&folder).and_then(|it| it.path.as_ref()) {
            Some(folder) if !path.starts_with(b"/") => [folder, &b"/"[..], path].concat().into(),
            _ => path.into(),
        }
    }
}

/// One time that something was opened, or a descriptor that the program inherited.
#[derive(Default)]
pub struct Opening {
    /// The standard stream that it reads or writes.
    pub stream: Option<Stream>,
    /// `None` if the record does not tell.
    pub can_seek: Option<bool>,
    /// A `stat` and a `statx` of it.
    pub status: [Option<Vec<u8>>; 2],
    /// What was read, by offset and time.
    pieces: BTreeMap<(u64, Tick), Vec<u8>>,
    /// When its size was known, and what it was.
    sizes: Vec<(Tick, u64)>,
    /// The opening of the other end, for a pipe or a socket pair.
    pub peer: Option<usize>,
    /// When the recorded run wrote to that end, and how much it had then written in all.
    sent: Vec<(Tick, u64)>,
}

impl Opening {
    pub fn has_heard_peer(&self) -> bool {
        !self.sent.is_empty()
    }

    /// How much had been sent before a tick. `None` if another process wrote some of what was read.
    pub fn sent_by_peer(&self, before: Tick) -> Option<u64> {
        let total = |sent: &[(Tick, u64)]| sent.last().map_or(0, |it| it.1);
        let read = self
            .pieces
            .last_key_value()
            .map_or(0, |(key, it)| key.0.saturating_add(it.len() as u64));
        let earlier = &self.sent[..self.sent.partition_point(|it| it.0 < before)];
        (read <= total(&self.sent)).then(|| total(earlier))
    }
}

pub struct OpenCall {
    pub tick: Tick,
    pub flags: i32,
    /// The descriptor and its opening, or the error.
    pub result: Result<(i32, usize), i64>,
}

#[derive(Default)]
pub struct PathHistory {
    pub open_calls: Vec<OpenCall>,
    /// When the recorded run wrote to it, and where. The trace does not hold those bytes.
    writes: Vec<(Tick, Range<u64>)>,
}

pub struct RecordedFiles {
    pub openings: Vec<Opening>,
    pub paths: FxHashMap<Path, PathHistory>,
    inherited: DescriptorTable,
    changes: Vec<(Tick, TableChange)>,
    /// The table after all of `changes`.
    latest: DescriptorTable,
    /// The table that was last asked for, and how many changes it has had.
    asked: Option<(DescriptorTable, usize)>,
}

impl Default for RecordedFiles {
    fn default() -> Self {
        let (openings, paths, inherited, changes, latest, asked) = Default::default();
        let mut files = Self { openings, paths, inherited, changes, latest, asked };
        for (number, stream) in (0..).zip([Stream::Input, Stream::Output, Stream::Error]) {
            let opening = files.descriptor(number).1;
            files.openings[opening].stream = Some(stream);
        }
        files
    }
}

/// The folder, the index of the path, and the flags of a call that opens a path.
pub fn open_arguments(call: Sysno, arguments: [u64; 6]) -> Option<(i32, usize, i32)> {
    match call {
        Sysno::open => Some((libc::AT_FDCWD, 0, arguments[1] as i32)),
        Sysno::creat => Some((libc::AT_FDCWD, 0, libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC)),
        Sysno::openat => Some((arguments[0] as i32, 1, arguments[2] as i32)),
        _ => None,
    }
}

pub fn starts_empty(flags: i32) -> bool {
    flags & (libc::O_TRUNC | libc::O_EXCL) != 0 || is_unnamed(flags)
}

pub fn is_unnamed(flags: i32) -> bool {
    flags & libc::O_TMPFILE == libc::O_TMPFILE
}

/// What an opened file is known by. `O_TMPFILE` makes a new one in the folder each time.
pub fn path_of_opened(path: Path, flags: i32, id: u64) -> Path {
    if is_unnamed(flags) { [&path[..], b"\0", &id.to_le_bytes()].concat().into() } else { path }
}

pub fn is_copying(call: Sysno, arguments: [u64; 6]) -> bool {
    let copies = [libc::F_DUPFD, libc::F_DUPFD_CLOEXEC].contains(&(arguments[1] as i32));
    matches!(call, Sysno::dup | Sysno::dup2 | Sysno::dup3) || call == Sysno::fcntl && copies
}

fn number_in<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

impl RecordedFiles {
    pub fn table_at(&mut self, tick: Tick) -> DescriptorTable {
        let wanted = self.changes.partition_point(|(when, _)| *when < tick);
        let usable = self.asked.take().filter(|(_, applied)| *applied <= wanted);
        let (mut table, applied) = usable.unwrap_or_else(|| (self.inherited.clone(), 0));
        self.changes[applied..wanted].iter().for_each(|(_, change)| table.apply(change));
        self.asked.insert((table, wanted)).0.clone()
    }

    /// What the event of a tick did to the table.
    pub fn changes_at(&self, tick: Tick) -> impl Iterator<Item = &TableChange> {
        let later = &self.changes[self.changes.partition_point(|(when, _)| *when < tick)..];
        later.iter().take_while(move |(when, _)| *when == tick).map(|(_, change)| change)
    }

    /// Whether the recorded run wrote to some of these bytes between two moments.
    fn was_written(&self, path: Option<&Path>, bytes: Range<u64>, moments: [Tick; 2]) -> bool {
        let Some(PathHistory { writes, .. }) = path.and_then(|it| self.paths.get(it)) else {
            return false;
        };
        let [one, other] = moments.map(|moment| writes.partition_point(|(when, _)| *when < moment));
        let between = &writes[one.min(other)..one.max(other)];
        between.iter().any(|(_, written)| written.start < bytes.end && bytes.start < written.end)
    }

    /// Some bytes from an offset on, as the file was at `now`.
    pub fn bytes_at(&self, descriptor: &Descriptor, offset: u64, now: Tick) -> Option<&[u8]> {
        let pieces = &self.openings[descriptor.opening?].pieces;
        let earlier = pieces.range(..=(offset, Tick(u64::MAX))).rev().take(MOST_OVERLAPPING);
        let covering = earlier.filter_map(|(&(start, when), bytes)| {
            Some((when, bytes.get((offset - start) as usize..).filter(|rest| !rest.is_empty())?))
        });
        let mut still_there = covering.filter(|(when, rest)| {
            let bytes = offset..offset.saturating_add(rest.len() as u64);
            !self.was_written(descriptor.path.as_ref(), bytes, [*when, now])
        });
        still_there.next().map(|(_, rest)| rest)
    }

    /// The file's size at `now`.
    pub fn size_of(&self, descriptor: &Descriptor, now: Tick) -> Option<u64> {
        let sizes = &self.openings[descriptor.opening?].sizes;
        let after = sizes.partition_point(|(when, _)| *when <= now);
        let mut nearest = sizes[after.saturating_sub(1)..].iter().take(2);
        let path = descriptor.path.as_ref();
        nearest.find(|(when, _)| !self.was_written(path, 0..u64::MAX, [*when, now])).map(|it| it.1)
    }

    fn new_descriptor(&mut self, path: Option<Path>, appends: bool) -> Descriptor {
        let index = self.openings.len();
        self.openings.push(Opening::default());
        Descriptor { id: index as u64, opening: Some(index), path, offset: 0, appends }
    }

    /// With its opening. One that the record never made was inherited.
    fn descriptor(&mut self, number: i32) -> (Descriptor, usize) {
        let descriptor = self.latest.0.get(&number).cloned().unwrap_or_else(|| {
            let new = self.new_descriptor(None, false);
            self.inherited.0.entry(number).or_insert_with(|| new.clone());
            self.latest.0.insert(number, new.clone());
            new
        });
        let opening = descriptor.id as usize;
        (descriptor, opening)
    }

    fn change(&mut self, tick: Tick, change: TableChange) {
        self.latest.apply(&change);
        self.changes.push((tick, change));
    }

    pub fn note(&mut self, event: &Event, effects: &[Effect<'_>], keeps_bytes: bool) {
        use Sysno::*;
        let EventKind::Syscall { number, arguments, result, .. } = event.kind else { return };
        let Some(call) = Sysno::new(number as usize) else { return };
        let (tick, first) = (event.tick, arguments[0] as i32);
        let text = |wanted: usize| {
            effects.iter().find_map(|effect| match *effect {
                Effect::Argument { index, text } if usize::from(index) == wanted => Some(text),
                _ => None,
            })
        };
        let written = || -> Vec<u8> {
            let pieces = effects.iter().filter_map(|effect| match *effect {
                Effect::Write { bytes, .. } => Some(bytes),
                _ => None,
            });
            Vec::from_iter(pieces).concat()
        };
        if let Some((folder, index, flags)) = open_arguments(call, arguments) {
            let path = self.latest.resolve(folder, text(index).unwrap_or_default());
            return self.note_open(tick, path, flags, result);
        }
        let offset = matches!(call, pread64 | pwrite64).then_some(arguments[3]);
        match call {
            lseek if result == -i64::from(libc::ESPIPE) => {
                let opening = self.descriptor(first).1;
                self.openings[opening].can_seek = Some(false);
            }
            _ if result < 0 => {}
            read | pread64 | readv if result > 0 || arguments[2] > 0 => {
                let bytes = keeps_bytes.then(written).filter(|it| it.len() as i64 == result);
                self.note_read(tick, first, offset, result as u64, bytes);
                let opening = self.descriptor(first).1;
                if !effects.contains(&Effect::Reads { stream: Stream::Input }) && result > 0 {
                    self.openings[opening].stream.take_if(|stream| *stream == Stream::Input);
                }
            }
            write | pwrite64 | writev if result > 0 => {
                let opening = self.descriptor(first).1;
                self.openings[opening].stream = effects.iter().find_map(|effect| match *effect {
                    Effect::Output { stream, .. } => Some(stream),
                    _ => None,
                });
                self.note_write(tick, first, offset, result as u64);
            }
            ftruncate => {
                let (descriptor, opening) = self.descriptor(first);
                self.note_change_of_file(tick, descriptor.path, arguments[1]..u64::MAX);
                self.openings[opening].sizes.push((tick + 1, arguments[1]));
            }
            lseek => {
                let opening = self.descriptor(first).1;
                self.openings[opening].can_seek = Some(true);
                if arguments[2] as i32 == libc::SEEK_END {
                    let size = (result as u64).wrapping_sub(arguments[1]);
                    self.openings[opening].sizes.push((tick, size));
                }
                self.change(tick, TableChange::Seek(first, result as u64));
            }
            fstat => self.note_status(tick, first, 0, written()),
            newfstatat | statx if first >= 0 && text(1).is_some_and(<[u8]>::is_empty) => {
                self.note_status(tick, first, usize::from(call == statx), written());
            }
            close => self.change(tick, TableChange::Close(first)),
            _ if is_copying(call, arguments) => {
                self.descriptor(first);
                self.change(tick, TableChange::Copy { from: first, to: result as i32 });
            }
            _ if Signature::of(call, &arguments).is_some_and(|signature| signature.opens) => {
                let numbers = match call {
                    pipe | pipe2 | socketpair => {
                        written().as_chunks().0.iter().copied().map(i32::from_le_bytes).collect()
                    }
                    _ => vec![result as i32],
                };
                let (first, is_pair) = (self.openings.len(), numbers.len() == 2);
                for (index, number) in numbers.into_iter().enumerate() {
                    let descriptor = self.new_descriptor(None, false);
                    self.openings[first + index].peer = is_pair.then(|| first + 1 - index);
                    self.change(tick, TableChange::Set(number, descriptor));
                }
            }
            _ => {}
        }
    }

    fn note_open(&mut self, tick: Tick, path: Path, flags: i32, result: i64) {
        let result =
            if result < 0 { Err(result) } else { Ok((result as i32, self.openings.len())) };
        let history = self.paths.entry(path.clone()).or_default();
        history.open_calls.push(OpenCall { tick, flags, result });
        let Ok((number, opening)) = result else { return };
        let path = path_of_opened(path, flags, opening as u64);
        let descriptor = self.new_descriptor(Some(path.clone()), flags & libc::O_APPEND != 0);
        if starts_empty(flags) {
            self.note_change_of_file(tick, Some(path), 0..u64::MAX);
            self.openings[opening].sizes.push((tick + 1, 0));
        }
        self.change(tick, TableChange::Set(number, descriptor));
    }

    fn note_read(
        &mut self,
        tick: Tick,
        number: i32,
        at: Option<u64>,
        length: u64,
        bytes: Option<Vec<u8>>,
    ) {
        let (descriptor, opening) = self.descriptor(number);
        let (offset, opening) = (at.unwrap_or(descriptor.offset), &mut self.openings[opening]);
        if length == 0 {
            opening.sizes.extend(opening.sizes.is_empty().then_some((tick, offset)));
            return;
        }
        opening.pieces.extend(bytes.map(|bytes| ((offset, tick), bytes)));
        if at.is_none() {
            self.change(tick, TableChange::Seek(number, offset.saturating_add(length)));
        }
    }

    fn note_write(&mut self, tick: Tick, number: i32, at: Option<u64>, length: u64) {
        let (descriptor, opening) = self.descriptor(number);
        if let Some(peer) = self.openings[opening].peer {
            let sent = &mut self.openings[peer].sent;
            sent.push((tick, sent.last().map_or(0, |it| it.1).saturating_add(length)));
        }
        if descriptor.path.is_none() {
            return;
        }
        let size = self.openings[opening].sizes.last().map(|(_, size)| *size);
        let offset = at.or(size.filter(|_| descriptor.appends)).unwrap_or(descriptor.offset);
        let end = offset.saturating_add(length);
        let is_somewhere = descriptor.appends && size.is_none();
        self.note_change_of_file(
            tick,
            descriptor.path,
            if is_somewhere { 0..u64::MAX } else { offset..end },
        );
        self.openings[opening].sizes.extend(size.map(|size| (tick + 1, size.max(end))));
        if at.is_none() {
            self.change(tick, TableChange::Seek(number, end));
        }
    }

    fn note_change_of_file(&mut self, tick: Tick, path: Option<Path>, bytes: Range<u64>) {
        if let Some(path) = path {
            self.paths.entry(path).or_default().writes.push((tick, bytes));
        }
    }

    /// `form` is an index into [`STATUS_FIELDS`].
    fn note_status(&mut self, tick: Tick, number: i32, form: usize, status: Vec<u8>) {
        let opening = self.descriptor(number).1;
        let (opening, (mode_at, size_at)) = (&mut self.openings[opening], STATUS_FIELDS[form]);
        let Some((mode, size)) = number_in(&status, mode_at).zip(number_in(&status, size_at))
        else {
            return;
        };
        let is_regular = u32::from(u16::from_le_bytes(mode)) & libc::S_IFMT == libc::S_IFREG;
        opening.can_seek.get_or_insert(is_regular);
        // The files of /proc claim to be empty.
        let size = Some(u64::from_le_bytes(size)).filter(|size| is_regular && *size > 0);
        opening.sizes.extend(size.map(|size| (tick, size)));
        opening.status[form] = Some(status);
    }
}
