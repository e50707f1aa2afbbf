//! Passes that analyses make with workers of their own: samples of values, and jobs.

use std::cell::Cell;

use ttd_symbols::{
    Bytecode, CodePoint, CompiledValue, Format, LoadBias, Program, Target, TargetRegister,
};
use ttd_trace_format::{Address, BlobHash, Position, ThreadId};

use crate::session::error::Result;

use super::ImageReplay;
use super::timeline::just_after;
use crate::worker::search::{HitCause, KeptHit, Probe, SearchTarget};
use crate::worker::{Reply, Request, WorkerJob, out_of_turn};

/// Numbers to read whenever one instruction is about to run.
pub struct NumberProbe {
    /// A moment at which the instruction is the next, which says what code is meant.
    pub at: Position,
    pub expressions: Vec<Number>,
}

/// Values to read whenever one instruction of one binary is about to run.
pub struct ValueProbe {
    pub binary: BlobHash,
    pub bias: LoadBias,
    pub address: Address,
    pub values: Vec<Bytecode>,
}

pub struct Reading<'a> {
    pub position: Position,
    pub thread: ThreadId,
    /// `None` for one that could not be read.
    pub values: &'a [Option<u128>],
}

/// An expression whose value is an integer, a float, a truth value or an enumerator.
#[derive(Clone)]
pub struct Number {
    pub text: String,
    pub(crate) compiled: CompiledValue,
}

/// Stands in for a thread where a value should print without one.
#[derive(Default)]
struct NoThread {
    was_asked: Cell<bool>,
}

impl Target for NoThread {
    fn read(&self, _: Address, _: &mut [u8]) -> bool {
        self.was_asked.set(true);
        false
    }

    fn register(&self, _: TargetRegister) -> Option<u128> {
        self.was_asked.set(true);
        None
    }
}

impl Number {
    /// `None` if the expression has no such value at that point.
    pub(crate) fn compile(program: &Program, point: CodePoint, text: &str) -> Option<Self> {
        // Only a scalar is a condition. An array would pass for a pointer, so those are left out.
        program.compile_condition(point, text).ok()?;
        let compiled = program.compile_value(point, text).ok()?;
        let (sample, nothing) = (compiled.value(1), NoThread::default());
        // Printing it shows whether its text needs anything from the thread.
        sample.text(program, &nothing, &Format::default());
        let is_plain = !sample.is_pointer() && !nothing.was_asked.get();
        is_plain.then(|| Self { text: text.to_owned(), compiled })
    }

    /// `None` for what has no size to compare, such as an enumerator or NaN.
    pub fn magnitude(&self, bits: u128) -> Option<f64> {
        let value = self.compiled.value(bits);
        value.to_f64(&NoThread::default()).filter(|it| !it.is_nan() && !value.is_enumeration())
    }

    pub fn print(&self, bits: u128) -> String {
        let nothing = Program::new(Vec::new());
        self.compiled.value(bits).text(&nothing, &NoThread::default(), &Format::default())
    }
}

impl ImageReplay {
    /// Those in scope at the instruction of `at`.
    pub fn local_names(&self, at: Position) -> Vec<String> {
        self.image_index.program_at(at.tick).local_names(at.pc.into())
    }

    /// The expression as a number at the instruction of `at`, if it is one there.
    pub fn number(&self, at: Position, text: &str) -> Option<Number> {
        Number::compile(self.image_index.program_at(at.tick), at.pc.into(), text)
    }

    /// Shows `visit` the values at each hit of each probe, by its index. No two probes may be at
    /// one instruction.
    pub fn sample(
        &mut self,
        number_probes: &[NumberProbe],
        mut visit: impl FnMut(usize, Position, &[Option<u128>]),
    ) -> Result<()> {
        let probe = |probe: &NumberProbe| {
            let values = probe.expressions.iter().map(|it| it.compiled.bytecode.clone()).collect();
            Probe { values, ..Probe::at(probe.at.pc) }
        };
        self.take_readings(number_probes.iter().map(probe).collect(), |index, it| {
            visit(index, it.position, it.values)
        })
    }

    /// Shows `visit` the reading at each hit of each probe, by its index, for as long as the
    /// probe's binary is loaded where it says. No two probes may be at one instruction.
    pub fn observe(
        &mut self,
        value_probes: &[&ValueProbe],
        mut visit: impl FnMut(usize, &Reading<'_>),
    ) -> Result<()> {
        let (mut probes, mut owners) = (Vec::new(), Vec::new());
        for (index, probe) in value_probes.iter().enumerate() {
            for during in self.image_index.stays_of(probe.binary, probe.bias).iter().cloned() {
                probes.push(Probe {
                    during,
                    values: probe.values.clone(),
                    ..Probe::at(probe.address)
                });
                owners.push(index);
            }
        }
        self.take_readings(probes, |index, reading| visit(owners[index], reading))
    }

    fn take_readings(
        &mut self,
        probes: Vec<Probe>,
        mut visit: impl FnMut(usize, &Reading<'_>),
    ) -> Result<()> {
        const BATCH: usize = 4096;
        let search_target = SearchTarget { probes, ..SearchTarget::default() };
        let (mut from, end) = (self.start(), just_after(self.end()));
        self.attempt(|replay| {
            let mut replica = replay.timeline.plain_replica_at(from)?;
            replica.worker.ask(&Request::Aim(search_target.clone()))?;
            while !replica.has_reached(end) {
                for hit in replay.search_briefly(&mut replica, end, None, KeptHit::First(BATCH))? {
                    let values: Vec<_> = hit.values.into_iter().map(|it| it.ok()).collect();
                    match hit.cause {
                        HitCause::Probe(index) if index < search_target.probes.len() => visit(
                            index,
                            &Reading {
                                position: hit.position,
                                thread: hit.thread,
                                values: &values,
                            },
                        ),
                        _ => return Err(out_of_turn().into()),
                    }
                    from = just_after(hit.position);
                }
            }
            Ok(())
        })
    }

    /// Runs a job in a worker at the start. Its answer is as little to be trusted as the trace.
    pub fn run_in_worker<J: WorkerJob>(&mut self, job: &J) -> Result<J::Answer> {
        let job = postcard::to_stdvec(job).map_err(|_| out_of_turn())?;
        let request = Request::WorkerJob { name: J::NAME.into(), job };
        self.with_own_worker(|worker, report| {
            let mut reply = worker.ask(&request)?;
            while let Reply::At { position, .. } = reply {
                report(position)?;
                reply = worker.ask(&Request::GoOn)?;
            }
            match reply {
                Reply::Bytes(answer) => {
                    Ok(postcard::from_bytes(&answer).map_err(|_| out_of_turn())?)
                }
                _ => Err(out_of_turn().into()),
            }
        })
    }
}
