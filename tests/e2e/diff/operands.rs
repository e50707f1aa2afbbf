//! A branch's operands are those that it tested, wherever in its condition they are written.

use super::*;

/// The names of the first divergence's operands, in order.
#[track_caller]
fn operands(scratch: &Scratch, failing: &str, passing: &str) -> Vec<String> {
    record(scratch, "failing.ttd", failing);
    record(scratch, "passing.ttd", passing);
    let report = diff(scratch, &["failing.ttd", "passing.ttd", "--value-budget=1", "--what-if=0"]);
    let operands = report["first_divergence"]["operands"].as_array().unwrap().iter();
    let mut names = Vec::from_iter(operands.filter_map(|it| it["name"].as_str().map(String::from)));
    names.sort();
    names
}

const QUEUE: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define IS_LATE (hour > 17)
struct queue { int closed, length; };
int main(int argc, char **argv) {
    struct queue queue = {atoi(argv[1]), atoi(argv[2])}, *q = &queue;
    int size = atoi(argv[3]), hour = atoi(argv[4]), limit = 3;
    const char *name = argv[5];
    while (q->closed
           // Then it is full.
           || q->length >= limit
           || abs(size -
                  limit) > 50
           || IS_LATE || strcmp(name, "x") == 0) {
        return puts("refused");
    }
    for (int i = 0;
         i < hour;
         i++)
        srand(size);
    return 0;
}
"#;

#[test]
fn only_the_part_of_a_condition_that_decided_is_shown() {
    let scratch = Scratch::new();
    scratch.write("queue.c", QUEUE);
    for (compiler, stride) in [("gcc", 1), ("clang", 5)] {
        scratch.command(compiler).args(["-g", "-o", "queue", "queue.c"]).run().success();
        // Whatever comes after the deciding part differs too.
        let cases = [
            ("1 1 1 1 a", &["q->closed"][..]),
            ("0 3 1 1 a", &["limit", "q->length"]),
            ("0 1 99 1 a", &["limit", "size"]),
            ("0 1 1 18 a", &["hour"]),
            ("0 1 1 1 x", &["name"]),
            ("0 1 1 1 a", &["hour", "i"]),
        ];
        for (failing, expected) in cases.into_iter().step_by(stride) {
            let found = operands(&scratch, &format!("./queue {failing}"), "./queue 0 2 2 2 b");
            assert_eq!(found, expected, "{compiler}: {failing}");
        }
    }
}

#[test]
fn variables_in_registers_and_rusts_copies_are_told_apart() {
    let text = "#include <stdio.h>\n#include <stdlib.h>
        __attribute__((noipa)) void admit(int closed, int length) {
            if (closed ||
                rand() % 1 + length > 3)
                puts(\"refused\");
            srand(closed + length);
        }
        int main(int argc, char **argv) { admit(atoi(argv[1]), atoi(argv[2])); }";
    let (scratch, _) = build("admit.c", text, &["-O2"]);
    assert_eq!(operands(&scratch, "./admit 1 0", "./admit 0 1"), ["closed"]);

    let text = "fn admit(closed: bool, length: u32, names: &[String]) {
            if closed
                || length > 3 || names.len() > 3
            {
                println!(\"refused\");
            }
        }
        fn main() {
            let words: Vec<String> = std::env::args().collect();
            admit(words[1] == \"1\", words[2].parse().unwrap(), &words);
        }";
    let (scratch, _) = build("admit.rs", text, &[]);
    for (failing, expected) in [("1 2", "closed"), ("0 7", "length"), ("0 2 x", "names")] {
        assert_eq!(operands(&scratch, &format!("./admit {failing}"), "./admit 0 1"), [expected]);
    }
}

#[test]
fn an_operand_has_the_bits_and_the_value_that_were_tested() {
    let text = "#include <stdio.h>\n#include <stdlib.h>
        int main(int argc, char **argv) {
            struct { unsigned full : 1; int size : 5; } box = {atoi(argv[1]), atoi(argv[2])};
            int left = atoi(argv[3]), due = atoi(argv[4]);
            if (box.full || box.size > 4)
                puts(\"refused\");
            if (left-- > 0)
                puts(\"taken\");
            if (--due > 0)
                puts(\"early\");
        }";
    let scratch = Scratch::new();
    scratch.write("box.c", text);
    for compiler in ["gcc", "clang"] {
        scratch.command(compiler).args(["-g", "-o", "box", "box.c"]).run().success();
        record(&scratch, "passing.ttd", "./box 0 1 0 1");
        for (failing, name, values) in [
            ("1 2 0 1", "box.full", ["1", "0"]),
            ("0 9 0 1", "box.size", ["9", "1"]),
            ("0 1 1 1", "left", ["1", "0"]),
            ("0 1 0 2", "due", ["1", "0"]),
        ] {
            record(&scratch, "failing.ttd", &format!("./box {failing}"));
            let report =
                diff(&scratch, &["failing.ttd", "passing.ttd", "--value-budget=1", "--what-if=0"]);
            let expected = serde_json::json!([
                { "name": name, "failing": values[0], "passing": values[1], "differs": true }
            ]);
            assert_eq!(report["first_divergence"]["operands"], expected, "{compiler}");
        }
    }
}
