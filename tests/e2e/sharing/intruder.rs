//! Stands in for hostile code in a trace: makes a real replay worker, through ptrace, do as the test
//! says. The worker is one that the test's own session started.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::Path;

use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

/// The workers that replay this trace.
pub fn workers_of(trace: &Path) -> Vec<Pid> {
    let is_worker = |id: &i32| {
        let descriptors = fs::read_dir(format!("/proc/{id}/fd")).into_iter().flatten().flatten();
        fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|name| name == b"ttd-replay\0")
            && descriptors.map(|it| it.path().read_link()).any(|to| to.is_ok_and(|to| to == trace))
    };
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    ids.filter(is_worker).map(Pid::from_raw).collect()
}

/// Takes seccomp's notifications, as WSL2 does, for this thread and the processes that it starts.
/// With `forbids_ptrace`, they cannot trace either.
pub fn take_notifications(forbids_ptrace: bool) -> OwnedFd {
    use libc::*;
    let instruction = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let at_ptrace =
        if forbids_ptrace { SECCOMP_RET_ERRNO | EPERM as u32 } else { SECCOMP_RET_ALLOW };
    let mut filter = [
        instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        instruction(BPF_JMP | BPF_JEQ | BPF_K, 1, SYS_ptrace as u32),
        instruction(BPF_RET | BPF_K, 0, at_ptrace),
        instruction(BPF_RET | BPF_K, 0, SECCOMP_RET_ALLOW),
    ];
    let program = sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the kernel only reads the program, and the descriptor that it returns is new.
    unsafe {
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        let flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &raw const program);
        assert!(listener >= 0, "seccomp: {}", std::io::Error::last_os_error());
        OwnedFd::from_raw_fd(listener as i32)
    }
}

pub struct Intruder {
    worker: Pid,
    memory: File,
    /// As it waited for a request.
    registers: libc::user_regs_struct,
    free: u64,
}

impl Intruder {
    /// The worker must be idle.
    pub fn enter(worker: Pid) -> Self {
        let memory = File::options().read(true).write(true).open(format!("/proc/{worker}/mem"));
        // SAFETY: all zeros is a valid set of registers.
        let registers = unsafe { std::mem::zeroed() };
        let mut intruder = Self { worker, memory: memory.unwrap(), registers, free: 0 };
        crate::harness::wait_until("the worker waits", || {
            let status = fs::read_to_string(format!("/proc/{worker}/status")).unwrap();
            status.contains("State:\tS")
        });
        intruder.request(libc::PTRACE_ATTACH, 0);
        intruder.await_stop();
        intruder.registers = intruder.registers();
        intruder.free = intruder.registers.rsp - 4096;
        intruder
    }

    fn request(&self, request: libc::c_uint, data: usize) {
        // SAFETY: `data` is 0, or points at a set of registers.
        let result = unsafe { libc::ptrace(request, self.worker.as_raw(), 0, data) };
        assert_eq!(result, 0, "ptrace: {}", std::io::Error::last_os_error());
    }

    fn await_stop(&self) {
        let status = waitpid(self.worker, Some(WaitPidFlag::__WALL)).unwrap();
        assert!(matches!(status, WaitStatus::Stopped(..)), "{status:?}");
    }

    fn registers(&self) -> libc::user_regs_struct {
        let mut registers = self.registers;
        self.request(libc::PTRACE_GETREGS, &raw mut registers as usize);
        registers
    }

    /// The descriptor on which it hears its client.
    pub fn socket(&self) -> u64 {
        self.registers.rdi
    }

    /// Puts bytes, and a zero after them, on the worker's stack.
    pub fn place(&mut self, bytes: impl AsRef<[u8]>) -> u64 {
        self.free = (self.free - bytes.as_ref().len() as u64 - 1) & !15;
        self.memory.write_all_at(&[bytes.as_ref(), b"\0"].concat(), self.free).unwrap();
        self.free
    }

    /// Makes a system call, with the `syscall` instruction at which the worker was waiting.
    pub fn call(&self, number: i64, arguments: &[u64]) -> i64 {
        let mut set = self.registers;
        (set.rip, set.rax, set.orig_rax) = (set.rip - 2, number as u64, u64::MAX);
        [set.rdi, set.rsi, set.rdx, set.r10, set.r8, set.r9] =
            std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        self.request(libc::PTRACE_SETREGS, &raw const set as usize);
        while self.registers().rip == set.rip {
            self.request(libc::PTRACE_SINGLESTEP, 0);
            self.await_stop();
        }
        self.registers().rax as i64
    }

    /// Lets the worker go on as if nothing had happened.
    pub fn leave(self) {
        let mut set = self.registers;
        (set.rip, set.rax, set.orig_rax) = (set.rip - 2, set.orig_rax, u64::MAX);
        self.request(libc::PTRACE_SETREGS, &raw const set as usize);
        self.request(libc::PTRACE_DETACH, 0);
    }

    /// Leaves it in a loop that never ends.
    pub fn leave_spinning(self) {
        const JUMP_TO_ITSELF: [u8; 2] = [0xeb, 0xfe];
        self.memory.write_all_at(&JUMP_TO_ITSELF, self.registers.rip - 2).unwrap();
        self.leave();
    }
}
