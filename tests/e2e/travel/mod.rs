//! Travel in time, through the `Session` that all clients use.

mod limits;
mod routes;
mod steps;
mod stops;

use ttd_replayer::recording::{Library, ReadOptions};
use ttd_replayer::session::{Session, SessionOptions, Stops, WatchKind, Watchpoint};
use ttd_symbols::Format;
use ttd_trace_format::Span;

use crate::harness::{Scratch, TTD};

/// Compiles and records a program, which may fail, and opens a session on it.
fn session_of(scratch: &Scratch, name: &str, source: &str, flags: &[&str]) -> Session {
    scratch.write(name, source);
    scratch.compile_as("program", name, flags);
    scratch.record("run.ttd", &["./program"]).run();
    open(scratch, None)
}

fn visit(session: &mut Session, when: &str) {
    session.visit(&when.parse().unwrap(), None).unwrap();
}

/// The selected frame's.
fn line(session: &Session) -> u32 {
    session.frame().unwrap().location.map_or(0, |location| location.line)
}

fn value(session: &Session, expression: &str) -> String {
    let view = session.view().unwrap();
    let value = view.evaluate(&session.frame().unwrap(), expression).unwrap();
    value.text(view.program(), &view, &Format::default())
}

fn watching(session: &Session, expression: &str, kind: WatchKind) -> Stops {
    let value = session.view().unwrap().evaluate(&session.frame().unwrap(), expression).unwrap();
    let memory = value.memory().unwrap();
    let span = Span::between(memory.start, memory.end);
    Stops { watchpoints: vec![Watchpoint { span, kind }], ..Stops::default() }
}

fn open(scratch: &Scratch, memory: Option<u64>) -> Session {
    let opened = Library::new(ReadOptions { cache_limit: Some(0), ..ReadOptions::default() })
        .open(&scratch.path("run.ttd"))
        .unwrap();
    let recording = opened.first_failing();
    let options = SessionOptions { memory, executable: Some(TTD.into()) };
    Session::open(recording, recording.choose_image(None).unwrap(), &options).unwrap()
}
