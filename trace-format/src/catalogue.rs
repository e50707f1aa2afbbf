//! Sorts a trace's frames into runs, images and chunks, and checks that they fit together: each
//! image follows its creator, and its chunks follow each other without a gap.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::frame::{BlobLabel, ChunkLabel, IndexEntry, Part, kind, unarchive};
use crate::{
    BlobHash, ChunkSummary, DebugInfo, Ending, Error, FileId, ImageEnd, ImageId, ImageKey,
    ImageStart, MappedFile, Origin, RunEnd, RunStart, StoredMonitor, Tick, Verdict,
};

#[derive(Clone, Debug)]
pub struct Run {
    pub start: RunStart,
    /// Missing if the recording was cut short.
    pub end: Option<RunEnd>,
    /// Ids rise in order of creation, and may have gaps.
    pub images: BTreeMap<ImageId, Image>,
    pub files: BTreeMap<FileId, MappedFile>,
}

#[derive(Clone, Debug)]
pub struct Image {
    pub start: ImageStart,
    pub ending: Ending,
    pub chunks: Vec<Chunk>,
}

#[derive(Clone, Debug)]
pub struct Chunk {
    pub summary: ChunkSummary,
    pub(crate) branches: Option<Part>,
    pub(crate) events: Part,
}

impl Run {
    pub fn ending(&self) -> Ending {
        self.end.as_ref().map_or(Ending::Lost, |end| end.ending)
    }

    /// A run that was cut short did not pass.
    pub fn verdict(&self) -> Verdict {
        self.end.as_ref().map_or(Verdict::Fail, |end| end.verdict)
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
        self.start.origin.first_tick()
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
    pub blobs: HashMap<BlobHash, Part>,
    pub debug_info: HashMap<BlobHash, DebugInfo>,
    pub monitors: Vec<StoredMonitor>,
    run_numbers: HashMap<u32, usize>,
}

impl Catalogue {
    pub fn add(&mut self, frame: &IndexEntry) -> Result<(), Error> {
        let label = &frame.label;
        match frame.kind {
            kind::RUN_START => {
                let start: RunStart = unarchive(label)?;
                if self.run_numbers.insert(start.run, self.runs.len()).is_some() {
                    return Err(Error::damaged("a run starts twice"));
                }
                let (images, files) = Default::default();
                self.runs.push(Run { start, end: None, images, files });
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
                branches.iter_mut().chain([&mut events]).try_for_each(|part| part.locate(frame))?;
                let image = self.image(summary.key)?;
                if summary.first_tick != image.end_tick() || summary.end_tick < summary.first_tick {
                    return Err(Error::damaged("a chunk does not follow the one before it"));
                }
                image.chunks.push(Chunk { summary, branches, events });
            }
            kind::BLOB => {
                let BlobLabel { hash, mut contents } = unarchive(label)?;
                contents.locate(frame)?;
                self.blobs.insert(hash, contents);
            }
            kind::MAPPED_FILE => {
                let file: MappedFile = unarchive(label)?;
                self.run(file.key.run)?.files.insert(file.id, file);
            }
            kind::DEBUG_INFO => {
                let info: DebugInfo = unarchive(label)?;
                self.debug_info.entry(info.binary).or_insert(info);
            }
            kind::MONITOR => self.monitors.push(unarchive(label)?),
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
        run.images.insert(id, Image { start, ending: Ending::Lost, chunks: Vec::new() });
        Ok(())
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
