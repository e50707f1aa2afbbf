//! The paper's experiment: its `kselect` task, through a dozen saves and four kinds of fault.

use serde_json::json;

use super::{Project, column, faults, stop};

const START: &str = "    int index = 0;";
/// Runs so far past the end of an array that it must crash.
const OVERRUN: &str = "    static int seen[16];\n    for (int i = 0; i < 4000000; i++)\n        \
    seen[i] = 0;\n    int index = seen[0];";

#[test]
fn each_fault_is_traced_to_its_saves_and_the_analysers_are_scored() {
    let project = Project::kselect();
    let watcher = project.watch("watch --no-judge");
    let save = |replacements: &[(&str, &str)]| project.edit(&watcher, "kselect.c", replacements);
    save(&[("int smaller = 0;", "int smaller = none;")]);
    save(&[("smaller = none;", "smaller = 0; // so far")]);
    save(&[(START, OVERRUN)]);
    save(&[("// so far", "// seen so far")]);
    save(&[(OVERRUN, START)]);
    // A format that does not suit its argument, on a path that no test takes.
    save(&[("        return 2;", "        return printf(\"%u\\n\", -1 * argc);")]);
    save(&[
        ("#define MOST 10000", "#define MOST 20000"),
        ("return a[1] < b[1];", "return a[1] > b[1];"),
        ("smaller++;", "smaller += 1;"),
        ("return index + 1;", "return 1 + index;"),
    ]);
    save(&[("// seen so far", "")]);
    save(&[("a[1] > b[1]", "b[1] > a[1]")]);
    save(&[("        index++;", "        index = (index + 1) % 256;")]);
    save(&[("% 256", "% n")]);
    stop(watcher);

    let history = project.json("history");
    let expected = ["compile error 2 3", "crash 4 6", "wrong answer 8 10", "timeout 11 12"];
    assert_eq!(faults(&history), expected);
    let (crash, wrong) = ("easy: crash", "easy: wrong answer");
    let levels = json!([
        "pass",
        "compile error",
        "pass",
        crash,
        crash,
        "pass",
        "pass",
        wrong,
        wrong,
        "pass",
        "all: timeout",
        "pass"
    ]);
    assert_eq!(column(&history["snapshots"], "level"), levels);
    assert_eq!(history["snapshots"][1]["errors"], json!({"undeclared name": 1}));

    let [gcc, cppcheck] = [0, 1].map(|index| &history["analysers"][index]);
    assert_eq!(cppcheck["found_faults"][0]["fault"], "F2");
    assert_eq!(cppcheck["found_faults"][0]["warning"]["rule"], "arrayIndexOutOfBounds");
    assert_eq!(cppcheck["missed_faults"], json!(["F3", "F4"]));
    assert_eq!(column(&cppcheck["false_warnings"], "save"), json!([7]));
    // Whether gcc sees the overrun depends on its version.
    assert_eq!((&gcc["saves"], &gcc["failures"]), (&json!(11), &json!(0)));
    assert_eq!(gcc["found"].as_u64().unwrap() + gcc["missed"].as_u64().unwrap(), 3);
    project.ttd("history show F2 --all").run().success().expect_stdout("| kselect.c:");
    project.ttd("history").run().success().expect_stdout("F3     wrong answer   save 8   save 10");

    let diff = project.json("history diff F3");
    assert_eq!(diff["hunks"].as_array().unwrap().len(), 4);
    assert_eq!(column(&diff["narrowed"]["hunks"], "added"), json!([["    return a[1] > b[1];"]]));
    let parting = &diff["diff"]["first_divergence"];
    assert!(["rank", "is_less"].contains(&parting["function"].as_str().unwrap()), "{parting}");
    let shown = project.ttd("history diff 4").run().success();
    shown.expect_stdout("+         seen[i] = 0;").expect_stdout("$ ttd diff .ttd/traces/");
}
