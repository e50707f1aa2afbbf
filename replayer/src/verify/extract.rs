//! Takes bytes out of a run's memory at many moments, in one replay of all its processes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use ttd_trace_format::{Address, ImageId, PAGE_SIZE, Span, Tick};

use super::traversal::Traversal;
use crate::ReplayError;
use crate::recording::Recording;
use crate::session::{ProgressCallback, ReplayProgress};
use crate::worker::{
    BufferPart, Footprint, LONGEST_READ, Reply, Request, Worker, WorkerPool, WrittenBuffer,
    out_of_turn, with_retries,
};

/// In one request.
const MOST_PARTS: usize = 4096;

/// Memory that is wanted as it is just before the event at `tick`.
#[derive(Clone, Debug)]
pub struct Extract {
    pub image: ImageId,
    pub tick: Tick,
    pub wanted: WantedBytes,
}

#[derive(Clone, Debug)]
pub enum WantedBytes {
    Buffer {
        buffer: WrittenBuffer,
        length: u64,
    },
    /// At least the pages of these spans that were stored to since the image's last extract of
    /// this kind. Stores are noticed from its first on, or from that of the image it is a fork of.
    Stores(Vec<Span>),
}

/// One stretch of the memory that the extract with this index asked for.
#[derive(Clone, Copy, Debug)]
pub struct Extracted {
    pub index: usize,
    pub span: Span,
    /// What `keep` returned for its bytes.
    pub kept_at: u64,
}

type KeepBytes<'a> = &'a mut dyn FnMut(&[u8]) -> io::Result<u64>;

/// Hands the bytes to `keep`, which says where it put them. The extracts of each image must be in
/// order of time. The results are in the order of the extracts.
pub fn extract(
    recording: &Recording,
    extracts: &[Extract],
    on_progress: ProgressCallback,
    keep: KeepBytes<'_>,
) -> Result<Vec<Extracted>, ReplayError> {
    if extracts.is_empty() {
        return Ok(Vec::new());
    }
    let mut by_image: BTreeMap<ImageId, Vec<usize>> = BTreeMap::new();
    for (index, extract) in extracts.iter().enumerate() {
        by_image.entry(extract.image).or_default().push(index);
    }
    let images: BTreeSet<ImageId> = by_image.keys().copied().collect();
    let worker_pool = WorkerPool::new(recording.clone());
    worker_pool.listener.replace(Some(on_progress));
    with_retries(|| {
        let mut pending: BTreeMap<_, _> =
            by_image.iter().map(|(&image, indexes)| (image, indexes.iter().peekable())).collect();
        let mut extractor = Extractor {
            worker_pool: &worker_pool,
            keep: &mut *keep,
            batch: Vec::new(),
            batch_bytes: 0,
            found: Vec::new(),
        };
        Traversal::new(&worker_pool, &images, false)?.go(&mut |worker, image, limit| {
            let is_due = |index: &&usize| extracts[**index].tick <= limit;
            while let Some(&index) = pending.get_mut(&image).and_then(|it| it.next_if(is_due)) {
                extractor.add(worker, index, &extracts[index])?;
            }
            extractor.flush(worker)?;
            match limit {
                Tick(u64::MAX) => worker.ask(&Request::Summarise(false)).map(drop),
                fork => worker.run(fork, None).map(drop),
            }
        })?;
        extractor.found.sort_by_key(|it| it.index);
        Ok(extractor.found)
    })
}

struct Extractor<'a> {
    worker_pool: &'a WorkerPool,
    keep: KeepBytes<'a>,
    /// Not yet asked for, each with the index of its extract.
    batch: Vec<(usize, BufferPart)>,
    batch_bytes: u64,
    found: Vec<Extracted>,
}

impl Extractor<'_> {
    fn add(&mut self, worker: &mut Worker, index: usize, it: &Extract) -> Result<(), ReplayError> {
        let spans = match &it.wanted {
            &WantedBytes::Buffer { buffer, length } => {
                return self.add_buffer(worker, index, it.tick, buffer, length);
            }
            WantedBytes::Stores(spans) => spans,
        };
        self.flush(worker)?;
        worker.run(it.tick, None)?;
        let Reply::Footprint(footprint) = worker.ask(&Request::TakeFootprint)? else {
            return Err(out_of_turn());
        };
        worker.ask(&Request::Summarise(true))?;
        let mut stored = Vec::new();
        spans.iter().for_each(|&span| find_stored_pages(&footprint, span, &mut stored));
        stored.into_iter().try_for_each(|span| {
            self.add_buffer(worker, index, it.tick, WrittenBuffer::At(span.start), span.length)
        })
    }

    fn add_buffer(
        &mut self,
        worker: &mut Worker,
        index: usize,
        tick: Tick,
        buffer: WrittenBuffer,
        length: u64,
    ) -> Result<(), ReplayError> {
        for start in (0..length).step_by(LONGEST_READ as usize) {
            let range = start..length.min(start.saturating_add(LONGEST_READ));
            self.batch_bytes += range.end - range.start;
            self.batch.push((index, BufferPart { tick, buffer, range }));
            if self.batch_bytes >= LONGEST_READ || self.batch.len() >= MOST_PARTS {
                self.flush(worker)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, worker: &mut Worker) -> Result<(), ReplayError> {
        if self.worker_pool.listener.report(ReplayProgress::new(0, 1)).is_break() {
            return Err(ReplayError::Abandoned);
        }
        let (indexes, parts): (Vec<usize>, Vec<BufferPart>) = self.batch.drain(..).unzip();
        if parts.is_empty() {
            return Ok(());
        }
        let Reply::Gathered { places, bytes } = worker.ask(&Request::Gather(parts))? else {
            return Err(out_of_turn());
        };
        let total = places.iter().flatten().try_fold(0u64, |sum, it| sum.checked_add(it.length));
        let expected = std::mem::take(&mut self.batch_bytes);
        if places.len() != indexes.len() || [total, Some(bytes.len() as u64)] != [Some(expected); 2]
        {
            return Err(out_of_turn());
        }
        let mut kept_at = (self.keep)(&bytes).map_err(ReplayError::Output)?;
        for (index, spans) in indexes.into_iter().zip(places) {
            for span in spans {
                self.found.push(Extracted { index, span, kept_at });
                kept_at += span.length;
            }
        }
        Ok(())
    }
}

/// By halving, so that a huge mapping costs little where it was not touched.
fn find_stored_pages(footprint: &Footprint, span: Span, found: &mut Vec<Span>) {
    if span.is_empty() || !footprint.stored_through_pointer(span) {
        return;
    }
    let middle = Address(span.start.0 + span.length / 2).page_end();
    if span.length > PAGE_SIZE && middle < span.end() {
        find_stored_pages(footprint, Span::between(span.start, middle), found);
        return find_stored_pages(footprint, Span::between(middle, span.end()), found);
    }
    match found.last_mut() {
        Some(last) if last.end() == span.start => last.length += span.length,
        _ => found.push(span),
    }
}
