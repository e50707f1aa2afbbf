//! Paths, arguments, symbols and source text in a trace are a stranger's bytes. Shown raw, they
//! could move the cursor, retitle the terminal or reorder the text around them.

use std::borrow::Cow;
use std::fmt::Write;

/// Whether a terminal would obey it, or it would reorder the text around it.
pub fn is_dangerous(c: char) -> bool {
    let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || reorders_text
}

/// `text` as one harmless line: control characters become escapes such as `\n` and `\u{1b}`.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_dangerous) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_dangerous(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    Cow::Owned(shown)
}

/// One harmless line, with `\xNN` for each byte that is not UTF-8.
pub fn printable_bytes(bytes: &[u8]) -> String {
    let mut shown = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        shown += &printable(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(shown, "\\x{byte:02x}");
        }
    }
    shown
}

/// Many harmless lines. Line ends, tabs and exactly these escape sequences stay.
pub fn printable_page(text: &str, styles: &[&str]) -> String {
    let (mut shown, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(at) = rest.find(|c| is_dangerous(c) && !matches!(c, '\n' | '\t')) {
        let (plain, from) = rest.split_at(at);
        let style = styles.iter().find(|style| from.starts_with(**style));
        let length = style.map_or(from.ceil_char_boundary(1), |style| style.len());
        shown += plain;
        shown += &style.map_or_else(|| printable(&from[..length]), |style| Cow::Borrowed(*style));
        rest = &from[length..];
    }
    shown + rest
}

/// The same JSON, safe to print. JSON's own rules escape only some of what a terminal obeys.
pub fn printable_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            ' '.. if is_dangerous(c) => _ = write!(shown, "\\u{:04x}", u32::from(c)),
            _ => shown.push(c),
        }
    }
    shown
}

/// `text`, with an ellipsis in place of what is past `room` characters.
pub fn clipped(text: &str, room: usize) -> String {
    if text.chars().count() <= room {
        return text.to_owned();
    }
    text.chars().take(room.saturating_sub(1)).chain(['…']).collect()
}

/// A command line, quoted as one would type it.
pub fn shell_words<W: AsRef<[u8]>>(words: &[W]) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-+=/.,:@%".contains(c);
    let quoted = words.iter().map(|word| match printable_bytes(word.as_ref()) {
        word if !word.is_empty() && word.chars().all(is_plain) => word,
        word if word.contains('\'') && !word.contains(['"', '$', '`', '\\', '!']) => {
            format!("\"{word}\"")
        }
        word => format!("'{}'", word.replace('\'', r"'\''")),
    });
    quoted.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_a_terminal_would_obey() {
        assert_eq!(printable("naïve\x1b[2J\n\u{202e}"), r"naïve\u{1b}[2J\n\u{202e}");
        assert_eq!(printable_bytes(b"a\xff\x07"), r"a\xff\u{7}");
    }

    #[test]
    fn a_page_keeps_its_own_styles_and_no_other_sequence() {
        let page = "\x1b[1mbold\x1b[0m\n\t\x1b[8mhidden\x1b]0;title\x07\r\u{9b}";
        let shown = "\x1b[1mbold\x1b[0m\n\t\\u{1b}[8mhidden\\u{1b}]0;title\\u{7}\\r\\u{9b}";
        assert_eq!(printable_page(page, &["\x1b[1m", "\x1b[0m"]), shown);
    }

    #[test]
    fn json_keeps_its_meaning() {
        let text = "é\x1b\x7f\u{9b}\u{202e}";
        let json = printable_json(&format!("[\n{}]", serde_json::Value::from(text)));
        assert_eq!(json, "[\n\"é\\u001b\\u007f\\u009b\\u202e\"]");
        assert_eq!(serde_json::from_str::<[String; 1]>(&json).ok(), Some([text.into()]));
    }

    #[test]
    fn quotes_only_the_words_that_need_it() {
        let words = ["./a.out", "", "two words", "it's", "it's $5"];
        assert_eq!(shell_words(&words), r#"./a.out '' 'two words' "it's" 'it'\''s $5'"#);
    }
}
