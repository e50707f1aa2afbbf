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
pub struct ResourceUsage {
    pub faults: u64,
    pub in_program: Duration,
    pub in_kernel: Duration,
    /// In bytes, shared ones included.
    pub resident: u64,
}

impl ResourceUsage {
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

/// The workers of one worker pool. Dropping it waits until all that were dismissed have gone.
#[derive(Default)]
pub struct WorkerUsage(Mutex<UsageTable>);

#[derive(Default)]
struct UsageTable {
    living: FxHashMap<Pid, Faults>,
    dying: Vec<Pid>,
    measured: u64,
}

#[derive(Default)]
struct Faults {
    when_measured: u64,
    latest: u64,
}

impl WorkerUsage {
    fn usage_table(&self) -> MutexGuard<'_, UsageTable> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn admit(&self, process: Pid) {
        self.usage_table().living.entry(process).or_default();
    }

    pub(super) fn observe(&self, process: Pid) -> ResourceUsage {
        let usage = ResourceUsage::of(process).unwrap_or_default();
        self.usage_table().living.entry(process).or_default().latest = usage.faults;
        usage
    }

    pub(super) fn forget(&self, process: Pid) {
        self.usage_table().living.remove(&process);
    }

    /// For a worker that has been killed. Does not wait while the kernel takes its memory apart.
    pub(super) fn dismiss(&self, process: Pid) {
        let mut usage_table = self.usage_table();
        usage_table.living.remove(&process);
        usage_table.dying.retain(|&earlier| {
            waitpid(earlier, Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive)
        });
        usage_table.dying.push(process);
    }

    /// The bytes that all the workers hold, or more. Cheap.
    pub fn estimate(&self) -> u64 {
        let usage_table = self.usage_table();
        let grown =
            usage_table.living.values().map(|of| of.latest.saturating_sub(of.when_measured));
        usage_table.measured + grown.sum::<u64>() * PAGE_SIZE
    }

    /// The bytes that all the workers hold.
    pub fn measure(&self) -> u64 {
        let mut usage_table = self.usage_table();
        usage_table.bury();
        let sizes = usage_table.living.iter_mut().map(|(&process, faults)| {
            faults.when_measured = faults.latest;
            bytes_of(process, "smaps_rollup", &["Pss:"]).unwrap_or(faults.latest * PAGE_SIZE)
        });
        usage_table.measured = sizes.sum();
        usage_table.measured
    }
}

impl UsageTable {
    fn bury(&mut self) {
        for process in self.dying.drain(..) {
            let _ = waitpid(process, None);
        }
    }
}

impl Drop for UsageTable {
    fn drop(&mut self) {
        self.bury();
    }
}
