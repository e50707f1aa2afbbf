//! Calls whose structure holds a pointer that the kernel follows. The kernel would find shared
//! memory and closed pages inaccessible there.

use std::os::fd::RawFd;

use ttd_engine::host::Errno;
use ttd_syscalls::{Argument, Signature, Sysno, Waits};
use ttd_trace_format::{Address, Span};

use super::Call;
use super::buffers::Staging;
use crate::runtime::Task;
use crate::runtime::memory::BAD_ADDRESS;
use crate::runtime::raw::guest;

/// So much of a structure is searched for pointers.
const SEARCHED: u64 = 128;

impl Task {
    /// `SIOCGIFCONF`.
    #[cold]
    pub(super) fn list_interfaces(&mut self, call: &Call) -> Result<u64, Errno> {
        let [descriptor, request, header, ..] = call.arguments;
        let descriptor = if self.is_hidden(descriptor as RawFd) { u64::MAX } else { descriptor };
        let perform = |task: &mut Self, header: Address| {
            let arguments = [descriptor, request, header.0, 0, 0, 0];
            let work = guest::call(task.thread_slot, call, &arguments, Waits::Never, None);
            task.without_baton(Some(call.number), Waits::Never, work)
        };
        let Ok([length, list]) = self.read_words(Address(header)) else {
            return perform(self, Address(0));
        };
        let room = if list == 0 { 0 } else { (length as i32).max(0) as u64 };
        self.open_now(Span::new(Address(list), room));
        let buffer = self.place(Address(list), room, Staging::Unneeded)?;
        let copy = self.scratch.store_words(&[length, buffer.kernel.0])?;
        let result = perform(self, copy);
        let filled = self.read_guest::<4>(copy)?;
        match result {
            Ok(_) => {
                self.collect(buffer, u32::from_le_bytes(filled).into())?;
                self.write_guest(Address(header), &filled)?;
            }
            Err(BAD_ADDRESS) => self.collect_filled(&[buffer], 0, true)?,
            Err(_) => {}
        }
        result
    }

    /// Call after `EFAULT`, which the program may not have met natively.
    #[cold]
    pub(super) fn warn_of_inner_pointer(&mut self, call: &Call, signature: &Signature) {
        use Sysno::*;
        if !matches!(call.name, ioctl | setsockopt | setxattrat | mq_notify) {
            return;
        }
        let structures = signature.arguments().iter().zip(call.arguments);
        let structures =
            structures.filter(|(it, _)| matches!(it, Argument::In | Argument::InOut(_)));
        let words = structures.flat_map(|(_, start)| {
            (0..SEARCHED).step_by(8).map(move |offset| Address(start) + offset)
        });
        if words.filter_map(|at| self.read_words(at).ok()).any(|[it]| self.is_unreachable(it)) {
            self.warn(format!(
                "{} with a structure that points to shared memory, or to an untouched page of a \
                 large mapped file, cannot be recorded, and was refused with EFAULT",
                call.name
            ));
        }
    }

    fn is_unreachable(&self, pointer: u64) -> bool {
        let pointer = Address(pointer);
        self.view(pointer) != pointer || self.rt.layout.on_demand.is_closed(pointer)
    }
}
