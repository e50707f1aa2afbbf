//! A throwaway copy of the process at the cursor, in which one thread runs functions.
//!
//! It is a fork of the cursor's worker, with the outside world of any what-if run. What the program
//! had buffered is flushed and dropped first, so all later output is that of the calls.

use ttd_engine::reg;
use ttd_symbols::{FlusherArgument, FunctionCall, OutputFlusher, TargetRegister};
use ttd_trace_format::{Address, ThreadId};

use super::error::SessionError;
use super::{Snapshot, ThreadRegisters, ThreadView};
use crate::machine::{DiversionRequest, WhatIfEnding};
use crate::recording::signal_name;
use crate::worker::{Output, Reply, Request, out_of_turn};

/// A call is given up after so many slices, of so many ticks.
const SLICES: u64 = 50;
const SLICE_TICKS: u64 = 5_000_000;
const MOST_OUTPUT: usize = 1 << 20;
/// A function may use this much below its stack pointer.
const RED_ZONE: u64 = 128;

/// Why a call has no result. Each reads as a phrase after "the call".
#[derive(Debug, thiserror::Error)]
pub enum CallFailure {
    #[error("{}", describe(.0))]
    Ended(WhatIfEnding),
    #[error("was interrupted")]
    Interrupted,
    #[error("could not be made: {0}")]
    Session(#[from] SessionError),
}

fn describe(ending: &WhatIfEnding) -> String {
    match ending {
        WhatIfEnding::Exited(status) => format!("made the program exit with status {status}"),
        WhatIfEnding::Signalled(number) => format!("was killed by {}", signal_name(*number)),
        WhatIfEnding::OutOfTicks | WhatIfEnding::WrongOutput => {
            format!("had not returned after {} million branches", SLICES * SLICE_TICKS / 1_000_000)
        }
        WhatIfEnding::Deadlocked => {
            "waits for another thread, and no other runs during a call".into()
        }
        WhatIfEnding::Inconclusive(what) => format!("needed {what}, which the sandbox cannot give"),
    }
}

type Called<T> = Result<T, CallFailure>;

pub struct Diversion {
    /// For reading its memory.
    pub snapshot: Snapshot,
    pub thread: ThreadId,
    /// As they are at the cursor.
    registers: ThreadRegisters,
    /// The stack below this is unused.
    free: Address,
    flushers: Vec<OutputFlusher>,
    /// Both streams, in the order of writing.
    output: Vec<u8>,
}

impl ThreadView<'_> {
    pub fn divert(&self) -> Called<Diversion> {
        let begin = |flushers| -> Called<Diversion> {
            let registers = self.registers().clone();
            let (snapshot, free) =
                (self.snapshot.fork()?, Address(registers.general[reg::RSP]) - RED_ZONE);
            Ok(Diversion {
                snapshot,
                thread: self.state.id,
                registers,
                free,
                flushers,
                output: Vec::new(),
            })
        };
        // A flush can fail, as when another thread holds the stream's lock. That one is then left out.
        let mut flushers = self.program().output_flushers();
        loop {
            let mut copy = begin(flushers.clone())?;
            match flushers.iter().position(|flusher| copy.flush(*flusher).is_err()) {
                Some(failed) => _ = flushers.remove(failed),
                None => {
                    copy.output.clear();
                    return Ok(copy);
                }
            }
        }
    }
}

impl Diversion {
    fn ask(&mut self, request: DiversionRequest) -> Called<()> {
        let mut keep = |Output { bytes, .. }| {
            self.output.extend(bytes.iter().take(MOST_OUTPUT - self.output.len()));
            Ok(())
        };
        let reply =
            self.snapshot.replica().worker.exchange(&Request::Divert(request), None, &mut keep);
        let ending = match reply.map_err(SessionError::from)? {
            Reply::Diverted(ending) => ending,
            _ => return Err(SessionError::from(out_of_turn()).into()),
        };
        self.snapshot.refresh()?;
        ending.map_or(Ok(()), |ending| Err(CallFailure::Ended(ending)))
    }

    pub fn write(&mut self, address: Address, bytes: &[u8]) -> Called<()> {
        self.ask(DiversionRequest::Write { address, bytes: bytes.into() })
    }

    /// Puts bytes on the stack, where no later call overwrites them.
    pub fn store(&mut self, bytes: &[u8]) -> Called<Address> {
        self.free = Address(self.free.0.wrapping_sub(bytes.len() as u64) & !15);
        self.write(self.free, bytes).map(|()| self.free)
    }

    /// Runs the thread from `registers` until it comes to an address, and leaves them as they then are.
    fn run(
        &mut self,
        registers: &mut ThreadRegisters,
        until: Address,
        is_interrupted: &dyn Fn() -> bool,
    ) -> Called<()> {
        self.ask(DiversionRequest::SetRegisters(self.thread, registers.clone().into()))?;
        let mut slices = 0;
        let outcome = loop {
            slices += 1;
            match self.ask(DiversionRequest::Run { until, ticks: SLICE_TICKS }) {
                Err(CallFailure::Ended(WhatIfEnding::OutOfTicks)) if slices < SLICES => {}
                outcome => break outcome,
            }
            if is_interrupted() {
                break Err(CallFailure::Interrupted);
            }
        };
        if let Ok(view) = self.snapshot.thread(self.thread) {
            registers.clone_from(view.registers());
        }
        outcome
    }

    /// Runs a call that a debugger has laid out itself, below any of [`Self::store`]'s bytes.
    pub fn run_prepared(
        &mut self,
        registers: &mut ThreadRegisters,
        return_address: Address,
        is_interrupted: &dyn Fn() -> bool,
    ) -> Called<()> {
        self.free = self.free.min(Address(registers.general[reg::RSP].wrapping_sub(RED_ZONE)));
        self.run(registers, return_address, is_interrupted)
    }

    /// Gives the registers as they are after it.
    pub fn call(&mut self, call: &FunctionCall) -> Called<ThreadRegisters> {
        // No code is there, and it can be read, as an unwinder will.
        let return_address = Address(self.registers.general[reg::RSP]);
        let top = Address(self.free.0.wrapping_sub(call.stack.len() as u64) & !15) - 8;
        self.write(top, &[&return_address.0.to_le_bytes()[..], &call.stack].concat())?;
        let mut registers = ThreadRegisters { pc: call.entry, ..self.registers.clone() };
        registers.general[reg::RSP] = top.0;
        for &(register, bits) in &call.registers {
            match register {
                TargetRegister::General(number) => {
                    registers.general[usize::from(number)] = bits as u64
                }
                TargetRegister::Xmm(number) => registers.xmm[usize::from(number)] = bits,
                _ => {}
            }
        }
        self.run(&mut registers, return_address, &|| false).map(|()| registers)
    }

    fn flush(&mut self, OutputFlusher { entry, argument }: OutputFlusher) -> Called<()> {
        let argument = match argument {
            FlusherArgument::Word(word) => word,
            FlusherArgument::RustClosure => {
                let byte = self.store(&[1])?;
                self.store(&byte.0.to_le_bytes())?.0
            }
        };
        let registers = vec![(TargetRegister::RDI, argument.into())];
        self.call(&FunctionCall { entry, registers, stack: Vec::new() }).map(drop)
    }

    /// What the calls have printed since this was last asked, up to 1 MiB.
    pub fn take_output(&mut self) -> Vec<u8> {
        for flusher in self.flushers.clone() {
            // The first flush left Rust's output unbuffered.
            if !matches!(flusher.argument, FlusherArgument::RustClosure) {
                // A call that crashed may have left a stream damaged. There is then no more to get.
                let _ = self.flush(flusher);
            }
        }
        std::mem::take(&mut self.output)
    }
}
