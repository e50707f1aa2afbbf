//! Vector clocks, which say what has happened before what.
//!
//! A thread's time is cut into *epochs*. One ends when the thread has released it to other threads and
//! goes on to do more. An access happened before a thread's present if the thread knows its epoch.

use std::rc::Rc;

/// A thread's number, from 0 in order of creation.
pub type ThreadIndex = u16;

/// The latest epoch of each thread that is known.
#[derive(Clone, Debug, Default)]
pub struct Clock(Vec<u64>);

impl Clock {
    #[inline]
    fn epoch_of(&self, thread: ThreadIndex) -> u64 {
        self.0.get(usize::from(thread)).copied().unwrap_or(0)
    }

    fn raise(&mut self, thread: ThreadIndex, epoch: u64) {
        let index = usize::from(thread);
        self.0.resize(self.0.len().max(index + 1), 0);
        self.0[index] = self.0[index].max(epoch);
    }

    fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| *ours = (*ours).max(*theirs));
    }
}

#[derive(Default)]
pub struct ThreadClock {
    pub index: ThreadIndex,
    pub epoch: u64,
    /// Of the other threads. It does not change within an epoch that is released.
    known: Rc<Clock>,
    is_released: bool,
}

impl ThreadClock {
    pub fn new(index: ThreadIndex) -> Self {
        Self { index, epoch: 1, ..Self::default() }
    }

    #[inline]
    pub fn knows(&self, thread: ThreadIndex, epoch: u64) -> bool {
        thread == self.index || self.known.epoch_of(thread) >= epoch
    }

    /// Call before anything that must not count as released.
    #[inline(always)]
    pub fn leave_released_epoch(&mut self) {
        if self.is_released {
            (self.epoch, self.is_released) = (self.epoch + 1, false);
        }
    }

    /// Returns what it knows of the other threads in this epoch.
    pub fn release(&mut self) -> &Rc<Clock> {
        self.is_released = true;
        &self.known
    }

    pub fn release_to(&mut self, clock: &mut Clock) {
        clock.join(self.release());
        clock.raise(self.index, self.epoch);
    }

    pub fn acquire(&mut self, clock: &Clock) {
        if (0..).zip(&clock.0).any(|(thread, &epoch)| !self.knows(thread, epoch)) {
            self.leave_released_epoch();
            Rc::make_mut(&mut self.known).join(clock);
        }
    }

    /// Acquires another thread's epoch, in which that thread knew `known`.
    pub fn acquire_epoch(&mut self, thread: ThreadIndex, epoch: u64, known: &Clock) {
        self.leave_released_epoch();
        let ours = Rc::make_mut(&mut self.known);
        ours.join(known);
        ours.raise(thread, epoch);
    }
}
