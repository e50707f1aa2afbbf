//! A session keeps to its memory, can be cancelled, and leaves no process behind.

use std::ops::ControlFlow;
use std::path::Path;

use nix::sys::signal::Signal;
use ttd_replayer::ReplayError;
use ttd_replayer::session::{Direction, SessionError, Stops};
use ttd_symbols::Format;

use super::{open, session_of, value, visit};
use crate::harness::{Scratch, wait_until};
use crate::sharing::intruder::workers_of;

/// Rewrites 8 MiB, again and again.
const CHURN: &str = "
    long heap[1 << 20];
    void lap(int round) { for (int i = 0; i < 1 << 20; i++)
        heap[i] += round; }
    int main(void) { for (int round = 0; round < 150; round++) lap(round); }";

#[test]
fn checkpoints_are_thinned_to_fit_the_budget() {
    const BUDGET: u64 = 120 << 20;
    let scratch = Scratch::new();
    let mut roomy = session_of(&scratch, "churn.c", CHURN, &["-O0"]);
    roomy.replay_mut().explore().unwrap();
    assert!(
        roomy.replay().measure_memory() > BUDGET,
        "the program is too small to test the budget"
    );
    drop(roomy);

    let mut session = open(&scratch, Some(BUDGET));
    for round in [149, 3, 80, 79, 120] {
        visit(&mut session, &format!("lap#{}", round + 1));
        assert_eq!(value(&session, "heap[77]"), (round * (round - 1) / 2).to_string());
        assert!(
            session.replay().measure_memory() <= BUDGET,
            "{} bytes",
            session.replay().measure_memory()
        );
    }
    assert!(session.replay().checkpoint_count() > 1);
}

#[test]
fn a_cancelled_move_leaves_the_cursor_where_it_was() {
    let scratch = Scratch::new();
    let mut session = session_of(&scratch, "churn.c", CHURN, &["-O0"]);
    visit(&mut session, "lap#2");
    let origin = session.position();
    session.on_progress(Some(Box::new(|progress| match progress.done > progress.total / 4 {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    })));
    let outcome = session.resume(Direction::Forward, &Stops::default());
    assert!(matches!(outcome, Err(SessionError::Cancelled)), "{outcome:?}");
    assert_eq!((session.position(), &*value(&session, "round")), (origin, "1"));
    session.on_progress(None);
    visit(&mut session, "lap#last");
    assert_eq!(value(&session, "round"), "149");
}

#[test]
fn a_dead_worker_is_an_error_and_not_unreadable_memory() {
    let scratch = Scratch::new();
    let mut session = session_of(&scratch, "churn.c", CHURN, &["-O0"]);
    visit(&mut session, "lap#3");
    let (view, frame) = (session.view().unwrap(), session.frame().unwrap());
    let element = view.evaluate(&frame, "heap[500000]").unwrap();
    let workers = workers_of(&scratch.path("run.ttd"));
    assert!(!workers.is_empty());
    workers.into_iter().for_each(|it| _ = nix::sys::signal::kill(it, Signal::SIGKILL));
    let printed = view.print(&element, &Format::default());
    assert!(matches!(printed, Err(SessionError::Replay(ReplayError::Worker(_)))), "{printed:?}");
}

#[test]
fn no_worker_outlives_a_client_that_is_killed() {
    let scratch = Scratch::new();
    scratch.compile(scratch.write("churn.c", CHURN), &["-O0"]);
    scratch.record("run.ttd", &["./churn"]).run().success();
    // Every one of its many hits is a stop, so the client is still busy when it is killed.
    let client = scratch.ttd(&["hits", "run.ttd", "churn.c:4", "&heap[i]"]).spawn();
    client.wait_for_stdout("heap");
    let workers = children_of(client.pid().as_raw());
    assert!(workers.len() >= 2, "{workers:?}");
    client.signal(Signal::SIGKILL);
    wait_until("its workers have gone", || !workers.iter().copied().any(is_alive));
}

/// The state and the parent.
fn status(process: i32) -> Option<(String, i32)> {
    let line = std::fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let mut fields = line.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.into(), fields.next()?.parse().ok()?))
}

fn is_alive(process: i32) -> bool {
    status(process).is_some_and(|(state, _)| state != "Z")
}

fn children_of(parent: i32) -> Vec<i32> {
    let entries = Path::new("/proc").read_dir().unwrap().flatten();
    let processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    processes.filter(|&process| status(process).is_some_and(|(_, of)| of == parent)).collect()
}
