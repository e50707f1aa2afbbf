//! A recording that exits with 0 opens and replays, at a cost in step with what the program did.
//! If anything was not stored, the status is 125.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::harness::{Scratch, TTD, marker_line};

const GIB: u64 = 1 << 30;

/// `probe FILE private|shared COUNT` adds up that many bytes, spread evenly over the file.
const PROBE: &str = r#"
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
int main(int count, char **words) {
    int fd = open(words[1], O_RDONLY), sharing = words[2][0] == 'p' ? MAP_PRIVATE : MAP_SHARED;
    long size = lseek(fd, 0, SEEK_END), probes = atol(words[3]), sum = 0;
    unsigned char *view = mmap(0, size, PROT_READ, sharing, fd, 0);
    for (int pass = 0; pass < 2; pass++)
        for (long i = 0; i < probes; i++) sum += view[size / probes * i];
    printf("%ld\n", sum); // @sum
}
"#;

fn with_probe() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile(scratch.write("probe.c", PROBE), &[]);
    scratch
}

fn size_of_trace(scratch: &Scratch) -> u64 {
    scratch.path("run.ttd").metadata().unwrap().len()
}

#[test]
fn a_mapped_file_costs_what_is_touched() {
    let scratch = with_probe();
    let mut random = fastrand::Rng::with_seed(1);
    let mut contents: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(24 << 20).collect();
    // A core file is ELF too, but no program.
    contents[..18].copy_from_slice(b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x04\0");
    scratch.write("data", &contents);
    scratch.write("small", "x");
    scratch.record("run.ttd", &["./probe", "small", "private", "1"]).run().success();
    let least = size_of_trace(&scratch);
    let sum: u64 = (0..8).map(|index| 2 * u64::from(contents[index * (3 << 20)])).sum();
    for sharing in ["private", "shared"] {
        scratch.record("run.ttd", &["./probe", "data", sharing, "8"]).run().success();
        assert!(size_of_trace(&scratch) < least + 100_000, "{sharing}");
        scratch.replay("run.ttd").expect_stdout(&sum.to_string());

        // What was never touched is not known, and must not be shown as zeros.
        let line = format!("probe.c:{}", marker_line(scratch.path("probe.c"), "sum"));
        let value = |index: usize| {
            let expression = format!("(int)view[{index}]");
            scratch.ttd(&["hits", "run.ttd", &line, &expression]).run().stdout
        };
        assert!(value(3 << 20).contains(&format!("= {}", contents[3 << 20])), "{}", value(3 << 20));
        let why = scratch.ttd(&["why", "run.ttd", &format!("{line}#1"), "sum"]).run().success();
        why.expect_stdout(&format!("data, byte {}", 3 << 20));
        assert!(!value(1 << 20).contains("= 0"), "{}", value(1 << 20));
    }
}

#[test]
fn more_scattered_touches_than_the_kernel_has_mappings() {
    let scratch = with_probe();
    let (file, probes) = (File::create(scratch.path("huge")).unwrap(), 70_000);
    file.set_len(200 * GIB).unwrap();
    for index in (0..probes).step_by(1000) {
        file.write_all_at(&[3], 200 * GIB / probes * index).unwrap();
    }
    let record = scratch.record("run.ttd", &["./probe", "huge", "private", &probes.to_string()]);
    record.run().success().expect_stdout("420");
    scratch.replay("run.ttd").expect_stdout("420");
}

#[test]
fn many_branches_between_reads_of_shared_memory() {
    let scratch = Scratch::new();
    let source = r#"
        #include <stdio.h>
        #include <sys/mman.h>
        __attribute__((noipa)) static int odd(int number) { return number & 1; }
        int main(void) {
            volatile char *shared = mmap(0, 4096, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
            long sum = 0;
            for (int read = 0; read < 4000; read++) {
                sum += *shared;
                for (int call = 0; call < 10000; call++) sum += odd(call);
            }
            printf("%ld\n", sum);
        }"#;
    scratch.compile(scratch.write("calls.c", source), &["-O1"]);
    scratch.record("run.ttd", &["./calls"]).run().success();
    scratch.replay("run.ttd").expect_stdout("20000000");
}

#[test]
fn running_out_of_descriptors_is_never_silent() {
    let scratch = Scratch::new();
    let children = "for i in $(seq 40); do sleep 0.3 & done; wait";
    let mut statuses = Vec::new();
    for limit in [32, 48, 56, 64, 256] {
        let script =
            format!("ulimit -n {limit}; exec {TTD} record -o run.ttd -- sh -c '{children}'");
        let recorded = scratch.command("sh").args(["-c", &script]).run();
        statuses.push(recorded.status);
        match recorded.status {
            0 => _ = scratch.replay("run.ttd"),
            _ => _ = recorded.expect_status(125).expect_stderr("ulimit -n"),
        }
    }
    assert_eq!((statuses[0], statuses[4]), (125, 0));
}

#[test]
fn a_child_that_cannot_be_recorded_fails_the_recording() {
    let scratch = Scratch::new();
    let source = r#"int main(void) { asm volatile("int $0x80" : : "a"(20)); }"#;
    scratch.compile(scratch.write("old.c", source), &[]);
    scratch.write("list", "'./old; true'\ntrue\n");
    let record = scratch.record("run.ttd", &["sh", "-c", "./old; true"]);
    record.run().expect_status(125).expect_stderr("int 0x80");
    assert_eq!(scratch.run_info("run.ttd")["complete"], false);
    let each = ["record", "--each", "list", "-o", "runs.ttd", "--", "sh", "-c"];
    scratch.ttd(&each).run().expect_status(125);
}

#[test]
fn a_vfork_child_that_cannot_be_recorded_fails_the_recording() {
    let scratch = Scratch::new();
    let source = r#"
        #include <unistd.h>
        int main(void) { if (!vfork()) { asm volatile("int $0x80" : : "a"(20)); _exit(0); } }"#;
    scratch.compile(scratch.write("old.c", source), &[]);
    scratch.record("run.ttd", &["./old"]).run().expect_status(125).expect_stderr("int 0x80");
}

#[test]
fn the_cause_of_a_failed_recording_is_named_after_any_number_of_warnings() {
    let scratch = Scratch::new();
    let source = r#"
        #include <unistd.h>
        int main(void) {
            for (int unknown = 5000; unknown < 5300; unknown++) syscall(unknown);
            asm volatile("int $0x80" : : "a"(20));
        }"#;
    scratch.compile(scratch.write("old.c", source), &[]);
    let recorded = scratch.record("run.ttd", &["./old"]).run().expect_status(125);
    recorded.expect_stderr("further warnings are left out").expect_stderr("int 0x80");
}

#[test]
fn a_signal_that_cannot_reach_its_signalfd_fails_the_recording() {
    let scratch = Scratch::new();
    let source = r#"
        #include <signal.h>
        #include <sys/signalfd.h>
        #include <unistd.h>
        int main(int count, char **words) {
            sigset_t set;
            sigemptyset(&set), sigaddset(&set, SIGFPE), sigprocmask(SIG_BLOCK, &set, 0);
            if (*words[1] == 'e') raise(SIGFPE);
            if (count == 2) dup2(signalfd(-1, &set, SFD_NONBLOCK), 9);
            if (count == 2 && *words[1] == 'i') execl(*words, *words, "late", "again", NULL);
            if (*words[1] == 'l') raise(SIGFPE);
            return read(9, &(struct signalfd_siginfo){}, 128) != 128;
        }"#;
    scratch.compile(scratch.write("waits.c", source), &[]);
    for way in ["early", "late", "inherited"] {
        scratch.command("sh").args(["-c", "./waits $0", way]).run().success();
        let recorded = scratch.record("run.ttd", &["./waits", way]).run();
        recorded.expect_status(125).expect_stderr("that a signalfd waits for cannot be recorded");
    }
}

#[test]
fn a_process_that_would_outlive_the_owner_of_its_memory_fails_the_recording() {
    let scratch = Scratch::new();
    let source = r#"
        #define _GNU_SOURCE
        #include <sched.h>
        #include <unistd.h>
        static char stack[65536];
        static int linger(void *unused) { return sleep(60); }
        int main(void) { return clone(linger, stack + sizeof stack, CLONE_VM, 0) < 0; }"#;
    scratch.compile(scratch.write("shares.c", source), &[]);
    scratch.record("run.ttd", &["./shares"]).run().expect_status(125).expect_stderr("outlive");
}

#[test]
fn a_limit_of_the_format_fails_the_recording_and_keeps_what_came_before() {
    let scratch = Scratch::new();
    let source = r#"
        #include <unistd.h>
        int main(void) { for (int depth = 0; depth < 1005 && !fork(); depth++) {} }"#;
    scratch.compile(scratch.write("chain.c", source), &["-static"]);
    let recorded = scratch.record("run.ttd", &["./chain"]).run();
    recorded.expect_status(125).expect_stderr("1000 nested forks");
    assert_eq!(scratch.run_info("run.ttd")["complete"], false);
}

#[test]
fn a_binary_that_is_overwritten_while_it_runs() {
    let scratch = Scratch::new();
    let source = r#"
        #include <stdio.h>
        #include <stdlib.h>
        const char padding[PADDING] = "first";
        int main(int count, char **words) { return system(words[1]) || puts(padding) < 0; }"#;
    scratch.write("program.c", source);
    let record = |padding: &str, command: &str| {
        scratch.compile("program.c", &[padding]);
        scratch.command("touch").args(["-d", "2001-01-01", "program"]).run().success();
        scratch.record("run.ttd", &["./program", command]).run()
    };
    let overwrite = "sed s/first/later/ program > new; cat new 1<> program";
    record("-DPADDING=100", &format!("{overwrite}; rm program")).success().expect_stdout("first");
    scratch.replay("run.ttd").expect_stdout("first");

    record("-DPADDING=5000000", "touch program").success();
    for harmless in ["rm program", "mv program old", "cp program new; mv new program"] {
        record("-DPADDING=5000000", harmless).success();
        scratch.replay("run.ttd").expect_stdout("first");
    }
    for afterwards in [
        "true",
        "rm program",
        "mv program moved",
        "mv new program",
        "touch -d 2001-01-01 program",
        "cat old 1<> program",
        "sed s/later/first/ new 1<> program; touch -d 2001-01-01 program",
        "rm program; kill -KILL $PPID",
    ] {
        let overwritten = record("-DPADDING=5000000", &format!("{overwrite}; {afterwards}"));
        overwritten.expect_status(125).expect_stderr("program was overwritten while it ran");
    }

    scratch.compile("program.c", &["-DPADDING=5000000"]);
    let after_its_end = format!("./program true; {overwrite}");
    scratch.record("run.ttd", &["sh", "-c", &after_its_end]).run().success();
}

#[test]
fn only_a_trace_is_replaced() {
    let scratch = Scratch::new();
    scratch.write("notes.c", "int precious;\n");
    std::os::unix::fs::symlink("notes.c", scratch.path("link")).unwrap();
    for name in ["notes.c", "link"] {
        let refused = scratch.record(name, &["touch", "ran"]).run();
        refused.expect_status(125).expect_stderr("is not a trace");
    }
    assert!(scratch.read("notes.c") == "int precious;\n" && !scratch.path("ran").exists());

    scratch.write("empty", "");
    std::os::unix::fs::symlink("empty", scratch.path("latest")).unwrap();
    for (name, word) in [("empty", "one"), ("empty", "two"), ("latest", "three")] {
        scratch.record(name, &["echo", word]).run().success();
        scratch.replay("empty").expect_stdout(word);
    }

    // The program puts a file of its own in the old trace's place.
    let recorded = scratch.record("empty", &["sh", "-c", "echo mine > empty"]).run();
    recorded.expect_status(125).expect_stderr("empty.partial");
    assert_eq!(scratch.read("empty"), "mine\n");
    scratch.replay("empty.partial");
}

#[test]
fn the_program_removes_or_overwrites_the_trace() {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("build")).unwrap();
    scratch.record("build/run.ttd", &["sh", "-c", "rm -r build; echo clean"]).run().success();
    scratch.replay("build/run.ttd").expect_stdout("clean");
    let recorded = scratch.record("out", &["sh", "-c", "echo text > out"]).run();
    recorded.expect_status(125).expect_stderr("something else wrote to it");
}

#[test]
fn a_reader_mentions_a_newer_unfinished_recording() {
    let scratch = Scratch::new();
    scratch.record("run.ttd", &["echo", "old"]).run().success();
    let killed = scratch.record("run.ttd", &["sh", "-c", "kill -KILL $PPID; sleep 60"]).run();
    killed.expect_status(137);
    for command in ["replay", "info", "events"] {
        let read = scratch.ttd(&[command, "run.ttd"]).run().success();
        assert!((read.stderr + &read.stdout).contains("run.ttd.partial is a newer"), "{command}");
    }
    scratch.record("run.ttd", &["echo", "new"]).run().success();
    assert_eq!(scratch.replay("run.ttd").stderr, "");
}
