//! Runs are the same only if they are whole, of one program, and end alike in every process.

use super::*;

#[track_caller]
fn assert_not_same(report: &Value, reason: &str) {
    let summary = report["summary"].as_str().unwrap();
    assert!(report["same"] == false && summary.contains(reason), "{report:#}");
}

#[test]
fn runs_that_were_cut_off_are_not_known_to_be_the_same() {
    let (scratch, _) = build("wait.c", "#include <unistd.h>\nint main(void) {\n pause();\n}", &[]);
    for trace in ["failing.ttd", "passing.ttd"] {
        scratch.ttd(&["record", "--timeout=2", "-o", trace, "--", "./wait"]).run();
    }
    assert_not_same(&diff(&scratch, &["failing.ttd", "passing.ttd"]), "timed out");
}

#[test]
fn the_verdict_and_the_ending_of_the_command_count() {
    let (scratch, _) = build("idle.c", "int main(void) { return 0; }", &[]);
    for (trace, check) in [("failing.ttd", "false"), ("passing.ttd", "true")] {
        scratch.ttd(&["record", "--check", check, "-o", trace, "--", "./idle"]).run();
    }
    assert_not_same(&diff(&scratch, &["failing.ttd", "passing.ttd"]), "judged to fail");

    for (trace, status) in [("failing.ttd", 3), ("passing.ttd", 4)] {
        scratch.record(trace, &["sh", "-c", &format!("./idle; exit {status}")]).run();
    }
    assert_not_same(&diff(&scratch, &["failing.ttd", "passing.ttd"]), "exited with status 3");
}

#[test]
fn every_process_of_the_users_counts() {
    let text = "#include <stdlib.h>\n#include <sys/wait.h>\n#include <unistd.h>
        int main(int argc, char **argv) {
            if (argc > 2) // @other
                return 0;
            if (fork() == 0)
                _exit(atoi(argv[1]));
            return wait(0) > 0;
        }";
    let (scratch, source) = build("child.c", text, &[]);
    assert_not_same(&compare(&scratch, "./child 1", "./child 2"), "exited with status 2");

    // The process that fails does just the same in both.
    scratch.write("failing.sh", "./child 0 0; ./child 0");
    scratch.write("passing.sh", "./child 0; ./child 0");
    assert_diverges_at(&compare(&scratch, "sh failing.sh", "sh passing.sh"), &source, "other");
}

const DOUBLE: &str = r#"#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    int n = atoi(argv[1]);
    printf("%d\n", n * 2);
    return 0;
}
"#;

const GREET: &str = r#"#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        puts(argv[i]);
    return 0;
}
"#;

#[test]
fn two_programs_are_not_two_builds() {
    let scratch = Scratch::new();
    for (folder, text) in
        [("old", DOUBLE), ("new", &DOUBLE.replace("* 2", "* 3")), ("other", GREET)]
    {
        scratch.write(&format!("{folder}/main.c"), text);
        scratch.compile_as(format!("{folder}/a.out"), format!("{folder}/main.c"), &[]);
    }
    record(&scratch, "other.ttd", "other/a.out 1");
    record(&scratch, "new.ttd", "new/a.out 1");
    record(&scratch, "old.ttd", "old/a.out 2");
    let refusal = scratch.ttd(&["diff", "new.ttd", "other.ttd"]).run();
    refusal.expect_status(2).expect_stderr("ran different programs");
    let report = diff(&scratch, &["new.ttd", "other.ttd", "old.ttd"]);
    assert_eq!(
        (&report["passing"]["trace"], &report["builds_differ"]),
        (&"old.ttd".into(), &true.into())
    );
}

#[test]
fn a_main_that_only_calls_the_rest_does_not_make_two_programs_one() {
    let scratch = Scratch::new();
    let main =
        "int run(int, char **);\nint main(int argc, char **argv) { return run(argc, argv); }";
    let edited = DOUBLE.replace("* 2", "* 3");
    for (folder, text) in [("old", DOUBLE), ("new", &edited), ("other", GREET)] {
        scratch.write(&format!("{folder}/main.c"), main);
        let rest = scratch.write(&format!("{folder}/run.c"), text.replace("main", "run"));
        let (program, source) = (format!("{folder}/a.out"), format!("{folder}/main.c"));
        scratch.compile_as(&program, source, &[rest.to_str().unwrap()]);
        record(&scratch, &format!("{folder}.ttd"), &format!("{program} 1"));
    }
    scratch.ttd(&["diff", "new.ttd", "old.ttd"]).run().expect_status(1);
    let refusal = scratch.ttd(&["diff", "new.ttd", "other.ttd"]).run();
    refusal.expect_status(2).expect_stderr("ran different programs");
}
