//! The tree of the paths seen so far, and which of its open forks to try next.
//!
//! As in the paper, a way that leads nearer to the goal weighs more. Each try at one place in the code
//! also adds to the distance of that place, so that no loop can starve the rest.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_analysis::fingerprint;
use ttd_trace_format::Address;

use crate::context::DecisionContext;
use crate::distance::Distances;
use crate::path::{Decision, DecisionKind};
use crate::solver::ConstrainedPath;
use crate::term::{InputVariable, Term};
use crate::{SearchJob, VariedInput};

/// In branches: for a decision with no known way to the goal, for each return on the way there, for one
/// in a library, for an address in place of a branch, and for a guess.
const FAR: u32 = 100;
const RETURN: u32 = 2;
const FOREIGN: u32 = 4;
const PIN: u32 = 8;
const GUESS: u32 = 2;
/// A try in a library counts as one more branch of distance, and so do this many in the program's own code.
const FOREIGN_TRY: u32 = 8;
/// The bytes that a guess at a longer stream adds.
const STRETCH: usize = 256;
const MOST_WIDENINGS: usize = 48;

/// One run's path.
pub struct ExploredPath {
    pub input: VariedInput,
    pub formula: ConstrainedPath,
    /// For each decision after the rules.
    pub contexts: Vec<DecisionContext>,
}

#[derive(Clone)]
pub enum FrontierTask {
    /// Change a decision, by its index in the formula, to none of the values that its fork has had.
    Fork { route: Arc<ExploredPath>, index: usize, key: u64, seen: Vec<u128> },
    /// Run this. Only an argument's other lengths are needed for a proof.
    Guess(VariedInput),
}

/// An instruction, the own call that led to it, and the value to get away from.
type ForkPoint = (Address, Option<Address>, u128);

#[derive(Default)]
struct Queue {
    /// What its tries have added to its distance.
    tiredness: u32,
    /// By distance, then the shortest input, then age.
    waiting: BinaryHeap<Reverse<(u32, usize, usize)>>,
}

pub struct Frontier<'a> {
    job: &'a SearchJob,
    distances: Distances,
    /// By the hash of the way there: the values that a decision has had.
    forks: FxHashMap<u64, Vec<u128>>,
    queues: BTreeMap<ForkPoint, Queue>,
    tasks: Vec<Option<FrontierTask>>,
    /// The lengths of the arguments that have been run, or are about to be.
    shapes: FxHashSet<Vec<usize>>,
    /// The guesses made so far, and how many were for the sake of each instruction.
    guesses: FxHashSet<VariedInput>,
    widenings: FxHashMap<Address, usize>,
    pub paths: u64,
}

impl<'a> Frontier<'a> {
    pub fn new(job: &'a SearchJob, distances: Distances) -> Self {
        let (forks, queues, tasks, shapes, guesses, widenings, paths) = Default::default();
        Self { job, distances, forks, queues, tasks, shapes, guesses, widenings, paths }
    }

    fn shape(&self, input: &VariedInput) -> Vec<usize> {
        Vec::from_iter(
            input
                .0
                .iter()
                .enumerate()
                .map(|(source, it)| if self.job.is_argument(source) { it.len() } else { 0 }),
        )
    }

    fn distance(&self, decision: &Decision, context: &DecisionContext) -> u32 {
        let (start, extra) = match decision.kind {
            DecisionKind::Goal | DecisionKind::Assumption => return 0,
            DecisionKind::Branch(Some(other)) => (other, 0),
            DecisionKind::Pin => (decision.position.pc, PIN),
            _ => (decision.position.pc, 0),
        };
        let ways = (0..).zip([&start].into_iter().chain(&context.calls));
        let nearest =
            ways.filter_map(|(depth, it)| Some(self.distances.from(*it)? + depth * RETURN)).min();
        nearest.unwrap_or(FAR).min(FAR) + extra + if context.is_own { 0 } else { FOREIGN }
    }

    fn push(&mut self, place: ForkPoint, distance: u32, size: usize, task: FrontierTask) {
        self.queues.entry(place).or_default().waiting.push(Reverse((
            distance,
            size,
            self.tasks.len(),
        )));
        self.tasks.push(Some(task));
    }

    /// Puts a fork in its queue. Returns its distance, and whether its place is a new one of the program's own.
    pub fn offer(&mut self, route: &Arc<ExploredPath>, index: usize, key: u64) -> (u32, bool) {
        let (decision, context) =
            (&route.formula.path.decisions[index], &route.contexts[index - route.formula.rules]);
        let value = if let DecisionKind::Branch(_) = decision.kind {
            route.formula.path.value_of(decision)
        } else {
            0
        };
        let place = (decision.position.pc, context.site.as_ref().map(|it| it.address), value);
        let (distance, is_new) =
            (self.distance(decision, context), context.is_own && !self.queues.contains_key(&place));
        // A guess is only worth making if what it finds is tried soon.
        let size = if context.is_own && self.guesses.contains(&route.input) {
            0
        } else {
            route.input.size()
        };
        self.push(
            place,
            distance,
            size,
            FrontierTask::Fork { route: route.clone(), index, key, seen: Vec::new() },
        );
        (distance, is_new)
    }

    pub fn absorb(&mut self, route: ExploredPath) {
        let (route, job) = (Arc::new(route), self.job);
        let (path, shape) = (&route.formula.path, self.shape(&route.input));
        let (mut way, mut nearest, mut novelties) = (fingerprint(&shape), FAR, Vec::new());
        for (index, decision) in path.decisions.iter().enumerate().skip(route.formula.rules) {
            let (key, value) = (fingerprint((way, decision.position.pc)), path.value_of(decision));
            way = fingerprint((key, value));
            let seen = self.forks.entry(key).or_default();
            let is_first = seen.is_empty();
            seen.extend((!seen.contains(&value)).then_some(value));
            if is_first
                && decision.kind != DecisionKind::Status
                && (decision.kind, value) != (DecisionKind::Assumption, 1)
            {
                let (distance, is_new) = self.offer(&route, index, key);
                nearest = nearest.min(distance);
                novelties.extend(is_new.then_some(decision.term));
            }
        }
        // A guess may break an assumption, and then its path is none of those asked about.
        let breaks = |it: &Decision| it.kind == DecisionKind::Assumption && path.value_of(it) == 0;
        let is_new = self.forks.insert(way, Vec::new()).is_none();
        self.paths +=
            u64::from(is_new && !path.decisions.iter().skip(route.formula.rules).any(breaks));
        self.shapes.insert(shape);
        for (source, bytes) in route.input.0.iter().enumerate().filter(|it| job.is_argument(it.0)) {
            let lengths = [bytes.len() + 1, bytes.len().wrapping_sub(1)].into_iter();
            for length in lengths.filter(|it| (job.kept[source]..=job.longest[source]).contains(it))
            {
                let guess = route.input.resized(source, length);
                if self.shapes.insert(self.shape(&guess)) {
                    self.guess(nearest + guess.size().abs_diff(job.seed.size()) as u32, guess);
                }
            }
        }
        for term in novelties {
            let guess = self.stretched(&route, term).filter(|it| self.guesses.insert(it.clone()));
            guess.into_iter().for_each(|it| self.guess(nearest, it));
        }
    }

    fn guess(&mut self, distance: u32, input: VariedInput) {
        self.push(
            (Address(0), None, 0),
            distance + GUESS,
            input.size(),
            FrontierTask::Guess(input),
        );
    }

    /// The input up to the last byte of a stream that a term depends on, and then its last step again and
    /// again. A loop's counter is no term, so no solver would think of that.
    fn stretched(&self, route: &ExploredPath, term: Term) -> Option<VariedInput> {
        let InputVariable::Byte { source, index } = route.formula.variables_of(term).pop_last()?
        else {
            return None;
        };
        let (source, index) = (usize::from(source), index as usize);
        let rest = route.input.0[source].get(index..).filter(|_| !self.job.is_argument(source))?;
        let end = (index + 1 + rest.iter().position(|it| *it == b'\n').unwrap_or(0))
            .max(self.job.kept[source]);
        Some(
            route
                .input
                .resized(source, end)
                .resized(source, self.job.longest[source].min(end + STRETCH)),
        )
    }

    /// For a test of numbers that no digits in their place can pass: tries each with one more digit, and
    /// with a sign.
    pub fn widen(&mut self, route: &ExploredPath, index: usize) {
        let (decision, context) =
            (&route.formula.path.decisions[index], &route.contexts[index - route.formula.rules]);
        let byte = |it| {
            if let InputVariable::Byte { source, index } = it {
                Some((usize::from(source), index as usize))
            } else {
                None
            }
        };
        let mut bytes =
            Vec::from_iter(route.formula.variables_of(decision.term).into_iter().filter_map(byte));
        bytes.retain(|&(source, at)| {
            context.is_own && route.input.0[source].get(at).is_some_and(u8::is_ascii_hexdigit)
        });
        for number in bytes.chunk_by(|a, b| (a.0, a.1 + 1) == *b) {
            let ((source, first), (_, last)) = (number[0], number[number.len() - 1]);
            let text = &route.input.0[source];
            let is_signed = first > 0 && text[first - 1] == b'-';
            for (at, added) in
                [(last + 1, text[last]), (first, b'-')].into_iter().take(2 - usize::from(is_signed))
            {
                let mut guess = route.input.clone();
                guess.0[source].insert(at, added);
                let tries = self.widenings.entry(decision.position.pc).or_default();
                let fits = at >= self.job.kept[source] && text.len() < self.job.longest[source];
                if fits && *tries < MOST_WIDENINGS && self.guesses.insert(guess.clone()) {
                    *tries += 1;
                    let distance = self.distance(decision, context);
                    self.push(
                        (decision.position.pc, None, 0),
                        distance,
                        guess.size(),
                        FrontierTask::Guess(guess),
                    );
                }
            }
        }
    }

    /// Whether no run has been absorbed yet.
    pub fn is_empty(&self) -> bool {
        self.forks.is_empty()
    }

    /// How many values a fork has had.
    pub fn width(&self, key: u64) -> usize {
        self.forks.get(&key).map_or(0, Vec::len)
    }

    pub fn next(&mut self) -> Option<FrontierTask> {
        loop {
            let costed = self.queues.values_mut().filter_map(|it| {
                Some((
                    it.waiting
                        .peek()
                        .map(|Reverse(top)| (top.0 * FOREIGN_TRY + it.tiredness, top.1, top.2))?,
                    it,
                ))
            });
            let (_, queue) = costed.min_by_key(|it| it.0)?;
            let mut task = self.tasks[queue.waiting.pop()?.0.2].take()?;
            if let FrontierTask::Fork { route, index, key, seen } = &mut task {
                seen.clone_from(self.forks.get(key)?);
                let term = route.formula.path.decisions[*index].term;
                if seen.len() == 2 && route.formula.path.nodes[term.0 as usize].bits == 1 {
                    continue;
                }
            }
            let is_foreign = matches!(&task, FrontierTask::Fork { route, index, .. } if !route.contexts[index - route.formula.rules].is_own);
            queue.tiredness += if is_foreign { FOREIGN_TRY } else { 1 };
            return Some(task);
        }
    }
}
