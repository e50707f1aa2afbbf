//! Paths, arguments, symbols and source text in a trace are a stranger's bytes. Shown raw, they
//! could move the cursor, retitle the terminal or reorder the text around them.

use std::borrow::Cow;
use std::fmt::Write;

fn is_dangerous(c: char) -> bool {
    let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || reorders_text
}

/// `text` as one harmless line: control characters become escapes such as `\n` and `\u{1b}`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_dangerous) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_dangerous(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    Cow::Owned(shown)
}

/// As [`printable`], with `\xNN` for each byte that is not UTF-8.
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
    fn quotes_only_the_words_that_need_it() {
        let words = ["./a.out", "", "two words", "it's", "it's $5"];
        assert_eq!(shell_words(&words), r#"./a.out '' 'two words' "it's" 'it'\''s $5'"#);
    }
}
