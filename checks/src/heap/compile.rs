//! Turns a passage into [`Operation`]s. The common integer instructions are here, and `general_rule` has the rest.

use iced_x86::{
    ConditionCode, EncodingKind, Instruction, InstructionInfo, InstructionInfoFactory, Mnemonic,
    OpAccess, OpKind, Register, UsedMemory,
};
use ttd_engine::transcript::Noted;
use ttd_engine::{InstructionFlow, flow_of, is_repeated};
use ttd_trace_format::Address;

use super::operation::Operation::{self, *};
use super::operation::{Access, DISCARDED, FLAGS, LOADED, Lane, PLAIN, SCRAMBLE, STORED, VECTORS};
use super::shadow::mask;
use crate::follow::{DecodedPassage, OperandAddress, note_of};

/// Where glibc and musl keep the stack protector's value, in a thread's own block.
const CANARY_OFFSET: u64 = 0x28;

/// Each operation comes with the address of its instruction.
pub fn compile(passage: &DecodedPassage) -> Vec<(Operation, Address)> {
    let mut factory = InstructionInfoFactory::new();
    let mut all: Vec<(Operation, Address)> = Vec::new();
    for (instruction, noted) in &passage.instructions {
        let mut compiler =
            Compiler { instruction, noted, info: factory.info(instruction), out: Vec::new() };
        if compiler.common().is_none() {
            compiler.out.clear();
            compiler.general_rule();
        }
        all.extend(
            compiler.out.into_iter().map(|operation| (operation, Address(instruction.ip()))),
        );
    }
    all.retain(|(operation, _)| !matches!(*operation, Move { to, from } if to == from));
    all
}

pub(super) struct Compiler<'a> {
    pub instruction: &'a Instruction,
    pub noted: &'a Noted,
    pub info: &'a InstructionInfo,
    pub out: Vec<Operation>,
}

/// The stack pointer is always plain.
fn lane_of(register: Register) -> Lane {
    match register.is_gpr() && register.full_register() != Register::RSP {
        true => register.full_register().number() as Lane,
        false => PLAIN,
    }
}

fn is_high_byte(register: Register) -> bool {
    matches!(register, Register::AH | Register::CH | Register::DH | Register::BH)
}

/// The bits of a general register that a write of this size leaves.
#[inline(always)]
pub fn kept_by(size: u8) -> u64 {
    if size >= 4 { 0 } else { !mask(size) }
}

/// A value of fewer than eight bytes is no pointer.
fn narrowing(size: u8) -> u64 {
    if size == 8 { 1 } else { SCRAMBLE[0] }
}

impl Compiler<'_> {
    pub(super) fn access(&self, used: &UsedMemory) -> Option<Access> {
        let size =
            u8::try_from(used.memory_size().size()).ok().filter(|size| (1..=32).contains(size))?;
        let is_frame =
            matches!(used.base(), Register::RSP | Register::RBP) && used.index() == Register::None;
        Some(Access {
            address: OperandAddress::of(used, self.noted)?,
            base: lane_of(used.base()),
            index: lane_of(used.index()),
            size,
            writes: !matches!(used.access(), OpAccess::Read | OpAccess::CondRead),
            is_in_frame: is_frame,
        })
    }

    /// The first access that writes, or the first that reads.
    fn memory(&self, writes: bool) -> Option<Access> {
        let is_wanted = |used: &&UsedMemory| match used.access() {
            OpAccess::Read | OpAccess::CondRead => !writes,
            OpAccess::Write | OpAccess::CondWrite => writes,
            _ => true,
        };
        self.access(self.info.used_memory().iter().find(is_wanted)?)
    }

    pub(super) fn load(&mut self, to: Lane, access: Access) {
        self.out.push(Load { to, access });
    }

    pub(super) fn store(&mut self, from: Lane, access: Access) {
        self.out.push(Store { from, access });
    }

    fn size(&self, operand: u32) -> u8 {
        match self.instruction.op_kind(operand) {
            OpKind::Register => self.instruction.op_register(operand).size() as u8,
            _ => self.instruction.memory_size().size() as u8,
        }
    }

    fn immediate(&self, operand: u32) -> Option<u64> {
        self.instruction.try_immediate(operand).ok()
    }

    /// The lane that holds an integer operand, in its low bytes.
    fn read(&mut self, operand: u32) -> Option<Lane> {
        let register = self.instruction.op_register(operand);
        Some(match self.instruction.op_kind(operand) {
            OpKind::Register if !register.is_gpr() || is_high_byte(register) => return None,
            OpKind::Register => lane_of(register),
            OpKind::Memory => {
                self.load(LOADED, self.memory(false)?);
                LOADED
            }
            _ => PLAIN,
        })
    }

    /// Gives `make` the lane in which to put the first operand's new value, and returns that lane.
    fn write(&mut self, make: impl FnOnce(Lane) -> Operation) -> Option<Lane> {
        let register = self.instruction.op0_register();
        let to = match self.instruction.op0_kind() {
            OpKind::Memory => STORED,
            _ if !register.is_gpr() || is_high_byte(register) => return None,
            _ if lane_of(register) == PLAIN => DISCARDED,
            _ => lane_of(register),
        };
        self.out.push(make(to));
        if to == STORED {
            self.store(STORED, self.memory(true)?);
        }
        Some(if to == DISCARDED { PLAIN } else { to })
    }

    /// The flags are unwritten as these bits of a lane are.
    fn set_flags(&mut self, from: Lane, bits: u64) {
        let low = bits.trailing_zeros() % 64;
        self.out.push(Bits {
            to: FLAGS,
            from,
            rotation: (64 - low) as u8 % 64,
            kept: 0,
            taken: bits >> low,
            factor: 0,
        });
    }

    /// Sets the first operand to the low `length` bytes of a lane.
    fn assign(&mut self, from: Lane, length: u8) -> Option<()> {
        let size = self.size(0);
        match self.instruction.op0_kind() {
            OpKind::Memory => self.store(from, self.memory(true)?),
            // A load clears the rest of its lane, so it can go straight to its register.
            _ if let Some(&Load { access, .. }) =
                self.out.last().filter(|_| from == LOADED && size >= 4) =>
            {
                self.out.pop();
                self.write(|to| Load { to, access })?;
            }
            _ if length == 8 || from == PLAIN && size >= 4 => {
                _ = self.write(|to| Move { to, from })?
            }
            _ => {
                _ = self.write(|to| Bits {
                    to,
                    from,
                    rotation: 0,
                    kept: kept_by(size),
                    taken: mask(length),
                    factor: SCRAMBLE[0],
                })?
            }
        }
        Some(())
    }

    /// `None` for an instruction that is left to the general rule.
    fn common(&mut self) -> Option<()> {
        use Mnemonic::*;
        let (instruction, flow) = (self.instruction, flow_of(self.instruction));
        let stack_pointer = note_of(&self.noted.before, Register::RSP);
        match (flow, instruction.mnemonic()) {
            (InstructionFlow::Conditional(_), _) => {
                let by_sign =
                    matches!(instruction.condition_code(), ConditionCode::s | ConditionCode::ns);
                self.out.push(Decide { from: FLAGS, by_sign });
            }
            (
                InstructionFlow::Call(_)
                | InstructionFlow::IndirectCall
                | InstructionFlow::IndirectJump,
                mnemonic,
            ) => {
                let from = self.read(0)?;
                self.out.extend((from != PLAIN).then_some(Decide { from, by_sign: false }));
                self.out
                    .extend((mnemonic == Call).then_some(Operation::Call { note: stack_pointer }));
            }
            (InstructionFlow::Return, _) => self.out.push(Return { note: stack_pointer }),
            (
                InstructionFlow::Jump(_) | InstructionFlow::Counted(_) | InstructionFlow::Syscall,
                _,
            )
            | (_, Nop | Endbr64) => {}
            (_, Movsb | Movsw | Movsd | Movsq | Stosb | Stosw | Stosd | Stosq)
                if is_repeated(instruction) =>
            {
                self.repeat()
            }
            (
                _,
                Movups | Movaps | Movupd | Movapd | Movdqu | Movdqa | Vmovups | Vmovaps | Vmovupd
                | Vmovapd | Vmovdqu | Vmovdqa,
            ) => self.move_vector()?,
            (_, Sub) if instruction.op0_register() == Register::RSP => {
                let length = self.immediate(1).map_or(0, |it| u32::try_from(it).unwrap_or(0));
                self.out.push(Reserve {
                    notes: [stack_pointer, note_of(&self.noted.before, instruction.op1_register())],
                    length,
                });
                self.out.push(Move { to: FLAGS, from: PLAIN });
            }
            (_, Mov)
                if instruction.segment_prefix() == Register::FS
                    && instruction.memory_displacement64() == CANARY_OFFSET
                    && instruction.op1_kind() == OpKind::Memory =>
            {
                self.write(|to| LoadCanary { to })?;
            }
            _ => self.integer()?,
        }
        Some(())
    }

    fn integer(&mut self) -> Option<()> {
        use Mnemonic::*;
        let (instruction, mnemonic) = (self.instruction, self.instruction.mnemonic());
        let size = (instruction.op_count() > 0).then(|| self.size(0))?;
        let (all, narrow) = (mask(size.clamp(1, 8)), narrowing(size));
        let are_same = instruction.op_count() == 2
            && instruction.op1_kind() == OpKind::Register
            && instruction.op0_register() == instruction.op1_register();
        match (mnemonic, (instruction.op_count() == 2).then(|| self.immediate(1)).flatten()) {
            (Mov, _) => self.read(1).and_then(|from| self.assign(from, size))?,
            (Movzx, _) => self.read(1).and_then(|from| self.assign(from, self.size(1)))?,
            (Movsx | Movsxd, _) => {
                let from = [self.read(1)?, PLAIN];
                self.write(|to| Mix { to, from, size })?;
            }
            (Lea, _) => {
                let from = [instruction.memory_base(), instruction.memory_index()].map(lane_of);
                let factors =
                    [narrow, narrow.wrapping_mul(instruction.memory_index_scale().into())];
                self.write(|to| {
                    if size == 8 && from[1] == PLAIN {
                        Move { to, from: from[0] }
                    } else {
                        Sum { to, from, size, factors }
                    }
                })?;
            }
            (Push, _) => {
                let from = self.read(0)?;
                self.store(from, self.memory(true)?);
            }
            (Pop, _) if instruction.op0_kind() == OpKind::Register => {
                let access = self.memory(false)?;
                self.write(|to| Load { to, access })?;
            }
            (Xor | Sub, _) if are_same => {
                self.assign(PLAIN, size)?;
                self.out.push(Move { to: FLAGS, from: PLAIN });
            }
            (Add | Sub | Xor | Cmp | Inc | Dec, _) => {
                let from = [
                    self.read(0)?,
                    if instruction.op_count() == 2 { self.read(1)? } else { PLAIN },
                ];
                let factors = match mnemonic {
                    Xor => SCRAMBLE,
                    Sub => [narrow, narrow.wrapping_neg()],
                    _ => [narrow, narrow],
                };
                let result = match mnemonic {
                    Cmp => {
                        self.out.push(Sum { to: FLAGS, from, size: 8, factors });
                        return Some(());
                    }
                    _ if size == 8 && from[1] == PLAIN && mnemonic != Xor => {
                        self.write(|to| Move { to, from: from[0] })?
                    }
                    _ => self.write(|to| Sum { to, from, size, factors })?,
                };
                self.out.push(Move { to: FLAGS, from: result });
            }
            (Test, Some(bits)) => {
                let from = self.read(0)?;
                self.set_flags(from, bits & all);
            }
            (And | Or, Some(bits)) => {
                let (from, taken) =
                    (self.read(0)?, if mnemonic == And { bits } else { !bits } & all);
                // Only a change to the low bits leaves a pointer.
                let factor = match () {
                    () if taken >> 12 == u64::MAX >> 12 => 1,
                    () if taken >> 12 == 0 => 0,
                    () => SCRAMBLE[1],
                };
                let result = self.write(|to| Bits {
                    to,
                    from,
                    rotation: 0,
                    kept: kept_by(size),
                    taken,
                    factor,
                })?;
                self.set_flags(if mnemonic == And { result } else { PLAIN }, taken);
            }
            (And | Or | Test, None) => {
                let from = [self.read(0)?, self.read(1)?];
                let result = match mnemonic {
                    Test => {
                        self.out.push(Logic { to: FLAGS, from, size: 8 });
                        return Some(());
                    }
                    _ => self.write(|to| Logic { to, from, size })?,
                };
                self.out.push(Move { to: FLAGS, from: result });
            }
            (Shl | Sal | Shr | Sar, Some(count)) => {
                let (from, count) = (self.read(0)?, count as u32 % if size == 8 { 64 } else { 32 });
                let (rotation, taken, factor) = match mnemonic {
                    Shl | Sal => (count, all << count & all, narrow << count),
                    _ => ((64 - count) % 64, all >> count, SCRAMBLE[1]),
                };
                self.write(|to| Bits {
                    to,
                    from,
                    rotation: rotation as u8,
                    kept: kept_by(size),
                    taken,
                    factor,
                })?;
                self.out.push(Move { to: FLAGS, from: PLAIN });
            }
            (Neg | Not, _) => {
                let from = [self.read(0)?, PLAIN];
                let result =
                    self.write(|to| Sum { to, from, size, factors: [narrow.wrapping_neg(), 0] })?;
                self.out.extend((mnemonic == Neg).then_some(Move { to: FLAGS, from: result }));
            }
            (Bt, bit) => {
                let from = if bit.is_some() { self.read(0)? } else { PLAIN };
                self.set_flags(from, 1 << (bit.unwrap_or(0) % (8 * u64::from(size))));
            }
            // Each may leave its operand as it was, whatever that holds.
            (Bts | Btr | Btc | Cmpxchg | Cmpxchg8b | Cmpxchg16b, _) => self.exchange_or_set_bit(),
            _ if let Some(note) =
                self.noted.condition.filter(|_| instruction.op0_register().is_gpr()) =>
            {
                let from = self.read(1)?;
                self.write(|to| Select { to, from, size, note })?;
            }
            _ if instruction.condition_code() != ConditionCode::None && size == 1 => {
                self.write(|to| Mix { to, from: [FLAGS, PLAIN], size })?;
            }
            _ => return None,
        }
        Some(())
    }

    fn exchange_or_set_bit(&mut self) {
        let is_far = self.instruction.mnemonic() != Mnemonic::Cmpxchg
            && self.instruction.op1_kind() == OpKind::Register;
        if let Some(access) = self.memory(true).filter(|_| !is_far) {
            self.store(PLAIN, access);
        }
        let written = self
            .info
            .used_registers()
            .iter()
            .filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead));
        let lanes = Vec::from_iter(written.map(|used| lane_of(used.register())).chain([FLAGS]));
        self.out
            .extend(lanes.into_iter().filter(|&to| to != PLAIN).map(|to| Move { to, from: PLAIN }));
    }

    fn repeat(&mut self) {
        let notes = |register| {
            [note_of(&self.noted.before, register), note_of(&self.noted.after, register)]
        };
        let from = (self.info.used_memory().len() > 1).then(|| notes(Register::RSI));
        self.out.push(Repeat {
            to: notes(Register::RDI),
            from,
            unit: self.instruction.memory_size().size() as u8,
        });
        self.out.push(Move { to: lane_of(Register::RCX), from: PLAIN });
    }

    fn move_vector(&mut self) -> Option<()> {
        let instruction = self.instruction;
        let first_lane = |operand| {
            let register = instruction.op_register(operand);
            (register.is_vector_register() && register.number() < 16)
                .then(|| VECTORS + 4 * register.number() as Lane)
        };
        let lanes = (instruction.encoding() != EncodingKind::EVEX).then(|| self.size(0) / 8)?;
        match (first_lane(0), first_lane(1)) {
            (Some(to), Some(from)) => {
                self.out.extend((0..lanes).map(|lane| Move { to: to + lane, from: from + lane }))
            }
            (Some(to), None) => self.load(to, self.memory(false)?),
            (None, from) => self.store(from?, self.memory(true)?),
        }
        if let Some(to) = first_lane(0).filter(|_| instruction.encoding() == EncodingKind::VEX) {
            self.out.extend((lanes..4).map(|lane| Move { to: to + lane, from: PLAIN }));
        }
        Some(())
    }
}
