//! The rows of an alignment, by number or by position.

use std::collections::VecDeque;
use std::ops::Range;

use ttd_replayer::session::Direction;
use ttd_trace_format::Position;

use super::{AlignerMove, Alignment, depth_of};
use crate::Error;
use crate::paths::marks::{MarkKind, SiteId};
use crate::paths::own_path::{OUTERMOST, TokenIndex};
use crate::runs::side::Side;

/// One execution of a statement, by both runs or by one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub index: u64,
    /// An index into [`Alignment::strands`].
    pub strand: usize,
    /// How many calls of the program's own functions lie around this one. `main` is at 0.
    pub depth: u32,
    /// The divergent region that it is in. Outside regions a row has both cells, unless it is a
    /// changed statement, or the other run's thread was cut off by the end of its process.
    pub region: Option<u64>,
    pub cells: [Option<Cell>; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    pub position: Position,
    pub site: SiteId,
    /// It is the first statement of a function.
    pub begins_call: bool,
}

impl Alignment {
    /// Up to `count` rows, in order: those from `from` on, or those just before it. With
    /// `max_depth` deeper rows are left out, and passing over them takes next to no time.
    pub fn rows(
        &self,
        from: u64,
        direction: Direction,
        count: usize,
        max_depth: Option<u32>,
    ) -> Result<Vec<Row>, Error> {
        let deepest = max_depth.map_or(u32::MAX, |depth| depth.saturating_add(OUTERMOST));
        let begun = self.bookmarks.partition_point(|bookmark| bookmark.state.row <= from);
        let is_shallow = |&index: &usize| {
            self.bookmarks[index].shallowest <= deepest && !self.extent(index).is_empty()
        };
        let mut rows = VecDeque::new();
        if direction == Direction::Forward {
            for index in (begun.saturating_sub(1)..self.bookmarks.len()).filter(is_shallow) {
                if rows.len() < count {
                    self.visit_rows(index, from..u64::MAX, deepest, |row| {
                        rows.push_back(row);
                        rows.len() < count
                    })?;
                } else {
                    break;
                }
            }
        } else {
            for index in (0..begun).rev().filter(is_shallow) {
                let (wanted, mut found) = (count - rows.len(), VecDeque::new());
                if wanted == 0 {
                    break;
                }
                let start = if max_depth.is_some() { 0 } else { from.saturating_sub(count as u64) };
                self.visit_rows(index, start..from, deepest, |row| {
                    found.push_back(row);
                    found.drain(..found.len().saturating_sub(wanted));
                    true
                })?;
                found.append(&mut rows);
                rows = found;
            }
        }
        Ok(rows.into())
    }

    /// The rows from one bookmark to the next.
    fn extent(&self, bookmark: usize) -> Range<u64> {
        let end = self.bookmarks.get(bookmark + 1).map_or(self.row_count(), |next| next.state.row);
        self.bookmarks[bookmark].state.row..end
    }

    fn visit_rows(
        &self,
        bookmark: usize,
        wanted: Range<u64>,
        deepest: u32,
        mut visit: impl FnMut(Row) -> bool,
    ) -> Result<(), Error> {
        let (mut aligner, pair) = (self.aligner_at(bookmark)?, self.bookmarks[bookmark].pair);
        let end = wanted.end.min(self.extent(bookmark).end);
        while aligner.state.row < end {
            aligner.hasten(|it| {
                it.end_row < end && (it.end_row <= wanted.start || it.depth > deepest)
            })?;
            let index = aligner.state.row;
            let spots = match aligner.step()? {
                AlignerMove::Row(spots) if index >= wanted.start && depth_of(spots) <= deepest => {
                    spots
                }
                AlignerMove::Done => break,
                _ => continue,
            };
            let region = aligner.state.parting.map(|_| aligner.state.region);
            let cells = [0, 1].map(|side| self.cell(pair, side, spots[side]?));
            let depth = depth_of(spots).saturating_sub(OUTERMOST);
            if !visit(Row { index, strand: pair, depth, region, cells }) {
                break;
            }
        }
        Ok(())
    }

    fn cell(&self, pair: usize, side: usize, spot: TokenIndex) -> Option<Cell> {
        let mark = self.own_paths[side].token_meanings.token_table.atoms[spot.atom as usize].mark;
        let position = self.position(pair, side, spot)?;
        Some(Cell { position, site: mark.site, begins_call: mark.kind == MarkKind::Entry })
    }

    pub fn row(&self, index: u64) -> Result<Option<Row>, Error> {
        Ok(self.rows(index, Direction::Forward, 1, None)?.pop())
    }

    /// The latest statement that the thread running at a position had begun, or else its first.
    /// `None` if that thread runs none of the program's own code.
    pub fn row_at(&self, side: Side, position: Position) -> Result<Option<u64>, Error> {
        self.pair_at(side, position)
            .map_or(Ok(None), |pair| self.row_of_strand_at(pair, side, position))
    }

    /// The same for any of [`Self::strands`], whether or not it was running then.
    pub fn row_of_strand_at(
        &self,
        pair: usize,
        side: Side,
        position: Position,
    ) -> Result<Option<u64>, Error> {
        let aligner =
            self.aligner_before(pair, side, Position { pc: position.pc + 1, ..position })?;
        let rows = &self.pairs[pair].rows;
        let row = aligner.state.row_ends[side].saturating_sub(1).max(rows.start);
        Ok(rows.contains(&row).then_some(row))
    }

    /// The same moment in the other run: the start of the same statement or, within a region, the
    /// last thing that the other run did before it waited.
    pub fn counterpart(&self, side: Side, position: Position) -> Result<Option<Position>, Error> {
        let (Some(pair), other) = (self.pair_at(side, position), side.other() as usize) else {
            return Ok(None);
        };
        let row = self.row_at(side, position)?.map(|index| self.row(index)).transpose()?.flatten();
        if let Some(cell) = row.and_then(|row| row.cells[other]) {
            return Ok(Some(cell.position));
        }
        let state = self.aligner_before(pair, side, position)?.state();
        Ok(self.position(pair, other, state.latest[other].unwrap_or(state.spots[other])))
    }
}
