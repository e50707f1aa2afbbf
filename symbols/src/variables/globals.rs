//! Names from outside the current function: globals, statics, enumerators, functions and types.
//!
//! The current unit is searched first, then its module, then the others in the loader's order.
//! A name that could mean two objects is an error, never a guess.

use gimli::constants as dw;

use super::VariableScope;
use super::surroundings::VariableSite;
use crate::demangle::{base_name, components, name_matches};
use crate::dwarf::Language;
use crate::dwarf::die::{Die, DieId};
use crate::dwarf::location::constant_bytes;
use crate::dwarf::outline::ItemKind;
use crate::machine::Operations;
use crate::operand::Operand;
use crate::storage::PieceSource;
use crate::types::Type;
use crate::{LoadedModule, NoValue, Program, Symbol, is_toolchain_source, source_path};

/// What `thread_local!` calls the static that it hides behind the declared name.
const RUST_THREAD_LOCALS: [&str; 2] = ["__RUST_STD_INTERNAL_VAL", "VAL"];
const MOST_CANDIDATES_SHOWN: usize = 4;

/// The spellings that would each pick one of the objects that a name could mean.
pub struct Ambiguity(pub Vec<String>);

struct GlobalCandidate<'a> {
    die: Die<'a>,
    kind: ItemKind,
    name: String,
}

impl Program {
    /// A variable that a module exports, the executable's copy first.
    pub(crate) fn exported_data(&self, name: &str) -> Option<(&LoadedModule, &Symbol)> {
        self.modules().iter().find_map(|loaded| {
            let mut symbols = loaded.module.symbols().data.iter();
            Some((
                loaded,
                symbols.find(|symbol| symbol.is_global && symbol.linkage_name() == name)?,
            ))
        })
    }
}

impl<'a> VariableScope<'a> {
    /// The current module first, and last those that are slow to read.
    pub(super) fn modules(&self) -> Vec<&'a LoadedModule> {
        let is_current =
            |loaded| self.site.as_ref().is_some_and(|site| std::ptr::eq(site.loaded, loaded));
        let mut modules: Vec<_> = self.program.modules().iter().collect();
        modules.sort_by_key(|&loaded| (!is_current(loaded), loaded.module.is_costly()));
        modules
    }

    /// The items of a module that `name` could mean, and only the nearest of them.
    fn candidates(
        &self,
        loaded: &'a LoadedModule,
        name: &str,
        accept: impl Fn(&Die<'a>, ItemKind) -> bool,
    ) -> Vec<GlobalCandidate<'a>> {
        let info = loaded.module.debug_info();
        let current = self.blocks.last().filter(|function| std::ptr::eq(function.unit.info, info));
        let owner = current.and_then(Die::qualified_name).unwrap_or_default();
        let bases = std::iter::once(base_name(name)).chain(RUST_THREAD_LOCALS);
        let mut ranked = Vec::new();
        for (id, kind) in bases.flat_map(|base| info.items_named(base)) {
            let Some(die) = info.die(id).filter(|die| accept(die, kind)) else { continue };
            let Some(full) =
                spellings(&die, kind).into_iter().find(|full| name_matches(full, name))
            else {
                continue;
            };
            let (path, owner) = (components(&full), components(&owner));
            let unwritten = &path[..path.len().saturating_sub(components(name).len())];
            let nearness = if owner.starts_with(unwritten) { 1 + unwritten.len() } else { 0 };
            let is_here = current.is_some_and(|function| function.unit.index == id.unit);
            let is_own = die.declared_file().is_none_or(|file| !is_toolchain_source(&file));
            let is_external = die.inherited(dw::DW_AT_external).is_some();
            ranked.push((
                (nearness, is_here, is_own, is_external),
                GlobalCandidate { die, kind, name: full },
            ));
        }
        let best = ranked.iter().map(|(rank, _)| *rank).max();
        ranked.into_iter().filter(|(rank, _)| Some(*rank) == best).map(|(_, found)| found).collect()
    }

    /// A variable, constant or enumerator, if need be of the unit whose path ends in `file`.
    pub fn global(&self, name: &str, file: Option<&str>) -> Result<Option<Operand>, Ambiguity> {
        let tail = file.map(source_path::typed_tail);
        let accept = |die: &Die<'_>, kind| {
            let is_defined = die.has(dw::DW_AT_location)
                || die.has(dw::DW_AT_const_value)
                || !die.has(dw::DW_AT_declaration);
            let is_in_file = |tail: &String| {
                die.declared_file().is_some_and(|path| source_path::has_tail(&path, tail))
            };
            // glibc has statics called `a` and `result`, which nobody means by those names.
            let is_private_to_toolchain = || {
                tail.is_none()
                    && die.inherited(dw::DW_AT_external).is_none()
                    && !self.blocks.last().is_some_and(|here| {
                        std::ptr::eq(here.unit.info, die.unit.info)
                            && here.unit.index == die.unit.index
                    })
                    && die.declared_file().is_some_and(|file| is_toolchain_source(&file))
            };
            let is_usable = match kind {
                ItemKind::Variable => {
                    die.inherited(dw::DW_AT_type).is_some() && !is_private_to_toolchain()
                }
                kind => matches!(kind, ItemKind::Enumerator { .. }),
            };
            is_usable && is_defined && tail.as_ref().is_none_or(is_in_file)
        };
        for loaded in self.modules() {
            if loaded.module.is_costly() && file.is_none() && self.function(name).is_some() {
                break;
            }
            let mut found: Vec<_> = self
                .candidates(loaded, name, accept)
                .into_iter()
                .map(|item| (self.define(loaded, &item), item))
                .collect();
            if found.iter().any(|(operand, _)| operand.place.fault().is_none()) {
                found.retain(|(operand, _)| operand.place.fault().is_none());
            }
            let whereabouts = |operand: &Operand| {
                operand.place.address().unwrap_or_else(|| operand.place.load(128))
            };
            found.dedup_by(|(a, _), (b, _)| whereabouts(a) == whereabouts(b));
            if found.len() > 1 {
                let by_file = found.iter().all(|(_, item)| item.name == found[0].1.name);
                let spell = |(_, item): &(_, GlobalCandidate<'_>)| match item.die.declared_file() {
                    Some(path) if by_file => {
                        format!("'{}'::{}", source_path::file_name(&path), item.name)
                    }
                    _ => item.name.clone(),
                };
                return Err(Ambiguity(
                    found.iter().take(MOST_CANDIDATES_SHOWN).map(spell).collect(),
                ));
            }
            if let Some((operand, _)) = found.pop() {
                return Ok(Some(operand));
            }
        }
        let by_symbol = || {
            self.function(name).or_else(|| self.declared(name)).or_else(|| self.undescribed(name))
        };
        Ok(file.is_none().then(by_symbol).flatten())
    }

    /// A variable of the Go package that the function is in.
    pub fn go_global(&self, name: &str) -> Option<Operand> {
        let unit = &self.blocks.last().filter(|_| self.language() == Language::Go)?.unit;
        self.global(&format!("{}.{name}", unit.root()?.name()?), None).ok()?
    }

    fn define(&self, loaded: &'a LoadedModule, item: &GlobalCandidate<'a>) -> Operand {
        if let ItemKind::Enumerator { enumeration } = item.kind {
            let ty =
                Type::described(&loaded.module, DieId { offset: enumeration, ..item.die.id() });
            let bytes = constant_bytes(&item.die, dw::DW_AT_const_value);
            return Operand::new(
                ty,
                bytes.map_or(PieceSource::Missing(NoValue::Damaged), |bytes| {
                    PieceSource::Bytes(bytes.into())
                }),
            );
        }
        let mut operand = VariableSite::global(self.program, loaded).operand(&item.die);
        if let Some(source) = operand.place.fault().and_then(|_| self.exported(&item.die)) {
            operand.place = source.into();
        }
        // The loader moves a library's variable into the executable if that refers to it.
        let address = operand.place.address().and_then(|address| address.as_constant());
        let own_symbol = address.and_then(|address| {
            loaded.module.data_symbol_at(loaded.bias.to_file(crate::Address(address as u64)))
        });
        if let Some(own) = own_symbol.filter(|symbol| symbol.is_global)
            && let Some((owner, symbol)) = self.program.exported_data(own.linkage_name())
            && owner.module.is_executable()
            && !loaded.module.is_executable()
        {
            operand.place =
                PieceSource::Memory(Operations::constant(owner.bias.to_runtime(symbol.address).0))
                    .into();
        }
        operand
    }

    fn function(&self, name: &str) -> Option<Operand> {
        self.modules().into_iter().find_map(|loaded| {
            let mut symbols =
                loaded.module.function_symbols().iter().filter(|symbol| !symbol.is_indirect);
            let symbol = symbols.find(|symbol| symbol.is_named(name))?;
            Some(Operand::at(
                Type::function(),
                Operations::constant(loaded.bias.to_runtime(symbol.address).0),
            ))
        })
    }

    /// A variable from a library without debug info, such as `stdout`, typed by a declaration.
    fn declared(&self, name: &str) -> Option<Operand> {
        self.modules().into_iter().filter(|loaded| !loaded.module.is_costly()).find_map(|loaded| {
            let is_typed = |die: &Die<'_>, kind| {
                kind == ItemKind::Variable && die.inherited(dw::DW_AT_type).is_some()
            };
            let declaration = self.candidates(loaded, name, is_typed).pop()?;
            Some(Operand::new(
                Type::of(&loaded.module, &declaration.die),
                self.exported(&declaration.die)?,
            ))
        })
    }

    fn exported(&self, variable: &Die<'_>) -> Option<PieceSource> {
        variable.inherited(dw::DW_AT_external)?;
        let (owner, symbol) =
            self.program.exported_data(&variable.linkage_name().or(variable.name())?)?;
        Some(PieceSource::Memory(Operations::constant(owner.bias.to_runtime(symbol.address).0)))
    }

    /// A variable without debug info has no type, so it shows as its bytes.
    fn undescribed(&self, name: &str) -> Option<Operand> {
        self.program.modules().iter().find_map(|loaded| {
            let is_visible = |symbol: &&Symbol| symbol.is_global || !loaded.module.is_costly();
            let symbols = loaded.module.symbols().data.iter();
            let symbol = symbols.filter(is_visible).find(|symbol| symbol.is_named(name))?;
            let ty = Type::integer(8, false).array(Some(symbol.size));
            Some(Operand::at(ty, Operations::constant(loaded.bias.to_runtime(symbol.address).0)))
        })
    }

    /// A type by name. `tag` picks C's `struct x` over a typedef `x`.
    pub fn named_type(&self, name: &str, is_tag: bool) -> Option<Type> {
        self.modules().into_iter().find_map(|loaded| {
            let is_typedef = |die: &Die<'_>| die.tag() == dw::DW_TAG_typedef;
            let accept =
                |die: &Die<'_>, kind| kind == ItemKind::Type && !(is_tag && is_typedef(die));
            let found = self.candidates(loaded, name, accept);
            let chosen = found.iter().find(|item| is_typedef(&item.die)).or(found.first())?;
            let is_unique = found.iter().all(|item| item.name == chosen.name);
            is_unique.then(|| Type::described(&loaded.module, chosen.die.id()))
        })
    }

    /// Names to suggest in place of a misspelt one.
    pub fn global_names(&self) -> impl Iterator<Item = &'a str> {
        let own = self.program.modules().iter().filter(|loaded| !loaded.module.is_costly());
        own.flat_map(|loaded| &loaded.module.symbols().data).map(Symbol::name)
    }
}

/// The full names by which an item may be written.
fn spellings(die: &Die<'_>, kind: ItemKind) -> Vec<String> {
    let Some(full) = die.qualified_name() else { return Vec::new() };
    if RUST_THREAD_LOCALS.contains(&base_name(&full))
        && let Some((declared, _)) = full.split_once("::{")
    {
        return vec![declared.to_owned()];
    }
    let ItemKind::Enumerator { enumeration } = kind else { return vec![full] };
    let Some(owner) = die.unit.die(enumeration) else { return vec![full] };
    let Some(owner_name) = owner.name() else { return vec![full] };
    let mut path = components(&full);
    if path.len() == 1 {
        return vec![full.clone(), format!("{owner_name}::{full}")];
    }
    path.remove(path.len() - 2);
    let unscoped = (!owner.has(dw::DW_AT_enum_class)).then(|| path.join("::"));
    unscoped.into_iter().chain([full.clone()]).collect()
}
