//! `why`, `diff` and `test` lead with a heap error that the failure depends on.

use serde_json::Value;

use crate::harness::{Scratch, marker_line};

const ALLOCATOR_ABORTS: &str = "#include <stdlib.h>
    #include <string.h>
    int main(int argc, char **argv) {
        char *name = malloc(24);
        memset(name, 'x', argc > 1 ? 24 : 40); // @cause
        return malloc(5000) == 0;
    }";

/// Its first error is harmless.
const WILD_POINTER: &str = "#include <stdlib.h>
    #include <string.h>
    int main(int argc, char **argv) {
        int *spare = malloc(4), total = 0;
        volatile int unused = spare[1]; // @harmless
        char *name = malloc(24);
        int **slot = malloc(8);
        *slot = &total;
        memset(name, 'x', argc > 1 ? 24 : 40); // @cause
        return **slot;
    }";

/// Each finding's line, and whether the failure depends on it.
fn lines(findings: &Value) -> Vec<(u32, bool)> {
    let line = |it: &Value| {
        (it["events"][0]["line"].as_u64().unwrap() as u32, it["leads_to_failure"] == true)
    };
    findings.as_array().unwrap().iter().map(line).collect()
}

#[test]
fn each_command_leads_with_the_overflow_behind_a_crash() {
    for program in [ALLOCATOR_ABORTS, WILD_POINTER] {
        let scratch = Scratch::new();
        let source = scratch.write("names.c", program);
        let cause = marker_line(&source, "cause");
        let mut expected = vec![(cause, true)];
        expected
            .extend((program == WILD_POINTER).then(|| (marker_line(&source, "harmless"), false)));
        scratch.command("gcc").args(["-g", "-w", "-o", "names", "names.c"]).run().success();
        scratch.record("bad.ttd", &["./names"]).run();
        scratch.record("good.ttd", &["./names", "short"]).run().success();

        for words in [&["why", "bad.ttd"][..], &["diff", "bad.ttd", "good.ttd"]] {
            let json = scratch.ttd(&[words, &["--json"]].concat()).run().json();
            assert_eq!(lines(&json["findings"]), expected, "{words:?}");
            let text = scratch.ttd(words).run().stdout;
            let top = Vec::from_iter(text.lines().take(8)).join("\n");
            assert!(
                top.contains("overflow: memset writes 40 bytes")
                    && top.contains(&format!("names.c:{cause}")),
                "{text}"
            );
        }
        let report =
            scratch.ttd(&["test", "--json", "--sarif", "out.sarif", "--", "./names"]).run().json();
        assert_eq!(lines(&report["failures"][0]["findings"]), expected);
        assert!(scratch.read("out.sarif").contains("overflow behind the failure"));
        let markdown = scratch.ttd(&["diff", "--markdown", "bad.ttd", "good.ttd"]).run().stdout;
        assert!(markdown.contains("**overflow:** `memset writes 40 bytes"), "{markdown}");
    }
}

#[test]
fn a_stray_read_is_not_blamed_for_a_crash_in_a_library() {
    let scratch = Scratch::new();
    let program = "#include <stdlib.h>
        #include <string.h>
        int main(void) {
            volatile int unused = ((int *)malloc(4))[1]; // @harmless
            return strlen(getenv(\"NO_SUCH_VARIABLE\"));
        }";
    let harmless = marker_line(scratch.write("null.c", program), "harmless");
    scratch.command("gcc").args(["-g", "-w", "-o", "null", "null.c"]).run().success();
    scratch.record("run.ttd", &["./null"]).run();
    let answer = scratch.ttd(&["why", "run.ttd", "--json"]).run().json();
    assert_eq!(lines(&answer["findings"]), [(harmless, false)]);
}
