//! Runs are independent of each other, so they are walked on all the processors at once.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// The results in the order of the items, or the first error.
pub fn map<T: Sync, R: Send, E: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let done = claimed.map_while(|index| Some((index, work(items.get(index)?))));
        done.collect::<Vec<_>>()
    };
    let workers = thread::available_parallelism().map_or(1, NonZero::get).min(items.len());
    let mut results = thread::scope(|scope| {
        let others: Vec<_> = (1..workers).map(|_| scope.spawn(take_turns)).collect();
        let mut results = take_turns();
        results.extend(others.into_iter().flat_map(join));
        results
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Does the same work for both runs of a pair.
pub fn both<R: Send, E: Send>(
    work: impl Fn(crate::runs::side::Side) -> Result<R, E> + Sync,
) -> Result<[R; 2], E> {
    thread::scope(|scope| {
        let passing = scope.spawn(|| work(crate::runs::side::Side::Passing));
        let (failing, passing) = (work(crate::runs::side::Side::Failing), join(passing));
        Ok([failing?, passing?])
    })
}

pub fn join<R>(worker: thread::ScopedJoinHandle<'_, R>) -> R {
    worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
