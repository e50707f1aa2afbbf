//! Matches two sequences of calls by their functions, in order, as a diff matches lines.
//!
//! The failing test's last calls are the likeliest to have made it fail. So the sequences are read
//! from their ends, and of several calls that would do, the latest is taken.

use std::hash::Hash;

use imara_diff::{Algorithm, Diff, InternedInput, Interner};
use rustc_hash::FxHashSet;

use crate::Error;
use crate::runs::progress::Progress;

/// So many calls of the longer test are diffed at a time, which keeps the time linear.
const WINDOW: usize = 1024;
const LEAST_WINDOW: usize = WINDOW / 8;

/// For each call of each test, whether it has a match. The nth that has one matches the other's nth.
pub fn matched<T: Copy + Eq + Hash>(
    calls: [&[T]; 2],
    progress: &Progress,
) -> Result<[Vec<bool>; 2], Error> {
    let called = calls.map(|calls| FxHashSet::from_iter(calls.iter().copied()));
    let ahead = [0, 1].map(|side| {
        let latest_first = calls[side].iter().rev().copied();
        Vec::from_iter(latest_first.filter(|function| called[1 - side].contains(function)))
    });
    let common = common_subsequence(ahead.each_ref().map(|it| &it[..]), progress)?;
    Ok(calls.map(|calls| {
        let mut wanted = common.iter().peekable();
        let latest_first = calls.iter().rev().map(|call| wanted.next_if_eq(&call).is_some());
        let mut is_matched = Vec::from_iter(latest_first);
        is_matched.reverse();
        is_matched
    }))
}

fn common_subsequence<T: Copy + Eq + Hash>(
    mut rest: [&[T]; 2],
    progress: &Progress,
) -> Result<Vec<T>, Error> {
    let mut common = Vec::new();
    while rest.iter().all(|calls| !calls.is_empty()) {
        progress.advance(0)?;
        // Each gives the same share of what it has left, so that both reach their first calls together.
        let longer = usize::from(rest[1].len() > rest[0].len());
        let windows = rest.map(|calls| {
            let share = (calls.len() * WINDOW).div_ceil(rest[longer].len());
            &calls[..share.max(LEAST_WINDOW).min(calls.len())]
        });
        let mut input =
            InternedInput { before: Vec::new(), after: Vec::new(), interner: Interner::new(0) };
        input.update_before(windows[0].iter().copied());
        input.update_after(windows[1].iter().copied());
        let diff = Diff::compute(Algorithm::MyersMinimal, &input);
        let kept = (0..).zip(windows[0]).filter(|(index, _)| !diff.is_removed(*index));
        let kept = Vec::from_iter(kept.map(|(_, function)| *function));
        // As little as holds those calls is used up, and the rest is diffed again.
        let mut used = windows.map(|window| {
            let mut calls = window.iter();
            kept.iter().for_each(|function| _ = calls.find(|call| *call == function));
            window.len() - calls.len()
        });
        if (0..2).all(|side| used[side] <= windows[side].len() / 2) {
            used[longer] = windows[longer].len();
        }
        rest = [0, 1].map(|side| &rest[side][used[side]..]);
        common.extend(kept);
    }
    Ok(common)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The calls that have a match are in capitals.
    fn shown(calls: [&str; 2]) -> [String; 2] {
        let is_matched = matched(calls.map(str::as_bytes), &Progress::default()).unwrap();
        [0, 1].map(|side| {
            let calls = calls[side].chars().zip(&is_matched[side]);
            calls.map(|(call, &is)| if is { call.to_ascii_uppercase() } else { call }).collect()
        })
    }

    #[test]
    fn the_latest_of_several_calls_is_matched() {
        assert_eq!(shown(["vpp", "vpx"]), ["VpP", "VPx"]);
        assert_eq!(shown(["natnaaat", "naat"]), ["natNaAAT", "NAAT"]);
        assert_eq!(shown(["natne", "nat"]), ["NATne", "NAT"]);
        assert_eq!(shown(["ab", "cd"]), ["ab", "cd"]);
    }

    #[test]
    fn matching_goes_on_across_windows() {
        let [ours, theirs] = ["aab", "ab"].map(|turn| format!("n{}", turn.repeat(5 * WINDOW)));
        let [ours, theirs] = shown([&ours, &theirs]).map(|it| it.replace(char::is_lowercase, ""));
        assert_eq!(ours, theirs);
        assert!(ours.starts_with('N') && ours.len() > 9 * WINDOW, "{}", ours.len());
    }
}
