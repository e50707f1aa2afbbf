//! The type of a text that came from a trace, a history or a user.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::printable::{clipped, printable};

/// A name, path, source line or value that a stranger may have chosen.
///
/// Formatting it always escapes what a terminal would obey. JSON gets the text as it is, and so
/// does a caller that asks for [`Self::raw`] by name.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
#[schemars(inline, description = "")]
pub struct Untrusted(String);

impl Untrusted {
    /// Bytes that are not UTF-8 become U+FFFD.
    pub fn from_bytes(bytes: impl AsRef<[u8]>) -> Self {
        String::from_utf8_lossy(bytes.as_ref()).into_owned().into()
    }

    /// All that `text` prints, for a layout that takes any text and must keep it on one line.
    pub fn of(text: impl fmt::Display) -> Self {
        Self(text.to_string())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For comparing and looking up, and not for printing.
    pub fn raw(&self) -> &str {
        &self.0
    }

    /// Safe to print in `room` columns. Tabs become spaces.
    pub fn clipped(&self, room: usize) -> String {
        clipped(&printable(&self.0.replace('\t', "    ")), room)
    }
}

impl<T: Into<String>> From<T> for Untrusted {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Untrusted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&printable(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_escaped_for_a_terminal_and_whole_in_json() {
        let name = Untrusted::from("a\x1b[2J\n");
        assert_eq!(format!("{name:16}|"), r"a\u{1b}[2J\n    |");
        assert_eq!(name.clipped(4), r"a\u…");
        assert_eq!(serde_json::to_string(&name).ok().as_deref(), Some(r#""a\u001b[2J\n""#));
    }
}
