//! Sorts a trace's frames into runs, images and chunks, and checks that they fit together: each
//! image follows its creator, and its chunks follow each other without a gap.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::frame::{BlobLabel, ChunkLabel, IndexEntry, kind, unarchive};
use crate::part::FramePart;
use crate::{
    BlobHash, ChunkSummary, CpuUse, DebugInfo, DebugSupplements, Ending, Error, Expectation,
    FileId, ImageEnd, ImageId, ImageKey, ImageStart, LateStart, MappedFile, Note, Origin, Packing,
    RunEnd, RunName, RunStart, StoredMonitor, StoredPages, StoredState, Tick, Verdict, limits,
};

#[derive(Clone, Debug)]
pub struct Run {
    pub start: RunStart,
    /// Missing if the recording was cut short.
    pub end: Option<RunEnd>,
    /// Ids rise in order of creation, and may have gaps.
    pub images: BTreeMap<ImageId, Image>,
    pub files: BTreeMap<FileId, MappedFile>,
    pub cpu_use: CpuUse,
    pub packing: Option<Packing>,
    /// The stored file that its standard output should have equalled.
    pub expected_output: Option<BlobHash>,
    pub name: Option<String>,
    pub notes: Vec<crate::MomentNote>,
    mapped_by: BTreeSet<(ImageId, FileId)>,
}

#[derive(Clone, Debug)]
pub struct Image {
    pub start: ImageStart,
    pub ending: Ending,
    pub chunks: Vec<Chunk>,
    pub late_start: Option<LateStart>,
    pub(crate) states: Vec<StoredState>,
    /// Those of the next state.
    open_pages: Vec<StoredPages>,
    fork_depth: u32,
}

#[derive(Clone, Debug)]
pub struct Chunk {
    pub summary: ChunkSummary,
    pub(crate) branches: Option<FramePart>,
    pub(crate) events: FramePart,
}

/// The bytes of something in a trace, as it is stored and once unpacked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StoredSize {
    pub packed: u64,
    pub unpacked: u64,
}

impl From<FramePart> for StoredSize {
    fn from(part: FramePart) -> Self {
        Self { packed: part.stored_length, unpacked: part.length }
    }
}

impl Chunk {
    /// `None` if the trace keeps only the digest.
    pub fn branches_size(&self) -> Option<StoredSize> {
        self.branches.map(Into::into)
    }

    pub fn events_size(&self) -> StoredSize {
        self.events.into()
    }
}

impl Run {
    pub fn ending(&self) -> Ending {
        self.end.as_ref().map_or(Ending::Lost, |end| end.ending)
    }

    /// The role that it was packed with, or else as recorded. A run that was cut short did not pass.
    pub fn verdict(&self) -> Verdict {
        let role = self.packing.as_ref().map(|packing| packing.role);
        role.or(self.end.as_ref().map(|end| end.verdict)).unwrap_or(Verdict::Fail)
    }

    /// The files that an image mapped itself, in order.
    pub fn files_mapped_by(&self, image: ImageId) -> impl Iterator<Item = &MappedFile> {
        let ids = self.mapped_by.range((image, FileId(0))..=(image, FileId(u32::MAX)));
        ids.filter_map(|(_, id)| self.files.get(id))
    }

    /// Whether the record lacks the beginning of the run.
    pub fn starts_late(&self) -> bool {
        let first = self.images.values().next();
        first.is_some_and(|it| it.start.origin != Origin::Root && self.packing.is_none())
            || self.images.values().any(|image| image.late_start.is_some())
    }

    pub fn is_complete(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.complete)
    }

    pub fn branches(&self) -> u64 {
        self.images.values().map(Image::branches).fold(0, u64::saturating_add)
    }

    pub fn processes(&self) -> usize {
        let ids = self.images.values().flat_map(|image| {
            let sharers = image.chunks.iter().flat_map(|chunk| &chunk.summary.new_sharers);
            sharers.chain([&image.start.process])
        });
        ids.collect::<BTreeSet<_>>().len()
    }

    /// Across all processes, the first thread of each included.
    pub fn threads(&self) -> u64 {
        self.processes() as u64 + self.images.values().map(Image::new_threads).sum::<u64>()
    }

    /// The images that must be replayed to reach this one: an executed image first, then each
    /// fork on the way, and last the image itself. Empty if there is no such image.
    pub fn lineage(&self, id: ImageId) -> Vec<&Image> {
        let forked_from = |image: &&Image| match image.start.origin {
            Origin::Fork(creator) => self.images.get(&creator.image),
            Origin::Root | Origin::Exec(_) => None,
        };
        let mut images: Vec<_> = std::iter::successors(self.images.get(&id), forked_from).collect();
        images.reverse();
        images
    }
}

impl Image {
    pub fn id(&self) -> ImageId {
        self.start.key.image
    }

    pub fn first_tick(&self) -> Tick {
        self.late_start.as_ref().map_or(self.start.origin.first_tick(), |late| late.first_tick)
    }

    pub fn end_tick(&self) -> Tick {
        self.chunks.last().map_or(self.first_tick(), |chunk| chunk.summary.end_tick)
    }

    pub fn events(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.summary.events).fold(0, u64::saturating_add)
    }

    pub fn branches(&self) -> u64 {
        (self.end_tick() - self.first_tick()).saturating_sub(self.events())
    }

    pub fn new_threads(&self) -> u64 {
        self.chunks.iter().map(|chunk| u64::from(chunk.summary.new_threads)).sum()
    }
}

#[derive(Default)]
pub(crate) struct Catalogue {
    pub runs: Vec<Run>,
    pub blobs: HashMap<BlobHash, FramePart>,
    pub debug_info: HashMap<BlobHash, DebugInfo>,
    pub debug_supplements: HashMap<BlobHash, DebugSupplements>,
    pub monitors: Vec<StoredMonitor>,
    pub notes: Vec<Note>,
    run_numbers: HashMap<u32, usize>,
}

impl Catalogue {
    pub fn add(&mut self, frame: &IndexEntry) -> Result<(), Error> {
        let label = &frame.label;
        if frame.kind != kind::INDEX {
            limits::check(label.len(), limits::LABEL_BYTES, "bytes in a label")?;
        }
        match frame.kind {
            kind::RUN_START => {
                let start: RunStart = unarchive(label)?;
                if self.run_numbers.insert(start.run, self.runs.len()).is_some() {
                    return Err(Error::damaged("a run starts twice"));
                }
                let (end, images, files, packing, expected_output, name, mapped_by) =
                    Default::default();
                let cpu_use = CpuUse { run: start.run, ..CpuUse::default() };
                self.runs.push(Run {
                    notes: Vec::new(),
                    start,
                    end,
                    images,
                    files,
                    cpu_use,
                    packing,
                    expected_output,
                    name,
                    mapped_by,
                });
                limits::check(self.runs.len(), limits::RUNS, "runs")?;
            }
            kind::RUN_END => {
                let end: RunEnd = unarchive(label)?;
                let run = self.run(end.run)?;
                run.end = Some(end);
            }
            kind::IMAGE_START => self.start_image(unarchive(label)?)?,
            kind::IMAGE_END => {
                let end: ImageEnd = unarchive(label)?;
                self.image(end.key)?.ending = end.ending;
            }
            kind::CHUNK => {
                let ChunkLabel { summary, mut branches, mut events } = unarchive(label)?;
                branches.iter_mut().try_for_each(|part| part.locate(frame, limits::BRANCHES))?;
                events.locate(frame, limits::EVENTS)?;
                let image = self.image(summary.key)?;
                if summary.first_tick != image.end_tick() || summary.end_tick <= summary.first_tick
                {
                    return Err(Error::damaged("a chunk does not follow the one before it"));
                }
                let ticks = summary.end_tick - summary.first_tick;
                limits::check(ticks, limits::TICKS_IN_CHUNK, "ticks in a chunk")?;
                limits::check(summary.events, ticks, "events in a chunk of that length")?;
                image.chunks.push(Chunk { summary, branches, events });
            }
            kind::STATE_PAGES => {
                let (key, pages) = StoredPages::read(frame)?;
                self.image(key)?.open_pages.push(pages);
            }
            kind::STATE => {
                let (key, mut state) = StoredState::read(frame)?;
                let image = self.image(key)?;
                let after = image.states.last().map(|last| last.position.tick);
                if state.position.tick <= after.unwrap_or(image.first_tick())
                    || after.is_none() && !state.is_whole
                {
                    return Err(Error::damaged("a stored state does not follow the one before it"));
                }
                state.pages = std::mem::take(&mut image.open_pages);
                image.states.push(state);
            }
            kind::LATE_START => {
                let late: LateStart = unarchive(label)?;
                limits::check(late.first_tick.0, limits::LAST_TICK, "ticks")?;
                let (key, run) = (late.key, self.run(late.key.run)?);
                run.mapped_by.extend(late.files.iter().map(|&file| (key.image, file)));
                let image = self.image(key)?;
                let is_fork = matches!(image.start.origin, Origin::Fork(_));
                if is_fork || !image.chunks.is_empty() || !image.states.is_empty() {
                    return Err(Error::damaged(format!("image {} starts twice", key.image)));
                }
                image.late_start = Some(late);
            }
            kind::BLOB => {
                let BlobLabel { hash, mut contents } = unarchive(label)?;
                contents.locate(frame, limits::BLOB)?;
                self.blobs.insert(hash, contents);
            }
            kind::MAPPED_FILE => {
                let file: MappedFile = unarchive(label)?;
                let run = self.run(file.key.run)?;
                run.mapped_by.insert((file.key.image, file.id));
                if run.files.insert(file.id, file).is_some() {
                    return Err(Error::damaged("two mapped files have one id"));
                }
            }
            kind::DEBUG_INFO => {
                let info: DebugInfo = unarchive(label)?;
                self.debug_info.entry(info.binary).or_insert(info);
            }
            kind::DEBUG_SUPPLEMENTS => {
                let list: DebugSupplements = unarchive(label)?;
                self.debug_supplements.entry(list.binary).or_insert(list);
            }
            kind::CPU_USE => {
                let more: CpuUse = unarchive(label)?;
                let used = &mut self.run(more.run)?.cpu_use;
                used.features.extend(more.features);
                used.reciprocals = used.reciprocals.or(more.reciprocals);
                limits::check(used.features.len(), limits::CPU_FEATURES, "CPU features")?;
            }
            kind::MONITOR => {
                self.monitors.push(unarchive(label)?);
                limits::check(self.monitors.len(), limits::MONITORS, "monitors")?;
            }
            kind::NOTE => {
                let note: Note = unarchive(label)?;
                limits::check(note.text.len(), limits::NOTE_BYTES, "bytes in a note")?;
                self.notes.push(note);
                limits::check(self.notes.len(), limits::NOTES, "notes")?;
            }
            kind::MOMENT_NOTE => {
                let note: crate::MomentNote = unarchive(label)?;
                limits::check(label.len(), limits::NOTE_BYTES, "bytes in a note")?;
                let notes = &mut self.run(note.run)?.notes;
                notes.push(note);
                limits::check(notes.len(), limits::NOTES, "notes on a run")?;
            }
            kind::PACKING => {
                let packing: Packing = unarchive(label)?;
                let run = self.run(packing.run)?;
                run.packing = Some(packing);
            }
            kind::EXPECTATION => {
                let Expectation { run, output } = unarchive(label)?;
                self.run(run)?.expected_output = Some(output);
            }
            kind::RUN_NAME => {
                let RunName { run, name } = unarchive(label)?;
                self.run(run)?.name = Some(name);
            }
            _ => {}
        }
        Ok(())
    }

    fn start_image(&mut self, start: ImageStart) -> Result<(), Error> {
        let run = self.run(start.key.run)?;
        let id = start.key.image;
        let creator = start.origin.creator();
        if run.images.contains_key(&id) || creator.is_some_and(|creator| creator.image >= id) {
            return Err(Error::damaged(format!("image {id} is out of order")));
        }
        let fork_depth = match start.origin {
            Origin::Fork(creator) => match run.images.get(&creator.image) {
                Some(parent) => parent.fork_depth + 1,
                None => return Err(Error::damaged(format!("image {id} is a fork of nothing"))),
            },
            Origin::Root | Origin::Exec(_) => 0,
        };
        limits::check(fork_depth, limits::FORK_DEPTH, "nested forks")?;
        limits::check(start.origin.first_tick().0, limits::LAST_TICK, "ticks")?;
        let (ending, (chunks, late_start, states, open_pages)) = (Ending::Lost, Default::default());
        run.images.insert(
            id,
            Image { start, ending, chunks, late_start, states, open_pages, fork_depth },
        );
        limits::check(run.images.len(), limits::IMAGES_IN_RUN, "images in a run")
    }

    fn run(&mut self, run: u32) -> Result<&mut Run, Error> {
        let number = self.run_numbers.get(&run);
        let number = number.ok_or_else(|| Error::damaged("a frame belongs to no run"))?;
        Ok(&mut self.runs[*number])
    }

    fn image(&mut self, key: ImageKey) -> Result<&mut Image, Error> {
        let image = self.run(key.run)?.images.get_mut(&key.image);
        image.ok_or_else(|| Error::damaged("a frame belongs to no image"))
    }
}
