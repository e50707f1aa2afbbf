//! Which machine code of the program's own binaries one image executed, and when.

use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use ttd_replayer::flow::{Block, BlockExit, Flow, FlowStep, Sequences, Transfer};
use ttd_replayer::recording::LoadedBinary;
use ttd_trace_format::{Address, Position, Tick};

use crate::Error;
use crate::code::program::RunProgram;
use crate::runs::progress::Progress;
use crate::runs::scope::RunScope;

/// Once a sample has this many executions, every second is dropped.
const LARGEST_SAMPLE: usize = 32;
const STEPS_BETWEEN_CHECKS: u32 = 1 << 20;
/// A sequence of blocks is taken step by step so many times. After that it is only counted, but for
/// a few times while that count doubles, which the samples are drawn from.
const PASSES_BY_STEPS: u64 = 256;
/// This bounds the memory for counted sequences, at about 50 MB.
const MOST_COUNTED_STEPS: usize = 1 << 21;

pub struct ExecutedBlock {
    pub block: Block,
    /// An index into [`ExecutedCode::binaries`].
    pub binary: usize,
    pub first: Tick,
    pub last: Tick,
    pub count: u64,
    branch: Option<usize>,
}

/// The times that a branch went one way.
#[derive(Default)]
pub struct Executions {
    pub count: u64,
    pub last: Tick,
    /// Where it led.
    pub next: Address,
    /// All of them if they are few, and otherwise an even spread that begins with the first.
    pub sample: Vec<Tick>,
    skipped_bits: u32,
}

impl Executions {
    /// `tick` is that of the last of them.
    fn add(&mut self, times: u64, tick: Tick, next: Address) {
        let is_latest = tick >= self.last;
        if is_latest && self.count >= (self.sample.len() as u64) << self.skipped_bits {
            if self.sample.len() == LARGEST_SAMPLE {
                self.sample = self.sample.iter().copied().step_by(2).collect();
                self.skipped_bits += 1;
            }
            self.sample.push(tick);
        }
        (self.count, self.last, self.next) = (self.count + times, self.last.max(tick), next);
    }
}

/// A block of the program's own code ran.
#[derive(Clone, Copy)]
struct OwnStep {
    /// An index into [`ExecutedCode::blocks`].
    block: u32,
    is_taken: bool,
    tick: Tick,
    next: Address,
}

#[derive(Default)]
struct CountedSequence {
    /// Their ticks count from its start.
    steps: Vec<OwnStep>,
    passes: u64,
    /// The passes that have not been added to its blocks, and where the latest began.
    uncounted: u64,
    last_start: Tick,
}

struct Walk<'a> {
    program: &'a RunProgram,
    flow: Flow,
    code: ExecutedCode,
    /// By block id: its index in `code`, or `Some(None)` for a library's.
    indexes: Vec<Option<Option<u32>>>,
}

impl Walk<'_> {
    /// `None` at the end, and `Some(None)` for an event or a library's block.
    #[inline(always)]
    fn step(&mut self) -> Result<Option<Option<OwnStep>>, Error> {
        let Some(step) = self.flow.step()? else { return Ok(None) };
        let FlowStep::Block { id, tick, then } = step else { return Ok(Some(None)) };
        self.indexes.resize(self.indexes.len().max(id.0 as usize + 1), None);
        let index = match &mut self.indexes[id.0 as usize] {
            Some(index) => *index,
            unseen => {
                let block = *self.flow.block(id);
                let own = self.program.binary_at(self.flow.layout(), block.start)?;
                *unseen.insert(own.map(|(_, loaded)| self.code.add(block, loaded, tick) as u32))
            }
        };
        let (is_taken, next) = (then == Transfer::Taken, self.flow.position().pc);
        let step = index.map(|block| OwnStep { block, is_taken, tick, next });
        step.iter().for_each(|step| self.code.count(*step, 1));
        Ok(Some(step))
    }

    fn run(&mut self, progress: &Progress) -> Result<(), Error> {
        let (mut sequences, mut counted) = (Sequences::default(), Vec::<CountedSequence>::new());
        let (mut turns, mut kept_steps) = (0u32, 0);
        loop {
            turns = turns.wrapping_add(1);
            if turns.is_multiple_of(STEPS_BETWEEN_CHECKS) {
                progress.advance(0)?;
            }
            let found = sequences.find(&mut self.flow);
            let has_room = kept_steps < MOST_COUNTED_STEPS;
            let Some(id) = found.filter(|id| has_room || sequences[*id].note > 0) else {
                match self.step()? {
                    Some(_) => continue,
                    None => break,
                }
            };
            if sequences[id].note == 0 {
                counted.push(CountedSequence::default());
                (sequences[id].note, kept_steps) = (counted.len() as u32, kept_steps + 2);
            }
            let (sequence, start) =
                (&mut counted[sequences[id].note as usize - 1], self.flow.tick());
            sequence.passes += 1;
            let may_wait = sequence.uncounted < sequence.passes / LARGEST_SAMPLE as u64;
            if sequence.passes > PASSES_BY_STEPS && may_wait {
                (sequence.uncounted, sequence.last_start) = (sequence.uncounted + 1, start);
                sequences.pass(id, &mut self.flow);
                continue;
            }
            self.code.count_passes(sequence);
            for _ in 0..sequences[id].steps {
                let step = self.step()?.flatten().filter(|_| sequence.passes == PASSES_BY_STEPS);
                sequence.steps.extend(step.map(|it| OwnStep { tick: Tick(it.tick - start), ..it }));
                kept_steps += usize::from(step.is_some());
            }
        }
        counted.sort_by_key(|sequence| sequence.last_start);
        counted.iter_mut().for_each(|sequence| self.code.count_passes(sequence));
        Ok(())
    }
}

pub struct ExecutedCode {
    /// In the order in which they first ran.
    pub blocks: Vec<ExecutedBlock>,
    pub binaries: Vec<LoadedBinary>,
    /// For each conditional branch, when it was not taken and when it was.
    branches: Vec<[Executions; 2]>,
    branch_indexes: FxHashMap<Address, usize>,
    /// How often each indirect jump, such as a `switch` makes, led to each place.
    pub dispatches: FxHashMap<(Address, Address), u64>,
    first_ticks: RangeMap<Address, Tick>,
    /// The start of the first tick in which any of it ran.
    pub start: Position,
    pub end: Tick,
}

impl ExecutedCode {
    /// Of the scope's focus.
    pub fn of(scope: &RunScope, program: &RunProgram, progress: &Progress) -> Result<Self, Error> {
        let (blocks, binaries, branches, branch_indexes, dispatches, first_ticks, start, end) =
            Default::default();
        let code = Self {
            blocks,
            binaries,
            branches,
            branch_indexes,
            dispatches,
            first_ticks,
            start,
            end,
        };
        let flow = Flow::open(&scope.recording, scope.focus)?;
        let mut walk = Walk { program, flow, code, indexes: Vec::new() };
        walk.run(progress)?;
        let Walk { mut code, flow, .. } = walk;
        for ExecutedBlock { block, first, .. } in code.blocks.iter().rev() {
            if block.start < block.end {
                code.first_ticks.insert(block.start..block.end, *first);
            }
        }
        code.end = flow.position().tick;
        let tick = code.blocks.first().map_or(code.end, |block| block.first);
        code.start = Position { image: scope.focus, tick, pc: Address(0) };
        Ok(code)
    }

    #[inline]
    fn count(&mut self, OwnStep { block, is_taken, tick, next }: OwnStep, times: u64) {
        let block = &mut self.blocks[block as usize];
        (block.last, block.count) = (block.last.max(tick), block.count + times);
        if let Some(branch) = block.branch {
            self.branches[branch][usize::from(is_taken)].add(times, tick, next);
        } else if block.block.exit == BlockExit::IndirectJump {
            *self.dispatches.entry((block.block.last, next)).or_default() += times;
        }
    }

    fn count_passes(&mut self, sequence: &mut CountedSequence) {
        let times = std::mem::take(&mut sequence.uncounted);
        for step in sequence.steps.iter().filter(|_| times > 0) {
            self.count(OwnStep { tick: sequence.last_start + step.tick.0, ..*step }, times);
        }
    }

    fn add(&mut self, block: Block, loaded: LoadedBinary, tick: Tick) -> usize {
        let known =
            self.binaries.iter().position(|it| (it.file, it.bias) == (loaded.file, loaded.bias));
        let binary = known.unwrap_or_else(|| {
            self.binaries.push(loaded);
            self.binaries.len() - 1
        });
        let branch = (block.exit == BlockExit::Conditional).then(|| {
            *self.branch_indexes.entry(block.last).or_insert_with(|| {
                self.branches.push(Default::default());
                self.branches.len() - 1
            })
        });
        self.blocks.push(ExecutedBlock {
            block,
            binary,
            first: tick,
            last: tick,
            count: 0,
            branch,
        });
        self.blocks.len() - 1
    }

    /// The start of the tick in which an instruction first ran.
    pub fn before_first(&self, address: Address) -> Option<Position> {
        Some(Position { tick: *self.first_ticks.get(&address)?, ..self.start })
    }

    /// When a conditional branch was not taken, and when it was.
    pub fn ways_of(&self, branch: Address) -> Option<&[Executions; 2]> {
        Some(&self.branches[*self.branch_indexes.get(&branch)?])
    }

    /// Whether an address means the same code in both, as far as both ran it.
    pub fn is_laid_out_like(&self, other: &Self) -> bool {
        self.binaries.iter().all(|ours| {
            let agrees = |theirs: &LoadedBinary| {
                (ours.binary.hash() == theirs.binary.hash()) == (ours.bias == theirs.bias)
            };
            other.binaries.iter().all(agrees)
        })
    }
}
