//! Hardware faults. The process's signal handler offers each to [`claim_fault`], which turns one
//! in translated code into an ordinary exit, and one in a guarded copy into an error.
#![allow(unsafe_code)]

use libc::{REG_ERR, REG_RIP, REG_TRAPNO};
use ttd_trace_format::Address;

use crate::cache::FAULT_EXIT;
use crate::layout::{END, SLOTS, STUBS, Slots};
use crate::{memory, switch};

/// The process must handle these, on an alternate stack, and never block them while guest code
/// runs or guest memory is copied.
pub const FAULT_SIGNALS: [i32; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];

/// A fault as the kernel would report it to the guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct GuestFault {
    pub signal: i32,
    pub code: i32,
    pub address: Address,
    pub trap_number: u64,
    pub error_code: u64,
}

impl GuestFault {
    const fn new(signal: i32, code: i32, address: Address, trap_number: u64) -> Self {
        Self { signal, code, address, trap_number, error_code: 0 }
    }

    pub const GENERAL_PROTECTION: Self = Self::new(libc::SIGSEGV, libc::SI_KERNEL, Address(0), 13);
    pub(crate) const BREAKPOINT: Self = Self::new(libc::SIGTRAP, libc::SI_KERNEL, Address(0), 3);
    pub(crate) const OVERFLOW: Self = Self::new(libc::SIGSEGV, libc::SI_KERNEL, Address(0), 4);

    pub(crate) const fn illegal(pc: Address) -> Self {
        const ILL_ILLOPN: i32 = 2;
        Self::new(libc::SIGILL, ILL_ILLOPN, pc, 6)
    }

    /// The debug exception of `int1`, or of the trap flag, with the next instruction at `pc`.
    pub const fn debug(pc: Address, single_step: bool) -> Self {
        let code = if single_step { libc::TRAP_TRACE } else { libc::TRAP_BRKPT };
        Self::new(libc::SIGTRAP, code, pc, 1)
    }

    /// An instruction fetch from a page that is not executable, or not `mapped` at all.
    pub(crate) const fn fetch(address: Address, mapped: bool) -> Self {
        const PAGE_FAULT: u64 = 14;
        const USER_FETCH: u64 = 0x14;
        let code = if mapped { 2 } else { 1 };
        let error_code = USER_FETCH | mapped as u64;
        Self { error_code, ..Self::new(libc::SIGSEGV, code, address, PAGE_FAULT) }
    }

    /// Whether a mapping's protection may have refused an access. gVisor reports that as it does an
    /// address where nothing is mapped.
    pub fn is_refused_access(&self) -> bool {
        const SEGV_MAPERR: i32 = 1;
        const SEGV_ACCERR: i32 = 2;
        self.signal == libc::SIGSEGV && matches!(self.code, SEGV_MAPERR | SEGV_ACCERR)
    }

    pub fn is_write(&self) -> bool {
        self.error_code & 2 != 0
    }

    pub fn is_fetch(&self) -> bool {
        self.error_code & 0x10 != 0
    }
}

/// Takes over a signal if it is a fault of the guest's, so that the handler need only return.
/// Uses no thread-local state.
///
/// # Safety
/// The arguments must be those of a running `SA_SIGINFO` handler, and an engine must exist.
pub unsafe fn claim_fault(info: *const libc::siginfo_t, context: *mut libc::ucontext_t) -> bool {
    // The kernel leaves the guest's alignment check on in a handler.
    // SAFETY: this changes that one flag, and puts the stack back.
    unsafe { std::arch::asm!("pushfq", "btr dword ptr [rsp], 18", "popfq") };
    // SAFETY: the kernel made both for this handler.
    let (info, registers) = unsafe { (&*info, &mut (*context).uc_mcontext.gregs) };
    let sent_by_a_process = info.si_code <= 0;
    if sent_by_a_process || !FAULT_SIGNALS.contains(&info.si_signo) {
        return false;
    }
    let site = registers[REG_RIP as usize] as u64;
    let in_cache = (u64::from(STUBS)..u64::from(END)).contains(&site);
    let resume = match memory::recovery(site) {
        Some(recovery) => recovery,
        None if in_cache => switch::exit_routine(),
        None => return false,
    };
    // SAFETY: the faulting thread is the one that has the engine, and it is in the midst of
    // assembly code, so no reference to the slots is live. Fault signals carry an address.
    let (slots, address) = unsafe { (&mut *(SLOTS as usize as *mut Slots), info.si_addr()) };
    slots.fault = GuestFault {
        signal: info.si_signo,
        code: info.si_code,
        address: Address(address as u64),
        trap_number: registers[REG_TRAPNO as usize] as u64,
        error_code: registers[REG_ERR as usize] as u64,
    };
    slots.fault_site = site;
    slots.exit = FAULT_EXIT;
    registers[REG_RIP as usize] = resume as i64;
    true
}

/// The fault that the last failed copy met.
pub(crate) fn last_fault() -> GuestFault {
    // SAFETY: a copy can only have failed through `claim_fault`, so the slots are mapped.
    unsafe { (&raw const (*(SLOTS as usize as *const Slots)).fault).read_volatile() }
}
