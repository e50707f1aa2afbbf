//! The walk back through a run, which carries the set of bytes whose origin is wanted.
//!
//! An instruction that wrote a wanted byte joins the slice. What it read is then wanted in turn, and
//! so are the registers that chose its addresses and the branch that let it run. Most blocks write
//! nothing that is wanted, and cost a test or two.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use ttd_replayer::ReplayError;
use ttd_replayer::session::{
    Rewind, Session, SessionError, Snapshot, TranscriptEntry, TranscriptExcerpt, UnreadStretch,
};
use ttd_replayer::transcript::InstructionFlow;
use ttd_trace_format::{Address, Position, Span, ThreadId, Tick};

use super::block::{DecodedInstruction, DecodedPassage};
use super::code::{CodeOwner, LineId, SlicedCode};
use super::demand::{Demand, WantedMemory};
use super::function::FunctionRole;
use super::graph::{Act, LastAction, SliceGraph};
use super::inputs::ArrivedBytes;
use super::thread::{SlicedCall, SlicedThread};
use super::{Budget, Dependence};
use crate::dataflow::instructions::{Notes, RegisterSlot};

pub struct BackwardWalk {
    pub code: SlicedCode,
    pub graph: SliceGraph,
    pub memory: WantedMemory,
    /// The one that is running, which is not among the `others`.
    pub thread: SlicedThread,
    pub running: ThreadId,
    pub others: FxHashMap<ThreadId, SlicedThread>,
    /// Its `pc` is that of the last event met.
    pub now: Position,
    /// The wanted bytes that came from outside.
    pub arrivals: Vec<ArrivedBytes>,
    /// Output that is part of the question, with the position of its event. In order.
    pub outputs: Vec<(Position, Span)>,
    /// A demand on where the last branch got its target.
    pub last_branch: Option<Demand>,
    /// The first line at which the budget made the walk let go of something.
    pub cut_at: Option<LineId>,
    pub is_whole: bool,
    /// See [`super::inputs_of_value`].
    pub follows_only_values: bool,
    /// It also finds skipped writes, and sees through a library's tables. The ranking's weights are fitted without both.
    pub is_for_people: bool,
    pub(super) hits: Vec<super::step::WrittenByte>,
    pub(super) budget: Budget,
    pub(super) work: u64,
    /// Little of the last excerpt joined the slice.
    pub(super) is_idle: bool,
    floor: Tick,
}

/// One run of a block.
#[derive(Clone, Copy)]
pub struct BlockExecution<'a> {
    pub block: &'a DecodedPassage,
    pub notes: &'a Notes,
    /// The process at some time near.
    pub process: &'a Snapshot,
}

impl BackwardWalk {
    /// At the session's cursor, with nothing wanted yet.
    pub fn new(session: &Session, budget: Budget) -> Self {
        let (now, running) = (session.position(), session.snapshot().running());
        let mut walk = Self {
            code: SlicedCode::new(session.recording().clone()),
            graph: SliceGraph::new(now, running),
            memory: WantedMemory::default(),
            thread: SlicedThread::default(),
            running,
            others: FxHashMap::default(),
            now,
            arrivals: Vec::new(),
            outputs: Vec::new(),
            last_branch: None,
            cut_at: None,
            is_whole: true,
            follows_only_values: false,
            is_for_people: false,
            hits: Vec::new(),
            budget,
            work: 0,
            is_idle: false,
            floor: Tick(now.tick.0.saturating_sub(budget.branches)),
        };
        walk.land(session.snapshot());
        walk
    }

    /// Begins at a later moment instead. Nothing is wanted yet.
    pub fn begin_again(&mut self, process: &Snapshot) {
        self.land(process);
        self.floor = Tick(self.now.tick.0.saturating_sub(self.budget.branches));
    }

    pub fn switch_to(&mut self, thread: ThreadId) {
        if thread != self.running {
            let next = self.others.remove(&thread).unwrap_or_default();
            let last = std::mem::replace(&mut self.thread, next);
            self.others.insert(std::mem::replace(&mut self.running, thread), last);
        }
    }

    /// Goes on from a process that the walk did not see become what it is.
    fn land(&mut self, process: &Snapshot) {
        for view in process.threads().iter().filter_map(|state| process.thread(state.id).ok()) {
            self.switch_to(view.state.id);
            self.thread.unwind(&view, &mut self.code, process);
        }
        self.switch_to(process.running());
        self.now = process.position();
    }

    /// Goes on from the start of a forked process, in its parent.
    pub fn enter_parent(&mut self, parent: &Session) {
        self.thread
            .registers
            .take(RegisterSlot::RAX.bit() | RegisterSlot::RCX.bit() | RegisterSlot::R11.bit());
        self.others.clear();
        self.running = parent.snapshot().running();
        self.land(parent.snapshot());
    }

    pub fn has_given_up(&self) -> bool {
        self.now.tick < self.floor || self.work / 2 > self.budget.instructions
    }

    /// Walks from the session's cursor to the start of its process, or as far as there is need.
    pub fn run(&mut self, session: &mut Session) -> Result<(), SessionError> {
        let mut rewind = Rewind::new(session.position(), self.floor)?;
        while !self.has_given_up() && self.wants_anything() {
            let needs =
                &mut |stretch: &UnreadStretch<'_>, process: &Snapshot| self.needs(stretch, process);
            match session.rewind(&mut rewind, needs)? {
                Some(excerpt) => self.read(&excerpt, &rewind)?,
                None => {
                    self.now = session.start();
                    break;
                }
            }
        }
        self.is_whole &= !self.has_given_up();
        Ok(())
    }

    fn read(&mut self, excerpt: &TranscriptExcerpt, rewind: &Rewind) -> Result<(), SessionError> {
        let process = &excerpt.end;
        if excerpt.follows_gap {
            self.land(process);
        }
        let work_before = self.work;
        let passages = excerpt.passages.iter();
        let blocks: Vec<Rc<DecodedPassage>> =
            passages.map(|one| self.code.block(one, excerpt)).collect();
        let note_counts: Vec<u16> = blocks.iter().map(|block| block.note_count).collect();
        for entry in excerpt.entries(rewind, &note_counts) {
            match entry? {
                TranscriptEntry::Ran { passage, notes, cut } => {
                    self.undo_block(
                        BlockExecution { block: &blocks[passage], notes, process },
                        cut,
                    );
                }
                TranscriptEntry::Event(happening) => self.undo_event(happening, process),
            }
            if self.has_given_up() {
                return Ok(());
            }
        }
        self.is_idle =
            self.work - work_before < (process.position().tick - excerpt.start.tick) / 100;
        if self.now.tick != excerpt.start.tick {
            let what = format!("its transcript from {} lacks some branches", excerpt.start);
            return Err(ReplayError::Worker(what).into());
        }
        Ok(())
    }

    #[inline]
    fn undo_block(&mut self, visit: BlockExecution<'_>, cut: Option<Address>) {
        let BlockExecution { block, notes, .. } = visit;
        let mut ops = &block.ops[..];
        if let Some(cut) = cut.filter(|&cut| block.code.contains(cut)) {
            ops = &ops[..ops.partition_point(|op| op.pc < cut)];
        } else if let Some(last) = ops.last() {
            self.now.tick.0 = self.now.tick.0.saturating_sub(block.ticks.into());
            self.undo_branch(visit, last);
        }
        self.thread.next_pc = block.code.start;
        let fs_base = self.thread.fs_base;
        if block.writes & self.thread.registers.slots != 0
            || block.stores.iter().any(|store| self.memory.may_hold(store.span(notes, fs_base)))
        {
            for op in ops.iter().rev() {
                if op.stores || op.writes & self.thread.registers.slots != 0 {
                    self.undo(visit, op);
                }
            }
        }
    }

    #[inline]
    fn undo_branch(&mut self, visit: BlockExecution<'_>, op: &DecodedInstruction) {
        let BlockExecution { block, notes, .. } = visit;
        let slot = |writes: bool| {
            let access = op.data.accesses.iter().find(|access| access.writes == writes);
            access.map_or(Address(0), |access| access.span(notes, Address(0)).start)
        };
        let mut wanted = None;
        match block.ending {
            InstructionFlow::Return => return self.undo_return(visit, op, slot(false)),
            InstructionFlow::Call(_) | InstructionFlow::IndirectCall => {
                wanted = self.thread.depth_of(slot(true)).and_then(|at| self.thread.close_to(at));
            }
            InstructionFlow::IndirectJump if block.sets_stack => self.thread.top.disown(),
            InstructionFlow::Conditional(_)
            | InstructionFlow::Counted(_)
            | InstructionFlow::Jump(_)
            | InstructionFlow::IndirectJump => {}
            _ => return,
        }
        let function = &block.function;
        if !self.thread.top.pending.is_empty() {
            self.thread.top.pending.retain(|pending| {
                let is_met = match Rc::ptr_eq(&pending.function, function) {
                    true => pending.branches.contains(&op.pc),
                    false => function.role != FunctionRole::Cold,
                };
                if is_met {
                    wanted = Some(wanted.map_or(pending.demand, |one| pending.demand.merge(one)));
                }
                !is_met
            });
        }
        if let Some(demand) =
            self.last_branch.take().or(wanted).or_else(|| self.demand_on_skipped_write(visit, op))
        {
            self.join_branch(visit, op, demand);
        }
    }

    fn undo_return(&mut self, visit: BlockExecution<'_>, op: &DecodedInstruction, slot: Address) {
        let is_allocator = visit.block.function.role == FunctionRole::Allocator;
        let is_opaque = is_allocator || self.thread.top.is_opaque;
        self.thread.open(SlicedCall::new(slot, self.thread.next_pc, is_opaque));
        if let Some(demand) = self.last_branch.take() {
            self.join_branch(visit, op, demand);
        }
        if is_allocator {
            let pointer = self.thread.registers.take(RegisterSlot::RAX.bit());
            if let Some(demand) = pointer.into_iter().map(|byte| byte.2).reduce(Demand::merge) {
                let act = self.act(op.pc, LastAction::Set(RegisterSlot::RAX.part(0, 8)));
                let line = self.line_of(visit, op);
                let joined = self.graph.join(demand, line, &act);
                self.want_governor(visit, op, joined);
            }
        }
    }

    fn join_branch(&mut self, visit: BlockExecution<'_>, op: &DecodedInstruction, demand: Demand) {
        if self.lets_go(op, demand) {
            return;
        }
        let has_choice = !self.is_opaque(visit) && visit.block.function.role != FunctionRole::Stub;
        let is_taken = self.thread.next_pc != visit.block.code.end();
        let action = match visit.block.ending {
            InstructionFlow::Conditional(_)
            | InstructionFlow::Counted(_)
            | InstructionFlow::IndirectJump
                if has_choice =>
            {
                LastAction::Branch { is_taken }
            }
            _ => LastAction::Call,
        };
        let act = Act { computes: action != LastAction::Call, ..self.act(op.pc, action) };
        let line = self.line_of(visit, op);
        let joined = self.graph.join(demand, line, &act);
        if has_choice {
            op.data.deciders.iter().for_each(|&part| self.want_all(visit, op, part, joined));
            let loads = op.data.accesses.iter().filter(|access| !access.writes);
            for &part in loads.flat_map(|access| &access.registers) {
                self.want_all(visit, op, part, joined.through(Dependence::Index));
            }
        }
        // Of several tests on one line, the last is the closest.
        let is_own_test =
            action != LastAction::Call && self.author_of(visit, op) != CodeOwner::Library;
        let cost = if is_own_test && joined.hop == Dependence::Control {
            joined.rank()
        } else {
            joined.cost
        };
        self.want_governor(visit, op, Demand { cost, ..joined });
    }

    pub(super) fn act(&self, pc: Address, action: LastAction) -> Act {
        let position = Position { pc, ..self.now };
        let is_in_allocator = self.thread.top.is_opaque;
        Act {
            position,
            thread: self.running,
            action,
            computes: true,
            loads: false,
            is_in_allocator,
        }
    }

    /// Whether only copies are followed here, and nothing of why they were made.
    pub(super) fn is_opaque(&self, visit: BlockExecution<'_>) -> bool {
        self.thread.top.is_opaque || visit.block.function.role == FunctionRole::Loader
    }

    pub(super) fn author_of(
        &mut self,
        visit: BlockExecution<'_>,
        op: &DecodedInstruction,
    ) -> CodeOwner {
        *op.author.get_or_init(|| self.code.author(visit.block.function.binary.as_ref(), op.pc))
    }

    pub(super) fn line_of(
        &mut self,
        visit: BlockExecution<'_>,
        op: &DecodedInstruction,
    ) -> Option<LineId> {
        match self.author_of(visit, op) {
            CodeOwner::Own(line) => Some(line),
            CodeOwner::Unmarked => None,
            CodeOwner::Library => self.thread.owner(&mut self.code, visit.process),
        }
    }

    /// Wants the branch that let an instruction run.
    pub(super) fn want_governor(
        &mut self,
        visit: BlockExecution<'_>,
        op: &DecodedInstruction,
        demand: Demand,
    ) {
        if self.follows_only_values {
            return;
        }
        let function = &visit.block.function;
        let branches = match self.is_opaque(visit) {
            true => &self.code.no_branches,
            false => op
                .controlling_branches
                .get_or_init(|| self.code.controlling_branches(function, op.pc, visit.process)),
        };
        self.thread.top.wait_for(function, branches, demand.through(Dependence::Control));
    }

    /// Wants the branch that let the running thread get to `pc`.
    pub fn want_governor_at(&mut self, pc: Address, demand: Demand, process: &Snapshot) {
        if self.follows_only_values {
            return;
        }
        let function = self.code.function_at(pc, process);
        let branches = self.code.controlling_branches(&function, pc, process);
        self.thread.top.wait_for(&function, &branches, demand.through(Dependence::Control));
    }

    /// The line that the running thread's instruction at `pc` is put down to.
    pub fn line_at(&mut self, pc: Address, process: &Snapshot) -> Option<LineId> {
        match self.code.author(process.binary_at(pc), pc) {
            CodeOwner::Own(line) => Some(line),
            CodeOwner::Unmarked => None,
            CodeOwner::Library => self.thread.owner(&mut self.code, process),
        }
    }

    /// Counts an instruction that is to join the slice, and says if it is one too many. Once work is
    /// short, loops are let go: first those that only chose an address or a branch.
    pub(super) fn lets_go(&mut self, op: &DecodedInstruction, demand: Demand) -> bool {
        const REPEATS: u32 = 256;
        self.work += 1;
        let allowed =
            self.budget.instructions / if demand.route == Dependence::Value { 1 } else { 2 };
        if self.work <= allowed {
            return false;
        }
        op.repeats.set(op.repeats.get().saturating_add(1));
        let lets_go = op.repeats.get() > REPEATS && !op.is_plumbing;
        if lets_go {
            (self.is_whole, self.cut_at) = (false, self.cut_at.or(demand.line));
        }
        lets_go
    }
}
