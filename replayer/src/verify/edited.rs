//! Replays parts of a run again and again, each time with other edits to its input.
//!
//! Translating is most of a short replay. So a worker that has replayed a program unedited is kept,
//! and each edited replay runs in a fork of it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use ttd_trace_format::{ImageId, Origin, Run, Span, Tick};

use crate::ReplayError;
use crate::machine::{Amended, Amendment, Check, Digests, Edit, Failure, Wanted};
use crate::recording::Recording;
use crate::worker::{Output, Reply, Request, Worker, WorkerPool, out_of_turn, with_retries};

pub const MOST_OUTPUT: usize = 64 << 20;
/// How many workers are kept for the sake of their translations.
const MOST_KEPT: usize = 6;
/// An image's first stop comes after so many ticks, and the gaps double up to the longest.
const FIRST_GAP: u64 = 1 << 22;
const LONGEST_GAP: u64 = 1 << 28;
/// The most that one request holds, in bytes of edits or in checks.
const REQUEST_BYTES: usize = 4 << 20;
const REQUEST_CHECKS: usize = 1 << 16;

/// A stretch of one image, after which the digests are compared.
#[derive(Clone, Copy, Debug)]
pub struct ReplayRange {
    pub image: ImageId,
    pub from: Tick,
    pub to: Tick,
}

/// For each image that began with `execve`, the legs that replay it and its forks, depth first.
/// `ends` has the images to replay, and how far.
pub fn routes(run: &Run, ends: &BTreeMap<ImageId, Tick>) -> Vec<Vec<ReplayRange>> {
    let (mut roots, mut forks) = (Vec::new(), BTreeMap::<_, VecDeque<_>>::new());
    for &id in ends.keys() {
        match run.images[&id].start.origin {
            Origin::Root | Origin::Exec(_) => roots.push(id),
            // A trace that was cut may have a child and lack the moment of its making.
            Origin::Fork(creator) if ends.get(&creator.image) >= Some(&creator.tick) => {
                forks.entry(creator.image).or_default().push_back((creator.tick, id));
            }
            Origin::Fork(_) => {}
        }
    }
    let route = |root| {
        let (mut ranges, mut stack) = (Vec::new(), vec![(root, Tick(0))]);
        while let Some((image, from)) = stack.pop() {
            let children = forks.entry(image).or_default();
            let gap = (from - run.images[&image].first_tick()).clamp(FIRST_GAP, LONGEST_GAP);
            let child = children.pop_front_if(|(tick, _)| *tick <= from + gap);
            let to = child.map_or(ends[&image].min(from + gap), |(tick, _)| tick.max(from));
            ranges.push(ReplayRange { image, from, to });
            stack.extend((child.is_some() || to < ends[&image]).then_some((image, to)));
            stack.extend(child.map(|(tick, child)| (child, tick)));
        }
        ranges
    };
    roots.into_iter().map(route).collect()
}

/// One replay of a route, or of its first legs.
pub struct EditedReplay<'a> {
    pub ranges: &'a [ReplayRange],
    /// Those of an image.
    pub edits: &'a dyn Fn(ImageId) -> Vec<Edit>,
    pub checks: &'a BTreeMap<ImageId, Vec<Check>>,
    pub wanted: Wanted,
    /// Whether to go on after the leg with this index.
    pub accepts: &'a dyn Fn(usize, &Digests) -> bool,
}

#[derive(Default)]
pub struct EditedOutcome {
    /// After each leg that was replayed to its end.
    pub digests: Vec<Digests>,
    /// What must change in the record, in order of time.
    pub amendments: BTreeMap<ImageId, Vec<Amendment>>,
    /// Its first [`MOST_OUTPUT`] bytes, in the order of the legs.
    pub output: Vec<u8>,
    /// Set if the next leg did not take the recorded path.
    pub divergence: Option<Failure>,
}

pub struct EditedReplayer {
    worker_pool: Arc<WorkerPool>,
    /// It begins no image, and the others are its forks.
    blank: Option<Worker>,
    /// Each has replayed the program at that path, and is ready to replay it again.
    kept: VecDeque<(Vec<u8>, Worker)>,
    /// The program that was last replayed with no translations ready.
    last_untranslated: Option<Vec<u8>>,
}

impl EditedReplayer {
    pub fn new(recording: Recording) -> Self {
        let worker_pool = WorkerPool::new(recording);
        Self { worker_pool, blank: None, kept: VecDeque::new(), last_untranslated: None }
    }

    /// A divergence is an error here.
    pub fn unedited(
        &mut self,
        ranges: &[ReplayRange],
        checks: &BTreeMap<ImageId, Vec<Check>>,
        wanted: Wanted,
    ) -> Result<EditedOutcome, ReplayError> {
        let (edits, accepts) = (&|_| Vec::new(), &|_, _: &_| true);
        let replay = EditedReplay { ranges, edits, checks, wanted, accepts };
        let program = self.program(ranges);
        self.retrying(|this| {
            let place = this.kept.iter().position(|(known, _)| *known == program);
            let mut worker = match place.and_then(|place| this.kept.remove(place)) {
                Some((_, worker)) => worker,
                None => this.blank()?.fork()?,
            };
            let mut outcome = EditedOutcome::default();
            follow(&mut worker, &replay, &mut outcome)?;
            if let Some(failure) = outcome.divergence {
                return Err(worker.explain(failure));
            }
            worker.ask(&Request::Renew)?;
            this.kept.push_front((program.clone(), worker));
            this.kept.truncate(MOST_KEPT);
            Ok(outcome)
        })
    }

    /// It stops at a divergence, or after the first leg that is not accepted.
    pub fn edited(&mut self, replay: &EditedReplay<'_>) -> Result<EditedOutcome, ReplayError> {
        let program = self.program(replay.ranges);
        if self.kept.iter().all(|(known, _)| *known != program)
            && self.last_untranslated.replace(program.clone()).as_ref() == Some(&program)
        {
            self.unedited(replay.ranges, &BTreeMap::new(), Wanted::Nothing)?;
        }
        self.retrying(|this| {
            let mut worker = match this.kept.iter_mut().find(|(known, _)| *known == program) {
                Some((_, kept)) => kept.fork()?,
                None => this.blank()?.fork()?,
            };
            let mut outcome = EditedOutcome::default();
            match follow(&mut worker, replay, &mut outcome) {
                // An edited length or address can make the program write over the worker's memory.
                Err(ReplayError::Worker(what)) => {
                    this.end_workers();
                    outcome.divergence = Some(Failure::System(what));
                }
                result => result?,
            }
            Ok(outcome)
        })
    }

    /// Says where an edited replay left the path, which takes another replay.
    pub fn explain(&mut self, divergence: Failure) -> ReplayError {
        self.blank().map_or_else(|error| error, |blank| blank.explain(divergence))
    }

    /// What each span holds, unedited, just before the clock passes its tick. The ticks must rise.
    pub fn read(
        &mut self,
        image: ImageId,
        spans: &[(Tick, Span)],
    ) -> Result<Vec<Vec<u8>>, ReplayError> {
        self.retrying(|this| {
            let mut worker = this.blank()?.fork_into(image)?;
            let read = |&(tick, span): &(Tick, Span)| {
                worker.run(tick, None)?;
                match worker.ask(&Request::Read(span))? {
                    Reply::Bytes(bytes) => Ok(bytes),
                    _ => Err(out_of_turn()),
                }
            };
            spans.iter().map(read).collect()
        })
    }

    fn program(&self, ranges: &[ReplayRange]) -> Vec<u8> {
        let images = &self.worker_pool.recording.run().images;
        ranges.first().map(|range| images[&range.image].start.program.clone()).unwrap_or_default()
    }

    fn blank(&mut self) -> Result<&mut Worker, ReplayError> {
        let blank = self.blank.take().map_or_else(|| Worker::start(&self.worker_pool), Ok)?;
        Ok(self.blank.insert(blank))
    }

    fn end_workers(&mut self) {
        self.kept.clear();
        self.blank = None;
    }

    /// Forks have their memory where the first worker had, so another try needs a new one.
    fn retrying<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T, ReplayError>,
    ) -> Result<T, ReplayError> {
        with_retries(|| attempt(self).inspect_err(|_| self.end_workers()))
    }
}

fn follow(
    root: &mut Worker,
    replay: &EditedReplay<'_>,
    outcome: &mut EditedOutcome,
) -> Result<(), ReplayError> {
    let Some(first) = replay.ranges.first() else { return Ok(()) };
    root.ask(&Request::Begin(first.image))?;
    send_edits(root, replay, first.image)?;
    // The images on the way from the root to the present one.
    let mut forks: Vec<(ImageId, Worker)> = Vec::new();
    for (index, range) in replay.ranges.iter().enumerate() {
        match forks.iter().position(|(image, _)| *image == range.image) {
            Some(place) => forks.truncate(place + 1),
            None if range.image == first.image => forks.clear(),
            None => {
                let mut child = forks.last_mut().map_or(&mut *root, |fork| &mut fork.1).fork()?;
                child.ask(&Request::Follow(range.image))?;
                send_edits(&mut child, replay, range.image)?;
                forks.push((range.image, child));
            }
        }
        let worker = forks.last_mut().map_or(&mut *root, |fork| &mut fork.1);
        let request = Request::Amend { limit: range.to, wanted: replay.wanted };
        let mut pass_on = |Output { bytes, .. }| {
            let room = MOST_OUTPUT - outcome.output.len();
            outcome.output.extend_from_slice(&bytes[..bytes.len().min(room)]);
            Ok(())
        };
        let so_far = outcome.amendments.entry(range.image).or_default();
        let reached = |list: &[Amendment]| list.last().map(|last| last.tick());
        let digests = loop {
            match worker.exchange(&request, None, &mut pass_on)? {
                Reply::Amended(Amended::Partly(found))
                    if reached(&found) > reached(so_far) && reached(&found) <= Some(range.to) =>
                {
                    so_far.extend(found)
                }
                Reply::Amended(Amended::Wholly(found, digests)) => {
                    so_far.extend(found);
                    break digests;
                }
                Reply::Amended(Amended::Diverged(failure)) => {
                    outcome.divergence = Some(failure);
                    return Ok(());
                }
                _ => return Err(out_of_turn()),
            }
        };
        outcome.digests.push(digests);
        if !(replay.accepts)(index, &digests) {
            break;
        }
    }
    Ok(())
}

fn send_edits(
    worker: &mut Worker,
    replay: &EditedReplay<'_>,
    image: ImageId,
) -> Result<(), ReplayError> {
    let (mut batch, mut size) = (Vec::new(), 0);
    for Edit { part, offset, bytes } in (replay.edits)(image) {
        for (offset, piece) in (offset..).step_by(REQUEST_BYTES).zip(bytes.chunks(REQUEST_BYTES)) {
            if size > REQUEST_BYTES {
                worker.ask(&Request::Edit(std::mem::take(&mut batch), Vec::new()))?;
                size = 0;
            }
            size += piece.len() + size_of::<Edit>();
            batch.push(Edit { part, offset, bytes: piece.to_vec() });
        }
    }
    // This one is sent even if it is empty, since it also drops the checks of a fork's parent.
    worker.ask(&Request::Edit(batch, Vec::new()))?;
    for checks in replay.checks.get(&image).into_iter().flat_map(|all| all.chunks(REQUEST_CHECKS)) {
        worker.ask(&Request::Edit(Vec::new(), checks.to_vec()))?;
    }
    Ok(())
}
