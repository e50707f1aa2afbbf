//! The branch log, which is also the clock.
//!
//! Translated code writes one byte a tick through `r11`, before the branch has any effect. The
//! buffer ends in a guard page, so a cursor placed `n` bytes before it stops the guest after
//! exactly `n` ticks, at no cost until then.
#![allow(unsafe_code)]

use std::arch::x86_64::{
    _mm_loadu_si128, _mm_movemask_epi8, _mm_slli_epi16, _mm256_loadu_si256, _mm256_movemask_epi8,
    _mm256_slli_epi16,
};

use rustc_hash::FxHashMap;
use ttd_trace_format::{Address, Branches, TargetId, Tick};

use crate::host;
use crate::layout::{EngineMemory, GUARD, OUTCOMES, OUTCOMES_LENGTH, TARGETS, span};

/// Makes the running guest stop before its next tick, or the next run stop before its first.
/// Safe in a signal handler and from any thread, once an engine exists.
pub fn interrupt() {
    // SAFETY: only translated code writes the buffer, and its fault there is expected.
    let _ = unsafe { host::protect(span(OUTCOMES, GUARD), libc::PROT_READ) };
}

#[derive(Default)]
pub(crate) struct BranchLog {
    /// The clock when the buffer was opened, or now if it is closed.
    pub tick: Tick,
    branches: Branches,
    /// How many bytes of targets are still in their buffer, and come after those of `branches`.
    targets_left: usize,
    opened_at: u32,
    target_ids: FxHashMap<Address, TargetId>,
    /// By id.
    pub targets: Vec<Address>,
    packed: Vec<u8>,
}

impl BranchLog {
    /// As it was at some tick, with what the open chunk had logged by then.
    pub fn resumed(tick: Tick, targets: Vec<Address>, branches: Branches) -> Self {
        let target_ids = targets.iter().copied().zip((0..).map(TargetId)).collect();
        Self { tick, branches, target_ids, targets, ..Self::default() }
    }

    /// Allows `budget` ticks, or as many as fit.
    #[inline]
    pub fn open(&mut self, region: &mut EngineMemory, budget: u64) {
        self.branches(region);
        self.opened_at = GUARD - budget.min(OUTCOMES_LENGTH.into()) as u32;
        let slots = region.slots();
        slots.outcome_cursor = self.opened_at.into();
        slots.target_cursor = TARGETS.into();
    }

    /// The clock while the buffer is open.
    pub fn now(&self, region: &mut EngineMemory) -> Tick {
        self.tick + (region.slots().outcome_cursor - u64::from(self.opened_at))
    }

    /// Moves what was logged into `branches`.
    #[inline(always)]
    pub fn close(&mut self, region: &mut EngineMemory) {
        let ticks = self.now(region) - self.tick;
        if ticks == 0 {
            return;
        }
        // The last group may reach into the guard page, which is readable.
        let bytes = region.bytes(self.opened_at, ticks.next_multiple_of(64) as usize);
        let groups = bytes.as_chunks::<64>().0;
        let spare = ticks.wrapping_neg() % 64;
        if let [only] = groups {
            self.branches.push_few_outcomes(pack(only) & u64::MAX >> spare, ticks as u32);
        } else {
            self.packed.resize(groups.len() * 8, 0);
            let words = self.packed.as_chunks_mut::<8>().0;
            pack_all(groups, words);
            let last = &mut words[groups.len() - 1];
            *last = (u64::from_le_bytes(*last) & u64::MAX >> spare).to_le_bytes();
            self.branches.push_outcomes(&self.packed, ticks);
        }
        self.targets_left = (region.slots().target_cursor - u64::from(TARGETS)) as usize;
        self.tick = self.tick + ticks;
    }

    #[inline]
    pub fn branches(&mut self, region: &mut EngineMemory) -> &mut Branches {
        if self.targets_left > 0 {
            let length = std::mem::take(&mut self.targets_left);
            self.branches.targets.extend_from_slice(region.bytes(TARGETS, length));
        }
        &mut self.branches
    }

    /// Shows `take` the branches, with their targets apart so that they need not be copied, and
    /// clears them.
    #[inline(always)]
    pub fn hand_over(&mut self, region: &mut EngineMemory, take: impl FnOnce(&Branches, &[u8])) {
        if !self.branches.targets.is_empty() {
            self.branches(region);
        }
        let targets = match std::mem::take(&mut self.targets_left) {
            0 => &self.branches.targets[..],
            length => region.bytes(TARGETS, length),
        };
        take(&self.branches, targets);
        self.branches.clear();
    }

    /// Whether a fault at `address` was a tick's. If so, any [`interrupt`] is used up.
    pub fn stopped_a_tick(&mut self, region: &mut EngineMemory, address: Address) -> bool {
        if address.0 != region.slots().outcome_cursor {
            return false;
        }
        if address.0 != u64::from(GUARD) {
            // SAFETY: the buffer is the log's own.
            let _ =
                unsafe { host::protect(span(OUTCOMES, GUARD), libc::PROT_READ | libc::PROT_WRITE) };
        }
        true
    }

    /// Logs the target of an indirect branch that found no landing pad.
    pub fn push_target(&mut self, region: &mut EngineMemory, target: Address) -> TargetId {
        let next = TargetId(self.target_ids.len() as u32);
        let id = *self.target_ids.entry(target).or_insert_with(|| {
            self.branches.new_targets.push(target);
            self.targets.push(target);
            next
        });
        for word in id.words() {
            let cursor = region.slots().target_cursor;
            region.put(cursor as u32, &word.to_le_bytes());
            region.slots().target_cursor += 2;
        }
        id
    }

    #[inline]
    pub fn count_event(&mut self) {
        if self.branches.ticks.is_multiple_of(8) {
            self.branches.outcomes.push(0);
        }
        self.branches.ticks += 1;
        self.tick = self.tick + 1;
    }
}

/// The low bit of each byte.
#[inline]
pub(crate) fn pack(group: &[u8; 64]) -> u64 {
    group.as_chunks::<16>().0.iter().enumerate().fold(0, |word, (index, bytes)| {
        // SAFETY: SSE2 is part of x86-64, and the load covers exactly `bytes`.
        let bits = unsafe {
            _mm_movemask_epi8(_mm_slli_epi16::<7>(_mm_loadu_si128(bytes.as_ptr().cast())))
        };
        word | (bits as u64) << (16 * index)
    })
}

fn pack_all(groups: &[[u8; 64]], words: &mut [[u8; 8]]) {
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has the feature.
        return unsafe { pack_all_with_avx2(groups, words) };
    }
    for (word, group) in words.iter_mut().zip(groups) {
        *word = pack(group).to_le_bytes();
    }
}

#[target_feature(enable = "avx2")]
fn pack_all_with_avx2(groups: &[[u8; 64]], words: &mut [[u8; 8]]) {
    let halves = words.as_flattened_mut().as_chunks_mut::<4>().0;
    for (half, bytes) in halves.iter_mut().zip(groups.as_flattened().as_chunks::<32>().0) {
        // SAFETY: the load covers exactly `bytes`.
        let bytes = unsafe { _mm256_loadu_si256(bytes.as_ptr().cast()) };
        *half = _mm256_movemask_epi8(_mm256_slli_epi16::<7>(bytes)).to_le_bytes();
    }
}
