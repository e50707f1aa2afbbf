//! The variables that are visible at a point in the code, and where each one is there.
//!
//! Nothing here reads the process. The result is code, so it holds at every visit to that point.

pub mod abi;
mod callables;
pub mod entry_values;
mod globals;
mod parameters;
mod resumed;
mod surroundings;

use std::rc::Rc;

use gimli::constants as dw;
use rustc_hash::FxHashSet;

use crate::dwarf::Language;
use crate::dwarf::die::Die;
use crate::dwarf::outline::ScopeKind;
use crate::operand::Operand;
use crate::storage::PieceSource;
use crate::types::Type;
use crate::{CodePoint, FileAddress, MissingDebugInfo, NoValue, Program, SourceLocation};
pub use abi::ResultCache;
pub use callables::{Callable, CallableCode};
pub use resumed::{FutureState, PolledFuture};
use surroundings::VariableSite;

const VARIABLE_TAGS: [gimli::DwTag; 3] =
    [dw::DW_TAG_formal_parameter, dw::DW_TAG_variable, dw::DW_TAG_constant];

pub struct VariableScope<'a> {
    pub program: &'a Program,
    pub point: CodePoint,
    /// Absent outside every module.
    site: Option<VariableSite<'a>>,
    /// Innermost first. The last is the function, inlined or not, whose frame this is.
    blocks: Vec<Die<'a>>,
    location: Option<SourceLocation>,
    /// Inner ones first, so that the first of a name is the one that is visible.
    locals: Vec<Local<'a>>,
    /// The frame is gone, and its variables with it.
    has_returned: bool,
}

#[derive(Clone)]
pub struct Local<'a> {
    pub name: Rc<str>,
    die: Die<'a>,
    /// Index into the scope's blocks.
    block: usize,
    /// Go has moved it to the heap, and describes a pointer to it as `&name`.
    is_moved: bool,
}

impl<'a> Local<'a> {
    fn of(die: Die<'a>, block: usize) -> Option<Self> {
        let name = die.name()?;
        Some(Self {
            is_moved: name.starts_with('&'),
            name: name.trim_start_matches('&').into(),
            die,
            block,
        })
    }

    pub fn is_parameter(&self) -> bool {
        self.die.tag() == dw::DW_TAG_formal_parameter
    }

    pub fn declared_line(&self) -> Option<u32> {
        self.die.inherited(dw::DW_AT_decl_line)?.unsigned(dw::DW_AT_decl_line)?.try_into().ok()
    }
}

impl<'a> VariableScope<'a> {
    pub fn new(program: &'a Program, point: CodePoint) -> VariableScope<'a> {
        let site = program
            .module_at(point.address)
            .map(|(loaded, pc)| VariableSite::new(program, loaded, pc));
        let blocks =
            site.as_ref().and_then(|site| blocks_at(site, point.inline_depth)).unwrap_or_default();
        let frame = program.frames_at(point.address).into_iter().nth(point.inline_depth);
        let mut locals = Vec::new();
        for (block, die) in blocks.iter().enumerate() {
            locals.extend(variables_of(die).into_iter().filter_map(|die| Local::of(die, block)));
        }
        VariableScope {
            program,
            point,
            site,
            blocks,
            location: frame.and_then(|frame| frame.location),
            locals,
            has_returned: false,
        }
    }

    /// That of a function which was left at `exit`, for a thread that is back in its caller.
    pub fn after_return(program: &'a Program, exit: CodePoint) -> VariableScope<'a> {
        let point = CodePoint { returned_from: Some(exit.address), ..exit };
        VariableScope { has_returned: true, ..VariableScope::new(program, point) }
    }

    pub fn language(&self) -> Language {
        self.blocks.first().map_or(Language::C, |block| block.unit.language())
    }

    /// Debug info puts a C variable in scope for its whole block, but until its line it is junk.
    fn is_declared(&self, local: &Local<'_>) -> bool {
        let Some((here, line)) = self.location.as_ref().zip(local.declared_line()) else {
            return true;
        };
        local.is_parameter()
            || self.language() == Language::Rust
            || line <= here.line
            || local.die.declared_file().is_none_or(|file| file != here.file)
    }

    /// Parameters and then locals, outermost first, without the shadowed and the not yet declared.
    pub fn visible_locals(&self) -> Vec<&Local<'a>> {
        let is_internal = |local: &Local<'_>| {
            local.name.starts_with("__") && local.die.inherited(dw::DW_AT_artificial).is_some()
                // Go's own, and its results that have no name.
                || local.name.starts_with(['.', '~'])
        };
        let mut seen = FxHashSet::default();
        let mut visible: Vec<_> =
            self.locals.iter().filter(|local| self.is_declared(local)).collect();
        visible.retain(|local| !is_internal(local) && seen.insert(local.name.clone()));
        visible.reverse();
        visible.sort_by_key(|local| !local.is_parameter());
        visible
    }

    pub fn local_names(&self) -> impl Iterator<Item = &str> {
        self.locals.iter().map(|local| &*local.name)
    }

    /// A parameter, a local or a member of `this`.
    pub fn local(&self, name: &str) -> Option<Operand> {
        let mut named = self.locals.iter().filter(|local| &*local.name == name);
        if let Some(local) = named.clone().find(|local| self.is_declared(local)).or(named.next()) {
            return self.operand(local);
        }
        let this = self.locals.iter().find(|local| &*local.name == "this")?;
        self.operand(this)?.target()?.member(name)
    }

    pub fn operand(&self, local: &Local<'a>) -> Option<Operand> {
        let site = self.site.as_ref()?;
        let belongs_to_real_function = self.blocks[local.block].tag() == dw::DW_TAG_subprogram;
        let described = |local: &Local<'a>| match local.is_parameter() && belongs_to_real_function {
            true => site.parameter(&local.die),
            false => site.operand(&local.die),
        };
        let mut operand = described(local);
        if self.has_returned && operand.place.address().is_none_or(|it| it.as_constant().is_none())
        {
            return Some(Operand::new(operand.ty, PieceSource::Missing(NoValue::OptimizedOut)));
        }
        if let Some(resumed) = self.after_await(local, &operand) {
            return Some(resumed);
        }
        let awaits_prologue = |other: &Local<'a>| {
            other.is_parameter() && described(other).place.fault() == Some(NoValue::InPrologue)
        };
        if let Some(fault) = operand.place.fault()
            && site.is_at_entry()
            && belongs_to_real_function
            && (fault == NoValue::InPrologue
                || !self.blocks[local.block].is_optimised()
                    && self.locals.iter().any(awaits_prologue))
            && let Some(place) =
                abi::argument(&site.loaded.module, &self.blocks[local.block], local.die.id())
        {
            operand.place = place;
        }
        if local.is_moved { operand.target() } else { Some(operand) }
    }

    /// The value that a function is returning, or has just returned. An inlined call has none.
    pub fn returned(&self) -> Result<Operand, String> {
        let address = self.point.returned_from.unwrap_or(self.point.address);
        let undescribed = || match self.program.missing_debug_info(address) {
            Some(cause) => format!("the function's result has no known type, so try $rax: {cause}"),
            None => "the function has no debug info, so its result has no type; try $rax".into(),
        };
        let (loaded, address) = self.program.module_at(address).ok_or_else(undescribed)?;
        let is_at_ret = self.point.returned_from.is_none();
        let inlined = self.blocks.last().filter(|it| it.tag() == dw::DW_TAG_inlined_subroutine);
        let inlined = inlined.filter(|_| is_at_ret);
        if is_at_ret && inlined.is_none() && !loaded.module.bytes_at(address).is_some_and(is_return)
        {
            return Err("$return is known only at a function's return".into());
        }
        let site = VariableSite::new(self.program, loaded, address);
        let function = inlined.or(site.function.as_ref()).ok_or_else(undescribed)?;
        if function.inherited(dw::DW_AT_type).is_none() {
            return Err(match self.program.missing_debug_info(loaded.bias.to_runtime(address)) {
                None | Some(MissingDebugInfo::Supplementary) => {
                    "the function returns nothing".into()
                }
                Some(_) => undescribed(),
            });
        }
        let place = inlined.is_none().then(|| abi::result(loaded, function, is_at_ret)).flatten();
        let place = place.unwrap_or_else(|| PieceSource::Missing(NoValue::OptimizedOut).into());
        Ok(Operand::new(Type::of(&loaded.module, function), place))
    }
}

fn is_return(instruction: &[u8]) -> bool {
    matches!(instruction, [0xc3 | 0xc2, ..] | [0xf2 | 0xf3, 0xc3, ..])
}

fn blocks_at<'a>(site: &VariableSite<'a>, inline_depth: usize) -> Option<Vec<Die<'a>>> {
    let (FileAddress(pc), unit) = (site.pc, &site.function.as_ref()?.unit);
    let outline = unit.info.outline(unit.index);
    let scopes: Vec<_> =
        outline.scopes_at(pc).into_iter().rev().map(|index| outline.scope(index)).collect();
    let frame = scopes.split_inclusive(|scope| scope.kind != ScopeKind::Block).nth(inline_depth)?;
    frame.iter().map(|scope| unit.die(scope.die)).collect()
}

/// A block's variables, the last declared first. An inlined copy leaves out those that vanished.
fn variables_of<'a>(block: &Die<'a>) -> Vec<Die<'a>> {
    let mut variables = declared_in(block);
    if let Some(original) = block.follow(dw::DW_AT_abstract_origin) {
        let origin = |die: &Die<'_>| die.unit.reference(die.attribute(dw::DW_AT_abstract_origin)?);
        let present: FxHashSet<_> = variables.iter().filter_map(origin).collect();
        variables
            .extend(declared_in(&original).into_iter().filter(|die| !present.contains(&die.id())));
    }
    variables.retain(|die| !die.has(dw::DW_AT_declaration));
    variables.reverse();
    variables
}

fn declared_in<'a>(block: &Die<'a>) -> Vec<Die<'a>> {
    let mut variables = block.children(&VARIABLE_TAGS);
    for pack in block.children(&[dw::DW_TAG_GNU_formal_parameter_pack]) {
        variables.extend(pack.children(&VARIABLE_TAGS));
    }
    variables.sort_by_key(Die::id);
    variables
}
