//! The ways in which a question to a session fails. After any of them the session is still usable.

use ttd_symbols::{ExpressionError, LookupError, NoValue};
use ttd_trace_format::{Ending, Position, ThreadId};

use super::Where;
use crate::recording::describe_ending;
use crate::{ReplayError, recording};

/// Each message is whole. Names in it come from the trace, so it is not yet safe to print.
#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    #[error(transparent)]
    Replay(#[from] ReplayError),
    #[error(transparent)]
    Lookup(#[from] LookupError),
    /// Its message has three lines: see [`ExpressionError::render`].
    #[error("{}", error.render(text))]
    Expression { text: String, error: ExpressionError },
    #[error(transparent)]
    Missing(#[from] Missing),
    #[error("cancelled")]
    Cancelled,
}

/// A question that this run cannot answer. `name` is the run's.
#[derive(Debug, thiserror::Error)]
pub enum Missing {
    #[error("{name} never was at {position}: it runs from {start} to {end}")]
    OutsideTheRun { name: String, position: Position, start: Position, end: Position },
    #[error("{name} never was at {position}; the next position after it is {next}")]
    Position { name: String, position: Position, next: Position },
    #[error("{program} did not fail in {name}: it {}. Try `end` in place of `failure`, or `ttd check` for errors that it survived", describe_ending(*ending))]
    Failure { program: String, name: String, ending: Ending },
    /// `verb` is what the place did `count` times.
    #[error("{place} {}{}", how_often(verb, *count), thread.map(|it| format!(" in thread {it}")).unwrap_or_default())]
    Hit { place: Where, verb: &'static str, count: u64, thread: Option<ThreadId> },
    #[error("{0} never returns")]
    Exits(Where),
    #[error("the call of {function} at {position} never returned, so it has no $return")]
    Return { function: String, position: Position },
    #[error("there is no thread {id} at {position}")]
    Thread { id: ThreadId, position: Position },
    #[error("there is no frame {index}; the stack has 0 to {last}")]
    Frame { index: usize, last: usize },
    #[error(
        "`{expression}` has no value at {position} ({fault}); ask at another moment, or about what it is made from"
    )]
    Value { expression: String, position: Position, fault: NoValue },
    #[error("only numbers can be plotted, and this is {type_name}")]
    Number { type_name: String },
    #[error("{expression} is not in memory; ask why instead")]
    Address { expression: String },
    #[error("nothing has written {expression} yet")]
    Write { expression: String },
    #[error("the recording does not hold the beginning of this call of {function}")]
    CallStart { function: String },
    #[error(
        "the calls of a Go program cannot be listed, since its goroutines change stacks and threads; try `ttd hits`"
    )]
    CallsInGo,
}

fn how_often(verb: &str, count: u64) -> String {
    match count {
        0 => format!("never {verb}"),
        1 => format!("{verb} only once"),
        _ => format!("{verb} only {count} times"),
    }
}

impl From<recording::Error> for SessionError {
    fn from(error: recording::Error) -> Self {
        Self::Replay(error.into())
    }
}

impl SessionError {
    pub(super) fn in_expression(text: &str) -> impl FnOnce(ExpressionError) -> Self {
        move |error| Self::Expression { text: text.to_owned(), error }
    }
}

pub(super) type Result<T> = std::result::Result<T, SessionError>;
