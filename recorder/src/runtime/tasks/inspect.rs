//! `ptrace`, as far as LeakSanitizer uses it: a task that shares this memory stops the others and
//! reads their registers. The real call would show it the runtime's.

use ttd_engine::Cpu;
use ttd_engine::host::Errno;
use ttd_engine::reg::*;
use ttd_trace_format::{Address, ThreadId};

use crate::runtime::Task;

const NT_PRSTATUS: u64 = 1;
/// The wait status of a thread stopped by `SIGSTOP`.
const STOPPED: i32 = libc::SIGSTOP << 8 | 0x7f;

/// As a `user_regs_struct`.
fn inspected_registers(cpu: &Cpu) -> [u64; 27] {
    const ORDER: [usize; 15] =
        [R15, R14, R13, R12, RBP, RBX, R11, R10, R9, R8, RAX, RCX, RDX, RSI, RDI];
    let mut registers = [0; 27];
    registers[..15].copy_from_slice(&ORDER.map(|index| cpu.general[index]));
    let rest =
        [u64::MAX, cpu.pc.0, 0x33, cpu.flags, cpu.general[RSP], 0x2b, cpu.fs_base.0, cpu.gs_base.0];
    registers[15..23].copy_from_slice(&rest);
    registers
}

impl Task {
    pub(in crate::runtime) fn ptrace(
        &mut self,
        [request, thread, address, data, ..]: [u64; 6],
    ) -> Result<u64, Errno> {
        let process = self.process;
        let target = self
            .rt
            .task_table
            .get(ThreadId(thread as u32))
            .filter(|target| target.process != process);
        match (request as u32, target) {
            (libc::PTRACE_ATTACH, Some(target)) => target.suspended = true,
            (libc::PTRACE_DETACH, Some(target)) => target.suspended = false,
            (libc::PTRACE_GETREGS, Some(target)) => {
                let registers = inspected_registers(&target.cpu);
                self.write_optional(Address(data), registers)?;
            }
            (libc::PTRACE_GETREGSET, Some(target)) if address == NT_PRSTATUS => {
                let bytes = inspected_registers(&target.cpu).map(u64::to_le_bytes);
                let [to, room] = self.read_words(Address(data))?;
                let length = size_of_val(&bytes).min(room as usize);
                self.write_guest(Address(to), &bytes.as_flattened()[..length])?;
                self.write_optional(Address(data), [to, length as u64])?;
            }
            (libc::PTRACE_GETREGSET, Some(_)) => return Err(Errno(libc::EINVAL)),
            _ => {
                self.warn("ptrace cannot be recorded, and was refused with EPERM".into());
                return Err(Errno(libc::EPERM));
            }
        }
        Ok(0)
    }

    /// The answer to `wait4`, if it asks after a thread that [`Self::ptrace`] has stopped.
    pub(in crate::runtime) fn wait_for_inspected(
        &mut self,
        thread: u64,
        status: Address,
    ) -> Option<Result<u64, Errno>> {
        self.rt.task_table.get(ThreadId(thread as u32)).filter(|target| target.suspended)?;
        let reported = if status == Address(0) {
            Ok(())
        } else {
            self.write_guest(status, &STOPPED.to_le_bytes())
        };
        Some(reported.map(|()| thread))
    }
}
