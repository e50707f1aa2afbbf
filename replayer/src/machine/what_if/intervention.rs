//! The ways in which a run can be changed.

use iced_x86::ConditionCode;
use serde::{Deserialize, Serialize};
use ttd_engine::{Cpu, InstructionFlow, flag};
use ttd_trace_format::{Address, Effect, EventKind, Position, Register, Span};

use super::{Next, Postponement, WhatIf, inconclusive};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Intervention {
    /// The run follows the record up to here. With a `pc` of 0, that is the start of the tick.
    pub at: Position,
    /// They are made together, and each sees the registers as they were before any.
    pub alterations: Vec<Alteration>,
    pub repetition: Option<Repetition>,
}

/// Alterations that are made before each execution of an instruction, for the rest of the run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repetition {
    pub address: Address,
    pub alterations: Vec<Alteration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Alteration {
    /// The next instruction is a conditional branch. This sets the flags so that it goes the other way.
    FlipBranch,
    /// The same for the branch at a position that the changed run comes to, after the others.
    FlipLaterBranch(Position),
    /// Data, or code, which then stays replaced.
    Write { address: Address, bytes: Vec<u8> },
    /// As an instruction with an operand of `size` bytes would set it.
    Set { register: Register, size: u8, value: Computation },
    /// Runs `steps` instructions of `code`, which stands where the next instruction is until then.
    /// This does what no register can, such as a return.
    Substitute { code: Vec<u8>, steps: u8 },
    /// Made after the others.
    Postpone(Postponement),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Computation {
    Constant(u64),
    /// A general register plus a number.
    Sum(Register, i64),
    Difference(Register, Register),
    Product(Register, Register),
}

impl Intervention {
    /// Changes nothing, but leaves the record all the same.
    pub fn none(at: Position) -> Self {
        Self { at, ..Self::default() }
    }

    pub fn once(at: Position, alterations: Vec<Alteration>) -> Self {
        Self { at, alterations, repetition: None }
    }
}

fn value_in(cpu: &Cpu, register: Register) -> u64 {
    cpu.general.get(usize::from(register.0)).copied().unwrap_or(0)
}

impl Computation {
    fn value(self, cpu: &Cpu) -> u64 {
        let of = |register| value_in(cpu, register);
        match self {
            Self::Constant(value) => value,
            Self::Sum(register, more) => of(register).wrapping_add_signed(more),
            Self::Difference(left, right) => of(left).wrapping_sub(of(right)),
            Self::Product(left, right) => of(left).wrapping_mul(of(right)),
        }
    }
}

/// Flags under which a condition has the other value.
fn flipped(flags: u64, condition: ConditionCode) -> Option<u64> {
    use ConditionCode as C;
    use flag::{CARRY, OVERFLOW, PARITY, SIGN, ZERO};
    let has = |flag: u64| flags & flag != 0;
    Some(match condition {
        C::None => return None,
        C::o | C::no => flags ^ OVERFLOW,
        C::b | C::ae => flags ^ CARRY,
        C::e | C::ne => flags ^ ZERO,
        C::p | C::np => flags ^ PARITY,
        C::s | C::ns | C::l | C::ge => flags ^ SIGN,
        C::be | C::a if has(CARRY | ZERO) => flags & !(CARRY | ZERO),
        C::le | C::g if has(ZERO) || has(SIGN) != has(OVERFLOW) => {
            flags & !(ZERO | SIGN | OVERFLOW)
        }
        C::be | C::a | C::le | C::g => flags | ZERO,
    })
}

impl WhatIf<'_> {
    pub(super) fn intervene(&mut self, intervention: &Intervention) -> Next {
        self.state.repetition.clone_from(&intervention.repetition);
        self.alter(&intervention.alterations)?;
        if self.record.last_shared_write >= Some(self.state.began) {
            return Err(inconclusive("memory that another process writes"));
        }
        intervention.alterations.iter().try_for_each(|alteration| match alteration {
            Alteration::FlipLaterBranch(position) => self.flip_at(*position),
            Alteration::Postpone(postponement) => self.postpone(postponement),
            _ => Ok(()),
        })
    }

    fn flip_at(&mut self, position: Position) -> Next {
        while self.machine.position() < position {
            match self.machine.engine.tick() < position.tick {
                true => self.go_on(position.tick)?,
                false => self.step()?,
            }
        }
        self.alter(&[Alteration::FlipBranch])
    }

    /// Call at each probe.
    pub(super) fn repeat_alterations(&mut self) -> Next {
        let pc = self.machine.cpu.pc;
        let Some(repetition) = self.state.repetition.take_if(|it| it.address == pc) else {
            return Ok(());
        };
        let altered = self.alter(&repetition.alterations);
        self.state.repetition = Some(repetition);
        altered
    }

    fn alter(&mut self, alterations: &[Alteration]) -> Next {
        let (cpu, mut effects, mut substitute) = (&self.machine.cpu, Vec::new(), None);
        let pc = cpu.pc;
        for alteration in alterations {
            effects.push(match alteration {
                Alteration::FlipBranch => {
                    let branch = self.machine.engine.instruction_at(pc).ok();
                    let branch = branch.filter(|it| {
                        matches!(ttd_engine::flow_of(it), InstructionFlow::Conditional(_))
                    });
                    let value = branch.and_then(|it| flipped(cpu.flags, it.condition_code()));
                    let value =
                        value.ok_or_else(|| inconclusive("a branch where there is none"))?;
                    Effect::SetRegister { register: Register::FLAGS, value }
                }
                Alteration::FlipLaterBranch(_) | Alteration::Postpone(_) => continue,
                Alteration::Write { address, bytes } => Effect::Write { address: *address, bytes },
                &Alteration::Set { register, size, value } => {
                    let mask = u64::MAX >> (64 - 8 * u32::from(size.clamp(1, 8)));
                    let kept = if size < 4 { value_in(cpu, register) & !mask } else { 0 };
                    Effect::SetRegister { register, value: kept | value.value(cpu) & mask }
                }
                Alteration::Substitute { code, steps } => {
                    substitute =
                        Some((self.machine.read(Span::new(pc, code.len() as u64)), *steps));
                    Effect::Write { address: pc, bytes: code }
                }
            });
        }
        if !effects.is_empty() {
            self.happen(EventKind::MemoryChanged, &effects)?;
        }
        let Some((original, steps)) = substitute else { return Ok(()) };
        (0..steps).try_for_each(|_| self.step())?;
        self.happen(EventKind::MemoryChanged, &[Effect::Write { address: pc, bytes: &original }])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_condition_is_flipped_under_all_flags() {
        use ConditionCode as C;
        use flag::{CARRY, OVERFLOW, PARITY, SIGN, ZERO};
        let holds = |flags: u64, condition| {
            let has = |flag: u64| flags & flag != 0;
            match condition {
                C::o => has(OVERFLOW),
                C::b => has(CARRY),
                C::e => has(ZERO),
                C::be => has(CARRY) || has(ZERO),
                C::s => has(SIGN),
                C::p => has(PARITY),
                C::l => has(SIGN) != has(OVERFLOW),
                _ => has(ZERO) || has(SIGN) != has(OVERFLOW),
            }
        };
        let pairs = [
            (C::o, C::no),
            (C::b, C::ae),
            (C::e, C::ne),
            (C::be, C::a),
            (C::s, C::ns),
            (C::p, C::np),
            (C::l, C::ge),
            (C::le, C::g),
        ];
        for flags in (0..=flag::ARITHMETIC).filter(|flags| flags & !flag::ARITHMETIC == 0) {
            for (condition, opposite) in pairs {
                for asked in [condition, opposite] {
                    let after = flipped(flags, asked).unwrap();
                    assert_ne!(holds(after, condition), holds(flags, condition), "{asked:?}");
                }
            }
        }
    }
}
