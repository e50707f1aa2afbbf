//! The lines of the execution view: rows of the alignment, with stretches of them folded.
//!
//! There can be billions of rows, so an outline is only ever made for a few screens, by walking
//! away from a row in view. No fold hides a *pin*: a cursor, the edge of a divergent region or of a
//! thread, or the start of a fold that the user opened.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use ttd_analysis::{Alignment, Error, Place, Row, Side};
use ttd_replayer::session::Direction::{self, Backward, Forward};
use ttd_trace_format::Position;

/// The rows that are shown on each side of an identical stretch.
const CONTEXT: i64 = 4;
/// Folding fewer rows would save nothing.
const SHORTEST_FOLD: i64 = 4;
const FEWEST_TURNS: u64 = 3;
/// A loop is followed for so many rows of its own function, and then folded afresh.
const LONGEST_LOOP: usize = 1 << 19;
const LONGEST_TURN: usize = 1000;
const BLOCK: u64 = 512;

#[derive(Clone, PartialEq)]
pub struct Folding {
    pub identical: bool,
    pub calls: bool,
    pub loops: bool,
    /// The first rows of the calls and loops that the user opened.
    pub pins: BTreeSet<u64>,
    /// The identical stretches that the user opened.
    pub opened: Vec<Range<u64>>,
}

impl Default for Folding {
    fn default() -> Self {
        Self {
            identical: true,
            calls: true,
            loops: true,
            pins: BTreeSet::new(),
            opened: Vec::new(),
        }
    }
}

#[allow(clippy::large_enum_variant, reason = "nearly all are rows")]
pub enum OutlineLine {
    Row(OutlineStatement),
    Fold(Fold),
}

pub struct OutlineStatement {
    pub index: u64,
    pub depth: u32,
    pub is_divergent: bool,
    /// If the runs part after it, where. That may be in a caller that it returns to.
    pub branch: Option<(Side, Place)>,
    /// It is the first of a thread or a signal handler, which by side runs in these threads.
    pub strand: Option<([Option<ttd_trace_format::ThreadId>; 2], Option<u8>)>,
    /// By side.
    pub cells: [Option<(Position, Place)>; 2],
}

pub struct Fold {
    pub rows: Range<u64>,
    pub depth: u32,
    pub kind: FoldKind,
    pub is_divergent: bool,
    /// By side, whether the run has these rows.
    pub sides: [bool; 2],
}

pub enum FoldKind {
    Identical,
    Call(String),
    Loop { turns: u64 },
}

impl OutlineLine {
    pub fn rows(&self) -> Range<u64> {
        match self {
            Self::Row(row) => row.index..row.index + 1,
            Self::Fold(fold) => fold.rows.clone(),
        }
    }
}

pub struct Outliner<'a> {
    alignment: &'a Alignment,
    folding: &'a Folding,
    is_pair: bool,
    pins: BTreeSet<i64>,
    branches: HashMap<i64, (Side, Place)>,
    /// The rows for which the nearest regions are among the pins.
    charted: Range<i64>,
    block: Vec<Row>,
}

/// Stands for one statement of one function, in the runs that have it.
fn identity(row: &Row) -> impl Eq + std::hash::Hash + use<> {
    (row.depth, row.cells.map(|cell| cell.map(|cell| cell.site)))
}

fn sides(row: &Row) -> [bool; 2] {
    row.cells.map(|cell| cell.is_some())
}

fn stride(direction: Direction) -> i64 {
    if direction == Forward { 1 } else { -1 }
}

impl<'a> Outliner<'a> {
    pub fn new(
        alignment: &'a Alignment,
        folding: &'a Folding,
        is_pair: bool,
        cursors: &[u64],
    ) -> Self {
        let strands = alignment.strands();
        let edges = strands.iter().flat_map(|it| [it.rows.start, it.rows.end.saturating_sub(1)]);
        let pins = edges.chain(cursors.iter().chain(&folding.pins).copied()).map(|row| row as i64);
        let (branches, charted, block) = Default::default();
        Self { alignment, folding, is_pair, pins: pins.collect(), branches, charted, block }
    }

    /// About `count` lines on each side of a row.
    pub fn around(&mut self, index: u64, count: usize) -> Result<Vec<OutlineLine>, Error> {
        let Some(row) = self.row(index as i64)? else { return Ok(Vec::new()) };
        self.pins.insert(index as i64);
        let mut lines = self.beyond(index, Backward, count)?;
        self.chart(index as i64)?;
        lines.push(self.statement(&row));
        lines.append(&mut self.beyond(index, Forward, count)?);
        Ok(lines)
    }

    /// About `count` lines on one side of a row, in order. The furthest is never a fold.
    pub fn beyond(
        &mut self,
        index: u64,
        direction: Direction,
        count: usize,
    ) -> Result<Vec<OutlineLine>, Error> {
        let (mut lines, mut seen) = (Vec::new(), HashSet::new());
        let Some(mut depth) = self.row(index as i64)?.map(|row| row.depth) else {
            return Ok(lines);
        };
        let (mut at, mut has_folded) = (index as i64 + stride(direction), false);
        while let Some(row) = self.row(at)?.filter(|_| lines.len() < count || has_folded) {
            self.chart(at)?;
            // A statement that was seen in another call of its function is no sign of a loop.
            if row.depth < depth {
                seen.retain(|(seen_depth, _)| *seen_depth <= row.depth);
            }
            let is_again = !seen.insert((row.depth, identity(&row)));
            let fold = match self.identical(&row, direction) {
                _ if has_folded && lines.len() >= count => None,
                Some(fold) => Some(fold),
                None if row.depth > depth => self.call(&row, depth, direction)?,
                None if is_again => self.turns(&row, direction)?,
                None => None,
            };
            has_folded = fold.is_some();
            let Some((end, kind)) = fold else {
                lines.push(self.statement(&row));
                (at, depth) = (at + stride(direction), row.depth);
                continue;
            };
            let rows = if direction == Forward { at..end } else { end + 1..at + 1 };
            let (rows, is_divergent) = (rows.start as u64..rows.end as u64, row.region.is_some());
            let shown_depth = if let FoldKind::Call(_) = kind { depth + 1 } else { row.depth };
            if let FoldKind::Identical = kind {
                (depth, seen) = (u32::MAX, HashSet::new());
            }
            seen.retain(|(seen_depth, _)| *seen_depth <= depth);
            lines.push(OutlineLine::Fold(Fold {
                rows,
                depth: shown_depth,
                kind,
                is_divergent,
                sides: sides(&row),
            }));
            at = end;
        }
        if direction == Backward {
            lines.reverse();
        }
        Ok(lines)
    }

    fn row(&mut self, index: i64) -> Result<Option<Row>, Error> {
        let Some(index) = u64::try_from(index).ok().filter(|&it| it < self.alignment.row_count())
        else {
            return Ok(None);
        };
        let start = index / BLOCK * BLOCK;
        if self.block.first().is_none_or(|first| first.index != start) {
            self.block = self.alignment.rows(start, Forward, BLOCK as usize, None)?;
        }
        Ok(self.block.get((index - start) as usize).copied())
    }

    /// Pins the edges of the regions on both sides of a row.
    fn chart(&mut self, index: i64) -> Result<(), Error> {
        if self.charted.contains(&index) {
            return Ok(());
        }
        let before = self.alignment.region_near(index as u64 + 1, Backward)?;
        let after = self.alignment.region_near(index as u64, Forward)?;
        for region in before.iter().chain(&after) {
            let (last_shared, (side, site)) = (region.rows.start as i64 - 1, region.site);
            self.pins.extend([last_shared, region.rows.end as i64]);
            self.branches.insert(last_shared, (side, self.alignment.place(side, site)));
        }
        let [before, after] = [before, after].map(|it| it.map(|it| it.rows.start as i64));
        self.charted = before.unwrap_or(0)..after.unwrap_or(i64::MAX);
        Ok(())
    }

    /// How many rows lie from this one up to the next pin.
    fn room(&self, row: &Row, direction: Direction) -> i64 {
        let at = row.index as i64;
        let pin = match direction {
            Forward => self.pins.range(at..).next(),
            Backward => self.pins.range(..=at).next_back(),
        };
        pin.map_or(0, |pin| (pin - at).abs())
    }

    /// Each kind of fold gives the first row past its end.
    fn identical(&self, row: &Row, direction: Direction) -> Option<(i64, FoldKind)> {
        let behind = self.room(row, if direction == Forward { Backward } else { Forward });
        let length = self.room(row, direction) - CONTEXT;
        let is_open = self.folding.opened.iter().any(|rows| rows.contains(&row.index));
        let is_wanted = self.is_pair && self.folding.identical && row.region.is_none() && !is_open;
        (is_wanted && behind > CONTEXT && length >= SHORTEST_FOLD)
            .then(|| (row.index as i64 + length * stride(direction), FoldKind::Identical))
    }

    /// The next rows that are no deeper than `depth`, nearest first.
    fn level(
        &self,
        from: u64,
        direction: Direction,
        count: usize,
        depth: u32,
    ) -> Result<Vec<Row>, Error> {
        let mut rows = self.alignment.rows(
            from + u64::from(direction == Forward),
            direction,
            count,
            Some(depth),
        )?;
        if direction == Backward {
            rows.reverse();
        }
        Ok(rows)
    }

    fn call(
        &mut self,
        row: &Row,
        depth: u32,
        direction: Direction,
    ) -> Result<Option<(i64, FoldKind)>, Error> {
        let room = self.room(row, direction);
        if !self.folding.calls || room < SHORTEST_FOLD {
            return Ok(None);
        }
        let Some(end) = self.level(row.index, direction, 1, depth)?.pop() else { return Ok(None) };
        let (end, length) = (end.index as i64, end.index.abs_diff(row.index) as i64);
        if !(SHORTEST_FOLD..=room).contains(&length) {
            return Ok(None);
        }
        // Two runs that called different functions must not share a fold.
        let last = self.row(end - stride(direction))?.filter(|last| sides(last) == sides(row));
        let first = last.map(|last| if direction == Forward { *row } else { last });
        let place = first.and_then(|first| self.cells(&first).into_iter().flatten().next());
        let name =
            place.map(|(_, place)| place.short_function().unwrap_or_else(|| place.to_string()));
        Ok(name.map(|name| (end, FoldKind::Call(name))))
    }

    /// From a statement that has just run again, to the last time that it does so in this call.
    fn turns(&self, row: &Row, direction: Direction) -> Result<Option<(i64, FoldKind)>, Error> {
        let room = if self.folding.loops { self.room(row, direction) as u64 } else { 0 };
        let (mut from, mut last, mut turns) = (row.index, row.index, 0);
        let (mut passed, mut since_turn) = (0, 0);
        'batches: while room > 0 && passed < LONGEST_LOOP {
            let batch = self.level(from, direction, passed.clamp(32, 1 << 14), row.depth)?;
            for next in &batch {
                (from, passed, since_turn) = (next.index, passed + 1, since_turn + 1);
                if next.depth < row.depth
                    || from.abs_diff(row.index) > room
                    || since_turn > LONGEST_TURN
                {
                    break 'batches;
                }
                if identity(next) == identity(row) {
                    (last, turns, since_turn) = (from, turns + 1, 0);
                }
            }
            if batch.is_empty() {
                break;
            }
        }
        let is_worthwhile =
            turns >= FEWEST_TURNS && last.abs_diff(row.index) >= SHORTEST_FOLD as u64;
        Ok(is_worthwhile.then_some((last as i64, FoldKind::Loop { turns })))
    }

    fn cells(&self, row: &Row) -> [Option<(Position, Place)>; 2] {
        Side::BOTH.map(|side| {
            row.cells[side].map(|cell| (cell.position, self.alignment.place(side, cell.site)))
        })
    }

    fn statement(&self, row: &Row) -> OutlineLine {
        let strands = self.pins.contains(&(row.index as i64)).then(|| self.alignment.strands());
        let strand = strands.filter(|all| all.len() > 1).and_then(|all| {
            let strand = all.get(row.strand).filter(|it| it.rows.start == row.index)?;
            Some((strand.threads.map(|it| it.map(|(_, thread)| thread)), strand.signal))
        });
        OutlineLine::Row(OutlineStatement {
            index: row.index,
            depth: row.depth,
            is_divergent: row.region.is_some(),
            branch: self.branches.get(&(row.index as i64)).cloned(),
            strand,
            cells: self.cells(row),
        })
    }
}
