//! `ttd why`. The programs are built with and without optimisation, and must give the same answers.

mod failures;
mod skipped;
mod types;
mod values;

use std::path::PathBuf;

use serde_json::Value;
use ttd_analysis::dataflow::slice;
use ttd_replayer::session::SessionOptions;

use crate::harness::{Scratch, TTD, marker_line};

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

fn recorded(name: &str, text: &str, arguments: &[&str]) -> Case {
    let scratch = Scratch::new();
    let source = scratch.write(name, text);
    scratch.compile_as("program", &source, &[]);
    scratch.record("run.ttd", &[&["./program"], arguments].concat()).run().success();
    Case { scratch, source }
}

#[test]
fn a_realloc_that_only_moved_a_byte_did_not_set_it() {
    let text = "#include <stdlib.h>
        int main(int argc, char **argv) {
            char *text = calloc(24, 1), *wall = malloc(24);
            text[3] = argc + 64; // @set
            text = realloc(text, 4000); // @moved
            return text[3] == !wall;
        }";
    let case = recorded("moved.c", text, &[]);
    case.why(&["moved.c:6#1", "text[3]"]).begins("set", "65 'A'").lacks("chain", &["moved"]);
}

#[test]
fn a_rust_programs_name_is_listed_as_an_input_only_in_full() {
    let text = "fn main() {
        let number: u32 = std::env::args().nth(1).unwrap().parse().unwrap();
        println!(\"{number}\");
    }";
    let case = recorded("named.rs", text, &["21"]);
    let why = || case.scratch.ttd(&["why", "run.ttd", "named.rs:3#1", "number"]);
    let brief = why().run().success().expect_stdout("argument 1");
    assert!(!brief.stdout.contains("argument 0"), "{brief}");
    why().arg("--full").run().success().expect_stdout("argument 0");
}

#[test]
fn of_two_files_with_one_name_a_line_means_the_one_with_code_there() {
    let scratch = Scratch::new();
    scratch.write("a/core.c", "int one(void) { return 1; }\n");
    scratch.write("b/core.c", "int two(int n) {\n\n return n - 1; }\n");
    let main =
        "#include \"a/core.c\"\n#include \"b/core.c\"\nint main(void) { return two(one()); }";
    scratch.compile_as("program", scratch.write("main.c", main), &[]);
    scratch.record("run.ttd", &["./program"]).run().success();
    let why = |when| scratch.ttd(&["why", "run.ttd", when, "n"]).run();
    why("core.c:3#1").success().expect_stdout("Why n is 1");
    why("core.c:1#1").expect_status(2).expect_stderr("give more of the path");
}

#[test]
fn progress_only_rises_while_a_value_is_followed_back() {
    let text = "int main(void) {
        unsigned sum = 1;
        for (int i = 0; i < 2500000; i++) sum = sum * 3 + i;
        return sum == 7;
    }";
    let case = recorded("long.c", text, &[]);
    let opened = ttd_debugger::Library::new(Default::default()).open(&case.scratch.path("run.ttd"));
    let options = SessionOptions { memory: None, executable: Some(TTD.into()) };
    let mut session =
        ttd_debugger::open_session(opened.unwrap().first_failing(), None, None, &options).unwrap();
    session.visit(&"long.c:4#1".parse().unwrap(), None).unwrap();
    let (sender, reports) = std::sync::mpsc::channel();
    session.on_progress(Some(Box::new(move |progress| {
        sender.send(progress.done).unwrap();
        std::ops::ControlFlow::Continue(())
    })));
    slice::why(&mut session, &slice::SliceQuestion::Expression("sum".into()), Default::default())
        .unwrap();
    let done = Vec::from_iter(reports.try_iter());
    assert!(done.is_sorted() && done.first() < done.last(), "{done:?}");
}
