//! What is kept of a slice: how close each line came to the question, and a tree of the closest
//! times that lines ran. Its size follows the code in the slice, and not how often that ran.

use ttd_trace_format::{Position, Span, ThreadId};

use super::Dependence;
use super::code::LineId;
use super::demand::Demand;
use crate::dataflow::instructions::DataPart;

/// A line gets more nodes than this only by coming closer to the question.
const NODES_PER_LINE: u32 = 8;

/// An index into [`SliceGraph::nodes`].
pub type SliceNodeId = u32;
/// The question itself.
pub const ROOT: SliceNodeId = 0;

/// The last thing that a line did toward the question.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastAction {
    Store {
        span: Span,
        is_on_stack: bool,
    },
    Set(DataPart),
    Branch {
        is_taken: bool,
    },
    /// It called or jumped, with no choice.
    Call,
}

/// An instruction or an event, as it joins the slice.
#[derive(Clone, Copy, Debug)]
pub struct Act {
    pub position: Position,
    pub thread: ThreadId,
    pub action: LastAction,
    /// It does more than pass a value along.
    pub computes: bool,
    /// It reads memory other than the stack.
    pub loads: bool,
    /// It is part of a call of `realloc` or the like.
    pub is_in_allocator: bool,
}

/// One time that a line ran.
pub struct SliceNode {
    pub line: Option<LineId>,
    /// `computes` and `loads` hold for the whole line.
    pub act: Act,
    pub parent: SliceNodeId,
    pub link: Dependence,
    pub route: Dependence,
    pub cost: u32,
}

/// How a line is in the slice.
#[derive(Clone, Copy)]
pub struct Reach {
    pub distance: u32,
    /// These are of its cheapest way.
    pub cost: u32,
    pub link: Dependence,
    pub route: Dependence,
    pub position: Position,
    nodes: u32,
    latest: SliceNodeId,
}

pub struct SliceGraph {
    pub nodes: Vec<SliceNode>,
    /// By [`LineId::index`].
    pub reaches: Vec<Option<Reach>>,
}

impl SliceGraph {
    pub fn new(position: Position, thread: ThreadId) -> Self {
        let (computes, loads, link) = Default::default();
        let act = Act {
            position,
            thread,
            action: LastAction::Call,
            computes,
            loads,
            is_in_allocator: false,
        };
        let root = SliceNode { line: None, act, parent: ROOT, link, route: link, cost: 0 };
        Self { nodes: vec![root], reaches: Vec::new() }
    }

    /// Notes that a line is in the slice. True if it has never been closer.
    pub fn reach(&mut self, line: LineId, demand: Demand, position: Position) -> bool {
        let Demand { distance, cost, hop: link, route, .. } = demand;
        if self.reaches.len() <= line.index() {
            self.reaches.resize(line.index() + 1, None);
        }
        let new = Reach { distance, cost, link, route, position, nodes: 0, latest: ROOT };
        let known = self.reaches[line.index()].get_or_insert(new);
        let is_closer = cost < known.cost;
        if is_closer {
            *known =
                Reach { nodes: known.nodes, latest: known.latest, distance: known.distance, ..new };
        }
        known.distance = known.distance.min(distance);
        is_closer
    }

    /// An act of `line` meets a demand. Returns the demand on what the act depends on.
    #[inline]
    pub fn join(&mut self, demand: Demand, line: Option<LineId>, act: &Act) -> Demand {
        // The line that is asked about may have written the value itself, an earlier time.
        let is_own_write = demand.node == ROOT
            && !demand.route.is_by_branch()
            && matches!(act.action, LastAction::Store { is_on_stack: false, .. });
        let joined = match line {
            Some(line) if Some(line) != demand.line || is_own_write => {
                self.arrive(demand, line, act)
            }
            _ => demand,
        };
        let node = &mut self.nodes[joined.node as usize];
        if joined.link == Dependence::Value && line.is_some() && node.line == line {
            node.act.computes |= act.computes;
            node.act.loads |= act.loads;
        }
        joined
    }

    fn arrive(&mut self, demand: Demand, line: LineId, act: &Act) -> Demand {
        let (cost, distance) = (demand.rank(), demand.distance.saturating_add(1));
        let demand = Demand { line: Some(line), cost, distance, ..demand };
        let is_closer = self.reach(line, demand, act.position);
        // A call decides nothing, so the way to the branch behind it is no longer for it.
        let free = if act.action == LastAction::Call && demand.hop == Dependence::Control {
            Dependence::Control.weight() - 1
        } else {
            0
        };
        let passed = Demand { hop: Dependence::Value, cost: cost.saturating_sub(free), ..demand };
        let Some(reach) = &mut self.reaches[line.index()] else { return passed };
        let count = self.nodes.len() as SliceNodeId;
        let latest = &mut self.nodes[reach.latest as usize];
        if reach.latest != ROOT && (latest.parent, latest.link) == (demand.node, demand.link) {
            if let (LastAction::Store { span, .. }, LastAction::Store { span: more, .. }) =
                (&mut latest.act.action, act.action)
                && more.start <= span.end()
                && span.start <= more.end()
            {
                *span = Span::between(span.start.min(more.start), span.end().max(more.end()));
            }
        } else if is_closer || reach.nodes < NODES_PER_LINE {
            (reach.nodes, reach.latest) = (reach.nodes + 1, count);
            let Demand { node: parent, link, route, .. } = demand;
            self.nodes.push(SliceNode { line: Some(line), act: *act, parent, link, route, cost });
        } else {
            return passed;
        }
        Demand { node: reach.latest, link: Dependence::Value, ..passed }
    }
}
