//! Chooses the few steps of a slice that explain it.
//!
//! A value is explained by the values that it was computed from. Only where those run out, as at a
//! constant, does the explanation turn to what chose the address, or to the branch that led there.
//! Steps that only pass a value along are left out, and so are the earlier passes of a loop.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_replayer::session::SessionError;

use super::describe::Describer;
use super::graph::{LastAction, ROOT, SliceNode, SliceNodeId};
use super::inputs::ArrivedBytes;
use super::question::AskedValue;
use super::walk::BackwardWalk;
use super::{ChainStep, Dependence, Lineage, SlicedInput};
use crate::dataflow::instructions::RegisterSlot;

const MOST_STEPS: usize = 12;
const MOST_CONDITIONS: usize = 3;
/// The way to this many inputs is shown, with at most so many more steps at its far end.
const INPUTS_TRACED: usize = 2;
const STEPS_PER_INPUT: usize = 4;
/// Each look at a step takes a seek.
const MOST_LOOKS: usize = 60;
/// With no other branch between, one that is so near led to the line too.
const NEAR_TICKS: u64 = 1;

pub struct StepChooser<'a> {
    walk: &'a BackwardWalk,
    subject: &'a AskedValue,
    inputs: &'a [SlicedInput],
    children: Vec<Vec<SliceNodeId>>,
    /// They took bytes that are not input, and that nothing wrote: a table, or literal text.
    reads_constants: FxHashSet<SliceNodeId>,
    considered: FxHashSet<SliceNodeId>,
    shown: FxHashMap<SliceNodeId, ChainStep>,
    looks: usize,
}

impl<'a> StepChooser<'a> {
    pub fn new(walk: &'a BackwardWalk, subject: &'a AskedValue, inputs: &'a [SlicedInput]) -> Self {
        let nodes = &walk.graph.nodes;
        let mut children = vec![Vec::new(); nodes.len()];
        for (id, node) in nodes.iter().enumerate().skip(1) {
            children[node.parent as usize].push(id as SliceNodeId);
        }
        let (considered, shown) = Default::default();
        let is_constant = |arrival: &&ArrivedBytes| {
            !arrival.span.is_empty()
                && arrival.demand.link == Dependence::Value
                && walk.code.holds(arrival.span.start)
        };
        let reads_constants =
            walk.arrivals.iter().filter(is_constant).map(|one| one.demand.node).collect();
        Self { walk, subject, inputs, children, reads_constants, considered, shown, looks: 0 }
    }

    fn node(&self, id: SliceNodeId) -> &'a SliceNode {
        &self.walk.graph.nodes[id as usize]
    }

    /// From a node toward the question, with the node but without the question.
    fn ancestry(&self, id: SliceNodeId) -> impl Iterator<Item = SliceNodeId> + use<'a> {
        let nodes = &self.walk.graph.nodes;
        std::iter::successors(Some(id), |&id| Some(nodes[id as usize].parent))
            .take_while(|&id| id != ROOT)
    }

    /// Whether it made the very value that was asked about.
    fn is_leading(&self, id: SliceNodeId) -> bool {
        let node = self.node(id);
        node.route == Dependence::Value
            && self.ancestry(node.parent).all(|later| !self.node(later).act.computes)
    }

    fn linked(&self, id: SliceNodeId, link: Dependence) -> impl Iterator<Item = SliceNodeId> + '_ {
        self.children[id as usize]
            .iter()
            .copied()
            .filter(move |&child| self.node(child).link == link)
    }

    /// The nodes that explain one.
    fn reasons(&self, id: SliceNodeId) -> Vec<SliceNodeId> {
        let node = self.node(id);
        let mut reasons: Vec<SliceNodeId> = self.linked(id, Dependence::Value).collect();
        let takes = |link| self.inputs.iter().any(|input| input.taker == (id, link));
        let is_explained = !reasons.is_empty() || takes(Dependence::Value);
        let stores = matches!(node.act.action, LastAction::Store { is_on_stack: false, .. });
        if !is_explained || self.reads_constants.contains(&id) {
            reasons.extend(self.linked(id, Dependence::Index));
        }
        let is_constant = !is_explained && reasons.is_empty() && !takes(Dependence::Index);
        if stores && self.is_leading(id) || is_constant && node.route == Dependence::Value {
            reasons.extend(self.linked(id, Dependence::Target));
        }
        if is_constant || node.act.action == LastAction::Call && id != ROOT {
            // Those that are not branches are the operands of tests on this very line.
            let (branches, mut operands): (Vec<_>, Vec<_>) =
                self.linked(id, Dependence::Control).partition(|&child| self.is_branch(child));
            let last_test = operands.iter().map(|&operand| self.node(operand).cost).min();
            operands.retain(|&operand| Some(self.node(operand).cost) == last_test);
            let chose_address = matches!(node.route, Dependence::Index | Dependence::Target);
            let wants_branch = node.link == Dependence::Value && !chose_address
                || node.act.action == LastAction::Call;
            match operands.is_empty() && wants_branch && !takes(Dependence::Control) {
                true if branches.is_empty() => reasons.extend(self.shared_branch(id)),
                true => reasons.extend(branches),
                false => reasons.extend(operands),
            }
        }
        reasons
    }

    fn is_branch(&self, id: SliceNodeId) -> bool {
        matches!(self.node(id).act.action, LastAction::Branch { .. } | LastAction::Call)
    }

    /// A branch has only one parent in the tree, so that of a line may be under the line that used
    /// its value.
    fn shared_branch(&self, id: SliceNodeId) -> Option<SliceNodeId> {
        let node = self.node(id);
        let is_behind = |&branch: &SliceNodeId| {
            let other = self.node(branch);
            branch != id
                && self.is_branch(branch)
                && other.act.thread == node.act.thread
                && (branch > id || other.line == node.line)
        };
        let is_near = |&branch: &SliceNodeId| {
            node.act.position.tick - self.node(branch).act.position.tick <= NEAR_TICKS
        };
        self.linked(node.parent, Dependence::Control).filter(is_behind).find(is_near)
    }

    /// The chain and then the conditions, each with the latest first.
    pub fn choose(
        mut self,
        lineage: &mut Lineage<'_>,
    ) -> Result<[Vec<ChainStep>; 2], SessionError> {
        let mut queue = BinaryHeap::from([Reverse((0, ROOT))]);
        // A branch may be the reason for several steps.
        let mut queued = FxHashSet::default();
        while let Some(Reverse((_, id))) = queue.pop().filter(|_| self.shown.len() < MOST_STEPS) {
            self.consider(id, lineage)?;
            let reasons = self.reasons(id).into_iter().filter(|&reason| queued.insert(reason));
            queue.extend(reasons.map(|reason| Reverse((self.node(reason).cost, reason))));
        }
        self.looks = 0;
        // An input that is a branch or more away from the chain is left to the list.
        let closest = self.inputs.first().map(|input| input.route);
        let adjoins = |input: &&SlicedInput| {
            let known = self.ancestry(input.taker.0).find(|id| self.considered.contains(id));
            let gap = input.rank.saturating_sub(known.map_or(0, |id| self.node(id).cost));
            Some(input.route) == closest
                && (!input.route.is_by_branch() || gap < Dependence::Control.weight())
        };
        let traced: Vec<&SlicedInput> =
            self.inputs.iter().filter(adjoins).take(INPUTS_TRACED).collect();
        for input in traced {
            let before = self.shown.len();
            for id in self.ancestry(input.taker.0) {
                if self.shown.len() < before + STEPS_PER_INPUT {
                    self.consider(id, lineage)?;
                }
            }
        }
        let first_write = self.shown.keys().copied().filter(|&id| self.is_leading(id)).min();
        let mut chain = self.take_shown();
        // What made the value comes first, though a branch that led to its use may be later.
        chain.sort_by_key(|(id, _)| Some(*id) != first_write);

        self.looks = 0;
        let is_bare = |id: &SliceNodeId| self.linked(*id, Dependence::Control).next().is_none();
        let mut at = Some(ROOT).filter(|root| !is_bare(root)).or(first_write);
        while let Some(id) = at.filter(|_| self.shown.len() < MOST_CONDITIONS) {
            at = self.linked(id, Dependence::Control).find(|&child| self.is_branch(child));
            at.map_or(Ok(()), |branch| self.consider(branch, lineage))?;
        }
        let nodes = (0..).zip(&self.walk.graph.nodes);
        let skipping = nodes.filter(|(_, it)| {
            it.link == Dependence::Skipped && !self.node(it.parent).route.is_by_branch()
        });
        let mut lines = Vec::from_iter(self.shown.keys().map(|&id| self.node(id).line));
        let is_new = |(_, node): &(_, &SliceNode)| {
            !lines.contains(&node.line) && lines.push_mut(node.line).is_some()
        };
        for id in Vec::from_iter(skipping.filter(is_new).map(|it| it.0).take(MOST_CONDITIONS)) {
            self.consider(id, lineage)?;
        }
        let mut conditions = self.take_shown();
        conditions.retain(|(id, _)| {
            chain.iter().all(|(other, _)| self.node(*other).line != self.node(*id).line)
        });
        Ok([chain, conditions].map(|steps| steps.into_iter().map(|(_, step)| step).collect()))
    }

    /// Nodes are made in the order of the walk, which is that of time backward.
    fn take_shown(&mut self) -> Vec<(SliceNodeId, ChainStep)> {
        let mut steps: Vec<_> = self.shown.drain().collect();
        steps.sort_by_key(|(id, _)| *id);
        steps
    }

    fn consider(&mut self, id: SliceNodeId, lineage: &mut Lineage<'_>) -> Result<(), SessionError> {
        let node = self.node(id);
        let same_line = |other: &SliceNodeId| self.node(*other).line == node.line;
        let is_repeat = self.shown.keys().filter(|other| same_line(other)).count() >= 2
            || self
                .ancestry(node.parent)
                .any(|later| same_line(&later) && self.shown.contains_key(&later));
        if id == ROOT
            || is_repeat
            || self.looks >= MOST_LOOKS
            || !self.considered.insert(id)
            || self.only_passes_on(id)
        {
            return Ok(());
        }
        self.looks += 1;
        let has_sources = self.linked(id, Dependence::Value).next().is_some();
        let describer = Describer {
            walk: self.walk,
            subject: self.subject,
            node,
            has_sources,
            is_leading: self.is_leading(id),
        };
        let Some(step) =
            lineage.at(node.act.position.image, |session| describer.describe(session))?
        else {
            return Ok(());
        };
        let is_twin = |(other, known): (&SliceNodeId, &ChainStep)| {
            let is_alike =
                known.outcome.name() == step.outcome.name() || step.outcome.name().is_none();
            self.node(*other).line == node.line && is_alike
        };
        if !self.shown.iter().any(is_twin) {
            self.shown.insert(id, step);
        }
        Ok(())
    }

    /// As far as can be told without looking at the process.
    fn only_passes_on(&self, id: SliceNodeId) -> bool {
        let SliceNode { act, line, .. } = self.node(id);
        let takes_input = self.inputs.iter().any(|input| input.taker == (id, Dependence::Value));
        match act.action {
            LastAction::Call => true,
            LastAction::Set(part) if part.slot() == Some(RegisterSlot::FLAGS) => true,
            LastAction::Set(_) if act.computes || takes_input => false,
            // The load that brought a variable into its register is that variable's last write.
            LastAction::Set(_) if self.is_leading(id) => {
                let function =
                    line.and_then(|line| self.walk.code.lines[line.index()].function.as_ref());
                !act.loads
                    || function != self.subject.function.as_ref()
                    || self.subject.value.as_ref().is_none_or(|value| value.memory().is_some())
            }
            LastAction::Set(_) => !act.loads || self.linked(id, Dependence::Index).next().is_none(),
            // `realloc` only moves bytes, but `calloc` is where its zeros come from.
            LastAction::Store { .. } if act.is_in_allocator => {
                takes_input || self.linked(id, Dependence::Value).next().is_some()
            }
            LastAction::Store { .. } | LastAction::Branch { .. } => false,
        }
    }
}
