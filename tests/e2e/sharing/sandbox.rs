//! Whatever code a worker runs, it reaches nothing outside itself.

use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixDatagram, UnixListener};

use libc::*;
use nix::sys::signal::Signal;
use ttd_replayer::recording::{Library, ReadOptions};
use ttd_replayer::session::{Session, SessionError, SessionOptions};

use super::build;
use super::intruder::{Intruder, take_notifications, workers_of};
use crate::harness::{Scratch, TTD, repository_path, wait_until};

/// A trace of the test's own, so that its workers are too.
fn scratch_with_trace() -> Scratch {
    let scratch = Scratch::new();
    scratch.record("run.ttd", &["true"]).run().success();
    scratch
}

fn open(scratch: &Scratch) -> Session {
    let opened = Library::new(ReadOptions::default()).open(&scratch.path("run.ttd")).unwrap();
    let options = SessionOptions { executable: Some(TTD.into()), ..SessionOptions::default() };
    Session::open(opened.first_failing(), Default::default(), &options).unwrap()
}

fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// Runs a test on a thread that has no seccomp notifications to give its workers.
fn without_notifications(forbids_ptrace: bool, test: fn()) {
    let thread = std::thread::spawn(move || {
        let _listener = take_notifications(forbids_ptrace);
        test()
    });
    thread.join().unwrap();
}

#[test]
fn forbidden_calls_fail_in_a_real_worker() {
    try_forbidden_calls(EPERM);
}

#[test]
fn workers_are_confined_where_notifications_are_taken() {
    without_notifications(false, || try_forbidden_calls(ENOSYS));
    without_notifications(false, a_worker_that_spins_can_be_cancelled);
}

#[test]
fn with_neither_notifications_nor_ptrace_replay_refuses() {
    without_notifications(true, || {
        let scratch = Scratch::new();
        scratch.record("run.ttd", &["echo", "replayed"]).run().success();
        let refused = scratch.ttd(&["replay", "run.ttd"]).run().expect_status(2);
        assert_eq!(refused.expect_stderr("ptrace").expect_stderr("--no-sandbox").stdout, "");
        scratch
            .ttd(&["replay", "run.ttd", "--no-sandbox"])
            .run()
            .success()
            .expect_stdout("replayed");
    });
}

#[test]
fn under_gvisor_a_run_records_replays_and_is_held_to_its_memory_limit() {
    let (scratch, _) = build(FILLS_MEMORY, &[]);
    scratch.record("large.ttd", &["./program"]).run().success();
    let include = format!("-I{}", repository_path("tests/programs/include").display());
    for program in ["processes/vfork_then_exec.c", "shared/spin_on_flag.c"] {
        scratch.compile(scratch.copy_in(&format!("tests/programs/{program}")), &[&include]);
    }
    let script = "$0 record -o run.ttd -- sh -c './vfork_then_exec && ./spin_on_flag &&
            echo from a child | cat' >/dev/null
        $0 replay run.ttd && $0 show run.ttd end >/dev/null && $0 replay large.ttd --memory-limit 400M &&
        $0 replay large.ttd --memory-limit 48M";
    let gvisor = ["--rootless", "--network=none", "--ignore-cgroups", "--root=state", "do"];
    let outcome = scratch.command("runsc").args(gvisor).args(["sh", "-c", script, TTD]).run();
    outcome.expect_stdout("from a child").expect_stderr("limit of 48 MiB");
}

/// `unasked_fork` is the error of the fork that makes a checkpoint, when nobody has asked for one.
fn try_forbidden_calls(unasked_fork: i32) {
    let scratch = scratch_with_trace();
    scratch.write("private", "text");
    scratch.write_executable("program", "#!/bin/sh\ntouch ran\n");
    let listener = UnixListener::bind(scratch.path("stream")).unwrap();
    let mailbox = UnixDatagram::bind(scratch.path("datagrams")).unwrap();
    let bystander = scratch
        .command("sh")
        .args(["-c", "trap 'echo alive; exit' USR2; echo ready; while :; do sleep 0.02; done"])
        .spawn();
    bystander.wait_for_stdout("ready");
    let (other, mut session) = (bystander.pid().as_raw() as u64, open(&scratch));
    let workers = workers_of(&scratch.path("run.ttd"));
    assert!(workers.len() >= 2, "the first worker and its fork");

    for &worker in &workers {
        let mut intruder = Intruder::enter(worker);
        let path = |name| scratch.path(name).as_os_str().as_bytes().to_vec();
        let address = |name| [&(AF_UNIX as u16).to_le_bytes()[..], &path(name)].concat();
        let [private, new, program] =
            ["private", "new", "program"].map(|it| intruder.place(path(it)));
        let [stream, datagrams] = ["stream", "datagrams"].map(|it| intruder.place(address(it)));
        let (here, no_file, socket) = (AT_FDCWD as u64, u64::MAX, intruder.socket());
        let forbidden: &[(i64, &[u64])] = &[
            (SYS_open, &[private, O_RDONLY as u64]),
            (SYS_openat, &[here, new, (O_CREAT | O_WRONLY) as u64, 0o600]),
            (SYS_unlink, &[private]),
            (SYS_mkdir, &[new, 0o700]),
            (SYS_stat, &[private, new]),
            (SYS_socket, &[AF_UNIX as u64, SOCK_STREAM as u64]),
            (SYS_socket, &[AF_INET as u64, SOCK_STREAM as u64]),
            (SYS_connect, &[socket, stream, 110]),
            (SYS_execve, &[program]),
            (SYS_execveat, &[here, program]),
            (SYS_kill, &[other, SIGKILL as u64]),
            (SYS_tgkill, &[other, other, SIGKILL as u64]),
            (SYS_pidfd_open, &[other]),
            (SYS_ptrace, &[PTRACE_ATTACH.into(), other]),
            (SYS_fcntl, &[socket, F_SETOWN as u64, other]),
            (SYS_io_uring_setup, &[1, new]),
            (SYS_fork, &[]),
            (SYS_clone, &[SIGCHLD as u64]),
            // Ways to outlive the client, and to hold memory that is not counted.
            (SYS_close, &[1 | 1 << 32]),
            (SYS_setpgid, &[]),
            (SYS_mmap, &[0, 4096, 3, (MAP_SHARED | MAP_ANONYMOUS) as u64, no_file]),
            // The x32 numbering of `open`.
            (SYS_open | 1 << 30, &[private]),
        ];
        for (number, arguments) in forbidden {
            assert_eq!(intruder.call(*number, arguments), -i64::from(EPERM), "call {number}");
        }
        let checkpoint = [(CLONE_PARENT | SIGCHLD) as u64];
        assert_eq!(intruder.call(SYS_clone, &checkpoint), -i64::from(unasked_fork));
        let vector = intruder.place(words(&[private, 1]));
        let message = intruder.place(words(&[datagrams, 110, vector, 1, 0, 0, 0]));
        assert_eq!(intruder.call(SYS_sendmsg, &[socket, message]), -i64::from(EISCONN));
        assert!(
            intruder.call(SYS_mmap, &[0, 4096, 3, (MAP_PRIVATE | MAP_ANONYMOUS) as u64, no_file])
                > 0
        );
        intruder.leave();
    }

    assert_eq!(workers_of(&scratch.path("run.ttd")), workers);
    session.visit(&"end".parse().unwrap(), None).unwrap();
    assert!(scratch.read("private") == "text" && !scratch.path("new").exists());
    listener.set_nonblocking(true).and(mailbox.set_nonblocking(true)).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(mailbox.recv(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    bystander.signal(Signal::SIGUSR2);
    bystander.wait().expect_stdout("alive");
}

#[test]
fn a_worker_that_spins_can_be_cancelled() {
    let scratch = scratch_with_trace();
    let mut session = open(&scratch);
    let mut workers = workers_of(&scratch.path("run.ttd"));
    workers.sort();
    // Each is a fork of the one before. A move forks the checkpoint again.
    let [_blank, checkpoint, _cursor] = workers[..] else { panic!("{workers:?}") };
    Intruder::enter(checkpoint).leave_spinning();
    session.on_progress(Some(Box::new(|_| ControlFlow::Break(()))));
    let end = "end".parse().unwrap();
    assert!(matches!(session.visit(&end, None), Err(SessionError::Cancelled)));
    assert!(!workers_of(&scratch.path("run.ttd")).contains(&checkpoint));
    session.on_progress(None);
    session.visit(&end, None).unwrap();
    assert_eq!(session.position(), session.end());
}

#[test]
fn a_worker_that_spins_dies_with_its_client() {
    let scratch = scratch_with_trace();
    let client =
        scratch.ttd(&["gdb", "run.ttd", "--listen", "0"]).env("TMPDIR", scratch.root()).spawn();
    client.wait_for_stderr("listening");
    let workers = || workers_of(&scratch.path("run.ttd"));
    Intruder::enter(*workers().iter().max().unwrap()).leave_spinning();
    client.signal(Signal::SIGKILL);
    wait_until("the workers have gone", || workers().is_empty());
}

const FILLS_MEMORY: &str = r#"
    #include <stdlib.h>
    #include <string.h>
    int main(void) {
        char *memory = malloc(96 << 20);
        for (int round = 0; round < 40; round++) memset(memory, round, 96 << 20);
        return 0;
    }
"#;

#[test]
fn memory_is_capped() {
    let (scratch, _) = build(FILLS_MEMORY, &[]);
    scratch.record("run.ttd", &["./program"]).run().success();
    let replay = |limit| scratch.ttd(&["replay", "run.ttd", "--memory-limit", limit]).run();
    replay("48M").expect_status(2).expect_stderr("limit of 48 MiB").expect_stderr("--memory-limit");
    replay("200M").success();
}

#[test]
fn the_default_memory_limit_follows_the_cgroup() {
    let (scratch, _) = build(FILLS_MEMORY, &[]);
    scratch.record("run.ttd", &["./program"]).run().success();
    // In a namespace of its own, plain files stand in for each hierarchy.
    let script = "for top in $(findmnt -nlt cgroup,cgroup2 -o target); do
            mount -t tmpfs none $top; echo 67108864 | tee $top/memory.max >$top/memory.limit_in_bytes
        done
        exec $0 replay run.ttd";
    let unshare = scratch.command("unshare").args(["--map-root-user", "--mount"]);
    unshare
        .args(["sh", "-ec", script, TTD])
        .run()
        .expect_status(2)
        .expect_stderr("limit of 48 MiB");
}

#[test]
fn without_a_sandbox_replay_refuses_unless_told_otherwise() {
    let without_seccomp = r#"
        #include <errno.h>
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            struct sock_filter filter[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_seccomp, 0, 1),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
            };
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter});
            return execv(argv[1], argv + 1);
        }
    "#;
    let (scratch, _) = build(without_seccomp, &[]);
    scratch.record("run.ttd", &["echo", "replayed"]).run().success();
    let replay = || scratch.command("./program").args([TTD, "replay", "run.ttd"]);
    assert_eq!(replay().run().expect_status(2).expect_stderr("--no-sandbox").stdout, "");
    replay().arg("--no-sandbox").run().success().expect_stdout("replayed");
}
