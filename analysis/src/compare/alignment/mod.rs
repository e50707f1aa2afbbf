//! Two runs matched from start to end: a sequence of *rows*, each a statement of one run or of both.
//!
//! The `aligner` passes over each pair of strands once, `skipping` what is long and the same in
//! both, and leaves a bookmark every so often.
//! Neither rows nor regions are stored, since there may be billions of the one and millions of the
//! other. Any that is asked for is worked out again from the bookmark before it.

mod aligner;
mod order;
mod phase;
mod precedence;
mod regions;
mod rows;
mod skipping;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use ttd_trace_format::{ImageId, Position, ThreadId};

pub(crate) use aligner::{Aligner, AlignerMove};
use aligner::{AlignerState, TokenRegion};
pub use regions::Region;
pub use rows::{Cell, Row};
use skipping::Skipper;

use crate::Error;
use crate::code::statement::Place;
use crate::paths::marks::SiteId;
use crate::paths::own_path::{OwnPath, PathMatching, TokenIndex};
use crate::paths::walk::{Strand, StrandName};
use crate::runs::progress::{Progress, Stage};
use crate::runs::scope::RunScope;
use crate::runs::side::Side;

/// The tokens and steps between two bookmarks, until there would be more than [`MOST_BOOKMARKS`].
const LEAST_STRIDE: u64 = 1 << 14;
const MOST_BOOKMARKS: usize = 1 << 16;

pub struct Alignment {
    pub(crate) own_paths: [Arc<OwnPath>; 2],
    ranks: [order::Ranks; 2],
    /// The one with the first divergence leads. Rows and regions are numbered through them all.
    pub(crate) pairs: Vec<StrandPair>,
    bookmarks: Vec<Bookmark>,
}

/// A thread, or the handlers of one signal in a thread, in both runs.
pub(crate) struct StrandPair {
    pub name: StrandName,
    pub strands: [Option<Strand>; 2],
    is_excused: [bool; 2],
    first_parting: Option<TokenRegion>,
    pub rows: Range<u64>,
    regions: Range<u64>,
    bookmarks: Range<usize>,
}

/// The rows of one thread, or of the handlers of one signal in it.
#[derive(Clone, Debug)]
pub struct AlignedStrand {
    /// `None` for a run that lacks it.
    pub threads: [Option<(ImageId, ThreadId)>; 2],
    pub signal: Option<u8>,
    pub rows: Range<u64>,
    pub regions: Range<u64>,
}

struct Bookmark {
    pair: usize,
    state: AlignerState,
    /// The least depth of the rows from here to the next.
    shallowest: u32,
}

impl Alignment {
    pub(crate) fn new(
        own_paths: [Arc<OwnPath>; 2],
        scopes: [&RunScope; 2],
        progress: &Progress,
    ) -> Result<Self, Error> {
        let token_streams = || own_paths.iter().flat_map(|own_path| &own_path.strands);
        progress.begin(
            Stage::Aligning,
            token_streams().map(|(_, (_, it))| it.pages.len() as u64).sum(),
        );
        let written =
            token_streams().filter(|(_, (_, token_stream))| !token_stream.pages.is_empty());
        let names: BTreeSet<StrandName> = written.map(|(name, _)| *name).collect();
        let ranks =
            order::ranks(own_paths.each_ref().map(|own_path| &own_path.token_meanings.token_table));
        let mut alignment = Self { own_paths, ranks, pairs: Vec::new(), bookmarks: Vec::new() };
        let mut aligned = Vec::new();
        for name in names {
            let strands =
                alignment.own_paths.each_ref().map(|it| it.strands.get(&name).map(|it| it.0));
            let (is_excused, first_parting, rows, regions, bookmarks) = Default::default();
            let mut pair =
                StrandPair { name, strands, is_excused, first_parting, rows, regions, bookmarks };
            pair.is_excused = match alignment.own_paths[0].matching {
                PathMatching::Never => [true; 2],
                _ => pair.excuses(scopes),
            };
            let bookmarks = alignment.pass_over(&mut pair, progress)?;
            aligned.push((pair, bookmarks));
        }
        aligned.sort_by_cached_key(|(pair, _)| pair.precedence(scopes));
        aligned.into_iter().for_each(|(pair, bookmarks)| alignment.append(pair, bookmarks));
        Ok(alignment)
    }

    /// Fills in what is known of a pair, numbering its rows and regions from 0.
    fn pass_over(
        &self,
        pair: &mut StrandPair,
        progress: &Progress,
    ) -> Result<Vec<Bookmark>, Error> {
        let mut aligner = self.aligner(pair)?;
        let (mut bookmarks, mut stride, mut pages) = (Vec::new(), LEAST_STRIDE, 0);
        let mut skipper = Skipper::new(self.own_paths.each_ref().map(|it| &**it), pair.name);
        loop {
            let (state, mut shallowest, mut left) = (aligner.state(), u32::MAX, stride);
            let mut is_done = false;
            while left > 0 && !is_done {
                aligner.hasten(|it| {
                    shallowest = shallowest.min(it.depth);
                    left -= 1;
                    left > 0
                })?;
                if let Some(skipper) = skipper.as_mut().filter(|_| left == 0)
                    && let Some(depth) = skipper.skip(&mut aligner, progress)?
                {
                    shallowest = shallowest.min(depth);
                }
                left = left.saturating_sub(1);
                match aligner.step()? {
                    AlignerMove::Row(spots) => shallowest = shallowest.min(depth_of(spots)),
                    AlignerMove::Met(parting) => {
                        pair.first_parting = pair.first_parting.or(Some(parting))
                    }
                    AlignerMove::Other => {}
                    AlignerMove::Done => is_done = true,
                }
            }
            bookmarks.push(Bookmark { pair: 0, state, shallowest });
            let read = aligner.readers.iter().map(|reader| reader.pages_read()).sum::<u64>();
            progress.advance(read - std::mem::replace(&mut pages, read))?;
            if is_done {
                (pair.rows, pair.regions) = (0..aligner.state.row, 0..aligner.state.region);
                return Ok(bookmarks);
            }
            if bookmarks.len() == MOST_BOOKMARKS {
                let merge = |[first, second]: &[Bookmark; 2]| Bookmark {
                    shallowest: first.shallowest.min(second.shallowest),
                    ..*first
                };
                bookmarks = bookmarks.as_chunks().0.iter().map(merge).collect();
                stride *= 2;
            }
        }
    }

    fn append(&mut self, mut pair: StrandPair, mut bookmarks: Vec<Bookmark>) {
        let (rows, regions) = (self.row_count(), self.region_count());
        for Bookmark { pair, state, .. } in &mut bookmarks {
            *pair = self.pairs.len();
            state.row += rows;
            state.region += regions;
            state.paid_by += rows;
            state.row_ends = state.row_ends.map(|end| end + rows);
            state.parting.iter_mut().for_each(|parting| parting.first_row += rows);
        }
        pair.rows = rows..rows + pair.rows.end;
        pair.regions = regions..regions + pair.regions.end;
        pair.bookmarks = self.bookmarks.len()..self.bookmarks.len() + bookmarks.len();
        self.bookmarks.append(&mut bookmarks);
        self.pairs.push(pair);
    }

    pub fn row_count(&self) -> u64 {
        self.pairs.last().map_or(0, |pair| pair.rows.end)
    }

    pub fn region_count(&self) -> u64 {
        self.pairs.last().map_or(0, |pair| pair.regions.end)
    }

    /// In the order of their rows.
    pub fn strands(&self) -> Vec<AlignedStrand> {
        let describe = |pair: &StrandPair| AlignedStrand {
            threads: pair.strands.map(|strand| strand.map(|it| (it.image, it.thread))),
            signal: pair.name.signal,
            rows: pair.rows.clone(),
            regions: pair.regions.clone(),
        };
        self.pairs.iter().map(describe).collect()
    }

    /// Finding its function takes some microseconds. For the line alone there is [`Self::line`].
    pub fn place(&self, side: Side, site: SiteId) -> Place {
        self.own_paths[side].token_meanings.sites[site.0 as usize].place()
    }

    pub fn line(&self, side: Side, site: SiteId) -> Option<(&Arc<str>, u32)> {
        self.own_paths[side].token_meanings.sites[site.0 as usize].statement.line()
    }

    fn aligner(&self, pair: &StrandPair) -> Result<Aligner<'_>, Error> {
        let readers =
            [self.own_paths[0].reader(&pair.name)?, self.own_paths[1].reader(&pair.name)?];
        Ok(Aligner::new(readers, self, pair.is_excused))
    }

    fn aligner_at(&self, bookmark: usize) -> Result<Aligner<'_>, Error> {
        let Bookmark { pair, state, .. } = &self.bookmarks[bookmark];
        let pair = &self.pairs[*pair];
        let reader = |side: usize| self.own_paths[side].reader_at(&pair.name, state.spots[side]);
        let mut aligner = Aligner::new([reader(0)?, reader(1)?], self, pair.is_excused);
        aligner.state = *state;
        Ok(aligner)
    }

    /// At the start of a pair.
    pub(crate) fn start_of(&self, pair: usize) -> Result<Aligner<'_>, Error> {
        self.aligner_at(self.pairs[pair].bookmarks.start)
    }

    pub(crate) fn position(&self, pair: usize, side: usize, spot: TokenIndex) -> Option<Position> {
        spot.position(
            &self.own_paths[side].token_meanings.token_table,
            self.pairs[pair].strands[side]?.image,
        )
    }

    /// The pair whose strand was running at a position.
    pub(crate) fn pair_at(&self, side: Side, position: Position) -> Option<usize> {
        let name = self.own_paths[side].strand_at(position)?;
        self.pairs.iter().position(|pair| pair.name == name)
    }

    /// Where one run is about to pass its first atom that is not before `bound`.
    pub(crate) fn aligner_before(
        &self,
        pair: usize,
        side: Side,
        bound: Position,
    ) -> Result<Aligner<'_>, Error> {
        let (side, range) = (side as usize, self.pairs[pair].bookmarks.clone());
        let is_before =
            |spot: TokenIndex| self.position(pair, side, spot).is_some_and(|at| at < bound);
        let passed =
            self.bookmarks[range.clone()].partition_point(|it| is_before(it.state.spots[side]));
        let mut aligner = self.aligner_at(range.start + passed.saturating_sub(1))?;
        while is_before(aligner.readers[side].spot) {
            aligner.hasten(|it| it.spots[side].is_none_or(|spot| spot.tick < bound.tick))?;
            if is_before(aligner.readers[side].spot) {
                aligner.step()?;
            }
        }
        Ok(aligner)
    }
}

fn depth_of(spots: [Option<TokenIndex>; 2]) -> u32 {
    spots[0].or(spots[1]).map_or(0, |spot| spot.depth)
}
