//! The values that made a branch go one way in one run and another in the other.

use ttd_replayer::session::Session;
use ttd_symbols::Format;
use ttd_trace_format::Position;

use super::machine_operands;
use super::replays::{Replays, try_seek};
use crate::source_line::{Globals, Mention, mentions};
use crate::{Comparison, Error, Region};

const MOST: usize = 6;

#[derive(Clone, Debug)]
pub struct Operand {
    /// A variable that the branch's line names. `None` for what the machine compared, which is
    /// given when no variable tells the runs apart.
    pub name: Option<String>,
    /// Not yet safe to print.
    pub values: [String; 2],
    /// By more than an address.
    pub differs: bool,
}

/// A variable's name, its value, and that again without addresses.
type Sighting = (String, String, String);

/// Those that differ come first.
pub fn at(
    comparison: &Comparison,
    replays: &mut Replays<'_>,
    region: &Region,
) -> Result<Vec<Operand>, Error> {
    let [Some(failing), Some(passing)] = region.starts else { return Ok(Vec::new()) };
    let (positions, (side, site)) = ([failing, passing], region.site);
    let place = comparison.alignment.place(side, site);
    let mentions = mentions(&comparison.subject(side).text(&place).unwrap_or_default());
    let (globals, function) = (replays.globals.clone(), place.function.as_deref());
    let [(ours, our_test), (theirs, their_test)] =
        replays.both(positions.map(|at| at.image), |side, session| {
            let position = positions[side as usize];
            let compared = machine_operands::before(session, position)?;
            Ok((
                sightings(session, &globals[side as usize], position, &mentions, function)?,
                compared,
            ))
        })?;
    let pair = |(name, shown, bare): Sighting| {
        let other = theirs.iter().find(|other| other.0 == name)?;
        Some(Operand {
            name: Some(name),
            values: [shown, other.1.clone()],
            differs: bare != other.2,
        })
    };
    let mut operands: Vec<Operand> = ours.into_iter().filter_map(pair).collect();
    if let Some((ours, theirs)) = our_test.zip(their_test).filter(|(ours, theirs)| ours != theirs)
        && !operands.iter().any(|operand| operand.differs)
    {
        operands.push(Operand { name: None, values: [ours, theirs], differs: true });
    }
    operands.sort_by_key(|operand| !operand.differs);
    operands.truncate(MOST);
    Ok(operands)
}

fn sightings(
    session: &mut Session,
    globals: &Globals,
    position: Position,
    mentions: &[Mention],
    function: Option<&str>,
) -> Result<Vec<Sighting>, Error> {
    const DEEPEST: usize = 64;
    let mut sightings: Vec<Sighting> = Vec::new();
    if mentions.is_empty() || !try_seek(session, position)? {
        return Ok(sightings);
    }
    let view = session.view()?;
    let frame = view.frames().take(DEEPEST).find(|frame| frame.function.as_deref() == function);
    let Some(frame) = frame else { return Ok(sightings) };
    let locals = view.program().locals(&view, &frame);
    for mention in mentions {
        let Some((path, value)) = globals.evaluate(&view, &frame, &locals, mention) else {
            continue;
        };
        let [shown, bare] = [false, true].map(|hide_addresses| {
            value.text(view.program(), &view, &Format { hide_addresses, ..Format::brief() })
        });
        // The far side of a `&&` may not be valid yet.
        if !shown.starts_with('<') && sightings.iter().all(|it| it.0 != *path) {
            sightings.push((path.clone(), shown, bare));
        }
    }
    Ok(sightings)
}
