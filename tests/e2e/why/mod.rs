//! `ttd why`. The programs are built with and without optimisation, and must give the same answers.

mod failures;
mod types;
mod values;

use std::path::PathBuf;

use serde_json::Value;

use crate::harness::{Scratch, marker_line};

/// A recorded program, whose source has marker comments.
struct Case {
    scratch: Scratch,
    source: PathBuf,
}

impl Case {
    fn build(path: &str, flags: &[&str]) -> Self {
        let scratch = Scratch::new();
        let source = scratch.copy_in(path);
        scratch.compile_as("program", &source, flags);
        Self { scratch, source }
    }

    /// `ttd why --json run.ttd WORDS`.
    #[track_caller]
    fn why(&self, words: &[&str]) -> Answer<'_> {
        let outcome = self.scratch.ttd(&["why", "--json", "run.ttd"]).args(words).run().success();
        Answer { case: self, json: outcome.json() }
    }
}

struct Answer<'a> {
    case: &'a Case,
    json: Value,
}

impl Answer<'_> {
    fn index(&self, list: &str, marker: &str) -> Option<usize> {
        let line = marker_line(&self.case.source, marker);
        let is_marked = |entry: &Value| {
            entry["line"] == line && entry["file"].as_str() == self.case.source.to_str()
        };
        self.json[list].as_array().unwrap().iter().position(is_marked)
    }

    #[track_caller]
    fn begins(&self, marker: &str, value: &str) -> &Self {
        assert_eq!(self.index("chain", marker), Some(0), "@{marker} in {:#}", self.json);
        assert_eq!(self.json["chain"][0]["value"], value, "{:#}", self.json);
        self
    }

    /// The chain has these lines, in this order.
    #[track_caller]
    fn passes(&self, markers: &[&str]) -> &Self {
        let found: Option<Vec<_>> = markers.iter().map(|one| self.index("chain", one)).collect();
        assert!(found.is_some_and(|found| found.is_sorted()), "{markers:?} in {:#}", self.json);
        self
    }

    #[track_caller]
    fn lacks(&self, list: &str, markers: &[&str]) -> &Self {
        let found = markers.iter().find(|marker| self.index(list, marker).is_some());
        assert_eq!(found, None, "in the {list} of {:#}", self.json);
        self
    }

    /// All the input that matters `by` value, address or control, as `SOURCE OFFSET+LENGTH`.
    #[track_caller]
    fn takes(&self, by: &str, expected: &[&str]) -> &Self {
        let inputs = self.json["inputs"].as_array().unwrap().iter().filter(|one| one["by"] == by);
        let spell = |one: &Value| {
            format!("{} {}+{}", one["source"].as_str().unwrap(), one["offset"], one["length"])
        };
        let mut found: Vec<String> = inputs.map(spell).collect();
        found.sort();
        assert_eq!(found, expected, "by {by} in {:#}", self.json);
        self
    }

    fn sources(&self) -> Vec<&str> {
        let inputs = self.json["inputs"].as_array().unwrap().iter();
        let mut sources: Vec<_> = inputs.map(|input| input["source"].as_str().unwrap()).collect();
        sources.dedup();
        sources
    }
}
