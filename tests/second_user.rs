//! What `ttd gdb --listen` does about another user of the machine.
//!
//! The kernel tells users apart by their real ids, which a user namespace does not change. So this is
//! reported as ignored where the tests cannot switch to another id, as only root can.

#![allow(clippy::unwrap_used, reason = "a panic is how a test helper fails")]

#[path = "e2e/harness/mod.rs"]
mod harness;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Trial};

use harness::{Invocation, Scratch};

fn main() -> ExitCode {
    let name = "another_user_is_served_by_a_listening_ttd_only_if_it_was_given_a_host";
    let trial = Trial::ignorable_test(name, || {
        let scratch = Scratch::new();
        if as_other_user(&scratch, "true").run().status != 0 {
            return Ok(Completion::ignored_with("only root can act as another user"));
        }
        connect_as_other_user(&scratch);
        Ok(Completion::Completed)
    });
    libtest_mimic::run(&Arguments::from_args(), vec![trial]).exit_code()
}

fn as_other_user(scratch: &Scratch, program: &str) -> Invocation {
    let identity = ["--reuid", "61003", "--regid", "61003", "--clear-groups"];
    scratch.command("setpriv").args(identity).args(["env", "-iC/", "PATH=/usr/bin:/bin", program])
}

fn connect_as_other_user(scratch: &Scratch) {
    scratch.record("run.ttd", &["true"]).run().success();
    for (listen, is_served) in [("0", false), ("127.0.0.1:0", true)] {
        let server = scratch.ttd(&["gdb", "run.ttd", "--listen", listen]).spawn();
        let announcement = server.wait_for_stderr("target remote");
        let address = announcement.split([' ', ';']).find(|it| it.starts_with("127.0.0.1:"));
        let connect = ["-batch", "-nx", "-ex", &format!("target remote {}", address.unwrap())];
        let gdb = as_other_user(scratch, "gdb").args(connect).args(["-ex", "print $pc"]).run();
        assert_eq!(gdb.stdout.contains("$1 = "), is_served, "{gdb}");
        if !is_served {
            server.wait_for_stderr("turned away a connection that is not yours");
            scratch.command("gdb").args(connect).run().success();
        }
        server.wait().success();
    }
}
