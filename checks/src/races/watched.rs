//! The full account of the accesses to a few words, from which races are reported.
//!
//! A history is too small to say where its accesses were made. So one pass finds the words that have
//! races, and the next watches them.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use ttd_trace_format::{Address, Span};

use super::clocks::ThreadClock;
use super::library::HeldLock;
use super::record::{Action, Record};
use crate::Moment;

pub const MOST_RACES: usize = 200;
const WORDS_FOR_EACH_PLACE: usize = 4;
/// The first few times that a race happens are kept, and the latest.
const FIRST_INSTANCES: usize = 8;
pub const MOST_INSTANCES: usize = 40;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Block {
    pub start: u64,
    pub size: u64,
    pub allocated: Moment,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Access {
    pub moment: Moment,
    /// The last instruction of the program's own that the thread had come to.
    pub own_pc: Address,
    pub span: Span,
    /// Empty for an instruction.
    pub routine: String,
    pub writes: bool,
    pub locks: Vec<HeldLock>,
}

/// The accesses of one place are repeats of each other.
type Place = (Address, Address);

impl Access {
    pub fn new(moment: Moment, own_pc: Address, span: Span, routine: &str) -> Self {
        Self { moment, own_pc, span, routine: routine.into(), writes: false, locks: Vec::new() }
    }

    pub fn place(&self) -> Place {
        (self.moment.position.pc, self.own_pc)
    }
}

/// One time that a race happened.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Instance {
    /// The earlier one first.
    pub accesses: [Access; 2],
    /// The bytes of the word that both touch.
    pub shared: Span,
    pub block: Option<Block>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Race {
    pub instances: Vec<Instance>,
    pub count: u64,
}

pub fn block_at(blocks: &BTreeMap<u64, Block>, address: u64) -> Option<Block> {
    blocks.range(..=address).next_back().map(|it| *it.1).filter(|it| address - it.start < it.size)
}

#[derive(Default)]
pub struct Watched {
    words: BTreeMap<u64, Vec<(Record, Access)>>,
    races: Vec<Race>,
    indexes: FxHashMap<[Place; 2], usize>,
    /// For each place that raced on other words: a few of those, and how often it did.
    unwatched: BTreeMap<Place, (Vec<u64>, u64)>,
}

impl Watched {
    pub fn new(words: &[u64]) -> Self {
        Self { words: words.iter().map(|&word| (word, Vec::new())).collect(), ..Self::default() }
    }

    /// Returns the watched words in the range.
    pub fn forget(&mut self, range: Range<u64>) -> Vec<u64> {
        let words = self.words.range_mut(range.start & !7..range.end);
        Vec::from_iter(words.map(|(&word, accesses)| {
            accesses.clear();
            word
        }))
    }

    pub fn note_unwatched_race(&mut self, word: u64, access: &Access) {
        let (words, count) = self.unwatched.entry(access.place()).or_default();
        *count += 1;
        if words.len() < WORDS_FOR_EACH_PLACE && !words.contains(&word) {
            words.push(word);
        }
    }

    pub fn note(
        &mut self,
        word: u64,
        new: Record,
        action: Action,
        access: Access,
        clock: &ThreadClock,
        blocks: &BTreeMap<u64, Block>,
    ) {
        let Some(accesses) = self.words.get_mut(&word) else { return };
        for (old, earlier) in accesses.iter().filter(|it| it.0.races_with(new, clock)) {
            let key = [earlier.place(), access.place()];
            if self.races.len() < MOST_RACES && !self.indexes.contains_key(&key) {
                self.indexes.insert(key, self.races.len());
                self.races.push(Race { instances: Vec::new(), count: 0 });
            }
            let Some(race) = self.indexes.get(&key).map(|&index| &mut self.races[index]) else {
                continue;
            };
            if race.instances.last().is_some_and(|last| last.accesses[0].moment == earlier.moment) {
                continue;
            }
            if race.instances.len() == MOST_INSTANCES {
                race.instances.remove(FIRST_INSTANCES);
            }
            let both = old.bytes() & new.bytes();
            let start = word + u64::from(both.trailing_zeros());
            let shared =
                Span::new(Address(start), (both >> both.trailing_zeros()).trailing_ones().into());
            race.instances.push(Instance {
                accesses: [earlier.clone(), access.clone()],
                shared,
                block: block_at(blocks, start),
            });
            race.count += 1;
        }
        accesses.retain_mut(|(old, _)| {
            if old.is_replaced_by(action, clock) {
                *old = old.without(new.bytes());
            }
            old.bytes() != 0
        });
        accesses.push((new, access));
    }

    /// The races, and the words that a further pass should watch.
    pub fn finish(mut self) -> (Vec<Race>, Vec<u64>) {
        for race in &mut self.races {
            let later = race.instances.first().map(|it| it.accesses[1].place());
            race.count +=
                later.and_then(|place| self.unwatched.remove(&place)).map_or(0, |it| it.1);
        }
        (self.races, self.unwatched.into_values().take(MOST_RACES).flat_map(|it| it.0).collect())
    }
}
