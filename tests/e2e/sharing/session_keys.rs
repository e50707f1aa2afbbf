//! A pack is refused if its replay would give away a connection's keys or a session's id.

use super::secrets::record;
use super::{build, pack};
use crate::harness::Scratch;

/// Packs `run.ttd`, which must be refused for this cause until its session keys are kept.
#[track_caller]
fn expect_refusal(scratch: &Scratch, cause: &str) {
    let pack = || pack(scratch, &["run.ttd", "--time", "0.001"]);
    pack().run().expect_status(2).expect_stderr(cause).expect_stderr("--keep session-keys");
    assert!(!scratch.path("bug.ttd").exists());
    assert_eq!(pack().args(["--keep", "session-keys"]).run().success().stderr, "");
    std::fs::remove_file(scratch.path("bug.ttd")).unwrap();
}

#[test]
fn a_tls_connection_is_refused_and_a_capture_of_one_is_not() {
    // It runs its arguments with a connected socket as descriptor 9, and keeps what they send first.
    let server = r#"
import os, socket, ssl, subprocess, sys
ours, theirs = socket.socketpair()
os.dup2(theirs.fileno(), 9)
client = subprocess.Popen(sys.argv[1:], pass_fds=[9])
open("capture", "wb").write(ours.recv(9999, socket.MSG_PEEK))
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("certificate", "key")
connection = context.wrap_socket(ours, server_side=True)
connection.send(b"hello")
sys.exit(client.wait())
"#;
    let client = r#"
import socket, ssl
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
print(context.wrap_socket(socket.socket(fileno=9)).recv(9))
"#;
    let scratch = Scratch::new();
    scratch.write("server.py", server);
    scratch.write("client.py", client);
    let script = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=a -keyout key -out certificate
        python3 server.py env -i $0 record -o run.ttd -- /usr/bin/python3 -I client.py";
    let recorded = scratch.command("sh").args(["-ec", script, crate::harness::TTD]).run();
    recorded.success().expect_stdout("hello");
    expect_refusal(&scratch, "makes a TLS connection");

    record(&scratch, &[], &["-o", "run.ttd", "sh", "-c", "cat capture | wc -c"]).run().success();
    pack(&scratch, &["run.ttd", "--time", "0.001"]).run().success();
}

#[test]
fn each_protocol_is_known_by_an_exchange_of_greetings() {
    // It reads its peer's greeting, and with an argument it answers in kind.
    let program = r#"
        #include <unistd.h>
        int main(int argc, char **argv) {
            char greeting[999];
            long length = read(0, greeting, sizeof greeting);
            return argc > 1 && write(1, greeting, length) != length;
        }
    "#;
    let (scratch, _) = build(program, &[]);
    let random = &[0xa7; 48][..];
    let hello = b"\x16\x03\x01\x00\x60\x01\x00\x00\x5c\x03\x03";
    let datagram = b"\x16\xfe\xff\0\0\0\0\0\0\0\0\0\x60\x01\0\0\x54\0\0\0\0\0\0\0\x54\xfe\xfd";
    let packet = b"SSH-2.0-a\r\n\0\0\x04\x0c\x08\x14";
    for (protocol, greeting) in [
        ("a TLS", [b"STARTTLS\r\n", &hello[..], &random[..32], b"\0"].concat()),
        ("a DTLS", [datagram, random].concat()),
        ("a QUIC", [b"\xc3\0\0\0\x01\x08", random].concat()),
        ("an SSH", [packet, &random[..16], b"\0\0\0\x11curve25519-sha256"].concat()),
    ] {
        scratch.write("greeting", greeting);
        let run = |command: &str| {
            let script = format!("cat greeting | {command} | wc -c");
            record(&scratch, &[], &["-o", "run.ttd", "sh", "-c", &script]).run().success()
        };
        run("./program answer");
        expect_refusal(&scratch, &format!("makes {protocol} connection"));
        run("./program");
        pack(&scratch, &["run.ttd", "--time", "0.001"]).run().success();
        std::fs::remove_file(scratch.path("bug.ttd")).unwrap();
    }
}

#[test]
fn a_session_id_that_the_run_makes_is_refused() {
    let program = r#"
        #include <stdio.h>
        #include <sys/random.h>
        #include <sys/socket.h>
        int main(int argc, char **argv) {
            unsigned long id[3];
            int ends[2];
            getrandom(id, sizeof id, 0), socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
            if (*argv[1] == 'c') dprintf(ends[0], "Set-Cookie: sid=%lx%lx; Path=/\r\n", id[0], id[1]);
            if (*argv[1] == 'l') printf("new session id: %lx%lx\n", id[0], id[1]);
            if (*argv[1] == 'g') printf("session id: %s\n", argv[2]);
        }
    "#;
    let (scratch, _) = build(program, &[]);
    let run = |way| {
        let command = ["-o", "run.ttd", "./program", way, "0123456789abcdef01"];
        record(&scratch, &[], &command).run().success()
    };
    for way in ["cookie", "log"] {
        run(way);
        expect_refusal(&scratch, "makes the id of a session");
    }
    run("given");
    pack(&scratch, &["run.ttd", "--time", "0.001"]).run().success();
}
