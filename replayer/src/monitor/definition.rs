//! A monitor as its author wrote it, before any of its names is looked up in a program.

use syscalls::Sysno;
use ttd_text::Untrusted;

use super::pattern::{LabelIndex, PatternAutomaton};
use super::slicing::Domain;
use crate::session::Where;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", line.as_ref().map(|(origin, line)| format!("{origin}:{line}: ")).unwrap_or_default())]
pub struct MonitorError {
    /// The monitor's origin and the line of its file, if the mistake is on one.
    pub line: Option<(Untrusted, usize)>,
    pub message: Untrusted,
}

impl MonitorError {
    pub(super) fn new(message: impl Into<Untrusted>) -> Self {
        Self { line: None, message: message.into() }
    }

    pub(super) fn at(origin: &str, line: usize, message: impl std::fmt::Display) -> Self {
        Self { line: Some((origin.into(), line)), message: Untrusted::of(message) }
    }
}

/// What sort of thing sets an event off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum TriggerKind {
    #[default]
    At,
    Call,
    Return,
    Read,
    Write,
    Throw,
    Syscall,
}

impl TriggerKind {
    pub const ALL: [Self; 7] =
        [Self::At, Self::Call, Self::Return, Self::Read, Self::Write, Self::Throw, Self::Syscall];

    /// In a monitor's file.
    pub fn key(self) -> &'static str {
        match self {
            Self::At => "at",
            Self::Call => "call",
            Self::Return => "return",
            Self::Read => "read",
            Self::Write => "write",
            Self::Throw => "throw",
            Self::Syscall => "syscall",
        }
    }

    pub(super) fn of_key(key: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.key() == key)
    }

    pub(super) fn all_keys() -> String {
        Self::ALL.map(Self::key).join(", ")
    }
}

/// Decides what it means when a monitor names something that the program lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MonitorAuthor {
    /// It is a mistake.
    User,
    /// It came with the trace, and is worth a warning.
    Trace,
    /// It is a ready one, which names all that any program might have.
    Ttd,
}

#[derive(Clone, Debug)]
pub struct Monitor {
    /// Not yet safe to print.
    pub name: String,
    /// The file's path, or the name of a ready monitor.
    pub origin: String,
    pub author: MonitorAuthor,
    pub(super) labels: Vec<String>,
    pub(super) parameters: Vec<String>,
    pub(super) pattern: String,
    pub(super) automaton: PatternAutomaton,
    pub(super) events: Vec<EventRule>,
}

/// Something written in the file.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct OnLine<T = String> {
    pub value: T,
    pub line: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct EventRule {
    pub label: LabelIndex,
    /// Any of these is the event.
    pub triggers: Vec<OnLine<Trigger>>,
    pub condition: Option<OnLine>,
    /// Each with its index in [`Monitor::parameters`].
    pub bindings: Vec<(usize, OnLine)>,
    /// Functions, and beginnings of libraries' names, whose calls do not count.
    pub not_from: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Trigger {
    At(Where),
    Call(String),
    Return(String),
    Read(String),
    Write(String),
    /// Of the named type, or of any.
    Throw(Option<String>),
    Syscall(Sysno),
}

impl EventRule {
    pub fn domain(&self) -> Domain {
        self.bindings.iter().map(|(parameter, _)| 1 << parameter).sum()
    }
}

impl Monitor {
    pub(super) fn complain(&self, line: usize, message: impl std::fmt::Display) -> MonitorError {
        MonitorError::at(&self.origin, line, message)
    }
}
