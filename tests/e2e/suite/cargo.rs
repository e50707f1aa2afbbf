//! `cargo test` and `cargo nextest run`.

use super::*;

#[test]
fn a_failed_test_leads_to_its_line_and_to_a_trace_with_named_runs() {
    let scratch = shop();
    let printed = test(&scratch, &[], &["cargo", "test"]).run().expect_status(1);
    let printed = printed
        .expect_stdout("test tests::ten ... FAILED")
        .expect_stdout("ttd: 1 of 5 tests failed");
    let printed = printed
        .expect_stdout("right: 400")
        .expect_stdout("Next: ttd gui tests.ttd:tests::ten tests.ttd");
    printed.expect_stdout("all 4 others still do");

    let shown =
        scratch.ttd(&["show", "tests.ttd:tests::ten", "failure", "--json"]).run().success().json();
    assert_at(&shown, &scratch, "src/lib.rs", "check");
    assert_eq!(scratch.run_info("tests.ttd:tests::nine")["verdict"], "pass");
    let diff = scratch
        .ttd(&["diff", "tests.ttd:tests::ten", "tests.ttd", "--json"])
        .run()
        .expect_status(1)
        .json();
    assert_at(&diff["suspects"][0], &scratch, "src/lib.rs", "fault");
    scratch
        .ttd(&["info", "tests.ttd:tests::none"])
        .run()
        .expect_status(2)
        .expect_stderr("has no run tests::none");
}

/// Two packages have a test of one name, and one test reads a file by a path from its package.
fn workspace() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("Cargo.toml", "[workspace]\nmembers = [\"shop\", \"till\"]\nresolver = \"2\"\n");
    write_crate(&scratch, "shop", "shop", &[PRICE, PRICE_TESTS].concat());
    write_crate(
        &scratch,
        "till",
        "till",
        "/// ```\n/// assert!(false);\n/// ```\npub fn f() {}\nmod tests { #[test] fn one() {} }",
    );
    scratch.write("shop/total.txt", "560");
    let reads = r#"#[test] fn total() {
        assert_eq!(std::env::var("CARGO_PKG_NAME").unwrap(), "shop");
        assert_eq!(shop::price(10, 70).to_string(), std::fs::read_to_string("total.txt").unwrap()); // @check
    }"#;
    scratch.write("shop/tests/files.rs", reads);
    scratch
}

fn check_workspace(scratch: &Scratch, report: &Value, more: &[&str]) {
    let expected = [
        "tests::eleven=pass",
        "tests::nine=pass",
        "tests::one (shop)=pass",
        "tests::one (till)=pass",
        "tests::slow=skipped",
        "tests::ten=fail",
        "tests::twenty=pass",
        "total=fail",
    ];
    let mut expected = [more, &expected].concat();
    expected.sort();
    assert_eq!(verdicts(report), expected);
    assert_at(&failure(report, "total")["failure"], scratch, "shop/tests/files.rs", "check");
    assert_has(&failure(report, "total")["failure"]["message"], &["700", "560"]);
    let [first, second] = [0, 1].map(|index| &report["failures"][index]);
    assert_at(&first["suspects"][0], scratch, "shop/src/lib.rs", "fault");
    assert_eq!(
        (&second["same_cause_as"], &second["suspects"]),
        (&first["name"], &first["suspects"])
    );
}

#[test]
fn a_workspace_is_diagnosed_once_for_each_cause_and_a_doctest_is_reported() {
    let scratch = workspace();
    let report = failed_json(&scratch, &["-o", "out put"], &["cargo", "test", "--no-fail-fast"]);
    check_workspace(&scratch, &report, &["till/src/lib.rs - f (line 1)=fail"]);
    let doctest = &report["failures"][2];
    assert_eq!((&doctest["failure"]["line"], &doctest["trace"]), (&1.into(), &Value::Null));
    assert_eq!(failure(&report, "total")["trace"], "out put/tests.ttd:total");
}

#[test]
fn nextest_gives_the_same() {
    let scratch = workspace();
    check_workspace(
        &scratch,
        &failed_json(&scratch, &[], &["cargo", "nextest", "run", "--no-fail-fast", "-j", "2"]),
        &[],
    );
    let filtered = test(&scratch, &["--json"], &["cargo", "nextest", "run", "-E", "test(nine)"])
        .run()
        .success();
    assert_eq!(verdicts(&filtered.json()), ["tests::nine=pass", "tests::slow=skipped"]);
}

#[test]
fn a_suite_that_passes_prints_only_its_own_output_and_leaves_nothing() {
    let scratch = shop();
    let command = ["cargo", "test", "--quiet", "--lib", "--", "--test-threads=1", "--skip", "ten"];
    let without_time = |text: &str| text.split("finished in").next().unwrap().to_owned();
    let ours = test(&scratch, &[], &command).run().success();
    let usual =
        scratch.command("cargo").args(&command[1..]).env_remove("CARGO_TARGET_DIR").run().success();
    assert_eq!(
        (without_time(&ours.stdout), ours.stderr),
        (without_time(&usual.stdout), usual.stderr)
    );
    assert!(ours.stdout.trim_end().ends_with('s') && !scratch.path("tests.ttd").exists());
    let listed = verdicts(&test(&scratch, &["--json"], &command).run().success().json());
    assert_eq!(
        listed,
        [
            "tests::eleven=pass",
            "tests::nine=pass",
            "tests::one=pass",
            "tests::slow=skipped",
            "tests::twenty=pass"
        ]
    );
}

#[test]
fn on_a_terminal_the_suite_keeps_its_colours() {
    let scratch = shop();
    let running =
        test(&scratch, &[], &["cargo", "test", "--lib"]).env("TERM", "xterm").spawn_on_terminal();
    running
        .wait()
        .expect_status(1)
        .expect_stdout("\x1b[31mFAILED")
        .expect_stdout("1 of 5 tests failed");
}

#[test]
fn a_test_that_kills_its_program_is_found_among_the_rest() {
    let scratch = Scratch::new();
    let library = "pub fn read(at: usize) -> u8 {
            unsafe { (at as *const u8).read_volatile() } // @fault
        }
        #[test] fn a() { read(&0_u8 as *const u8 as usize); }
        #[test] fn b() { read(8); }
        #[test] fn c() {}";
    write_crate(&scratch, ".", "shop", library);
    let report = failed_json(&scratch, &["--time", "0.2"], &["cargo", "test", "-q"]);
    assert_eq!(verdicts(&report), ["a=pass", "b=fail", "c=pass"]);
    assert_at(&failure(&report, "b")["failure"], &scratch, "src/lib.rs", "fault");
}

#[test]
fn a_test_with_its_own_harness_is_one_test() {
    let scratch = Scratch::new();
    write_crate(&scratch, ".", "shop", PRICE);
    scratch.write(
        "Cargo.toml",
        scratch.read("Cargo.toml") + "[[test]]\nname = \"own\"\nharness = false\n",
    );
    scratch.write(
        "tests/own.rs",
        "fn main() { assert_eq!((std::env::args().count(), shop::price(10, 50)), (1, 400)); }",
    );
    let report = failed_json(&scratch, &[], &["cargo", "test"]);
    assert_eq!(verdicts(&report), ["shop::own=fail"]);
    assert_has(&report["failures"][0]["failure"]["message"], &["(1, 500)"]);
}

#[test]
fn each_kind_of_trouble_gets_one_line() {
    let scratch = shop();
    let line = |command: &[&str], wanted: &str| {
        let outcome = test(&scratch, &[], command).run().expect_status(2);
        assert!(matches!(outcome.notices()[..], [line] if line.contains(wanted)), "{outcome}");
    };
    line(&["cargo", "test", "no_such_test"], "ran no tests");
    line(&["cargo", "nextest", "run", "no_such_test"], "ran no tests");
    line(&["no-such-runner"], "there is no such program");
    let stripped =
        test(&scratch, &[], &["cargo", "test", "--lib"]).env("CARGO_PROFILE_TEST_DEBUG", "false");
    stripped
        .run()
        .expect_status(1)
        .expect_stdout("has no debug info, so no line can be named; set `debug = true`");
    scratch.write("src/lib.rs", "fn broken(");
    line(&["cargo", "test"], "the build failed");
    line(&["cargo", "nextest", "run"], "the build failed");
}
