//! The uses of the engine whose translations differ.

use std::str::FromStr;

use ttd_trace_format::{Address, Span};

use crate::translate::{Instrumentation, TranslationVariant};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TranslationMode {
    Replay,
    /// Recording, once every CPU feature has had its first use.
    Record,
    /// One instruction, and then an exit.
    Step,
    /// A replay that notes which code runs and which memory is written.
    Footprint,
    /// A replay that looks for writes to watched memory.
    Watch,
    /// A replay that keeps a [`crate::transcript`].
    Transcript,
}

impl FromStr for TranslationMode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text {
            "replay" => Self::Replay,
            "record" => Self::Record,
            "step" => Self::Step,
            "footprint" => Self::Footprint,
            "watch" => Self::Watch,
            "transcript" => Self::Transcript,
            _ => return Err("give replay, record, step, footprint, watch or transcript".into()),
        })
    }
}

impl TranslationMode {
    pub(super) fn variant(self) -> TranslationVariant {
        if self == Self::Step { TranslationVariant::Step } else { TranslationVariant::Normal }
    }

    pub(super) fn instrumentation(self) -> Instrumentation {
        Instrumentation {
            stops_after_pause: self == Self::Record,
            stops_at_flag_reads: self == Self::Record,
            summarise: self == Self::Footprint,
            // The check of a computed address is the same whatever is watched.
            watched: Vec::from_iter((self == Self::Watch).then(|| Span::new(Address(0), 1))),
            passages: (self == Self::Transcript).then(Vec::new),
            ..Instrumentation::default()
        }
    }
}
