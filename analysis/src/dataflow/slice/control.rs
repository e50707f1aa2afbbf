//! Which branches of a function decide whether each part of it runs.
//!
//! A branch governs the code that one of its ways must reach and another may avoid. A way that can
//! only end the program or throw avoids nothing: otherwise all that follows an assertion or a
//! bounds check would depend on it.

use std::rc::Rc;

use iced_x86::{Instruction, Mnemonic, Register};
use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashSet;
use ttd_replayer::transcript::{InstructionFlow, flow_of};
use ttd_trace_format::Address;

use super::function::SlicedFunction;

/// Where a call or a jump goes, as far as the code says.
#[derive(Clone, Copy)]
pub enum JumpTarget {
    At(Address),
    /// Wherever the pointer at this address leads.
    Through(Address),
}

pub struct ControllingBranches {
    /// For each basic block by its start, the addresses of the branches.
    blocks: Vec<(Address, Rc<[Address]>)>,
}

#[derive(Default)]
struct BasicBlock {
    start: Address,
    last: Address,
    successors: Vec<usize>,
    returns: bool,
    is_switch: bool,
    is_padding: bool,
}

impl ControllingBranches {
    /// `is_dead_end` says whether what is called or jumped to never comes back.
    pub fn of(function: &SlicedFunction, is_dead_end: &mut dyn FnMut(JumpTarget) -> bool) -> Self {
        let blocks = basic_blocks(function, is_dead_end);
        let exit = NodeIndex::new(blocks.len());
        let dominators = simple_fast(&reversed_graph(&blocks), exit);
        let after = |index: usize| dominators.immediate_dominator(NodeIndex::new(index));
        let mut branches = vec![Vec::new(); blocks.len()];
        for (index, block) in blocks.iter().enumerate().filter(|(_, one)| one.successors.len() > 1)
        {
            for &successor in &block.successors {
                let way =
                    std::iter::successors(Some(NodeIndex::new(successor)), |at| after(at.index()));
                for governed in way.take_while(|&at| at != exit && Some(at) != after(index)) {
                    let known: &mut Vec<Address> = &mut branches[governed.index()];
                    if known.last() == Some(&block.last) {
                        break;
                    }
                    known.push(block.last);
                }
            }
        }
        let mut distinct: FxHashSet<Rc<[Address]>> = FxHashSet::default();
        let shared = branches.into_iter().map(|branches| {
            let branches = distinct.get(&branches[..]).cloned().unwrap_or_else(|| branches.into());
            distinct.insert(branches.clone());
            branches
        });
        Self { blocks: blocks.iter().map(|block| block.start).zip(shared).collect() }
    }

    /// Equal sets are one allocation.
    pub fn at(&self, address: Address) -> Option<&Rc<[Address]>> {
        let after = self.blocks.partition_point(|(start, _)| *start <= address);
        self.blocks[..after].last().map(|(_, branches)| branches)
    }
}

/// How an instruction passes control on.
#[derive(Default)]
struct Exits {
    target: Option<Address>,
    falls_through: bool,
    returns: bool,
    is_switch: bool,
}

fn exits_of(
    function: &SlicedFunction,
    instruction: &Instruction,
    loaded: Option<(Register, JumpTarget)>,
    is_dead_end: &mut dyn FnMut(JumpTarget) -> bool,
) -> Exits {
    let pointer =
        instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address());
    let in_register = loaded.filter(|(register, _)| *register == instruction.op0_register());
    let indirect = pointer.map(|pointer| JumpTarget::Through(Address(pointer)));
    let indirect = indirect.or(in_register.map(|(_, destination)| destination));
    let mut exits = Exits::default();
    match flow_of(instruction) {
        flow @ (InstructionFlow::Jump(target)
        | InstructionFlow::Conditional(target)
        | InstructionFlow::Counted(target)) => {
            exits.falls_through = !matches!(flow, InstructionFlow::Jump(_));
            exits.target = Some(target).filter(|&target| function.code.contains(target));
            exits.returns = exits.target.is_none() && !is_dead_end(JumpTarget::At(target));
        }
        InstructionFlow::Call(target) => exits.falls_through = !is_dead_end(JumpTarget::At(target)),
        InstructionFlow::IndirectCall => exits.falls_through = !indirect.is_some_and(is_dead_end),
        InstructionFlow::IndirectJump => {
            (exits.returns, exits.is_switch) = (true, pointer.is_none())
        }
        InstructionFlow::Return => exits.returns = true,
        InstructionFlow::Trap | InstructionFlow::Illegal => {}
        _ => exits.falls_through = !matches!(instruction.mnemonic(), Mnemonic::Ud2 | Mnemonic::Hlt),
    }
    exits
}

fn basic_blocks(
    function: &SlicedFunction,
    is_dead_end: &mut dyn FnMut(JumpTarget) -> bool,
) -> Vec<BasicBlock> {
    let mut loaded = None;
    let mut listing = Vec::new();
    for instruction in function.instructions() {
        listing.push((instruction, exits_of(function, &instruction, loaded, is_dead_end)));
        // Unoptimised Rust calls through a register that it has only just set.
        let address = Address(instruction.ip_rel_memory_address());
        loaded = match (instruction.is_ip_rel_memory_operand(), instruction.mnemonic()) {
            (true, Mnemonic::Mov) => {
                Some((instruction.op0_register(), JumpTarget::Through(address)))
            }
            (true, Mnemonic::Lea) if instruction.op0_register() == Register::RAX => {
                Some((Register::RAX, JumpTarget::At(address)))
            }
            _ if flow_of(&instruction) == InstructionFlow::Straight => loaded
                .filter(|(register, _)| *register != instruction.op0_register().full_register()),
            _ => None,
        };
    }
    let targets: FxHashSet<Address> =
        listing.iter().filter_map(|(_, exits)| exits.target).collect();
    let is_padding = |one: &Instruction| matches!(one.mnemonic(), Mnemonic::Nop | Mnemonic::Int3);
    let runs_on = |(before, exits): &(Instruction, Exits), (next, _): &(Instruction, Exits)| {
        exits.falls_through
            && exits.target.is_none()
            && !exits.returns
            && !targets.contains(&Address(next.ip()))
            && is_padding(before) == is_padding(next)
    };
    let runs: Vec<&[(Instruction, Exits)]> = listing.chunk_by(runs_on).collect();
    let index_of =
        |address: Address| runs.binary_search_by_key(&address.0, |run| run[0].0.ip()).ok();
    let block = |run: &&[(Instruction, Exits)]| {
        let ((first, _), (last, exits)) = (&run[0], &run[run.len() - 1]);
        let next = exits.falls_through.then(|| Address(last.next_ip()));
        BasicBlock {
            start: Address(first.ip()),
            last: Address(last.ip()),
            successors: exits.target.into_iter().chain(next).filter_map(index_of).collect(),
            returns: exits.returns,
            is_switch: exits.is_switch,
            is_padding: is_padding(first),
        }
    };
    let mut blocks: Vec<BasicBlock> = runs.iter().map(block).collect();
    add_cases(&mut blocks);
    blocks
}

/// A jump through a table may go to any block that nothing else leads to.
fn add_cases(blocks: &mut [BasicBlock]) {
    let mut is_reached = vec![false; blocks.len()];
    for (index, block) in blocks.iter().enumerate() {
        if index == 0 || is_reached[index] || !block.is_padding {
            block.successors.iter().for_each(|&successor| is_reached[successor] = true);
        }
    }
    let is_case = |&index: &usize| !is_reached[index] && !blocks[index].is_padding;
    let cases: Vec<usize> = (1..blocks.len()).filter(is_case).collect();
    for block in blocks.iter_mut().filter(|block| block.is_switch && !cases.is_empty()) {
        (block.successors, block.returns) = (cases.clone(), false);
    }
}

/// With one more node for the exit, which every block can reach.
fn reversed_graph(blocks: &[BasicBlock]) -> DiGraph<(), ()> {
    let mut predecessors = vec![Vec::new(); blocks.len()];
    for (index, block) in blocks.iter().enumerate() {
        block.successors.iter().for_each(|&successor| predecessors[successor].push(index));
    }
    let spread = |from: usize, marks: &mut Vec<bool>| {
        let mut pending = vec![from];
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut marks[index], true) {
                pending.extend(&predecessors[index]);
            }
        }
    };
    let mut exits: Vec<usize> = (0..blocks.len()).filter(|&index| blocks[index].returns).collect();
    let mut can_return = vec![false; blocks.len()];
    exits.iter().for_each(|&index| spread(index, &mut can_return));
    // Dead ends, and then one block of each loop that has no way out.
    let mut can_leave = can_return.clone();
    let dead_ends = (0..blocks.len()).filter(|&index| blocks[index].successors.is_empty());
    for index in dead_ends.chain((0..blocks.len()).rev()) {
        if !can_leave[index] {
            exits.push(index);
            spread(index, &mut can_leave);
        }
    }
    let ways = blocks.iter().enumerate().flat_map(|(index, block)| {
        let counts = |&&successor: &&usize| can_return[successor] || !can_return[index];
        block.successors.iter().filter(counts).map(|&next| (next, index)).collect::<Vec<_>>()
    });
    let edges = ways.chain(exits.into_iter().map(|index| (blocks.len(), index)));
    let mut graph = DiGraph::from_edges(edges.map(|(from, to)| (from as u32, to as u32)));
    if blocks.is_empty() {
        graph.add_node(());
    }
    graph
}
