//! One thread as a walk back through time keeps it: its wanted registers, and its calls.
//!
//! Going back, a return opens a frame and the call closes it. The two are matched by where the
//! return address lies, so `longjmp`, exceptions and changes of stack do no lasting harm.

use std::rc::Rc;

use ttd_replayer::session::{Snapshot, ThreadView};
use ttd_trace_format::Address;

use super::code::{CodeOwner, LineId, SlicedCode};
use super::demand::{Demand, RegisterByte, WantedRegisters};
use super::function::{FunctionRole, SlicedFunction};
use crate::dataflow::instructions::RegisterSlot;

const MOST_FRAMES: usize = 1 << 14;

/// Some code ran, and the branch that let it is wanted: the last of these in the same call, or
/// else whatever entered the function.
pub struct AwaitedBranches {
    pub function: Rc<SlicedFunction>,
    pub branches: Rc<[Address]>,
    pub demand: Demand,
}

#[derive(Default)]
pub struct SlicedCall {
    /// Where its return address is.
    pub slot: Address,
    pub return_address: Address,
    /// Within an allocator.
    pub is_opaque: bool,
    pub pending: Vec<AwaitedBranches>,
    /// Its registers, wanted as they were when it made the call that it is in.
    pub held: Vec<RegisterByte>,
    /// The innermost line of the program's own that it was called from.
    owner: Option<Option<LineId>>,
}

/// What a signal handler interrupted, while the walk is inside the handler.
pub struct Interruption {
    pub registers: Vec<RegisterByte>,
    pub depth: usize,
}

#[derive(Default)]
pub struct SlicedThread {
    pub registers: WantedRegisters,
    pub top: SlicedCall,
    /// Outermost first.
    pub callers: Vec<SlicedCall>,
    pub interruptions: Vec<Interruption>,
    /// What runs next, going forward.
    pub next_pc: Address,
    pub fs_base: Address,
}

impl SlicedCall {
    pub fn new(slot: Address, return_address: Address, is_opaque: bool) -> Self {
        Self { slot, return_address, is_opaque, ..Self::default() }
    }

    /// What ran before a `longjmp` or a throw landed here was called from somewhere else.
    pub fn disown(&mut self) {
        self.owner = Some(None);
    }

    pub fn wait_for(
        &mut self,
        function: &Rc<SlicedFunction>,
        branches: &Rc<[Address]>,
        demand: Demand,
    ) {
        let is_same = |one: &&mut AwaitedBranches| {
            Rc::ptr_eq(&one.branches, branches) && Rc::ptr_eq(&one.function, function)
        };
        match self.pending.iter_mut().find(is_same) {
            Some(known) => known.demand = known.demand.merge(demand),
            None => self.pending.push(AwaitedBranches {
                function: function.clone(),
                branches: branches.clone(),
                demand,
            }),
        }
    }
}

impl SlicedThread {
    /// Outermost first.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = &SlicedCall> {
        self.callers.iter().chain([&self.top])
    }

    #[inline]
    pub fn open(&mut self, frame: SlicedCall) {
        self.callers.push(std::mem::replace(&mut self.top, frame));
    }

    /// How many frames lie outside the one whose return address is at `slot`.
    #[inline]
    pub fn depth_of(&self, slot: Address) -> Option<usize> {
        match self.top.slot == slot {
            true => Some(self.callers.len()),
            false => self.callers.iter().rposition(|frame| frame.slot == slot),
        }
    }

    /// Closes all but `depth` frames. Returns the demand on whatever opened them.
    #[inline]
    pub fn close_to(&mut self, depth: usize) -> Option<Demand> {
        let mut wanted = None;
        while self.callers.len() >= depth
            && let Some(caller) = self.callers.pop()
        {
            let closed = std::mem::replace(&mut self.top, caller);
            let demands = closed.pending.iter().map(|pending| pending.demand);
            wanted = wanted.into_iter().chain(demands).reduce(Demand::merge);
            if !self.top.held.is_empty() {
                self.registers.put_back(self.top.held.drain(..));
            }
        }
        wanted
    }

    /// The innermost line of the program's own that the top frame was called from.
    pub fn owner(&mut self, code: &mut SlicedCode, process: &Snapshot) -> Option<LineId> {
        let owner = self.frames().rev().find_map(|frame| {
            let call = frame.return_address - 1;
            frame.owner.or_else(|| match code.author(process.binary_at(call), call) {
                CodeOwner::Own(line) => Some(Some(line)),
                CodeOwner::Unmarked | CodeOwner::Library => None,
            })
        });
        *self.top.owner.insert(owner.flatten())
    }

    /// Takes the frames from the stack itself: at first, and after a stretch was passed over.
    pub fn unwind(&mut self, view: &ThreadView<'_>, code: &mut SlicedCode, process: &Snapshot) {
        let calls: Vec<_> = view.program().calls(view).take(MOST_FRAMES).collect();
        let mut frames = vec![SlicedCall::new(Address(u64::MAX), Address(0), false)];
        let mut is_opaque = false;
        for call in calls.iter().rev() {
            let Some((cfa, return_address)) = call.cfa.zip(call.return_address) else { continue };
            is_opaque |= code.function_at(call.pc, process).role == FunctionRole::Allocator;
            frames.push(SlicedCall::new(cfa - 8, return_address, is_opaque));
        }
        // What was wanted of a frame that has gone is wanted of the innermost that stays.
        self.top.held.extend(self.registers.take(RegisterSlot::CALLEE_SAVED));
        let mut successor = 0;
        for old in self.callers.drain(..).chain([std::mem::take(&mut self.top)]) {
            let inward = frames[successor..].iter().take_while(|new| new.slot >= old.slot);
            let mut stayed = inward.map(|new| (new.slot, new.return_address));
            successor += stayed.position(|new| new == (old.slot, old.return_address)).unwrap_or(0);
            frames[successor].pending.extend(old.pending);
            frames[successor].held.extend(old.held);
        }
        self.top = frames.pop().unwrap_or_default();
        self.callers = frames;
        self.registers.put_back(self.top.held.drain(..));
        (self.next_pc, self.fs_base) = (view.registers().pc, view.registers().fs_base);
    }
}
