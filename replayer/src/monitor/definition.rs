//! A monitor as its author wrote it, before any of its names is looked up in a program.

use syscalls::Sysno;
use ttd_text::printable;

use super::pattern::{Automaton, Label};
use super::slicing::Domain;
use crate::session::Where;

/// Safe to print.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct MonitorError(String);

impl MonitorError {
    pub(super) fn new(message: impl AsRef<str>) -> Self {
        Self(printable(message.as_ref()).into_owned())
    }
}

/// Decides what it means when a monitor names something that the program lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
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
    pub author: Author,
    pub(super) labels: Vec<String>,
    pub(super) parameters: Vec<String>,
    pub(super) pattern: String,
    pub(super) automaton: Automaton,
    pub(super) events: Vec<EventRule>,
}

/// Something written in the file.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Written<T = String> {
    pub value: T,
    pub line: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct EventRule {
    pub label: Label,
    /// Any of these is the event.
    pub triggers: Vec<Written<Trigger>>,
    pub condition: Option<Written>,
    /// Each with its index in [`Monitor::parameters`].
    pub bindings: Vec<(usize, Written)>,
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
        MonitorError::new(format!("{}:{line}: {message}", self.origin))
    }
}
