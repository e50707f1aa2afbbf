//! Mappings that were made with `MAP_GROWSDOWN`. The kernel would grow one unlogged, so it is not
//! given the flag, and a touch below the mapping is answered here by the kernel's rules.

use ttd_engine::host;
use ttd_trace_format::{Address, Protection, Span};

use super::layout::{Request, USER_SPACE};
use crate::runtime::Task;
use crate::runtime::raw::process::real_limit;

/// The kernel's default `stack_guard_gap`, which it keeps free below such a mapping.
pub(super) const GUARD_GAP: u64 = 1 << 20;

impl Task {
    /// True if a mapping has grown down to `address`, with an event of its own.
    #[inline]
    pub(super) fn grow_down_to(&mut self, address: Address) -> bool {
        self.rt.layout.has_growing_mappings() && self.try_to_grow(address.page_start()).is_some()
    }

    #[cold]
    fn try_to_grow(&mut self, page: Address) -> Option<()> {
        let (mappings, growing) = (&self.rt.engine.space.mappings, &self.rt.layout.grows_down);
        let (above, mapping) = mappings.within(Span::between(page, USER_SPACE.end())).next()?;
        let (whole, growth) = (growing.get(&above.start)?, Span::between(page, above.start));
        let gap = Span::between(Address(page.0.saturating_sub(GUARD_GAP)), page);
        let is_too_near = mappings.within(gap).next_back().is_some_and(|(part, below)| {
            below.protection != Protection::NONE && !growing.contains(&part.start)
        });
        let limit = real_limit(libc::RLIMIT_STACK, None).ok()?.soft;
        if growth.is_empty() || is_too_near || whole.end.min(above.end()) - page > limit {
            return None;
        }
        host::claim(growth, libc::PROT_NONE).ok()?;
        let request = Request::zeros(growth.length, mapping.protection, mapping.role);
        self.commit_change(|task| task.map_claimed(request, growth, &[growth])).ok()?;
        self.rt.layout.grows_down.insert(growth.range());
        Some(())
    }
}
