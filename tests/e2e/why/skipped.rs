//! Branches that passed over a write.

use crate::harness::{Scratch, marker_line};

fn lines_that_skipped(
    name: &str,
    text: &str,
    moment: &str,
    expression: &str,
) -> (Scratch, Vec<u64>) {
    let scratch = Scratch::new();
    scratch.compile_as("program", scratch.write(name, text), &[]);
    scratch.record("run.ttd", &["./program"]).run().success();
    let moment = format!("{name}:{}#1", marker_line(scratch.path(name), moment));
    let report =
        scratch.ttd(&["why", "--json", "run.ttd", &moment, expression]).run().success().json();
    let is_branch = |it: &&serde_json::Value| it["by"] == "skipped" && it["kind"] == "branch";
    let mut lines = Vec::from_iter(
        report["conditions"]
            .as_array()
            .unwrap()
            .iter()
            .filter(is_branch)
            .filter_map(|it| it["line"].as_u64()),
    );
    assert!(lines.iter().all(|line| {
        report["slice"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["line"] == *line && it["by"] == "skipped")
    }));
    lines.sort();
    (scratch, lines)
}

#[test]
fn in_c_of_a_local_and_of_a_global() {
    let text = "int fee, other;
        void charge(void) { fee = 5; }
        int main(int argc, char **argv) {
            int kg = 9;
            if (argc > 4) kg = 0;
            kg = argc * 2;
            if (argc > 1) // @local
                kg++;
            if (argc > 2)
                other = 1;
            if (argc > 3) // @global
                charge();
            int price = kg + fee;
            return price == 0; // @end
        }";
    let (scratch, lines) = lines_that_skipped("a.c", text, "end", "price");
    assert_eq!(
        lines,
        ["local", "global"].map(|it| u64::from(marker_line(scratch.path("a.c"), it)))
    );
    scratch.ttd(&["why", "run.ttd", "a.c:14#1", "price"]).run().expect_stdout("(skipped a write)");
}

#[test]
fn in_rust() {
    let text = "fn main() {
        let (count, mut kg) = (std::env::args().count(), 2);
        if count > 1 { // @skips
            kg = 3;
        }
        std::hint::black_box(&kg); // @end
    }";
    let (scratch, lines) = lines_that_skipped("a.rs", text, "end", "kg");
    assert_eq!(lines, [u64::from(marker_line(scratch.path("a.rs"), "skips"))]);
}

#[test]
fn a_number_that_is_printed_is_a_value() {
    let scratch = Scratch::new();
    let text = "#include <stdio.h>\nint main(int argc, char **argv) {\nint kg = argc + 1;\nif (argc > 1)\nkg++;\nprintf(\"%d\\n\", kg);\n}";
    scratch.compile(scratch.write("a.c", text), &[]);
    scratch.record("run.ttd", &["./a"]).run().success();
    let report =
        scratch.ttd(&["why", "--json", "run.ttd", "--output", "stdout:0"]).run().success().json();
    let reason = |line| {
        &report["slice"].as_array().unwrap().iter().find(|it| it["line"] == line).unwrap()["by"]
    };
    assert_eq!([reason(3), reason(4)], ["value", "skipped"]);
}
