//! The ways in which a question to a session fails. After any of them the session is still usable.

use ttd_symbols::{ExpressionError, LookupError};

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
    /// The user named a moment, thread or frame that the run does not have.
    #[error("{0}")]
    NotFound(String),
    #[error("cancelled")]
    Cancelled,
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
