//! The data that a branch tested: what the instructions of its condition made its flags from.
//!
//! The condition is stepped through once, and read backward. Compilers put a test down to any line
//! of its condition, so the line alone does not say which part of that the branch belongs to.

use std::ops::Range;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic,
};
use ttd_replayer::session::{Direction, Session, Step, Stops, ThreadRegisters};
use ttd_replayer::transcript::Noted;
use ttd_symbols::TargetRegister;
use ttd_trace_format::{Address, Position, Span};

use crate::Error;
use crate::dataflow::instructions::{DataFlow, DataHolder, DataPart, RegisterSlot};

/// A longer condition is taken from its last branch or call on.
const MOST_STEPS: usize = 300;
/// The [`RegisterSlot::bit`]s of the registers that pass arguments, and of those that hold results.
const ARGUMENTS: u64 = 0x00ff_03c6;
const RESULTS: u64 = 0x0003_0005 | 1 << RegisterSlot::X87.0;
/// How many bytes of a temporary a call is taken to fill, or to read, given its address.
const LARGEST_RESULT: u64 = 32;
const LARGEST_ARGUMENT: u64 = 16;

#[derive(Default)]
pub struct Tested {
    /// What it read or stored, and the first byte of what it passed to calls by address.
    memory: Vec<Span>,
    /// The [`RegisterSlot::bit`]s of those that it read, and that still hold the same at the branch.
    registers: u64,
    /// What it read from places that hold no variable. Unoptimised Rust keeps one copy of a
    /// variable for debuggers, and works on another.
    numbers: Vec<u64>,
    /// What it read and then changed, as in `count-- > 0`, with the moment of the reading.
    changed_since: Vec<(Span, Position)>,
    /// What it read, with the bits of each that it did not mask or shift away.
    masked: Vec<(Span, u64)>,
}

/// An instruction that is about to run.
struct PendingInstruction {
    position: Position,
    instruction: Instruction,
    data: DataFlow,
    registers: ThreadRegisters,
    /// By access: where it is, and the number that it holds.
    accesses: Vec<(Span, u64)>,
}

impl PendingInstruction {
    fn at(session: &Session, factory: &mut InstructionInfoFactory) -> Result<Self, Error> {
        let (process, registers) = (session.snapshot(), session.view()?.registers().clone());
        let code = process.read(Span::new(registers.pc, 15))?;
        let instruction =
            Decoder::with_ip(64, &code, registers.pc.0, DecoderOptions::NONE).decode();
        let info = factory.info(&instruction);
        let mut accesses = Vec::new();
        for used in info.used_memory() {
            let address = used.virtual_address(0, |register, _, _| value_of(&registers, register));
            let span = Span::new(Address(address.unwrap_or(0)), used.memory_size().size() as u64);
            let bytes = process.read(Span::new(span.start, span.length.min(8)))?;
            accesses.push((span, bytes.iter().rev().fold(0, |all, &it| all << 8 | u64::from(it))));
        }
        let data = DataFlow::of(&instruction, info, &Noted::default());
        Ok(Self { position: session.position(), instruction, data, registers, accesses })
    }

    fn is_call(&self) -> bool {
        matches!(self.instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
    }

    fn is_branch(&self) -> bool {
        use FlowControl::{ConditionalBranch, IndirectBranch};
        matches!(self.instruction.flow_control(), ConditionalBranch | IndirectBranch)
    }

    /// The bits of its first operand that make those bits of its result.
    fn bits_behind(&self, wanted: u64) -> u64 {
        let Ok(constant) = self.instruction.try_immediate(1) else { return wanted };
        let size = self.instruction.op0_register().size().clamp(1, 8) as u32;
        let (wanted_here, distance) = (wanted & u64::MAX >> (64 - 8 * size), constant as u32);
        match self.instruction.mnemonic() {
            Mnemonic::And | Mnemonic::Test => wanted & constant,
            Mnemonic::Shr | Mnemonic::Sar => wanted_here.unbounded_shl(distance),
            Mnemonic::Shl | Mnemonic::Sal => wanted_here.unbounded_shr(distance),
            _ => wanted,
        }
    }

    /// The address that a `lea` gives.
    fn address_taken(&self) -> Option<Address> {
        let value = |register, _, _| value_of(&self.registers, register);
        let is_lea = self.instruction.mnemonic() == Mnemonic::Lea;
        is_lea.then(|| self.instruction.virtual_address(1, 0, value))?.map(Address)
    }

    fn number_in(&self, slot: RegisterSlot) -> Option<u64> {
        Some(self.registers.get(slot.register()?)? as u64)
    }
}

fn value_of(registers: &ThreadRegisters, register: iced_x86::Register) -> Option<u64> {
    Some(match register {
        iced_x86::Register::FS => registers.fs_base.0,
        _ if register.is_gpr() => registers.general[register.full_register().number()],
        _ => 0,
    })
}

fn slots(bits: u64) -> impl Iterator<Item = RegisterSlot> {
    (0..RegisterSlot::COUNT as u8).map(RegisterSlot).filter(move |slot| bits & slot.bit() != 0)
}

/// The instructions of one call, from where its condition begins up to its branch.
pub struct Condition(Vec<PendingInstruction>);

impl Condition {
    /// Leaves the cursor at the branch. `None` if what is there is no branch.
    pub fn run(
        session: &mut Session,
        start: Option<Position>,
        branch: Position,
    ) -> Result<Option<Self>, Error> {
        let mut factory = InstructionInfoFactory::new();
        for start in start.into_iter().chain([Position { pc: Address(0), ..branch }]) {
            session.seek_near(start)?;
            let mut executed = vec![PendingInstruction::at(session, &mut factory)?];
            while session.position() < branch && executed.len() < MOST_STEPS {
                session.step(Step::InstructionOver, Direction::Forward, &Stops::default())?;
                executed.push(PendingInstruction::at(session, &mut factory)?);
            }
            if session.position() == branch {
                return Ok(executed
                    .last()
                    .is_some_and(PendingInstruction::is_branch)
                    .then_some(Self(executed)));
            }
        }
        Ok(None)
    }

    /// Data is followed back as far as the memory of the `variables`.
    pub fn tested(&self, variables: &[Span]) -> Tested {
        let mut tracer = Tracer { variables, ..Tracer::default() };
        for (index, executed) in self.0.iter().rev().enumerate() {
            if index == 0 {
                executed.data.deciders.iter().for_each(|&part| tracer.want(executed, part));
            } else if executed.is_call() {
                tracer.undo_call(executed);
            } else if executed.is_branch() {
                (tracer.arguments, tracer.is_past_branch) = (0, true);
            } else {
                tracer.undo(executed);
            }
        }
        let Tracer { mut tested, registers, temporaries, .. } = tracer;
        let held = slots(registers).filter_map(|slot| self.0[0].number_in(slot));
        tested.numbers.extend(held.chain(temporaries.into_iter().filter_map(|(_, number)| number)));
        tested
    }
}

/// Reads a condition backward, with the places whose origin is wanted.
#[derive(Default)]
struct Tracer<'a> {
    variables: &'a [Span],
    tested: Tested,
    registers: u64,
    /// Those that a later call may have taken, if they were set for it.
    arguments: u64,
    /// With the number that was read from each, if it was not a call that read it.
    temporaries: Vec<(Span, Option<u64>)>,
    is_past_branch: bool,
    /// The registers that are written between here and the branch.
    overwritten: u64,
    /// The call that the `arguments` are for.
    call: Option<&'a PendingInstruction>,
    /// What is stored between here and the branch, unless the branch tests the stored value.
    stored_later: Vec<Span>,
    /// The bits of the next load that masks and shifts let through.
    mask: Option<u64>,
}

impl<'a> Tracer<'a> {
    fn want(&mut self, executed: &PendingInstruction, part: DataPart) {
        match part.holder {
            DataHolder::Register(RegisterSlot::RSP) => {}
            DataHolder::Register(slot) => {
                self.registers |= slot.bit();
                self.tested.registers |= slot.bit() & !self.overwritten;
            }
            DataHolder::Memory(index) => {
                let (span, number) = executed.accesses[usize::from(index)];
                self.want_memory(span, Some(number));
                if self.stored_later.iter().any(|stored| stored.overlaps(span)) {
                    self.tested.changed_since.push((span, executed.position));
                }
                self.tested.masked.push((span, self.mask.take().unwrap_or(u64::MAX)));
                let registers = &executed.data.accesses[usize::from(index)].registers;
                registers.iter().for_each(|&part| self.want(executed, part));
            }
        }
    }

    fn want_memory(&mut self, span: Span, number: Option<u64>) {
        self.tested.memory.push(span);
        if !self.variables.iter().any(|variable| variable.overlaps(span)) {
            let length = if number.is_some() { span.length } else { LARGEST_ARGUMENT };
            self.temporaries.push((Span::new(span.start, length), number));
        }
    }

    fn undo_call(&mut self, call: &'a PendingInstruction) {
        // A large result is written where the first argument points.
        let result = Span::new(
            Address(call.registers.general[usize::from(RegisterSlot::RDI.0)]),
            LARGEST_RESULT,
        );
        let fills = |(span, _): &(Span, _)| !self.is_past_branch && result.overlaps(*span);
        let is_wanted = self.registers & RESULTS != 0 || self.temporaries.iter().any(fills);
        self.registers &= RegisterSlot::CALLEE_SAVED;
        self.overwritten |= !RegisterSlot::CALLEE_SAVED;
        (self.arguments, self.call) = (if is_wanted { ARGUMENTS } else { 0 }, Some(call));
        if is_wanted {
            call.data.deciders.iter().for_each(|&part| self.want(call, part));
        }
    }

    fn undo(&mut self, executed: &PendingInstruction) {
        let (mut sources, mut written) = (Vec::new(), 0);
        for transfer in &executed.data.transfers {
            let is_wanted = match transfer.to.holder {
                DataHolder::Register(slot) => {
                    written |= slot.bit();
                    let is_argument = self.arguments & slot.bit() != 0;
                    let passed =
                        self.call.filter(|_| is_argument).and_then(|it| it.number_in(slot));
                    passed
                        .into_iter()
                        .for_each(|it| self.want_memory(Span::new(Address(it), 1), None));
                    is_argument || self.registers & slot.bit() != 0
                }
                DataHolder::Memory(index) => {
                    let span = executed.accesses[usize::from(index)].0;
                    let filled =
                        self.temporaries.extract_if(.., |(wanted, _)| wanted.overlaps(span));
                    let filled = Vec::from_iter(filled);
                    let mut from = transfer.from.iter().filter_map(|part| part.slot());
                    let is_tested = from.any(|slot| self.registers & slot.bit() != 0)
                        || self.tested.has_memory(span)
                        || executed.data.transfers.len() > 1;
                    self.stored_later.extend((!is_tested).then_some(span));
                    for slot in transfer.from.iter().filter_map(|part| part.slot()) {
                        // As in `(c = getchar()) != EOF`.
                        if self.registers & slot.bit() != 0 {
                            self.tested.memory.push(span);
                        }
                        // Rust compares two references by way of references to them.
                        if filled.iter().any(|(_, number)| number.is_none()) {
                            let address = executed.number_in(slot).map(Address);
                            self.tested.memory.extend(address.map(|it| Span::new(it, 1)));
                        }
                    }
                    !filled.is_empty()
                }
            };
            if is_wanted {
                sources.extend(transfer.from.iter().chain(&executed.data.deciders).copied());
                if let Some(address) = executed.address_taken() {
                    self.tested.memory.push(Span::new(address, 1));
                }
            }
        }
        // A conditional move may leave what was there.
        if executed.data.deciders.is_empty() {
            self.registers &= !written;
        }
        self.arguments &= !written;
        self.overwritten |= written;
        if !sources.is_empty() {
            self.mask = Some(executed.bits_behind(self.mask.unwrap_or(u64::MAX)));
        }
        sources.into_iter().for_each(|part| self.want(executed, part));
    }
}

impl Tested {
    pub fn has_memory(&self, span: Span) -> bool {
        self.memory.iter().any(|tested| tested.overlaps(span))
    }

    /// For the bit field that has these bits, counting from an address.
    pub fn has_bits(&self, start: Address, bits: Range<u64>) -> bool {
        bits.into_iter().any(|bit| {
            let byte = start + bit / 8;
            let mut reads = self.masked.iter().filter(|(span, _)| span.contains(byte));
            reads.any(|(span, mask)| {
                mask.checked_shr((8 * (byte - span.start) + bit % 8) as u32)
                    .is_none_or(|it| it & 1 == 1)
            })
        })
    }

    /// When a variable last held what was tested, if it no longer does at the branch.
    pub fn moment_of_reading(&self, span: Span) -> Option<Position> {
        self.changed_since.iter().find(|(read, _)| *read == span).map(|(_, position)| *position)
    }

    pub fn has_register(&self, register: TargetRegister) -> bool {
        slots(self.registers).any(|slot| slot.register() == Some(register))
    }

    /// For a number of `size` bytes.
    pub fn has_copy_of(&self, number: u64, size: u64) -> bool {
        let spare = 64 - 8 * size.clamp(1, 8);
        self.numbers.iter().any(|copy| copy << spare == number << spare)
    }
}
