//! Walks a pair of strands together.
//!
//! While their atoms match, both move. From the first that do not, only the run that is behind
//! moves: the one in a deeper call, or within one call the one that is earlier in the `order`. They
//! have met again once neither is behind. Only `phase` looks ahead, on a ration, so the time
//! is linear; and a copy of the small [`AlignerState`] is enough to go on from later.

use std::cmp::Ordering;

use super::order::Ranks;
use super::{Alignment, phase};
use crate::Error;
use crate::paths::marks::MarkKind;
use crate::paths::own_path::{OUTERMOST, PathMatching, PathReader, TokenId, TokenIndex};

/// The tokens that may be looked ahead at before any are paid for.
const CREDIT: u64 = 1 << 20;

/// A divergent region, in terms of the token streams.
#[derive(Clone, Copy)]
pub struct TokenRegion {
    /// The last atom that could have made the difference. `None` for a strand that had run none.
    pub deciders: [Option<TokenIndex>; 2],
    /// The first atoms that did not match.
    pub starts: [TokenIndex; 2],
    pub first_row: u64,
    pub sizes: [u64; 2],
    /// Where they are to meet, if that was settled by looking ahead.
    goals: Option<[TokenIndex; 2]>,
    /// The depth of the innermost call that both runs are still in.
    level: u32,
}

#[derive(Clone, Copy)]
pub struct AlignerState {
    pub spots: [TokenIndex; 2],
    /// The next row, and the open region or else the next.
    pub row: u64,
    pub region: u64,
    pub parting: Option<TokenRegion>,
    /// The latest atom of each run, and the latest that can decide.
    pub latest: [Option<TokenIndex>; 2],
    deciders: [Option<TokenIndex>; 2],
    /// For each run, the row after its latest.
    pub row_ends: [u64; 2],
    /// Looking ahead is paid for in rows, so that it at most doubles the work. This is the row by
    /// which all of it will have been.
    pub paid_by: u64,
}

pub enum AlignerMove {
    /// A row, with the index just before [`AlignerState::row`].
    Row([Option<TokenIndex>; 2]),
    /// The runs have met again, or both have ended. The region is the one before
    /// [`AlignerState::region`].
    Met(TokenRegion),
    Other,
    Done,
}

/// A token that could be passed in one go, by one run or by both.
pub struct Stride {
    pub token: TokenId,
    pub spots: [Option<TokenIndex>; 2],
    /// The row after its last.
    pub end_row: u64,
    /// Of its rows.
    pub depth: u32,
}

pub struct Aligner<'a> {
    pub readers: [PathReader<'a>; 2],
    ranks: &'a [Ranks; 2],
    /// That a run's strand ends early is no divergence: it was merely cut off.
    is_excused: [bool; 2],
    /// Two runs that are both shallower than this have met, since their calls were matched already.
    matched_depth: u32,
    /// Its `spots` are up to date only in what [`Self::state`] returns.
    pub state: AlignerState,
}

impl<'a> Aligner<'a> {
    pub fn new(
        readers: [PathReader<'a>; 2],
        alignment: &'a Alignment,
        is_excused: [bool; 2],
    ) -> Self {
        let (row, region, parting, latest, deciders, row_ends, paid_by) = Default::default();
        let spots = [readers[0].spot, readers[1].spot];
        let state =
            AlignerState { spots, row, region, parting, latest, deciders, row_ends, paid_by };
        let matched_depth =
            if alignment.own_paths[0].matching == PathMatching::CallByCall { OUTERMOST } else { 0 };
        Self { readers, ranks: &alignment.ranks, is_excused, matched_depth, state }
    }

    pub fn state(&self) -> AlignerState {
        AlignerState { spots: [self.readers[0].spot, self.readers[1].spot], ..self.state }
    }

    /// Passes whole tokens for as long as nothing needs deciding and `is_dull` agrees. Their rows
    /// are counted, but not reported.
    #[inline(always)]
    pub fn hasten(&mut self, mut is_dull: impl FnMut(&Stride) -> bool) -> Result<(), Error> {
        let Some(level) = self.level() else { return self.hasten_together(&mut is_dull) };
        self.behind(level).map_or(Ok(()), |side| self.hasten_alone(side, level, &mut is_dull))
    }

    /// Whether both are at the start of tokens that match.
    pub fn is_at_equal_tokens(&self) -> bool {
        let [left, right] = &self.readers;
        left.is_at_token()
            && right.is_at_token()
            && left.token().digest != 0
            && (left.token().digest, left.spot.depth) == (right.token().digest, right.spot.depth)
    }

    /// Goes on at two tokens that match, after so many `rows` that do. The state is whole again once
    /// those tokens have been passed.
    pub fn jump_together(&mut self, readers: [PathReader<'a>; 2], rows: u64) {
        self.readers = readers;
        if rows > 0 {
            self.state.row += rows;
            self.state.row_ends = [self.state.row; 2];
        }
    }

    /// Passes one atom, of one run or of both, or else begins or ends a region.
    pub fn step(&mut self) -> Result<AlignerMove, Error> {
        match self.level() {
            None => self.step_together(),
            Some(level) => self.step_apart(level),
        }
    }

    #[inline(always)]
    fn level(&mut self) -> Option<u32> {
        let parting = self.state.parting.as_mut()?;
        parting.level =
            parting.level.min(self.readers[0].spot.depth).min(self.readers[1].spot.depth);
        Some(parting.level)
    }

    #[inline(always)]
    fn hasten_together(&mut self, is_dull: &mut impl FnMut(&Stride) -> bool) -> Result<(), Error> {
        let (Some(mut left), Some(mut right)) =
            (self.readers[0].page_reader(), self.readers[1].page_reader())
        else {
            return Ok(());
        };
        let (mut row, mut passed) = (self.state.row, None);
        while left.token.digest == right.token.digest
            && left.token.digest != 0
            && left.spot.depth == right.spot.depth
            && let (Some(next_left), Some(next_right)) = (left.next(), right.next())
        {
            let (end_row, depth) =
                (row + u64::from(left.token.rows), left.spot.depth + left.token.calls);
            let spots = [Some(left.spot), Some(right.spot)];
            if !is_dull(&Stride { token: left.spot.token, spots, end_row, depth }) {
                break;
            }
            (row, passed) = (end_row, Some([left.spot, right.spot]));
            (left, right) = (next_left, next_right);
        }
        (self.readers[0].spot, self.readers[1].spot) = (left.spot, right.spot);
        let Some(passed) = passed else { return Ok(()) };
        for (side, spot) in passed.into_iter().enumerate() {
            let last =
                Some(spot.last_of(&self.readers[side].token_table.tokens[spot.token.0 as usize]));
            (self.state.latest[side], self.state.deciders[side]) = (last, last);
        }
        if row > self.state.row {
            (self.state.row, self.state.row_ends) = (row, [row; 2]);
        }
        Ok(())
    }

    /// Within a region, for as long as one run stays behind the other.
    #[inline(always)]
    fn hasten_alone(
        &mut self,
        side: usize,
        level: u32,
        is_dull: &mut impl FnMut(&Stride) -> bool,
    ) -> Result<(), Error> {
        let is_other_waiting =
            self.readers[1 - side].spot.depth == level && level >= self.matched_depth;
        let (bound, goal) = match self.state.parting.as_ref().and_then(|parting| parting.goals) {
            Some(goals) => (u32::MAX, goals[side].token),
            None => (if is_other_waiting { self.rank(1 - side) } else { 0 }, TokenId::END),
        };
        let Some(mut page_reader) = self.readers[side].page_reader() else { return Ok(()) };
        let (ranks, mut row, mut passed) = (&self.ranks[side].of_tokens[..], self.state.row, None);
        while let Some(next) = page_reader.next() {
            let (token, spot) = (page_reader.token, page_reader.spot);
            let is_behind = spot.depth > level
                || spot.depth == level
                    && ranks[spot.token.0 as usize] < bound
                    && spot.token != goal;
            let (end_row, depth) = (row + u64::from(token.rows), spot.depth + token.calls);
            let spots = [(side == 0).then_some(spot), (side == 1).then_some(spot)];
            if !is_behind || !is_dull(&Stride { token: spot.token, spots, end_row, depth }) {
                break;
            }
            (row, passed, page_reader) = (end_row, Some(page_reader), next);
        }
        let Some(passed) = passed else { return Ok(()) };
        self.state.latest[side] = Some(passed.spot.last_of(passed.token));
        self.readers[side].spot = page_reader.spot;
        if let Some(parting) = self.state.parting.as_mut().filter(|_| row > self.state.row) {
            parting.sizes[side] += row - self.state.row;
            (self.state.row, self.state.row_ends[side]) = (row, row);
        }
        Ok(())
    }

    fn step_together(&mut self) -> Result<AlignerMove, Error> {
        let [left, right] = [self.readers[0].atom(), self.readers[1].atom()];
        let spots = [self.readers[0].spot, self.readers[1].spot];
        let depths = spots[0].depth.cmp(&spots[1].depth);
        let has_ended = spots.map(|spot| spot.is_end());
        match (left.mark.key, right.mark.key) {
            _ if has_ended == [true; 2] => Ok(AlignerMove::Done),
            // Changed statements are shown side by side where that is possible.
            (None, None) => self.take(match depths.then(right.is_row.cmp(&left.is_row)) {
                Ordering::Greater => [true, false],
                Ordering::Less => [false, true],
                Ordering::Equal => [true, true],
            }),
            (None, _) => self.take([true, false]),
            (_, None) => self.take([false, true]),
            (ours, theirs) if ours == theirs && depths.is_eq() => self.take([true, true]),
            _ if has_ended[0] && self.is_excused[0] => self.take([false, true]),
            _ if has_ended[1] && self.is_excused[1] => self.take([true, false]),
            _ => {
                let is_one_branch = left.mark.node == right.mark.node && depths.is_eq();
                let is_dispatch = is_one_branch && left.mark.kind == MarkKind::Dispatch;
                let goals = if is_dispatch { self.look_ahead()? } else { None };
                self.state.parting = Some(TokenRegion {
                    goals,
                    deciders: [self.decider(0), self.decider(1)],
                    starts: spots,
                    first_row: self.state.row,
                    sizes: [0; 2],
                    level: spots[0].depth.min(spots[1].depth),
                });
                if is_one_branch && goals.is_none() {
                    self.take([true, true])
                } else {
                    Ok(AlignerMove::Other)
                }
            }
        }
    }

    #[inline(never)]
    fn look_ahead(&mut self) -> Result<Option<[TokenIndex; 2]>, Error> {
        let AlignerState { row, paid_by, .. } = self.state;
        if paid_by > row + CREDIT {
            return Ok(None);
        }
        let (goals, tokens) = phase::realign(&self.readers)?;
        self.state.paid_by = paid_by.max(row) + tokens;
        Ok(goals)
    }

    fn decider(&self, side: usize) -> Option<TokenIndex> {
        let (reader, decider) = (&self.readers[side], self.state.deciders[side]);
        let mark = decider.map(|spot| reader.token_table.atoms[spot.atom as usize].mark);
        let is_silent_branch = mark.is_some_and(|it| it.kind.is_branch() && it.key.is_none());
        match reader.atom().mark.kind {
            kind if kind.is_branch() => Some(reader.spot),
            MarkKind::Call if !is_silent_branch => self.state.latest[side],
            MarkKind::Crash => self.state.latest[side],
            _ if reader.spot.is_end() && !is_silent_branch => self.state.latest[side],
            _ => decider.or(self.state.latest[side]),
        }
    }

    #[inline(always)]
    fn rank(&self, side: usize) -> u32 {
        self.ranks[side].of_atoms[self.readers[side].spot.atom as usize]
    }

    /// The run that has to move. `None` once they have met.
    #[inline(always)]
    fn behind(&self, level: u32) -> Option<usize> {
        if let Some(goals) = self.state.parting.as_ref().and_then(|parting| parting.goals.as_ref())
        {
            return (0..2).find(|&side| self.readers[side].spot != goals[side]);
        }
        let ranks = [self.rank(0), self.rank(1)];
        match ranks[0].cmp(&ranks[1]) {
            _ if self.readers[0].spot.depth > level => Some(0),
            _ if self.readers[1].spot.depth > level => Some(1),
            _ if level < self.matched_depth => None,
            Ordering::Equal if level == 0 || ranks[0] > 0 => None,
            Ordering::Less | Ordering::Equal => Some(0),
            Ordering::Greater => Some(1),
        }
    }

    fn step_apart(&mut self, level: u32) -> Result<AlignerMove, Error> {
        let Some(side) = self.behind(level) else {
            self.state.region += 1;
            return Ok(self.state.parting.take().map_or(AlignerMove::Other, AlignerMove::Met));
        };
        let is_row = self.readers[side].atom().is_row;
        if let Some(parting) = &mut self.state.parting {
            parting.sizes[side] += u64::from(is_row);
        }
        self.take([side == 0, side == 1])
    }

    #[inline(always)]
    fn take(&mut self, sides: [bool; 2]) -> Result<AlignerMove, Error> {
        let (mut spots, mut is_row) = ([None; 2], false);
        for side in (0..2).filter(|&side| sides[side]) {
            let reader = &mut self.readers[side];
            let (atom, spot) = (reader.atom(), Some(reader.spot));
            if atom.mark.kind != MarkKind::Unwind {
                self.state.latest[side] = spot;
            }
            if atom.can_decide() {
                self.state.deciders[side] = spot;
            }
            (spots[side], is_row) = (spot, is_row || atom.is_row);
            reader.next_atom()?;
        }
        if !is_row {
            return Ok(AlignerMove::Other);
        }
        self.state.row += 1;
        (0..2)
            .filter(|&side| sides[side])
            .for_each(|side| self.state.row_ends[side] = self.state.row);
        Ok(AlignerMove::Row(spots))
    }
}
