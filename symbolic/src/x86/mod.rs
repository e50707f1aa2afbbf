//! What x86-64 instructions do to input, as terms.
//!
//! The processor still runs every instruction, so this only looks on, just before each. The data flow
//! that `ttd why` uses says whether one touches input at all, and is the whole model of those that
//! only move bytes. Each byte is checked against the real one as it is read, so a wrong model shows up
//! as an approximation, and never as a wrong condition.

mod bits;
mod flags;
mod integer;
mod operands;
pub mod shadow;
#[cfg(test)]
mod tests;
mod vector;

use iced_x86::{Instruction, InstructionInfoFactory, Register, UsedMemory};
use ttd_analysis::dataflow::instructions::{
    DataFlow, DataHolder, DataPart, RegisterSlot, TransferRule,
};
use ttd_engine::{Cpu, flag, is_repeated, reg};
use ttd_symbols::Target;
use ttd_trace_format::{Address, Position, Span};

use self::shadow::{Byte, ShadowMemory, ShadowRegisters};
use crate::path::{Approximations, Decision, DecisionKind};
use crate::term::{Term, Terms};

/// Of what `xsave` stores, up to the upper halves of AVX.
const SAVED_STATE: u64 = 832;
/// A repeated comparison is taken to read no further.
const LONGEST_COMPARISON: u64 = 256;

pub struct Decoded {
    instruction: Instruction,
    flow: DataFlow,
    memory: Vec<UsedMemory>,
    /// All that it reads, the registers of its addresses included.
    sources: Vec<DataPart>,
}

impl Decoded {
    pub fn new(instruction: Instruction, factory: &mut InstructionInfoFactory) -> Self {
        let info = factory.info(&instruction);
        let flow = DataFlow::of(&instruction, info, &Default::default());
        let mut sources = Vec::from_iter(
            flow.transfers.iter().flat_map(|it| &it.from).chain(&flow.deciders).copied(),
        );
        sources.extend(flow.accesses.iter().flat_map(|it| &it.registers));
        // The data flow leaves out what goes into the stack pointer.
        if instruction.op0_register() == Register::RSP {
            sources
                .extend(info.used_registers().iter().filter_map(|it| DataPart::of(it.register())));
        }
        sources.dedup();
        Self { memory: info.used_memory().to_vec(), instruction, flow, sources }
    }

    fn span(&self, index: u8, cpu: &Cpu) -> Span {
        let used = &self.memory[usize::from(index)];
        let address = used.virtual_address(0, |register, element, size| {
            cpu.address_part(register, element, size)
        });
        let (start, size) = (Address(address.unwrap_or(0)), used.memory_size().size() as u64);
        if !is_repeated(&self.instruction) {
            return Span::new(start, if size == 0 { SAVED_STATE } else { size });
        }
        let most =
            if self.instruction.rflags_modified() == 0 { 1 << 40 } else { LONGEST_COMPARISON };
        let size = self.instruction.memory_size().size() as u64;
        let length = cpu.general[reg::RCX].min(most) * size;
        Span::new(
            if cpu.flags & flag::DIRECTION == 0 { start } else { start + size - length },
            length,
        )
    }

    fn span_of(&self, index: u8, part: DataPart, cpu: &Cpu) -> Span {
        let whole = self.span(index, cpu);
        let length = whole.length.saturating_sub(part.offset.into());
        Span::new(
            whole.start + u64::from(part.offset),
            if part.length == u32::MAX { length } else { length.min(part.length.into()) },
        )
    }
}

#[derive(Default)]
pub struct Interpreter {
    pub terms: Terms,
    /// The running thread's.
    pub registers: ShadowRegisters,
    pub memory: ShadowMemory,
    pub decisions: Vec<Decision>,
    pub approximations: Approximations,
    /// For each source, up to where an integer instruction has loaded it.
    pub used: Vec<usize>,
    pub now: Position,
}

/// The interpreter, beside the machine as it is before one instruction.
pub struct InstructionContext<'a> {
    pub it: &'a mut Interpreter,
    pub cpu: &'a Cpu,
    pub target: &'a dyn Target,
}

struct InstructionStep<'a> {
    context: InstructionContext<'a>,
    instruction: &'a Instruction,
}

impl Interpreter {
    /// Makes the term's value a condition of the path.
    pub fn decide(&mut self, term: Term, kind: DecisionKind) {
        if self.terms.fixed(term).is_some() {
            return;
        }
        if self.terms.is_opaque(term) {
            self.approximations.note("the result of a function that prints");
        }
        self.decisions.push(Decision { term, kind, position: self.now });
        if kind != DecisionKind::Goal {
            self.terms.learn(term);
        }
    }

    #[inline]
    fn has_input(&self, decoded: &Decoded, part: DataPart, cpu: &Cpu) -> bool {
        match part.holder {
            DataHolder::Register(slot) => self.registers.has_input(slot, part.offset, part.length),
            DataHolder::Memory(index) => self.memory.has_input(decoded.span_of(index, part, cpu)),
        }
    }

    #[inline]
    pub fn is_touched(&self, decoded: &Decoded, cpu: &Cpu) -> bool {
        decoded.sources.iter().any(|part| self.has_input(decoded, *part, cpu))
    }

    /// All that the instruction writes is then the same for every input.
    #[inline]
    pub fn pass_over(&mut self, decoded: &Decoded, cpu: &Cpu) {
        for to in decoded.flow.transfers.iter().map(|it| it.to) {
            match to.holder {
                DataHolder::Register(slot) => self.registers.clear(slot, to.offset, to.length),
                DataHolder::Memory(index) => self.memory.clear(decoded.span_of(index, to, cpu)),
            }
        }
    }

    /// For an instruction that [`Self::is_touched`].
    pub fn interpret(&mut self, decoded: &Decoded, cpu: &Cpu, target: &dyn Target) {
        let mut step = InstructionStep {
            context: InstructionContext { it: self, cpu, target },
            instruction: &decoded.instruction,
        };
        if step.integer().or_else(|| step.bits()).or_else(|| step.vector()).is_none() {
            step.context.transfer(decoded);
        }
    }
}

impl InstructionContext<'_> {
    fn bytes_of(&mut self, decoded: &Decoded, part: DataPart) -> Vec<Byte> {
        match part.holder {
            DataHolder::Register(slot) => {
                let indexes = part.offset..part.offset + part.length.min(64);
                indexes.map(|index| self.it.registers.get(slot, index)).collect()
            }
            DataHolder::Memory(index) => {
                let span = decoded.span_of(index, part, self.cpu);
                let length = if self.it.memory.has_input(span) { span.length } else { 0 };
                (0..length).map(|offset| self.it.memory.get(span.start + offset)).collect()
            }
        }
    }

    /// Goes by the data flow alone: copies are exact, and anything else takes its recorded value.
    fn transfer(&mut self, decoded: &Decoded) {
        for slot in
            decoded.flow.accesses.iter().flat_map(|it| &it.registers).filter_map(|it| it.slot())
        {
            if slot.is_general() {
                self.pin_register(slot, DecisionKind::Pin);
            } else {
                self.it.approximations.note("a vector of addresses");
            }
        }
        let (mut copies, mut is_lost) = (Vec::new(), false);
        for transfer in &decoded.flow.transfers {
            match (transfer.rule, &transfer.from[..]) {
                (TransferRule::Copy | TransferRule::Upkeep, [from]) => {
                    copies.push((transfer.to, self.bytes_of(decoded, *from)))
                }
                (_, sources) => is_lost |= sources.iter().any(|it| self.is_live(decoded, *it)),
            }
        }
        if is_lost || decoded.flow.deciders.iter().any(|it| self.is_live(decoded, *it)) {
            let name = format!("{:?}", decoded.instruction.mnemonic()).to_lowercase();
            self.it.approximations.note(format!("the instruction {name}"));
            copies.clear();
        }
        self.it.pass_over(decoded, self.cpu);
        for (to, bytes) in copies {
            let repeated = (0..).zip(bytes.into_iter().cycle());
            match to.holder {
                DataHolder::Register(slot) => {
                    repeated.take(to.length as usize).for_each(|(index, it)| {
                        self.it.registers.set(slot, to.offset + index as u32, it)
                    });
                }
                DataHolder::Memory(index) => {
                    let span = decoded.span_of(index, to, self.cpu);
                    repeated
                        .take(span.length as usize)
                        .for_each(|(index, it)| self.it.memory.set(span.start + index, it));
                }
            }
        }
    }

    /// Whether it holds input that the path has not yet settled.
    fn is_live(&mut self, decoded: &Decoded, part: DataPart) -> bool {
        if part.slot() == Some(RegisterSlot::FLAGS) {
            return self.it.has_input(decoded, part, self.cpu);
        }
        let terms = Vec::from_iter(self.bytes_of(decoded, part).into_iter().filter_map(Byte::get));
        terms.into_iter().any(|(term, _)| {
            let term = self.it.terms.refreshed(term);
            self.it.terms.fixed(term).is_none()
        })
    }
}
