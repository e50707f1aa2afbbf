//! Replays one run, and tells an observer what each call of a monitored function did.

use rustc_hash::FxHashMap;
use ttd_replayer::session::{Reading, ValueProbe};
use ttd_symbols::QuantityKind;
use ttd_trace_format::{Position, ThreadId};

use super::UsedRun;
use super::plan::{ColumnOrigin, MonitoringPlan, PointReading, PointRole, ProbeMeaning};
use super::properties::ordinal_of;
use crate::Error;
use crate::runs::progress::Progress;

/// An integer in this range is an address in disguise, and differs between builds for no reason.
const ADDRESSES: std::ops::Range<i128> = 1 << 46..1 << 47;

pub struct Observation<'a> {
    pub visit: &'a PointReading,
    /// For each column. A float is given by [`ordinal_of`].
    pub values: &'a [Option<i128>],
    pub position: Position,
    /// Numbers the calls of the run, from 1.
    pub call: u64,
    /// The point at which this call last was, if that is another.
    pub previous: Option<usize>,
}

pub trait PointObserver {
    /// What it keeps about a call in progress.
    type Call: Default;

    fn see(&mut self, call: &mut Self::Call, observation: &Observation<'_>);

    /// The call has returned, or was abandoned.
    fn end(&mut self, _: Self::Call) {}
}

struct ObservedCall<T> {
    frame: u128,
    function: usize,
    number: u64,
    named: u128,
    originals: Option<Vec<Option<i128>>>,
    /// The latest point, and the one before.
    points: [Option<usize>; 2],
    kept: T,
}

struct CallTracker<'a, O: PointObserver> {
    plan: &'a MonitoringPlan,
    observer: &'a mut O,
    stacks: FxHashMap<ThreadId, Vec<ObservedCall<O::Call>>>,
    calls: u64,
    values: Vec<Option<i128>>,
}

pub(super) fn replay(
    trial: &UsedRun,
    plan: &MonitoringPlan,
    progress: &Progress,
    observer: &mut impl PointObserver,
) -> Result<(), Error> {
    let probe_meanings =
        trial.usage.functions.keys().filter_map(|it| plan.probe_meanings.get(&(trial.side, *it)));
    let (value_probes, probe_meanings): (Vec<&ValueProbe>, Vec<&ProbeMeaning>) =
        probe_meanings.flatten().map(|(value_probe, it)| (value_probe, it)).unzip();
    let mut tracker =
        CallTracker { plan, observer, stacks: FxHashMap::default(), calls: 0, values: Vec::new() };
    let mut replay = trial.scope.replay(progress)?;
    let (start, mut done) = (replay.start().tick, 0);
    replay.observe(&value_probes, |index, reading| {
        let now = reading.position.tick - start;
        // The session sees a cancellation by itself.
        let _ = progress.advance(now - std::mem::replace(&mut done, now));
        tracker.arrive(probe_meanings[index], reading);
    })?;
    let mut unfinished = Vec::from_iter(tracker.stacks.into_values().flatten());
    unfinished.sort_by_key(|call| call.number);
    unfinished.into_iter().for_each(|call| tracker.observer.end(call.kept));
    progress.advance(trial.usage.length.saturating_sub(done))
}

impl<O: PointObserver> CallTracker<'_, O> {
    fn arrive(&mut self, probe_meaning: &ProbeMeaning, reading: &Reading<'_>) {
        let Some(&Some(frame)) = reading.values.first() else { return };
        let stack = self.stacks.entry(reading.thread).or_default();
        // An exception, a `longjmp` or a tail call ends a call without a return.
        let is_over = |call: &mut ObservedCall<_>| {
            call.frame < frame || call.frame == frame && probe_meaning.begins_call
        };
        while let Some(call) = stack.pop_if(is_over) {
            self.observer.end(call.kept);
        }
        if probe_meaning.begins_call {
            self.calls += 1;
            let (named, originals, points, kept) = Default::default();
            stack.push(ObservedCall {
                frame,
                function: probe_meaning.function,
                number: self.calls,
                named,
                originals,
                points,
                kept,
            });
        }
        let is_this = |call: &&mut ObservedCall<_>| {
            call.frame == frame && call.function == probe_meaning.function
        };
        let Some(call) = stack.last_mut().filter(is_this) else { return };
        let mut has_returned = false;
        for visit in &probe_meaning.visits {
            let role = &self.plan.points[visit.point].role;
            if *role == PointRole::Entry && call.originals.is_some() {
                continue;
            }
            self.values.clear();
            self.values.extend(visit.columns.iter().map(|column| match column.origin {
                _ if call.named & column.needs != column.needs => None,
                ColumnOrigin::Entry(index) => *call.originals.as_ref()?.get(index)?,
                ColumnOrigin::Read(index) => {
                    match (&self.plan.terms[column.term].kind, (*reading.values.get(index)?)?) {
                        (QuantityKind::Float, bits) => {
                            Some(ordinal_of(f64::from_bits(bits as u64)))
                        }
                        (QuantityKind::Integer, bits) if ADDRESSES.contains(&(bits as i128)) => {
                            None
                        }
                        (_, bits) => Some(bits as i128),
                    }
                }
            }));
            if call.points[0] != Some(visit.point) {
                call.points = [Some(visit.point), call.points[0]];
            }
            let (position, previous) = (reading.position, call.points[1]);
            let observation =
                Observation { visit, values: &self.values, position, call: call.number, previous };
            self.observer.see(&mut call.kept, &observation);
            match role {
                PointRole::Entry => call.originals = Some(self.values.clone()),
                PointRole::Line(..) => {}
                PointRole::Exit => has_returned = true,
            }
        }
        call.named |= probe_meaning.names;
        if let Some(call) = stack.pop_if(|_| has_returned) {
            self.observer.end(call.kept);
        }
    }
}
