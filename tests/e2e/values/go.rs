//! Go's values and goroutines, beside what the program prints of them.

use super::*;

#[test]
fn values_and_goroutines_are_as_go_prints_them() {
    let scratch = Scratch::new();
    scratch.write("values.go", include_str!("go_values.go"));
    let build =
        scratch.command("go").args(["build", "-gcflags=-N -l", "-o", "program", "values.go"]);
    build.env("GOCACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/go")).run().success();
    let traceback = scratch.record("run.ttd", &["./program"]).run().success().program_stderr();
    let moment = format!("{}#1", marked(&scratch, "values.go", "shown"));
    assert_shown_as_printed(&scratch, &moment);

    let shown = ask(&scratch, "show", &[&moment]).success().json();
    assert_eq!(shown["locals"]["one"], "map[4: 16]");
    let own_of = |stack: &Value| -> Vec<String> {
        let own = stack.as_array().unwrap().iter().filter(|frame| frame["own"] == true);
        own.map(|frame| frame["function"].as_str().unwrap().into()).collect()
    };
    let printed = Vec::from_iter(traceback.split("\n\n"));
    assert_eq!(printed.len(), 3, "{traceback}");
    for text in printed {
        let is_it = |it: &&Value| {
            text.starts_with(&format!("goroutine {} [{}]", it["id"], it["state"].as_str().unwrap()))
        };
        let goroutine = shown["goroutines"].as_array().unwrap().iter().find(is_it).expect(text);
        let innermost = text.lines().find(|line| line.starts_with("main.")).unwrap();
        assert_eq!(own_of(&goroutine["stack"])[0], innermost.split('(').next().unwrap());
    }

    let compares = format!("{}#1", marked(&scratch, "values.go", "compares"));
    let stack = &ask(&scratch, "show", &[&compares]).success().json()["stack"];
    assert_eq!(own_of(stack), ["main.main.func1", "main.main"], "{stack}");
}
