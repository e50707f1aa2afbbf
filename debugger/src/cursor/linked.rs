//! Two cursors in two aligned runs: where each divergence puts them, and how one follows the other.

use std::ops::Range;
use std::sync::Arc;

use ttd_analysis::{Alignment, Comparison, Error, Place, Region, Row, Side};
use ttd_replayer::session::Direction;
use ttd_trace_format::Position;

use super::Move;
use crate::task::{TaskError, TaskResult};

/// Where to send the cursors for a divergence.
#[derive(Clone)]
pub struct DivergenceTarget {
    /// That of its region. `None` for a difference in values.
    pub index: Option<u64>,
    /// By side, each with its statement.
    pub targets: [Option<(Position, Option<Place>)>; 2],
}

/// Safe to print.
pub struct Wording {
    pub sentence: String,
    /// By side, the way that the run went.
    pub ways: [String; 2],
}

/// A region as its list has it.
#[derive(Clone)]
pub struct Listed {
    pub side: Side,
    pub place: Place,
    pub sizes: [u64; 2],
    pub rejoin: Option<Place>,
}

fn region(comparison: &Comparison, index: u64) -> TaskResult<Region> {
    comparison
        .alignment
        .region(index)?
        .ok_or_else(|| TaskError::failed("there is no such divergence"))
}

impl DivergenceTarget {
    pub fn first(comparison: &Comparison) -> Option<Self> {
        if let Some(divergence) = &comparison.divergence {
            let departures = Side::BOTH.map(|side| divergence.departure(side));
            let targets = departures.map(|it| Some((it.position?, it.place.clone())));
            return Some(Self { index: Some(0), targets });
        }
        let value = comparison.observations().value.as_ref()?;
        // Another process may have written what differs, and the window shows only one.
        let targets = Side::BOTH.map(|side| {
            let position = value.positions[side];
            (position.image == comparison.subject(side).image).then_some((position, None))
        });
        Some(Self { index: None, targets })
    }

    pub fn at(comparison: &Comparison, index: u64) -> TaskResult<Self> {
        if let Some(first) = Self::first(comparison).filter(|_| index == 0) {
            return Ok(first);
        }
        let region = region(comparison, index)?;
        let (decider, site) = region.site;
        let place = comparison.alignment.place(decider, site);
        let place_in = |side| match side == decider || !comparison.binaries_differ() {
            true => Some(place.clone()),
            false => comparison.counterpart(decider, &place),
        };
        let targets = Side::BOTH.map(|side| Some((region.starts[side]?, place_in(side))));
        Ok(Self { index: Some(index), targets })
    }

    /// How its sentence will begin.
    pub fn heading(&self) -> String {
        let place = self.targets.iter().flatten().find_map(|(_, place)| place.as_ref());
        place.map(|place| format!("At {}, …", place.with_function())).unwrap_or("…".into())
    }
}

impl Wording {
    pub fn of(comparison: &Comparison, index: u64) -> TaskResult<Self> {
        let later = (index > 0)
            .then(|| Ok::<_, TaskError>(comparison.explain(&region(comparison, index)?)?));
        let later = later.transpose()?;
        let divergence =
            later.as_ref().or(comparison.divergence.as_ref()).ok_or(TaskError::Cancelled)?;
        Ok(Self {
            sentence: comparison.describe(divergence),
            ways: Side::BOTH.map(|side| divergence.describe_way(side)),
        })
    }
}

impl Listed {
    pub fn all(comparison: &Comparison, indexes: Range<u64>) -> TaskResult<Vec<Self>> {
        let alignment = &comparison.alignment;
        let regions = alignment.regions(indexes)?.into_iter().map(|region| Self {
            side: region.site.0,
            place: alignment.place(region.site.0, region.site.1),
            sizes: region.sizes,
            rejoin: region.rejoin.map(|site| alignment.place(Side::Failing, site)),
        });
        Ok(regions.collect())
    }
}

/// The region after or before `current`, or else after or before a cursor.
pub fn neighbouring_region(
    comparison: &Comparison,
    current: Option<u64>,
    cursor: Option<(Side, Position)>,
    direction: Direction,
) -> TaskResult<Option<u64>> {
    let (alignment, is_forward) = (&comparison.alignment, direction == Direction::Forward);
    let row =
        cursor.map(|(side, position)| alignment.row_at(side, position)).transpose()?.flatten();
    let index = match (current, cursor.zip(row)) {
        (Some(index), _) if is_forward => Some(index + 1),
        (Some(index), _) => index.checked_sub(1),
        (None, None) => is_forward.then_some(0),
        (None, Some(((side, position), row))) => {
            // Several regions can begin in the cursor's own statement, on either side of it.
            let mut ahead = alignment.region_near(row, Direction::Forward)?;
            let is_behind = |it: &Region| {
                let start = it.starts[side].filter(|_| it.rows.start <= row + 1);
                start.is_some_and(|start| start < position || start == position && is_forward)
            };
            while let Some(passed) = ahead.take_if(|region| is_behind(region)) {
                ahead = alignment.region(passed.index + 1)?;
            }
            let ahead = ahead.map_or(alignment.region_count(), |region| region.index);
            ahead.checked_sub(u64::from(!is_forward))
        }
    };
    Ok(index.filter(|&index| index < alignment.region_count()))
}

/// From the latest statement begun, out to the call in which `line` is still running. If there is
/// none, only the former.
pub fn rows_out_to(
    alignment: &Alignment,
    side: Side,
    latest: u64,
    line: Option<&(Arc<str>, u32)>,
) -> Result<Vec<Row>, Error> {
    const DEEPEST: usize = 12;
    let is_it = |row: &Row| {
        let here = row.cells[side].and_then(|cell| alignment.line(side, cell.site));
        here == line.map(|(file, line)| (file, *line))
    };
    let mut rows = Vec::from_iter(alignment.row(latest)?);
    while let Some(row) = rows.last().copied().filter(|_| line.is_some() && rows.len() < DEEPEST) {
        if is_it(&row) {
            return Ok(rows);
        }
        let Some(depth) = row.depth.checked_sub(1) else { break };
        let caller = alignment.rows(row.index, Direction::Backward, 1, Some(depth))?.pop();
        let Some(caller) = caller.filter(|it| it.strand == row.strand) else { break };
        rows.push(caller);
    }
    rows.truncate(1);
    Ok(rows)
}

/// The move that takes the other run to the same moment as a cursor, which is in `place`.
pub fn following(
    comparison: &Comparison,
    side: Side,
    position: Position,
    place: &Place,
) -> TaskResult<Option<Move>> {
    let (alignment, other) = (&comparison.alignment, side.other());
    let Some(latest) = alignment.row_at(side, position)? else { return Ok(None) };
    let rows = rows_out_to(alignment, side, latest, place.source.as_ref())?;
    let cells = rows.first().and_then(|row| row.cells[side].zip(row.cells[other]));
    let facing =
        rows.last().and_then(|row| row.cells[other]).map(|it| alignment.place(other, it.site));
    let Some((ours, theirs)) = cells else {
        return Ok(alignment.counterpart(side, position)?.map(|at| Move::Seek(at, None)));
    };
    if position == ours.position {
        return Ok(Some(Move::Seek(theirs.position, facing)));
    }
    // Within a statement, the same code most often takes the same number of ticks.
    let tick = theirs.position.tick + (position.tick - ours.position.tick);
    let guess = Position { tick, pc: position.pc, ..theirs.position };
    let guess = Some(guess).filter(|_| !comparison.binaries_differ());
    Ok(Some(Move::Follow { guess, start: theirs.position, returns: rows.len() - 1, place: facing }))
}
