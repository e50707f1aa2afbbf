//! The whole of a C++ object that is reached through a pointer or a reference to one of its bases.
//!
//! The symbol of its virtual table names its class, and a word before the table's entries says how far
//! into it the base lies.

use gimli::constants as dw;

use crate::demangle::{base_name, demangle};
use crate::dwarf::outline::ItemKind;
use crate::machine::Operations;
use crate::operand::Operand;
use crate::target::read_word;
use crate::types::{DEEPEST_TYPE, Type};
use crate::{Address, Program, Target};

const DISTANCE_TO_WHOLE: u64 = 16u64.wrapping_neg();

/// The pointer is first in the object, if need be as a part of its first base.
fn has_virtual_table(ty: &Type) -> bool {
    let first = |ty: &Type| {
        ty.record()?
            .fields
            .iter()
            .find(|it| it.byte_offset() == Some(0) && it.ty.size() != Some(1))
            .cloned()
    };
    let firsts =
        std::iter::successors(first(ty), |field| first(&field.ty).filter(|_| field.is_base));
    firsts.take(DEEPEST_TYPE).any(|field| field.is_artificial && field.name.starts_with("_vptr"))
}

/// Compilers and demanglers differ in their spaces, and in the suffixes of numbers.
fn is_same_name(first: &str, second: &str) -> bool {
    let letters = |name: &str| {
        let words =
            name.split_inclusive(|it: char| !it.is_alphanumeric() && it != '_').map(|word| {
                match word.starts_with(|it: char| it.is_ascii_digit()) {
                    true => word.replace(['u', 'l', 'U', 'L', ' '], ""),
                    false => word.replace(' ', ""),
                }
            });
        String::from_iter(words)
    };
    letters(first) == letters(second)
}

/// `None` if it is of its declared class, or if its class cannot be told for sure.
pub fn derived_object(object: &Operand, program: &Program, target: &dyn Target) -> Option<Operand> {
    let address =
        (object.is_referent && has_virtual_table(&object.ty)).then(|| object.place.address())??;
    let address = address.run_for_word(target).ok()?;
    let table = read_word(target, address, 0).ok()?;
    let (symbol, _) = program.symbol_at(Address(table.wrapping_sub(8)))?;
    let name = demangle(&format!("_Z{}", symbol.linkage_name().strip_prefix("_ZTV")?))?;
    if is_same_name(&name, &object.ty.shape().path) {
        return None;
    }
    let module = &program.module_at(Address(table))?.0.module;
    let info = module.debug_info();
    let classes = info.items_named(base_name(&name)).filter(|(_, kind)| *kind == ItemKind::Type);
    let mut classes = classes.filter_map(|(id, _)| info.die(id)).filter(|die| {
        die.has(dw::DW_AT_byte_size)
            && die.qualified_name().is_some_and(|it| is_same_name(&it, &name))
    });
    let class = classes.next()?;
    // Two files may each have a private class of that name.
    if name.contains("(anonymous namespace)")
        && classes.any(|it| it.declared_file() != class.declared_file())
    {
        return None;
    }
    let class = Type::described(module, class.id());
    class.base_offset(&object.ty)?;
    let whole = address.wrapping_add(read_word(target, table, DISTANCE_TO_WHOLE).ok()?);
    Some(Operand::at(class, Operations::constant(whole)))
}
