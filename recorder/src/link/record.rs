//! What goes through a ring: a header of five lengths, then the pieces that they measure.

use serde::{Deserialize, Serialize};
use ttd_trace_format::{Address, ChunkEnd, CodeVersion, Ending, ImageId, Origin, ThreadId};

use super::Ring;

/// The ticks since the last record. They end after an event, or at `end`.
pub struct Progress<'a> {
    pub ticks: u32,
    pub outcomes: &'a [u8],
    pub targets: &'a [u8],
    /// Little-endian addresses.
    pub new_targets: &'a [u8],
    /// The event after its effects; empty if there is an `end`.
    pub items: &'a [u8],
    pub end: Option<ChunkEnd>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Note {
    /// Always the first record.
    Start {
        image: ImageId,
        origin: Origin,
        process: ThreadId,
        program: Vec<u8>,
        arguments: Vec<Vec<u8>>,
    },
    Code(CodeVersion),
    /// By its name, on its first use.
    Feature(String),
    NewThread,
    NewSharer(ThreadId),
    Warning(String),
    /// How the image ends if it ends now. The last one counts.
    Ending(Ending),
}

pub enum Record<'a> {
    Progress(Progress<'a>),
    Note(Note),
}

const HEADER: usize = 20;
const END: usize = 12;

/// A note is a record of no ticks.
fn header(ticks: u32, targets: usize, new_targets: usize, end: usize, rest: usize) -> [u8; HEADER] {
    let words = [ticks, targets as u32, new_targets as u32, end as u32, rest as u32];
    let mut bytes = [0; HEADER];
    bytes.copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
    bytes
}

impl Progress<'_> {
    #[inline(always)]
    pub fn write(&self, ring: &Ring, when_full: impl FnMut()) {
        let Self { ticks, outcomes, targets, new_targets, items, end } = *self;
        let mut mark = [0; END];
        if let Some(end) = end {
            mark[..8].copy_from_slice(&end.pc.0.to_le_bytes());
            mark[8..].copy_from_slice(&end.registers.to_le_bytes());
        }
        let end = &mark[..if end.is_some() { END } else { 0 }];

        let header = header(ticks, targets.len(), new_targets.len(), end.len(), items.len());
        ring.write([&header, outcomes, targets, new_targets, end, items], when_full);
    }
}

impl Note {
    pub fn write(&self, ring: &Ring, when_full: impl FnMut()) {
        if let Ok(bytes) = postcard::to_stdvec(self) {
            ring.write([&header(0, 0, 0, 0, bytes.len()), &bytes], when_full);
        }
    }
}

impl<'a> Record<'a> {
    /// Takes the first record off `bytes`. `None` if it is not all there yet.
    pub fn take(bytes: &mut &'a [u8]) -> Option<postcard::Result<Self>> {
        let (header, mut rest) = bytes.split_first_chunk::<HEADER>()?;
        let word = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]);
        let ticks = word(0);
        let mut take = |length: u32| rest.split_off(..length as usize);
        let outcomes = take(ticks.div_ceil(8))?;
        let (targets, new_targets, end, last) =
            (take(word(1))?, take(word(2))?, take(word(3))?, take(word(4))?);
        *bytes = rest;
        if ticks == 0 {
            return Some(postcard::from_bytes(last).map(Self::Note));
        }
        let end = end.split_first_chunk().and_then(|(pc, digest)| {
            let registers = u32::from_le_bytes(*digest.first_chunk()?);
            Some(ChunkEnd { pc: Address(u64::from_le_bytes(*pc)), registers })
        });

        Some(Ok(Self::Progress(Progress {
            ticks,
            outcomes,
            targets,
            new_targets,
            items: last,
            end,
        })))
    }
}
