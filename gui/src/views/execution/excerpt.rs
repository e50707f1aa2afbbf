//! The few screens of outline that are at hand, and the requests that keep them around the view.

use std::collections::VecDeque;
use std::sync::Arc;

use ttd_analysis::{Comparison, Diagnosis, Side};
use ttd_debugger::cursor::linked::rows_out_to;
use ttd_debugger::task::Fetch;
use ttd_replayer::session::Direction::{self, Backward, Forward};
use ttd_trace_format::Position;

use crate::model::AppState;
use crate::model::outline::{Folding, OutlineLine, Outliner};

/// The lines that one request gets. Half as many are kept in hand on each side of the view.
const PAGE: usize = 120;

type SourceLine = (Arc<str>, u32);

#[derive(Default)]
pub struct ShownRows {
    pub folding: Folding,
    pub lines: VecDeque<OutlineLine>,
    /// The lines above the view.
    pub top: f32,
    /// By side, the row that each cursor is in.
    pub cursors: [Option<u64>; 2],
    pub page: Fetch<RowsPage>,
    /// The positions that `cursors` are for, with their lines.
    positions: Vec<Option<(Position, Option<SourceLine>)>>,
    locating: Fetch<[Option<u64>; 2]>,
    /// A row to make the outline around, and how many lines down the view to put it.
    wanted: Option<(u64, f32)>,
}

pub enum RowsPage {
    Around(u64, f32, Vec<OutlineLine>),
    Beyond(Direction, Vec<OutlineLine>),
}

impl ShownRows {
    pub fn jump(&mut self, row: u64, down: f32) {
        self.wanted = Some((row, down));
    }

    /// The first row in view.
    pub fn first_row(&self) -> u64 {
        self.lines.get(self.top as usize).map_or(0, |line| line.rows().start)
    }

    /// Makes the outline again, keeping still the last statement at or before a line.
    pub fn refold(&mut self, line: usize) {
        let is_row = |&index: &usize| matches!(self.lines.get(index), Some(OutlineLine::Row(_)));
        if let Some(index) = (0..=line).rev().find(is_row) {
            self.jump(self.lines[index].rows().start, index as f32 - self.top);
        }
    }

    /// `height` is that of the view, in lines.
    pub fn update(&mut self, app: &AppState, comparison: &Arc<Diagnosis>, height: f32) {
        if self.page.poll() {
            match std::mem::take(&mut self.page) {
                Fetch::Ready(page) => self.take(page),
                failed => self.page = failed,
            }
        }
        self.follow_cursors(app, comparison, height);
        self.top = self.top.min(self.lines.len() as f32 - height + 0.5).max(0.0);
        if matches!(self.page, Fetch::Waiting(_)) {
            return;
        }
        let (comparison, folding, is_pair) =
            (comparison.clone(), self.folding.clone(), app.is_pair());
        let (row, way) = match (self.wanted.take(), self.near_edge(&comparison, height)) {
            (Some((row, down)), _) => (row, Err(down)),
            (None, Some((row, direction))) if matches!(self.page, Fetch::Unasked) => {
                (row, Ok(direction))
            }
            _ => return,
        };
        let cursors: Vec<u64> = self.cursors.into_iter().flatten().collect();
        self.page = Fetch::Waiting(app.work.start("Listing the statements", move |_| {
            let mut outliner = Outliner::new(&comparison.alignment, &folding, is_pair, &cursors);
            Ok(match way {
                Ok(direction) => {
                    RowsPage::Beyond(direction, outliner.beyond(row, direction, PAGE)?)
                }
                Err(down) => RowsPage::Around(row, down, outliner.around(row, PAGE)?),
            })
        }));
    }

    /// The outermost row in hand, if the view is close to it and there are more beyond.
    fn near_edge(&self, comparison: &Comparison, height: f32) -> Option<(u64, Direction)> {
        let (first, end) = (self.lines.front()?.rows().start, self.lines.back()?.rows().end);
        let (spare, below) = (PAGE as f32 / 2.0, self.lines.len() as f32 - self.top - height);
        let above = (first > 0 && self.top < spare).then_some((first, Backward));
        above
            .or((end < comparison.alignment.row_count() && below < spare)
                .then_some((end - 1, Forward)))
    }

    pub fn line_of(&self, row: u64) -> Option<usize> {
        self.lines.iter().position(|line| matches!(line, OutlineLine::Row(it) if it.index == row))
    }

    fn take(&mut self, page: RowsPage) {
        let is_fold = |line: Option<&OutlineLine>| matches!(line, Some(OutlineLine::Fold(_)));
        match page {
            RowsPage::Around(row, down, lines) => {
                self.lines = lines.into();
                self.top = self.line_of(row).unwrap_or(0) as f32 - down;
            }
            RowsPage::Beyond(Backward, lines) => {
                self.top += lines.len() as f32;
                lines.into_iter().rev().for_each(|line| self.lines.push_front(line));
                while self.lines.len() > 6 * PAGE || is_fold(self.lines.back()) {
                    self.lines.pop_back();
                }
            }
            RowsPage::Beyond(Forward, lines) => {
                self.lines.extend(lines);
                while self.lines.len() > 6 * PAGE || is_fold(self.lines.front()) {
                    self.lines.pop_front();
                    self.top -= 1.0;
                }
            }
        }
    }

    fn follow_cursors(&mut self, app: &AppState, comparison: &Arc<Diagnosis>, height: f32) {
        let positions =
            app.runs.iter().map(|run| Some((run.heading_for()?, run.line_heading_for())));
        let positions: Vec<_> = positions.collect();
        if positions != self.positions {
            self.positions = positions.clone();
            let comparison = comparison.clone();
            self.locating = Fetch::Waiting(app.work.start("Finding the statement", move |_| {
                let mut rows = [None; 2];
                for (side, position) in Side::BOTH.into_iter().zip(positions) {
                    let (Some((position, line)), alignment) = (position, &comparison.alignment)
                    else {
                        continue;
                    };
                    let Some(latest) = alignment.row_at(side, position)? else { continue };
                    rows[side] = rows_out_to(alignment, side, latest, line.as_ref())?
                        .pop()
                        .map(|it| it.index);
                }
                Ok(rows)
            }));
        }
        if !self.locating.poll() {
            return;
        }
        let before = self.cursors[app.active as usize];
        self.cursors = self.locating.get().copied().unwrap_or_default();
        let active = self.cursors[app.active as usize];
        let Some(row) = active.or(self.lines.is_empty().then_some(0)) else { return };
        let (comfortable, best) = (1.0..(height - 2.0).max(2.0), (height * 0.3).floor());
        // An outline that is on its way replaces the lines in hand.
        let is_settled = !matches!(self.page, Fetch::Waiting(_)) && self.wanted.is_none();
        match self.line_of(row).map(|line| line as f32 - self.top) {
            _ if active == before && !self.lines.is_empty() => {}
            Some(down) if is_settled && comfortable.contains(&down) => {}
            Some(down) if is_settled => self.top += down - best,
            _ => self.jump(row, best),
        }
    }
}
