//! Reads the buffers of many system calls in one request, since a round trip for each would cost
//! more than the replay.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use ttd_trace_format::{Address, Span, Tick};

use crate::machine::{Failure, Machine, Outside, Pause};

/// The kernel's `UIO_MAXIOV`.
const MOST_VECTORS: u64 = 1024;

/// Memory that a system call takes bytes from.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum WrittenBuffer {
    At(Address),
    /// An array of `iovec`s.
    Vectors {
        array: Address,
        count: u64,
    },
}

/// Some bytes of a buffer, as they are just before the event at `tick`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BufferPart {
    pub tick: Tick,
    pub buffer: WrittenBuffer,
    pub range: Range<u64>,
}

/// For each part, where its bytes were; and all those bytes, one after another.
pub fn gather(
    machine: &mut Machine,
    outside: &mut dyn Outside,
    parts: &[BufferPart],
) -> Result<(Vec<Vec<Span>>, Vec<u8>), Failure> {
    let (mut places, mut bytes) = (Vec::new(), Vec::new());
    for part in parts {
        while machine.run_through_events(part.tick, outside)? == Pause::Probe {}
        let (spans, before) = (spans_of(machine, part), bytes.len());
        spans.iter().for_each(|&span| bytes.extend(machine.read(span)));
        if (bytes.len() - before) as u64 != part.range.end - part.range.start {
            let what = "a system call was given memory that cannot be read".into();
            let (position, digests) = (machine.position(), machine.divergence_digests());
            return Err(Failure::Diverged { position, what, digests });
        }
        places.push(spans);
    }
    Ok((places, bytes))
}

fn spans_of(machine: &Machine, BufferPart { buffer, range, .. }: &BufferPart) -> Vec<Span> {
    let (array, count) = match *buffer {
        WrittenBuffer::At(start) => {
            return vec![Span::new(start + range.start, range.end - range.start)];
        }
        WrittenBuffer::Vectors { array, count } => (array, count.min(MOST_VECTORS)),
    };
    let vectors = machine.read(Span::new(array, 16 * count));
    let (mut spans, mut passed) = (Vec::new(), 0u64);
    for vector in vectors.as_chunks::<8>().0.as_chunks::<2>().0 {
        let [start, length] = vector.map(u64::from_le_bytes);
        let next = passed.saturating_add(length);
        let (from, to) = (range.start.max(passed), range.end.min(next));
        if from < to {
            spans.push(Span::new(Address(start) + (from - passed), to - from));
        }
        passed = next;
    }
    spans
}
