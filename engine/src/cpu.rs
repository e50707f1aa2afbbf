//! A guest thread's registers. Whenever the engine is not running, all of them are here.

use iced_x86::{Instruction, Register as Named};
use ttd_trace_format::{Address, Effect, Register};

/// Indexes into [`Cpu::general`].
pub mod reg {
    pub const RAX: usize = 0;
    pub const RCX: usize = 1;
    pub const RDX: usize = 2;
    pub const RBX: usize = 3;
    pub const RSP: usize = 4;
    pub const RBP: usize = 5;
    pub const RSI: usize = 6;
    pub const RDI: usize = 7;
    pub const R8: usize = 8;
    pub const R9: usize = 9;
    pub const R10: usize = 10;
    pub const R11: usize = 11;
    pub const R12: usize = 12;
    pub const R13: usize = 13;
    pub const R14: usize = 14;
    pub const R15: usize = 15;
}

/// Bits of [`Cpu::flags`].
pub mod flag {
    pub const CARRY: u64 = 1;
    pub const PARITY: u64 = 1 << 2;
    pub const ZERO: u64 = 1 << 6;
    pub const SIGN: u64 = 1 << 7;
    pub const TRAP: u64 = 1 << 8;
    pub const DIRECTION: u64 = 1 << 10;
    pub const OVERFLOW: u64 = 1 << 11;
    pub const ALIGNMENT_CHECK: u64 = 1 << 18;
    pub const ARITHMETIC: u64 = 0x8d5;
    /// Those that a program can change.
    pub const USER: u64 = 0x24_4dd5;
    /// Those that are always set.
    pub const FIXED: u64 = 0x202;
}

/// The state that `fxsave` stores, in its layout.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, align(64))]
pub struct Legacy {
    pub control: u16,
    pub status: u16,
    /// One bit for each physical x87 register that is not empty.
    pub tags: u8,
    /// The last x87 opcode and pointers. They name the code cache, so no guest is shown them.
    hidden: [u8; 19],
    pub mxcsr: u32,
    mxcsr_mask: u32,
    /// `st0` first, 10 bytes of each.
    pub x87: [[u8; 16]; 8],
    pub xmm: [[u8; 16]; 16],
    unused: [u8; 96],
}

impl Legacy {
    pub(crate) const INITIAL: Self = Self {
        control: 0x37f,
        status: 0,
        tags: 0,
        hidden: [0; 19],
        mxcsr: 0x1f80,
        mxcsr_mask: 0,
        x87: [[0; 16]; 8],
        xmm: [[0; 16]; 16],
        unused: [0; 96],
    };

    /// An effect that brings the x87 state here from what it was one instruction before.
    pub fn x87_effect(&self) -> Effect<'static> {
        let top = [0, 1].map(|index| std::array::from_fn(|byte| self.x87[index][byte]));
        Effect::SetX87 { status: self.status, tags: self.tags, top }
    }

    /// Carries out an [`Effect::SetX87`].
    pub fn set_x87(&mut self, status: u16, tags: u8, top: [[u8; 10]; 2]) {
        let popped = (status >> 11).wrapping_sub(self.status >> 11) & 7;
        self.x87.rotate_left(popped.into());
        for (register, value) in self.x87.iter_mut().zip(top) {
            register[..10].copy_from_slice(&value);
        }
        (self.status, self.tags) = (status, tags);
    }

    /// The tag word as `fnstenv` stores it: two bits for each physical register.
    pub fn full_tags(&self) -> u16 {
        let top = usize::from(self.status >> 11 & 7);
        let tag = |physical: usize| {
            let value = u128::from_le_bytes(self.x87[(physical + 8 - top) % 8]);
            match ((value >> 64) & 0x7fff, value as u64) {
                _ if self.tags >> physical & 1 == 0 => 3,
                (0, 0) => 1,
                (0 | 0x7fff, _) | (_, ..0x8000_0000_0000_0000) => 2,
                _ => 0,
            }
        };
        (0..8).map(|physical| tag(physical) << (2 * physical)).sum()
    }
}

#[derive(Clone, Debug, PartialEq)]
#[repr(C)]
pub struct Cpu {
    pub legacy: Legacy,
    /// Bits 128 to 255 of the first 16 vector registers.
    pub ymm_high: [[u8; 16]; 16],
    /// Their bits 256 to 511.
    pub zmm_high: [[u8; 32]; 16],
    /// `zmm16` to `zmm31`.
    pub zmm_extra: [[u8; 64]; 16],
    pub masks: [[u8; 8]; 8],
    pub general: [u64; 16],
    pub pc: Address,
    pub flags: u64,
    pub fs_base: Address,
    pub gs_base: Address,
}

/// The state in which the kernel starts a program.
impl Default for Cpu {
    fn default() -> Self {
        Self {
            legacy: Legacy::INITIAL,
            ymm_high: [[0; 16]; 16],
            zmm_high: [[0; 32]; 16],
            zmm_extra: [[0; 64]; 16],
            masks: [[0; 8]; 8],
            general: [0; 16],
            pc: Address(0),
            flags: flag::FIXED,
            fs_base: Address(0),
            gs_base: Address(0),
        }
    }
}

impl Cpu {
    pub const SYSCALL_LENGTH: u64 = 2;

    /// Each field in turn, as a stored state has them.
    pub fn to_bytes(&self) -> Vec<u8> {
        let Self { legacy, general, pc, flags, fs_base, gs_base, .. } = self;
        let words = general.iter().chain([&pc.0, flags, &fs_base.0, &gs_base.0]);
        let parts: [&[u8]; 10] = [
            &legacy.control.to_le_bytes(),
            &legacy.status.to_le_bytes(),
            &[legacy.tags],
            &legacy.mxcsr.to_le_bytes(),
            legacy.x87.as_flattened(),
            legacy.xmm.as_flattened(),
            self.ymm_high.as_flattened(),
            self.zmm_high.as_flattened(),
            self.zmm_extra.as_flattened(),
            self.masks.as_flattened(),
        ];
        words.flat_map(|word| word.to_le_bytes()).chain(parts.concat()).collect()
    }

    pub fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        let mut fill =
            |field: &mut [u8]| bytes.split_off(..field.len()).map(|it| field.copy_from_slice(it));
        let (mut cpu, mut words, mut small) = (Self::default(), [[0; 8]; 20], [0; 9]);
        fill(words.as_flattened_mut())?;
        fill(&mut small)?;
        fill(cpu.legacy.x87.as_flattened_mut())?;
        fill(cpu.legacy.xmm.as_flattened_mut())?;
        fill(cpu.ymm_high.as_flattened_mut())?;
        fill(cpu.zmm_high.as_flattened_mut())?;
        fill(cpu.zmm_extra.as_flattened_mut())?;
        fill(cpu.masks.as_flattened_mut())?;
        let [general @ .., pc, flags, fs_base, gs_base] = words.map(u64::from_le_bytes);
        (cpu.general, [cpu.pc, cpu.fs_base, cpu.gs_base]) =
            (general, [pc, fs_base, gs_base].map(Address));
        cpu.set(Register::FLAGS, flags);
        let half = |at: usize| u16::from_le_bytes([small[at], small[at + 1]]);
        let legacy = &mut cpu.legacy;
        // The upper half of `mxcsr` is reserved.
        (legacy.control, legacy.status, legacy.tags, legacy.mxcsr) =
            (half(0), half(2), small[4], half(5).into());
        bytes.is_empty().then_some(cpu)
    }

    /// Whether they agree, but for the flags, some of which a processor may leave undefined.
    pub fn is_like(&self, other: &Self) -> bool {
        let defined =
            |cpu: &Self| Self { flags: cpu.flags & !flag::ARITHMETIC, ..cpu.clone() }.to_bytes();
        defined(self) == defined(other)
    }

    pub fn stack_pointer(&self) -> Address {
        Address(self.general[reg::RSP])
    }

    /// A digest of the general registers. It leaves out the flags, some of which are undefined.
    #[inline]
    pub fn digest(&self) -> u32 {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let mut weight = ODD;
        let mut sum = 0u64;
        for value in self.general {
            sum = sum.wrapping_add((value ^ value >> 32).wrapping_mul(weight));
            weight = weight.wrapping_mul(ODD);
        }
        (sum >> 32) as u32
    }

    #[inline]
    pub fn syscall_arguments(&self) -> [u64; 6] {
        [reg::RDI, reg::RSI, reg::RDX, reg::R10, reg::R8, reg::R9].map(|index| self.general[index])
    }

    /// Leaves the `syscall` instruction at `pc` as the kernel would.
    #[inline]
    pub fn finish_syscall(&mut self, result: i64) {
        self.pc = self.pc + Self::SYSCALL_LENGTH;
        self.general[reg::RAX] = result as u64;
        self.general[reg::RCX] = self.pc.0;
        self.general[reg::R11] = self.flags;
    }

    /// The registers of a thread that this one has just created.
    pub fn spawned(&self, stack: Address, fs_base: Address) -> Self {
        let mut child = Self { fs_base, ..self.clone() };
        child.general[reg::RAX] = 0;
        child.general[reg::RSP] = stack.0;
        child
    }

    /// Ignores a register that does not exist.
    pub fn set(&mut self, register: Register, value: u64) {
        match register {
            Register::FS_BASE => self.fs_base = Address(value),
            Register::GS_BASE => self.gs_base = Address(value),
            Register::FLAGS => self.flags = value & flag::USER | flag::FIXED,
            Register(index) => {
                if let Some(slot) = self.general.get_mut(usize::from(index)) {
                    *slot = value;
                }
            }
        }
    }

    /// A general register of any width, or a segment's base.
    pub fn value_of(&self, register: Named) -> Option<u64> {
        match register {
            Named::FS => Some(self.fs_base.0),
            Named::GS => Some(self.gs_base.0),
            _ if register.is_segment_register() => Some(0),
            Named::AH | Named::CH | Named::DH | Named::BH => {
                Some(self.general[register.full_register().number()] >> 8 & 0xff)
            }
            _ if register.is_gpr() => {
                let whole = self.general[register.full_register().number()];
                Some(whole & u64::MAX >> (64 - 8 * register.size()))
            }
            _ => None,
        }
    }

    /// The address of an instruction's explicit memory operand, unless a vector indexes it.
    pub fn operand_address(&self, instruction: &Instruction) -> Option<Address> {
        let operand = crate::classify::memory_operand(instruction)?;
        instruction.virtual_address(operand, 0, |name, _, _| self.value_of(name)).map(Address)
    }

    /// A register, or one element of a vector register, as iced asks for them to form an address.
    pub fn address_part(&self, register: Named, element: usize, size: usize) -> Option<u64> {
        if !register.is_vector_register() {
            return self.value_of(register);
        }
        let vector = self.vector(register.number());
        let bytes = vector.get(element * size..)?.get(..size)?;
        Some(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// All 512 bits of a vector register.
    pub fn vector(&self, number: usize) -> [u8; 64] {
        if number >= 16 {
            return self.zmm_extra[number % 16];
        }
        let mut bytes = [0; 64];
        bytes[..16].copy_from_slice(&self.legacy.xmm[number]);
        bytes[16..32].copy_from_slice(&self.ymm_high[number]);
        bytes[32..].copy_from_slice(&self.zmm_high[number]);
        bytes
    }

    /// Resets the x87 and vector state, as the kernel does for a signal handler.
    pub(crate) fn reset_floating_point(&mut self) {
        let Self { general, pc, flags, fs_base, gs_base, .. } = *self;
        *self = Self { general, pc, flags, fs_base, gs_base, ..Self::default() };
    }
}
