//! The divergent regions as stretches of one run's time, for its timeline.

use std::ops::Range;

use ttd_analysis::{Comparison, Region, Side};
use ttd_debugger::task::{Job, TaskError, TaskResult};
use ttd_replayer::session::{Direction, ReplayProgress};
use ttd_trace_format::{ImageId, Tick};

const BATCH: u64 = 1024;
/// Of more regions than this, evenly spaced batches are charted.
const MOST_CHARTED: u64 = 1 << 20;

#[derive(Default)]
pub struct Chart {
    pub image: ImageId,
    /// When the program's own code began.
    pub first: Option<Tick>,
    /// In order, and apart.
    pub spans: Vec<Range<Tick>>,
    /// Each region here and in the other run, in order of its end here.
    pub pairs: Vec<(Range<Tick>, Range<Tick>)>,
}

/// `None` if it is in another process.
fn span(comparison: &Comparison, region: &Region, side: Side) -> Option<Range<Tick>> {
    let subject = comparison.subject(side);
    let start = region.starts[side].filter(|start| start.image == subject.image)?.tick;
    let last = || subject.recording.image(subject.image).map_or(start, |image| image.end_tick());
    let end = match region.ends[side] {
        Some(end) => end.tick,
        None if region.sizes[side] == 0 => start,
        None => last(),
    };
    Some(start..end.max(start))
}

impl Chart {
    /// By side.
    pub fn of(comparison: &Comparison, is_pair: bool, job: &Job) -> TaskResult<Vec<Self>> {
        let alignment = &comparison.alignment;
        let mut charts = Side::BOTH
            .map(|side| Self { image: comparison.subject(side).image, ..Self::default() });
        for strand in alignment.strands() {
            let first = alignment.rows(strand.rows.start, Direction::Forward, 1, None)?;
            for (chart, cell) in charts.iter_mut().zip(first.iter().flat_map(|row| row.cells)) {
                let start = cell.map(|cell| cell.position).filter(|it| it.image == chart.image);
                chart.first = start.map(|it| it.tick).into_iter().chain(chart.first).min();
            }
        }
        let total = if is_pair { alignment.region_count() } else { 0 };
        for done in (0..total).step_by((BATCH * total.div_ceil(MOST_CHARTED).max(1)) as usize) {
            if job.progress().report_replay(ReplayProgress::new(done, total)).is_break() {
                return Err(TaskError::Cancelled);
            }
            for region in alignment.regions(done..done + BATCH)? {
                for (chart, side) in charts.iter_mut().zip(Side::BOTH) {
                    let [ours, theirs] =
                        [side, side.other()].map(|it| span(comparison, &region, it));
                    chart.spans.extend(ours.clone());
                    chart.pairs.extend(ours.zip(theirs));
                }
            }
        }
        for chart in &mut charts {
            chart.pairs.sort_by_key(|(ours, _)| ours.end);
            chart.spans.sort_by_key(|span| span.start);
            chart.spans.dedup_by(|next, last| {
                let overlaps = next.start <= last.end;
                last.end = if overlaps { last.end.max(next.end) } else { last.end };
                overlaps
            });
        }
        Ok(charts.into())
    }

    /// Roughly the same time in the other run.
    pub fn facing(&self, time: f64) -> Option<f64> {
        let next = self.pairs.partition_point(|(ours, _)| (ours.end.0 as f64) < time);
        let (ours, theirs) = self.pairs.get(next).or(self.pairs.last())?;
        let [from, to, start, end] =
            [ours.start, ours.end, theirs.start, theirs.end].map(|it| it.0 as f64);
        Some(match time {
            _ if time <= from => start - (from - time),
            _ if time >= to => end + (time - to),
            _ => start + (end - start) * (time - from) / (to - from),
        })
    }
}
