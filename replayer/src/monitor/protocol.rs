//! What a client tells a worker to look for, and what the worker finds. The client has the debug
//! info, so by the time that an event reaches the worker it is addresses and bytecode.

use serde::{Deserialize, Serialize};
use ttd_symbols::{Bytecode, NoValue, TargetRegister};
use ttd_trace_format::{Address, Mapping, Position, Span, ThreadId, Tick};

use super::pattern::{LabelIndex, PatternAutomaton};
use super::slicing::Domain;

#[derive(Debug, Serialize, Deserialize)]
pub enum MonitorRequest {
    /// Start afresh with these monitors.
    Begin(Vec<MatcherDefinition>),
    /// Replace the sites.
    Place(PlacedSites),
    /// Run until the clock would pass this tick, or until there is something to say.
    Run(Tick),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MatcherDefinition {
    pub automaton: PatternAutomaton,
    pub parameters: usize,
    pub event_domains: Vec<Domain>,
}

/// The monitors' events under one layout of the code.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PlacedSites {
    pub sites: Vec<MonitorSite>,
    /// The dynamic loader, which sets variables up before they are the program's.
    pub loader: Option<Span>,
}

/// Names a site for as long as a search lasts, whichever plan it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MonitorSiteId(pub usize);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MonitorSite {
    pub id: MonitorSiteId,
    pub monitor: usize,
    pub label: LabelIndex,
    pub cause: SiteTrigger,
    pub condition: Option<CompiledExpression>,
    pub bindings: Vec<(usize, CompiledExpression)>,
    /// Code whose calls do not count.
    pub not_from: Vec<Span>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SiteTrigger {
    Instruction(Address),
    /// The first instruction of a real function.
    Call(Address),
    /// The function that starts here has just returned.
    Return(Address),
    /// A call of `__cxa_throw` for this type.
    Throw(Address, String),
    Read(Span),
    Write(Span),
    Syscall(u32),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CompiledExpression {
    pub bytecode: Bytecode,
    /// At a return, the registers are as they were at the call, except for these.
    pub results: Vec<TargetRegister>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct MonitorFindings {
    pub reached: Tick,
    /// The limit or the end was reached.
    pub is_done: bool,
    /// The code that is mapped, if that has changed. The sites are then out of date.
    pub new_code: Option<Vec<(Span, Mapping)>>,
    pub matches: Vec<ObservedEvent>,
    pub skipped: Vec<Skipped>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ObservedEvent {
    pub binding: Vec<Option<u128>>,
    pub events: Vec<MonitorEvent>,
    pub omitted: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MonitorEvent {
    pub site: MonitorSiteId,
    pub position: Position,
    pub thread: ThreadId,
    /// The return address, for an event that is a call or a return.
    pub caller: Option<Address>,
}

/// Events that did not count, because an expression had no value.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Skipped {
    pub site: MonitorSiteId,
    pub first: Position,
    pub fault: NoValue,
    pub count: u64,
}
