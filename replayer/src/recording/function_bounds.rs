//! Where functions begin and end, by `.eh_frame`, which survives stripping.

use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};
use ttd_symbols::FileAddress;

#[derive(Default)]
pub struct FunctionBounds {
    /// Sorted by start.
    functions: Vec<Range<FileAddress>>,
    stubs: Vec<Range<FileAddress>>,
}

fn range(start: u64, length: u64) -> Range<FileAddress> {
    FileAddress(start)..FileAddress(start.saturating_add(length))
}

impl FunctionBounds {
    /// A damaged table gives the functions before the damage.
    pub fn read(elf: &[u8]) -> Self {
        let Ok(file) = ElfFile64::<object::LittleEndian>::parse(elf) else {
            return Self::default();
        };
        let stubs = [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter();
        let stubs = stubs.filter_map(|name| file.section_by_name(name));
        let stubs = stubs.map(|section| range(section.address(), section.size())).collect();
        let mut functions = Vec::new();
        if let Some(section) = file.section_by_name(".eh_frame") {
            let table = EhFrame::new(section.data().unwrap_or_default(), LittleEndian);
            let bases = BaseAddresses::default().set_eh_frame(section.address());
            let mut entries = table.entries(&bases);
            while let Ok(Some(entry)) = entries.next() {
                if let CieOrFde::Fde(partial) = entry
                    && let Ok(function) = partial.parse(EhFrame::cie_from_offset)
                {
                    functions.push(range(function.initial_address(), function.len()));
                }
            }
        }
        functions.sort_by_key(|function| function.start);
        Self { functions, stubs }
    }

    pub fn around(&self, address: FileAddress) -> Option<Range<FileAddress>> {
        let after = self.functions.partition_point(|function| function.start <= address);
        self.functions[..after].last().filter(|function| address < function.end).cloned()
    }

    pub fn is_stub(&self, address: FileAddress) -> bool {
        self.stubs.iter().any(|stubs| stubs.contains(&address))
    }
}
