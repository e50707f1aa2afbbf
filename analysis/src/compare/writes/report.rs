//! Puts a written byte in the user's terms: its text, and the statement that wrote it.

use std::os::unix::ffi::OsStrExt;

use ttd_replayer::session::{Direction, Session, StopReason, Stops, WatchKind, Watchpoint};
use ttd_text::{counted, printable_bytes};
use ttd_trace_format::{Position, Span};

use super::DestinationPair;
use super::capture::ByteOrigin;
use super::contents::ContentsPiece;
use super::destinations::{WriteDestination, from_folder};
use super::words::NearbyBytes;
use crate::Error;
use crate::code::statement::Place;
use crate::compare::comparison::Comparison;
use crate::compare::values::{Holder, Noise, Replays, ValueDivergence};
use crate::runs::side::Side;

/// A bare `write` is reached through fewer frames of a library than this.
const BUFFERING_FRAMES: usize = 3;
/// Of a long line, so many bytes are shown before the difference, and after it.
const SHOWN: [usize; 2] = [60, 140];

/// The statement that wrote a byte.
struct WritingStatement {
    position: Position,
    place: Place,
    /// The one that had put the byte in the program's own buffer, if that is another.
    stored_by: Option<Place>,
}

pub fn difference(
    comparison: &Comparison,
    replays: &mut Replays<'_>,
    pair: DestinationPair<'_>,
    destination: WriteDestination,
    at: [u64; 2],
    noise: Option<Noise>,
) -> Result<ValueDivergence, Error> {
    let (mut writers, mut positions) = ([None, None], [Position::default(); 2]);
    for (index, side) in Side::BOTH.into_iter().enumerate() {
        writers[index] = writer(replays, pair, side, at[index])?;
        positions[index] = match &writers[index] {
            Some(writer) => writer.position,
            None => replays.session(side, comparison.subject(side).image)?.end(),
        };
    }
    // A byte tells more than the want of one.
    let has_byte = |side: usize| pair.contents[side].piece_at(at[side]).0 != ContentsPiece::PastEnd;
    let (place, stored_by) = match writers {
        [Some(ours), theirs] if has_byte(0) || theirs.is_none() => (ours.place, ours.stored_by),
        [_, Some(theirs)] => {
            (comparison.counterpart(Side::Passing, &theirs.place).unwrap_or(theirs.place), None)
        }
        _ => return Err(Error::Incomparable("bug in ttd: nothing wrote a written byte".into())),
    };
    let (values, line) = values(pair, at).map_err(Error::Scratch)?;
    let holder = Holder::Output { destination, offset: at[0], line };
    let row = comparison.alignment.row_at(Side::Failing, positions[Side::Failing])?;
    Ok(ValueDivergence {
        place,
        stored_by,
        row,
        positions,
        holder,
        values: values.map(Into::into),
        noise,
    })
}

/// Why some bytes that the kernel copied cannot be compared.
pub fn copy(
    comparison: &Comparison,
    replays: &mut Replays<'_>,
    pair: DestinationPair<'_>,
    destination: &WriteDestination,
    at: [u64; 2],
) -> Result<String, Error> {
    let pieces = [0, 1].map(|side| pair.contents[side].piece_at(at[side]).0);
    let side = if matches!(pieces[0], ContentsPiece::Copied { .. }) {
        Side::Failing
    } else {
        Side::Passing
    };
    let source = match pieces[side] {
        ContentsPiece::Copied { from: Some(file), .. } => {
            let path = &pair.runs[side].plan.files.list[file].path;
            let path = from_folder(comparison.subject(side), path).as_os_str().as_bytes();
            format!("{}, which may have changed between the runs", printable_bytes(path))
        }
        _ => "a pipe or a socket".into(),
    };
    let writer = writer(replays, pair, side, at[side])?;
    let place = writer.map(|it| format!(" at {}", it.place.with_function())).unwrap_or_default();
    Ok(format!(
        "from byte {} on, {destination} is not in the traces: the kernel copied it{place} from {source}",
        at[side]
    ))
}

fn writer(
    replays: &mut Replays<'_>,
    pair: DestinationPair<'_>,
    side: Side,
    offset: u64,
) -> Result<Option<WritingStatement>, Error> {
    let index = side as usize;
    let origin = pair.runs[index].captured.origin(pair.contents[index], offset);
    let Some(ByteOrigin { position, address, is_mapped }) = origin else { return Ok(None) };
    let session = replays.session(side, position.image)?;
    session.seek_near(position)?;
    let (call, depth) = innermost_own_place(session)?;
    let call = WritingStatement { position, place: call, stored_by: None };
    let Some(address) = address else { return Ok(Some(call)) };
    let watchpoint = Watchpoint { span: Span::new(address, 1), kind: WatchKind::Write };
    let stops = Stops { watchpoints: vec![watchpoint], ..Stops::default() };
    if session.resume(Direction::Backward, &stops)?.reason == StopReason::Start {
        return Ok(Some(call));
    }
    let (store, store_depth) = innermost_own_place(session)?;
    // A library that buffers makes the system call later, on behalf of some other statement.
    let buffer_is_own = depth.is_some_and(|it| it < BUFFERING_FRAMES || store_depth == Some(0));
    Ok(Some(match store_depth {
        None if !is_mapped => call,
        _ if buffer_is_own && !is_mapped => WritingStatement {
            stored_by: (store.source != call.place.source).then_some(store),
            ..call
        },
        _ => WritingStatement { position: session.position(), place: store, stored_by: None },
    }))
}

/// With the index of its frame. Where no own code is on the stack, it is an address in the
/// executable, which at least says which program this is.
fn innermost_own_place(session: &mut Session) -> Result<(Place, Option<usize>), Error> {
    if session.select_own_frame()? {
        return Ok((
            Place::of_frame(session.frame()?, session.snapshot()),
            Some(session.frame_index()),
        ));
    }
    let (view, process) = (session.view()?, session.snapshot());
    let program = session.recording().program_file(session.position().image).map(|it| it.contents);
    let mut places = view.frames().map(|frame| Place::of_frame(frame, process));
    let outer = places.find(|place| place.binary.as_ref().map(|it| it.hash()) == program);
    Ok((outer.map_or_else(|| session.frame().map(|it| Place::of_frame(it, process)), Ok)?, None))
}

/// What each side has there. For text that is the line, and its number comes with it.
fn values(pair: DestinationPair<'_>, at: [u64; 2]) -> std::io::Result<([String; 2], Option<u64>)> {
    let around = NearbyBytes::read(pair, at, 0)?;
    let describe = |side: usize, as_line: bool| match pair.contents[side].piece_at(at[side]).0 {
        ContentsPiece::PastEnd => {
            format!("missing (it ends after {})", counted(at[side] as usize, "byte"))
        }
        ContentsPiece::Untouched => "not written".into(),
        ContentsPiece::Copied { .. } => "copied by the kernel".into(),
        _ if as_line => line_around(&around.bytes[side], around.at[side]),
        _ => format!("{:#04x}", around.bytes[side][around.at[side]]),
    };
    let lines = [0, 1].map(|side| describe(side, true));
    if !around.is_text() || lines[0] == lines[1] {
        return Ok(([0, 1].map(|side| describe(side, false)), None));
    }
    let mut number = 1;
    for (range, _) in pair.contents[0]
        .pieces_in(0..at[0])
        .filter(|it| matches!(it.1, ContentsPiece::Spooled { .. }))
    {
        const CHUNK: u64 = 1 << 20;
        for start in range.clone().step_by(CHUNK as usize) {
            let bytes =
                pair.contents[0].read(pair.spools()[0], start..range.end.min(start + CHUNK))?;
            number += memchr::memchr_iter(b'\n', &bytes).count() as u64;
        }
    }
    Ok((lines, Some(number)))
}

fn line_around(bytes: &[u8], at: usize) -> String {
    let start = memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |newline| newline + 1);
    let end = memchr::memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |newline| at + newline);
    let shown = start.max(at.saturating_sub(SHOWN[0]))..end.min(at + SHOWN[1]);
    let [before, after] =
        [shown.start > start, shown.end < end].map(|it| if it { "…" } else { "" });
    format!("\"{before}{}{after}\"", printable_bytes(&bytes[shown]))
}
