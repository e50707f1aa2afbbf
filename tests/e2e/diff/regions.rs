//! After a divergence the runs are matched again, however they left and whatever they called.

use super::*;

/// The argument's bits say which of the marked conditions hold.
const DETOURS: &str = r#"
#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <stdexcept>
#include <thread>
#define KEEP __attribute__((noipa))
static volatile int bits, sink;
static jmp_buf buffer;
KEEP static void work() { sink = sink + 1; }
KEEP static void descend(int depth) {
    if (depth < 3 + (bits & 1) * 4) // @recursion
        descend(depth + 1);
    work();
}
KEEP static void odd(int n);
KEEP static void even(int n) {
    if (n < 10 + (bits & 2) * 10) // @tail
        odd(n + 1);
}
KEEP static void odd(int n) { even(n + 1); }
__attribute__((always_inline)) static inline void inlined(int turn) {
    if ((bits & 4) == turn) // @inlined
        work();
}
KEEP static void leave(int depth) {
    if (depth > 0)
        leave(depth - 1);
    else if (bits & 8) // @jump
        longjmp(buffer, 1);
    work();
}
KEEP static void fail(int depth) {
    if (depth > 0)
        fail(depth - 1);
    else if (bits & 16) // @throw
        throw std::runtime_error("up");
    work();
}
static void on_signal(int) {
    if (bits & 32) // @handler
        work();
    work();
}
KEEP static void in_thread() {
    if (bits & 64) // @thread
        work();
    work();
}
int main(int argc, char **argv) {
    bits = atoi(argv[1]);
    signal(SIGUSR1, on_signal);
    descend(0);
    even(0);
    inlined(1);
    inlined(4);
    if (!setjmp(buffer))
        leave(3);
    try {
        fail(3);
    } catch (const std::exception &) {
    }
    raise(SIGUSR1);
    std::thread(in_thread).join();
    for (int i = 0; i < 5 + (bits & 128); i++) // @loop
        work(); // @body
    work(); // @after
    if (bits & 256) // @last
        abort();
}
"#;

#[test]
fn each_detour_is_one_region() {
    let markers = ["recursion", "tail", "inlined", "jump", "throw", "handler", "thread", "loop"];
    for flags in ["-O0", "-O2"] {
        let (scratch, source) = build("detours.cc", DETOURS, &[flags]);
        let report = compare(&scratch, "./detours 255", "./detours 0");
        let regions = report["divergences"].as_array().unwrap();
        assert_eq!(lines(&report["divergences"]), marked(&source, &markers), "{flags} {report:#}");
        assert_eq!((regions.len(), &regions[0]), (markers.len(), &report["first_divergence"]));
        assert!(regions.iter().all(|region| region["failing_end"] != "end"), "{report:#}");
    }
}

#[test]
fn a_region_has_its_sizes_its_end_and_its_operands() {
    let (scratch, source) = build("detours.cc", DETOURS, &[]);
    let report = compare(&scratch, "./detours 128", "./detours 0");
    let region = assert_diverges_at(&report, &source, "loop");
    // Each turn is the loop's line, the call, and the one line of `work`.
    assert_eq!((&region["failing_size"], &region["passing_size"]), (&(128 * 3).into(), &0.into()));
    assert_eq!(region["rejoin"]["line"], marker_line(&source, "after"));
    let bits =
        serde_json::json!({ "name": "bits", "failing": "128", "passing": "0", "differs": true });
    assert_eq!((&region["operands"][0], &region["operands"][1]["name"]), (&bits, &"i".into()));
    for side in ["failing", "passing"] {
        let end = region[format!("{side}_end")].as_str().unwrap();
        let shown = scratch.ttd(&["show", "--json", &format!("{side}.ttd"), end]).run().success();
        assert_eq!(shown.json()["line"], region["rejoin"]["line"]);
    }
}

#[test]
fn the_report_names_the_first_and_the_last_on_one_screen() {
    let (scratch, source) = build("detours.cc", DETOURS, &[]);
    let report = compare(&scratch, "./detours 511", "./detours 0");
    assert_eq!(report["last_divergence"]["line"], marker_line(&source, "last"));
    assert_eq!(report["last_divergence"]["failing_end"], "end");
    let text = scratch.ttd(&["diff", "failing.ttd", "passing.ttd"]).run().expect_status(1);
    for part in [
        "SIGABRT",
        "First divergence",
        "Last before the failure",
        "bits = 511",
        "Suspects",
        "9 divergences",
        "ttd why failing.ttd",
    ] {
        assert!(text.stdout.contains(part), "{part}: {text}");
    }
    assert!(text.stdout.lines().count() <= 32, "{text}");
    let all = scratch.ttd(&["diff", "--all", "failing.ttd", "passing.ttd"]).run().stdout;
    assert_eq!(
        all.lines()
            .skip_while(|it| !it.starts_with("Divergences"))
            .filter(|it| it.contains(" passing  @"))
            .count(),
        9
    );
}

#[test]
fn a_result_that_no_variable_holds_is_shown_as_the_machine_compared_it() {
    let text = "#include <string.h>\nint main(int argc, char **argv) {\n if (strlen(*++argv) > 3)\n  argc++;\n}\n";
    let report = compare(&build("length.c", text, &["-g0"]).0, "./length abcde", "./length ab");
    let operand = &report["first_divergence"]["operands"][0];
    assert_eq!(
        (&operand["failing"], &operand["passing"]),
        (&"5 with 3".into(), &"2 with 3".into())
    );
}

#[test]
fn an_interpreter_that_executes_more_instructions_gets_back_in_step() {
    let text = "static volatile int sink;
        static void run(const char *code) {
            for (;;)
                switch (*code++) { // @switch
                case 'a': sink += 1; break;
                case 'b': sink += 2; break;
                case 'c': sink += 3; break;
                case 'd': sink += 4; break;
                case 'e': sink += 5; break;
                case 'f': return;
                }
        }
        int main(int argc, char **argv) { run(argv[1]); }";
    let (scratch, source) = build("machine.c", text, &[]);
    let plain = "abcd".repeat(6);
    let [longer, shorter] =
        [format!("{plain}ee{plain}{plain}f"), format!("{plain}{plain}e{plain}f")];
    let report = compare(&scratch, &format!("./machine {longer}"), &format!("./machine {shorter}"));
    assert_diverges_at(&report, &source, "switch");
    let regions = report["divergences"].as_array().unwrap().iter();
    let sizes =
        regions.map(|it| ["failing_size", "passing_size"].map(|side| it[side].as_u64().unwrap()));
    // An instruction is the dispatch, its case, and the jump back.
    assert_eq!(Vec::from_iter(sizes), [[2 * 3, 0], [0, 3]]);
}

const SERVICE: &str = r#"
#include <stdlib.h>
#include <string.h>
static int total;
static void handle(const char *request) {
    int *slot = &total;
    if (request[0] == 'g')
        return;
    if (request[1] == '!') // @bang
        slot = NULL; // @fault
    int amount = request[2] - '0'; // @amount
    *slot += amount;
}
int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        handle(argv[i]);
}
"#;

#[test]
fn a_failing_call_is_compared_with_the_nearest_that_returned() {
    let (scratch, source) = build("service.c", SERVICE, &[]);
    record(&scratch, "run.ttd", "./service get p+1 get p+2 get p!1 p+3");
    for call in ["handle", "handle#6", "handle#last"] {
        let report = diff(&scratch, &["run.ttd", "--call", call]);
        assert_diverges_at(&report, &source, "bang");
        assert_eq!(lines(&report["only_failing"]), marked(&source, &["fault"]));
        let numbers = ["failing", "passing"].map(|side| report[side]["call"]["number"].clone());
        assert_eq!(numbers, [6, 4]);
    }
    let report = diff(&scratch, &["run.ttd", "--call", "handle#2"]);
    let first = &report["first_divergence"];
    assert_eq!((&first["kind"], &first["passing_value"]), (&"value".into(), &"\"p+2\"".into()));

    record(&scratch, "lone.ttd", "./service p!1");
    for (trace, call, message) in [
        ("run.ttd", "handle#7", "only 6 calls"),
        ("run.ttd", "serve", "never called serve"),
        ("run.ttd", "handle#x", "not a call"),
        ("lone.ttd", "handle", "no other call of handle returned"),
    ] {
        scratch.ttd(&["diff", trace, "--call", call]).run().expect_status(2).expect_stderr(message);
    }
}

#[test]
fn a_call_that_panicked_in_another_thread_is_the_failing_one() {
    let text = "fn serve(n: u32) -> u32 {
            if n == 2 { // @two
                panic!();
            }
            n
        }
        fn main() {
            for n in 0..5 {
                let _ = std::thread::spawn(move || serve(n)).join();
            }
        }";
    let (scratch, source) = build("panics.rs", text, &[]);
    record(&scratch, "run.ttd", "./panics");
    let report = diff(&scratch, &["run.ttd", "--call", "serve"]);
    assert_diverges_at(&report, &source, "two");
    assert_eq!(report["failing"]["ending"], "exited with status 0");
    assert_eq!(report["failing"]["call"]["number"], 3);
}
