//! What one run executed, and how often: its statements, and the ways that its branches went.

use rustc_hash::FxHashMap;
use ttd_symbols::FileAddress;
use ttd_trace_format::{Address, Position};

use crate::Error;
use crate::code::pairing::Pairing;
use crate::code::statement::Statement;
use crate::paths::marks::{MarkKind, SiteId, StatementSite};
use crate::paths::own_path::{OwnPath, TokenMeanings, TokenUsage, Use};
use crate::runs::progress::Progress;
use crate::runs::scope::RunScope;
use crate::runs::side::Side;

#[derive(Default)]
pub struct ExecutionCounts {
    /// In the order in which they first ran.
    pub executed: Vec<StatementSite>,
    /// For each of those, how often it began, and where it first and last did.
    pub hits: Vec<u64>,
    pub first: Vec<Position>,
    pub last: Vec<Position>,
    /// How often it began at its busiest instruction. Code that comes back to a line, as after an `if`, adds nothing.
    pub turns: Vec<u64>,
    /// In the order in which they were first taken.
    pub branches: Vec<CoveredDirection>,
    /// Equal for two runs that made the same marks, in whatever order.
    pub(crate) tally: u64,
}

/// One way of one conditional branch.
pub struct CoveredDirection {
    /// An index into [`ExecutionCounts::executed`].
    pub site: usize,
    pub pc: Address,
    pub address: FileAddress,
    pub taken: bool,
    pub count: u64,
    pub first: Position,
    pub last: Position,
}

impl ExecutionCounts {
    pub fn of(
        scope: &RunScope,
        pairing: &Pairing,
        side: Side,
        progress: &Progress,
    ) -> Result<Self, Error> {
        Ok(OwnPath::trace(scope, pairing, side, false, progress)?.1)
    }

    pub(crate) fn from_usage(token_meanings: &TokenMeanings, usage: &TokenUsage) -> Self {
        let TokenMeanings { sites, plans, token_table } = token_meanings;
        let mut execution_counts = Self::default();
        let mut indexes: FxHashMap<SiteId, usize> = FxHashMap::default();
        let mut directions: FxHashMap<(SiteId, Address, bool), usize> = FxHashMap::default();
        let (mut branches, mut starts) =
            (Vec::new(), FxHashMap::<(usize, Address), u64>::default());
        for &(id, image, tick) in &usage.debuts {
            let (token, Use { count, last }) =
                (token_table.tokens[id.0 as usize], usage.uses[id.0 as usize]);
            let atoms = &token_table.atoms[token.first as usize..token.end as usize];
            let keys = atoms.iter().filter_map(|atom| atom.mark.key);
            let sum = keys.fold(0u64, |sum, key| sum.wrapping_add(key.get()));
            execution_counts.tally = execution_counts.tally.wrapping_add(sum.wrapping_mul(count));
            let Some(plan) = token_table.plans[id.0 as usize] else { continue };
            let plan = &plans[plan.index()];
            for mark in plan.marks.iter().chain(&plan.by_chance) {
                let (pc, taken) = (mark.pc, mark.kind == MarkKind::Taken);
                let (first, last) =
                    (Position { image, tick, pc }, Position { image: last.0, tick: last.1, pc });
                if mark.kind.begins_statement() {
                    let index = *indexes.entry(mark.site).or_insert_with(|| {
                        execution_counts.executed.push(sites[mark.site.0 as usize].clone());
                        execution_counts.hits.push(0);
                        execution_counts.first.push(first);
                        execution_counts.last.push(last);
                        execution_counts.executed.len() - 1
                    });
                    execution_counts.last[index] = execution_counts.last[index].max(last);
                } else if taken || mark.kind == MarkKind::NotTaken {
                    let index = *directions.entry((mark.site, pc, taken)).or_insert_with(|| {
                        let address = plan.bias.to_file(pc);
                        let way =
                            CoveredDirection { site: 0, pc, address, taken, count: 0, first, last };
                        branches.push((mark.site, way));
                        branches.len() - 1
                    });
                    let way = &mut branches[index].1;
                    (way.count, way.last) = (way.count + count, way.last.max(last));
                }
            }
            for atom in atoms.iter().filter(|atom| atom.is_row) {
                execution_counts.hits[indexes[&atom.mark.site]] += count;
                *starts.entry((indexes[&atom.mark.site], atom.mark.pc)).or_default() += count;
            }
        }
        // What ran only by chance has no rows.
        execution_counts.hits.iter_mut().for_each(|hits| *hits = (*hits).max(1));
        execution_counts.turns = vec![1; execution_counts.hits.len()];
        for ((index, _), count) in starts {
            execution_counts.turns[index] = execution_counts.turns[index].max(count);
        }
        let placed = |(site, way)| Some(CoveredDirection { site: *indexes.get(&site)?, ..way });
        execution_counts.branches = branches.into_iter().filter_map(placed).collect();
        execution_counts
    }

    /// What ran, by the failing build's names. Changed statements of another build are left out.
    pub fn coverage(&self, pairing: &Pairing, side: Side) -> Coverage {
        let name = |site: &StatementSite| match side {
            Side::Failing => Some(site.statement.clone()),
            Side::Passing => pairing.counterpart(side, site.binary.hash(), &site.statement),
        };
        let names = self.executed.iter().enumerate();
        let indexes = names.filter_map(|(index, site)| Some((name(site)?, index))).collect();
        Coverage { indexes, total: self.executed.len() }
    }
}

pub struct Coverage {
    /// Into [`ExecutionCounts::executed`].
    pub indexes: FxHashMap<Statement, usize>,
    /// With the changed statements.
    pub total: usize,
}

impl Coverage {
    pub fn contains(&self, statement: &Statement) -> bool {
        self.indexes.contains_key(statement)
    }
}
