//! Code decoded into blocks, each once, and linked by index so that following a branch needs no
//! search.
//!
//! A node stands for an address and lasts for ever, so links never go stale. When the code at the
//! address changes, the node is decoded again into a new block. A block never changes.

use std::collections::BTreeMap;
use std::ops::Range;

use iced_x86::{Code as Opcode, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};
use rustc_hash::FxHashMap;
use ttd_trace_format::{Address, CodeVersion, Effect, Span};

use super::code::MappedCode;
use crate::recording::{Error, MappedBinaries, Recording};

/// A block ends at the first instruction boundary this far from its start.
const LONG_BLOCK: u64 = 512;
const LONGEST_INSTRUCTION: u64 = 15;
const LONGEST_BLOCK: u64 = LONG_BLOCK + LONGEST_INSTRUCTION;

/// Blocks are numbered densely from 0, so a vector can hold what a client knows about each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockId(pub u32);

/// Instructions that follow each other in memory and run one after the other. Blocks may overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub start: Address,
    /// The start of the last instruction.
    pub last: Address,
    pub end: Address,
    pub exit: BlockExit,
}

/// What the last instruction of a block is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockExit {
    /// No branch: the block is long, or an event came.
    Onward,
    Conditional,
    Jump,
    Call,
    IndirectJump,
    IndirectCall,
    Return,
    /// One that only an event gets past: a system call, a trap, or no instruction at all.
    Event,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlowNodeId(u32);

impl FlowNodeId {
    pub const NONE: Self = Self(u32::MAX);

    pub fn number(self) -> u32 {
        self.0
    }
}

#[derive(Clone, Copy)]
pub struct FlowNode {
    pub start: Address,
    pub last: Address,
    pub block: BlockId,
    /// The next instruction, and the target of a direct branch.
    pub next: [FlowNodeId; 2],
    pub exit: BlockExit,
    /// Whether the target is at or below the branch.
    pub goes_back: bool,
    is_decoded: bool,
}

impl FlowNode {
    fn undecoded(start: Address) -> Self {
        let (block, next, exit) = (BlockId(0), [FlowNodeId::NONE; 2], BlockExit::Event);
        Self { start, last: start, block, next, exit, goes_back: false, is_decoded: false }
    }

    pub fn ticks(&self) -> bool {
        match self.exit {
            BlockExit::Onward => false,
            BlockExit::Jump | BlockExit::Call => self.goes_back,
            _ => true,
        }
    }
}

#[derive(Clone)]
pub struct FlowGraph {
    code: MappedCode,
    nodes: Vec<FlowNode>,
    /// By node, once asked for.
    function_starts: Vec<Option<Address>>,
    by_address: BTreeMap<Address, FlowNodeId>,
    blocks: Vec<Block>,
    /// The first parts of blocks that events have cut. See [`Self::part_of`].
    parts: FxHashMap<(BlockId, Address, bool), BlockId>,
    /// How many decoded nodes have been forgotten, because their code changed.
    pub forgotten: u64,
}

impl FlowGraph {
    pub fn new(recording: &Recording) -> Self {
        let (nodes, function_starts, by_address, blocks, parts) = Default::default();
        let code = MappedCode::new(recording);
        Self { code, nodes, function_starts, by_address, blocks, parts, forgotten: 0 }
    }

    pub fn layout(&self) -> &MappedBinaries {
        &self.code.layout
    }

    #[inline]
    pub fn block(&self, id: BlockId) -> &Block {
        &self.blocks[id.0 as usize]
    }

    #[inline]
    pub fn node(&self, id: FlowNodeId) -> &FlowNode {
        &self.nodes[id.0 as usize]
    }

    pub fn node_at(&mut self, address: Address) -> FlowNodeId {
        *self.by_address.entry(address).or_insert_with(|| {
            self.nodes.push(FlowNode::undecoded(address));
            self.function_starts.push(None);
            FlowNodeId(self.nodes.len() as u32 - 1)
        })
    }

    #[inline(always)]
    pub fn decoded(&mut self, id: FlowNodeId) -> Result<FlowNode, Error> {
        if !self.node(id).is_decoded {
            self.decode(id)?;
        }
        Ok(*self.node(id))
    }

    #[cold]
    fn decode(&mut self, id: FlowNodeId) -> Result<(), Error> {
        let start = self.node(id).start;
        let bytes = self.code.read(start, LONGEST_BLOCK)?;
        let mut decoder = Decoder::with_ip(64, &bytes, start.0, DecoderOptions::NONE);
        let mut instruction = decoder.decode();
        while exit_of(&instruction) == BlockExit::Onward && (decoder.position() as u64) < LONG_BLOCK
        {
            decoder.decode_out(&mut instruction);
        }
        let (last, exit) = (Address(instruction.ip()), exit_of(&instruction));
        let end = last + instruction.len().max(1) as u64;
        let target = Address(instruction.near_branch_target());
        let mut next = [FlowNodeId::NONE; 2];
        if matches!(
            exit,
            BlockExit::Onward | BlockExit::Conditional | BlockExit::Call | BlockExit::IndirectCall
        ) {
            next[0] = self.node_at(end);
        }
        if matches!(exit, BlockExit::Conditional | BlockExit::Jump | BlockExit::Call) {
            next[1] = self.node_at(target);
        }
        // Code that wraps round the top of memory would go back without a tick.
        let exit = if end > start { exit } else { BlockExit::Event };
        let block = self.add(Block { start, last, end, exit });
        self.nodes[id.0 as usize] = FlowNode {
            start,
            last,
            block,
            next,
            exit,
            goes_back: target <= last,
            is_decoded: true,
        };
        Ok(())
    }

    fn add(&mut self, block: Block) -> BlockId {
        self.blocks.push(block);
        BlockId(self.blocks.len() as u32 - 1)
    }

    /// A node's block as far as the instruction at `pc`, with it or without it. `None` if the
    /// block has no instruction there, or nothing would be left.
    pub fn part_of(
        &mut self,
        id: FlowNodeId,
        pc: Address,
        inclusive: bool,
    ) -> Result<Option<BlockId>, Error> {
        let FlowNode { start, last, block, exit, .. } = self.decoded(id)?;
        if inclusive && pc == last && exit == BlockExit::Event {
            return Ok(Some(block));
        }
        if let Some(part) = self.parts.get(&(block, pc, inclusive)) {
            return Ok(Some(*part));
        }
        let bytes = self.code.read(start, LONGEST_BLOCK)?;
        let mut instructions =
            Decoder::with_ip(64, &bytes, start.0, DecoderOptions::NONE).into_iter();
        let final_one = instructions.find(|instruction| match inclusive {
            true => instruction.ip() == pc.0,
            false => instruction.next_ip() == pc.0,
        });
        let Some(final_one) = final_one.filter(|_| pc <= last) else { return Ok(None) };
        let (last, end) = (Address(final_one.ip()), Address(final_one.next_ip()));
        let part = self.add(Block { start, last, end, exit: BlockExit::Onward });
        self.parts.insert((block, pc, inclusive), part);
        Ok(Some(part))
    }

    /// Where the function around a node begins. For unknown code, the node's own address.
    #[inline]
    pub fn function_start(&mut self, id: FlowNodeId) -> Result<Address, Error> {
        if let Some(start) = self.function_starts[id.0 as usize] {
            return Ok(start);
        }
        let start = self.function_around(self.node(id).start)?.start;
        self.function_starts[id.0 as usize] = Some(start);
        Ok(start)
    }

    /// Empty for unknown code and for linker stubs, which make no calls.
    pub fn function_around(&self, address: Address) -> Result<Range<Address>, Error> {
        let function = self.layout().binary_at(address)?.and_then(|loaded| {
            let linked = Some(loaded.to_file(address));
            let linked = linked.filter(|&linked| !loaded.binary.is_linker_stub(linked))?;
            let function = loaded.binary.function_around(linked)?;
            Some(loaded.to_runtime(function.start)..loaded.to_runtime(function.end))
        });
        Ok(function.unwrap_or(address..address))
    }

    pub fn apply(&mut self, effect: &Effect<'_>) {
        self.code.apply(effect).for_each(|span| self.forget(span));
    }

    pub fn overlay(&mut self, version: CodeVersion) {
        let span = self.code.overlay(version);
        self.forget(span);
    }

    fn forget(&mut self, changed: Span) {
        let earliest = Address(changed.start.0.saturating_sub(LONGEST_BLOCK));
        for (&start, id) in self.by_address.range(earliest..changed.end()) {
            let node = &mut self.nodes[id.0 as usize];
            // An instruction that could not be decoded may have lacked only its last bytes.
            if node.last + LONGEST_INSTRUCTION > changed.start {
                self.forgotten += u64::from(node.is_decoded);
                *node = FlowNode::undecoded(start);
                self.function_starts[id.0 as usize] = None;
            }
        }
    }
}

fn exit_of(instruction: &Instruction) -> BlockExit {
    match instruction.code() {
        Opcode::Jmp_rel8_64 | Opcode::Jmp_rel32_64 => BlockExit::Jump,
        Opcode::Call_rel32_64 => BlockExit::Call,
        Opcode::Jmp_rm64 => BlockExit::IndirectJump,
        Opcode::Call_rm64 => BlockExit::IndirectCall,
        _ if instruction.mnemonic() == Mnemonic::Ret => BlockExit::Return,
        _ if matches!(instruction.mnemonic(), Mnemonic::Xabort | Mnemonic::Xend) => {
            BlockExit::Onward
        }
        _ => match instruction.flow_control() {
            FlowControl::Next => BlockExit::Onward,
            FlowControl::ConditionalBranch => BlockExit::Conditional,
            _ => BlockExit::Event,
        },
    }
}
