//! Async Rust on tokio: the stack of a task, its calls, and steps across an `await`.

use ttd_replayer::recording::Library;
use ttd_replayer::session::Direction::{Backward, Forward};
use ttd_replayer::session::{Session, SessionOptions, Step, Stops};
use ttd_symbols::Format;

use super::*;
use crate::harness::{TTD, marker_line, repository_path};

#[test]
fn a_task_is_followed_across_its_awaits() {
    let (scratch, project) = (Scratch::new(), repository_path("tests/e2e/fixtures/tokio-echo"));
    let target = concat!(env!("CARGO_TARGET_TMPDIR"), "/tokio-echo");
    let build = scratch.command(env!("CARGO")).args([
        "build",
        "--locked",
        "--example=orders",
        "--target-dir",
        target,
    ]);
    build.arg("--manifest-path").arg(project.join("Cargo.toml")).run().success();
    let printed = scratch
        .record("run.ttd", &[&format!("{target}/debug/examples/orders")])
        .run()
        .success()
        .stdout;
    let line = |marker| marker_line(project.join("examples/orders.rs"), marker);

    let resumed = format!("orders.rs:{}#1", line("resumed"));
    let stack = &ask(&scratch, "show", &[&resumed]).success().json()["stack"];
    let own = stack.as_array().unwrap().iter().filter(|frame| frame["own"] == true);
    assert_eq!(Vec::from_iter(own.map(|frame| &frame["line"])), [line("resumed"), line("first")]);
    let shown = scratch.ttd(&["show", "run.ttd", &resumed]).run().success().stdout;
    assert!(!shown.contains("tokio::runtime::task"), "{shown}");

    let described = |call: &Value| {
        let name = call["function"].as_str().unwrap().split("::").nth(1).unwrap();
        let arguments = ["item", "count"].iter().filter_map(|it| call["arguments"][it].as_str());
        format!(
            "{name}({}) = {}",
            Vec::from_iter(arguments).join(", "),
            call["result"].as_str().unwrap()
        )
    };
    let mut calls = Vec::new();
    for task in 1..=3 {
        let tree = ask(&scratch, "calls", &[&format!("orders.rs:{}#{task}", line("total"))])
            .success()
            .json();
        let root = &tree["calls"][0];
        calls.extend(root["calls"].as_array().unwrap().iter().chain([root]).map(described));
    }
    let mut printed = Vec::from_iter(printed.lines());
    printed.sort();
    calls.sort();
    assert_eq!(calls, printed);

    let opened = Library::default().open(&scratch.path("run.ttd")).unwrap();
    let (recording, options) =
        (opened.first_failing(), SessionOptions { memory: None, executable: Some(TTD.into()) });
    let mut session =
        Session::open(recording, recording.choose_image(None).unwrap(), &options).unwrap();
    session.visit(&format!("orders.rs:{}#1", line("first")).parse().unwrap(), None).unwrap();
    let place = |session: &Session| {
        let (view, frame) = (session.view().unwrap(), session.frame().unwrap());
        let item = view.print(&view.evaluate(&frame, "item").unwrap(), &Format::brief()).unwrap();
        (frame.location.unwrap().line, item.text)
    };
    let (_, item) = place(&session);
    for (direction, marker) in [
        (Forward, "yields"),
        (Forward, "second"),
        (Forward, "total"),
        (Backward, "second"),
        (Backward, "yields"),
        (Backward, "first"),
    ] {
        session.step(Step::Over, direction, &Stops::default()).unwrap();
        assert_eq!(place(&session), (line(marker), item.clone()), "{direction:?} to {marker}");
    }
}
