//! What goes through a ring: a header of five lengths, then the pieces that they measure.

use serde::{Deserialize, Serialize};
use ttd_trace_format::{
    Address, ChunkEnd, CodeVersion, Ending, Event, EventKind, ImageId, Origin, Span, StateHead,
    ThreadId, Tick,
};

use super::Ring;

/// The ticks since the last record.
pub struct Progress<'a> {
    pub ticks: u32,
    pub outcomes: &'a [u8],
    pub targets: &'a [u8],
    /// Little-endian addresses.
    pub new_targets: &'a [u8],
    pub items: &'a [u8],
    pub close: Close,
}

/// What a [`Progress`] ends with.
#[derive(Clone, Copy)]
pub enum Close {
    /// An event, which is the last of the items.
    Encoded,
    /// An event whose effects are the items.
    Call(RawCall),
    /// No event, and no items.
    Pause(ChunkEnd),
}

/// A system call's event as plain words. The supervisor encodes it, on its own core's time.
#[derive(Clone, Copy)]
pub struct RawCall([[u8; 8]; 13]);

impl RawCall {
    /// `None` for the rarer events.
    #[inline(always)]
    pub fn of(event: &Event) -> Option<Self> {
        let Event { tick, thread, pc, resume, flags, registers, .. } = *event;
        let (EventKind::Syscall { sequence, number, arguments, result }, None, None) =
            (event.kind, event.repeats_left, event.memory)
        else {
            return None;
        };
        let caller = u64::from(thread.0) << 32 | u64::from(registers);
        let call = u64::from(number) << 32 | u64::from(flags);
        let [a, b, c, d, e, f] = arguments;
        let words =
            [tick.0, pc.0, resume.0, caller, call, sequence, result as u64, a, b, c, d, e, f];
        Some(Self(words.map(u64::to_le_bytes)))
    }

    #[inline]
    pub fn event(&self) -> Event {
        let [tick, pc, resume, caller, call, sequence, result, arguments @ ..] =
            self.0.map(u64::from_le_bytes);
        let (number, result) = ((call >> 32) as u32, result as i64);
        Event {
            tick: Tick(tick),
            thread: ThreadId((caller >> 32) as u32),
            pc: Address(pc),
            resume: Address(resume),
            flags: call as u16,
            registers: caller as u32,
            repeats_left: None,
            memory: None,
            kind: EventKind::Syscall { sequence, number, arguments, result },
        }
    }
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
        /// Nothing of it is to be kept until its first state.
        starts_late: bool,
    },
    Code(CodeVersion),
    /// By its name, on its first use.
    Feature(String),
    NewThread,
    NewSharer(ThreadId),
    Warning(String),
    /// A warning of something that makes the run's record incomplete.
    Damage(String),
    /// The notes of a stored state come in this order. The pages' bytes follow their note.
    StateBegins,
    StatePages(Vec<Span>),
    State(StateHead),
    /// How the image ends if it ends now. The last one counts.
    Ending(Ending),
}

pub enum Record<'a> {
    Progress(Progress<'a>),
    Note(Note, &'a [u8]),
}

const HEADER: usize = 20;
const END: usize = 12;

/// A note is a record of no ticks.
fn header(
    ticks: u32,
    targets: usize,
    new_targets: usize,
    close: usize,
    rest: usize,
) -> [u8; HEADER] {
    let words = [ticks, targets as u32, new_targets as u32, close as u32, rest as u32];
    let mut bytes = [0; HEADER];
    bytes.copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
    bytes
}

impl Progress<'_> {
    #[inline(always)]
    pub fn write(&self, ring: &Ring, when_full: impl FnMut()) {
        let Self { ticks, outcomes, targets, new_targets, items, ref close } = *self;
        let mut mark = [0; END];
        let close = match close {
            Close::Encoded => &[],
            Close::Call(call) => call.0.as_flattened(),
            Close::Pause(end) => {
                mark[..8].copy_from_slice(&end.pc.0.to_le_bytes());
                mark[8..].copy_from_slice(&end.registers.to_le_bytes());
                &mark
            }
        };
        let header = header(ticks, targets.len(), new_targets.len(), close.len(), items.len());
        ring.write([&header, outcomes, targets, new_targets, close, items], when_full);
    }
}

impl Note {
    pub fn write(&self, attached: &[u8], ring: &Ring, when_full: impl FnMut()) {
        if let Ok(bytes) = postcard::to_stdvec(self) {
            ring.write(
                [&header(0, attached.len(), 0, 0, bytes.len()), attached, &bytes],
                when_full,
            );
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
        let (targets, new_targets, close, last) =
            (take(word(1))?, take(word(2))?, take(word(3))?, take(word(4))?);
        *bytes = rest;
        if ticks == 0 {
            return Some(postcard::from_bytes(last).map(|note| Self::Note(note, targets)));
        }
        let close = match close.as_chunks::<8>() {
            ([pc], &[a, b, c, d]) => Close::Pause(ChunkEnd {
                pc: Address(u64::from_le_bytes(*pc)),
                registers: u32::from_le_bytes([a, b, c, d]),
            }),
            (words, _) => {
                words.try_into().map_or(Close::Encoded, |call| Close::Call(RawCall(call)))
            }
        };
        let progress = Progress { ticks, outcomes, targets, new_targets, items: last, close };
        Some(Ok(Self::Progress(progress)))
    }
}
