//! Microsoft's convention, which a function gets from `__attribute__((ms_abi))`.

use super::arguments::assign;
use super::contents::contents;
use super::{Callee, Class, Convention, Passing, ScalarPart, system_v};
use crate::dwarf::location::expression_at;
use crate::machine_code::RegisterSet;
use crate::types::{Type, TypeKind};
use crate::{FileAddress, LoadBias, TargetRegister};

pub const ARGUMENTS: [TargetRegister; 4] =
    [TargetRegister::RCX, TargetRegister::RDX, TargetRegister::R8, TargetRegister::R9];

pub fn argument(ty: &Type) -> Option<Passing> {
    let (size, contents) = (ty.size()?, contents(ty)?);
    let class = match ty.numeric() {
        _ if contents.is_pinned || !matches!(size, 1 | 2 | 4 | 8) => {
            return (size > 0).then_some(Passing::Pointer);
        }
        // Compilers disagree about vectors.
        _ if matches!(ty.kind(), TypeKind::Array { .. }) => return None,
        Some(numeric) if numeric.is_float() => Class::Vector,
        _ => Class::Integer,
    };
    Some(Passing::Registers(vec![ScalarPart::new(0, size * 8, class)]))
}

pub fn result(ty: &Type) -> Option<Passing> {
    match ty.numeric() {
        _ if ty.size()? != 16 || ty.record().is_some() => argument(ty),
        // Compilers disagree about `long double`.
        Some(numeric) if numeric.is_float() => None,
        _ => Some(Passing::Registers(vec![ScalarPart::new(0, 128, Class::Vector)])),
    }
}

fn saves_xmm6(callee: &Callee<'_, '_>) -> bool {
    let call = callee.listing.instructions.iter().find(|it| it.is_call_near());
    let rules = call.and_then(|it| callee.module.unwind_rules(FileAddress(it.ip()), LoadBias(0)));
    rules.is_some_and(|it| it.saved.iter().any(|(saved, _)| *saved == TargetRegister::Xmm(6)))
}

/// For a type that one convention returns in `rax` and the other in `xmm0`, such as a struct of floats.
fn leaves_result_its_way(callee: &Callee<'_, '_>, ty: &Type) -> bool {
    let register = |passing| match passing {
        Some(Passing::Registers(parts)) => match parts.first()?.class {
            Class::Integer => Some(TargetRegister::RAX),
            Class::Vector => Some(TargetRegister::Xmm(0)),
            Class::X87 => None,
        },
        _ => None,
    };
    let Some((theirs, usual)) = register(result(ty)).zip(register(system_v::classify(ty))) else {
        return false;
    };
    let mut set = callee.listing.endings().map(|ending| ending.set.registers).peekable();
    theirs != usual && set.peek().is_some() && set.all(|it| it.has(theirs) && !it.has(usual))
}

/// rustc does not state `extern "win64"` either, and its own convention may leave any register unread.
pub fn may_be_used_in_rust(callee: &Callee<'_, '_>) -> bool {
    let read = callee.listing.read_on_entry();
    let saves_rsi = callee.listing.instructions.iter().any(|it| {
        it.mnemonic() == iced_x86::Mnemonic::Pop && it.op0_register() == iced_x86::Register::RSI
    });
    saves_xmm6(callee)
        || saves_rsi
        || read.has(TargetRegister::RCX)
            && !read.has(TargetRegister::RDI)
            && !read.has(TargetRegister::RSI)
}

/// gcc does not state the convention, but a function shows it by where it takes its arguments from
/// or leaves its result, or by preserving a register that System V lets it overwrite.
pub fn is_used_by(callee: &Callee<'_, '_>) -> bool {
    let read = callee.listing.read_on_entry();
    if read.has(TargetRegister::RDI) || read.has(TargetRegister::RSI) {
        return false;
    }
    if saves_xmm6(callee) {
        return true;
    }
    let used = |convention, passing| {
        assign(callee, convention, matches!(passing, Some(Passing::Memory | Passing::Pointer)))
    };
    let ty = callee.result_type();
    if ty.as_ref().is_some_and(|ty| leaves_result_its_way(callee, ty)) {
        return true;
    }
    let usual = used(Convention::SystemV, ty.as_ref().and_then(system_v::classify)).registers;
    let theirs = used(Convention::Microsoft, ty.as_ref().and_then(result)).registers;
    let described = callee.parameters().into_iter().filter_map(|parameter| {
        let location = expression_at(&parameter, gimli::DW_AT_location, callee.listing.entry)?;
        let number = location.first()?.checked_sub(gimli::DW_OP_reg0.0).filter(|&it| it < 32)?;
        TargetRegister::from_dwarf(gimli::Register(number.into()))
    });
    let arriving = read.with(RegisterSet::from_iter(described));
    // The caller leaves room above the return address for the callee to store them in.
    let homes_first = callee.listing.instructions.iter().take(16).any(|it| {
        let home = (iced_x86::Register::RBP, 16);
        it.op0_kind() == iced_x86::OpKind::Memory
            && (it.memory_base(), it.memory_displacement64()) == home
            && it.op1_register().full_register() == iced_x86::Register::RCX
    });
    !arriving.has(TargetRegister::RDI)
        && !arriving.has(TargetRegister::RSI)
        && (!arriving.within(theirs.without(usual)).is_empty()
            || homes_first && read.has(TargetRegister::RCX))
}
