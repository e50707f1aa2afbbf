//! Opens the pages of large mapped files that a system call may use, since the kernel would
//! otherwise find them inaccessible. Opening too much costs only space.

use ttd_syscalls::{Argument, Signature, Sysno};
use ttd_trace_format::{Address, PAGE_SIZE, Span};

use super::Call;
use super::buffers::{MESSAGE_STRIDE, MOST_VECTORS};
use crate::runtime::Task;

/// Room for a path or a structure, when no argument gives a length.
const UNSIZED: u64 = 2 * PAGE_SIZE;
/// The kernel's limits on one transfer, and on one argument of `execve`.
const LONGEST_BUFFER: u64 = 1 << 31;
const LONGEST_STRING: u64 = 128 << 10;

impl Task {
    #[inline]
    pub(super) fn open_for_call(&mut self, call: &Call, signature: &Signature) {
        let on_demand = &self.rt.layout.on_demand;
        // While a call waits, another thread may close pages that were open.
        if on_demand.has_closed_pages()
            || self.rt.layout.has_growing_mappings()
            || on_demand.may_close_pages() && !self.rt.task_table.is_alone()
        {
            self.open_arguments(call, signature);
        }
    }

    #[inline(never)]
    fn open_arguments(&mut self, call: &Call, signature: &Signature) {
        use Sysno::*;
        self.end_last_use();
        let arguments = call.arguments;
        // These name memory without touching it.
        let skipped = match call.name {
            mmap | munmap | mremap | mprotect | pkey_mprotect | madvise | shmat | shmdt | brk => {
                return;
            }
            msync | mincore => 1,
            _ => 0,
        };
        let is_length = |index: usize| signature.arguments().get(index) == Some(&Argument::Long);
        // A later argument may hold the length of an earlier one.
        for (index, argument) in signature.arguments().iter().enumerate().skip(skipped).rev() {
            let (address, next) = (arguments[index], arguments[(index + 1) % 6]);
            match *argument {
                Argument::Int
                | Argument::Long
                | Argument::Mode
                | Argument::Signal
                | Argument::Descriptor => {}
                Argument::In if next <= LONGEST_BUFFER || is_length(index + 1) => {
                    self.open_buffer(address, next.saturating_add(UNSIZED))
                }
                Argument::Hex | Argument::Path | Argument::Text | Argument::In => {
                    self.open_buffer(address, UNSIZED)
                }
                Argument::Out(size) | Argument::InOut(size) => {
                    self.open_buffer(address, UNSIZED);
                    self.open_buffer(address, self.room(size, &arguments));
                }
                Argument::Gather | Argument::Scatter => self.open_vectors(address, next),
                Argument::Messages { many, .. } => {
                    let count = if many { u64::from(next as u32).min(MOST_VECTORS) } else { 1 };
                    (0..count)
                        .for_each(|at| self.open_message(Address(address) + MESSAGE_STRIDE * at));
                }
            }
        }
        match call.name {
            execve => arguments[1..3].iter().for_each(|list| self.open_strings(*list)),
            execveat => arguments[2..4].iter().for_each(|list| self.open_strings(*list)),
            process_vm_readv | process_vm_writev => self.open_vectors(arguments[3], arguments[4]),
            pselect6 => {
                if let Ok(Some([mask])) = self.read_optional(Address(arguments[5])) {
                    self.open_buffer(mask, 8);
                }
            }
            rt_sigreturn => self.open_buffer(self.cpu.stack_pointer().0, UNSIZED),
            _ => {}
        }
    }

    fn open_buffer(&mut self, start: u64, length: u64) {
        const END_OF_MEMORY: u64 = 1 << 47;
        if (1..END_OF_MEMORY).contains(&start) {
            self.open_for_kernel(Span::new(Address(start), length.min(LONGEST_BUFFER)));
        }
    }

    fn open_vectors(&mut self, array: u64, count: u64) {
        self.open_buffer(array, 16 * u64::from(count as u32).min(MOST_VECTORS));
        for vector in self.read_vectors(Address(array), count).unwrap_or_default() {
            self.open_buffer(vector.start.0, vector.length);
        }
    }

    fn open_message(&mut self, header: Address) {
        self.open_buffer(header.0, MESSAGE_STRIDE);
        if let Ok([name, name_room, vectors, count, control, room]) = self.read_words(header) {
            self.open_buffer(name, u64::from(name_room as u32));
            self.open_vectors(vectors, count);
            self.open_buffer(control, room);
        }
    }

    fn open_strings(&mut self, list: u64) {
        for entry in (list..).step_by(8) {
            self.open_buffer(entry, 8);
            let Ok(Some([text @ (1..)])) = self.read_optional(Address(entry)) else { return };
            self.open_buffer(text, LONGEST_STRING);
        }
    }
}
