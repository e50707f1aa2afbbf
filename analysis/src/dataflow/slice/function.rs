//! A function as slicing sees it: what part it plays, and what can be read off its machine code.

use std::cell::OnceCell;

use iced_x86::{Decoder, DecoderOptions, Instruction, InstructionInfoFactory};
use ttd_replayer::recording::LoadedBinary;
use ttd_replayer::transcript::{InstructionFlow, flow_of};
use ttd_trace_format::{Address, Span};

use super::control::ControllingBranches;
use crate::dataflow::instructions::written_slots;

/// Every call of these depends on all the calls before it, which explains nothing.
const ALLOCATORS: &[&str] = &[
    "malloc",
    "calloc",
    "realloc",
    "free",
    "cfree",
    "memalign",
    "aligned_alloc",
    "posix_memalign",
    "runtime.mallocgc",
];
/// Those whose code is out of sight behind a stub.
const NEVER_RETURNING: &str = "abort exit _exit _Exit quick_exit err errx pthread_exit longjmp \
    _longjmp siglongjmp __longjmp_chk __assert_fail __stack_chk_fail _Unwind_Resume __cxa_throw \
    __cxa_rethrow __cxa_bad_cast __cxa_throw_bad_array_new_length std::terminate";
const SET_FRAME_POINTER: [u8; 4] = [0x55, 0x48, 0x89, 0xe5];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionRole {
    Plain,
    Allocator,
    /// Part of the dynamic linker.
    Loader,
    /// The linker's way to a function in another file.
    Stub,
    /// The unlikely paths of another function, which the compiler moved away.
    Cold,
}

pub struct SlicedFunction {
    /// Empty for code that no file describes.
    pub code: Span,
    pub binary: Option<LoadedBinary>,
    pub role: FunctionRole,
    pub has_frame_pointer: bool,
    pub controlling_branches: OnceCell<ControllingBranches>,
    name: String,
    never_returns: OnceCell<bool>,
    writers: OnceCell<Vec<(Address, u64)>>,
}

impl SlicedFunction {
    /// The code of the function around an address.
    pub fn extent(loaded: &LoadedBinary, address: Address) -> Option<Span> {
        let in_file = loaded.to_file(address);
        if loaded.binary.is_linker_stub(in_file) {
            let stub = loaded.binary.portable_module()?.symbol_at(in_file);
            return Some(stub.map_or(Span::new(address, 1), |stub| {
                Span::new(loaded.to_runtime(stub.address), stub.size)
            }));
        }
        let range = loaded.binary.function_around(in_file)?;
        Some(Span::between(loaded.to_runtime(range.start), loaded.to_runtime(range.end)))
    }

    pub fn new(binary: Option<&LoadedBinary>, code: Span) -> Self {
        let start = binary.map(|loaded| (loaded, loaded.to_file(code.start)));
        let symbol = start.and_then(|(loaded, at)| loaded.binary.portable_module()?.symbol_at(at));
        let name = symbol.map_or("", |symbol| symbol.name());
        let role = match start {
            Some((loaded, _)) if loaded.binary.name().starts_with("ld-linux") => {
                FunctionRole::Loader
            }
            Some((loaded, at)) if loaded.binary.is_linker_stub(at) => FunctionRole::Stub,
            _ if ALLOCATORS.contains(&name.trim_start_matches("__libc_")) => {
                FunctionRole::Allocator
            }
            _ if symbol.is_some_and(|one| one.linkage_name().contains(".cold")) => {
                FunctionRole::Cold
            }
            _ => FunctionRole::Plain,
        };
        let mut function = Self {
            code,
            binary: binary.cloned(),
            role,
            has_frame_pointer: false,
            controlling_branches: OnceCell::new(),
            name: name.trim_end_matches("@plt").to_owned(),
            never_returns: OnceCell::new(),
            writers: OnceCell::new(),
        };
        let mut opening = function.bytes().windows(SET_FRAME_POINTER.len()).take(5);
        function.has_frame_pointer = opening.any(|bytes| bytes == SET_FRAME_POINTER);
        function
    }

    fn bytes(&self) -> &[u8] {
        let stored = self.binary.as_ref().and_then(|loaded| {
            loaded.binary.portable_module()?.bytes_at(loaded.to_file(self.code.start))
        });
        stored.and_then(|bytes| bytes.get(..self.code.length as usize)).unwrap_or_default()
    }

    pub fn instructions(&self) -> impl Iterator<Item = Instruction> + '_ {
        self.instructions_from(self.code.start)
    }

    pub fn instructions_from(&self, start: Address) -> impl Iterator<Item = Instruction> + '_ {
        let bytes = self.bytes().get((start - self.code.start) as usize..).unwrap_or_default();
        Decoder::with_ip(64, bytes, start.0, DecoderOptions::NONE).into_iter()
    }

    /// Whether its first instruction need not run before the others.
    pub fn is_entered_anywhere(&self) -> bool {
        self.code.is_empty() || matches!(self.role, FunctionRole::Cold | FunctionRole::Stub)
    }

    pub fn never_returns(&self) -> bool {
        let leaves = |instruction: Instruction| match flow_of(&instruction) {
            InstructionFlow::Return | InstructionFlow::IndirectJump => true,
            InstructionFlow::Jump(target) | InstructionFlow::Conditional(target) => {
                !self.code.contains(target)
            }
            _ => false,
        };
        *self.never_returns.get_or_init(|| {
            NEVER_RETURNING.split(' ').any(|name| name == self.name)
                || self.name.starts_with("std::__throw_")
                || self.role != FunctionRole::Stub
                    && !self.bytes().is_empty()
                    && !self.instructions().any(leaves)
        })
    }

    /// The instructions that write any of these registers.
    pub fn writers(&self, slots: u64) -> impl Iterator<Item = Address> + '_ {
        let all = self.writers.get_or_init(|| {
            let mut factory = InstructionInfoFactory::new();
            let written =
                |one: Instruction| (Address(one.ip()), written_slots(&one, factory.info(&one)));
            self.instructions().map(written).collect()
        });
        all.iter().filter(move |(_, written)| written & slots != 0).map(|&(address, _)| address)
    }
}
