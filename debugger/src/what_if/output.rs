//! What a run wrote to its standard streams, and where that differs from another run's.

use ttd_replayer::ReplayError;
use ttd_replayer::recording::Recording;
use ttd_text::Untrusted;
use ttd_trace_format::{ImageId, Stream};

use crate::documents::what_if::{DifferingLines, OutputDifference};

/// Of each stream. A changed run may print without end.
const MOST_BYTES: usize = 64 << 20;
const MOST_LINES: usize = 10;

#[derive(Clone, Default)]
pub struct RunOutput {
    /// Standard output and standard error.
    pub streams: [Vec<u8>; 2],
    pub is_cut_short: bool,
}

impl RunOutput {
    /// By a replay, which also checks the run. With an image, only of its process.
    pub fn of(recording: &Recording, image: Option<ImageId>) -> Result<Self, ReplayError> {
        let (mut output, only) = (Self::default(), image.map(|it| recording.images_of_process(it)));
        ttd_replayer::replay(recording, only.as_deref(), &mut |stream, bytes| {
            let kept = &mut output.streams[usize::from(stream == Stream::Error)];
            let room = MOST_BYTES - kept.len();
            output.is_cut_short |= bytes.len() > room;
            kept.extend(&bytes[..bytes.len().min(room)]);
            Ok(())
        })?;
        Ok(output)
    }
}

/// What is left of each without the lines that both begin and end with.
pub fn difference(recorded: &[u8], changed: &[u8]) -> Option<OutputDifference> {
    fn lines(bytes: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
        bytes.split_inclusive(|byte| *byte == b'\n')
    }
    let is_equal = |(left, right): &(&[u8], &[u8])| left == right;
    let same_start = lines(recorded).zip(lines(changed)).take_while(is_equal);
    let (line, start) = same_start.fold((1, 0), |(line, start), it| (line + 1, start + it.0.len()));
    let (recorded, changed) = (&recorded[start..], &changed[start..]);
    let same_end = lines(recorded).rev().zip(lines(changed).rev()).take_while(is_equal);
    let end: usize = same_end.map(|it| it.0.len()).sum();
    let middle = |bytes: &[u8]| {
        let mut rest = lines(&bytes[..bytes.len() - end]);
        let text = |line: &[u8]| Untrusted::from_bytes(line.strip_suffix(b"\n").unwrap_or(line));
        let first = rest.by_ref().take(MOST_LINES).map(text).collect();
        DifferingLines { first, more: rest.count() }
    };
    (recorded != changed).then(|| OutputDifference {
        line,
        recorded: middle(recorded),
        changed: middle(changed),
    })
}
