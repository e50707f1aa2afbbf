//! A module's DWARF: the list of its units, and what has been worked out about each so far.
//!
//! The caches hold offsets, never borrowed slices, so they can live beside the bytes. gimli's
//! borrowing types are put together again for each query, which costs a few dozen nanoseconds.

pub mod die;
pub mod lines;
pub mod location;
mod optimised;
pub mod outline;
pub mod sections;
mod units;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{EndianSlice, LittleEndian, constants as dw};
use rustc_hash::FxHashMap;

use crate::elf::Elf;
use die::{Die, DieId, UnitReader};
use lines::UnitLines;
use outline::{ItemKind, Outline};
use sections::{SectionSet, SharedFileLink};
use units::UnitList;

pub type DwarfBytes<'a> = EndianSlice<'a, LittleEndian>;

/// Indexes into [`DwarfInfo::sets`].
const OWN_SET: usize = 0;
const SHARED_SET: usize = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct UnitIndex(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Language {
    #[default]
    C,
    Cpp,
    Rust,
    Go,
}

pub struct CompilationUnit {
    /// The sections that it is read from.
    set: usize,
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
    pub has_code: bool,
    /// For a unit of a `.dwo` file, the one that stands for it in the binary and has its lines.
    skeleton: Option<UnitIndex>,
    /// It is such a skeleton, and the unit with its entries was found.
    is_superseded: bool,
    files: OnceLock<Vec<Arc<str>>>,
    lines: OnceLock<UnitLines>,
    outline: OnceLock<Outline>,
    is_optimised: OnceLock<bool>,
}

pub struct DwarfInfo {
    /// The binary's own come first, then those of its `dwz` file if it has one, and then split ones.
    sets: Vec<SectionSet>,
    has_shared_set: bool,
    code: Vec<Range<u64>>,
    /// By their set. Within it those of `.debug_info` come first, in file order.
    units: Vec<CompilationUnit>,
    units_by_address: Vec<(Range<u64>, UnitIndex)>,
    types_by_signature: FxHashMap<u64, DieId>,
    go_root: OnceLock<Option<String>>,
    /// By where the runtime's description of each is.
    pub go_types: OnceLock<FxHashMap<u64, DieId>>,
}

impl DwarfInfo {
    /// Those of the `supplements` that belong to another build are left out.
    pub fn new(elf: &Arc<Elf>, supplements: &[Arc<Elf>]) -> DwarfInfo {
        let link = SharedFileLink::of(elf);
        let shared = link.and_then(|link| supplements.iter().find(|file| link.leads_to(file)));
        let whole = [elf].into_iter().chain(shared).map(SectionSet::whole);
        let code = elf.sections.iter().filter(|section| section.executable);
        let (units, units_by_address, types_by_signature, go_root, go_types) = Default::default();
        let mut info = DwarfInfo {
            sets: whole.chain(supplements.iter().flat_map(SectionSet::split)).collect(),
            has_shared_set: shared.is_some(),
            code: code.map(|section| section.addresses.clone()).collect(),
            units,
            units_by_address,
            types_by_signature,
            go_root,
            go_types,
        };
        (info.units, info.units_by_address, info.types_by_signature) = UnitList::read(&info);
        units::inherit_languages(&mut info);
        info
    }

    fn is_split(&self, set: usize) -> bool {
        set > usize::from(self.has_shared_set)
    }

    fn dwarf(&self, set: usize) -> gimli::Dwarf<DwarfBytes<'_>> {
        let mut dwarf = self.sets[set].dwarf();
        if self.is_split(set) {
            dwarf.make_dwo(&self.sets[OWN_SET].dwarf());
        } else if set == OWN_SET && self.has_shared_set {
            dwarf.set_sup(self.sets[SHARED_SET].dwarf());
        }
        dwarf
    }

    pub fn has_shared_file(&self) -> bool {
        self.has_shared_set
    }

    /// Whether a supplement has anything for this build.
    pub fn reads(&self, supplement: &Arc<Elf>) -> bool {
        let completing = self.units.iter().filter(|unit| unit.skeleton.is_some());
        let mut sets =
            completing.map(|unit| unit.set).chain(self.has_shared_set.then_some(SHARED_SET));
        sets.any(|set| self.sets[set].is_in(supplement))
    }

    /// The path of the `.dwo` file that has a unit's entries, if that has not been found.
    pub fn missing_split_file(&self, index: UnitIndex) -> Option<String> {
        let unit = self.unit(index);
        let root = self.root(index).filter(|_| unit.set == OWN_SET && !unit.is_superseded)?;
        let name = root.attribute(dw::DW_AT_dwo_name).or(root.attribute(dw::DW_AT_GNU_dwo_name))?;
        let folder = self.compilation_directory(index).unwrap_or_default();
        Some(crate::source_path::join(&[&folder, &root.unit.path(name)?]))
    }

    /// The unit that has another's line table and folder.
    fn with_lines(&self, index: UnitIndex) -> UnitIndex {
        self.unit(index).skeleton.unwrap_or(index)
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

    fn die_at_section_offset(&self, set: usize, offset: usize) -> Option<DieId> {
        let index = self.units.partition_point(|unit| {
            (unit.set, unit.in_types_section, unit.extent.end) <= (set, false, offset)
        });
        let unit =
            self.units.get(index).filter(|unit| unit.set == set && !unit.in_types_section)?;
        let inside = offset.checked_sub(unit.extent.start)?;
        Some(DieId { unit: UnitIndex(index as u32), offset: inside.try_into().ok()? })
    }

    /// The unit's source paths, indexed by DWARF file number. Unused numbers have an empty path.
    pub fn files(&self, index: UnitIndex) -> &[Arc<str>] {
        let index = self.with_lines(index);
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
        let units = self.unit_indexes().filter(|&index| self.unit(index).language == Language::Go);
        self.go_root.get_or_init(|| units.into_iter().find_map(root_in)).as_deref()
    }

    pub fn root(&self, index: UnitIndex) -> Option<Die<'_>> {
        UnitReader::new(self, index)?.root()
    }

    pub fn compilation_directory(&self, index: UnitIndex) -> Option<String> {
        let root = self.root(self.with_lines(index))?;
        root.unit.path(root.attribute(gimli::DW_AT_comp_dir)?)
    }

    pub fn lines(&self, index: UnitIndex) -> &UnitLines {
        self.unit(index).lines.get_or_init(|| {
            let reader = UnitReader::new(self, self.with_lines(index));
            let reader = reader.filter(|_| self.unit(index).has_code);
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
            let reader = UnitReader::new(self, index).filter(|_| !self.unit(index).is_superseded);
            reader.map(|unit| Outline::read(&unit)).unwrap_or_default()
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
