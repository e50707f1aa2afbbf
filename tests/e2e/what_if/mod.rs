//! `ttd try`.

mod changes;
mod outside_world;

use serde_json::Value;

use crate::harness::{Invocation, Scratch, marker_line};

/// A program of this folder, built as `program`. Its run is `run.ttd`.
struct Subject {
    scratch: Scratch,
    source: &'static str,
}

impl Subject {
    fn build(source: &'static str, flags: &[&str]) -> Self {
        let scratch = Scratch::new();
        scratch.copy_in(&format!("tests/e2e/what_if/{source}"));
        scratch.compile_as("program", source, flags);
        Self { scratch, source }
    }

    fn recorded(source: &'static str, flags: &[&str]) -> Self {
        let subject = Self::build(source, flags);
        subject.scratch.record("run.ttd", &["./program"]).run();
        subject
    }

    /// In `when`, `@marker` stands for that line.
    fn moment(&self, when: &str) -> String {
        match when.strip_prefix('@').and_then(|rest| rest.split_once('#')) {
            Some((marker, count)) => {
                let line = marker_line(self.scratch.path(self.source), marker);
                format!("{}:{line}#{count}", self.source)
            }
            None => when.into(),
        }
    }

    fn command(&self, when: &str, words: &[&str]) -> Invocation {
        self.scratch.ttd(&["try", "run.ttd", &self.moment(when)]).args(words)
    }

    #[track_caller]
    fn tried(&self, when: &str, words: &[&str]) -> Value {
        self.command(when, words).arg("--json").run().success().json()
    }

    /// Of a changed run that exits.
    #[track_caller]
    fn output(&self, when: &str, words: &[&str]) -> String {
        let tried = self.tried(when, words);
        assert_eq!(tried["ending"], "exited", "{tried}");
        tried["stdout"].as_str().unwrap().into()
    }

    #[track_caller]
    fn expect_refusal(&self, when: &str, words: &[&str], message: &str) {
        let said = self.command(when, words).run().expect_status(2).stderr;
        assert!(said.contains(message), "{words:?}: {said}");
    }
}
