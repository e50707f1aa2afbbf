//! ctest, and the programs of googletest, Catch2 and doctest.

use super::*;

const COUNTS: [(&str, u32, u32); 4] =
    [("Nine", 9, 450), ("Ten", 10, 400), ("Eleven", 11, 440), ("One", 1, 50)];

/// A file of tests, from the form of one with NAME, COUNT and TOTAL in it.
fn tests_like(header: &str, form: &str) -> String {
    let test = |&(name, count, total): &(&str, u32, u32)| {
        let text = form
            .replace("NAME", name)
            .replace("COUNT", &count.to_string())
            .replace("TOTAL", &total.to_string());
        text + if name == "Ten" { " // @check\n" } else { "\n" }
    };
    format!("{header}\nint price(int, int);\n{}", String::from_iter(COUNTS.iter().map(test)))
}

fn check(scratch: &Scratch, report: &Value, name: &str) {
    let failed = failure(report, name);
    assert_at(&failed["failure"], scratch, "tests.cc", "check");
    assert_has(&failed["failure"]["message"], &["500", "400"]);
    assert_at(&failed["suspects"][0], scratch, "price.cc", "fault");
}

#[test]
fn googletest_is_diagnosed_directly_and_under_ctest_in_both_ways() {
    let scratch = Scratch::new();
    scratch.write("price.cc", C_PRICE);
    let tests = tests_like(
        "#include <gtest/gtest.h>",
        "TEST(Price, NAME) { EXPECT_EQ(price(COUNT, 50), TOTAL); }",
    );
    scratch.write(
        "tests.cc",
        tests + "TEST(Price, DISABLED_Slow) {}\nTEST(Price, Skips) { GTEST_SKIP(); }\n",
    );
    let project = "cmake_minimum_required(VERSION 3.21)\nproject(shop CXX)\nenable_testing()\n\
        find_package(GTest REQUIRED)\ninclude(GoogleTest)\nadd_executable(unit tests.cc price.cc)\n\
        target_link_libraries(unit GTest::gtest_main)\ngtest_discover_tests(unit)\nadd_test(whole unit)\n";
    scratch.write("CMakeLists.txt", project);
    scratch.command("cmake").args(["-B", "build", "-DCMAKE_BUILD_TYPE=Debug"]).run().success();
    test(&scratch, &[], &["ctest", "--test-dir", "build", "-R", "whole"])
        .run()
        .expect_status(2)
        .expect_stderr("build the project");
    scratch.command("cmake").args(["--build", "build"]).run().success();

    let direct = failed_json(&scratch, &[], &["build/unit"]);
    let ran = ["Price.Eleven=pass", "Price.Nine=pass", "Price.One=pass", "Price.Skips=skipped"];
    assert_eq!(
        verdicts(&direct),
        [&["Price.DISABLED_Slow=skipped"], &ran[..], &["Price.Ten=fail"]].concat()
    );
    check(&scratch, &direct, "Price.Ten");
    test(&scratch, &["--causes", "0"], &["build/unit"])
        .env("XML_OUTPUT_FILE", "all.xml")
        .run()
        .expect_status(1);
    assert!(scratch.read("all.xml").contains(r#"<testsuites tests="6" failures="1""#));
    let discovered = failed_json(&scratch, &[], &["ctest", "--test-dir", "build", "-E", "whole"]);
    assert_eq!(
        verdicts(&discovered),
        [&ran[..], &["Price.Slow=skipped", "Price.Ten=fail"]].concat()
    );
    check(&scratch, &discovered, "Price.Ten");
    assert!(scratch.read("build/Testing/Temporary/LastTest.log").contains("Price.Ten"));
    let whole = failed_json(
        &scratch,
        &[],
        &["ctest", "--test-dir", "build", "-R", "whole", "--output-junit", "own.xml"],
    );
    assert!(
        verdicts(&whole).contains(&"whole=fail".into())
            && scratch.read("build/own.xml").contains("whole")
    );
    check(&scratch, &whole, "Price.Ten");
}

fn check_framework(header: &str) {
    let scratch = Scratch::new();
    scratch.write("price.cc", C_PRICE);
    scratch.write(
        "tests.cc",
        tests_like(header, "TEST_CASE(\"NAME, [or so]\") { CHECK(price(COUNT, 50) == TOTAL); }"),
    );
    scratch.command("g++").args(["-g", "-o", "unit", "tests.cc", "price.cc"]).run().success();
    let report = failed_json(&scratch, &[], &["./unit"]);
    assert_eq!(
        verdicts(&report),
        ["Eleven, [or so]=pass", "Nine, [or so]=pass", "One, [or so]=pass", "Ten, [or so]=fail"]
    );
    check(&scratch, &report, "Ten, [or so]");
    assert_eq!(report["failures"][0]["passing_runs"], 3);
}

#[test]
fn catch2_is_diagnosed() {
    check_framework("#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>");
}

#[test]
fn doctest_is_diagnosed() {
    check_framework("#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN\n#include <doctest/doctest.h>");
}

#[test]
fn a_test_under_ctest_keeps_its_environment_its_fixture_and_its_way_of_passing() {
    let scratch = Scratch::new();
    let main = r#"#include <stdio.h>
        #include <stdlib.h>
        int main(int count, char **words) {
            int each;
            FILE *list = fopen(getenv("LIST"), "r");
            if (!list || fscanf(list, "%d", &each) != 1) abort();
            printf("total %d\n", price(atoi(words[1]), each));
        }"#;
    scratch.write("price.c", [C_PRICE, main].concat());
    scratch.compile("price.c", &[]);
    let tests = r#"add_test(fill sh -c "echo 50 > list")
        add_test(empty rm list)
        add_test(nine ./price 9)
        add_test(ten ./price 10)
        add_test(refuses false)
        set_tests_properties(fill PROPERTIES FIXTURES_SETUP list)
        set_tests_properties(empty PROPERTIES FIXTURES_CLEANUP list)
        set_tests_properties(nine ten PROPERTIES FIXTURES_REQUIRED list ENVIRONMENT LIST=list)
        set_tests_properties(ten PROPERTIES PASS_REGULAR_EXPRESSION "total 400")
        set_tests_properties(refuses PROPERTIES WILL_FAIL ON)"#;
    scratch.write("CTestTestfile.cmake", tests);
    let report = failed_json(&scratch, &[], &["ctest"]);
    assert_eq!(
        verdicts(&report),
        ["empty=pass", "fill=pass", "nine=pass", "refuses=pass", "ten=fail"]
    );
    assert_eq!(scratch.replay("tests.ttd:ten").stdout, "total 500\n");
    assert_eq!(scratch.run_info("tests.ttd:ten")["verdict"], "fail");
    assert_eq!(scratch.run_info("tests.ttd:nine")["verdict"], "pass");
    assert!(!scratch.path("list").exists());
}

#[test]
fn a_preset_keeps_its_report_and_its_limit_and_a_fixtures_server_stays_up() {
    let scratch = Scratch::new();
    let project = r#"cmake_minimum_required(VERSION 3.21)
        project(shop NONE)
        enable_testing()
        add_test(serve sh -c "sleep 100 >/dev/null 2>&1 & echo $! >id")
        add_test(slow sleep 1)
        add_test(asks sh -c "kill -0 $(cat id) && echo up; exit 1")
        set_tests_properties(serve PROPERTIES FIXTURES_SETUP server)
        set_tests_properties(asks PROPERTIES FIXTURES_REQUIRED server)"#;
    scratch.write("CMakeLists.txt", project);
    let presets = r#"{"version": 6, "configurePresets": [{"name": "d", "binaryDir": "out"}], "testPresets": [
        {"name": "base", "hidden": true, "execution": {"timeout": 100}, "output": {"outputJUnitFile": "own.xml"}},
        {"name": "d", "inherits": "base", "configurePreset": "d"}]}"#;
    scratch.write("CMakePresets.json", presets);
    scratch.command("cmake").args(["--preset", "d"]).run().success();
    let report = failed_json(&scratch, &["--timeout", "0.5"], &["ctest", "--preset", "d"]);
    assert_eq!(verdicts(&report), ["asks=fail", "serve=pass", "slow=pass"]);
    assert!(scratch.read("out/own.xml").contains("asks"));
    assert_eq!(scratch.replay("tests.ttd:asks").stdout, "up\n");
}
