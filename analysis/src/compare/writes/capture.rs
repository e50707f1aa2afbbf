//! Replays a run for the bytes that it wrote, and makes the contents of its streams and files.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;

use rustc_hash::FxHashMap;
use ttd_replayer::recording::Recording;
use ttd_replayer::session::SessionError;
use ttd_replayer::{Extract, Extracted, ReplayError, WantedBytes, WrittenBuffer};
use ttd_trace_format::{Address, ImageId, Position, Span};

use super::calls::{OutputSource, StreamWrite};
use super::contents::{ContentsPiece, FileContents};
use super::files::{FileChange, SharedFileMapping, WrittenFileIndex, WrittenFiles};
use super::spool::Spool;
use crate::Error;
use crate::runs::progress::Progress;

/// What a run did to one file.
#[derive(Clone)]
pub struct CapturedFile {
    pub contents: FileContents,
    /// What it appended while the file's length was not known.
    pub appended: FileContents,
    /// The index of the first change that it made.
    pub first_change: Option<usize>,
    /// A call that changed it in a way that is not followed.
    pub unfollowed: Option<&'static str>,
}

impl Default for CapturedFile {
    fn default() -> Self {
        let (contents, first_change, unfollowed) = Default::default();
        Self { contents, appended: FileContents::empty(), first_change, unfollowed }
    }
}

/// Where a written byte was just before an event.
#[derive(Clone, Copy)]
pub struct ByteOrigin {
    pub position: Position,
    /// `None` if it never was in the program's memory.
    pub address: Option<Address>,
    /// It is in a mapping of the file, so the event has nothing to do with it.
    pub is_mapped: bool,
}

pub struct Captured {
    pub spool: Spool,
    pub streams: [FileContents; 2],
    pub files: FxHashMap<WrittenFileIndex, CapturedFile>,
    /// By the offset in the spool from which on each holds.
    origins: Vec<(u64, ByteOrigin)>,
    /// By image and address, what its shared mappings held when they were last looked at.
    seen: FxHashMap<ImageId, FileContents>,
}

/// The changes that bear on the files that are left with a name, by their indexes.
pub fn lasting_changes(files: &WrittenFiles, counts: impl Fn(ImageId) -> bool) -> Vec<usize> {
    let mut lasting: BTreeSet<WrittenFileIndex> = files.names.values().flatten().copied().collect();
    let mut indexes = Vec::new();
    for (index, (position, change)) in files.changes.iter().enumerate().rev() {
        let matters = match *change {
            FileChange::Copy { file, from: Some((source, _)), .. } if lasting.contains(&file) => {
                lasting.insert(source);
                true
            }
            FileChange::Write { file, .. }
            | FileChange::Copy { file, .. }
            | FileChange::Rearrange { file, .. }
            | FileChange::Truncate { file, .. }
            | FileChange::Allocate { file, .. } => lasting.contains(&file),
            FileChange::Map { .. }
            | FileChange::Import { .. }
            | FileChange::Stores(_)
            | FileChange::Fork { .. } => true,
        };
        indexes.extend((matters && counts(position.image)).then_some(index));
    }
    indexes.reverse();
    indexes
}

/// The memory that a replay must give for a change.
pub fn wanted_for(change: &FileChange) -> Option<WantedBytes> {
    match change {
        &FileChange::Write { buffer, length, .. } => Some(WantedBytes::Buffer { buffer, length }),
        FileChange::Stores(views) => {
            Some(WantedBytes::Stores(views.iter().map(|it| it.0).collect()))
        }
        _ => None,
    }
}

/// What an extract is for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ExtractPurpose {
    Output { stream: usize, index: usize },
    Change(usize),
}

impl Captured {
    pub fn of(
        recording: &Recording,
        mut spool: Spool,
        outputs: [&[StreamWrite]; 2],
        (files, changes): (&WrittenFiles, &[usize]),
        progress: &Progress,
    ) -> Result<Self, Error> {
        let mut wanted = Vec::new();
        for (stream, outputs) in outputs.iter().enumerate() {
            for (index, &StreamWrite { position, length, ref bytes, .. }) in
                outputs.iter().enumerate()
            {
                if let &OutputSource::Memory(address) = bytes {
                    let buffer = WantedBytes::Buffer { buffer: WrittenBuffer::At(address), length };
                    wanted.push((position, buffer, ExtractPurpose::Output { stream, index }));
                }
            }
        }
        wanted.extend(changes.iter().filter_map(|&index| {
            let (position, change) = &files.changes[index];
            Some((*position, wanted_for(change)?, ExtractPurpose::Change(index)))
        }));
        wanted.sort_by_key(|(position, ..)| (position.image, position.tick));
        let (extracts, purposes): (Vec<_>, Vec<_>) = (wanted.into_iter())
            .map(|(at, wanted, purpose)| {
                (Extract { image: at.image, tick: at.tick, wanted }, purpose)
            })
            .unzip();
        let extracted = extract(recording, &extracts, &mut spool, progress)?;
        let by_purpose: FxHashMap<ExtractPurpose, &[Extracted]> = (extracted
            .chunk_by(|a, b| a.index == b.index))
        .map(|parts| (purposes[parts[0].index], parts))
        .collect();
        let parts = |purpose| by_purpose.get(&purpose).copied().unwrap_or_default();

        let (streams, origins) = ([FileContents::empty(), FileContents::empty()], Vec::new());
        let mut captured = Self {
            spool,
            streams,
            origins,
            files: FxHashMap::default(),
            seen: FxHashMap::default(),
        };
        for (stream, outputs) in outputs.iter().enumerate() {
            for (index, output) in outputs.iter().enumerate() {
                captured.add_output(
                    stream,
                    output,
                    parts(ExtractPurpose::Output { stream, index }),
                );
            }
        }
        for &index in changes {
            captured
                .apply(files, index, parts(ExtractPurpose::Change(index)))
                .map_err(Error::Scratch)?;
        }
        captured.origins.sort_by_key(|(offset, _)| *offset);
        Ok(captured)
    }

    /// Of the byte at an offset, or of the end if that is there.
    pub fn origin(&self, contents: &FileContents, offset: u64) -> Option<ByteOrigin> {
        let of_call = |position| ByteOrigin { position, address: None, is_mapped: false };
        match contents.piece_at(offset).0 {
            ContentsPiece::Spooled { shift } => {
                let at = offset.wrapping_add(shift);
                let later = self.origins.partition_point(|(start, _)| *start <= at);
                let (start, origin) = self.origins[later.checked_sub(1)?];
                Some(ByteOrigin { address: origin.address.map(|it| it + (at - start)), ..origin })
            }
            ContentsPiece::Zeros { by } | ContentsPiece::Copied { by, .. } => Some(of_call(by)),
            ContentsPiece::PastEnd => contents.truncated_by().map(of_call),
            ContentsPiece::Untouched => None,
        }
    }

    /// Notes where a part came from, and returns its length and piece.
    fn note(
        &mut self,
        part: &Extracted,
        position: Position,
        is_mapped: bool,
    ) -> (u64, ContentsPiece) {
        let origin = ByteOrigin { position, address: Some(part.span.start), is_mapped };
        self.origins.push((part.kept_at, origin));
        (part.span.length, ContentsPiece::Spooled { shift: part.kept_at })
    }

    fn add_output(&mut self, stream: usize, output: &StreamWrite, parts: &[Extracted]) {
        let position = output.position;
        let mut pieces = Vec::from_iter(parts.iter().map(|part| self.note(part, position, false)));
        if let OutputSource::Spooled(shift) = output.bytes {
            self.origins.push((shift, ByteOrigin { position, address: None, is_mapped: false }));
            pieces.push((output.length, ContentsPiece::Spooled { shift }));
        }
        write(&mut self.streams[stream], None, pieces, position);
    }

    fn changed(&mut self, file: WrittenFileIndex, index: usize) -> &mut CapturedFile {
        let written = self.files.entry(file).or_default();
        written.first_change.get_or_insert(index);
        written
    }

    fn apply(&mut self, files: &WrittenFiles, index: usize, parts: &[Extracted]) -> io::Result<()> {
        let (by, change) = (files.changes[index].0, &files.changes[index].1);
        match *change {
            FileChange::Write { file, offset, .. } => {
                let pieces = parts.iter().map(|part| self.note(part, by, false)).collect();
                self.changed(file, index).write(offset, pieces, by);
            }
            FileChange::Copy { file, offset, from, length } => {
                let pieces = self.copied(files, from, length, by);
                self.changed(file, index).write(offset, pieces, by);
            }
            FileChange::Rearrange { file, call } => {
                self.changed(file, index).unfollowed = Some(call)
            }
            FileChange::Truncate { file, length } => {
                let written = self.changed(file, index);
                written.contents.truncate(length, by);
                if length == 0 {
                    written.appended = FileContents::empty();
                }
            }
            FileChange::Allocate { file, ref range, zeroes, extends } => {
                let contents = &mut self.changed(file, index).contents;
                contents.extend_to(if extends { range.end } else { 0 }, by);
                if zeroes {
                    contents.overwrite(range.clone(), ContentsPiece::Zeros { by });
                }
            }
            FileChange::Map { span, view } => {
                self.seen
                    .entry(by.image)
                    .or_default()
                    .overwrite(range_of(span, 0), ContentsPiece::Zeros { by });
                // What the file holds is imported next, but for its zeros.
                let contents = &mut self.files.entry(view.file).or_default().contents;
                let pieces = Vec::from_iter(contents.pieces_in(range_of(span, view.shift)));
                for (gap, _) in
                    pieces.into_iter().filter(|(_, piece)| *piece == ContentsPiece::Untouched)
                {
                    contents.overwrite(gap, ContentsPiece::Zeros { by });
                }
            }
            FileChange::Import { span, view, spooled_at } => {
                let part = Extracted { index, span, kept_at: spooled_at };
                let contents = &self.files.entry(view.file).or_default().contents;
                let known = contents.read(&self.spool, range_of(span, view.shift))?;
                self.merge(&part, view, by, &known)?;
            }
            FileChange::Stores(ref views) => {
                for (part, view) in parts.iter().flat_map(|part| split(part, views)) {
                    let seen = self.seen.entry(by.image).or_default();
                    let seen = seen.read(&self.spool, range_of(part.span, 0))?;
                    if self.merge(&part, view, by, &seen)? {
                        self.changed(view.file, index);
                    }
                }
            }
            FileChange::Fork { parent, child } => {
                let seen = self.seen.get(&parent).cloned().unwrap_or_default();
                self.seen.insert(child, seen);
            }
        }
        Ok(())
    }

    fn copied(
        &self,
        files: &WrittenFiles,
        from: Option<(WrittenFileIndex, u64)>,
        length: u64,
        by: Position,
    ) -> Vec<(u64, ContentsPiece)> {
        let Some((file, start)) = from else {
            return vec![(
                length,
                ContentsPiece::Copied { from: None, version: None, shift: 0, by },
            )];
        };
        let never_written = CapturedFile::default();
        let source = self.files.get(&file).unwrap_or(&never_written);
        let is_as_it_was = source.appended.length() == Some(0) && source.unfollowed.is_none();
        let version = files.list[file].original.filter(|_| is_as_it_was).map(|it| it.1);
        let pieces = source.contents.pieces_in(start..start.saturating_add(length));
        let copy = |(range, piece): (Range<u64>, ContentsPiece)| {
            let piece = match piece {
                ContentsPiece::Untouched | ContentsPiece::PastEnd => {
                    ContentsPiece::Copied { from: Some(file), version, shift: 0, by }
                }
                piece => piece,
            };
            (range.end - range.start, FileContents::rebased(piece, range.start))
        };
        pieces.map(copy).collect()
    }

    /// Gives a file those bytes of a mapping that are not as in `before`, and says if there were
    /// any. The others may be out of date, since a process sees another's stores only as it reads.
    fn merge(
        &mut self,
        part: &Extracted,
        view: SharedFileMapping,
        by: Position,
        before: &[u8],
    ) -> io::Result<bool> {
        let (range, mut now) = (range_of(part.span, view.shift), vec![0; before.len()]);
        self.spool.read(part.kept_at, &mut now)?;
        let piece = |start: u64| ContentsPiece::Spooled { shift: part.kept_at.wrapping_sub(start) };
        let seen = self.seen.entry(by.image).or_default();
        seen.overwrite(range_of(part.span, 0), piece(part.span.start.0));
        self.note(part, by, true);
        if now == before {
            return Ok(false);
        }
        let contents = &mut self.files.entry(view.file).or_default().contents;
        let known = contents.read(&self.spool, range.clone())?;
        let is_new = |at: &usize| now[*at] != before[*at];
        // Zeros do not end a run, or else each small number would be a piece.
        let joins = |at: &usize| is_new(at) || now[*at] == 0 && known[*at] == 0;
        let mut next = 0;
        while let Some(first) = (next..now.len()).find(is_new) {
            next = (first..now.len()).find(|at| !joins(at)).unwrap_or(now.len());
            let last = (first..next).rfind(is_new).unwrap_or(first);
            let run = range.start + first as u64..range.start + last as u64 + 1;
            contents.overwrite(run, piece(range.start));
        }
        Ok(true)
    }
}

impl CapturedFile {
    fn write(&mut self, offset: Option<u64>, pieces: Vec<(u64, ContentsPiece)>, by: Position) {
        let is_apart = offset.is_none() && self.contents.length().is_none();
        write(if is_apart { &mut self.appended } else { &mut self.contents }, offset, pieces, by);
    }
}

/// One piece after another, from an offset or else from the end.
fn write(
    contents: &mut FileContents,
    offset: Option<u64>,
    pieces: Vec<(u64, ContentsPiece)>,
    by: Position,
) {
    let mut offset = offset.or(contents.length()).unwrap_or(0);
    for (length, piece) in pieces {
        contents.write(offset, length, piece, by);
        offset = offset.saturating_add(length);
    }
}

fn range_of(span: Span, shift: u64) -> Range<u64> {
    let start = span.start.0.wrapping_add(shift).min(u64::MAX - span.length);
    start..start + span.length
}

/// A part may reach across views that lie side by side.
fn split(
    part: &Extracted,
    views: &[(Span, SharedFileMapping)],
) -> impl Iterator<Item = (Extracted, SharedFileMapping)> {
    views.iter().filter(|(span, _)| span.overlaps(part.span)).map(|&(span, view)| {
        let span = span.intersection(part.span);
        (Extracted { span, kept_at: part.kept_at + (span.start - part.span.start), ..*part }, view)
    })
}

fn extract(
    recording: &Recording,
    extracts: &[Extract],
    spool: &mut Spool,
    progress: &Progress,
) -> Result<Vec<Extracted>, Error> {
    let on_progress = progress.callback();
    let extracted =
        ttd_replayer::extract(recording, extracts, on_progress, &mut |it| spool.add(it));
    extracted.map_err(|error| match error {
        ReplayError::Abandoned => Error::Cancelled,
        ReplayError::Output(error) => Error::Scratch(error),
        other => SessionError::from(other).into(),
    })
}
