//! One executable or shared library, and what is known about each address in it.
//!
//! Opening a module reads only its ELF headers. Symbols, units and line tables are read when first
//! asked for, each unit separately.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::constants as dw;

use crate::dwarf::die::{Die, DieId};
use crate::dwarf::outline::ScopeKind;
use crate::dwarf::{DwarfInfo, UnitIndex};
use crate::elf::symbols::{self, Symbols};
use crate::elf::{Elf, Segment};
use crate::machine_code::CallerIndex;
use crate::unwind::call_frames::EntryIndex;
use crate::variables::ResultCache;
use crate::{Address, BuildId, ElfBytes, ElfError, FileAddress, LineTable, LoadBias, Symbol};

const PAGE_SIZE: u64 = 4096;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SourceLocation {
    /// The full path at compile time, without `.` or `..`. Relative only if the build made it so.
    pub file: Arc<str>,
    pub line: u32,
    /// Zero if unknown.
    pub column: u32,
}

impl fmt::Display for SourceLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)
    }
}

/// One of the functions that an address is in: several, where calls were inlined.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SourceFrame {
    pub function: Option<String>,
    pub location: Option<SourceLocation>,
    /// Whether this function was inlined into that of the next frame.
    pub inlined: bool,
}

/// A function's own code, with whatever was inlined into it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Function {
    pub name: String,
    pub entry: FileAddress,
    /// More than one if the compiler moved cold code away.
    pub ranges: Vec<Range<FileAddress>>,
}

pub struct Module {
    pub(crate) elf: Arc<Elf>,
    debug_elf: Option<Arc<Elf>>,
    pub(crate) supplements: Vec<Arc<Elf>>,
    symbols: OnceLock<Symbols>,
    debug_info: OnceLock<DwarfInfo>,
    line_table: OnceLock<LineTable>,
    pub(crate) eh_frame_index: OnceLock<EntryIndex>,
    pub(crate) debug_frame_index: OnceLock<EntryIndex>,
    pub(crate) caller_index: OnceLock<CallerIndex>,
    pub(crate) results: ResultCache,
}

impl fmt::Debug for Module {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Module").field("build_id", &self.build_id()).finish_non_exhaustive()
    }
}

impl Module {
    pub fn new(bytes: ElfBytes) -> Result<Module, ElfError> {
        Ok(Module::from_parts(Arc::new(Elf::new(bytes)?), None, Vec::new()))
    }

    /// The same module with symbols and DWARF from a separate debug file.
    pub fn with_debug_file(&self, bytes: ElfBytes) -> Result<Module, ElfError> {
        let debug = Elf::new(bytes)?;
        if let (Some(expected), Some(found)) = (self.build_id(), &debug.build_id)
            && expected != found
        {
            let (expected, found) = (expected.clone(), found.clone());
            return Err(ElfError::WrongDebugFile { expected, found });
        }
        Ok(Module::from_parts(self.elf.clone(), Some(Arc::new(debug)), self.supplements.clone()))
    }

    /// The same module with more `.dwo`, `.dwp` or `dwz` files. One of another build has no effect.
    pub fn with_supplements(&self, files: impl IntoIterator<Item = Arc<Elf>>) -> Module {
        let supplements = self.supplements.iter().cloned().chain(files).collect();
        Module::from_parts(self.elf.clone(), self.debug_elf.clone(), supplements)
    }

    fn from_parts(
        elf: Arc<Elf>,
        debug_elf: Option<Arc<Elf>>,
        supplements: Vec<Arc<Elf>>,
    ) -> Module {
        let (symbols, debug_info, line_table, eh_frame_index, debug_frame_index) =
            Default::default();
        Module {
            elf,
            debug_elf,
            supplements,
            symbols,
            debug_info,
            line_table,
            eh_frame_index,
            debug_frame_index,
            caller_index: OnceLock::new(),
            results: ResultCache::default(),
        }
    }

    pub fn build_id(&self) -> Option<&BuildId> {
        self.elf.build_id.as_ref()
    }

    pub fn entry_point(&self) -> FileAddress {
        FileAddress(self.elf.entry)
    }

    /// From the lowest loaded address to the end of `.bss`.
    pub fn extent(&self) -> Range<FileAddress> {
        let start = self.elf.loads().map(|load| load.address).min().unwrap_or(0);
        let end = self.elf.loads().map(|load| load.address.saturating_add(load.memory_size)).max();
        FileAddress(start)..FileAddress(end.unwrap_or(0))
    }

    /// Whether an address is in one of the loaded segments.
    pub fn loads(&self, address: FileAddress) -> bool {
        self.elf.loads().any(|load| address.0.wrapping_sub(load.address) < load.memory_size)
    }

    /// Whether this is a program, position-independent or not, and not a library.
    pub fn is_executable(&self) -> bool {
        self.elf.is_executable()
    }

    /// A library whose debug info is compressed away in a separate file, as the system's are.
    /// Searches by name read it last, if at all.
    pub(crate) fn is_costly(&self) -> bool {
        let separate = self.debug_elf.as_ref().and_then(|elf| elf.section(".debug_info"));
        separate.is_some_and(|section| section.compressed) && !self.is_executable()
    }

    pub fn address_of_offset(&self, file_offset: u64) -> Option<FileAddress> {
        self.elf.loads().find_map(|load| {
            let inside = file_offset.checked_sub(load.offset).filter(|&n| n < load.file_size)?;
            Some(FileAddress(load.address.wrapping_add(inside)))
        })
    }

    pub fn offset_of_address(&self, address: FileAddress) -> Option<u64> {
        self.elf.loads().find_map(|load| {
            let inside = address.0.checked_sub(load.address).filter(|&n| n < load.file_size)?;
            load.offset.checked_add(inside)
        })
    }

    /// The load bias, given that a mapping at `start` shows the file from `file_offset` on.
    ///
    /// lld and mold let neighbouring segments share a page of the file, so the offset alone does
    /// not say which segment was mapped. Whether the mapping is `executable` settles it for code.
    pub fn load_bias(
        &self,
        start: Address,
        file_offset: u64,
        executable: bool,
    ) -> Option<LoadBias> {
        let shows = |load: &&Segment| {
            let first_page = load.offset & !(PAGE_SIZE - 1);
            (first_page..load.offset.saturating_add(load.file_size)).contains(&file_offset)
        };
        let load =
            self.elf.loads().filter(shows).min_by_key(|load| load.executable != executable)?;
        let address = load.address.wrapping_add(file_offset).wrapping_sub(load.offset);
        Some(LoadBias(start.0.wrapping_sub(address)))
    }

    /// The file's bytes from an address to the end of its segment, before relocation.
    pub fn bytes_at(&self, address: FileAddress) -> Option<&[u8]> {
        self.elf.bytes_at(address.0)
    }

    pub(crate) fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| Symbols::read(&self.elf, self.debug_elf.as_deref()))
    }

    /// Every function symbol and PLT stub, aliases included, sorted by address.
    pub fn function_symbols(&self) -> &[Symbol] {
        &self.symbols().functions
    }

    /// All the names of the function that starts at an address.
    pub(crate) fn function_symbols_at(&self, entry: FileAddress) -> &[Symbol] {
        let all = self.function_symbols();
        let rest = &all[all.partition_point(|symbol| symbol.address < entry)..];
        &rest[..rest.partition_point(|symbol| symbol.address == entry)]
    }

    /// Every global and static variable's symbol, sorted by address.
    pub fn data_symbols(&self) -> &[Symbol] {
        &self.symbols().data
    }

    /// The function symbol or PLT stub that covers an address. Reads no DWARF.
    pub fn symbol_at(&self, address: FileAddress) -> Option<&Symbol> {
        symbols::covering(&self.symbols().functions, address)
    }

    /// The global or static variable's symbol that covers an address.
    pub(crate) fn data_symbol_at(&self, address: FileAddress) -> Option<&Symbol> {
        symbols::covering(&self.symbols().data, address)
    }

    pub(crate) fn dwarf_elf(&self) -> &Arc<Elf> {
        let separate = self.debug_elf.as_ref().filter(|elf| elf.section(".debug_info").is_some());
        separate.unwrap_or(&self.elf)
    }

    pub(crate) fn debug_info(&self) -> &DwarfInfo {
        self.debug_info.get_or_init(|| DwarfInfo::new(self.dwarf_elf(), &self.supplements))
    }

    /// Whether there are line tables at all. Looks only at section headers. A Rust program built
    /// without debug info may still have its standard library's: see [`Module::source_paths`].
    pub fn has_line_info(&self) -> bool {
        [".debug_info", ".debug_line"].iter().all(|name| self.dwarf_elf().section(name).is_some())
    }

    /// Every source path that the line tables name, sorted. Reads only their headers.
    pub fn source_paths(&self) -> Vec<Arc<str>> {
        let info = self.debug_info();
        let paths = info.unit_indexes().flat_map(|unit| info.files(unit));
        let distinct: BTreeSet<&Arc<str>> = paths.filter(|path| !path.is_empty()).collect();
        distinct.into_iter().cloned().collect()
    }

    /// The folders in which the compiler ran, sorted.
    pub fn compilation_directories(&self) -> Vec<String> {
        let info = self.debug_info();
        let folders = info.unit_indexes().filter_map(|unit| info.compilation_directory(unit));
        folders.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn line_table(&self) -> &LineTable {
        self.line_table.get_or_init(|| LineTable::read(self.debug_info()))
    }

    /// The innermost source line of an address. For a return address, ask about the byte before.
    pub fn location_at(&self, address: FileAddress) -> Option<SourceLocation> {
        let info = self.debug_info();
        let unit = info.unit_at(address.0)?;
        let row = info.lines(unit).row_at(address.0)?;
        self.location_in(unit, row.file.into(), row.line.into(), row.column.into())
    }

    fn location_in(
        &self,
        unit: UnitIndex,
        file: u64,
        line: u64,
        column: u64,
    ) -> Option<SourceLocation> {
        let file = self.debug_info().files(unit).get(file as usize)?.clone();
        let (line, column) = (line.try_into().ok()?, column.try_into().unwrap_or(0));
        (line != 0 && !file.is_empty()).then_some(SourceLocation { file, line, column })
    }

    fn call_location(&self, inlined: &Die<'_>) -> Option<SourceLocation> {
        self.location_in(
            inlined.unit.index,
            inlined.unsigned(dw::DW_AT_call_file)?,
            inlined.unsigned(dw::DW_AT_call_line)?,
            inlined.unsigned(dw::DW_AT_call_column).unwrap_or(0),
        )
    }

    /// The function around an address and the calls inlined there, outermost first.
    pub(crate) fn functions_at(&self, address: FileAddress) -> Vec<DieId> {
        let info = self.debug_info();
        let Some(unit) = info.unit_at(address.0) else { return Vec::new() };
        let outline = info.outline(unit);
        let scopes = outline.scopes_at(address.0).into_iter().map(|index| outline.scope(index));
        let functions = scopes.filter(|scope| scope.kind != ScopeKind::Block);
        functions.map(|scope| DieId { unit, offset: scope.die }).collect()
    }

    /// The code of each inlined call around an address, innermost first.
    pub(crate) fn inlined_code_at(&self, address: FileAddress) -> Vec<Vec<Range<FileAddress>>> {
        let info = self.debug_info();
        let Some(outline) = info.unit_at(address.0).map(|unit| info.outline(unit)) else {
            return Vec::new();
        };
        let scopes = outline.scopes_at(address.0).into_iter().rev();
        let inlined = scopes.filter(|&scope| outline.scope(scope).kind == ScopeKind::Inlined);
        let typed = |range: &Range<u64>| FileAddress(range.start)..FileAddress(range.end);
        inlined.map(|scope| outline.ranges(scope).iter().map(typed).collect()).collect()
    }

    /// The functions that an address is in, innermost first. There is always at least one frame,
    /// named after the ELF symbol if there is no debug info.
    pub fn frames_at(&self, address: FileAddress) -> Vec<SourceFrame> {
        let mut location = self.location_at(address);
        let mut frames = Vec::new();
        let functions = self.functions_at(address);
        for &id in functions.iter().skip(1).rev() {
            let die = self.debug_info().die(id);
            let function = die.as_ref().and_then(Die::function_name);
            frames.push(SourceFrame { function, location, inlined: true });
            location = die.and_then(|die| self.call_location(&die));
        }
        let function = self.outer_function_name(functions.first().copied(), address);
        frames.push(SourceFrame { function, location, inlined: false });
        frames
    }

    /// glibc's debug info calls `abort` `__GI_abort`, so a public C symbol's name comes first.
    fn outer_function_name(&self, die: Option<DieId>, address: FileAddress) -> Option<String> {
        let described = die.and_then(|id| self.debug_info().die(id)?.function_name());
        if described.as_ref().is_some_and(|name| !name.starts_with('_')) {
            return described;
        }
        let symbol =
            self.symbol_at(address).filter(|symbol| symbol.is_global || described.is_none());
        symbol.map(|symbol| symbol.name().to_owned()).or(described)
    }

    /// Whether the function around an address is optimised. `None` if it has no debug info.
    pub(crate) fn is_optimised(&self, address: FileAddress) -> Option<bool> {
        Some(self.debug_info().die(*self.functions_at(address).first()?)?.is_optimised())
    }

    /// Rust with no debug info is taken to be a release build.
    pub fn is_optimised_rust_at(&self, address: FileAddress) -> bool {
        self.symbol_at(address).is_some_and(|it| crate::demangle::is_rust_name(it.linkage_name()))
            && self.is_optimised(address).unwrap_or(true)
    }

    /// The function that an address was compiled into, by debug info or else by symbol.
    pub fn function_at(&self, address: FileAddress) -> Option<Function> {
        let info = self.debug_info();
        let described = info.unit_at(address.0).and_then(|unit| {
            let outline = info.outline(unit);
            let scope = outline.function_at(address.0)?;
            Some((DieId { unit, offset: outline.scope(scope).die }, outline.ranges(scope).to_vec()))
        });
        let name = self.outer_function_name(described.as_ref().map(|(id, _)| *id), address)?;
        let ranges = match described {
            Some((_, ranges)) => ranges,
            None => {
                let symbol = self.symbol_at(address)?;
                let whole = symbol.address.0..symbol.address.0.saturating_add(symbol.size);
                vec![whole]
            }
        };
        let ranges: Vec<_> =
            ranges.iter().map(|range| FileAddress(range.start)..FileAddress(range.end)).collect();
        Some(Function { name, entry: ranges.first()?.start, ranges })
    }
}
