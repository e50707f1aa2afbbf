//! Reading what compilers and analysers print: `FILE:LINE:` messages, rustc's, and SARIF.

mod build_errors;
pub(crate) mod sarif;

use serde::{Deserialize, Serialize};
use ttd_text::Untrusted;

pub(crate) use build_errors::{build_errors, has_compiler_error};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolMessage {
    /// Empty if it names no place.
    pub file: String,
    pub line: u32,
    pub text: String,
    /// The tool's name for this sort of message.
    pub rule: Option<String>,
    /// The line of source, trimmed, by which a warning is known again after it has moved.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub source: String,
}

impl std::fmt::Display for ToolMessage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let place = (!self.file.is_empty()).then(|| format!("{}:{}: ", self.file, self.line));
        let rule = self.rule.as_ref().map(|rule| format!(" [{rule}]"));
        let parts = [place, Some(self.text.clone()), rule];
        Untrusted::from(String::from_iter(parts.into_iter().flatten())).fmt(formatter)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Severity {
    Error,
    Other,
}

/// Every message once, in order. Notes, which only explain another, are left out.
pub(crate) fn plain(output: &str) -> Vec<(Severity, ToolMessage)> {
    let mut messages: Vec<(Severity, ToolMessage)> = Vec::new();
    let mut lines = output.lines().peekable();
    while let Some(line) = lines.next() {
        let found = match lines.peek().and_then(|next| next.trim_start().strip_prefix("--> ")) {
            Some(place) => {
                let rest = lines.clone().take_while(|line| !line.is_empty());
                let mut lints = rest.filter_map(|line| line.rsplit_once("index.html#"));
                rustc_message(line, place, lints.next().map(|(_, lint)| lint))
            }
            None => located_message(line),
        };
        messages.extend(found);
    }
    let mut seen = std::collections::HashSet::new();
    messages.retain(|(_, message)| seen.insert(message.to_string()));
    messages
}

/// `error[E0308]: mismatched types`, above `--> src/main.rs:3:9`.
fn rustc_message(
    heading: &str,
    place: &str,
    lint: Option<&str>,
) -> Option<(Severity, ToolMessage)> {
    let (label, text) = heading.split_once(": ")?;
    let (label, code) = label.split_once('[').map_or((label, None), |(a, b)| (a, Some(b)));
    let severity = match label {
        "error" => Severity::Error,
        "warning" => Severity::Other,
        _ => return None,
    };
    let (file, line, _) = split_place(place)?;
    let rule = code.map(|code| code.trim_end_matches(']')).or(lint).map(String::from);
    Some((severity, ToolMessage { file, line, text: text.into(), rule, ..ToolMessage::default() }))
}

/// `main.c:3:9: warning: unused variable [-Wunused]`, of which the column, the severity and the
/// rule may be missing.
fn located_message(line: &str) -> Option<(Severity, ToolMessage)> {
    let (file, line, rest) = split_place(line)?;
    let column = rest.split_once(':').filter(|(column, _)| column.parse::<u32>().is_ok());
    let rest = column.map_or(rest, |(_, rest)| rest).trim();
    let (severity, text) = match rest.split_once(':') {
        Some(("error" | "fatal error", text)) => (Severity::Error, text.trim()),
        Some(("warning" | "style" | "performance" | "portability", text)) => {
            (Severity::Other, text.trim())
        }
        Some(("note" | "information" | "help", _)) => return None,
        _ => (Severity::Other, rest),
    };
    let (text, rule) = match text.strip_suffix(']').and_then(|text| text.rsplit_once(" [")) {
        Some((text, rule)) if !rule.contains(' ') => (text, Some(rule.to_owned())),
        _ => (text, None),
    };
    let is_message = text.contains(char::is_alphabetic) && !text.starts_with("required from");
    let message = ToolMessage { file, line, text: text.into(), rule, ..ToolMessage::default() };
    is_message.then_some((severity, message))
}

/// The file, the line, and what follows its colon.
fn split_place(text: &str) -> Option<(String, u32, &str)> {
    let (file, rest) = text.split_once(':')?;
    let (line, rest) = rest.split_once(':')?;
    let is_name = file.contains(char::is_alphabetic) && !file.contains('|');
    is_name.then_some((file.trim().into(), line.parse().ok()?, rest))
}

/// Whether some output, such as a sanitizer's or a panic's, names a line.
pub(crate) fn mentions(output: &str, file: &str, line: u32) -> bool {
    let place = format!("{}:{line}", file.rsplit('/').next().unwrap_or(file));
    output.match_indices(&place).any(|(at, _)| {
        !output[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_')
            && !output[at + place.len()..].starts_with(|c: char| c.is_ascii_digit())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_told_from_the_text_around_them() {
        let output = "In file included from a.c:1:\n\
            a.h: In function 'f':\n\
            a.h:7:3: warning: leak of 'p' [CWE-401] [-Wanalyzer-malloc-leak]\n\
            \x20   7 |   x ? a:1: b;\n\
            a.h:5:1: note: allocated here\n\
            12:30:45 starting\n\
            my file.py:9: v[i] is never read\n\
            make: *** [Makefile:3: all] Error 1\n\
            warning: unneeded `return` statement\n\
            \x20--> src/lib.rs:2:5\n\
            \x20 = help: visit https://example.org/index.html#needless_return\n\
            \n\
            error[E0308]: mismatched types\n\
            \x20 --> src/main.rs:30:9\n\
            note: function defined here\n\
            \x20 --> src/main.rs:1:4\n";
        let found: Vec<String> = plain(output).iter().map(|(_, m)| m.to_string()).collect();
        let expected = [
            "a.h:7: leak of 'p' [CWE-401] [-Wanalyzer-malloc-leak]",
            "my file.py:9: v[i] is never read",
            "src/lib.rs:2: unneeded `return` statement [needless_return]",
            "src/main.rs:30: mismatched types [E0308]",
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn a_mention_is_of_the_whole_name_and_number() {
        assert!(mentions("#0 in sort /x/a.c:12:7", "src/a.c", 12));
        assert!(!mentions("a.c:123 data.c:12", "a.c", 12));
    }
}
