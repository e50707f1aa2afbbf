//! What a block of machine code means to a comparison, worked out once for each block.
//!
//! A block of the program's own code makes *marks*: one for each line that it passes through, and
//! one for the branch that ends it. Other code makes none, so nothing inside a library can differ.
//! Two runs took the same path if their marks have the same keys. A mark with no key is *silent*:
//! it counts as executed but is not compared, because the other run could not be expected to match.

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use ttd_replayer::flow::{Block, Exit};
use ttd_replayer::recording::{Binary, Layout, LoadedBinary};
use ttd_symbols::FileAddress;
use ttd_trace_format::Address;

use crate::pairing::Pairing;
use crate::program::OwnBinary;
use crate::statement::{Place, Side, Statement};
use crate::{Error, fingerprint};

pub type Key = NonZeroU64;

pub fn key_of(hash: u64) -> Key {
    Key::new(hash).unwrap_or(Key::MAX)
}

/// An index into [`Marker::sites`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SiteId(pub u32);

/// A statement, and the first of its instructions that was met.
#[derive(Clone)]
pub struct Site {
    pub statement: Statement,
    pub binary: Arc<Binary>,
    pub address: FileAddress,
    /// Of the statement's name in both runs. `None` if it is changed.
    key: Option<Key>,
}

impl Site {
    pub fn place(&self) -> Place {
        let place = Place::of(&self.statement, &self.binary, self.address);
        Place { is_changed: self.key.is_none(), ..place }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkKind {
    /// The first line of a function.
    Entry,
    Statement,
    /// More of a line that began elsewhere: after a call, or moved by the optimiser.
    Remainder,
    Taken,
    NotTaken,
    /// An indirect jump or call. Its key depends on where it went.
    Dispatch,
    /// A fatal signal that the program brought on itself.
    Crash,
}

impl MarkKind {
    pub fn begins_statement(self) -> bool {
        matches!(self, Self::Entry | Self::Statement)
    }

    pub fn is_branch(self) -> bool {
        matches!(self, Self::Taken | Self::NotTaken | Self::Dispatch)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub kind: MarkKind,
    pub site: SiteId,
    pub pc: Address,
    pub key: Option<Key>,
}

#[derive(Clone, Default)]
pub struct Plan {
    /// Indexes into [`Marker::marks`].
    pub lines: Range<u32>,
    /// The index of the block's `Dispatch`, or of its `NotTaken` with `Taken` after it.
    pub branch: Option<u32>,
    /// It calls something that calls back at random, so marks are silent until that returns.
    pub silences_callee: bool,
}

/// Makes the marks of one run.
pub struct Marker<'a> {
    pairing: &'a Pairing,
    side: Side,
    pub sites: Vec<Site>,
    pub marks: Vec<Mark>,
    site_ids: FxHashMap<Statement, SiteId>,
}

impl<'a> Marker<'a> {
    pub fn new(pairing: &'a Pairing, side: Side) -> Self {
        let (sites, marks, site_ids) = Default::default();
        Self { pairing, side, sites, marks, site_ids }
    }

    pub fn plan(&mut self, layout: &Layout, block: &Block) -> Result<Plan, Error> {
        let program = self.pairing.program(self.side);
        let Some((own, loaded)) = program.binary_at(layout, block.start)? else {
            return Ok(Plan::default());
        };
        let code = loaded.to_file(block.start)..loaded.to_file(block.end);
        let last = loaded.to_file(block.last);
        let is_alike = self.pairing.is_compiled_alike(self.side, own.binary.hash(), code.start);
        let is_entry =
            own.binary.function_around(code.start).is_some_and(|it| it.start == code.start);
        let first = self.marks.len() as u32;
        let mut last_mark = None;
        for (statement, address, mut kind) in statements_in(own, code, block, last, is_entry) {
            if is_entry && self.marks.len() as u32 == first {
                kind = MarkKind::Entry;
            }
            let site = self.site(own, statement, address);
            let is_compared =
                (is_alike || kind.begins_statement()) && !own.is_left_to_chance(address);
            let key = self.sites[site.0 as usize].key.filter(|_| is_compared);
            let mark = Mark { kind, site, pc: loaded.to_runtime(address), key };
            self.marks.push(mark);
            last_mark = Some(mark);
        }
        let lines = first..self.marks.len() as u32;
        let owns_branch = match own.lines() {
            Some(table) => table.row_at(last).is_some_and(|row| own.owns_row(row)),
            None => true,
        };
        let kinds: &[MarkKind] = match block.exit {
            Exit::Conditional => &[MarkKind::NotTaken, MarkKind::Taken],
            Exit::IndirectJump | Exit::IndirectCall => &[MarkKind::Dispatch],
            _ => &[],
        };
        let branch = last_mark.filter(|_| owns_branch && !kinds.is_empty()).map(|line| {
            self.marks.extend(kinds.iter().map(|&kind| {
                let key = line.key.filter(|_| is_alike);
                let key = key.map(|key| key_of(fingerprint((key, kind as u8))));
                Mark { kind, pc: block.last, key, ..line }
            }));
            lines.end
        });
        let is_call = matches!(block.exit, Exit::Call | Exit::IndirectCall);
        Ok(Plan { lines, branch, silences_callee: is_call && own.is_left_to_chance(last) })
    }

    fn site(&mut self, own: &OwnBinary, statement: Statement, address: FileAddress) -> SiteId {
        *self.site_ids.entry(statement).or_insert_with_key(|statement| {
            let name = self.pairing.common_name(self.side, own.binary.hash(), statement);
            let key = name.map(|name| key_of(fingerprint(name)));
            let (statement, binary) = (statement.clone(), own.binary.clone());
            self.sites.push(Site { statement, binary, address, key });
            SiteId(self.sites.len() as u32 - 1)
        })
    }

    /// A number for where an indirect branch went, which is the same for the same code in both
    /// runs. It is 0 where that cannot be promised.
    pub fn destination(&self, layout: &Layout, target: Address) -> Result<u64, Error> {
        let Some(loaded) = layout.binary_at(target)? else { return Ok(0) };
        let (hash, address) = (loaded.binary.hash(), loaded.to_file(target));
        Ok(if self.pairing.is_shared(hash) {
            fingerprint(address)
        } else if self.pairing.program(self.side).find(hash).is_some() {
            let function = loaded.binary.function_around(address);
            let is_alike = self.pairing.is_compiled_alike(self.side, hash, address);
            function.filter(|_| is_alike).map_or(0, |function| address.0 - function.start.0)
        } else {
            public_name(&loaded, address).map_or(0, fingerprint)
        })
    }
}

/// The variants of `memcpy` that libc chooses between have private names, or none.
fn public_name(loaded: &LoadedBinary, address: FileAddress) -> Option<&str> {
    let symbol = loaded.binary.portable_module()?.symbol_at(address)?;
    Some(symbol.name()).filter(|name| symbol.address == address && !name.starts_with("__"))
}

/// The program's own statements that a block runs, in order. A block that an event cuts in two
/// gives the same ones, apart from a `Remainder` that repeats the statement before it.
fn statements_in(
    own: &OwnBinary,
    code: Range<FileAddress>,
    block: &Block,
    last: FileAddress,
    is_entry: bool,
) -> Vec<(Statement, FileAddress, MarkKind)> {
    let Some(table) = own.lines() else {
        let entry = is_entry.then_some(code.start);
        let branch = (!matches!(block.exit, Exit::Onward | Exit::Event)).then_some(last);
        let addresses = entry.into_iter().chain(branch).filter(|&at| own.owns_function_at(at));
        let statement = |address| Statement::Code { binary: own.binary.hash(), address };
        return addresses.map(|at| (statement(at), at, MarkKind::Statement)).collect();
    };
    let rows = table.rows_in(code.clone()).iter().filter(|row| own.owns_row(row));
    let statements = rows.map(|row| {
        let statement = Statement::Line { file: table.path(row.file).clone(), line: row.line };
        let begins = row.is_stmt && row.start >= code.start;
        let kind = if begins { MarkKind::Statement } else { MarkKind::Remainder };
        (statement, row.start.max(code.start), kind)
    });
    let mut statements: Vec<_> = statements.collect();
    statements.dedup_by(|later, earlier| {
        later.0 == earlier.0 && (later.2 == MarkKind::Remainder || earlier.2 == later.2)
    });
    statements
}
