//! What a stretch of replay ran and wrote, in a bounded size, so that a search can skip it.
//! A footprint may claim too much, never too little.

use serde::{Deserialize, Serialize};
use ttd_engine::FootprintBuffers;
use ttd_trace_format::Span;

use super::search::SearchTarget;

/// A set with more ranges has its smallest gaps closed.
const MOST_RANGES: usize = 8192;

/// Sorted and apart, each as its first and last member.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Ranges(Vec<(u64, u64)>);

fn ends(span: Span) -> (u64, u64) {
    (span.start.0, span.end().0.saturating_sub(1).max(span.start.0))
}

impl Ranges {
    fn new(ranges: impl Iterator<Item = (u64, u64)>) -> Self {
        let mut set = Self(ranges.collect());
        set.0.sort();
        set.close_gaps_up_to(1);
        if set.0.len() > MOST_RANGES {
            let mut gaps: Vec<u64> = set.0.windows(2).map(|pair| pair[1].0 - pair[0].1).collect();
            let widest = *gaps.select_nth_unstable(set.0.len() - MOST_RANGES - 1).1;
            set.close_gaps_up_to(widest);
        }
        set.0.shrink_to_fit();
        set
    }

    fn close_gaps_up_to(&mut self, distance: u64) {
        self.0.dedup_by(|next, kept| {
            let joins = next.0.saturating_sub(kept.1) <= distance;
            if joins {
                kept.1 = kept.1.max(next.1);
            }
            joins
        });
    }

    fn meets(&self, (first, last): (u64, u64)) -> bool {
        let index = self.0.partition_point(|range| range.1 < first);
        self.0.get(index).is_some_and(|range| range.0 <= last)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Footprint {
    code: Ranges,
    writes: Ranges,
    granules: Ranges,
}

impl From<FootprintBuffers> for Footprint {
    fn from(FootprintBuffers { code, writes, granules }: FootprintBuffers) -> Self {
        Self {
            code: Ranges::new(code.into_iter().map(ends)),
            writes: Ranges::new(writes.into_iter().map(ends)),
            granules: Ranges::new(granules.into_iter().map(|(a, b)| (a.into(), b.into()))),
        }
    }
}

impl Footprint {
    /// Claims everything.
    pub fn unknown() -> Self {
        let all = || Ranges(vec![(0, u64::MAX)]);
        Self { code: all(), writes: all(), granules: all() }
    }

    pub fn union(all: &[&Self]) -> Self {
        let of =
            |set: fn(&Self) -> &Ranges| Ranges::new(all.iter().flat_map(|it| &set(it).0).copied());
        Self {
            code: of(|it| &it.code),
            writes: of(|it| &it.writes),
            granules: of(|it| &it.granules),
        }
    }

    pub fn may_hold(&self, target: &SearchTarget) -> bool {
        let probed = target.probes.iter().map(|probe| &probe.address);
        target.each_instruction
            || probed
                .chain(&target.addresses)
                .any(|address| self.code.meets((address.0, address.0)))
            || target
                .watchpoints
                .iter()
                .any(|watch| watch.kind.sees_reads() || self.wrote(watch.span))
    }

    /// Whether any of this code may have run.
    pub fn ran(&self, span: Span) -> bool {
        self.code.meets(ends(span))
    }

    pub fn wrote(&self, span: Span) -> bool {
        self.writes.meets(ends(span)) || self.stored_through_pointer(span)
    }

    /// Leaves out the making of mappings, and stores to a binary's own variables by name.
    pub fn stored_through_pointer(&self, span: Span) -> bool {
        FootprintBuffers::granules_of(span).any(|(a, b)| self.granules.meets((a.into(), b.into())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_coarsened_set_is_bounded_and_loses_nothing() {
        let members = || (0..100_000u64).map(|n| n * n);
        let set = Ranges::new(members().rev().map(|member| (member, member)));
        assert!(set.0.len() <= MOST_RANGES);
        assert!(members().all(|member| set.meets((member, member))));
        let in_the_widest_gap = 99_999 * 99_999 - 1;
        assert!(!set.meets((in_the_widest_gap, in_the_widest_gap)));
    }
}
