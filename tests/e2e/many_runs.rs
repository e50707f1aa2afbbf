//! Recording test suites: `--each`, `--like`, `--verdict`, `--check`, and `ttd` as a runner.

use crate::harness::{Invocation, Scratch, TTD};

fn verdicts(scratch: &Scratch, trace: &str) -> Vec<String> {
    let info = scratch.ttd(&["info", "--json", trace]).run().success().json();
    let runs = info["runs"].as_array().unwrap().iter();
    runs.map(|run| run["verdict"].as_str().unwrap().to_owned()).collect()
}

fn each(
    scratch: &Scratch,
    list: impl AsRef<[u8]>,
    options: &[&str],
    command: &[&str],
) -> Invocation {
    scratch.write("list", list);
    let record = scratch.ttd(&["record", "--each", "list", "-o", "runs.ttd"]);
    record.args(options).arg("--").args(command)
}

const ECHO: &[&str] = &["sh", "-c", r#"printf '[%s]' "$@"; cat; echo; test "$1" != bad"#, "sh"];

#[test]
fn a_list_reads_the_same_however_it_was_saved() {
    let scratch = Scratch::new();
    scratch.write("in put", "text");
    let list = "# cases\none 'two  words' \"a \\\"b\\\"\" c\\ d ''\n\n  \t\n\
                bad <'in put' # why\nx#y \\\n '<é>'";
    let wide: Vec<u8> =
        format!("\u{feff}{list}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = format!("\u{feff}{}\r\n", list.replace('\n', "\r\n"));
    for saved in [list.into(), windows.into_bytes(), list.replace('\n', "\r").into_bytes(), wide] {
        let recorded = each(&scratch, saved, &[], ECHO).run().success();
        assert_eq!(recorded.stdout, "[one][two  words][a \"b\"][c d][]\n[bad]text\n[x#y][<é>]\n");
        assert!(recorded.stderr.contains("recorded 3 runs in runs.ttd: run 2 failed"));
    }
    assert_eq!(verdicts(&scratch, "runs.ttd"), ["pass", "fail", "pass"]);
    assert_eq!(scratch.replay("runs.ttd").stdout, "[bad]text\n");
}

#[test]
fn a_bad_list_is_refused_by_line_before_anything_runs() {
    let scratch = Scratch::new();
    scratch.write("runs.ttd", "old");
    for (list, message) in [
        ("a\n\nit's\nb'", "list:3: a ' is never closed"),
        ("a\nb | c", "list:2: no shell runs this line"),
        ("a\r\nb < missing", "list:2: cannot read missing"),
        ("a <", "list:1: `<` takes one file name"),
        ("\u{201c}a b\u{201d}", "list:1: a word begins with a curly quote"),
        ("# nothing\n", "list lists no run"),
    ] {
        let refused = each(&scratch, list, &[], ECHO).run().expect_status(125);
        assert_eq!(refused.expect_stderr(message).stdout, "");
    }
    assert_eq!(scratch.read("runs.ttd"), "old");
}

#[test]
fn runs_of_one_binary_store_it_once() {
    let scratch = Scratch::new();
    let size = |list: &str| {
        each(&scratch, list, &[], &["true"]).run().success();
        scratch.path("runs.ttd").metadata().unwrap().len()
    };
    assert!(size(&"a\n".repeat(10)) < 2 * size("a"));
}

#[test]
fn a_verdict_can_be_given_or_checked() {
    let scratch = Scratch::new();
    let record = scratch.ttd(&["record", "--verdict", "fail", "-o", "run.ttd", "--", "true"]);
    record.run().success();
    assert_eq!(verdicts(&scratch, "run.ttd"), ["fail"]);

    let program = ["sh", "-c", "echo $1; echo e$1 >&2; test $1 = hang && sleep 99; exit 3", "sh"];
    let check = r#"read got; test "$got $(cat $TTD_STDERR) $TTD_STATUS" = "$5 e$5 3""#;
    let options = ["--check", check, "--timeout", "3"];
    each(&scratch, "1 1\n2 5\nhang hang", &options, &program).run().success();
    assert_eq!(verdicts(&scratch, "runs.ttd"), ["pass", "fail", "fail"]);

    let record =
        scratch.ttd(&["record", "--check", "no-such-judge", "-o", "run.ttd", "--", "true"]);
    record.run().expect_status(125).expect_stderr("cannot run `no-such-judge`; run.ttd holds");
    assert_eq!(verdicts(&scratch, "run.ttd"), ["pass"]);
}

#[test]
fn a_run_can_have_the_luck_of_another() {
    let scratch = Scratch::new();
    scratch.compile(scratch.copy_in("tests/e2e/fixtures/luck.c"), &["-w"]);
    let first = scratch.record("first.ttd", &["./luck"]).run().success().stdout;
    let like = scratch.ttd(&["record", "--like", "first.ttd", "-o", "like.ttd", "--"]);
    assert_eq!(like.args(["./luck", "a longer argument"]).run().success().stdout, first);
    assert_eq!(scratch.replay("like.ttd").stdout, first);
    let (parent, child) = first.split_once('\n').unwrap();
    assert_ne!(parent[..8], child[..8]);

    let are_alike = |options: &[&str]| {
        let output = each(&scratch, "a\nb", options, &["./luck"]).run().success().stdout;
        assert_eq!(verdicts(&scratch, "runs.ttd"), ["pass", "pass"]);
        let lines: Vec<&str> = output.lines().collect();
        lines[..2] == lines[2..]
    };
    assert!(are_alike(&[]));
    assert!(!are_alike(&["--fresh"]));
}

#[test]
fn cargo_records_each_test_binary_into_a_folder() {
    let scratch = Scratch::new();
    scratch.write("Cargo.toml", "[package]\nname = \"half\"\nedition = \"2024\"\n");
    scratch.write(
        "src/main.rs",
        "fn half(n: u32) -> u32 {\n if n > 9 {\n return 0;\n }\n n / 2\n}\n\
         fn main() { half(1); }\n\
         #[test] fn small() { assert_eq!(half(4), 2) }\n\
         #[test] fn large() { assert_eq!(half(40), 20) }\n",
    );
    let runner = format!("{TTD} record -o {}/traces/ --", scratch.root().display());
    for (test, status) in [("small", 0), ("large", 101)] {
        let cargo = scratch.command("cargo").args(["test", "--offline", test]);
        let cargo = cargo.env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER", &runner);
        cargo.env_remove("CARGO_TARGET_DIR").run().expect_status(status);
    }
    assert_eq!(verdicts(&scratch, "traces"), ["pass", "fail"]);
    let diff = scratch.ttd(&["diff", "--json", "traces"]).run().expect_status(1).json();
    assert!(diff["only_failing"].as_array().unwrap().iter().any(|place| place["line"] == 3));
}
