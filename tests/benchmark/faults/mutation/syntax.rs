//! Finds functions, statements and arguments among tokens, by their brackets and keywords alone.

use std::iter::successors;

use super::tokens::{Class, Source};
use crate::program::Language;

/// Indices of tokens.
#[derive(Clone, Copy)]
pub struct Function {
    pub name: usize,
    pub end: usize,
}

const KEYWORDS: [&str; 27] = [
    "as", "break", "case", "const", "continue", "default", "do", "else", "fn", "for", "goto", "if",
    "in", "let", "loop", "match", "move", "mut", "return", "sizeof", "static", "struct", "switch",
    "unsafe", "use", "using", "while",
];

impl Source {
    pub fn is_rust(&self) -> bool {
        self.language == Language::Rust
    }

    pub fn is_name(&self, at: usize) -> bool {
        self.is(at, Class::Word) && !KEYWORDS.contains(&self.at(at))
    }

    /// The opening brackets around a token, from the inside out.
    pub fn parents(&self, at: usize) -> impl Iterator<Item = usize> {
        successors(self.tokens[at].parent, |&parent| self.tokens[parent].parent)
    }

    /// This token and those after it within the same brackets. An opener stands for all it encloses.
    pub fn siblings_from(&self, at: usize) -> impl Iterator<Item = usize> {
        successors(Some(at), |&it| Some(self.tokens.get(it)?.partner.max(it) + 1))
            .take_while(|&it| self.tokens.get(it).is_some_and(|token| token.partner >= it))
    }

    /// The tokens before this one within the same brackets, nearest first, and openers likewise.
    pub fn siblings_before(&self, at: usize) -> impl Iterator<Item = usize> {
        let previous = |&it: &usize| {
            let last = it.checked_sub(1)?;
            Some(self.tokens[last].partner).filter(|&opener| opener <= last)
        };
        successors(Some(at), previous).skip(1)
    }

    /// The keyword in what leads up to a block, such as its `fn` or `match`.
    pub fn in_header(&self, block: usize, keyword: &str) -> Option<usize> {
        self.siblings_before(block)
            .take_while(|&it| !matches!(self.at(it), ";" | "{" | "=>"))
            .find(|&it| self.at(it) == keyword)
    }

    pub fn function_of(&self, at: usize) -> Option<Function> {
        let mut functions = self.parents(at).filter(|&it| self.at(it) == "{").filter_map(|block| {
            let name = if self.is_rust() {
                self.in_header(block, "fn")? + 1
            } else {
                let parameters = self.siblings_before(block).find(|&it| self.at(it) != "const")?;
                parameters.checked_sub(1).filter(|_| self.at(parameters) == "(")?
            };
            Some(Function { name, end: self.tokens[block].partner })
        });
        if self.is_rust() { functions.next() } else { functions.last() }
    }

    pub fn in_assertion(&self, at: usize) -> bool {
        let asserts = |it: usize| self.at(it).to_ascii_lowercase().contains("assert");
        let macro_of = |opener| opener - usize::from(self.before(opener) == "!");
        asserts(at) || self.parents(at).any(|it| asserts(macro_of(it).wrapping_sub(1)))
    }

    /// Whether this token ends an operand, so that an operator after it is binary.
    pub fn ends_operand(&self, at: usize) -> bool {
        let is_literal = [Class::Number, Class::Character].iter().any(|class| self.is(at, *class));
        is_literal || self.is_name(at) || matches!(self.at(at), ")" | "]")
    }

    /// Whether this token is the unbraced body of an `if`, an `else`, a loop or a label.
    pub fn is_bare_body(&self, at: usize) -> bool {
        !self.is_rust()
            && match self.before(at) {
                "else" | "do" => true,
                ")" => matches!(self.before(self.tokens[at - 1].partner), "if" | "while" | "for"),
                ":" => !self
                    .siblings_before(at - 1)
                    .take_while(|&it| !matches!(self.at(it), ";" | "{" | ":"))
                    .any(|it| self.at(it) == "?"),
                _ => false,
            }
    }

    pub fn starts_statement(&self, at: usize) -> bool {
        self.tokens[at].parent.is_some_and(|parent| self.at(parent) == "{")
            && (matches!(self.before(at), "{" | "}" | ";") || self.is_bare_body(at))
    }

    /// The `;` of a statement that holds no block.
    pub fn statement_end(&self, start: usize) -> Option<usize> {
        let end = self.siblings_from(start).find(|&it| matches!(self.at(it), ";" | "{"))?;
        (self.at(end) == ";").then_some(end)
    }

    /// For a statement of C or C++ that starts here.
    pub fn is_declaration(&self, start: usize) -> bool {
        let is_skipped = |it: usize| matches!(self.at(it), "*" | "&");
        matches!(self.at(start), "const" | "static" | "struct")
            || self.is_name(start)
                && (self.at(start + 1) == "<"
                    || (start + 1..)
                        .find(|&it| !is_skipped(it))
                        .is_some_and(|it| self.is(it, Class::Word)))
    }

    /// The first and last token of each argument, if this is the name in a call.
    pub fn arguments(&self, callee: usize) -> Option<Vec<(usize, usize)>> {
        if !self.is_name(callee) || self.at(callee + 1) != "(" {
            return None;
        }
        let commas = self.siblings_from(callee + 2).filter(|&it| self.at(it) == ",");
        let (mut arguments, mut first) = (Vec::new(), callee + 2);
        for end in commas.chain([self.tokens[callee + 1].partner]) {
            if first < end {
                arguments.push((first, end - 1));
            }
            first = end + 1;
        }
        Some(arguments)
    }
}
