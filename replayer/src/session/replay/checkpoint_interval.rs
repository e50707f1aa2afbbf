//! How often the leading worker leaves a checkpoint.
//!
//! After each fork, every page that the program writes is copied once. A program that writes all
//! over a large heap would spend its whole time on that, so checkpoints wait while the kernel has
//! had more time than the program.

use std::time::Duration;

use crate::worker::ResourceUsage;

/// The usual replay time between two checkpoints.
pub const INTERVAL: Duration = Duration::from_millis(25);
/// How far the kernel's time may run ahead of the program's.
const MOST_CREDIT: Duration = Duration::from_millis(400);
/// A checkpoint waits no longer than it takes to copy all memory a few times. Past that, the kernel
/// is busy with something else.
const LONGEST_WAIT_PER_MIB: Duration = Duration::from_millis(4);

pub struct CheckpointInterval {
    last: ResourceUsage,
    /// In seconds.
    credit: f64,
}

impl Default for CheckpointInterval {
    fn default() -> Self {
        Self { last: ResourceUsage::default(), credit: MOST_CREDIT.as_secs_f64() }
    }
}

impl CheckpointInterval {
    pub fn is_due(&mut self, now: ResourceUsage, since_checkpoint: Duration) -> bool {
        let last = std::mem::replace(&mut self.last, now);
        let earned = now.in_program.saturating_sub(last.in_program).as_secs_f64();
        let spent = now.in_kernel.saturating_sub(last.in_kernel).as_secs_f64();
        let longest_wait = LONGEST_WAIT_PER_MIB * (now.resident >> 20) as u32;
        self.credit = (self.credit + earned - spent)
            .clamp(-longest_wait.as_secs_f64(), MOST_CREDIT.as_secs_f64());
        self.credit >= 0.0 || since_checkpoint >= longest_wait
    }
}
