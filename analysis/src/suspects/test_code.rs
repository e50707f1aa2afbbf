//! Finds the lines of a test binary that belong to its tests, and not to the code that they test.

use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_replayer::session::is_test_body;

use super::evidence::Sign;
use super::gatherer::Gatherer;
use super::reason::Reason;
use crate::code::source_line;

/// How the names begin of the functions that register a C++ file's tests, and of its mocks.
const SUPPORT: [&str; 4] =
    ["__static_initialization_", "_GLOBAL__sub_I_", "__cxx_global_var_init", "Mock"];
/// Go's module cache, a module's copy of its dependencies, and Debian's folder of libraries.
const GO_DEPENDENCIES: [&str; 3] = ["/pkg/mod/", "/vendor/", "/usr/share/gocode/"];

impl Gatherer<'_> {
    /// Marks the tests of googletest, Catch2, doctest, Go and Rust, and the code that only serves them.
    pub fn mark_test_code(&mut self) {
        let places = Vec::from_iter((0..self.lines.len()).map(|line| self.place(line)));
        let file_of = |line: usize| places[line].file().unwrap_or_default();
        let mut rust_items: FxHashMap<&str, Vec<RangeInclusive<u32>>> = FxHashMap::default();
        let mut is_in_test = |line: usize| match file_of(line) {
            file if file.ends_with(".go") => source_line::is_test_file(file),
            file if file.ends_with(".rs") => {
                let read = || self.source(line).map(|it| source_line::rust_test_items(&it));
                let items = rust_items.entry(file).or_insert_with(|| read().unwrap_or_default());
                places[line].line().is_some_and(|at| items.iter().any(|item| item.contains(&at)))
            }
            // A test on one line first runs to register itself, and then has that function's name.
            _ => {
                places[line].function.as_deref().is_some_and(is_test_body)
                    || self.text(line).is_some_and(|text| source_line::opens_test(&text))
            }
        };
        let mut lines = FxHashSet::from_iter((0..places.len()).filter(|&line| is_in_test(line)));
        if lines.is_empty() {
            return;
        }
        let files = FxHashSet::from_iter((0..places.len()).map(file_of));
        let mut folders = FxHashSet::from_iter(
            lines.iter().map(|&it| file_of(it)).filter_map(source_line::test_folder),
        );
        // Such a folder may hold a whole program.
        folders.retain(|folder| files.iter().any(|file| !file.starts_with(folder)));
        let files_of_tests = FxHashSet::from_iter(lines.iter().map(|&line| file_of(line)));
        let supports_tests = |line: usize| {
            let function = places[line].function.as_deref().unwrap_or_default();
            files_of_tests.contains(file_of(line))
                && SUPPORT.iter().any(|it| function.starts_with(it))
        };
        let serves_tests = |line: usize| match file_of(line) {
            file if file.ends_with(".go") => GO_DEPENDENCIES.iter().any(|it| file.contains(it)),
            file => {
                source_line::is_test_file(file)
                    || supports_tests(line)
                    || folders.iter().any(|folder| file.starts_with(folder))
                    || self.text(line).is_some_and(|text| source_line::uses_test_macro(&text))
            }
        };
        let serving = Vec::from_iter((0..places.len()).filter(|&line| serves_tests(line)));
        // One file may hold both the tests and what they test, whatever it is called.
        if (0..places.len())
            .any(|line| !lines.contains(&line) && serving.binary_search(&line).is_err())
        {
            lines.extend(serving);
        }
        for &line in &lines {
            self.lines[line].add(Sign::InTest, 1.0, Some(Reason::InTest));
        }
        self.test_lines = lines;
    }

    /// Drops the tests' own lines, unless they are all that is left or differ between two builds.
    pub fn without_test_code(&self, mut lines: Vec<usize>) -> Vec<usize> {
        let is_left =
            |line: &usize| !self.test_lines.contains(line) || self.lines[*line].has(Sign::Changed);
        if lines.iter().any(|line| is_left(line) && !self.lines[*line].has(Sign::AfterTheFailure)) {
            lines.retain(is_left);
        }
        lines
    }
}
