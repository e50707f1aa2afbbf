//! Functions that moved from one source file to another between two builds.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::files::PairedFile;

/// Where a function is in each build. It reaches to the start of the next, or to the file's end.
#[derive(Clone)]
pub struct MovedFunction {
    /// Indexes into the two builds' files.
    pub files: [usize; 2],
    pub lines: [Range<u32>; 2],
}

/// The functions that each build has just one of, in files that are not each other's counterparts.
pub fn find(
    files: &[Vec<PairedFile>; 2],
    pairs: &[[usize; 2]],
    names: &[[&str; 2]],
) -> Vec<MovedFunction> {
    let [ours, theirs] = files.each_ref().map(|files| {
        let mut homes: FxHashMap<&str, Option<(usize, u32)>> = FxHashMap::default();
        for (index, file) in files.iter().enumerate() {
            for (name, line) in &file.function_starts {
                let home = line.map(|line| (index, line));
                homes.entry(name).and_modify(|known| *known = None).or_insert(home);
            }
        }
        homes
    });
    let matches = names.iter().filter_map(|[left, right]| ours[left].zip(theirs[right]));
    let partners: FxHashMap<usize, usize> =
        pairs.iter().map(|&[left, right]| (left, right)).collect();
    let extent = |side: usize, (file, start): (usize, u32)| {
        let starts = files[side][file].function_starts.values().flatten().copied();
        start..starts.filter(|&next| next > start).min().unwrap_or(u32::MAX)
    };
    let moves = matches.filter_map(|(here, there)| {
        let has_moved = partners.get(&here.0) != Some(&there.0);
        has_moved.then(|| MovedFunction {
            files: [here.0, there.0],
            lines: [extent(0, here), extent(1, there)],
        })
    });
    moves.collect()
}
