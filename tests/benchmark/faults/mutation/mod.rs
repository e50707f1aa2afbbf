//! The faults that can be planted in a source file. Whether one compiles is left to the compiler.

mod names;
mod operators;
mod removals;
mod syntax;
mod tokens;

use std::ops::{Range, RangeInclusive};

use fastrand::Rng;
use serde::{Deserialize, Serialize};

pub use names::Declarations;
pub use tokens::Source;

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    RemovedStatement,
    RemovedTerm,
    RemovedCase,
    RemovedEarlyExit,
    Comparison,
    Logic,
    Constant,
    Arithmetic,
    WrongVariable,
    SwappedArguments,
    WrongCallee,
}

impl Kind {
    pub fn removes_code(self) -> bool {
        self <= Self::RemovedEarlyExit
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::RemovedStatement => "removed statement",
            Self::RemovedTerm => "removed term",
            Self::RemovedCase => "removed case",
            Self::RemovedEarlyExit => "removed early exit",
            Self::Comparison => "comparison",
            Self::Logic => "logic",
            Self::Constant => "constant",
            Self::Arithmetic => "arithmetic",
            Self::WrongVariable => "wrong variable",
            Self::SwappedArguments => "swapped arguments",
            Self::WrongCallee => "wrong callee",
        }
    }
}

/// Replaces the tokens from `first` to `last`.
#[derive(Clone, Debug)]
pub struct Edit {
    pub first: usize,
    pub last: usize,
    pub replacement: String,
    /// The first token of the condition, `switch` or `match` that loses a part.
    pub head: Option<usize>,
}

impl Edit {
    fn replace(token: usize, replacement: impl Into<String>) -> Self {
        Self { first: token, last: token, replacement: replacement.into(), head: None }
    }

    fn remove(first: usize, last: usize) -> Self {
        Self { first, last, replacement: String::new(), head: None }
    }

    pub fn lines(&self, source: &Source) -> RangeInclusive<u32> {
        source.tokens[self.first].line..=source.tokens[self.last].line
    }

    /// These bytes of the source after the edit. No line changes its number.
    pub fn apply(&self, source: &Source, bytes: Range<usize>) -> String {
        let (text, replaced) = (&source.text, source.bytes(self.first, self.last));
        let line_breaks = "\n".repeat(text[replaced.clone()].matches('\n').count());
        let (before, after) = (&text[bytes.start..replaced.start], &text[replaced.end..bytes.end]);
        format!("{before}{}{line_breaks}{after}", self.replacement)
    }

    /// The lines that count as the fault, given which lines of the faulty program have code.
    pub fn faulty_lines(
        &self,
        kind: Kind,
        source: &Source,
        has_code: impl Fn(u32) -> bool,
    ) -> Vec<u32> {
        let changed = self.lines(source);
        let mut lines = Vec::from_iter(changed.clone().filter(|line| has_code(*line)));
        if let Some(function) = source.function_of(self.first).filter(|_| kind.removes_code()) {
            let [start, end] = [function.name, function.end].map(|it| source.tokens[it].line);
            lines.extend((start..*changed.start()).rfind(|line| has_code(*line)));
            lines.extend((changed.end() + 1..=end).find(|line| has_code(*line)));
            lines.extend(self.head.map(|head| source.tokens[head].line));
        }
        lines.sort_unstable();
        lines.dedup();
        lines
    }
}

/// One of the edits of this kind that the line allows. Assertions are left alone.
pub fn choose(
    kind: Kind,
    source: &Source,
    line: u32,
    declarations: &Declarations,
    rng: &mut Rng,
) -> Option<Edit> {
    let tokens = source.tokens_on(line);
    let tokens = tokens.filter(|&at| source.function_of(at).is_some() && !source.in_assertion(at));
    let edits = tokens.filter_map(|at| match kind {
        Kind::RemovedStatement => removals::statement(source, at),
        Kind::RemovedTerm => removals::term(source, at, rng),
        Kind::RemovedCase => removals::case(source, at),
        Kind::RemovedEarlyExit => removals::early_exit(source, at),
        Kind::Comparison => operators::comparison(source, at, rng),
        Kind::Logic => operators::logic(source, at),
        Kind::Constant => operators::constant(source, at, rng),
        Kind::Arithmetic => operators::arithmetic(source, at, rng),
        Kind::WrongVariable => names::wrong_variable(source, at, declarations, rng),
        Kind::SwappedArguments => names::swapped_arguments(source, at, rng),
        Kind::WrongCallee => names::wrong_callee(source, at, rng),
    });
    let edits = Vec::from_iter(edits.filter(|edit| !source.has_directive(edit.first, edit.last)));
    rng.choice(edits)
}
