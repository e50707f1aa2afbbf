//! Instructions whose results come from the machine. Each is run here, and logged as an event.

use iced_x86::{Instruction, InstructionInfoFactory, OpAccess};
use ttd_engine::reg::{RAX, RBX, RCX, RDX, RSP};
use ttd_engine::{GuestFault, Stop, flag};
use ttd_trace_format::{Address, Effect, EventKind, InputKind, Register, SignalCause, Span};

use super::Task;
use super::raw::processor::{time, time_and_processor};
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
    fn carry_out(
        &mut self,
        kind: InputKind,
        instruction: &Instruction,
    ) -> Result<Address, GuestFault> {
        let (eax, ecx) = (self.cpu.general[RAX] as u32, self.cpu.general[RCX] as u32);
        match kind {
            InputKind::Cpuid => {
                let answer = self.rt.cpuid.answer(eax, ecx);
                for (index, value) in [RAX, RBX, RCX, RDX].into_iter().zip(answer) {
                    self.set_general(index, value);
                }
            }
            InputKind::Rdtsc => self.set_pair(time()),
            InputKind::Rdtscp => {
                let (time, processor) = time_and_processor();
                self.set_pair(time);
                self.set_general(RCX, processor);
            }
            InputKind::Rdpid => self.set_destination(instruction, time_and_processor().1.into()),
            InputKind::Rdrand | InputKind::Rdseed => {
                let bytes = self.rt.random_and_clock.random_bytes(Source::Processor);
                self.set_destination(instruction, u64::from_le_bytes(bytes));
                self.set_register(
                    Register::FLAGS,
                    self.cpu.flags & !flag::ARITHMETIC | flag::CARRY,
                );
            }
            InputKind::Xgetbv if ecx == 0 => self.set_pair(self.rt.cpuid.enabled_state()),
            InputKind::Xgetbv => return Err(GuestFault::GENERAL_PROTECTION),
            InputKind::Descriptor => self.read_machine_state(instruction)?,
            InputKind::Transcendental => {
                self.sample()?;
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

    /// Runs the instruction at `pc` on this processor.
    fn sample(&mut self) -> Result<(), GuestFault> {
        loop {
            match self.rt.engine.sample(&mut self.cpu) {
                // The instruction was fetched just now, so the shadow is recent enough.
                Stop::SharedCode => {}
                Stop::Fault(fault) => return Err(fault),
                _ => return Ok(()),
            }
        }
    }

    /// Runs `sgdt`, `lar` or one of their kin, and logs all that it may have written.
    fn read_machine_state(&mut self, instruction: &Instruction) -> Result<(), GuestFault> {
        let operand = self
            .cpu
            .operand_address(instruction)
            .map(|address| Span::new(address, instruction.memory_size().size() as u64));
        if let Err(fault) = self.sample() {
            if self.touches_shared_memory(Stop::Fault(fault)) {
                let name = format!("{:?}", instruction.mnemonic()).to_lowercase();
                self.give_up(&format!("`{name}` on shared memory"));
            }
            return Err(fault);
        }
        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(instruction);
        let writes = |access| !matches!(access, OpAccess::Read | OpAccess::CondRead);
        for used in info.used_registers() {
            if used.register().is_gpr() && writes(used.access()) {
                let index = used.register().full_register().number();
                self.set_general(index, self.cpu.general[index]);
            }
        }
        self.set_register(Register::FLAGS, self.cpu.flags);
        if let Some(operand) = operand
            && info.used_memory().iter().any(|used| writes(used.access()))
        {
            self.log_memory(operand);
        }
        Ok(())
    }
}
