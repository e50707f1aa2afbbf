//! The value behind a Rust `&dyn Trait` or `Box<dyn Trait>`, whose type only its vtable tells.
//!
//! rustc describes each vtable as a variable named `<Type as Trait>::{vtable}`.

use gimli::constants as dw;

use super::word;
use crate::dwarf::location::{LocationTranslator, expression_at};
use crate::dwarf::outline::{ItemKind, VTABLE_NAME};
use crate::operand::Operand;
use crate::types::Type;
use crate::{Address, Program, Target};

pub fn trait_object(object: &Operand, program: &Program, target: &dyn Target) -> Option<Operand> {
    // Behind `*const ArcInner<dyn Trait>` and the like, the value comes after other fields.
    let prefixes = [
        "&dyn ",
        "&mut dyn ",
        "&(dyn ",
        "&mut (dyn ",
        "alloc::boxed::Box<dyn ",
        "alloc::boxed::Box<(dyn ",
    ];
    prefixes.iter().find(|prefix| object.ty.shape().path.starts_with(**prefix))?;
    let vtable = word(object, "vtable")?.run_for_word(target).ok()?;
    let (loaded, _) = program.module_at(Address(vtable))?;
    let info = loaded.module.debug_info();
    let mut variables =
        info.items_named(VTABLE_NAME).filter(|(_, kind)| *kind == ItemKind::Variable);
    let concrete = variables.find_map(|(id, _)| {
        let die = info.die(id)?;
        let translator = LocationTranslator { surroundings: &loaded.bias, unit: Some(&die.unit) };
        let address =
            translator.value(expression_at(&die, dw::DW_AT_location, 0)?, 0).as_constant()?;
        (address == u128::from(vtable))
            .then(|| die.follow(dw::DW_AT_type)?.follow(dw::DW_AT_containing_type))?
    })?;
    Some(Operand::at(Type::described(&loaded.module, concrete.id()), word(object, "pointer")?))
}
