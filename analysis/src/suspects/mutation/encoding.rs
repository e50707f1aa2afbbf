//! Reads instructions, and makes replacements that are exactly as long.

use iced_x86::{ConstantOffsets, Decoder, DecoderOptions, FlowControl, Instruction, OpKind};
use ttd_replayer::machine::Alteration;
use ttd_replayer::recording::LoadedBinary;
use ttd_trace_format::Address;

const NO_OPERATION: u8 = 0x90;
const JUMP: [u8; 2] = [0xeb, 0xe9];
/// An opcode and the byte that extends it lie within the first few, after any prefixes.
const OPCODE_BYTES: usize = 5;
const MOST_JUMPS: usize = 4;

/// The stored code of a binary.
#[derive(Clone, Copy)]
pub struct Code<'a>(pub &'a LoadedBinary);

#[derive(Clone, Copy)]
pub struct Decoded<'a> {
    pub instruction: Instruction,
    bytes: &'a [u8],
    offsets: ConstantOffsets,
}

fn decode(bytes: &[u8], address: Address) -> Option<Decoded<'_>> {
    let mut decoder = Decoder::with_ip(64, bytes, address.0, DecoderOptions::NONE);
    let instruction = Some(decoder.decode()).filter(|it| !it.is_invalid())?;
    let offsets = decoder.get_constant_offsets(&instruction);
    Some(Decoded { instruction, bytes: &bytes[..instruction.len()], offsets })
}

impl<'a> Code<'a> {
    pub fn at(self, address: Address) -> Option<Decoded<'a>> {
        decode(self.0.binary.portable_module()?.bytes_at(self.0.to_file(address))?, address)
    }

    /// One after the other in memory.
    pub fn from(self, start: Address) -> impl Iterator<Item = Decoded<'a>> {
        std::iter::successors(self.at(start), move |last| self.at(last.next()))
    }

    /// Where control ends up, once it has followed any plain jumps.
    pub fn past_jumps(self, address: Address) -> Address {
        let jump = |&at: &Address| self.at(at).and_then(|it| it.jump_target());
        std::iter::successors(Some(address), jump).take(MOST_JUMPS).last().unwrap_or(address)
    }

    /// The name of the function that a call goes to.
    pub fn callee(self, call: &Decoded<'_>) -> Option<String> {
        let target = self.0.to_file(Address(call.instruction.near_branch_target()));
        let symbol = self.0.binary.portable_module()?.symbol_at(target)?;
        (symbol.address == target).then(|| symbol.name().to_owned())
    }
}

/// False if a number of that many bytes cannot hold the value, with its sign.
fn put(bytes: &mut [u8], value: i64) -> bool {
    bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
    let spare = 64 - 8 * bytes.len() as u32;
    value << spare >> spare == value
}

fn has_same_operands(one: &Instruction, other: &Instruction) -> bool {
    let operands = |it: &Instruction| {
        let each =
            [0, 1, 2, 3].map(|n| (n < it.op_count()).then(|| (it.op_kind(n), it.op_register(n))));
        let memory = (it.memory_base(), it.memory_index(), it.memory_displacement64());
        (each, memory, it.memory_size().size(), it.near_branch_target(), it.len())
    };
    operands(one) == operands(other)
}

impl Decoded<'_> {
    pub fn address(&self) -> Address {
        Address(self.instruction.ip())
    }

    pub fn next(&self) -> Address {
        Address(self.instruction.next_ip())
    }

    pub fn is_conditional_branch(&self) -> bool {
        self.instruction.is_jcc_short_or_near()
    }

    pub fn jump_target(&self) -> Option<Address> {
        let is_jump = self.instruction.flow_control() == FlowControl::UnconditionalBranch;
        is_jump.then(|| self.branch_target())
    }

    /// For a direct branch of any kind.
    pub fn branch_target(&self) -> Address {
        Address(self.instruction.near_branch_target())
    }

    pub fn has_memory_operand(&self) -> bool {
        self.instruction.op_kinds().any(|kind| kind == OpKind::Memory)
    }

    /// `code` in its place, with the rest of its bytes doing nothing. `None` if it is too long.
    pub fn replaced_by(&self, code: &[u8]) -> Option<Alteration> {
        let mut bytes = vec![NO_OPERATION; self.bytes.len()];
        bytes.get_mut(..code.len())?.copy_from_slice(code);
        Some(Alteration::Write { address: self.address(), bytes })
    }

    /// With its sign, unless it is a whole byte that an instruction on bytes takes.
    pub fn immediate(&self) -> Option<i64> {
        let operand = (0..self.instruction.op_count()).next_back()?;
        let value = self
            .instruction
            .try_immediate(operand)
            .ok()
            .filter(|_| self.offsets.has_immediate())?;
        let spare = 64 - 8 * self.offsets.immediate_size() as u32;
        let is_byte = self.instruction.op_kind(operand) == OpKind::Immediate8;
        Some(if is_byte { value as i64 } else { (value << spare) as i64 >> spare })
    }

    fn with_number(&self, offset: usize, size: usize, value: i64) -> Option<Alteration> {
        let mut bytes = self.bytes.to_vec();
        (size > 0 && put(&mut bytes[offset..][..size], value)).then(|| self.replaced_by(&bytes))?
    }

    pub fn with_immediate(&self, value: i64) -> Option<Alteration> {
        let is_byte = self.instruction.op_kinds().last() == Some(OpKind::Immediate8);
        let value = if is_byte && (128..256).contains(&value) { value - 256 } else { value };
        self.with_number(self.offsets.immediate_offset(), self.offsets.immediate_size(), value)
    }

    pub fn displacement(&self) -> i64 {
        self.instruction.memory_displacement64() as i64
    }

    pub fn with_displacement(&self, value: i64) -> Option<Alteration> {
        self.with_number(
            self.offsets.displacement_offset(),
            self.offsets.displacement_size(),
            value,
        )
    }

    /// For a jump or a conditional branch. With `is_negated`, it is taken in the other cases.
    pub fn with_target(&self, target: Address, is_negated: bool) -> Option<Alteration> {
        let (mut bytes, offset) = (self.bytes.to_vec(), self.offsets.immediate_offset());
        bytes[offset.checked_sub(1)?] ^= u8::from(is_negated);
        put(&mut bytes[offset..], (target - self.next()) as i64)
            .then(|| self.replaced_by(&bytes))?
    }

    /// For a conditional branch.
    pub fn always_taken(&self) -> Option<Alteration> {
        let distance = &self.bytes[self.offsets.immediate_offset()..];
        let padding = vec![NO_OPERATION; self.bytes.len().checked_sub(distance.len() + 1)?];
        self.replaced_by(
            &[&padding[..], &[JUMP[usize::from(distance.len() > 1)]], distance].concat(),
        )
    }

    /// The other instructions that differ from it only in one field of the opcode, and so have the
    /// same operands: `sub` for `add`, `jge` for `jg`.
    pub fn siblings(&self) -> Vec<(Instruction, Alteration)> {
        let (mut found, mut bytes) = (Vec::<(Instruction, _)>::new(), self.bytes.to_vec());
        for (index, &byte) in self.bytes.iter().enumerate().take(OPCODE_BYTES) {
            for variant in
                (0..8).map(|n| byte & !0x38 | n << 3).chain((0..16).map(|n| byte & !15 | n))
            {
                bytes[index] = variant;
                let Some(Decoded { instruction, .. }) = decode(&bytes, self.address()) else {
                    continue;
                };
                let is_known = |it: &Instruction| it.mnemonic() == instruction.mnemonic();
                if has_same_operands(&instruction, &self.instruction)
                    && !found.iter().map(|it| &it.0).chain([&self.instruction]).any(is_known)
                {
                    found.extend(self.replaced_by(&bytes).map(|write| (instruction, write)));
                }
            }
            bytes[index] = byte;
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use iced_x86::Mnemonic;

    use super::*;

    fn read_back(write: Option<Alteration>) -> Instruction {
        let Some(Alteration::Write { address, bytes }) = write else { panic!("{write:?}") };
        let padding = bytes.iter().take_while(|byte| **byte == NO_OPERATION).count();
        decode(&bytes[padding..], address + padding as u64).unwrap().instruction
    }

    #[test]
    fn a_replacement_changes_one_thing() {
        let at = Address(0x1000);
        let add = decode(&[0x83, 0x45, 0xec, 0x7f], at).unwrap();
        assert_eq!((add.immediate(), add.displacement()), (Some(127), -20));
        assert_eq!(read_back(add.with_immediate(-3)).immediate(1) as i32, -3);
        assert!(add.with_immediate(128).is_none());
        let siblings = add.siblings();
        let sub = siblings.iter().find(|it| it.0.mnemonic() == Mnemonic::Sub).unwrap();
        assert_eq!(read_back(Some(sub.1.clone())).memory_displacement64() as i64, -20);

        let branch = decode(&[0x0f, 0x8f, 0x10, 0, 0, 0], at).unwrap();
        assert_eq!(branch.siblings().len(), 15);
        let jump = read_back(branch.always_taken());
        assert_eq!((jump.mnemonic(), jump.near_branch_target()), (Mnemonic::Jmp, 0x1016));
        let moved = read_back(branch.with_target(Address(0x800), true));
        assert_eq!((moved.mnemonic(), moved.near_branch_target()), (Mnemonic::Jle, 0x800));
    }
}
