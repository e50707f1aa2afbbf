//! ELF and DWARF: lines, frames, variables, expressions and disassembly.
//!
//! A [`Module`] is one ELF file, and speaks in link-time [`FileAddress`]es. Its bytes come out of
//! a trace and are a stranger's input: damaged debug info yields fewer answers, never a panic.
//! Everything is parsed on first use, and every type can be shared between threads.

mod address;
mod debug_files;
mod demangle;
mod disassembly;
mod dwarf;
mod elf;
mod line_table;
mod module;
mod own_code;
mod sites;
mod source_path;

pub use address::{FileAddress, LoadBias, RuntimeAddress};
pub use debug_files::{SYSTEM_DEBUG_DIRECTORY, find_debug_file, own_debug_file};
pub use demangle::demangle;
pub use disassembly::{Disassembler, DisassemblyError, Instruction, Syntax};
pub use elf::symbols::Symbol;
pub use elf::{BuildId, ElfBytes, ElfError};
pub use line_table::{FileIndex, LineRow, LineTable};
pub use module::{Function, Module, SourceFrame, SourceLocation};
pub use own_code::{GlobError, OwnCode, is_toolchain_source};
pub use sites::{FunctionSite, LineSites, LookupError};
