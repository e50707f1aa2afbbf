use std::io;

/// Why a trace, or a part of one, cannot be read. Each message follows the trace's path.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("not a ttd trace; make one with `ttd record -- PROGRAM`")]
    NotATrace,
    #[error("written in trace format {0}, which is newer than this ttd; upgrade ttd to open it")]
    NewerFormat(u32),
    #[error("damaged: {0}; get another copy, or record it again")]
    Damaged(String),
    #[error("incomplete: {0} was never stored; record it again")]
    Missing(String),
}

impl Error {
    pub(crate) fn damaged(what: impl Into<String>) -> Self {
        Self::Damaged(what.into())
    }

    /// What a writer says in place of writing what a reader would call damaged.
    pub(crate) fn into_refusal(self) -> io::Error {
        match self {
            Self::Damaged(what) => io::Error::new(io::ErrorKind::InvalidData, what),
            other => io::Error::other(other),
        }
    }
}
