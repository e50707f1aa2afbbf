//! Follows the images of one run, and sorts the blocks of its own code into strands.
//!
//! Each thread is a strand, so the way threads interleave makes no difference. The handlers of each
//! signal that is sent to a thread form a strand too, so neither does the moment it arrives.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use rustc_hash::FxHashMap;
use ttd_replayer::flow::{
    Block, BlockExit, BlockId, Flow, FlowStep, Sequence, SequenceId, Sequences, Transfer,
};
use ttd_trace_format::{
    Address, Effect, Ending, Event, EventKind, ImageId, Origin, SignalCause, ThreadId, Tick,
};

use crate::Error;
use crate::paths::marks::{BlockOutcome, MarkMaker, PlanId};
use crate::paths::own_path::{ExecutedBlock, SequenceStart, TokenWriter};
use crate::runs::progress::Progress;
use crate::runs::scope::{ImageRole, RunScope};
use crate::runs::thread_names::{ThreadName, ThreadNames};

const STEPS_BETWEEN_CHECKS: usize = 1 << 14;
const TICKS_BETWEEN_REPORTS: u64 = 1 << 16;

/// What a strand is called in both runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StrandName {
    pub role: ImageRole,
    pub thread_name: ThreadName,
    pub signal: Option<u8>,
}

#[derive(Clone, Copy, Debug)]
pub struct Strand {
    pub name: StrandName,
    pub image: ImageId,
    pub thread: ThreadId,
    /// It came to its own end, and was not cut off by the end of its process.
    pub is_finished: bool,
}

/// A stretch of a thread's calls whose marks go elsewhere, or are silent.
#[derive(Clone, Copy)]
struct CallContext {
    /// It ends once the stack is shallower than this.
    depth: usize,
    strand: usize,
    is_silent: bool,
}

/// What to do about one way out of one block. It is packed, since every block that runs reads one.
#[derive(Clone, Copy, PartialEq)]
struct ExitHandling(u32);

impl ExitHandling {
    const UNKNOWN: Self = Self(u32::MAX);
    const HAS_PLAN: u32 = 1;
    /// The block ends in an indirect branch, and has another plan for each target.
    const IS_DISPATCH: u32 = 2;
    const SILENCES_CALLEE: u32 = 4;
    const FLAG_BITS: u32 = 3;

    fn has(self, flag: u32) -> bool {
        self.0 & flag != 0
    }

    fn plan(self) -> Option<PlanId> {
        self.has(Self::HAS_PLAN).then_some(PlanId(self.0 >> Self::FLAG_BITS))
    }
}

/// Where a stretch of blocks in one context has ended.
enum Pause {
    BetweenBlocks,
    Event,
    End,
}

/// What is known of the image being walked.
struct ImageCursor {
    flow: Flow,
    sequences: Sequences,
    role: ImageRole,
    /// By block id, and then by whether its branch was taken.
    routes: Vec<[ExitHandling; 2]>,
    dispatches: FxHashMap<(BlockId, Address), Option<PlanId>>,
    /// By the instruction that faulted.
    attempts: FxHashMap<Address, Option<PlanId>>,
    thread_names: ThreadNames,
    /// For each thread, its own context and then those nested in it.
    contexts: FxHashMap<ThreadId, Vec<CallContext>>,
    reported: Tick,
}

pub struct PathWalk<'a> {
    scope: &'a RunScope,
    progress: &'a Progress,
    pub marker: MarkMaker<'a>,
    pub token_writer: TokenWriter,
    pub strands: Vec<Strand>,
    strand_indexes: FxHashMap<StrandName, usize>,
}

impl<'a> PathWalk<'a> {
    pub fn run(
        scope: &'a RunScope,
        marker: MarkMaker<'a>,
        token_writer: TokenWriter,
        progress: &'a Progress,
    ) -> Result<Self, Error> {
        let (strands, strand_indexes) = Default::default();
        let mut walk = Self { scope, progress, marker, token_writer, strands, strand_indexes };
        // A fork is walked when its parent reaches it, which spares decoding the parent again.
        let mut unvisited: BTreeSet<ImageId> = scope.images.keys().copied().collect();
        while let Some(image) = unvisited.pop_first() {
            let mut cursors = vec![walk.cursor(Flow::open(&scope.recording, image)?, Vec::new())];
            while let Some(cursor) = cursors.last_mut() {
                match walk.follow(cursor)? {
                    Some(child) if unvisited.remove(&child) => {
                        let child = walk.cursor(cursor.flow.forked(child)?, cursor.routes.clone());
                        cursors.push(child);
                    }
                    Some(_) => {}
                    None => drop(cursors.pop()),
                }
            }
        }
        Ok(walk)
    }

    fn cursor(&self, flow: Flow, routes: Vec<[ExitHandling; 2]>) -> ImageCursor {
        let (role, reported) = (self.scope.images[&flow.position().image], flow.position().tick);
        let (sequences, dispatches, attempts, thread_names, contexts) = Default::default();
        ImageCursor {
            flow,
            sequences,
            role,
            routes,
            dispatches,
            attempts,
            thread_names,
            contexts,
            reported,
        }
    }

    /// Goes on until the image forks, and returns the child; or until it ends.
    fn follow(&mut self, cursor: &mut ImageCursor) -> Result<Option<ImageId>, Error> {
        loop {
            let now = cursor.flow.position().tick;
            if now - cursor.reported >= TICKS_BETWEEN_REPORTS {
                let ticks = now - std::mem::replace(&mut cursor.reported, now);
                self.progress.advance(ticks)?;
                self.token_writer.note_progress(&cursor.flow, ticks);
            }
            let context = self.context(cursor);
            self.token_writer.turn_to(context.strand, cursor.flow.position());
            match self.follow_blocks(cursor, context)? {
                Pause::BetweenBlocks => {}
                Pause::Event => {
                    if let Some(child) = self.event(cursor, context)? {
                        return Ok(Some(child));
                    }
                }
                Pause::End => return self.end_image(cursor).map(|()| None),
            }
        }
    }

    /// Goes on for a while in one context.
    #[inline(never)]
    fn follow_blocks(
        &mut self,
        cursor: &mut ImageCursor,
        context: CallContext,
    ) -> Result<Pause, Error> {
        self.token_writer.return_to(cursor.flow.stack().len());
        for _ in 0..STEPS_BETWEEN_CHECKS {
            let depth = cursor.flow.stack().len();
            let stays_in_context =
                |sequence: &Sequence| depth >= context.depth + usize::from(sequence.returns);
            let next = match cursor.sequences.find(&mut cursor.flow) {
                Some(id) if stays_in_context(&cursor.sequences[id]) => {
                    self.follow_sequence(cursor, context, id)?
                }
                _ => self.follow_block(cursor, context)?,
            };
            if let ControlFlow::Break(pause) = next {
                return Ok(pause);
            }
        }
        Ok(Pause::BetweenBlocks)
    }

    #[inline(always)]
    fn follow_sequence(
        &mut self,
        cursor: &mut ImageCursor,
        context: CallContext,
        id: SequenceId,
    ) -> Result<ControlFlow<Pause>, Error> {
        let (tick, depth) = (cursor.flow.tick(), cursor.flow.stack().len());
        let start = SequenceStart { tick, depth, is_silent: context.is_silent };
        if !self.token_writer.repeat(&cursor.sequences[id], start)? {
            return self.follow_steps_of(cursor, context, id, start);
        }
        cursor.sequences.pass(id, &mut cursor.flow);
        Ok(ControlFlow::Continue(()))
    }

    #[inline(never)]
    fn follow_steps_of(
        &mut self,
        cursor: &mut ImageCursor,
        context: CallContext,
        id: SequenceId,
        start: SequenceStart,
    ) -> Result<ControlFlow<Pause>, Error> {
        let is_kept = self.token_writer.begin_repeat(&cursor.sequences[id], start);
        let mut next = ControlFlow::Continue(());
        for _ in 0..cursor.sequences[id].steps {
            next = self.follow_block(cursor, context)?;
            if next.is_break() {
                break;
            }
        }
        if is_kept {
            self.token_writer.end_repeat(&mut cursor.sequences[id], next.is_continue());
        }
        Ok(next)
    }

    #[inline(always)]
    fn follow_block(
        &mut self,
        cursor: &mut ImageCursor,
        context: CallContext,
    ) -> Result<ControlFlow<Pause>, Error> {
        let depth = cursor.flow.stack().len();
        let (id, tick, then) = match cursor.flow.step()? {
            Some(FlowStep::Block { id, tick, then }) => (id, tick, then),
            Some(FlowStep::Event) => return Ok(ControlFlow::Break(Pause::Event)),
            None => return Ok(ControlFlow::Break(Pause::End)),
        };
        let is_taken = then == Transfer::Taken;
        let route = match cursor.routes.get(id.0 as usize).map(|it| it[usize::from(is_taken)]) {
            None | Some(ExitHandling::UNKNOWN) => self.route(cursor, id, is_taken)?,
            Some(route) => route,
        };
        let plan = match route.has(ExitHandling::IS_DISPATCH) {
            true => self.dispatch(cursor, id)?,
            false => route.plan(),
        };
        if let Some(plan) = plan {
            let passage = ExecutedBlock { plan, tick, depth, is_silent: context.is_silent };
            self.token_writer.pass(&self.marker.plans, passage)?;
        }
        let depth = cursor.flow.stack().len();
        if then == Transfer::Unwind {
            self.token_writer.unwind(
                &self.marker.plans,
                depth,
                tick,
                cursor.flow.block(id).last,
            )?;
        }
        self.token_writer.return_to(depth);
        let silences = route.has(ExitHandling::SILENCES_CALLEE) && !context.is_silent;
        if silences {
            let silence = CallContext { depth, is_silent: true, ..context };
            cursor.contexts.entry(cursor.flow.thread()).or_default().push(silence);
        }
        Ok(match silences || depth < context.depth {
            true => ControlFlow::Break(Pause::BetweenBlocks),
            false => ControlFlow::Continue(()),
        })
    }

    #[cold]
    fn route(
        &mut self,
        cursor: &mut ImageCursor,
        id: BlockId,
        is_taken: bool,
    ) -> Result<ExitHandling, Error> {
        let (layout, block) = (cursor.flow.layout(), cursor.flow.block(id));
        let outcome = BlockOutcome { is_taken, target: cursor.flow.position().pc };
        let plan = self.marker.plan(layout, block, outcome)?;
        let is_indirect = matches!(block.exit, BlockExit::IndirectJump | BlockExit::IndirectCall);
        let mut route = ExitHandling(
            u32::from(self.marker.silences_callee(layout, block)?) * ExitHandling::SILENCES_CALLEE,
        );
        if let Some(PlanId(plan)) = plan {
            route.0 |= plan << ExitHandling::FLAG_BITS | ExitHandling::HAS_PLAN;
            route.0 |= u32::from(is_indirect) * ExitHandling::IS_DISPATCH;
        }
        let index = id.0 as usize;
        cursor.routes.resize(cursor.routes.len().max(index + 1), [ExitHandling::UNKNOWN; 2]);
        cursor.routes[index][usize::from(is_taken)] = route;
        Ok(route)
    }

    #[inline]
    fn dispatch(&mut self, cursor: &mut ImageCursor, id: BlockId) -> Result<Option<PlanId>, Error> {
        let target = cursor.flow.position().pc;
        if let Some(plan) = cursor.dispatches.get(&(id, target)) {
            return Ok(*plan);
        }
        let outcome = BlockOutcome { is_taken: false, target };
        let plan = self.marker.plan(cursor.flow.layout(), cursor.flow.block(id), outcome)?;
        cursor.dispatches.insert((id, target), plan);
        Ok(plan)
    }

    /// Where the running thread's marks go now.
    fn context(&mut self, cursor: &mut ImageCursor) -> CallContext {
        let (thread, depth) = (cursor.flow.thread(), cursor.flow.stack().len());
        let nested = cursor.contexts.get_mut(&thread).and_then(|contexts| {
            contexts.truncate(contexts.partition_point(|context| context.depth <= depth));
            contexts.last().copied()
        });
        nested.unwrap_or_else(|| {
            let own = CallContext {
                depth: 0,
                strand: self.strand(cursor, thread, None),
                is_silent: false,
            };
            cursor.contexts.insert(thread, vec![own]);
            own
        })
    }

    fn strand(&mut self, cursor: &ImageCursor, thread: ThreadId, signal: Option<u8>) -> usize {
        let name =
            StrandName { role: cursor.role, thread_name: cursor.thread_names.of(thread), signal };
        *self.strand_indexes.entry(name).or_insert_with(|| {
            let image = cursor.flow.position().image;
            self.token_writer.begin_strand();
            self.strands.push(Strand { name, image, thread, is_finished: false });
            self.strands.len() - 1
        })
    }

    /// Returns the image that the event forked, if it did.
    fn event(
        &mut self,
        cursor: &mut ImageCursor,
        context: CallContext,
    ) -> Result<Option<ImageId>, Error> {
        let Some(&event) = cursor.flow.event() else { return Ok(None) };
        let effects = cursor.flow.effects();
        cursor.thread_names.follow(&event, &effects);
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
                    self.token_writer.flush()?;
                }
                Effect::Map { mapping, .. } if mapping.protection.executable() => {
                    cursor.dispatches.clear();
                    cursor.attempts.clear();
                }
                Effect::EnterHandler(_) => is_handled = true,
                _ => {}
            }
        }
        if let EventKind::Signal { number, cause, .. } = event.kind {
            // A handler's own frame is the innermost, on top of one for what it interrupted.
            let depth = cursor.flow.stack().len();
            if cause == SignalCause::Fault {
                let interrupted = depth.saturating_sub(2 * usize::from(is_handled));
                self.mark_attempt(cursor, context, &event, interrupted)?;
            }
            if is_handled && cause == SignalCause::Sent {
                let strand = self.strand(cursor, event.thread, Some(number));
                let handler = CallContext { depth, strand, is_silent: false };
                cursor.contexts.entry(event.thread).or_default().push(handler);
            } else if !is_handled
                && (cause != SignalCause::Sent || i32::from(number) == libc::SIGABRT)
            {
                self.strands[context.strand].is_finished = true;
                self.token_writer.crash(&self.marker.plans, number, event.tick, event.pc)?;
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
        cursor: &mut ImageCursor,
        context: CallContext,
        fault: &Event,
        depth: usize,
    ) -> Result<(), Error> {
        let Event { pc, tick, .. } = *fault;
        let plan = match cursor.attempts.get(&pc) {
            Some(plan) => *plan,
            None => {
                let block = Block { start: pc, last: pc, end: pc + 1, exit: BlockExit::Jump };
                let outcome = BlockOutcome { is_taken: false, target: block.end };
                self.marker.plan(cursor.flow.layout(), &block, outcome)?
            }
        };
        cursor.attempts.insert(pc, plan);
        let Some(plan) = plan else { return Ok(()) };
        self.token_writer.pass(
            &self.marker.plans,
            ExecutedBlock { plan, tick, depth, is_silent: context.is_silent },
        )
    }

    fn end_image(&mut self, cursor: &ImageCursor) -> Result<(), Error> {
        self.token_writer.flush()?;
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
