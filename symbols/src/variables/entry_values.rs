//! What a register held on entry to a function, from the caller's description of the call.
//!
//! That is right only if this very call entered the function. After a tail call it did not, so the
//! described callee must be the function itself, and one that cannot tail-call its way back.

use gimli::constants as dw;
use rustc_hash::FxHashSet;

use super::surroundings::VariableSite;
use crate::dwarf::die::{Die, DieId};
use crate::dwarf::outline::ItemKind;
use crate::machine::BytecodeOperation;
use crate::unwind::FrameView;
use crate::{FileAddress, TargetRegister};

const DEEPEST_CALLER: u32 = 4;
const MOST_TAIL_CALLEES: usize = 64;
const CALL_SITES: [gimli::DwTag; 2] = [dw::DW_TAG_call_site, dw::DW_TAG_GNU_call_site];
const PARAMETERS: [gimli::DwTag; 2] =
    [dw::DW_TAG_call_site_parameter, dw::DW_TAG_GNU_call_site_parameter];

pub fn from_caller(frame: &FrameView<'_>, register: TargetRegister) -> Option<u128> {
    if frame.depth >= DEEPEST_CALLER {
        return None;
    }
    let site_of = |address| {
        let (loaded, pc) = frame.program.module_at(address)?;
        Some(VariableSite::new(frame.program, loaded, pc))
    };
    let callee = site_of(frame.activation.code_address())?;
    let function = callee.function.as_ref()?;
    let activation = frame.activation.step(frame.program, frame.thread).caller?;
    let caller = site_of(activation.code_address()).filter(|_| !activation.interrupted)?;
    let view = FrameView { activation: &activation, depth: frame.depth + 1, ..*frame };
    let evaluate = |die: &Die<'_>, names: [gimli::DwAt; 2]| {
        let expression = names.iter().find_map(|&name| die.entry.attr(name)?.exprloc_value())?;
        let translator = crate::dwarf::location::LocationTranslator {
            surroundings: &caller,
            unit: Some(&die.unit),
        };
        translator.value(expression.0, 0).run(&view).ok()
    };

    let call =
        call_returning_to(caller.function.as_ref()?, caller.loaded.bias.to_file(activation.pc))?;
    let calls_this_function = match callee_of(&call) {
        Some(named) => identity(&named)? == identity(function)?,
        None => {
            let address = evaluate(&call, [dw::DW_AT_call_target, dw::DW_AT_GNU_call_site_target])?;
            address as u64 == callee.loaded.bias.to_runtime(callee.entry()).0
        }
    };
    if !calls_this_function || may_tail_call_itself(function)? {
        return None;
    }
    let parameter = call.children(&PARAMETERS).into_iter().find(|parameter| {
        let location =
            parameter.entry.attr(dw::DW_AT_location).and_then(|location| location.exprloc_value());
        location.is_some_and(|at| {
            caller.translator(parameter).value(at.0, 0)
                == BytecodeOperation::Register(register).into()
        })
    })?;
    evaluate(&parameter, [dw::DW_AT_call_value, dw::DW_AT_GNU_call_site_value])
}

pub fn call_returning_to<'a>(caller: &Die<'a>, address: FileAddress) -> Option<Die<'a>> {
    caller.descendants(&CALL_SITES).into_iter().find(|call| {
        call.address(dw::DW_AT_call_return_pc).or(call.address(dw::DW_AT_low_pc)) == Some(address.0)
    })
}

pub fn callee_of<'a>(call: &Die<'a>) -> Option<Die<'a>> {
    call.follow(dw::DW_AT_call_origin).or_else(|| call.follow(dw::DW_AT_abstract_origin))
}

fn identity(function: &Die<'_>) -> Option<String> {
    Some(function.linkage_name().or_else(|| function.name())?.into_owned())
}

/// Follows tail calls within the function's own unit. An indirect one could go anywhere.
fn may_tail_call_itself(function: &Die<'_>) -> Option<bool> {
    let (own, unit) = (identity(function)?, &function.unit);
    let mut pending = vec![function.clone()];
    let mut seen = FxHashSet::default();
    while let Some(current) = pending.pop() {
        let calls = current.descendants(&CALL_SITES);
        for call in calls
            .iter()
            .filter(|call| call.has(dw::DW_AT_call_tail_call) || call.has(dw::DW_AT_GNU_tail_call))
        {
            let callee = callee_of(call)?;
            if identity(&callee)? == own || seen.len() > MOST_TAIL_CALLEES {
                return Some(true);
            }
            for item in unit.info.outline(unit.index).candidates(&callee.name()?) {
                if matches!(item.kind, ItemKind::Code(_)) && seen.insert(item.die) {
                    pending.extend(unit.follow(DieId { unit: unit.index, offset: item.die }));
                }
            }
        }
    }
    Some(false)
}
