//! Tells whether a family of workers holds more memory than it may, cheaply enough to ask all the
//! time. Address-space limits would not do: a sanitizer reserves terabytes that it never uses.
//!
//! A worker whose clock has not moved has not grown. One that has run is charged a page for each
//! fault, or its growth if that is more. Only when the charges pass the limit is the true figure
//! read, which walks every page table.
#![allow(unsafe_code)]

use nix::unistd::Pid;
use rustc_hash::{FxHashMap, FxHashSet};
use ttd_trace_format::PAGE_SIZE;

use super::usage::{ResourceUsage, bytes_of};

#[derive(Default)]
pub struct MemoryMeter {
    readings: FxHashMap<Pid, MemoryReading>,
    /// What they hold, or more.
    charged: u64,
}

#[derive(Clone, Copy, Default)]
struct MemoryReading {
    clock: Option<(i64, i64)>,
    faults: u64,
    size: u64,
}

fn cpu_clock(process: Pid) -> Option<(i64, i64)> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call only fills in what it is pointed at.
    let was_read = unsafe {
        libc::clock_getcpuclockid(process.as_raw(), &raw mut clock) == 0
            && libc::clock_gettime(clock, &raw mut time) == 0
    };
    was_read.then_some((time.tv_sec, time.tv_nsec))
}

/// Reading zeros costs no pages, but it does cost page tables.
fn page_tables(process: Pid) -> u64 {
    bytes_of(process, "status", &["VmPTE:"]).unwrap_or(0)
}

impl MemoryMeter {
    pub fn is_over(&mut self, members: &FxHashSet<Pid>, limit: u64) -> bool {
        self.readings.retain(|process, _| members.contains(process));
        for &process in members {
            let clock = cpu_clock(process);
            let before = self.readings.entry(process).or_default();
            if clock.is_some() && clock == before.clock {
                continue;
            }
            let ResourceUsage { faults, resident, .. } =
                ResourceUsage::of(process).unwrap_or_default();
            // gVisor gives fewer figures, and in all of them a shared page counts for each holder.
            let size =
                bytes_of(process, "status", &["RssAnon:", "VmSwap:", "VmPTE:"]).unwrap_or(resident);
            let copied = faults.saturating_sub(before.faults) * PAGE_SIZE;
            self.charged += copied.max(size.saturating_sub(before.size));
            *before = MemoryReading { clock, faults, size };
        }
        self.charged = self.charged.min(self.readings.values().map(|it| it.size).sum());
        if self.charged > limit {
            let share = |&process: &Pid| {
                bytes_of(process, "smaps_rollup", &["Pss_Anon:", "SwapPss:"])
                    .or_else(|| bytes_of(process, "smaps", &["Anonymous:"]))
                    .map_or(self.readings[&process].size, |share| share + page_tables(process))
            };
            self.charged = members.iter().map(share).sum();
        }
        self.charged > limit
    }
}
