//! Text from a trace in Markdown.
//!
//! It goes into a code span or a code block, and nowhere else. There no character is markup, a link or
//! a mention, and the delimiter is longer than any in the text.

use std::fmt::{self, Display, Formatter};

use ttd_text::{Untrusted, clipped};

/// An issue holds 65,536 characters, and one line of generated source can be longer.
pub const LONGEST_LINE: usize = 200;

fn longest_backtick_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

pub fn span(text: impl Display) -> String {
    let text = clipped(&Untrusted::of(text).to_string(), LONGEST_LINE);
    let delimiter = "`".repeat(longest_backtick_run(&text) + 1);
    let padding = if delimiter.len() > 1 || text.trim().is_empty() { " " } else { "" };
    format!("{delimiter}{padding}{text}{padding}{delimiter}")
}

pub fn block(
    f: &mut Formatter<'_>,
    lines: impl IntoIterator<Item = impl AsRef<str>>,
) -> fmt::Result {
    let harmless = |line: &str| Untrusted::from(line).clipped(usize::MAX).trim_end().to_owned();
    let lines = Vec::from_iter(lines.into_iter().map(|line| harmless(line.as_ref())));
    if lines.is_empty() {
        return Ok(());
    }
    let text = lines.join("\n");
    let fence = "`".repeat(longest_backtick_run(&text).max(2) + 1);
    writeln!(f, "\n{fence}text\n{text}\n{fence}")
}
