//! Whose code a source is, where it is found, and why debug info is missing.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::*;

const CHOICE: &str = "int main(int count, char **words) {\n    if (count > 1)\n        return 3;\n    return 0;\n}\n";

#[track_caller]
fn assert_has_lines_and_text(scratch: &Scratch, program: &str) {
    scratch.record("run.ttd", &[program, "x"]).run().expect_status(3);
    scratch.record("passing.ttd", &[program]).run().success();
    let compared = ask(scratch, "diff", &["passing.ttd"]).expect_status(1);
    assert_eq!(compared.stderr, "");
    assert_eq!(compared.json()["first_divergence"]["text"], "if (count > 1)");
    scratch.ttd(&["show", "run.ttd", "choice.c:3#1"]).run().success().expect_stdout("return 3;");
}

#[test]
fn a_folder_may_have_the_name_of_a_toolchain_s() {
    for folder in ["math", "sysdeps/linux", "libiberty", "lib/gcc", "include/c++"] {
        let scratch = Scratch::new();
        scratch.write(&format!("{folder}/choice.c"), CHOICE);
        let build = r#"top=$PWD; cd "$0" && gcc -g -ffile-prefix-map="$top"=. choice.c -o choice"#;
        scratch.command("sh").args(["-c", build, folder]).run().success();
        assert_has_lines_and_text(&scratch, &format!("{folder}/choice"));
    }
}

#[test]
fn a_source_is_stored_whatever_the_bytes_of_its_path() {
    let scratch = Scratch::new();
    let folder = scratch.path(OsStr::from_bytes(b"m\xfcller"));
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("choice.c"), CHOICE).unwrap();
    scratch.compile_as("choice", folder.join("choice.c"), &[]);
    assert_has_lines_and_text(&scratch, "./choice");
}

#[test]
fn a_debug_build_that_came_with_the_system_has_lines() {
    let scratch = Scratch::new();
    for (trace, code) in [("run.ttd", "1/0"), ("passing.ttd", "1/1")] {
        let python = scratch.record(trace, &["/usr/bin/python3d", "-S", "-c", code]);
        python.env("PYTHONHASHSEED", "0").run();
    }
    let shown = ask(&scratch, "show", &["long_true_divide#last"]).success().json();
    assert_eq!(shown["stack"][0]["own"], true);
    let compared = ask(&scratch, "diff", &["passing.ttd", "--value-budget=0"]).expect_status(1);
    assert!(!compared.stderr.contains("-g"), "{}", compared.stderr);
    assert!(compared.json()["first_divergence"]["line"].is_u64());
}

#[test]
fn diff_says_that_it_compares_an_interpreter_and_does_not_rank_its_code() {
    let scratch = Scratch::new();
    for (trace, code, status) in [("run.ttd", "1/0", 1), ("passing.ttd", "1/1", 0)] {
        let python = scratch.record(trace, &["/usr/bin/python3", "-S", "-c", code]);
        python.env("PYTHONHASHSEED", "0").run().expect_status(status);
    }
    let compared = ask(&scratch, "diff", &["passing.ttd"]).expect_status(1);
    assert!(compared.notices()[0].contains("the interpreter and not the script"), "{compared}");
    assert_eq!(compared.json()["suspects"], serde_json::json!([]));
}

#[test]
fn a_message_about_debug_info_names_the_cause() {
    for (recipe, place, cause) in [
        ("gcc -g0", "choice.c:2", "built without debug info"),
        ("gcc -s", "choice.c:2", "it was stripped"),
        ("gcc -g0", "main", "built without debug info"),
        ("gcc -g1", "main", "has only lines"),
        ("clang -gline-tables-only", "main", "has only lines"),
    ] {
        let scratch = record("choice.c", CHOICE, recipe);
        for expression in ["count", "$return"] {
            ask(&scratch, "hits", &[place, expression]).expect_status(2).expect_stderr(cause);
        }
    }
    let scratch = record("choice.c", CHOICE, "gcc -gsplit-dwarf");
    scratch.remove("program-choice.dwo");
    scratch.record("run.ttd", &["./program"]).run().success();
    ask(&scratch, "hits", &["main", "count"]).expect_status(2).expect_stderr(".dwo");

    let scratch = record("choice.c", CHOICE, "gcc");
    let split =
        "objcopy --only-keep-debug program lost && objcopy -g --add-gnu-debuglink=lost program";
    scratch.command("sh").args(["-c", split]).run().success();
    scratch.remove("lost");
    scratch.record("run.ttd", &["./program"]).run().success();
    ask(&scratch, "hits", &["choice.c:2"]).expect_stderr("a separate file that was not found");
}

#[test]
fn a_name_or_a_type_that_cannot_be_read_is_said_to_be_so() {
    let source = "_BitInt(7) small = -1;\nint main(void) { return small + 1; }";
    let scratch = record("odd.c", source, "clang");
    assert_eq!(hits(&scratch, &["main", "small"]), ["<ttd cannot read the type _BitInt>"]);
    // glibc's debug info has statics of these names.
    for name in ["a", "result"] {
        ask(&scratch, "hits", &["main", name]).expect_status(2).expect_stderr("no variable named");
    }
    assert_eq!(hits(&scratch, &["main", "'arena.c'::narenas"]), ["1"]);

    let scratch =
        record("bare.c", "int count = 3;\nint main(void) { return count; }", "gcc -g0 -g1");
    assert_eq!(hits(&scratch, &["main", "*(int *)&count"]), ["3"]);
    assert_ne!(hits(&scratch, &["main", "count"]), ["void"]);
}
