//! Instructions whose results come from the machine. Each is run here, and logged as an event.

use std::arch::asm;
use std::arch::x86_64::{__rdtscp, _rdtsc};

use iced_x86::{Instruction, OpKind};
use ttd_engine::reg::{RAX, RBX, RCX, RDX, RSP};
use ttd_engine::{Fault, Stop, flag};
use ttd_trace_format::{Address, Effect, EventKind, InputKind, Register, SignalCause};

use super::Task;
use super::tasks::Poll;
use crate::link::Source;

impl Task {
    pub(super) fn read_input(&mut self, kind: InputKind) {
        let before = self.moment();
        let read = self
            .rt
            .engine
            .instruction_at(self.cpu.pc)
            .and_then(|instruction| self.carry_out(kind, &instruction));
        match read {
            Ok(next) => {
                self.cpu.pc = next;
                self.commit(before, EventKind::Input(kind));
                if matches!(kind, InputKind::Rdtsc | InputKind::Rdtscp) {
                    self.note_poll(Poll::Clock);
                }
            }
            Err(fault) => self.raise(fault, SignalCause::Fault),
        }
    }

    pub(super) fn set_register(&mut self, register: Register, value: u64) {
        self.cpu.set(register, value);
        self.effect(Effect::SetRegister { register, value });
    }

    fn set_general(&mut self, index: usize, value: impl Into<u64>) {
        self.set_register(Register(index as u8), value.into());
    }

    fn set_pair(&mut self, value: u64) {
        self.set_general(RAX, value as u32);
        self.set_general(RDX, value >> 32);
    }

    /// Writes an instruction's first operand as the processor does for its width.
    fn set_destination(&mut self, instruction: &Instruction, value: u64) {
        let register = instruction.op0_register();
        let index = register.full_register().number();
        match register.size() {
            2 => self.set_general(index, self.cpu.general[index] & !0xffff | value & 0xffff),
            4 => self.set_general(index, value as u32),
            _ => self.set_general(index, value),
        }
    }

    /// Returns where execution goes on.
    fn carry_out(&mut self, kind: InputKind, instruction: &Instruction) -> Result<Address, Fault> {
        let (eax, ecx) = (self.cpu.general[RAX] as u32, self.cpu.general[RCX] as u32);
        match kind {
            InputKind::Cpuid => {
                let answer = self.rt.cpuid.answer(eax, ecx);
                for (index, value) in [RAX, RBX, RCX, RDX].into_iter().zip(answer) {
                    self.set_general(index, value);
                }
            }
            // SAFETY: every x86-64 processor has it.
            InputKind::Rdtsc => self.set_pair(unsafe { _rdtsc() }),
            InputKind::Rdtscp => {
                let (time, processor) = time_and_processor();
                self.set_pair(time);
                self.set_general(RCX, processor);
            }
            InputKind::Rdpid => self.set_destination(instruction, time_and_processor().1.into()),
            InputKind::Rdrand | InputKind::Rdseed => {
                let bytes = self.rt.chance.random_bytes(Source::Processor);
                self.set_destination(instruction, u64::from_le_bytes(bytes));
                self.set_register(
                    Register::FLAGS,
                    self.cpu.flags & !flag::ARITHMETIC | flag::CARRY,
                );
            }
            InputKind::Xgetbv if ecx == 0 => self.set_pair(self.rt.cpuid.enabled_state()),
            InputKind::Xgetbv => return Err(Fault::GENERAL_PROTECTION),
            InputKind::Descriptor => {
                let selector = match (instruction.op1_kind(), self.cpu.operand_address(instruction))
                {
                    (OpKind::Memory, Some(address)) => {
                        u16::from_le_bytes(ttd_engine::memory::read_array(self.view(address))?)
                    }
                    _ => self.cpu.value_of(instruction.op1_register()).unwrap_or(0) as u16,
                };
                let limit = segment_limit(selector);
                if let Some(limit) = limit {
                    self.set_destination(instruction, limit.into());
                }
                let zero = if limit.is_some() { flag::ZERO } else { 0 };
                self.set_register(Register::FLAGS, self.cpu.flags & !flag::ZERO | zero);
            }
            InputKind::Transcendental => {
                let stop = loop {
                    match self.rt.engine.sample(&mut self.cpu) {
                        // The instruction was fetched just now, so the shadow is recent enough.
                        Stop::SharedCode => {}
                        stop => break stop,
                    }
                };
                if let Stop::Fault(fault) = stop {
                    return Err(fault);
                }
                self.effect(self.cpu.legacy.x87_effect());
            }
            InputKind::Iret => {
                const USER_CODE_SEGMENT: u16 = 0x33;
                let frame: [u8; 40] =
                    ttd_engine::memory::read_array(self.view(self.cpu.stack_pointer()))?;
                let [pc, segment, flags, stack] =
                    [0, 1, 2, 3].map(|index| u64::from_le_bytes(frame.as_chunks().0[index]));
                if segment as u16 != USER_CODE_SEGMENT {
                    self.give_up("a switch to another code segment");
                }
                self.set_register(Register::FLAGS, flags);
                self.set_general(RSP, stack);
                return Ok(Address(pc));
            }
        }
        Ok(Address(instruction.next_ip()))
    }
}

fn time_and_processor() -> (u64, u32) {
    let mut processor = 0;
    // SAFETY: the guest was about to run this very instruction, or `rdpid`, which is newer.
    (unsafe { __rdtscp(&mut processor) }, processor)
}

fn segment_limit(selector: u16) -> Option<u32> {
    let (limit, valid): (u32, u8);
    // SAFETY: `lsl` only reads a descriptor table, and never faults on a register.
    unsafe {
        asm!("lsl {0:e}, {1:e}", "setz {2}", inout(reg) 0 => limit, in(reg) u32::from(selector), out(reg_byte) valid, options(nomem, nostack));
    }
    (valid != 0).then_some(limit)
}
