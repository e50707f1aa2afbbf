//! Splits C, C++ or Rust into tokens, and pairs its brackets.

use std::ops::Range;

use crate::program::Language;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    Word,
    Number,
    Character,
    String,
    Punctuation,
}

pub struct Token {
    pub class: Class,
    pub bytes: Range<usize>,
    pub line: u32,
    /// The bracket that pairs with this one. For any other token, itself.
    pub partner: usize,
    /// The innermost opening bracket around it.
    pub parent: Option<usize>,
}

pub struct Source {
    pub path: String,
    pub language: Language,
    pub text: String,
    /// Without comments and preprocessor directives.
    pub tokens: Vec<Token>,
}

const OPERATORS: [&str; 24] = [
    "<<=", ">>=", "..=", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "++", "--", "+=", "-=",
    "*=", "/=", "%=", "&=", "|=", "^=", "->", "=>", "::",
];

impl Source {
    pub fn new(path: String, language: Language, text: String) -> Self {
        let (mut tokens, mut open) = (Vec::<Token>::new(), Vec::new());
        let mut conditionals = Conditionals::default();
        let (mut start, mut line) = (0, 1);
        while start < text.len() {
            let rest = &text[start..];
            let (class, length) = next_piece(rest, language);
            let piece = &rest[..length];
            if let Some(directive) = piece.strip_prefix('#') {
                conditionals.follow(directive.trim_start(), open.len());
            }
            if let Some(class) = class.filter(|_| !conditionals.is_skipping()) {
                let index = tokens.len();
                let opener = if matches!(piece, ")" | "]" | "}") { open.pop() } else { None };
                let (partner, parent) = (opener.unwrap_or(index), open.last().copied());
                tokens.push(Token { class, bytes: start..start + length, line, partner, parent });
                tokens[partner].partner = index;
                if matches!(piece, "(" | "[" | "{") {
                    open.push(index);
                }
            }
            line += piece.matches('\n').count() as u32;
            start += length;
        }
        Self { path, language, text, tokens }
    }

    /// The token's text. It is empty beyond either end, for an index that has wrapped too.
    pub fn at(&self, index: usize) -> &str {
        self.tokens.get(index).map_or("", |token| &self.text[token.bytes.clone()])
    }

    pub fn before(&self, index: usize) -> &str {
        self.at(index.wrapping_sub(1))
    }

    pub fn is(&self, index: usize, class: Class) -> bool {
        self.tokens.get(index).is_some_and(|token| token.class == class)
    }

    pub fn bytes(&self, first: usize, last: usize) -> Range<usize> {
        self.tokens[first].bytes.start..self.tokens[last].bytes.end
    }

    pub fn span(&self, first: usize, last: usize) -> &str {
        &self.text[self.bytes(first, last)]
    }

    pub fn tokens_on(&self, line: u32) -> Range<usize> {
        let start_of = |line| self.tokens.partition_point(|token| token.line < line);
        start_of(line)..start_of(line + 1)
    }

    pub fn has_directive(&self, first: usize, last: usize) -> bool {
        self.span(first, last).lines().any(|line| line.trim_start().starts_with('#'))
    }
}

/// Skips the `#else` of an `#if` that opened or closed a bracket, since it would do so again.
#[derive(Default)]
struct Conditionals {
    /// For each open `#if`, the depth of brackets there, and whether its rest is skipped.
    open: Vec<(usize, bool)>,
}

impl Conditionals {
    fn follow(&mut self, directive: &str, depth: usize) {
        if directive.starts_with("if") {
            self.open.push((depth, false));
        } else if directive.starts_with("endif") {
            self.open.pop();
        } else if directive.starts_with("el")
            && let Some((depth_at_if, is_skipped)) = self.open.last_mut()
        {
            *is_skipped |= depth != *depth_at_if;
        }
    }

    fn is_skipping(&self) -> bool {
        self.open.iter().any(|(_, is_skipped)| *is_skipped)
    }
}

/// The class and length of the token that starts `text`. Space, comments and directives have no class.
fn next_piece(text: &str, language: Language) -> (Option<Class>, usize) {
    let is_rust = language == Language::Rust;
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let through = |end: &str, from: usize| {
        text[from..].find(end).map_or(text.len(), |at| from + at + end.len())
    };
    let word_end =
        |from: usize| text[from..].find(|c| !is_in_word(c)).map_or(text.len(), |at| from + at);
    let first = text.chars().next().unwrap_or(' ');
    let raw_hashes = text.strip_prefix('r').filter(|_| is_rust).and_then(|rest| {
        let quoted = rest.trim_start_matches('#');
        quoted.starts_with('"').then_some(rest.len() - quoted.len())
    });
    if first.is_whitespace() {
        (None, text.len() - text.trim_start().len())
    } else if text.starts_with("//") {
        (None, through("\n", 0))
    } else if text.starts_with("/*") {
        (None, through("*/", 2))
    } else if first == '#' && !is_rust {
        (None, directive_length(text))
    } else if let Some(hashes) = raw_hashes {
        (Some(Class::String), through(&format!("\"{}", "#".repeat(hashes)), hashes + 2))
    } else if first == '"' {
        (Some(Class::String), quoted_length(text, b'"'))
    } else if first == '\'' {
        let is_lifetime = is_rust && !text.starts_with("'\\") && text.chars().nth(2) != Some('\'');
        match is_lifetime {
            true => (Some(Class::Punctuation), word_end(1)),
            false => (Some(Class::Character), quoted_length(text, b'\'')),
        }
    } else if first.is_ascii_digit() {
        let end = word_end(0);
        let fraction = text[end..].strip_prefix('.');
        let has_fraction = fraction.is_some_and(|it| !is_rust || it.starts_with(char::is_numeric));
        (Some(Class::Number), if has_fraction { word_end(end + 1) } else { end })
    } else if is_in_word(first) {
        (Some(Class::Word), word_end(0))
    } else {
        let operator = OPERATORS.iter().chain(&[".."]).find(|it| text.starts_with(**it));
        (Some(Class::Punctuation), operator.map_or(first.len_utf8(), |it| it.len()))
    }
}

fn quoted_length(text: &str, quote: u8) -> usize {
    let mut at = 1;
    while let Some(&byte) = text.as_bytes().get(at) {
        if byte == quote {
            return at + 1;
        }
        at += if byte == b'\\' { 2 } else { 1 };
    }
    text.len()
}

fn directive_length(text: &str) -> usize {
    let mut at = 0;
    loop {
        match &text.as_bytes()[at..] {
            [] | [b'\n', ..] => return at,
            [b'\\', b'\n', ..] => at += 2,
            [b'\\', b'\r', b'\n', ..] => at += 3,
            [b'/', b'*', ..] => at = text[at..].find("*/").map_or(text.len(), |end| at + end + 2),
            _ => at += 1,
        }
    }
}
