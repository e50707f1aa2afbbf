//! What the latest statements of a call read when they ran, for showing beside their lines.

use std::sync::Arc;

use ttd_analysis::{Alignment, Error, Side};
use ttd_replayer::session::{Direction, Session, SessionError};
use ttd_symbols::Format;
use ttd_trace_format::Position;

use super::variables::read_by_line;
use crate::cursor::linked::rows_out_to;

/// Each takes a seek.
const MOST_STATEMENTS: usize = 10;

pub type SourceLine = (Arc<str>, u32);

/// The start of the statement at `line` that is running at a position, and those before it in its call.
/// They end where a line would come twice, so that all are of one turn of a loop. The earliest is first.
pub fn latest_statements(
    alignment: &Alignment,
    side: Side,
    position: Position,
    line: &SourceLine,
) -> Result<Vec<(SourceLine, Position)>, Error> {
    let Some(latest) = alignment.row_at(side, position)? else { return Ok(Vec::new()) };
    let Some(own) = rows_out_to(alignment, side, latest, Some(line))?.pop() else {
        return Ok(Vec::new());
    };
    let rows =
        alignment.rows(own.index + 1, Direction::Backward, 4 * MOST_STATEMENTS, Some(own.depth))?;
    let in_call =
        rows.iter().rev().take_while(|row| (row.depth, row.strand) == (own.depth, own.strand));
    let mut found: Vec<(SourceLine, Position)> = Vec::new();
    for cell in in_call.filter_map(|row| row.cells[side]).take_while(|cell| !cell.begins_call) {
        let Some(here) =
            alignment.line(side, cell.site).map(|(file, number)| (file.clone(), number))
        else {
            break;
        };
        if found.last().map_or(here != *line, |(later, _)| here.0 != later.0 || here.1 >= later.1) {
            break;
        }
        found.push((here, cell.position));
    }
    found.truncate(MOST_STATEMENTS);
    found.reverse();
    Ok(found)
}

/// For each statement that reads anything: `n = 3, total = 10`. The cursor is left anywhere.
pub fn read(
    session: &mut Session,
    statements: Vec<(SourceLine, Position)>,
) -> Result<Vec<(SourceLine, String)>, SessionError> {
    let mut all = Vec::new();
    for (line, position) in statements {
        session.seek_near(position)?;
        let view = session.view()?;
        let is_at_line = |frame: &ttd_symbols::Frame| {
            frame.location.as_ref().is_some_and(|at| (&at.file, at.line) == (&line.0, line.1))
        };
        let Some(frame) = view.frames().next().filter(is_at_line) else { continue };
        let source = session.source_at(frame.point.address, &line.0);
        let text = source.as_ref().and_then(|source| source.line(line.1)).unwrap_or_default();
        let values = read_by_line(view, &frame, text).into_iter().filter_map(|expression| {
            let printed =
                view.print(&view.evaluate(&frame, &expression).ok()?, &Format::brief()).ok()?;
            printed.is_available.then(|| format!("{expression} = {}", printed.text))
        });
        let values = Vec::from_iter(values).join(", ");
        all.extend((!values.is_empty()).then_some((line, values)));
    }
    session.snapshot().check().map(|()| all)
}
