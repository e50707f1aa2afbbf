//! Where a caller puts each argument, and finds the result. Any doubt is an error.

use std::sync::Arc;

use super::arguments::{ArgumentHolder, Assigner};
use super::{Callee, Class, Convention, result, rust};
use crate::dwarf::die::Die;
use crate::machine_code::RegisterSet;
use crate::storage::Storage;
use crate::types::Type;
use crate::{Module, TargetRegister};

pub struct CallLayout {
    pub arguments: Vec<ArgumentPlace>,
    /// `None` if the caller passes, in `rdi`, the address of room for the result.
    pub result: Option<Storage>,
}

pub enum ArgumentPlace {
    /// Each with the offset of its share of the value, and its length. In bytes.
    Registers(Vec<(TargetRegister, usize, usize)>),
    /// Bytes above the return address.
    Stack(usize),
}

/// Whether the optimiser may have given a function other parameters than its debug info says.
pub fn may_have_other_signature(module: &Arc<Module>, function: &Die<'_>) -> bool {
    function.is_optimised()
        && Callee::new(module, function).is_none_or(|it| it.may_have_been_changed())
}

/// Whether Rust's own convention and `extern "C"` are sure to pass it alike.
fn is_certain_in_rust(ty: &Type) -> bool {
    let is_slice = ty.shape().path.starts_with(['&', '*']);
    let is_in_scalars = || rust::classify(ty).is_some_and(|it| it.as_scalars.is_some());
    ty.size() == Some(0) || (ty.numeric().is_some() || is_slice) && is_in_scalars()
}

/// Without a definition, the function follows System V. An error is a clause about "it".
pub fn call_layout(
    definition: Option<(&Arc<Module>, &Die<'_>)>,
    parameters: &[Type],
    result: Option<&Type>,
) -> Result<CallLayout, String> {
    let callee = definition.and_then(|(module, function)| Callee::new(module, function));
    let convention = callee.as_ref().map_or(Some(Convention::SystemV), Callee::convention);
    let convention = convention.filter(|it| *it != Convention::Microsoft);
    let convention = convention.ok_or("its calling convention is not supported")?;
    let in_rust = callee.as_ref().filter(|_| convention == Convention::Rust);
    let result = match result {
        None => Some(Storage::from_pieces(Vec::new())),
        Some(ty) => result::place_for_caller(in_rust, ty)
            .ok_or_else(|| format!("ttd cannot be sure how it returns {}", ty.name()))?,
    };
    let mut assigner = Assigner::new(convention);
    let mut used =
        RegisterSet::from_iter(result.is_none().then(|| assigner.next(Class::Integer)).flatten());
    let is_made_by_gcc = callee.as_ref().is_some_and(Callee::is_made_by_gcc);
    let mut arguments = Vec::new();
    for ty in parameters {
        let location = assigner.locate(ty, is_made_by_gcc);
        let location = location.filter(|_| in_rust.is_none() || is_certain_in_rust(ty));
        let location =
            location.ok_or_else(|| format!("ttd cannot be sure how it takes {}", ty.name()))?;
        arguments.push(match location.holder {
            _ if location.is_indirect => {
                return Err(format!("it takes {} by value, which needs a constructor", ty.name()));
            }
            ArgumentHolder::Stack(offset) => ArgumentPlace::Stack(offset as usize),
            ArgumentHolder::Registers(shares) => {
                used = used.with(shares.registers());
                let bytes = |bits: u64| bits.div_ceil(8) as usize;
                let shares =
                    shares.0.iter().map(|(it, part)| (*it, bytes(part.offset), bytes(part.length)));
                ArgumentPlace::Registers(shares.collect())
            }
        });
    }
    // Debug info leaves out the argument that `#[track_caller]` adds.
    let passable =
        TargetRegister::ARGUMENTS.into_iter().chain((0..8).map(TargetRegister::Xmm)).collect();
    if in_rust.is_some_and(|it| !used.includes(it.listing.read_on_entry().within(passable))) {
        return Err("its code takes an argument that its debug info does not list".into());
    }
    Ok(CallLayout { arguments, result })
}
