//! The System V ABI, which C and C++ follow unless told otherwise.

use super::contents::{LARGEST_IN_REGISTERS, contents};
use super::{Class, Passing, ScalarPart};
use crate::types::Type;

/// An argument whose parts are of the class `X87` goes in memory.
pub fn classify(ty: &Type) -> Option<Passing> {
    let (size, contents) = (ty.size()?, contents(ty)?);
    let scalars = &contents.scalars;
    let is_all = |class| scalars.iter().all(|part| part.class == class);
    let is_complex = ty.record().is_some_and(|record| record.is_complex);
    if contents.is_pinned {
        return Some(Passing::Pointer);
    }
    if is_complex && is_all(Class::X87) {
        return Some(Passing::Registers(scalars.clone()));
    }
    if size > LARGEST_IN_REGISTERS || contents.is_misaligned {
        return Some(Passing::Memory);
    }
    let mut parts: Vec<ScalarPart> = Vec::new();
    for offset in (0..size * 8).step_by(64) {
        let overlaps =
            |part: &&ScalarPart| part.offset < offset + 64 && offset < part.offset + part.length;
        let here = Vec::from_iter(scalars.iter().filter(overlaps));
        let has = |class| here.iter().any(|part| part.class == class);
        // Debug info leaves an unnamed bit field out, and gcc counts one as an integer.
        if !has(Class::Integer) && has_unexplained_gap(ty, scalars) {
            return None;
        }
        let class = match (has(Class::Integer), has(Class::Vector), has(Class::X87)) {
            (false, false, false) => continue,
            (true, true, true) => return None,
            (true, ..) => Class::Integer,
            (_, true, true) => return Some(Passing::Memory),
            (_, true, _) => Class::Vector,
            (.., true) => Class::X87,
        };
        let is_upper_half = class != Class::Integer && here.iter().all(|it| it.offset < offset);
        match parts.last_mut() {
            Some(lower) if is_upper_half && lower.class == class => lower.length = 128,
            _ if is_upper_half && class == Class::X87 => return Some(Passing::Memory),
            _ => parts.push(ScalarPart::new(offset, 64.min(size * 8 - offset), class)),
        }
    }
    let is_torn = |part: &ScalarPart| part.class == Class::X87 && part.length < 128;
    Some(if parts.iter().any(is_torn) { Passing::Memory } else { Passing::Registers(parts) })
}

/// Whether a type has more room around its scalars than their alignment calls for.
fn has_unexplained_gap(ty: &Type, scalars: &[ScalarPart]) -> bool {
    let mut end = 0u64;
    for part in scalars {
        if part.offset > end.next_multiple_of(part.length.next_power_of_two()) {
            return true;
        }
        end = end.max(part.offset + part.length);
    }
    let aligned_end = end.checked_next_multiple_of(ty.alignment().saturating_mul(8));
    end > 0 && ty.size().map(|size| size * 8) > aligned_end
}
