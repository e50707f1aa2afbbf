//! In a test binary, `failure` is the first failed assertion, `why` follows its actual value, and the
//! suspects are in the code under test. The frameworks are the real ones, and compile slowly, so each
//! test builds one binary and asks it everything.

mod catch2_and_doctest;
mod go_testing;
mod googletest;
mod libtest;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::{Scratch, marker_line};

/// A test binary named `suite`, with its sources.
struct Suite {
    scratch: Scratch,
    /// The file of the tests, and that of the code under test.
    tests: PathBuf,
    code: PathBuf,
    /// The argument that runs only the tests whose names begin with a text.
    filter: fn(&str) -> String,
}

impl Suite {
    fn new(tests: &str, code: &str, filter: fn(&str) -> String) -> Self {
        let scratch = Scratch::new();
        let copy = |name: &str| scratch.copy_in(&format!("tests/e2e/fixtures/assertions/{name}"));
        let (tests, code) = (copy(tests), copy(code));
        Self { scratch, tests, code, filter }
    }

    fn in_cpp(tests: &str, flags: &[&str], filter: fn(&str) -> String) -> Self {
        let suite = Self::new(tests, "shop.cc", filter);
        suite.scratch.copy_in("tests/e2e/fixtures/assertions/shop.h");
        suite.scratch.compile_as("suite", &suite.tests, &[&["shop.cc"], flags].concat());
        suite
    }

    fn record(&self, trace: &str, tests: &str) {
        let recorded = self.scratch.record(trace, &["./suite", &(self.filter)(tests)]);
        recorded.env_remove("RUST_BACKTRACE").run();
    }

    /// Records the tests as `run.ttd`, and checks the line, the kind and the words of its failure.
    #[track_caller]
    fn expect_failure(&self, tests: &str, kind: &str, marker: &str, words: &[&str]) {
        self.record("run.ttd", tests);
        let shown = self.scratch.ttd(&["show", "run.ttd", "--json"]).run().success().json();
        let file = if kind == "assertion" { &self.tests } else { &self.code };
        assert_eq!(shown["failure"]["kind"], kind, "{tests}: {shown:#}");
        assert_eq!(shown["file"].as_str(), file.to_str(), "{tests}: {shown:#}");
        assert_eq!(shown["line"], marker_line(file, marker), "{tests}: {shown:#}");
        let text = shown["failure"]["text"].as_str().unwrap();
        let message = shown["failure"]["message"].as_str().unwrap_or(text);
        assert!(!text.contains('\n'), "{text}");
        for word in words {
            assert!(text.contains(word) && message.contains(word), "{word}: {shown:#}");
        }
    }

    #[track_caller]
    fn expect_no_failure(&self, tests: &str) {
        self.record("run.ttd", tests);
        assert_eq!(self.scratch.run_info("run.ttd")["verdict"], "pass");
        self.scratch.ttd(&["show", "run.ttd", "failure"]).run().expect_status(2);
    }

    fn why(&self) -> Value {
        self.scratch.ttd(&["why", "run.ttd", "--json"]).run().success().json()
    }

    fn is_at(&self, place: &Value, marker: &str) -> bool {
        place["file"].as_str() == self.code.to_str()
            && place["line"] == marker_line(&self.code, marker)
    }

    /// For `run.ttd`: what `why` follows, the line that made it, and lines that made other parts.
    #[track_caller]
    fn expect_origin(&self, [subject, value]: [&str; 2], marker: &str, others: &[&str]) {
        let why = self.why();
        assert_eq!([&why["subject"], &why["value"]], [subject, value], "{why:#}");
        let mut chain = why["chain"].as_array().unwrap().iter();
        assert!(chain.any(|step| self.is_at(step, marker)), "{why:#}");
        let slice = why["slice"].as_array().unwrap();
        for line in slice.iter().filter(|line| line["by"] == "value") {
            assert!(others.iter().all(|other| !self.is_at(line, other)), "{why:#}");
        }
    }

    /// For an assertion whose operands are not known.
    #[track_caller]
    fn expect_in_slice(&self, marker: &str) {
        let why = self.why();
        assert!(
            why["slice"].as_array().unwrap().iter().any(|it| self.is_at(it, marker)),
            "{why:#}"
        );
    }

    /// The fault in `price` is first, with its fix, and no line of a test or a framework is listed.
    #[track_caller]
    fn expect_price_first(&self, failing: &str, passing: &[&str]) -> Value {
        let tests = [&[failing], passing].concat();
        let traces = Vec::from_iter((0..tests.len()).map(|index| format!("{index}.ttd")));
        traces.iter().zip(tests).for_each(|(trace, test)| self.record(trace, test));
        let report =
            self.scratch.ttd(&["diff", "--json"]).args(&traces).run().expect_status(1).json();
        let suspects = report["suspects"].as_array().unwrap();
        assert!(self.is_at(&suspects[0], "price"), "{suspects:#?}");
        assert!(suspects[0].to_string().contains("the run passes, and"), "{suspects:#?}");
        let stem = |path: &Path| path.with_extension("");
        let is_in_code =
            |it: &Value| stem(it["file"].as_str().unwrap().as_ref()) == stem(&self.code);
        assert!(suspects.iter().all(is_in_code), "{suspects:#?}");
        assert_eq!(report["failure"]["file"].as_str(), self.tests.to_str());
        report
    }
}
