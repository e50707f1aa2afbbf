//! Steps by line and out of frames, both ways, with and without optimisation.

use ttd_replayer::session::Direction::{self, Backward, Forward};
use ttd_replayer::session::{Session, Step, StopReason, Stops};

use super::{line, session_of, value, visit};
use crate::harness::{Scratch, marker_line, repository_path};

fn marked(marker: &str) -> u32 {
    marker_line(repository_path("tests/e2e/travel/control_flow.cc"), marker)
}

struct Walker(Session);

impl Walker {
    fn from(&mut self, marker: &str, hit: &str) -> &mut Self {
        visit(&mut self.0, &format!("control_flow.cc:{}#{hit}", marked(marker)));
        self
    }

    #[track_caller]
    fn steps(&mut self, step: Step, direction: Direction, markers: &[&str]) -> &mut Self {
        for marker in markers {
            assert_eq!(
                self.0.step(step, direction, &Stops::default()).unwrap().reason,
                StopReason::Stepped
            );
            assert_eq!(line(&self.0), marked(marker), "it should have reached @{marker}");
        }
        self
    }

    /// Compilers differ in which lines on the way have statements.
    #[track_caller]
    fn comes_to(&mut self, marker: &str, by_way_of: &[&str]) {
        while line(&self.0) != marked(marker) {
            assert_eq!(
                self.0.step(Step::Over, Forward, &Stops::default()).unwrap().reason,
                StopReason::Stepped
            );
            let here = line(&self.0);
            assert!(
                by_way_of.iter().chain([&marker]).any(|one| marked(one) == here),
                "at line {here}"
            );
        }
    }
}

fn walk(level: &str) {
    let scratch = Scratch::new();
    let mut walker =
        Walker(session_of(&scratch, "control_flow.cc", include_str!("control_flow.cc"), &[level]));
    let mut lines = ["first", "factorial", "raise", "sort", "call-tail", "fold", "last"];
    walker.from("first", "1").steps(Step::Over, Forward, &lines[1..]);
    lines.reverse();
    walker.steps(Step::Over, Backward, &lines[1..]);

    walker.from("recurse", "2").steps(Step::Over, Forward, &["recursed"]);
    assert_eq!(value(&walker.0, "n"), "3");
    walker.steps(Step::Over, Backward, &["recurse"]);
    assert_eq!(value(&walker.0, "n"), "3");
    walker.steps(Step::Out, Backward, &["recurse"]);
    assert_eq!(value(&walker.0, "n"), "4");
    walker.from("base", "2").0.step(Step::Out, Forward, &Stops::default()).unwrap();
    assert_eq!([value(&walker.0, "n"), value(&walker.0, "$return")], ["4", "6"]);

    walker.from("sort", "1").steps(Step::Into, Forward, &["compare"]).steps(
        Step::Into,
        Backward,
        &["sort"],
    );
    walker.from("call-tail", "1").steps(Step::Into, Forward, &["tail", "callee"]);
    walker.from("tail", "1").steps(Step::Out, Backward, &["call-tail"]);
    walker.from("folded", "1").steps(Step::Out, Forward, &["last"]);
    walker.from("first", "1").steps(Step::Out, Backward, &["straight"]);
    let call = walker.0.position();
    walker.0.step(Step::InstructionOver, Forward, &Stops::default()).unwrap();
    assert_eq!(walker.0.position().pc, call.pc + 5);
    walker.0.step(Step::InstructionOver, Backward, &Stops::default()).unwrap();
    assert_eq!(walker.0.position(), call);

    walker.from("leap", "1").comes_to("landed", &["setjmp"]);
    walker.from("toss", "1").comes_to("caught", &["catch"]);

    for hit in ["1", "2"] {
        let start = walker.from("spin", hit).0.position();
        let thread = walker.0.snapshot().running();
        walker.steps(Step::Over, Forward, &["spun"]);
        assert_eq!(walker.0.snapshot().running(), thread);
        assert_eq!(walker.steps(Step::Over, Backward, &["spin"]).0.position(), start);
    }

    let breakpoints =
        vec![walker.0.breakpoint(&"factorial".parse().unwrap(), Some("n == 2")).unwrap()];
    let stops = Stops { breakpoints, ..Stops::default() };
    for (from, direction) in [("factorial", Forward), ("raise", Backward)] {
        let reason = walker.from(from, "1").0.step(Step::Over, direction, &stops).unwrap().reason;
        assert_eq!((reason, &*value(&walker.0, "n")), (StopReason::Breakpoint(0), "2"));
    }
}

#[test]
fn unoptimised() {
    walk("-O0");
}

#[test]
fn optimised() {
    walk("-O2");
}
