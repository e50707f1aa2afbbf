//! Regular expressions over the labels of a monitor's events.
//!
//! A pattern becomes Glushkov's automaton: one state for each label written in it, entered only by
//! that label. It is left nondeterministic, because each state carries the events that led to it.

use serde::{Deserialize, Serialize};

const MOST_STATES: usize = StateSet::BITS as usize;
const DEEPEST_NESTING: usize = 32;
const OPERATORS: [char; 7] = ['(', ')', '|', '+', '*', '?', '^'];

/// An index into a monitor's labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LabelIndex(pub usize);

/// One bit for each state.
pub type StateSet = u128;

pub fn members(mut set: StateSet) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let state = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(state)
    })
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PatternAutomaton {
    /// The states in which a match can begin.
    pub first: StateSet,
    /// The states in which one is complete.
    pub last: StateSet,
    /// For each state, those that can come next.
    pub follow: Vec<StateSet>,
    /// For each label, the states that it enters.
    pub entered_by: Vec<StateSet>,
    /// The states of `^`, which are entered once, before any event.
    pub anchors: StateSet,
}

/// What matters of a part of a pattern to the parts around it.
#[derive(Clone, Copy)]
struct PatternPart {
    first: StateSet,
    last: StateSet,
    may_be_empty: bool,
}

pub fn is_label(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
}

impl PatternAutomaton {
    pub fn parse(pattern: &str, labels: &[String]) -> Result<Self, String> {
        let automaton = Self { entered_by: vec![0; labels.len()], ..Self::default() };
        let mut parser = PatternParser { rest: pattern, labels, automaton };
        if parser.peek().is_none() {
            return Err("the pattern is empty".into());
        }
        let whole = parser.alternatives(0)?;
        if parser.peek().is_some() {
            return Err("the pattern has a `)` with no `(`".into());
        }
        let automaton = Self { first: whole.first, last: whole.last, ..parser.automaton };
        if automaton.follow.iter().any(|next| next & automaton.anchors != 0) {
            return Err("nothing can come before `^` in a pattern".into());
        }
        if whole.may_be_empty || whole.last & automaton.anchors != 0 {
            return Err("the pattern matches when nothing has happened; require an event".into());
        }
        Ok(automaton)
    }

    /// Whether the pattern can match when only the labels that `can_happen` do.
    pub fn can_match(&self, can_happen: impl Fn(LabelIndex) -> bool) -> bool {
        let possible =
            self.entered_by.iter().enumerate().filter(|&(at, _)| can_happen(LabelIndex(at)));
        let possible = possible.fold(self.anchors, |all, (_, states)| all | states);
        let mut reached = self.first & possible;
        for _ in 0..self.follow.len() {
            reached = members(reached).fold(reached, |all, at| all | self.follow[at] & possible);
        }
        reached & self.last != 0
    }
}

struct PatternParser<'a> {
    rest: &'a str,
    labels: &'a [String],
    automaton: PatternAutomaton,
}

impl PatternParser<'_> {
    fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start();
        self.rest.chars().next()
    }

    fn eat(&mut self, operator: char) -> bool {
        let is_next = self.peek() == Some(operator);
        if is_next {
            self.rest = &self.rest[1..];
        }
        is_next
    }

    fn link(&mut self, from: StateSet, to: StateSet) {
        members(from).for_each(|state| self.automaton.follow[state] |= to);
    }

    fn alternatives(&mut self, depth: usize) -> Result<PatternPart, String> {
        let mut all = self.sequence(depth)?;
        while self.eat('|') {
            let next = self.sequence(depth)?;
            all.first |= next.first;
            all.last |= next.last;
            all.may_be_empty |= next.may_be_empty;
        }
        Ok(all)
    }

    fn sequence(&mut self, depth: usize) -> Result<PatternPart, String> {
        let mut all = self.repetition(depth)?;
        while !matches!(self.peek(), None | Some('|' | ')')) {
            let next = self.repetition(depth)?;
            self.link(all.last, next.first);
            all = PatternPart {
                first: all.first | if all.may_be_empty { next.first } else { 0 },
                last: next.last | if next.may_be_empty { all.last } else { 0 },
                may_be_empty: all.may_be_empty && next.may_be_empty,
            };
        }
        Ok(all)
    }

    fn repetition(&mut self, depth: usize) -> Result<PatternPart, String> {
        let mut part = self.atom(depth)?;
        while let Some(operator) = ['+', '*', '?'].into_iter().find(|&next| self.eat(next)) {
            if operator != '?' {
                self.link(part.last, part.first);
            }
            part.may_be_empty |= operator != '+';
        }
        Ok(part)
    }

    fn atom(&mut self, depth: usize) -> Result<PatternPart, String> {
        if self.eat('(') {
            if depth == DEEPEST_NESTING {
                return Err(format!("the pattern nests more than {DEEPEST_NESTING} deep"));
            }
            let inner = self.alternatives(depth + 1)?;
            return self.eat(')').then_some(inner).ok_or("the pattern lacks a `)`".into());
        }
        if self.automaton.follow.len() == MOST_STATES {
            return Err(format!("the pattern has more than {MOST_STATES} labels"));
        }
        let state = 1 << self.automaton.follow.len();
        if self.eat('^') {
            self.automaton.anchors |= state;
        } else {
            let LabelIndex(label) = self.label()?;
            self.automaton.entered_by[label] |= state;
        }
        self.automaton.follow.push(0);
        Ok(PatternPart { first: state, last: state, may_be_empty: false })
    }

    fn label(&mut self) -> Result<LabelIndex, String> {
        let end = self.rest.find(|c: char| c.is_whitespace() || OPERATORS.contains(&c));
        let (word, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        if word.is_empty() {
            return Err(match self.peek() {
                Some(operator) => format!("the pattern needs a label before `{operator}`"),
                None => "the pattern needs a label at its end".into(),
            });
        }
        self.rest = rest;
        self.labels.iter().position(|label| label == word).map(LabelIndex).ok_or_else(|| {
            format!(
                "the pattern has the unknown label `{word}`; the events are {}",
                self.labels.join(", ")
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(pattern: &str) -> Result<PatternAutomaton, String> {
        PatternAutomaton::parse(pattern, &["a".into(), "b".into()])
    }

    #[test]
    fn says_what_is_wrong() {
        for (pattern, complaint) in [
            (" ", "is empty"),
            ("ab", "unknown label `ab`"),
            ("(a b", "lacks a `)`"),
            ("a) b", "`)` with no `(`"),
            ("+a", "label before `+`"),
            ("a |", "at its end"),
            ("a* b?", "nothing has happened"),
            ("a ^ b", "before `^`"),
            (&"(".repeat(10_000), "nests"),
            (&"a ".repeat(200), "more than 128"),
        ] {
            let message = parse(pattern).expect_err(pattern);
            assert!(message.contains(complaint), "{pattern}: {message}");
        }
    }

    #[test]
    fn knows_which_labels_a_match_needs() {
        let without_a =
            |pattern| parse(pattern).is_ok_and(|it| it.can_match(|l| l != LabelIndex(0)));
        assert!(without_a("(^ | a) b") && without_a("a* b"));
        assert!(!without_a("b a b"));
    }
}
