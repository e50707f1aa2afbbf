//! The results of Rust's test harness.
//!
//! Its only stable form for machines is the listing. So the listing says which tests there are, and
//! the counts and names that it prints in every format say how they ended.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use crate::arguments::has_any;
use crate::relay::OutputReader;
use crate::{Harness, Invocation, Launcher, TestVerdict};

/// What one test program printed.
#[derive(Default)]
pub struct Block {
    pub count: usize,
    /// With `--quiet`, only the failed ones are named.
    pub results: Vec<(String, TestVerdict)>,
    /// With one thread, a test is named before it runs.
    pub unfinished: Option<String>,
    pub has_summary: bool,
    /// The names under the latest "failures:". Set from the first, after which tests' output is quoted.
    listed_failures: Option<Vec<String>>,
}

#[derive(Default)]
pub struct LibtestReader {
    pub blocks: Vec<Block>,
    steps: u64,
}

fn verdict_in(word: &str) -> Option<TestVerdict> {
    match word.split([' ', ',']).next()? {
        "ok" => Some(TestVerdict::Passed),
        "FAILED" => Some(TestVerdict::Failed),
        "ignored" => Some(TestVerdict::Skipped),
        _ => None,
    }
}

/// The counts of "test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured; ...".
fn counts_in(summary: &str) -> Option<Vec<usize>> {
    let counts = summary.strip_prefix("test result: ")?.split_once(". ")?.1.split("; ").take(4);
    counts.map(|count| count.split(' ').next()?.parse().ok()).collect()
}

impl Block {
    /// Returns whether a test has started or ended.
    fn read(&mut self, line: &str) -> bool {
        if let Some(counts) = counts_in(line) {
            let listed = self.listed_failures.as_deref().unwrap_or_default();
            let failed = counts.get(1).copied().unwrap_or(0);
            // Any other is that of a program which a test ran.
            self.has_summary = counts.iter().sum::<usize>() == self.count;
            if self.has_summary {
                let failed = listed.iter().take(failed).map(|it| (it.clone(), TestVerdict::Failed));
                self.results.retain(|(_, verdict)| *verdict != TestVerdict::Failed);
                self.results.extend(failed);
                self.unfinished = None;
            }
        } else if line == "failures:" || line == "successes:" {
            self.listed_failures = Some(Vec::new());
        } else if let Some(listed) = &mut self.listed_failures {
            listed.extend(line.strip_prefix("    ").map(String::from));
        } else if let Some((name, rest)) =
            line.strip_prefix("test ").and_then(|it| it.split_once(" ... "))
        {
            let modes = [" - should panic", " - compile fail", " - compile"];
            let name = modes.iter().find_map(|mode| name.strip_suffix(mode)).unwrap_or(name);
            self.unfinished = Some(name.into());
            self.finish(verdict_in(rest));
        } else if let Some(name) = line.strip_suffix(" --- FAILED") {
            self.results.push((name.into(), TestVerdict::Failed));
        } else if ["ok", "FAILED"].contains(&line) {
            self.finish(verdict_in(line));
        } else {
            let (marks, count) = line.split_once(' ').unwrap_or((line, ""));
            return is_marks(marks.as_bytes()) && count.contains('/');
        }
        true
    }

    fn finish(&mut self, verdict: Option<TestVerdict>) {
        self.results.extend(verdict.and_then(|verdict| Some((self.unfinished.take()?, verdict))));
    }

    pub fn is_of(&self, listing: &[String]) -> bool {
        let listed: HashSet<&String> = listing.iter().collect();
        let mut failed = self.results.iter().filter(|it| it.1 == TestVerdict::Failed);
        listed.len() == self.count && failed.all(|(name, _)| listed.contains(name))
    }

    /// `None` for a test whose end was not seen, because the program died or was ended first.
    pub fn verdicts(
        &self,
        launcher: &Launcher,
        command: &Invocation,
        listing: &[String],
    ) -> Result<Vec<Option<TestVerdict>>> {
        let mut results: HashMap<String, TestVerdict> = self.results.iter().cloned().collect();
        if results.len() < listing.len()
            && !has_any(&command.words, &["--ignored", "--include-ignored"])
        {
            let ignored =
                Harness::Libtest.list(launcher, &command.with_inserted(1, ["--ignored"]))?;
            results.extend(ignored.into_iter().map(|name| (name, TestVerdict::Skipped)));
        }
        let otherwise = self.has_summary.then_some(TestVerdict::Passed);
        Ok(listing.iter().map(|name| results.get(name).copied().or(otherwise)).collect())
    }
}

/// With `--quiet`, each test that ends adds a character to a line.
fn is_marks(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(|byte| b".iF".contains(byte))
}

impl OutputReader for LibtestReader {
    fn read(&mut self, line: &str) {
        let open = self.blocks.last_mut().filter(|block| !block.has_summary);
        let count = line.strip_prefix("running ").and_then(|rest| rest.split_once(" test"));
        match (count.and_then(|it| it.0.parse().ok()), open) {
            (Some(_), Some(block)) if block.listed_failures.is_some() => {}
            (Some(count), _) => {
                self.blocks.push(Block { count, ..Block::default() });
                self.steps += 1;
            }
            (None, Some(block)) => self.steps += u64::from(block.read(line)),
            (None, None) => {}
        }
    }

    fn progress(&self, unfinished: &[u8]) -> Option<u64> {
        let plain =
            anstream::adapter::strip_bytes(&unfinished[..unfinished.len().min(4096)]).into_vec();
        let marks = if is_marks(&plain) { plain.len() as u64 } else { 0 };
        self.blocks.last().filter(|block| !block.has_summary).map(|_| (self.steps << 12) + marks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_that_a_test_quotes_is_not_taken_for_the_programs() {
        let output = "running 2 tests\ntest a ... ok\ntest b - should panic ... FAILED\n\nfailures:\n\n\
            ---- b stdout ----\nrunning 1 test\ntest a ... FAILED\nfailures:\n    a\n\
            test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out\n\n\
            failures:\n    b\n\ntest result: FAILED. 1 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out";
        let mut reader = LibtestReader::default();
        output.lines().for_each(|line| reader.read(line));
        let expected = [("a".into(), TestVerdict::Passed), ("b".into(), TestVerdict::Failed)];
        assert_eq!((reader.blocks.len(), &reader.blocks[0].results[..]), (1, &expected[..]));
        assert_eq!(reader.progress(b""), None);
    }
}
