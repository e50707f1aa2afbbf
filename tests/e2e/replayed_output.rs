//! Output that is hard to give back: unusual calls, and workers that run abreast.

use std::fs;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use crate::harness::{Scratch, TTD};

/// Records `main`, built from these statements, with that standard output.
fn record_to(scratch: &Scratch, statements: &str, output: impl Into<Stdio>) {
    let headers = ["fcntl.h", "sys/socket.h", "unistd.h"].map(|it| format!("#include <{it}>\n"));
    scratch.write("main.c", format!("{}int main(void) {{ {statements} }}", headers.concat()));
    scratch.compile_as("main", "main.c", &["-D_GNU_SOURCE"]);
    let mut record = Command::new(TTD);
    record.args(["record", "-o", "run.ttd", "--", "./main"]).current_dir(scratch.root());
    assert!(record.stdout(output).status().unwrap().success());
}

#[test]
fn a_batch_of_messages_to_a_socket_is_replayed() {
    let (scratch, (mut ours, theirs)) = (Scratch::new(), UnixStream::pair().unwrap());
    let statements = r#"
        struct iovec parts[] = {{"one ", 4}, {"two ", 4}, {"three", 5}};
        struct mmsghdr batch[] = {{{.msg_iov = parts, .msg_iovlen = 2}},
                                  {{.msg_iov = parts + 2, .msg_iovlen = 1}}};
        return sendmmsg(1, batch, 2, 0) != 2;"#;
    record_to(&scratch, statements, OwnedFd::from(theirs));
    let mut sent = String::new();
    ours.read_to_string(&mut sent).unwrap();
    assert_eq!(sent, "one two three");
    assert_eq!(scratch.replay("run.ttd").stdout, sent);
}

#[test]
fn a_splice_into_the_middle_of_the_output_lands_there() {
    let scratch = Scratch::new();
    let statements = r#"
        int ends[2];
        loff_t offset = 4;
        if (pipe(ends) || write(1, "0123456789", 10) != 10 || write(ends[1], "ab", 2) != 2) return 1;
        return splice(ends[0], NULL, 1, &offset, 2, 0) != 2 || offset != 6;"#;
    record_to(&scratch, statements, fs::File::create(scratch.path("output")).unwrap());
    assert_eq!(scratch.read("output"), "0123ab6789");
}

#[test]
fn much_output_behind_a_slow_process_keeps_its_order() {
    let scratch = Scratch::new();
    let script = "awk 'BEGIN { while (n < 3000000) n++; print n }'; seq 3000000; /bin/echo end";
    let recorded = scratch.record("run.ttd", &["sh", "-c", script]).run().success();
    assert!(recorded.stdout.len() > 20_000_000);
    assert!(scratch.replay("run.ttd").stdout == recorded.stdout);
}
