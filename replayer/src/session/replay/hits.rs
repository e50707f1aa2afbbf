//! Every time that a place ran, with the values of some expressions there.
//!
//! Numbers are worked out in the worker, which then need not stop. Anything that takes memory or a
//! caller's frame to print is read by the client, with the worker waiting at each hit. So is the
//! result of a function that ends in a tail call: its hit is reported when its caller goes on.

use std::ops::{Bound, ControlFlow, Range};

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_symbols::{CodePoint, ExitKind, Format, Frame, SourceFrame, Target, TargetRegister, Value};
use ttd_trace_format::{Address, Position, ThreadId};

use super::ImageReplay;
use super::timeline::just_after;
use crate::session::error::{Missing, Result, SessionError};
use crate::session::place::PlacedPoint;
use crate::session::returns::{ends_of_call, needs_result};
use crate::session::{Number, Snapshot, ThreadView, Undecided, Where};
use crate::worker::search::{Hit, HitCause, KeptHit, Probe, SearchTarget};
use crate::worker::{Request, out_of_turn};

pub struct HitQuery<'a> {
    /// A function whose `$return` is asked about is hit as it returns.
    pub place: &'a Where,
    pub condition: Option<&'a str>,
    pub thread: Option<ThreadId>,
    pub expressions: &'a [String],
    pub format: Format,
    /// How many callers to find at each hit.
    pub callers: usize,
    /// Only the hits in this part of the run are wanted.
    pub within: (Bound<Position>, Bound<Position>),
}

impl<'a> HitQuery<'a> {
    /// Of every hit, with no values.
    pub fn new(place: &'a Where) -> Self {
        let (condition, thread, expressions, format, callers) = Default::default();
        let within = (Bound::Unbounded, Bound::Unbounded);
        Self { place, condition, thread, expressions, format, callers, within }
    }

    pub fn is_at_returns(&self) -> bool {
        let mut texts = self.expressions.iter().map(String::as_str).chain(self.condition);
        matches!(self.place, Where::Function(_)) && texts.any(needs_result)
    }
}

pub struct LoggedHit<'a> {
    pub position: Position,
    pub thread: ThreadId,
    pub place: &'a SourceFrame,
    /// One for each expression.
    pub values: Vec<String>,
    /// The innermost first.
    pub callers: Vec<Frame>,
    /// Its `returned_from` is set if the thread is back in the caller.
    pub(crate) point: CodePoint,
}

struct HitSite<'a> {
    placed: &'a PlacedPoint<'a>,
    source: SourceFrame,
    is_tail_call: bool,
    /// `None` unless all the expressions are plain numbers.
    numbers: Option<Vec<Number>>,
}

impl<'a> HitSite<'a> {
    fn new(placed: &'a PlacedPoint<'a>, is_tail_call: bool, query: &HitQuery<'_>) -> Self {
        let number = |text: &String| Number::compile(placed.program, placed.point, text);
        let numbers = (!is_tail_call).then(|| query.expressions.iter().map(number).collect());
        Self { placed, source: placed.source(), is_tail_call, numbers: numbers.flatten() }
    }

    /// `None` if the worker could not work one out.
    fn print_numbers(&self, hit: &Hit) -> Option<Vec<String>> {
        let texts = self
            .numbers
            .as_ref()?
            .iter()
            .zip(&hit.values)
            .map(|(number, bits)| Some(number.print(bits.ok()?)));
        texts.collect()
    }

    fn read(&self, view: &ThreadView<'_>, text: &str, query: &HitQuery<'_>) -> Result<String> {
        let frame = view.frames().nth(self.placed.point.inline_depth).ok_or_else(out_of_turn)?;
        Ok(view.print(&view.evaluate(&frame, text)?, &query.format)?.text)
    }

    fn evaluate_after_return(&self, view: &ThreadView<'_>, text: &str) -> Result<Value> {
        let value = view.program().evaluate_after_return(view, self.placed.point, text);
        value.map_err(SessionError::in_expression(text))
    }
}

/// A call that has jumped to another function, and has not returned yet.
struct TailCall<'a> {
    site: &'a HitSite<'a>,
    return_address: Address,
    /// Those that do not need the result were read at the jump.
    values: Vec<Option<String>>,
}

struct HitLog<'a> {
    query: &'a HitQuery<'a>,
    target: SearchTarget,
    /// For each of the search target's first probes. The others wait for tail calls to return.
    sites: Vec<&'a HitSite<'a>>,
    visit: &'a mut dyn FnMut(LoggedHit<'_>) -> ControlFlow<()>,
    /// What has not been reported yet. It survives starting again with a new worker.
    rest: Range<Position>,
    /// An earlier hit is not reported. The search begins before it if a tail call may be under way there.
    first: Position,
    /// By thread and CFA, in the order in which they were made.
    tail_calls: FxHashMap<(ThreadId, u64), Vec<TailCall<'a>>>,
    awaited: FxHashSet<Address>,
}

impl<'a> HitLog<'a> {
    fn hit_site_of(&self, hit: &Hit) -> Option<&'a HitSite<'a>> {
        match hit.cause {
            HitCause::Probe(index) => self.sites.get(index).copied(),
            _ => None,
        }
    }

    /// `has_returned` says that the hit is in the caller.
    fn add(
        &mut self,
        hit: &Hit,
        site: &HitSite<'_>,
        values: Vec<String>,
        view: Option<&ThreadView<'_>>,
        has_returned: bool,
    ) -> ControlFlow<()> {
        let (&Hit { position, thread, .. }, point) = (hit, site.placed.point);
        let point = CodePoint { returned_from: has_returned.then_some(point.address), ..point };
        let own_frames = if has_returned { 0 } else { point.inline_depth + 1 };
        let callers =
            view.filter(|_| self.query.callers > 0).map(|view| view.frames().skip(own_frames));
        let callers = callers.into_iter().flatten().take(self.query.callers).collect();
        let logged = LoggedHit { position, thread, place: &site.source, values, callers, point };
        let flow =
            if position < self.first { ControlFlow::Continue(()) } else { (self.visit)(logged) };
        self.rest.start = if flow.is_break() { self.rest.end } else { just_after(position) };
        flow
    }

    /// True if the search target has grown.
    fn begin_tail_call(&mut self, view: &ThreadView<'_>, site: &'a HitSite<'a>) -> Result<bool> {
        let top = view.register(TargetRegister::RSP).ok_or_else(out_of_turn)? as u64;
        let mut word = [0; 8];
        if !view.read(Address(top), &mut word) {
            return Ok(false);
        }
        let return_address = Address(u64::from_le_bytes(word));
        let read = |text: &String| {
            (!needs_result(text)).then(|| site.read(view, text, self.query)).transpose()
        };
        let values = self.query.expressions.iter().map(read).collect::<Result<_>>()?;
        let calls = self.tail_calls.entry((view.state.id, top.wrapping_add(8))).or_default();
        calls.retain(|call| call.return_address == return_address);
        calls.push(TailCall { site, return_address, values });
        let is_new = self.awaited.insert(return_address);
        self.target.probes.extend(ends_of_call(return_address).filter(|_| is_new).map(Probe::at));
        Ok(is_new)
    }

    /// Reports the tail calls that have just returned, and forgets those that never will.
    fn end_tail_calls(
        &mut self,
        view: &ThreadView<'_>,
        hit: &Hit,
        undecided: &mut Option<Undecided>,
    ) -> Result<ControlFlow<()>> {
        let top = view.register(TargetRegister::RSP).ok_or_else(out_of_turn)? as u64;
        let calls = self.tail_calls.remove(&(hit.thread, top)).unwrap_or_default();
        let query = self.query;
        for call in calls.into_iter().rev().filter(|call| call.return_address == hit.position.pc) {
            if let Some(condition) = query.condition.filter(|text| needs_result(text)) {
                call.site.evaluate_after_return(view, condition)?;
                let truth = call.site.evaluate_after_return(view, &format!("!!({condition})"))?;
                let truth = truth.bits(view).unwrap_or(Ok(0)).unwrap_or_else(|why| {
                    undecided
                        .get_or_insert(Undecided { count: 0, first: hit.position, why })
                        .count += 1;
                    0
                });
                if truth == 0 {
                    continue;
                }
            }
            let values = call.values.into_iter().zip(query.expressions).map(|(known, text)| {
                let read = || call.site.evaluate_after_return(view, text);
                known.map_or_else(|| Ok(view.print(&read()?, &query.format)?.text), Ok)
            });
            if self.add(hit, call.site, values.collect::<Result<_>>()?, Some(view), true).is_break()
            {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

impl ImageReplay {
    /// Shows `visit` each hit in order, until it breaks. Returns the hits that were left out
    /// because the condition had no value.
    pub fn hits(
        &mut self,
        query: &HitQuery<'_>,
        visit: impl FnMut(LoggedHit<'_>) -> ControlFlow<()>,
    ) -> Result<Option<Undecided>> {
        self.timeline.undecided = None;
        self.log_hits(query, query.is_at_returns(), visit)?;
        Ok(self.timeline.undecided.take())
    }

    pub(crate) fn log_hits(
        &mut self,
        query: &HitQuery<'_>,
        at_returns: bool,
        mut visit: impl FnMut(LoggedHit<'_>) -> ControlFlow<()>,
    ) -> Result<()> {
        let image_index = self.image_index.clone();
        let points = match query.place {
            Where::Function(name) if at_returns => image_index.exits_of(name)?,
            place => {
                image_index.sites_of(place)?.into_iter().map(|it| (it, ExitKind::Return)).collect()
            }
        };
        if points.is_empty() {
            return Err(Missing::Exits(query.place.clone()).into());
        }
        let sites = points
            .iter()
            .map(|(point, kind)| HitSite::new(point, !matches!(kind, ExitKind::Return), query));
        let sites = Vec::from_iter(sites);
        let (tail_calls, awaited) = Default::default();
        let from = match query.within.0 {
            Bound::Included(first) => first,
            Bound::Excluded(before) => just_after(before),
            Bound::Unbounded => self.start(),
        };
        let to = match query.within.1 {
            Bound::Included(last) => just_after(last),
            Bound::Excluded(after) => after,
            Bound::Unbounded => just_after(self.end()),
        };
        let start = if sites.iter().any(|site| site.is_tail_call) { self.start() } else { from };
        let mut log = HitLog {
            query,
            first: from,
            target: SearchTarget { thread: query.thread, ..SearchTarget::default() },
            sites: Vec::new(),
            visit: &mut visit,
            rest: start.max(self.start())..to.min(just_after(self.end())),
            tail_calls,
            awaited,
        };
        for (site, (_, kind)) in sites.iter().zip(&points) {
            let numbers = site.numbers.iter().flatten();
            let values = Vec::from_iter(numbers.map(|number| number.compiled.bytecode.clone()));
            let condition =
                query.condition.filter(|text| !site.is_tail_call || !needs_result(text));
            for mut probe in site.placed.probes(condition)? {
                if let ExitKind::TailCall(Some(leaves)) = kind {
                    let tests = [leaves.clone()].into_iter().chain(probe.condition);
                    probe.condition = tests.reduce(ttd_symbols::Bytecode::and);
                }
                log.target.probes.push(Probe { values: values.clone(), ..probe });
            }
            log.sites.resize(log.target.probes.len(), site);
        }
        self.attempt(|replay| {
            let are_numbers = sites.iter().all(|site| site.numbers.is_some() || site.is_tail_call);
            if are_numbers && query.callers == 0 && log.awaited.is_empty() {
                replay.log_numbers(&mut log)?;
            }
            replay.log_by_stopping(&mut log)
        })
    }

    /// Goes on until a value is missing, which the client may yet find.
    fn log_numbers(&mut self, log: &mut HitLog<'_>) -> Result<()> {
        let mut left_off = log.rest.end;
        self.each(&log.target.clone(), log.rest.clone(), None, |hit| {
            let printed =
                log.hit_site_of(&hit).and_then(|site| Some((site, site.print_numbers(&hit)?)));
            let Some((site, values)) = printed else {
                left_off = hit.position;
                return ControlFlow::Break(());
            };
            log.add(&hit, site, values, None, false)
        })?;
        log.rest.start = left_off;
        Ok(())
    }

    fn log_by_stopping(&mut self, log: &mut HitLog<'_>) -> Result<()> {
        let mut parts = self.candidates(&log.target, log.rest.clone());
        // A tail call can return in a stretch where the function itself does not run.
        if log.sites.iter().any(|site| site.is_tail_call) {
            parts = Vec::from_iter(parts.first().map(|first| first.start..log.rest.end));
        }
        for part in parts {
            let mut snapshot = Snapshot::new(
                self.aimed(&log.target, part.clone(), None)?,
                self.image_index.clone(),
            )?;
            let mut passed = None;
            while !snapshot.replica().has_reached(part.end) {
                let Some(hit) = self
                    .search_briefly(snapshot.replica(), part.end, passed, KeptHit::First(1))?
                    .pop()
                else {
                    continue;
                };
                passed = Some(hit.position);
                snapshot.refresh()?;
                let view = snapshot.thread(snapshot.running())?;
                if log.end_tail_calls(&view, &hit, &mut self.timeline.undecided)?.is_break() {
                    return Ok(());
                }
                let Some(site) = log.hit_site_of(&hit) else { continue };
                if site.is_tail_call {
                    let has_grown = log.begin_tail_call(&view, site)?;
                    log.rest.start = just_after(hit.position);
                    if has_grown {
                        snapshot.replica().worker.ask(&Request::Aim(log.target.clone()))?;
                    }
                    continue;
                }
                let values =
                    log.query.expressions.iter().map(|text| site.read(&view, text, log.query));
                if log
                    .add(&hit, site, values.collect::<Result<_>>()?, Some(&view), false)
                    .is_break()
                {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
