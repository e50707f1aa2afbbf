//! Replays a whole run from its start, checking it, and gives back what it wrote.

pub mod edited;
mod extract;
mod order;
mod traversal;

use std::collections::BTreeSet;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use ttd_trace_format::{ImageId, Stream};

pub use self::extract::{Extract, Extracted, WantedBytes, extract};
use self::order::OutputSorter;
use self::traversal::Traversal;
use crate::ReplayError;
use crate::recording::Recording;
use crate::worker::{Output, WorkerPool, with_retries};

/// The most images that are replayed at once.
const MOST_LANES: usize = 8;
/// A lane passes its output on once it has about this many bytes.
const BATCH_BYTES: usize = 64 << 10;

/// Replays every image of a run, or those in `only`, which must be of one process. `write` gets
/// their output in its true order.
pub fn replay(
    recording: &Recording,
    only: Option<&[ImageId]>,
    write: &mut dyn FnMut(Stream, &[u8]) -> io::Result<()>,
) -> Result<(), ReplayError> {
    let run = recording.run();
    let wanted: BTreeSet<ImageId> = only.map_or_else(
        || run.images.keys().copied().collect(),
        |only| only.iter().copied().collect(),
    );
    let is_one_process = only.is_some() || run.processes() == 1;
    // Output from several lanes is put in order by its numbers, which must then have no gap.
    let has_states = run.images.values().any(|image| !image.states().is_empty());
    let is_one_lane = is_one_process && (only.is_some() || run.starts_late() || !has_states);
    // A thread's write may be done long before it gets to log that.
    let mut order =
        OutputSorter::new(write, is_one_lane && run.threads() == run.processes() as u64);
    let worker_pool = WorkerPool::new(recording.clone());
    if only.is_none() {
        worker_pool.files.unpack_ahead();
    }
    let mut attempt = |lanes| {
        with_retries(|| {
            order.start_again();
            let traversal = Traversal::new(&worker_pool, &wanted, true)?;
            if lanes > 1 {
                return go_abreast(&traversal, lanes, &mut order);
            }
            traversal.go(&mut |worker, image, limit| {
                let mut add = |output| order.add(output);
                worker.run(limit, traversal.wants(image).then_some(&mut add)).map(drop)
            })
        })
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let lanes =
        if is_one_lane { 1 } else { cores.min(MOST_LANES).min(recording.room_for_copies()).max(1) };
    let result = match attempt(lanes) {
        // There may be memory for one image at a time.
        Err(ReplayError::Worker(_)) if lanes > 1 => {
            log::info!("restarting with one image at a time, and not {lanes}");
            attempt(1)
        }
        result => result,
    };
    result.and(order.finish().map_err(ReplayError::Output))
}

fn go_abreast(
    traversal: &Traversal<'_>,
    lanes: usize,
    order: &mut OutputSorter<'_>,
) -> Result<(), ReplayError> {
    let (sender, batches) = sync_channel(2 * lanes);
    let is_crowded = &AtomicBool::new(false);
    let written = std::thread::scope(|scope| {
        for sender in std::iter::repeat_n(sender, lanes) {
            let lane = std::thread::Builder::new().name("replay".into());
            lane.spawn_scoped(scope, move || go_in_lane(traversal, &sender, is_crowded))?;
        }
        let written = batches.into_iter().flatten().try_for_each(|output| {
            order.add(output).inspect(|()| is_crowded.store(order.is_crowded(), Relaxed))
        });
        written.inspect_err(|_| traversal.abandon()).map_err(ReplayError::Output)
    });
    written.and(traversal.result())
}

fn go_in_lane(
    traversal: &Traversal<'_>,
    sender: &SyncSender<Vec<Output>>,
    is_crowded: &AtomicBool,
) {
    let send = |batch| {
        // So hardly more output waits than if there were one lane.
        while is_crowded.load(Relaxed) && !traversal.is_foremost() {
            std::thread::sleep(Duration::from_millis(1));
        }
        sender.send(batch).map_err(io::Error::other)
    };
    traversal.take_turns(&mut |worker, image, limit| {
        let (mut batch, mut bytes) = (Vec::<Output>::new(), 0);
        let mut add = |output: Output| {
            if bytes >= BATCH_BYTES && batch.last().is_some_and(|last| last.order != output.order) {
                bytes = 0;
                send(std::mem::take(&mut batch))?;
            }
            bytes += output.bytes.len() + size_of::<Output>();
            batch.push(output);
            Ok(())
        };
        let result = worker.run(limit, traversal.wants(image).then_some(&mut add));
        if let Err(ReplayError::Worker(_)) = result {
            // It may have died in the middle of an output, which the next try gives whole.
            let last = batch.last().map(|last| last.order);
            batch.retain(|output| Some(output.order) != last);
        }
        if !batch.is_empty() {
            let _ = send(batch);
        }
        result.map(drop)
    });
}
