//! What each system call reads and writes. The recorder logs what this says is written, and
//! `ttd events` shows arguments by it. A call that is not here is refused.

mod ioctl;
mod lengths;
mod requests;
mod table;

pub use lengths::most_read;
pub use requests::{FUTEX_LOCK_PI2, PR_GET_AUXV};
pub use syscalls::Sysno;

/// An argument's index.
pub type Index = u8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// A C `int`.
    Int,
    /// A length, offset or other 64-bit number.
    Long,
    /// Flags, a request code, or an address that is not followed.
    Hex,
    /// A file mode.
    Mode,
    Signal,
    Descriptor,
    /// A path that is followed to a file.
    Path,
    /// Any other string.
    Text,
    /// Memory that the kernel only reads.
    In,
    /// Memory that the kernel writes when the call succeeds or is interrupted.
    Out(Size),
    /// Memory that the kernel may read, and may write whatever the result.
    InOut(Size),
    /// An array of `iovec`s, as many as the next argument says, that the kernel reads through.
    Gather,
    /// The same, filled with as many bytes as the call returns.
    Scatter,
    /// A `msghdr`, or with `many` an array of `mmsghdr`s as long as the next argument says.
    Messages {
        receives: bool,
        many: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Bytes(u32),
    /// An argument counts the units.
    Count(Index, u32),
    /// An argument says how many units fit, and the call returns how many it wrote.
    Returned(Index, u32),
    /// An argument points at a `socklen_t`, which gives the room before and the length after.
    Stored(Index),
    /// A bit for each descriptor below the first argument.
    DescriptorSet,
    /// A byte for each page of the length in the second argument.
    PerPage,
    /// A System V message: its type, then as many bytes as the call returns.
    Message(Index),
    /// A header, then as many units as the `u32` at offset `at` from argument `within` says.
    Listed {
        within: Index,
        at: u8,
        header: u8,
        unit: u8,
    },
    /// Two bytes for each semaphore of the set in the first argument.
    PerSemaphore,
}

const fn out(bytes: u32) -> Argument {
    Argument::Out(Size::Bytes(bytes))
}

const fn in_out(bytes: u32) -> Argument {
    Argument::InOut(Size::Bytes(bytes))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waits {
    Never,
    /// It may wait for another thread, but mostly returns at once.
    Sometimes,
    Usually,
}

#[derive(Clone, Copy, Debug)]
pub struct Signature {
    arguments: [Argument; 6],
    count: usize,
    pub waits: Waits,
    /// It creates descriptors.
    pub opens: bool,
}

impl Signature {
    const fn new<const N: usize>(given: [Argument; N]) -> Self {
        let mut arguments = [Argument::Hex; 6];
        arguments.split_at_mut(N).0.copy_from_slice(&given);
        Self { arguments, count: N, waits: Waits::Never, opens: false }
    }

    const fn may_wait(self) -> Self {
        Self { waits: Waits::Sometimes, ..self }
    }

    const fn waits(self) -> Self {
        Self { waits: Waits::Usually, ..self }
    }

    const fn opens(self) -> Self {
        Self { opens: true, ..self }
    }

    pub fn arguments(&self) -> &[Argument] {
        &self.arguments[..self.count]
    }

    /// `None` for a call, or a request within one, that cannot be recorded.
    #[inline]
    pub fn of(call: Sysno, arguments: &[u64; 6]) -> Option<Self> {
        table::signature(call).or_else(|| requests::signature(call, arguments))
    }
}

pub fn name(number: u32) -> String {
    Sysno::new(number as usize)
        .map_or_else(|| format!("syscall_{number}"), |call| call.name().into())
}
