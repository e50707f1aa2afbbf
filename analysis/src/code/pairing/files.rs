//! Which source file of one build is which of the other. The two may have been built in different
//! folders, with other versions of their dependencies, or from `old.c` and `new.c`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_replayer::recording::SourceText;
use ttd_symbols::{FileAddress, file_name};
use ttd_trace_format::BlobHash;

use crate::code::program::OwnBinary;
use crate::fingerprint;

/// The first line of each function. `None` for a name that several functions have.
pub type FunctionStarts = FxHashMap<String, Option<u32>>;

pub struct PairedFile {
    pub path: Arc<str>,
    /// A binary that was built from it.
    pub binary: BlobHash,
    pub function_starts: FunctionStarts,
}

/// The program's own files, in order of path.
pub fn files_of(binaries: &[&OwnBinary]) -> Vec<PairedFile> {
    let mut files: BTreeMap<&Arc<str>, PairedFile> = BTreeMap::new();
    for own in binaries {
        let (Some(table), Some(module)) = (own.lines(), own.binary.portable_module()) else {
            continue;
        };
        let stretches = table.rows().chunk_by(|a, b| a.file == b.file);
        for row in stretches.map(|rows| &rows[0]).filter(|row| own.owns_row(row)) {
            files.entry(table.path(row.file)).or_insert_with_key(|path| PairedFile {
                path: Arc::clone(path),
                binary: own.binary.hash(),
                function_starts: FunctionStarts::default(),
            });
        }
        for symbol in module.function_symbols() {
            let entry = symbol.address..FileAddress(symbol.address.0.saturating_add(1));
            if let Some(row) = table.rows_in(entry).first()
                && let Some(file) = files.get_mut(table.path(row.file))
            {
                let start =
                    file.function_starts.entry(symbol.name().into()).or_insert(Some(row.line));
                *start = start.filter(|&line| line == row.line);
            }
        }
    }
    files.into_values().collect()
}

/// Pairs the likeliest files first, and each file at most once: by path, then by the functions in
/// them, and last by their text. `text` takes a side and a file of it.
pub fn pair(
    [left, right]: &[Vec<PairedFile>; 2],
    text: impl Fn(usize, &PairedFile) -> Option<SourceText>,
) -> Vec<[usize; 2]> {
    let mut by_name: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
    let mut by_function: FxHashMap<&str, usize> = FxHashMap::default();
    for (index, file) in right.iter().enumerate() {
        by_name.entry(file_name(&file.path)).or_default().push(index);
        by_function.extend(file.function_starts.keys().map(|name| (name.as_str(), index)));
    }
    let mut candidates = Vec::new();
    for (index, file) in left.iter().enumerate() {
        let mut shared_functions: BTreeMap<usize, usize> = BTreeMap::new();
        for other in file.function_starts.keys().filter_map(|name| by_function.get(name.as_str())) {
            *shared_functions.entry(*other).or_default() += 1;
        }
        for &other in by_name.get(file_name(&file.path)).into_iter().flatten() {
            shared_functions.entry(other).or_default();
        }
        for (other, shared) in shared_functions {
            let path = &right[other].path;
            let likeness = (file.path == *path, common_tail(&file.path, path), shared);
            candidates.push((Reverse(likeness), index, other));
        }
    }
    candidates.sort();
    let mut are_free = [vec![true; left.len()], vec![true; right.len()]];
    let mut pairs =
        claim(candidates.into_iter().map(|(_, index, other)| [index, other]), &mut are_free);
    if are_free.iter().all(|free| free.contains(&true)) {
        let lines = [(0, left), (1, right)].map(|(side, files)| {
            let free = files.iter().enumerate().filter(|(index, _)| are_free[side][*index]);
            Vec::from_iter(
                free.filter_map(|(index, file)| Some((index, telling_lines(&text(side, file)?)))),
            )
        });
        pairs.extend(claim(by_content(&lines), &mut are_free));
    }
    pairs
}

fn claim(
    candidates: impl IntoIterator<Item = [usize; 2]>,
    are_free: &mut [Vec<bool>; 2],
) -> Vec<[usize; 2]> {
    let take = |&[left, right]: &[usize; 2]| {
        let is_free = are_free[0][left] && are_free[1][right];
        are_free[0][left] &= !is_free;
        are_free[1][right] &= !is_free;
        is_free
    };
    candidates.into_iter().filter(take).collect()
}

/// Fingerprints of the lines that are more than punctuation.
fn telling_lines(text: &SourceText) -> FxHashSet<u64> {
    let lines = text.lines().map(str::trim).filter(|line| line.contains(char::is_alphabetic));
    lines.map(fingerprint).collect()
}

/// The files that have more than half of their lines in common, most first.
fn by_content([left, right]: &[Vec<(usize, FxHashSet<u64>)>; 2]) -> Vec<[usize; 2]> {
    let mut candidates = Vec::new();
    for ((index, ours), (other, theirs)) in
        left.iter().flat_map(|it| right.iter().map(move |other| (it, other)))
    {
        let most = ours.len().max(theirs.len());
        if 2 * ours.len().min(theirs.len()) > most {
            let shared = ours.intersection(theirs).count();
            candidates.extend((2 * shared > most).then_some((Reverse(shared), [*index, *other])));
        }
    }
    candidates.sort();
    candidates.into_iter().map(|(_, pair)| pair).collect()
}

/// How many components two paths share at their ends. `jiff-0.2.1` counts as `jiff-0.2.2`.
fn common_tail(left: &str, right: &str) -> usize {
    fn unversioned(component: &str) -> &str {
        component.trim_end_matches(|c: char| c.is_ascii_digit() || ".-_".contains(c))
    }
    let components = left.rsplit('/').zip(right.rsplit('/'));
    components.take_while(|(left, right)| unversioned(left) == unversioned(right)).count()
}
