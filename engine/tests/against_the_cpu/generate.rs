//! Makes random functions that are safe to run: random encodings of real instructions, with their
//! memory operands aimed at a data area, woven together with every kind of branch.

use capstone::prelude::*;
use fastrand::Rng;
use iced_x86::{
    CpuidFeature, Decoder, DecoderOptions, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register,
};
use ttd_engine::{InstructionFlow, flow_of};

/// The data area lies this far after the code. It holds the state on entry and on return.
pub const DATA: usize = 0x4000;
pub const DATA_LENGTH: usize = 0x1000;
/// An `fxsave` area.
pub const LEGACY_STATE: usize = 0x400;
const GENERAL: usize = 0;
const VECTORS: usize = 0x100;
const FLAGS: usize = 0x300;
const COUNTER: usize = 0x308;
const POINTER: usize = 0x310;
const OPERANDS: usize = 0x800;
const RSP: u8 = 4;

pub struct Generator {
    rng: Rng,
    base: u64,
    code: Vec<u8>,
    factory: InstructionInfoFactory,
    second_opinion: Capstone,
    only_integers: bool,
}

fn is_supported(feature: &CpuidFeature, only_integers: bool) -> bool {
    use CpuidFeature::*;
    match feature {
        INTEL8086 | INTEL186 | INTEL386 | INTEL486 | X64 | CMOV | CX8 => true,
        _ if only_integers => false,
        FPU | FPU387 | MMX | SSE | SSE2 | MULTIBYTENOP => true,
        SSE3 | SSSE3 | SSE4_1 | SSE4_2 | POPCNT | CMPXCHG16B => is_x86_feature_detected!("sse4.2"),
        AVX | AVX2 | FMA | BMI1 | BMI2 | LZCNT | MOVBE | F16C => is_x86_feature_detected!("avx2"),
        _ => false,
    }
}

/// QEMU misreads stray prefixes, and lacks the second encoding of `test`.
fn is_usual_encoding(instruction: &Instruction, bytes: &[u8]) -> bool {
    let mut encoder = iced_x86::Encoder::new(64);
    encoder.encode(instruction, 0).is_ok()
        && encoder.take_buffer() == bytes
        && !format!("{:?}", instruction.code()).ends_with("r1")
}

impl Generator {
    /// A function of no arguments, to be placed at `base`.
    pub fn function(seed: u64, base: u64, only_integers: bool) -> Vec<u8> {
        let second_opinion =
            Capstone::new().x86().mode(arch::x86::ArchMode::Mode64).build().unwrap();
        let factory = InstructionInfoFactory::new();
        let mut this = Self {
            rng: Rng::with_seed(seed),
            base,
            code: Vec::new(),
            factory,
            second_opinion,
            only_integers,
        };
        // Push the callee-saved registers, and start the x87 afresh.
        this.code.extend(b"\x53\x55\x41\x54\x41\x55\x41\x56\x41\x57");
        this.on_data(&[0x48, 0x0f, 0xae, 0x0d], LEGACY_STATE);
        this.move_state(0x8b, 0x10);
        this.code.extend([0x39, 0xc8]);
        for _ in 0..12 {
            this.structure(true);
        }
        this.move_state(0x89, 0x11);
        this.code.push(0x9c);
        this.on_data(&[0x8f, 0x05], FLAGS);
        this.on_data(&[0x48, 0x0f, 0xae, 0x05], LEGACY_STATE);
        // cld; fninit; the pops; ret
        this.code.extend(b"\xfc\xdb\xe3\x41\x5f\x41\x5e\x41\x5d\x41\x5c\x5d\x5b\xc3");
        this.code
    }

    fn here(&self) -> u64 {
        self.base + self.code.len() as u64
    }

    /// An instruction that ends with a RIP-relative displacement into the data.
    fn on_data(&mut self, start: &[u8], offset: usize) {
        self.code.extend(start);
        self.code.extend(((DATA + offset - self.code.len() - 4) as u32).to_le_bytes());
    }

    /// Loads or stores every general and vector register.
    fn move_state(&mut self, general: u8, vector: u8) {
        for number in 0..16u8 {
            let (high, modrm) = (number >> 3, (number & 7) << 3 | 5);
            if number != RSP {
                self.on_data(
                    &[0x48 | high << 2, general, modrm],
                    GENERAL + 8 * usize::from(number),
                );
            }
            if is_x86_feature_detected!("avx") {
                self.on_data(
                    &[0xc5, 0xfc ^ high << 7, vector, modrm],
                    VECTORS + 32 * usize::from(number),
                );
            }
        }
    }

    fn set(&mut self, register: u8, value: u64) {
        self.code.extend([0x48 | register >> 3, 0xb8 | register & 7]);
        self.code.extend(value.to_le_bytes());
    }

    fn any_register(&mut self) -> u8 {
        // The engine keeps its log in r11, and spills rax and rcx.
        *self.rng.choice(&[0, 1, 11, 11, 2, 3, 5, 6, 7, 8, 12, 13, 15]).unwrap()
    }

    /// Emits a branch with a 32-bit displacement over whatever `body` emits.
    fn over(&mut self, opcode: &[u8], body: impl FnOnce(&mut Self)) {
        self.code.extend(opcode.iter().chain(&[0; 4]));
        let start = self.code.len();
        body(self);
        let distance = (self.code.len() - start) as u32;
        self.code[start - 4..start].copy_from_slice(&distance.to_le_bytes());
    }

    fn back_to(&mut self, opcode: &[u8], target: u64) {
        self.code.extend(opcode);
        self.code.extend((target.wrapping_sub(self.here() + 4) as u32).to_le_bytes());
    }

    fn straight(&mut self) {
        for _ in 0..self.rng.u32(1..6) {
            while !self.try_instruction() {}
        }
    }

    fn structure(&mut self, may_loop: bool) {
        self.straight();
        match self.rng.u32(0..5) {
            0 | 1 => {
                let condition = self.rng.u8(0x80..0x90);
                self.over(&[0x0f, condition], Self::straight);
            }
            // loopne, loope, loop or jrcxz, over a jump.
            2 => {
                let count = self.rng.u64(0..3);
                self.set(1, count);
                self.code.extend([self.rng.u8(0xe0..=0xe3), 5]);
                self.over(&[0xe9], Self::straight);
            }
            3 if may_loop => {
                let rounds = self.rng.u64(1..6);
                self.set(0, rounds);
                self.on_data(&[0x89, 0x05], COUNTER);
                let top = self.here();
                self.structure(false);
                self.on_data(&[0xff, 0x0d], COUNTER);
                self.back_to(&[0x0f, 0x85], top);
            }
            _ => self.call(),
        }
    }

    fn call(&mut self) {
        let routine = self.here() + 5;
        self.over(&[0xe9], |this| {
            this.straight();
            this.code.push(0xc3);
        });
        let register = self.any_register();
        let (rex, low) = (0x40 | register >> 3, register & 7);
        self.set(register, routine);
        self.on_data(&[0x48 | register >> 3 << 2, 0x89, low << 3 | 5], POINTER);
        match self.rng.u32(0..4) {
            0 => self.back_to(&[0xe8], routine),
            1 => self.code.extend([rex, 0xff, 0xd0 | low]),
            2 => self.on_data(&[0xff, 0x15], POINTER),
            _ => {
                self.set(register, self.base + (DATA + POINTER) as u64 - 8);
                self.code.extend([rex, 0xff, 0x54, 0x20 | low, 8]);
            }
        }
    }

    fn random_encoding(&mut self) -> Vec<u8> {
        let rng = &mut self.rng;
        let mut bytes = Vec::new();
        if rng.u32(0..3) == 0 {
            bytes.extend([
                0xc4,
                rng.u8(..) & 0xe0 | rng.u8(1..4),
                rng.u8(..) | if rng.bool() { 0x78 } else { 0 },
            ]);
        } else {
            bytes.extend(rng.choice([0x66, 0xf2, 0xf3, 0xf0]).filter(|_| rng.u32(0..3) == 0));
            bytes.extend(Some(rng.u8(0x40..0x50)).filter(|_| rng.u32(0..4) != 0));
            bytes.extend(
                *rng.choice(&[&[][..], &[], &[0x0f], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]])
                    .unwrap(),
            );
        }
        bytes.push(rng.u8(..));
        // Often RIP-relative, and often naming r11.
        let modrm = rng.u8(..);
        bytes.push(
            *rng.choice(&[modrm, modrm & 0x38 | 5, modrm & 0xc7 | 0x18, modrm & 0xf8 | 3]).unwrap(),
        );
        bytes.extend((0..12).map(|_| rng.u8(..)));
        bytes
    }

    fn is_harmless(&mut self, instruction: &Instruction) -> bool {
        use Mnemonic::*;
        let touches_what_it_must_not =
            self.factory.info(instruction).used_registers().iter().any(|used| {
                let register = used.register().full_register();
                register == Register::RSP
                    || register.is_segment_register() && used.access() != OpAccess::Read
            });
        let bit_string = matches!(instruction.mnemonic(), Bt | Bts | Btr | Btc)
            && instruction.op1_kind() == OpKind::Register;
        flow_of(instruction) == InstructionFlow::Straight
            && instruction.cpuid_features().iter().all(|it| is_supported(it, self.only_integers))
            && !(instruction.is_privileged()
                || instruction.is_string_instruction()
                || instruction.is_vsib())
            && !(touches_what_it_must_not || bit_string || instruction.has_segment_prefix())
            && !matches!(
                instruction.mnemonic(),
                Div | Idiv | Int | Ud0 | Ud1 | Ud2 | Xlatb | Std | Rsm | Reservednop
            )
            && !matches!(
                instruction.mnemonic(),
                Ldmxcsr | Vldmxcsr | Fldcw | Fldenv | Frstor | Fnstenv | Fnsave
            )
            && !matches!(instruction.mnemonic(), Maskmovq | Maskmovdqu | Vmaskmovdqu)
    }

    fn try_instruction(&mut self) -> bool {
        let mut bytes = self.random_encoding();
        let mut decoder = Decoder::new(64, &bytes, DecoderOptions::NONE);
        let instruction = decoder.decode();
        let displacement_at = decoder.get_constant_offsets(&instruction).displacement_offset();
        if !self.is_harmless(&instruction) {
            return false;
        }
        // Only what both decoders read alike, so that the test does not take iced's word for it.
        let decoded = self.second_opinion.disasm_count(&bytes, 0, 1).unwrap();
        if decoded.first().map(|other| other.len()) != Some(instruction.len()) {
            return false;
        }
        drop(decoded);
        bytes.truncate(instruction.len());
        if self.only_integers && !is_usual_encoding(&instruction, &bytes) {
            return false;
        }
        let operand = self.base + (DATA + OPERANDS + 64 * self.rng.usize(0..16)) as u64;
        if instruction.is_ip_rel_memory_operand() {
            if instruction.memory_base() != Register::RIP {
                return false;
            }
            let distance = operand - self.here() - bytes.len() as u64;
            bytes[displacement_at..][..4].copy_from_slice(&(distance as u32).to_le_bytes());
        } else if (0..instruction.op_count())
            .any(|index| instruction.op_kind(index) == OpKind::Memory)
        {
            let (base, index) = (instruction.memory_base(), instruction.memory_index());
            if !base.is_gpr64() || base == index || base == Register::RSP {
                return false;
            }
            let count = if index == Register::None { 0 } else { self.rng.u64(0..100) };
            if index != Register::None {
                self.set(index.number() as u8, count);
            }
            let offset = instruction
                .memory_displacement64()
                .wrapping_add(count * u64::from(instruction.memory_index_scale()));
            self.set(base.number() as u8, operand.wrapping_sub(offset));
        }
        self.code.extend(bytes);
        true
    }
}
