//! Calls in expressions, in `ttd show` and in gdb.

use serde_json::Value;

use crate::gdb::{debug, expect_in_order};
use crate::harness::{Scratch, marker_line};

/// A program of this folder, whose run is `run.ttd`.
struct Recorded {
    scratch: Scratch,
    source: &'static str,
}

impl Recorded {
    fn new(source: &'static str, recipe: &str) -> Self {
        let (scratch, mut words) = (Scratch::new(), recipe.split(' '));
        scratch.copy_in(&format!("tests/e2e/calls/{source}"));
        let compiler = scratch.command(words.next().unwrap());
        compiler.args(["-g", "-o", "program", source]).args(words).run().success();
        scratch.record("run.ttd", &["./program"]).run().success();
        Self { scratch, source }
    }

    fn line(&self, marker: &str) -> String {
        format!("{}:{}", self.source, marker_line(self.scratch.path(self.source), marker))
    }

    fn here(&self) -> String {
        self.line("here") + "#1"
    }

    #[track_caller]
    fn show(&self, when: &str, words: &[&str]) -> Value {
        self.scratch.ttd(&["show", "--json", "run.ttd", when]).args(words).run().success().json()
    }

    /// A value may be preceded by an address.
    #[track_caller]
    fn expect_values(&self, expected: &[(&str, &str)]) -> Value {
        let shown = self.show(&self.here(), &Vec::from_iter(expected.iter().map(|it| it.0)));
        for (expression, value) in expected {
            let text = shown["values"][expression].as_str().unwrap();
            let text =
                text.strip_prefix("0x").and_then(|it| it.split_once(' ')).map_or(text, |it| it.1);
            assert_eq!(text, *value, "{expression}");
        }
        shown
    }

    #[track_caller]
    fn expect_errors(&self, expected: &[(&str, &str)]) {
        for (expression, message) in expected {
            let outcome = self.scratch.ttd(&["show", "run.ttd", &self.here(), expression]).run();
            let said = outcome.expect_status(2).stderr;
            assert!(said.contains(message), "{expression}: {said}");
        }
    }
}

#[test]
fn c_functions_take_and_return_each_kind_of_value() {
    for recipe in ["gcc", "clang -O2"] {
        let program = Recorded::new("functions.c", recipe);
        let shown = program.expect_values(&[
            ("add(add(1, 2), counter) * 2", "20"),
            ("bump() + bump()", "17"),
            ("counter", "7"),
            ("mix(1.5, 2, 3, -1)", "5"),
            ("many(1, 2, 3, 4, 5, 6, 7, -2)", "-123"),
            ("third(10)", "2.5"),
            ("filled(3)", "{words = {3, 3, 3, 3, 4}}"),
            ("last(filled(8))", "9"),
            ("is_green(1)", "1"),
            ("joined(\"time \", \"travel\")", "\"time travel\""),
            ("sum(2, 1.5, 2.25f)", "3.75"),
            ("strlen(joined(\"a\", \"bc\"))", "3"),
            ("(int)toupper('a')", "65"),
            ("year()", "1"),
            ("(void)add(1, 2)", "void"),
            ("dump(0)", "void"),
        ]);
        assert_eq!(shown["printed"], serde_json::json!({"dump(0)": "end"}));
    }
}

#[test]
fn a_call_sees_the_frame_and_its_thread_and_changes_neither() {
    let program = Recorded::new("functions.c", "gcc");
    let shown = program.expect_values(&[
        ("moved(origin, 2)", "{x = 3, y = 2.5}"),
        ("operation(local, 1)", "6"),
        ("none && value_of(none)", "0"),
        ("none ? value_of(none) : value_of(list.next)", "2"),
        ("clear(&local)", "void"),
        ("local", "5"),
        ("dump(&list)", "void"),
        ("own_value()", "1"),
    ]);
    assert_eq!(shown["printed"]["dump(&list)"], "node 1\nnode 2\nend");
    let text =
        program.scratch.ttd(&["show", "run.ttd", &program.here(), "dump(&tail)"]).run().success();
    assert!(text.stdout.contains("Printed by dump(&tail)\n  node 2\n  end\n"), "{}", text.stdout);
    let position = shown["position"].as_str().unwrap();
    let in_other = program.show(position, &["--thread", "2", "own_value()"]);
    assert_eq!(in_other["values"]["own_value()"], "2");
}

#[test]
fn a_call_without_a_result_says_why() {
    let program = Recorded::new("functions.c", "gcc");
    program.expect_errors(&[
        ("value_of(none)", "killed by SIGSEGV"),
        ("leave()", "exit with status 4"),
        ("spin()", "had not returned"),
        ("lock()", "waits for another thread"),
        ("inlined(1)", "inlined everywhere"),
        ("add(1)", "do not fit add(int, int)"),
        ("value_of(&origin)", "do not fit"),
        ("toupper('a')", "cast the call"),
        ("nowhere()", "no function named nowhere"),
        ("counter()", "not a function"),
    ]);
    let hits = program.scratch.ttd(&["hits", "run.ttd", &program.line("here"), "--if", "bump()"]);
    let said = hits.run().expect_status(2).stderr;
    assert!(said.contains("cannot be called here"), "{said}");
}

#[test]
fn cpp_methods_are_chosen_as_the_compiler_would() {
    for recipe in ["g++", "clang++"] {
        let program = Recorded::new("methods.cc", recipe);
        let shown = program.expect_values(&[
            ("shape->area()", "16"),
            ("owned->area()", "16"),
            ("constant.number()", "3"),
            ("square.label()", "\"unit\""),
            ("square.describe()", "\"a square that is called unit\""),
            ("square.describe().size()", "28"),
            ("square.pick('a')", "1"),
            ("square.pick(2.5f)", "2"),
            ("square.pick(\"a\")", "3"),
            ("square.pick(1, 2)", "4"),
            ("square.pick(square)", "53"),
            ("square.access()", "1"),
            ("constant.access()", "2"),
            ("Shape::dimensions()", "2"),
            ("hidden.get()", "8"),
            ("both.who()", "2"),
            ("plus_id(4)", "7"),
            ("twice(4) + twice(0.25)", "8.5"),
            ("id_of(&square) + id_of(nullptr)", "2"),
            ("numbers.at(2)", "6"),
            ("square.show()", "void"),
        ]);
        assert_eq!(shown["printed"]["square.show()"], "side 4");
        let inside = program.show("Square::show#1", &["access() + number()"]);
        assert_eq!(inside["values"]["access() + number()"], "5");
        program.expect_errors(&[
            ("square.unused()", "no code"),
            ("square.pick(1L)", "could mean"),
            ("by_value(square.name)", "needs a constructor"),
            ("fail()", "terminate called"),
        ]);
    }
}

#[test]
fn rust_functions_and_methods_are_called_where_the_convention_is_certain() {
    let program = Recorded::new("methods.rs", "rustc");
    let shown = program.expect_values(&[
        ("point.scaled(0.5)", "3.5"),
        ("point.area()", "12"),
        ("boxed.area()", "30"),
        ("Point::new(1, 2)", "Point { x: 1, y: 2 }"),
        ("Point::new(7, 2).label(\"at \")", "\"at 7\""),
        ("count(name, 'a') + count(\"nn\", 'n')", "6"),
        ("first_word(\"to be\")", "\"to\""),
        ("doubled(&small, true)", "42"),
        ("point.show()", "void"),
    ]);
    assert_eq!(shown["printed"]["point.show()"], "x is 3");
    program.expect_errors(&[("total(three)", "cannot be sure how it takes [u64; 3]")]);
}

#[test]
fn gdb_calls_functions_and_the_replay_stays_as_it_was() {
    let program = Recorded::new("functions.c", "gcc");
    let commands = [
        "print add(local, 2)",
        "print bump() + bump()",
        "call clear(&local)",
        "info locals",
        "print counter * 10 + local",
        "print joined(\"time \", \"travel\")",
        "print mix(1.5, 2, 3, -1)",
        "print moved(origin, 2)",
        "print filled(3)",
        "call dump(&list)",
        "print value_of(none)",
        "call leave()",
        "call spin()",
        "set var local = 1",
        &format!("break {}", program.line("later")),
        "continue",
        "thread 2",
        "print own_value()",
        "thread 1",
        "print local",
        "reverse-next",
        "print local",
    ];
    let outcome = debug(&program.scratch, &program.here(), &commands).success();
    let expected = [
        "$1 = 7\n",
        "$2 = 17\n",
        "local = 5\n",
        "$3 = 75\n",
        "\"time travel\"",
        "$5 = 5\n",
        "{x = 3, y = 2.5}",
        "{3, 3, 3, 3, 4}",
        "@later",
        "$8 = 2\n",
        "$9 = 13\n",
        "@here",
        "$10 = 5\n",
    ];
    expect_in_order(&outcome.stdout, &expected);
    let said = ["node 1\nnode 2\nend\n", "by SIGSEGV", "status 4", "had not returned"];
    expect_in_order(&outcome.stderr, &said);
    assert!(outcome.stderr.contains("cannot be changed") && !outcome.stderr.contains("buffered"));
}

#[test]
fn gdb_calls_methods_even_at_a_crash() {
    let program = Recorded::new("methods.cc", "g++");
    let commands = ["print numbers.size()", "print shape->area()", "print square.describe()"];
    let outcome = debug(&program.scratch, &program.here(), &commands).success();
    expect_in_order(&outcome.stdout, &["$1 = 3\n", "$2 = 16\n", "a square that is called unit"]);

    let scratch = Scratch::new();
    scratch.write("a.c", "int next(int n) { return n + 1; }\nint main() { return *(int *)0; }\n");
    scratch.compile("a.c", &[]);
    scratch.record("run.ttd", &["./a"]).run();
    let outcome = debug(&scratch, "end", &["print next(4)", "print $_siginfo.si_signo"]).success();
    expect_in_order(&outcome.stdout, &["$1 = 5\n", "$2 = 11\n"]);
}
