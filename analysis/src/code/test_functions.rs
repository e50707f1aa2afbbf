//! Tells tests, and the files that serve them, from the code under test.

use std::ops::RangeInclusive;
use std::sync::Arc;

use ttd_replayer::recording::SourceText;
use ttd_replayer::session::is_test_body;
use ttd_symbols::file_name;

use crate::code::source_line;

/// An assertion is looked for in this many lines of a function.
const LONGEST_TEST: u32 = 200;
/// Where cargo, Go and CMake keep the sources that they fetch.
const DEPENDENCY_FOLDERS: [&str; 4] = ["/registry/src/", "/git/checkouts/", "/pkg/mod/", "/_deps/"];

/// What a source file is to a project's tests, going by its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileRole {
    /// A part of a test framework, or a file that one generated.
    Framework,
    /// Another project's code, such as an asynchronous runtime or a library of assertions.
    Dependency,
    /// Tests and their helpers.
    Tests,
    UnderTest,
}

impl FileRole {
    pub fn of(path: &str) -> Self {
        let name = file_name(path);
        // A folder that is further up may hold the whole project.
        let is_near = |folder: &str| path[folder.len()..].matches('/').count() <= 1;
        if source_line::is_of_test_framework(name)
            || name == "_testmain.go"
            || path.contains("/catch2/")
        {
            Self::Framework
        } else if DEPENDENCY_FOLDERS.iter().any(|folder| path.contains(folder)) {
            Self::Dependency
        } else if source_line::is_test_file(path)
            || source_line::test_folder(path).is_some_and(is_near)
        {
            Self::Tests
        } else {
            Self::UnderTest
        }
    }
}

/// Which functions of one source file are tests.
pub struct TestFunctions {
    pub role: FileRole,
    source: Option<Arc<SourceText>>,
    /// Set for a Rust file.
    rust_items: Option<Vec<RangeInclusive<u32>>>,
}

impl TestFunctions {
    pub fn of(path: &str, source: Option<Arc<SourceText>>) -> Self {
        let items = || source.as_deref().map(source_line::rust_test_items).unwrap_or_default();
        Self { role: FileRole::of(path), rust_items: is_rust(path).then(items), source }
    }

    /// For the function that begins at a line. In Rust, all that only tests can call counts.
    pub fn contains(&self, name: &str, line: u32) -> bool {
        match (self.role, &self.rust_items) {
            (FileRole::Framework | FileRole::Dependency, _) => false,
            (_, Some(items)) => items.iter().any(|item| item.contains(&line)),
            (role, None) => {
                is_test_body(name)
                    || source_line::speaks_of_testing(name)
                        && (role == FileRole::Tests || self.asserts(line))
            }
        }
    }

    fn asserts(&self, first: u32) -> bool {
        for line in first..first.saturating_add(LONGEST_TEST) {
            let Some(text) = self.source.as_ref().and_then(|it| it.line(line)) else { break };
            if source_line::speaks_of_asserting(text) {
                return true;
            } else if text.starts_with('}') || line == first && text.trim_end().ends_with('}') {
                break;
            }
        }
        false
    }
}

pub fn is_rust(path: &str) -> bool {
    path.ends_with(".rs")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lines are separated by `|`, and the function begins on the second.
    fn is_test(path: &str, name: &str, text: &str) -> bool {
        let source = SourceText::new(text.replace('|', "\n").as_bytes(), false);
        TestFunctions::of(path, Some(source.into())).contains(name, 2)
    }

    #[test]
    fn a_name_alone_does_not_make_a_test() {
        assert!(!is_test("a.c", "test_bit", "|int test_bit() {|}|assert(x);"));
        assert!(is_test("a.c", "test_sum", "|void test_sum() {|assert(x);|}"));
        assert!(is_test("a_test.go", "a.TestSum", "|func TestSum() {|}"));
        assert!(is_test("a.rs", "a::sum", "#[tokio::test]|async fn sum() {|}"));
        assert!(!is_test("a.rs", "a::test_sum", "|fn test_sum() {|assert!(x);|}"));
    }

    #[test]
    fn only_the_nearest_folders_make_a_file_of_tests() {
        for (path, role) in [
            ("/p/tests/common/mod.rs", FileRole::Tests),
            ("/test/p/lib/sum.c", FileRole::UnderTest),
            ("/h/.cargo/registry/src/index/tokio-1.0.0/src/test.rs", FileRole::Dependency),
        ] {
            assert_eq!(FileRole::of(path), role, "{path}");
        }
    }
}
