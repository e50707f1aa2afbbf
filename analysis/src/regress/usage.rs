//! Which of the program's own code a run executed, and which of its functions called which. A call
//! by way of a library, such as that of a comparator, counts as the nearest own caller's.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_replayer::flow::{Block, Flow, FlowStep};
use ttd_replayer::recording::MappedBinaries;
use ttd_symbols::{FileAddress, LoadBias};
use ttd_trace_format::{BlobHash, ThreadId};

use crate::Error;
use crate::code::program::RunProgram;
use crate::runs::progress::Progress;
use crate::runs::scope::RunScope;

const TICKS_BETWEEN_REPORTS: u64 = 1 << 16;

/// One compiled function, where one run had it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instance {
    pub binary: BlobHash,
    pub bias: u64,
    pub entry: FileAddress,
}

impl Instance {
    pub fn load_bias(self) -> LoadBias {
        LoadBias(self.bias)
    }
}

/// A block that ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlockRange {
    pub first: FileAddress,
    pub last: FileAddress,
}

#[derive(Default)]
pub struct FunctionUsage {
    pub functions: BTreeMap<Instance, BTreeSet<BlockRange>>,
    /// Callers and callees.
    pub calls: FxHashSet<(Instance, Instance)>,
    pub length: u64,
}

impl FunctionUsage {
    pub fn of(scope: &RunScope, program: &RunProgram, progress: &Progress) -> Result<Self, Error> {
        let mut flow = Flow::open(&scope.recording, scope.focus)?;
        let (start, mut usage) = (flow.position().tick, Self::default());
        let mut finder =
            FunctionFinder { program, instances: Vec::new(), indexes: FxHashMap::default() };
        let mut owners: Vec<Option<Option<u32>>> = Vec::new();
        let mut calls: FxHashSet<(u32, u32)> = FxHashSet::default();
        // By depth: the own function that runs there, or else the nearest that called it.
        let (mut stack, mut thread): (Vec<Option<u32>>, _) = (Vec::new(), flow.thread());
        let mut other_stacks: FxHashMap<ThreadId, _> = FxHashMap::default();
        loop {
            let depth = flow.stack().len();
            match flow.step()? {
                None => break,
                Some(FlowStep::Event) if flow.thread() == thread => {}
                Some(FlowStep::Event) => {
                    let resumed = other_stacks.remove(&flow.thread()).unwrap_or_default();
                    other_stacks.insert(thread, std::mem::replace(&mut stack, resumed));
                    thread = flow.thread();
                }
                Some(FlowStep::Block { id, tick, .. }) => {
                    let index = id.0 as usize;
                    owners.resize(owners.len().max(index + 1), None);
                    let owner = match owners[index] {
                        Some(owner) => owner,
                        None => *owners[index].insert(finder.owner(
                            flow.layout(),
                            flow.block(id),
                            &mut usage,
                        )?),
                    };
                    stack.resize(depth + 1, stack.last().copied().flatten());
                    if owner.is_some() && stack[depth] != owner {
                        calls.extend(std::mem::replace(&mut stack[depth], owner).zip(owner));
                    }
                    if tick - start >= usage.length + TICKS_BETWEEN_REPORTS {
                        progress.advance(
                            tick - start - std::mem::replace(&mut usage.length, tick - start),
                        )?;
                    }
                }
            }
        }
        usage.length = flow.position().tick - start;
        let instance = |index: u32| finder.instances[index as usize];
        usage.calls = calls.into_iter().map(|(from, to)| (instance(from), instance(to))).collect();
        Ok(usage)
    }
}

struct FunctionFinder<'a> {
    program: &'a RunProgram,
    instances: Vec<Instance>,
    /// By symbol. `None` for a library's function.
    indexes: FxHashMap<Instance, Option<u32>>,
}

impl FunctionFinder<'_> {
    fn owner(
        &mut self,
        layout: &MappedBinaries,
        block: &Block,
        usage: &mut FunctionUsage,
    ) -> Result<Option<u32>, Error> {
        let Some((own, loaded)) = self.program.binary_at(layout, block.start)? else {
            return Ok(None);
        };
        let (first, last) = (loaded.to_file(block.start), loaded.to_file(block.last));
        let module = own.binary.portable_module().filter(|_| own.lines().is_some());
        let Some((module, symbol)) = module.and_then(|it| Some((it, it.symbol_at(first)?))) else {
            return Ok(None);
        };
        let key =
            Instance { binary: own.binary.hash(), bias: loaded.bias.0, entry: symbol.address };
        let index = *self.indexes.entry(key).or_insert_with(|| {
            // Cold code has a symbol of its own.
            let entry = module.function_at(first).map_or(symbol.address, |it| it.entry);
            own.is_own_function(entry).then(|| {
                self.instances.push(Instance { entry, ..key });
                self.instances.len() as u32 - 1
            })
        });
        if let Some(index) = index {
            usage
                .functions
                .entry(self.instances[index as usize])
                .or_default()
                .insert(BlockRange { first, last });
        }
        Ok(index)
    }
}
