//! `ttd note`: the notes and bookmarks on the moments of a run.

use schemars::JsonSchema;
use serde::Serialize;
use ttd_text::Untrusted;
use ttd_trace_format::{MomentNote, Position};

use super::{AsText, Location};

#[derive(Serialize, JsonSchema)]
pub struct Notes {
    /// In the order of time, one process after another.
    pub notes: Vec<Note>,
}

#[derive(Serialize, JsonSchema)]
pub struct Note {
    pub position: AsText<Position>,
    #[serde(flatten)]
    pub location: Location,
    /// It is empty for a bookmark.
    pub text: Untrusted,
}

impl Notes {
    pub fn of(stored: &[MomentNote]) -> Self {
        Self { notes: stored.iter().map(Note::from).collect() }
    }
}

impl From<&MomentNote> for Note {
    fn from(note: &MomentNote) -> Self {
        let (file, line) = note.source.as_ref().map(|(file, line)| (file.into(), *line)).unzip();
        let location = Location { file, line, function: note.function.as_ref().map(Into::into) };
        Self { position: AsText(note.position()), location, text: (&note.text).into() }
    }
}

impl Note {
    /// Its line, or else its function or its position.
    pub fn place(&self) -> String {
        let function = || self.location.function.as_ref().map(ToString::to_string);
        self.location.short().or_else(function).unwrap_or_else(|| self.position.to_string())
    }
}
