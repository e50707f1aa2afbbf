//! A guest's threads as a client sees them, and the running one as compiled expressions do.

use serde::{Deserialize, Serialize};
use ttd_engine::{Cpu, memory, reg};
use ttd_symbols::{Target, TargetRegister};
use ttd_trace_format::{Address, EventKind, Span, ThreadId};

use crate::machine::Machine;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadRegisters {
    /// In the CPU's numbering: `rax`, `rcx`, `rdx`, `rbx`, `rsp`, `rbp`, `rsi`, `rdi`, `r8` and on.
    pub general: [u64; 16],
    pub pc: Address,
    pub flags: u64,
    pub fs_base: Address,
    pub gs_base: Address,
    pub mxcsr: u32,
    pub xmm: [u128; 16],
    /// Bits 128 to 255 of the vector registers.
    pub ymm_high: [u128; 16],
    /// `st0` first, 80 bits of each.
    pub x87: [u128; 8],
    pub x87_control: u16,
    pub x87_status: u16,
    /// Two bits for each physical register.
    pub x87_tags: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadState {
    pub id: ThreadId,
    /// It differs from the image's for a `vfork` child.
    pub process: ThreadId,
    /// The system call in which it gave way to another thread, or in which the record ends.
    pub waiting_in: Option<u32>,
    pub registers: ThreadRegisters,
}

const SYSCALL: [u8; 2] = [0x0f, 0x05];
const X87_BITS: u128 = (1 << 80) - 1;

impl From<&Cpu> for ThreadRegisters {
    fn from(cpu: &Cpu) -> Self {
        let Cpu { general, pc, flags, fs_base, gs_base, legacy, .. } = *cpu;
        Self {
            general,
            pc,
            flags,
            fs_base,
            gs_base,
            mxcsr: legacy.mxcsr,
            xmm: legacy.xmm.map(u128::from_le_bytes),
            ymm_high: cpu.ymm_high.map(u128::from_le_bytes),
            x87: legacy.x87.map(|bytes| u128::from_le_bytes(bytes) & X87_BITS),
            x87_control: legacy.control,
            x87_status: legacy.status,
            x87_tags: legacy.full_tags(),
        }
    }
}

impl ThreadRegisters {
    pub fn get(&self, register: TargetRegister) -> Option<u128> {
        Some(match register {
            TargetRegister::General(number) => (*self.general.get(usize::from(number))?).into(),
            TargetRegister::Rip => self.pc.0.into(),
            TargetRegister::Flags => self.flags.into(),
            TargetRegister::FsBase => self.fs_base.0.into(),
            TargetRegister::GsBase => self.gs_base.0.into(),
            TargetRegister::Xmm(number) => *self.xmm.get(usize::from(number))?,
            TargetRegister::St(number) => *self.x87.get(usize::from(number))?,
        })
    }
}

impl ThreadState {
    /// In order of id. The running thread is listed even if it has just exited.
    pub(super) fn all_of(machine: &Machine) -> Vec<Self> {
        let about_to_wait = match machine.event_here().map(|event| event.kind) {
            Some(EventKind::Switch { waiting_in, .. }) => waiting_in,
            Some(EventKind::Halt) if machine.read(Span::new(machine.cpu.pc, 2)) == SYSCALL => {
                Some(machine.cpu.general[reg::RAX] as u32)
            }
            _ => None,
        };
        let states = machine.threads.iter().map(|(&id, thread)| {
            let (cpu, waiting_in) = match id == machine.thread {
                true => (&*machine.cpu, about_to_wait),
                false => (&*thread.cpu, thread.waiting_in),
            };
            Self { id, process: thread.process, waiting_in, registers: cpu.into() }
        });
        states.collect()
    }
}

impl Target for Machine {
    #[inline]
    fn read(&self, address: Address, buffer: &mut [u8]) -> bool {
        let span = Span::new(address, buffer.len() as u64);
        let mappings = &self.engine.space.mappings;
        let is_guests = mappings.at(span.start).is_some_and(|(extent, _)| {
            span.end() <= extent.end() || mappings.gaps(span).is_empty()
        });
        buffer.is_empty() || is_guests && memory::read(span.start, buffer).is_ok()
    }

    #[inline]
    fn register(&self, register: TargetRegister) -> Option<u128> {
        match register {
            TargetRegister::General(number) => {
                Some((*self.cpu.general.get(usize::from(number))?).into())
            }
            TargetRegister::Rip => Some(self.cpu.pc.0.into()),
            TargetRegister::FsBase => Some(self.cpu.fs_base.0.into()),
            _ => ThreadRegisters::from(&*self.cpu).get(register),
        }
    }
}
