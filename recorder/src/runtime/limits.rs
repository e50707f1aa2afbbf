//! Resource limits that would starve the runtime if the program lowered them.
//!
//! The limits on memory are kept here and enforced at each mapping. For descriptors and file size
//! the soft limit is real, and the hard one is kept here, so that the runtime can always make room.

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use ttd_engine::host::Errno;
use ttd_trace_format::Address;

use super::Task;
use super::raw::process::{may_raise_limits, real_limit};
use crate::link::{Limit, VIRTUAL_LIMITS};

#[derive(Clone)]
pub struct Limits(pub [Limit; 4]);

/// Runs `work` with as many descriptors, and as large files, as the hard limits allow.
pub fn with_room<T>(work: impl FnOnce() -> T) -> T {
    let lifted = [Resource::RLIMIT_NOFILE, Resource::RLIMIT_FSIZE].map(|resource| {
        let (soft, hard) = getrlimit(resource).ok().filter(|(soft, hard)| soft < hard)?;
        setrlimit(resource, hard, hard).ok().map(|()| (resource, soft, hard))
    });
    let result = work();
    for (resource, soft, hard) in lifted.into_iter().flatten() {
        let _ = setrlimit(resource, soft, hard);
    }
    result
}

impl Limits {
    pub fn inherited(kept: Option<[Limit; 4]>) -> Self {
        let unlimited = Limit { soft: u64::MAX, hard: u64::MAX };
        Self(kept.unwrap_or_else(|| {
            VIRTUAL_LIMITS.map(|resource| real_limit(resource, None).unwrap_or(unlimited))
        }))
    }

    pub fn address_space(&self) -> u64 {
        self.0[0].soft
    }

    pub fn data(&self) -> u64 {
        self.0[1].soft
    }

    /// For a program that is about to run unrecorded.
    pub fn make_real(&self) {
        for (resource, limit) in VIRTUAL_LIMITS.into_iter().zip(self.0) {
            let _ = real_limit(resource, Some(limit));
        }
    }

    fn exchange(&mut self, resource: u32, new: Option<Limit>) -> Result<Limit, Errno> {
        let Some(index) = VIRTUAL_LIMITS.iter().position(|&kept| kept == resource) else {
            return real_limit(resource, new);
        };
        let old = self.0[index];
        let Some(new) = new else { return Ok(old) };
        if new.soft > new.hard {
            return Err(Errno(libc::EINVAL));
        }
        let real = real_limit(resource, None)?;
        if new.hard > old.hard && new.hard <= real.hard && !may_raise_limits() {
            return Err(Errno(libc::EPERM));
        }
        let on_memory = matches!(resource, libc::RLIMIT_AS | libc::RLIMIT_DATA);
        let soft = if on_memory { real.soft.max(new.soft) } else { new.soft };
        real_limit(resource, Some(Limit { soft, hard: real.hard.max(new.hard) }))?;
        self.0[index] = new;
        Ok(old)
    }
}

impl Task {
    /// `prlimit` on this process.
    pub(super) fn exchange_limit(
        &mut self,
        resource: u64,
        new: Address,
        old: Address,
    ) -> Result<u64, Errno> {
        let new = self.read_optional(new)?.map(|[soft, hard]| Limit { soft, hard });
        let before = self.limits.borrow_mut().exchange(resource as u32, new)?;
        if let Some(new) = new.filter(|_| resource as u32 == libc::RLIMIT_STACK) {
            self.grow_stack(new.soft);
        }
        self.write_optional(old, [before.soft, before.hard])?;
        Ok(0)
    }
}
