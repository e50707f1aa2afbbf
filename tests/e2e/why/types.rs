//! A step shows a value only with the type that the program gave it.

use serde_json::Value;

use super::{Answer, Case};
use crate::harness::Scratch;

impl Answer<'_> {
    /// The step on a line has this name and value.
    #[track_caller]
    fn shows(&self, marker: &str, name: &str, value: &str) -> &Value {
        let index = self.index("chain", marker).unwrap_or_else(|| panic!("{:#}", self.json));
        let step = &self.json["chain"][index];
        assert_eq!([&step["name"], &step["value"]], [name, value], "{:#}", self.json);
        for step in self.json["chain"].as_array().unwrap().iter().filter(|it| it["kind"] == "write")
        {
            let value = step["value"].as_str();
            assert!(value.is_none() || step["name"].is_string(), "{step:#}");
            assert!(!value.is_some_and(|it| it.contains("\\x") || it.contains("<unr")), "{step:#}");
            assert_ne!(step["source"], "}");
        }
        step
    }
}

#[test]
fn a_result_is_shown_by_its_type_on_the_line_that_returns_it() {
    let case = Case::build("tests/e2e/why/results.rs", &[]);
    case.scratch
        .record("run.ttd", &["./program", "long"])
        .env_remove("RUST_BACKTRACE")
        .run()
        .expect_status(101);
    let answer = case.why(&["failure"]);
    assert_eq!(answer.shows("long", "$return", "false")["type"], "bool");
    answer.shows("none", "$return", "None");
    case.scratch.ttd(&["why", "run.ttd"]).run().success().expect_stdout("returned false (bool)");
}

#[test]
fn objects_are_shown_whole_and_by_the_nearest_name() {
    let case = Case::build("tests/e2e/why/objects.cc", &[]);
    case.scratch.record("run.ttd", &["./program", "Who"]).run().expect_status(139);
    case.why(&["failure"]).shows("insert", "account", "0x0");
    case.why(&["failure", "most"]).shows("limit", "$return", "4000000003");
    case.why(&["failure", "cost"]).shows("rate", "$return", "0.25");
    case.why(&["failure", "length"]).shows("title", "$return", "\"Dr Who\"");

    case.scratch.record("run.ttd", &["./program", "Who", "else"]).run().expect_status(134);
    case.why(&["failure"]).shows("rate", "$return", "0.375");
}

#[test]
fn a_write_to_a_buffers_length_is_not_shown_as_its_bytes() {
    let case = Case::build("tests/e2e/why/length.rs", &[]);
    case.scratch.record("run.ttd", &["./program"]).run().expect_status(101);
    let answer = case.why(&["failure", "length"]);
    let step = &answer.json["chain"][answer.index("chain", "cut").unwrap()];
    assert_eq!(step["name"], "bytes", "{step:#}");
    assert!(step["value"].as_str().unwrap().ends_with("[7, 7]"), "{step:#}");
}

#[test]
fn a_write_is_not_named_after_a_variable_that_was_dropped() {
    let scratch = Scratch::new();
    let text = "fn filled(digit: u64) -> u64 {
            vec![digit; 3][1]
        }
        fn main() {
            let gone = vec![1_u64, 2, 3];
            drop(gone);
            let mut kept = Vec::with_capacity(3);
            kept.push(filled(7));
            let last = kept[0];
            std::process::exit(last as i32);
        }";
    scratch.write("reuse.rs", text);
    scratch.compile("reuse.rs", &[]);
    scratch.record("run.ttd", &["./reuse"]).run().expect_status(7);
    let answer = scratch.ttd(&["why", "run.ttd", "reuse.rs:10#1", "last"]).run().success().stdout;
    assert!(answer.contains("set kept[0] = 7") && !answer.contains("gone["), "{answer}");
}
