//! What ran near a moment, by the alignment alone: each thread's statements, and the calls under way.

use std::ops::Range;

use ttd_analysis::{Alignment, Error, Place, Side};
use ttd_replayer::session::Direction::{Backward, Forward};
use ttd_trace_format::{Position, ThreadId, Tick};

/// On each side of the moment.
const INTERLEAVED_STATEMENTS: usize = 200;
const MOST_ROWS_FOR_CALLS: usize = 20_000;
const MOST_THREADS: usize = 256;

pub struct ThreadStatement {
    pub thread: ThreadId,
    pub position: Position,
    pub place: Place,
}

/// The statements of all the threads of a process around a position, in the order in which they ran.
pub fn interleaved(
    alignment: &Alignment,
    side: Side,
    position: Position,
) -> Result<Vec<ThreadStatement>, Error> {
    let strands = alignment.strands().into_iter().enumerate();
    let threads = strands.filter_map(|(index, it)| {
        Some((index, it.threads[side].filter(|it| it.0 == position.image)?.1))
    });
    let mut all = Vec::new();
    for (strand, thread) in threads.take(MOST_THREADS) {
        let Some(latest) = alignment.row_of_strand_at(strand, side, position)? else { continue };
        for direction in [Backward, Forward] {
            // The other run may have many rows of its own between this one's.
            let (mut from, mut found) = (latest, 0);
            while found <= INTERLEAVED_STATEMENTS
                && from.abs_diff(latest) < MOST_ROWS_FOR_CALLS as u64
            {
                let mut rows = alignment.rows(from, direction, INTERLEAVED_STATEMENTS, None)?;
                rows.retain(|row| row.strand == strand);
                let Some((first, last)) = rows.first().zip(rows.last()) else { break };
                from = if direction == Forward { last.index + 1 } else { first.index };
                let cells = Vec::from_iter(rows.iter().filter_map(|row| row.cells[side]));
                found += cells.len();
                all.extend(cells.into_iter().map(|cell| (cell.position, thread, cell.site)));
            }
        }
    }
    all.sort_by_key(|it| it.0);
    let middle = all.partition_point(|it| it.0 <= position);
    let near = all
        .into_iter()
        .take(middle + INTERLEAVED_STATEMENTS)
        .skip(middle.saturating_sub(INTERLEAVED_STATEMENTS));
    Ok(near
        .map(|(position, thread, site)| ThreadStatement {
            thread,
            position,
            place: alignment.place(side, site),
        })
        .collect())
}

pub struct CallSpan {
    pub function: String,
    pub depth: u32,
    pub ticks: Range<Tick>,
    /// Of its first statement within those ticks.
    pub position: Position,
}

/// The calls within some ticks, of the thread that runs at `position` among them. `None` if too much ran.
pub fn calls_within(
    alignment: &Alignment,
    side: Side,
    position: Position,
    ticks: Range<Tick>,
) -> Result<Option<Vec<CallSpan>>, Error> {
    let Some(latest) =
        alignment.row_at(side, position)?.map(|it| alignment.row(it)).transpose()?.flatten()
    else {
        return Ok(Some(Vec::new()));
    };
    let mut cells = Vec::new();
    for direction in [Backward, Forward] {
        let rows = alignment.rows(latest.index, direction, MOST_ROWS_FOR_CALLS, None)?;
        let ours = Vec::from_iter(rows.iter().filter(|row| row.strand == latest.strand));
        let near =
            Vec::from_iter(ours.iter().filter_map(|row| Some((row.depth, row.cells[side]?))));
        if ours.len() == MOST_ROWS_FOR_CALLS
            && near.iter().filter(|it| !ticks.contains(&it.1.position.tick)).count() <= 1
        {
            return Ok(None);
        }
        cells.extend(near);
    }
    let first = cells.partition_point(|it| it.1.position.tick < ticks.start).saturating_sub(1);
    let (mut spans, mut open) = (Vec::<CallSpan>::new(), Vec::<usize>::new());
    let mut shallowest = u32::MAX;
    for &(depth, cell) in cells[first..].iter().take_while(|it| it.1.position.tick <= ticks.end) {
        let is_over =
            |span: &CallSpan| span.depth > depth || span.depth == depth && cell.begins_call;
        while let Some(index) = open.pop_if(|index| is_over(&spans[*index])) {
            spans[index].ticks.end = cell.position.tick;
        }
        if open.last().is_none_or(|&index| spans[index].depth < depth) {
            // A call that is first seen when its callee returns was under way all along.
            let start = if depth < shallowest && !cell.begins_call {
                ticks.start
            } else {
                cell.position.tick
            };
            let function = alignment.place(side, cell.site).short_function().unwrap_or("??".into());
            open.push(spans.len());
            spans.push(CallSpan {
                function,
                depth,
                ticks: start..ticks.end,
                position: cell.position,
            });
        }
        shallowest = shallowest.min(depth);
    }
    Ok(Some(spans))
}
