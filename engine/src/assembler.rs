//! Encodes the few instructions that translations add. None of them changes the flags, unless
//! its name says so.

use iced_x86::{Instruction, Register};

use crate::cpu::reg;

/// A memory operand, with registers by number.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MemoryOperand {
    pub segment: Option<u8>,
    /// The address is computed in 32 bits.
    pub narrow: bool,
    pub base: Option<usize>,
    /// With the logarithm of its scale.
    pub index: Option<(usize, u8)>,
    pub displacement: i32,
}

impl MemoryOperand {
    pub fn absolute(address: u32) -> Self {
        Self { displacement: address as i32, ..Self::default() }
    }

    pub fn at(base: usize, displacement: i32) -> Self {
        Self { base: Some(base), displacement, ..Self::default() }
    }

    /// An instruction's memory operand. `None` if it is RIP-relative, indexed by a vector or by
    /// `al`, or a 64-bit absolute address.
    pub fn of(instruction: &Instruction) -> Option<Self> {
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        let number = |register: Register| match register {
            Register::None => Some(None),
            _ if register.is_gpr64() || register.is_gpr32() => Some(Some(register.number())),
            _ => None,
        };
        let plain = base == Register::None && index == Register::None;
        let narrow =
            base.is_gpr32() || index.is_gpr32() || plain && instruction.memory_displ_size() == 4;
        let displacement = match instruction.memory_displacement64() {
            wide if narrow => wide as i32,
            wide => i32::try_from(wide as i64).ok()?,
        };
        let scale = instruction.memory_index_scale().trailing_zeros() as u8;
        Some(Self {
            segment: Self::segment_of(instruction),
            narrow,
            base: number(base)?,
            index: number(index)?.map(|index| (index, scale)),
            displacement,
        })
    }

    pub fn segment_of(instruction: &Instruction) -> Option<u8> {
        match instruction.segment_prefix() {
            Register::FS => Some(0x64),
            Register::GS => Some(0x65),
            _ => None,
        }
    }

    pub fn uses(&self, register: usize) -> bool {
        self.base == Some(register) || self.index.is_some_and(|(index, _)| index == register)
    }

    pub fn replace(&mut self, old: usize, new: usize) {
        let index = self.index.as_mut().map(|(index, _)| index);
        for register in self.base.as_mut().into_iter().chain(index) {
            if *register == old {
                *register = new;
            }
        }
    }
}

const WIDE: bool = true;
const NARROW: bool = false;

/// Machine code on its way to the cache address `origin`.
#[derive(Default)]
pub(crate) struct Assembler {
    pub origin: u32,
    pub bytes: Vec<u8>,
}

impl Assembler {
    pub fn restart(&mut self, origin: u32) {
        self.origin = origin;
        self.bytes.clear();
    }

    pub fn here(&self) -> u32 {
        self.origin + self.bytes.len() as u32
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Most callers' arguments are constants, and inlining leaves little more than one store.
    #[inline(always)]
    fn with_operand(&mut self, wide: bool, opcode: &[u8], field: usize, operand: MemoryOperand) {
        let (mut encoding, mut count) = (0u128, 0);
        let mut add = |bytes: &[u8]| {
            for &byte in bytes {
                encoding |= u128::from(byte) << (8 * count);
                count += 1;
            }
        };
        add(operand.segment.as_slice());
        if operand.narrow {
            add(&[0x67]);
        }
        let (index, scale) = operand.index.unwrap_or((reg::RSP, 0));
        let base = operand.base.unwrap_or(reg::RBP);
        let rex = usize::from(wide) << 3 | field >> 3 << 2 | index >> 3 << 1 | base >> 3;
        if rex != 0 {
            add(&[0x40 | rex as u8]);
        }
        add(opcode);
        let (mode, length) = match operand.displacement {
            _ if operand.base.is_none() => (0, 4),
            0 if base & 7 != reg::RBP => (0, 0),
            -128..128 => (1, 1),
            _ => (2, 4),
        };
        let modrm = (mode << 6 | (field & 7) << 3) as u8;
        if operand.base.is_none() || operand.index.is_some() || base & 7 == reg::RSP {
            add(&[modrm | 4, scale << 6 | ((index & 7) << 3 | base & 7) as u8]);
        } else {
            add(&[modrm | (base & 7) as u8]);
        }
        add(&operand.displacement.to_le_bytes());
        let end = self.bytes.len() + count - (4 - length);
        self.raw(&encoding.to_le_bytes());
        self.bytes.truncate(end);
    }

    #[inline(always)]
    pub fn load(&mut self, register: usize, from: MemoryOperand) {
        self.with_operand(WIDE, &[0x8b], register, from);
    }

    #[inline(always)]
    pub fn load_dword(&mut self, register: usize, from: MemoryOperand) {
        self.with_operand(NARROW, &[0x8b], register, from);
    }

    pub fn load_word(&mut self, register: usize, from: MemoryOperand) {
        self.with_operand(NARROW, &[0x0f, 0xb7], register, from);
    }

    pub fn load_byte(&mut self, register: usize, from: MemoryOperand) {
        self.with_operand(NARROW, &[0x0f, 0xb6], register, from);
    }

    #[inline(always)]
    pub fn load_address(&mut self, register: usize, of: MemoryOperand) {
        self.with_operand(WIDE, &[0x8d], register, MemoryOperand { segment: None, ..of });
    }

    #[inline(always)]
    pub fn store(&mut self, to: MemoryOperand, register: usize) {
        self.with_operand(WIDE, &[0x89], register, to);
    }

    #[inline(always)]
    pub fn spill(&mut self, slot: u32, register: usize) {
        self.store(MemoryOperand::absolute(slot), register);
    }

    #[inline(always)]
    pub fn reload(&mut self, register: usize, slot: u32) {
        self.load(register, MemoryOperand::absolute(slot));
    }

    #[inline(always)]
    pub fn store_dword(&mut self, to: MemoryOperand, value: u32) {
        self.with_operand(NARROW, &[0xc7], 0, to);
        self.raw(&value.to_le_bytes());
    }

    #[inline(always)]
    pub fn store_word(&mut self, to: MemoryOperand, value: u16) {
        self.raw(&[0x66]);
        self.with_operand(NARROW, &[0xc7], 0, to);
        self.raw(&value.to_le_bytes());
    }

    #[inline(always)]
    pub fn store_byte(&mut self, to: MemoryOperand, value: u8) {
        self.with_operand(NARROW, &[0xc6], 0, to);
        self.raw(&[value]);
    }

    #[inline(always)]
    pub fn store_condition(&mut self, to: MemoryOperand, condition: u8) {
        self.with_operand(NARROW, &[0x0f, 0x90 | condition], 0, to);
    }

    pub fn copy(&mut self, to: usize, from: usize) {
        let rex = 0x48 | to >> 3 << 2 | from >> 3;
        self.raw(&[rex as u8, 0x8b, (0xc0 | (to & 7) << 3 | from & 7) as u8]);
    }

    pub fn set(&mut self, register: usize, value: u64) {
        let (high, opcode) = ((register >> 3) as u8, 0xb8 | (register & 7) as u8);
        if let Ok(value) = u32::try_from(value) {
            self.raw(&[0x40 | high, opcode]);
            self.raw(&value.to_le_bytes());
        } else {
            self.raw(&[0x48 | high, opcode]);
            self.raw(&value.to_le_bytes());
        }
    }

    #[inline(always)]
    pub fn push(&mut self, from: MemoryOperand) {
        self.with_operand(NARROW, &[0xff], 6, from);
    }

    pub fn push_constant(&mut self, value: i32) {
        self.raw(&[0x68]);
        self.raw(&value.to_le_bytes());
    }

    /// Compares one, two or four bytes, and sets the flags.
    pub fn compare_and_set_flags(&mut self, at: MemoryOperand, bytes: &[u8]) {
        self.bytes.extend((bytes.len() == 2).then_some(0x66));
        self.with_operand(NARROW, &[if bytes.len() == 1 { 0x80 } else { 0x81 }], 7, at);
        self.raw(bytes);
    }

    pub fn jump_through(&mut self, slot: u32) {
        self.with_operand(NARROW, &[0xff], 4, MemoryOperand::absolute(slot));
    }

    /// Returns the address of the 32-bit displacement, for [`displacement`].
    #[inline(always)]
    pub fn jump(&mut self, condition: Option<u8>, to: u32) -> u32 {
        match condition {
            Some(condition) => self.raw(&[0x0f, 0x80 | condition]),
            None => self.raw(&[0xe9]),
        }
        let site = self.here();
        self.raw(&displacement(site, to));
        site
    }

    /// Points the jump whose displacement is at `site` here.
    pub fn land(&mut self, site: u32) {
        self.point(site, self.here());
    }

    #[inline]
    pub fn point(&mut self, site: u32, target: u32) {
        let bytes = displacement(site, target);
        self.bytes[(site - self.origin) as usize..][..4].copy_from_slice(&bytes);
    }

    /// Emits the one-byte-displacement branch `opcode` over whatever `body` emits.
    pub fn skip(&mut self, opcode: &[u8], body: impl FnOnce(&mut Self)) {
        self.raw(opcode);
        self.raw(&[0]);
        let start = self.bytes.len();
        body(self);
        self.bytes[start - 1] = (self.bytes.len() - start) as u8;
    }
}

pub(crate) const JRCXZ: &[u8] = &[0xe3];

/// The bytes that make a jump whose displacement is at `site` go to `target`.
pub(crate) fn displacement(site: u32, target: u32) -> [u8; 4] {
    target.wrapping_sub(site + 4).to_le_bytes()
}
