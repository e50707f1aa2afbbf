//! The fixed addresses of everything that translated code touches.
//!
//! They lie below 2 GiB, so that any instruction reaches them with a 32-bit displacement and no
//! register, and below AddressSanitizer's shadow at 0x7fff7000. Only the parts in use are
//! accessible, so that a guest's wild pointer almost always faults as it would natively.
#![allow(unsafe_code)]

use std::mem::offset_of;

use ttd_trace_format::{Address, Span};

use crate::fault::GuestFault;

const KIB: u32 = 1 << 10;
const MIB: u32 = 1 << 20;

pub(crate) const SLOTS: u32 = 0x6c00_0000;
/// Holds the memory operand of a redirected instruction.
pub(crate) const OPERAND: u32 = SLOTS + 2 * KIB;
/// 64 bytes that the engine leaves to its user, which another process can find without asking.
pub const FIXED_HEADER: Address = Address((SLOTS + 3 * KIB) as u64);
/// One byte for each value of 16 address bits: nonzero if an access there needs a closer look.
pub(crate) const FILTER: u32 = SLOTS + 4 * KIB;
pub(crate) const FILTER_LENGTH: u32 = 64 * KIB;
/// The same for the watched bytes themselves, and then its first page again. An access of up to 8
/// bytes loads as many from here, so a busy neighbour of a watched variable costs no exits.
pub(crate) const EXACT_FILTER: u32 = FILTER + FILTER_LENGTH;
pub(crate) const EXACT_FILTER_LENGTH: u32 = FILTER_LENGTH + 4 * KIB;
/// For each value of a target's low 16 bits, the first landing pad to try.
pub(crate) const PADS: u32 = EXACT_FILTER + EXACT_FILTER_LENGTH;
pub(crate) const PAD_COUNT: u32 = 64 * KIB;
/// One byte a tick. Small enough to stay in the second-level cache, large enough that the fault at
/// its end is rare.
pub(crate) const OUTCOMES: u32 = PADS + 4 * PAD_COUNT;
pub(crate) const OUTCOMES_LENGTH: u32 = 512 * KIB;
/// Readable but not writable: a tick that reaches it stops the guest.
pub(crate) const GUARD: u32 = OUTCOMES + OUTCOMES_LENGTH;
const GUARD_END: u32 = GUARD + 4 * KIB;
/// Room for every tick to log the longest target id, so it needs no guard of its own. It starts in
/// mid-page because it is copied to a large allocation, which starts just past a page's start, and
/// Zen 3 copies several times slower when the source's offset is just below the destination's.
pub(crate) const TARGETS: u32 = GUARD_END + 2 * KIB;
pub(crate) const TARGETS_END: u32 = GUARD_END + 6 * OUTCOMES_LENGTH + 4 * KIB;
/// The return addresses that calls push.
pub(crate) const LITERALS: u32 = SLOTS + 4 * MIB;
/// One byte for each stretch of translated code, set when it runs; see [`crate::summary`].
pub(crate) const MARKS: u32 = LITERALS + 12 * MIB;
/// One byte for each 8 of memory, set when they are written; see [`crate::summary`].
pub(crate) const WRITTEN: u32 = MARKS + 7 * MIB;
pub(crate) const WRITTEN_LENGTH: u32 = 16 * MIB;
/// See [`crate::page_table`]. Only a recording uses it, and only a replay uses [`WRITTEN`].
pub(crate) const PAGE_TABLE: u32 = WRITTEN;
/// Exits that stand in for code not yet translated.
pub(crate) const STUBS: u32 = WRITTEN + WRITTEN_LENGTH + MIB;
pub(crate) const CODE: u32 = STUBS + 24 * MIB;
pub(crate) const END: u32 = CODE + 192 * MIB;

/// The addresses that a guest cannot have.
pub const RESERVED: Span = span(SLOTS, END);

pub(crate) const fn span(start: u32, end: u32) -> Span {
    Span::between(Address(start as u64), Address(end as u64))
}

/// What translated code, the switch and the fault handler pass to each other.
#[repr(C)]
pub(crate) struct Slots {
    /// Spilled by an indirect branch and by the checks.
    pub rax: u64,
    pub rcx: u64,
    /// The guest's `r11`, while the real one is the log pointer.
    pub r11: u64,
    /// The log pointer, while the real `r11` is the guest's or the runtime's.
    pub outcome_cursor: u64,
    pub target_cursor: u64,
    /// The last word written; see [`crate::transcript`].
    pub transcript_cursor: u64,
    /// Spilled to reach a distant RIP-relative operand.
    pub scratch: u64,
    /// Where a redirected instruction finds its memory operand, within the operand buffer.
    pub operand: u64,
    /// During an access to shared memory, its address in the shadow.
    pub shadow: u64,
    /// The cache address of the last indirect branch.
    pub source: u32,
    /// Which exit was taken.
    pub exit: u32,
    /// Which state the switch must carry; see [`crate::switch::carry`].
    pub carry: u64,
    pub entry: u64,
    pub flags: u64,
    pub cpu: u64,
    pub host_stack: u64,
    pub host_fs_base: u64,
    pub host_mxcsr: u64,
    pub exit_routine: u64,
    pub fault: GuestFault,
    pub fault_site: u64,
}

macro_rules! slot_addresses {
    ($($name:ident = $field:ident),*) => {
        pub(crate) mod slot {
            use super::*;
            $(pub const $name: u32 = SLOTS + offset_of!(Slots, $field) as u32;)*
            pub const NAMES: &[(u32, &str)] = &[$(($name, stringify!($field))),*];
        }
    };
}
slot_addresses!(
    RAX = rax,
    RCX = rcx,
    R11 = r11,
    OUTCOME_CURSOR = outcome_cursor,
    TARGET_CURSOR = target_cursor,
    TRANSCRIPT_CURSOR = transcript_cursor,
    SCRATCH = scratch,
    OPERAND = operand,
    SHADOW = shadow,
    SOURCE = source,
    EXIT = exit,
    CARRY = carry,
    ENTRY = entry,
    FLAGS = flags,
    CPU = cpu,
    HOST_STACK = host_stack,
    HOST_FS_BASE = host_fs_base,
    HOST_MXCSR = host_mxcsr,
    EXIT_ROUTINE = exit_routine
);

/// Proof that the engine's memory is mapped, and the right to use it.
pub(crate) struct EngineMemory(());

impl EngineMemory {
    pub fn map() -> Result<Self, crate::host::Errno> {
        use crate::host::{claim, protect};
        let read_write = libc::PROT_READ | libc::PROT_WRITE;
        claim(RESERVED, libc::PROT_NONE)?;
        // SAFETY: the range was claimed just above.
        unsafe {
            protect(span(SLOTS, TARGETS_END), read_write)?;
            protect(span(GUARD, GUARD_END), libc::PROT_READ)?;
            let _ = crate::host::advise(span(STUBS, END), libc::MADV_HUGEPAGE);
        }
        Ok(Self(()))
    }

    pub fn slots(&mut self) -> &mut Slots {
        // SAFETY: the page is mapped, any bytes are valid slots, and translated code, the only
        // other user, runs only while the region is borrowed mutably.
        unsafe { &mut *(SLOTS as usize as *mut Slots) }
    }

    /// Bytes of the region. Those of an arena must have been made accessible.
    #[inline]
    pub fn bytes(&mut self, start: u32, length: usize) -> &mut [u8] {
        assert!(start >= OPERAND && start as usize + length <= END as usize);
        // SAFETY: the range is within the region and clear of the slots; see `slots`.
        unsafe { std::slice::from_raw_parts_mut(start as usize as *mut u8, length) }
    }

    pub fn put(&mut self, start: u32, bytes: &[u8]) {
        self.bytes(start, bytes.len()).copy_from_slice(bytes);
    }
}

/// A part of the region that fills from its start, and is made accessible as it does.
pub(crate) struct Arena {
    start: u32,
    end: u32,
    accessible: u32,
    executable: bool,
    pub next: u32,
}

impl Arena {
    /// More than any one translation adds to any arena.
    const HEADROOM: u32 = 64 * KIB;

    pub fn new(start: u32, end: u32, executable: bool) -> Self {
        Self { start, end, accessible: start, executable, next: start }
    }

    /// Makes room for one more translation; false if the arena is full.
    #[inline]
    pub fn make_room(&mut self) -> bool {
        self.next + Self::HEADROOM <= self.accessible || self.extend()
    }

    #[cold]
    fn extend(&mut self) -> bool {
        // A huge page costs about as much as the faults of fifty small ones.
        let is_large = self.start == CODE || self.next - self.start > 192 * KIB;
        let step = if is_large { 2 * MIB } else { 256 * KIB };
        let end = self.end.min((self.next + Self::HEADROOM).next_multiple_of(step));
        let execute = if self.executable { libc::PROT_EXEC } else { 0 };
        let protection = libc::PROT_READ | libc::PROT_WRITE | execute;
        // SAFETY: the range is this arena's own.
        if unsafe { crate::host::protect(span(self.accessible, end), protection) }.is_ok() {
            self.accessible = end;
        }
        self.next + Self::HEADROOM <= self.accessible
    }

    /// Stores `bytes`, and returns their address.
    pub fn push(&mut self, region: &mut EngineMemory, bytes: &[u8]) -> u32 {
        let at = self.next;
        self.next += bytes.len() as u32;
        assert!(self.next <= self.accessible);
        region.put(at, bytes);
        at
    }

    pub fn used(&self) -> Span {
        span(self.start, self.next)
    }

    /// Makes it hold `length` bytes, and returns them to be filled.
    pub fn refill<'a>(
        &mut self,
        region: &'a mut EngineMemory,
        length: u32,
    ) -> Option<&'a mut [u8]> {
        self.next = self.start + length;
        self.make_room().then(|| region.bytes(self.start, length as usize))
    }

    /// Hands out `length` bytes as they are.
    pub fn take(&mut self, length: u32) -> u32 {
        self.next += length;
        self.next - length
    }

    pub fn clear(&mut self) {
        self.next = self.start;
    }
}
