//! Any route to a position gives the same registers and memory.

use std::collections::BTreeMap;

use ttd_replayer::session::Direction::{Backward, Forward};
use ttd_replayer::session::{Session, Step, StopReason, Stops, ThreadState, WatchKind};
use ttd_trace_format::{Address, Position, Span, Tick};

use super::{open, session_of, watching};
use crate::harness::Scratch;

type State = (Vec<ThreadState>, blake3::Hash);

/// Every thread's registers, and all writable memory but the depths of the threads' stacks.
fn state(session: &Session) -> State {
    const LARGEST_WHOLE: u64 = 256 << 10;
    let (snapshot, mut hasher) = (session.snapshot(), blake3::Hasher::new());
    let layout = session.recording().layout_at(session.position()).unwrap();
    for (span, _) in layout.mappings.iter().filter(|(_, mapping)| mapping.protection.writable()) {
        let top = Span::between(span.end() - span.length.min(LARGEST_WHOLE), span.end());
        let bytes = snapshot.read(top).unwrap();
        assert_eq!(bytes.len() as u64, top.length);
        hasher.update(&bytes);
    }
    (snapshot.threads().to_vec(), hasher.finalize())
}

fn wander(flags: &[&str], seed: u64) {
    let scratch = Scratch::new();
    let mut session = session_of(&scratch, "busy.c", include_str!("busy.c"), flags);
    let mut random = fastrand::Rng::with_seed(seed);
    let breakpoint = |name: &str| session.breakpoint(&name.parse().unwrap(), None).unwrap();
    let at_calls =
        Stops { breakpoints: vec![breakpoint("lap"), breakpoint("on_alarm")], ..Stops::default() };
    assert!(matches!(
        session.resume(Forward, &at_calls).unwrap().reason,
        StopReason::Breakpoint(_)
    ));
    let at_writes = watching(&session, "laps", WatchKind::Write);

    let mut seen: BTreeMap<Position, State> = BTreeMap::new();
    for _ in 0..80 {
        let (origin, direction) =
            (session.position(), if random.bool() { Forward } else { Backward });
        match random.u32(..8) {
            0 => {
                let tick = Tick(random.u64(..session.end().tick.0));
                session.seek_near(Position { tick, pc: Address(0), ..origin }).unwrap();
            }
            1 if !seen.is_empty() => session.seek(*random.choice(seen.keys()).unwrap()).unwrap(),
            2 => _ = session.resume(direction, &at_calls).unwrap(),
            3 => _ = session.resume(direction, &at_writes).unwrap(),
            4 => {
                let step =
                    random.choice([Step::Into, Step::Over, Step::Out, Step::InstructionOver]);
                let reason =
                    session.step(step.unwrap(), direction, &Stops::default()).unwrap().reason;
                let has_moved_on = (session.position() > origin) == (direction == Forward);
                assert!(
                    reason != StopReason::Stepped || has_moved_on && session.position() != origin
                );
            }
            _ => there_and_back(&mut session, &mut random),
        }
        let now = state(&session);
        assert!(*seen.entry(session.position()).or_insert(now.clone()) == now, "seed {seed}");
    }

    // Another session, with no room for checkpoints, goes straight through them all.
    let mut straight = open(&scratch, Some(0));
    assert!(seen.len() > 20, "the walk saw only {} positions", seen.len());
    for (&position, expected) in &seen {
        straight.seek(position).unwrap();
        assert!(state(&straight) == *expected, "the state at {position} differs, with seed {seed}");
    }
}

/// Some thread steps by instructions, and then retraces them.
fn there_and_back(session: &mut Session, random: &mut fastrand::Rng) {
    let thread = random.choice(session.snapshot().threads()).unwrap().id;
    session.select_thread(thread).unwrap();
    let mut trail = Vec::new();
    for _ in 0..random.usize(2..12) {
        if session.step(Step::Instruction, Forward, &Stops::default()).unwrap().reason
            != StopReason::Stepped
        {
            return;
        }
        assert_eq!(session.snapshot().running(), thread);
        trail.push((session.position(), session.snapshot().threads().to_vec()));
    }
    for (position, threads) in trail.iter().rev().skip(1) {
        session.step(Step::Instruction, Backward, &Stops::default()).unwrap();
        assert_eq!(session.position(), *position);
        assert_eq!(session.snapshot().threads(), threads);
    }
}

#[test]
fn in_one_thread() {
    wander(&["-O0", "-DTHREADS=0", "-DALARM=0"], 1);
}

#[test]
fn among_signals() {
    wander(&["-O2", "-DTHREADS=0", "-DALARM=300"], 2);
}

#[test]
fn among_threads_and_signals() {
    wander(&["-O1", "-DTHREADS=3", "-DALARM=1000"], 3);
}
