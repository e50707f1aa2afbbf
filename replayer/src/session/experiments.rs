//! Passes that analyses make with workers of their own: what-if runs, and samples of values.
//! The cursor stays where it is.

use std::cell::Cell;
use std::ops::ControlFlow;

use ttd_symbols::{CodePoint, CompiledValue, Format, Program, Register, RuntimeAddress, Target};
use ttd_trace_format::Position;

use super::error::Result;

use super::Session;
use super::replica::Replica;
use super::timeline::just_after;
use crate::machine::{Aftermath, Fate, Trial};
use crate::worker::search::{Cause, Keep, Probe, Quarry};
use crate::worker::{Reply, Request, out_of_turn};

/// Numbers to read whenever one instruction is about to run.
pub struct Gauge {
    /// A moment at which the instruction is the next, which says what code is meant.
    pub at: Position,
    pub expressions: Vec<Number>,
}

/// An expression whose value is an integer, a float, a truth value or an enumerator.
#[derive(Clone)]
pub struct Number {
    pub text: String,
    pub(super) compiled: CompiledValue,
}

/// Stands in for a thread where a value should print without one.
#[derive(Default)]
struct NoThread {
    was_asked: Cell<bool>,
}

impl Target for NoThread {
    fn read(&self, _: RuntimeAddress, _: &mut [u8]) -> bool {
        self.was_asked.set(true);
        false
    }

    fn register(&self, _: Register) -> Option<u128> {
        self.was_asked.set(true);
        None
    }
}

impl Number {
    /// `None` if the expression has no such value at that point.
    pub(super) fn compile(program: &Program, point: CodePoint, text: &str) -> Option<Self> {
        // Only a scalar is a condition. An array would pass for a pointer, so those are left out.
        program.compile_condition(point, text).ok()?;
        let compiled = program.compile_value(point, text).ok()?;
        let nothing = NoThread::default();
        let is_pointer =
            compiled.value(1).text(program, &nothing, &Format::default()).starts_with("0x");
        (!is_pointer && !nothing.was_asked.get()).then(|| Self { text: text.to_owned(), compiled })
    }

    pub fn print(&self, bits: u128) -> String {
        let nothing = Program::new(Vec::new());
        self.compiled.value(bits).text(&nothing, &NoThread::default(), &Format::default())
    }
}

impl Session {
    /// Those in scope at the instruction of `at`.
    pub fn local_names(&self, at: Position) -> Vec<String> {
        self.chronicle.program_at(at.tick).local_names(RuntimeAddress(at.pc.0).into())
    }

    /// The expression as a number at the instruction of `at`, if it is one there.
    pub fn number(&self, at: Position, text: &str) -> Option<Number> {
        Number::compile(self.chronicle.program_at(at.tick), RuntimeAddress(at.pc.0).into(), text)
    }

    /// Shows `visit` the values at each hit of each gauge, by its index. No two gauges may be at
    /// one instruction.
    pub fn sample(
        &mut self,
        gauges: &[Gauge],
        mut visit: impl FnMut(usize, Position, &[Option<u128>]),
    ) -> Result<()> {
        const BATCH: usize = 4096;
        let probe = |gauge: &Gauge| {
            let values = gauge.expressions.iter().map(|it| it.compiled.bytecode.clone()).collect();
            Probe { values, ..Probe::at(gauge.at.pc) }
        };
        let quarry = Quarry { probes: gauges.iter().map(probe).collect(), ..Quarry::default() };
        let (mut from, end) = (self.start(), just_after(self.end()));
        self.attempt(|session| {
            let mut scout = session.scout_at(from)?;
            scout.worker.ask(&Request::Aim(quarry.clone()))?;
            while !scout.has_reached(end) {
                for hit in session.leg(&mut scout, end, None, Keep::First(BATCH))? {
                    let values: Vec<_> = hit.values.into_iter().map(|it| it.ok()).collect();
                    match hit.cause {
                        Cause::Probe(index) if index < gauges.len() => {
                            visit(index, hit.position, &values)
                        }
                        _ => return Err(out_of_turn().into()),
                    }
                    from = just_after(hit.position);
                }
            }
            Ok(())
        })
    }

    /// Flips the conditional branch at each position in turn, each in a run of its own, and shows
    /// `visit` what came of it. The positions must be in order.
    pub fn what_if(
        &mut self,
        flips: &[Position],
        trial: impl Fn(Position) -> Trial,
        mut visit: impl FnMut(usize, Aftermath) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut done = 0;
        self.attempt(|session| {
            let Some(&first) = flips.get(done) else { return Ok(()) };
            let mut scout = session.scout_at(first)?;
            while let Some(&flip) = flips.get(done) {
                session.timeline.advance(&mut scout, flip)?;
                session.timeline.report(flip)?;
                let trial = trial(flip);
                let landmarks = trial.landmarks.len();
                let inconclusive = |why: String| Aftermath {
                    fate: Fate::Inconclusive(why),
                    output: Vec::new(),
                    reached: vec![false; landmarks],
                    ticks: 0,
                };
                // A run that has gone astray can take its worker down with it.
                let aftermath = match scout.fork()?.worker.ask(&Request::WhatIf(trial)) {
                    _ if scout.position != flip => inconclusive("no such position".into()),
                    Ok(Reply::WhatIf(it)) if it.reached.len() == landmarks => it,
                    Ok(_) => return Err(out_of_turn().into()),
                    Err(error) => inconclusive(error.to_string()),
                };
                done += 1;
                if visit(done - 1, aftermath).is_break() {
                    break;
                }
            }
            Ok(())
        })
    }

    /// A worker that keeps no footprint, and so runs at full speed.
    fn scout_at(&mut self, position: Position) -> Result<Replica> {
        let mut scout = self.timeline.replica_at(position.min(self.explored()), None)?;
        scout.worker.ask(&Request::Summarise(false))?;
        self.timeline.advance(&mut scout, position)?;
        Ok(scout)
    }
}
