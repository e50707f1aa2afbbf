//! No byte of a secret is left in a pack, and a run that needs one is refused.

use ttd_trace_format::EventKind;

use super::forgery::Forgery;
use super::{build, pack};
use crate::harness::Scratch;

const TOKEN: &str = "ghp_Zq81-vvKx0PmW7tYb3Lr9";

/// Everything in a trace, unpacked, with the system calls' arguments as they were in the registers.
fn contents(scratch: &Scratch, name: &str) -> Vec<u8> {
    let Forgery { blobs, chunks, .. } = Forgery::of(&scratch.path(name));
    let mut all = std::fs::read(scratch.path(name)).unwrap();
    all.extend(blobs.into_values().flatten());
    for (.., events) in chunks {
        let mut reader = ttd_trace_format::EventReader::new(&events.items);
        while let Some(event) = reader.next_event().unwrap() {
            if let EventKind::Syscall { arguments, .. } = event.kind {
                all.extend(arguments.into_iter().flat_map(u64::to_le_bytes));
            }
        }
        all.extend(events.items);
    }
    all
}

fn holds(contents: &[u8], text: &str) -> bool {
    memchr::memmem::find(contents, text.as_bytes()).is_some()
}

fn holds_a_piece(contents: &[u8], secret: &str) -> bool {
    (0..secret.len() - 5).any(|at| holds(contents, &secret[at..at + 6]))
}

#[test]
fn a_secret_goes_from_wherever_it_is() {
    let program = r#"
        #include <fcntl.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            char *token = getenv("API_TOKEN"), pieces[64] = "";
            int file = open("settings", O_RDONLY);
            for (int at = 0; read(file, pieces + at, 7) == 7; at += 7) {}
            char *mapped = mmap(NULL, 64, PROT_READ, MAP_PRIVATE, file, 0);
            register long lingering asm("r9") = *(long *)(token + 4);
            long number = 39;
            asm volatile("syscall" : "+a"(number) : "r"(lingering) : "rcx", "r11");
            printf("%d\n", strcmp(token, "TOKEN") | strcmp(token, argv[1]) | strcmp(token, pieces) | strcmp(token, mapped));
        }
    "#;
    let (scratch, _) = build(&program.replace("\"TOKEN\"", &format!("{TOKEN:?}")), &[]);
    scratch.write("settings", TOKEN);
    let record = scratch.ttd(&["record", "--checksum", "-o", "run.ttd", "--", "sh", "-c"]);
    let record = record.arg("./program $API_TOKEN; true").env("API_TOKEN", TOKEN);
    let record =
        record.env("DATABASE_URL", "pg://ada:Wj4hh2Qs0x@db/x").env("CUSTOMER", "Kv93mmTq1z");
    let recorded = record.env("DB_PASSWORD", "h4Xq").env("COLOUR", "ultramarine").run().success();
    assert_eq!(recorded.stdout, "0\n");
    assert!(holds_a_piece(&contents(&scratch, "run.ttd"), TOKEN));

    let note = format!("I used {TOKEN}");
    let arguments = ["run.ttd", "--redact", "CUSTOMER", "--note", &note, "--json"];
    let packed = pack(&scratch, &arguments).run().success();
    let (left, report) = (contents(&scratch, "bug.ttd"), packed.json());
    for secret in [TOKEN, "Wj4hh2Qs0x", "Kv93mmTq1z"] {
        assert!(
            !holds_a_piece(&left, secret) && !packed.stdout.contains(secret),
            "{secret} is left"
        );
    }
    assert!(
        !holds(&left, "=h4Xq") && holds(&left, "COLOUR=ultramarine") && holds(&left, "pg://ada:")
    );
    let names = |field: &str| report["secrets"][field].to_string();
    assert!(
        names("too_short").contains("DB_PASSWORD") && !names("too_short").contains("API_TOKEN")
    );
    assert!(names("overwritten").contains("API_TOKEN") && names("in_files").contains("program.c"));
    scratch.replay("bug.ttd").expect_output_of(&recorded);
}

#[test]
fn a_run_that_depends_on_a_secret_is_refused_by_its_name() {
    let program = r#"
        #include <stdio.h>
        #include <stdlib.h>
        int main(int argc, char **argv) {
            char *token = getenv("API_TOKEN");
            if (*argv[1] == 'b' && *token == 'g')
                puts("a GitHub token");
            if (*argv[1] == 'o')
                printf("a header that is long enough %s\n", token);
            return *argv[1] == 's' ? *token : 0;
        }
    "#;
    let (scratch, _) = build(program, &[]);
    for (way, complaint) in
        [("branch", "program.c:6"), ("status", "exit_group"), ("output", "output")]
    {
        let record = scratch.record("run.ttd", &["./program", way]).env("API_TOKEN", TOKEN);
        record.env("IDLE_SECRET", "Wj4hh2Qs0x").run();
        let refused = pack(&scratch, &["run.ttd"]).run().expect_status(2).expect_stderr(complaint);
        let refused = refused.expect_stderr("--keep API_TOKEN");
        assert!(!refused.stderr.contains("IDLE") && !scratch.path("bug.ttd").exists(), "{refused}");
    }
    pack(&scratch, &["run.ttd", "--allow-changed-output"]).run().success();
    assert!(scratch.replay("bug.ttd").stdout.ends_with(&format!(" {}\n", "x".repeat(TOKEN.len()))));
    assert!(!holds(&contents(&scratch, "bug.ttd"), "enough ghp"));

    pack(&scratch, &["run.ttd", "--keep", "API_TOKEN"]).run().success().expect_stdout("kept");
    let left = contents(&scratch, "bug.ttd");
    assert!(holds(&left, TOKEN) && !holds(&left, "Wj4hh2Qs0x"));
}

#[test]
fn interpreters_that_copy_their_environment_do_not_depend_on_it() {
    let scratch = Scratch::new();
    let script = "perl -e 'print 1'; /usr/bin/python3 -S -c 'import os; print(2)'; true";
    scratch.record("run.ttd", &["bash", "-c", script]).env("API_TOKEN", TOKEN).run().success();
    pack(&scratch, &["run.ttd"]).run().success().expect_stdout("API_TOKEN");
    assert!(!holds_a_piece(&contents(&scratch, "bug.ttd"), TOKEN));
}
