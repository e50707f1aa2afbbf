//! What the crate asks of a stopped thread, and why an answer may be missing.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Address;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TargetRegister {
    /// Numbered as in instructions: rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, then r8 to r15.
    General(u8),
    Rip,
    Flags,
    FsBase,
    GsBase,
    Xmm(u8),
    /// The 80 bits of an x87 register, counted from the top of its stack.
    St(u8),
}

impl TargetRegister {
    pub const RAX: TargetRegister = TargetRegister::General(0);
    pub const RCX: TargetRegister = TargetRegister::General(1);
    pub const RDX: TargetRegister = TargetRegister::General(2);
    pub const RBX: TargetRegister = TargetRegister::General(3);
    pub const RSP: TargetRegister = TargetRegister::General(4);
    pub const RBP: TargetRegister = TargetRegister::General(5);
    pub const RSI: TargetRegister = TargetRegister::General(6);
    pub const RDI: TargetRegister = TargetRegister::General(7);
    pub const R8: TargetRegister = TargetRegister::General(8);
    pub const R9: TargetRegister = TargetRegister::General(9);

    /// Where the System V ABI passes the first six integer arguments.
    pub const ARGUMENTS: [TargetRegister; 6] =
        [Self::RDI, Self::RSI, Self::RDX, Self::RCX, Self::R8, Self::R9];

    pub(crate) fn from_dwarf(register: gimli::Register) -> Option<TargetRegister> {
        const FIRST_EIGHT: [u8; 8] = [0, 2, 1, 3, 6, 7, 5, 4];
        Some(match u8::try_from(register.0).ok()? {
            number @ 0..=7 => TargetRegister::General(FIRST_EIGHT[number as usize]),
            number @ 8..=15 => TargetRegister::General(number),
            16 => TargetRegister::Rip,
            number @ 17..=32 => TargetRegister::Xmm(number - 17),
            number @ 33..=40 => TargetRegister::St(number - 33),
            49 => TargetRegister::Flags,
            58 => TargetRegister::FsBase,
            59 => TargetRegister::GsBase,
            _ => return None,
        })
    }
}

/// One stopped thread and the memory of its process.
///
/// Reads are many and small. A target that is far away should cache pages.
pub trait Target {
    /// Fills the whole buffer, or returns false if any of it is unreadable.
    fn read(&self, address: Address, buffer: &mut [u8]) -> bool;

    /// A register's bits, zero-extended.
    fn register(&self, register: TargetRegister) -> Option<u128>;

    /// What a register held when the current function was entered. Optimised code describes dead
    /// arguments so. When a frame is inspected this is worked out from its caller instead.
    fn register_on_entry(&self, _register: TargetRegister) -> Option<u128> {
        None
    }

    /// The calls that the thread is in, if a record of its branches is at hand. It is asked only
    /// where call frame information is missing.
    fn logged_calls(&self) -> Option<Arc<LoggedCalls>> {
        None
    }
}

#[derive(Debug, Default)]
pub struct LoggedCalls {
    /// Innermost first. A signal counts as two: the handler's, and the return to what it stopped.
    pub calls: Vec<LoggedCall>,
    /// Nothing called the last of them.
    pub is_whole: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct LoggedCall {
    pub return_address: Address,
    /// The stack pointer as it was before the call, if that is beyond doubt.
    pub cfa: Option<Address>,
}

/// A little-endian number of at most 16 bytes.
#[inline]
pub(crate) fn read_bits<T: Target + ?Sized>(
    target: &T,
    address: u64,
    size: u8,
) -> Result<u128, NoValue> {
    let mut bytes = [0; 16];
    let wanted = bytes.get_mut(..size.into()).ok_or(NoValue::Damaged)?;
    if !target.read(Address(address), wanted) {
        return Err(NoValue::Unreadable(Address(address)));
    }
    Ok(u128::from_le_bytes(bytes))
}

/// The 64-bit word at an offset from an address.
pub(crate) fn read_word<T: Target + ?Sized>(
    target: &T,
    base: u64,
    offset: u64,
) -> Result<u64, NoValue> {
    Ok(read_bits(target, base.wrapping_add(offset), 8)? as u64)
}

/// Why a well-formed expression has no value at this moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum NoValue {
    #[error("optimized out")]
    OptimizedOut,
    #[error("unreadable memory at {0}")]
    Unreadable(Address),
    #[error("not yet stored by the prologue")]
    InPrologue,
    #[error("division by zero")]
    DivisionByZero,
    #[error("index {index} is out of bounds for length {length}")]
    OutOfBounds { index: i64, length: u64 },
    #[error("no such key")]
    NoSuchKey,
    #[error("not the variant held")]
    WrongVariant,
    #[error("thread-local storage not allocated")]
    NoThreadStorage,
    #[error("unsupported DWARF operation {0:#x}")]
    UnsupportedOperation(u8),
    #[error("elements of unknown size")]
    UnknownSize,
    #[error("damaged data or debug info")]
    Damaged,
    #[error("too much work to evaluate")]
    TooMuchWork,
}
