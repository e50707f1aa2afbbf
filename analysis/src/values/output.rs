//! Compares what two runs wrote to their standard output and error.

use ttd_replayer::session::OutputLine;
use ttd_trace_format::{Effect, OutputBytes, Position, Stream, output_digest};

use super::noise::{Evidence, Verdict};
use super::search::Search;
use super::{Holder, ValueDivergence};
use crate::{Comparison, Error, Side, Subject, counted, parallel};

const STREAMS: [Stream; 2] = [Stream::Output, Stream::Error];
/// Any later writes count as one.
const MOST_WRITES: usize = 1 << 16;
/// Finding the statement that printed a line takes a search backward.
const MOST_LINES: usize = 8;

#[derive(Clone, Copy)]
struct Write {
    position: Position,
    length: u64,
    digest: u64,
}

/// The first writes that differ. Their bytes may still be the same, and only cut up differently.
pub struct Mismatch {
    stream: Stream,
    /// For a run that had made all its writes, the last.
    positions: [Option<Position>; 2],
    /// How much each wrote to the stream in all.
    totals: [u64; 2],
    is_certain: bool,
}

/// Goes by the digests in the trace, and replays nothing.
pub fn first_mismatch(comparison: &Comparison) -> Result<Option<Mismatch>, Error> {
    if comparison.failing.call.is_some() {
        return Ok(None);
    }
    let writes = parallel::both(|side| writes_of(comparison.subject(side)))?;
    let mismatches = STREAMS.into_iter().enumerate().filter_map(|(index, stream)| {
        let lists = writes.each_ref().map(|streams| &streams[index]);
        let key = |side: usize, at: usize| lists[side].get(at).map(|it| (it.length, it.digest));
        let at = (0..lists[0].len().max(lists[1].len())).find(|&at| key(0, at) != key(1, at))?;
        let totals = lists.map(|list| list.iter().map(|write| write.length).sum());
        let lengths = [0, 1].map(|side| key(side, at).map(|(length, _)| length));
        let positions = lists.map(|list| list.get(at).or(list.last()).map(|write| write.position));
        Some(Mismatch {
            stream,
            positions,
            totals,
            is_certain: totals[0] != totals[1] || lengths[0] == lengths[1],
        })
    });
    Ok(mismatches.min_by_key(|it| it.positions[0]))
}

fn writes_of(subject: &Subject) -> Result<[Vec<Write>; 2], Error> {
    let mut streams = [Vec::<Write>::new(), Vec::new()];
    subject.recording.scan_events(subject.recording.image(subject.image)?, |event, effects| {
        for effect in effects {
            let Effect::Output { stream, bytes, .. } = *effect else { continue };
            let (length, digest) = match bytes {
                OutputBytes::Memory { span, digest } => (span.length, digest.into()),
                OutputBytes::Stored(bytes) => (bytes.len() as u64, output_digest(bytes).into()),
            };
            let position = Position { image: subject.image, tick: event.tick, pc: event.pc };
            let writes = &mut streams[usize::from(stream == Stream::Error)];
            match writes.get_mut(MOST_WRITES) {
                Some(rest) => {
                    (rest.length, rest.digest) =
                        (rest.length + length, crate::fingerprint((rest.digest, digest)));
                }
                None => writes.push(Write { position, length, digest }),
            }
        }
        true
    })?;
    Ok(streams)
}

/// Reports the first differing lines, unless something is known to differ before them.
pub fn compare(
    search: &mut Search<'_, '_>,
    images: [ttd_trace_format::ImageId; 2],
    mismatch: &Mismatch,
) -> Result<(), Error> {
    let parting = search.comparison.divergence.as_ref().map(|it| it.failing.position);
    let known = [parting, search.findings.value.as_ref().map(|it| Some(it.positions[0]))];
    if known
        .into_iter()
        .flatten()
        .any(|at| at.zip(mismatch.positions[0]).is_none_or(|(at, write)| at < write))
    {
        return Ok(());
    }
    let transcripts = search.replays.both(images, |_, session| Ok(session.transcript()?))?;
    let mut pairs = Vec::new();
    for stream in STREAMS {
        let [ours, theirs] = transcripts
            .each_ref()
            .map(|it| it.lines.iter().filter(move |line| line.stream == stream));
        let lines =
            ours.zip(theirs).zip(1..).filter(|((ours, theirs), _)| ours.text != theirs.text);
        pairs.extend(lines.map(|((ours, theirs), number)| ([ours, theirs], number)));
    }
    let has_lines = !pairs.is_empty();
    pairs.retain(|(lines, _)| {
        differing_words(lines).any(|words| !words.iter().all(|it| is_address(it)))
    });
    pairs.sort_by_key(|(lines, _)| lines[0].position);
    for &(lines, number) in pairs.iter().take(MOST_LINES) {
        let positions = search.replays.both(images, |side, session| {
            session.go_to_output(lines[side as usize])?;
            Ok(session.position())
        })?;
        let parse = |words: [&str; 2]| Some([words[0].parse().ok()?, words[1].parse().ok()?]);
        let numbers = differing_words(&lines).map(parse).collect::<Option<_>>().unwrap_or_default();
        let values = lines.map(|line| format!("\"{}\"", line.text));
        if weigh(search, positions, Holder::Output(lines[0].stream, Some(number)), values, numbers)?
        {
            return Ok(());
        }
    }
    search.findings.ran_out |= pairs.len() > MOST_LINES;
    // One run wrote more lines, or they differ in what a transcript leaves out.
    let counts = transcripts
        .each_ref()
        .map(|it| it.lines.iter().filter(|line| line.stream == mismatch.stream).count());
    if mismatch.is_certain && (!has_lines || counts[0] != counts[1]) {
        let ends = search.replays.both(images, |_, session| Ok(session.end()))?;
        let positions = [0, 1].map(|side| mismatch.positions[side].unwrap_or(ends[side]));
        let mut values = mismatch.totals.map(|total| counted(total as usize, "byte") + " in all");
        if values[0] == values[1] {
            values[1] = "as many, but others".into();
        }
        weigh(search, positions, Holder::Output(mismatch.stream, None), values, Vec::new())?;
    }
    Ok(())
}

/// Returns whether the difference is a real one.
fn weigh(
    search: &mut Search<'_, '_>,
    positions: [Position; 2],
    holder: Holder,
    values: [String; 2],
    numbers: Vec<[u64; 2]>,
) -> Result<bool, Error> {
    let alignment = &search.comparison.alignment;
    let row =
        alignment.row_at(Side::Failing, positions[0])?.map(|it| alignment.row(it)).transpose()?;
    let Some((row, cell)) = row.flatten().and_then(|row| Some((row.index, row.cells[0]?))) else {
        return Ok(false);
    };
    let site = &alignment.courses[0].legend.sites[cell.site.0 as usize];
    let verdict = search.judge.judge(&Evidence {
        during: [cell.position..positions[0], positions[1]..positions[1]],
        mentions: &search.mentions_of(site),
        numbers,
        texts: [&values[0], &values[1]],
    });
    let (place, row) = (site.place(), Some(row));
    search.report(ValueDivergence { place, row, positions, holder, values, noise: None }, verdict);
    Ok(verdict == Verdict::Real)
}

fn differing_words<'a>(
    lines: &[&'a OutputLine; 2],
) -> impl Iterator<Item = [&'a str; 2]> + use<'a> {
    let [ours, theirs] =
        lines.map(|line| Vec::from_iter(line.text.split(|c: char| !c.is_alphanumeric())));
    // Lines that differ in their punctuation differ as wholes.
    let are_alike = ours.len() == theirs.len() && ours != theirs;
    let wholes = (!are_alike).then(|| lines.map(|line| line.text.as_str()));
    let words =
        ours.into_iter().zip(theirs).filter(move |(ours, theirs)| are_alike && ours != theirs);
    words.map(Into::into).chain(wholes)
}

fn is_address(word: &str) -> bool {
    word.strip_prefix("0x")
        .is_some_and(|digits| (9..=12).contains(&digits.trim_start_matches('0').len()))
}
