//! WHERE: a place in the code, and the probes that stand for it in every binary that the image
//! ever loaded, for as long as each was loaded.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use rustc_hash::FxHashSet;
use ttd_symbols::{
    Bytecode, CodePoint, Folded, LinePoints, LookupError, Program, SourceFrame, SourceLocation,
    name_matches,
};
use ttd_trace_format::Address;

use super::error::{Result, SessionError};
use super::image_index::{ImageIndex, PlacedBinary};
use super::{Breakpoint, Session};
use crate::worker::search::Probe;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Where {
    /// The file is any unambiguous tail of its path.
    Line {
        file: String,
        line: u32,
    },
    Function(String),
    Address(Address),
}

impl FromStr for Where {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let text = text.trim();
        if let Some(address) = text.strip_prefix('*') {
            let digits = address.strip_prefix("0x").or(address.strip_prefix("0X"));
            let address = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
            let bad = || format!("`{text}` is not an address; one looks like *0x401136");
            return address.map(|address| Self::Address(Address(address))).ok_or_else(bad);
        }
        let is_number = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit());
        match text.rsplit_once(':').filter(|(file, line)| !file.ends_with(':') && is_number(line)) {
            Some((file, line)) => match line.parse() {
                Ok(line @ 1..) if !file.is_empty() => Ok(Self::Line { file: file.into(), line }),
                _ => Err(format!("`{text}` is not a line; one looks like main.c:12")),
            },
            None if is_number(text) => {
                Err(format!("`{text}` is not a place; give FILE:LINE, FUNCTION or *0xADDRESS"))
            }
            None => Ok(Self::Function(text.into())),
        }
    }
}

impl fmt::Display for Where {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line { file, line } => write!(f, "{file}:{line}"),
            Self::Function(name) => f.write_str(name),
            Self::Address(address) => write!(f, "*{address}"),
        }
    }
}

/// One address in one binary.
#[derive(Clone)]
pub(crate) struct PlacedPoint<'a> {
    /// The binaries that were loaded beside it, in which its expressions are compiled.
    pub program: &'a Program,
    pub point: CodePoint,
    /// The line that was asked for. In optimised code several may share an address.
    line: Option<SourceLocation>,
    /// The function that was asked for, where others share its code.
    folded_function: Option<String>,
    /// `None` for code of no file.
    placed: Option<&'a PlacedBinary>,
}

impl PlacedPoint<'_> {
    /// Another point of the same function.
    pub fn moved_to(&self, point: CodePoint) -> Self {
        Self { point, ..self.clone() }
    }

    /// Its function and line.
    pub fn source(&self) -> SourceFrame {
        let mut frames = self.program.frames_at(self.point.address).into_iter();
        let frame = frames.nth(self.point.inline_depth).unwrap_or_default();
        let is_other =
            |asked: &&String| frame.function.as_ref().is_none_or(|it| !name_matches(it, asked));
        let function = self.folded_function.as_ref().filter(is_other).cloned().or(frame.function);
        SourceFrame { function, location: self.line.clone().or(frame.location), ..frame }
    }

    /// One for each time that its binary was loaded.
    pub fn probes(&self, condition: Option<&str>) -> Result<Vec<Probe>> {
        let compile = |text| {
            self.program
                .compile_condition(self.point, text)
                .map_err(SessionError::in_expression(text))
        };
        let is_called = self.folded_function.as_ref();
        let is_called =
            is_called.and_then(|name| self.program.compile_call_test(self.point.address, name));
        let condition =
            is_called.into_iter().chain(condition.map(compile).transpose()?).reduce(Bytecode::and);
        let probe = Probe { condition, ..Probe::at(self.point.address) };
        let Some(placed) = self.placed else { return Ok(vec![probe]) };
        Ok(placed
            .stays
            .iter()
            .map(|stay| Probe { during: stay.clone(), ..probe.clone() })
            .collect())
    }
}

impl ImageIndex {
    /// The sites that `find` gives among the binaries that were loaded at any one time.
    pub(crate) fn sites(
        &self,
        find: impl Fn(&Program) -> std::result::Result<Vec<CodePoint>, LookupError>,
    ) -> Result<Vec<PlacedPoint<'_>>> {
        let (mut sites, mut seen, mut trouble) = (Vec::new(), FxHashSet::default(), None);
        for tick in self.fullest_ticks() {
            let program = self.program_at(tick);
            for point in find(program).map_err(|error| trouble = Some(error)).unwrap_or_default() {
                let placed = self.placed_binary_at(tick, point.address);
                if seen.insert((point.address, placed.map(std::ptr::from_ref))) {
                    sites.push(PlacedPoint {
                        program,
                        point,
                        line: None,
                        folded_function: None,
                        placed,
                    });
                }
            }
        }
        match trouble.filter(|_| sites.is_empty()) {
            Some(error) => Err(error.into()),
            None => Ok(sites),
        }
    }

    pub(crate) fn sites_of(&self, place: &Where) -> Result<Vec<PlacedPoint<'_>>> {
        let found_line = RefCell::new(None);
        let mut sites = self.sites(|program| match place {
            Where::Line { file, line } => {
                let LinePoints { file, line, points } = program.find_line(file, *line)?;
                found_line.replace(Some(SourceLocation { file, line, column: 0 }));
                Ok(points)
            }
            Where::Function(name) => {
                Ok(program.find_function(name)?.iter().map(|found| found.after_prologue).collect())
            }
            Where::Address(address) => Ok(vec![(*address).into()]),
        })?;
        sites.iter_mut().for_each(|site| site.line = found_line.borrow().clone());
        if let Where::Function(name) = place {
            for site in sites.iter_mut().filter(|site| !site.source().inlined) {
                site.folded_function =
                    site.program.folded_at(site.point.address).map(|_| name.clone());
            }
        }
        if let Where::Address(_) = place
            && sites.iter().any(|site| site.placed.is_some())
        {
            sites.retain(|site| site.placed.is_some());
        }
        Ok(sites)
    }
}

impl Session {
    /// A breakpoint that counts only where `condition`, if given, holds.
    pub fn breakpoint(&self, place: &Where, condition: Option<&str>) -> Result<Breakpoint> {
        Breakpoint::on(&self.replay.image_index.sites_of(place)?, condition)
    }

    /// Each address that a place stands for, with its function and line.
    pub fn resolve(&self, place: &Where) -> Result<Vec<(Address, SourceFrame)>> {
        let sites = self.replay.image_index.sites_of(place)?.into_iter();
        Ok(sites.map(|site| (site.point.address, site.source())).collect())
    }

    /// The functions that share their code with a place, and so can be mistaken for it.
    pub fn folded_at(&self, place: &Where) -> Result<BTreeSet<Folded>> {
        let sites = self.replay.image_index.sites_of(place)?.into_iter();
        Ok(sites.filter_map(|site| site.program.folded_at(site.point.address)).collect())
    }
}

impl Breakpoint {
    pub(super) fn on(sites: &[PlacedPoint<'_>], condition: Option<&str>) -> Result<Self> {
        let mut breakpoint = Self { probes: Vec::new(), inline_depths: Vec::new() };
        for site in sites {
            breakpoint.probes.extend(site.probes(condition)?);
            breakpoint.inline_depths.resize(breakpoint.probes.len(), site.point.inline_depth);
        }
        Ok(breakpoint)
    }
}
