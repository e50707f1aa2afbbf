//! Holds each access against the history of the words that it touches.

use std::ops::Range;

use super::checker::RaceChecker;
use super::record::{Action, Record, stamp};
use super::watched::Access;

/// A routine that is given more than this faults long before its end.
const LONGEST_ACCESS: u64 = 1 << 32;

/// What an access is, where the word's atomic writes show that it is an atomic one.
fn in_view_of(records: &[Record], action: Action, bytes: u8) -> Action {
    let mut atomic = records.iter().filter(|it| it.is_atomic_write()).map(|it| it.bytes());
    match action {
        Action::Load if atomic.any(|written| written & bytes != 0) => Action::AtomicLoad,
        Action::Store if atomic.any(|written| written == bytes) => Action::AtomicStore,
        _ => action,
    }
}

impl RaceChecker<'_> {
    /// `describe` is called only for an access that races or is watched.
    #[inline(always)]
    pub fn access(
        &mut self,
        start: u64,
        length: u64,
        action: Action,
        describe: &dyn Fn() -> Access,
    ) {
        if action.is_plain() {
            self.thread.clock.leave_released_epoch();
        }
        match start % 8 + length {
            _ if length == 0 => {}
            ..=8 => self.access_word(
                start & !7,
                (0xff >> (8 - length)) << (start % 8),
                action,
                describe,
            ),
            _ => self.access_words(start, length, action, describe),
        }
    }

    fn access_words(
        &mut self,
        start: u64,
        length: u64,
        action: Action,
        describe: &dyn Fn() -> Access,
    ) {
        let (mut at, end) = (start, start.saturating_add(length.min(LONGEST_ACCESS)));
        while at < end {
            let count = (8 - at % 8).min(end - at);
            self.access_word(at & !7, (0xff >> (8 - count)) << (at % 8), action, describe);
            at += count;
        }
    }

    #[inline(always)]
    fn access_word(&mut self, word: u64, bytes: u8, action: Action, describe: &dyn Fn() -> Access) {
        let history = self.histories.of_word(word);
        let key = stamp(&self.thread.clock) | (action as u64) << 8 | u64::from(bytes);
        match self.histories.cached_change(history.get(), key) {
            Some(changed) => history.set(changed),
            None => self.change_history(word, key, action, describe),
        }
    }

    #[inline(never)]
    fn change_history(
        &mut self,
        word: u64,
        key: u64,
        action: Action,
        describe: &dyn Fn() -> Access,
    ) {
        self.histories.collect_if_due();
        let (history, bytes, clock) =
            (self.histories.of_word(word), key as u8, &mut self.thread.clock);
        let old = self.histories.records(history.get());
        let action = in_view_of(old, action, bytes);
        for &write in
            old.iter().filter(|it| action.acquires() && it.releases() && it.bytes() & bytes != 0)
        {
            if !write.is_known_to(clock) {
                self.histories.acquire(write, clock);
            }
        }
        let new = Record::new(clock, action, bytes);
        let is_watched = old.first() == Some(&Record::WATCHED);
        let is_repeat = old.iter().any(|it| it.is_like(new) && it.bytes() & bytes == bytes);
        let races = !is_repeat && old.iter().any(|it| it.races_with(new, clock));

        let records = &mut self.scratch;
        records.clear();
        records.extend(
            old.iter()
                .map(|&it| if it.is_replaced_by(action, clock) { it.without(bytes) } else { it }),
        );
        let added = records
            .iter()
            .filter(|it| it.stands_for(new))
            .fold(new, |rest, it| rest.without(it.bytes()));
        match records.iter_mut().find(|it| it.is_like(new)) {
            Some(like) => like.0 |= added.0,
            None => records.push(added),
        }
        records.retain(|&it| it.bytes() != 0 || it == Record::WATCHED);

        let changed = if records[..] == *old { history.get() } else { self.histories.add(records) };
        if new.releases() {
            self.histories.release(clock);
        }
        if is_watched {
            let access =
                Access { writes: new.writes(), locks: self.thread.held.clone(), ..describe() };
            self.watched.note(word, new, action, access, &self.thread.clock, &self.blocks);
        } else if races {
            self.watched.note_unwatched_race(word, &describe());
        } else {
            self.histories.cache_change(history.get(), key, changed);
        }
        history.set(changed);
    }

    /// Freeing a block is a write to all of it. Only words that have a history can race with that.
    pub fn write_touched_words(&mut self, range: Range<u64>, describe: &dyn Fn() -> Access) {
        self.thread.clock.leave_released_epoch();
        for (first, run) in self.histories.runs_in(range) {
            for (word, history) in (first..).step_by(8).zip(run) {
                if history.get() != 0 {
                    self.access_word(word, 0xff, Action::Write, describe);
                }
            }
        }
    }

    /// For memory that is handed out afresh.
    pub fn forget(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        for (_, run) in self.histories.runs_in(range.clone()) {
            run.iter().filter(|it| it.get() != 0).for_each(|history| history.set(0));
        }
        while let Some((&address, _)) = self.objects.range(range.clone()).next() {
            self.objects.remove(&address);
        }
        self.lost_updates.forget(range.clone());
        for word in self.watched.forget(range) {
            let history = self.histories.add(&[Record::WATCHED]);
            self.histories.of_word(word).set(history);
        }
    }
}
