//! The call stack at a divergence is right after every way of leaving a function.

use super::*;

const ESCAPES: &str = r#"
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <stdexcept>
#include <sys/mman.h>
#define KEEP __attribute__((noipa))
static sigjmp_buf buffer;
static volatile int is_failing, count;
static const char *how;
KEEP static void decide() {
    if (is_failing) // @decide
        count = count + 1;
}
static void on_signal(int) {
    if (!strcmp(how, "siglongjmp")) siglongjmp(buffer, 1);
    if (!strcmp(how, "inside")) decide();
    count = 0;
}
KEEP static void dive(int depth) {
    if (depth > 0) dive(depth - 1);
    else if (!strcmp(how, "longjmp")) siglongjmp(buffer, 1);
    else if (!strcmp(how, "throw")) throw std::runtime_error("up");
    else raise(SIGUSR1);
    count = 0;
}
KEEP static void generate() {
    auto code = (unsigned char *)mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, "\xeb\x00\xc3", 3);
    ((void (*)())code)();
    memcpy(code, "\x50\xff\xd7\x58\xc3", 5); // push rax; call rdi; pop rax; ret
    ((void (*)(void (*)()))code)(decide);
    count = 0;
}
KEEP static void outer() {
    try {
        if (!strcmp(how, "generated")) generate();
        else if (!sigsetjmp(buffer, 1)) dive(3);
    } catch (const std::exception &) {
    }
    decide();
    count = 0;
}
int main(int argc, char **argv) {
    how = argv[1], is_failing = argc - 2;
    signal(SIGUSR1, on_signal);
    outer();
    return count;
}
"#;

#[test]
fn abandoned_calls_leave_the_stack() {
    for flags in ["-O0", "-O2"] {
        let (scratch, source) = build("escapes.cc", ESCAPES, &[flags]);
        for how in ["longjmp", "throw", "signal", "siglongjmp"] {
            let report =
                compare(&scratch, &format!("./escapes {how} x"), &format!("./escapes {how}"));
            let divergence = assert_diverges_at(&report, &source, "decide");
            assert_eq!(
                own_stack(&divergence["failing"]),
                ["decide", "outer", "main"],
                "{how} {flags}"
            );
        }
    }
}

#[test]
fn the_stack_passes_through_signal_handlers_and_generated_code() {
    let (scratch, source) = build("escapes.cc", ESCAPES, &[]);
    let report = compare(&scratch, "./escapes generated x", "./escapes generated");
    let stack = own_stack(&assert_diverges_at(&report, &source, "decide")["failing"]);
    assert_eq!(stack, ["decide", "generate", "outer", "main"]);

    let report = compare(&scratch, "./escapes inside x", "./escapes inside");
    let stack = own_stack(&assert_diverges_at(&report, &source, "decide")["failing"]);
    assert_eq!(stack, ["decide", "on_signal", "dive", "dive", "dive", "dive", "outer", "main"]);
}
