//! A printed value, with the facts about it that a caller would otherwise look for in its text.

/// A value on one line.
#[derive(Debug, Clone)]
pub struct Printed {
    pub text: String,
    /// False if the text only says, in angle brackets, why there is nothing to show.
    pub is_available: bool,
    pub kind: PrintedKind,
    /// Some part is an address, which may be null or hidden.
    pub has_address: bool,
    /// Some part, or the whole, only says why it cannot be shown.
    pub has_missing_part: bool,
    /// The reason for a missing part is that memory could not be read.
    pub has_unreadable_part: bool,
    /// The most unusual of the characters in its strings and character values.
    pub characters: Characters,
}

/// What the value as a whole is shown as, after references and wrappers are looked through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PrintedKind {
    /// A quoted string.
    Text,
    /// An address other than null, which may be followed by what is there.
    Address,
    Null,
    Other,
}

/// How unusual characters are in text, from the least to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Characters {
    /// Newlines, tabs, double quotes, and all that needs no escape.
    Ordinary,
    /// Others that need an escape, such as a backslash, a carriage return or unprintable Unicode.
    Escaped,
    /// NUL, the remaining ASCII control characters, and bytes that are not UTF-8.
    Binary,
}

impl Printed {
    pub(super) fn empty() -> Self {
        Self {
            text: String::new(),
            is_available: true,
            kind: PrintedKind::Other,
            has_address: false,
            has_missing_part: false,
            has_unreadable_part: false,
            characters: Characters::Ordinary,
        }
    }
}
