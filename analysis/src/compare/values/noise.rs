//! Tells a difference that chance made from one that the user did.
//!
//! Replay is exact, so every difference comes from some input. While the code, the arguments, the
//! environment and the data read are the same in both runs, any difference must be noise. After
//! that it is noise if it can be traced to a draw: it is the number drawn, its statement drew one,
//! or its statement names a variable that is noise already.

use std::fmt;
use std::ops::Range;

use rustc_hash::FxHashMap;
use ttd_trace_format::Position;

use super::inputs::{RunInputs, variable_name};
use crate::Error;
use crate::code::source_line::Mention;
use crate::compare::comparison::Comparison;
use crate::runs::parallel;
use crate::runs::side::Side;

/// The C library's generators, whose state no variable shows.
const GENERATORS: &[&str] = &["rand", "random", "drand48", "lrand48", "mrand48"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Noise {
    Clock,
    /// Of a process or a thread.
    Id,
    Random,
    Schedule,
}

impl Noise {
    /// A word for scripts.
    pub fn kind(self) -> &'static str {
        ["clock", "id", "random", "schedule"][self as usize]
    }
}

impl fmt::Display for Noise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = ["the clock", "a process or thread id", "random bytes", "the order of threads"];
        f.pad(names[*self as usize])
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueRelevance {
    Real,
    Noise(Noise),
    /// An address, junk, or the program's own name: not worth a word.
    Nothing,
}

/// A difference, as far as it matters here.
pub struct NoiseEvidence<'a> {
    /// When the statement ran.
    pub during: [Range<Position>; 2],
    pub mentions: &'a [Mention],
    /// Pairs of numbers, one from each run, of which it is made.
    pub numbers: Vec<[u64; 2]>,
    pub texts: [&'a str; 2],
}

pub struct ValueClassifier {
    inputs: [RunInputs; 2],
    /// The runs were given different things from the start.
    differ_at_once: bool,
    /// When each first read something that the other never did.
    first_news: [Option<Position>; 2],
    /// With either of these, a race between threads is no mere noise.
    endings_differ: bool,
    pub outputs_differ: bool,
    names: FxHashMap<String, Noise>,
    texts: FxHashMap<[String; 2], Noise>,
}

impl ValueClassifier {
    pub fn new(comparison: &Comparison) -> Result<Self, Error> {
        let inputs = parallel::both(|side| RunInputs::of(comparison.subject(side)))?;
        let is_looked_up = |name: &[u8]| comparison.pairing.program(Side::Failing).mentions(name);
        let [ours, theirs] = &inputs;
        let settings = ours.environment.symmetric_difference(&theirs.environment);
        let differ_at_once = comparison.failing.call.is_some()
            || comparison.two_tests.is_some()
            || ours.files != theirs.files
            || ours.arguments != theirs.arguments
            || settings.filter_map(|entry| variable_name(entry)).any(is_looked_up);
        let first_news = [(ours, theirs), (theirs, ours)].map(|(one, other)| {
            let news = one.data.iter().filter(|(data, _)| !other.data.contains_key(data));
            let unknown = one.overflow.filter(|_| one.data_sum != other.data_sum);
            news.map(|(_, at)| *at).chain(unknown).min()
        });
        let endings_differ = comparison.failing.ending != comparison.passing.ending;
        let (names, texts, outputs_differ) = Default::default();
        Ok(Self {
            inputs,
            differ_at_once,
            first_news,
            endings_differ,
            outputs_differ,
            names,
            texts,
        })
    }

    pub fn judge(&self, evidence: &NoiseEvidence<'_>) -> ValueRelevance {
        let [ours, theirs] = [0, 1].map(|side| self.without_own_paths(side, evidence.texts[side]));
        if ours == theirs {
            return ValueRelevance::Nothing;
        }
        if let Some(noise) = self.trace(evidence) {
            return ValueRelevance::Noise(noise);
        }
        let has_news =
            |side: usize| self.first_news[side].is_some_and(|at| at < evidence.during[side].end);
        if self.differ_at_once || has_news(0) || has_news(1) {
            return ValueRelevance::Real;
        }
        match self.last_draw(evidence.during[0].end) {
            _ if self.inputs[0].has_threads && self.endings_differ => ValueRelevance::Real,
            Some((_, noise)) => ValueRelevance::Noise(noise),
            None if !self.inputs[0].has_threads => ValueRelevance::Nothing,
            None if self.outputs_differ => ValueRelevance::Real,
            None => ValueRelevance::Noise(Noise::Schedule),
        }
    }

    /// So that what is made from it is noise too.
    pub fn taint(&mut self, name: &str, texts: &[String; 2], noise: Noise) {
        self.names.insert(name.to_owned(), noise);
        self.texts.insert(texts.clone(), noise);
    }

    fn trace(&self, evidence: &NoiseEvidence<'_>) -> Option<Noise> {
        let known = |texts: [String; 2]| self.texts.get(&texts).copied();
        let drawn = |numbers: &[u64; 2]| {
            let [ours, theirs] =
                [0, 1].map(|it| self.inputs[it].lucky_numbers.get(&numbers[it]).copied());
            ours.filter(|_| theirs.is_some() && numbers[0] != numbers[1])
        };
        let during = &evidence.during[0];
        let last_draw = self.last_draw(during.end);
        let named = |mention: &Mention| match GENERATORS.contains(&mention.name()) {
            true => last_draw.map(|(_, noise)| noise),
            false => self.names.get(mention.name()).copied(),
        };
        let mut numbers = evidence.numbers.iter();
        let by_number =
            numbers.find_map(|it| drawn(it).or_else(|| known(it.map(|it| it.to_string()))));
        by_number
            .or_else(|| known(evidence.texts.map(str::to_owned)))
            .or_else(|| evidence.mentions.iter().find_map(named))
            .or(last_draw.filter(|(at, _)| during.contains(at)).map(|(_, noise)| noise))
    }

    fn last_draw(&self, before: Position) -> Option<(Position, Noise)> {
        let draws = &self.inputs[0].draws;
        draws[..draws.partition_point(|(at, _)| *at < before)].last().copied()
    }

    fn without_own_paths(&self, side: usize, text: &str) -> String {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let mut text = text.to_owned();
        for path in &self.inputs[side].own_paths {
            let starts = text.match_indices(path.as_str()).map(|(at, _)| at);
            let is_whole = |&at: &usize| {
                !text[..at].ends_with(is_word) && !text[at + path.len()..].starts_with(is_word)
            };
            for at in Vec::from_iter(starts.filter(is_whole)).into_iter().rev() {
                text.replace_range(at..at + path.len(), "\0");
            }
        }
        text
    }
}
