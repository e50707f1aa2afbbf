//! Which source file of one build is which of the other. The two may have been built in different
//! folders, with other versions of their dependencies, or from `old.c` and `new.c`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use ttd_symbols::FileAddress;
use ttd_trace_format::BlobHash;

use crate::program::OwnBinary;

/// The first line of each function. `None` for a name that several functions have.
pub type FunctionStarts = FxHashMap<String, Option<u32>>;

pub struct SourceFile {
    pub path: Arc<str>,
    /// A binary that was built from it.
    pub binary: BlobHash,
    pub function_starts: FunctionStarts,
}

/// The program's own files, in order of path.
pub fn files_of(binaries: &[&OwnBinary]) -> Vec<SourceFile> {
    let mut files: BTreeMap<&Arc<str>, SourceFile> = BTreeMap::new();
    for own in binaries {
        let (Some(table), Some(module)) = (own.lines(), own.binary.portable_module()) else {
            continue;
        };
        let stretches = table.rows().chunk_by(|a, b| a.file == b.file);
        for row in stretches.map(|rows| &rows[0]).filter(|row| own.owns_row(row)) {
            files.entry(table.path(row.file)).or_insert_with_key(|path| SourceFile {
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

/// Pairs the likeliest files first, and each file at most once.
pub fn pair(left: Vec<SourceFile>, right: Vec<SourceFile>) -> Vec<[SourceFile; 2]> {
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
    let [mut left, mut right] =
        [left, right].map(|files| files.into_iter().map(Some).collect::<Vec<_>>());
    let pairs = candidates.into_iter().filter_map(|(_, index, other)| {
        let are_free = left[index].is_some() && right[other].is_some();
        are_free.then(|| Some([left[index].take()?, right[other].take()?]))?
    });
    pairs.collect()
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// How many components two paths share at their ends. `jiff-0.2.1` counts as `jiff-0.2.2`.
fn common_tail(left: &str, right: &str) -> usize {
    fn unversioned(component: &str) -> &str {
        component.trim_end_matches(|c: char| c.is_ascii_digit() || ".-_".contains(c))
    }
    let components = left.rsplit('/').zip(right.rsplit('/'));
    components.take_while(|(left, right)| unversioned(left) == unversioned(right)).count()
}
