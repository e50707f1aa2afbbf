//! The values that made a branch go one way in one run and another in the other.

use std::ops::RangeInclusive;

use ttd_replayer::session::{Direction, Session, ThreadView};
use ttd_symbols::{Format, Frame, Read, Target, Value};
use ttd_text::Untrusted;
use ttd_trace_format::Position;

use super::machine_operands;
use super::replays::{Replays, try_seek};
use super::tested::{Condition, Tested};
use crate::Error;
use crate::code::source_line::{Globals, Mention, mentions, statement_around};
use crate::code::statement::Place;
use crate::compare::alignment::Region;
use crate::compare::comparison::Comparison;
use crate::dataflow::slice::span_of;
use crate::runs::side::Side;

const MOST: usize = 6;
/// Of one condition.
const MOST_ROWS: usize = 12;

#[derive(Clone, Debug)]
pub struct BranchOperand {
    /// A variable that the branch tested. `None` for what the machine compared, which is given
    /// when no variable tells the runs apart.
    pub name: Option<Untrusted>,
    pub values: [Untrusted; 2],
    /// By more than an address.
    pub differs: bool,
}

/// A variable at the branch, in one run.
struct OperandReading {
    name: String,
    text: String,
    without_addresses: String,
    evidence: TestEvidence,
    /// When the condition read it, if it has changed since.
    read_at: Option<Position>,
}

/// That the branch tested a variable, from the weakest to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum TestEvidence {
    None,
    /// It tested a number that equals the variable, which must be so in both runs.
    EqualNumber,
    Certain,
}

/// Those that differ come first.
pub fn at(
    comparison: &Comparison,
    replays: &mut Replays<'_>,
    region: &Region,
) -> Result<Vec<BranchOperand>, Error> {
    let [Some(failing), Some(passing)] = region.starts else { return Ok(Vec::new()) };
    let (positions, (side, site)) = ([failing, passing], region.site);
    let place = comparison.alignment.place(side, site);
    let source = comparison.subject(side).source(&place);
    let lines = statement_at(comparison, side, &place);
    let texts = lines.into_iter().flatten().filter_map(|line| source.as_ref()?.line(line));
    let in_statement = Vec::from_iter(texts.flat_map(mentions));
    let on_line = mentions(&comparison.subject(side).text(&place).unwrap_or_default());
    let starts = [
        start_of(comparison, region, Side::Failing)?,
        start_of(comparison, region, Side::Passing)?,
    ];
    let globals = replays.globals.clone();
    let [(ours, our_test), (theirs, their_test)] =
        replays.both(positions.map(|at| at.image), |side, session| {
            let (position, globals) = (positions[side], &globals[side]);
            let condition = Condition::run(session, starts[side], position)?;
            // Where a run crashed or a library called back, nothing was tested.
            let mentions = if condition.is_some() { &in_statement } else { &on_line };
            let mut sight = |position, condition| match try_seek(session, position)? {
                true => readings(session, globals, &place, mentions, condition),
                false => Ok(Vec::new()),
            };
            let mut readings = sight(position, condition.as_ref())?;
            for sighting in &mut readings {
                let Some(position) = sighting.read_at else { continue };
                let earlier =
                    sight(position, None)?.into_iter().find(|it| it.name == sighting.name);
                if let Some(OperandReading { text, without_addresses, .. }) = earlier {
                    (sighting.text, sighting.without_addresses) = (text, without_addresses);
                }
            }
            Ok((readings, machine_operands::before(session, position)?))
        })?;
    let pair = |ours: OperandReading| {
        let theirs = theirs.iter().find(|theirs| theirs.name == ours.name)?;
        let evidence = [ours.evidence, theirs.evidence];
        let is_tested =
            evidence.contains(&TestEvidence::Certain) || !evidence.contains(&TestEvidence::None);
        is_tested.then(|| BranchOperand {
            differs: ours.without_addresses != theirs.without_addresses,
            name: Some(ours.name.into()),
            values: [ours.text.into(), theirs.text.as_str().into()],
        })
    };
    let mut operands: Vec<BranchOperand> = ours.into_iter().filter_map(pair).collect();
    if let Some((ours, theirs)) = our_test.zip(their_test).filter(|(ours, theirs)| ours != theirs)
        && !operands.iter().any(|operand| operand.differs)
    {
        operands.push(BranchOperand {
            name: None,
            values: [ours.into(), theirs.into()],
            differs: true,
        });
    }
    operands.sort_by_key(|operand| !operand.differs);
    operands.truncate(MOST);
    Ok(operands)
}

/// Where a run began the statement in which it decided.
fn start_of(
    comparison: &Comparison,
    region: &Region,
    side: Side,
) -> Result<Option<Position>, Error> {
    let (alignment, depth) = (&comparison.alignment, region.depth(side));
    let rows = alignment.rows(region.rows.start, Direction::Backward, MOST_ROWS, Some(depth))?;
    let rows =
        rows.iter().rev().take_while(|row| (row.strand, row.depth) == (region.strand, depth));
    let cells = rows.filter_map(|row| row.cells[side]);
    let mut cells = cells.filter(|cell| Some(cell.position) <= region.starts[side]);
    let Some(last) = cells.next() else { return Ok(None) };
    let place = alignment.place(side, last.site);
    let (lines, mut begun) = (statement_at(comparison, side, &place), vec![last]);
    for cell in cells {
        let is_in_statement = alignment.line(side, cell.site).is_some_and(|(file, line)| {
            place.file() == Some(file) && lines.as_ref().is_some_and(|it| it.contains(&line))
        });
        let is_earlier_turn = begun.iter().any(|later| later.position.pc == cell.position.pc);
        if !is_in_statement || is_earlier_turn || begun.iter().any(|later| later.begins_call) {
            break;
        }
        begun.push(cell);
    }
    Ok(begun.last().map(|cell| cell.position))
}

fn statement_at(comparison: &Comparison, side: Side, place: &Place) -> Option<RangeInclusive<u32>> {
    Some(statement_around(&*comparison.subject(side).source(place)?, place.line()?))
}

/// At the cursor, of what is mentioned and of any local that a macro tested.
fn readings(
    session: &Session,
    globals: &Globals,
    place: &Place,
    mentions: &[Mention],
    condition: Option<&Condition>,
) -> Result<Vec<OperandReading>, Error> {
    const DEEPEST: usize = 64;
    let view = session.view()?;
    let frame = view.frames().take(DEEPEST).find(|frame| frame.function == place.function);
    let Some(frame) = frame else { return Ok(Vec::new()) };
    let locals = view.program().locals(&view, &frame);
    let mentioned = mentions.iter().filter_map(|it| globals.evaluate(&view, &frame, &locals, it));
    let mentioned = Vec::from_iter(mentioned);
    let values = mentioned.iter().map(|it| &it.1).chain(locals.iter().map(|it| &it.value));
    let variables = Vec::from_iter(values.filter_map(|value| Some(span_of(&value.memory()?))));
    let tested = condition.map(|condition| condition.tested(&variables));
    let hidden = locals.iter().filter(|local| {
        let memory = local.value.memory().filter(|_| local.value.bits(&view).is_some());
        local.name != "this"
            && mentions.iter().all(|mention| mention.name() != local.name)
            && memory
                .zip(tested.as_ref())
                .is_some_and(|(it, tested)| tested.has_memory(span_of(&it)))
    });
    let mut readings: Vec<OperandReading> = Vec::new();
    for (name, value) in mentioned.into_iter().chain(hidden.map(|it| (&it.name, it.value.clone())))
    {
        let print = |hide_addresses| {
            value.print(view.program(), &view, &Format { hide_addresses, ..Format::brief() })
        };
        let (ttd_symbols::Printed { text, is_available, .. }, without_addresses) =
            (print(false), print(true).text);
        // The far side of a `&&` may not be valid yet.
        if is_available && readings.iter().all(|it| it.name != *name) {
            let weigh = |tested| evidence(tested, &view, &frame, name, &value);
            let evidence = tested.as_ref().map_or(TestEvidence::Certain, weigh);
            let read_at = (tested.as_ref().zip(value.memory()))
                .and_then(|(tested, memory)| tested.moment_of_reading(span_of(&memory)));
            let name = name.clone();
            readings.push(OperandReading { name, text, without_addresses, evidence, read_at });
        }
    }
    Ok(readings)
}

fn evidence(
    tested: &Tested,
    view: &ThreadView<'_>,
    frame: &Frame,
    name: &str,
    value: &Value,
) -> TestEvidence {
    let memory = value.memory().map(|range| span_of(&range));
    if let Some((span, bits)) = memory.zip(value.bit_field()) {
        return if tested.has_bits(span.start, bits) {
            TestEvidence::Certain
        } else {
            TestEvidence::None
        };
    }
    let reads =
        memory.is_none().then(|| view.program().evaluate_with_reads(view, frame, name).ok());
    let reads = reads.flatten();
    let is_tested = |read: &Read| matches!(read, Read::Register(it) if tested.has_register(*it));
    if memory.is_some_and(|span| tested.has_memory(span))
        || reads.as_ref().is_some_and(|reads| reads.contents.iter().any(is_tested))
    {
        return TestEvidence::Certain;
    }
    let size = memory.map(|span| span.length).or(reads.and_then(|it| it.size)).unwrap_or(8);
    let has_copy = match (value.bits(view), memory) {
        (Some(bits), _) => bits.is_ok_and(|bits| tested.has_copy_of(bits as u64, size)),
        // Such as the length of a slice, or what an `Option` holds.
        (None, Some(span)) if size <= 16 => {
            let (mut bytes, half) = ([0; 16], size.div_ceil(2));
            view.read(span.start, &mut bytes[..size as usize])
                && [0, half].into_iter().any(|start| {
                    tested.has_copy_of((u128::from_le_bytes(bytes) >> (8 * start)) as u64, half)
                })
        }
        (None, _) => false,
    };
    if has_copy { TestEvidence::EqualNumber } else { TestEvidence::None }
}
