//! Replays a whole run from its start, checking it, and gives back what it wrote.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use ttd_trace_format::{ImageId, Origin, Stream, Tick};

use crate::ReplayError;
use crate::machine::Amendment;
use crate::recording::Recording;
use crate::worker::{Output, Reply, Request, Worker, Workshop, out_of_turn, with_retries};

/// The most output that may wait for an earlier one of another process.
const MOST_WAITING: usize = 1 << 30;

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
    // A thread's write may be done long before it gets to log that.
    let is_in_order =
        (only.is_some() || run.processes() == 1) && run.threads() == run.processes() as u64;
    let (next, waiting, waiting_bytes, written, skip) = Default::default();
    let mut order = Order { write, is_in_order, next, waiting, waiting_bytes, written, skip };
    let workshop = Workshop::new(recording.clone());
    let result = with_retries(|| {
        order.start_again();
        traverse(&workshop, &wanted, &mut |worker, image, limit| {
            let mut add = |output| order.add(output);
            worker.run(limit, if wanted.contains(&image) { Some(&mut add) } else { None }).map(drop)
        })
    });
    let flushed = order.flush_while(|_, _| true).map_err(ReplayError::Output);
    result.and(flushed)
}

/// Replays a run whose inputs were changed on purpose, and finds what else in its record must change
/// with them, in order of time. It is still a divergence if the path is not the recorded one.
pub fn amendments(recording: &Recording) -> Result<BTreeMap<ImageId, Vec<Amendment>>, ReplayError> {
    let (images, workshop) = (&recording.run().images, Workshop::new(recording.clone()));
    with_retries(|| {
        let mut all: BTreeMap<ImageId, Vec<Amendment>> = BTreeMap::new();
        traverse(&workshop, &images.keys().copied().collect(), &mut |worker, image, limit| {
            loop {
                let Reply::Amendments { found, has_arrived } =
                    worker.ask(&Request::Amend(limit))?
                else {
                    return Err(out_of_turn());
                };
                let so_far = all.entry(image).or_default();
                let reached = |list: &[Amendment]| list.last().map(|last| last.tick());
                let is_onward = reached(&found) > reached(so_far)
                    && reached(&found) <= Some(images[&image].end_tick());
                so_far.extend(found);
                if has_arrived {
                    return Ok(());
                } else if !is_onward {
                    return Err(out_of_turn());
                }
            }
        })?;
        Ok(all)
    })
}

/// Runs a worker, which is in that image, until its clock would pass the tick.
type Advance<'a> = &'a mut dyn FnMut(&mut Worker, ImageId, Tick) -> Result<(), ReplayError>;

/// Takes the `wanted` images to their ends, and those that they were forked from as far as needed.
fn traverse(
    workshop: &Arc<Workshop>,
    wanted: &BTreeSet<ImageId>,
    advance: Advance<'_>,
) -> Result<(), ReplayError> {
    let run = workshop.recording.run();
    let needed: BTreeSet<ImageId> =
        wanted.iter().flat_map(|&image| run.lineage(image)).map(|image| image.id()).collect();
    let mut forks: BTreeMap<ImageId, Vec<(Tick, ImageId)>> = BTreeMap::new();
    let mut executed = Vec::new();
    for id in needed {
        match run.images[&id].start.origin {
            // A trace that was cut may have a child and lack the moment of its making.
            Origin::Fork(creator)
                if run
                    .images
                    .get(&creator.image)
                    .is_some_and(|it| it.end_tick() >= creator.tick) =>
            {
                forks.entry(creator.image).or_default().push((creator.tick, id));
            }
            Origin::Fork(_) => {}
            Origin::Root | Origin::Exec(_) => executed.push(id),
        }
    }
    let mut forks_of = |image| forks.remove(&image).unwrap_or_default().into_iter();
    let mut first = Worker::start(workshop)?;
    for root in executed {
        // Depth first, so that only the ancestors of one image wait at a time.
        let mut stack = vec![(root, first.fork_into(root)?, forks_of(root))];
        while let Some((image, worker, children)) = stack.last_mut() {
            let Some((tick, child)) = children.next() else {
                if wanted.contains(image) {
                    advance(worker, *image, Tick(u64::MAX))?;
                }
                stack.pop();
                continue;
            };
            advance(worker, *image, tick)?;
            let mut copy = worker.fork()?;
            copy.ask(&Request::Follow(child))?;
            stack.push((child, copy, forks_of(child)));
        }
    }
    Ok(())
}

/// Puts the outputs of images that are replayed one after another back in order.
struct Order<'a> {
    write: &'a mut dyn FnMut(Stream, &[u8]) -> io::Result<()>,
    /// One thread's outputs come in order, though those of other processes may leave gaps.
    is_in_order: bool,
    /// The number of the next output. More pieces of the one before may still come.
    next: u64,
    waiting: BTreeMap<u64, Vec<Output>>,
    waiting_bytes: usize,
    written: u64,
    /// Pieces that an earlier try wrote already.
    skip: u64,
}

impl Order<'_> {
    fn add(&mut self, output: Output) -> io::Result<()> {
        let order = output.order;
        self.waiting_bytes += output.bytes.len() + size_of::<Output>();
        if self.waiting_bytes > MOST_WAITING {
            return Err(io::Error::other(
                "over 1 GiB of it is waiting for another process's; replay one with --process",
            ));
        }
        self.waiting.entry(order).or_default().push(output);
        // A later output waits until the next piece shows that this one is whole.
        let is_in_order = self.is_in_order;
        self.flush_while(|first, next| is_in_order || first <= next && first <= order)
    }

    fn flush_while(&mut self, is_due: impl Fn(u64, u64) -> bool) -> io::Result<()> {
        while let Some(entry) =
            self.waiting.first_entry().filter(|entry| is_due(*entry.key(), self.next))
        {
            self.next = entry.key().saturating_add(1);
            for output in entry.remove() {
                self.waiting_bytes -= output.bytes.len() + size_of::<Output>();
                self.written += 1;
                if self.written > self.skip {
                    (self.write)(output.stream, &output.bytes)?;
                }
            }
        }
        Ok(())
    }

    fn start_again(&mut self) {
        (self.skip, self.written, self.next) = (self.skip.max(self.written), 0, 0);
        self.waiting.clear();
        self.waiting_bytes = 0;
    }
}
