//! The sets of sections that units are read from: a binary's own, and those of its *supplements*.
//!
//! A supplement is a further file that the debug info refers to. A `.dwo` file holds the entries of
//! one unit, a `.dwp` package those of many, and a `dwz` file what several binaries have in common.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use gimli::{LittleEndian, SectionId};

use super::DwarfBytes;
use crate::elf::{Elf, Section};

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
/// The first of [`SECTIONS`] hold units.
const UNIT_SECTIONS: usize = 2;

#[derive(Clone)]
pub struct SectionSet {
    elf: Arc<Elf>,
    /// For each of [`SECTIONS`], its index in the ELF file, and the part that is meant if not all.
    parts: [Option<(usize, Option<Range<usize>>)>; SECTIONS.len()],
}

impl SectionSet {
    /// Those of a binary, of its debug file or of a `dwz` file.
    pub fn whole(elf: &Arc<Elf>) -> Self {
        Self::named(elf, |id| Some(id.name()))
    }

    fn named(elf: &Arc<Elf>, name: fn(SectionId) -> Option<&'static str>) -> Self {
        let position = |id: SectionId| {
            let wanted = elf.section(name(id)?)?;
            Some((elf.sections.iter().position(|section| std::ptr::eq(section, wanted))?, None))
        };
        Self { elf: elf.clone(), parts: SECTIONS.map(position) }
    }

    /// Those of a `.dwo` file or a `.dwp` package. Any other file has none.
    pub fn split(elf: &Arc<Elf>) -> Vec<Self> {
        let all = Self::named(elf, SectionId::dwo_name);
        let bytes = |name| {
            let section = elf.section(name).map(|section| elf.contents(section));
            DwarfBytes::new(section.unwrap_or_default(), LittleEndian)
        };
        let indexes = [
            gimli::DebugCuIndex::from(bytes(".debug_cu_index")).index(),
            gimli::DebugTuIndex::from(bytes(".debug_tu_index")).index(),
        ];
        let mut sets = Vec::new();
        for index in indexes.iter().flatten() {
            let rows = (1..=index.unit_count()).map_while(|row| index.sections(row).ok());
            sets.extend(rows.take(elf.bytes().len()).map(|row| all.narrowed(row)));
        }
        if !sets.is_empty() {
            return sets;
        }
        // Each type unit of a `.dwo` file may have a section of its own.
        let holds_units = |(index, section): (usize, &Section)| {
            let is_it = |id: &SectionId| id.dwo_name() == Some(&section.name);
            let mut set = all.without_units();
            set.parts[SECTIONS[..UNIT_SECTIONS].iter().position(is_it)?] = Some((index, None));
            Some(set)
        };
        elf.sections.iter().enumerate().filter_map(holds_units).collect()
    }

    fn without_units(&self) -> Self {
        let mut set = self.clone();
        set.parts[..UNIT_SECTIONS].fill(None);
        set
    }

    /// To the parts that one row of a package's index names.
    fn narrowed(&self, row: impl Iterator<Item = gimli::UnitIndexSection>) -> Self {
        let mut set = self.without_units();
        for part in row {
            let range = part.offset as usize..part.offset as usize + part.size as usize;
            if let Some(at) = SECTIONS.iter().position(|&id| id == part.section.section_id()) {
                set.parts[at] = self.parts[at].as_ref().map(|(index, _)| (*index, Some(range)));
            }
        }
        set
    }

    pub fn is_in(&self, elf: &Arc<Elf>) -> bool {
        Arc::ptr_eq(&self.elf, elf)
    }

    pub fn dwarf(&self) -> gimli::Dwarf<DwarfBytes<'_>> {
        let read = |id| {
            let (index, range) = self.parts[SECTIONS.iter().position(|&it| it == id)?].as_ref()?;
            let bytes = self.elf.contents(&self.elf.sections[*index]);
            range.clone().map_or(Some(bytes), |range| bytes.get(range))
        };
        let Ok(dwarf) = gimli::Dwarf::load(|id| {
            Ok::<_, Infallible>(DwarfBytes::new(read(id).unwrap_or_default(), LittleEndian))
        });
        dwarf
    }
}

/// How a file names the `dwz` file that holds a part of its debug info.
pub struct SharedFileLink<'a> {
    pub path: &'a [u8],
    /// That file's build id, or the checksum that it states of itself.
    pub id: &'a [u8],
}

impl<'a> SharedFileLink<'a> {
    pub fn of(elf: &'a Elf) -> Option<Self> {
        match elf.section(".gnu_debugaltlink") {
            Some(section) => Self::parse(elf.contents(section), 0),
            None => Self::standard(elf).filter(|link| !link.path.is_empty()),
        }
    }

    /// DWARF 5 has a version and a flag before the path, and the checksum's length after it.
    fn standard(elf: &'a Elf) -> Option<Self> {
        Self::parse(elf.contents(elf.section(".debug_sup")?).get(3..)?, 1)
    }

    fn parse(bytes: &'a [u8], gap: usize) -> Option<Self> {
        let end = bytes.iter().position(|&byte| byte == 0)?;
        Some(Self { path: &bytes[..end], id: bytes.get(end + 1 + gap..)? })
    }

    pub fn leads_to(&self, file: &Elf) -> bool {
        file.build_id.as_ref().is_some_and(|id| id.0 == self.id)
            || SharedFileLink::standard(file)
                .is_some_and(|it| it.path.is_empty() && it.id == self.id)
    }
}
