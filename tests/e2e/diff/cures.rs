//! The changes that mend a failing run: which count, how they are worded, and what they explain.

use serde_json::Value;

use super::ranking::{rank, suspect};
use super::{build, diff};
use crate::harness::{Scratch, marker_line};

/// Records `./a` with each line of arguments, where the right output of each follows `=>`.
fn record_with_outputs(scratch: &Scratch, cases: &[(&str, &str)]) {
    let lines = cases.iter().enumerate().map(|(index, (arguments, output))| {
        scratch.write(&format!("{index}.out"), format!("{output}\n"));
        format!("{arguments} => {index}.out\n")
    });
    scratch.write("list", String::from_iter(lines));
    scratch.ttd(&["record", "--each", "list", "-o", "runs.ttd", "--", "./a"]).run().success();
}

fn fixes(report: &Value) -> Vec<(u64, &str)> {
    let suspects = report["suspects"].as_array().unwrap().iter();
    suspects.filter_map(|it| Some((it["line"].as_u64()?, it["fix"].as_str()?))).collect()
}

/// Every run executes every line but one, and exits with 0.
const DISCOUNT: &str = r#"
#include <stdio.h>
#include <stdlib.h>
static int rate(int count, int least) {
    int percent = 100;
    if (count > least) // @fault
        percent = 80;
    return percent;
}
int main(int argc, char **argv) {
    int count = atoi(argv[1]), least = atoi(argv[2]);
    int percent = rate(count, least);
    int price = count * 7 * percent; // @price
    printf("%d items: ", count);
    printf("%d\n", price); // @print
}
"#;

const ORDERS: [(&str, &str); 6] = [
    ("10 10", "10 items: 5600"),
    ("9 10", "9 items: 6300"),
    ("11 10", "11 items: 6160"),
    ("3 4", "3 items: 2100"),
    ("40 20", "40 items: 22400"),
    ("10 30", "10 items: 7000"),
];

#[test]
fn a_cure_that_every_passing_run_survives_is_first_with_its_fix_and_chain() {
    for flags in [&[][..], &["-no-pie", "-fno-pie"]] {
        let (scratch, source) = build("a.c", DISCOUNT, flags);
        record_with_outputs(&scratch, &ORDERS);
        let report = diff(&scratch, &["runs.ttd"]);
        let fix = "the run passes, and all 5 others still do, if `>` here is `>=`";
        assert_eq!(fixes(&report)[0], (marker_line(&source, "fault").into(), fix), "{report:#}");
        assert_eq!(suspect(&report, &source, "fault").0, 1, "{report:#}");
        // Passing `least - 1` at the call mends it just as well, so the confidence is not high.
        assert_eq!(report["confidence"], "medium");

        let chain = report["chain"].as_array().unwrap().iter();
        let values = chain
            .map(|it| [&it["failing_value"], &it["mended_value"]].map(|it| it.as_str().unwrap()));
        let steps = [
            ["went on to line 8", "went on to line 7"],
            ["100", "80"],
            ["7000", "5600"],
            ["\"10 items: 7000\"", "\"10 items: 5600\""],
        ];
        assert_eq!(Vec::from_iter(values), steps, "{report:#}");
        scratch
            .ttd(&["diff", "runs.ttd"])
            .run()
            .expect_stdout(fix)
            .expect_stdout("percent is 100, not 80");
    }
}

#[test]
fn a_fix_with_no_rival_has_high_confidence_if_several_runs_check_it() {
    let text = "#include <stdio.h>\n#include <string.h>\nint main(int argc, char **argv) {\n\
        const char *kind = \"word\";\nif (argv[1][0] > '0' && argv[1][0] <= '9')\nkind = \"number\";\n\
        puts(kind);\n}\n";
    let (scratch, _) = build("a.c", text, &[]);
    let cases = [("0", "number"), ("1", "number"), ("/", "word"), ("9", "number"), ("x", "word")];
    for (count, confidence) in [(5, "high"), (2, "medium")] {
        record_with_outputs(&scratch, &cases[..count]);
        let report = diff(&scratch, &["runs.ttd"]);
        assert_eq!(
            (fixes(&report)[0].0, &report["confidence"]),
            (5, &confidence.into()),
            "{report:#}"
        );
    }
}

#[test]
fn a_condition_that_lacks_a_term_comes_before_the_statement_that_it_lets_run() {
    let text = "#include <stdio.h>\n#include <stdlib.h>\nint main(int argc, char **argv) {\n\
        int total = atoi(argv[1]), is_member = atoi(argv[2]), postage = 0;\n\
        if (total < 50) // @condition\npostage = 1; // @statement\nprintf(\"%d\\n\", postage);\n}\n";
    let (scratch, source) = build("a.c", text, &[]);
    record_with_outputs(&scratch, &[("20 1", "0"), ("70 0", "0"), ("90 1", "0")]);
    let report = diff(&scratch, &["runs.ttd"]);
    let ranks = ["condition", "statement"].map(|it| suspect(&report, &source, it).0);
    assert_eq!(ranks, [1, 2], "{report:#}");

    // Leaving the statement out does not mend this run.
    record_with_outputs(&scratch, &[("20 1", "2"), ("70 0", "0"), ("90 1", "0")]);
    assert_eq!(suspect(&diff(&scratch, &["runs.ttd"]), &source, "statement").0, 1);
}

#[test]
fn a_test_framework_that_is_compiled_in_is_no_suspect() {
    let framework = "static int failures;\nstatic void same(int a, int b) {\nif (a != b)\nfailures++;\n}\n\
        #define TEST_EQUAL(a, b) same(a, b)\n";
    let text = "#include <stdlib.h>\n#include \"unity.h\"\nint boxes(int count) {\nreturn (count + 12) / 12;\n}\n\
        int main(int argc, char **argv) {\nTEST_EQUAL(atoi(argv[2]), boxes(atoi(argv[1])));\nreturn failures;\n}\n";
    let scratch = Scratch::new();
    scratch.write("unity.h", framework);
    scratch.write("a.c", text);
    scratch.compile("a.c", &[]);
    let report = rank(&scratch, &["./a"], "24 2\n23 2\n25 3\n7 1", &[]);
    assert_eq!(Vec::from_iter(fixes(&report).iter().map(|it| it.0)), [4], "{report:#}");
    assert_eq!(report["suspects"][0]["text"], "return (count + 12) / 12;", "{report:#}");
}

#[test]
fn a_change_that_breaks_a_passing_run_is_no_fix() {
    let (scratch, source) = build("a.c", DISCOUNT, &[]);
    record_with_outputs(&scratch, &ORDERS);
    let report = diff(&scratch, &["runs.ttd", "--suspects", "99"]);
    let start =
        report["suspects"].as_array().unwrap().iter().find(|it| it["text"] == "int percent = 100;");
    let start = start.unwrap();
    assert!(
        start["fix"].is_null() && !start["reasons"].to_string().contains("still do"),
        "{start:#}"
    );
    assert!(
        fixes(&report).iter().all(|it| it.0 != u64::from(marker_line(&source, "print"))),
        "{report:#}"
    );
    let reasons = report["suspects"].to_string();
    assert!(reasons.contains("but that breaks"), "{report:#}");
    assert!(!reasons.contains("and 5 of 5 passing runs"), "{report:#}");
}

#[test]
fn without_an_oracle_nothing_is_tried_and_the_report_says_how_to_give_one() {
    let (scratch, source) = build("a.c", &DISCOUNT.replace("// @print", "return count;"), &[]);
    for (index, (arguments, _)) in ORDERS.iter().enumerate() {
        super::record(&scratch, &format!("{index}.ttd"), &format!("./a {arguments}"));
    }
    // The runs exit with different statuses, and none of those is the failing run's right one.
    let traces = ["0.ttd", "1.ttd", "2.ttd", "3.ttd", "4.ttd", "5.ttd"];
    let report = diff(&scratch, &traces);
    assert_eq!((&report["what_if"]["runs"], &report["confidence"]), (&0.into(), &"low".into()));
    assert!(
        fixes(&report).is_empty()
            && report["advice"][0].as_str().unwrap().contains("--expect FILE")
    );
    scratch
        .ttd(&["diff"])
        .args(traces)
        .run()
        .expect_stdout("None is a good one")
        .expect_stdout("--expect FILE");

    scratch.write("right", "10 items: 5600\n");
    let report = diff(&scratch, &[&traces[..], &["--expect", "right", "--time", "60"]].concat());
    assert_eq!(fixes(&report)[0].0, u64::from(marker_line(&source, "fault")), "{report:#}");
    let few = diff(&scratch, &[&traces[..], &["--expect", "right", "--what-if", "3"]].concat());
    assert!((3..20).contains(&few["what_if"]["runs"].as_u64().unwrap()), "{few:#}");
    scratch
        .ttd(&["diff", "--expect", "missing"])
        .args(traces)
        .run()
        .expect_status(2)
        .expect_stderr("missing");
}

#[test]
fn the_expected_output_gives_the_verdict_and_stays_with_the_trace() {
    let (scratch, source) = build("a.c", DISCOUNT, &[]);
    scratch.write("right", "10 items: 5600\n");
    for (trace, least, verdict) in [("bad.ttd", "10", "fail"), ("good.ttd", "9", "pass")] {
        scratch
            .ttd(&["record", "--expect", "right", "-o", trace, "./a", "10", least])
            .run()
            .success();
        assert_eq!(scratch.run_info(trace)["verdict"], verdict);
    }
    scratch.remove("right");
    let why = scratch
        .ttd(&["why", "bad.ttd"])
        .run()
        .success()
        .expect_stdout("first wrong byte of the output, at offset 10");
    why.expect_stdout(&format!("a.c:{}", marker_line(&source, "price")));
    scratch
        .ttd(&["pack", "bad.ttd", "good.ttd", "-o", "pack.ttd", "--level", "1"])
        .run()
        .success()
        .expect_stdout("30 B of output");
    assert!(!fixes(&diff(&scratch, &["pack.ttd"])).is_empty());

    for (list, message) in [
        ("1 2 => gone", "list:1: cannot read gone"),
        ("1 =>", "`=>` takes one file name"),
        ("=> a.c 1", "may follow `=> FILE`"),
    ] {
        scratch.write("list", list);
        scratch
            .ttd(&["record", "--each", "list", "-o", "x.ttd", "./a"])
            .run()
            .expect_status(125)
            .expect_stderr(message);
    }
}

#[test]
fn a_check_is_told_the_number_and_the_input_of_its_run() {
    let scratch = Scratch::new();
    scratch.write("in", "text");
    scratch.write("list", "-u < /dev/null\n< in\n");
    let check = "echo \"$TTD_RUN $TTD_STDIN\" >>seen";
    scratch
        .ttd(&["record", "--each", "list", "--check", check, "-o", "runs.ttd", "cat"])
        .run()
        .success();
    assert_eq!(scratch.read("seen"), "1 /dev/null\n2 in\n");
}

#[test]
fn the_expected_value_of_an_assertion_is_left_alone() {
    let text = r#"
        #include <assert.h>
        #include <stdlib.h>
        static int boxes(int count) {
            return (count + 12) / 12; // @fault
        }
        static int reference(int count) {
            int used = 0;
            for (int left = count; left > 0; left -= 12) // @reference
                used++;
            return used;
        }
        int main(int argc, char **argv) {
            int count = atoi(argv[1]);
            int got = boxes(count);
            int expected = reference(count); // @expected
            assert(got == expected); // @check
        }"#;
    let (scratch, source) = build("a.c", text, &[]);
    let report = rank(&scratch, &["./a"], "24\n23\n25\n7\n50\n13", &[]);
    let fix = "the run passes, and all 5 others still do, if `+ 12` here is `+ 11`";
    assert_eq!(fixes(&report)[0], (marker_line(&source, "fault").into(), fix), "{report:#}");
    for marker in ["reference", "expected", "check"] {
        assert!(
            fixes(&report).iter().all(|it| it.0 != u64::from(marker_line(&source, marker))),
            "@{marker}: {report:#}"
        );
    }
}

#[test]
fn a_mended_run_can_read_clocks_seek_in_files_and_start_threads() {
    let outside = r#"
        #include <fcntl.h>
        #include <pthread.h>
        #include <sys/random.h>
        #include <time.h>
        #include <unistd.h>
        static void *read_back(void *into) {
            int file = open("data", O_RDONLY);
            lseek(file, 2, SEEK_SET);
            return (void *)read(file, into, 2);
        }
        static int discounted(void) {
            struct timespec before, after;
            char text[9] = "", random[8];
            pthread_t thread;
            clock_gettime(CLOCK_MONOTONIC, &before);
            usleep(1000);
            clock_gettime(CLOCK_MONOTONIC, &after);
            if (after.tv_nsec == before.tv_nsec || getrandom(random, 8, 0) != 8) abort();
            pthread_create(&thread, 0, read_back, text);
            pthread_join(thread, 0);
            return atoi(text);
        }
        static int rate("#;
    let text = DISCOUNT.replace("static int rate(", outside).replace("= 80;", "= discounted();");
    let text = text.replace(
        "int count = atoi",
        "char all[9];\nread(open(\"data\", O_RDONLY), all, 9);\nint count = atoi",
    );
    let (scratch, source) = build("a.c", &text, &["-w", "-pthread"]);
    scratch.write("data", "xx80yy");
    record_with_outputs(&scratch, &ORDERS);
    scratch.remove("data");
    let report = diff(&scratch, &["runs.ttd"]);
    let fix = "the run passes, and all 5 others still do, if `>` here is `>=`";
    assert_eq!(fixes(&report)[0], (marker_line(&source, "fault").into(), fix), "{report:#}");
    assert_eq!(
        report["chain"].as_array().unwrap().last().unwrap()["mended_value"],
        "\"10 items: 5600\""
    );
}

#[test]
fn a_change_that_only_moves_the_schedule_is_no_fix() {
    let text = r#"
        #include <pthread.h>
        #include <stdlib.h>
        #include <unistd.h>
        static int ready;
        static void *prepare(void *is_slow) {
            if (is_slow) sleep(60);
            ready = 1;
            return 0;
        }
        int main(int argc, char **argv) {
            pthread_t thread;
            pthread_create(&thread, 0, prepare, argv[1]);
            for (volatile int left = 50000; left > 0; left--) {} // @delay
            return ready;
        }"#;
    let (scratch, source) = build("a.c", text, &["-pthread"]);
    // In a recording the new thread soon gets a turn. In a what-if run it waits for the loop.
    scratch.ttd(&["record", "--until-failure", "100", "-o", "bad.ttd", "./a"]).run();
    super::record(&scratch, "good.ttd", "./a slow");
    let outcome = scratch.ttd(&["diff", "--json", "bad.ttd", "good.ttd"]).run().expect_status(1);
    let report = outcome.expect_stderr("if its threads take turns differently").json();
    let delay = u64::from(marker_line(&source, "delay"));
    assert!(fixes(&report).iter().all(|it| it.0 != delay), "{report:#}");
}

#[test]
fn a_literal_that_only_the_check_uses_is_its_expected_value() {
    let text = r#"
        #include <assert.h>
        #include <stdlib.h>
        static int rest(int count) {
            return count % 7;
        }
        int main(int argc, char **argv) {
            int got = rest(atoi(argv[1]));
            int bound = 6; // @expected
            assert(got < bound);
        }"#;
    let (scratch, source) = build("a.c", text, &[]);
    let report = rank(&scratch, &["./a"], "13\n1\n2\n10", &[]);
    let line = u64::from(marker_line(&source, "expected"));
    assert!(fixes(&report).iter().all(|it| it.0 != line), "{report:#}");
}

#[test]
fn a_cure_that_is_not_proven_says_what_is_missing_and_is_not_trusted() {
    let divides = "#include <stdio.h>\n#include <stdlib.h>\nint main(int argc, char **argv) {\n\
        int divisor = atoi(argv[1]) - 3;\nprintf(\"%d\\n\", 600 / divisor);\n}\n";
    let asks = "#include <assert.h>\n#include <stdlib.h>\n#include <sys/statfs.h>\n\
        int square(int n) {\nreturn n * n + 1;\n}\nint main(int argc, char **argv) {\n\
        struct statfs disk;\nint got = square(atoi(argv[1]));\nassert(got != 10);\nreturn statfs(\"/\", &disk);\n}\n";
    for (text, words) in
        [(divides, "but that changes the output of 3 others"), (asks, "gets through its check")]
    {
        let (scratch, _) = build("a.c", text, &[]);
        let report = rank(&scratch, &["./a"], "3\n13\n23\n9", &[]);
        let fixes = fixes(&report);
        assert!(fixes.iter().any(|it| it.1.contains(words)), "{report:#}");
        assert!(fixes.iter().all(|it| !it.1.starts_with("the run passes, and")), "{report:#}");
        assert_ne!(report["confidence"], "high", "{report:#}");
    }
}

#[test]
fn a_page_that_was_inaccessible_at_the_change_keeps_its_contents_in_each_experiment() {
    let text = r#"
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/mman.h>
        int main(int argc, char **argv) {
            int n = atoi(argv[1]);
            int *page = mmap(0, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            *page = n > 2 ? 4321 : 0;
            mprotect(page, 4096, PROT_NONE);
            for (volatile int i = 0; i < 300000; i++) {} // @hidden
            int sum = n * 3;
            sum += 7;
            mprotect(page, 4096, PROT_READ);
            printf("%d\n", sum + *page);
        }"#;
    let (scratch, source) = build("a.c", text, &[]);
    record_with_outputs(&scratch, &[("5", "22"), ("0", "7"), ("1", "10"), ("2", "13")]);
    let report = diff(&scratch, &["runs.ttd"]);
    let hidden = u64::from(marker_line(&source, "hidden"));
    assert!(!fixes(&report).is_empty(), "{report:#}");
    assert!(fixes(&report).iter().all(|it| it.0 < hidden), "{report:#}");
}

#[test]
fn passing_runs_that_were_not_checked_are_counted() {
    let (scratch, _) = build("a.c", DISCOUNT, &[]);
    let more = Vec::from_iter(
        (11..81).map(|count| (format!("{count} 10"), format!("{count} items: {}", count * 560))),
    );
    let more = more.iter().map(|(arguments, output)| (&arguments[..], &output[..]));
    record_with_outputs(&scratch, &Vec::from_iter([ORDERS[0]].into_iter().chain(more)));
    let report = diff(&scratch, &["runs.ttd"]);
    assert!(fixes(&report)[0].1.contains("64 of 70 others that could be checked"), "{report:#}");
}

#[test]
fn a_fix_is_worded_for_rust_and_for_cpp() {
    let rust = "fn rate(count: u32, least: u32) -> u32 {\n\
        if count > least { // @fault\n 80\n } else {\n 100\n }\n}\n\
        fn main() {\n let numbers: Vec<u32> = std::env::args().skip(1).map(|it| it.parse().unwrap()).collect();\n\
        let price = numbers[0] * 7 * rate(numbers[0], numbers[1]);\n\
        println!(\"{} items: {price}\", numbers[0]);\n}\n";
    for (name, text) in [("a.rs", rust), ("a.cpp", DISCOUNT)] {
        let (scratch, source) = build(name, text, &[]);
        record_with_outputs(&scratch, &ORDERS);
        let report = diff(&scratch, &["runs.ttd"]);
        let fix = "the run passes, and all 5 others still do, if `>` here is `>=`";
        assert_eq!(fixes(&report)[0], (marker_line(&source, "fault").into(), fix), "{report:#}");
    }
}
