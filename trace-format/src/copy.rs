//! Copies a run from one trace towards another, without recompressing it.

use std::io;

use crate::frame::{BlobLabel, ChunkLabel, kind};
use crate::part::FramePart;
use crate::{
    BlobHash, Chunk, CpuUse, DebugSupplements, EncodedFrame, Error, Expectation, Image, ImageEnd,
    ImageKey, ImageStart, LateStart, MappedFile, Packing, Run, RunEnd, RunName, RunStart, Trace,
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
        self.copy_start_and_files(run, id, &mut is_new, &mut append)?;
        if let Some(packing) = &run.packing {
            append(EncodedFrame::packing(&Packing { run: id, ..packing.clone() }));
        }
        for image in run.images.values() {
            let key = ImageKey { run: id, ..image.start.key };
            self.copy_image_start(image, key, &mut append)?;
            for state in image.states().iter().skip(image.late_start.iter().len()) {
                self.copy_state(state, key, &mut append)?;
            }
            for chunk in &image.chunks {
                append(self.chunk_frame(chunk, key)?);
            }
            append(EncodedFrame::image_end(&ImageEnd { key, ending: image.ending }));
        }
        for note in &run.notes {
            append(EncodedFrame::moment_note(&crate::MomentNote { run: id, ..note.clone() }));
        }
        if let Some(end) = &run.end {
            append(EncodedFrame::run_end(&RunEnd { run: id, ..end.clone() }));
        }
        Ok(())
    }

    /// What replay needs of an image before its chunks. For one that starts late, that is a state.
    pub fn copy_image_start(
        &self,
        image: &Image,
        key: ImageKey,
        mut append: impl FnMut(io::Result<EncodedFrame>),
    ) -> Result<(), Error> {
        append(EncodedFrame::image_start(&ImageStart { key, ..image.start.clone() }));
        let Some(late) = image.late_start.clone() else { return Ok(()) };
        append(EncodedFrame::late_start(&LateStart { key, ..late }));
        image.states().first().map_or(Ok(()), |first| self.copy_state(first, key, &mut append))
    }

    /// The part of [`Self::copy_run`] that does not depend on how the run went.
    pub fn copy_start_and_files(
        &self,
        run: &Run,
        id: u32,
        mut is_new: impl FnMut(BlobHash) -> bool,
        mut append: impl FnMut(io::Result<EncodedFrame>),
    ) -> Result<(), Error> {
        append(EncodedFrame::run_start(&RunStart { run: id, ..run.start.clone() }));
        for hash in run.cpu_use.reciprocals.into_iter().chain(run.expected_output) {
            if is_new(hash) {
                append(self.blob_frame(hash)?);
            }
        }
        append(EncodedFrame::cpu_use(&CpuUse { run: id, ..run.cpu_use.clone() }));
        if let Some(output) = run.expected_output {
            append(EncodedFrame::expectation(&Expectation { run: id, output }));
        }
        if let Some(name) = run.name.clone() {
            append(EncodedFrame::run_name(&RunName { run: id, name }));
        }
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
                let (binary, files) =
                    (file.contents, self.debug_supplements(file.contents).to_vec());
                for hash in files.iter().map(|it| it.contents).filter(|hash| is_new(*hash)) {
                    append(self.blob_frame(hash)?);
                }
                if !files.is_empty() {
                    append(EncodedFrame::debug_supplements(&DebugSupplements { binary, files }));
                }
            }
            let key = ImageKey { run: id, ..file.key };
            append(EncodedFrame::mapped_file(&MappedFile { key, ..file.clone() }));
        }
        Ok(())
    }

    /// A chunk as it is stored, for the image that `key` names.
    pub fn chunk_frame(
        &self,
        chunk: &Chunk,
        key: ImageKey,
    ) -> Result<io::Result<EncodedFrame>, Error> {
        let mut body = Vec::new();
        let branches = chunk.branches.map(|part| self.copy_part(part, &mut body)).transpose()?;
        let events = self.copy_part(chunk.events, &mut body)?;
        let summary = crate::ChunkSummary { key, ..chunk.summary.clone() };
        let label = ChunkLabel { summary, branches, events };
        Ok(EncodedFrame::labelled(kind::CHUNK, &label).map(|frame| EncodedFrame { body, ..frame }))
    }

    fn blob_frame(&self, hash: BlobHash) -> Result<io::Result<EncodedFrame>, Error> {
        let mut body = Vec::new();
        let contents = self.copy_part(self.blob_part(hash)?, &mut body)?;
        Ok(EncodedFrame::labelled(kind::BLOB, &BlobLabel { hash, contents })
            .map(|frame| EncodedFrame { body, ..frame }))
    }

    pub(crate) fn copy_part(
        &self,
        part: FramePart,
        body: &mut Vec<u8>,
    ) -> Result<FramePart, Error> {
        let offset = body.len() as u64;
        let name = || format!("the part at byte {}", part.offset);
        body.extend_from_slice(part.stored(self.bytes(), &name)?);
        Ok(FramePart { offset, ..part })
    }
}
