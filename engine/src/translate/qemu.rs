//! Works round a fault in QEMU's software emulation.
//!
//! QEMU computes the flags lazily. For `setcc`, `rcl` and `rcr` it overwrites what it computes them
//! from before it touches the memory operand. If that access takes a page fault, even one that the
//! kernel resolves unseen, the instruction starts again with other flags. Every conditional branch
//! is logged by such an instruction, and faults on the log are how the guest is stopped.
//!
//! Two `cmc`s change nothing, but make QEMU compute the flags first, and leave it nothing to lose.

use std::arch::x86_64::__cpuid;
use std::sync::LazyLock;

use iced_x86::{ConditionCode, FlowControl, Instruction, Mnemonic};

use super::Translator;
use crate::classify::memory_operand;

pub(crate) static IS_EMULATED: LazyLock<bool> = LazyLock::new(|| {
    let hypervisor = __cpuid(0x4000_0000);
    [hypervisor.ebx, hypervisor.ecx, hypervisor.edx].map(u32::to_le_bytes).as_flattened()
        == b"TCGTCGTCGTCG"
});

/// Whether this processor may lose the flags at a fault in some instruction with this opcode.
pub(super) fn may_lose_flags(instruction: &Instruction) -> bool {
    let is_setcc = || {
        instruction.condition_code() != ConditionCode::None
            && instruction.flow_control() == FlowControl::Next
            && instruction.op_count() == 1
    };
    *IS_EMULATED && (matches!(instruction.mnemonic(), Mnemonic::Rcl | Mnemonic::Rcr) || is_setcc())
}

impl Translator<'_> {
    /// Call before emitting an instruction that would lose the flags. Emits nothing on a real
    /// processor.
    pub(super) fn compute_flags_early(&mut self) {
        const CMC: u8 = 0xf5;
        if *IS_EMULATED {
            self.out.code.raw(&[CMC, CMC]);
        }
    }

    pub(super) fn keep_flags_across_fault(&mut self, instruction: &Instruction) {
        if may_lose_flags(instruction) && memory_operand(instruction).is_some() {
            self.compute_flags_early();
        }
    }
}
