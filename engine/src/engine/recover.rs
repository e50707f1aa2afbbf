//! Gets back to a guest instruction boundary from the middle of its translation.

use ttd_trace_format::Address;

use super::{Engine, Stop};
use crate::classify::{InstructionFlow, flow_of};
use crate::cpu::{Cpu, reg};
use crate::fault::GuestFault;
use crate::translate::SpilledRegisters;

fn is_canonical(address: Address) -> bool {
    (address.0 << 16) as i64 >> 16 == address.0 as i64
}

impl Engine {
    pub(super) fn recover_from_fault(&mut self, cpu: &mut Cpu) -> Stop {
        let slots = self.region.slots();
        let (mut fault, host) = (slots.fault, slots.fault_site as u32);
        let Some(site) = self.cache.site(host) else {
            return Stop::Unsupported("a write over ttd's code cache");
        };
        if !site.r11_is_guest {
            self.take_back_r11(cpu);
        }
        cpu.pc = site.pc;
        match site.spilled {
            SpilledRegisters::Nothing => {}
            SpilledRegisters::RaxAndRcx => self.take_back_rax_and_rcx(cpu),
            SpilledRegisters::Scratch(register) => {
                cpu.general[usize::from(register)] = self.region.slots().scratch;
            }
            SpilledRegisters::SharedAccess(register) => {
                self.take_back_rax_and_rcx(cpu);
                cpu.general[usize::from(register)] = self.region.slots().scratch;
                return Stop::SharedAccess;
            }
        }
        if !site.r11_is_guest && self.log.stopped_a_tick(&mut self.region, fault.address) {
            return Stop::Tick;
        }
        if fault.address == Address(host.into()) {
            fault.address = site.pc;
        }
        Stop::Fault(fault)
    }

    fn take_back_rax_and_rcx(&mut self, cpu: &mut Cpu) {
        let slots = self.region.slots();
        (cpu.general[reg::RAX], cpu.general[reg::RCX]) = (slots.rax, slots.rcx);
    }

    /// Completes an indirect branch that found no landing pad.
    pub(super) fn follow_missed_branch(&mut self, cpu: &mut Cpu, stepping: bool) -> Option<Stop> {
        let target = Address(cpu.general[reg::RAX]);
        self.take_back_rax_and_rcx(cpu);
        if !is_canonical(target) {
            return Some(self.undo_branch(cpu));
        }
        cpu.pc = target;
        let id = self.log.push_target(&mut self.region, target);
        if stepping {
            return Some(Stop::Stepped);
        }
        self.make_room();
        self.cache.add_pad(&mut self.region, target, id);
        None
    }

    /// The processor faults at a branch to a non-canonical address, not at its target. That is the
    /// usual end of a smashed stack, and the branch is what the user needs to see.
    fn undo_branch(&mut self, cpu: &mut Cpu) -> Stop {
        let slots = self.region.slots();
        slots.outcome_cursor -= 1;
        if let Some(site) = self.cache.site(slots.source) {
            cpu.pc = site.pc;
        }
        if let Ok(branch) = self.instruction_at(cpu.pc)
            && flow_of(&branch) != InstructionFlow::IndirectJump
        {
            let moved = i64::from(branch.stack_pointer_increment()) as u64;
            cpu.general[reg::RSP] = cpu.general[reg::RSP].wrapping_sub(moved);
        }
        Stop::Fault(GuestFault::GENERAL_PROTECTION)
    }
}
