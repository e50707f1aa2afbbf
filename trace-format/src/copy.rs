//! Copies a run from one trace towards another, without recompressing it.

use std::io;

use crate::frame::{BlobLabel, ChunkLabel, kind};
use crate::part::FramePart;
use crate::{
    BlobHash, CpuUse, EncodedFrame, Error, ImageEnd, ImageKey, ImageStart, MappedFile, Packing,
    RunEnd, RunStart, Trace,
};

impl Trace {
    /// Gives `append` the frames of the run at `index`, renumbered as `id`. A stored file is left
    /// out unless `is_new` says that the other trace lacks it.
    pub fn copy_run(
        &self,
        index: usize,
        id: u32,
        mut is_new: impl FnMut(BlobHash) -> bool,
        mut append: impl FnMut(io::Result<EncodedFrame>),
    ) -> Result<(), Error> {
        let run = &self.runs()[index];
        let renumbered = |key: ImageKey| ImageKey { run: id, ..key };
        append(EncodedFrame::run_start(&RunStart { run: id, ..run.start.clone() }));
        if let Some(packing) = &run.packing {
            append(EncodedFrame::packing(&Packing { run: id, ..packing.clone() }));
        }
        if let Some(table) = run.cpu_use.reciprocals.filter(|table| is_new(*table)) {
            append(self.blob_frame(table)?);
        }
        append(EncodedFrame::cpu_use(&CpuUse { run: id, ..run.cpu_use.clone() }));
        for file in run.files.values() {
            if is_new(file.contents) {
                append(self.blob_frame(file.contents)?);
                let shipped = self.monitors_of(run).filter(|it| it.binary == Some(file.contents));
                shipped.for_each(|monitor| append(EncodedFrame::monitor(monitor)));
                if let Some(info) = self.debug_info(file.contents) {
                    let hashes = info
                        .debug_file
                        .into_iter()
                        .chain(info.sources.iter().map(|source| source.contents));
                    for hash in hashes.filter(|hash| is_new(*hash)) {
                        append(self.blob_frame(hash)?);
                    }
                    append(EncodedFrame::debug_info(info));
                }
            }
            append(EncodedFrame::mapped_file(&MappedFile {
                key: renumbered(file.key),
                ..file.clone()
            }));
        }
        for image in run.images.values() {
            let key = renumbered(image.start.key);
            append(EncodedFrame::image_start(&ImageStart { key, ..image.start.clone() }));
            for chunk in &image.chunks {
                let mut body = Vec::new();
                let branches =
                    chunk.branches.map(|part| self.copy_part(part, &mut body)).transpose()?;
                let events = self.copy_part(chunk.events, &mut body)?;
                let summary = crate::ChunkSummary { key, ..chunk.summary.clone() };
                let label = ChunkLabel { summary, branches, events };
                append(
                    EncodedFrame::labelled(kind::CHUNK, &label)
                        .map(|frame| EncodedFrame { body, ..frame }),
                );
            }
            append(EncodedFrame::image_end(&ImageEnd { key, ending: image.ending }));
        }
        if let Some(end) = &run.end {
            append(EncodedFrame::run_end(&RunEnd { run: id, ..end.clone() }));
        }
        Ok(())
    }

    fn blob_frame(&self, hash: BlobHash) -> Result<io::Result<EncodedFrame>, Error> {
        let mut body = Vec::new();
        let contents = self.copy_part(self.blob_part(hash)?, &mut body)?;
        Ok(EncodedFrame::labelled(kind::BLOB, &BlobLabel { hash, contents })
            .map(|frame| EncodedFrame { body, ..frame }))
    }

    fn copy_part(&self, part: FramePart, body: &mut Vec<u8>) -> Result<FramePart, Error> {
        let offset = body.len() as u64;
        let name = || format!("the part at byte {}", part.offset);
        body.extend_from_slice(part.stored(self.bytes(), &name)?);
        Ok(FramePart { offset, ..part })
    }
}
