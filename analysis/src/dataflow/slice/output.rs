//! Finds where in a run the bytes of its output were written.

use ttd_replayer::recording::{Error, Recording};
use ttd_text::counted;
use ttd_trace_format::{Effect, OutputBytes, Position, Span, Stream};

/// What one system call wrote from one buffer.
pub(super) struct OutputPiece {
    pub position: Position,
    /// `None` if the bytes never were in the program's memory.
    pub span: Option<Span>,
    length: u64,
}

/// All that was written to a stream, in order, by every process of the run.
pub(super) fn pieces(recording: &Recording, wanted: Stream) -> Result<Vec<OutputPiece>, Error> {
    let mut pieces = Vec::new();
    for image in recording.run().images.values() {
        recording.scan_events(image, |event, effects| {
            let position = Position { image: image.id(), tick: event.tick, pc: event.pc };
            pieces.extend(effects.iter().filter_map(|effect| match *effect {
                Effect::Output { stream, order, bytes } if stream == wanted => {
                    let (span, length) = match bytes {
                        OutputBytes::Memory { span, .. } => (Some(span), span.length),
                        OutputBytes::Stored(bytes) => (None, bytes.len() as u64),
                    };
                    Some((order, OutputPiece { position, span, length }))
                }
                _ => None,
            }));
            true
        })?;
    }
    pieces.sort_by_key(|(order, _)| *order);
    Ok(pieces.into_iter().map(|(_, piece)| piece).collect())
}

/// The system call that wrote a byte of output, and the byte's place in memory just then.
pub fn find_output(
    recording: &Recording,
    stream: Stream,
    offset: u64,
) -> Result<(Position, Span), Error> {
    let name = if stream == Stream::Error { "standard error" } else { "standard output" };
    let mut before = 0u64;
    for OutputPiece { position, span, length } in pieces(recording, stream)? {
        if offset - before < length {
            let span = span.ok_or_else(|| {
                Error::NotFound(format!(
                    "byte {offset} of {name} did not pass through the program's own memory: the \
                     system call at {position} copied it. Try `ttd why` at that position"
                ))
            })?;
            return Ok((position, Span::new(span.start + (offset - before), 1)));
        }
        before += length;
    }
    Err(Error::NotFound(match before {
        0 => format!("{} wrote nothing to {name}", recording.name()),
        _ => format!(
            "{} wrote only {} to {name}; give an offset from 0 to {}",
            recording.name(),
            counted(before as usize, "byte"),
            before - 1
        ),
    }))
}
