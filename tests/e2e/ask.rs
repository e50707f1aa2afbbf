//! `ttd ask`.

use serde_json::{Value, json};

use crate::diff::{build_sample, record};
use crate::harness::Scratch;

const GRADES: &str = "./grades 70 40 90 55 62";

fn grades() -> Scratch {
    let (scratch, source) = build_sample("grades.c");
    record(&scratch, "run.ttd", GRADES);
    scratch.compile(source, &["-DMENDED"]);
    record(&scratch, "right.ttd", GRADES);
    scratch
}

fn ask(scratch: &Scratch, answers: &str, status: i32) -> Value {
    scratch.ttd(&["ask", "--json", "run.ttd"]).stdin(answers).run().expect_status(status).json()
}

#[test]
fn a_question_shows_what_the_call_changed_and_printed() {
    let scratch = grades();
    let report = ask(&scratch, &"?\n".repeat(99), 1);
    let of = |name: &str| {
        report["questions"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["function"] == name)
            .cloned()
            .collect::<Vec<_>>()
    };
    let changed = |name, before, after| json!({"name": name, "before": before, "after": after});
    assert_eq!(
        of("sort")[0]["changed"],
        json!([
            changed("swaps", "0", "5"),
            changed("*marks", "70", "40"),
            changed("marks[1]", "40", "55"),
            changed("marks[2]", "90", "70"),
            changed("marks[3]", "55", "90")
        ])
    );
    // Both lines were still in printf's buffer.
    let mut printed = Vec::from_iter(of("report").iter().map(|it| it["printed"].to_string()));
    printed.sort();
    assert_eq!(printed, [r#""best 62\n""#, r#""median 70\n""#]);
    assert_eq!(report["blamed"], Value::Null);
}

#[test]
fn the_users_answers_lead_to_a_call() {
    let scratch = grades();
    let report = ask(&scratch, &format!("what\r\nN\r\n{}", "y\n".repeat(99)), 0);
    assert_eq!(
        (&report["blamed"]["function"], &report["questions"][0]["answer"]),
        (&json!("sort"), &json!("wrong"))
    );
    ask(&scratch, &"y\n".repeat(99), 1);
    scratch.ttd(&["ask", "run.ttd"]).run().expect_status(2).expect_stderr("ended before an answer");
}

#[test]
fn a_reference_run_answers_by_itself() {
    let scratch = grades();
    let report = scratch
        .ttd(&["ask", "--json", "run.ttd", "--reference", "right.ttd"])
        .run()
        .success()
        .json();
    let last =
        report["questions"].as_array().unwrap().iter().rfind(|it| it["answer"] == "wrong").unwrap();
    assert_eq!(
        (&report["blamed"]["function"], &last["expected"]["result"]),
        (&json!("smallest"), &json!("4")),
        "{report:#}"
    );
    scratch.ttd(&["ask", "right.ttd", "--reference", "right.ttd"]).run().expect_status(1);
    record(&scratch, "other.ttd", "./grades 1 2");
    scratch
        .ttd(&["ask", "run.ttd", "--reference", "other.ttd"])
        .run()
        .expect_stderr("other arguments or input");
}

/// Each of the functions in turn gets the fault, in a program that then fails an assertion.
#[test]
fn whichever_function_is_faulty_is_blamed() {
    let text = "#include <assert.h>
        int square(int x) { return x * x + (FAULT == 1 && x == 3); }
        int half(int x) { return x / 2 + (FAULT == 2); }
        int sum(int n) { return n ? square(n) + sum(n - 1) + (FAULT == 3 && n == 2) : 0; }
        void scale(int *x) { *x *= 2 + (FAULT == 4); }
        int total(int n) { int x = sum(n); scale(&x); return half(x + (FAULT == 5) * 2); }
        int main(void) { assert(total(6) == 91); }";
    let scratch = Scratch::new();
    let source = scratch.write("a.c", text);
    for (fault, function) in (0..).zip(["", "square", "half", "sum", "scale", "total"]) {
        scratch.compile(&source, &[&format!("-DFAULT={fault}")]);
        record(&scratch, &format!("{fault}.ttd"), "./a");
        let report = scratch
            .ttd(&["ask", "--json", &format!("{fault}.ttd"), "--reference", "0.ttd"])
            .run()
            .json();
        assert_eq!(
            report["blamed"]["function"].as_str().unwrap_or_default(),
            function,
            "{report:#}"
        );
        assert!(report["questions"].as_array().unwrap().len() <= 8, "{report:#}");
    }
}
