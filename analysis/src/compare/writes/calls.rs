//! The system calls of a run that bear on its files, from all its processes, in the order in which
//! they were made.

use std::ops::{Range, RangeInclusive};

use rangemap::RangeSet;
use rustc_hash::FxHashMap;
use syscalls::Sysno;
use ttd_replayer::WrittenBuffer;
use ttd_replayer::recording::Recording;
use ttd_syscalls::Signature;
use ttd_trace_format::{
    Address, Effect, Event, EventKind, Image, ImageId, Origin, OutputBytes, Position, Protection,
    Role, Span, Stream, ThreadId, output_digest,
};

use super::spool::Spool;
use crate::{Error, fingerprint};

pub struct FileCall {
    sequence: u64,
    pub position: Position,
    pub process: ThreadId,
    pub action: FileAction,
}

/// A path from a folder's descriptor. With an empty path, the descriptor itself.
pub struct PathArgument {
    pub descriptor: i32,
    pub path: Box<[u8]>,
}

/// A descriptor, with the offset if the call did not use the descriptor's own.
pub type DescriptorOffset = (i32, Option<u64>);

pub enum FileAction {
    /// The parent and the child both log a `fork`, and either may be the first to.
    Fork {
        parent: (ImageId, ThreadId),
        child: (ImageId, ThreadId),
    },
    Vfork {
        child: ThreadId,
    },
    End,
    /// `flags` is `None` where the trace does not hold them.
    Open {
        target: PathArgument,
        flags: Option<i32>,
        descriptor: i32,
    },
    /// Something that is no file. What is read from an internal one was written within the run.
    OpenChannel {
        descriptor: i32,
        is_internal: bool,
    },
    OpenUnnamed {
        descriptor: i32,
    },
    Duplicate {
        from: i32,
        to: i32,
    },
    Close(RangeInclusive<u32>),
    SetAppending {
        descriptor: i32,
        appends: bool,
    },
    Seek {
        descriptor: i32,
        offset: u64,
    },
    Read {
        from: DescriptorOffset,
        length: u64,
        digest: u64,
    },
    /// Into shared memory, whose changes a trace holds only as the program comes to see them. `to` is
    /// `None` for a call that takes several buffers.
    ReadUnseen {
        from: DescriptorOffset,
        to: Option<Address>,
        length: u64,
    },
    Write {
        to: DescriptorOffset,
        appends: bool,
        buffer: WrittenBuffer,
        length: u64,
    },
    /// By the kernel. Without a length, the whole file.
    Copy {
        from: DescriptorOffset,
        to: DescriptorOffset,
        length: Option<u64>,
    },
    /// It moved bytes within a file in a way that is not followed.
    Rearrange {
        descriptor: i32,
        call: &'static str,
    },
    Truncate {
        target: PathArgument,
        length: u64,
    },
    Allocate {
        descriptor: i32,
        range: Range<u64>,
        zeroes: bool,
        extends: bool,
    },
    Rename {
        from: PathArgument,
        to: PathArgument,
        exchanges: bool,
    },
    Link {
        from: PathArgument,
        to: PathArgument,
    },
    Unlink(PathArgument),
    ChangeFolder(PathArgument),
    /// `version` changes whenever a regular file does, and is `None` for anything else.
    Stat {
        target: PathArgument,
        size: u64,
        version: Option<u64>,
        /// A digest of its kind, mode and owners.
        access: u64,
    },
    /// A path was looked up in vain.
    Miss {
        target: PathArgument,
        error: i64,
    },
    /// Something else was learnt of a file, such as a folder's entries.
    Describe {
        target: PathArgument,
        digest: u64,
    },
    /// Something was learnt of the machine, or a page of a large file was first touched.
    Learn {
        digest: u64,
    },
    /// It is not writable until it is protected so.
    MapShared {
        span: Span,
        descriptor: i32,
        offset: u64,
    },
    /// Of shared memory. A large mapping gets its protection a page at a time.
    Protect {
        span: Span,
        is_writable: bool,
    },
    Remap {
        old: Span,
        new: Span,
    },
    Unmap(Span),
    /// The program is shown what shared memory holds.
    Import {
        span: Span,
        spooled_at: u64,
        digest: u64,
    },
}

/// Bytes that one call wrote to a standard stream from one place.
pub struct StreamWrite {
    pub order: u64,
    pub position: Position,
    pub length: u64,
    pub digest: u32,
    pub bytes: OutputSource,
}

pub enum OutputSource {
    Memory(Address),
    Spooled(u64),
}

#[derive(Default)]
pub struct Calls {
    pub list: Vec<FileCall>,
    /// Standard output and standard error, each in order.
    pub outputs: [Vec<StreamWrite>; 2],
    /// All the memory that any process had.
    pub addresses: RangeSet<u64>,
    /// Wherever any process had shared memory.
    shared: RangeSet<Address>,
    /// Its processes could race on memory.
    pub shares_memory: bool,
    /// The first program that was executed without being recorded.
    pub unrecorded: Option<Vec<u8>>,
    maps_files: bool,
}

impl Calls {
    pub fn of(recording: &Recording, spool: &mut Spool) -> Result<Self, Error> {
        let mut calls = Self::default();
        for image in recording.run().images.values() {
            let mut reader = ImageReader {
                recording,
                image,
                calls: &mut calls,
                spool,
                sequence: None,
                processes: FxHashMap::default(),
                tried_unrecorded: None,
            };
            let (mut outcome, mut last) = (Ok(()), None);
            recording.scan_events(image, |event, effects| {
                (outcome, last) = (reader.follow(event, effects), Some(*event));
                outcome.is_ok()
            })?;
            outcome?;
            last.iter().for_each(|last| reader.push(last, FileAction::End));
            let unrecorded = reader.tried_unrecorded.map(|(_, path)| path);
            calls.unrecorded = calls.unrecorded.or(unrecorded);
        }
        calls.list.sort_by_key(|call| call.sequence);
        calls.outputs.iter_mut().for_each(|outputs| outputs.sort_by_key(|it| it.order));
        Ok(calls)
    }
}

struct ImageReader<'a> {
    recording: &'a Recording,
    image: &'a Image,
    calls: &'a mut Calls,
    spool: &'a mut Spool,
    /// Of the latest event that has one.
    sequence: Option<u64>,
    /// By thread, where that is not the image's own process.
    processes: FxHashMap<ThreadId, ThreadId>,
    /// An `execve` has succeeded unless its thread has another event.
    tried_unrecorded: Option<(ThreadId, Vec<u8>)>,
}

impl ImageReader<'_> {
    fn position(&self, event: &Event) -> Position {
        Position { image: self.image.id(), tick: event.tick, pc: event.pc }
    }

    fn process(&self, event: &Event) -> ThreadId {
        self.processes.get(&event.thread).copied().unwrap_or(self.image.start.process)
    }

    fn push(&mut self, event: &Event, action: FileAction) {
        let (position, process) = (self.position(event), self.process(event));
        let sequence = self.sequence.unwrap_or(0);
        self.calls.list.push(FileCall { sequence, position, process, action });
    }

    fn follow(&mut self, event: &Event, effects: &[Effect<'_>]) -> Result<(), Error> {
        let is_first = self.sequence.is_none();
        if let EventKind::Syscall { sequence, .. }
        | EventKind::Exec { sequence, .. }
        | EventKind::Signal { sequence, .. } = event.kind
        {
            self.sequence = Some(sequence.max(self.sequence.unwrap_or(0)));
        }
        if let Origin::Fork(creator) = self.image.start.origin
            && is_first
        {
            let parent = (creator.image, self.recording.image(creator.image)?.start.process);
            let child = (self.image.id(), self.image.start.process);
            self.push(event, FileAction::Fork { parent, child });
        }
        let mut imports = event.kind == EventKind::MemoryChanged;
        match event.kind {
            EventKind::Exec { image: None, .. } => {
                self.tried_unrecorded = Some((event.thread, text(effects, None).into()));
            }
            EventKind::Syscall { number, arguments, result, .. } => {
                self.tried_unrecorded.take_if(|(thread, _)| *thread == event.thread);
                if let Some(name) = Sysno::new(number as usize) {
                    imports = matches!(name, Sysno::mmap | Sysno::mremap);
                    for action in decode(name, arguments, result, effects) {
                        self.calls.maps_files |= matches!(action, FileAction::MapShared { .. });
                        self.push(event, action);
                    }
                }
            }
            _ => {}
        }
        effects.iter().try_for_each(|effect| self.follow_effect(event, effect, imports))
    }

    fn is_shared(&self, span: Span) -> bool {
        !span.is_empty() && self.calls.shared.overlaps(&span.range())
    }

    fn protect(&mut self, event: &Event, span: Span, protection: Protection) {
        self.calls.shares_memory |= protection.writable();
        self.push(event, FileAction::Protect { span, is_writable: protection.writable() });
    }

    fn follow_effect(
        &mut self,
        event: &Event,
        effect: &Effect<'_>,
        imports: bool,
    ) -> Result<(), Error> {
        match *effect {
            Effect::Spawn { thread, process, .. } => {
                if process != self.process(event) {
                    self.push(event, FileAction::Vfork { child: process });
                }
                self.processes.insert(thread, process);
            }
            Effect::Fork { image } => {
                if let Some(child) = self.recording.run().images.get(&image) {
                    let parent = (self.image.id(), self.process(event));
                    self.push(
                        event,
                        FileAction::Fork { parent, child: (image, child.start.process) },
                    );
                }
            }
            Effect::Map { span, mapping } if !span.is_empty() => {
                self.calls.addresses.insert(span.start.0..span.end().0);
                if mapping.role == Role::Shared {
                    self.calls.shared.insert(span.range());
                    self.protect(event, span, mapping.protection);
                }
            }
            Effect::Move { span, to } if self.is_shared(span) => {
                self.calls.shared.insert(Span::new(to, span.length).range());
            }
            Effect::Protect { span, protection } if self.is_shared(span) => {
                self.protect(event, span, protection);
            }
            Effect::Write { address, bytes } if imports => {
                let (span, digest) = (Span::new(address, bytes.len() as u64), fingerprint(bytes));
                if !self.is_shared(span) {
                    self.push(event, FileAction::Learn { digest: fingerprint((address, digest)) });
                } else if self.calls.maps_files {
                    let spooled_at = self.spool.add(bytes).map_err(Error::Scratch)?;
                    self.push(event, FileAction::Import { span, spooled_at, digest });
                }
            }
            Effect::Output { stream, order, bytes } => {
                let (length, digest, bytes) = match bytes {
                    OutputBytes::Memory { span, digest } => {
                        (span.length, digest, OutputSource::Memory(span.start))
                    }
                    OutputBytes::Stored(bytes) => {
                        let at = self.spool.add(bytes).map_err(Error::Scratch)?;
                        (bytes.len() as u64, output_digest(bytes), OutputSource::Spooled(at))
                    }
                };
                let output =
                    StreamWrite { order, position: self.position(event), length, digest, bytes };
                self.calls.outputs[usize::from(stream == Stream::Error)].push(output);
            }
            _ => {}
        }
        Ok(())
    }
}

/// The string behind an argument, or behind the first that has one.
fn text<'a>(effects: &[Effect<'a>], wanted: Option<u8>) -> &'a [u8] {
    let found = effects.iter().find_map(|effect| match *effect {
        Effect::Argument { index, text } if wanted.is_none_or(|it| it == index) => Some(text),
        _ => None,
    });
    found.unwrap_or_default()
}

/// What the kernel wrote at an address.
fn result_at<'a>(effects: &[Effect<'a>], wanted: u64) -> &'a [u8] {
    let found = effects.iter().find_map(|effect| match *effect {
        Effect::Write { address, bytes } if address.0 == wanted => Some(bytes),
        _ => None,
    });
    found.unwrap_or_default()
}

fn word(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn digest_of_results(effects: &[Effect<'_>]) -> u64 {
    let written = effects.iter().filter_map(|effect| match effect {
        Effect::Write { bytes, .. } => Some(*bytes),
        _ => None,
    });
    fingerprint(Vec::from_iter(written))
}

/// From a `struct stat`, or else a `struct statx`.
fn stat(target: PathArgument, bytes: &[u8]) -> Option<FileAction> {
    const STAT_LENGTH: usize = 144;
    // The device and the inode, then the times of the last changes to its contents and to itself.
    let (mode, owners, size, version) = match bytes.len() {
        STAT_LENGTH => (24, &bytes[28..36], 48, [&bytes[..16], &bytes[88..120]]),
        _ => (28, bytes.get(20..28)?, 40, [bytes.get(32..40)?, bytes.get(96..144)?]),
    };
    let (mode, size) = (word(bytes, mode)? as u16, word(bytes, size)?);
    let is_regular = u32::from(mode) & libc::S_IFMT == libc::S_IFREG;
    let version = is_regular.then(|| fingerprint((size, version)));
    Some(FileAction::Stat { target, size, version, access: fingerprint((mode, owners)) })
}

/// Of the names in what `getdents64` gave, in their order.
fn digest_of_entries(mut entries: &[u8]) -> u64 {
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let mut names = Vec::new();
    while let Some(length) = word(entries, LENGTH_AT).map(|it| usize::from(it as u16))
        && let Some(name) = entries.get(NAME_AT..length)
    {
        names.extend(name.split(|&byte| byte == 0).next());
        entries = &entries[length..];
    }
    fingerprint(names)
}

fn decode(
    name: Sysno,
    arguments: [u64; 6],
    result: i64,
    effects: &[Effect<'_>],
) -> Vec<FileAction> {
    use FileAction::*;
    use Sysno::*;
    let [first, second, third, fourth, fifth, sixth] = arguments;
    let descriptor = first as i32;
    let path = |index| PathArgument {
        descriptor: libc::AT_FDCWD,
        path: text(effects, Some(index)).into(),
    };
    let path_at = |index: u8| PathArgument {
        descriptor: arguments[usize::from(index) - 1] as i32,
        ..path(index)
    };
    let itself = || PathArgument { descriptor, path: Box::default() };
    let Ok(result) = u64::try_from(result) else {
        let is_missing = result == -i64::from(libc::ENOENT);
        return Vec::from_iter(match name {
            close => Some(Close(first as u32..=first as u32)),
            unlink if is_missing => Some(Unlink(path(0))),
            unlinkat if is_missing => Some(Unlink(path_at(1))),
            _ if text(effects, None).is_empty() => None,
            _ if text(effects, Some(0)).is_empty() => {
                Some(Miss { target: path_at(1), error: result })
            }
            _ => Some(Miss { target: path(0), error: result }),
        });
    };
    let opened = result as i32;
    let open_with = |target, flags| Open { target, flags, descriptor: opened };
    let offset = Some(fourth).filter(|&offset| offset != u64::MAX);
    // The kernel moves on an offset that it is given the address of.
    let moved = |pointer| word(result_at(effects, pointer), 0).map(|end| end.wrapping_sub(result));
    let copy = |from, to| Copy { from, to, length: Some(result) };
    let plain = WrittenBuffer::At(Address(second));
    let vectors = WrittenBuffer::Vectors { array: Address(second), count: third };
    let write_from = |buffer, offset, appends| Write {
        to: (descriptor, offset),
        appends,
        buffer,
        length: result,
    };
    let read_at = |offset| {
        let lengths = effects.iter().map(|effect| match effect {
            Effect::Write { bytes, .. } => bytes.len() as u64,
            _ => 0,
        });
        let (from, is_plain) = ((descriptor, offset), matches!(name, read | pread64 | recvfrom));
        match lengths.sum::<u64>() < result {
            true => ReadUnseen { from, to: is_plain.then_some(Address(second)), length: result },
            false => Read { from, length: result, digest: digest_of_results(effects) },
        }
    };
    let pages = |start, length| Span::new(Address(start), length).pages();
    let is_output = effects.iter().any(|effect| matches!(effect, Effect::Output { .. }));
    let action = match name {
        // A copy to a standard stream is stored whole, and only moves its source on.
        sendfile | splice | copy_file_range if is_output => {
            let from = if name == sendfile { (second, third) } else { (first, second) };
            let stored = effects.iter().filter_map(|effect| match effect {
                Effect::Output { bytes: OutputBytes::Stored(bytes), .. } => Some(*bytes),
                _ => None,
            });
            let digest = fingerprint(Vec::from_iter(stored));
            Read { from: (from.0 as i32, moved(from.1)), length: result, digest }
        }
        _ if is_output => return Vec::new(),

        open => open_with(path(0), Some(second as i32)),
        creat => open_with(path(0), Some(libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC)),
        openat => open_with(path_at(1), Some(third as i32)),
        openat2 => open_with(path_at(1), None),
        memfd_create => OpenUnnamed { descriptor: opened },
        pipe | pipe2 | socketpair => {
            let ends = result_at(effects, if name == socketpair { fourth } else { first });
            let ends = ends.as_chunks().0.iter().map(|end| i32::from_le_bytes(*end));
            return ends.map(|descriptor| OpenChannel { descriptor, is_internal: true }).collect();
        }
        dup | dup2 | dup3 => Duplicate { from: descriptor, to: opened },
        fcntl => match second as i32 {
            libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => Duplicate { from: descriptor, to: opened },
            libc::F_SETFL => {
                SetAppending { descriptor, appends: third as i32 & libc::O_APPEND != 0 }
            }
            _ => return Vec::new(),
        },
        close => Close(first as u32..=first as u32),
        close_range if third as u32 & libc::CLOSE_RANGE_CLOEXEC == 0 => {
            Close(first as u32..=second as u32)
        }

        lseek => Seek { descriptor, offset: result },
        read | readv | recvfrom | recvmsg | recvmmsg => read_at(None),
        pread64 | preadv | preadv2 => read_at(offset),
        write => write_from(plain, None, false),
        pwrite64 => write_from(plain, offset, false),
        writev => write_from(vectors, None, false),
        pwritev | pwritev2 => write_from(vectors, offset, sixth as i32 & libc::RWF_APPEND != 0),
        sendfile => copy((second as i32, moved(third)), (descriptor, None)),
        splice | copy_file_range => {
            copy((descriptor, moved(second)), (third as i32, moved(fourth)))
        }
        ioctl if second as u32 == libc::FICLONE as u32 => {
            Copy { from: (third as i32, Some(0)), to: (descriptor, Some(0)), length: None }
        }
        ioctl if second as u32 == libc::FICLONERANGE as u32 => {
            Rearrange { descriptor, call: "FICLONERANGE" }
        }
        truncate => Truncate { target: path(0), length: second },
        ftruncate => Truncate { target: itself(), length: second },
        fallocate => {
            let has = |flags| second as i32 & flags != 0;
            match has(libc::FALLOC_FL_COLLAPSE_RANGE | libc::FALLOC_FL_INSERT_RANGE) {
                true => Rearrange { descriptor, call: "fallocate" },
                false => Allocate {
                    descriptor,
                    range: third..third.saturating_add(fourth),
                    zeroes: has(libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_ZERO_RANGE),
                    extends: !has(libc::FALLOC_FL_KEEP_SIZE),
                },
            }
        }

        rename => Rename { from: path(0), to: path(1), exchanges: false },
        renameat | renameat2 => {
            let exchanges = fifth as u32 & libc::RENAME_EXCHANGE != 0;
            Rename { from: path_at(1), to: path_at(3), exchanges }
        }
        link => Link { from: path(0), to: path(1) },
        linkat => Link { from: path_at(1), to: path_at(3) },
        unlink => Unlink(path(0)),
        unlinkat => Unlink(path_at(1)),
        chdir => ChangeFolder(path(0)),
        fchdir => ChangeFolder(itself()),
        Sysno::stat | lstat | fstat | newfstatat | statx => {
            let (target, address) = match name {
                fstat => (itself(), second),
                newfstatat => (path_at(1), third),
                statx => (path_at(1), fifth),
                _ => (path(0), second),
            };
            return Vec::from_iter(self::stat(target, result_at(effects, address)));
        }
        getdents64 => {
            Describe { target: itself(), digest: digest_of_entries(result_at(effects, second)) }
        }
        getdents | fgetxattr | flistxattr => {
            Describe { target: itself(), digest: digest_of_results(effects) }
        }
        readlink | getxattr | lgetxattr | listxattr | llistxattr => {
            Describe { target: path(0), digest: digest_of_results(effects) }
        }
        readlinkat => Describe { target: path_at(1), digest: digest_of_results(effects) },
        uname | getuid | geteuid | getgid | getegid | getgroups | sched_getaffinity | umask
        | getrlimit | prlimit64 => {
            Learn { digest: fingerprint((name.id(), result, digest_of_results(effects))) }
        }
        ioctl if second as u32 == libc::TIOCGWINSZ as u32 => {
            Learn { digest: digest_of_results(effects) }
        }

        mmap => {
            let (span, flags) = (pages(result, second), fourth as i32);
            let is_of_file = flags & libc::MAP_SHARED != 0 && flags & libc::MAP_ANONYMOUS == 0;
            match is_of_file {
                true => MapShared { span, descriptor: fifth as i32, offset: sixth },
                false if flags & libc::MAP_FIXED != 0 => Unmap(span),
                false => return Vec::new(),
            }
        }
        mremap => Remap { old: pages(first, second), new: pages(result, third) },
        munmap => Unmap(pages(first, second)),

        _ if Signature::of(name, &arguments).is_some_and(|it| it.opens) => {
            let is_internal = !matches!(name, socket | accept | accept4);
            OpenChannel { descriptor: opened, is_internal }
        }
        _ => return Vec::new(),
    };
    vec![action]
}
