//! One thread for each image: drains its ring, cuts what comes into chunks, and compresses them.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::unistd::Pid;
use ttd_trace_format::{
    Address, Branches, ChunkSummary, EncodedFrame, Ending, Events, FileId, ImageKey, ImageStart,
    Item, Origin, Tick,
};
use ttd_without_baton::failure::Cause;

use super::cpu_use;
use super::image_output::ImageOutput;
use super::in_place::InPlaceFile;
use super::run::{LiveImage, Run};
use super::store::Mapped;
use super::trace_file::lock;
use crate::link::{self, Close, FileIdentity, Message, Note, Progress, Record, Ring};

/// Before compression.
const CHUNK_BYTES: usize = 1 << 20;
/// The most that is lost if the supervisor itself is killed.
pub const CHUNK_AGE: Duration = Duration::from_millis(250);
/// Once branches are kept only as digests, there is no call for so many chunks.
const DIGESTED_BYTES: usize = 8 << 20;
/// The longest rest between looks at the ring. It is short while much is coming.
const IDLE_MILLISECONDS: u16 = 100;
const BUSY_BYTES: usize = 64 << 10;

/// Welcomes the runtime at the other end of `socket`, and collects from it until it ends. `in_place`
/// has the files of the image that made it.
pub fn start(
    run: &Arc<Run>,
    socket: OwnedFd,
    program: Option<FileIdentity>,
    in_place: HashMap<FileId, Arc<InPlaceFile>>,
) -> io::Result<()> {
    let descriptor = Ring::create()?;
    let (ring, socket) = (Arc::new(Ring::map(descriptor.as_fd())?), Arc::new(socket));
    let (will_run_again, saved_cache) =
        program.map(|program| lock(&run.saved_caches).claim(program)).unwrap_or_default();
    let mut descriptors = vec![descriptor.as_raw_fd(), run.shared_state_descriptor.as_raw_fd()];
    descriptors.extend(saved_cache.as_ref().map(AsRawFd::as_raw_fd));
    if link::send(socket.as_raw_fd(), &Message::Welcome { will_run_again }, &descriptors).is_err() {
        // The `fork` or `execve` failed.
        return Ok(());
    }
    ring.answer();
    let live = LiveImage {
        socket: socket.clone(),
        ring: ring.clone(),
        process: None,
        name: String::new(),
    };
    let handle = run.add_live(live);
    let collector = Collector {
        run: run.clone(),
        handle,
        socket,
        ring,
        unread: Vec::new(),
        program,
        process: None,
        image: None,
        in_place,
    };
    let thread = std::thread::Builder::new().name("collect".into()).spawn(|| collector.run());
    thread.map(drop).inspect_err(|_| run.remove_live(handle))
}

struct Collector {
    run: Arc<Run>,
    handle: u64,
    socket: Arc<OwnedFd>,
    ring: Arc<Ring>,
    /// Drained, and not yet a whole record.
    unread: Vec<u8>,
    /// What the image executes, unless it is a fork.
    program: Option<FileIdentity>,
    process: Option<Pid>,
    image: Option<OpenImage>,
    in_place: HashMap<FileId, Arc<InPlaceFile>>,
}

struct OpenImage {
    output: ImageOutput,
    summary: ChunkSummary,
    branches: Branches,
    events: Events,
    code_bytes: usize,
    keeps_branches: bool,
    opened: Instant,
    ending: Ending,
}

impl Collector {
    fn run(mut self) {
        let collected = catch_unwind(AssertUnwindSafe(|| self.collect()));
        if let Err(error) = collected.unwrap_or_else(|_| Err(io::Error::other("a bug in ttd"))) {
            let is_full = error.raw_os_error() == Some(libc::EMFILE);
            let error = if is_full { link::no_descriptors() } else { error };
            self.run.damage(format!("a process could not be recorded to its end: {error}"));
        }
        if let Some(mut image) = self.image.take() {
            image.cut(&self.run);
            let halted = *lock(&self.run.halted_for);
            let ending = halted.filter(|_| image.ending == Ending::Stopped).unwrap_or(image.ending);
            let ChunkSummary { key, end_tick, .. } = image.summary;
            log::info!("image {} ends at tick {end_tick}: {ending:?}", key.image);
            if ending == Ending::Unsupported {
                self.run.note_damage();
            }
            // It was killed before it could check them itself.
            if ending == Ending::Lost {
                for (id, file) in &self.in_place {
                    self.run.store.compare(&self.run, *id, file);
                }
            }
            if ending != Ending::Executed {
                lock(&self.run.endings).extend(self.process.map(|process| (process, ending)));
            }
            image.output.end(ending);
        }
        self.in_place.clear();
        self.run.remove_live(self.handle);
    }

    fn collect(&mut self) -> io::Result<()> {
        let mut rest = 1;
        loop {
            let mut ready = [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)];
            if poll(&mut ready, rest).unwrap_or(0) == 0 {
                self.drain()?;
                let is_busy = self.unread.len() > BUSY_BYTES;
                rest = if is_busy { 1 } else { IDLE_MILLISECONDS.min(2 * rest) };
                self.read_records()?;
                continue;
            }
            // A runtime that ends without reading its welcome resets the connection.
            // What it sent before that can be read afterwards.
            let received = match link::receive(self.socket.as_raw_fd()) {
                Err(error) if error.kind() == io::ErrorKind::ConnectionReset => continue,
                received => received?,
            };
            self.drain()?;
            if self.unread.len() > BUSY_BYTES {
                rest = 1;
            }
            let Some(received) = received else { return self.read_records() };
            if self.process.is_none() {
                self.process = received.sender;
                self.run
                    .live()
                    .entry(self.handle)
                    .and_modify(|live| live.process = received.sender);
            }
            // A child must not reach the trace before its parent.
            if self.image.as_ref().is_none_or(|image| image.output.is_waiting) {
                self.read_records()?;
            }
            self.answer(received.message, received.descriptors.into_iter().next())?;
            self.ring.answer();
            self.read_records()?;
        }
    }

    fn drain(&mut self) -> io::Result<()> {
        self.ring.drain(&mut self.unread).then_some(()).ok_or_else(overwritten)
    }

    fn answer(&mut self, message: Message, descriptor: Option<OwnedFd>) -> io::Result<()> {
        let descriptor = || descriptor.ok_or_else(link::no_descriptors);
        match message {
            Message::Welcome { .. } | Message::Doorbell => {}
            Message::NewImage(program) => {
                start(&self.run, descriptor()?, program, self.in_place.clone())?
            }
            Message::Failed => {
                _ = self.run.shared_state.failures.fetch_or(Cause::Other as u8, Relaxed)
            }
            Message::Touched { id, path } => match self.in_place.get(&id) {
                Some(file) => self.run.store.compare(&self.run, id, file),
                None => self.run.damage(format!(
                    "{} may have been overwritten while it ran, and could not be checked: {}",
                    path.escape_ascii(),
                    link::no_descriptors()
                )),
            },
            Message::UsedInPlace { id } => {
                if let Some(file) = self.in_place.get(&id) {
                    self.run.store.watch(file);
                }
            }
            Message::SavedCache => {
                if let (Some(program), Ok(file)) = (self.program, descriptor()) {
                    lock(&self.run.saved_caches).keep(program, file.into());
                }
            }
            Message::Mapped {
                id,
                path,
                part,
                is_installed,
                is_in_place,
                modified,
                is_stamped,
                digest,
            } => {
                let key = self.image.as_ref().ok_or_else(overwritten)?.summary.key;
                let (run, file) = (self.run.clone(), Arc::new(descriptor()?.into()));
                let mapped = Mapped {
                    run,
                    key,
                    id,
                    path,
                    file,
                    part,
                    is_installed,
                    is_in_place,
                    modified,
                    is_stamped,
                    digest,
                };
                self.in_place.extend(self.run.store.add(mapped).map(|file| (id, file)));
            }
        }
        Ok(())
    }

    fn read_records(&mut self) -> io::Result<()> {
        let mut unread = std::mem::take(&mut self.unread);
        let mut rest = &unread[..];
        while let Some(record) = Record::take(&mut rest) {
            match (record.map_err(|_| overwritten())?, &mut self.image) {
                (Record::Note(note, attached), _) => self.note(note, attached)?,
                (Record::Progress(progress), Some(image)) => {
                    image.add(&progress);
                    if image.is_full() {
                        image.cut(&self.run);
                    }
                }
                (Record::Progress(_), None) => return Err(overwritten()),
            }
        }
        unread.drain(..unread.len() - rest.len());
        self.unread = unread;
        if let Some(image) = self.image.as_mut().filter(|image| image.opened.elapsed() >= CHUNK_AGE)
        {
            image.cut(&self.run);
        }
        Ok(())
    }

    fn note(&mut self, note: Note, attached: &[u8]) -> io::Result<()> {
        match (note, &mut self.image) {
            (Note::Start { image, origin, process, program, arguments, starts_late }, None) => {
                let name = program
                    .rsplit(|&byte| byte == b'/')
                    .next()
                    .unwrap_or_default()
                    .escape_ascii()
                    .to_string();
                log::info!("image {image} ({name}) starts in process {process}: {origin:?}");
                self.run.live().entry(self.handle).and_modify(|live| live.name = name);
                let key = ImageKey { run: self.run.id, image };
                let start = ImageStart { key, origin, process, program, arguments };
                let output = ImageOutput::begin(&self.run, start, starts_late);
                if !matches!(origin, Origin::Fork(_)) {
                    self.in_place.clear();
                }
                self.image = Some(OpenImage::new(output, key, origin.first_tick()));
            }
            (Note::Warning(text), _) => self.run.warn(text),
            (Note::Damage(text), _) => self.run.damage(text),
            (Note::Feature(name), _) => cpu_use::note(&self.run, name),
            (Note::Code(version), Some(image)) => {
                image.code_bytes += version.bytes.len();
                image.events.code.push(version);
            }
            (Note::StateBegins, Some(image)) => {
                image.cut(&self.run);
                image.output.begin_state();
            }
            (Note::StatePages(spans), Some(image)) => image.output.state_pages(spans, attached),
            (Note::State(head), Some(image)) => image.output.end_state(head),
            (Note::NewThread, Some(image)) => image.summary.new_threads += 1,
            (Note::NewSharer(process), Some(image)) => image.summary.new_sharers.push(process),
            (Note::Ending(ending), Some(image)) => image.ending = ending,
            _ => return Err(overwritten()),
        }
        Ok(())
    }
}

fn overwritten() -> io::Error {
    io::Error::other("it overwrote the recorder's memory")
}

fn empty_summary(key: ImageKey, tick: Tick) -> ChunkSummary {
    let (first_tick, end_tick) = (tick, tick);
    ChunkSummary {
        key,
        first_tick,
        end_tick,
        events: 0,
        new_threads: 0,
        new_sharers: Vec::new(),
        branch_digest: 0,
        end: None,
    }
}

impl OpenImage {
    fn new(output: ImageOutput, key: ImageKey, tick: Tick) -> Self {
        let (branches, events) = Default::default();
        Self {
            output,
            summary: empty_summary(key, tick),
            branches,
            events,
            code_bytes: 0,
            keeps_branches: true,
            opened: Instant::now(),
            ending: Ending::Lost,
        }
    }

    #[inline]
    fn add(&mut self, progress: &Progress<'_>) {
        self.branches.push_outcomes(progress.outcomes, progress.ticks.into());
        self.branches.targets.extend_from_slice(progress.targets);
        let new_targets = progress.new_targets.as_chunks().0.iter();
        self.branches
            .new_targets
            .extend(new_targets.map(|bytes| Address(u64::from_le_bytes(*bytes))));
        self.events.items.extend_from_slice(progress.items);
        self.summary.end = None;
        match &progress.close {
            Close::Encoded => {}
            Close::Call(call) => Item::Event(call.event()).append_to(&mut self.events.items),
            Close::Pause(end) => self.summary.end = Some(*end),
        }
        self.summary.events += u64::from(self.summary.end.is_none());
    }

    fn is_full(&self) -> bool {
        let branches = self.branches.outcomes.len() + self.branches.targets.len();
        let events = self.events.items.len() + self.code_bytes;
        match self.keeps_branches {
            true => branches + events >= CHUNK_BYTES,
            false => branches >= DIGESTED_BYTES || events >= CHUNK_BYTES,
        }
    }

    fn cut(&mut self, run: &Run) {
        self.opened = Instant::now();
        if self.branches.ticks == 0 {
            return;
        }
        let end_tick = self.summary.first_tick + self.branches.ticks;
        let next = empty_summary(self.summary.key, end_tick);
        let summary = ChunkSummary {
            end_tick,
            branch_digest: self.branches.digest(),
            ..std::mem::replace(&mut self.summary, next)
        };
        log::debug!(
            "image {}: chunk of ticks {}..{end_tick}, events {}, branch digest {:#x}",
            summary.key.image,
            summary.first_tick,
            summary.events,
            summary.branch_digest
        );
        self.keeps_branches = run.is_within_budget();
        let branches = self.keeps_branches.then_some(&self.branches);
        self.output.chunk(|| EncodedFrame::chunk(summary, branches, &self.events));
        self.branches.clear();
        self.events.items.clear();
        self.events.code.clear();
        self.code_bytes = 0;
    }
}
