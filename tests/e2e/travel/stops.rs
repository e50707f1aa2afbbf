//! Breakpoints and watchpoints find the same hits in both directions, whatever made them.

use ttd_replayer::session::Direction::{self, Backward, Forward};
use ttd_replayer::session::{Session, StopReason, Stops, WatchKind};

use super::{line, open, session_of, value, visit, watching};
use crate::harness::{Scratch, marker_line};

/// What `describe` says at each stop, in order of time.
fn sweep<T>(
    session: &mut Session,
    direction: Direction,
    stops: &Stops,
    describe: impl Fn(&Session) -> T,
) -> Vec<T> {
    session.seek(if direction == Forward { session.start() } else { session.end() }).unwrap();
    let mut found = Vec::new();
    while !matches!(
        session.resume(direction, stops).unwrap().reason,
        StopReason::Start | StopReason::End
    ) {
        if session.select_own_frame().unwrap() {
            found.push(describe(session));
        }
    }
    if direction == Backward {
        found.reverse();
    }
    found
}

#[test]
fn watchpoints_see_every_kind_of_access() {
    let scratch = Scratch::new();
    let mut session = session_of(&scratch, "writers.c", include_str!("writers.c"), &["-O0"]);
    let marked = |marker: &&str| marker_line(scratch.path("writers.c"), marker);
    let cases: [(&str, WatchKind, &[&str]); 7] = [
        ("block.victim", WatchKind::Write, &["direct", "same", "straddling", "kernel", "repeated"]),
        ("block.victim", WatchKind::Change, &["direct", "straddling", "kernel", "repeated"]),
        ("block.victim", WatchKind::Read, &["read"]),
        ("block.after[70000]", WatchKind::Access, &["far"]),
        ("block", WatchKind::Change, &["direct", "straddling", "kernel", "repeated", "far"]),
        ("local", WatchKind::Write, &["local"]),
        ("alternate[65000]", WatchKind::Write, &["signal"]),
    ];
    for (expression, kind, markers) in cases {
        visit(&mut session, &format!("writers.c:{}#1", marked(&"end")));
        let stops = watching(&session, expression, kind);
        let expected: Vec<u32> = markers.iter().map(marked).collect();
        assert_eq!(sweep(&mut session, Backward, &stops, line), expected, "{expression} {kind:?}");
        assert_eq!(
            sweep(&mut session, Forward, &stops, |_| ()).len(),
            expected.len(),
            "{expression} {kind:?}"
        );
    }
    for slot in [63, 56, 55, 22] {
        let stops = watching(&session, &format!("pushed[{slot}]"), WatchKind::Change);
        session.seek(session.end()).unwrap();
        let reason = session.resume(Backward, &stops).unwrap().reason;
        assert!(matches!(reason, StopReason::Watchpoint { .. }));
        assert_eq!(session.frame().unwrap().function.as_deref(), Some("push_all"));
    }
    assert!(session.replay().checkpoint_count() > 2, "the run is too short to test footprints");

    visit(&mut session, &format!("writers.c:{}#1", marked(&"end")));
    let stops = watching(&session, "*page", WatchKind::Change);
    session.resume(Backward, &stops).unwrap();
    session.select_own_frame().unwrap();
    assert_eq!((line(&session), &*value(&session, "*page")), (marked(&"discard"), "5"));
    session.resume(Forward, &stops).unwrap();
    assert_eq!(value(&session, "*page"), "0");
}

#[test]
fn a_breakpoint_follows_its_library() {
    const HOST: &str = r#"
        #include <dlfcn.h>
        int main(void) {
            const char *files[] = {"./one.so", "./two.so", "./one.so"}, *names[] = {"one", "two", "one"};
            void *first = 0;
            for (int i = 0; i < 3; i++) {
                void *library = dlopen(files[i], RTLD_NOW);
                int (*function)(int) = dlsym(library, names[i]);
                if (!first) first = function;
                if (first != function) return 1;
                function(i);
                dlclose(library);
            }
        }"#;
    let scratch = Scratch::new();
    for name in ["one", "two"] {
        let source =
            scratch.write(&format!("{name}.c"), format!("int {name}(int n) {{\n return n;\n}}\n"));
        scratch.compile_as(format!("{name}.so"), source, &["-shared", "-fPIC"]);
    }
    scratch.compile(scratch.write("host.c", HOST), &[]);
    // It fails unless both libraries had the same address.
    scratch.record("run.ttd", &["./host"]).run().success();
    let mut session = open(&scratch, None);
    for (place, expected) in [("one", &["0", "2"][..]), ("two.c:2", &["1"])] {
        let breakpoints = vec![session.breakpoint(&place.parse().unwrap(), None).unwrap()];
        let stops = Stops { breakpoints, ..Stops::default() };
        for direction in [Forward, Backward] {
            assert_eq!(sweep(&mut session, direction, &stops, |here| value(here, "n")), expected);
        }
    }
}

#[test]
fn an_interrupted_line_is_hit_once_for_each_time_that_it_runs() {
    let scratch = Scratch::new();
    let flags = ["-O0", "-DTHREADS=2", "-DALARM=200"];
    let mut session = session_of(&scratch, "busy.c", include_str!("busy.c"), &flags);
    let breakpoints = vec![session.breakpoint(&"lap".parse().unwrap(), None).unwrap()];
    let stops = Stops { breakpoints, ..Stops::default() };
    let forward = sweep(&mut session, Forward, &stops, Session::position);
    assert_eq!(forward.len(), 3 * 30);

    let marks = forward.iter().copied().step_by(9).collect();
    let stops = Stops { marks, ..Stops::default() };
    for direction in [Forward, Backward] {
        assert_eq!(sweep(&mut session, direction, &stops, Session::position), stops.marks);
    }
}
