//! Turns the images of one run into strands of marks.
//!
//! Each thread is a strand, so the way threads interleave makes no difference. The handlers of each
//! signal that is sent to a thread form a strand too, so neither does the moment it arrives.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use ttd_replayer::flow::{Block, BlockId, Exit, Flow, Step, Transfer};
use ttd_trace_format::{
    Address, Effect, Ending, Event, EventKind, ImageId, Origin, SignalCause, ThreadId, Tick,
};

use crate::Error;
use crate::births::{Birth, Births};
use crate::marks::{Key, Mark, MarkKind, Marker, Plan, SiteId, key_of};
use crate::scope::{Scope, Seat};

/// What a strand is called in both runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StrandName {
    pub seat: Seat,
    pub birth: Birth,
    pub signal: Option<u8>,
}

#[derive(Clone, Copy, Debug)]
pub struct Strand {
    pub name: StrandName,
    pub image: ImageId,
    pub thread: ThreadId,
    /// It came to its own end, and was not cut off by the end of its process.
    pub is_finished: bool,
    /// Staying on a line makes no new mark.
    last_line: Option<Key>,
}

pub trait Observer {
    /// The strand of the next index has begun.
    fn begin(&mut self, strand: &Strand);
    /// A mark that only repeats the line before it comes without its key.
    fn mark(&mut self, strand: usize, mark: Mark, tick: Tick);
    /// Asked now and then, so that a walk can end early.
    fn is_satisfied(&self) -> bool;
}

/// A stretch of a thread's calls whose marks go elsewhere, or are silent.
#[derive(Clone, Copy)]
struct Context {
    /// It ends once the stack is shallower than this.
    depth: usize,
    strand: usize,
    is_silent: bool,
}

/// What is known of the image being walked.
struct Cursor {
    flow: Flow,
    seat: Seat,
    /// By block id.
    plans: Vec<Option<Plan>>,
    destinations: FxHashMap<Address, u64>,
    births: Births,
    /// For each thread, its own context and then those nested in it.
    contexts: FxHashMap<ThreadId, Vec<Context>>,
    /// The latest line of each strand, which a crash inside a library is put down to.
    last_sites: FxHashMap<usize, (SiteId, Address)>,
}

pub struct Walk<'a, O> {
    scope: &'a Scope,
    pub marker: Marker<'a>,
    pub observer: O,
    pub strands: Vec<Strand>,
    strand_indexes: FxHashMap<StrandName, usize>,
}

impl<'a, O: Observer> Walk<'a, O> {
    pub fn run(scope: &'a Scope, marker: Marker<'a>, observer: O) -> Result<Self, Error> {
        let (strands, strand_indexes) = Default::default();
        let mut walk = Self { scope, marker, observer, strands, strand_indexes };
        // A fork is walked when its parent reaches it, which spares decoding the parent again.
        let mut unvisited: BTreeSet<ImageId> = scope.images.keys().copied().collect();
        while let Some(image) = unvisited.pop_first().filter(|_| !walk.observer.is_satisfied()) {
            let mut cursors = vec![walk.cursor(Flow::open(&scope.recording, image)?, Vec::new())];
            while let Some(cursor) = cursors.last_mut() {
                match walk.follow(cursor)? {
                    Some(child) if unvisited.remove(&child) => {
                        let child = walk.cursor(cursor.flow.forked(child)?, cursor.plans.clone());
                        cursors.push(child);
                    }
                    Some(_) => {}
                    None => drop(cursors.pop()),
                }
            }
        }
        Ok(walk)
    }

    fn cursor(&self, flow: Flow, plans: Vec<Option<Plan>>) -> Cursor {
        let seat = self.scope.images[&flow.position().image];
        let (destinations, births, contexts, last_sites) = Default::default();
        Cursor { flow, seat, plans, destinations, births, contexts, last_sites }
    }

    /// Goes on until the image forks, and returns the child; or until it ends.
    fn follow(&mut self, cursor: &mut Cursor) -> Result<Option<ImageId>, Error> {
        const STEPS_BETWEEN_CHECKS: usize = 1 << 14;
        while !self.observer.is_satisfied() {
            let context = self.context(cursor);
            let mut last_line = None;
            for _ in 0..STEPS_BETWEEN_CHECKS {
                let step = cursor.flow.step()?;
                let Some(Step::Block { id, tick, then }) = step else {
                    self.note_last_line(cursor, context, last_line.take());
                    if step.is_none() {
                        self.end_image(cursor)?;
                        return Ok(None);
                    }
                    match self.event(cursor, context)? {
                        Some(child) => return Ok(Some(child)),
                        None => break,
                    }
                };
                let plan = match cursor.plans.get(id.0 as usize) {
                    Some(Some(plan)) => plan.clone(),
                    _ => self.plan(cursor, id)?,
                };
                if !plan.lines.is_empty() {
                    last_line = Some(plan.lines.end - 1);
                    self.mark_lines(&plan, context, tick);
                    self.mark_exit(cursor, &plan, context, tick, then, id)?;
                }
                let depth = cursor.flow.stack().len();
                if plan.silences_callee && !context.is_silent {
                    let silence = Context { depth, is_silent: true, ..context };
                    cursor.contexts.entry(cursor.flow.thread()).or_default().push(silence);
                    break;
                }
                if depth < context.depth {
                    break;
                }
            }
            self.note_last_line(cursor, context, last_line);
        }
        Ok(None)
    }

    fn note_last_line(&self, cursor: &mut Cursor, context: Context, mark: Option<u32>) {
        if let Some(mark) = mark.map(|index| self.marker.marks[index as usize]) {
            cursor.last_sites.insert(context.strand, (mark.site, mark.pc));
        }
    }

    #[cold]
    fn plan(&mut self, cursor: &mut Cursor, id: BlockId) -> Result<Plan, Error> {
        let plan = self.marker.plan(cursor.flow.layout(), cursor.flow.block(id))?;
        let index = id.0 as usize;
        cursor.plans.resize(cursor.plans.len().max(index + 1), None);
        cursor.plans[index] = Some(plan.clone());
        Ok(plan)
    }

    #[inline(always)]
    fn mark_lines(&mut self, plan: &Plan, context: Context, tick: Tick) {
        let last_line = &mut self.strands[context.strand].last_line;
        for &mark in &self.marker.marks[plan.lines.start as usize..plan.lines.end as usize] {
            let is_news = mark.key != *last_line || mark.kind == MarkKind::Entry;
            let key = mark.key.filter(|_| is_news && !context.is_silent);
            *last_line = key.or(*last_line);
            self.observer.mark(context.strand, Mark { key, ..mark }, tick);
        }
    }

    #[inline(always)]
    fn mark_exit(
        &mut self,
        cursor: &mut Cursor,
        plan: &Plan,
        context: Context,
        tick: Tick,
        then: Transfer,
        id: BlockId,
    ) -> Result<(), Error> {
        let Some(index) = plan.branch else { return Ok(()) };
        let mut mark = self.marker.marks[index as usize + usize::from(then == Transfer::Taken)];
        let target = cursor.flow.position().pc;
        match mark.key {
            _ if context.is_silent => mark.key = None,
            Some(key) if mark.kind == MarkKind::Dispatch => {
                let destination = match cursor.destinations.get(&target) {
                    Some(destination) => *destination,
                    None => self.marker.destination(cursor.flow.layout(), target)?,
                };
                cursor.destinations.insert(target, destination);
                mark.key = Some(key_of(key.get() ^ destination));
            }
            Some(_) => {}
            // Where branches are silent, a loop within one line still shows its turns.
            None => {
                let goes_back = then == Transfer::Taken && target <= cursor.flow.block(id).last;
                if goes_back && self.marker.marks[plan.lines.end as usize - 1].key.is_some() {
                    self.strands[context.strand].last_line = None;
                }
            }
        }
        self.observer.mark(context.strand, mark, tick);
        Ok(())
    }

    /// Where the running thread's marks go now.
    fn context(&mut self, cursor: &mut Cursor) -> Context {
        let (thread, depth) = (cursor.flow.thread(), cursor.flow.stack().len());
        let nested = cursor.contexts.get_mut(&thread).and_then(|contexts| {
            contexts.truncate(contexts.partition_point(|context| context.depth <= depth));
            contexts.last().copied()
        });
        nested.unwrap_or_else(|| {
            let own =
                Context { depth: 0, strand: self.strand(cursor, thread, None), is_silent: false };
            cursor.contexts.insert(thread, vec![own]);
            own
        })
    }

    fn strand(&mut self, cursor: &Cursor, thread: ThreadId, signal: Option<u8>) -> usize {
        let name = StrandName { seat: cursor.seat, birth: cursor.births.of(thread), signal };
        *self.strand_indexes.entry(name).or_insert_with(|| {
            let image = cursor.flow.position().image;
            let strand = Strand { name, image, thread, is_finished: false, last_line: None };
            self.observer.begin(&strand);
            self.strands.push(strand);
            self.strands.len() - 1
        })
    }

    /// Returns the image that the event forked, if it did.
    fn event(&mut self, cursor: &mut Cursor, context: Context) -> Result<Option<ImageId>, Error> {
        let Some(&event) = cursor.flow.event() else { return Ok(None) };
        let effects = cursor.flow.effects();
        cursor.births.follow(&event, &effects);
        let (mut child, mut is_handled) = (None, false);
        for effect in effects {
            match effect {
                Effect::Fork { image } => child = Some(image),
                Effect::Spawn { thread, .. } => {
                    cursor.contexts.remove(&thread);
                    self.strand(cursor, thread, None);
                }
                Effect::Gone { thread } if thread == event.thread => {
                    let strand = self.strand(cursor, thread, None);
                    self.strands[strand].is_finished = true;
                }
                Effect::Map { .. } | Effect::Move { .. } => cursor.destinations.clear(),
                Effect::EnterHandler(_) => is_handled = true,
                _ => {}
            }
        }
        if let EventKind::Signal { number, cause, .. } = event.kind {
            if cause == SignalCause::Fault {
                self.mark_attempt(cursor, context, &event)?;
            }
            if is_handled && cause == SignalCause::Sent {
                // The handler's own frame is the innermost, and goes when it returns.
                let (depth, is_silent) = (cursor.flow.stack().len(), false);
                let strand = self.strand(cursor, event.thread, Some(number));
                let handler = Context { depth, strand, is_silent };
                cursor.contexts.entry(event.thread).or_default().push(handler);
            } else if !is_handled
                && (cause != SignalCause::Sent || i32::from(number) == libc::SIGABRT)
            {
                self.strands[context.strand].is_finished = true;
                if let Some(&(site, pc)) = cursor.last_sites.get(&context.strand) {
                    let key = Some(key_of(number.into()));
                    let crash = Mark { kind: MarkKind::Crash, site, pc, key };
                    self.observer.mark(context.strand, crash, event.tick);
                }
            }
        }
        let is_child = |child: &ImageId| {
            let origin = self.scope.recording.image(*child).map(|image| image.start.origin);
            matches!(origin, Ok(Origin::Fork(at)) if at.image == cursor.flow.position().image)
        };
        Ok(child.filter(is_child))
    }

    /// An instruction that faults did not complete, but its line was reached.
    fn mark_attempt(
        &mut self,
        cursor: &mut Cursor,
        context: Context,
        fault: &Event,
    ) -> Result<(), Error> {
        let block = Block { start: fault.pc, last: fault.pc, end: fault.pc + 1, exit: Exit::Jump };
        let plan = self.marker.plan(cursor.flow.layout(), &block)?;
        self.mark_lines(&plan, context, fault.tick);
        self.note_last_line(cursor, context, plan.lines.last());
        Ok(())
    }

    fn end_image(&mut self, cursor: &Cursor) -> Result<(), Error> {
        let image = cursor.flow.position().image;
        if matches!(self.scope.recording.image(image)?.ending, Ending::Exited(_) | Ending::Executed)
        {
            let last = self.strand(cursor, cursor.flow.thread(), None);
            self.strands[last].is_finished = true;
            let of_image = self.strands.iter_mut().filter(|strand| strand.image == image);
            of_image.for_each(|strand| strand.is_finished |= strand.name.signal.is_some());
        }
        Ok(())
    }
}
