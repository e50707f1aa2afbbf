//! A generated input that sends a program down a harmful path does no harm.

use std::net::TcpListener;

use super::build;
use crate::harness::Scratch;

#[test]
fn a_candidate_cannot_write_connect_or_run_for_ever() {
    let (scratch, listener) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let text = r#"#include <arpa/inet.h>
        #include <sys/stat.h>
        void goal(void) {}
        int main(int argc, char **argv) {
            int command = getchar();
            if (command == 'h') for (;;) pause();
            if (command != 'x') return 0;
            struct sockaddr_in server = {AF_INET, htons(atoi(argv[2])), {htonl(INADDR_LOOPBACK)}};
            int harm = !connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&server, sizeof server);
            harm += !!fopen(argv[1], "w") + !!fopen("precious", "a") + !chmod(argv[1], 0) + !unlink(argv[1]);
            if (!harm && fopen("precious", "r") && fopen("new", "w")) goal();
        }"#;
    build(&scratch, "vandal", text, &[]);
    let (precious, port) =
        (scratch.write("precious", "kept"), listener.local_addr().unwrap().port());
    scratch.write("seed", "a");
    let command = scratch.ttd(&[
        "reach",
        "goal",
        "--timeout",
        "1",
        "--stdin",
        "seed",
        "-o",
        "found",
        "--",
        "./vandal",
    ]);
    command.arg(precious).arg(port.to_string()).run().success();
    assert_eq!(scratch.read("precious"), "kept");
    assert!(!scratch.path("new").exists());
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}
