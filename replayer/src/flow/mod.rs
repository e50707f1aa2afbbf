//! The path that an image took, decoded from its branch log, events and stored code. Nothing is
//! run, so no data is known: only which instructions executed, in which thread, under which calls.
//!
//! A [`Flow`] is pulled one [`FlowStep`] at a time, so that two can be walked side by side. Its memory
//! grows with the code that ran and the depth of calls, not with the length of the run. Between
//! ticks the program counter only rises, so every walk ends; where the log and the code disagree,
//! it ends with an error.

mod call_stack;
mod code;
mod graph;
mod log;
mod sequences;
pub mod translation;

use rustc_hash::FxHashMap;
use ttd_trace_format::{
    Address, Effect, Event, EventKind, ImageId, Origin, Position, SignalCause, ThreadId, Tick,
};

use crate::recording::{Error, MappedBinaries, Recording};
use call_stack::CallStack;
pub use call_stack::{FlowFrame, FrameKind};
pub use graph::{Block, BlockExit, BlockId};
use graph::{FlowGraph, FlowNodeId};
use log::LogReader;
pub use sequences::{Sequence, SequenceId, Sequences};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlowStep {
    /// A block ran, within `tick`. The flow now stands at the start of the next one.
    Block { id: BlockId, tick: Tick, then: Transfer },
    /// See [`Flow::event`]. The flow now stands where execution goes on, perhaps in another thread.
    Event,
}

/// How control left a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// To the next instruction, or into an event.
    Onward,
    Taken,
    NotTaken,
    /// A jump that leaves the call stack as it is. A tail call is one.
    Jump,
    Call,
    /// One frame has gone, or several.
    Return,
    /// A jump out of one or more calls: `longjmp`, or an exception reaching a landing pad.
    Unwind,
}

/// A clone goes on from the same moment by itself.
#[derive(Clone)]
pub struct Flow {
    image: ImageId,
    graph: FlowGraph,
    log: LogReader,
    node: FlowNodeId,
    tick: Tick,
    /// Before this tick there are only branches: no event, no new code and no end of a chunk.
    calm_until: Tick,
    thread: ThreadId,
    stack: CallStack,
    other_stacks: FxHashMap<ThreadId, CallStack>,
    /// The instructions before the next event have been reported.
    event_is_due: bool,
    event: Option<Event>,
}

impl Flow {
    /// At the start of an image. For a forked one this first decodes its ancestors up to the fork.
    pub fn open(recording: &Recording, image: ImageId) -> Result<Self, Error> {
        recording.image(image)?;
        let lineage = recording.run().lineage(image);
        let Some((first, forks)) = lineage
            .split_first()
            .filter(|(first, _)| !matches!(first.start.origin, Origin::Fork(_)))
        else {
            let missing = format!("the parent of image {image}");
            return Err(recording.error(ttd_trace_format::Error::Missing(missing)));
        };
        let mut graph = FlowGraph::new(recording);
        let mut flow = Self {
            image: first.id(),
            node: graph.node_at(Address(0)),
            graph,
            log: LogReader::new(first.id(), first.first_tick(), Vec::new()),
            tick: first.first_tick(),
            calm_until: first.first_tick(),
            thread: first.start.process,
            stack: CallStack::default(),
            other_stacks: FxHashMap::default(),
            event_is_due: true,
            event: None,
        };
        for child in forks {
            while flow.tick <= child.first_tick() && flow.step()?.is_some() {}
            flow = flow.forked(child.id())?;
        }
        Ok(flow)
    }

    /// The flow of a child, right after the step of the event that forked it. It knows the same
    /// blocks by the same ids.
    pub fn forked(&self, child: ImageId) -> Result<Self, Error> {
        let start = &self.recording().image(child)?.start;
        let is_creator = |event: &Event| matches!(start.origin, Origin::Fork(at) if at.image == self.image && at.tick == event.tick);
        let Some(event) = self.event.filter(is_creator).filter(|fork| fork.tick + 1 == self.tick)
        else {
            return Err(self.inconsistent(&format!("image {child} is not forked where it claims")));
        };
        let mut graph = self.graph.clone();
        Ok(Self {
            image: child,
            node: graph.node_at(event.pc),
            graph,
            log: LogReader::new(child, event.tick, self.log.known_targets().to_vec()),
            tick: event.tick,
            calm_until: event.tick,
            thread: start.process,
            stack: self.stack.clone(),
            other_stacks: FxHashMap::default(),
            event_is_due: true,
            event: None,
        })
    }

    pub fn recording(&self) -> &Recording {
        self.layout().recording()
    }

    pub fn layout(&self) -> &MappedBinaries {
        self.graph.layout()
    }

    /// The instruction that runs next.
    #[inline]
    pub fn position(&self) -> Position {
        Position { image: self.image, tick: self.tick, pc: self.graph.node(self.node).start }
    }

    #[inline]
    pub fn tick(&self) -> Tick {
        self.tick
    }

    /// The thread that runs next.
    pub fn thread(&self) -> ThreadId {
        self.thread
    }

    /// The calls that the running thread is in, outermost first.
    #[inline]
    pub fn stack(&self) -> &[FlowFrame] {
        self.stack.frames()
    }

    /// Where each call of any thread will go on, outermost first.
    pub fn return_addresses(&self, thread: ThreadId) -> impl DoubleEndedIterator<Item = Address> {
        let stack =
            if thread == self.thread { Some(&self.stack) } else { self.other_stacks.get(&thread) };
        stack.into_iter().flat_map(CallStack::frames).map(|frame| match frame.kind {
            FrameKind::Interrupted => frame.pc,
            _ => self.graph.node(frame.resume).start,
        })
    }

    #[inline]
    pub fn block(&self, id: BlockId) -> &Block {
        self.graph.block(id)
    }

    /// The latest event.
    pub fn event(&self) -> Option<&Event> {
        self.event.as_ref()
    }

    /// The effects of the event that the latest step reported.
    pub fn effects(&self) -> Vec<Effect<'_>> {
        self.log.taken_effects()
    }

    /// The next step, or `None` at the end of the record.
    #[inline(always)]
    pub fn step(&mut self) -> Result<Option<FlowStep>, Error> {
        if self.tick >= self.calm_until {
            self.step_with_care()
        } else {
            self.run_block().map(Some)
        }
    }

    /// Goes on to the block that holds a position, so that the thread, stack and layout are those
    /// of that moment.
    pub fn advance_to(&mut self, position: Position) -> Result<(), Error> {
        let mut sequences = Sequences::default();
        while self.tick < position.tick {
            let is_far = position.tick - self.tick > sequences::LEAST_TICKS_TO_GAIN;
            match is_far.then(|| sequences.find(self)).flatten() {
                Some(id) => sequences.pass(id, self),
                None if self.step()?.is_none() => break,
                None => {}
            }
        }
        while position.image == self.image && self.tick == position.tick && self.attend()? {
            let node = self.graph.decoded(self.node)?;
            if (node.start..=node.last).contains(&position.pc) {
                return Ok(());
            }
            self.step()?;
        }
        Err(Error::NotFound(format!("{} never was at {position}", self.recording().name())))
    }

    #[inline(always)]
    fn run_block(&mut self) -> Result<FlowStep, Error> {
        let (from, tick) = (self.node, self.tick);
        let node = self.graph.decoded(from)?;
        let [onward, mut next] = node.next;
        let then = match node.exit {
            BlockExit::Conditional => {
                let taken = self.take_outcome();
                next = node.next[usize::from(taken)];
                if taken { Transfer::Taken } else { Transfer::NotTaken }
            }
            BlockExit::Onward => {
                next = onward;
                Transfer::Onward
            }
            BlockExit::Jump | BlockExit::Call => {
                if node.goes_back && !self.take_outcome() {
                    return Err(self.inconsistent("an event is logged where the code jumps"));
                }
                if node.exit == BlockExit::Call {
                    self.stack.call(node.last, tick, next, onward);
                    Transfer::Call
                } else {
                    Transfer::Jump
                }
            }
            BlockExit::Return => {
                next = self.take_target()?;
                if self.stack.return_to(next, tick) { Transfer::Return } else { Transfer::Jump }
            }
            BlockExit::IndirectCall => {
                next = self.take_target()?;
                self.stack.call(node.last, tick, next, onward);
                Transfer::Call
            }
            BlockExit::IndirectJump => {
                next = self.take_target()?;
                self.jump_indirectly(from, next)?
            }
            BlockExit::Event => {
                return Err(self.inconsistent("the code stops where the log goes on"));
            }
        };
        self.node = next;
        Ok(FlowStep::Block { id: node.block, tick, then })
    }

    #[inline(always)]
    fn take_outcome(&mut self) -> bool {
        let outcome = self.log.outcome(self.tick);
        self.tick = Tick(self.tick.0 + 1);
        outcome
    }

    #[inline(always)]
    fn take_target(&mut self) -> Result<FlowNodeId, Error> {
        match self.take_outcome().then(|| self.log.target(&mut self.graph)).flatten() {
            Some(target) => Ok(target),
            None => Err(self.inconsistent("an indirect branch has no target")),
        }
    }

    /// A jump into the middle of another function is how calls are abandoned.
    #[inline]
    fn jump_indirectly(&mut self, from: FlowNodeId, to: FlowNodeId) -> Result<Transfer, Error> {
        let Some(function) = self.function_jumped_into(from, to)? else {
            return Ok(Transfer::Jump);
        };
        // Cold code is a function of its own to the unwind tables, and jumps back into its host.
        let callee = self.stack.frames().last().map(|frame| self.graph.node(frame.callee).start);
        let code = self.graph.function_around(function)?;
        let has_unwound = callee != Some(function) && self.stack.unwind_into(code, self.tick);
        Ok(if has_unwound { Transfer::Unwind } else { Transfer::Jump })
    }

    /// The start of the function, if the jump goes into the middle of another one.
    #[inline]
    fn function_jumped_into(
        &mut self,
        from: FlowNodeId,
        to: FlowNodeId,
    ) -> Result<Option<Address>, Error> {
        let function = self.graph.function_start(to)?;
        let is_usual =
            function == self.graph.node(to).start || function == self.graph.function_start(from)?;
        Ok((!is_usual).then_some(function))
    }

    /// Opens the chunk that holds this tick, and brings in its code. False at the record's end.
    fn attend(&mut self) -> Result<bool, Error> {
        if !self.log.reach(self.tick, &mut self.graph)? {
            return Ok(false);
        }
        // A version covers only addresses from its own on, and within a tick these are reached
        // later. So it is exact to bring in all the versions of a tick at its start.
        while let Some(version) = self.log.take_code_version(self.tick) {
            self.graph.overlay(version);
        }
        self.calm_until = self.log.calm_until();
        Ok(true)
    }

    #[inline(never)]
    fn step_with_care(&mut self) -> Result<Option<FlowStep>, Error> {
        if !self.attend()? {
            return Ok(None);
        }
        let Some(event) = self.log.next_event().filter(|event| event.tick <= self.tick) else {
            if self.event_is_due {
                return Err(self.inconsistent("an image does not begin with an event"));
            }
            return self.run_block().map(Some);
        };
        if event.tick < self.tick {
            return Err(self.inconsistent("events are out of order"));
        }
        if !self.event_is_due
            && let Some(step) = self.approach(&event)?
        {
            return Ok(Some(step));
        }
        self.take_event(event).map(Some)
    }

    /// Runs one block towards an event of this tick. `None` if there is nothing left before it.
    fn approach(&mut self, event: &Event) -> Result<Option<FlowStep>, Error> {
        let was_executed = matches!(
            event.kind,
            EventKind::Syscall { .. }
                | EventKind::Input(_)
                | EventKind::Signal { cause: SignalCause::Trap { .. }, .. }
        );
        if event.pc == self.position().pc && !was_executed {
            return Ok(None);
        }
        let node = self.graph.decoded(self.node)?;
        if event.pc > node.last && !node.ticks() {
            return self.run_block().map(Some);
        }
        let Some(id) = self.graph.part_of(self.node, event.pc, was_executed)? else {
            return Err(self.inconsistent(&format!("the path misses an event at {}", event.pc)));
        };
        self.event_is_due = true;
        self.node = self.graph.node_at(event.pc);
        Ok(Some(FlowStep::Block { id, tick: self.tick, then: Transfer::Onward }))
    }

    fn take_event(&mut self, event: Event) -> Result<FlowStep, Error> {
        if self.take_outcome() {
            return Err(self.inconsistent("a branch is logged where an event happens"));
        }
        if self.event.is_some() && event.thread != self.thread {
            return Err(self.inconsistent("an event belongs to a thread that is not running"));
        }
        self.thread = event.thread;
        self.log.take_event();
        for effect in self.log.taken_effects() {
            self.graph.apply(&effect);
            match effect {
                // A `vfork` child returns through its parent's frames.
                Effect::Spawn { thread, process, .. } if thread == process => {
                    self.other_stacks.insert(thread, self.stack.clone());
                }
                Effect::Spawn { thread, .. } | Effect::Gone { thread } => {
                    self.other_stacks.remove(&thread);
                }
                Effect::EnterHandler(frame) => {
                    let handler = self.graph.node_at(frame.handler);
                    let restorer = self.graph.node_at(frame.restorer);
                    self.stack.enter_handler(&event, handler, restorer);
                }
                Effect::LeaveHandler => self.stack.leave_handler(event.tick),
                _ => {}
            }
        }
        if let EventKind::Switch { to, .. } = event.kind
            && to != self.thread
        {
            let resumed = self.other_stacks.remove(&to).unwrap_or_default();
            let suspended = std::mem::replace(&mut self.stack, resumed);
            self.other_stacks.insert(std::mem::replace(&mut self.thread, to), suspended);
        }
        self.node = self.graph.node_at(event.resume);
        (self.event, self.event_is_due) = (Some(event), false);
        Ok(FlowStep::Event)
    }

    #[cold]
    fn inconsistent(&self, what: &str) -> Error {
        let position = self.position();
        self.recording().damaged(format!("its path cannot be followed at {position} ({what})"))
    }
}
