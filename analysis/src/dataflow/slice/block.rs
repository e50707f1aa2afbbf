//! A passage of a transcript, decoded once for all the times that it ran.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use iced_x86::{Decoder, DecoderOptions, Instruction, InstructionInfoFactory, Mnemonic, Register};
use ttd_replayer::transcript::{InstructionFlow, NoteLayout, Noted, Passage, flow_of};
use ttd_trace_format::{Address, Span};

use super::code::CodeOwner;
use super::function::SlicedFunction;
use super::scan::Scan;
use super::skipped_writes::SkippedStore;
use crate::dataflow::instructions::{DataFlow, DataPart, OperandAccess, RegisterSlot};

pub struct DecodedInstruction {
    pub pc: Address,
    pub data: DataFlow,
    /// The [`RegisterSlot::bit`]s of the registers that it writes.
    pub writes: u64,
    pub stores: bool,
    /// It keeps a caller's register safe, or sets the frame pointer.
    pub is_plumbing: bool,
    pub scan: Option<Scan>,
    pub author: OnceCell<CodeOwner>,
    pub controlling_branches: OnceCell<Rc<[Address]>>,
    /// For a branch, by whether it was taken.
    pub skipped_stores: [OnceCell<Vec<SkippedStore>>; 2],
    /// How often it has joined the slice since work became short, or been plumbing.
    pub repeats: Cell<u32>,
}

pub struct DecodedPassage {
    pub code: Span,
    pub ops: Vec<DecodedInstruction>,
    /// That of the last instruction.
    pub ending: InstructionFlow,
    pub ticks: bool,
    /// As `longjmp` and the unwinder do.
    pub sets_stack: bool,
    pub writes: u64,
    pub stores: Vec<OperandAccess>,
    pub function: Rc<SlicedFunction>,
    pub note_count: u16,
}

fn is_plumbing(instruction: &Instruction) -> bool {
    let slot = DataPart::of(instruction.op0_register()).and_then(DataPart::slot);
    match instruction.mnemonic() {
        Mnemonic::Push | Mnemonic::Pop => {
            slot.is_some_and(|one| one.bit() & RegisterSlot::CALLEE_SAVED != 0)
        }
        Mnemonic::Mov => {
            slot == Some(RegisterSlot::RBP) && instruction.op1_register() == Register::RSP
        }
        mnemonic => mnemonic == Mnemonic::Leave,
    }
}

/// Like the stack pointer, it is not data.
fn forget_frame_pointer(data: &mut DataFlow) {
    let is_other = |part: &DataPart| part.slot() != Some(RegisterSlot::RBP);
    data.transfers.iter_mut().for_each(|transfer| transfer.from.retain(is_other));
    for access in &mut data.accesses {
        access.is_on_stack |= !access.registers.iter().all(is_other);
        access.registers.retain(is_other);
    }
}

impl DecodedPassage {
    pub fn new(
        passage: &Passage,
        function: Rc<SlicedFunction>,
        factory: &mut InstructionInfoFactory,
    ) -> Self {
        let decoder = Decoder::with_ip(64, &passage.code, passage.start.0, DecoderOptions::NONE);
        let mut plan = NoteLayout::default();
        let listing: Vec<(Instruction, Noted)> =
            decoder.into_iter().map(|one| (one, plan.add(factory, &one))).collect();
        let op = |(index, (instruction, noted)): (usize, &(Instruction, Noted))| {
            let mut data = DataFlow::of(instruction, factory.info(instruction), noted);
            let is_plumbing = is_plumbing(instruction);
            if function.has_frame_pointer && !is_plumbing {
                forget_frame_pointer(&mut data);
            }
            let slots = data.transfers.iter().filter_map(|transfer| transfer.to.slot());
            DecodedInstruction {
                pc: Address(instruction.ip()),
                writes: slots.fold(0, |all, slot| all | slot.bit()),
                stores: data.accesses.iter().any(|access| access.writes),
                is_plumbing,
                scan: Scan::of(&listing[index..], &function),
                data,
                author: OnceCell::new(),
                controlling_branches: OnceCell::new(),
                skipped_stores: Default::default(),
                repeats: Cell::new(0),
            }
        };
        let ops: Vec<DecodedInstruction> = listing.iter().enumerate().map(op).collect();
        let ending = listing.last().map_or(InstructionFlow::Straight, |(last, _)| flow_of(last));
        let stores = ops.iter().flat_map(|op| &op.data.accesses).filter(|access| access.writes);
        let sets_stack = |(one, _): &(Instruction, Noted)| {
            one.mnemonic() == Mnemonic::Mov && one.op0_register() == Register::RSP
        };
        Self {
            sets_stack: listing.iter().any(sets_stack),
            code: Span::new(passage.start, passage.code.len() as u64),
            ending,
            ticks: ops.last().is_some_and(|last| ending.ticks(last.pc)),
            writes: ops.iter().fold(0, |all, op| all | op.writes),
            stores: stores.cloned().collect(),
            function,
            note_count: plan.length(),
            ops,
        }
    }
}
