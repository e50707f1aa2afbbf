//! Searches for the calls of a framework's functions, at whose entries the arguments are in registers.

use ttd_symbols::{CodePoint, Program, Symbol};

use crate::session::error::Result;
use crate::session::{Breakpoint, Direction, Session};
use crate::worker::search::SearchTarget;

/// The functions whose names end in one of these. A part or a copy that a C++ compiler has split
/// off takes other arguments, and is left out. So is code that another function shares, as empty
/// ones do.
pub fn entries(program: &Program, names: &[&str]) -> Vec<CodePoint> {
    let is_named = |symbol: &Symbol, name: &str| {
        let last = name.rsplit("::").next().unwrap_or(name);
        symbol.linkage_name().contains(last) && {
            let path = symbol.name().trim_end_matches("[abi:cxx11]").strip_suffix(name);
            path.is_some_and(|path| path.is_empty() || path.ends_with("::"))
        }
    };
    let is_wanted = |symbol: &&Symbol| {
        let linkage = symbol.linkage_name();
        names.iter().any(|name| is_named(symbol, name))
            && !(linkage.starts_with("_Z") && linkage.contains('.'))
    };
    let entries = program.modules().iter().flat_map(|loaded| {
        let all = loaded.module.function_symbols();
        let is_shared = |symbol: &Symbol| {
            let mut aliases = all.iter().filter(|it| it.address == symbol.address && it.size != 0);
            aliases.any(|alias| !names.iter().any(|name| is_named(alias, name)))
        };
        let symbols = all.iter().filter(is_wanted).filter(move |symbol| !is_shared(symbol));
        symbols.map(|symbol| loaded.bias.to_runtime(symbol.address).into())
    });
    entries.collect()
}

impl Session {
    pub(super) fn has_function(&self, names: &[&str]) -> Result<bool> {
        Ok(!self.replay.image_index.sites(|program| Ok(entries(program, names)))?.is_empty())
    }

    /// The calls at which `condition`, an expression in C, holds.
    pub(super) fn calls_of(&self, names: &[&str], condition: Option<&str>) -> Result<SearchTarget> {
        let sites = self.replay.image_index.sites(|program| Ok(entries(program, names)))?;
        let probes = Breakpoint::on(&sites, condition)?.probes;
        Ok(SearchTarget { probes, ..SearchTarget::default() })
    }

    /// Replays nothing if the program lacks the functions.
    pub(super) fn go_to_first(&mut self, calls: &SearchTarget) -> Result<bool> {
        if calls.probes.is_empty() {
            return Ok(false);
        }
        self.go_to(self.start(), None)?;
        self.go_on_to(calls)
    }

    pub(super) fn go_on_to(&mut self, calls: &SearchTarget) -> Result<bool> {
        let hit = self.nearest(calls, self.position(), Direction::Forward)?;
        hit.map_or(Ok(false), |(hit, finder)| self.go_to(hit.position, finder).map(|()| true))
    }

    pub(super) fn register(&self, number: usize) -> Result<u64> {
        Ok(self.view()?.registers().general[number])
    }
}
