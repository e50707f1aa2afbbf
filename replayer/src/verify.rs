//! Replays a whole run from its start, checking it, and gives back what it wrote.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use ttd_trace_format::{ImageId, Origin, Run, Stream, Tick};

use crate::ReplayError;
use crate::recording::Recording;
use crate::worker::{Output, Request, Worker, Workshop};

/// Each try finds the worker's own memory in the program's way with a small chance.
const TRIES: usize = 8;

/// Replays every image of a run, or those in `only`. `write` gets their output in its true order.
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
    let needed =
        wanted.iter().flat_map(|&image| run.lineage(image)).map(|image| image.id()).collect();
    let mut replay = Replay {
        run,
        wanted,
        needed,
        order: Order { write, next: 0, waiting: BTreeMap::new(), written: 0, skip: 0 },
    };
    let workshop = Workshop::new(recording.clone());
    let mut result = Ok(());
    for _ in 0..TRIES {
        result = Worker::start(&workshop).and_then(|mut first| replay.all(&mut first));
        if !matches!(result, Err(ReplayError::Collision(_))) {
            break;
        }
        replay.order.start_again();
    }
    let flushed = replay.order.flush(u64::MAX).map_err(ReplayError::Output);
    result.and(flushed)
}

struct Replay<'a> {
    run: &'a Run,
    wanted: BTreeSet<ImageId>,
    /// The wanted images, and those that they were forked from.
    needed: BTreeSet<ImageId>,
    order: Order<'a>,
}

impl Replay<'_> {
    fn all(&mut self, first: &mut Worker) -> Result<(), ReplayError> {
        let mut forks: BTreeMap<ImageId, Vec<(Tick, ImageId)>> = BTreeMap::new();
        let mut executed = Vec::new();
        for &id in &self.needed {
            match self.run.images[&id].start.origin {
                // A trace that was cut may have a child and lack the moment of its making.
                Origin::Fork(creator)
                    if self
                        .run
                        .images
                        .get(&creator.image)
                        .is_some_and(|parent| parent.end_tick() >= creator.tick) =>
                {
                    forks.entry(creator.image).or_default().push((creator.tick, id));
                }
                Origin::Fork(_) => {}
                Origin::Root | Origin::Exec(_) => executed.push(id),
            }
        }
        for root in executed {
            // Depth first, so that only the ancestors of one image wait at a time.
            let mut stack = vec![(
                root,
                first.fork_into(root)?,
                forks.remove(&root).unwrap_or_default().into_iter(),
            )];
            while let Some((image, worker, children)) = stack.last_mut() {
                let (is_wanted, next) = (self.wanted.contains(image), children.next());
                if let Some(limit) =
                    next.map(|(tick, _)| tick).or(is_wanted.then_some(Tick(u64::MAX)))
                {
                    let mut add = |output| self.order.add(output);
                    worker.run(limit, if is_wanted { Some(&mut add) } else { None })?;
                }
                match next {
                    Some((_, child)) => {
                        let mut copy = worker.fork()?;
                        copy.ask(&Request::Follow(child))?;
                        stack.push((
                            child,
                            copy,
                            forks.remove(&child).unwrap_or_default().into_iter(),
                        ));
                    }
                    None => drop(stack.pop()),
                }
            }
        }
        Ok(())
    }
}

/// Puts the outputs of images that are replayed one after another back in order.
struct Order<'a> {
    write: &'a mut dyn FnMut(Stream, &[u8]) -> io::Result<()>,
    /// The number of the next output. More pieces of the one before may still come.
    next: u64,
    waiting: BTreeMap<u64, Vec<Output>>,
    written: u64,
    /// Pieces that an earlier try wrote already.
    skip: u64,
}

impl Order<'_> {
    fn add(&mut self, output: Output) -> io::Result<()> {
        let order = output.order;
        self.waiting.entry(order).or_default().push(output);
        // A later output waits until the next piece shows that this one is whole.
        self.flush_while(|first, next| first <= next && first <= order)
    }

    fn flush(&mut self, up_to: u64) -> io::Result<()> {
        self.flush_while(|first, _| first <= up_to)
    }

    fn flush_while(&mut self, is_due: impl Fn(u64, u64) -> bool) -> io::Result<()> {
        while let Some(entry) =
            self.waiting.first_entry().filter(|entry| is_due(*entry.key(), self.next))
        {
            self.next = entry.key().saturating_add(1);
            for output in entry.remove() {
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
    }
}
