//! Lists the units of a module and of its supplements, and joins those that belong together.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{AttributeValue, SectionId, UnitType, constants as dw};
use rustc_hash::{FxHashMap, FxHashSet};

use super::die::DieId;
use super::{CompilationUnit, DwarfBytes, DwarfInfo, Language, UnitIndex};

type UnitsByAddress = Vec<(Range<u64>, UnitIndex)>;

#[derive(Default)]
pub struct UnitList<'a> {
    units: Vec<CompilationUnit>,
    by_address: UnitsByAddress,
    by_signature: FxHashMap<u64, DieId>,
    /// Those of the present set, by their offset.
    abbreviations: FxHashMap<usize, Arc<gimli::Abbreviations>>,
    /// Those whose split units have not been seen yet, by the id that the two share.
    skeletons: FxHashMap<u64, (UnitIndex, gimli::Unit<DwarfBytes<'a>>)>,
}

impl<'a> UnitList<'a> {
    pub fn read(
        info: &'a DwarfInfo,
    ) -> (Vec<CompilationUnit>, UnitsByAddress, FxHashMap<u64, DieId>) {
        let mut list = Self::default();
        for set in 0..info.sets.len() {
            let dwarf = info.dwarf(set);
            list.abbreviations.clear();
            let types = dwarf.type_units().map_while(Result::ok);
            for header in dwarf.units().map_while(Result::ok).chain(types) {
                list.add(info, set, &dwarf, header);
            }
        }
        let Self { units, mut by_address, by_signature, .. } = list;
        let completed = units.iter().zip(0..).filter_map(|(it, index)| Some((it.skeleton?, index)));
        let completed = FxHashMap::from_iter(completed);
        for (_, unit) in &mut by_address {
            *unit = completed.get(unit).map_or(*unit, |&index| UnitIndex(index));
        }
        by_address.sort_by_key(|(range, unit)| (range.start, std::cmp::Reverse(*unit)));
        (units, by_address, by_signature)
    }

    /// A damaged unit is left out, and so is a split one of another build.
    fn add(
        &mut self,
        info: &DwarfInfo,
        set: usize,
        dwarf: &gimli::Dwarf<DwarfBytes<'a>>,
        header: gimli::UnitHeader<DwarfBytes<'a>>,
    ) -> Option<()> {
        let index = UnitIndex(self.units.len() as u32);
        let table_offset = header.debug_abbrev_offset().0;
        let abbreviations = match self.abbreviations.get(&table_offset) {
            Some(shared) => shared.clone(),
            None => dwarf.abbreviations(&header).ok()?,
        };
        self.abbreviations.insert(table_offset, abbreviations.clone());
        let mut unit = gimli::Unit::new_with_abbreviations(dwarf, header, abbreviations).ok()?;
        let root = unit.entry(unit.root_offset()).ok()?;

        let (mut skeleton, mut has_code) = (None, false);
        match unit.type_() {
            UnitType::Type { type_signature, type_offset }
            | UnitType::SplitType { type_signature, type_offset } => {
                let id = DieId { unit: index, offset: type_offset.0 as u32 };
                self.by_signature.insert(type_signature.0, id);
            }
            _ if info.is_split(set) => {
                let (found, stand_in) = self.skeletons.remove(&unit.dwo_id?.0)?;
                unit.copy_relocated_attributes(&stand_in);
                let superseded = &mut self.units[found.0 as usize];
                superseded.is_superseded = true;
                (skeleton, has_code) = (Some(found), std::mem::take(&mut superseded.has_code));
            }
            _ => {
                let known_ranges = self.by_address.len();
                let ranges = dwarf.die_ranges(&unit, &root).into_iter().flatten();
                let live = ranges.map_while(Result::ok);
                let live =
                    live.filter(|range| range.begin < range.end && info.is_code(range.begin));
                self.by_address.extend(live.map(|range| (range.begin..range.end, index)));
                has_code = self.by_address.len() > known_ranges;
            }
        }
        let producer = root.attr_value(dw::DW_AT_producer);
        let producer = producer.and_then(|value| dwarf.attr_string(&unit, value).ok());
        let start = unit.offset().0;
        self.units.push(CompilationUnit {
            set,
            extent: start..start.saturating_add(unit.length_including_self()),
            in_types_section: unit.section() == SectionId::DebugTypes,
            low_pc: unit.low_pc,
            str_offsets_base: unit.str_offsets_base,
            addr_base: unit.addr_base,
            loclists_base: unit.loclists_base,
            rnglists_base: unit.rnglists_base,
            language: language(root.attr_value(dw::DW_AT_language)),
            made_by_gcc: producer.is_some_and(|name| name.starts_with(b"GNU ")),
            has_code,
            skeleton,
            is_superseded: false,
            abbreviations: unit.abbreviations.clone(),
            files: OnceLock::new(),
            lines: OnceLock::new(),
            outline: OnceLock::new(),
            is_optimised: OnceLock::new(),
        });
        if let Some(id) = unit.dwo_id.filter(|_| !info.is_split(set)) {
            self.skeletons.insert(id.0, (index, unit));
        }
        Some(())
    }
}

fn language(attribute: Option<AttributeValue<DwarfBytes<'_>>>) -> Language {
    let Some(AttributeValue::Language(language)) = attribute else { return Language::C };
    match language {
        dw::DW_LANG_Rust => Language::Rust,
        dw::DW_LANG_Go => Language::Go,
        _ if language.static_string().is_some_and(|name| name.contains("plus_plus")) => {
            Language::Cpp
        }
        _ => Language::C,
    }
}

/// The units that `dwz` makes state no language. Each gets that of a unit which imports it.
pub fn inherit_languages(info: &mut DwarfInfo) {
    let is_partial = |index| info.root(index).is_some_and(|it| it.tag() == dw::DW_TAG_partial_unit);
    let plain = info.unit_indexes().filter(|&index| !info.unit(index).has_code);
    let mut partial = FxHashSet::from_iter(plain.filter(|&index| is_partial(index)));
    let stated = info.unit_indexes().map(|index| (index, info.unit(index).language));
    let mut pending = Vec::from_iter(stated.filter(|(_, language)| *language != Language::C));
    while let Some((index, language)) = pending.pop().filter(|_| !partial.is_empty()) {
        let imports = info.root(index).map(|root| root.children(&[dw::DW_TAG_imported_unit]));
        let imported = imports
            .into_iter()
            .flatten()
            .filter_map(|die| Some(die.unit.reference(die.attribute(dw::DW_AT_import)?)?.unit));
        for unit in Vec::from_iter(imported.filter(|unit| partial.remove(unit))) {
            info.units[unit.0 as usize].language = language;
            pending.push((unit, language));
        }
    }
}

impl DwarfInfo {
    pub fn has_split_type_units(&self) -> bool {
        let mut units = self.unit_indexes().map(|index| self.unit(index));
        units.any(|unit| self.is_split(unit.set) && unit.skeleton.is_none())
    }
}
