//! Takes workers through the images of a run. The start of an image that began with `execve` is a *root*,
//! which needs nothing before it, so several threads can share the work. So is a stored state.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use ttd_trace_format::{ImageId, Origin, Run, Tick};

use crate::ReplayError;
use crate::worker::{Request, Worker, WorkerPool};

/// How many workers a thread keeps for the sake of their translations.
const MOST_VETERANS: usize = 6;

/// Runs a worker, which is in that image, until its clock would pass the tick.
type Advance<'a> = &'a mut dyn FnMut(&mut Worker, ImageId, Tick) -> Result<(), ReplayError>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Root {
    image: ImageId,
    state: Option<usize>,
}

pub struct Traversal<'a> {
    run: &'a Run,
    uses_states: bool,
    wanted: &'a BTreeSet<ImageId>,
    forks: BTreeMap<ImageId, Vec<(Tick, ImageId)>>,
    /// The last root of each program.
    last_roots: BTreeMap<&'a [u8], Root>,
    /// It begins no image, and the others are its forks.
    blank: Mutex<Worker>,
    roots_left: Mutex<VecDeque<Root>>,
    /// The threads that have a root, in the order of those.
    visitors: Mutex<VecDeque<ThreadId>>,
    /// By root.
    failures: Mutex<BTreeMap<Root, ReplayError>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Traversal<'a> {
    /// Of the `wanted` images to their ends, and those that they were forked from as far as needed.
    /// If it `uses_states`, each is a root, and is checked against the replay from the root before.
    pub fn new(
        worker_pool: &'a Arc<WorkerPool>,
        wanted: &'a BTreeSet<ImageId>,
        uses_states: bool,
    ) -> Result<Self, ReplayError> {
        let run = worker_pool.recording.run();
        let needed: BTreeSet<ImageId> =
            wanted.iter().flat_map(|&image| run.lineage(image)).map(|image| image.id()).collect();
        let (mut forks, mut roots) = (BTreeMap::<_, Vec<_>>::new(), VecDeque::new());
        for id in needed {
            match run.images[&id].start.origin {
                // A trace that was cut may have a child and lack the moment of its making.
                Origin::Fork(creator) => {
                    if run
                        .images
                        .get(&creator.image)
                        .is_some_and(|it| it.end_tick() >= creator.tick)
                    {
                        forks.entry(creator.image).or_default().push((creator.tick, id));
                    }
                }
                Origin::Root | Origin::Exec(_) => roots.push_back(Root { image: id, state: None }),
            }
            let image = &run.images[&id];
            let states =
                (image.late_start.iter().len()..image.states().len()).filter(|_| uses_states);
            roots.extend(states.map(|state| Root { image: id, state: Some(state) }));
        }
        Ok(Self {
            run,
            uses_states,
            wanted,
            forks,
            last_roots: roots
                .iter()
                .map(|it| (&run.images[&it.image].start.program[..], *it))
                .collect(),
            blank: Worker::start(worker_pool)?.into(),
            roots_left: roots.into(),
            visitors: Mutex::default(),
            failures: Mutex::default(),
        })
    }

    pub fn wants(&self, image: ImageId) -> bool {
        self.wanted.contains(&image)
    }

    /// All of it, on this thread.
    pub fn go(&self, advance: Advance<'_>) -> Result<(), ReplayError> {
        self.take_turns(advance);
        self.result()
    }

    /// Takes roots until none is left, or one has failed.
    pub fn take_turns(&self, advance: Advance<'_>) {
        let mut veterans = VecDeque::new();
        while let Some(root) = self.next_root() {
            if let Err(error) = self.visit(root, &mut veterans, advance) {
                lock(&self.roots_left).clear();
                lock(&self.failures).insert(root, error);
            }
        }
    }

    fn next_root(&self) -> Option<Root> {
        let (mut visitors, own) = (lock(&self.visitors), thread::current().id());
        visitors.retain(|visitor| *visitor != own);
        lock(&self.roots_left).pop_front().inspect(|_| visitors.push_back(own))
    }

    /// Whether this thread has the earliest root that is not done.
    pub fn is_foremost(&self) -> bool {
        lock(&self.visitors).front() == Some(&thread::current().id())
    }

    /// The earliest root's failure, which is the one that a single thread would have met.
    pub fn result(&self) -> Result<(), ReplayError> {
        lock(&self.failures).pop_first().map_or(Ok(()), |(_, error)| Err(error))
    }

    pub fn abandon(&self) {
        lock(&self.blank).end_all();
    }

    /// The state at which a worker stops that begins here, if it does at one, and the forks on its way.
    fn leg_from(&self, root: Root) -> (Option<usize>, std::vec::IntoIter<(Tick, ImageId)>) {
        let image = &self.run.images[&root.image];
        let states = if self.uses_states { image.states() } else { &[] };
        let next = root.state.map_or(image.late_start.iter().len(), |state| state + 1);
        let tick_of = |state: Option<usize>| Some(states.get(state?)?.position.tick);
        let ticks =
            tick_of(root.state).unwrap_or(Tick(0))..tick_of(Some(next)).unwrap_or(Tick(u64::MAX));
        let forks = self.forks.get(&root.image).into_iter().flatten().copied();
        let forks = Vec::from_iter(forks.filter(|(tick, _)| ticks.contains(tick)));
        ((next < states.len()).then_some(next), forks.into_iter())
    }

    /// `veterans` have each replayed a program, and are ready to replay it again.
    fn visit(
        &self,
        root: Root,
        veterans: &mut VecDeque<(&'a [u8], Worker)>,
        advance: Advance<'_>,
    ) -> Result<(), ReplayError> {
        let (first_state, first_forks) = self.leg_from(root);
        if !self.wants(root.image) && first_forks.len() == 0 {
            return Ok(());
        }
        let program = &self.run.images[&root.image].start.program[..];
        let place = veterans.iter().position(|(known, _)| *known == program);
        let mut worker = match place.and_then(|place| veterans.remove(place)) {
            Some((_, veteran)) => veteran,
            None => lock(&self.blank).fork()?,
        };
        log::debug!("replaying image {} and its forks, from state {:?}", root.image, root.state);
        worker.ask(&match root.state {
            Some(state) => Request::BeginAtState { image: root.image, state },
            None => Request::Begin(root.image),
        })?;
        worker.ask(&Request::EndAtState(first_state))?;
        // Depth first, so that only the ancestors of one image wait at a time.
        let mut stack = vec![(root.image, worker, first_forks)];
        while let Some((image, mut worker, mut children)) = stack.pop() {
            if let Some((tick, child)) = children.next() {
                advance(&mut worker, image, tick)?;
                let mut copy = worker.fork()?;
                copy.ask(&Request::Follow(child))?;
                let (state, forks) = self.leg_from(Root { image: child, state: None });
                copy.ask(&Request::EndAtState(state))?;
                stack.extend([(image, worker, children), (child, copy, forks)]);
                continue;
            }
            if self.wants(image) {
                advance(&mut worker, image, Tick(u64::MAX))?;
            }
            if image == root.image && self.last_roots[program] != root {
                worker.ask(&Request::Renew)?;
                veterans.push_front((program, worker));
                veterans.truncate(MOST_VETERANS);
            }
        }
        Ok(())
    }
}
