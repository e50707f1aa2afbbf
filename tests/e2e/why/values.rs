//! Values that travel by each way there is, from each kind of input.

use super::Case;

fn record_flows(level: &str) -> Case {
    let case = Case::build("tests/e2e/why/flows.c", &[level, "-lm"]);
    case.scratch.write("data.txt", "0123456789abcdefghijklmnopqrstuvwxyz");
    let input: Vec<u8> = (0..4000).map(|index| b'A' + (index % 26) as u8).collect();
    let command = case.scratch.record("run.ttd", &["./program", "12", "345", "axle"]);
    command.env("LEVEL", "47").stdin(input).run().expect_status(3);
    case
}

fn check_flows(level: &str) {
    let case = record_flows(level);
    let look = |number: u32| case.why(&[&format!("look#{number}"), "value"]);

    let arithmetic = look(1);
    arithmetic.begins("result", "41").passes(&["result", "triple"]).lacks("slice", &["unused"]);
    arithmetic.takes("value", &["arg:1 0+2"]);
    assert_eq!(arithmetic.sources(), ["arg:1"]);

    let copied = look(2);
    copied.passes(&["strcpy", "memmove", "memcpy", "fread"]).lacks("chain", &["neighbour"]);
    copied.takes("value", &["stdin 132+1"]);

    look(3).takes("value", &["env:LEVEL 1+1"]);
    look(4).passes(&["read"]).takes("value", &["file:data.txt 12+4"]);
    look(5).takes("value", &["file:data.txt 21+1"]);

    let chosen = look(6);
    chosen.begins("mode", "7").passes(&["mode", "test"]).lacks("slice", &["other"]);
    chosen.takes("value", &[]).takes("control", &["arg:3 1+1"]);

    let threaded = look(7);
    threaded.begins("worker", "690").takes("value", &["arg:2 0+3"]);
    assert_eq!(threaded.json["chain"][0]["thread"], 2);

    look(8).passes(&["area", "side"]).takes("value", &["arg:1 0+2"]);
    look(9).passes(&["handler", "triple"]).takes("value", &["arg:1 0+2"]);
    let jumped = look(10);
    assert!(jumped.index("slice", "leave").is_some(), "{:#}", jumped.json);
    jumped.passes(&["code"]);

    let child = case.why(&["look#1", "value", "--process", "2"]);
    child.passes(&["child", "inherited"]).takes("value", &["arg:2 0+3"]);

    // The output is "axle is 1035".
    case.why(&["--output", "stdout:2"]).passes(&["printf"]).takes("value", &["arg:3 2+1"]);
    let digit = case.why(&["--output", "stdout:9"]);
    digit.passes(&["printf", "triple"]).takes("value", &["arg:2 0+3"]);
    assert_eq!(digit.sources()[0], "arg:2");

    let exit = case.why(&["failure"]);
    exit.begins("exit", "3").passes(&["exit", "compare"]).lacks("slice", &["printed", "mode"]);
    exit.takes("control", &["arg:3 0+3"]);
}

#[test]
fn in_unoptimised_c() {
    check_flows("-O0");
}

#[test]
fn in_optimised_c() {
    check_flows("-O2");
}

#[test]
fn bytes_that_are_shuffled_come_from_where_the_processor_took_them() {
    let case = Case::build("tests/e2e/why/shuffles.c", &["-O1"]);
    let input: Vec<u8> = (0..1 << 16).map(|index| (index % 64 + 1) as u8).collect();
    let printed =
        case.scratch.record("run.ttd", &["./program"]).stdin(input).run().success().stdout;
    let expected: Vec<u64> = printed.lines().map(|line| line.parse().unwrap()).collect();
    assert!(expected.len() > 250);
    let answer = case.why(&["look#1", "kept"]).json;
    let inputs = answer["inputs"].as_array().unwrap().iter().filter(|input| input["by"] == "value");
    let mut found: Vec<u64> = inputs
        .flat_map(|input| {
            let offset = input["offset"].as_u64().unwrap();
            offset..offset + input["length"].as_u64().unwrap()
        })
        .collect();
    found.sort();
    assert_eq!(found, expected);
}

#[test]
fn what_cannot_be_asked_gets_one_line() {
    let case = record_flows("-O0");
    for (words, message) in [
        (&["--output", "stdout:13"][..], "wrote only 13 bytes to standard output"),
        (&["--output", "stderr:0"], "wrote nothing to standard error"),
        (&["--output", "stdin:0"], "write it as stdout:OFFSET"),
        (&["look#1", "*(int *)value"], "unreadable memory at 0x29"),
        (&["look#1", "valeu"], "valeu"),
        (&["look#1", "value", "--budget", "0"], "give a number above 0"),
    ] {
        let outcome = case.scratch.ttd(&["why", "run.ttd"]).args(words).run().expect_status(2);
        assert!(outcome.stderr.contains(message), "{words:?}: {}", outcome.stderr);
    }
}
