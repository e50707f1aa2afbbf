//! What one pass over a unit's entries learns: which scopes cover which code, which namespace or
//! type each entry is declared in, and where the named things are.
//!
//! The pass keeps its own stack, so deep nesting in a damaged file cannot overflow the real one.

use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;

use gimli::{DwTag, constants as dw};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::die::{Die, DieId, UnitReader};
use crate::demangle::stem;

/// Ranges are shared by reference, so a small damaged unit could name billions.
const RANGES_PER_BYTE: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScopeKind {
    Function,
    Inlined,
    Block,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ScopeIndex(u32);

/// A function, an inlined call or a block, that has code.
pub struct CodeScope {
    pub kind: ScopeKind,
    pub die: u32,
    pub has_variables: bool,
    ranges: Range<u32>,
    /// Scopes are listed parents first, so those inside this one end here.
    descendants_end: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ItemKind {
    /// A function's code, or an inlined copy of it.
    Code(ScopeIndex),
    /// A variable or constant outside any function.
    Variable,
    Type,
    Enumerator {
        enumeration: u32,
    },
}

#[derive(Clone, Copy)]
pub struct NamedEntry {
    name_hash: u32,
    pub kind: ItemKind,
    pub die: u32,
}

/// A namespace or type, and the offsets of the entries inside it.
struct Owner {
    entries: Range<u32>,
    parent: Option<u32>,
}

#[derive(Default)]
pub struct Outline {
    scopes: Vec<CodeScope>,
    ranges: Vec<Range<u64>>,
    functions: Vec<(Range<u64>, ScopeIndex)>,
    owners: Vec<Owner>,
    items: Vec<NamedEntry>,
    /// Location lists mean that variables are described from a function's first instruction on.
    pub has_location_lists: bool,
}

/// How the names of all of Rust's vtables end, and the name to look them all up by.
pub const VTABLE_NAME: &str = "{vtable}";

/// The body of a Rust closure or `async fn` is `{{closure}}` or `{closure#0}` by its symbol, and
/// may be `{async_fn#0}` by its entry, so all such names are looked up together.
fn hash_of(name: &str) -> u32 {
    FxBuildHasher.hash_one(match name {
        _ if name.ends_with(VTABLE_NAME) => VTABLE_NAME,
        _ if name.starts_with('{') && !name.contains("_env#") => "{",
        _ => stem(name),
    }) as u32
}

impl Outline {
    pub fn read(unit: &Rc<UnitReader<'_>>) -> Outline {
        let mut pass = OutlinePass::default();
        // A damaged entry ends the pass, and what came before it still stands.
        let _ = pass.run(unit);
        pass.close_to_depth(0, u32::MAX);
        pass.outline.functions.sort_by_key(|(range, scope)| (range.start, !scope.0));
        pass.outline.items.sort_by_key(|item| item.name_hash);
        pass.outline
    }

    pub fn scope(&self, index: ScopeIndex) -> &CodeScope {
        &self.scopes[index.0 as usize]
    }

    /// Never empty.
    pub fn ranges(&self, index: ScopeIndex) -> &[Range<u64>] {
        let Range { start, end } = self.scope(index).ranges;
        &self.ranges[start as usize..end as usize]
    }

    pub fn function_at(&self, address: u64) -> Option<ScopeIndex> {
        super::covering(&self.functions, address).copied()
    }

    /// The entries of the functions whose code starts at an address: several, if they were folded.
    pub fn functions_starting_at(&self, address: u64) -> impl Iterator<Item = u32> {
        let first = self.functions.partition_point(|(range, _)| range.start < address);
        let here = self.functions[first..].iter().take_while(move |(it, _)| it.start == address);
        here.map(|(_, scope)| self.scope(*scope).die)
    }

    pub fn has_types(&self) -> bool {
        self.items.iter().any(|item| item.kind == ItemKind::Type)
    }

    /// The scopes around an address, from its function inwards.
    pub fn scopes_at(&self, address: u64) -> Vec<ScopeIndex> {
        let Some(function) = self.function_at(address) else { return Vec::new() };
        let mut chain = vec![function];
        let (mut next, mut end) = (function.0 + 1, self.scope(function).descendants_end);
        while next < end {
            let scope = self.scope(ScopeIndex(next));
            let covers = self.ranges(ScopeIndex(next)).iter().any(|range| range.contains(&address));
            if covers && scope.kind != ScopeKind::Function {
                chain.push(ScopeIndex(next));
                (next, end) = (next + 1, scope.descendants_end);
            } else {
                next = scope.descendants_end;
            }
        }
        chain
    }

    /// The namespaces and types around an entry, innermost first.
    pub fn owners_of(&self, die: u32) -> impl Iterator<Item = u32> {
        let nearest = self.owners.partition_point(|owner| owner.entries.start < die).checked_sub(1);
        let parent = |owner: &&Owner| Some(&self.owners[owner.parent? as usize]);
        std::iter::successors(nearest.map(|index| &self.owners[index]), parent)
            .filter(move |owner| owner.entries.contains(&die))
            .map(|owner| owner.entries.start)
    }

    /// The items that may have this unqualified name. Only hashes are compared.
    pub fn candidates(&self, name: &str) -> impl Iterator<Item = NamedEntry> + use<'_> {
        let hash = hash_of(name);
        let first = self.items.partition_point(|item| item.name_hash < hash);
        self.items[first..].iter().copied().take_while(move |item| item.name_hash == hash)
    }
}

/// What holds for the children of an entry that is still being read.
#[derive(Clone, Copy, Default)]
struct OpenEntry {
    die: u32,
    owner: Option<u32>,
    scope: Option<u32>,
    opened_owner: bool,
    opened_scope: bool,
    in_function: bool,
}

#[derive(Default)]
struct OutlinePass {
    outline: Outline,
    open: Vec<OpenEntry>,
    hashes_of_origins: FxHashMap<DieId, Option<u32>>,
}

impl OutlinePass {
    fn run(&mut self, unit: &Rc<UnitReader<'_>>) -> gimli::Result<()> {
        let mut entries = unit.unit.entries_raw(None)?;
        let mut die = Die { unit: unit.clone(), entry: gimli::DebuggingInformationEntry::null() };
        let most_ranges = unit.unit.unit_length().saturating_mul(RANGES_PER_BYTE).max(1 << 16);
        while !entries.is_empty() && self.outline.ranges.len() < most_ranges {
            let offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else {
                self.close_to_depth(self.open.len().saturating_sub(1), offset.0 as u32);
                continue;
            };
            let (tag, specifications) = (abbreviation.tag(), abbreviation.attributes());
            let parent = self.open.last().copied().unwrap_or_default();
            let mut context = OpenEntry {
                die: offset.0 as u32,
                opened_owner: false,
                opened_scope: false,
                ..parent
            };
            let is_variable = matches!(tag, dw::DW_TAG_variable | dw::DW_TAG_formal_parameter);
            if is_variable && parent.in_function {
                self.note_local(parent, specifications);
                entries.skip_attributes(specifications)?;
            } else if is_outlined(tag) {
                (die.entry.tag, die.entry.offset) = (tag, offset);
                entries.read_attributes(specifications, &mut die.entry.attrs)?;
                self.visit(&die, parent, &mut context);
            } else {
                entries.skip_attributes(specifications)?;
            }
            self.open.push(context);
            if !abbreviation.has_children() {
                self.close_to_depth(self.open.len() - 1, entries.next_offset().0 as u32);
            }
        }
        Ok(())
    }

    fn close_to_depth(&mut self, depth: usize, end: u32) {
        let scope_count = self.outline.scopes.len() as u32;
        for context in self.open.drain(depth..) {
            if let Some(owner) = context.owner.filter(|_| context.opened_owner) {
                self.outline.owners[owner as usize].entries.end = end;
            }
            if let Some(scope) = context.scope.filter(|_| context.opened_scope) {
                self.outline.scopes[scope as usize].descendants_end = scope_count;
            }
        }
    }

    fn note_local(&mut self, parent: OpenEntry, specifications: &[gimli::AttributeSpecification]) {
        if let Some(scope) = parent.scope {
            self.outline.scopes[scope as usize].has_variables = true;
        }
        self.outline.has_location_lists |= specifications.iter().any(|specification| {
            specification.name() == dw::DW_AT_location
                && matches!(specification.form(), dw::DW_FORM_sec_offset | dw::DW_FORM_loclistx)
        });
    }

    fn visit(&mut self, die: &Die<'_>, parent: OpenEntry, context: &mut OpenEntry) {
        let is_declaration = die.entry.has_attr(dw::DW_AT_declaration);
        match die.entry.tag() {
            dw::DW_TAG_subprogram => {
                context.in_function = true;
                context.scope = None;
                self.open_scope(die, ScopeKind::Function, context);
            }
            // Inside a discarded function, addresses mean nothing.
            dw::DW_TAG_inlined_subroutine | dw::DW_TAG_lexical_block if parent.scope.is_none() => {}
            dw::DW_TAG_inlined_subroutine => self.open_scope(die, ScopeKind::Inlined, context),
            dw::DW_TAG_lexical_block => self.open_scope(die, ScopeKind::Block, context),
            dw::DW_TAG_namespace => self.open_owner(context),
            dw::DW_TAG_variable | dw::DW_TAG_constant => self.add_item(die, ItemKind::Variable),
            dw::DW_TAG_member if die.entry.has_attr(dw::DW_AT_const_value) => {
                self.add_item(die, ItemKind::Variable);
            }
            dw::DW_TAG_member => {}
            dw::DW_TAG_enumerator => {
                self.add_item(die, ItemKind::Enumerator { enumeration: parent.die });
            }
            tag => {
                if !is_declaration {
                    self.add_item(die, ItemKind::Type);
                }
                if !matches!(tag, dw::DW_TAG_typedef | dw::DW_TAG_base_type) {
                    self.open_owner(context);
                }
            }
        }
    }

    fn open_owner(&mut self, context: &mut OpenEntry) {
        let owners = &mut self.outline.owners;
        owners.push(Owner { entries: context.die..u32::MAX, parent: context.owner });
        (context.owner, context.opened_owner) = (Some(owners.len() as u32 - 1), true);
    }

    fn open_scope(&mut self, die: &Die<'_>, kind: ScopeKind, context: &mut OpenEntry) {
        let outline = &mut self.outline;
        let first = outline.ranges.len();
        outline.ranges.extend(die.unit.code_ranges(&die.entry));
        if outline.ranges.len() == first {
            return;
        }
        let index = ScopeIndex(outline.scopes.len() as u32);
        outline.scopes.push(CodeScope {
            kind,
            die: context.die,
            has_variables: false,
            ranges: first as u32..outline.ranges.len() as u32,
            descendants_end: index.0 + 1,
        });
        (context.scope, context.opened_scope) = (Some(index.0), true);
        if kind == ScopeKind::Function {
            let ranges = outline.ranges[first..].iter();
            outline.functions.extend(ranges.map(|range| (range.clone(), index)));
        }
        if kind != ScopeKind::Block {
            self.add_item(die, ItemKind::Code(index));
        }
    }

    fn add_item(&mut self, die: &Die<'_>, kind: ItemKind) {
        let hash = || die.name().map(|name| hash_of(&name));
        let origin = die.attribute(dw::DW_AT_abstract_origin);
        let name_hash = match origin.and_then(|origin| die.unit.reference(origin)) {
            Some(origin) => *self.hashes_of_origins.entry(origin).or_insert_with(hash),
            None => hash(),
        };
        if let Some(name_hash) = name_hash {
            self.outline.items.push(NamedEntry { name_hash, kind, die: die.id().offset });
        }
    }
}

fn is_outlined(tag: DwTag) -> bool {
    matches!(
        tag,
        dw::DW_TAG_subprogram
            | dw::DW_TAG_inlined_subroutine
            | dw::DW_TAG_lexical_block
            | dw::DW_TAG_namespace
            | dw::DW_TAG_variable
            | dw::DW_TAG_constant
            | dw::DW_TAG_member
            | dw::DW_TAG_enumerator
            | dw::DW_TAG_structure_type
            | dw::DW_TAG_class_type
            | dw::DW_TAG_union_type
            | dw::DW_TAG_enumeration_type
            | dw::DW_TAG_typedef
            | dw::DW_TAG_base_type
    )
}
