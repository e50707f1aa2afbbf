//! Chooses the executions of statements at which values are compared.

use std::ops::Range;

use ttd_trace_format::Position;

use crate::Error;
use crate::compare::alignment::{AlignerMove, Alignment};
use crate::paths::own_path::TokenIndex;
use crate::runs::progress::Progress;
use crate::runs::side::Side;

/// The tokens passed between two looks at whether the work was cancelled.
const STRIDE: u32 = 1 << 20;

#[derive(Clone, Copy)]
pub enum SamplingRule {
    Every,
    /// Of each statement the first few executions, then ever fewer, and the last.
    Sparse,
    /// The same, but only of changed statements.
    Changed,
    /// Each `step`th execution of one statement.
    Steps {
        statement: StatementKey,
        step: u64,
    },
}

/// The run, and the index of its atom.
pub type StatementKey = (usize, u32);

/// A row outside any region.
#[derive(Clone, Copy)]
pub struct SampledRow {
    pub pair: usize,
    pub row: u64,
    pub spots: [TokenIndex; 2],
    /// Where false, only the other run has the statement, and the spot is what this one does next.
    pub has_cell: [bool; 2],
    /// How many executions of the statement were passed over since the one chosen before it, and
    /// where that one was.
    pub gap: Option<(u64, TokenIndex)>,
}

impl SampledRow {
    pub fn statement(&self) -> StatementKey {
        let side = usize::from(!self.has_cell[0]);
        (side, self.spots[side].atom)
    }
}

#[derive(Clone, Copy)]
struct SamplingCounts {
    count: u64,
    chosen: Option<(u64, TokenIndex)>,
    /// The latest execution, if it was not chosen.
    passed_over: Option<SampledRow>,
}

struct Sampler<'a> {
    alignment: &'a Alignment,
    choice: SamplingRule,
    /// By run and atom: an index into `tallies`, plus 1.
    indexes: [Vec<u32>; 2],
    tallies: Vec<SamplingCounts>,
    samples: Vec<SampledRow>,
}

/// The chosen rows of some pairs within a window of the failing run, in order of time; and
/// whether those are all, as there were no more than `limit`.
pub fn choose(
    alignment: &Alignment,
    pairs: &[usize],
    window: Range<Position>,
    choice: SamplingRule,
    limit: usize,
    progress: &Progress,
) -> Result<(Vec<SampledRow>, bool), Error> {
    let indexes =
        alignment.own_paths.each_ref().map(|it| vec![0; it.token_meanings.token_table.atoms.len()]);
    let mut sampler =
        Sampler { alignment, choice, indexes, tallies: Vec::new(), samples: Vec::new() };
    let mut all = Vec::new();
    for &pair in pairs {
        sampler.pass_over(pair, &window, limit, progress)?;
        all.append(&mut sampler.samples);
        all.sort_by_key(|sample| (sample.spots[0].tick, sample.row));
        all.truncate(limit + 1);
    }
    let is_all = all.len() <= limit;
    all.truncate(limit);
    Ok((all, is_all))
}

impl Sampler<'_> {
    fn pass_over(
        &mut self,
        pair: usize,
        window: &Range<Position>,
        limit: usize,
        progress: &Progress,
    ) -> Result<(), Error> {
        let mut aligner = self.alignment.aligner_before(pair, Side::Failing, window.start)?;
        let token_tables = [aligner.readers[0].token_table, aligner.readers[1].token_table];
        let is_over = |spot: TokenIndex| spot.tick > window.end.tick;
        while self.samples.len() <= limit {
            let mut left = STRIDE;
            aligner.hasten(|stride| {
                left -= 1;
                let [Some(ours), Some(theirs)] = stride.spots else {
                    return left > 0 && !stride.spots[0].is_some_and(is_over);
                };
                if left == 0 || is_over(ours) || self.samples.len() > limit {
                    return false;
                }
                // A changed statement is never passed in a stride.
                let token = &token_tables[0].tokens[stride.token.0 as usize];
                if token.rows > 0 && !matches!(self.choice, SamplingRule::Changed) {
                    let mut row = stride.end_row - u64::from(token.rows);
                    for offset in 0..token.end - token.first {
                        if token_tables[0].atoms[(token.first + offset) as usize].is_row {
                            let spots = [ours.plus(token, offset), theirs.plus(token, offset)];
                            self.offer(SampledRow {
                                pair,
                                row,
                                spots,
                                has_cell: [true; 2],
                                gap: None,
                            });
                            row += 1;
                        }
                    }
                }
                true
            })?;
            let (row, spots) =
                (aligner.state.row, [aligner.readers[0].spot, aligner.readers[1].spot]);
            if is_over(spots[0]) || spots.iter().any(TokenIndex::is_end) {
                break;
            }
            if let AlignerMove::Row(cells) = aligner.step()?
                && aligner.state.parting.is_none()
            {
                self.offer(SampledRow {
                    pair,
                    row,
                    spots,
                    has_cell: cells.map(|it| it.is_some()),
                    gap: None,
                });
            }
            if left == 0 {
                progress.advance(0)?;
            }
        }
        let is_whole = self.samples.len() <= limit;
        for tally in self.tallies.drain(..).filter(|_| is_whole) {
            let Some(sample) = tally.passed_over else { continue };
            let gap = tally.chosen.map(|(count, spot)| (tally.count - count - 1, spot));
            self.samples.push(SampledRow { gap, ..sample });
        }
        self.indexes.iter_mut().for_each(|indexes| indexes.fill(0));
        Ok(())
    }

    #[inline]
    fn offer(&mut self, sample: SampledRow) {
        let (side, atom) = sample.statement();
        let token_meanings = &self.alignment.own_paths[side].token_meanings;
        let is_changed = || {
            let site = token_meanings.token_table.atoms[atom as usize].mark.site;
            token_meanings.sites[site.0 as usize].key.is_none()
        };
        match self.choice {
            SamplingRule::Every => return self.samples.push(sample),
            SamplingRule::Changed if !is_changed() => return,
            SamplingRule::Steps { statement, .. } if statement != (side, atom) => return,
            _ => {}
        }
        let index = &mut self.indexes[side][atom as usize];
        if *index == 0 {
            self.tallies.push(SamplingCounts { count: 0, chosen: None, passed_over: None });
            *index = self.tallies.len() as u32;
        }
        let tally = &mut self.tallies[*index as usize - 1];
        tally.count += 1;
        let is_chosen = match self.choice {
            SamplingRule::Steps { step, .. } => (tally.count - 1).is_multiple_of(step),
            _ => tally.count == 3 || tally.count.is_power_of_two(),
        };
        tally.passed_over = (!is_chosen).then_some(sample);
        if is_chosen {
            let earlier = tally.chosen.replace((tally.count, sample.spots[0]));
            let gap = earlier.map(|(count, spot)| (tally.count - count - 1, spot));
            self.samples.push(SampledRow { gap, ..sample });
        }
    }
}
