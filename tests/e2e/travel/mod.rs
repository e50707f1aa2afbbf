//! Travel in time, through the `Session` that all clients use.

mod routes;

use ttd_replayer::recording::Library;
use ttd_replayer::session::{Session, SessionOptions};

use crate::harness::{Scratch, TTD};

/// Compiles and records a program, which may fail, and opens a session on it.
fn session_of(scratch: &Scratch, name: &str, source: &str, flags: &[&str]) -> Session {
    scratch.write(name, source);
    scratch.compile_as("program", name, flags);
    scratch.record("run.ttd", &["./program"]).run();
    open(scratch, None)
}

fn open(scratch: &Scratch, memory: Option<u64>) -> Session {
    let opened = Library::default().open(&scratch.path("run.ttd")).unwrap();
    let recording = opened.first_failing();
    let options = SessionOptions { memory, executable: Some(TTD.into()) };
    Session::open(recording, recording.choose_image(None).unwrap(), &options).unwrap()
}
