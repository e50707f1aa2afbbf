//! Functions that moved from one source file to another between two builds.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::files::SourceFile;

/// Where a function is in each build. It reaches to the start of the next, or to the file's end.
#[derive(Clone)]
pub struct Move {
    /// Indexes into the two builds' files.
    pub files: [usize; 2],
    pub lines: [Range<u32>; 2],
}

/// The functions that each build has just one of, in files that are not each other's counterparts.
pub fn find(files: &[Vec<SourceFile>; 2], pairs: &[[usize; 2]]) -> Vec<Move> {
    let mut unmatched = files.each_ref().map(|files| {
        let starts = files.iter().enumerate().flat_map(|(index, file)| {
            file.function_starts
                .iter()
                .map(move |(name, line)| (name.as_str(), line.map(|line| (index, line))))
        });
        Vec::from_iter(starts)
    });
    let mut matches = Vec::new();
    // In C++ and Rust, a function that moves to another module has another full name.
    for parts in [usize::MAX, 2, 1] {
        let [ours, theirs] = unmatched.each_ref().map(|functions| {
            let mut homes: BTreeMap<&str, Option<(usize, u32)>> = BTreeMap::new();
            for &(name, home) in functions {
                homes.entry(tail(name, parts)).and_modify(|known| *known = None).or_insert(home);
            }
            homes
        });
        matches.extend(ours.iter().filter_map(|(name, home)| home.zip(*theirs.get(name)?)));
        for (functions, others) in unmatched.iter_mut().zip([theirs, ours]) {
            functions.retain(|(name, _)| !others.contains_key(tail(name, parts)));
        }
    }
    let partners: FxHashMap<usize, usize> =
        pairs.iter().map(|&[left, right]| (left, right)).collect();
    let extent = |side: usize, (file, start): (usize, u32)| {
        let starts = files[side][file].function_starts.values().flatten().copied();
        start..starts.filter(|&next| next > start).min().unwrap_or(u32::MAX)
    };
    let moves = matches.into_iter().filter_map(|(here, there)| {
        let has_moved = partners.get(&here.0) != Some(&there.0);
        has_moved
            .then(|| Move { files: [here.0, there.0], lines: [extent(0, here), extent(1, there)] })
    });
    moves.collect()
}

/// The last parts of `a::b::c`.
fn tail(name: &str, parts: usize) -> &str {
    name.rmatch_indices("::").nth(parts - 1).map_or(name, |(at, _)| &name[at + 2..])
}
