//! A pack holds no byte of the input that its runs do not need. All secrets here are made up.

use std::fmt::Write;

use ttd_trace_format::{EventKind, Trace};

use super::{build, pack};
use crate::harness::{Invocation, Outcome, Scratch, TTD};

pub const TOKEN: &str = "ghp_Zq81-vvKx0PmW7tYb3Lr9";

/// `ttd record ARGUMENTS`, with no variables but these and `PATH`.
pub fn record(scratch: &Scratch, variables: &[&str], arguments: &[&str]) -> Invocation {
    let clean = scratch.command("env").args(["-i", "PATH=/usr/bin:/bin"]).args(variables);
    clean.args([TTD, "record"]).args(arguments)
}

/// Everything in a trace, unpacked, with the system calls' arguments as they were in the registers.
pub fn contents(scratch: &Scratch, name: &str) -> Vec<u8> {
    let trace = Trace::open(&scratch.path(name)).unwrap();
    let mut all = trace.bytes().to_vec();
    for run in trace.runs() {
        for file in run.files.values().filter(|file| !file.path.starts_with(b"/usr/")) {
            let info = trace.debug_info(file.contents);
            let sources = info.iter().flat_map(|info| &info.sources).map(|it| it.contents);
            let supplements = trace.debug_supplements(file.contents).iter().map(|it| it.contents);
            for hash in sources
                .chain(supplements)
                .chain([file.contents])
                .chain(info.and_then(|it| it.debug_file))
            {
                all.extend_from_slice(&trace.blob(hash).unwrap());
            }
        }
        for chunk in run.images.values().flat_map(|image| &image.chunks) {
            let events = trace.events(chunk).unwrap();
            all.extend_from_slice(events.as_bytes());
            let mut reader = events.reader();
            while let Some(event) = reader.next_event().unwrap() {
                if let EventKind::Syscall { arguments, .. } = event.kind {
                    all.extend(arguments.into_iter().flat_map(u64::to_le_bytes));
                }
            }
        }
    }
    all
}

pub fn holds(contents: &[u8], text: &str) -> bool {
    memchr::memmem::find(contents, text.as_bytes()).is_some()
}

pub fn holds_a_piece(contents: &[u8], secret: &str) -> bool {
    (0..secret.len() - 5).any(|at| holds(contents, &secret[at..at + 6]))
}

/// Packs `run.ttd`, which must hold each secret, and checks that no piece of one is left.
#[track_caller]
pub fn pack_without(scratch: &Scratch, options: &[&str], secrets: &[&str]) -> Outcome {
    let packed = pack(scratch, &["run.ttd"]).args(options).run().success();
    let (before, after) = (contents(scratch, "run.ttd"), contents(scratch, "bug.ttd"));
    for secret in secrets {
        assert!(holds_a_piece(&before, secret), "{secret} was never recorded");
        assert!(!holds_a_piece(&after, secret), "{secret} is left: {packed}");
        assert!(!holds_a_piece(packed.stdout.as_bytes(), secret), "{secret} is printed: {packed}");
    }
    packed
}

/// The bytes of an input that had this fate, as `pack --json` reports them.
fn bytes_of(report: &serde_json::Value, input: &str, ending: &str) -> u64 {
    let inputs = report["inputs"].as_array().unwrap();
    inputs.iter().find(|it| it["name"] == input).unwrap()[ending].as_u64().unwrap()
}

#[test]
fn input_that_is_not_needed_goes_whatever_it_is_called_and_however_it_arrives() {
    let program = r#"
        #define _GNU_SOURCE
        #include <fcntl.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/mman.h>
        #include <sys/socket.h>
        #include <sys/uio.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static char buffer[8192], line[99];
        static int slurp(const char *path) { return read(open(path, O_RDONLY), buffer, sizeof buffer); }
        int main(int argc, char **argv) {
            if (argc == 2) return slurp("/proc/self/cmdline") < 0;
            slurp("/proc/self/environ"), slurp("binary"), fgets(line, sizeof line, stdin);
            for (int file = open("pieces", O_RDONLY); read(file, buffer, 7) > 0;) {}
            struct iovec halves[] = {{buffer, 9}, {buffer + 99, 99}};
            readv(open("scattered", O_RDONLY), halves, 2);
            volatile char *private = mmap(0, 99, PROT_READ, MAP_PRIVATE, open("private", O_RDONLY), 0);
            volatile char *shared = mmap(0, 8192, PROT_READ, MAP_SHARED, open("shared", O_RDWR), 0);
            char *page = mmap(0, 99, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
            int ends[2];
            socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
            if (fork() == 0) {
                read(open("by-memory", O_RDONLY), page, 99);
                write(ends[1], buffer, slurp("by-socket"));
                execl(argv[0], argv[0], argv[2], NULL);
            }
            wait(NULL);
            recvmsg(ends[0], &(struct msghdr){.msg_iov = halves, .msg_iovlen = 2}, 0);
            line[0] = *private + *shared + *(volatile char *)page;
            printf("%s\n", getenv("GREETING"));
            fflush(stdout);
            return *argv[1] == 'c' ? *(volatile int *)0 : 0;
        }
    "#;
    let (scratch, _) = build(program, &["-w"]);
    let secret = |seed: u64| {
        let mut random = fastrand::Rng::with_seed(seed);
        String::from_iter((0..15).map(|_| random.lowercase()))
    };
    let all = Vec::from_iter((0..10).map(secret));
    for (name, secret) in
        ["pieces", "scattered", "private", "by-memory", "by-socket"].iter().zip(&all)
    {
        scratch.write(name, format!("it is {secret}\r\n"));
    }
    scratch.write("shared", format!("{:>4103}", all[5]));
    scratch.write("binary", [&b"\x01\x02\xff"[..], all[6].as_bytes(), b"\x03\0\x04"].concat());
    let variables = [&format!("CUSTOMER={}", all[7])[..], "GREETING=hello"];
    let command = ["--checksum", "-o", "run.ttd", "./program", "crash", &all[8]];
    let recorded = record(&scratch, &variables, &command).stdin(all[9].clone()).run();

    let secrets = Vec::from_iter(all.iter().map(String::as_str));
    let report = pack_without(&scratch, &["--json"], &secrets).json();
    assert!(holds(&contents(&scratch, "bug.ttd"), "xx xx xxxxxxxxxxxxxxx\r\n"));
    let needed = |input| bytes_of(&report, input, "needed");
    assert_eq!(["GREETING", "arg:1", "arg:2", "stdin"].map(needed), [5, 5, 0, 0], "{report}");
    assert_eq!(scratch.replay("bug.ttd").stdout, recorded.stdout);
    pack(&scratch, &["bug.ttd"]).run().success().expect_stdout("needed       GREETING, arg:1");
}

#[test]
fn only_the_needed_words_of_an_input_stay() {
    let program = r#"
        #include <stdio.h>
        int main(void) {
            char name[40], city[40];
            int age, sum = 0;
            while (scanf("%39[^,],%d,%39s ", name, &age, city) == 3) sum += age;
            printf("%d\n", sum);
        }
    "#;
    let (scratch, _) = build(program, &[]);
    let mut table = String::new();
    (0..200)
        .for_each(|row| writeln!(table, "Qv{row}Wzykkp,{},Jj{row}Xqorv", 20 + row % 3).unwrap());
    let recorded = record(&scratch, &[], &["-o", "run.ttd", "./program"]).stdin(table).run();
    let report = pack_without(&scratch, &["--json", "--time", "999"], &["Wzykkp", "7Xqorv"]).json();
    assert_eq!(["needed", "unexamined"].map(|it| bytes_of(&report, "stdin", it)), [400, 0]);
    scratch.replay("bug.ttd").expect_output_of(&recorded);

    let hurried = pack(&scratch, &["run.ttd", "--time", "0.000001"]).run().success();
    hurried.expect_stdout("not examined stdin");
    scratch.replay("bug.ttd").expect_output_of(&recorded);
}

#[test]
fn the_ends_of_a_needed_word_go() {
    let (scratch, _) = build("int main(int argc, char **argv) { return argv[1][10]; }", &[]);
    record(&scratch, &[], &["-o", "run.ttd", "./program", "wjahhbqscxQkvdemmtqfz"]).run();
    pack_without(&scratch, &[], &["wjahhbqscx"]).expect_stdout(" xxxxxxxxxxQxxxxxxxxxx ");
}

#[test]
fn what_goes_to_a_file_or_makes_the_fault_stays() {
    let program = r#"
        #include <fcntl.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            int file = open("result", O_RDWR);
            write(file, argv[1], strlen(argv[1]));
            strcpy(mmap(0, 99, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) + 64, argv[2]);
            return *(volatile int *)(long)*argv[3];
        }
    "#;
    let (scratch, _) = build(program, &["-w"]);
    scratch.write("result", format!("earlier Wj4hh2Qs0x{}", "\0".repeat(99)));
    let command = ["-o", "run.ttd", "./program", "stored", "mapped", "wild", "Kv93mmTq1z"];
    record(&scratch, &[], &command).run();
    let packed = pack_without(&scratch, &[], &["Kv93mmTq1z", "Wj4hh2Qs0x"]);
    packed.expect_stdout("./program stored mapped wild xxxxxxxxxx");
}

#[test]
fn old_text_in_the_buffer_of_a_system_call_goes() {
    let program = r#"
        #define _GNU_SOURCE
        #include <dirent.h>
        #include <fcntl.h>
        #include <string.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            static char entries[4096], info[4096];
            for (int at = 0; at < 4000; at += 8) memcpy(entries + at, argv[1], 8);
            getdents64(open("folder", O_RDONLY), entries, sizeof entries);
            if (fork() == 0) _exit(0);
            waitid(P_ALL, 0, (void *)strcat(memset(info, ' ', 64), argv[2]), WEXITED);
        }
    "#;
    let (scratch, _) = build(program, &["-w"]);
    // With its zero, this name leaves seven bytes of padding.
    scratch.write("folder/fives", "");
    record(&scratch, &[], &["-o", "run.ttd", "./program", "Wj4hh2Qs", "Kv93mmTq1z"])
        .run()
        .success();
    pack_without(&scratch, &[], &["Wj4hh2Qs", "Kv93mmTq1z"]).expect_stdout("call-buffers");
}

#[test]
fn each_run_and_each_process_loses_its_input_when_one_process_is_kept() {
    let (scratch, _) = build("int main(int argc, char **argv) { return argc > 2; }", &[]);
    scratch.write("list", "'./program Wj4hh2Qs0x; true'\n'./program Kv93mmTq1z b; exit 1'\n");
    let command = ["-o", "run.ttd", "--each", "list", "sh", "-c"];
    record(&scratch, &["CUSTOMER=Pz7kkLw2vb"], &command).run().success();
    for options in [&[][..], &["--process", "program"]] {
        pack_without(&scratch, options, &["Wj4hh2Qs0x", "Kv93mmTq1z", "Pz7kkLw2vb"]);
        scratch.replay("bug.ttd:1");
        scratch.replay("bug.ttd:2");
    }
}

#[test]
fn interpreters_that_copy_their_environment_do_not_depend_on_it() {
    let scratch = Scratch::new();
    let script = "perl -e 'print 1'; /usr/bin/python3 -S -c 'import os; print(2)'; true";
    let variables = [&format!("API_TOKEN={TOKEN}")[..], "CUSTOMER=Jösé Kv93mmTq1z"];
    record(&scratch, &variables, &["-o", "run.ttd", "bash", "-c", script]).run().success();
    pack_without(&scratch, &["--time", "1"], &[TOKEN]).expect_stdout("API_TOKEN");
}

#[test]
fn a_stored_pack_can_be_packed_again() {
    let scratch = Scratch::new();
    pack(&scratch, &[]).arg(super::stored_trace()).run().success();
    assert_eq!(scratch.replay("bug.ttd").stdout, "signal\nchild\nshared\nwrong\n");
    scratch.ttd(&["diff", "bug.ttd"]).run().expect_status(1).expect_stdout("@divergence");
}
