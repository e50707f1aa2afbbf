//! Functions that the linker or the compiler gave one piece of code, because it came out the same.

use std::collections::BTreeSet;
use std::fmt;

use gimli::constants as dw;

use crate::demangle::name_matches;
use crate::machine::{BinaryOperator, BytecodeOperation, ComparisonOperator, Numeric, Operations};
use crate::variables::entry_values::{call_returning_to, callee_of};
use crate::{Address, Bytecode, FileAddress, Program, is_toolchain_source};

const MOST_NAMES_SHOWN: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Folded {
    /// The one whose name, lines and variables the code goes by.
    pub described: String,
    pub others: Vec<String>,
}

impl fmt::Display for Folded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Folded { described, others } = self;
        let (shown, rest) = others.split_at(others.len().min(MOST_NAMES_SHOWN));
        let more =
            if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        write!(
            f,
            "{described} shares its code with {}{more}, so what is shown under its name, lines and \
             variables may be a call of another",
            shown.join(", ")
        )
    }
}

impl Program {
    /// `None` unless the program's own function around an address has its code in common.
    pub fn folded_at(&self, address: Address) -> Option<Folded> {
        let (loaded, address) = self.module_at(address)?;
        let (module, info) = (&loaded.module, loaded.module.debug_info());
        let function = info.die(*module.functions_at(address).first()?)?;
        function.declared_file().filter(|file| !is_toolchain_source(file))?;
        let (described, entry) = (function.function_name()?, module.function_at(address)?.entry);
        let outline = info.outline(function.unit.index);
        let dies = outline.functions_starting_at(entry.0).filter_map(|it| function.unit.die(it));
        let symbols = module.function_symbols_at(entry).iter().map(|symbol| {
            let name = symbol.linkage_name();
            // What follows a dot only tells a function's clones apart.
            let plain = name.split('.').next().unwrap_or(name);
            crate::demangle(name)
                .filter(|_| name.contains('$'))
                .or_else(|| crate::demangle(plain))
                .unwrap_or(plain.into())
        });
        let mut names = BTreeSet::from_iter(symbols);
        if names.len() == 1 {
            // A lone symbol is the function's, even if it is spelt otherwise.
            names.clear();
        }
        names.extend(dies.filter_map(|die| die.function_name()));
        names.remove(&described);
        (!names.is_empty()).then(|| Folded { described, others: names.into_iter().collect() })
    }

    /// A condition, for an address in shared code, that is false in the calls which the debug info
    /// says were made to another function than `name`. `None` if it tells of no such calls.
    pub fn compile_call_test(&self, address: Address, name: &str) -> Option<Bytecode> {
        let folded = self.folded_at(address)?;
        let (loaded, inside) = self.module_at(address)?;
        let module = &loaded.module;
        let (mut to_others, mut is_told_apart) =
            (Vec::new(), name_matches(&folded.described, name));
        for &site in &module.callers(module.function_at(inside)?.entry.0)?.sites {
            const CALL_LENGTH: u64 = 5;
            let returns_to = FileAddress(site.0.wrapping_add(CALL_LENGTH));
            let caller =
                module.functions_at(site).first().and_then(|&it| module.debug_info().die(it));
            let call = caller.and_then(|caller| call_returning_to(&caller, returns_to));
            let call = call
                .filter(|it| !it.has(dw::DW_AT_call_tail_call) && !it.has(dw::DW_AT_GNU_tail_call));
            match call.and_then(|call| callee_of(&call)?.function_name()) {
                Some(called) if name_matches(&called, name) => is_told_apart = true,
                Some(_) => to_others.push(loaded.bias.to_runtime(returns_to)),
                None => {}
            }
        }
        // A compiler that merges two functions describes every call as one of the survivor.
        to_others.first().filter(|_| is_told_apart)?;
        let return_address = self
            .unwind_rules(address)?
            .cfa
            .offset(8u64.wrapping_neg())
            .op(BytecodeOperation::Load(8));
        Some(Bytecode(to_others.into_iter().fold(Operations::constant(true), |all, other| {
            let differs = return_address.clone().compare(
                ComparisonOperator::NotEqual,
                Numeric::WORD,
                Operations::constant(other.0),
            );
            all.word(BinaryOperator::And, differs)
        })))
    }
}
