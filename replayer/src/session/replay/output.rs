//! What an image wrote to standard output and error, line by line, and when it did so.

use rustc_hash::FxHashMap;
use ttd_text::printable_bytes;
use ttd_trace_format::{Address, Effect, OutputBytes, Position, Stream, Tick};

use super::ImageReplay;
use crate::recording::Recording;
use crate::session::error::Result;
use crate::session::{ProgressCallback, SessionOptions};
use crate::worker::Output;

const MOST_LINES: usize = 200_000;
const LONGEST_LINE: usize = 500;
/// Progress is reported after at most this many ticks.
const STRIDE: u64 = 1 << 24;

#[derive(Clone, Debug)]
pub struct OutputLine {
    pub stream: Stream,
    /// Safe to print, and cut short if it is very long.
    pub text: String,
    /// The system call that gave the kernel its first byte.
    pub position: Position,
    /// Of that write among those of all processes.
    order: u64,
    /// Where that byte then was.
    pub(crate) address: Option<Address>,
}

#[derive(Debug, Default)]
pub struct OutputLines {
    pub lines: Vec<OutputLine>,
    /// More was written than is kept.
    pub is_cut_short: bool,
}

/// Where each piece of output came from, by its number.
type Origins = FxHashMap<u64, Vec<(Position, Option<Address>)>>;

struct LineCollector {
    origins: Origins,
    lines: Vec<(OutputLine, Vec<u8>)>,
    /// For standard output and error, the line that has not ended yet.
    open: [Option<usize>; 2],
}

impl LineCollector {
    fn add(&mut self, Output { order, stream, bytes }: Output) {
        let pieces = self.origins.get_mut(&order).filter(|pieces| !pieces.is_empty());
        let Some((position, mut address)) = pieces.map(|pieces| pieces.remove(0)) else { return };
        let open = &mut self.open[usize::from(stream == Stream::Error)];
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.lines.len() > MOST_LINES {
                return;
            }
            let index = *open.get_or_insert_with(|| {
                let line = OutputLine { stream, text: String::new(), position, order, address };
                self.lines.push((line, Vec::new()));
                self.lines.len() - 1
            });
            let text = &mut self.lines[index].1;
            text.extend(piece.iter().take(LONGEST_LINE - text.len()));
            open.take_if(|_| piece.ends_with(b"\n"));
            address = address.map(|address| address + piece.len() as u64);
        }
    }
}

impl ImageReplay {
    /// Replays as far as the last output.
    pub fn output_lines(&mut self) -> Result<OutputLines> {
        let (start, mut origins, mut last) = (self.start(), Origins::default(), Tick(0));
        self.recording.scan_events(self.recording.image(start.image)?, |event, effects| {
            for effect in effects {
                let Effect::Output { order, bytes, .. } = *effect else { continue };
                let address = match bytes {
                    OutputBytes::Memory { span, .. } => Some(span.start),
                    OutputBytes::Stored(_) => None,
                };
                let position = Position { tick: event.tick, pc: event.pc, ..start };
                origins.entry(order).or_default().push((position, address));
                last = event.tick + 1;
            }
            true
        })?;
        let mut lines = self.with_own_worker(|worker, report| {
            let mut collector =
                LineCollector { origins: origins.clone(), lines: Vec::new(), open: [None; 2] };
            let mut limit = start.tick;
            while limit < last && collector.lines.len() <= MOST_LINES {
                limit = last.min(limit + STRIDE);
                let mut add = |output| {
                    collector.add(output);
                    Ok(())
                };
                report(worker.run(limit, Some(&mut add))?.0)?;
            }
            Ok(collector.lines)
        })?;
        let is_cut_short = lines.len() > MOST_LINES;
        lines.truncate(MOST_LINES);
        let lines = lines.into_iter().map(|(line, bytes)| {
            let cells = bytes.trim_ascii_end().split(|&byte| byte == b'\t');
            let text = Vec::from_iter(cells.map(printable_bytes)).join("    ");
            OutputLine { text, ..line }
        });
        Ok(OutputLines { lines: lines.collect(), is_cut_short })
    }
}

impl OutputLines {
    /// Of all the processes of a run, in the order in which they wrote.
    pub fn of_run(
        recording: &Recording,
        on_progress: impl Fn() -> ProgressCallback,
    ) -> Result<Self> {
        let mut all = Self::default();
        for (&id, image) in &recording.run().images {
            let mut has_output = false;
            recording.scan_events(image, |_, effects| {
                has_output |= effects.iter().any(|effect| matches!(effect, Effect::Output { .. }));
                !has_output
            })?;
            if has_output {
                let mut replay = ImageReplay::open(recording, id, &SessionOptions::default())?;
                replay.on_progress(Some(on_progress()));
                let Self { lines, is_cut_short } = replay.output_lines()?;
                all.lines.extend(lines);
                all.lines.sort_by_key(|line| line.order);
                all.is_cut_short |= is_cut_short || all.lines.len() > MOST_LINES;
                all.lines.truncate(MOST_LINES);
            }
        }
        Ok(all)
    }
}
