//! The one loop in which a worker runs forward and shows a [`RunObserver`] what it asked to see.
//! Seeks, breakpoints, watchpoints, steps and monitors differ only in their observer.
//!
//! An observed run covers the positions from the machine's own up to, but not including, its bound. The
//! next one goes on from there, and shows nothing twice.

use std::time::{Duration, Instant};

use ttd_trace_format::{Address, Event, Position};

use crate::machine::{Failure, Machine, Outside, Pause, Touch};

/// The clock is read once in this many ticks.
const TICKS_BETWEEN_LOOKS: u64 = 1 << 17;

/// Whoever makes one first sets the machine's probes and watched memory.
pub trait RunObserver {
    /// The running thread is about to execute an instruction that has a probe or touches watched
    /// memory.
    fn at_probe(&mut self, _machine: &Machine) {}

    /// An event is about to happen.
    fn at_event(&mut self, _machine: &Machine, _event: &Event) {}

    /// Watched memory has just been touched.
    fn after_touch(&mut self, _machine: &Machine, _touch: &Touch) {}

    /// Whether the running thread is to go one instruction at a time, each as if it had a probe.
    fn wants_each_instruction(&self, _machine: &Machine) -> bool {
        false
    }

    /// Ends the run early.
    fn has_enough(&self) -> bool {
        false
    }
}

/// Looks for nothing.
impl RunObserver for () {}

/// Runs to the first position that is not before `bound`. Returns sooner at the record's end, if
/// the observer has enough, or after about `time`.
pub fn run_observed(
    machine: &mut Machine,
    outside: &mut dyn Outside,
    bound: Position,
    time: Duration,
    run_observer: &mut impl RunObserver,
) -> Result<(), Failure> {
    let started = Instant::now();
    loop {
        let tick = machine.position().tick + TICKS_BETWEEN_LOOKS;
        let search_briefly = bound.min(Position { tick, pc: Address(0), ..bound });
        while machine.position() < search_briefly
            && !machine.has_ended()
            && !run_observer.has_enough()
        {
            if run_observer.wants_each_instruction(machine) {
                creep(machine, outside, run_observer)?;
                continue;
            }
            match machine.run_to(search_briefly)? {
                Pause::Limit | Pause::End => break,
                Pause::Probe => {
                    run_observer.at_probe(machine);
                    if machine.event_here().is_none() {
                        pass(machine, outside, run_observer)?;
                    }
                }
                Pause::Event => pass(machine, outside, run_observer)?,
            }
        }
        if search_briefly == bound
            || machine.has_ended()
            || run_observer.has_enough()
            || started.elapsed() >= time
        {
            return Ok(());
        }
    }
}

/// Shows one instruction, and steps over it unless the observer has enough.
fn creep(
    machine: &mut Machine,
    outside: &mut dyn Outside,
    run_observer: &mut impl RunObserver,
) -> Result<(), Failure> {
    let position = machine.position();
    if machine.is_at_instruction() {
        run_observer.at_probe(machine);
    }
    if !run_observer.has_enough() {
        pass(machine, outside, run_observer)?;
        if machine.position() == position {
            machine.step(outside)?;
        }
    }
    Ok(())
}

/// Lets an event happen, or an instruction that touches watched memory.
#[inline]
fn pass(
    machine: &mut Machine,
    outside: &mut dyn Outside,
    run_observer: &mut impl RunObserver,
) -> Result<(), Failure> {
    if let Some(event) = machine.event_here() {
        run_observer.at_event(machine, event);
    }
    for touch in machine.step_if_touching(outside)? {
        run_observer.after_touch(machine, &touch);
    }
    Ok(())
}
