//! What a client asks of a worker, and the path condition that it gets back.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use ttd_symbols::Bytecode;
use ttd_trace_format::{Address, Position, Tick};

use crate::term::{Term, TermNode};

/// How a part of the input reaches the program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Channel {
    StandardInput,
    /// The ticks of the system calls whose paths lead to it, in order.
    File(Vec<Tick>),
    /// Counting from 0 for the last, so that an interpreter may stand before them.
    Argument(usize),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Supply {
    pub channel: Channel,
    pub bytes: Vec<u8>,
    /// So many of them may not change.
    pub kept: usize,
    /// The most that it may grow to.
    pub longest: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GoalPoint {
    pub address: Address,
    pub condition: Option<Bytecode>,
    /// A visit at which one of these is false makes the input invalid.
    pub assumptions: Vec<Bytecode>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Routine {
    /// With the register of its `FILE` argument, if it has one.
    Print(Option<u8>),
    /// `strtol` and its kin.
    ParseInteger,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FollowRequest {
    pub supplies: Vec<Supply>,
    /// The path ends at the first of these whose condition holds.
    pub goal: Vec<GoalPoint>,
    /// So many visits to the goal do not count.
    pub early_visits: u64,
    /// The library's functions that are not followed inside.
    pub routines: Vec<(Address, Routine)>,
    /// Or else the path ends here.
    pub until: Option<Position>,
    pub time: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DecisionKind {
    /// With the instruction that it did not go to, if it is a jump.
    Branch(Option<Address>),
    /// The target of an indirect jump or call.
    Jump,
    /// An address or a size, whose value is taken as it was.
    Pin,
    /// The exit status.
    Status,
    /// What must hold of every input that is tried.
    Assumption,
    /// The goal's condition, which was false. The path does not depend on it.
    Goal,
}

/// The path goes on as it did only if the term keeps its value.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Decision {
    pub term: Term,
    pub kind: DecisionKind,
    pub position: Position,
}

/// What took its recorded value, and how often.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Approximations(pub BTreeMap<String, u64>);

impl Approximations {
    pub fn note(&mut self, what: impl Into<String>) {
        *self.0.entry(what.into()).or_default() += 1;
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(what, count)| *self.0.entry(what.clone()).or_default() += count);
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Path {
    pub nodes: Vec<TermNode>,
    pub decisions: Vec<Decision>,
    pub approximations: Approximations,
    /// The instructions that touched input.
    pub interpreted: u64,
    pub arrival: Option<Position>,
    /// To the goal, whatever its condition.
    pub visits: u64,
    /// For each supply, up to where the program had looked at it.
    pub used: Vec<usize>,
}

impl Path {
    pub fn value_of(&self, decision: &Decision) -> u128 {
        self.nodes[decision.term.0 as usize].value
    }

    /// Takes in another path's terms and decisions, after its own.
    pub fn append(&mut self, other: &Self) {
        let offset = self.nodes.len() as u32;
        let moved = |term: Term| Term(term.0 + offset);
        self.nodes
            .extend(other.nodes.iter().map(|it| TermNode { shape: it.shape.map(moved), ..*it }));
        self.decisions
            .extend(other.decisions.iter().map(|it| Decision { term: moved(it.term), ..*it }));
    }

    /// A worker runs the program's code, which can spoil what it says.
    pub fn is_well_formed(&self, supplies: usize) -> bool {
        use crate::term::{InputVariable::*, TermShape};
        let is_sound = |(index, node): (usize, &TermNode)| {
            let is_known = match node.shape {
                TermShape::Variable(Length { source } | Byte { source, .. }) => {
                    usize::from(source) < supplies
                }
                _ => true,
            };
            is_known
                && (1..=128).contains(&node.bits)
                && node.shape.operands().all(|it| (it.0 as usize) < index)
        };
        self.used.len() == supplies
            && self.nodes.iter().enumerate().all(is_sound)
            && self.decisions.iter().all(|it| (it.term.0 as usize) < self.nodes.len())
    }
}
