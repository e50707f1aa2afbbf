//! Which runs go into a pack, and how much of each.

use std::collections::{BTreeMap, BTreeSet};

use ttd_replayer::recording::Recording;
use ttd_trace_format::{Chunk, Image, ImageId, MappedFile, Origin, Verdict};

/// A log this small is always kept.
const SMALL_LOG: u64 = 16 << 10;

pub struct Selected {
    pub recording: Recording,
    pub role: Verdict,
    pub focus: Option<ImageId>,
    /// How many chunks of each image are kept.
    lengths: BTreeMap<ImageId, usize>,
    digested: BTreeSet<ImageId>,
}

impl Selected {
    pub fn whole(recording: Recording) -> Self {
        let (role, images) = (recording.run().verdict(), recording.run().images.iter());
        let lengths = images.map(|(id, image)| (*id, image.chunks.len())).collect();
        Self { recording, role, focus: None, lengths, digested: BTreeSet::new() }
    }

    pub fn new(recording: Recording, role: Verdict, process: Option<&str>) -> anyhow::Result<Self> {
        let run = recording.run();
        let whole = |id: &ImageId| (*id, run.images[id].chunks.len());
        let (focus, lengths) = match process {
            None => {
                let focus = run.packing.as_ref().and_then(|packing| packing.focus);
                (focus, run.images.keys().map(whole).collect())
            }
            Some(process) => {
                let focus = recording.choose_image(Some(process))?;
                let is_fork = |id: &ImageId| matches!(run.images[id].start.origin, Origin::Fork(_));
                let mut own = recording.images_of_process(focus);
                // What only led from `fork` to `execve` would bring the whole parent with it.
                own.retain(|id| *id == focus || !is_fork(id));
                let lineage = run.lineage(focus);
                let ancestors = lineage.windows(2).map(|pair| {
                    let is_needed =
                        |chunk: &Chunk| chunk.summary.first_tick <= pair[1].first_tick();
                    (pair[0].id(), pair[0].chunks.partition_point(is_needed))
                });
                (Some(focus), ancestors.chain(own.iter().map(whole)).collect())
            }
        };
        Ok(Self { recording, role, focus, lengths, digested: BTreeSet::new() })
    }

    pub fn images(&self) -> impl Iterator<Item = (&Image, &[Chunk])> {
        self.lengths.iter().map(|(id, &length)| {
            let image = &self.recording.run().images[id];
            (image, &image.chunks[..length])
        })
    }

    pub fn chunks_kept(&self, image: ImageId) -> usize {
        self.lengths.get(&image).copied().unwrap_or(0)
    }

    pub fn files(&self) -> impl Iterator<Item = &MappedFile> {
        self.lengths.keys().flat_map(|&image| self.recording.run().files_mapped_by(image))
    }

    pub fn keeps_branches(&self, image: ImageId) -> bool {
        !self.digested.contains(&image)
    }
}

/// Marks the images whose branch logs are to shrink to their digests. The smallest are kept, up to
/// `budget` bytes in all, so that reading them needs no replay.
pub fn digest_large_logs(runs: &mut [Selected], budget: u64) {
    let mut logs = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        for (image, chunks) in run.images() {
            let sizes = chunks.iter().filter_map(Chunk::branches_size);
            logs.push((sizes.map(|size| size.packed).sum::<u64>(), index, image.id()));
        }
    }
    logs.sort();
    let mut total = 0;
    for (size, index, image) in logs {
        total += size;
        if size > SMALL_LOG && total > budget {
            runs[index].digested.insert(image);
        }
    }
}
