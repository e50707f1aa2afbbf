//! Records a program: the engine plus the real kernel.
//!
//! A *supervisor* owns the trace file. Each recorded process is `ttd` executed again as a
//! *runtime*, which loads the program into its own address space and hands what it logs to the
//! supervisor over a `link`. So nothing that the program does can spoil what is already recorded.

mod link;
mod program;
mod runtime;
mod supervisor;

pub use link::{EarlierReadings, StartPoint};
pub use program::{ProgramError, find_program};
pub use runtime::run_if_runtime;
pub use supervisor::{
    Ended, Exit, Notice, Options, Outcome, RecordError, TraceFile, die_of, is_terminated,
    note_inherited_signals, record, with_inherited_signals,
};
