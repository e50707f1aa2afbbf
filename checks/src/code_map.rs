//! What a worker needs to know of each binary: whose code it is, and where its routines are.
//!
//! The client reads that from symbols and debug info. All places are offsets in the binary's file.

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use ttd_replayer::recording::{Binary, Recording};
use ttd_replayer::session::ImageReplay;
use ttd_symbols::{FileAddress, Module};
use ttd_trace_format::{Address, Backing, FileId, Mappings};

use crate::routines::Routine;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(u8)]
pub enum CodeOwner {
    /// A binary of the user's, with the parts of standard libraries that were compiled into it.
    Program,
    /// The C and C++ libraries, which work on the program's data for it.
    StandardLibrary,
    Loader,
    OtherLibrary,
    Generated,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RoutineEntry {
    pub offset: u64,
    pub name: String,
    pub routine: Routine,
    /// The code there only returns the address of the routine.
    pub is_resolver: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BinaryMap {
    pub owner: CodeOwner,
    pub routines: Vec<RoutineEntry>,
    /// The code of the program's own sources, in order. Without debug info, that is all of a user's binary.
    own: Vec<Range<u64>>,
    /// The code that has source lines. The rest of a user's binary is a library that was linked into it.
    with_lines: Vec<Range<u64>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CodeMap {
    binaries: FxHashMap<FileId, BinaryMap>,
    /// The program is in Go, whose runtime moves stacks and keeps its own heap.
    pub is_go: bool,
}

/// The ranges of the rows of a line table that `is_wanted`, joined where they meet.
pub fn code_where(module: &Module, is_wanted: impl Fn(&str) -> bool) -> Vec<Range<u64>> {
    /// Code that belongs to no line may lie between two rows.
    const LARGEST_GAP: u64 = 64;
    let table = module.line_table();
    let wanted = Vec::from_iter(table.files().iter().map(|file| is_wanted(file)));
    let (mut ranges, mut follows_wanted) = (Vec::<Range<u64>>::new(), false);
    for row in table.rows() {
        let start = module.offset_of_address(row.start).filter(|_| wanted[row.file.0 as usize]);
        let range = start.map(|start| start..start + (row.end.0 - row.start.0));
        match (range.clone(), ranges.last_mut()) {
            (Some(range), Some(last))
                if follows_wanted && range.start.wrapping_sub(last.end) <= LARGEST_GAP =>
            {
                last.end = range.end
            }
            (range, _) => ranges.extend(range),
        }
        follows_wanted = range.is_some();
    }
    ranges.sort_by_key(|range| range.start);
    ranges
}

pub fn holds(ranges: &[Range<u64>], offset: u64) -> bool {
    ranges
        .get(ranges.partition_point(|range| range.end <= offset))
        .is_some_and(|it| it.contains(&offset))
}

impl BinaryMap {
    fn of(recording: &Recording, binary: &Binary, module: &Module) -> Self {
        let (name, symbols) = (binary.name(), module.function_symbols());
        let has = |wanted: &str| symbols.iter().any(|symbol| symbol.linkage_name() == wanted);
        let is_c_library = has("__libc_start_main");
        let owner = match () {
            () if name.starts_with("ld-") && !is_c_library => CodeOwner::Loader,
            () if !binary.is_systems() && (!is_c_library || module.is_executable()) => {
                CodeOwner::Program
            }
            () if is_c_library
                || ["libm.", "libm-", "libstdc++", "libc++", "libgcc_s", "libpthread"]
                    .iter()
                    .any(|it| name.starts_with(it)) =>
            {
                CodeOwner::StandardLibrary
            }
            () => CodeOwner::OtherLibrary,
        };
        let in_allocator = [
            "mallocx",
            "je_mallocx",
            "_rjem_mallocx",
            "mi_malloc",
            "mi_malloc_aligned",
            "tc_malloc",
        ]
        .into_iter()
        .any(has);
        let routines = symbols.iter().filter(|_| owner != CodeOwner::Loader).filter_map(|symbol| {
            let routine = Routine::named(symbol.linkage_name(), in_allocator)?;
            // A program may well have an `index` of its own.
            if matches!(routine, Routine::Text(..))
                && (!is_c_library || is_own(recording, module, symbol.address))
            {
                return None;
            }
            let (offset, is_resolver) =
                (module.offset_of_address(symbol.address)?, symbol.is_indirect);
            Some(RoutineEntry { offset, name: symbol.name().into(), routine, is_resolver })
        });
        let mut routines = Vec::from_iter(routines);
        // Of two names for one function, the plainer is the one that its callers know.
        routines.sort_by_key(|it| {
            (
                it.offset,
                it.name.starts_with('_'),
                ["bcmp", "cfree", "index", "rindex"].contains(&&*it.name),
            )
        });
        routines.dedup_by_key(|entry| entry.offset);
        let whole = || std::iter::once(0..u64::MAX).collect();
        let (own, with_lines) = match owner {
            CodeOwner::Program if module.has_line_info() => (
                code_where(module, |file| recording.options().own_code.contains(file)),
                code_where(module, |file| !file.starts_with('$')),
            ),
            CodeOwner::Program => (whole(), whole()),
            _ => Default::default(),
        };
        // A library that was linked in without lines cannot be told from a program that has none.
        let with_lines =
            if is_c_library || owner != CodeOwner::Program { with_lines } else { whole() };
        Self { owner, routines, own, with_lines }
    }
}

fn is_own(recording: &Recording, module: &Module, address: FileAddress) -> bool {
    module.is_executable()
        && module
            .location_at(address)
            .is_some_and(|at| recording.options().own_code.contains(&at.file))
}

impl CodeMap {
    /// For all the binaries that these images ever load.
    pub fn of(images: &[ImageReplay]) -> Self {
        let mut map = Self::default();
        for (replay, loaded) in
            images.iter().flat_map(|it| it.binaries_ever_loaded().map(move |loaded| (it, loaded)))
        {
            let Some(module) = loaded.binary.portable_module() else { continue };
            map.binaries.entry(loaded.file).or_insert_with(|| {
                map.is_go |= module
                    .function_symbols()
                    .iter()
                    .any(|it| it.linkage_name().starts_with("runtime.morestack"));
                BinaryMap::of(replay.recording(), &loaded.binary, module)
            });
        }
        map
    }

    pub fn has_routine(&self, is_wanted: impl Fn(Routine) -> bool) -> bool {
        self.binaries
            .values()
            .flat_map(|binary| &binary.routines)
            .any(|entry| is_wanted(entry.routine))
    }

    pub fn add_routines(&mut self, file: FileId, entries: impl Iterator<Item = RoutineEntry>) {
        if let Some(binary) = self.binaries.get_mut(&file) {
            binary.routines.extend(entries);
        }
    }

    pub fn binary(&self, file: FileId) -> Option<&BinaryMap> {
        self.binaries.get(&file)
    }

    /// The file that holds the code at an address, and the offset in it.
    pub fn locate(mappings: &Mappings, address: Address) -> Option<(FileId, u64)> {
        match mappings.at(address)?.1.backing {
            Backing::File { id, base } => Some((id, address - base)),
            Backing::Zeros => None,
        }
    }

    pub fn owner(&self, place: Option<(FileId, u64)>) -> CodeOwner {
        match place.and_then(|(file, offset)| Some((self.binaries.get(&file)?, offset))) {
            Some((binary, offset))
                if binary.owner == CodeOwner::Program && !holds(&binary.with_lines, offset) =>
            {
                CodeOwner::StandardLibrary
            }
            Some((binary, _)) => binary.owner,
            None => CodeOwner::Generated,
        }
    }

    pub fn is_own(&self, file: FileId, offset: u64) -> bool {
        self.binaries.get(&file).is_some_and(|binary| holds(&binary.own, offset))
    }
}
