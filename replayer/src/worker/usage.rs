//! What workers cost, as the kernel tells it and not as they do.
//!
//! Forks share most of their memory, so the true figure is the sum of their proportional set
//! sizes. Reading those walks every page table. Between readings, each page fault is taken to have
//! cost one more page.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use rustc_hash::FxHashMap;
use ttd_trace_format::PAGE_SIZE;

/// The unit of the times in `/proc`.
const CLOCK_TICK_MILLISECONDS: u64 = 10;

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub faults: u64,
    pub in_program: Duration,
    pub in_kernel: Duration,
    /// In bytes, shared ones included.
    pub resident: u64,
}

impl Usage {
    pub(super) fn of(process: Pid) -> Option<Self> {
        let line = std::fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
        // The fields are numbered as in proc(5). The second is a name, and may hold anything.
        let fields: Vec<&str> = line.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let time = |number| Some(Duration::from_millis(field(number)? * CLOCK_TICK_MILLISECONDS));
        Some(Self {
            // gVisor counts none, and each page that a process holds has cost one.
            faults: field(10).filter(|faults| *faults > 0).or(field(24))?,
            in_program: time(14)?,
            in_kernel: time(15)?,
            resident: field(24)? * PAGE_SIZE,
        })
    }
}

/// The sum of some sizes in one of a process's files in `/proc`.
pub(super) fn bytes_of(process: Pid, file: &str, fields: &[&str]) -> Option<u64> {
    let text = std::fs::read_to_string(format!("/proc/{process}/{file}")).ok()?;
    let bytes = |figure: &str| Some(figure.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10);
    let size = |field: &&str| {
        text.lines().filter_map(|line| bytes(line.strip_prefix(field)?)).reduce(u64::saturating_add)
    };
    fields.iter().map(size).sum()
}

/// The workers of one workshop. Dropping it waits until all that were dismissed have gone.
#[derive(Default)]
pub struct Census(Mutex<Roll>);

#[derive(Default)]
struct Roll {
    living: FxHashMap<Pid, Faults>,
    dying: Vec<Pid>,
    measured: u64,
}

#[derive(Default)]
struct Faults {
    when_measured: u64,
    latest: u64,
}

impl Census {
    fn roll(&self) -> MutexGuard<'_, Roll> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn admit(&self, process: Pid) {
        self.roll().living.entry(process).or_default();
    }

    pub(super) fn observe(&self, process: Pid) -> Usage {
        let usage = Usage::of(process).unwrap_or_default();
        self.roll().living.entry(process).or_default().latest = usage.faults;
        usage
    }

    pub(super) fn forget(&self, process: Pid) {
        self.roll().living.remove(&process);
    }

    /// For a worker that has been killed. Does not wait while the kernel takes its memory apart.
    pub(super) fn dismiss(&self, process: Pid) {
        let mut roll = self.roll();
        roll.living.remove(&process);
        roll.dying.retain(|&earlier| {
            waitpid(earlier, Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive)
        });
        roll.dying.push(process);
    }

    /// The bytes that all the workers hold, or more. Cheap.
    pub fn estimate(&self) -> u64 {
        let roll = self.roll();
        let grown = roll.living.values().map(|of| of.latest.saturating_sub(of.when_measured));
        roll.measured + grown.sum::<u64>() * PAGE_SIZE
    }

    /// The bytes that all the workers hold.
    pub fn measure(&self) -> u64 {
        let mut roll = self.roll();
        roll.bury();
        let sizes = roll.living.iter_mut().map(|(&process, faults)| {
            faults.when_measured = faults.latest;
            bytes_of(process, "smaps_rollup", &["Pss:"]).unwrap_or(faults.latest * PAGE_SIZE)
        });
        roll.measured = sizes.sum();
        roll.measured
    }
}

impl Roll {
    fn bury(&mut self) {
        for process in self.dying.drain(..) {
            let _ = waitpid(process, None);
        }
    }
}

impl Drop for Roll {
    fn drop(&mut self) {
        self.bury();
    }
}
