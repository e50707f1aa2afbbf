//! Everyday programs and language runtimes give their native results under record, and replay.

use std::fs;
use std::path::Path;

use crate::harness::{Outcome, Scratch, TTD, marker_line, repository_path};

/// Runs `command` natively and under record, each in a folder that `prepare` filled, then replays.
/// Returns the recorded run's folder and outcome.
#[track_caller]
fn behaves_as_native(prepare: impl Fn(&Scratch), command: &[&str]) -> (Scratch, Outcome) {
    let (native_folder, scratch) = (Scratch::new(), Scratch::new());
    prepare(&native_folder);
    let native = native_folder.command(command[0]).args(&command[1..]).run().success();
    prepare(&scratch);
    let recorded = scratch.record("run.ttd", command).run().success().expect_output_of(&native);
    assert!(recorded.notices().is_empty(), "expected no warning: {recorded}");
    scratch.replay("run.ttd").expect_output_of(&recorded);
    (scratch, recorded)
}

fn fixture(scratch: &Scratch, name: &str) {
    scratch.copy_in(&format!("tests/e2e/fixtures/{name}"));
}

fn shuffled_numbers(scratch: &Scratch) {
    let lines: String = (0..200_000u64).map(|n| format!("{}\n", n * 7919 % 200_000)).collect();
    scratch.write("numbers", lines);
}

#[test]
fn bash_pipeline() {
    let script = "set -o pipefail
        seq 2000 | grep 7 | sed 's/.*\\(.\\)$/\\1/' | sort | uniq -c | tee >(wc -l >count) | tail -n 3
        while read -r word; do echo \"<$word>\"; done < <(yes again | head -n 2)";
    behaves_as_native(|_| {}, &["bash", "-c", script]).1.expect_stdout("<again>\n<again>\n");
}

#[test]
fn parallel_make_with_gcc() {
    let prepare = |scratch: &Scratch| {
        scratch.write("Makefile", "run: sum\n\t./sum\nsum: sum.o one.o two.o\n");
        scratch.write("one.c", "int one(void) { return 1; }\n");
        scratch.write("two.c", "int two(void) { return 2; }\n");
        let main = "#include <stdio.h>\nint one(void), two(void);\n\
                    int main(void) { printf(\"sum %d\\n\", one() + two()); }\n";
        scratch.write("sum.c", main);
    };
    let (scratch, recorded) = behaves_as_native(prepare, &["make", "-s", "-j2", "CC=gcc"]);
    recorded.expect_stdout("sum 3");
    assert!(scratch.run_info("run.ttd")["processes"].as_u64().unwrap() >= 10);
}

#[test]
fn git_commit() {
    const GIT: &[&str] = &[
        "env",
        "GIT_CONFIG_GLOBAL=/dev/null",
        "GIT_CONFIG_NOSYSTEM=1",
        "GIT_AUTHOR_DATE=1700000000 +0000",
        "GIT_COMMITTER_DATE=1700000000 +0000",
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
    ];
    let git = |scratch: &Scratch, words: &[&str]| {
        scratch.command(GIT[0]).args(&GIT[1..]).args(words).run().success()
    };
    let prepare = |scratch: &Scratch| {
        scratch.write("file", "contents\n");
        git(scratch, &["init", "-b", "main"]);
        git(scratch, &["add", "file"]);
    };
    let (scratch, _) = behaves_as_native(prepare, &[GIT, &["commit", "-m", "Add a file"]].concat());
    git(&scratch, &["fsck", "--strict"]);
    git(&scratch, &["show", "HEAD:file"]).expect_stdout("contents");
}

#[test]
fn cargo_test_builds_and_fails() {
    let scratch = Scratch::new();
    scratch.write("Cargo.toml", "[package]\nname = 'small'\nedition = '2024'\n[workspace]\n");
    let tests = "#[test] fn adds() { assert_eq!(1 + 1, 2); }\n\
                 #[test] fn fails() { assert_eq!(2 + 2, 5); }\n";
    scratch.write("src/lib.rs", tests);
    let cargo = [env!("CARGO"), "test", "--offline", "--target-dir", "target"];
    let recorded = scratch.record("run.ttd", &cargo).run().expect_status(101);
    let recorded = recorded.expect_stderr("Compiling small").expect_stdout("1 passed; 1 failed");
    scratch.remove("target");
    scratch.replay("run.ttd").expect_output_of(&recorded);
}

#[test]
fn python_threads_asyncio_and_subprocess() {
    let prepare = |scratch: &Scratch| fixture(scratch, "concurrency.py");
    let (_, recorded) = behaves_as_native(prepare, &["/usr/bin/python3", "concurrency.py"]);
    recorded.expect_stdout("ONE TWO\nchild 3\n");
}

#[test]
fn node() {
    let prepare = |scratch: &Scratch| fixture(scratch, "runtime.js");
    behaves_as_native(prepare, &["node", "runtime.js"]).1.expect_stdout("total 2999997 total");
}

#[test]
fn java() {
    let built = Scratch::new();
    fixture(&built, "Threads.java");
    built.command("javac").arg("Threads.java").run().success();
    let command = ["java", "-Xmx64m", "-cp", built.root().to_str().unwrap(), "Threads"];
    behaves_as_native(|_| {}, &command).1.expect_stdout("3000000\nnull\noverflow\n");
}

#[test]
fn go() {
    let built = Scratch::new();
    fixture(&built, "goroutines.go");
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("go");
    built.command("go").args(["build", "goroutines.go"]).env("GOCACHE", cache).run().success();
    let program = built.path("goroutines");
    behaves_as_native(|_| {}, &[program.to_str().unwrap()]).1.expect_stdout("338350 recovered");
}

#[test]
fn tokio_server_and_client() {
    let scratch = Scratch::new();
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("tokio-echo");
    let manifest = repository_path("tests/e2e/fixtures/tokio-echo/Cargo.toml");
    let build = scratch.command(env!("CARGO")).args(["build", "--locked", "--manifest-path"]);
    build.arg(manifest).arg("--target-dir").arg(&target).run().success();
    let program = target.join("debug/tokio-echo");
    let program = program.to_str().unwrap();

    let server = scratch.record("server.ttd", &[program]).spawn();
    let address = server.wait_for_stdout("\n");
    let client = scratch.record("client.ttd", &[program, address.trim()]).run().success();
    let server = server.wait().success();
    scratch.replay("client.ttd").expect_output_of(&client.expect_stdout("echoed 36000 bytes"));
    scratch.replay("server.ttd").expect_output_of(&server.expect_stdout("served 36000 bytes"));
}

fn built_with_address_sanitizer() -> Scratch {
    let scratch = Scratch::new();
    fixture(&scratch, "heap_overflow.c");
    scratch.compile("heap_overflow.c", &["-fsanitize=address"]);
    scratch
}

#[test]
fn address_sanitizer_reports_a_heap_overflow() {
    let scratch = built_with_address_sanitizer();
    let line = marker_line(scratch.path("heap_overflow.c"), "overflow");
    let recorded = scratch.record("run.ttd", &["./heap_overflow", "go"]).run().expect_status(1);
    let recorded = recorded.expect_stderr("AddressSanitizer: heap-buffer-overflow");
    let recorded = recorded.expect_stderr(&format!("heap_overflow.c:{line}"));
    scratch.replay("run.ttd").expect_output_of(&recorded);
}

/// At exit LeakSanitizer traces its own process, which must not turn a pass into a failure.
#[test]
fn address_sanitizer_passes_a_clean_run() {
    let scratch = built_with_address_sanitizer();
    let recorded = scratch.record("run.ttd", &["./heap_overflow"]).run().success();
    assert_eq!(recorded.program_stderr(), "");
    scratch.replay("run.ttd").expect_output_of(&recorded.expect_stdout("stored 7"));
}

#[test]
fn tar_with_compression() {
    let prepare = |scratch: &Scratch| {
        shuffled_numbers(scratch);
        scratch.write("folder/inner/file", "contents");
    };
    let command = ["tar", "--sort=name", "--mtime=@0", "-czf", "-", "folder", "numbers"];
    let (scratch, recorded) = behaves_as_native(prepare, &command);
    let listing = scratch.command("tar").arg("-tz").stdin(recorded.stdout_bytes).run();
    listing.success().expect_stdout("folder/inner/file\nnumbers\n");
}

#[test]
fn sort_with_threads_and_temporary_files() {
    let command = ["sort", "-n", "--parallel=2", "-S", "12M", "-T", ".", "numbers"];
    let (_, recorded) = behaves_as_native(shuffled_numbers, &command);
    assert!(recorded.stdout.lines().map(|line| line.parse::<u64>().unwrap()).eq(0..200_000));
}

/// `cat` has the kernel copy from file to file, so the bytes never pass through its memory.
#[test]
fn cat_into_a_file() {
    let scratch = Scratch::new();
    shuffled_numbers(&scratch);
    let script = "exec \"$0\" record -o run.ttd -- cat numbers >copy";
    scratch.command("sh").args(["-c", script, TTD]).run().success();
    let numbers = fs::read(scratch.path("numbers")).unwrap();
    assert!(fs::read(scratch.path("copy")).unwrap() == numbers);
    scratch.remove("numbers");
    assert!(scratch.replay("run.ttd").stdout_bytes == numbers);
}

#[test]
fn perl() {
    let script = r#"
        use POSIX;
        my %seen;
        $seen{$_ % 7}++ for 1 .. 10000;
        print join(",", map { "$_=$seen{$_}" } sort keys %seen), "\n";
        eval { local $SIG{ALRM} = sub { die "alarm\n" }; kill ALRM => $$; 1 while 1 };
        print $@, floor(2.5), `echo child`;
    "#;
    behaves_as_native(|_| {}, &["perl", "-e", script]).1.expect_stdout("alarm\n2child");
}

#[test]
fn less_on_a_terminal() {
    let scratch = Scratch::new();
    scratch.write("text", (1..=500).map(|n| format!("line {n} of text\n")).collect::<String>());
    let record = scratch.record("run.ttd", &["less", "text"]);
    let less = record.env_remove("LESS").env_remove("LESSOPEN").env("LESSHISTFILE", "-");
    let less = less.spawn_on_terminal();
    assert!(!less.wait_for_stdout("line 10 of text").contains("line 500"));
    less.type_keys("G");
    less.wait_for_stdout("(END)");
    less.type_keys("q");
    less.wait().success();
    scratch.replay("run.ttd").expect_stdout("line 1 of text").expect_stdout("line 500 of text");
}

/// The writers share an index through a mapped file. One of them is outside the recording.
#[test]
fn sqlite_in_wal_mode_from_several_processes() {
    let scratch = Scratch::new();
    let sqlite = |sql| scratch.command("sqlite3").args(["db", sql]).run().success();
    sqlite("PRAGMA journal_mode = WAL; CREATE TABLE t(n);");
    let inserts = "INSERT INTO t SELECT count(*) FROM t RETURNING n;\n".repeat(100);
    scratch.write("inserts.sql", format!(".timeout 100000\nPRAGMA synchronous = 0;\n{inserts}"));

    let script = "sqlite3 db <inserts.sql >log & echo started; sqlite3 db <inserts.sql && wait $!";
    let recording = scratch.record("run.ttd", &["sh", "-c", script]).spawn();
    recording.wait_for_stdout("started\n");
    scratch.command("sqlite3").arg("db").stdin(scratch.read("inserts.sql")).run().success();
    let recorded = recording.wait().success();

    sqlite("SELECT count(DISTINCT n) FROM t; PRAGMA integrity_check;").expect_stdout("300\nok\n");
    scratch.remove("db");
    scratch.replay("run.ttd").expect_output_of(&recorded);
}
