//! The *history* of each word of memory: the records of its latest accesses.
//!
//! Most words have the same history as their neighbours. So a word holds only the number of a list that
//! never changes, and a cache says which list an access turns it into.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::clocks::{Clock, ThreadClock, ThreadIndex};
use super::record::Record;

const PIECE_BITS: u32 = 16;
const PIECE_WORDS: usize = 1 << (PIECE_BITS - 3);
const CACHED_PIECES: usize = 1024;
const CHANGE_BITS: u32 = 14;
const RECENT_LISTS: usize = 1 << 17;
/// Lists that no word has are dropped once there are at least this many records.
const FEWEST_COLLECTED: usize = 1 << 18;
/// In place of a list's length, with its new number.
const MOVED: u64 = 1 << 63;

/// Where a list starts. That of a word which was never touched is 0.
pub type History = u32;
type Piece = [Cell<History>; PIECE_WORDS];

#[derive(Clone, Copy, Default)]
struct CachedChange {
    access: u64,
    from: History,
    to: History,
}

pub struct Histories {
    cached_pieces: Box<[(u64, &'static Piece); CACHED_PIECES]>,
    pieces: BTreeMap<u64, &'static Piece>,
    /// Each list is its length and then its records.
    lists: Vec<Record>,
    /// By the hash of their records, so that an equal list is seldom added twice.
    recent: Vec<History>,
    collects_at: usize,
    changes: Box<[CachedChange; 1 << CHANGE_BITS]>,
    /// What a thread knew in each epoch in which it made a write that releases.
    released: FxHashMap<(ThreadIndex, u64), Rc<Clock>>,
}

/// It lasts as long as the worker, which ends with its job.
fn new_piece() -> &'static Piece {
    let words = Cell::from_mut(vec![0; PIECE_WORDS].leak()).as_slice_of_cells();
    words.try_into().unwrap_or_else(|_| unreachable!("it has that many words"))
}

impl Default for Histories {
    fn default() -> Self {
        Self {
            cached_pieces: Box::new([(u64::MAX, new_piece()); CACHED_PIECES]),
            pieces: BTreeMap::new(),
            lists: vec![Record(0)],
            recent: vec![0; RECENT_LISTS],
            collects_at: FEWEST_COLLECTED,
            changes: Box::new([CachedChange::default(); 1 << CHANGE_BITS]),
            released: FxHashMap::default(),
        }
    }
}

#[inline(always)]
fn change_index(from: History, access: u64) -> usize {
    ((access ^ u64::from(from) << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CHANGE_BITS))
        as usize
}

fn recent_index(records: &[Record]) -> usize {
    FxBuildHasher.hash_one(records) as usize % RECENT_LISTS
}

impl Histories {
    /// That of the aligned word which holds an address.
    #[inline(always)]
    pub fn of_word(&mut self, address: u64) -> &'static Cell<History> {
        let number = address >> PIECE_BITS;
        let piece = match self.cached_pieces[number as usize % CACHED_PIECES] {
            (cached, piece) if cached == number => piece,
            _ => self.find_piece(number),
        };
        &piece[(address >> 3) as usize % PIECE_WORDS]
    }

    #[cold]
    fn find_piece(&mut self, number: u64) -> &'static Piece {
        let piece = *self.pieces.entry(number).or_insert_with(new_piece);
        self.cached_pieces[number as usize % CACHED_PIECES] = (number, piece);
        piece
    }

    /// The words of a range that may have a history, in runs, each with the address of its first.
    pub fn runs_in(&self, range: Range<u64>) -> Vec<(u64, &'static [Cell<History>])> {
        let words = range.start >> 3..range.end.max(range.start).div_ceil(8);
        let pieces =
            self.pieces.range(range.start >> PIECE_BITS..=range.end.max(range.start) >> PIECE_BITS);
        let runs = pieces.map(|(number, &piece)| {
            let first = number * PIECE_WORDS as u64;
            let [start, end] = [words.start, words.end]
                .map(|word| word.saturating_sub(first).min(PIECE_WORDS as u64));
            ((first + start) << 3, &piece[start as usize..end as usize])
        });
        runs.collect()
    }

    pub fn records(&self, history: History) -> &[Record] {
        let start = history as usize;
        &self.lists[start + 1..][..self.lists[start].0 as usize]
    }

    pub fn add(&mut self, records: &[Record]) -> History {
        let slot = recent_index(records);
        if self.records(self.recent[slot]) == records {
            return self.recent[slot];
        }
        let start = self.lists.len();
        self.recent[slot] = start as History;
        self.lists.push(Record(records.len() as u64));
        self.lists.extend(records);
        start as History
    }

    /// What an access is known to turn a history into, with no race.
    #[inline(always)]
    pub fn cached_change(&self, from: History, access: u64) -> Option<History> {
        let change = self.changes[change_index(from, access)];
        (change.access == access && change.from == from).then_some(change.to)
    }

    pub fn cache_change(&mut self, from: History, access: u64, to: History) {
        self.changes[change_index(from, access)] = CachedChange { access, from, to };
    }

    pub fn release(&mut self, clock: &mut ThreadClock) {
        let (key, known) = ((clock.index, clock.epoch), clock.release());
        self.released.entry(key).or_insert_with(|| known.clone());
    }

    pub fn acquire(&self, write: Record, clock: &mut ThreadClock) {
        if let Some(known) = self.released.get(&(write.thread(), write.epoch())) {
            clock.acquire_epoch(write.thread(), write.epoch(), known);
        }
    }

    /// Drops the lists that no word has, if enough have been added. The others get new numbers.
    pub fn collect_if_due(&mut self) {
        if self.lists.len() < self.collects_at {
            return;
        }
        let (mut kept, mut released) = (vec![Record(0)], FxHashMap::default());
        self.recent.fill(0);
        for word in self.pieces.values().flat_map(|piece| piece.iter()).filter(|it| it.get() != 0) {
            let start = word.get() as usize;
            if self.lists[start].0 & MOVED == 0 {
                let moved = Record(MOVED | kept.len() as u64);
                let list = &self.lists[start..][..=self.lists[start].0 as usize];
                let epochs =
                    list[1..].iter().filter(|it| it.releases()).map(|it| (it.thread(), it.epoch()));
                released.extend(epochs.filter_map(|epoch| self.released.remove_entry(&epoch)));
                self.recent[recent_index(&list[1..])] = kept.len() as History;
                kept.extend(list);
                self.lists[start] = moved;
            }
            word.set(self.lists[start].0 as History);
        }
        self.collects_at =
            2 * kept.len() + FEWEST_COLLECTED.max(self.pieces.len() * PIECE_WORDS / 8);
        (self.lists, self.released) = (kept, released);
        self.changes.fill(CachedChange::default());
    }
}
