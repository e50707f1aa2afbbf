//! Every time that a place ran, with the values of some expressions there.
//!
//! Numbers are worked out in the worker, which then need not stop. Anything that takes memory or a
//! caller's frame to print is read by the client, with the worker waiting at each hit.

use std::ops::{ControlFlow, Range};

use ttd_symbols::{CodePoint, Format, SourceFrame};
use ttd_trace_format::{Position, ThreadId};

use super::error::Result;
use super::place::Site;
use super::timeline::just_after;
use super::{Number, Session, Snapshot, Where};
use crate::worker::out_of_turn;
use crate::worker::search::{Cause, Hit, Keep, Probe, Quarry};

pub struct HitQuery<'a> {
    /// A function whose `$return` is asked about is hit as it returns.
    pub place: &'a Where,
    pub condition: Option<&'a str>,
    pub thread: Option<ThreadId>,
    pub expressions: &'a [String],
    pub format: Format,
}

pub struct LoggedHit<'a> {
    pub position: Position,
    pub thread: ThreadId,
    pub place: &'a SourceFrame,
    /// One for each expression.
    pub values: Vec<String>,
}

struct Post<'a> {
    site: &'a Site<'a>,
    source: SourceFrame,
    /// `None` unless all the expressions are plain numbers.
    numbers: Option<Vec<Number>>,
}

impl<'a> Post<'a> {
    fn new(site: &'a Site<'a>, query: &HitQuery<'_>) -> Self {
        let number = |text: &String| Number::compile(site.program, site.point, text);
        Self {
            site,
            source: site.source(),
            numbers: query.expressions.iter().map(number).collect(),
        }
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

    fn read_values(&self, snapshot: &Snapshot, query: &HitQuery<'_>) -> Result<Vec<String>> {
        let view = snapshot.thread(snapshot.running())?;
        let frame = view.frames().nth(self.site.point.inline_depth).ok_or_else(out_of_turn)?;
        let read = |text: &String| {
            Ok(view.evaluate(&frame, text)?.text(view.program(), &view, &query.format))
        };
        query.expressions.iter().map(read).collect()
    }
}

struct Log<'a> {
    query: &'a HitQuery<'a>,
    /// For each of the quarry's probes.
    posts: Vec<&'a Post<'a>>,
    visit: &'a mut dyn FnMut(LoggedHit<'_>) -> ControlFlow<()>,
    /// What has not been reported yet. It survives starting again with a new worker.
    rest: Range<Position>,
}

impl<'a> Log<'a> {
    fn post_of(&self, hit: &Hit) -> Option<&'a Post<'a>> {
        match hit.cause {
            Cause::Probe(index) => self.posts.get(index).copied(),
            _ => None,
        }
    }

    fn add(
        &mut self,
        Hit { position, thread, .. }: Hit,
        post: &Post<'_>,
        values: Vec<String>,
    ) -> ControlFlow<()> {
        let flow = (self.visit)(LoggedHit { position, thread, place: &post.source, values });
        self.rest.start = if flow.is_break() { self.rest.end } else { just_after(position) };
        flow
    }
}

impl Session {
    /// Shows `visit` each hit in order, until it breaks. The cursor stays where it is.
    pub fn hits(
        &mut self,
        query: &HitQuery<'_>,
        mut visit: impl FnMut(LoggedHit<'_>) -> ControlFlow<()>,
    ) -> Result<()> {
        let chronicle = self.chronicle.clone();
        let mut texts = query.expressions.iter().map(String::as_str).chain(query.condition);
        let sites = match query.place {
            Where::Function(name) if texts.any(|text| text.contains("$return")) => chronicle
                .sites(|program| {
                    let real =
                        program.find_function(name)?.into_iter().filter(|found| !found.inlined);
                    let returns =
                        real.flat_map(|found| program.return_instructions(found.entry.address));
                    let outermost = |address| CodePoint {
                        inline_depth: program.frames_at(address).len() - 1,
                        ..address.into()
                    };
                    Ok(returns.map(outermost).collect())
                })?,
            place => chronicle.sites_of(place)?,
        };
        if sites.is_empty() {
            return Err(super::SessionError::NotFound(format!(
                "{} has no return of its own, being inlined or ending in a jump; ask at its caller's next line",
                query.place
            )));
        }
        let posts: Vec<Post<'_>> = sites.iter().map(|site| Post::new(site, query)).collect();
        let mut quarry = Quarry { thread: query.thread, ..Quarry::default() };
        let rest = self.start()..just_after(self.end());
        let mut log = Log { query, posts: Vec::new(), visit: &mut visit, rest };
        for post in &posts {
            let values: Vec<_> = post
                .numbers
                .iter()
                .flatten()
                .map(|number| number.compiled.bytecode.clone())
                .collect();
            let probes = post.site.probes(query.condition)?.into_iter();
            quarry.probes.extend(probes.map(|probe| Probe { values: values.clone(), ..probe }));
            log.posts.resize(quarry.probes.len(), post);
        }
        self.attempt(|session| {
            if posts.iter().all(|post| post.numbers.is_some()) {
                session.log_numbers(&quarry, &mut log)?;
            }
            session.log_by_stopping(&quarry, &mut log)
        })
    }

    /// Goes on until a value is missing, which the client may yet find.
    fn log_numbers(&mut self, quarry: &Quarry, log: &mut Log<'_>) -> Result<()> {
        let mut left_off = log.rest.end;
        self.each(quarry, log.rest.clone(), |hit| {
            let printed =
                log.post_of(&hit).and_then(|post| Some((post, post.print_numbers(&hit)?)));
            let Some((post, values)) = printed else {
                left_off = hit.position;
                return ControlFlow::Break(());
            };
            log.add(hit, post, values)
        })?;
        log.rest.start = left_off;
        Ok(())
    }

    fn log_by_stopping(&mut self, quarry: &Quarry, log: &mut Log<'_>) -> Result<()> {
        for part in self.candidates(quarry, log.rest.clone()) {
            let mut snapshot =
                Snapshot::new(self.aimed(quarry, part.clone())?, self.chronicle.clone())?;
            while !snapshot.replica().has_reached(part.end) {
                let Some(hit) = self.leg(snapshot.replica(), part.end, None, Keep::First(1))?.pop()
                else {
                    continue;
                };
                snapshot.refresh()?;
                let post = log.post_of(&hit).ok_or_else(out_of_turn)?;
                let values = post.read_values(&snapshot, log.query)?;
                if log.add(hit, post, values).is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
