//! One debugging information entry, with its references followed and its forms decoded.
//!
//! A missing attribute and a damaged one both read as `None`. References can form cycles in a
//! damaged file, so every chain of them is bounded.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use gimli::{AttributeValue, DwAt, Section, UnitOffset, constants as dw};

use super::{DwarfBytes, DwarfInfo, Language, UnitIndex};
use crate::demangle;

const LONGEST_ORIGIN_CHAIN: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DieId {
    pub unit: UnitIndex,
    pub offset: u32,
}

pub type Attribute<'a> = AttributeValue<DwarfBytes<'a>>;

pub struct UnitReader<'a> {
    pub info: &'a DwarfInfo,
    pub index: UnitIndex,
    pub dwarf: gimli::Dwarf<DwarfBytes<'a>>,
    pub unit: gimli::Unit<DwarfBytes<'a>>,
}

impl<'a> UnitReader<'a> {
    pub fn new(info: &'a DwarfInfo, index: UnitIndex) -> Option<Rc<UnitReader<'a>>> {
        let known = info.units.get(index.0 as usize)?;
        let dwarf = info.dwarf(known.set);
        let header = if known.in_types_section {
            type_unit_header(&dwarf, known.extent.clone())?
        } else {
            dwarf.unit_header(gimli::DebugInfoOffset(known.extent.start)).ok()?
        };
        let unit = gimli::Unit {
            header,
            abbreviations: known.abbreviations.clone(),
            name: None,
            comp_dir: None,
            low_pc: known.low_pc,
            str_offsets_base: known.str_offsets_base,
            addr_base: known.addr_base,
            loclists_base: known.loclists_base,
            rnglists_base: known.rnglists_base,
            line_program: None,
            dwo_id: None,
        };
        Some(Rc::new(UnitReader { info, index, dwarf, unit }))
    }

    pub fn die(self: &Rc<Self>, offset: u32) -> Option<Die<'a>> {
        let entry = self.unit.entry(UnitOffset(offset as usize)).ok()?;
        Some(Die { unit: self.clone(), entry })
    }

    pub fn root(self: &Rc<Self>) -> Option<Die<'a>> {
        self.die(self.unit.root_offset().0 as u32)
    }

    /// An entry of any unit, sharing this reader if it is of this one.
    pub fn follow(self: &Rc<Self>, id: DieId) -> Option<Die<'a>> {
        if id.unit == self.index { self.die(id.offset) } else { self.info.die(id) }
    }

    pub fn string(&self, value: Attribute<'a>) -> Option<Cow<'a, str>> {
        Some(String::from_utf8_lossy(self.dwarf.attr_string(&self.unit, value).ok()?.slice()))
    }

    /// As [`Self::string`], but keeps bytes that are not UTF-8.
    pub fn path(&self, value: Attribute<'a>) -> Option<String> {
        Some(crate::source_path::from_bytes(
            self.dwarf.attr_string(&self.unit, value).ok()?.slice(),
        ))
    }

    pub fn reference(&self, value: Attribute<'a>) -> Option<DieId> {
        match value {
            AttributeValue::UnitRef(offset) => {
                Some(DieId { unit: self.index, offset: offset.0.try_into().ok()? })
            }
            AttributeValue::DebugInfoRef(offset) => {
                self.info.die_at_section_offset(self.info.unit(self.index).set, offset.0)
            }
            AttributeValue::DebugInfoRefSup(offset) if self.info.has_shared_file() => {
                self.info.die_at_section_offset(super::SHARED_SET, offset.0)
            }
            AttributeValue::DebugTypesRef(signature) => {
                self.info.types_by_signature.get(&signature.0).copied()
            }
            _ => None,
        }
    }

    /// The live code that an entry covers, in the order given: the entry point's range is first.
    pub fn code_ranges(
        &self,
        entry: &gimli::DebuggingInformationEntry<DwarfBytes<'a>>,
    ) -> impl Iterator<Item = Range<u64>> {
        let ranges = self.dwarf.die_ranges(&self.unit, entry).into_iter().flatten();
        let ranges = ranges.map_while(Result::ok).map(|range| range.begin..range.end);
        ranges.filter(|range| !range.is_empty() && self.info.is_code(range.start))
    }

    pub fn language(&self) -> Language {
        self.info.unit(self.index).language
    }
}

/// gimli cannot seek in `.debug_types`, but a type unit parses just as well cut out of it.
fn type_unit_header<'a>(
    dwarf: &gimli::Dwarf<DwarfBytes<'a>>,
    extent: Range<usize>,
) -> Option<gimli::UnitHeader<DwarfBytes<'a>>> {
    let bytes = dwarf.debug_types.reader().slice().get(extent)?;
    gimli::DebugTypes::new(bytes, gimli::LittleEndian).units().next().ok()?
}

#[derive(Clone)]
pub struct Die<'a> {
    pub unit: Rc<UnitReader<'a>>,
    pub entry: gimli::DebuggingInformationEntry<DwarfBytes<'a>>,
}

impl<'a> Die<'a> {
    pub fn id(&self) -> DieId {
        DieId { unit: self.unit.index, offset: self.entry.offset().0 as u32 }
    }

    pub fn attribute(&self, name: DwAt) -> Option<Attribute<'a>> {
        self.entry.attr_value(name)
    }

    pub fn string(&self, name: DwAt) -> Option<Cow<'a, str>> {
        self.unit.string(self.attribute(name)?)
    }

    pub fn unsigned(&self, name: DwAt) -> Option<u64> {
        self.entry.attr(name)?.udata_value()
    }

    pub fn address(&self, name: DwAt) -> Option<u64> {
        self.unit.dwarf.attr_address(&self.unit.unit, self.attribute(name)?).ok()?
    }

    pub fn follow(&self, name: DwAt) -> Option<Die<'a>> {
        self.unit.follow(self.unit.reference(self.attribute(name)?)?)
    }

    /// This entry, then the abstract instance and the declaration that it inherits attributes from.
    pub fn origins(&self) -> impl Iterator<Item = Die<'a>> + use<'a> {
        std::iter::successors(Some(self.clone()), |die| {
            die.follow(dw::DW_AT_abstract_origin).or_else(|| die.follow(dw::DW_AT_specification))
        })
        .take(LONGEST_ORIGIN_CHAIN)
    }

    /// Whichever of this entry and its origins has the attribute.
    pub fn inherited(&self, name: DwAt) -> Option<Die<'a>> {
        self.origins().find(|die| die.entry.has_attr(name))
    }

    pub fn tag(&self) -> gimli::DwTag {
        self.entry.tag()
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.attribute(name).is_some_and(|value| value != AttributeValue::Flag(false))
    }

    pub fn declared_file(&self) -> Option<Arc<str>> {
        let die = self.inherited(dw::DW_AT_decl_file)?;
        self.unit
            .info
            .files(die.unit.index)
            .get(die.unsigned(dw::DW_AT_decl_file)? as usize)
            .cloned()
    }

    /// The direct children that have one of these tags.
    pub fn children(&self, tags: &[gimli::DwTag]) -> Vec<Die<'a>> {
        let mut children = Vec::new();
        let Ok(mut cursor) = self.unit.unit.entries_at_offset(self.entry.offset()) else {
            return children;
        };
        if !self.entry.has_children() || (0..2).any(|_| cursor.next_entry() != Ok(true)) {
            return children;
        }
        while let Some(entry) = cursor.current() {
            if tags.contains(&entry.tag()) {
                children.push(Die { unit: self.unit.clone(), entry: entry.clone() });
            }
            if !matches!(cursor.next_sibling(), Ok(Some(_))) {
                break;
            }
        }
        children
    }

    /// The entries at any depth below this one that have one of these tags.
    pub fn descendants(&self, tags: &[gimli::DwTag]) -> Vec<Die<'a>> {
        let mut found = Vec::new();
        let Ok(mut cursor) = self.unit.unit.entries_at_offset(self.entry.offset()) else {
            return found;
        };
        if cursor.next_entry() != Ok(true) {
            return found;
        }
        while let Some(entry) = cursor.next_dfs().ok().flatten().filter(|entry| entry.depth() > 0) {
            if tags.contains(&entry.tag()) {
                found.push(Die { unit: self.unit.clone(), entry: entry.clone() });
            }
        }
        found
    }

    pub fn name(&self) -> Option<Cow<'a, str>> {
        let own = self.string(dw::DW_AT_name);
        own.or_else(|| self.origins().find_map(|die| die.string(dw::DW_AT_name)))
    }

    pub fn linkage_name(&self) -> Option<Cow<'a, str>> {
        self.origins().find_map(|die| {
            die.string(dw::DW_AT_linkage_name).or_else(|| die.string(dw::DW_AT_MIPS_linkage_name))
        })
    }

    /// The name after those of the namespaces and types that it is declared in.
    pub fn qualified_name(&self) -> Option<String> {
        let name = self.name()?;
        let declaration = self.origins().last()?;
        if matches!(declaration.unit.language(), Language::C | Language::Go) {
            return Some(name.into_owned());
        }
        let id = declaration.id();
        let mut path = vec![name];
        for owner in self.unit.info.outline(id.unit).owners_of(id.offset) {
            let owner = declaration.unit.die(owner)?;
            match owner.name() {
                Some(name) => path.push(name),
                None if owner.entry.tag() == dw::DW_TAG_namespace => {
                    path.push("(anonymous namespace)".into());
                }
                None => {}
            }
        }
        path.reverse();
        Some(path.join("::"))
    }

    /// A function's name for people. The demangled one is better where there is one: it says
    /// `<Point as Debug>::fmt` where the entries say `{impl#3}::fmt`.
    pub fn function_name(&self) -> Option<String> {
        self.linkage_name().and_then(|name| demangle(&name)).or_else(|| self.qualified_name())
    }
}
