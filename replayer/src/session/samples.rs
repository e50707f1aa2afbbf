//! How a number changed over the whole image.
//!
//! What lives in static storage or on the heap is followed by its address. A stack slot or a
//! register has many tenants, so a local is followed by its name instead: it is worked out at each
//! statement of its function, in every call.

use std::ops::ControlFlow;

use ttd_symbols::{CodePoint, Frame, Value};
use ttd_trace_format::{Address, Position, Span};

use super::error::{Missing, Result};
use super::replay::timeline::just_after;
use super::{Session, Snapshot, WatchKind, Watchpoint};
use crate::worker::search::{HitCause, KeptHit, Probe, SearchTarget};

const MOST_SAMPLES: usize = 100_000;
/// A function may use this much below the stack pointer.
const RED_ZONE: u64 = 128;

#[derive(Clone, Debug)]
pub struct Sample {
    /// The first at which the number is seen.
    pub position: Position,
    pub number: f64,
}

#[derive(Debug, Default)]
pub struct SampleSeries {
    /// In order of time. Each differs from the one before.
    pub samples: Vec<Sample>,
    /// It changed more often than is kept.
    pub is_cut_short: bool,
}

impl SampleSeries {
    fn add(&mut self, position: Position, number: Option<f64>) -> ControlFlow<()> {
        let is_new = |number: &f64| self.samples.last().is_none_or(|last| last.number != *number);
        let number = number.filter(|number| number.is_finite()).filter(is_new);
        self.samples.extend(number.map(|number| Sample { position, number }));
        self.is_cut_short = self.samples.len() >= MOST_SAMPLES;
        if self.is_cut_short { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Session {
    /// The values of what an expression names in the selected frame. The cursor stays where it is.
    pub fn series(&mut self, expression: &str) -> Result<SampleSeries> {
        let (view, frame) = (self.view()?, self.frame()?);
        let value = view.evaluate(&frame, expression)?;
        if value.fault().is_none() && value.bits(&view).is_none() {
            return Err(Missing::Number { type_name: value.type_name().into() }.into());
        }
        let bottom = Address(view.registers().general[4]) - RED_ZONE;
        let top = view.program().calls(&view).filter_map(|call| call.cfa).last();
        let stack = Span::between(bottom, top.unwrap_or(bottom));
        let span = value.memory().map(|it| Span::between(it.start, it.end));
        self.attempt(|session| match span.filter(|span| !span.overlaps(stack)) {
            Some(span) => session.series_in(span, &value),
            None => session.series_of(&frame, expression),
        })
    }

    fn series_in(&mut self, span: Span, value: &Value) -> Result<SampleSeries> {
        let watchpoints = vec![Watchpoint { span, kind: WatchKind::Change }];
        let target = SearchTarget { watchpoints, ..SearchTarget::default() };
        let mut series = SampleSeries::default();
        let read = |snapshot: &Snapshot| {
            let view = snapshot.thread(snapshot.running()).ok()?;
            value.to_f64(&view)
        };
        let first = self.replay.timeline.replica_at(self.start(), None)?;
        let _ =
            series.add(self.start(), read(&Snapshot::new(first, self.replay.image_index.clone())?));
        for part in self.replay.candidates(&target, self.start()..just_after(self.end())) {
            let replica = self.replay.aimed(&target, part.clone(), None)?;
            let mut snapshot = Snapshot::new(replica, self.replay.image_index.clone())?;
            while !snapshot.replica().has_reached(part.end) {
                let hit = self
                    .replay
                    .search_briefly(snapshot.replica(), part.end, None, KeptHit::First(1))?
                    .pop();
                let Some(HitCause::Watchpoint { after, .. }) = hit.map(|hit| hit.cause) else {
                    continue;
                };
                snapshot.refresh()?;
                if series.add(after, read(&snapshot)).is_break() {
                    return Ok(series);
                }
            }
        }
        Ok(series)
    }

    fn series_of(&mut self, frame: &Frame, expression: &str) -> Result<SampleSeries> {
        let image_index = self.replay.image_index.clone();
        let program = image_index.program_at(self.position().tick);
        let is_named = |name: &str| {
            expression.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name)
        };
        // Up to the end of its own line a local holds junk, as all do in the prologue.
        let locals = program.locals(&self.view()?, frame).into_iter();
        let declared = locals.filter(|local| !local.is_parameter && is_named(&local.name));
        let declared = declared.filter_map(|local| local.declared_line).max().unwrap_or(0);
        let code = program.frame_code_at(frame.point.address);
        let entry = code.last().and_then(|ranges| ranges.first()).map(|range| range.start);
        let prologue = entry.map(|entry| entry..program.after_prologue(entry));
        let (mut target, mut compiled) = (SearchTarget::default(), Vec::new());
        for statement in program.statements_of_function(frame.point.address) {
            let frames = program.frames_at(statement.address);
            let Some(inline_depth) = frames.iter().position(|it| it.function == frame.function)
            else {
                continue;
            };
            let is_set =
                frames[inline_depth].location.as_ref().is_some_and(|at| at.line > declared)
                    && !prologue.as_ref().is_some_and(|code| code.contains(&statement.address));
            let point = CodePoint { inline_depth, ..statement.address.into() };
            if is_set && let Ok(value) = program.compile_value(point, expression) {
                let values = vec![value.bytecode.clone()];
                target.probes.push(Probe { values, ..Probe::at(statement.address) });
                compiled.push(value);
            }
        }
        let (mut series, mut latest) = (SampleSeries::default(), None);
        let mut changes = Vec::new();
        self.each(&target, self.start()..just_after(self.end()), |hit| {
            if let (HitCause::Probe(index), Some(&Ok(bits))) = (hit.cause, hit.values.first())
                && latest.replace(bits) != Some(bits)
            {
                changes.extend(compiled.get(index).map(|value| (hit.position, value, bits)));
            }
            match changes.len() {
                MOST_SAMPLES.. => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            }
        })?;
        let view = self.view()?;
        for &(position, value, bits) in &changes {
            let _ = series.add(position, value.value(bits).to_f64(&view));
        }
        Ok(SampleSeries { is_cut_short: changes.len() >= MOST_SAMPLES, ..series })
    }
}
