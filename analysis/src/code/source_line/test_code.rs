//! What the name and the text of a source file say about which of its code is a test's.

use std::ops::RangeInclusive;

use ttd_replayer::recording::SourceText;

use super::{parts_of_names, without_literals};

/// Whether a file's name begins or ends with a word such as `test`, as `price_test.go` does.
pub fn is_test_file(path: &str) -> bool {
    let name = ttd_symbols::file_name(path);
    match name.rsplit_once('.') {
        Some((stem, "go")) => stem.ends_with("_test"),
        Some((stem, _)) => {
            let parts = Vec::from_iter(parts_of_names(stem));
            let ends = [parts.first(), parts.last()].into_iter().flatten();
            ends.into_iter()
                .any(|part| ["test", "tests", "unittest", "unittests"].contains(&&**part))
        }
        None => false,
    }
}

/// Whether a line of C++ begins a test of googletest, Catch2 or doctest.
pub fn opens_test(line: &str) -> bool {
    const MACROS: [&str; 7] =
        ["TEST", "TEST_F", "TEST_P", "TYPED_TEST", "TEST_CASE", "TEST_CASE_METHOD", "SCENARIO"];
    line.split_once('(').is_some_and(|(name, _)| MACROS.contains(&name.trim()))
}

/// The start of a path, through the last folder in it that is named for tests.
pub fn test_folder(path: &str) -> Option<&str> {
    let ends = ["/test/", "/tests/", "/unittests/"].map(|it| Some(path.rfind(it)? + it.len()));
    let (folder, rest) = path.split_at(ends.into_iter().max()??);
    // Otherwise a whole project lies in that folder.
    (!rest.split('/').any(|part| part == "src")).then_some(folder)
}

/// The lines of each item of a Rust file that `#[cfg(test)]`, `#[test]` or the like stands over.
pub fn rust_test_items(source: &SourceText) -> Vec<RangeInclusive<u32>> {
    let marks_test = |line: &str| {
        let attribute = line.trim_start().strip_prefix("#[").and_then(|it| it.split(']').next());
        attribute.is_some_and(|text| {
            let name = text.split('(').next().and_then(|path| path.rsplit("::").next());
            text == "cfg(test)"
                || text.starts_with("cfg(all(test,")
                || matches!(name, Some("test" | "rstest" | "test_case"))
        })
    };
    let lines = Vec::from_iter(source.lines());
    let marked = lines.iter().enumerate().filter(|(_, line)| marks_test(line));
    let item = |(first, _)| {
        let mut depth = 0;
        let ends = |line: &&str| {
            let code = without_literals(line);
            depth += code.matches(['(', '[', '{']).count() as isize;
            depth -= code.matches([')', ']', '}']).count() as isize;
            // A comment has become a `0`.
            let code = code.trim_end_matches(|it: char| it == '0' || it.is_whitespace());
            depth <= 0 && code.ends_with([';', '}', ','])
        };
        let length = lines[first..].iter().position(ends);
        first as u32 + 1..=(first + length.unwrap_or(0)) as u32 + 1
    };
    marked.map(item).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_tests_by_their_paths() {
        for path in
            ["/p/a_test.go", "/p/a_unittest.cc", "test_a.cpp", "ParserTests.cpp", "tests.rs"]
        {
            assert!(is_test_file(path), "{path}");
        }
        for path in ["/tests/a.go", "test.go", "latest.cc", "hit_test_tree.cc", "contest.rs"] {
            assert!(!is_test_file(path), "{path}");
        }
        assert_eq!(test_folder("/tests/p/test/common/mod.rs"), Some("/tests/p/test/"));
        assert_eq!(test_folder("/tests/p/src/lib.rs"), None);
    }

    #[test]
    fn a_rust_test_ends_with_its_item() {
        let text = "#[cfg(test)]\nmod other;\nfn a() {\n}\n#[cfg(not(test))]\nfn b() {}\n\
                    #[cfg(test)]\nmod checks {\n    #[tokio::test]\n    async fn c() {\n    }\n}\n\
                    fn d() {}\n";
        let items = rust_test_items(&SourceText::new(text.as_bytes(), false));
        assert_eq!(items, [1..=2, 7..=12, 9..=11]);
    }
}
