//! What a check finds.

use serde::{Deserialize, Serialize};
use ttd_trace_format::{Position, ThreadId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FindingKind {
    UseAfterFree,
    DoubleFree,
    InvalidFree,
    Overflow,
    Uninitialised,
    Leak,
    Race,
    Deadlock,
}

/// What a moment has to do with a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Access,
    Allocated,
    Freed,
    Holds,
    Waits,
}

/// A thread about to execute an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    pub position: Position,
    pub thread: ThreadId,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub kind: FindingKind,
    /// A sentence without places or a full stop, such as "memset writes 40 bytes to a 24-byte block".
    pub text: String,
    /// The one that the finding is chiefly about comes first.
    pub moments: Vec<(Role, Moment)>,
    /// How often it happened at that place.
    pub count: u64,
    /// It is a stray write or a wrong free.
    pub damages_memory: bool,
    /// None of the program's own code has a part in it.
    pub is_in_system_code: bool,
    /// An experiment has shown that the failure depends on it.
    pub is_proved_cause: bool,
}

impl FindingKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::UseAfterFree => "use-after-free",
            Self::DoubleFree => "double-free",
            Self::InvalidFree => "invalid-free",
            Self::Overflow => "overflow",
            Self::Uninitialised => "uninitialised",
            Self::Leak => "leak",
            Self::Race => "race",
            Self::Deadlock => "deadlock",
        }
    }
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Access => "access",
            Self::Allocated => "allocated",
            Self::Freed => "freed",
            Self::Holds => "holds",
            Self::Waits => "waits",
        }
    }
}
