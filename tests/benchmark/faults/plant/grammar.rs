//! Generates inputs from a program's `inputs.grammar`.
//!
//! `== NAME` starts a rule, and each line after it is an alternative. The first rule is the input.
//! In an alternative, `«NAME»` is a rule, `«NAME*2..5»` is a rule that many times, `«3..9»` is a
//! number, `«a¦b»` is one of those texts, and `¶` is a line break. A space at the end of a line counts.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use fastrand::Rng;

/// Below this many rules, only first alternatives are taken. They must not recurse.
const FREE_DEPTH: usize = 7;

pub struct Grammar<'a> {
    start: &'a str,
    rules: BTreeMap<&'a str, Vec<&'a str>>,
}

impl<'a> Grammar<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let mut rules = Vec::new();
        for line in text.lines().filter(|line| !line.is_empty()) {
            match line.strip_prefix("== ") {
                Some(name) => rules.push((name, Vec::new())),
                None => {
                    rules.last_mut().context("the grammar must start with a rule")?.1.push(line)
                }
            }
        }
        let start = rules.first().context("the grammar is empty")?.0;
        Ok(Self { start, rules: rules.into_iter().collect() })
    }

    pub fn generate(&self, rng: &mut Rng) -> Result<String> {
        Ok(self.expand(self.start, 0, rng)?.replace('¶', "\n"))
    }

    fn expand(&self, rule: &str, depth: usize, rng: &mut Rng) -> Result<String> {
        let alternatives =
            self.rules.get(rule).filter(|it| !it.is_empty() && depth < 4 * FREE_DEPTH);
        let alternatives =
            alternatives.with_context(|| format!("«{rule}» is undefined or endless"))?;
        let mut rest =
            alternatives[if depth < FREE_DEPTH { rng.usize(..alternatives.len()) } else { 0 }];
        let mut text = String::new();
        while let Some((literal, tail)) = rest.split_once('«') {
            let (part, tail) = tail.split_once('»').with_context(|| format!("{rule} lacks a »"))?;
            text += literal;
            if part.contains('¦') {
                text += rng.choice(Vec::from_iter(part.split('¦'))).unwrap_or_default();
            } else if let Some(number) = number_in(part, rng) {
                text += &number.to_string();
            } else {
                let (name, times) = part.split_once('*').unwrap_or((part, "1..1"));
                for _ in
                    0..number_in(times, rng).with_context(|| format!("«{part}» has no range"))?
                {
                    text += &self.expand(name, depth + 1, rng)?;
                }
            }
            rest = tail;
        }
        Ok(text + rest)
    }
}

fn number_in(range: &str, rng: &mut Rng) -> Option<i64> {
    let (low, high) = range.split_once("..")?;
    let range = low.parse::<i64>().ok()?..=high.parse().ok()?;
    (!range.is_empty()).then(|| rng.i64(range))
}
