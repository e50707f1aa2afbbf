//! Where the arguments of a function are before its prologue has stored them.

use std::sync::Arc;

use super::{
    Callee, Class, Convention, Passing, ScalarPart, Shares, microsoft, result, rust, system_v,
};
use crate::dwarf::die::{Die, DieId};
use crate::machine::{BytecodeOperation, Operations};
use crate::machine_code::RegisterSet;
use crate::storage::{PieceSource, Storage};
use crate::types::Type;
use crate::{Module, TargetRegister};

const VECTOR_ARGUMENTS: u8 = 8;

#[derive(Default)]
pub struct Assignment {
    /// For the parameters before the first whose place is in doubt.
    locations: Vec<(DieId, ArgumentLocation)>,
    /// All that hold a part of an argument, or the hidden pointer to the result.
    pub registers: RegisterSet,
    /// Those of them that hold no pointer to a copy.
    direct: RegisterSet,
    is_whole: bool,
}

pub(super) struct ArgumentLocation {
    pub holder: ArgumentHolder,
    pub is_indirect: bool,
}

pub(super) enum ArgumentHolder {
    Registers(Shares),
    /// Bytes above the return address.
    Stack(u64),
}

impl ArgumentLocation {
    fn is_like(&self, other: &ArgumentLocation) -> bool {
        self.is_indirect == other.is_indirect
            && match (&self.holder, &other.holder) {
                (ArgumentHolder::Registers(ours), ArgumentHolder::Registers(theirs)) => {
                    ours.is_like(theirs)
                }
                (ArgumentHolder::Stack(ours), ArgumentHolder::Stack(theirs)) => ours == theirs,
                _ => false,
            }
    }

    fn place(&self) -> Storage {
        let place = match &self.holder {
            ArgumentHolder::Registers(shares) => shares.place(),
            ArgumentHolder::Stack(offset) => {
                let address = Operations::from(BytecodeOperation::Register(TargetRegister::RSP))
                    .offset(8)
                    .offset(*offset);
                PieceSource::Memory(address).into()
            }
        };
        if self.is_indirect { PieceSource::Memory(place.load(64)).into() } else { place }
    }
}

/// Where a parameter is at the function's first instruction.
pub fn argument(module: &Arc<Module>, function: &Die<'_>, wanted: DieId) -> Option<Storage> {
    let callee = Callee::new(module, function)?;
    // LLVM's callers pass nothing for an argument that they know is unused.
    if function.is_optimised() && (!callee.is_made_by_gcc() || callee.may_have_been_changed()) {
        return None;
    }
    let has_hidden_pointer = callee.result_type().is_some() && result::is_in_memory(&callee)?;
    let convention = callee.convention()?;
    let mut possible = vec![assign(&callee, convention, has_hidden_pointer)];
    if convention == Convention::Rust {
        possible.push(assign(&callee, Convention::SystemV, has_hidden_pointer));
    }
    // LLVM's prologue stores every argument, though it may leave one out of the debug info.
    if convention != Convention::SystemV && !callee.is_made_by_gcc() {
        let vectors = (0..VECTOR_ARGUMENTS).map(TargetRegister::Xmm);
        let all = TargetRegister::ARGUMENTS.into_iter().chain(vectors).collect();
        let read = callee.listing.read_on_entry().within(all);
        let is_described_so = |(id, location): &(DieId, ArgumentLocation)| {
            let is_on_stack = matches!(
                location,
                ArgumentLocation { holder: ArgumentHolder::Stack(_), is_indirect: false }
            );
            !is_on_stack || function.unit.follow(*id).is_some_and(|it| is_in_frame(&it))
        };
        let fits = |it: &Assignment| {
            read.includes(it.direct)
                && (!it.is_whole || it.registers.includes(read))
                && it.locations.iter().all(is_described_so)
        };
        if convention != Convention::Rust || possible.iter().any(fits) {
            possible.retain(fits);
        }
    }
    let mut found = possible.iter().map(|it| it.locations.iter().find(|(id, _)| *id == wanted));
    let (_, first) = found.next()??;
    found.all(|other| other.is_some_and(|(_, other)| other.is_like(first))).then(|| first.place())
}

/// Whether a parameter that the debug info puts among the stack arguments may be only a pointer
/// there. Optimising LLVM describes such a pointer as the value.
pub fn may_be_misdescribed(module: &Arc<Module>, function: &Die<'_>, ty: &Type) -> bool {
    let Some(callee) = Callee::new(module, function).filter(|it| !it.is_made_by_gcc()) else {
        return false;
    };
    let passing = match callee.convention() {
        Some(Convention::SystemV) => system_v::classify(ty),
        Some(Convention::Microsoft) => microsoft::argument(ty),
        Some(Convention::Rust) => rust::classify(ty).and_then(|it| it.as_bytes.or(it.as_scalars)),
        None => None,
    };
    matches!(passing, None | Some(Passing::Pointer))
}

/// Whether a parameter is described as a place in the frame, and not by a pointer.
fn is_in_frame(parameter: &Die<'_>) -> bool {
    let expression = parameter.entry.attr(gimli::DW_AT_location).and_then(|it| it.exprloc_value());
    expression.is_some_and(|it| it.operations(parameter.unit.unit.encoding()).take(2).count() == 1)
}

pub fn assign(
    callee: &Callee<'_, '_>,
    convention: Convention,
    has_hidden_pointer: bool,
) -> Assignment {
    let mut assigner = Assigner::new(convention);
    let mut assignment = Assignment::default();
    if has_hidden_pointer {
        assignment.registers = assigner.next(Class::Integer).into_iter().collect();
    }
    for parameter in callee.parameters() {
        let ty = Type::of(callee.module, &parameter);
        let Some(location) = assigner.locate(&ty, callee.is_made_by_gcc()) else {
            return assignment;
        };
        if let ArgumentHolder::Registers(shares) = &location.holder {
            assignment.registers = assignment.registers.with(shares.registers());
            if !location.is_indirect {
                assignment.direct = assignment.direct.with(shares.registers());
            }
        }
        assignment.locations.push((parameter.id(), location));
    }
    Assignment { is_whole: true, ..assignment }
}

/// What the arguments so far have used up.
#[derive(Clone, Copy)]
pub(super) struct Assigner {
    convention: Convention,
    integers: u8,
    vectors: u8,
    stack: u64,
}

impl Assigner {
    pub fn new(convention: Convention) -> Self {
        Self { convention, integers: 0, vectors: 0, stack: 0 }
    }

    pub fn next(&mut self, class: Class) -> Option<TargetRegister> {
        if self.convention == Convention::Microsoft {
            let integer = *microsoft::ARGUMENTS.get(usize::from(self.integers))?;
            let register =
                if class == Class::Vector { TargetRegister::Xmm(self.integers) } else { integer };
            (self.integers, self.stack) = (self.integers + 1, self.stack + 8);
            return Some(register);
        }
        let (register, used) = match class {
            Class::Integer => {
                (*TargetRegister::ARGUMENTS.get(usize::from(self.integers))?, &mut self.integers)
            }
            Class::Vector if self.vectors < VECTOR_ARGUMENTS => {
                (TargetRegister::Xmm(self.vectors), &mut self.vectors)
            }
            _ => return None,
        };
        *used += 1;
        Some(register)
    }

    pub fn locate(&mut self, ty: &Type, is_made_by_gcc: bool) -> Option<ArgumentLocation> {
        let passing = match self.convention {
            Convention::SystemV => system_v::classify(ty)?,
            Convention::Microsoft => microsoft::argument(ty)?,
            Convention::Rust => match rust::classify(ty)? {
                rust::Possible { as_scalars: Some(one), as_bytes: Some(other) } => {
                    let is_integer = |it: &Passing| matches!(it, Passing::Registers(parts) if matches!(parts[..], [ScalarPart { offset: 0, class: Class::Integer, .. }]));
                    (is_integer(&one) && is_integer(&other)).then_some(one)?
                }
                possible => possible.as_scalars.or(possible.as_bytes)?,
            },
        };
        let is_indirect = matches!(passing, Passing::Pointer);
        let parts = match passing {
            Passing::Registers(parts) => Some(parts),
            Passing::Pointer => Some(vec![ScalarPart::new(0, 64, Class::Integer)]),
            Passing::Memory => None,
        };
        let mut after = *self;
        if let Some(shares) =
            parts.as_ref().and_then(|it| Shares::assign(it, |class| after.next(class)))
        {
            *self = after;
            return Some(ArgumentLocation {
                holder: ArgumentHolder::Registers(shares),
                is_indirect,
            });
        }
        // LLVM may split these between the last register and the stack.
        let is_split =
            self.convention == Convention::Rust || ty.numeric().is_some_and(|it| !it.is_float());
        if is_split && !is_made_by_gcc && parts.is_some_and(|parts| parts.len() > 1) {
            return None;
        }
        let (size, alignment) =
            if is_indirect { (8, 8) } else { (ty.size()?, ty.alignment().max(8)) };
        let offset = self.stack.checked_next_multiple_of(alignment)?;
        self.stack = offset.checked_add(size)?;
        Some(ArgumentLocation { holder: ArgumentHolder::Stack(offset), is_indirect })
    }
}
