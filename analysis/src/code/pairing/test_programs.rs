//! Recognises two executables that hold different tests of the same code.
//!
//! They were built in one tree from one version, so a file has the same path and the same text in
//! both. Whatever only one of them has is then no change.

use std::collections::BTreeSet;
use std::sync::Arc;

use ttd_symbols::file_name;

use super::files::{self, PairedFile};
use super::{FileLink, Pairing, text_of};
use crate::code::program::RunProgram;
use crate::code::test_functions::{FileRole, TestFunctions};
use crate::runs::side::Side;

/// How the code under test got into two test executables.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SharedCode {
    /// All that they have in common, but for a framework, is in shared libraries that both load.
    Loaded,
    /// Each has its own copy of some of it.
    Copied,
}

impl Pairing {
    /// `None` unless they are two test executables.
    pub(super) fn find_shared_code(&self) -> Option<SharedCode> {
        let executables = self.programs.each_ref().map(|program| program.executable);
        if executables.into_iter().any(|hash| hash.is_none_or(|hash| self.is_shared(hash))) {
            return None;
        }
        let links = self.links.iter().filter(|link| link.moved.is_none());
        let (common, apart): (Vec<_>, Vec<_>) = links.partition(|link| {
            let [ours, theirs] = self.files_of(link);
            ours.path == theirs.path
        });
        let has_own_tests = |side: Side| {
            let others = &self.files[side.other()];
            let is_own = |file: &&PairedFile| {
                others.binary_search_by(|other| other.path.cmp(&file.path)).is_err()
            };
            self.files[side].iter().filter(is_own).any(|it| holds_tests(&self.programs[side], it))
        };
        let has_tests =
            |side: Side| self.files[side].iter().any(|it| holds_tests(&self.programs[side], it));
        if apart.iter().any(|link| self.links_two_versions(link))
            || !Side::BOTH.into_iter().any(has_own_tests)
            || !Side::BOTH.into_iter().all(has_tests)
            || !common.iter().all(|link| self.is_unchanged(link))
        {
            return None;
        }
        let binaries = self.programs[0].binaries.iter();
        let libraries = Vec::from_iter(binaries.filter(|own| self.is_shared(own.binary.hash())));
        let copied = Vec::from_iter(common.iter().map(|link| self.files_of(link)[0]));
        let loaded = files::files_of(&libraries);
        let has_only_framework =
            copied.iter().all(|it| FileRole::of(&it.path) == FileRole::Framework);
        let shared_code = if has_only_framework { SharedCode::Loaded } else { SharedCode::Copied };
        copied.into_iter().chain(&loaded).any(is_under_test).then_some(shared_code)
    }

    fn files_of(&self, link: &FileLink) -> [&PairedFile; 2] {
        [0, 1].map(|side| &self.files[side][link.files[side]])
    }

    /// Whether two files with different paths are one file of the code under test, in two trees.
    fn links_two_versions(&self, link: &FileLink) -> bool {
        let files @ [ours, theirs] = self.files_of(link);
        // Any two files of tests may share `main`, and the functions that a framework generates.
        let hold_other_tests = || {
            let tests = [0, 1].map(|side| tests_in(&self.programs[side], files[side]));
            file_name(&ours.path) != file_name(&theirs.path)
                && tests.iter().all(|tests| !tests.is_empty())
                && tests[0].is_disjoint(&tests[1])
        };
        files.into_iter().all(is_under_test)
            && ours.function_starts.keys().any(|it| theirs.function_starts.contains_key(it))
            && !hold_other_tests()
    }

    /// A text that is missing, or was saved after a build, may hide a change that moved a function.
    fn is_unchanged(&self, link: &FileLink) -> bool {
        let [ours, theirs] = self.files_of(link);
        let starts_agree = || {
            ours.function_starts.iter().all(|(name, start)| {
                let both = start.zip(theirs.function_starts.get(name).copied().flatten());
                both.is_none_or(|(ours, theirs)| ours == theirs)
            })
        };
        match (text_of(&self.programs[0], ours), text_of(&self.programs[1], theirs)) {
            (Some(ours), Some(theirs)) => {
                ours.lines().eq(theirs.lines())
                    && (!ours.newer_than_binary && !theirs.newer_than_binary || starts_agree())
            }
            (None, None) => FileRole::of(&ours.path) == FileRole::Framework || starts_agree(),
            _ => false,
        }
    }
}

fn is_under_test(file: &PairedFile) -> bool {
    FileRole::of(&file.path) == FileRole::UnderTest
}

fn holds_tests(program: &RunProgram, file: &PairedFile) -> bool {
    match FileRole::of(&file.path) {
        FileRole::UnderTest => !tests_in(program, file).is_empty(),
        role => role == FileRole::Tests,
    }
}

/// The name of each test's function, which may be only a number, with the line on which it begins.
fn tests_in(program: &RunProgram, file: &PairedFile) -> BTreeSet<String> {
    let source = text_of(program, file).map(Arc::new);
    let tests = TestFunctions::of(&file.path, source.clone());
    let as_test = |(name, start): (&String, &Option<u32>)| {
        let line = start.filter(|&line| tests.contains(name, line))?;
        let text = source.as_ref().and_then(|source| source.line(line)).unwrap_or_default();
        Some(format!("{name} {text}"))
    };
    file.function_starts.iter().filter_map(as_test).collect()
}
