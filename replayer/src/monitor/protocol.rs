//! What a client tells a worker to look for, and what the worker finds. The client has the debug
//! info, so by the time that an event reaches the worker it is addresses and bytecode.

use serde::{Deserialize, Serialize};
use ttd_symbols::{Bytecode, Fault, Register};
use ttd_trace_format::{Address, Mapping, Position, Span, ThreadId, Tick};

use super::pattern::{Automaton, Label};
use super::slicing::Domain;

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Start afresh with these monitors.
    Begin(Vec<Shape>),
    /// Replace the sites.
    Place(Plan),
    /// Run until the clock would pass this tick, or until there is something to say.
    Run(Tick),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Shape {
    pub automaton: Automaton,
    pub parameters: usize,
    pub event_domains: Vec<Domain>,
}

/// The monitors' events under one layout of the code.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub sites: Vec<Site>,
    /// The dynamic loader, which sets variables up before they are the program's.
    pub loader: Option<Span>,
}

/// Names a site for as long as a search lasts, whichever plan it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SiteId(pub usize);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    pub id: SiteId,
    pub monitor: usize,
    pub label: Label,
    pub cause: Cause,
    pub condition: Option<Compiled>,
    pub bindings: Vec<(usize, Compiled)>,
    /// Code whose calls do not count.
    pub not_from: Vec<Span>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause {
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
pub struct Compiled {
    pub bytecode: Bytecode,
    /// At a return, the registers are as they were at the call, except for these.
    pub results: Vec<Register>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Findings {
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
    pub events: Vec<Happening>,
    pub omitted: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Happening {
    pub site: SiteId,
    pub position: Position,
    pub thread: ThreadId,
    /// The return address, for an event that is a call or a return.
    pub caller: Option<Address>,
}

/// Events that did not count, because an expression had no value.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Skipped {
    pub site: SiteId,
    pub first: Position,
    pub fault: Fault,
    pub count: u64,
}
