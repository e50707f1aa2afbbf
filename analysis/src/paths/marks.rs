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
use ttd_replayer::flow::{Block, BlockExit};
use ttd_replayer::recording::{Binary, LoadedBinary, MappedBinaries};
use ttd_symbols::{FileAddress, LoadBias};
use ttd_trace_format::{Address, BlobHash};

use crate::code::pairing::Pairing;
use crate::code::program::OwnBinary;
use crate::code::statement::{Place, Statement};
use crate::runs::side::Side;
use crate::{Error, fingerprint};

pub type Key = NonZeroU64;

pub fn key_of(hash: u64) -> Key {
    Key::new(hash).unwrap_or(Key::MAX)
}

/// One of the statements of a run. Each run numbers its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(pub u32);

/// A statement, and the first of its instructions that was met.
#[derive(Clone)]
pub struct StatementSite {
    pub statement: Statement,
    pub binary: Arc<Binary>,
    pub address: FileAddress,
    pub bias: LoadBias,
    /// Of the statement's name in both runs. `None` if it is changed.
    pub key: Option<Key>,
}

impl StatementSite {
    pub fn place(&self) -> Place {
        let place = Place::of(&self.statement, &self.binary, self.address);
        Place { is_changed: self.key.is_none(), ..place }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MarkKind {
    /// A function begins. The mark belongs to its caller, and the next is its own first.
    Call,
    /// The first line of a function.
    Entry,
    Statement,
    /// More of a line that began elsewhere: after a call, or moved by the optimiser.
    Remainder,
    Taken,
    NotTaken,
    /// An indirect jump or call. Its key depends on where it went.
    Dispatch,
    Return,
    /// The function is abandoned, by `longjmp` or an exception.
    Unwind,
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

/// A point in a function's control flow, by a name that holds in both runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FlowPoint(pub u64);

#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub kind: MarkKind,
    pub site: SiteId,
    pub pc: Address,
    pub key: Option<Key>,
    /// The ways of one branch share it.
    pub node: FlowPoint,
}

/// An index into [`MarkMaker::plans`], above one bit that spares looking there for each block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PlanId(pub u32);

impl PlanId {
    pub fn index(self) -> usize {
        self.0 as usize >> 1
    }

    /// Whether it has marks, and a [`BlockMarks::function`].
    pub fn can_begin_call(self) -> bool {
        self.0 & 1 == 1
    }
}

/// What it means to run one block and to leave it in one way.
pub struct BlockMarks {
    /// Its lines, then its branch or its return.
    pub marks: Vec<Mark>,
    /// Where its binary is loaded.
    pub bias: LoadBias,
    /// Statements that it runs as often as chance dictates. They count as executed, and no more.
    pub by_chance: Vec<Mark>,
    /// What both runs call its function. `None` for a library's function that own code was inlined
    /// into, and for one that the other build lacks. Their marks count as the caller's.
    pub function: Option<Key>,
    /// Its last instruction.
    pub exit: FlowPoint,
    /// It ends by jumping back, so even the same line is then a new statement.
    pub turns_back: bool,
}

/// How a block was left.
#[derive(Clone, Copy)]
pub struct BlockOutcome {
    pub is_taken: bool,
    pub target: Address,
}

/// What all the blocks of a function have in common.
#[derive(Clone, Copy)]
struct MarkedFunction {
    entry: Option<FileAddress>,
    key: Option<Key>,
    is_alike: bool,
}

/// Makes the marks of one run.
pub struct MarkMaker<'a> {
    pairing: &'a Pairing,
    side: Side,
    pub sites: Vec<StatementSite>,
    pub plans: Vec<BlockMarks>,
    site_ids: FxHashMap<Statement, SiteId>,
    functions: FxHashMap<(BlobHash, Option<FileAddress>), MarkedFunction>,
}

impl<'a> MarkMaker<'a> {
    pub fn new(pairing: &'a Pairing, side: Side) -> Self {
        let (sites, plans, site_ids, functions) = Default::default();
        Self { pairing, side, sites, plans, site_ids, functions }
    }

    /// Whether a block calls something that calls back at random, so that nothing is compared
    /// until that returns.
    pub fn silences_callee(&self, layout: &MappedBinaries, block: &Block) -> Result<bool, Error> {
        if !matches!(block.exit, BlockExit::Call | BlockExit::IndirectCall) {
            return Ok(false);
        }
        let binary = self.pairing.program(self.side).binary_at(layout, block.start)?;
        Ok(binary.is_some_and(|(own, loaded)| own.is_left_to_chance(loaded.to_file(block.last))))
    }

    /// `None` if the block has none of the program's own code.
    pub fn plan(
        &mut self,
        layout: &MappedBinaries,
        block: &Block,
        outcome: BlockOutcome,
    ) -> Result<Option<PlanId>, Error> {
        let program = self.pairing.program(self.side);
        let Some((own, loaded)) = program.binary_at(layout, block.start)? else { return Ok(None) };
        let code = loaded.to_file(block.start)..loaded.to_file(block.end);
        let last = loaded.to_file(block.last);
        let entry = own.binary.function_around(code.start).map(|function| function.start);
        let is_entry = entry == Some(code.start);
        let statements = statements_in(own, code.clone(), block, last, is_entry);
        if statements.is_empty() {
            return Ok(None);
        }
        let function = self.function(own, entry, code.start);
        // Where the builds' code differs, a line is the finest thing that both have.
        let node_at = |address: FileAddress, line: Option<Key>, is_exit: bool| {
            let offset = address.0.wrapping_sub(function.entry.unwrap_or_default().0);
            let detail = function.is_alike.then_some(offset);
            FlowPoint(fingerprint((function.key, detail, line, is_exit)))
        };
        let (mut marks, mut by_chance) = (Vec::new(), Vec::new());
        for (index, (statement, address, kind)) in statements.into_iter().enumerate() {
            let kind = if is_entry && index == 0 { MarkKind::Entry } else { kind };
            let site = self.site(own, statement, address, loaded.bias);
            let line = self.sites[site.0 as usize].key;
            let key = line.filter(|_| function.is_alike || kind.begins_statement());
            let (pc, node) = (loaded.to_runtime(address), node_at(address, line, false));
            let list = if own.is_left_to_chance(address) { &mut by_chance } else { &mut marks };
            list.push(Mark { kind, site, pc, key, node });
        }
        let line = marks.last().and_then(|mark| self.sites[mark.site.0 as usize].key);
        let exit = node_at(last, line, true);
        let owns_exit = !own.is_left_to_chance(last)
            && own
                .lines()
                .is_none_or(|table| table.row_at(last).is_some_and(|it| own.owns_row(it)));
        let kind = match block.exit {
            BlockExit::Return => function.key.map(|_| MarkKind::Return),
            _ if !owns_exit => None,
            BlockExit::Conditional if outcome.is_taken => Some(MarkKind::Taken),
            BlockExit::Conditional => Some(MarkKind::NotTaken),
            BlockExit::IndirectJump | BlockExit::IndirectCall => Some(MarkKind::Dispatch),
            _ => None,
        };
        if let Some((kind, &Mark { site, .. })) = kind.zip(marks.last()) {
            let destination = match kind {
                MarkKind::Dispatch => self.destination(layout, outcome.target)?,
                _ => 0,
            };
            let line = line.filter(|_| function.is_alike && kind.is_branch());
            let key = line.map(|line| key_of(fingerprint((line, kind, destination))));
            marks.push(Mark { kind, site, pc: block.last, key, node: exit });
        }
        let jumps = outcome.is_taken || block.exit == BlockExit::Jump && function.is_alike;
        let turns_back = owns_exit && jumps && outcome.target <= block.last;
        let id =
            (self.plans.len() as u32) << 1 | u32::from(function.key.is_some() && !marks.is_empty());
        self.plans.push(BlockMarks {
            marks,
            bias: loaded.bias,
            by_chance,
            function: function.key,
            exit,
            turns_back,
        });
        Ok(Some(PlanId(id)))
    }

    fn function(
        &mut self,
        own: &OwnBinary,
        entry: Option<FileAddress>,
        within: FileAddress,
    ) -> MarkedFunction {
        let (pairing, side, binary) = (self.pairing, self.side, own.binary.hash());
        *self.functions.entry((binary, entry)).or_insert_with(|| {
            let entry_of_own = entry.filter(|&entry| own.is_own_function(entry));
            let key =
                entry_of_own.and_then(|entry| pairing.identity(side, binary, entry)).map(key_of);
            let is_alike = pairing.is_compiled_alike(side, binary, entry.unwrap_or(within));
            MarkedFunction { entry, key, is_alike }
        })
    }

    fn site(
        &mut self,
        own: &OwnBinary,
        statement: Statement,
        address: FileAddress,
        bias: LoadBias,
    ) -> SiteId {
        *self.site_ids.entry(statement).or_insert_with_key(|statement| {
            let name = self.pairing.common_name(self.side, own.binary.hash(), statement);
            let key = name.map(|name| key_of(fingerprint(name)));
            let (statement, binary) = (statement.clone(), own.binary.clone());
            self.sites.push(StatementSite { statement, binary, address, bias, key });
            SiteId(self.sites.len() as u32 - 1)
        })
    }

    /// A number for where an indirect branch went, which is the same for the same code in both
    /// runs. It is 0 where that cannot be promised.
    fn destination(&self, layout: &MappedBinaries, target: Address) -> Result<u64, Error> {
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
        let branch = (!matches!(block.exit, BlockExit::Onward | BlockExit::Event)).then_some(last);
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
