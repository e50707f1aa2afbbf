//! Tells quickly whether an instruction is simply copied, as four in five are.

use iced_x86::{Code, FlowControl, Instruction, Register};

use super::{Instrumentation, qemu};
use crate::classify::{InstructionFlow, flow_of, shows_flags, state_of_opcode};
use crate::reciprocals;

/// Which opcodes have been seen to need nothing, by the decoder's numbers.
pub(crate) struct Ordinary {
    opcodes: Vec<bool>,
    /// The registers whose use needs nothing either.
    registers: [bool; 256],
}

impl Default for Ordinary {
    fn default() -> Self {
        let mut registers = [false; 256];
        for register in Register::values() {
            registers[register as usize] = register == Register::None
                || register.is_gpr() && register.full_register() != Register::R11
                || register.is_xmm()
                || register.is_ymm();
        }
        Self { opcodes: vec![false; Code::values().len()], registers }
    }
}

impl Ordinary {
    /// It may say no of one that is.
    #[inline]
    pub fn holds(&mut self, instruction: &Instruction, instrumentation: &Instrumentation) -> bool {
        let named = [
            instruction.op0_register(),
            instruction.op1_register(),
            instruction.op2_register(),
            instruction.op3_register(),
            instruction.memory_base(),
            instruction.memory_index(),
        ];
        let plain = named.iter().fold(true, |all, &it| all & self.registers[it as usize & 255]);
        let known = &mut self.opcodes[instruction.code() as usize];
        if !*known {
            // The flow of `int` depends on its operand.
            *known = instruction.flow_control() == FlowControl::Next
                && flow_of(instruction) == InstructionFlow::Straight
                && instruction.code() != Code::Pause
                && state_of_opcode(instruction) == 0
                && !shows_flags(instruction)
                && !qemu::may_lose_flags(instruction)
                && !reciprocals::covers(instruction)
                && !instrumentation.unused.meets(instruction);
        }
        *known & plain & (instruction.segment_prefix() != Register::GS)
    }
}
