//! A replay needs nothing but its trace, and changes nothing outside itself.

use std::fs;
use std::io::{ErrorKind, Read};
use std::net::TcpListener;

use nix::sys::signal::Signal;

use crate::harness::Scratch;

/// Builds `work/main`, which prints a word each from itself, a library, a read and a mapping.
fn build(scratch: &Scratch, word: &str) {
    let main = r#"
        #include <fcntl.h>
        #include <stdio.h>
        #include <sys/mman.h>
        #include <unistd.h>
        const char *from_library(void);
        int main(void) {
            char was_read[4] = "";
            int input = open("work/input", O_RDONLY);
            const char *mapped = mmap(NULL, 3, PROT_READ, MAP_PRIVATE, input, 0);
            if (read(input, was_read, 3) != 3) return 1;
            printf("%s %s %s %s\n", WORD, from_library(), was_read, mapped);
        }
    "#;
    let define = format!("-DWORD=\"{word}\"");
    scratch.write("work/input", word);
    scratch.write("work/main.c", main);
    scratch.write("work/word.c", "const char *from_library(void) { return WORD; }\n");
    scratch.compile_as("work/libword.so", "work/word.c", &[&define, "-shared", "-fPIC"]);
    let link = [&define, "-Lwork", "-lword", "-Wl,-rpath,$ORIGIN"];
    scratch.compile_as("work/main", "work/main.c", &link);
}

#[test]
fn program_library_and_input_may_change_or_vanish() {
    let scratch = Scratch::new();
    build(&scratch, "old");
    scratch.record("old.ttd", &["work/main"]).run().success().expect_stdout("old old old old");
    build(&scratch, "new");
    scratch.record("new.ttd", &["work/main"]).run().success().expect_stdout("new new new new");
    assert_eq!(scratch.replay("old.ttd").stdout, "old old old old\n");

    // Nor may it lean on anything kept beside the trace or in the user's home.
    let elsewhere = Scratch::new();
    fs::copy(scratch.path("new.ttd"), elsewhere.path("moved.ttd")).unwrap();
    drop(scratch);
    let replay = elsewhere.ttd(&["replay", "moved.ttd"]).env("HOME", elsewhere.root());
    assert_eq!(replay.env_remove("XDG_CACHE_HOME").run().success().stdout, "new new new new\n");
}

#[test]
fn input_environment_and_time_come_from_the_trace() {
    let scratch = Scratch::new();
    let record = scratch.record("run.ttd", &["sh", "-c", "cat; echo $WORD $$; date +%N"]);
    let recorded = record.stdin("typed ").env("WORD", "old").run().expect_stdout("typed old");
    let replay = scratch.ttd(&["replay", "run.ttd"]).stdin("other ").env("WORD", "new");
    replay.run().success().expect_output_of(&recorded);
}

#[test]
fn files_are_left_alone() {
    let scratch = Scratch::new();
    let prepare = || ["appended", "removed", "mapped"].map(|name| scratch.write(name, "before"));
    prepare();
    let script = "import mmap, os\n\
                  open('appended', 'a').write('!'); os.remove('removed'); os.mkdir('made')\n\
                  mmap.mmap(os.open('mapped', os.O_RDWR), 0)[:] = b'after!'";
    scratch.record("run.ttd", &["/usr/bin/python3", "-S", "-c", script]).run().success();
    assert_eq!([scratch.read("appended"), scratch.read("mapped")], ["before!", "after!"]);

    let files = prepare();
    scratch.remove("made");
    let trace = fs::read(scratch.path("run.ttd")).unwrap();
    scratch.replay("run.ttd");
    assert!(files.iter().all(|file| fs::read(file).unwrap() == b"before"));
    assert!(!scratch.path("made").exists());
    assert!(fs::read(scratch.path("run.ttd")).unwrap() == trace);
}

#[test]
fn no_connection_is_made() {
    let scratch = Scratch::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!("echo hi >/dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
    scratch.record("run.ttd", &["bash", "-c", &script]).run().success();
    let mut received = String::new();
    listener.accept().unwrap().0.read_to_string(&mut received).unwrap();
    assert_eq!(received, "hi\n");

    scratch.replay("run.ttd");
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn no_signal_is_sent() {
    let scratch = Scratch::new();
    let count =
        "trap 'echo signalled' USR1; trap exit USR2; echo ready; while :; do sleep 0.02; done";
    let bystander = scratch.command("sh").args(["-c", count]).spawn();
    bystander.wait_for_stdout("ready");
    let script = format!("kill -USR1 {}", bystander.pid());
    scratch.record("run.ttd", &["sh", "-c", &script]).run().success();
    bystander.wait_for_stdout("signalled");

    scratch.replay("run.ttd");
    bystander.signal(Signal::SIGUSR2);
    assert_eq!(bystander.wait().stdout, "ready\nsignalled\n");
}
