//! The path that a program took.
//!
//! Each tick has one outcome bit. These tick, and nothing else does:
//!
//! | What | Its bit | Also logs |
//! |---|---|---|
//! | A conditional branch, `loop` and `jrcxz` included | 1 if taken | |
//! | A direct jump or call to an address at or below its own | 1 | |
//! | An indirect jump, an indirect call or a return | 1 | its target |
//! | An [`Event`](crate::Event) | 0 | |
//!
//! The log depends on the guest's instructions alone, never on how they were translated.

use std::hash::Hasher;

use rkyv::{Archive, Serialize};
use twox_hash::XxHash3_64;

use crate::{Address, Error};

/// Targets are numbered from 0 in the order in which an image first reaches them. A forked image
/// starts with its parent's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetId(pub u32);

impl TargetId {
    const ESCAPE: u16 = u16::MAX;

    /// One word, or for a large id an escape word and then its low and high halves.
    pub fn words(self) -> impl Iterator<Item = u16> {
        let (low, high) = (self.0 as u16, (self.0 >> 16) as u16);
        let small = self.0 < u32::from(Self::ESCAPE);
        let (words, count) = if small { ([low, 0, 0], 1) } else { ([Self::ESCAPE, low, high], 3) };
        words.into_iter().take(count)
    }
}

/// The branch log of a range of ticks.
#[derive(
    Clone, Debug, Default, PartialEq, Archive, Serialize, serde::Serialize, serde::Deserialize,
)]
pub struct Branches {
    pub ticks: u64,
    /// One bit a tick, lowest first. The last byte's spare bits are 0.
    pub outcomes: Vec<u8>,
    /// The [`TargetId::words`] of each indirect branch, in little-endian order.
    pub targets: Vec<u8>,
    /// The addresses of the targets first reached in this range, in the order of their ids.
    pub new_targets: Vec<Address>,
}

impl Branches {
    /// Appends the first `count` bits of `bits`, whose spare bits must be 0.
    pub fn push_outcomes(&mut self, bits: &[u8], count: u64) {
        let bits = &bits[..count.div_ceil(8) as usize];
        let shift = (self.ticks % 8) as u32;
        self.ticks += count;
        if shift == 0 {
            self.outcomes.extend_from_slice(bits);
            return;
        }
        let mut carry = u64::from(self.outcomes.pop().unwrap_or(0));
        let ((words, rest), start) = (bits.as_chunks::<8>(), self.outcomes.len());
        self.outcomes.extend_from_slice(words.as_flattened());
        for bytes in self.outcomes[start..].as_chunks_mut::<8>().0 {
            let word = u64::from_le_bytes(*bytes);
            *bytes = (word << shift | carry).to_le_bytes();
            carry = word >> (64 - shift);
        }
        let last = rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        self.outcomes.extend_from_slice(&(last << shift | carry).to_le_bytes());
        self.outcomes.truncate(self.ticks.div_ceil(8) as usize);
    }

    /// As [`Self::push_outcomes`], for up to 64.
    #[inline]
    pub fn push_few_outcomes(&mut self, bits: u64, count: u32) {
        let shift = self.ticks % 8;
        let carry = if shift == 0 { 0 } else { self.outcomes.pop().unwrap_or(0) };
        self.outcomes
            .extend_from_slice(&(u128::from(bits) << shift | u128::from(carry)).to_le_bytes());
        self.ticks += u64::from(count);
        self.outcomes.truncate(self.ticks.div_ceil(8) as usize);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.ticks = 0;
        self.outcomes.clear();
        self.targets.clear();
        self.new_targets.clear();
    }

    /// What replay must reproduce, even where a trace has dropped the log itself.
    pub fn digest(&self) -> u64 {
        digest(self.ticks, &self.outcomes, &self.targets, self.new_targets.iter().copied())
    }

    /// The bytes that [`crate::Archived::validate`] takes.
    pub fn to_archive(&self) -> std::io::Result<Vec<u8>> {
        crate::frame::archive(self)
    }

    pub fn reader(&self) -> BranchReader<'_> {
        BranchReader::new(self.ticks, &self.outcomes, &self.targets)
    }
}

fn digest(
    ticks: u64,
    outcomes: &[u8],
    targets: &[u8],
    new_targets: impl Iterator<Item = Address>,
) -> u64 {
    let mut hasher = XxHash3_64::with_seed(ticks);
    hasher.write(outcomes);
    hasher.write(targets);
    new_targets.for_each(|target| hasher.write(&target.0.to_le_bytes()));
    hasher.finish()
}

impl ArchivedBranches {
    /// As [`Branches::digest`].
    pub fn digest(&self) -> u64 {
        digest(self.ticks.to_native(), &self.outcomes, &self.targets, self.new_targets())
    }

    pub fn to_native(&self) -> Branches {
        Branches {
            ticks: self.ticks.to_native(),
            outcomes: self.outcomes.to_vec(),
            targets: self.targets.to_vec(),
            new_targets: self.new_targets().collect(),
        }
    }

    pub fn reader(&self) -> BranchReader<'_> {
        BranchReader::new(self.ticks.to_native(), &self.outcomes, &self.targets)
    }

    pub fn new_targets(&self) -> impl Iterator<Item = Address> + '_ {
        self.new_targets.iter().map(|address| Address(address.0.to_native()))
    }
}

/// Reads a branch log from its start. Only the code that ran can tell which ticks have a target.
#[derive(Clone, Debug)]
pub struct BranchReader<'a> {
    outcomes: &'a [u8],
    targets: &'a [u8],
    next: u64,
    ticks: u64,
}

impl<'a> BranchReader<'a> {
    fn new(ticks: u64, outcomes: &'a [u8], targets: &'a [u8]) -> Self {
        Self { outcomes, targets, next: 0, ticks: ticks.min(outcomes.len() as u64 * 8) }
    }

    pub fn ticks_left(&self) -> u64 {
        self.ticks - self.next
    }

    /// The next tick's bit, or `None` after the last.
    #[inline]
    pub fn outcome(&mut self) -> Option<bool> {
        if self.next == self.ticks {
            return None;
        }
        let bit = self.outcomes[(self.next / 8) as usize] >> (self.next % 8) & 1;
        self.next += 1;
        Some(bit == 1)
    }

    #[inline]
    pub fn target(&mut self) -> Result<TargetId, Error> {
        let id = match self.word()? {
            TargetId::ESCAPE => u32::from(self.word()?) | u32::from(self.word()?) << 16,
            small => u32::from(small),
        };
        Ok(TargetId(id))
    }

    /// The ids of all the targets that are left.
    pub fn target_ids(mut self) -> Vec<u32> {
        let words = self.targets.as_chunks().0.iter();
        let ids = Vec::from_iter(words.map(|word| u32::from(u16::from_le_bytes(*word))));
        match ids.contains(&TargetId::ESCAPE.into()) {
            true => std::iter::from_fn(|| Some(self.target().ok()?.0)).collect(),
            false => ids,
        }
    }

    #[inline]
    fn word(&mut self) -> Result<u16, Error> {
        let Some((word, rest)) = self.targets.split_first_chunk() else {
            return Err(Error::damaged("a chunk has fewer targets than indirect branches"));
        };
        self.targets = rest;
        Ok(u16::from_le_bytes(*word))
    }
}
