//! What reached a run from outside, sorted into what a user chose and what chance did.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_trace_format::{
    Address, BlobHash, Effect, Event, EventKind, ImageId, InputKind, Position, Tick,
};

use super::Noise;
use crate::compare::subject::ComparedRun;
use crate::{Error, fingerprint};

/// Of each list below. Past it, less can be told to be noise.
const MOST_KEPT: usize = 1 << 17;
/// The C library takes a key for its allocator like this, whatever the program does.
const ALLOCATOR_KEY: [u64; 2] = [8, libc::GRND_NONBLOCK as u64];

#[derive(Default)]
pub struct RunInputs {
    /// Of the binaries and the mapped files.
    pub files: BTreeSet<BlobHash>,
    pub arguments: Vec<Vec<Vec<u8>>>,
    pub environment: BTreeSet<Vec<u8>>,
    /// That of the first image alone.
    pub first_environment: BTreeSet<Vec<u8>>,
    /// What the program was called and where it ran, longest first.
    pub own_paths: Vec<String>,
    /// Fingerprints of what was read, each with when it first was.
    pub data: FxHashMap<u64, Position>,
    /// From here on not all of that was kept. `data_sum` stands for all of it.
    pub overflow: Option<Position>,
    pub data_sum: u64,
    /// When the program asked for the time, an id or random bytes, in order.
    pub draws: Vec<(Position, Noise)>,
    /// The numbers that it was given, or that its libraries were.
    pub lucky_numbers: FxHashMap<u64, Noise>,
    pub has_threads: bool,
    /// Descriptors of `/proc`, whose files are full of ids and times.
    process_files: FxHashSet<u64>,
    /// How many files have been opened, and by descriptor which of those it is.
    openings: u64,
    opening_numbers: FxHashMap<u64, u64>,
}

impl RunInputs {
    /// Of the processes whose paths are compared.
    pub fn of(subject: &ComparedRun) -> Result<Self, Error> {
        let run = subject.recording.run();
        let lineages = subject.scope.images.keys().flat_map(|&id| run.lineage(id));
        Self::of_images(subject, lineages.map(|image| image.id()).collect())
    }

    pub fn of_whole_run(subject: &ComparedRun) -> Result<Self, Error> {
        Self::of_images(subject, subject.recording.run().images.keys().copied().collect())
    }

    fn of_images(subject: &ComparedRun, images: BTreeSet<ImageId>) -> Result<Self, Error> {
        let (recording, mut inputs) = (&subject.recording, Self::default());
        inputs.own_paths.push(String::from_utf8_lossy(&recording.run().start.directory).into());
        for id in images {
            let image = recording.image(id)?;
            inputs.files.extend(recording.files_of(id).map(|file| file.contents));
            inputs.arguments.push(image.start.arguments.iter().skip(1).cloned().collect());
            for path in image.start.arguments.first().into_iter().chain([&image.start.program]) {
                let path = String::from_utf8_lossy(path);
                inputs.own_paths.push(ttd_symbols::file_name(&path).into());
                inputs.own_paths.push(path.into());
            }
            inputs.lucky_numbers.insert(image.start.process.0.into(), Noise::Id);
            // What the loader reads and draws before the program begins is none of its business.
            let own = subject.execution_counts.first.iter().filter(|first| first.image == id);
            let begins =
                own.map(|first| first.tick).min().filter(|_| image.first_tick() == Tick(0));
            recording.scan_events(image, |event, effects| {
                let at = Position { image: id, tick: event.tick, pc: event.pc };
                inputs.follow(event, effects, Some(at).filter(|_| Some(event.tick) >= begins));
                true
            })?;
        }
        inputs.own_paths.retain(|path| path.len() > 1);
        inputs.own_paths.sort_by_key(|path| std::cmp::Reverse(path.len()));
        Ok(inputs)
    }

    fn follow(&mut self, event: &Event, effects: &[Effect<'_>], at: Option<Position>) {
        let written = || {
            effects.iter().filter_map(|effect| match *effect {
                Effect::Write { address, bytes } => Some((address, bytes)),
                _ => None,
            })
        };
        let mut is_random = false;
        for effect in effects {
            match *effect {
                Effect::Spawn { thread, .. } => {
                    self.has_threads = true;
                    self.remember([thread.0.into()], Noise::Id);
                }
                Effect::Random { span } => {
                    is_random = true;
                    let part = |(address, bytes): (Address, &[u8])| {
                        let bytes = bytes.get(span.start.0.checked_sub(address.0)? as usize..)?;
                        Some(bytes[..bytes.len().min(span.length as usize)].to_vec())
                    };
                    written()
                        .filter_map(part)
                        .for_each(|it| self.remember_bytes(&it, Noise::Random));
                }
                _ => {}
            }
        }
        let noise = match event.kind {
            EventKind::Start => {
                let texts = written().flat_map(|(_, bytes)| bytes.split(|&byte| byte == 0));
                self.environment
                    .extend(texts.filter(|it| variable_name(it).is_some()).map(<[u8]>::to_vec));
                if self.arguments.len() == 1 {
                    self.first_environment.clone_from(&self.environment);
                }
                None
            }
            EventKind::Input(InputKind::Rdtsc | InputKind::Rdtscp) => Some(Noise::Clock),
            EventKind::Input(InputKind::Rdrand | InputKind::Rdseed) => Some(Noise::Random),
            EventKind::Input(InputKind::Rdpid) => Some(Noise::Id),
            EventKind::Syscall { number, arguments, .. } if is_random => {
                let is_allocators =
                    i64::from(number) == libc::SYS_getrandom && arguments[1..3] == ALLOCATOR_KEY;
                (!is_allocators).then_some(Noise::Random)
            }
            EventKind::Syscall { number, arguments, result, .. } => {
                let bytes = Vec::from_iter(written().map(|(_, bytes)| bytes));
                self.follow_call((number.into(), arguments, result), effects, &bytes, at)
            }
            // A page of a large mapped file, at its first touch.
            EventKind::MemoryChanged
                if effects.iter().any(|it| matches!(it, Effect::Protect { .. })) =>
            {
                written().for_each(|(_, page)| self.add_data(fingerprint(page), at));
                None
            }
            _ => None,
        };
        self.draws.extend(at.zip(noise).filter(|_| self.draws.len() < MOST_KEPT));
    }

    /// Returns the noise that the system call drew, if it did.
    fn follow_call(
        &mut self,
        (number, arguments, result): (i64, [u64; 6], i64),
        effects: &[Effect<'_>],
        written: &[&[u8]],
        at: Option<Position>,
    ) -> Option<Noise> {
        use libc::*;
        const SIZE_IN_STAT: std::ops::Range<usize> = 48..56;
        let is_of_process = self.process_files.contains(&arguments[0]);
        #[allow(non_upper_case_globals, reason = "the kernel's names")]
        let data = match number {
            SYS_time | SYS_gettimeofday | SYS_clock_gettime | SYS_times | SYS_getrusage
            | SYS_sysinfo => {
                self.remember([result as u64], Noise::Clock);
                written.iter().for_each(|bytes| self.remember_bytes(bytes, Noise::Clock));
                if let (SYS_clock_gettime, [time]) = (number, written)
                    && let Some(nanoseconds) = time.last_chunk()
                {
                    self.remember([u64::from_le_bytes(*nanoseconds) / 1000], Noise::Clock);
                }
                return Some(Noise::Clock);
            }
            SYS_getpid | SYS_getppid | SYS_getpgrp | SYS_getpgid | SYS_getsid | SYS_getcpu => {
                self.remember([result as u64], Noise::Id);
                return Some(Noise::Id);
            }
            SYS_gettid | SYS_fork | SYS_vfork | SYS_clone | SYS_clone3 | SYS_wait4 => {
                self.remember([result as u64], Noise::Id);
                fingerprint((number == SYS_wait4).then(|| written.first()))
            }
            SYS_read | SYS_pread64 | SYS_readv | SYS_preadv if is_of_process => {
                return Some(Noise::Id);
            }
            SYS_read | SYS_pread64 | SYS_readv | SYS_preadv | SYS_preadv2 | SYS_recvmsg
            | SYS_recvmmsg => {
                // Two files may have swapped their contents. Threads open files in any order.
                let file = self.opening_numbers.get(&arguments[0]).filter(|_| !self.has_threads);
                fingerprint((file, result, written))
            }
            SYS_getuid | SYS_geteuid => fingerprint(result),
            SYS_recvfrom => fingerprint((result, written.first())),
            // How long a log is says nothing about the program.
            SYS_lseek | SYS_fstat | SYS_newfstatat if (1..=2).contains(&arguments[0]) => {
                return None;
            }
            SYS_getdents64 | SYS_lseek => fingerprint((number, result)),
            SYS_stat | SYS_lstat | SYS_fstat | SYS_newfstatat => {
                fingerprint((result, written.first().and_then(|stat| stat.get(SIZE_IN_STAT))))
            }
            SYS_open | SYS_openat if result >= 0 => {
                let is_in_proc = |it: &Effect<'_>| matches!(it, Effect::Argument { text, .. } if text.starts_with(b"/proc/"));
                self.openings += 1;
                self.opening_numbers.insert(result as u64, self.openings);
                self.process_files.extend(effects.iter().any(is_in_proc).then_some(result as u64));
                return None;
            }
            SYS_close => {
                self.process_files.remove(&arguments[0]);
                self.opening_numbers.remove(&arguments[0]);
                return None;
            }
            SYS_futex | SYS_poll | SYS_ppoll | SYS_nanosleep | SYS_clock_nanosleep => return None,
            _ if result < 0 => fingerprint((number, result)),
            _ => return None,
        };
        self.add_data(data, at);
        None
    }

    fn add_data(&mut self, data: u64, at: Option<Position>) {
        let Some(at) = at else { return };
        self.data_sum = self.data_sum.wrapping_add(data);
        match self.data.len() < MOST_KEPT {
            true => drop(self.data.entry(data).or_insert(at)),
            false => self.overflow = self.overflow.or(Some(at)),
        }
    }

    fn remember(&mut self, numbers: impl IntoIterator<Item = u64>, noise: Noise) {
        let room = MOST_KEPT.saturating_sub(self.lucky_numbers.len());
        let numbers = numbers.into_iter().filter(|&number| number > 1).take(room);
        self.lucky_numbers.extend(numbers.map(|number| (number, noise)));
    }

    fn remember_bytes(&mut self, bytes: &[u8], noise: Noise) {
        self.remember(bytes.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)), noise);
        self.remember(bytes.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it).into()), noise);
    }
}

/// The `NAME` of `NAME=value`.
pub fn variable_name(entry: &[u8]) -> Option<&[u8]> {
    let name = &entry[..entry.iter().position(|&byte| byte == b'=')?];
    let is_name = name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    (is_name && name.iter().any(u8::is_ascii_alphabetic)).then_some(name)
}
