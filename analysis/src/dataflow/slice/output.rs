//! Finds where in a run the bytes of its output were written.

use std::ops::Range;

use ttd_replayer::recording::{Error, Recording};
use ttd_replayer::session::SessionError;
use ttd_text::counted;
use ttd_trace_format::{Effect, ImageId, OutputBytes, Position, Span, Stream};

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

/// What a run wrote to standard output, and when.
pub struct OutputOfRun {
    pub bytes: Vec<u8>,
    pieces: Vec<OutputPiece>,
}

impl OutputOfRun {
    /// What the system calls of one image wrote between two of its positions.
    pub fn written_within(&self, stretch: std::ops::Range<Position>) -> Vec<u8> {
        let pieces = self.placed().filter(|(_, piece)| stretch.contains(&piece.position));
        pieces
            .flat_map(|(offset, piece)| self.bytes.get(offset..offset + piece.length as usize))
            .flatten()
            .copied()
            .collect()
    }

    /// It takes a replay. `None` if there are more than `most` bytes.
    pub fn read(recording: &Recording, most: u64) -> Result<Option<Self>, SessionError> {
        let (pieces, mut bytes) = (pieces(recording, Stream::Output)?, Vec::new());
        if pieces.iter().fold(0u64, |sum, piece| sum.saturating_add(piece.length)) > most {
            return Ok(None);
        }
        let mut writers = Vec::from_iter(pieces.iter().map(|piece| piece.position.image));
        writers.dedup();
        if !writers.is_empty() {
            let only = (writers.len() == 1).then_some(&writers[..]);
            ttd_replayer::replay(recording, only, &mut |stream, piece| {
                bytes.extend(if stream == Stream::Output { piece } else { &[] });
                Ok(())
            })?;
        }
        Ok(Some(Self { bytes, pieces }))
    }

    /// Each piece with its offset.
    fn placed(&self) -> impl Iterator<Item = (usize, &OutputPiece)> {
        self.pieces.iter().scan(0, |end, piece| {
            Some((std::mem::replace(end, *end + piece.length as usize), piece))
        })
    }

    /// The bytes that one image wrote, unless another wrote between them. If it wrote none, they are
    /// taken to belong at the end.
    pub fn part_of(&self, image: ImageId) -> Option<Range<usize>> {
        let own = Vec::from_iter(self.placed().filter(|(_, piece)| piece.position.image == image));
        let start = own.first().map_or(self.bytes.len(), |(offset, _)| *offset);
        let end = own.last().map_or(start, |(offset, piece)| offset + piece.length as usize);
        let length: u64 = own.iter().map(|(_, piece)| piece.length).sum();
        (length == (end - start) as u64 && end <= self.bytes.len()).then_some(start..end)
    }

    pub fn first_wrong_offset(&self, expected: &[u8]) -> Option<usize> {
        let right =
            self.bytes.iter().zip(expected).take_while(|(had, wanted)| had == wanted).count();
        (self.bytes != expected).then_some(right)
    }

    /// The system call that wrote the byte at an offset, or the last byte if that is past the end, and
    /// where in memory the byte then was.
    pub fn write_near(&self, offset: usize) -> Option<(Position, Span)> {
        let offset = offset.min(self.bytes.len().checked_sub(1)?);
        let (start, piece) =
            self.placed().find(|(start, piece)| offset < start + piece.length as usize)?;
        Some((piece.position, Span::new(piece.span?.start + (offset - start) as u64, 1)))
    }
}
