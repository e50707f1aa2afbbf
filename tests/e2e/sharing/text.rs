//! Text from a trace stays text, in the terminal and in an issue.

use super::{build, pack};
use crate::harness::Scratch;

const RETITLE: &str = "\x1b]0;owned\x07";

/// `bug.ttd`, with an escape sequence and some markup in every place that text can be.
fn hostile_trace() -> Scratch {
    let program = r#"
        #include <stdio.h>
        #include <stdlib.h>
        #line 1 "FILE"
        int main(int argc, char **argv) {
            char *text = argv[argc - 1];
            fopen(text, "r");
            if (argc > 2) /* COMMENT */
                puts(text);
            return 0;
        }
    "#;
    let (file, nasty) =
        ("a<b>`x|[a](b)\x1b[2J.c", format!("{RETITLE}\u{9b}2J ``` <img src=x> @all #1"));
    let program =
        program.replace("FILE", &file.replace('\x1b', "\\033")).replace("COMMENT", &nasty);
    let (scratch, _) = build(&program, &[]);
    scratch.write(file, program.split_once(".c\"\n").unwrap().1);
    scratch.compile_as(RETITLE, "program.c", &[]);
    let (program, line) = (format!("./{RETITLE}"), format!("{nasty}\n```\n# heading"));
    scratch.record("failing.ttd", &[&program, "x", &line]).env(&nasty[..8], "1").run().success();
    scratch.record("passing.ttd", &[&program, &line]).run().success();
    let packing = pack(&scratch, &["failing.ttd", "passing.ttd", "--note", &line]);
    assert_harmless(&packing.env("CLICOLOR_FORCE", "1").run().success().stdout);
    scratch.remove(file);
    scratch
}

#[track_caller]
fn assert_harmless(output: &str) {
    assert!(
        !["\x1b]", "\x1b[2J", "\u{9b}", "\x07"].iter().any(|it| output.contains(it)),
        "{output:?}"
    );
}

#[test]
fn no_escape_sequence_reaches_the_terminal() {
    let scratch = hostile_trace();
    for command in [
        "info bug.ttd --all",
        "info bug.ttd --json",
        "events bug.ttd",
        "diff bug.ttd --all",
        "show bug.ttd puts#1 --frame 1 text",
        "hits bug.ttd main argv[2]",
        "replay bug.ttd",
        "gdb bug.ttd --at main#1 -- -nx -batch -ex next -ex next -ex print(text)",
    ] {
        let outcome = scratch.ttd(&Vec::from_iter(command.split(' '))).spawn_on_terminal().wait();
        assert!(outcome.status < 2 && outcome.stdout.contains("<img"), "{outcome}");
        assert_harmless(&outcome.stdout);
    }
    scratch.replay("bug.ttd").expect_stdout(RETITLE);
    scratch.ttd(&["replay", "--raw", "bug.ttd"]).spawn_on_terminal().wait().expect_stdout(RETITLE);
}

#[test]
fn markdown_keeps_all_of_a_traces_text_in_code() {
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
    let scratch = hostile_trace();
    let command = scratch.ttd(&["diff", "bug.ttd", "--markdown"]).env("CLICOLOR_FORCE", "1");
    let report = command.run().expect_status(1).stdout;
    assert!(!report.contains(|c: char| c.is_control() && c != '\n'), "{report:?}");
    let (mut prose, mut code, mut in_block) = (String::new(), String::new(), false);
    for event in Parser::new_ext(&report, Options::all()) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_block = true,
            Event::End(TagEnd::CodeBlock) => in_block = false,
            Event::Code(text) => code += &text,
            Event::Text(text) => *if in_block { &mut code } else { &mut prose } += &text,
            Event::Start(
                Tag::Paragraph | Tag::Heading { .. } | Tag::List(_) | Tag::Item | Tag::Strong,
            )
            | Event::End(_) => {}
            other => panic!("{other:?} in {report}"),
        }
    }
    for piece in
        ["<b>`x|[a](b)", "<img src=x> @all #1", "\n```\n# heading", "if (argc > 2)", "owned"]
    {
        assert!(code.contains(piece), "no {piece:?} in the code of {report}");
    }
    assert!(prose.contains("First divergence") && prose.contains("Suspects"), "{report}");
    assert!(!prose.contains(['<', '@', '#', '`', '[']) && !prose.contains("heading"), "{report}");
}
