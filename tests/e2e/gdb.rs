//! `ttd gdb`, with the real gdb.

mod machine_interface;
mod protocol;

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::harness::{Invocation, Outcome, Scratch, marker_line};

fn recorded(name: &str, source: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(name, source);
    scratch.compile_as("program", name, &[]);
    scratch.record("run.ttd", &["./program"]).run();
    scratch
}

fn recorded_sample(name: &str) -> Scratch {
    recorded(
        name,
        &std::fs::read_to_string(crate::harness::repository_path("samples").join(name)).unwrap(),
    )
}

fn batch(gdb: Invocation, commands: &[&str]) -> Outcome {
    gdb.args(["-nx", "-batch"]).args(commands.iter().flat_map(|command| ["-ex", command])).run()
}

pub fn debug(scratch: &Scratch, at: &str, commands: &[&str]) -> Outcome {
    batch(scratch.ttd(&["gdb", "run.ttd", "--at", at, "--"]), commands)
}

#[track_caller]
pub fn expect_in_order(output: &str, pieces: &[&str]) {
    let mut rest = output;
    for piece in pieces {
        rest = rest
            .split_once(piece)
            .unwrap_or_else(|| panic!("no `{piece}` in its place in:\n{output}"))
            .1;
    }
}

#[test]
fn a_reverse_watch_finds_a_stray_write_after_the_originals_have_gone() {
    let scratch = recorded_sample("stray_write.c");
    let stray = format!("stray_write.c:{}", marker_line(scratch.path("stray_write.c"), "stray"));
    scratch.remove("program");
    scratch.write("stray_write.c", "changed\n".repeat(50));
    let commands = [
        "watch -l account->balance",
        "reverse-continue",
        "delete",
        "reverse-finish",
        "reverse-next",
        "reverse-step",
        "reverse-step",
    ];
    let outcome = debug(&scratch, "end", &commands).success().expect_stderr("");
    expect_in_order(
        &outcome.stdout,
        &["@crash", "SIGSEGV", "Old value", &stray, "@stray", "@long", "\"Ada\""],
    );
}

#[test]
fn conditions_and_watchpoints_of_any_size_work_in_both_directions() {
    let scratch = recorded_sample("stray_write.c");
    let commands = [
        "break deposit if amount == 900000 || amount == 7",
        "continue",
        "continue",
        "reverse-continue",
        "delete",
        "watch accounts",
        "reverse-continue",
        "print i",
        "delete",
        "rwatch balances[0]",
        "continue",
        "print amount",
        "delete",
        "awatch accounts[1].balance",
        "continue",
        "print amount",
        "delete",
        "continue",
        "print $_siginfo.si_signo",
        "break *$pc",
        "continue",
        "continue",
        "delete",
        "continue",
        "reverse-continue",
    ];
    let expected = [
        "amount=7)",
        "amount=900000)",
        "amount=7)",
        "$1 = 13",
        "$2 = 0",
        "$3 = 5",
        "received signal SIGSEGV",
        "$4 = 11",
        "No more reverse-execution history",
        "No more reverse-execution history",
        "_start",
    ];
    expect_in_order(&debug(&scratch, "start", &commands).success().stdout, &expected);
}

const COUNTING: &str = r#"
    struct { int a, b, c; } triple;
    int last;
    void visit(int *pointer, int i) { last = i; }
    int main(void) {
        for (int i = 0; i < 8; i++)
            visit(i % 2 ? &last : 0, i);
        *(long *)&triple = 0x200000001;
        triple.c = 3;
    }"#;

#[test]
fn a_condition_with_no_value_does_not_hide_another_at_the_same_place() {
    let commands = ["break visit if *pointer == 99", "break visit if i == 2", "continue"];
    let outcome = debug(&recorded("a.c", COUNTING), "main#1", &commands).success();
    expect_in_order(&outcome.stdout, &["i=2)"]);
}

#[test]
fn one_write_shows_in_every_watchpoint_that_it_changes() {
    let commands = [
        "watch triple.a",
        "watch triple.b",
        "watch triple.c",
        "continue",
        "continue",
        "continue",
        "reverse-continue",
        "reverse-continue",
        "reverse-continue",
    ];
    let outcome = debug(&recorded("a.c", COUNTING), "main#1", &commands).success();
    let forward = ["New value = 1", "New value = 2", "New value = 3"];
    let backward = ["Old value = 3", "Old value = 2", "Old value = 1"];
    expect_in_order(&outcome.stdout, &[forward, backward].concat());
}

#[test]
fn a_watchpoint_starts_from_the_value_that_goto_arrives_at() {
    let commands =
        ["watch last", "monitor goto visit#6", "continue", "monitor goto visit#6", "continue"];
    let outcome = debug(&recorded("a.c", COUNTING), "main#1", &commands).success();
    expect_in_order(&outcome.stdout, &["Old value = 4\nNew value = 5"; 2]);
}

#[test]
fn threads_that_gdb_holds_still_are_shown_where_they_have_got_to() {
    let source = r#"
        #include <pthread.h>
        #include <unistd.h>
        static int there[2], back[2];
        void mark(void) {}
        static void *work(void *unused) {
            char byte;
            read(there[0], &byte, 1);
            mark();
            write(back[1], "a", 1);
            for (;;) pause();
        }
        static void *brief(void *unused) { return 0; }
        void later(void) {}
        int main(void) {
            pthread_t other;
            char byte;
            pipe(there), pipe(back);
            pthread_create(&other, 0, work, 0);
            write(there[1], "a", 1);
            read(back[0], &byte, 1);
            later();
            pthread_create(&other, 0, brief, 0);
            pthread_join(other, 0);
        }"#;
    let scratch = recorded("a.c", source);
    let lock = "set scheduler-locking on";
    let commands =
        [lock, "backtrace", "thread 1", "break later", "continue", "thread apply 2 backtrace"];
    let outcome = debug(&scratch, "mark#1", &commands).success();
    let (_, after) = outcome.stdout.split_once("later ()").unwrap();
    assert!(after.contains(" work (") && !after.contains("mark ()"), "{after}");
    let outcome = debug(&scratch, "brief#1", &[lock, "continue", "print $_thread"]).success();
    expect_in_order(&outcome.stderr, &["The thread has no more history"]);
    expect_in_order(&outcome.stdout, &["$1 = 3"]);
}

#[test]
fn threads_have_their_own_registers_and_thread_locals() {
    let source = r#"
        #include <errno.h>
        #include <pthread.h>
        static __thread long mine = 5;
        static pthread_barrier_t both;
        void mark(long step) {}
        static void *work(void *number) {
            mine = (long)number;
            errno = 40 + mine;
            pthread_barrier_wait(&both);
            mark(mine);
            pthread_barrier_wait(&both);
            return 0;
        }
        int main(void) {
            pthread_t other;
            pthread_barrier_init(&both, 0, 2);
            pthread_create(&other, 0, work, (void *)2);
            work((void *)1);
            pthread_join(other, 0);
            mark(3);
        }"#;
    let scratch = recorded("a.c", source);
    let own = "print mine * 100 + errno";
    let commands = [
        "break mark",
        "continue",
        "thread 2",
        own,
        "print $fs_base == *(long *)$fs_base",
        "thread 1",
        own,
        "continue",
        "continue",
        "reverse-continue",
        "set $second = step",
        "reverse-continue",
        "print step + $second",
    ];
    let outcome = debug(&scratch, "start", &commands).success();
    expect_in_order(&outcome.stdout, &["$1 = 242", "$2 = 1", "$3 = 141", "(step=3)", "$4 = 3"]);
    for (stepped, other) in
        [("thread 1", "thread apply 2 p $pc"), ("thread 2", "thread apply 1 p $pc")]
    {
        let check = "print $_thread == $thread && $pc < $before && $pc + 16 > $before";
        let commands =
            [stepped, "set $thread = $_thread", "set $before = $pc", other, "reverse-stepi", check];
        let outcome = debug(&scratch, "mark#1", &commands).success();
        expect_in_order(&outcome.stdout, &["$2 = 1"]);
    }
}

#[test]
fn libraries_come_and_go_in_both_directions() {
    let scratch = Scratch::new();
    scratch.write(
        "src/plugin.c",
        "__thread int calls;\nint plug(int n) {\n calls += n;\n return n; // inside\n}\n",
    );
    scratch.write("build/.keep", "");
    let build = "cd build && gcc -g -shared -fPIC -o plugin.so ../src/plugin.c && \
        objcopy --only-keep-debug plugin.so plugin.debug && objcopy -S --add-gnu-debuglink=plugin.debug plugin.so";
    scratch.command("sh").args(["-c", build]).run().success();
    let source = r#"
        #include <dlfcn.h>
        int main(void) {
            void *library = dlopen("build/plugin.so", RTLD_NOW);
            ((int (*)(int))dlsym(library, "plug"))(6);
            return dlclose(library);
        }"#;
    scratch.write("a.c", source);
    scratch.compile("a.c", &[]);
    scratch.record("run.ttd", &["./a"]).run().success();
    ["src", "build", "a", "a.c"].into_iter().for_each(|name| scratch.remove(name));
    for (at, command) in [("start", "continue"), ("end", "reverse-continue")] {
        let outcome =
            debug(&scratch, at, &["break plugin.c:4", command, "print calls", "backtrace"])
                .success();
        expect_in_order(&outcome.stdout, &["plug (n=6)", "// inside", "$1 = 6", "in main ()"]);
    }
    // The stop that was to follow the news of a library does not take the place of a step back.
    let commands =
        ["catch load", "continue", "set $before = $pc", "reverse-stepi", "print $pc != $before"];
    expect_in_order(&debug(&scratch, "main#1", &commands).success().stdout, &["$1 = 1"]);
}

const THROWER: &str = "#include <stdexcept>
    extern \"C\" void attempt() { try { throw 42; } catch (int) {} }
    int main() { attempt(); }";

#[test]
fn a_catchpoint_outlives_a_trip_to_before_its_library_was_loaded() {
    let scratch = recorded("a.cc", THROWER);
    let there_and_back = ["reverse-continue", "reverse-continue", "continue", "print $_exception"];
    let commands = [
        &["catch throw", "break __cxa_begin_catch", "reverse-continue"],
        &there_and_back[..],
        &["continue"],
    ];
    let outcome = debug(&scratch, "end", &commands.concat()).success();
    let thrown = "(exception thrown)";
    expect_in_order(&outcome.stdout, &[thrown, "No more", thrown, "$1 = 42", "Breakpoint 2"]);
}

#[test]
fn a_catchpoint_outlives_a_library_whose_place_another_takes() {
    let source = r#"
        #include <dlfcn.h>
        int main(void) {
            dlclose(dlopen("libm.so.6", RTLD_NOW));
            ((void (*)(void))dlsym(dlopen("./plugin.so", RTLD_NOW), "attempt"))();
            return 0;
        }"#;
    let scratch = Scratch::new();
    scratch.compile_as("plugin.so", scratch.write("plugin.cc", THROWER), &["-shared", "-fPIC"]);
    scratch.compile(scratch.write("a.c", source), &[]);
    scratch.record("run.ttd", &["./a"]).run().success();
    let commands = ["catch throw", "reverse-continue", "reverse-continue", "continue"];
    let thrown = "(exception thrown)";
    expect_in_order(
        &debug(&scratch, "end", &commands).success().stdout,
        &[thrown, "No more", thrown],
    );
}

#[test]
fn signals_stop_it_and_vector_registers_show() {
    let source = r#"
        #include <signal.h>
        static void handle(int number) {}
        int main(void) {
            static const long lanes[4] = {1, 2, 3, 4};
            signal(SIGUSR1, handle);
            signal(SIGALRM, handle);
            raise(SIGALRM);
            __asm__ volatile("vmovdqu %0, %%ymm9" : : "m"(lanes));
            raise(SIGUSR1);
        }"#;
    let commands = [
        "continue",
        "print $ymm9.v4_int64",
        "break handle",
        "continue",
        "backtrace",
        "delete",
        "reverse-continue",
    ];
    let outcome = debug(&recorded("a.c", source), "start", &commands).success();
    let expected = [
        "signal SIGUSR1",
        "{1, 2, 3, 4}",
        "number=10",
        "<signal handler called>",
        "main ()",
        "signal SIGUSR1",
    ];
    expect_in_order(&outcome.stdout, &expected);
}

#[test]
fn a_step_tells_of_a_trap_and_a_signal_of_the_users_is_not_delivered() {
    let source = r#"
        #include <signal.h>
        static void handle(int number) {}
        void trap(void) { __asm__ volatile("int3"); }
        int main(void) {
            signal(SIGTRAP, handle);
            signal(SIGUSR1, handle);
            raise(SIGUSR1);
            trap();
        }"#;
    let scratch = recorded("a.c", source);
    let outcome = debug(&scratch, "trap#1", &["next"]).success();
    expect_in_order(&outcome.stderr, &["receives SIGTRAP"]);
    expect_in_order(&outcome.stdout, &["Program stopped", "int3"]);
    let outcome = debug(&scratch, "main#1", &["signal SIGUSR2", "continue"]).success();
    expect_in_order(&outcome.stdout, &["signal SIGUSR1", "signal SIGTRAP"]);
    assert_eq!(outcome.notices().iter().filter(|it| it.contains("that signal")).count(), 1);
}

#[test]
fn monitor_commands_move_and_arm_stateful_breakpoints() {
    let scratch = recorded_sample("double_free.c");
    let second =
        scratch.ttd(&["show", "--json", "run.ttd", "rename_entry#2"]).run().success().json();
    let commands = [
        "monitor goto rename_entry#2",
        "print name",
        "monitor when",
        "monitor goto nowhere#1",
        "break rename_entry",
        "monitor goto rename_entry#3",
        "monitor goto start",
        "delete",
        "monitor break double-free",
        "continue",
        "up",
        "monitor goto end",
        "reverse-continue",
        "up",
    ];
    let outcome = debug(&scratch, "failure", &commands).success();
    expect_in_order(
        &outcome.stdout,
        &["@second", "\"beta\"", "\"gamma\"", "_start", "@second", "@second"],
    );
    let position = format!("\n{}\n", second["position"].as_str().unwrap());
    expect_in_order(
        &outcome.stderr,
        &[&position, "no function is named nowhere", "1 match", "freed twice", "freed twice"],
    );
}

#[test]
fn cpp_values_print_and_unchanged_sources_keep_their_paths() {
    let source = "#include <vector>\nint main() {\n std::vector<int> v{4, 5};\n return v.at(7);\n}";
    let scratch = recorded("a.cpp", source);
    let by_path = format!("break {}:3", scratch.path("a.cpp").display());
    let commands = ["print v", &by_path, "reverse-continue", "monitor goto failure"];
    let outcome = debug(&scratch, "failure", &commands).success();
    expect_in_order(&outcome.stdout, &["= {4, 5}", "Breakpoint 1, main", "return v.at(7)"]);
    assert!(!outcome.stdout.contains("Warning"), "{}", outcome.stdout);
}

#[test]
fn changes_are_refused_and_the_status_is_gdbs() {
    let scratch = recorded_sample("stray_write.c");
    let commands = ["set var amount = 9", "set $rax = 1", "print amount", "quit 7"];
    let outcome = debug(&scratch, "end", &commands).expect_status(7);
    expect_in_order(&outcome.stdout, &["$1 = 5"]);
    assert_eq!(outcome.notices().iter().filter(|it| it.contains("cannot be changed")).count(), 2);
    let outcome = scratch.ttd(&["gdb", "run.ttd"]).env("PATH", "/nonexistent").run();
    outcome.expect_status(2).expect_stderr(
        "ttd: gdb is not installed; install it, name another with --gdb, or use --listen\n",
    );
}

#[test]
fn no_script_of_a_trace_is_run_and_nothing_is_left_behind() {
    let source = r#"
        __asm__(".pushsection .debug_gdb_scripts, \"MS\", @progbits, 1\n.byte 4\n"
                ".asciz \"inline\\nprint('the script ran')\\n\"\n.popsection");
        int main(void) {}"#;
    let scratch = recorded("a.c", source);
    let trusting = ["-iex", "set auto-load safe-path /"];
    expect_in_order(
        &batch(scratch.command("gdb").args(trusting).arg("program"), &[]).stdout,
        &["the script ran"],
    );
    std::fs::create_dir(scratch.path("my tmp")).unwrap();
    let gdb =
        scratch.ttd(&["gdb", "run.ttd", "--"]).args(trusting).env("TMPDIR", scratch.path("my tmp"));
    let outcome = batch(gdb, &["break main", "continue"]).success();
    expect_in_order(&outcome.stdout, &["int main(void)"]);
    assert!(!outcome.stdout.contains("the script ran"));
    assert_eq!(scratch.path("my tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn ctrl_c_stops_a_long_continue_and_not_the_server() {
    let scratch = recorded(
        "a.c",
        "long count;\nvoid tick(void) { count++; }\nint main(void) { while (count < 300000000) tick(); }",
    );
    let gdb = scratch
        .ttd(&["gdb", "run.ttd", "--at", "main#1", "--", "-nx"])
        .env("TERM", "dumb")
        .spawn_on_terminal();
    gdb.type_keys("break tick if count < 0\nset debug remote 1\ncontinue\n");
    gdb.wait_for_stdout("vCont;c");
    gdb.type_keys("\x03");
    gdb.wait_for_stdout("received signal SIGINT");
    gdb.type_keys("set debug remote 0\nprint count < 300000000\nquit\n");
    expect_in_order(&gdb.wait().success().stdout, &["$1 = 1"]);
}

#[test]
fn an_interrupted_continue_still_says_that_a_condition_had_no_value() {
    let scratch = recorded(
        "a.c",
        "long count, *none;\nvoid tick(void) { count++; }\nint main(void) { while (count < 300000000) tick(); }",
    );
    let gdb = scratch
        .ttd(&["gdb", "run.ttd", "--at", "main#1", "--", "-nx"])
        .env("TERM", "dumb")
        .spawn_on_terminal();
    gdb.type_keys("break tick if *none == 1\nset debug remote 1\ncontinue\n");
    gdb.wait_for_stdout("vCont;c");
    // The search must have met the breakpoint by the time of the interruption.
    std::thread::sleep(std::time::Duration::from_secs(2));
    gdb.type_keys("\x03");
    gdb.wait_for_stdout("received signal SIGINT");
    gdb.type_keys("set debug remote 0\nquit\n");
    gdb.wait().success().expect_stdout("a condition had no value");
}

#[test]
fn a_gdb_elsewhere_gets_the_binaries_and_nothing_else() {
    let scratch = recorded_sample("stray_write.c");
    scratch.remove("program");
    let server = scratch.ttd(&["gdb", "run.ttd", "--at", "end", "--listen", "0"]).spawn();
    let announcement = server.wait_for_stderr("target remote");
    let address =
        announcement.split([' ', ';']).find(|word| word.starts_with("127.0.0.1:")).unwrap();
    // A damaged packet is asked for again, and its sender's leaving does not end the server.
    let mut stranger = TcpStream::connect(address).unwrap();
    let mut answer = [0];
    stranger.write_all(b"$m0,1#00").and_then(|()| stranger.read_exact(&mut answer)).unwrap();
    assert_eq!(&answer, b"-");
    drop(stranger);
    let local = format!("remote get {} copy", scratch.path("run.ttd").display());
    let commands = [&format!("target remote {address}"), &local, "backtrace", "info proc mappings"];
    let outcome = batch(scratch.command("gdb"), &commands).success();
    expect_in_order(
        &outcome.stdout,
        &["#0  deposit (account=", "in main ()", "libc.so.6", "[stack]"],
    );
    assert!(!scratch.path("copy").exists());
    server.wait().success();
}
