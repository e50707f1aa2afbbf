//! `--since`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::*;

fn commit(scratch: &Scratch) {
    let settings =
        ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"];
    for words in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "good"]] {
        scratch.command("git").args(settings).args(words).run().success();
    }
}

/// Every file but those that the suite's own build writes.
fn files_in(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let kept = paths.filter(|path| !["target", "out"].iter().any(|name| path.ends_with(name)));
    let read = |path: PathBuf| {
        if path.is_dir() {
            files_in(&path)
        } else {
            [(path.clone(), std::fs::read(path).unwrap())].into()
        }
    };
    kept.flat_map(read).collect()
}

#[test]
fn the_change_is_narrowed_to_one_hunk_even_for_a_new_test_and_the_repository_is_untouched() {
    let scratch = Scratch::new();
    let old_tests =
        Vec::from_iter(PRICE_TESTS.lines().filter(|line| !line.contains("@check"))).join("\n");
    write_crate(
        &scratch,
        ".",
        "shop",
        &[&PRICE.replace("> 10", ">= 10"), "pub fn old() {}\n", &*old_tests].concat(),
    );
    scratch.write(".gitignore", "target\nout\n");
    scratch.command("cargo").args(["generate-lockfile", "--offline"]).run().success();
    commit(&scratch);
    scratch
        .write("src/lib.rs", ["mod new;\n", PRICE, "pub fn renamed() {}\n", PRICE_TESTS].concat());
    scratch.write("src/new.rs", "// Nothing yet.\n");
    let before = files_in(scratch.root());

    let report = failed_json(&scratch, &["--since", "HEAD", "-o", "out"], &["cargo", "test"]);
    let failed = failure(&report, "tests::ten");
    let [hunk] = &failed["change"]["hunks"].as_array().unwrap()[..] else { panic!("{failed:#}") };
    assert_at(hunk, &scratch, "src/lib.rs", "fault");
    assert_at(&failed["suspects"][0], &scratch, "src/lib.rs", "fault");
    assert_eq!(scratch.run_info("out/tests.ttd:tests::ten@HEAD")["verdict"], "pass");
    assert!(files_in(scratch.root()) == before);

    test(&scratch, &["--since", "nowhere"], &["cargo", "test"])
        .run()
        .expect_status(2)
        .expect_stderr("no revision nowhere");
}

#[test]
fn a_cmake_project_is_configured_as_the_users_own_build_was() {
    let scratch = Scratch::new();
    scratch.write("price.c", C_PRICE.replace("> 10", ">= 10"));
    scratch.write("check.c", "#include <assert.h>\nint price(int, int);\nint main(void) { assert(price(10, EACH) == 400); }\n");
    let project = "cmake_minimum_required(VERSION 3.21)\nproject(shop C)\nenable_testing()\n\
        add_executable(check check.c price.c)\nadd_test(NAME ten COMMAND check)\n";
    scratch.write("CMakeLists.txt", project);
    commit(&scratch);
    scratch.write("price.c", ["// Prices.\n", C_PRICE].concat());
    scratch.command("cmake").args(["-B", "build", "-DCMAKE_C_FLAGS=-g -DEACH=50"]).run().success();
    scratch.command("cmake").args(["--build", "build"]).run().success();
    let folder = scratch.path("build").display().to_string();
    let printed = test(&scratch, &["--since", "HEAD"], &["ctest", "--test-dir", &folder])
        .run()
        .expect_status(1);
    printed
        .expect_stdout("It passes on HEAD, and of the 2 hunks since, this one breaks it")
        .expect_stdout("+     if (count > 10)");
}
