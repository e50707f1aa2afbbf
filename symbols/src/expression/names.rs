//! What the names in an expression stand for: variables, constants, registers and types.

use super::ExpressionError;
use super::compiler::{Compiled, Compiler};
use super::parser::Span;
use crate::demangle::base_name;
use crate::dwarf::Language;
use crate::machine::{BytecodeOperation, Numeric, Operations};
use crate::operand::Operand;
use crate::sites::similar;
use crate::storage::{PieceSource, Storage};
use crate::types::Type;
use crate::variables::VariableScope;
use crate::{NoValue, TargetRegister};

const LEGACY_REGISTERS: [&str; 8] = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"];

pub fn named_type(scope: &VariableScope<'_>, name: &str) -> Option<Type> {
    if let Some(builtin) = Type::builtin(name).filter(|_| scope.local(name).is_none()) {
        return Some(builtin);
    }
    let tagged =
        ["struct ", "union ", "enum ", "class "].iter().find_map(|tag| name.strip_prefix(tag));
    if let Some(tag) = tagged {
        return scope.named_type(tag, true);
    }
    let is_one_path = !name.split('<').next()?.contains([' ', '*', ',']);
    (is_one_path && scope.local(name).is_none()).then(|| scope.named_type(name, false))?
}

impl Compiler<'_> {
    pub(super) fn name(&self, name: &str, file: Option<&str>, span: &Span) -> Compiled {
        let scope = self.scope;
        if let Some(local) = scope.local(name).filter(|_| file.is_none()) {
            return Ok(local);
        }
        match name {
            "true" | "false" => {
                return Ok(Operand::computed(
                    Type::boolean(),
                    Operations::constant(name == "true"),
                ));
            }
            "NULL" | "nullptr" => {
                return Ok(Operand::computed(Type::void().pointer(), Operations::constant(0u8)));
            }
            "nil" if scope.language() == Language::Go => {
                return Ok(Operand::computed(Type::void().pointer(), Operations::constant(0u8)));
            }
            _ => {}
        }
        if let Some(global) = scope.go_global(name) {
            return Ok(global);
        }
        let message = match scope.global(name, file) {
            Ok(Some(global)) => return Ok(global),
            Err(choices) => format!("{name} could be {}", choices.0.join(" or ")),
            Ok(None) if file.is_some() => format!("that file has no variable named {name}"),
            Ok(None) => {
                let names =
                    scope.local_names().chain(scope.global_names().map(|name| -> &str { name }));
                let missing = scope.program.missing_debug_info(scope.point.address);
                match (&similar(names, name, base_name)[..], missing) {
                    ([], Some(cause)) => {
                        format!("no variable named {name} is known in this code: {cause}")
                    }
                    ([], None) => format!("there is no variable named {name} here"),
                    (near, _) => format!(
                        "there is no variable named {name} here; did you mean {}?",
                        near.join(" or ")
                    ),
                }
            }
        };
        Err(ExpressionError::new(span, message))
    }

    pub(super) fn special(&self, name: &str, span: &Span) -> Compiled {
        match name {
            "return" => {
                self.scope.returned().map_err(|message| ExpressionError::new(span, message))
            }
            "cfa" => {
                let rules = self.scope.program.unwind_rules(self.scope.point.address);
                let cfa = rules.map_or(Operations::fail(NoValue::OptimizedOut), |rules| rules.cfa);
                Ok(Operand::computed(Type::void().pointer(), cfa))
            }
            _ => register(name).ok_or_else(|| {
                ExpressionError::new(span, format!("there is no register named ${name}"))
            }),
        }
    }
}

/// Registers have gdb's types: signed integers, but pointers for the stack and the code.
fn register(name: &str) -> Option<Operand> {
    let place = |register| {
        Storage::from(PieceSource::Computed(BytecodeOperation::Register(register).into()))
    };
    let numbered = |prefix: &str, count: u8| {
        name.strip_prefix(prefix)?.parse().ok().filter(|&n: &u8| n < count)
    };
    let (register, ty) = match name {
        "rip" | "pc" => (TargetRegister::Rip, Type::function().pointer()),
        "rsp" | "sp" => (TargetRegister::RSP, Type::void().pointer()),
        "rbp" | "fp" => (TargetRegister::RBP, Type::void().pointer()),
        "eflags" | "rflags" => (TargetRegister::Flags, Type::integer(32, false)),
        "fs_base" => (TargetRegister::FsBase, Type::void().pointer()),
        "gs_base" => (TargetRegister::GsBase, Type::void().pointer()),
        "ah" | "ch" | "dh" | "bh" => {
            let number = "acdb".find(&name[..1])? as u8;
            return Some(Operand::new(
                Type::integer(8, true),
                place(TargetRegister::General(number)).slice(8, 8),
            ));
        }
        _ => (numbered("xmm", 16).map(|n| (TargetRegister::Xmm(n), Type::vector_register())))
            .or_else(|| {
                Some((TargetRegister::St(numbered("st", 8)?), Type::number(Numeric::Extended)))
            })
            .or_else(|| {
                Some((
                    TargetRegister::ARGUMENTS[usize::from(numbered("arg", 6)?)],
                    Type::number(Numeric::LONG),
                ))
            })
            .or_else(|| general_register(name))?,
    };
    Some(Operand::new(ty, place(register)))
}

fn general_register(name: &str) -> Option<(TargetRegister, Type)> {
    (0..16u8).find_map(|number| {
        let spellings = match LEGACY_REGISTERS.get(usize::from(number)) {
            Some(stem) => [
                format!("r{stem}"),
                format!("e{stem}"),
                stem.to_string(),
                format!("{}l", stem.trim_end_matches('x')),
            ],
            None => ["", "d", "w", "b"].map(|suffix| format!("r{number}{suffix}")),
        };
        let narrowing = spellings.iter().position(|spelling| spelling == name)?;
        Some((TargetRegister::General(number), Type::integer(64 >> narrowing, true)))
    })
}
