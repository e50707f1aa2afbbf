//! Notices that a `vfork` child has executed a program, under gVisor. Linux says so by clearing
//! [`ThreadSlot::occupied`]; gVisor does that neither then nor at a death by a signal.

use std::fs::File;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use nix::sys::wait::{Id, WaitPidFlag as Flag, WaitStatus, waitid};
use nix::unistd::Pid;
use ttd_syscalls::Waits;
use ttd_trace_format::ThreadId;
use ttd_without_baton::ThreadSlot;
use ttd_without_baton::work::wait;

use crate::runtime::limits::with_room;
use crate::runtime::{Task, inbox};

/// What every release of gVisor gives as its kernel's version.
const GVISOR_VERSION: &str = "#1 SMP Sun Jan 10 15:06:54 PST 2016";

/// Leaves its status for the program to collect. With `CLONE_PARENT` it is not this one's child.
fn has_died(child: ThreadId) -> bool {
    let child = Pid::from_raw(child.0 as i32);
    match waitid(Id::Pid(child), Flag::WEXITED | Flag::WNOHANG | Flag::WNOWAIT | Flag::__WALL) {
        Ok(status) => status != WaitStatus::StillAlive,
        Err(_) => nix::sys::signal::kill(child, None).is_err(),
    }
}

impl Task {
    /// Under gVisor, waits until `child` has left this memory, and clears the word. Returns at once
    /// anywhere else.
    pub(super) fn await_vfork_child_under_gvisor(
        &mut self,
        child: ThreadId,
        thread_slot: &'static ThreadSlot,
    ) {
        if !nix::sys::utsname::uname().is_ok_and(|name| name.version() == GVISOR_VERSION) {
            return;
        }
        while thread_slot.occupied.load(Acquire) != 0 {
            let pause = Some(Duration::from_millis(2));
            self.without_baton(None, Waits::Usually, wait(&thread_slot.occupied, 1, pause));
            let memory = with_room(|| File::open(format!("/proc/{}/mem", child.0)));
            let has_left = match memory {
                Ok(memory) => !inbox::is_own(&memory),
                Err(_) => has_died(child),
            };
            if has_left {
                thread_slot.occupied.store(0, Release);
            }
        }
    }
}
