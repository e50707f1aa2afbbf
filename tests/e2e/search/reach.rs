use serde_json::{Value, json};

use super::{build, run_on};
use crate::diff::build_sample;
use crate::harness::{Scratch, marker_line};

fn reach(scratch: &Scratch, place: &str, flags: &[&str], command: &[&str]) -> Value {
    let outcome = scratch
        .ttd(&["reach", place, "--json", "-o", "found"])
        .args(flags)
        .arg("--")
        .args(command)
        .run();
    let report = outcome.json();
    outcome.expect_status(i32::from(report["verdict"] != "reached"));
    report
}

fn maintain(seed: &str, condition: &str, flags: &[&str]) -> (Scratch, Value) {
    let (scratch, source) = build_sample("maintain.c");
    scratch.write("steps", seed);
    let flags = [&["--if", condition, "--assume", "n >= 5", "--stdin", "steps"], flags].concat();
    let report = reach(
        &scratch,
        &format!("maintain.c:{}", marker_line(&source, "step")),
        &flags,
        &["./maintain"],
    );
    (scratch, report)
}

#[test]
fn the_papers_node_is_driven_to_m_from_the_start() {
    let (scratch, report) =
        maintain("", "m", &["--assume", "i % 2 || stdin[i] >= '0' && stdin[i] <= '9'"]);
    assert_eq!(run_on(&scratch, "./maintain", &report).stdout, "0\n0\n0\n0\n1\n");
    let [trace, position] = ["trace", "position"].map(|it| report[it].as_str().unwrap());
    let shown = scratch.ttd(&["show", "--json", trace, position]).run().success().json();
    assert_eq!([&shown["locals"]["m"], &shown["locals"]["n"]], ["true", "5"]);
    assert!(scratch.read("found/stdin").bytes().step_by(2).all(|it| (b'5'..=b'9').contains(&it)));
}

#[test]
fn the_papers_node_is_driven_to_m_from_step_4() {
    let (scratch, report) = maintain("7T6T5F8T9F9F", "m", &["--from", "maintain.c:21#4"]);
    assert!(scratch.read("found/stdin").starts_with("7T6T5F8T"));
    assert_eq!(run_on(&scratch, "./maintain", &report).stdout, "0\n".repeat(7) + "1\n");
}

#[test]
fn a_goal_that_contradicts_the_assumption_is_proved_unreachable() {
    let (_, report) = maintain("5T", "m && cpt < 5", &["--max-input", "10"]);
    assert_eq!(report["verdict"], "unreachable", "{report:#}");
    assert_eq!(report["bound"], json!([{ "source": "stdin", "bytes": 10, "kept": 0 }]));
    // Each of up to 5 steps goes two ways, and all but the last may be followed by half a step.
    assert_eq!(report["paths"], (2 << 5) - 1 + (1 << 5) - 1);
    let (_, report) = maintain("5T", "m && cpt < 6", &["--max-input", "10"]);
    assert_eq!(report["verdict"], "reached");
}

#[test]
fn it_gets_through_the_c_library() {
    for (test, seed) in [
        ("!strcmp(line, \"open sesame\\n\")", "hello world\n"),
        ("strlen(line) == 40", "short\n"),
        ("!memcmp(line + 2, \"GIF89a\", length)", "0123456789\n"),
        ("memchr(line, '#', strlen(line)) == line + 3", "abcdef\n"),
        ("strtol(line, NULL, 10) == -31337", "12\n"),
        ("sscanf(line, \"%d,%d\", &a, &b) == 2 && a * b == 391 && a > 1 && a < b", "10,20\n"),
        ("strcspn(line, \";:\") == 2 && toupper(line[0]) == 'Q' && line[0] != 'Q'", "abcdef\n"),
    ] {
        let scratch = Scratch::new();
        let text = format!(
            "int main(void) {{ char line[64]; int a, b; volatile int length = 6;
                if (fgets(line, sizeof line, stdin) && {test})
                    return puts(\"there\"); // @goal
                return 0; }}"
        );
        let source = build(&scratch, "lock", &text, &[]);
        scratch.write("seed", seed);
        let report = reach(
            &scratch,
            &format!("lock.c:{}", marker_line(&source, "goal")),
            &["--stdin", "seed"],
            &["./lock"],
        );
        assert_eq!(report["verdict"], "reached", "{test}: {report:#}");
        assert_eq!(run_on(&scratch, "./lock", &report).stdout, "there\n", "{test}");
    }
}

#[test]
fn tables_and_switches_are_followed_and_an_argument_grows() {
    let scratch = Scratch::new();
    let text = "__attribute__((noipa)) void goal(void) { puts(\"there\"); }
        static const char weights[256] = {['k'] = 7, ['z'] = 3};
        int main(int argc, char **argv) {
            volatile int sum = 0;
            for (unsigned char *at = (void *)argv[1]; *at; at++)
                switch (*at) {
                case 'a': sum += 2; break; case 'b': sum *= 9; break; case 'c': sum -= 5; break;
                case 'd': sum ^= 64; break; case 'e': if (sum == 7) goal(); break;
                default: sum = weights[*at];
                }
        }";
    build(&scratch, "machine", text, &["-O2"]);
    let report = reach(&scratch, "goal", &[], &["./machine", "x"]);
    assert_eq!(run_on(&scratch, "./machine", &report).stdout, "there\n");
    let short = reach(&scratch, "goal", &["--max-input", "1"], &["./machine", "x"]);
    assert_eq!(short["verdict"], "unreachable", "{short:#}");
}

#[test]
fn bytes_that_a_short_seed_never_filled_still_count() {
    let scratch = Scratch::new();
    let text = "void goal(void) { puts(\"there\"); }
        int main(void) { char buffer[16] = {0}; read(0, buffer, 16); if (buffer[9] == 'x') goal(); }";
    build(&scratch, "reader", text, &[]);
    scratch.write("seed", "ab");
    let report = reach(&scratch, "goal", &["--stdin", "seed"], &["./reader"]);
    assert_eq!(run_on(&scratch, "./reader", &report).stdout, "there\n");
    assert_eq!(scratch.read("found/stdin").len(), 10);
    let barred =
        reach(&scratch, "goal", &["--stdin", "seed", "--assume", "stdin[i] < 'x'"], &["./reader"]);
    assert_eq!(barred["verdict"], "unreachable");
}

#[test]
fn nothing_is_called_unreachable_that_was_approximated() {
    for (test, what) in [
        ("getchar() * 0.5 == 60.5", "the instruction cvtsi2sd"),
        ("printf(\"%d\", getchar()) == 1", "function that prints"),
    ] {
        let scratch = Scratch::new();
        build(
            &scratch,
            "half",
            &format!("void goal(void) {{}} int main(void) {{ if ({test}) goal(); }}"),
            &[],
        );
        scratch.write("seed", "a");
        let report = reach(&scratch, "goal", &["--stdin", "seed"], &["./half"]);
        assert_eq!(report["verdict"], "unknown", "{report:#}");
        assert!(report["reason"].as_str().unwrap().contains(what), "{report:#}");
    }
}

#[test]
fn a_varied_file_is_known_by_where_its_path_leads() {
    let scratch = Scratch::new();
    let text = "#include <unistd.h>
        int main(int argc, char **argv) {
            int varied = getc(fopen(argv[1], \"r\"));
            if (chdir(\"fixed\") == 0 && varied != getc(fopen(\"config\", \"r\")))
                return puts(\"there\"); // @goal
        }";
    let goal = format!("pair.c:{}", marker_line(build(&scratch, "pair", text, &[]), "goal"));
    scratch.write("config", "a");
    scratch.write("fixed/config", "a");
    std::os::unix::fs::symlink("config", scratch.path("link")).unwrap();
    let verdict = |path| reach(&scratch, &goal, &["--vary", "file:config"], &["./pair", path]);
    assert_eq!(verdict("config")["verdict"], "reached");
    let by_link = verdict("link");
    assert_eq!(by_link["verdict"], "unknown", "{by_link:#}");
}

#[test]
fn cvc5_solves_what_no_given_byte_is_part_of() {
    let scratch = Scratch::new();
    let text = "int main(void) { unsigned x = 0; read(0, &x, 4);\nif (x * 2654435761u == 0xdeadbeef)\nputs(\"goal\"); // @goal\n}";
    let goal = format!(
        "hash.c:{}",
        crate::harness::marker_line(build(&scratch, "hash", text, &[]), "goal")
    );
    scratch.write("in", "abcd");
    let report = scratch
        .ttd(&[
            "reach", &goal, "--json", "--stdin", "in", "--solver", "cvc5", "-o", "found", "--",
            "./hash",
        ])
        .run()
        .success()
        .json();
    run_on(&scratch, "./hash", &report).expect_stdout("goal");
}
