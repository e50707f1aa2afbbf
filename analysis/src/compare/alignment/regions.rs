//! The divergent regions of an alignment: where the runs parted, and where they met again.

use std::ops::Range;

use ttd_replayer::session::Direction;
use ttd_trace_format::{Position, ThreadId};

use super::aligner::TokenRegion;
use super::{Aligner, AlignerMove, Alignment};
use crate::Error;
use crate::compare::excerpt::PathExcerpt;
use crate::paths::marks::{MarkKind, SiteId};
use crate::paths::own_path::{OUTERMOST, TokenIndex};
use crate::runs::side::Side;

#[derive(Clone)]
pub struct Region {
    pub index: u64,
    /// An index into [`Alignment::strands`].
    pub strand: usize,
    /// It is empty if the runs parted and met within one statement.
    pub rows: Range<u64>,
    /// The branch, or else the call or the last statement before the runs parted.
    pub site: (Side, SiteId),
    /// Where each run decided. `None`, like its thread, for a run that lacks the strand.
    pub starts: [Option<Position>; 2],
    pub threads: [Option<ThreadId>; 2],
    /// Where the runs meet again, and the failing run's statement there. `None` if they never do.
    pub ends: [Option<Position>; 2],
    pub rejoin: Option<SiteId>,
    /// The statements that each run executed meanwhile, with those of the functions it called.
    pub sizes: [u64; 2],
    parting: TokenRegion,
}

impl Region {
    /// That of the rows of the call in which a run decided.
    pub(crate) fn depth(&self, side: Side) -> u32 {
        let TokenRegion { deciders, starts, .. } = self.parting;
        deciders[side].unwrap_or(starts[side]).depth.saturating_sub(OUTERMOST)
    }
}

impl Alignment {
    /// Those of the range that exist, in the order of their rows. Region 0 is the first divergence.
    pub fn regions(&self, range: Range<u64>) -> Result<Vec<Region>, Error> {
        let (mut regions, mut next) = (Vec::new(), range.start);
        let end = range.end.min(self.region_count());
        while next < end {
            // The last bookmark before the next region ends. Others may end before the one after.
            let bookmark = self.bookmarks.partition_point(|it| it.state.region <= next) - 1;
            let pair = self.bookmarks[bookmark].pair;
            let later = self.bookmarks.get(bookmark + 1);
            let last = later.map_or(end, |it| it.state.region.min(end));
            let mut aligner = self.aligner_at(bookmark)?;
            while next < last {
                aligner.hasten(|_| true)?;
                if let AlignerMove::Met(parting) = aligner.step()?
                    && aligner.state.region > next
                {
                    regions.push(self.describe(pair, parting, &aligner));
                    next += 1;
                }
            }
        }
        Ok(regions)
    }

    pub fn region(&self, index: u64) -> Result<Option<Region>, Error> {
        Ok(self.regions(index..index.saturating_add(1))?.pop())
    }

    /// `aligner` has just ended it.
    fn describe(&self, pair: usize, parting: TokenRegion, aligner: &Aligner<'_>) -> Region {
        let mark = |side: Side, spot: TokenIndex| {
            let mark = aligner.readers[side].token_table.atoms[spot.atom as usize].mark;
            (!spot.is_end()).then_some((side, mark))
        };
        let deciders = Side::BOTH.map(|side| mark(side, parting.deciders[side]?));
        let starts = Side::BOTH.map(|side| {
            let start = parting.starts[side];
            mark(side, start).filter(|_| !self.own_paths[side].is_between_calls(start))
        });
        let branch = deciders[Side::Failing].filter(|(_, mark)| mark.kind.is_branch());
        let call = starts.into_iter().flatten().find(|(_, mark)| mark.kind == MarkKind::Call);
        let mut candidates = [
            branch,
            call,
            deciders[Side::Failing],
            starts[Side::Failing],
            deciders[Side::Passing],
            starts[Side::Passing],
        ]
        .into_iter();
        let site = candidates.find_map(|it| it).map(|(side, mark)| (side, mark.site));
        let ends = aligner.readers.each_ref().map(|reader| reader.spot);
        let start = |side: usize| parting.deciders[side].unwrap_or(parting.starts[side]);
        Region {
            index: aligner.state.region - 1,
            strand: pair,
            rows: parting.first_row..aligner.state.row,
            site: site.unwrap_or((Side::Failing, SiteId(0))),
            starts: [0, 1].map(|side| self.position(pair, side, start(side))),
            threads: self.pairs[pair].strands.map(|strand| strand.map(|it| it.thread)),
            ends: [0, 1].map(|side| self.position(pair, side, ends[side])),
            rejoin: mark(Side::Failing, ends[Side::Failing]).map(|(_, mark)| mark.site),
            sizes: parting.sizes,
            parting,
        }
    }

    /// The first region that begins after a row, or the last that begins before it.
    pub fn region_near(&self, row: u64, direction: Direction) -> Result<Option<Region>, Error> {
        let is_forward = direction == Direction::Forward;
        let is_behind = |start: u64| if is_forward { start <= row } else { start < row };
        // The regions before `low` are known to be behind, and those from `high` on not to be.
        let passed = self.bookmarks.partition_point(|it| is_behind(it.state.row));
        let low = self.bookmarks[..passed].last().map_or(0, |it| it.state.region);
        let high = self.bookmarks.get(passed).map_or(u64::MAX, |it| it.state.region + 1);
        let near = self.regions(low..high)?;
        let behind = low + near.partition_point(|region| is_behind(region.rows.start)) as u64;
        let wanted = if is_forward { Some(behind) } else { behind.checked_sub(1) };
        wanted.map_or(Ok(None), |index| self.region(index))
    }

    /// The last region to begin before a position of the failing run: in the thread that ran
    /// there if it has one, or else in any of that process.
    pub(crate) fn region_before(&self, bound: Position) -> Result<Option<Region>, Error> {
        let last_of = |pair: usize| {
            let state = self.aligner_before(pair, Side::Failing, bound)?.state;
            let index = (state.region + u64::from(state.parting.is_some())).checked_sub(1);
            let index = index.filter(|index| self.pairs[pair].regions.contains(index));
            index.map_or(Ok(None), |index| self.region(index))
        };
        let running = self.pair_at(Side::Failing, bound);
        if let Some(region) = running.map(last_of).transpose()?.flatten() {
            return Ok(Some(region));
        }
        let is_candidate = |&pair: &usize| {
            let pair = &self.pairs[pair];
            !pair.regions.is_empty() && pair.strands[0].is_some_and(|it| it.image == bound.image)
        };
        let lasts = (0..self.pairs.len()).filter(is_candidate).map(last_of);
        let lasts = lasts.collect::<Result<Vec<_>, _>>()?;

        Ok(lasts.into_iter().flatten().max_by_key(|region| region.starts[Side::Failing]))
    }

    pub(crate) fn excerpts(&self, region: &Region) -> Result<[PathExcerpt<'_>; 2], Error> {
        let (name, TokenRegion { deciders, starts, .. }) =
            (&self.pairs[region.strand].name, region.parting);
        let of = |side: usize| {
            PathExcerpt::new(&self.own_paths[side], name, deciders[side], starts[side])
        };
        Ok([of(0)?, of(1)?])
    }
}
