//! A passage of a transcript, decoded once for all the times that it ran.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use iced_x86::{
    Decoder, DecoderOptions, Instruction, InstructionInfoFactory, MemorySize, Mnemonic, Register,
};
use ttd_replayer::transcript::{Flow, Noted, Passage, Plan, flow_of, right_shift_count};
use ttd_trace_format::{Address, Span};

use super::code::Author;
use super::function::Function;
use crate::dataflow::{Access, DataFlow, Notes, Part, Slot, note};

pub struct Op {
    pub pc: Address,
    pub data: DataFlow,
    /// The [`Slot::bit`]s of the registers that it writes.
    pub writes: u64,
    pub stores: bool,
    pub is_float: bool,
    /// It keeps a caller's register safe, or sets the frame pointer.
    pub is_plumbing: bool,
    pub scan: Option<Scan>,
    pub author: OnceCell<Author>,
    pub governors: OnceCell<Rc<[Address]>>,
    /// How often it has joined the slice since work became short, or been plumbing.
    pub repeats: Cell<u32>,
}

/// A string function looks at a whole vector of bytes, but uses only those up to the first that
/// stops it. The rest may belong to anything.
#[derive(Clone, Copy)]
pub struct Scan {
    mask: Option<u16>,
    /// The note of how many of the bytes come before the string.
    skipped: Option<u16>,
    stops_at_zero: bool,
}

pub struct Block {
    pub code: Span,
    pub ops: Vec<Op>,
    /// That of the last instruction.
    pub ending: Flow,
    pub ticks: bool,
    pub writes: u64,
    pub stores: Vec<Access>,
    pub function: Rc<Function>,
    pub note_count: u16,
}

impl Scan {
    /// By what the instructions after the first do with its mask.
    fn of(listing: &[(Instruction, Noted)]) -> Option<Self> {
        let ((first, noted), rest) = listing.split_first()?;
        let is_mask = matches!(first.mnemonic(), Mnemonic::Pmovmskb | Mnemonic::Vpmovmskb);
        let register = Some(first.op0_register().full_register()).filter(|_| is_mask)?;
        let uses = |(one, _): &&(Instruction, Noted)| {
            (0..one.op_count()).any(|operand| one.op_register(operand).full_register() == register)
        };
        let (user, user_noted) = rest.iter().find(uses)?;
        let count = right_shift_count(user).map(|count| count.full_register().number());
        let stops_at_zero = match user.mnemonic() {
            Mnemonic::Tzcnt | Mnemonic::Bsf => false,
            Mnemonic::Test if user.op0_register() == user.op1_register() => false,
            Mnemonic::Inc => true,
            Mnemonic::Sub if user.try_immediate(1).is_ok_and(|bits| bits == 0xffff) => true,
            _ => count.map(|_| false)?,
        };
        let skipped = count.and_then(|count| user_noted.before[count]);
        Some(Self { mask: noted.after[register.number()], skipped, stops_at_zero })
    }

    /// The offset and length of the bytes that count.
    pub fn extent(self, notes: &Notes) -> (u64, u64) {
        let skipped = note(notes, self.skipped) % 32;
        let mask = note(notes, self.mask) >> skipped;
        let passed = if self.stops_at_zero { mask.trailing_ones() } else { mask.trailing_zeros() };
        (skipped, u64::from(passed) + 1)
    }
}

fn is_plumbing(instruction: &Instruction) -> bool {
    let slot = Part::of(instruction.op0_register()).and_then(Part::slot);
    match instruction.mnemonic() {
        Mnemonic::Push | Mnemonic::Pop => {
            slot.is_some_and(|one| one.bit() & Slot::CALLEE_SAVED != 0)
        }
        Mnemonic::Mov => slot == Some(Slot::RBP) && instruction.op1_register() == Register::RSP,
        mnemonic => mnemonic == Mnemonic::Leave,
    }
}

/// Like the stack pointer, it is not data.
fn forget_frame_pointer(data: &mut DataFlow) {
    let is_other = |part: &Part| part.slot() != Some(Slot::RBP);
    data.transfers.iter_mut().for_each(|transfer| transfer.from.retain(is_other));
    for access in &mut data.accesses {
        access.is_on_stack |= !access.registers.iter().all(is_other);
        access.registers.retain(is_other);
    }
}

impl Block {
    pub fn new(
        passage: &Passage,
        function: Rc<Function>,
        factory: &mut InstructionInfoFactory,
    ) -> Self {
        let decoder = Decoder::with_ip(64, &passage.code, passage.start.0, DecoderOptions::NONE);
        let mut plan = Plan::default();
        let listing: Vec<(Instruction, Noted)> =
            decoder.into_iter().map(|one| (one, plan.add(factory, &one))).collect();
        let op = |(index, (instruction, noted)): (usize, &(Instruction, Noted))| {
            let mut data = DataFlow::of(instruction, factory.info(instruction), noted);
            let is_plumbing = is_plumbing(instruction);
            if function.has_frame_pointer && !is_plumbing {
                forget_frame_pointer(&mut data);
            }
            let slots = data.transfers.iter().filter_map(|transfer| transfer.to.slot());
            Op {
                pc: Address(instruction.ip()),
                writes: slots.fold(0, |all, slot| all | slot.bit()),
                stores: data.accesses.iter().any(|access| access.writes),
                is_float: matches!(
                    instruction.memory_size(),
                    MemorySize::Float32 | MemorySize::Float64
                ),
                is_plumbing,
                scan: Scan::of(&listing[index..]),
                data,
                author: OnceCell::new(),
                governors: OnceCell::new(),
                repeats: Cell::new(0),
            }
        };
        let ops: Vec<Op> = listing.iter().enumerate().map(op).collect();
        let ending = listing.last().map_or(Flow::Straight, |(last, _)| flow_of(last));
        let stores = ops.iter().flat_map(|op| &op.data.accesses).filter(|access| access.writes);
        Self {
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
