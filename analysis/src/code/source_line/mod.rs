//! What can be told from the text of one line of C, C++ or Rust.

mod globals;
mod mentions;
mod test_code;

use std::ops::RangeInclusive;

use ttd_replayer::recording::SourceText;

pub use self::globals::Globals;
use self::mentions::is_word;
pub use self::mentions::{Mention, mentions, without_literals};
pub use self::test_code::{is_test_file, opens_test, rust_test_items, test_folder};

pub fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|it| !is_word(it)).filter(|word| !word.is_empty())
}

/// Whether the line is only braces and the like, so that no fault can be written on it.
pub fn is_punctuation(line: &str) -> bool {
    let code = line.split("//").next().and_then(|code| code.split("/*").next()).unwrap_or(line);
    words(code).all(|word| ["else", "do", "loop", "unsafe"].contains(&word))
}

/// The lines of the statement, or of the head of the `if` or the loop, that a line is part of.
pub fn statement_around(source: &SourceText, line: u32) -> RangeInclusive<u32> {
    const FURTHEST: u32 = 16;
    let near = line.saturating_sub(FURTHEST).max(1)..=line.saturating_add(FURTHEST);
    let (mut first, mut brackets) = (*near.start(), Vec::new());
    for number in near.clone() {
        let code = source.line(number).map_or(";".into(), without_literals);
        for bracket in code.chars() {
            match bracket {
                '(' | '{' => brackets.push(bracket),
                ')' | '}' => _ = brackets.pop(),
                _ => {}
            }
        }
        // A comment has become a `0`, and the head of a `for` has semicolons.
        let code = code.trim_end_matches(|c: char| c == '0' || c.is_whitespace());
        let ends = code.ends_with([';', '{', '}']) && brackets.last() != Some(&'(');
        if ends && number >= line {
            return first..=number;
        } else if ends {
            first = number + 1;
        }
    }
    first..=*near.end()
}

/// Whether a line, or the name of a function, is that of a test's assertion.
pub fn speaks_of_asserting(text: &str) -> bool {
    words(&without_literals(text)).any(|word| {
        let family = word.split('_').next().unwrap_or(word);
        word.to_lowercase().contains("assert") || ["EXPECT", "REQUIRE", "CHECK"].contains(&family)
    })
}

/// The words of the names in a text, in lower case: `parse` and `test` for `parseTest` and `parse_test`.
fn parts_of_names(text: &str) -> impl Iterator<Item = String> {
    let names = text.split(|it: char| !it.is_ascii_alphabetic());
    let parts = names.flat_map(|name| {
        name.as_bytes().chunk_by(|a, b| a.is_ascii_uppercase() || b.is_ascii_lowercase())
    });
    parts.map(|part| String::from_utf8_lossy(part).to_lowercase())
}

/// Whether the name of a function or a file is that of a test.
pub fn speaks_of_testing(name: &str) -> bool {
    parts_of_names(name).any(|part| ["test", "tests", "unittest"].contains(&&*part))
}

/// Whether a file's name is that of a part of a test framework for C or C++.
pub fn is_of_test_framework(name: &str) -> bool {
    const NAMES: [&str; 14] = [
        "acutest",
        "catch",
        "catch_amalgamated",
        "cmocka",
        "cutest",
        "doctest",
        "gmock",
        "greatest",
        "gtest",
        "munit",
        "unity",
        "unity_fixture",
        "unity_memory",
        "utest",
    ];
    name.split(['.', '-']).next().is_some_and(|stem| NAMES.contains(&&*stem.to_lowercase()))
}

/// Whether a line begins with one of the macros by which such a framework checks or runs a test.
pub fn uses_test_macro(line: &str) -> bool {
    ["TEST_", "RUN_TEST", "EXPECT_", "ASSERT_", "MOCK_METHOD", "MOCK_CONST_METHOD"]
        .iter()
        .any(|start| line.trim_start().starts_with(start))
}

/// Whether the name of a variable or a function is that of a test's right answer.
pub fn speaks_of_expecting(name: &str) -> bool {
    const WORDS: [&str; 8] =
        ["expect", "expected", "want", "wanted", "golden", "reference", "oracle", "naive"];
    parts_of_names(name).any(|part| WORDS.contains(&&*part))
}

/// Whether a line asks if two things are equal, or in order.
pub fn compares(line: &str) -> bool {
    let code = without_literals(line);
    ["==", "!=", " < ", " > ", "<=", ">="].iter().any(|sign| code.contains(sign))
        || parts_of_names(&code)
            .any(|part| part.ends_with("cmp") || ["eq", "ne", "equal", "equals"].contains(&&*part))
}

/// Whether a line calls one of the standard ways to print.
pub fn prints(line: &str) -> bool {
    const WAYS: [&str; 12] = [
        "printf", "fprintf", "puts", "fputs", "putchar", "fwrite", "cout", "cerr", "print",
        "println", "eprint", "eprintln",
    ];
    words(&without_literals(line)).any(|word| WAYS.contains(&word))
}

/// What a line reads, such as `n` and `node->left`, of the paths whose names all `exist`. Whatever
/// it gives a new value, or takes the address of, is left out: that may hold nothing yet.
pub fn values_read(line: &str, exists: impl Fn(&str) -> bool) -> Vec<String> {
    let code = without_literals(line);
    // In Rust, a pattern comes first.
    let used = match code.trim().strip_prefix("for ").and_then(|it| it.split_once(" in ")) {
        Some((_, values)) => values,
        None if words(&code).any(|word| word == "let") => {
            code.split_once('=').map_or("", |it| it.1)
        }
        None => &code,
    };
    let is_unset = |path: &str| {
        used.match_indices(path).any(|(at, _)| {
            let (before, after) = (&used[..at], used[at + path.len()..].trim_start());
            !before.ends_with(is_word)
                && (after.starts_with('=') && !after.starts_with("==")
                    || before.ends_with('&') && !before.ends_with("&&"))
        })
    };
    let is_plain = |path: &String| {
        let is_sound = |name: &str| exists(name) && !is_unset(name);
        !path.contains(['(', '=']) && mentions(path).iter().all(|it| is_sound(it.name()))
    };
    let paths = mentions(used).into_iter().filter_map(|it| it.variables().first().cloned());
    let mut paths: Vec<String> = paths.filter(|path| is_plain(path) && !is_unset(path)).collect();
    paths.sort();
    paths.dedup();
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_line_reads_is_taken_from_it() {
        for (line, read) in [
            ("  total = n + p->next->size + MACRO; /* of x */", &["n", "p->next->size"][..]),
            ("for (i = 0; i < n; i++) sum += row[i];", &["n", "sum"]),
            ("ok == scan(\"a b\", &out, 1.5, row[k].width)", &["k", "ok", "row[k].width"]),
            ("let (a, b) = self.day.min(last) * a;", &["a", "last", "self.day"]),
            ("for i in from..to {", &["from", "to"]),
        ] {
            assert_eq!(values_read(line, |name| name != "MACRO"), read, "{line}");
        }
    }
}
