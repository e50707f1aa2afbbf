//! ELF and DWARF: lines, frames, variables, expressions and disassembly.
//!
//! A [`Module`] is one ELF file, and speaks in link-time [`FileAddress`]es. Its bytes come out of
//! a trace and are a stranger's input: damaged debug info yields fewer answers, never a panic.
//! Everything is parsed on first use, and can be shared between threads.
//!
//! A [`Program`] is a process's modules at their load addresses. Given a [`Target`], one stopped
//! thread, it yields [`Frame`]s and [`Value`]s. It also compiles expressions into [`Bytecode`], which
//! needs only a target.

mod address;
mod debug_files;
mod demangle;
mod disassembly;
mod dwarf;
mod elf;
mod expression;
mod folded;
mod function_call;
mod goroutines;
mod library;
mod line_table;
mod machine;
mod machine_code;
mod missing;
mod module;
mod operand;
mod own_code;
mod program;
mod sites;
mod source_path;
mod storage;
mod target;
mod types;
mod unwind;
mod value;
mod variables;

pub use address::{Address, FileAddress, LoadBias};
pub use debug_files::{
    SYSTEM_DEBUG_DIRECTORY, Supplement, find_debug_file, has_debug_info, is_debug_file_for,
    own_debug_file,
};
pub use demangle::{demangle, name_matches};
pub use disassembly::{AssemblySyntax, Disassembler, DisassemblyError, Instruction};
pub use elf::symbols::Symbol;
pub use elf::{BuildId, Elf, ElfBytes, ElfError};
pub use expression::{
    CompiledValue, EarlyReturn, ExpressionError, NewValue, Quantities, Quantity, QuantityKind,
    Read, Reads, ReturnError,
};
pub use folded::Folded;
pub use function_call::{CallTarget, FunctionCall, ResultRegisters};
pub use goroutines::{Goroutine, GoroutinePlace};
pub use library::{FlusherArgument, OutputFlusher};
pub use line_table::{FileIndex, LineRow, LineTable};
pub use machine::{
    BinaryOperator, Bytecode, BytecodeOperation, ComparisonOperator, Numeric, Unary,
};
pub use machine_code::{ExitKind, FunctionExit};
pub use missing::MissingDebugInfo;
pub use module::{Function, Module, SourceFrame, SourceLocation};
pub use own_code::{GlobError, OwnCode, is_toolchain_source};
pub use program::{
    CodePoint, FunctionPoints, LinePoints, LineSpan, LoadedModule, Program, StepTarget,
};
pub use sites::{FunctionSite, LineSites, LookupError};
pub use source_path::{file_name, path_on_disk};
pub use storage::{BitHolder, BitWrite};
pub use target::{LoggedCall, LoggedCalls, NoValue, Target, TargetRegister};
pub use unwind::{Frame, UnwoundCall};
pub use value::{
    Characters, Child, ChildKind, Difference, DifferingPart, Format, Printed, PrintedKind, Value,
    Variable,
};
pub use variables::{FutureState, PolledFuture};
