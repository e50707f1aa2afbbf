//! Every instruction that ran before a position, with the addresses that it used, from the latest
//! to the earliest.
//!
//! Workers only run forward, so the past comes in excerpts, each transcribed by a fork that was
//! left at its start. The reader is asked about each stretch first, and one that it does not need
//! is not replayed at all.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use nix::sys::memfd::{MFdFlags, memfd_create};
use ttd_engine::transcript::{CUT, Passage};
use ttd_trace_format::{Address, Origin, Position, Span, ThreadId, Tick};

use super::Direction;
use super::error::Result;
use super::image_index::ImageIndex;
use super::replay::replica::Replica;
use super::replay::timeline::{just_before, opening};
use super::{Session, Snapshot};
use crate::ReplayError;
use crate::machine::Happening;
use crate::recording::LoadedBinary;
use crate::worker::search::{SearchTarget, WatchKind, Watchpoint};
use crate::worker::transcribe::{FILE_LENGTH, Transcribed};
use crate::worker::{Footprint, Reply, Request, out_of_turn};

/// The ticks in an excerpt: enough to be worth a fork and translating the code again.
const EXCERPT_TICKS: u64 = 1 << 20;
/// A long stretch is cut in about this many parts, and then its last part again.
const PARTS: u64 = 24;

/// How far back a reader has got.
pub struct Rewind {
    /// Everything from here on has been read or passed over.
    bound: Position,
    /// Where to stop, or a little before.
    floor: Tick,
    /// Forks within the present stretch, in order.
    forks: Vec<Replica>,
    /// A write that was looked for and found, so that all from there on is needed.
    written: Option<Position>,
    ticks: u64,
    file: File,
    bytes: Vec<u8>,
}

/// What may have happened in a part of the run, as far as is known without replaying it.
pub struct UnreadStretch<'a> {
    footprint: Arc<Footprint>,
    image_index: &'a ImageIndex,
    pub start: Position,
    end: Position,
}

/// Whether a reader needs a stretch.
pub enum Need {
    No,
    /// Only if some of this memory is written, which a plain replay finds out much sooner.
    IfWritten(Vec<Span>),
    Yes,
}

/// A part of the run, instruction by instruction.
pub struct TranscriptExcerpt {
    pub start: Position,
    /// The process at its end.
    pub end: Snapshot,
    /// Whether something between it and the one that was read before was passed over.
    pub follows_gap: bool,
    pub passages: Vec<Passage>,
    happenings: Vec<(u64, Happening)>,
    image_index: Arc<ImageIndex>,
}

pub enum TranscriptEntry<'a> {
    /// `passage` is an index into [`TranscriptExcerpt::passages`]. If it holds the address `cut`, its
    /// instructions from there on did not run.
    Ran {
        passage: usize,
        notes: &'a [[u8; 8]],
        cut: Option<Address>,
    },
    Event(&'a Happening),
}

/// An excerpt's entries, the latest first.
pub struct Entries<'a> {
    words: &'a [[u8; 8]],
    happenings: &'a [(u64, Happening)],
    note_counts: &'a [u16],
}

impl UnreadStretch<'_> {
    pub fn may_run(&self, code: Span) -> bool {
        self.footprint.ran(code)
    }

    pub fn may_write(&self, memory: Span) -> bool {
        self.footprint.wrote(memory)
    }

    /// True too if it was made earlier, but had not yet run.
    pub fn has_creation_of(&self, thread: ThreadId) -> bool {
        self.image_index.end_of_turn(thread, self.start).is_none()
    }

    pub fn has_turn_of(&self, thread: ThreadId) -> bool {
        self.image_index.end_of_turn(thread, self.end).is_some_and(|end| end > self.start)
    }
}

impl TranscriptExcerpt {
    /// The binary that some of its code belongs to.
    pub fn binary_at(&self, address: Address) -> Option<&LoadedBinary> {
        let at_start =
            || Some(&self.image_index.placed_binary_at(self.start.tick, address)?.loaded);
        self.end.binary_at(address).or_else(at_start)
    }

    /// `rewind` is what it came from, and has not moved since. `note_counts` has the length of
    /// each passage's [`ttd_engine::transcript::NoteLayout`].
    pub fn entries<'a>(&'a self, rewind: &'a Rewind, note_counts: &'a [u16]) -> Entries<'a> {
        Entries { words: rewind.bytes.as_chunks().0, happenings: &self.happenings, note_counts }
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = std::result::Result<TranscriptEntry<'a>, ReplayError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let mut cut = None;
        loop {
            if let Some(((length, happening), earlier)) = self.happenings.split_last()
                && *length >= self.words.len() as u64
            {
                self.happenings = earlier;
                return Some(Ok(TranscriptEntry::Event(happening)));
            }
            let (first, rest) = self.words.split_first()?;
            let word = u64::from_le_bytes(*first);
            if word & CUT != 0 {
                (cut, self.words) = (Some(Address(word & !CUT)), rest);
                continue;
            }
            let passage = word as usize;
            let count = self.note_counts.get(passage);
            let split = count.and_then(|&count| rest.split_at_checked(count.into()));
            self.words = split.map_or(&[], |(_, rest)| rest);
            let entry = split.map(|(notes, _)| TranscriptEntry::Ran { passage, notes, cut });
            return Some(entry.ok_or_else(out_of_turn));
        }
    }
}

impl Rewind {
    /// Over what came before `from`, back to the tick `floor` at least.
    pub fn new(from: Position, floor: Tick) -> Result<Self> {
        let file = memfd_create(c"ttd", MFdFlags::MFD_CLOEXEC).map_err(io::Error::from);
        let file = File::from(file.map_err(ReplayError::from)?);
        file.set_len(FILE_LENGTH).map_err(ReplayError::from)?;
        let (forks, written, bytes) = Default::default();
        Ok(Self { bound: from, floor, forks, written, ticks: EXCERPT_TICKS, file, bytes })
    }

    fn load(&mut self, words: u64) -> std::result::Result<(), ReplayError> {
        let length = words.checked_mul(8).filter(|&length| length <= FILE_LENGTH);
        let length = length.ok_or_else(out_of_turn)?;
        self.bytes.resize(length as usize, 0);
        Ok(self.file.read_exact_at(&mut self.bytes, FILE_LENGTH - length)?)
    }
}

impl Session {
    /// The next excerpt back, from a stretch that the reader `needs`. That is also shown the
    /// cursor, which stays where it is.
    pub fn rewind(
        &mut self,
        rewind: &mut Rewind,
        needs: &mut dyn FnMut(&UnreadStretch<'_>, &Snapshot) -> Need,
    ) -> Result<Option<TranscriptExcerpt>> {
        let last_read = rewind.bound;
        self.attempt(|session| {
            let found = session.next_excerpt(rewind, needs);
            let found = found.inspect_err(|_| rewind.forks.clear())?;
            Ok(found.map(|one| TranscriptExcerpt {
                follows_gap: one.end.position() != last_read,
                ..one
            }))
        })
    }

    fn next_excerpt(
        &mut self,
        rewind: &mut Rewind,
        needs: &mut dyn FnMut(&UnreadStretch<'_>, &Snapshot) -> Need,
    ) -> Result<Option<TranscriptExcerpt>> {
        while rewind.bound > self.start() && rewind.bound.tick >= rewind.floor {
            let end = rewind.bound;
            self.replay.timeline.report(end)?;
            let (image_index, cursor) = (&self.replay.image_index, &self.cursor);
            let need = |Range { start, .. }, footprint: &Arc<Footprint>| {
                let stretch =
                    UnreadStretch { footprint: footprint.clone(), image_index, start, end };
                Some(needs(&stretch, cursor)).filter(|need| !matches!(need, Need::No))
            };
            let (Range { start, .. }, need) =
                self.replay.timeline.examine(just_before(end), Direction::Backward, need)?;
            let is_needed = match need.unwrap_or(Need::No) {
                Need::No => false,
                Need::IfWritten(spans) if rewind.written.is_none_or(|written| written >= end) => {
                    let watch = |span| Watchpoint { span, kind: WatchKind::Write };
                    let watchpoints = spans.into_iter().map(watch).collect();
                    let target = SearchTarget { watchpoints, ..SearchTarget::default() };
                    let found = self.first(&target, start..end, None)?;
                    rewind.written = found.map(|(hit, _)| hit.position);
                    rewind.written.is_some()
                }
                Need::IfWritten(_) | Need::Yes => true,
            };
            if !is_needed {
                rewind.bound = start;
                continue;
            }
            let mut replica = self.descend(rewind, start)?;
            let request = Request::Transcribe { bound: end, expected: rewind.bytes.len() as u64 };
            match replica.worker.ask_with(&request, rewind.file.as_fd())? {
                Reply::Transcribed(Some(Transcribed {
                    position,
                    length,
                    passages,
                    happenings,
                })) if position == end => {
                    rewind.load(length)?;
                    rewind.bound = std::mem::replace(&mut replica.position, position);
                    let passages =
                        passages.into_iter().map(|(start, code)| Passage { start, code });
                    return Ok(Some(TranscriptExcerpt {
                        start: rewind.bound,
                        end: Snapshot::new(replica, self.replay.image_index.clone())?,
                        follows_gap: false,
                        passages: passages.collect(),
                        happenings,
                        image_index: self.replay.image_index.clone(),
                    }));
                }
                Reply::Transcribed(None) if rewind.ticks > PARTS => rewind.ticks /= 4,
                _ => return Err(out_of_turn().into()),
            }
        }
        Ok(None)
    }

    /// A worker one excerpt before the bound, and not before `start`.
    fn descend(&mut self, rewind: &mut Rewind, start: Position) -> Result<Replica> {
        let end = rewind.bound;
        rewind.forks.retain(|fork| fork.position < end);
        let mut replica = match rewind.forks.pop().filter(|fork| fork.position >= start) {
            Some(fork) => fork,
            None => self.replay.timeline.replica_at(start, None)?,
        };
        replica.worker.ask(&Request::Summarise(false))?;
        let mut stride = u64::MAX;
        loop {
            let left = end.tick - replica.position.tick;
            if left <= rewind.ticks + rewind.ticks / 4 {
                return Ok(replica);
            }
            if left <= stride.saturating_add(stride / 4) {
                stride = (left / PARTS).max(rewind.ticks);
            }
            rewind.forks.push(replica.fork()?);
            let next = opening(replica.position.tick + stride, end);
            self.replay.timeline.advance(&mut replica, next)?;
        }
    }

    /// If this process began as a copy of another: a session in that one, at the `fork`.
    pub fn open_parent(&mut self) -> Result<Option<Session>> {
        let Origin::Fork(creator) = self.replay.recording.image(self.start().image)?.start.origin
        else {
            return Ok(None);
        };
        let mut parent =
            Self::open(&self.replay.recording, creator.image, &self.replay.timeline.options())?;
        let call = self.start().pc - ttd_engine::Cpu::SYSCALL_LENGTH;
        let fork = Position { image: creator.image, tick: creator.tick, pc: call };
        self.lend_progress(&mut parent, |parent| parent.seek_near(fork))?;
        Ok(Some(parent))
    }

    /// Whether progress says how far back from the cursor the work has got, and not where in the run.
    pub fn count_progress_back(&mut self, counts_back: bool) {
        let tick = self.position().tick;
        self.replay.timeline.gone_back = counts_back.then_some(tick..tick);
    }

    /// Does `work` in another session, which meanwhile reports progress as this one does.
    pub fn lend_progress<T>(&mut self, other: &mut Self, work: impl FnOnce(&mut Self) -> T) -> T {
        other.replay.timeline.on_progress(self.replay.timeline.on_progress(None));
        let outcome = work(other);
        self.replay.timeline.on_progress(other.replay.timeline.on_progress(None));
        outcome
    }
}
