//! Where calling conventions put arguments and results, which debug info does not say.
//!
//! C and C++ follow the System V ABI. Rust's convention is unspecified; this is what rustc does.
//! Where the rule is in doubt there is no answer.

use std::sync::Arc;

use gimli::constants as dw;

use super::declared_in;
use crate::dwarf::Language;
use crate::dwarf::die::{Die, DieId};
use crate::machine::{Code, Numeric, Op};
use crate::place::{Piece, Place, Source};
use crate::types::{Kind, Length, Position, Type};
use crate::{Fault, Module, Register};

const MOST_PARTS: usize = 256;
const VECTOR_ARGUMENTS: u8 = 8;

/// A scalar within a value, or a register's share of the value. In bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    offset: u64,
    length: u64,
    is_float: bool,
}

enum Passing {
    Registers(Vec<Part>),
    X87,
    /// Copied to the stack as an argument, and through a hidden pointer as a result.
    Memory,
    Pointer,
}

#[derive(Default)]
struct Contents {
    scalars: Vec<Part>,
    has_array_or_union: bool,
    has_x87: bool,
    is_pinned: bool,
    is_misaligned: bool,
}

fn contents(ty: &Type) -> Option<Contents> {
    let mut found = Contents::default();
    let mut pending = vec![(ty, 0u64, None)];
    for _ in 0..MOST_PARTS {
        let Some((ty, offset, bit_width)) = pending.pop() else {
            found.scalars.sort();
            found.scalars.dedup();
            return Some(found);
        };
        match ty.kind() {
            Kind::Record(record) => {
                found.is_pinned |= record.is_passed_by_reference;
                found.has_array_or_union |= record.is_union;
                let variants = record.variants.iter().map(|variant| &variant.field);
                for field in record.fields.iter().chain(&record.discriminant).chain(variants) {
                    match field.position {
                        Position::Bits(at) => {
                            pending.push((&field.ty, offset.checked_add(at)?, field.bit_width))
                        }
                        Position::Computed(_) => found.is_pinned = true,
                    }
                }
            }
            Kind::Array { element, length: Length::Fixed(length) } => {
                found.has_array_or_union = true;
                for index in 0..(*length).min(if element.size()? > 16 { 1 } else { 16 }) {
                    pending.push((element, offset.checked_add(index * element.size()? * 8)?, None));
                }
            }
            _ => {
                let numeric = ty.numeric()?;
                found.has_x87 |= numeric == Numeric::Extended;
                found.is_misaligned |=
                    bit_width.is_none() && offset % (ty.size()?.clamp(1, 16) * 8) != 0;
                let length = bit_width.map_or(numeric.bits().into(), u64::from);
                found.scalars.push(Part {
                    offset: offset.min(1 << 32),
                    length,
                    is_float: numeric.is_float(),
                });
            }
        }
    }
    // Only a value too large for registers has so many parts.
    (ty.size()? > 16).then_some(Contents { has_array_or_union: true, ..found })
}

fn words(size: u64, is_float: impl Fn(u64) -> bool) -> Vec<Part> {
    let word = |index| Part { offset: index * 64, length: 64, is_float: is_float(index * 64) };
    (0..size.div_ceil(8)).map(word).collect()
}

fn system_v(ty: &Type) -> Option<Passing> {
    let (size, contents) = (ty.size()?, contents(ty)?);
    Some(match contents.scalars[..] {
        _ if contents.is_pinned => Passing::Pointer,
        _ if size > 16 || contents.is_misaligned => Passing::Memory,
        [_] if contents.has_x87 => Passing::X87,
        _ if contents.has_x87 => Passing::Memory,
        [] => Passing::Registers(Vec::new()),
        [whole] if whole.is_float && whole.length == 128 => Passing::Registers(vec![whole]),
        // A SIMD vector looks like an array, but goes in one register.
        _ if matches!(ty.kind(), Kind::Array { .. }) => return None,
        _ => Passing::Registers(words(size, |start| {
            let overlaps =
                |part: &&Part| part.offset < start + 64 && start < part.offset + part.length;
            contents.scalars.iter().filter(overlaps).all(|part| part.is_float)
        })),
    })
}

/// One or two scalars go in registers of their own, and other small values as one integer.
fn rust(ty: &Type) -> Option<Passing> {
    let (size, contents) = (ty.size()?, contents(ty)?);
    let scalars = contents.scalars;
    let are_apart = scalars.is_sorted_by(|a, b| a.offset + a.length <= b.offset);
    Some(match scalars[..] {
        [whole] if whole.length == 128 && size == 16 => {
            Passing::Registers(words(size, |_| whole.is_float))
        }
        [_, _] if scalars.iter().any(|part| part.length > 64) => return None,
        [] | [_] | [_, _] if are_apart && !contents.has_array_or_union && size <= 16 => {
            Passing::Registers(scalars)
        }
        [_, _] if contents.has_array_or_union && size > 8 => return None,
        _ if size <= 8 => Passing::Registers(words(size, |_| false)),
        _ => Passing::Pointer,
    })
}

fn classify(ty: &Type, function: &Die<'_>) -> Option<Passing> {
    let is_rust = function.unit.language() == Language::Rust && function.linkage_name().is_some();
    if is_rust { rust(ty) } else { system_v(ty) }
}

fn in_registers(parts: &[Part], mut next: impl FnMut(bool) -> Option<Register>) -> Option<Place> {
    let (mut pieces, mut filled) = (Vec::new(), 0);
    for part in parts {
        if part.offset > filled {
            pieces.push(Piece {
                source: Source::Missing(Fault::OptimizedOut),
                offset: 0,
                length: part.offset - filled,
            });
        }
        let source = Source::Computed(Op::Register(next(part.is_float)?).into());
        pieces.push(Piece { source, offset: 0, length: part.length });
        filled = part.offset + part.length;
    }
    Some(Place::from_pieces(pieces))
}

/// Where a function's result is at its `ret`, and just after.
pub fn result(ty: &Type, function: &Die<'_>) -> Option<Place> {
    let mut integers = [Register::RAX, Register::RDX].into_iter();
    let mut vectors = (0..2).map(Register::Xmm);
    match classify(ty, function)? {
        Passing::Registers(parts) => {
            in_registers(&parts, |is_float| if is_float { vectors.next() } else { integers.next() })
        }
        Passing::X87 => Some(Source::Computed(Op::Register(Register::St(0)).into()).into()),
        Passing::Memory if ty.name().contains("omplex") => None,
        Passing::Memory | Passing::Pointer => {
            Some(Source::Memory(Op::Register(Register::RAX).into()).into())
        }
    }
}

/// Where a parameter is at the function's first instruction.
pub fn argument(module: &Arc<Module>, function: &Die<'_>, wanted: DieId) -> Option<Place> {
    let is_rust = function.unit.language() == Language::Rust;
    let mut integers = Register::ARGUMENTS.into_iter();
    let mut vectors = (0..VECTOR_ARGUMENTS).map(Register::Xmm);
    let mut stack_used = 0u64;
    if function.inherited(dw::DW_AT_type).is_some()
        && let Passing::Memory | Passing::Pointer = classify(&Type::of(module, function), function)?
    {
        integers.next();
    }
    let parameters =
        declared_in(function).into_iter().filter(|die| die.tag() == dw::DW_TAG_formal_parameter);
    for parameter in parameters {
        let ty = Type::of(module, &parameter);
        let (parts, is_indirect) = match classify(&ty, function)? {
            Passing::Registers(parts) => (Some(parts), false),
            Passing::Pointer => (Some(words(8, |_| false)), true),
            Passing::X87 | Passing::Memory => (None, false),
        };
        let fit = |parts: &Vec<Part>| {
            let floats = parts.iter().filter(|part| part.is_float).count();
            floats <= vectors.len() && parts.len() - floats <= integers.len()
        };
        let place = match parts.filter(fit) {
            Some(parts) => {
                in_registers(
                    &parts,
                    |is_float| if is_float { vectors.next() } else { integers.next() },
                )?
            }
            // rustc splits a pair between the last register and the stack.
            None if is_rust => return None,
            None => {
                let (size, alignment) =
                    if is_indirect { (8, 8) } else { (ty.size()?, ty.alignment().max(8)) };
                let offset = stack_used.checked_next_multiple_of(alignment)?;
                stack_used = offset.checked_add(size)?;
                Source::Memory(Code::from(Op::Register(Register::RSP)).offset(8).offset(offset))
                    .into()
            }
        };
        if parameter.id() == wanted {
            return Some(if is_indirect { Source::Memory(place.load(64)).into() } else { place });
        }
    }
    None
}
