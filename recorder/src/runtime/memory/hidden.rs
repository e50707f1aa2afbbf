//! Tells other recorded processes where to read the memory that is inaccessible at its own address:
//! shared memory, and closed pages.
//!
//! The table is a count and then rows, of which a later one overrides an earlier. A reader may come
//! at any moment, even while this process is stopped. So rows are only added, or else a whole new
//! table takes the place of the old.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed, Ordering::Release};

use rangemap::RangeMap;
use ttd_trace_format::{Address, Span};

use super::layout::USER_SPACE;
use crate::runtime::{Task, inbox};

/// A row is a start, a length, a distance and a kind.
const ROW_WORDS: usize = 4;
const SPARE_ROWS: usize = 256;

/// How another process reads a page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// It lies this far away, with the guest's own protection.
    Mapped(u64),
    /// It lies this far away, where only `/proc/PID/mem` may be able to read it.
    Closed { distance: u64, is_readable: bool },
}

impl Reach {
    const PLAIN: Self = Self::Mapped(0);

    pub fn distance(self) -> u64 {
        let (Self::Mapped(distance) | Self::Closed { distance, .. }) = self;
        distance
    }

    fn row(self, span: Span) -> [u64; ROW_WORDS] {
        let kind = match self {
            Self::Mapped(_) => 0,
            Self::Closed { is_readable, .. } => 1 + u64::from(is_readable),
        };
        [span.start.0, span.length, self.distance(), kind]
    }
}

/// This process's own table.
#[derive(Default)]
pub struct Table(Box<[AtomicU64]>);

impl Table {
    /// False if there is no room.
    fn add(&self, rows: &[[u64; ROW_WORDS]]) -> bool {
        let Some((count, words)) = self.0.split_first() else { return false };
        let (used, new) = (count.load(Relaxed) as usize, rows.as_flattened());
        let Some(room) = words.get(used..used + new.len()) else { return false };
        room.iter().zip(new).for_each(|(word, value)| word.store(*value, Relaxed));
        count.store((used + new.len()) as u64, Release);
        true
    }
}

/// The table of another process, as it was when it was read.
pub struct HiddenMemory(RangeMap<Address, Reach>);

impl HiddenMemory {
    /// `words` are those after the count.
    pub fn new(words: &[u64]) -> Self {
        let rows =
            words.as_chunks::<ROW_WORDS>().0.iter().map(|&[start, length, distance, kind]| {
                let reach = match kind {
                    0 => Reach::Mapped(distance),
                    _ => Reach::Closed { distance, is_readable: kind == 2 },
                };
                (Span::new(Address(start), length).range(), reach)
            });
        Self(rows.filter(|(range, _)| !range.is_empty()).collect())
    }

    pub fn reach(&self, address: Address) -> Reach {
        self.0.get(&address).copied().unwrap_or(Reach::PLAIN)
    }
}

impl Task {
    /// Call when pages of `span` have been hidden, or are hidden no more.
    pub(super) fn publish_hidden(&mut self, span: Span) {
        if self.rt.layout.hidden.add(&self.hidden_rows(span)) {
            return;
        }
        let rows = self.hidden_rows(USER_SPACE);
        let length = 1 + ROW_WORDS * (2 * rows.len() + SPARE_ROWS);
        let table = Table((0..length).map(|_| AtomicU64::new(0)).collect());
        table.add(&rows);
        inbox::publish_table(Address(table.0.as_ptr() as u64));
        self.rt.layout.hidden = table;
    }

    fn hidden_rows(&self, span: Span) -> Vec<[u64; ROW_WORDS]> {
        let shared = self.shared_parts(span).into_iter();
        let shared = shared.map(|(part, view)| (part, Reach::Mapped(view.live)));
        let closed = self.rt.layout.on_demand.closed_private_parts(span);
        let all = [(span, Reach::PLAIN)].into_iter().chain(closed).chain(shared);
        all.map(|(part, reach)| reach.row(part)).collect()
    }
}
