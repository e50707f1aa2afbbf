//! Which machine code of the program's own binaries one image executed, and when.

use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use ttd_replayer::flow::{Block, BlockExit, Flow, FlowStep, Transfer};
use ttd_replayer::recording::LoadedBinary;
use ttd_trace_format::{Address, Position, Tick};

use crate::Error;
use crate::code::program::RunProgram;
use crate::runs::progress::Progress;
use crate::runs::scope::RunScope;

/// Once a sample has this many executions, every second is dropped.
const LARGEST_SAMPLE: usize = 32;
const STEPS_BETWEEN_CHECKS: u32 = 1 << 20;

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
    fn add(&mut self, tick: Tick, next: Address) {
        if self.count.trailing_zeros() >= self.skipped_bits {
            if self.sample.len() == LARGEST_SAMPLE {
                self.sample = self.sample.iter().copied().step_by(2).collect();
                self.skipped_bits += 1;
            }
            self.sample.push(tick);
        }
        (self.count, self.last, self.next) = (self.count + 1, tick, next);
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
        const UNSEEN: usize = usize::MAX;
        const FOREIGN: usize = UNSEEN - 1;
        let mut flow = Flow::open(&scope.recording, scope.focus)?;
        let (blocks, binaries, branches, branch_indexes, dispatches, first_ticks, start, end) =
            Default::default();
        let mut code = Self {
            blocks,
            binaries,
            branches,
            branch_indexes,
            dispatches,
            first_ticks,
            start,
            end,
        };
        let (mut indexes, mut steps) = (Vec::new(), 0u32);
        while let Some(step) = flow.step()? {
            let FlowStep::Block { id, tick, then } = step else { continue };
            indexes.resize(indexes.len().max(id.0 as usize + 1), UNSEEN);
            let index = &mut indexes[id.0 as usize];
            if *index == UNSEEN {
                let block = *flow.block(id);
                let own = program.binary_at(flow.layout(), block.start)?;
                *index = own.map_or(FOREIGN, |(_, loaded)| code.add(block, loaded, tick));
            }
            if let Some(block) = code.blocks.get_mut(*index) {
                (block.last, block.count) = (tick, block.count + 1);
                if let Some(branch) = block.branch {
                    code.branches[branch][usize::from(then == Transfer::Taken)]
                        .add(tick, flow.position().pc);
                } else if block.block.exit == BlockExit::IndirectJump {
                    *code.dispatches.entry((block.block.last, flow.position().pc)).or_default() +=
                        1;
                }
            }
            steps += 1;
            if steps == STEPS_BETWEEN_CHECKS {
                steps = 0;
                progress.advance(0)?;
            }
        }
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
