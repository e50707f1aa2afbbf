//! A module's DWARF: the list of its units, and what has been worked out about each so far.
//!
//! The caches hold offsets, never borrowed slices, so they can live beside the bytes. gimli's
//! borrowing types are put together again for each query, which costs a few dozen nanoseconds.

pub mod die;
pub mod lines;
pub mod location;
mod optimised;
pub mod outline;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{AttributeValue, EndianSlice, LittleEndian, SectionId, UnitType, constants as dw};
use rustc_hash::FxHashMap;

use crate::elf::Elf;
use die::{Die, DieId, UnitReader};
use lines::UnitLines;
use outline::{ItemKind, Outline};

pub type DwarfBytes<'a> = EndianSlice<'a, LittleEndian>;

/// The sections that are read. Others, such as macros and name indexes, are never decompressed.
const SECTIONS: [SectionId; 12] = [
    SectionId::DebugInfo,
    SectionId::DebugTypes,
    SectionId::DebugAbbrev,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugAddr,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct UnitIndex(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Language {
    #[default]
    C,
    Cpp,
    Rust,
}

pub struct CompilationUnit {
    /// Where the unit lies in `.debug_info`, or in `.debug_types` if `in_types_section`.
    extent: Range<usize>,
    in_types_section: bool,
    abbreviations: Arc<gimli::Abbreviations>,
    low_pc: u64,
    str_offsets_base: gimli::DebugStrOffsetsBase,
    addr_base: gimli::DebugAddrBase,
    loclists_base: gimli::DebugLocListsBase,
    rnglists_base: gimli::DebugRngListsBase,
    pub language: Language,
    pub made_by_gcc: bool,
    is_go: bool,
    pub has_code: bool,
    files: OnceLock<Vec<Arc<str>>>,
    lines: OnceLock<UnitLines>,
    outline: OnceLock<Outline>,
    is_optimised: OnceLock<bool>,
}

pub struct DwarfInfo {
    elf: Arc<Elf>,
    /// For each of [`SECTIONS`], its index in the ELF file.
    sections: [Option<usize>; SECTIONS.len()],
    code: Vec<Range<u64>>,
    /// Those of `.debug_info` come first, in file order.
    units: Vec<CompilationUnit>,
    units_by_address: Vec<(Range<u64>, UnitIndex)>,
    types_by_signature: FxHashMap<u64, DieId>,
    go_root: OnceLock<Option<String>>,
}

impl DwarfInfo {
    pub fn new(elf: Arc<Elf>) -> DwarfInfo {
        let position = |id: SectionId| {
            let wanted = elf.section(id.name())?;
            elf.sections.iter().position(|section| std::ptr::eq(section, wanted))
        };
        let code = elf.sections.iter().filter(|section| section.executable);
        let mut info = DwarfInfo {
            sections: SECTIONS.map(position),
            code: code.map(|section| section.addresses.clone()).collect(),
            elf: elf.clone(),
            units: Vec::new(),
            units_by_address: Vec::new(),
            types_by_signature: FxHashMap::default(),
            go_root: OnceLock::new(),
        };
        (info.units, info.units_by_address, info.types_by_signature) = {
            let mut list = UnitList::default();
            let dwarf = info.dwarf();
            for header in dwarf.units().map_while(Result::ok) {
                list.add(&info, &dwarf, header);
            }
            for header in dwarf.type_units().map_while(Result::ok) {
                list.add(&info, &dwarf, header);
            }
            list.by_address.sort_by_key(|(range, unit)| (range.start, std::cmp::Reverse(*unit)));
            (list.units, list.by_address, list.by_signature)
        };
        info
    }

    fn dwarf(&self) -> gimli::Dwarf<DwarfBytes<'_>> {
        let Ok(dwarf) = gimli::Dwarf::load(|id| {
            let index = SECTIONS.iter().position(|&known| known == id);
            let section = index.and_then(|index| self.sections[index]);
            let bytes = section.map(|section| self.elf.contents(&self.elf.sections[section]));
            Ok::<_, std::convert::Infallible>(DwarfBytes::new(
                bytes.unwrap_or_default(),
                LittleEndian,
            ))
        });
        dwarf
    }

    /// Linkers leave the debug info of discarded functions behind, at address 0 or thereabouts.
    pub fn is_code(&self, address: u64) -> bool {
        self.code.iter().any(|range| range.contains(&address))
    }

    pub fn unit_indexes(&self) -> impl Iterator<Item = UnitIndex> + use<> {
        (0..self.units.len() as u32).map(UnitIndex)
    }

    pub fn unit(&self, index: UnitIndex) -> &CompilationUnit {
        &self.units[index.0 as usize]
    }

    pub fn unit_at(&self, address: u64) -> Option<UnitIndex> {
        covering(&self.units_by_address, address).copied()
    }

    pub fn die(&self, id: DieId) -> Option<Die<'_>> {
        UnitReader::new(self, id.unit)?.die(id.offset)
    }

    fn die_at_section_offset(&self, offset: usize) -> Option<DieId> {
        let index =
            self.units.partition_point(|unit| !unit.in_types_section && unit.extent.end <= offset);
        let unit = self.units.get(index).filter(|unit| !unit.in_types_section)?;
        let inside = offset.checked_sub(unit.extent.start)?;
        Some(DieId { unit: UnitIndex(index as u32), offset: inside.try_into().ok()? })
    }

    /// The unit's source paths, indexed by DWARF file number. Unused numbers have an empty path.
    pub fn files(&self, index: UnitIndex) -> &[Arc<str>] {
        self.unit(index).files.get_or_init(|| {
            UnitReader::new(self, index)
                .and_then(|unit| lines::read_files(&unit, self.go_root()))
                .unwrap_or_default()
        })
    }

    /// Where Go was installed, if it built this program.
    fn go_root(&self) -> Option<&str> {
        let root_in = |index| {
            let unit = UnitReader::new(self, index)?;
            unit.root()?.string(dw::DW_AT_name).filter(|name| name == "runtime")?;
            let files = lines::read_files(&unit, None)?;
            files.iter().find_map(|path| crate::own_code::go_root_of(path)).map(String::from)
        };
        let units = self.unit_indexes().filter(|&index| self.unit(index).is_go);
        self.go_root.get_or_init(|| units.into_iter().find_map(root_in)).as_deref()
    }

    pub fn root(&self, index: UnitIndex) -> Option<Die<'_>> {
        UnitReader::new(self, index)?.root()
    }

    pub fn compilation_directory(&self, index: UnitIndex) -> Option<String> {
        let root = self.root(index)?;
        root.unit.path(root.attribute(gimli::DW_AT_comp_dir)?)
    }

    pub fn lines(&self, index: UnitIndex) -> &UnitLines {
        self.unit(index).lines.get_or_init(|| {
            let reader = UnitReader::new(self, index).filter(|_| self.unit(index).has_code);
            reader.and_then(|unit| UnitLines::read(&unit)).unwrap_or_default()
        })
    }

    /// The items of every unit that may have this unqualified name.
    pub fn items_named<'s>(
        &'s self,
        name: &'s str,
    ) -> impl Iterator<Item = (DieId, ItemKind)> + 's {
        self.unit_indexes().flat_map(move |unit| {
            let items = self.outline(unit).candidates(name);
            items.map(move |item| (DieId { unit, offset: item.die }, item.kind))
        })
    }

    pub fn outline(&self, index: UnitIndex) -> &Outline {
        self.unit(index).outline.get_or_init(|| {
            UnitReader::new(self, index).map(|unit| Outline::read(&unit)).unwrap_or_default()
        })
    }
}

/// Looks an address up in ranges sorted by their start, which seldom overlap.
pub fn covering<T>(sorted: &[(Range<u64>, T)], address: u64) -> Option<&T> {
    const ENCLOSED_RANGES: usize = 8;
    let after = sorted.partition_point(|(range, _)| range.start <= address);
    let mut nearest = sorted[..after].iter().rev().take(ENCLOSED_RANGES);
    nearest.find(|(range, _)| range.contains(&address)).map(|(_, value)| value)
}

#[derive(Default)]
struct UnitList {
    units: Vec<CompilationUnit>,
    by_address: Vec<(Range<u64>, UnitIndex)>,
    by_signature: FxHashMap<u64, DieId>,
    abbreviations: FxHashMap<usize, Arc<gimli::Abbreviations>>,
}

impl UnitList {
    /// A damaged unit is left out.
    fn add<'a>(
        &mut self,
        info: &DwarfInfo,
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
        let unit = gimli::Unit::new_with_abbreviations(dwarf, header, abbreviations).ok()?;
        let root = unit.entry(unit.root_offset()).ok()?;

        let known_ranges = self.by_address.len();
        let ranges = dwarf.die_ranges(&unit, &root).into_iter().flatten().map_while(Result::ok);
        let live = ranges.filter(|range| range.begin < range.end && info.is_code(range.begin));
        self.by_address.extend(live.map(|range| (range.begin..range.end, index)));
        if let UnitType::Type { type_signature, type_offset } = unit.type_() {
            let id = DieId { unit: index, offset: type_offset.0 as u32 };
            self.by_signature.insert(type_signature.0, id);
        }
        let producer = root.attr_value(dw::DW_AT_producer);
        let producer = producer.and_then(|value| dwarf.attr_string(&unit, value).ok());
        let start = unit.offset().0;
        self.units.push(CompilationUnit {
            extent: start..start.saturating_add(unit.length_including_self()),
            in_types_section: unit.section() == SectionId::DebugTypes,
            low_pc: unit.low_pc,
            str_offsets_base: unit.str_offsets_base,
            addr_base: unit.addr_base,
            loclists_base: unit.loclists_base,
            rnglists_base: unit.rnglists_base,
            language: language(root.attr_value(dw::DW_AT_language)),
            made_by_gcc: producer.is_some_and(|name| name.starts_with(b"GNU ")),
            is_go: root.attr_value(dw::DW_AT_language)
                == Some(AttributeValue::Language(dw::DW_LANG_Go)),
            has_code: self.by_address.len() > known_ranges,
            abbreviations: unit.abbreviations,
            files: OnceLock::new(),
            lines: OnceLock::new(),
            outline: OnceLock::new(),
            is_optimised: OnceLock::new(),
        });
        Some(())
    }
}

fn language(attribute: Option<AttributeValue<DwarfBytes<'_>>>) -> Language {
    let Some(AttributeValue::Language(language)) = attribute else { return Language::C };
    match language {
        dw::DW_LANG_Rust => Language::Rust,
        _ if language.static_string().is_some_and(|name| name.contains("plus_plus")) => {
            Language::Cpp
        }
        _ => Language::C,
    }
}
