//! The functions and methods that a name in a call could mean, each with its signature and its code.

use std::sync::Arc;

use gimli::constants as dw;

use super::{VariableScope, abi, declared_in};
use crate::demangle::{base_name, components, name_matches, stem};
use crate::dwarf::Language;
use crate::dwarf::die::{Die, DieId};
use crate::dwarf::outline::ItemKind;
use crate::operand::Operand;
use crate::types::Type;
use crate::{Address, FileAddress, LoadedModule, Module, is_toolchain_source};

const MOST_BASES: usize = 256;
const NO_CODE: &str = "the program has no code for it: it was inlined everywhere, or never used; \
    build with -O0, and use it somewhere";
const CHANGED: &str =
    "the optimiser may have changed its parameters, since it is private; build with -O0";

#[derive(Clone, PartialEq)]
pub enum CallableCode {
    At(Address),
    /// What the function at this address returns: it picks an implementation for the processor.
    ChosenBy(Address),
    /// An index into the object's virtual table.
    Virtual(u64),
    /// A clause about "it".
    Missing(&'static str),
}

#[derive(Clone)]
pub struct Callable {
    pub name: String,
    pub code: CallableCode,
    /// With `this` or `self`.
    pub parameters: Vec<Type>,
    pub takes_object: bool,
    pub is_variadic: bool,
    pub result: Option<Type>,
    pub definition: Option<(Arc<Module>, DieId)>,
    /// It is private to the unit of the current frame.
    pub is_near: bool,
}

impl Callable {
    /// From a definition, a declaration or a function's type.
    pub fn described(module: &Arc<Module>, die: &Die<'_>, code: CallableCode) -> Callable {
        // A copy of an inline function may leave parameters out.
        let original = die.follow(dw::DW_AT_abstract_origin).unwrap_or(die.clone());
        let mut parameters = declared_in(&original);
        parameters.retain(|it| it.tag() == dw::DW_TAG_formal_parameter);
        let is_object = |first: &Die<'_>| match die.unit.language() {
            Language::Rust => first.name().is_some_and(|name| name == "self"),
            _ => first.inherited(dw::DW_AT_artificial).is_some(),
        };
        let has_ellipsis =
            |it: Die<'_>| !it.children(&[dw::DW_TAG_unspecified_parameters]).is_empty();
        Callable {
            name: die.function_name().unwrap_or("the function".into()),
            code,
            parameters: parameters.iter().map(|it| Type::of(module, it)).collect(),
            takes_object: parameters.first().is_some_and(is_object),
            is_variadic: die.origins().any(has_ellipsis),
            result: die.inherited(dw::DW_AT_type).map(|_| Type::of(module, die)),
            definition: None,
            is_near: false,
        }
    }

    /// For a function or an inlined copy of one.
    fn defined(loaded: &LoadedModule, die: &Die<'_>) -> Callable {
        let entry = die.unit.code_ranges(&die.entry).next();
        let code = match entry.filter(|_| die.tag() == dw::DW_TAG_subprogram) {
            None => CallableCode::Missing(NO_CODE),
            Some(_) if abi::may_have_other_signature(&loaded.module, die) => {
                CallableCode::Missing(CHANGED)
            }
            Some(code) => CallableCode::At(loaded.bias.to_runtime(FileAddress(code.start))),
        };
        let definition = Some((loaded.module.clone(), die.id()));
        Callable { definition, ..Callable::described(&loaded.module, die, code) }
    }

    pub fn has_code(&self) -> bool {
        !matches!(self.code, CallableCode::Missing(_))
    }

    /// `area(int, double)`.
    pub fn signature(&self) -> String {
        let written = self.parameters.iter().skip(self.takes_object.into()).map(Type::name);
        let all = Vec::from_iter(written.chain(self.is_variadic.then_some("...")));
        format!("{}({})", self.name, all.join(", "))
    }
}

/// The code and the inlined copies of the functions that have an unqualified name.
fn code_named<'m>(loaded: &'m LoadedModule, name: &str) -> Vec<Die<'m>> {
    let info = loaded.module.debug_info();
    let code = info.items_named(name).filter(|(_, kind)| matches!(kind, ItemKind::Code(_)));
    let mut origins = rustc_hash::FxHashSet::default();
    let is_new = |die: &Die<'_>| {
        die.tag() == dw::DW_TAG_subprogram || origins.insert(die.origins().last().map(|it| it.id()))
    };
    let is_named = |die: &Die<'_>| die.name().is_some_and(|it| stem(&it) == name);
    code.filter_map(|(id, _)| info.die(id)).filter(is_named).filter(is_new).collect()
}

fn virtual_slot(method: &Die<'_>) -> Option<u64> {
    let expression = method.entry.attr(dw::DW_AT_vtable_elem_location)?.exprloc_value()?;
    match expression.operations(method.unit.unit.encoding()).next().ok()?? {
        gimli::Operation::UnsignedConstant { value } => Some(value),
        _ => None,
    }
}

impl VariableScope<'_> {
    /// Those that debug info describes, C++ methods apart. The program's own hide the toolchain's,
    /// and those of an enclosing namespace hide the rest.
    pub fn functions_named(&self, name: &str) -> Vec<Callable> {
        let current = self.blocks.last();
        let owner = current.and_then(Die::qualified_name).unwrap_or_default();
        let mut ranked = Vec::new();
        for loaded in self.modules().into_iter().filter(|it| !it.module.is_costly()) {
            for die in code_named(loaded, base_name(name)) {
                let mut spellings = die.qualified_name().into_iter().chain(die.function_name());
                let Some(full) = spellings.find(|full| name_matches(full, name)) else { continue };
                let is_private = die.inherited(dw::DW_AT_external).is_none()
                    && die.unit.language() != Language::Rust;
                let is_near = is_private
                    && current.is_some_and(|it| {
                        std::ptr::eq(it.unit.info, die.unit.info) && it.unit.index == die.unit.index
                    });
                let callable = Callable { is_near, ..Callable::defined(loaded, &die) };
                if callable.takes_object && die.unit.language() != Language::Rust {
                    continue;
                }
                let mut path = components(&full);
                path.retain(|it| *it != "(anonymous namespace)");
                let unwritten = &path[..path.len().saturating_sub(components(name).len())];
                let nearness = components(&owner).starts_with(unwritten).then_some(unwritten.len());
                let is_own = die.declared_file().is_none_or(|file| !is_toolchain_source(&file));
                ranked.push(((is_own, nearness), callable));
            }
        }
        let best = ranked.iter().map(|(rank, _)| *rank).max();
        ranked.into_iter().filter(|(rank, _)| Some(*rank) == best).map(|it| it.1).collect()
    }

    /// Of any type.
    pub fn rust_methods_named(&self, name: &str) -> Vec<Callable> {
        let modules = self.modules().into_iter().filter(|it| !it.module.is_costly());
        let all = modules.flat_map(|loaded| {
            let in_rust = code_named(loaded, name)
                .into_iter()
                .filter(|it| it.unit.language() == Language::Rust);
            in_rust.map(move |die| Callable::defined(loaded, &die))
        });
        all.filter(|it| it.takes_object).collect()
    }

    /// Those of a C++ object's class or else of its nearest bases, each with the part of the object
    /// that it is for.
    pub fn cpp_methods_named(&self, object: &Operand, name: &str) -> Vec<(Operand, Callable)> {
        let (mut pending, mut found) = (vec![object.clone()], Vec::new());
        for _ in 0..MOST_BASES {
            let Some(part) = pending.pop() else { break };
            let before = found.len();
            if let Some((module, class)) = part.ty.entry() {
                let methods = class.children(&[dw::DW_TAG_subprogram]).into_iter();
                let named = methods.filter(|it| it.name().is_some_and(|it| stem(&it) == name));
                found
                    .extend(named.map(|method| (part.clone(), self.method(module, &method, name))));
            }
            if found.len() == before {
                let fields = part.ty.record().into_iter().flat_map(|record| &record.fields);
                pending.extend(
                    fields.filter(|it| it.is_base).take(MOST_BASES).map(|it| part.field(it)),
                );
            }
        }
        // A method hides that of a virtual base, even along another path to that base.
        let owners = Vec::from_iter(found.iter().map(|(part, _)| part.ty.clone()));
        found.retain(|(part, _)| owners.iter().all(|it| it.base_offset(&part.ty) != Some(None)));
        found
    }

    fn method(&self, module: &Arc<Module>, declaration: &Die<'_>, name: &str) -> Callable {
        let declared = |code| Callable::described(module, declaration, code);
        if let Some(slot) = virtual_slot(declaration) {
            return declared(CallableCode::Virtual(slot));
        }
        let linkage_name = declaration.linkage_name();
        let is_it = |die: &Die<'_>| {
            die.origins().any(|it| it.id() == declaration.id())
                || declaration.has(dw::DW_AT_external)
                    && linkage_name.is_some()
                    && die.linkage_name() == linkage_name
        };
        let home = self.program.modules().iter().filter(|it| Arc::ptr_eq(&it.module, module));
        let defined = home.flat_map(|loaded| {
            code_named(loaded, name)
                .into_iter()
                .filter(is_it)
                .map(move |it| Callable::defined(loaded, &it))
        });
        let best =
            defined.max_by_key(|it| (it.has_code(), it.code == CallableCode::Missing(CHANGED)));
        // Only a definition says what `auto` is.
        let is_deduced = declaration
            .follow(dw::DW_AT_type)
            .is_some_and(|it| it.tag() == dw::DW_TAG_unspecified_type);
        let exported =
            linkage_name.as_ref().filter(|_| !is_deduced).and_then(|it| self.exported_code(it));
        match (best, exported) {
            (Some(defined), exported) if defined.has_code() || exported.is_none() => defined,
            (_, exported) => declared(exported.unwrap_or(CallableCode::Missing(NO_CODE))),
        }
    }

    /// By a symbol that other units can link to.
    pub fn exported_code(&self, linkage_name: &str) -> Option<CallableCode> {
        self.program.modules().iter().find_map(|loaded| {
            let mut symbols = loaded.module.function_symbols().iter();
            let symbol = symbols
                .find(|it| (it.is_global || it.is_hidden) && it.linkage_name() == linkage_name)?;
            let address = loaded.bias.to_runtime(symbol.address);
            Some(if symbol.is_indirect {
                CallableCode::ChosenBy(address)
            } else {
                CallableCode::At(address)
            })
        })
    }

    /// The function that starts at an address, if debug info describes it.
    pub fn callable_at(&self, entry: Address) -> Option<Callable> {
        let (loaded, address) =
            self.program.module_at(entry).filter(|it| !it.0.module.is_costly())?;
        let die = loaded.module.debug_info().die(*loaded.module.functions_at(address).first()?)?;
        Some(Callable::defined(loaded, &die)).filter(|it| it.code == CallableCode::At(entry))
    }
}
