//! `ttd translation` lists the code that a trace holds at a position. The tests of the listing
//! itself are in `engine/tests/translations/`.

use regex::Regex;

use crate::harness::Scratch;

/// A forked child runs two versions of generated code, each of which makes a system call.
const PROGRAM: &str = r#"
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
int main(void) {
    char *code = mmap((void *)0x10000000, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (fork()) return wait(0) < 0;
    memcpy(code, "\xb8\x66\0\0\0\x0f\x05\xc3", 8); // getuid
    ((void (*)(void))code)();
    code[1] = 0x68; // getgid
    ((void (*)(void))code)();
}
"#;

#[test]
fn generated_code_is_listed_as_it_was_at_the_tick() {
    let scratch = Scratch::new();
    scratch.compile(scratch.write("program.c", PROGRAM), &[]);
    scratch.record("run.ttd", &["./program"]).run().success();
    let events = scratch.ttd(&["events", "run.ttd", "--process", "2"]).run().success().stdout;
    let list = |position: &str| scratch.ttd(&["translation", "run.ttd", position]).run();
    for (call, number) in [("getuid", "0x66"), ("getgid", "0x68")] {
        let found = Regex::new(&format!(r"(@1/\d+):10000005 .*{call}")).unwrap().captures(&events);
        let tick = &found.unwrap_or_else(|| panic!("{events}"))[1];
        list(&format!("{tick}:10000000"))
            .success()
            .expect_stdout(&format!("0x10000000  mov eax, {number}"))
            .expect_stdout("exit Syscall at 0x10000005")
            .expect_stdout("exit Stale at 0x10000000");
    }
    for position in ["@1:10000000", "@1:ffffffffffffffff"] {
        list(position).expect_status(2).expect_stderr("holds no code at");
    }
    list("@7/1:10000000").expect_status(2).expect_stderr("image 7");
}
