//! Runs a guest program inside this process, from a cache of same-ISA translations that log every
//! branch. Recording is this engine plus the real kernel; replay is this engine plus the trace.
//!
//! There is one [`Engine`] to an address space, because translated code names its data by fixed
//! addresses. Any number of host threads may take turns with it, one at a time.

mod access;
mod assembler;
mod cache;
mod classify;
mod cpu;
mod emulate;
mod engine;
mod fault;
mod features;
pub mod host;
mod layout;
pub mod listing;
mod log;
pub mod memory;
mod page_table;
mod reciprocals;
mod scanner;
pub mod signal_frame;
mod space;
mod summary;
mod switch;
pub mod transcript;
mod translate;
mod xsave;

pub use access::{Access, is_repeated};
pub use cache::FileDigest;
pub use classify::{InstructionFlow, flow_of};
pub use cpu::{Cpu, flag, reg};
pub use engine::{Engine, SetupError, Stop};
pub use fault::{FAULT_SIGNALS, GuestFault, claim_fault};
pub use features::Feature;
pub use layout::{FIXED_HEADER, RESERVED};
pub use log::interrupt;
pub use reciprocals::Reciprocals;
pub use scanner::{MemoryScanner, PageBatch, TouchedPages, pages_of, push_page};
pub use space::{SharedView, Space};
pub use summary::FootprintBuffers;
pub use xsave::{XsaveFeatures, xsave_component};
