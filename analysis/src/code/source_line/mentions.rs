//! The variables that a line of source names, such as `n`, `p->next` or `self.items[i]`.
//!
//! This only looks at the text. Whatever is no variable there fails to evaluate, and is dropped.

/// Lines with more are tables or generated code.
const MOST: usize = 12;
const KEYWORDS: &[&str] = &[
    "if", "else", "while", "for", "do", "switch", "case", "match", "return", "break", "continue",
    "let", "mut", "in", "as", "int", "char", "long", "unsigned", "void", "const", "static",
    "struct", "sizeof", "true", "false", "NULL", "nullptr",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mention {
    /// The whole path, then ever shorter ones, and last the bare name.
    pub paths: Vec<String>,
    /// It is followed by `(`, so its last part is a function or a method.
    pub is_called: bool,
    /// It is handed on whole, which in Rust may move it and leave junk behind.
    pub is_given_away: bool,
    /// It is followed by `+=` or the like, so it had a value, and gets one even if that is the same.
    pub is_updated: bool,
}

impl Mention {
    pub fn name(&self) -> &str {
        self.paths.last().map_or("", String::as_str)
    }

    /// Those that could be variables, longest first.
    pub fn variables(&self) -> &[String] {
        &self.paths[usize::from(self.is_called)..]
    }
}

pub fn mentions(line: &str) -> Vec<Mention> {
    let code = without_literals(line);
    let mut mentions: Vec<Mention> = Vec::new();
    let mut at = 0;
    while at < code.len() && mentions.len() < MOST {
        let length = word_length(&code[at..]);
        let (before, word) = (code[..at].trim_end(), &code[at..at + length]);
        let is_member = before.ends_with("->") || before.ends_with('.') && !before.ends_with("..");
        if word.starts_with(|c: char| !c.is_ascii_digit())
            && !is_member
            && !KEYWORDS.contains(&word)
        {
            let mention = mention_at(before, &code[at..]);
            if !mentions.contains(&mention) {
                mentions.push(mention);
            }
        }
        at += length.max(1);
    }
    mentions
}

fn mention_at(before: &str, text: &str) -> Mention {
    let mut ends = vec![word_length(text)];
    while let Some(length) = ends.last().and_then(|&end| suffix_length(&text[end..])) {
        ends.push(ends[ends.len() - 1] + length);
    }
    let mut paths: Vec<String> = ends.iter().rev().map(|&end| text[..end].to_owned()).collect();
    let after = text[paths[0].len()..].trim_start();
    let is_called = after.starts_with('(');
    let is_borrowed = before.ends_with('&') || before.ends_with("&mut");
    let ends_there = after.is_empty() || after.starts_with([',', ')', ';', '{', '}']);
    let is_consumed = is_called && paths[0].contains(".into");
    let operand = before.strip_suffix('*').map(str::trim_end);
    if !is_called && operand.is_some_and(|it| !it.ends_with(|c| is_word(c) || c == ')' || c == ']'))
    {
        paths.insert(0, format!("*{}", paths[0]));
    }
    let operator = after.trim_start_matches(['+', '-', '*', '/', '%', '|', '&', '^']);
    let is_updated = after.len() - operator.len() == 1 && operator.starts_with('=');
    Mention {
        paths,
        is_called,
        is_updated,
        is_given_away: is_consumed || ends_there && !is_borrowed,
    }
}

/// Of a `.member`, a `->member` or an `[index]`.
fn suffix_length(text: &str) -> Option<usize> {
    if let Some(member) = text.strip_prefix('.').or(text.strip_prefix("->")) {
        return Some(word_length(member))
            .filter(|&it| it > 0)
            .map(|it| text.len() - member.len() + it);
    }
    let mut depth = 0;
    let closes = |byte: u8| {
        depth += i32::from(byte == b'[') - i32::from(byte == b']');
        depth == 0
    };
    text.starts_with('[').then(|| text.bytes().position(closes))?.map(|at| at + 1)
}

pub fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn word_length(text: &str) -> usize {
    text.find(|c| !is_word(c)).unwrap_or(text.len())
}

/// Just ASCII, with no comments and nothing between quotes.
pub fn without_literals(line: &str) -> String {
    let (mut code, mut rest) = (String::new(), line);
    while let Some(first) = rest.chars().next().filter(|_| !rest.starts_with("//")) {
        let is_character =
            first == '\'' && (rest[1..].starts_with('\\') || rest.chars().nth(2) == Some('\''));
        let length = if rest.starts_with("/*") {
            rest.find("*/").map_or(rest.len(), |at| at + 2)
        } else if first == '"' || is_character {
            let mut is_escaped = true;
            let closes = |c: char| {
                let closes = c == first && !is_escaped;
                is_escaped = c == '\\' && !is_escaped;
                closes
            };
            rest.find(closes).map_or(rest.len(), |at| at + 1)
        } else {
            first.len_utf8()
        };
        code.push(if length == 1 { first } else { '0' });
        rest = &rest[length..];
    }
    code
}

#[cfg(test)]
mod tests {
    use super::*;

    fn longest(line: &str) -> Vec<String> {
        mentions(line).iter().filter_map(|it| it.variables().first().cloned()).collect()
    }

    #[test]
    fn paths_are_found_whole_and_their_indexes_too() {
        assert_eq!(longest("if (p->a[i + 1].b > *n * 2) // x"), ["p->a[i + 1].b", "i", "*n"]);
        assert_eq!(longest("for k in 0..self.items.len() {"), ["k", "self.items"]);
    }

    #[test]
    fn literals_and_functions_are_not_variables() {
        assert_eq!(longest(r#"put("é \" a", 'b', '\'', c /* d */, 0x1f);"#), ["c"]);
    }
}
