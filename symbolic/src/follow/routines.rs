//! Functions of the C library that are summed up, since their insides would only multiply the paths.
//! Those that print decide much about each value, and `strtol` about each digit, to no effect on the caller.

use ttd_analysis::dataflow::instructions::RegisterSlot;
use ttd_replayer::machine::Machine;
use ttd_trace_format::{Address, Span, ThreadId};

use super::PathFollower;
use crate::path::{DecisionKind, Routine};
use crate::term::{Term, TermOperator};
use crate::x86::InstructionContext;
use crate::x86::shadow::ShadowRegisters;

/// Where glibc keeps the descriptor in a `FILE`.
const DESCRIPTOR_IN_FILE: u64 = 0x70;
/// No more than these can overflow.
const MOST_DIGITS: usize = 18;
const LONGEST_NUMBER: u64 = 128;

/// A call that runs with no one looking on.
pub struct Shortcut {
    pub thread: ThreadId,
    pub has_touched_input: bool,
    stack_pointer: Address,
    registers: ShadowRegisters,
    result: Option<Term>,
}

impl PathFollower<'_> {
    pub(super) fn begin_shortcut(&mut self, machine: &Machine) {
        let cpu = &machine.cpu;
        let routine = self.request.routines.iter().find(|it| it.0 == cpu.pc);
        let result = match routine.filter(|_| self.shortcut.is_none()) {
            Some((_, Routine::Print(stream)))
                if stream.is_none_or(|it| is_standard(machine, it)) =>
            {
                None
            }
            Some((_, Routine::ParseInteger)) => {
                match self.context(machine).parse_integer(machine) {
                    None => return,
                    result => result,
                }
            }
            _ => return,
        };
        let (thread, stack_pointer, registers) =
            (self.thread, cpu.stack_pointer(), self.it.registers.clone());
        self.shortcut =
            Some(Shortcut { thread, has_touched_input: false, stack_pointer, registers, result });
    }

    pub(super) fn end_shortcut(&mut self, machine: &Machine) {
        let is_over = |it: &mut Shortcut| {
            it.thread == self.thread && machine.cpu.stack_pointer() > it.stack_pointer
        };
        let Some(shortcut) = self.shortcut.take_if(is_over) else { return };
        self.it.registers = shortcut.registers;
        self.it.registers.keep_callee_saved();
        let unknown = || {
            shortcut
                .has_touched_input
                .then(|| self.it.terms.opaque(machine.cpu.general[0].into(), 64))
        };
        if let Some(result) = shortcut.result.or_else(unknown) {
            self.it.set_register(RegisterSlot::RAX, 0, result);
        }
    }
}

fn is_standard(machine: &Machine, register: u8) -> bool {
    let file = Address(machine.cpu.general[usize::from(register % 16)]);
    matches!(machine.read(Span::new(file + DESCRIPTOR_IN_FILE, 4))[..], [1 | 2, 0, 0, 0])
}

impl InstructionContext<'_> {
    fn is_among(&mut self, byte: Term, ranges: &[[u8; 2]]) -> bool {
        let terms = &mut self.it.terms;
        let never = terms.constant(0, 1);
        let test = ranges.iter().fold(never, |others, [first, last]| {
            let offset = terms.with(TermOperator::Sub, byte, (*first).into());
            let is_within = terms.with(TermOperator::Less, offset, u128::from(last - first) + 1);
            terms.binary(TermOperator::Or, others, is_within)
        });
        self.it.decide(test, DecisionKind::Branch(None));
        self.it.terms.value(test) == 1
    }

    /// Only for a decimal number that is too short to overflow. The call itself stores where it ends.
    fn parse_integer(&mut self, machine: &Machine) -> Option<Term> {
        let (start, base) =
            (self.part(RegisterSlot::RDI, 0, 8), self.part(RegisterSlot::RDX, 0, 4));
        let text =
            machine.read(Span::new(Address(self.it.terms.value(start) as u64), LONGEST_NUMBER));
        let lead = text.iter().take_while(|it| b" \t\n\x0b\x0c\r+-".contains(it)).count();
        let digits = text[lead..].iter().take_while(|it| it.is_ascii_digit()).count();
        (self.it.terms.fixed(base) == Some(10)
            && digits <= MOST_DIGITS
            && lead + digits < text.len())
        .then_some(())?;
        let mut at = self.pinned(start);
        let mut byte = self.load_at(at, 1)?;
        let mut advance = |context: &mut Self| {
            at = at + 1;
            context.load_at(at, 1)
        };
        while self.is_among(byte, &[[b'\t', b'\r'], [b' '; 2]]) {
            byte = advance(self)?;
        }
        let is_negative = self.it.terms.with(TermOperator::Equal, byte, b'-'.into());
        if self.is_among(byte, &[[b'+'; 2], [b'-'; 2]]) {
            byte = advance(self)?;
        }
        let mut value = self.it.terms.constant(0, 64);
        while self.is_among(byte, &[[b'0', b'9']]) {
            let terms = &mut self.it.terms;
            let (tens, digit) =
                (terms.with(TermOperator::Mul, value, 10), terms.extract(byte, 0, 4));
            let digit = terms.resize(digit, 64, false);
            (value, byte) = (terms.binary(TermOperator::Add, tens, digit), advance(self)?);
        }
        let negative = self.it.terms.negate(value);
        let value = self.it.terms.choice(is_negative, negative, value);
        // A test that so few digits cannot pass is then still a decision, which shows what is wanted.
        self.it.terms.loosen(value);
        Some(value)
    }
}
