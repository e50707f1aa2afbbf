//! A process's modules at their load addresses: [`Module`]'s questions in runtime addresses.
//!
//! A program is only a list. All caches are in the modules, so make a new one whenever a library
//! is loaded or unloaded.

use std::ops::Range;
use std::sync::Arc;

use gimli::constants as dw;

use crate::sites::{choose_file, unknown_function};
use crate::unwind::call_frames::UnwindRules;
use crate::{
    Address, FileAddress, FunctionSite, LoadBias, LookupError, Module, SourceFrame, SourceLocation,
    Symbol, is_toolchain_source,
};

#[derive(Debug, Clone)]
pub struct LoadedModule {
    /// What to call it in messages, such as its path.
    pub name: Arc<str>,
    pub module: Arc<Module>,
    pub bias: LoadBias,
}

#[derive(Debug, Clone, Default)]
pub struct Program {
    /// The executable comes first, since its names hide those of libraries.
    modules: Vec<LoadedModule>,
}

/// A place in the code, as the setting in which an expression's names are looked up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct CodePoint {
    pub address: Address,
    /// Which of the frames at the address is meant: 0 is the innermost inlined one.
    pub inline_depth: usize,
    /// An address in a function that has just returned here. It gives `$return` its meaning.
    pub returned_from: Option<Address>,
}

impl From<Address> for CodePoint {
    fn from(address: Address) -> CodePoint {
        CodePoint { address, inline_depth: 0, returned_from: None }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LinePoints {
    pub file: Arc<str>,
    /// The line asked for or, if that has no code, the next that has.
    pub line: u32,
    pub points: Vec<CodePoint>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FunctionPoints {
    pub name: String,
    pub entry: CodePoint,
    /// Where a breakpoint goes.
    pub after_prologue: CodePoint,
    pub inlined: bool,
}

/// The stretch of code around an address that belongs to one line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LineSpan {
    pub location: SourceLocation,
    pub code: Range<Address>,
    /// Whether the address asked about begins a statement, so that a step may end on it.
    pub begins_statement: bool,
}

/// An address at which a step may end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StepTarget {
    pub address: Address,
    pub location: SourceLocation,
    /// The number of inlined calls around it.
    pub inlined_calls: usize,
}

impl Program {
    pub fn new(mut modules: Vec<LoadedModule>) -> Program {
        modules.sort_by_cached_key(|loaded| !loaded.module.is_executable());
        Program { modules }
    }

    pub fn modules(&self) -> &[LoadedModule] {
        &self.modules
    }

    pub fn module_at(&self, address: Address) -> Option<(&LoadedModule, FileAddress)> {
        let mut candidates =
            self.modules.iter().map(|loaded| (loaded, loaded.bias.to_file(address)));
        candidates.find(|(loaded, address)| loaded.module.loads(*address))
    }

    pub(crate) fn unwind_rules(&self, address: Address) -> Option<UnwindRules> {
        let (loaded, address) = self.module_at(address)?;
        loaded.module.unwind_rules(address, loaded.bias)
    }

    /// The function's or variable's symbol that covers an address, and the offset into it.
    pub fn symbol_at(&self, address: Address) -> Option<(&Symbol, u64)> {
        let (LoadedModule { module, .. }, address) = self.module_at(address)?;
        let symbol = module.symbol_at(address).or_else(|| module.data_symbol_at(address))?;
        Some((symbol, address.0 - symbol.address.0))
    }

    pub fn location_at(&self, address: Address) -> Option<SourceLocation> {
        let (loaded, address) = self.module_at(address)?;
        loaded.module.location_at(address)
    }

    /// The functions that an address is in, innermost first. Never empty.
    pub fn frames_at(&self, address: Address) -> Vec<SourceFrame> {
        match self.module_at(address) {
            Some((loaded, address)) => loaded.module.frames_at(address),
            None => vec![SourceFrame::default()],
        }
    }

    /// The code of each function that [`Program::frames_at`] names, in the same order: for an
    /// inlined call, what `finish` has to leave. A real function's first range starts at its entry.
    pub fn frame_code_at(&self, address: Address) -> Vec<Vec<Range<Address>>> {
        let Some((loaded, address)) = self.module_at(address) else { return Vec::new() };
        let place = |range: &Range<FileAddress>| {
            loaded.bias.to_runtime(range.start)..loaded.bias.to_runtime(range.end)
        };
        let mut frames = loaded.module.inlined_code_at(address);
        frames.extend(loaded.module.function_at(address).map(|function| function.ranges));
        frames.iter().map(|ranges| ranges.iter().map(place).collect()).collect()
    }

    /// Whether the debug info shows that the function around an address is optimised.
    pub fn is_optimised(&self, address: Address) -> bool {
        self.module_at(address).and_then(|(it, address)| it.module.is_optimised(address))
            == Some(true)
    }

    /// Where a `step` into the function that starts at `entry` should stop.
    pub fn after_prologue(&self, entry: Address) -> Address {
        let Some((loaded, address)) = self.module_at(entry) else { return entry };
        loaded.bias.to_runtime(loaded.module.after_prologue(address))
    }

    pub fn line_at(&self, address: Address) -> Option<LineSpan> {
        let (loaded, address) = self.module_at(address)?;
        let info = loaded.module.debug_info();
        let (code, begins_statement) =
            info.lines(info.unit_at(address.0)?).line_around(address.0)?;
        let [start, end] = [code.start, code.end].map(|at| loaded.bias.to_runtime(FileAddress(at)));
        Some(LineSpan {
            location: loaded.module.location_at(address)?,
            code: start..end,
            begins_statement,
        })
    }

    /// Every statement of the real function around an address, those of inlined calls included.
    pub fn statements_of_function(&self, address: Address) -> Vec<StepTarget> {
        let Some((LoadedModule { module, bias, .. }, address)) = self.module_at(address) else {
            return Vec::new();
        };
        let info = module.debug_info();
        let Some((unit, function)) = info.unit_at(address.0).zip(module.function_at(address))
        else {
            return Vec::new();
        };
        let rows = function.ranges.iter().flat_map(|range| {
            info.lines(unit)
                .rows_from(range.start.0)
                .iter()
                .take_while(|row| row.start < range.end.0)
        });
        let mut starts: Vec<_> =
            rows.filter(|row| row.is_stmt).map(|row| FileAddress(row.start)).collect();
        starts.dedup();
        let statement = |start| {
            Some(StepTarget {
                address: bias.to_runtime(start),
                location: module.location_at(start)?,
                inlined_calls: module.functions_at(start).len().saturating_sub(1),
            })
        };
        starts.into_iter().filter_map(statement).collect()
    }

    /// Where to stop for a line of the file whose path ends in `file`, in every module.
    pub fn find_line(&self, file: &str, line: u32) -> Result<LinePoints, LookupError> {
        let mut modules: Vec<_> =
            self.modules.iter().filter(|loaded| !loaded.module.is_costly()).collect();
        let choose = |modules: &[&LoadedModule]| {
            let mut paths: Vec<_> =
                modules.iter().flat_map(|loaded| loaded.module.source_paths()).collect();
            paths.sort();
            paths.dedup();
            let has_code = |path: &Arc<str>| {
                let mut sites =
                    modules.iter().filter_map(|it| it.module.sites_from_line(path, line));
                sites.any(|sites| sites.line == line)
            };
            choose_file(&paths, file, has_code)
        };
        let path = match choose(&modules) {
            Ok(path) => path,
            Err(_) => {
                // The executable comes first, and its cause speaks for them all.
                let causes = modules.iter().map(|loaded| loaded.module.missing_lines());
                let cause = causes.reduce(|first, next| next.and(first)).flatten();
                modules = self.modules.iter().collect();
                choose(&modules).map_err(|error| cause.map_or(error, LookupError::NoLineInfo))?
            }
        };
        let found: Vec<_> = modules
            .iter()
            .filter_map(|loaded| Some((loaded, loaded.module.sites_from_line(&path, line)?)))
            .collect();
        let nearest = found.iter().map(|(_, sites)| sites.line).min();
        let line = nearest.ok_or_else(|| LookupError::NoCode { file: path.to_string(), line })?;
        let mut points = Vec::new();
        for (loaded, sites) in found.iter().filter(|(_, sites)| sites.line == line) {
            points.extend(sites.addresses.iter().map(|&at| loaded.point_of_line(at, &path, line)));
        }
        Ok(LinePoints { file: path, line, points })
    }

    /// Every function and inlined copy whose name ends in `name`. The program's own functions hide
    /// the toolchain's, and among those an exported function of exactly that name hides the rest.
    pub fn find_function(&self, name: &str) -> Result<Vec<FunctionPoints>, LookupError> {
        let exact = name.trim_start_matches("::");
        let mut ranked = Vec::new();
        for loaded in &self.modules {
            let module = &loaded.module;
            let mut symbols = module.function_symbols().iter();
            let exported =
                symbols.find(|symbol| symbol.is_global && symbol.linkage_name() == exact);
            let sites = match exported {
                // The symbol is only a resolver that picks an implementation. Calls pass by a stub.
                Some(symbol) if symbol.is_indirect => {
                    for caller in &self.modules {
                        let stubs = caller.module.function_sites_by_symbol(&format!("{exact}@plt"));
                        ranked.extend(stubs.into_iter().map(|stub| (1, caller.points(stub))));
                    }
                    continue;
                }
                _ if module.is_costly() => module.function_sites_by_symbol(name),
                _ => module.function_sites(name),
            };
            for site in sites {
                let is_exported = exported.is_some_and(|symbol| symbol.address == site.entry);
                let rank = if loaded.is_own(&site) { 0 } else { 2 - u8::from(is_exported) };
                ranked.push((rank, loaded.points(site)));
            }
        }
        let Some(best) = ranked.iter().map(|(rank, _)| *rank).min() else {
            return Err(unknown_function(self.modules.iter().map(|loaded| &*loaded.module), name));
        };
        ranked.retain(|(rank, _)| *rank == best);
        ranked.dedup_by_key(|(_, points)| points.entry);
        Ok(ranked.into_iter().map(|(_, points)| points).collect())
    }
}

impl LoadedModule {
    /// The frame of a site's own function: other calls may have been inlined at its very start.
    fn depth_of(&self, site: &FunctionSite, address: FileAddress) -> usize {
        let frames = self.module.frames_at(address);
        let named =
            |frame: &SourceFrame| site.inlined && frame.function.as_ref() == Some(&site.name);
        frames.iter().position(named).unwrap_or(frames.len() - 1)
    }

    fn is_own(&self, site: &FunctionSite) -> bool {
        let frame = self.module.frames_at(site.entry).swap_remove(self.depth_of(site, site.entry));
        frame.location.map_or(site.inlined && self.module.is_executable(), |at| {
            !is_toolchain_source(&at.file)
        })
    }

    fn points(&self, site: FunctionSite) -> FunctionPoints {
        let [entry, after_prologue] = [site.entry, site.after_prologue].map(|address| CodePoint {
            inline_depth: self.depth_of(&site, address),
            ..self.bias.to_runtime(address).into()
        });
        FunctionPoints { name: site.name, entry, after_prologue, inlined: site.inlined }
    }

    /// The frame of the function that the line was written in: the last to start before it.
    fn point_of_line(&self, address: FileAddress, path: &Arc<str>, line: u32) -> CodePoint {
        let info = self.module.debug_info();
        let functions = self.module.functions_at(address);
        let starts = functions.iter().rev().enumerate().filter_map(|(depth, &id)| {
            let function = info.die(id)?;
            let start = function.inherited(dw::DW_AT_decl_line)?.unsigned(dw::DW_AT_decl_line)?;
            let distance = u64::from(line).checked_sub(start)?;
            (function.declared_file()? == *path).then_some((distance, depth))
        });
        let inline_depth = starts.min().map_or(0, |(_, depth)| depth);
        CodePoint { inline_depth, ..self.bias.to_runtime(address).into() }
    }
}
