//! From what people type, `FILE:LINE` or `FUNCTION`, to the addresses where a breakpoint goes.
//!
//! The choices are gdb's, so that both stop equally often. The one exception is a statement that
//! gcc duplicated while optimising: gdb stops at one copy, and here every copy counts.

use std::collections::BTreeSet;
use std::sync::Arc;

use gimli::constants as dw;
use iced_x86::{Decoder, DecoderOptions, Instruction, OpKind};
use rustc_hash::FxHashMap;

use crate::demangle::{base_name, name_matches};
use crate::dwarf::UnitIndex;
use crate::dwarf::die::DieId;
use crate::dwarf::lines::LineProgramRow;
use crate::dwarf::outline::{ItemKind, ScopeIndex, ScopeKind};
use crate::{FileAddress, MissingDebugInfo, Module, is_toolchain_source, source_path};

const MOST_SUGGESTIONS: usize = 5;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LookupError {
    #[error("the program has no line information: {0}")]
    NoLineInfo(MissingDebugInfo),
    #[error("no source file with debug info is named {name}{}", suggest(similar))]
    UnknownFile { name: String, similar: Vec<String> },
    #[error("{name} could be {}; give more of the path", candidates.join(" or "))]
    AmbiguousFile { name: String, candidates: Vec<String> },
    #[error("{file} has no code at or after line {line}")]
    NoCode { file: String, line: u32 },
    #[error("no function is named {name}{}", suggest(similar))]
    UnknownFunction { name: String, similar: Vec<String> },
}

fn suggest(similar: &[String]) -> String {
    match similar {
        [] => String::new(),
        _ => format!("; did you mean {}?", similar.join(" or ")),
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LineSites {
    pub file: Arc<str>,
    /// The line asked for or, if that has no code, the next that has.
    pub line: u32,
    /// Sorted, and never empty.
    pub addresses: Vec<FileAddress>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FunctionSite {
    pub name: String,
    /// The first instruction.
    pub entry: FileAddress,
    /// The first address at which the arguments can be read: where a breakpoint goes.
    pub after_prologue: FileAddress,
    /// An inlined copy has no frame and no return of its own.
    pub inlined: bool,
}

impl Module {
    /// Where to stop for a line of the file whose path ends in `file`.
    pub fn find_line(&self, file: &str, line: u32) -> Result<LineSites, LookupError> {
        let has_code =
            |path: &Arc<str>| self.sites_from_line(path, line).is_some_and(|it| it.line == line);
        let path = choose_file(&self.source_paths(), file, has_code)
            .map_err(|error| self.missing_lines().map_or(error, LookupError::NoLineInfo))?;
        self.sites_from_line(&path, line)
            .ok_or_else(|| LookupError::NoCode { file: path.to_string(), line })
    }

    pub(crate) fn sites_from_line(&self, path: &Arc<str>, wanted: u32) -> Option<LineSites> {
        let info = self.debug_info();
        let mut statements: Vec<(UnitIndex, &LineProgramRow)> = Vec::new();
        for unit in info.unit_indexes().filter(|&unit| info.files(unit).contains(path)) {
            let is_wanted: Vec<bool> = info.files(unit).iter().map(|file| file == path).collect();
            let lines = info.lines(unit);
            let rows = lines.rows.iter().chain(&lines.folded_rows).filter(|row| {
                row.is_stmt
                    && row.line >= wanted.max(1)
                    && is_wanted.get(row.file as usize) == Some(&true)
                    && info.unit_at(row.start) == Some(unit)
            });
            statements.extend(rows.map(|row| (unit, row)));
        }
        let line = statements.iter().map(|(_, row)| row.line).min()?;

        let mut first_columns = FxHashMap::default();
        let mut addresses = BTreeSet::new();
        for (unit, row) in statements.into_iter().filter(|(_, row)| row.line == line) {
            let outline = info.outline(unit);
            let scopes = outline.scopes_at(row.start);
            let block = scopes.iter().copied().rfind(|&index| {
                outline.scope(index).kind != ScopeKind::Block || outline.scope(index).has_variables
            });
            let is_first = !first_columns.contains_key(&(unit, block));
            let first_column = *first_columns.entry((unit, block)).or_insert(row.column);
            // Only when optimising does gcc mark exactly the starts of statements.
            let marks_are_exact = info.unit(unit).made_by_gcc && outline.has_location_lists;
            if is_first || marks_are_exact && row.column == first_column {
                let body = scopes.first().and_then(|&function| {
                    let entry = outline.ranges(function)[0].start;
                    let body = self.skip_prologue(unit, function);
                    (entry..body).contains(&row.start).then_some(body)
                });
                addresses.insert(FileAddress(body.unwrap_or(row.start)));
            }
        }
        Some(LineSites { file: path.clone(), line, addresses: addresses.into_iter().collect() })
    }

    /// Every function and inlined copy whose name ends in `name`, sorted by address. Overloads and
    /// instances of a template all count. Functions that have debug info hide those that have not.
    pub fn find_function(&self, name: &str) -> Result<Vec<FunctionSite>, LookupError> {
        let sites = self.function_sites(name);
        if sites.is_empty() {
            return Err(unknown_function(std::iter::once(self), name));
        }
        Ok(sites)
    }

    pub(crate) fn function_sites(&self, name: &str) -> Vec<FunctionSite> {
        let mut sites = self.described_functions(name);
        if sites.is_empty() {
            sites = self.function_sites_by_symbol(name);
        }
        sites.sort_by_key(|site| (site.entry, site.inlined));
        sites.dedup_by_key(|site| site.entry);
        sites
    }

    fn described_functions(&self, query: &str) -> Vec<FunctionSite> {
        let info = self.debug_info();
        let mut sites = Vec::new();
        for unit in info.unit_indexes().filter(|&unit| info.unit(unit).has_code) {
            let outline = info.outline(unit);
            for item in outline.candidates(base_name(query)) {
                let ItemKind::Code(scope) = item.kind else { continue };
                let Some(die) = info.die(DieId { unit, offset: item.die }) else { continue };
                let Some(name) = die.function_name() else { continue };
                let matches = |name: &str| name_matches(name, query);
                if !matches(&name) && !die.qualified_name().is_some_and(|name| matches(&name)) {
                    continue;
                }
                let ranges = outline.ranges(scope);
                let inlined = outline.scope(scope).kind == ScopeKind::Inlined;
                let stated = die.address(dw::DW_AT_entry_pc);
                let stated =
                    stated.filter(|entry| ranges.iter().any(|range| range.contains(entry)));
                let entry = FileAddress(stated.unwrap_or(ranges[0].start));
                let after_prologue =
                    if inlined { entry } else { FileAddress(self.skip_prologue(unit, scope)) };
                // gcc splits a function into a head and a `.part`. The call was seen at the head.
                let is_remainder = |symbol: &crate::Symbol| {
                    symbol.address == entry && symbol.linkage_name().contains(".part.")
                };
                let is_rejoined = |at: [gimli::DwAt; 2]| {
                    let declared = die.inherited(at[1]).and_then(|it| it.unsigned(at[1]));
                    declared.is_some() && die.unsigned(at[0]) == declared
                };
                let is_part = match inlined {
                    // Where it inlines the part again, the call has the place of the declaration.
                    true => {
                        is_rejoined([dw::DW_AT_call_line, dw::DW_AT_decl_line])
                            && is_rejoined([dw::DW_AT_call_column, dw::DW_AT_decl_column])
                            && is_rejoined([dw::DW_AT_call_file, dw::DW_AT_decl_file])
                            && self
                                .frames_at(entry)
                                .iter()
                                .filter(|it| it.function.as_ref() == Some(&name))
                                .count()
                                > 1
                    }
                    false => self.symbol_at(entry).is_some_and(is_remainder),
                };
                if !is_part {
                    sites.push(FunctionSite { name, entry, after_prologue, inlined });
                }
            }
        }
        sites
    }

    pub(crate) fn function_sites_by_symbol(&self, query: &str) -> Vec<FunctionSite> {
        let info = || self.debug_info();
        let symbols = self.function_symbols().iter().filter(|symbol| symbol.is_named(query));
        let sites = symbols.map(|symbol| {
            let entry = symbol.address;
            let body = info().unit_at(entry.0).and_then(|unit| {
                let function = info().outline(unit).function_at(entry.0)?;
                let starts_here = info().outline(unit).ranges(function)[0].start == entry.0;
                starts_here.then(|| FileAddress(self.skip_prologue(unit, function)))
            });
            let name = symbol.name().to_owned();
            FunctionSite { name, entry, after_prologue: body.unwrap_or(entry), inlined: false }
        });
        sites.collect()
    }

    /// Where a `step` into the function that starts at `entry` should stop.
    pub fn after_prologue(&self, entry: FileAddress) -> FileAddress {
        let info = self.debug_info();
        let body = info.unit_at(entry.0).and_then(|unit| {
            Some(self.skip_prologue(unit, info.outline(unit).function_at(entry.0)?))
        });
        body.map_or(entry, FileAddress).max(entry)
    }

    fn skip_prologue(&self, unit: UnitIndex, function: ScopeIndex) -> u64 {
        const END_BRANCH: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
        const PUSH_RBP_MOV_RBP_RSP: &[u8] = &[0x55, 0x48, 0x89, 0xe5];
        const LEA_R10_ABOVE_RETURN_ADDRESS: &[u8] = &[0x4c, 0x8d, 0x54, 0x24, 0x08];
        let info = self.debug_info();
        let outline = info.outline(unit);
        let code = outline.ranges(function)[0].clone();
        let rows = info.lines(unit).rows_from(code.start).iter();
        let mut rows = rows.take_while(|row| row.start < code.end);
        if let Some(marked) = rows.clone().find(|row| row.ends_prologue) {
            let die = info.die(DieId { unit, offset: outline.scope(function).die });
            let is_async = die.and_then(|it| it.name()).is_some_and(|it| it.starts_with("{async_"));
            return if is_async { self.skip_stores(marked.start) } else { marked.start };
        }
        let bytes = self.elf.bytes_at(code.start).unwrap_or_default();
        let bytes = bytes.strip_prefix(END_BRANCH).unwrap_or(bytes);
        let builds_frame = bytes.starts_with(PUSH_RBP_MOV_RBP_RSP)
            || bytes.starts_with(LEA_R10_ABOVE_RETURN_ADDRESS);
        if outline.has_location_lists || !builds_frame {
            return code.start;
        }
        rows.find(|row| row.start > code.start).map_or(code.start, |row| row.start)
    }

    /// rustc stores the pointer to an `async` body's captures just after it says that its prologue ends.
    fn skip_stores(&self, start: u64) -> u64 {
        let bytes = self.elf.bytes_at(start).unwrap_or_default();
        let mut code = Decoder::with_ip(64, bytes, start, DecoderOptions::NONE).into_iter();
        let is_store = |it: &Instruction| {
            it.code() == iced_x86::Code::Mov_rm64_r64 && it.op0_kind() == OpKind::Memory
        };
        code.find(|it| !is_store(it)).map_or(start, |it| it.ip())
    }
}

/// The one path that ends in `typed`. The program's own files hide the toolchain's.
/// Of several files with the name, one that alone has code on the wanted line is meant.
pub(crate) fn choose_file(
    paths: &[Arc<str>],
    typed: &str,
    has_code: impl Fn(&Arc<str>) -> bool,
) -> Result<Arc<str>, LookupError> {
    let tail = source_path::typed_tail(typed);
    let mut matches: Vec<_> =
        paths.iter().filter(|path| source_path::has_tail(path, &tail)).collect();
    if let Some(&exact) = matches.iter().find(|path| ****path == *typed) {
        return Ok(exact.clone());
    }
    if matches.iter().any(|path| !is_toolchain_source(path)) {
        matches.retain(|path| !is_toolchain_source(path));
    }
    let name = typed.to_owned();
    match matches[..] {
        [only] => Ok(only.clone()),
        [] => {
            let own = paths.iter().map(|path| &**path).filter(|path| !is_toolchain_source(path));
            Err(LookupError::UnknownFile {
                name,
                similar: similar(own, &tail, source_path::file_name),
            })
        }
        _ => {
            if let [only] = Vec::from_iter(matches.iter().filter(|path| has_code(path)))[..] {
                return Ok(Arc::clone(only));
            }
            let candidates = matches.iter().take(2 * MOST_SUGGESTIONS).map(|path| path.to_string());
            Err(LookupError::AmbiguousFile { name, candidates: candidates.collect() })
        }
    }
}

pub(crate) fn unknown_function<'a>(
    modules: impl Iterator<Item = &'a Module>,
    name: &str,
) -> LookupError {
    let symbols = modules.flat_map(Module::function_symbols).filter(|symbol| !symbol.is_plt_stub());
    let similar = similar(symbols.map(|symbol| symbol.name()), name, base_name);
    LookupError::UnknownFunction { name: name.to_owned(), similar }
}

/// The candidates whose `key` is nearest to that of `typed`, if it is only a slip away.
pub(crate) fn similar<'a>(
    candidates: impl Iterator<Item = &'a str>,
    typed: &'a str,
    key: impl Fn(&'a str) -> &'a str,
) -> Vec<String> {
    let wanted = key(typed);
    let tolerance = (wanted.len() / 3).min(2);
    let near: BTreeSet<(usize, &str)> = candidates
        .filter(|candidate| key(candidate).len().abs_diff(wanted.len()) <= tolerance)
        .map(|candidate| (strsim::osa_distance(key(candidate), wanted), candidate))
        .filter(|&(distance, _)| distance <= tolerance)
        .collect();
    let nearest = near.first().map(|&(distance, _)| distance);
    let best = near.into_iter().take_while(|&(distance, _)| Some(distance) == nearest);
    best.take(MOST_SUGGESTIONS).map(|(_, candidate)| candidate.to_owned()).collect()
}
